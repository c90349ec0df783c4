//! The one thread that appends to the log. It commits whatever is waiting, and never waits for more.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use saltline_log::{FolderLock, SegmentWriter};

use super::checkpoint::{Job, Task};
use super::store::Store;
use super::{RETRY_PAUSE, checkpoint, log_record, merge};
use crate::{Ack, Error, Write};

/// One device's share of the memtable, since a query copies and sorts all of it.
const DEVICE_BYTES_MAX: usize = 4 << 20;
/// A checkpoint visits every device, so the memtable grows with a large fleet to keep that cost in proportion.
const MEMTABLE_BYTES_PER_DEVICE: usize = 240;

pub(super) enum Request {
    Write(Write, Ack),
    AfterCheckpoint(Task),
    Stop { checkpoint: bool },
}

/// The log being written.
pub(super) struct Log {
    file: SegmentWriter,
    /// Bytes of records in earlier logs that the active memtable also holds.
    earlier_bytes: u64,
}

impl Log {
    pub(super) fn create(store: &Store, number: u64, earlier_bytes: u64) -> Result<Self, Error> {
        let file =
            SegmentWriter::create(&store.folder.logs(), number, store.options.syncer.clone())?;
        Ok(Self { file, earlier_bytes })
    }

    fn unsealed_bytes(&self) -> u64 {
        self.earlier_bytes + self.file.size() - saltline_log::HEADER_BYTES
    }
}

/// Starts the writer and the threads behind it. The folder stays locked until all have ended.
pub(super) fn spawn(
    store: Arc<Store>,
    log: Log,
    lock: FolderLock,
    inbox: Receiver<Request>,
) -> Result<JoinHandle<Result<(), Error>>, Error> {
    let run = move || {
        let _lock = lock;
        // No room in the channel: handing over waits for the last checkpoint, which is what slows senders.
        let (checkpoints, checkpoint_inbox) = mpsc::sync_channel(0);
        let store = &*store;
        thread::scope(|scope| {
            let checkpointer = named("saltline-checkpoint")
                .spawn_scoped(scope, move || {
                    in_background(|| checkpoint::run(store, &checkpoint_inbox))
                })
                .map_err(not_started)?;
            named("saltline-merge")
                .spawn_scoped(scope, move || in_background(|| merge::run(store)))
                .map_err(not_started)?;
            let written = Writer { store, log, checkpoints, failed_at: None }.run(inbox);
            store.begin_stop();
            written.and(
                checkpointer
                    .join()
                    .unwrap_or_else(|_| Err(Error::Unavailable("a checkpoint panicked".into()))),
            )
        })
    };
    named("saltline-log").spawn(run).map_err(not_started)
}

/// The fault harness tells the engine's stages apart by these names.
fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

/// Lets queries and acknowledgements go first. At a third of their weight, `work` still keeps up.
fn in_background<T>(work: impl FnOnce() -> T) -> T {
    // Elsewhere a priority is the whole process's.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(5);
    }
    work()
}

fn not_started(error: std::io::Error) -> Error {
    Error::Unavailable(error.to_string())
}

struct Writer<'a> {
    store: &'a Store,
    log: Log,
    checkpoints: SyncSender<Job>,
    /// When the log last failed, if it has not been replaced since.
    failed_at: Option<Instant>,
}

