//! The device table: every device that a checkpoint has seen, with its last arrival and latest values.
//!
//! It is a few runs of segments, keyed by id, and the newest run that has a device has its whole entry.
//! A checkpoint adds a run of what it changed. A device that is gone is in none of them.

mod reader;
mod writer;

pub use self::reader::{DeviceTable, TableReader};
pub use self::writer::{TableWriter, id_text};
