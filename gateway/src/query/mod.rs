//! Selections, points, aggregates and live streams, with no HTTP in them. Every question goes to [`Queries`].

pub mod aggregate;
mod condition;
mod error;
pub mod follow;
pub mod influxql;
mod latest;
pub mod live;
mod losses;
mod points;
mod selection;
pub mod series;
mod service;
mod unknown;

pub use self::condition::Condition;
pub use self::error::QueryError;
pub use self::latest::{LatestPage, LatestQuery, Parts, Values};
pub use self::selection::{Member, Selection};
pub use self::service::Queries;
pub use self::unknown::UnknownMetric;
