//! What takes series of rows.

use std::sync::Arc;

use crate::query::influxql::error::Result;
use crate::query::influxql::value::Rows;

/// The values of a plan's `group_by`, and perhaps more.
pub type Tags = Vec<Arc<str>>;

pub trait Consumer: Send {
    /// The rows from here on are of this series.
    fn begin(&mut self, name: &Arc<str>, tags: &[Arc<str>]) -> Result<()>;

    fn take(&mut self, rows: Rows) -> Result<()>;

    fn finish(&mut self) -> Result<()>;
}
