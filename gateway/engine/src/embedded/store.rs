//! The state that the writer, the background threads and the readers share.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};

use super::catalog::Catalog;
use super::devices::DeviceTable;
use super::folder::Folder;
use super::memtable::{Memtable, RowSource};
use super::overlay::{Overlay, Source};
use super::segment::{Segment, SegmentSource};
use super::{Options, latest};
use crate::{Error, Latest, Scan, Write};

pub(super) struct Store {
    pub(super) folder: Folder,
    pub(super) options: Options,
    pub(super) catalog: Catalog,
    pub(super) state: RwLock<State>,
    pub(super) log_fault: Mutex<Option<Error>>,
    pub(super) checkpoint_fault: Mutex<Option<Error>>,
    pub(super) damage: Mutex<Vec<String>>,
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
}

impl State {
    /// Oldest first.
    fn memtables(&self) -> impl Iterator<Item = &Memtable> {
        self.frozen.as_deref().into_iter().chain([&self.active])
    }
}

impl Store {
    pub(super) fn new(folder: Folder, options: Options, catalog: Catalog) -> Self {
        Self {
            folder,
            options,
            catalog,
            state: RwLock::default(),
            log_fault: Mutex::default(),
            checkpoint_fault: Mutex::default(),
            damage: Mutex::default(),
            stopping: AtomicBool::new(false),
        }
    }

    /// Makes a write that is in the log visible.
    pub(super) fn apply(&self, write: &Write) {
        self.catalog.apply(&write.catalog);
        let State { devices, active, .. } = &mut *self.state.write();
        for (id, row) in write.points.iter() {
            active.push(devices.see(id, write.arrival), row);
        }
    }

    /// A snapshot of everything that `scan` may read.
    pub(super) fn overlay(&self, scan: &Arc<Scan>) -> Overlay<'static> {
        let (segments, recent) = {
            let state = self.state.read();
            let Some(device) =
                state.devices.number(&scan.device).filter(|_| !scan.times.is_empty())
            else {
                return Overlay::new(Vec::new(), scan.clone());
            };
            let recent: Vec<_> =
                state.memtables().map(|memtable| memtable.copy_rows(device, &scan.times)).collect();
            (state.segments.clone(), recent)
        };
        let mut sources: Vec<Box<dyn Source>> = Vec::new();
        for segment in segments {
            sources.extend(
                SegmentSource::new(segment, scan.clone()).map(|source| Box::new(source) as _),
            );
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
        [&self.log_fault, &self.checkpoint_fault]
            .iter()
            .find_map(|fault| fault.lock().clone())
            .map_or(Ok(()), Err)
    }

    pub(super) fn report_damage(&self, report: String) {
        let mut damage = self.damage.lock();
        if !damage.contains(&report) {
            tracing::error!("{report}");
            damage.push(report);
        }
    }

    pub(super) fn begin_stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.stopping.load(Ordering::Relaxed)
    }
}
