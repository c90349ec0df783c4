//! The engine on Apache HBase, which any number of gateways can share. `docs/hbase.md` has the layout.
//!
//! HBase keeps the version of a cell that has the highest timestamp, in whatever order versions
//! arrive. All ordering here rests on that, so nothing is read before it is written, and any
//! mutation can be sent again.

mod catalog;
mod layout;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::try_join;
use saltline_hbase::Client;
use saltline_sdk::RowKey;

pub use self::catalog::reindex::Reindexed;
use self::layout::{FAMILY, IfMissing, LONG_TIMEOUT, READ_TIMEOUT, Tables, ensure_tables, plain};
pub use self::layout::{Location, LocationError, shell_commands};
use self::writer::{Writer, deletion};
use crate::api::{Admin, Backup, Catalog, Points};
use crate::model::{
    CatalogChange, CatalogEntry, ChunkStream, Commit, Deletion, Device, Error, Latest, LatestScan,
    Order, Scan, Write,
};

const PROBE_RETRY_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct HBase {
    tables: Tables,
    writer: Arc<Writer>,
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
        ensure_tables(&client, location, if_missing).await?;
        let tables = Tables {
            points: client.table(&location.points),
            catalog: client.table(&location.catalog),
        };
        Ok(Self { tables: tables.with_timeout(READ_TIMEOUT), writer: Writer::new(tables).into() })
    }

    /// Adds what other programs wrote into the points table to the catalog, calling `progress` as it goes.
    pub async fn reindex(&self, progress: impl FnMut(&Reindexed)) -> Result<Reindexed, Error> {
        catalog::reindex::reindex(&self.tables.with_timeout(LONG_TIMEOUT), progress).await
    }
}

#[async_trait]
impl Points for HBase {
    async fn submit(&self, write: Write) -> Commit {
        self.writer.submit(write).await
    }

    fn scan(&self, scan: Scan) -> ChunkStream {
        plain::stream(&self.tables.points, &scan)
    }

    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        catalog::latest::latest(&self.tables, &scan).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        catalog::devices(&self.tables.catalog, prefix, after, limit).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        let rows = catalog::device_rows(&self.tables.catalog, ids.iter().map(|id| &**id)).await?;
        let listed = rows.iter().map(|row| row.as_ref().filter(|row| catalog::is_listed(row)));
        listed.map(|row| row.map(catalog::device_of).transpose()).collect()
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        let ids = devices.iter().map(|id| &**id);
        let rows = catalog::device_rows(&self.tables.catalog, ids).await?;
        let horizons = rows.iter().map(|row| row.iter().flat_map(catalog::horizons));
        Ok(horizons.map(|metrics| metrics.map(|(name, _)| name.into()).collect()).collect())
    }
}

#[async_trait]
impl Catalog for HBase {
    async fn catalog_write(&self, changes: Vec<CatalogChange>) -> Result<(), Error> {
        self.write(Write::to_catalog(changes)).await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        catalog::entries(&self.tables.catalog, keys, order, limit).await
    }
}

#[async_trait]
impl Admin for HBase {
    async fn delete_each(&self, deletions: Vec<Deletion>) -> Result<(), Error> {
        deletion::delete_each(&self.tables, deletions, self.writer.fence().await?).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        let stamp = self.writer.fence().await?;
        deletion::expire(&self.tables.with_timeout(LONG_TIMEOUT), before, stamp).await
    }

    async fn backup(&self) -> Result<Box<dyn Backup>, Error> {
        Err(Error::Refused("HBase is backed up with its own snapshots of both tables".into()))
    }

    async fn ready(&self) -> Result<(), Error> {
        self.writer.health()?;
        let Tables { points, catalog } = self.tables.with_timeout(PROBE_RETRY_TIMEOUT);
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
