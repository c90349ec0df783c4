//! Load, peers and reports for measuring Saltline. bench/README.md has the method.

pub mod chaos;
pub mod dataset;
pub mod http;
pub mod lab;
pub mod load;
pub mod process;
pub mod publisher;
pub mod replay;
pub mod report;
pub mod rows;
pub mod script;
pub mod series;
pub mod servers;
pub mod soak;
pub mod template;
pub mod workload;
