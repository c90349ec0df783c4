//! The engine's three threads.

mod checkpointer;
mod merger;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};

use saltline_log::FolderLock;

pub use self::writer::Request;
use self::writer::Writer;
use super::store::Store;
use crate::model::Error;

/// Starts the writer and the threads behind it. The folder stays locked until all have ended.
pub fn spawn(
    store: Arc<Store>,
    next_log: u64,
    lock: FolderLock,
    inbox: Receiver<Request>,
) -> Result<JoinHandle<Result<(), Error>>, Error> {
    let ((jobs, job_inbox), (done, done_inbox)) = (mpsc::channel(), mpsc::channel());
    let writer = Writer::new(store.clone(), next_log, jobs, done_inbox);
    let run = move || {
        let (_lock, store) = (lock, &store);
        thread::scope(|scope| {
            let checkpoints = move || checkpointer::run(store, &job_inbox, &done);
            let checkpointer = named("saltline-checkpoint")
                .spawn_scoped(scope, move || watched(store, || in_background(checkpoints)));
            let merger = named("saltline-merge").spawn_scoped(scope, move || {
                watched(store, || in_background(|| merger::run(store)))
            });
            let started = merger.and(checkpointer).map_err(Error::unavailable);
            let written =
                watched(store, || started.and_then(|one| writer.run(inbox).map(|()| one)));
            store.begin_stop();
            written?.join().unwrap_or_else(|_| Err(Error::unavailable("a checkpoint panicked")))
        })
    };
    named("saltline-log").spawn(run).map_err(Error::unavailable)
}

/// The fault harness tells the engine's stages apart by these names.
fn named(name: &str) -> thread::Builder {
    thread::Builder::new().name(name.into())
}

/// If a thread's `work` panics, or ends before the engine does, the engine is no longer ready.
fn watched<T>(store: &Store, work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    let outcome = outcome.unwrap_or_else(|_| Err(Error::unavailable("it panicked")));
    if let Err(Error::Unavailable(cause) | Error::Damaged(cause) | Error::Refused(cause)) = &outcome
        && !store.is_stopping()
    {
        let name = thread::current().name().unwrap_or_default().to_owned();
        let cause = format!("the thread {name} has died, so restart the gateway: {cause}");
        tracing::error!("{cause}");
        store.health.dead_thread.lock().get_or_insert(Error::Unavailable(cause));
    }
    outcome
}

/// Lets queries and acknowledgements go first. At a third of their weight, `work` still keeps up.
fn in_background<T>(work: impl FnOnce() -> T) -> T {
    // Elsewhere a priority is the whole process's.
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(5);
    }
    work()
}
