//! The thread that writes checkpoints. Only it changes the catalog's files and the device table.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use crate::embedded::cursor::Deletes;
use crate::embedded::repair::{past_damage, repair_device_table};
use crate::embedded::store::{Store, checkpoint};
use crate::model::Error;

/// How long a failed log or checkpoint rests before the next attempt.
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// Work that needs every earlier change in the segments, and no checkpoint beside it. It is dropped if that fails.
pub type Task = Box<dyn FnOnce(&Arc<Store>) + Send>;

/// Each job is to write the frozen memtable, if there is one, and then do its tasks. `done` hears of its end.
pub fn run(store: &Arc<Store>, jobs: &Receiver<Vec<Task>>, done: &Sender<()>) -> Result<(), Error> {
    let mut may_compact = true;
    loop {
        let job = jobs.recv_timeout(RETRY_PAUSE);
        repair(store);
        match job {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
            Ok(mut tasks) => {
                write_until_done(store, &mut tasks)?;
                store.wake_merger();
                tasks.into_iter().for_each(|task| task(store));
                let _ = done.send(());
                may_compact = true;
            }
        }
        // After `done`, so that writes have two memtables to fill before they wait for this.
        if may_compact
            && !store.is_stopping()
            && let Err(error) = store.catalog.compact(store.free_bytes())
        {
            tracing::warn!("the catalog is not compacted until the next checkpoint: {error}");
            may_compact = false;
        }
    }
}

fn repair(store: &Store) {
    store.catalog.repair(&store.damage);
    if let Err(error) = repair_device_table(store) {
        tracing::warn!("the device table could not be repaired: {error}");
    }
}

fn write_until_done(store: &Store, tasks: &mut Vec<Task>) -> Result<(), Error> {
    let (fault, mut later) = (&store.health.checkpoint_fault, Deletes::default());
    loop {
        let Some(memtable) = store.state.read().frozen.clone() else { break };
        let written = past_damage(store, || checkpoint::write(store, &memtable, &later));
        let Err(error) = written else { break };
        if matches!(error, Error::Damaged(_))
            && store.version().devices.segments().any(|segment| segment.has_failed())
            && repair_device_table(store).is_ok()
        {
            continue;
        }
        if store.is_stopping() {
            return Err(error);
        }
        if fault.lock().replace(error.clone()).is_none() {
            tracing::error!("a checkpoint failed, and is tried again until it works: {error}");
        }
        tasks.clear();
        // If the disk is full, a purge makes room, and there may be less to write by now.
        store.wake_merger();
        std::thread::sleep(RETRY_PAUSE);
        later = store.state.read().active.deletes.clone();
        repair(store);
    }
    *fault.lock() = None;
    Ok(())
}
