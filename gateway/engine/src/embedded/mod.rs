//! The embedded engine: a log, rows in memory, and immutable segments of columnar blocks.
//!
//! Invariants:
//! - A write or a delete is acknowledged after it is synced to the log and applied to the active memtable.
//! - A checkpoint turns the memtable of some logs into a run of segments. Replacing the manifest is its
//!   commit point; the catalog and the device table are written before, the logs deleted after.
//! - Runs, then the frozen memtable, then the active one, are in write order. Where they hold the
//!   same device, time and metric, the later wins. Only neighbours merge, so that order lasts.
//! - No read passes over a damaged page before its loss is in the version that it reads.
//! - Replaying a log twice gives the same result as replaying it once.

mod catalog;
mod codec;
mod cursor;
mod devices;
mod folder;
#[doc(hidden)]
pub mod fuzz;
mod manifest;
mod memtable;
mod read;
mod repair;
mod segment;
mod store;
mod wal;
mod workers;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use async_trait::async_trait;
use parking_lot::Mutex;
pub use saltline_log::Syncer;
use tokio::sync::Semaphore;

use self::folder::FORMAT_FILE;
use self::read::Readers;
pub use self::repair::{Restoring, Verified, restore, verify};
use self::repair::{Snapshot, accept_loss, past_damage, recover};
pub use self::store::Options;
use self::store::{Fleet, Store};
use self::wal::Change;
use self::workers::Request;
use crate::aggregate::Aggregator;
use crate::api::{Admin, Backup, Catalog, Points, Upkeep};
use crate::model::{
    CatalogChange, CatalogEntry, ChunkStream, Commit, Deletion, Device, Error, Fed, Feed, Latest,
    LatestScan, Loss, Order, Scan, Write, WriteQueue,
};

const QUEUE_BYTES: u32 = 16 << 20;
/// So few that the writes between them hardly wait.
const DELETIONS_PER_CHANGE: usize = 256;
/// Each may hold a catalog value of several MiB.
const LOOKUPS_AT_ONCE: usize = 8;

/// An engine in a local folder.
pub struct Embedded {
    store: Arc<Store>,
    readers: Readers,
    lookups: Arc<Semaphore>,
    queue: WriteQueue,
    /// Bounded by `queue`.
    requests: mpsc::Sender<Request>,
    writer: Mutex<Option<JoinHandle<Result<(), Error>>>>,
}

impl Embedded {
    /// Opens or creates the store in `folder`, and recovers whatever a crash left.
    pub async fn open(folder: impl AsRef<Path>, options: Options) -> Result<Self, Error> {
        let folder = folder.as_ref().to_owned();
        blocking(move || {
            let (store, next_log, lock) = recover(folder, options)?;
            let (requests, inbox) = mpsc::channel();
            let writer = Mutex::new(Some(workers::spawn(store.clone(), next_log, lock, inbox)?));
            let readers = Readers::new(store.clone());
            let lookups = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
            let queue = WriteQueue::new(QUEUE_BYTES);
            Ok(Self { store, readers, lookups, queue, requests, writer })
        })
        .await
    }

    /// Moves every acknowledged point from the log into a segment.
    pub async fn checkpoint(&self) -> Result<(), Error> {
        self.after_checkpoint(|_| Ok(())).await
    }

    async fn after_checkpoint<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Arc<Store>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (room, _) = self.queue.enter(0).await;
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let _ = self.requests.send(Request::AfterCheckpoint(Box::new(move |store| {
            let _room = room;
            let _ = reply.send(task(store));
        })));
        outcome.await.unwrap_or_else(|_| Err(Error::unavailable("a checkpoint could not be made")))
    }

    /// Queues a change from another store's [feed](Admin::feed).
    pub async fn replay(&self, change: &Fed<'_>) -> Result<Commit, Error> {
        Ok(self.submit_change(wal::record::decode(change.record)?.0).await)
    }

    /// Whether a store has been created in `folder`.
    pub fn exists(folder: &Path) -> bool {
        folder.join(FORMAT_FILE).exists()
    }

    /// Stops without a last checkpoint, so that the next open replays the log as after a crash.
    pub async fn abandon(&self) -> Result<(), Error> {
        self.stop(false).await
    }

    async fn stop(&self, checkpoint: bool) -> Result<(), Error> {
        self.store.begin_stop();
        let _ = self.requests.send(Request::Stop { checkpoint });
        let Some(writer) = self.writer.lock().take() else { return Ok(()) };
        blocking(move || {
            writer.join().map_err(|_| Error::unavailable("the log writer panicked"))?
        })
        .await
    }

    async fn with_store<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (store, lookups) = (self.store.clone(), self.lookups.clone());
        // In a task of its own, so that a caller that is no longer polled keeps nobody waiting.
        let lookup = tokio::spawn(async move {
            let _turn = lookups.acquire().await;
            blocking(move || read(&store)).await
        });
        lookup.await.map_err(Error::unavailable)?
    }

    /// A read that meets damage in the catalog or the device table waits for their repair.
    async fn repairing<T: Send + 'static>(
        &self,
        read: impl Fn(&Store) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<T, Error> {
        let read = Arc::new(move |store: &Store| past_damage(store, || read(store)));
        let first = read.clone();
        match self.with_store(move |store| first(store)).await {
            // The checkpoint thread repairs before it takes a job.
            Err(Error::Damaged(_)) => self.after_checkpoint(move |store| read(store)).await,
            outcome => outcome,
        }
    }

    async fn for_each_device<T: Send + 'static>(
        &self,
        ids: Vec<Arc<str>>,
        ask: impl Fn(&mut Fleet<'_>, Arc<str>) -> Result<T, Error> + Send + Sync + 'static,
    ) -> Result<Vec<T>, Error> {
        self.repairing(move |store| {
            let mut fleet = Fleet::new(store);
            ids.iter().map(|id| ask(&mut fleet, id.clone())).collect()
        })
        .await
    }

    async fn submit_change(&self, change: Change) -> Commit {
        let (ack, commit) = self.queue.enter(change.bytes()).await;
        // If the writer has stopped, this drops the ack, which fails the commit.
        let _ = self.requests.send(Request::Change(change, ack));
        commit
    }
}

