//! The one thread that appends to the log. It commits whatever is waiting, and never waits for more.
//!
//! It waits for the other threads only to slow senders down: when memory is full, or merges are behind.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use super::checkpointer::{RETRY_PAUSE, Task};
use crate::embedded::catalog::Unflushed;
use crate::embedded::folder::release_reserve;
use crate::embedded::memtable::Memtable;
use crate::embedded::store::Store;
use crate::embedded::wal::{Change, Wal, record};
use crate::model::{Ack, Error};

/// One device's share of the memtable, since a query sorts all of it. Bulk data may always take as
/// much of the log, however little of it is kept.
const SHARE_BYTES_MAX: usize = 4 << 20;
/// A larger fleet has one row a device however large the memtable is, so it would only slow a restart.
const DEVICES_MAX: usize = 1_250_000;
/// Changes to the catalog take several times as long to replay as points, and twice their size in memory.
const CATALOG_BYTES_MAX: u64 = 24 << 20;
/// So much is taken after a restart even if the memtables are full, so that it acknowledges at once.
const GRACE_BYTES: u64 = 16 << 20;
/// On a disk that is nearly full, a log this long is worth a checkpoint at once.
const CRAMPED_LOG_BYTES_MAX: u64 = 256 << 10;
/// How often it looks whether a checkpoint that it wants can start.
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// Senders are slowed once more runs than this are due to merge.
const MERGE_BACKLOG_MAX: usize = 24;
/// To this rate, divided by the square of the excess.
const SLOWED_BYTES_PER_SECOND: f64 = (256 << 20) as f64;
const SLOWED_PAUSE_MAX: Duration = Duration::from_secs(5);

pub enum Request {
    Change(Change, Ack),
    AfterCheckpoint(Task),
    Stop { checkpoint: bool },
}

pub struct Writer {
    store: Arc<Store>,
    /// `None` if it has failed, or could not be made.
    log: Option<Wal>,
    /// One whose failed writes are still to be cut off, before the next is made.
    failed_log: Option<Wal>,
    next_log: u64,
    failed_at: Instant,
    jobs: Sender<Vec<Task>>,
    done: Receiver<()>,
    /// Whether the checkpoint thread has a job.
    is_checkpointing: bool,
    last_checkpoint: Option<Instant>,
    /// For the next checkpoint.
    tasks: Vec<Task>,
    grace_bytes: u64,
}

impl Writer {
    pub fn new(
        store: Arc<Store>,
        next_log: u64,
        jobs: Sender<Vec<Task>>,
        done: Receiver<()>,
    ) -> Self {
        let is_checkpointing = store.state.read().frozen.is_some() && jobs.send(Vec::new()).is_ok();
        let mut writer = Self {
            store,
            log: None,
            failed_log: None,
            next_log,
            failed_at: Instant::now(),
            jobs,
            done,
            is_checkpointing,
            last_checkpoint: None,
            tasks: Vec::new(),
            grace_bytes: if is_checkpointing { GRACE_BYTES } else { 0 },
        };
        writer.start_next_log();
        writer
    }

    pub fn run(mut self, inbox: Receiver<Request>) -> Result<(), Error> {
        let mut group = Vec::new();
        loop {
            let is_waiting = self.checkpoint_if_due();
            let mut next = inbox.recv_timeout(if is_waiting { LOOK_EVERY } else { RETRY_PAUSE });
            while let Ok(Request::Change(change, ack)) = next {
                group.push((change, ack));
                next = inbox.try_recv().map_err(|_| RecvTimeoutError::Timeout);
            }
            if self.log.is_none() && self.failed_at.elapsed() >= RETRY_PAUSE {
                self.start_next_log();
            }
            if !group.is_empty() {
                self.commit(&mut group);
            } else if matches!(next, Err(RecvTimeoutError::Timeout)) {
                self.mark_log_synced();
            }
            match next {
                Ok(Request::AfterCheckpoint(task)) => self.tasks.push(task),
                Ok(Request::Stop { checkpoint: true }) => return self.last_checkpoint(),
                Ok(Request::Stop { .. }) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                _ => {}
            }
        }
    }

