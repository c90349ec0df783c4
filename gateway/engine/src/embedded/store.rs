//! The state that the writer, the background threads and the readers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, RwLock};

use super::catalog::Catalog;
use super::damage::DamageLog;
use super::deletion::{self, Tombstone};
use super::devices::{DeviceNumber, DeviceTable};
use super::folder::Folder;
use super::latest::LatestRow;
use super::memtable::{Memtable, RowSource};
use super::overlay::{Overlay, Source};
use super::segment::{Segment, SegmentSource};
use super::space::Space;
use super::{Options, latest};
use crate::{Error, Latest, Scan, Write};

const LOOK_UPS_AT_ONCE: usize = 128;

pub(super) struct Store {
    pub(super) folder: Folder,
    pub(super) options: Options,
    pub(super) catalog: Catalog,
    pub(super) state: RwLock<State>,
    pub(super) log_fault: Mutex<Option<Error>>,
    pub(super) checkpoint_fault: Mutex<Option<Error>>,
    pub(super) damage: DamageLog,
    space: Mutex<Space>,
    /// Whether the merger has something new to look at, and how it learns that.
    merger_is_due: Mutex<bool>,
    merger_alarm: Condvar,
    stopping: AtomicBool,
}

#[derive(Default)]
pub(super) struct State {
    pub(super) devices: DeviceTable,
    pub(super) active: Memtable,
    /// The memtable that a checkpoint is writing.
    pub(super) frozen: Option<Arc<Memtable>>,
    /// Oldest first.
    pub(super) segments: Vec<Arc<Segment>>,
    pub(super) tombstones: Vec<Tombstone>,
}

impl State {
    /// A device that has no points left is no longer a device.
    pub(super) fn set_latest_or_forget(&mut self, device: DeviceNumber, rows: Box<[LatestRow]>) {
        if rows.is_empty()
            && self.memtables().all(|memtable| memtable.rows(device).next().is_none())
        {
            self.devices.remove(device);
        } else {
            self.devices.set_latest_rows(device, rows);
        }
    }

    /// Oldest first.
    fn memtables(&self) -> impl Iterator<Item = &Memtable> {
        self.frozen.as_deref().into_iter().chain([&self.active])
    }
}

impl Store {
    pub(super) fn open(folder: Folder, options: Options) -> Result<Self, Error> {
        let damage = DamageLog::open(&folder);
        Ok(Self {
            catalog: Catalog::open(folder.catalog(), |damaged| {
                damage.keep_catalog(damaged, "all older")
            })?,
            folder,
            options,
            damage,
            state: RwLock::default(),
            log_fault: Mutex::default(),
            checkpoint_fault: Mutex::default(),
            space: Mutex::default(),
            merger_is_due: Mutex::new(true),
            merger_alarm: Condvar::new(),
            stopping: AtomicBool::new(false),
        })
    }

    /// Makes a write that is in the log visible.
    pub(super) fn apply(&self, write: &Write) {
        self.catalog.apply(&write.catalog);
        let State { devices, active, .. } = &mut *self.state.write();
        let mut points = write.points.iter_bytes().peekable();
        let mut group = Vec::with_capacity(write.points.len().min(LOOK_UPS_AT_ONCE));
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        while points.peek().is_some() {
            group.extend(points.by_ref().take(LOOK_UPS_AT_ONCE).map(|(id, row)| (id, 0, row)));
            group.iter_mut().for_each(|(id, device, _)| *device = devices.see(id, write.arrival));
            group.drain(..).for_each(|(_, device, row)| active.push(device, row));
        }
    }

    /// A snapshot of everything that `scan` may read.
    pub(super) fn overlay(&self, scan: &Arc<Scan>) -> Overlay<'static> {
        let (segments, tombstones, recent) = {
            let state = self.state.read();
            let Some(device) =
                state.devices.number(&scan.device).filter(|_| !scan.times.is_empty())
            else {
                return Overlay::new(Vec::new(), scan.clone());
            };
            let recent: Vec<_> =
                state.memtables().map(|memtable| memtable.copy_rows(device, &scan.times)).collect();
            (state.segments.clone(), state.tombstones.clone(), recent)
        };
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        for segment in segments {
            let source = SegmentSource::new(segment.clone(), scan.clone());
            sources
                .extend(source.map(|source| deletion::hide(source, &segment, scan, &tombstones)));
        }
        sources.extend(
            recent.into_iter().map(|rows| Box::new(RowSource::new(rows, scan.clone())) as _),
        );
        Overlay::new(sources, scan.clone())
    }

    pub(super) fn latest(&self, id: &str) -> Vec<Latest> {
        let state = self.state.read();
        let Some(device) = state.devices.number(id) else { return Vec::new() };
        let recent = state.memtables().flat_map(|memtable| memtable.rows(device));
        latest::values(state.devices.latest_rows(device).chain(recent))
    }

    pub(super) fn ready(&self) -> Result<(), Error> {
        if self.is_stopping() {
            return Err(Error::Unavailable("the engine is stopping".into()));
        }
        self.claim_space(0)?;
        [&self.log_fault, &self.checkpoint_fault]
            .iter()
            .find_map(|fault| fault.lock().clone())
            .map_or(Ok(()), Err)
    }

    /// Fails while the disk is too full. Otherwise returns how many more bytes fit.
    pub(super) fn claim_space(&self, bytes: usize) -> Result<u64, Error> {
        let mut space = self.space.lock();
        space
            .claim(self.folder.root(), self.options.min_free_bytes, bytes as u64)
            .map(|()| space.spare())
    }

    pub(super) fn repair_catalog(&self) {
        if let Err(error) = self.catalog.repair(|damaged| self.damage.keep_catalog(damaged, "some"))
        {
            tracing::warn!("the catalog could not be repaired: {error}");
        }
    }

    pub(super) fn wake_merger(&self) {
        *self.merger_is_due.lock() = true;
        self.merger_alarm.notify_one();
    }

    /// Waits to be woken, or for `patience`.
    pub(super) fn rest_merger(&self, patience: Duration) {
        let mut is_due = self.merger_is_due.lock();
        self.merger_alarm.wait_while_for(&mut is_due, |is_due| !*is_due, patience);
        *is_due = false;
    }

    pub(super) fn begin_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.wake_merger();
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}
