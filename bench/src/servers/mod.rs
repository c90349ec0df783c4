//! The servers under test. Each runs as a child process on loopback, in a scratch folder.

pub mod broker;
pub mod ceiling;
pub mod database;
pub mod endpoint;
pub mod gateway;
pub mod hbase;
mod influx;
pub mod kind;
mod questdb;
mod victoria;
