//! Queries of points: checked against the losses, and run a short step at a time.

mod checked;
mod steps;

pub use self::steps::Readers;
