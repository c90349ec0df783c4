//! The state that the writer, the background threads and the readers share.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::thread::Thread;

use parking_lot::{Mutex, MutexGuard, RwLock};

use super::options::Options;
use crate::api::Upkeep;
use crate::embedded::catalog::{CatalogStore, Unflushed};
use crate::embedded::cursor::Deletes;
use crate::embedded::folder::{Contents, DamageLog, Folder, Space, free_bytes};
use crate::embedded::manifest::Version;
use crate::embedded::memtable::Memtable;
use crate::embedded::segment::{RunWriter, SegmentFiles};
use crate::embedded::wal::{Change, Wal};
use crate::model::{Error, Feed, Shape};

/// A memtable grows with a large fleet, so that a checkpoint still has a few rows of each device.
const MEMTABLE_BYTES_PER_DEVICE: usize = 300;
/// And a little with the devices that are quiet, since a checkpoint may have to read their table.
const MEMTABLE_BYTES_PER_STORED_DEVICE: usize = 32;
/// Two of these are most of the engine's memory, and a restart has to read them from the log.
const FLEET_MEMTABLE_BYTES_MAX: usize = 288 << 20;
/// A segment is about this share of the store, within a least and a greatest size. That bounds both
/// what a delete rewrites or needs free, and the number of files.
const SEGMENTS_PER_STORE: u64 = 1024;
const SEGMENT_BYTES_MAX: u64 = 64 << 20;
/// For a page past a segment's end, and a manifest.
const PURGE_EXTRA_BYTES: u64 = 1 << 20;

pub struct Store {
    pub folder: Folder,
    pub options: Options,
    pub catalog: CatalogStore,
    pub files: Arc<SegmentFiles>,
    pub state: RwLock<State>,
    pub damage: DamageLog,
    pub health: Health,
    pub feed: Arc<Feed>,
    /// Held while damage is looked into.
    pub examining: Mutex<()>,
    /// Held to read latest values from the points, since one point can be many times a query's share.
    pub(super) reading_large_values: Mutex<()>,
    /// Held for a commit. Its versions' files stay until a later manifest is sure to be on the disk.
    pub(super) superseded: Mutex<Vec<Arc<Version>>>,
    space: Mutex<Space>,
    pub merger: Mutex<Option<Thread>>,
    is_upgraded: AtomicBool,
    stopping: AtomicBool,
}

pub struct State {
    pub active: Memtable,
    /// The changes to the catalog since `active` began.
    pub catalog: Unflushed,
    /// The memtable that a checkpoint is writing.
    pub frozen: Option<Arc<Memtable>>,
    pub version: Arc<Version>,
    /// False while recovery is still finding them in the segments.
    pub knows_all_devices: bool,
}

#[derive(Default)]
pub struct Health {
    pub log_fault: Mutex<Option<Error>>,
    pub checkpoint_fault: Mutex<Option<Error>>,
    pub dead_thread: Mutex<Option<Error>>,
    /// In segments of points.
    pub stored_bytes: AtomicU64,
    pub merge_backlog: AtomicUsize,
    /// If so, slowing senders would not help them.
    pub merges_are_stuck: AtomicBool,
    pub failing_purges: AtomicUsize,
    pub scrubbed_bytes: AtomicU64,
}

impl State {
    /// Oldest first.
    pub fn memtables(&self) -> impl Iterator<Item = &Memtable> {
        self.frozen.as_deref().into_iter().chain([&self.active])
    }

    /// Those that neither the manifest nor the device table has taken in.
    pub fn recent_deletes(&self) -> impl Iterator<Item = &Deletes> {
        self.memtables().map(|memtable| &memtable.deletes).filter(|deletes| !deletes.is_empty())
    }

    /// The bytes at which the active memtable is full.
    pub fn memtable_budget(&self, options: &Options) -> usize {
        let recent = self.memtables().map(Memtable::device_count).max().unwrap_or(0);
        let for_table = self.version.devices.count as usize * MEMTABLE_BYTES_PER_STORED_DEVICE;
        let for_fleet = for_table.max(recent * MEMTABLE_BYTES_PER_DEVICE);
        options.memtable_bytes.max(for_fleet.min(FLEET_MEMTABLE_BYTES_MAX))
    }

    /// Hands the active memtable to a checkpoint. `next` starts with the first log that it lacks.
    pub fn freeze(&mut self, next: Memtable) {
        self.active.logs = *self.active.logs.start()..=next.logs.start() - 1;
        self.frozen = Some(Arc::new(std::mem::replace(&mut self.active, next)));
        self.catalog = Unflushed::default();
    }
}

