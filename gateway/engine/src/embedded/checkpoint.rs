//! Turns a frozen memtable into a segment, so that its logs can go.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use itertools::Itertools;
use saltline_sdk::RowKey;

use super::devices::DeviceNumber;
use super::few_rows::FewRows;
use super::memtable::{Memtable, RowSource};
use super::overlay::Source;
use super::segment_writer::SegmentBuilder;
use super::store::Store;
use super::{RETRY_PAUSE, devices, latest};
use crate::{Error, Scan};

/// Devices whose latest values are updated under one lock, for which the log thread also waits.
const DEVICES_PER_LOCK: usize = 256;
const DEVICES_PER_PREFETCH: usize = 32;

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

/// The first bytes of a device's row keys, so that sorting seldom has to follow a pointer to the id.
fn row_key_start(id: &str) -> u128 {
    let mut start = [0; 16];
    let bytes = [RowKey::salt(id), id.len() as u8].into_iter().chain(id.bytes());
    start.iter_mut().zip(bytes).for_each(|(place, byte)| *place = byte);
    u128::from_be_bytes(start)
}

/// Takes the memtable's rows into the devices' latest values, and returns those devices in row-key order.
fn note_latest(store: &Store, memtable: &Memtable) -> Vec<(u128, Arc<str>, DeviceNumber)> {
    let mut written = Vec::with_capacity(memtable.devices().count());
    for some in &memtable.devices().chunks(DEVICES_PER_LOCK) {
        let (state, mut newest) = (store.state.read(), Vec::with_capacity(DEVICES_PER_LOCK));
        for device in some {
            let id = state.devices.id(device);
            written.push((row_key_start(id), id.clone(), device));
            let rows = state.devices.latest_rows(device).chain(memtable.rows(device));
            newest.push((device, latest::rows(rows)));
        }
        drop(state);
        let devices = &mut store.state.write().devices;
        newest.into_iter().for_each(|(device, rows)| devices.set_latest_rows(device, rows));
    }
    written.sort_unstable();
    written
}

fn write(store: &Store, memtable: &Memtable, last_log: u64) -> Result<(), Error> {
    let first_log = store.state.read().segments.last().map_or(1, |last| last.logs.end() + 1);
    let (mut segment, mut few_rows) =
        (SegmentBuilder::create(&store.folder, first_log..=last_log)?, FewRows::default());
    for some in note_latest(store, memtable).chunks(DEVICES_PER_PREFETCH) {
        // Row-key order is random order in memory.
        memtable.prefetch(some.iter().map(|&(_, _, device)| device));
        some.iter().for_each(|(_, id, _)| _ = std::hint::black_box(id.bytes().next()));
        for (_, id, device) in some {
            if let Some(points) = few_rows.fill(memtable.rows(*device)) {
                segment.add_small_device(id, points)?;
                continue;
            }
            let everything = Arc::new(Scan::new(id.clone(), 0..i64::MAX));
            let rows = memtable.copy_rows(*device, &everything.times);
            let mut rows = RowSource::new(rows, everything.clone());
            segment.add_device(&everything, || rows.next())?;
        }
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
