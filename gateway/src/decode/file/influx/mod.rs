//! InfluxDB's files. Each is turned into line protocol, so all get the same devices and metrics.

mod csv;
mod line_file;
mod line_writer;
mod profile;
mod table;

pub use self::csv::{FluxCsv, flux_separator};
pub use self::line_file::{LineFile, is_export};
