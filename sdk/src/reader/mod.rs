//! The reading side of the SDK.

mod aggregate;
mod fleet;
mod handle;
mod points;
mod values;

pub use aggregate::{Aggregate, Bucket, Series};
pub use fleet::{Device, Selection};
pub use handle::{ReadError, Reader};
pub use points::{Latest, Point};
