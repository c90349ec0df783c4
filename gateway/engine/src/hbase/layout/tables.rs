//! The two tables of a store.

use std::sync::Arc;
use std::time::Duration;

use saltline_hbase::{Mutations, Table};

use super::expired::{Expired, Expiries};
use super::location::Layout;
use super::partitions::Partitions;
use crate::model::Error;

/// The column family of points, and of the catalog table. Every cell repeats it, so it is short.
pub const FAMILY: &str = "d";
/// In a packed table, the family of all that is not a point. It never has a TTL.
pub const CATALOG_FAMILY: &str = "c";

/// Rides out a region's split or move, and tells the caller soon when HBase is away.
pub const READ_TIMEOUT: Duration = Duration::from_secs(5);
/// For work that is under way and would have to start over. It outlasts a dead server's recovery.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(180);
/// Every cell repeats its row key, so a write grows many times over as it is encoded. It goes in slices.
const SLICE_BYTES_TARGET: usize = 4 << 20;

const CLOCK: &[u8] = b"clock";
const PLAIN_CLOCK_ROW: u8 = b'c';

#[derive(Clone)]
pub struct Tables {
    pub points: Table,
    pub catalog: Table,
    pub layout: Layout,
    pub partitions: Partitions,
    expiries: Arc<Expiries>,
}

impl Tables {
    pub fn new(points: Table, catalog: Table, layout: Layout, partitions: Partitions) -> Self {
        Self { points, catalog, layout, partitions, expiries: Arc::default() }
    }

    /// With calls that are retried for this long.
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self {
            points: self.points.with_timeout(timeout),
            catalog: self.catalog.with_timeout(timeout),
            ..self.clone()
        }
    }

    /// The table and the family that list the devices.
    pub fn device_list(&self) -> (&Table, &'static [u8]) {
        match self.layout {
            Layout::Packed => (&self.points, CATALOG_FAMILY.as_bytes()),
            Layout::Plain => (&self.catalog, FAMILY.as_bytes()),
        }
    }

    /// The table, row and family of a partition's clock, or with `None` of the clock of the catalog's entries.
    fn clock_row(&self, partition: Option<u8>) -> (&Table, Vec<u8>, &'static [u8]) {
        match partition.map(|partition| self.partitions.first_salt(partition)) {
            Some(salt) if self.layout == Layout::Packed => {
                (&self.points, vec![salt], CATALOG_FAMILY.as_bytes())
            }
            // Other tools read the plain table, and expect only points there.
            salt => {
                let key = [PLAIN_CLOCK_ROW].into_iter().chain(salt).collect();
                (&self.catalog, key, FAMILY.as_bytes())
            }
        }
    }

    /// A time in ms that is later than every earlier reading of that clock, by any gateway.
    pub async fn read_clock(&self, partition: Option<u8>) -> Result<i64, Error> {
        let (table, row, family) = self.clock_row(partition);
        // One more, to outrank what another program has done in this very millisecond.
        Ok(table.tick(&row, family, CLOCK).await?.saturating_add(1))
    }

    /// False until the clock of the catalog's entries has been read or advanced.
    pub async fn has_clocks(&self) -> Result<bool, Error> {
        let (table, row, family) = self.clock_row(None);
        Ok(table.get(family, &[row.into()]).await?.pop().flatten().is_some())
    }

    /// Has all later readings of that clock exceed `stamp`.
    pub async fn advance_clock(&self, partition: Option<u8>, stamp: i64) -> Result<(), Error> {
        let ((table, row, family), mut batch) = (self.clock_row(partition), Mutations::default());
        batch.put(&row, family, stamp).cell(CLOCK, &0_i64.to_be_bytes());
        store(table, &mut batch).await
    }

    /// What retention has hidden in a partition of a packed table, as of `age` ago at most.
    pub async fn expired(&self, partition: u8, age: Duration) -> Result<Expired, Error> {
        let (table, row, family) = self.clock_row(Some(partition));
        Ok(self.expiries.read(table, &row, family, age).await?)
    }

    /// Hides the partition's points before `before`, in cells up to `stamp`.
    pub async fn hide(&self, partition: u8, before: i64, stamp: i64) -> Result<(), Error> {
        let (table, row, family) = self.clock_row(Some(partition));
        let earlier = self.expired(partition, Duration::ZERO).await?;
        store(table, &mut Expired::record(before, stamp, &row, family)).await?;
        store(table, &mut earlier.remove_covered(before, stamp, &row, family)).await?;
        self.expired(partition, Duration::ZERO).await.map(drop)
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
        if matches!(error, Secured(_)) {
            Self::Refused(format!("{error}: add kerberos=PRINCIPAL to the address"))
        } else if matches!(error, Invalid(_)) || error.is_exception("AccessDeniedException") {
            Self::Refused(error.to_string())
        } else {
            Self::Unavailable(error.to_string())
        }
    }
}
