//! Summaries of a device's values, bucket by bucket.
//!
//! All arithmetic is exact until a result is printed. So it does not matter how an engine cuts the
//! values into chunks or blocks, and every engine gives the same answer.

mod aggregator;
mod context;
mod counter;
mod grid;
mod held;
mod holder;
mod number;
mod spread;
mod stored;
mod sum;
mod summary;

pub use self::aggregator::Aggregator;
pub use self::counter::Increase;
pub use self::grid::{BucketBudget, BucketOf};
pub use self::held::Held;
pub use self::holder::{Hold, StandIn, Test, level};
pub use self::number::{Number, Sample};
pub use self::spread::Spread;
pub use self::sum::Sum;
pub use self::summary::{Series, Summary};
