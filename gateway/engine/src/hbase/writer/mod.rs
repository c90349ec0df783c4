//! Gives writes their order, and stores them.
//!
//! Each partition has a *lane*, and the catalog's entries have one more. A write is divided among the
//! lanes, each of which stores one batch at a time, under stamps from its own clock in HBase.

mod clock;
pub mod deletion;
mod lane;
mod queue;
mod service;

pub use self::service::Writer;
