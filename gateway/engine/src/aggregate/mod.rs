//! Summaries of a device's values, bucket by bucket.
//!
//! All arithmetic is exact until a result is printed. So it does not matter how an engine cuts the
//! values into chunks or blocks, and every engine gives the same answer.

mod aggregator;
mod context;
mod counter;
mod number;
mod stored;
mod sum;
mod summary;

pub use self::aggregator::{Aggregator, BucketBudget, BucketOf};
pub use self::counter::Increase;
pub use self::number::{Number, Sample};
pub use self::sum::Sum;
pub use self::summary::{Series, Summary};
