//! What the gateway asks of an engine. `tests/contract` holds every engine to it.

use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use saltline_sdk::Timestamp;

use crate::aggregate::{self, Tally};
use crate::embedded::Backup;
use crate::{Batch, Cell, Chunk, Commit, Observer};

const READS_IN_FLIGHT: usize = 16;

/// A store of points, with a small ordered catalog for everything else.
///
/// Times are nanoseconds since 1970. Device ids, metric names and times in a [`Write`] are valid
/// already; a read of an id that was never written, valid or not, finds nothing.
#[async_trait]
pub trait Engine: Send + Sync + 'static {
    /// Queues a write, waiting while the queue is full. Dropping this future queues nothing.
    ///
    /// Writes take effect in the order in which this call returned, so a caller can keep many in
    /// flight. The [`Commit`] succeeds once the whole write is durable and every read sees it. If it
    /// fails, any part of the write may have been stored. Dropping it does not cancel the write.
    async fn submit(&self, write: Write) -> Commit;

    /// Streams a device's points. Chunks are never empty, do not overlap, and come in `scan.order`.
    fn scan(&self, scan: Scan) -> ChunkStream;

    /// For each id, the newest value of each of its metrics, by name. Empty for an unknown device.
    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error>;

    /// Up to `limit` devices whose ids start with `prefix` and sort after `after`, in byte order.
    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error>;

    /// Up to `limit` catalog entries with keys in `keys`, in byte order.
    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error>;

    /// Durably deletes a device's points in `times`, those of writes submitted before included. Later
    /// writes to those times are visible. A device with no points left is gone from the list.
    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error>;

    /// Like [`delete`](Self::delete), for the points of every device that are older than `before`.
    async fn expire(&self, before: i64) -> Result<(), Error>;

    /// A consistent copy that holds everything acknowledged before this call, or how else to make one.
    async fn backup(&self) -> Result<Backup, Error>;

    /// Whether a write would be stored now.
    async fn ready(&self) -> Result<(), Error>;

    /// Finishes the queued writes and stops. Later writes fail.
    async fn close(&self) -> Result<(), Error>;

    /// Whether other processes may be writing to the same store.
    fn is_shared(&self) -> bool {
        false
    }

    /// What has been found damaged or missing, a line each, until an operator clears the report.
    fn damage(&self) -> Vec<String> {
        Vec::new()
    }

    /// Stores one write and waits for it.
    async fn write(&self, write: Write) -> Result<(), Error> {
        self.submit(write).await.await
    }

    /// One device, if it has ever been written.
    async fn device(&self, id: &str) -> Result<Option<Device>, Error> {
        // An id sorts before every other id that it is a prefix of.
        Ok(self.devices(id, None, 1).await?.pop().filter(|device| *device.id == *id))
    }

    /// Adds the values of an ascending scan to `tally`. Dropping this future stops the work.
    async fn tally(&self, scan: Scan, tally: Tally) -> Result<Tally, Error> {
        aggregate::of_chunks(self.scan(scan), tally).await
    }

    /// For each id, its device if that has ever been written.
    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        let reads = stream::iter(ids).map(|id| async move { self.device(&id).await });
        reads.buffered(READS_IN_FLIGHT).try_collect().await
    }

    /// For each id, the names of its metrics, sorted. Those whose points are all gone may be among them.
    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        let names = |latest: Vec<Latest>| latest.into_iter().map(|one| one.metric).collect();
        Ok(self.latest(devices).await?.into_iter().map(names).collect())
    }

    /// All catalog entries of each range, in byte order.
    async fn catalog_scan_each(
        &self,
        ranges: Vec<Range<Vec<u8>>>,
    ) -> Result<Vec<Vec<CatalogEntry>>, Error> {
        let reads =
            stream::iter(ranges).map(|keys| self.catalog_scan(keys, Order::Ascending, usize::MAX));
        reads.buffered(READS_IN_FLIGHT).try_collect().await
    }

    /// The value of one catalog key.
    async fn catalog_get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let keys = key.to_vec()..[key, &[0]].concat();
        Ok(self.catalog_scan(keys, Order::Ascending, 1).await?.pop().map(|entry| entry.value))
    }
}

/// Points and catalog changes that are acknowledged together.
#[derive(Debug, Default)]
pub struct Write {
    /// Later points win over earlier ones with the same device, time and metric.
    pub points: Batch,
    /// Applied in order.
    pub catalog: Vec<CatalogChange>,
    /// When the points arrived. A device's `last_seen` is the latest arrival among its writes.
    pub arrival: i64,
    /// Small and made by the gateway or its operator, so it is let through when the disk is nearly full.
    pub is_upkeep: bool,
    pub observer: Option<Observer>,
}

