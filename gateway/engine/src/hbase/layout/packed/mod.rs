//! The packed layout: one immutable cell for a device's points of one write and hour, under the row key of the newest.
//!
//! Cells may overlap. A reader lays them over each other in the order of their stamps.

mod cell;
mod delete;
pub mod fuzz;
mod read;
mod rows;
mod write;

pub use self::delete::delete;
pub use self::read::stream;
pub use self::rows::{cells_of, last_arrival};
pub use self::write::put;
