//! Load, peers and reports for measuring Saltline. bench/README.md has the method, and a map of these modules.

pub mod base;
pub mod chaos;
pub mod config;
pub mod load;
pub mod report;
pub mod rows;
pub mod servers;
pub mod soak;
pub mod workload;
