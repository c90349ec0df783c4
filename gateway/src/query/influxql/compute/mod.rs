//! From the rows and summaries that are read to the rows of the answer. Nothing here waits.
//!
//! Each `SELECT` is a [`Stage`], which hands its rows to a [`Consumer`]: the statement around it, or the answer.

mod consumer;
mod fill;
mod point;
mod reduction;
mod stage;
mod subquery;
mod track;
mod transform;

pub use self::consumer::{Consumer, Tags};
pub use self::stage::Stage;
pub use self::subquery::{Collected, Collector, Projection};