    fn commit(&mut self, group: &mut Vec<(Change, Ack)>) {
        let bytes = group.iter().map(|(change, _)| change.bytes()).sum();
        if let Err(error) = self.wait_for_room(bytes) {
            let refused = group.extract_if(.., |(change, _)| !change.is_upkeep());
            refused.for_each(|(change, ack)| answer(&change, ack, Err(error.clone())));
            if !group.is_empty() {
                self.make_room_for_upkeep();
            }
        }
        let outcome = self.append(group.iter().map(|(change, _)| change));
        if outcome.is_ok() {
            let changes =
                group.iter().map(|(change, _)| change).filter(|change| !change.is_empty());
            self.store
                .feed
                .add(self.next_log - 1, changes, |change, out| record::encode(change, true, out));
        }
        for (change, ack) in group.drain(..) {
            if outcome.is_ok() {
                self.store.apply(&change);
            }
            answer(&change, ack, outcome.clone());
        }
    }

    /// Fails if the disk is too full, or memory is and no checkpoint can empty it.
    fn wait_for_room(&mut self, bytes: usize) -> Result<(), Error> {
        let started = Instant::now();
        // Its logs go when it ends.
        while self.is_checkpointing && self.store.spare_bytes().is_none() {
            self.wait_for_checkpoint()?;
        }
        self.store.claim_space(bytes)?;
        while self.grace_bytes == 0 && self.memtable_is_full() && self.checkpoint_if_due() {
            self.wait_for_checkpoint()?;
        }
        while let Some(left) = self.pause_for_merges(bytes).checked_sub(started.elapsed())
            && !left.is_zero()
        {
            std::thread::sleep(left.min(LOOK_EVERY));
        }
        Ok(())
    }

