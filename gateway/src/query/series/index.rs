//! Keeping the tables in line with the store.
//!
//! A *sweep* reads every device, as after a start. From then on only those in the inbox are read: in the
//! background, and before a query if any still wait. So a query sees every write that has been acknowledged.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::OptionFuture;
use saltline_engine::{Engine, Error};
use tokio::sync::{Mutex, OnceCell, OwnedRwLockReadGuard, RwLock};
use tokio::task::block_in_place;
use tokio::time::sleep;

use super::databases::Databases;
use super::inbox::Inbox;
use super::layout::{Naming, Record};
use super::peers::Peers;
use super::records::Records;
use super::tables::Tables;
use crate::base::limits::{SERIES_INDEX_BYTES_MAX, UNUSED_SERIES_INDEX_BYTES_MAX};
use crate::base::time;
use crate::decode::line::LineSettings;
use crate::ingest::{Stored, WriteListener};
use crate::store::claims::first_databases;
use crate::store::retention::{Retention, UnexpiredView};
use crate::store::series_news::SeriesNews;

/// Between sweeps: the least time, and how many times the last one's length. They find changed types and expired metrics.
const REST: (Duration, u32) = (Duration::from_secs(600), 1000);
/// Without tables, the inbox of a shared store remembers as much as for so many series.
const UNINDEXED_SERIES: usize = 2_000_000;
/// A query waits for a sweep that is due, if the last took no longer.
const QUICK_SWEEP: Duration = Duration::from_millis(250);
/// For news to gather, and after a failure.
const PAUSE: Duration = Duration::from_millis(200);
/// While new devices keep coming, the background work rests this many times as long as it works.
const YIELD_FACTOR: u32 = 9;

#[derive(Debug, thiserror::Error)]
pub enum IndexError {
    #[error("the store has more series than fit in the index's {SERIES_INDEX_BYTES_MAX} bytes")]
    TooLarge,
    #[error(transparent)]
    Engine(#[from] Error),
}

pub struct SeriesIndex {
    engine: Arc<dyn Engine>,
    retention: Arc<Retention>,
    records: Records,
    naming: Naming,
    first_database: OnceCell<String>,
    inbox: Inbox,
    /// On a shared store.
    peers: Option<Peers>,
    tables: Arc<RwLock<Tables>>,
    /// Held to change the tables. Whoever holds it may be dropped at any `await`.
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// Taken from the inbox and not read yet. Each id ends with a byte 0.
    waiting: Vec<u8>,
    sweep: Option<Sweep>,
    /// When the last sweep ended, and how long it worked. `None` while the tables may lack devices.
    swept: Option<(Instant, Duration)>,
    /// How many devices to read at once.
    step: usize,
    is_used: bool,
    /// When the tables were dropped for their size.
    dropped: Option<Instant>,
}

#[derive(Default)]
struct Sweep {
    after: Option<Arc<str>>,
    worked: Duration,
}

impl SeriesIndex {
    pub fn new(
        engine: Arc<dyn Engine>,
        retention: Arc<Retention>,
        lines: &LineSettings,
        news: Option<Arc<SeriesNews>>,
    ) -> Self {
        let points = Arc::new(UnexpiredView(retention.clone()));
        let (inbox, device_key) = (Inbox::default(), lines.usual_device_key().into());
        inbox.open();
        Self {
            records: Records { points, catalog: engine.clone() },
            naming: Naming { device_key, databases: lines.databases.clone() },
            engine,
            retention,
            first_database: OnceCell::new(),
            inbox,
            peers: news.map(Peers::new),
            tables: Arc::default(),
            progress: Mutex::new(Progress { sweep: Some(Sweep::default()), ..Progress::default() }),
        }
    }

