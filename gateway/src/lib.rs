//! The Saltline gateway: listeners, decoders, admission, queries and the command line.
//!
//! This library is the inside of the `saltline` program and promises no stable API. Programs that
//! write or read points use `saltline-sdk`.

mod alerts;
mod backup;
mod base;
pub mod cli;
mod decode;
#[doc(hidden)]
pub mod fuzz;
mod ingest;
mod net;
mod query;
mod server;
mod store;

pub use server::Server;
pub use server::engine_choice::EngineChoice;
pub use server::settings::{Settings, SettingsError};
