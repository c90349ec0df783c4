//! Turns a frozen memtable into a segment, so that its logs can go.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};

use saltline_sdk::RowKey;

use super::few_rows::FewRows;
use super::memtable::{Memtable, RowSource};
use super::overlay::Source;
use super::segment_writer::SegmentBuilder;
use super::store::Store;
use super::{RETRY_PAUSE, devices, latest};
use crate::{Error, Scan};

/// Devices whose latest values are updated under one lock, for which the log thread also waits.
const DEVICES_PER_LOCK: usize = 256;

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

fn write(store: &Store, memtable: &Memtable, last_log: u64) -> Result<(), Error> {
    let (first_log, mut written) = {
        let state = store.state.read();
        let written: Vec<_> = memtable
            .devices()
            .map(|device| (0, state.devices.id(device).clone(), device))
            .collect();
        (state.segments.last().map_or(1, |segment| segment.logs.end() + 1), written)
    };
    for some in written.chunks(DEVICES_PER_LOCK) {
        let state = store.state.read();
        let newest =
            |device| latest::rows(state.devices.latest_rows(device).chain(memtable.rows(device)));
        let newest: Vec<_> = some.iter().map(|&(_, _, device)| (device, newest(device))).collect();
        drop(state);
        let devices = &mut store.state.write().devices;
        newest.into_iter().for_each(|(device, rows)| devices.set_latest_rows(device, rows));
    }
    written.iter_mut().for_each(|(start, id, _)| *start = row_key_start(id));
    written.sort_unstable();

    let (mut segment, mut few_rows) =
        (SegmentBuilder::create(&store.folder, first_log..=last_log)?, FewRows::default());
    for (_, id, device) in written {
        if let Some(points) = few_rows.fill(memtable.rows(device)) {
            segment.add_small_device(&id, points)?;
            continue;
        }
        let everything = Arc::new(Scan::new(id, 0..i64::MAX));
        let mut rows =
            RowSource::new(memtable.copy_rows(device, &everything.times), everything.clone());
        segment.add_device(&everything, || rows.next())?;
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
