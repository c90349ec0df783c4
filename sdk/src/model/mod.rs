//! The data model that devices and the gateway share.

mod boot;
mod cell;
#[cfg(feature = "json")]
mod cell_json;
mod decimal;
#[cfg(feature = "json")]
mod digits;
pub mod limits;
mod names;
mod row_key;
mod time;
mod value;

pub use boot::BootId;
pub use cell::Cell;
#[cfg(feature = "json")]
pub use cell_json::NumberError;
pub use decimal::Decimal;
pub use names::{InvalidName, NAME_BYTES_MAX, check_device_id, check_metric_name};
pub use row_key::{RowKey, RowKeyError};
pub use time::Timestamp;
pub use value::Value;
