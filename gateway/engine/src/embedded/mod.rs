//! The embedded engine: a log, rows in memory, and immutable segments of columnar blocks.
//!
//! Invariants:
//! - A write is acknowledged after it is synced to the log and added to the active memtable.
//! - A checkpoint turns the memtable of logs `first..=last` into segment `first-last`. Renaming that
//!   file is its commit point; the catalog and the device table are saved before, the logs deleted after.
//! - Segments, then the frozen memtable, then the active one, are in write order. Where they hold the
//!   same device, time and metric, the later wins. Only neighbours merge, so that order lasts.
//! - Replaying a log twice gives the same result as replaying it once.

mod backup;
mod block;
mod catalog;
mod catalog_manifest;
mod checkpoint;
mod damage;
mod deletion;
mod devices;
mod few_rows;
mod folder;
#[doc(hidden)]
pub mod fuzz;
mod integers;
mod latest;
mod log_record;
mod memtable;
mod merge;
mod overlay;
mod page;
mod piece;
mod recovery;
mod repair;
mod segment;
mod segment_index;
mod segment_writer;
mod small_steps;
mod space;
mod store;
mod tally;
mod verify;
mod writer;

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
pub use saltline_log::Syncer;

pub use self::backup::{Backup, restore};
use self::catalog::Catalog;
use self::overlay::Overlay;
use self::store::Store;
pub use self::verify::{Verified, verify};
use self::writer::Request;
use crate::aggregate::Tally;
use crate::{
    CatalogEntry, Chunk, ChunkStream, Commit, Device, Engine, Error, Latest, Order, Scan, Write,
    WriteQueue,
};

const QUEUE_BYTES: u32 = 16 << 20;
/// How long a failed log or checkpoint rests before the next attempt.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct Options {
    /// Bytes of recent points at which a checkpoint starts. Twice this can be in memory.
    pub memtable_bytes: usize,
    /// Below this much free disk, only upkeep is written. By default 1 GiB or a tenth of the disk, whichever is less.
    pub min_free_bytes: Option<u64>,
    pub syncer: Syncer,
}

impl Default for Options {
    fn default() -> Self {
        Self { memtable_bytes: 64 << 20, min_free_bytes: None, syncer: Syncer::default() }
    }
}

/// An engine in a local folder.
pub struct Embedded {
    store: Arc<Store>,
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
            let (store, log, lock) = recovery::open(folder, options)?;
            let (requests, inbox) = mpsc::channel();
            let writer = Mutex::new(Some(writer::spawn(store.clone(), log, lock, inbox)?));
            Ok(Self { store, queue: WriteQueue::new(QUEUE_BYTES), requests, writer })
        })
        .await
    }

    /// Moves every acknowledged point from the log into a segment.
    pub async fn checkpoint(&self) -> Result<(), Error> {
        self.after_checkpoint(|_| Ok(())).await
    }

    async fn after_checkpoint<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (room, _) = self.queue.enter(&Write::default()).await;
        let (reply, outcome) = tokio::sync::oneshot::channel();
        let _ = self.requests.send(Request::AfterCheckpoint(Box::new(move |store| {
            let _room = room;
            let _ = reply.send(task(store));
        })));
        outcome
            .await
            .unwrap_or_else(|_| Err(Error::Unavailable("a checkpoint could not be made".into())))
    }

    /// Whether a store has been created in `folder`.
    pub fn exists(folder: &Path) -> bool {
        folder.join(folder::FORMAT_FILE).exists()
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
            writer.join().map_err(|_| Error::Unavailable("the log writer panicked".into()))?
        })
        .await
    }

    async fn with_store<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Store) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.store.clone();
        blocking(move || read(&store)).await
    }

    /// A read that meets damage waits for the repair, since a gateway cannot start without its settings.
    async fn with_catalog<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Catalog) -> Result<T, Error> + Clone + Send + 'static,
    ) -> Result<T, Error> {
        let read = move |store: &Store| read(&store.catalog);
        match self.with_store(read.clone()).await {
            // The checkpoint thread repairs before it takes a job.
            Err(Error::Damaged(_)) => self.after_checkpoint(read).await,
            outcome => outcome,
        }
    }
}

#[async_trait]
impl Engine for Embedded {
    async fn submit(&self, write: Write) -> Commit {
        let (ack, commit) = self.queue.enter(&write).await;
        // If the writer has stopped, this drops the ack, which fails the commit.
        let _ = self.requests.send(Request::Write(write, ack));
        commit
    }

