//! The engine on Apache HBase, which any number of gateways can share. `docs/hbase-layout.md` has the layouts.
//!
//! Every write has a *stamp* from a clock that is kept in HBase, and of two values the one with the
//! higher stamp counts, in whatever order they arrive. So any mutation can be sent again.

mod catalog;
mod layout;
mod writer;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{BoxStream, FuturesUnordered};
use saltline_hbase::Client;
use tokio_util::task::AbortOnDropHandle;

pub use self::catalog::reindex::Reindexed;
use self::catalog::{devices, entries, row};
#[doc(hidden)]
pub use self::layout::packed::fuzz;
use self::layout::{
    FAMILY, IfMissing, LONG_TIMEOUT, READ_TIMEOUT, Tables, Ttl, check_durability, client_of,
    ensure_tables, points,
};
pub use self::layout::{Layout, Location, LocationError, TlsFiles, shell_commands};
use self::writer::{Writer, deletion};
use crate::api::{Admin, Backup, Catalog, Points};
use crate::model::{
    CatalogChange, CatalogEntry, ChunkStream, Commit, Deletion, Device, Error, Latest, LatestScan,
    Order, Scan, Write, Written,
};

const PROBE_RETRY_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub struct HBase {
    tables: Tables,
    writer: Arc<Writer>,
    ttl: Ttl,
    _ttl_watch: Option<AbortOnDropHandle<()>>,
}

impl HBase {
    /// Connects, and creates the tables if they are missing. It refuses tables that are not Saltline's,
    /// and a cluster that would acknowledge writes before they are on disk.
    pub async fn open(location: &Location) -> Result<Self, Error> {
        let client = client_of(location).await?;
        if !location.vouches_for_hsync {
            check_durability(&client).await?;
        }
        Self::connect(&client, location, IfMissing::Create).await
    }

    /// For reading and repairing: a missing points table is an error.
    pub async fn open_existing(location: &Location) -> Result<Self, Error> {
        let client = client_of(location).await?;
        Self::connect(&client, location, IfMissing::Fail).await
    }

    async fn connect(
        client: &Client,
        location: &Location,
        if_missing: IfMissing,
    ) -> Result<Self, Error> {
        let is_for_writing = matches!(if_missing, IfMissing::Create);
        let (layout, partitions) = ensure_tables(client, location, if_missing).await?;
        let (points, catalog) = (client.table(&location.points), client.table(&location.catalog));
        let tables = Tables::new(points, catalog, layout, partitions).with_timeout(READ_TIMEOUT);
        if is_for_writing {
            catalog::reindex::start_clocks(&tables.with_timeout(LONG_TIMEOUT)).await?;
        }
        let ttl = Ttl { admin: client.admin(), table: location.points.clone() };
        let watch = || AbortOnDropHandle::new(tokio::spawn(ttl.clone().watch(tables.clone())));
        let _ttl_watch = (layout == Layout::Packed).then(watch);
        Ok(Self { writer: Writer::start(tables.clone()).await, tables, ttl, _ttl_watch })
    }

    /// Adds what other programs wrote into a plain table to the catalog, calling `progress` as it goes.
    pub async fn reindex(&self, progress: impl FnMut(&Reindexed)) -> Result<Reindexed, Error> {
        catalog::reindex::reindex(&self.tables.with_timeout(LONG_TIMEOUT), progress).await
    }

    /// Reads a row of the partition, and one of the table that lists its devices.
    async fn probe(&self, partition: u8) -> Result<(), Error> {
        let tables = self.tables.with_timeout(PROBE_RETRY_TIMEOUT);
        let salt = Bytes::from(vec![tables.partitions.first_salt(partition)]);
        let reads = async {
            tables.points.get(FAMILY.as_bytes(), &[salt]).await?;
            if tables.layout == Layout::Plain {
                row::get(&tables, [""].into_iter()).await?;
            }
            Ok(())
        };
        let silent = |_| Error::Unavailable(format!("HBase gave no answer in {PROBE_TIMEOUT:?}"));
        tokio::time::timeout(PROBE_TIMEOUT, reads).await.map_err(silent)?
    }
}

#[async_trait]
impl Points for HBase {
    async fn submit(&self, write: Write) -> Commit {
        self.writer.submit(write).await
    }

    fn scan(&self, scan: Scan) -> ChunkStream {
        points::scan(&self.tables, &scan)
    }

    fn watch(&self, device: Arc<str>) -> BoxStream<'static, Result<Written, Error>> {
        points::watch(self.tables.clone(), device)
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
        let device = |listing| devices::device(&self.tables, listing);
        devices::page(&self.tables, prefix, after, limit, device).await
    }

    async fn device_ids(&self, after: Option<&str>, limit: usize) -> Result<Vec<Arc<str>>, Error> {
        let id = |listing| async move {
            Ok(devices::exists(&self.tables, &listing).await?.then_some(listing.id))
        };
        devices::page(&self.tables, "", after, limit, id).await
    }

    async fn expiring_devices(
        &self,
        before: i64,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<str>>, Error> {
        let id = |listing| async move {
            Ok(devices::is_expiring(&self.tables, &listing, before).await?.then_some(listing.id))
        };
        devices::page(&self.tables, "", after, limit, id).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        devices::by_id(&self.tables, &ids).await
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        let rows = row::get(&self.tables, devices.iter().map(|id| &**id)).await?;
        let horizons = rows.iter().map(|row| row.iter().flat_map(row::horizons));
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
        entries::scan(&self.tables.catalog, keys, order, limit).await
    }
}

#[async_trait]
impl Admin for HBase {
    async fn delete_each(&self, deletions: Vec<Deletion>) -> Result<(), Error> {
        deletion::delete_each(&self.writer, &self.tables, deletions).await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        let tables = self.tables.with_timeout(LONG_TIMEOUT);
        deletion::expire(&self.writer, &tables, &self.ttl, before).await
    }

    async fn backup(&self) -> Result<Box<dyn Backup>, Error> {
        Err(Error::Refused("HBase is backed up with its own snapshots of both tables".into()))
    }

    /// While some partitions answer it is ready, or a load balancer would let one dead server stop all devices.
    async fn ready(&self) -> Result<(), Error> {
        let failure = self.writer.last_failure()?;
        let mut probes =
            FuturesUnordered::from_iter(self.tables.partitions.all().map(|it| self.probe(it)));
        let (mut some_answer, mut silence) = (false, None);
        while let Some(outcome) = probes.next().await {
            some_answer |= outcome.is_ok();
            silence = outcome.err().or(silence);
            // Writes that fail while every partition answers have another cause.
            if some_answer && (failure.is_none() || silence.is_some()) {
                return Ok(());
            }
        }
        silence.or(failure).map_or(Ok(()), Err)
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn close(&self) -> Result<(), Error> {
        self.writer.close().await;
        Ok(())
    }
}