impl Writer<'_> {
    fn run(mut self, inbox: Receiver<Request>) -> Result<(), Error> {
        let mut group = Vec::new();
        loop {
            let mut next = match self.failed_at {
                None => inbox.recv().map_err(RecvTimeoutError::from),
                Some(_) => inbox.recv_timeout(RETRY_PAUSE),
            };
            while let Ok(Request::Write(write, ack)) = next {
                group.push((write, ack));
                next = inbox.try_recv().map_err(|_| RecvTimeoutError::Timeout);
            }
            self.replace_failed_log();
            self.commit(&mut group);
            match next {
                Ok(Request::AfterCheckpoint(task)) => self.checkpoint(Some(task))?,
                Ok(Request::Stop { checkpoint: true }) => {
                    return self.checkpoint(None);
                }
                Ok(Request::Stop { .. }) | Err(RecvTimeoutError::Disconnected) => return Ok(()),
                _ if self.failed_at.is_none() && self.memtable_is_full() => {
                    self.checkpoint(None)?
                }
                _ => {}
            }
        }
    }

    fn commit(&mut self, group: &mut Vec<(Write, Ack)>) {
        if let Err(full) =
            self.store.claim_space(group.iter().map(|(write, _)| write.bytes()).sum())
        {
            group.extract_if(.., |(write, _)| !write.is_upkeep).for_each(|(write, ack)| {
                write.announce(&Err(full.clone()));
                ack.send(Err(full.clone()));
            });
        }
        let fault = self.store.log_fault.lock().clone();
        let outcome = fault
            .map_or_else(|| self.append_and_sync(group).inspect_err(|error| self.fail(error)), Err);
        for (write, ack) in group.drain(..) {
            if outcome.is_ok() {
                self.store.apply(&write);
            }
            write.announce(&outcome);
            ack.send(outcome.clone());
        }
    }

    fn append_and_sync(&mut self, group: &[(Write, Ack)]) -> Result<(), Error> {
        for (write, _) in group.iter().filter(|(write, _)| !write.is_empty()) {
            self.log.file.append(|out| log_record::encode(write, out))?;
        }
        Ok(self.log.file.sync()?)
    }

    fn fail(&mut self, error: &Error) {
        tracing::error!("nothing is acknowledged until the log works again: {error}");
        *self.store.log_fault.lock() = Some(error.clone());
        self.failed_at = Some(Instant::now());
    }

    /// A file whose sync failed is never synced again: that could succeed without the lost pages.
    fn replace_failed_log(&mut self) {
        if self.failed_at.is_some_and(|failed_at| failed_at.elapsed() >= RETRY_PAUSE) {
            self.failed_at = Some(Instant::now());
            if self.start_next_log(self.log.unsealed_bytes()).is_ok() {
                tracing::info!("continuing in a new log");
            }
        }
    }

    fn start_next_log(&mut self, earlier_bytes: u64) -> Result<(), Error> {
        self.log = Log::create(self.store, self.log.file.number() + 1, earlier_bytes)?;
        self.failed_at = None;
        *self.store.log_fault.lock() = None;
        Ok(())
    }

    fn memtable_is_full(&self) -> bool {
        let state = self.store.state.read();
        let for_fleet = state.devices.len() * MEMTABLE_BYTES_PER_DEVICE;
        let budget = self.store.options.memtable_bytes.max(for_fleet);
        state.active.bytes() >= budget
            || state.active.largest_device_bytes() >= DEVICE_BYTES_MAX.max(for_fleet / 4)
            || self.log.unsealed_bytes() + self.store.catalog.unflushed_bytes() >= 2 * budget as u64
    }

    /// Fails only if the checkpoint thread has given up.
    fn checkpoint(&mut self, then: Option<Task>) -> Result<(), Error> {
        let gone = |_| {
            Error::Unavailable("the last checkpoint failed, and its points stay in the log".into())
        };
        let mut frozen = None;
        if self.log.unsealed_bytes() > 0 {
            self.checkpoints.send(Job::default()).map_err(gone)?;
            let last_log = self.log.file.number();
            if let Err(error) = self.start_next_log(0) {
                self.fail(&error);
                return Ok(());
            }
            let mut state = self.store.state.write();
            let memtable = Arc::new(std::mem::take(&mut state.active));
            state.frozen = Some(memtable.clone());
            frozen = Some((memtable, last_log));
        }
        self.checkpoints.send(Job { frozen, then }).map_err(gone)
    }
}
