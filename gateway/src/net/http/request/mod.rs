//! Reading a request.

pub mod body;
pub mod common;
pub mod params;
