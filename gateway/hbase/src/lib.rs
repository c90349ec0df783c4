//! A small async client for Apache HBase 2.5 and later, speaking its native RPC.
//!
//! It finds the cluster through any of several masters or region servers, with no ZooKeeper. Every
//! operation follows regions as they split and move, and retries until its timeout.
//! It speaks TLS, and with the cargo feature `kerberos` it logs in with Kerberos.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use saltline_hbase::{Client, Mutations, Scan};
//!
//! let client = Client::new(&["localhost:16000".parse()?], "alice");
//! let table = client.table(&"greetings".parse()?);
//!
//! let mut batch = Mutations::default();
//! batch.put(b"row", b"d", 1_700_000_000_000).cell(b"text", b"hello");
//! table.mutate(&batch).await.into_iter().collect::<Result<(), _>>()?;
//!
//! let mut scanner = table.scan(Scan::family(b"d"));
//! while let Some(rows) = scanner.next_page().await? {
//!     println!("{} rows", rows.len());
//! }
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod admin;
mod cell;
mod client;
mod cluster;
mod connection;
mod error;
mod frame;
#[doc(hidden)]
pub mod fuzz;
mod multi;
mod mutations;
mod name;
mod proto;
mod regions;
mod retry;
mod scan;
mod security;
mod settings;
mod table;
mod transport;

pub use admin::{Admin, Attributes, Schema};
pub use cell::{Cell, Row};
pub use client::Client;
pub use error::{Error, Remedy};
pub use mutations::{Mutations, Put};
pub use name::{Address, NameError, TableName};
pub use regions::Region;
pub use scan::{Scan, Scanner};
pub use security::{Kerberos, Protection, Security};
pub use settings::ServerSettings;
pub use table::Table;
