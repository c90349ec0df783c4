//! Write sensor readings to a Saltline gateway without losing them.
//!
//! A [`Client`] gathers points into batches, syncs each to a spool on disk, and publishes it over
//! MQTT. A batch leaves the spool only when the gateway's receipt says that it is stored, so neither
//! an outage, a crash nor a broker that drops messages loses it.
//!
//! ```no_run
//! # #[cfg(all(feature = "chrono", feature = "query"))]
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use chrono::Utc;
//! use saltline_sdk::{Client, Reader};
//! use std::time::Duration;
//!
//! let client = Client::open("mqtt://localhost:1883", "spool")?;   // works while the gateway is down
//! client.write_point("boiler-1", Utc::now(), [("temp", 71.5), ("bar", 1.8)])?;
//! client.flush(Duration::from_secs(5)).await?;                    // Ok only once the gateway has stored it all
//! let reader = Reader::new("http://localhost:8183")?;             // feature `query`
//! let points = reader.last_hour("boiler-1").await?;               // metrics are `Value`s
//! # Ok(()) }
//! ```
//!
//! | Feature | Gives |
//! |---|---|
//! | `chrono` (default) | Conversions between `chrono::DateTime` and [`Timestamp`] |
//! | `query` | `Reader` |
//! | `tls` | `mqtts://` and `https://` addresses, and `Tls` |

#![warn(missing_docs)]

mod client;
mod clock;
mod error;
#[cfg(feature = "query")]
#[doc(hidden)]
pub mod http;
mod model;
#[cfg(feature = "query")]
mod reader;
mod report;
mod retry;
mod runtime;
mod spool;
#[cfg(feature = "tls")]
mod tls;
mod uplink;
pub mod wire;

pub use client::{Client, ClientBuilder, Metric, WhenFull};
pub use error::{Error, InvalidPoint};
pub use model::{
    BootId, Decimal, InvalidName, NAME_BYTES_MAX, RowKey, RowKeyError, Timestamp, Value, limits,
};
pub use model::{check_device_id, check_metric_name};
#[cfg(feature = "query")]
pub use reader::{
    Aggregate, Bucket, Device, Figures, FiguresQuery, Fill, Function, Latest, Point, ReadError,
    Reader, Selection, Series,
};
pub use report::{Recovery, RefusedPoint, Stats, UnsentPoint};
#[doc(hidden)]
pub use retry::Backoff;
#[cfg(feature = "tls")]
pub use tls::Tls;
pub use uplink::Command;
#[doc(hidden)]
pub use uplink::is_loopback_host;
