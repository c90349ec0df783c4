//! Questions about many devices.

mod aggregate;
mod buckets;
mod latest;
mod selection;
mod slots;

pub use self::aggregate::{Aggregate, AggregateError, Batches, DeviceSeries, Joined};
pub use self::buckets::{Buckets, Every};
pub use self::latest::{Condition, LatestQuery, keep_metrics};
pub use self::selection::{Member, Selection, Walk};
pub use self::slots::QuerySlots;