    /// Waits a little, unless checkpoints are failing.
    fn wait_for_checkpoint(&mut self) -> Result<(), Error> {
        self.store.health.checkpoint_fault.lock().clone().map_or(Ok(()), Err)?;
        match self.done.recv_timeout(LOOK_EVERY) {
            Ok(()) => self.is_checkpointing = false,
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Error::unavailable("checkpoints have stopped"));
            }
        }
        Ok(())
    }

    fn pause_for_merges(&self, bytes: usize) -> Duration {
        let health = &self.store.health;
        let excess = health.merge_backlog.load(Ordering::Relaxed).saturating_sub(MERGE_BACKLOG_MAX);
        if excess == 0
            || health.merges_are_stuck.load(Ordering::Relaxed)
            || self.store.is_stopping()
        {
            return Duration::ZERO;
        }
        let seconds = (bytes * excess * excess) as f64 / SLOWED_BYTES_PER_SECOND;
        Duration::from_secs_f64(seconds).min(SLOWED_PAUSE_MAX)
    }

    /// A delete must be logged and purged even if another program has filled the disk.
    fn make_room_for_upkeep(&mut self) {
        if self.store.free_bytes() < self.store.purge_room()
            && release_reserve(self.store.folder.root())
            && self.log.is_none()
        {
            self.start_next_log();
        }
    }

    fn append<'a>(&mut self, group: impl Iterator<Item = &'a Change>) -> Result<(), Error> {
        let Some(log) = &mut self.log else {
            let fault = self.store.health.log_fault.lock().clone();
            return Err(fault.unwrap_or_else(|| Error::unavailable("there is no log")));
        };
        // A file whose sync failed takes no more writes: the next sync could succeed without the lost pages.
        let bytes = log.append_and_sync(group).inspect_err(|error| self.fail(error))?;
        self.store.state.write().active.logged_bytes += bytes;
        self.grace_bytes = self.grace_bytes.saturating_sub(bytes);
        Ok(())
    }

    /// So that damage to the end of a quiet log does not pass for a power cut.
    fn mark_log_synced(&mut self) {
        if self.store.spare_bytes().is_some()
            && let Some(Err(error)) = self.log.as_mut().map(Wal::mark_synced)
        {
            self.fail(&error);
        }
    }

    fn fail(&mut self, error: &Error) {
        if self.store.health.log_fault.lock().replace(error.clone()).is_none() {
            tracing::error!("nothing is acknowledged until the log works again: {error}");
        }
        if let Some(log) = self.log.take() {
            // At once, as a process that is killed now would leave them readable but never on the disk.
            self.failed_log = log.discard_unsynced().is_err().then_some(log);
        }
        self.failed_at = Instant::now();
    }

    fn start_next_log(&mut self) {
        if let Some(Err(error)) = self.failed_log.as_ref().map(Wal::discard_unsynced) {
            return self.fail(&error);
        }
        self.failed_log = None;
        match self.store.create_log(self.next_log) {
            Ok(log) => {
                (self.log, self.next_log) = (Some(log), self.next_log + 1);
                if self.store.health.log_fault.lock().take().is_some() {
                    tracing::info!("continuing in a new log");
                }
            }
            Err(error) => self.fail(&error),
        }
    }

    fn memtable_is_full(&self) -> bool {
        let (state, options) = (self.store.state.read(), &self.store.options);
        let budget = state.memtable_budget(options);
        let bulk_budget = (options.bulk_bytes / 16).max(SHARE_BYTES_MAX as u64);
        let Unflushed { bulk_bytes, other_bytes } = state.catalog;
        state.active.bytes() >= budget
            || state.active.device_count() >= DEVICES_MAX
            || state.active.largest_device_bytes() >= SHARE_BYTES_MAX
            || bulk_bytes >= bulk_budget
            || other_bytes >= CATALOG_BYTES_MAX
            || state.active.logged_bytes + bulk_bytes + other_bytes >= 2 * budget as u64
    }

    /// Starts one if it is due and can. True if one is due and has to wait.
    fn checkpoint_if_due(&mut self) -> bool {
        if self.is_checkpointing && self.done.try_recv().is_ok() {
            self.is_checkpointing = false;
        }
        let health = &self.store.health;
        if health.checkpoint_fault.lock().is_some() || health.dead_thread.lock().is_some() {
            self.tasks.clear();
        }
        let is_due = !self.tasks.is_empty() || self.memtable_is_full() || self.would_free_space();
        if is_due && !self.is_checkpointing {
            let has_frozen = self.freeze();
            if has_frozen {
                self.start_next_log();
            }
            if has_frozen || !self.tasks.is_empty() {
                // If its thread has died, this stays set, and nothing is frozen again.
                self.is_checkpointing = true;
                let _ = self.jobs.send(std::mem::take(&mut self.tasks));
            }
            return false;
        }
        is_due
    }

    /// Whether the logs hold deleted points, or space that the disk is about to need.
    fn would_free_space(&self) -> bool {
        let state = self.store.state.read();
        let (has_deletes, logged) = (!state.active.deletes.is_empty(), state.active.logged_bytes);
        let is_upgrading = state.version.lacks_devices && state.frozen.is_none();
        drop(state);
        let has_rested =
            self.last_checkpoint.is_none_or(|at| at.elapsed() >= self.store.options.purge_pause);
        let is_cramped = || {
            (has_rested || logged > CRAMPED_LOG_BYTES_MAX)
                && self.store.spare_bytes().unwrap_or(0) < logged
                && self.store.free_bytes() > logged
        };
        (has_rested && has_deletes) || is_upgrading || is_cramped()
    }

    /// False if there is nothing to write, or no log has been made for it to stand for.
    fn freeze(&mut self) -> bool {
        let state = self.store.state.read();
        let logs = self.next_log - state.active.logs.start();
        // Earlier logs go even if they gave nothing: a damaged one would be a loss again at each start.
        let is_empty = state.active.logged_bytes == 0 && logs == 1 && !state.version.lacks_devices;
        if is_empty || logs == 0 {
            return false;
        }
        let next = Memtable::new(self.next_log, state.active.device_count());
        drop(state);
        self.mark_log_synced();
        self.store.state.write().freeze(next);
        (self.log, self.last_checkpoint, self.grace_bytes) = (None, Some(Instant::now()), 0);
        true
    }

    fn last_checkpoint(mut self) -> Result<(), Error> {
        let gone =
            || Error::unavailable("the last checkpoint failed, and its points stay in the log");
        if self.is_checkpointing {
            self.done.recv().map_err(|_| gone())?;
        }
        self.freeze();
        self.jobs.send(self.tasks).map_err(|_| gone())
    }
}

fn answer(change: &Change, ack: Ack, outcome: Result<(), Error>) {
    if let Change::Write(write) = change {
        write.notify(&outcome);
    }
    ack.send(outcome);
}
