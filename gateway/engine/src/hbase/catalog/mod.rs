//! What is kept besides points: a row for each device, and one for each of the gateway's own entries.

pub mod devices;
pub mod entries;
pub mod latest;
pub mod notes;
pub mod reindex;
pub mod row;
