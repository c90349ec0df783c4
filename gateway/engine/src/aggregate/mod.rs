//! Summaries of a device's values, bucket by bucket.
//!
//! All arithmetic is exact until a result is printed. So it does not matter how an engine cuts the
//! values into chunks or blocks, and every engine gives the same answer.

mod number;
mod stored;
mod sum;
mod summary;
mod tally;

pub use self::number::Number;
pub use self::sum::Sum;
pub use self::summary::{Sample, Summary};
pub(crate) use self::tally::of_chunks;
pub use self::tally::{Allowance, BucketOf, Series, Tally};