#[async_trait]
impl Points for Embedded {
    async fn submit(&self, write: Write) -> Commit {
        self.submit_change(Change::Write(write)).await
    }

    fn scan(&self, scan: Scan) -> ChunkStream {
        self.readers.scan(scan)
    }

    async fn aggregate_each(
        &self,
        jobs: Vec<(Scan, Aggregator)>,
    ) -> Result<Vec<Aggregator>, Error> {
        self.readers.aggregate_each(jobs).await
    }

    async fn read_latest(&self, scan: LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        self.repairing(move |store| Fleet::new(store).latest(&scan)).await
    }

    async fn metric_names(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Arc<str>>>, Error> {
        self.for_each_device(devices, |fleet, id| fleet.metric_names(id)).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        let (prefix, after) = (prefix.to_owned(), after.map(str::to_owned));
        self.repairing(move |store| Fleet::new(store).list(&prefix, after.as_deref(), limit)).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.for_each_device(ids, |fleet, id| fleet.device(id)).await
    }

    async fn device_count(&self) -> Result<u64, Error> {
        self.repairing(|store| Fleet::new(store).count()).await
    }

    async fn expiring_devices(
        &self,
        before: i64,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<str>>, Error> {
        let after = after.map(str::to_owned);
        self.repairing(move |store| Fleet::new(store).older_than(before, after.as_deref(), limit))
            .await
    }
}

#[async_trait]
impl Catalog for Embedded {
    async fn catalog_write(&self, changes: Vec<CatalogChange>) -> Result<(), Error> {
        self.write(Write::to_catalog(changes)).await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.repairing(move |store| store.catalog.scan(keys.clone(), order, limit, usize::MAX))
            .await
    }

    async fn catalog_page(
        &self,
        keys: Range<Vec<u8>>,
        limit: usize,
        bytes: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.repairing(move |store| {
            store.catalog.scan(keys.clone(), Order::Ascending, limit, bytes)
        })
        .await
    }

    async fn catalog_scan_each(
        &self,
        ranges: Vec<Range<Vec<u8>>>,
    ) -> Result<Vec<Vec<CatalogEntry>>, Error> {
        self.repairing(move |store| {
            let scan = |keys| store.catalog.scan(keys, Order::Ascending, usize::MAX, usize::MAX);
            ranges.iter().cloned().map(scan).collect()
        })
        .await
    }
}

#[async_trait]
impl Admin for Embedded {
    async fn delete_each(&self, mut deletions: Vec<Deletion>) -> Result<(), Error> {
        deletions.retain(|one| saltline_sdk::check_device_id(&one.device).is_ok());
        deletions.iter_mut().for_each(|one| one.times.start = one.times.start.max(0));
        deletions.retain(|one| !one.times.is_empty());
        for some in deletions.chunks(DELETIONS_PER_CHANGE) {
            self.submit_change(Change::Delete(some.to_vec())).await.await?;
        }
        Ok(())
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        self.submit_change(Change::Expire { before }).await.await
    }

    async fn backup(&self) -> Result<Box<dyn Backup>, Error> {
        Ok(Box::new(self.after_checkpoint(Snapshot::capture).await?))
    }

    fn feed(&self) -> Option<Arc<Feed>> {
        Some(self.store.feed.clone())
    }

    async fn ready(&self) -> Result<(), Error> {
        self.with_store(Store::ready).await
    }

    fn damage(&self) -> Vec<String> {
        self.store.damage.lines()
    }

    fn losses(&self) -> Vec<Arc<Loss>> {
        self.store.version().losses.clone()
    }

    async fn accept_loss(&self, id: u64) -> Result<bool, Error> {
        // After a checkpoint, no damaged log is left that would record it again.
        self.after_checkpoint(move |store| accept_loss(store, id)).await
    }

    fn upkeep(&self) -> Option<Upkeep> {
        Some(self.store.upkeep())
    }

    async fn close(&self) -> Result<(), Error> {
        self.stop(true).await
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(Error::unavailable)?
}
