//! The reading side of the SDK.

mod aggregate;
mod figures;
mod fleet;
mod handle;
mod points;
mod values;

pub use aggregate::{Aggregate, Bucket, Series};
pub use figures::{Figures, FiguresQuery, Fill, Function};
pub use fleet::{Device, Selection};
pub use handle::{ReadError, Reader};
pub use points::{Latest, Point};
