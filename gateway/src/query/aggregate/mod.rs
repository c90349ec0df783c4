//! Aggregates: plan the devices, compute them a step at a time, join them into groups, and fill the gaps.

mod around;
mod buckets;
mod compute;
mod function;
mod placement;
mod plan;
mod question;
mod rows;
mod run;
#[cfg(test)]
mod tests;

pub use self::around::lapse;
pub use self::buckets::{Buckets, Every};
pub use self::function::{Function, resets};
pub use self::question::{Aggregate, DEFAULT_HOLD_NANOS, Holding, Subject};
pub use self::rows::{Fill, Part, Rows};
pub use self::run::SeriesSink;