impl Write {
    /// A write that only changes the catalog, as upkeep.
    pub fn to_catalog(catalog: Vec<CatalogChange>) -> Self {
        Self { catalog, arrival: Timestamp::now().as_nanos(), is_upkeep: true, ..Self::default() }
    }

    /// Calls `action` once the write is stored, before it is acknowledged. If it fails, `action` is dropped.
    pub fn once_stored(&mut self, action: impl FnOnce() + Send + 'static) {
        let (earlier, action) = (self.observer.take(), parking_lot::Mutex::new(Some(action)));
        self.observer = Some(Observer::new(move |points, outcome| {
            earlier.iter().for_each(|earlier| (earlier.0)(points, outcome));
            if let (Some(action), Ok(())) = (action.lock().take(), outcome) {
                action();
            }
        }));
    }

    /// Tells the observer. An engine calls it once every read sees the write, and before it acknowledges.
    pub(crate) fn announce(&self, outcome: &Result<(), Error>) {
        if let Some(observer) = &self.observer {
            (observer.0)(&self.points, outcome);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.points.is_empty() && self.catalog.is_empty()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        let change_bytes = |change: &CatalogChange| {
            64 + change.key.len() + change.value.as_ref().map_or(0, Vec::len)
        };
        self.points.bytes() + self.catalog.iter().map(change_bytes).sum::<usize>()
    }
}

/// Sets a catalog key of 1 to 1,024 bytes to a value of up to 9 MiB, or removes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogChange {
    pub key: Vec<u8>,
    pub value: Option<Vec<u8>>,
}

impl CatalogChange {
    pub fn put(key: impl Into<Vec<u8>>, value: impl Into<Vec<u8>>) -> Self {
        Self { key: key.into(), value: Some(value.into()) }
    }

    pub fn remove(key: impl Into<Vec<u8>>) -> Self {
        Self { key: key.into(), value: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CatalogEntry {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
}

/// Which points to read.
#[derive(Clone, Debug)]
pub struct Scan {
    pub device: Arc<str>,
    pub times: Range<i64>,
    /// Only these metrics, and only points that have one of them. Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub order: Order,
    /// How many points the caller means to read. An engine may stop after that many, or go on.
    pub limit: Option<usize>,
}

impl Scan {
    /// Every metric in `times`, newest first.
    pub fn new(device: impl Into<Arc<str>>, times: Range<i64>) -> Self {
        Self {
            device: device.into(),
            times,
            metrics: Vec::new(),
            order: Order::Descending,
            limit: None,
        }
    }

    pub fn wants(&self, metric: &str) -> bool {
        self.metrics.is_empty() || self.metrics.iter().any(|wanted| **wanted == *metric)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Oldest, or smallest key, first.
    Ascending,
    Descending,
}

/// Dropping it stops the scan. It ends after its first error.
pub type ChunkStream = BoxStream<'static, Result<Chunk, Error>>;

/// A metric's value at its newest time.
#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    pub metric: Arc<str>,
    pub time: i64,
    pub value: Cell,
}

impl Latest {
    /// The newest value of each of the chunk's metrics.
    pub(crate) fn of(chunk: &Chunk) -> impl Iterator<Item = Self> {
        chunk.columns.iter().filter_map(|column| {
            let (row, value) = column.iter().next_back()?;
            Some(Self { metric: column.name.clone(), time: chunk.times[row], value: value.owned() })
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub id: Arc<str>,
    /// When its most recent write arrived.
    pub last_seen: i64,
}

/// What went wrong, sorted by remedy.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// Trying again later may work.
    #[error("storage is unavailable: {0}")]
    Unavailable(String),
    /// Stored bytes fail their checksum or make no sense.
    #[error("stored data is damaged: {0}")]
    Damaged(String),
    /// The store is locked, of another layout, or from a later release. An operator must act.
    #[error("{0}")]
    Refused(String),
}

impl From<saltline_log::Error> for Error {
    fn from(error: saltline_log::Error) -> Self {
        use saltline_log::Error::{Checksum, Io, Locked, NewerVersion};
        match error {
            Io { .. } => Self::Unavailable(error.to_string()),
            Checksum { .. } => Self::Damaged(error.to_string()),
            Locked(_) | NewerVersion { .. } => Self::Refused(error.to_string()),
        }
    }
}
