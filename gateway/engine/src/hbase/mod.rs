//! The engine on Apache HBase, which any number of gateways can share. `docs/hbase.md` has the layout.
//!
//! HBase keeps the version of a cell that has the highest timestamp, in whatever order versions
//! arrive. All ordering here rests on that, so nothing is read before it is written, and any
//! mutation can be sent again.

mod catalog;
mod deletion;
mod flush;
mod latest;
mod location;
mod points;
mod reindex;
mod schema;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join;
use saltline_hbase::{Client, Table};
use saltline_sdk::RowKey;

pub use location::Location;
pub use reindex::Reindexed;
pub use schema::shell_commands;

use self::schema::IfMissing;
use self::writer::Writer;
use crate::embedded::Backup;
use crate::{CatalogEntry, ChunkStream, Commit, Device, Engine, Error, Latest, Order, Scan, Write};

/// The one column family of both tables. Every cell repeats it, so it is short.
const FAMILY: &str = "d";

/// Rides out a region's split or move, and tells the caller soon when HBase is away.
const READ_PATIENCE: Duration = Duration::from_secs(5);
/// For work that is under way and would have to start over. It outlasts a dead server's recovery.
const LONG_PATIENCE: Duration = Duration::from_secs(180);
const PROBE_PATIENCE: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct HBase {
    tables: Tables,
    writer: Arc<Writer>,
}

#[derive(Clone)]
struct Tables {
    points: Table,
    catalog: Table,
}

impl Tables {
    fn with_patience(&self, patience: Duration) -> Self {
        Self {
            points: self.points.with_patience(patience),
            catalog: self.catalog.with_patience(patience),
        }
    }
}

impl HBase {
    /// Connects, creates the tables if they are missing, and refuses tables of another layout.
    pub async fn open(location: &Location) -> Result<Self, Error> {
        Self::connect(location, IfMissing::Create).await
    }

    /// Like [`open`](Self::open), but a missing points table is an error.
    pub async fn open_existing(location: &Location) -> Result<Self, Error> {
        Self::connect(location, IfMissing::Fail).await
    }

    async fn connect(location: &Location, if_missing: IfMissing) -> Result<Self, Error> {
        let client = Client::new(&location.seeds, &location.user);
        schema::ensure(&client, location, if_missing).await?;
        let tables = Tables {
            points: client.table(&location.points),
            catalog: client.table(&location.catalog),
        };
        Ok(Self { tables: tables.with_patience(READ_PATIENCE), writer: Writer::new(tables).into() })
    }

    /// Adds what other programs wrote into the points table to the catalog, calling `progress` as it goes.
    pub async fn reindex(&self, progress: impl FnMut(&Reindexed)) -> Result<Reindexed, Error> {
        reindex::run(&self.tables.with_patience(LONG_PATIENCE), progress).await
    }
}

#[async_trait]
impl Engine for HBase {
    async fn submit(&self, write: Write) -> Commit {
        self.writer.submit(write).await
    }

    fn scan(&self, scan: Scan) -> ChunkStream {
        points::stream(&self.tables.points, &scan)
    }

    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error> {
        latest::read(&self.tables, &devices).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        catalog::devices(&self.tables.catalog, prefix, after, limit).await
    }

    async fn device(&self, id: &str) -> Result<Option<Device>, Error> {
        catalog::device(&self.tables.catalog, id).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        let rows = catalog::device_rows(&self.tables.catalog, ids.iter().map(|id| &**id)).await?;
        rows.iter().map(|row| row.as_ref().map(catalog::device_of).transpose()).collect()
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        let ids = devices.iter().map(|id| &**id);
        let rows = catalog::device_rows(&self.tables.catalog, ids).await?;
        let horizons = rows.iter().map(|row| row.iter().flat_map(catalog::horizons));
        Ok(horizons.map(|metrics| metrics.map(|(name, _)| name.into()).collect()).collect())
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        catalog::entries(&self.tables.catalog, keys, order, limit).await
    }

    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error> {
        deletion::delete(&self.tables, device, times, self.writer.fence().await?).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        deletion::expire(
            &self.tables.with_patience(LONG_PATIENCE),
            before,
            self.writer.fence().await?,
        )
        .await
    }

    async fn backup(&self) -> Result<Backup, Error> {
        Err(Error::Refused("HBase is backed up with its own snapshots of both tables".into()))
    }

    async fn ready(&self) -> Result<(), Error> {
        self.writer.health()?;
        let Tables { points, catalog } = self.tables.with_patience(PROBE_PATIENCE);
        let salts: Vec<Bytes> = (0..RowKey::SALTS).map(|salt| vec![salt].into()).collect();
        let kinds = catalog::ROW_KINDS.map(|kind| Bytes::from(vec![kind]));
        let probe =
            try_join(points.get(FAMILY.as_bytes(), &salts), catalog.get(FAMILY.as_bytes(), &kinds));
        let silent = |_| Error::Unavailable(format!("HBase gave no answer in {PROBE_TIMEOUT:?}"));
        tokio::time::timeout(PROBE_TIMEOUT, probe).await.map_err(silent)??;
        Ok(())
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn close(&self) -> Result<(), Error> {
        self.writer.close().await;
        Ok(())
    }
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
