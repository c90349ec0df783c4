//! The files that can be imported: tables, JSON rows, InfluxDB's files and Parquet.
//!
//! A reader is given its file twice. The first pass learns how the file spells numbers and dates, and
//! stops at what only the user can decide. The second gives the points.

mod column;
mod conventions;
mod date_order;
pub mod fleet;
pub mod influx;
pub mod json;
mod labels;
mod layout;
mod missing;
pub mod names;
mod numbers;
mod options;
pub mod parquet;
mod reader;
mod repeated_hour;
pub mod table;
mod times;
pub mod twins;
mod values;
pub mod zones;

use self::options::GivenDevice;
pub use self::options::{Input, Options, encoding};
pub use self::reader::{Entry, Rows, Sample, Sink, Text, shown};
