//! The servers under test. Each runs as a child process on loopback, in a scratch folder.

pub mod broker;
pub mod ceiling;
pub mod database;
pub mod endpoint;
pub mod gateway;
pub mod hbase;
mod influx;
mod questdb;
mod victoria;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct About {
    pub name: String,
    pub version: String,
    /// What has happened to a point when the server acknowledges it.
    pub promise: String,
}

impl About {
    pub fn new(name: &str, version: &str, promise: &str) -> Self {
        Self { name: name.into(), version: version.trim().into(), promise: promise.into() }
    }
}
