//! Writing an answer.

pub mod formats;
pub mod gaps;
pub mod influx_error;
pub mod json;
pub mod pieces;
pub mod problem;
pub mod unknown;