    fn scan(&self, scan: Scan) -> ChunkStream {
        let (store, scan) = (self.store.clone(), Arc::new(scan));
        // No thread waits for a slow reader: each step reads a little and returns.
        let step = move |progress: Option<Option<Overlay<'static>>>| {
            let (store, scan) = (store.clone(), scan.clone());
            async move {
                let Some(opened) = progress else { return Ok::<_, Error>(None) };
                blocking(move || {
                    let mut overlay = opened.unwrap_or_else(|| store.overlay(&scan));
                    // The merger repairs a segment in which a read has met damage.
                    let (chunks, more) =
                        read_some(&mut overlay, &scan).inspect_err(|_| store.wake_merger())?;
                    Ok(Some((stream::iter(chunks).map(Ok), more.then_some(Some(overlay)))))
                })
                .await
            }
        };
        stream::try_unfold(Some(None), step).try_flatten().boxed()
    }

    async fn tally(&self, scan: Scan, tally: Tally) -> Result<Tally, Error> {
        let (mut progress, scan) = ((None, tally, true), Arc::new(scan));
        while let (opened, mut tally, true) = progress {
            let scan = scan.clone();
            let step = self.with_store(move |store| {
                let mut overlay = opened.unwrap_or_else(|| store.overlay(&scan));
                let more = tally::step(&mut overlay, &scan, &mut tally)?;
                Ok((Some(overlay), tally, more))
            });
            progress = step.await?;
        }
        Ok(progress.1)
    }

    async fn latest(&self, devices: Vec<Arc<str>>) -> Result<Vec<Vec<Latest>>, Error> {
        self.with_store(move |store| Ok(devices.iter().map(|id| store.latest(id)).collect())).await
    }

    async fn devices(
        &self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        let (prefix, after) = (prefix.to_owned(), after.map(str::to_owned));
        self.with_store(move |store| {
            Ok(store.state.read().devices.list(&prefix, after.as_deref(), limit))
        })
        .await
    }

    async fn catalog_scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        self.with_catalog(move |catalog| catalog.scan(keys, order, limit)).await
    }

    async fn devices_by_id(&self, ids: Vec<Arc<str>>) -> Result<Vec<Option<Device>>, Error> {
        self.with_store(move |store| {
            let devices = &store.state.read().devices;
            let find =
                |id: &Arc<str>| devices.list(id, None, 1).pop().filter(|found| found.id == *id);
            Ok(ids.iter().map(find).collect())
        })
        .await
    }

    async fn catalog_scan_each(
        &self,
        ranges: Vec<Range<Vec<u8>>>,
    ) -> Result<Vec<Vec<CatalogEntry>>, Error> {
        self.with_catalog(move |catalog| {
            let scan = |keys| catalog.scan(keys, Order::Ascending, usize::MAX);
            ranges.into_iter().map(scan).collect()
        })
        .await
    }

    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error> {
        let device = Arc::<str>::from(device);
        self.after_checkpoint(move |store| {
            let is_known = store.state.read().devices.number(&device).is_some();
            if is_known && !times.is_empty() {
                deletion::delete(store, Some(device), times)
            } else {
                Ok(())
            }
        })
        .await
    }

    async fn expire(&self, before: i64) -> Result<(), Error> {
        self.after_checkpoint(move |store| deletion::delete(store, None, 0..before.max(0))).await
    }

    async fn backup(&self) -> Result<Backup, Error> {
        self.after_checkpoint(Backup::capture).await
    }

    async fn ready(&self) -> Result<(), Error> {
        self.with_store(Store::ready).await
    }

    fn damage(&self) -> Vec<String> {
        self.store.damage.lines()
    }

    async fn close(&self) -> Result<(), Error> {
        self.stop(true).await
    }
}

/// The next chunks of a scan, and whether more may follow.
fn read_some(overlay: &mut Overlay<'_>, scan: &Scan) -> Result<(Vec<Chunk>, bool), Error> {
    const VALUES_PER_STEP: usize = 50_000;
    const PIECES_PER_STEP: usize = 64;
    let (mut chunks, mut points, mut values) = (Vec::new(), 0, 0);
    for _ in 0..PIECES_PER_STEP {
        let Some(piece) = overlay.next()? else { return Ok((chunks, false)) };
        let chunk = piece.into_chunk(scan)?;
        points += chunk.len();
        values += chunk.value_count();
        chunks.extend((!chunk.is_empty()).then_some(chunk));
        if values >= VALUES_PER_STEP || scan.limit.is_some_and(|limit| points >= limit) {
            break;
        }
    }
    Ok((chunks, true))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Error::Unavailable(error.to_string()))?
}