    /// As a token sees them that may read the ids which start with `readable`.
    pub async fn databases(&self, readable: &str) -> Result<Databases, Error> {
        let named = &self.naming.databases;
        if !self.first_database.initialized()
            && !named.values().any(String::is_empty)
            && let Some(first) = first_databases(&*self.engine, None).await?.into_iter().next()
        {
            let _ = self.first_database.set(first);
        }
        let first = self.first_database.get().map(|name| (name.clone(), String::new()));
        let mut databases = Databases::new(named.clone().into_iter().chain(first), readable);
        if !readable.is_empty() {
            databases.own =
                first_databases(&*self.engine, Some(readable)).await?.into_iter().next();
        }
        Ok(databases)
    }

    /// The tables, with all that was stored before this call. Hold them only while computing.
    pub async fn current(&self) -> Result<OwnedRwLockReadGuard<Tables>, IndexError> {
        if let Some(peers) = &self.peers {
            peers.look(&self.inbox, true).await?;
        }
        let progress = &mut *self.progress.lock().await;
        if let Some(dropped) = progress.dropped {
            if progress.is_used && dropped.elapsed() < REST.0 {
                return Err(IndexError::TooLarge);
            }
            self.inbox.open();
            *progress = Progress { sweep: Some(Sweep::default()), ..Progress::default() };
        }
        progress.is_used = true;
        self.plan_sweep(progress);
        self.take_news(progress).await;
        let awaits_sweep = progress.swept.is_none_or(|(_, took)| took < QUICK_SWEEP);
        while !progress.waiting.is_empty() || (awaits_sweep && progress.sweep.is_some()) {
            self.step(progress).await?;
        }
        Ok(self.tables.clone().read_owned().await)
    }

    fn plan_sweep(&self, progress: &mut Progress) {
        let is_due =
            progress.swept.is_some_and(|(ended, took)| ended.elapsed() > REST.0.max(took * REST.1));
        if is_due && progress.sweep.is_none() {
            progress.sweep = Some(Sweep::default());
            self.inbox.wake.notify_one();
        }
    }

    /// Does the work ahead of the queries, until it is dropped.
    pub async fn maintain(self: Arc<Self>) {
        let follow = OptionFuture::from(self.peers.as_ref().map(|peers| peers.follow(&self.inbox)));
        tokio::join!(follow, self.work_ahead());
    }

    async fn work_ahead(&self) {
        loop {
            let mut progress = self.progress.lock().await;
            if progress.waiting.is_empty() {
                self.take_news(&mut progress).await;
            }
            let (started, is_idle) =
                (Instant::now(), progress.waiting.is_empty() && progress.sweep.is_none());
            let outcome = if is_idle { Ok(()) } else { self.step(&mut progress).await };
            let is_done = progress.waiting.is_empty() && progress.sweep.is_none();
            drop(progress);
            if let Err(error) = &outcome {
                tracing::debug!("the index of series is behind: {error}");
                sleep(5 * PAUSE).await;
            } else if is_done {
                if !self.inbox.has_news() {
                    self.inbox.wake.notified().await;
                }
                sleep(PAUSE).await;
            } else if self.inbox.has_news() {
                sleep(started.elapsed() * YIELD_FACTOR).await;
            }
        }
    }

    async fn take_news(&self, progress: &mut Progress) {
        if progress.dropped.is_some() {
            self.inbox.take(UNINDEXED_SERIES);
            return;
        }
        let series = self.tables.read().await.series_count();
        let news = self.inbox.take(series);
        if news.has_overflowed {
            (progress.waiting, progress.sweep, progress.swept) =
                (Vec::new(), Some(Sweep::default()), None);
        } else if progress.waiting.is_empty() {
            (progress.waiting, progress.step) = (news.ids, 1);
        } else {
            progress.waiting.extend(news.ids);
        }
    }