impl Store {
    pub fn open(
        files: Arc<SegmentFiles>,
        version: Version,
        options: Options,
    ) -> Result<Self, Error> {
        let (folder, damage) = (files.folder.clone(), DamageLog::open(files.folder.root()));
        let state = State {
            active: Memtable::new(version.last_log + 1, 0),
            catalog: Unflushed::default(),
            frozen: None,
            knows_all_devices: !version.lacks_devices,
            version: version.into(),
        };
        Ok(Self {
            catalog: CatalogStore::open(&folder, options.bulk_prefixes, &damage)?,
            folder,
            options,
            files,
            state: state.into(),
            damage,
            health: Health::default(),
            feed: Arc::default(),
            examining: Mutex::default(),
            reading_large_values: Mutex::default(),
            superseded: Mutex::default(),
            space: Mutex::default(),
            merger: Mutex::default(),
            is_upgraded: false.into(),
            stopping: false.into(),
        })
    }

    pub fn version(&self) -> Arc<Version> {
        self.state.read().version.clone()
    }

    pub fn create_log(&self, number: u64) -> Result<Wal, Error> {
        self.upgrade()?;
        Wal::create(&self.folder.logs(), number, &self.options.syncer)
    }

    pub(super) fn upgrade(&self) -> Result<(), Error> {
        if !self.is_upgraded.load(Ordering::Relaxed) {
            self.folder.upgrade()?;
            self.is_upgraded.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    /// The size at which a new segment is closed.
    pub fn segment_bytes(&self) -> u64 {
        let stored = self.health.stored_bytes.load(Ordering::Relaxed);
        (stored / SEGMENTS_PER_STORE).min(SEGMENT_BYTES_MAX).max(self.options.segment_bytes)
    }

    /// The free space that a purge needs to go on.
    pub fn purge_room(&self) -> u64 {
        2 * self.segment_bytes() + PURGE_EXTRA_BYTES
    }

    /// For segments of the run that holds `logs`.
    pub fn run_writer(
        &self,
        contents: Contents,
        logs: RangeInclusive<u64>,
        segment_bytes: u64,
    ) -> RunWriter {
        RunWriter::new(&self.files, contents, logs, segment_bytes)
    }

    /// Makes a change that is in the log visible.
    pub fn apply(&self, change: &Change) {
        match change {
            Change::Write(write) => {
                // Only one thread applies and freezes, so this need not hold the lock meanwhile.
                let mut unflushed = self.state.read().catalog;
                self.catalog.apply(&write.catalog, &mut unflushed);
                let mut state = self.state.write();
                state.catalog = unflushed;
                state.active.write(write);
            }
            Change::Delete(deletions) => {
                Shape::note_erasure();
                self.catalog.note_delete();
                let active = &mut self.state.write().active;
                deletions.iter().for_each(|deletion| active.delete(deletion));
            }
            Change::Expire { before } => {
                Shape::note_erasure();
                self.catalog.schedule_rewrite();
                self.state.write().active.expire(*before);
            }
        }
    }

    pub fn ready(&self) -> Result<(), Error> {
        self.health.dead_thread.lock().clone().map_or(Ok(()), Err)?;
        self.fail_if_stopping()?;
        self.claim_space(0)?;
        let faults = [&self.health.log_fault, &self.health.checkpoint_fault];
        faults.iter().find_map(|fault| fault.lock().clone()).map_or(Ok(()), Err)
    }

    pub fn upkeep(&self) -> Upkeep {
        let (state, health) = (self.state.read(), &self.health);
        let deletes = state.recent_deletes().chain(state.version.deletes.iter().map(|one| &**one));
        Upkeep {
            segments: state.version.runs.iter().map(|run| run.segments().len()).sum(),
            merge_backlog: health.merge_backlog.load(Ordering::Relaxed),
            purge_backlog: deletes.map(|deletes| deletes.devices.len()).sum(),
            failing_purges: health.failing_purges.load(Ordering::Relaxed),
            scrubbed_bytes: health.scrubbed_bytes.load(Ordering::Relaxed),
        }
    }

    /// Fails while the disk is too full. Otherwise counts `bytes` as written.
    pub fn claim_space(&self, bytes: usize) -> Result<(), Error> {
        self.measure_space().claim(self.folder.root(), bytes as u64)
    }

    /// How much can be written before the disk is too full. `None` if it is.
    pub fn spare_bytes(&self) -> Option<u64> {
        self.measure_space().spare()
    }

    /// Whatever the setting, there must be room left to checkpoint what is logged, and to purge.
    fn measure_space(&self) -> MutexGuard<'_, Space> {
        let state = self.state.read();
        let logged: u64 = state.memtables().map(|memtable| memtable.logged_bytes).sum();
        let needed = logged + self.purge_room();
        drop(state);
        let mut space = self.space.lock();
        space.measure(self.folder.root(), self.options.min_free_bytes, needed);
        space
    }

    pub fn free_bytes(&self) -> u64 {
        free_bytes(self.folder.root())
    }

    /// Tells the merger that there is something new to look at.
    pub fn wake_merger(&self) {
        self.merger.lock().iter().for_each(Thread::unpark);
    }

    pub fn begin_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.wake_merger();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }

    /// For long work to call as it goes.
    pub fn fail_if_stopping(&self) -> Result<(), Error> {
        if self.is_stopping() { Err(Error::unavailable("the engine is stopping")) } else { Ok(()) }
    }
}
