//! The Saltline gateway: listeners, decoders, admission, queries and the command line.
//!
//! This library is the inside of the `saltline` program and promises no stable API. Programs that
//! write or read points use `saltline-sdk`.

mod access;
mod capacity;
pub mod cli;
mod clock;
mod csv_text;
mod engine_choice;
mod entries;
mod fleet;
#[doc(hidden)]
pub mod fuzz;
mod gateway;
mod http;
mod import;
mod ingest;
mod limits;
mod listeners;
mod live;
mod metrics;
mod mqtt;
mod quota;
mod rejects;
mod retention;
mod rules;
mod server;
mod settings;
mod subscribe;
mod tags;
mod time;
mod tls;

pub use engine_choice::EngineChoice;
pub use server::Server;
pub use settings::Settings;