    /// Reads some of the waiting devices, or else the sweep's next ones.
    async fn step(&self, progress: &mut Progress) -> Result<(), IndexError> {
        let (started, count) = (Instant::now(), progress.step.max(1));
        let sweep = progress.sweep.as_mut().filter(|_| progress.waiting.is_empty());
        let (mut ids, mut left) = (Vec::<Arc<str>>::new(), progress.waiting.len());
        if let Some(sweep) = &sweep {
            ids = self.engine.device_ids(sweep.after.as_deref(), count).await?;
        } else {
            for id in progress.waiting.rsplit(|byte| *byte == 0).skip(1).take(count) {
                left -= id.len() + 1;
                ids.push(String::from_utf8_lossy(id).into());
            }
            ids.sort_unstable();
            ids.dedup();
        }
        let (records, next) = self.records.read(&ids, sweep.is_some()).await?;
        let mut tables = self.tables.write().await;
        progress.step = next;
        let Some(sweep) = sweep else {
            progress.waiting.truncate(left);
            block_in_place(|| self.apply(&records, &mut tables, false));
            return self.tidy(progress, &mut tables);
        };
        block_in_place(|| {
            if sweep.after.is_none() {
                tables.begin_sweep();
            }
            self.apply(&records, &mut tables, true);
            if ids.is_empty() {
                tables.end_sweep(|id| self.note_device(id, true));
            }
        });
        (sweep.after, sweep.worked) = (ids.pop(), sweep.worked + started.elapsed());
        if sweep.after.is_none() {
            progress.swept = Some((Instant::now(), sweep.worked));
            progress.sweep = None;
        }
        self.tidy(progress, &mut tables)
    }

    fn apply(&self, records: &[Record], tables: &mut Tables, is_sweep: bool) {
        let mut alike = foldhash::HashMap::default();
        for record in records {
            let describe = |tables: &mut Tables| {
                let (layout, row) = self.naming.describe(record);
                tables.entry(&layout, &row)
            };
            let has_changed = if record.metrics.is_empty() {
                tables.remove(&record.id)
            } else if let Some((likeness, own)) = self.naming.likeness(record) {
                let entry = alike.entry(likeness).or_insert_with(|| describe(tables));
                entry
                    .row
                    .iter_mut()
                    .zip(own)
                    .for_each(|(cell, text)| *cell = tables.symbols.intern(text));
                tables.set(entry)
            } else {
                let entry = describe(tables);
                tables.set(&entry)
            };
            // Nobody told of this change, so the inbox may take a lost name for old news.
            if has_changed && is_sweep {
                self.note_device(&record.id, true);
            }
        }
    }

    fn note_device(&self, id: &str, has_lost_names: bool) {
        self.inbox.note_device(id, has_lost_names);
        self.peers.iter().for_each(|peers| peers.news.add(id, has_lost_names));
    }

    /// Keeps the tables within their limit, which is lower for a gateway that has had no query.
    fn tidy(&self, progress: &mut Progress, tables: &mut Tables) -> Result<(), IndexError> {
        if progress.sweep.is_none() && progress.waiting.is_empty() {
            progress.waiting = Vec::new();
            block_in_place(|| tables.compact());
        }
        let is_used = progress.is_used;
        let most = if is_used { SERIES_INDEX_BYTES_MAX } else { UNUSED_SERIES_INDEX_BYTES_MAX };
        if tables.bytes() <= most {
            return Ok(());
        }
        // Other gateways still need its news.
        if self.peers.is_none() {
            self.inbox.close();
        }
        block_in_place(|| *tables = Tables::default());
        *progress = Progress { is_used, dropped: Some(Instant::now()), ..Progress::default() };
        Err(IndexError::TooLarge)
    }
}

impl WriteListener for SeriesIndex {
    fn stored(&self, write: &Stored<'_>) {
        let now = time::now();
        let oldest = self.retention.kept_by_all(now);
        let tells_all = self.peers.as_ref().is_some_and(|peers| !peers.are_followed());
        let tell = |id: &[u8], is_news: bool| {
            if let Some(peers) = self.peers.as_ref().filter(|_| is_news || tells_all) {
                peers.news.add(&String::from_utf8_lossy(id), false);
            }
        };
        self.inbox.note_points(write.points, now, (oldest > 0).then(|| now - oldest), tell);
    }

    fn tagged(&self, device: &str) {
        self.note_device(device, false);
    }

    fn deleted(&self, device: &str) {
        self.note_device(device, true);
    }
}
