//! Turns a frozen memtable into a segment, so that its logs can go.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use saltline_sdk::RowKey;

use super::memtable::{Memtable, RowSource};
use super::overlay::Source;
use super::segment_writer::SegmentBuilder;
use super::store::Store;
use super::{RETRY_PAUSE, devices, latest};
use crate::{Error, Scan};

/// Work that needs every earlier write in a segment, and no checkpoint beside it.
pub(super) type Task = Box<dyn FnOnce(&Store) + Send>;

/// Received only between checkpoints, so sending one, even an empty one, waits for the running checkpoint.
#[derive(Default)]
pub(super) struct Job {
    /// The frozen memtable, and the last of its logs.
    pub(super) frozen: Option<(Arc<Memtable>, u64)>,
    pub(super) then: Option<Task>,
}

pub(super) fn run(store: &Store, inbox: &Receiver<Job>) -> Result<(), Error> {
    loop {
        let job = inbox.recv_timeout(RETRY_PAUSE);
        if store.catalog.is_damaged() {
            store.repair_catalog();
        }
        let Job { frozen, then } = match job {
            Ok(Job { frozen: None, then: None }) | Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Ok(job) => job,
        };
        if let Some((memtable, last_log)) = frozen {
            write_until_done(store, &memtable, last_log)?;
        }
        if let Some(task) = then {
            task(store);
        }
        store.wake_merger();
    }
}

fn write_until_done(store: &Store, memtable: &Memtable, last_log: u64) -> Result<(), Error> {
    while let Err(error) = write(store, memtable, last_log) {
        if store.is_stopping() {
            return Err(error);
        }
        if store.checkpoint_fault.lock().replace(error.clone()).is_none() {
            tracing::error!("a checkpoint failed, and is tried again until it works: {error}");
        }
        std::thread::sleep(RETRY_PAUSE);
    }
    *store.checkpoint_fault.lock() = None;
    if let Err(error) = store.folder.remove_logs_through(last_log) {
        tracing::warn!("an old log stays until the next checkpoint: {error}");
    }
    Ok(())
}

fn write(store: &Store, memtable: &Memtable, last_log: u64) -> Result<(), Error> {
    let (first_log, mut written) = {
        let state = store.state.read();
        let written: Vec<_> =
            memtable.devices().map(|device| (state.devices.id(device).clone(), device)).collect();
        (state.segments.last().map_or(1, |segment| segment.logs.end() + 1), written)
    };
    written.sort_by_cached_key(|(id, _)| (RowKey::salt(id), id.len(), id.clone()));

    let mut segment = SegmentBuilder::create(&store.folder, first_log..=last_log)?;
    for (id, device) in written {
        let everything = Arc::new(Scan::new(id.clone(), 0..i64::MAX));
        let mut rows =
            RowSource::new(memtable.copy_rows(device, &everything.times), everything.clone());
        segment.add_device(&everything, || rows.next())?;
        let newest = latest::rows(
            store.state.read().devices.latest_rows(device).chain(memtable.rows(device)),
        );
        store.state.write().devices.set_latest_rows(device, newest);
    }
    store.catalog.flush()?;
    devices::save(store)?;
    // Last: once the segment is there, these logs are never replayed.
    let segment = segment.publish()?;

    let mut state = store.state.write();
    state.segments.push(Arc::new(segment));
    state.frozen = None;
    Ok(())
}
