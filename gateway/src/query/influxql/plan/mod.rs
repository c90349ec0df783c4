//! From a `SELECT` as it was written to what must be read and computed.

mod calls;
mod columns;
mod condition;
mod model;
mod planner;
mod schema;
mod term;
mod times;

pub use self::condition::tag_filter;
pub use self::model::{Call, Function, Origin, Plan, Transform, Type};
pub use self::planner::Planner;
pub use self::term::apply;
pub use self::times::{Grid, split_times};
