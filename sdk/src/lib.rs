//! Write sensor readings to a Saltline gateway without losing them.

#![warn(missing_docs)]

mod model;
pub mod wire;

pub use model::{
    Decimal, InvalidName, NAME_BYTES_MAX, RowKey, RowKeyError, Timestamp, Value, limits,
};
pub use model::{check_device_id, check_metric_name};
