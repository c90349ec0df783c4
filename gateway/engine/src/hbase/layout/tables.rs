//! The two tables of a store.

use std::time::Duration;

use saltline_hbase::{Mutations, Table};

use crate::model::Error;

/// The one column family of both tables. Every cell repeats it, so it is short.
pub const FAMILY: &str = "d";

/// Rides out a region's split or move, and tells the caller soon when HBase is away.
pub const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// For work that is under way and would have to start over. It outlasts a dead server's recovery.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(180);
/// Every cell repeats its row key, so a write grows many times over as it is encoded. It goes in slices.
const SLICE_BYTES_TARGET: usize = 4 << 20;

#[derive(Clone)]
pub struct Tables {
    pub points: Table,
    pub catalog: Table,
}

impl Tables {
    /// With calls that are retried for this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            points: self.points.with_timeout(timeout),
            catalog: self.catalog.with_timeout(timeout),
        }
    }
}

pub async fn store_if_full(table: &Table, batch: &mut Mutations) -> Result<(), Error> {
    if batch.bytes() < SLICE_BYTES_TARGET { Ok(()) } else { store(table, batch).await }
}

/// Stores every mutation of the batch, and empties it.
pub async fn store(table: &Table, batch: &mut Mutations) -> Result<(), Error> {
    table.mutate(batch).await.into_iter().collect::<Result<(), _>>()?;
    batch.clear();
    Ok(())
}

impl From<saltline_hbase::Error> for Error {
    fn from(error: saltline_hbase::Error) -> Self {
        use saltline_hbase::Error::{Invalid, Secured};
        if matches!(error, Secured(_) | Invalid(_)) || error.is_exception("AccessDeniedException") {
            Self::Refused(error.to_string())
        } else {
            Self::Unavailable(error.to_string())
        }
    }
}
