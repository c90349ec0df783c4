//! The thread that changes the segments of points. It purges first, then merges, and scrubs in between.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use crate::embedded::cursor::Deletes;
use crate::embedded::folder::keep_reserve;
use crate::embedded::repair::{Scrub, past_damage};
use crate::embedded::store::{Store, merge, purge};
use crate::model::Error;

/// How often it looks at the free space.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// What has failed is tried again after this, or as soon as there are new deletes.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

pub fn run(store: &Store) -> Result<(), Error> {
    *store.merger.lock() = Some(thread::current());
    let (mut purges, mut merges) = (Retry::new("a purge"), Retry::new("a merge"));
    let (mut scrub, mut purged) = (Scrub::new(store), None);
    while !store.is_stopping() {
        let work = PurgeWork::of(store);
        if purged.as_ref() != Some(&work) || purges.is_due_again() {
            let outcome =
                store.save().and_then(|()| past_damage(store, || purge::run(store, work.is_short)));
            if outcome.is_err() {
                let at_least = usize::from(!work.deletes.is_empty());
                store.health.failing_purges.fetch_max(at_least, Ordering::Relaxed);
            }
            purges.note(store, outcome.map(|()| true));
            purged = Some(work);
        }
        let mut is_busy = false;
        if merges.failed_at.is_none() || merges.is_due_again() {
            let step = || Ok(merge::step(store)? || purge::split_old_segment(store)?);
            is_busy = merges.note(store, store.save().and_then(|()| past_damage(store, step)));
            store.health.merges_are_stuck.store(merges.failed_at.is_some(), Ordering::Relaxed);
        }
        let scrubbed = if scrub.due <= Instant::now() { scrub.step(store) } else { Ok(()) };
        if let Err(error) = scrubbed.and(scrub.retry_read_errors(store)) {
            tracing::warn!("the scrub: {error}");
        }
        if store.spare_bytes().is_some() {
            keep_reserve(store.folder.root(), store.purge_room());
        }
        if !is_busy {
            thread::park_timeout(
                LOOK_EVERY.min(scrub.due.saturating_duration_since(Instant::now())),
            );
        }
    }
    Ok(())
}

/// Changes whenever a purge has something new to look at.
#[derive(PartialEq)]
struct PurgeWork {
    is_short: bool,
    /// The log and extent of those that a checkpoint has saved, and if the disk is short, of the others.
    deletes: Vec<(u64, usize, i64)>,
    salvaged_segments: usize,
}

impl PurgeWork {
    fn of(store: &Store) -> Self {
        let is_short =
            store.spare_bytes().is_none() || store.health.checkpoint_fault.lock().is_some();
        let state = store.state.read();
        let recent = state.recent_deletes().filter(|_| is_short);
        let extent = |one: &Deletes| (one.log, one.range_count(), one.expired_before);
        let mut deletes = Vec::from_iter(recent.map(extent));
        let version = state.version.clone();
        drop(state);
        deletes.extend(version.deletes.iter().map(|one| extent(one)));
        let salvaged_segments = version.segments().filter(|segment| segment.is_salvaged()).count();
        Self { is_short, deletes, salvaged_segments }
    }
}

struct Retry {
    what: &'static str,
    failed_at: Option<Instant>,
}

impl Retry {
    fn new(what: &'static str) -> Self {
        Self { what, failed_at: None }
    }

    fn is_due_again(&self) -> bool {
        self.failed_at.is_some_and(|at| at.elapsed() >= RETRY_PAUSE)
    }

    /// Passes on whether there was anything to do. Only the first failure in a row is logged.
    fn note(&mut self, store: &Store, outcome: Result<bool, Error>) -> bool {
        if let (Err(error), None, false) = (&outcome, self.failed_at, store.is_stopping()) {
            tracing::warn!("{} failed, and is tried again until it works: {error}", self.what);
        }
        self.failed_at = outcome.is_err().then(Instant::now);
        outcome.unwrap_or(false)
    }
}
