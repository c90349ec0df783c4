//! Saltline's storage engines, and the [`Engine`] traits through which the gateway uses them.
//!
//! The layers are `model`, `aggregate`, `api`, and then the engines. Each imports only from those before it.

pub mod aggregate;
mod api;
pub mod embedded;
pub mod hbase;
mod migrate;
mod model;

pub use api::{Admin, Backup, BackupFile, Catalog, Engine, Points, Upkeep};
pub use migrate::{Migrated, migrate};
pub use model::*;
