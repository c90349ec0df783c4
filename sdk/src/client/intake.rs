//! Where the program's threads and the client's own thread meet.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::builder::{Settings, WAIT_MAX, WhenFull};
use super::point::Staged;
use super::waiter::Request;
use crate::wire::{BatchBuilder, Reading};
use crate::{Error, Stats, Timestamp};

/// A program that outruns its disk by this many batches waits for it.
pub(super) const SEALED_MAX: usize = 8;

pub(super) struct Intake {
    pub(super) settings: Settings,
    state: Mutex<State>,
    work: Condvar,
    room: Condvar,
}

struct State {
    open: BatchBuilder,
    /// When `open` is old enough, unless it is empty.
    seal_at: Option<Instant>,
    sealed: VecDeque<BatchBuilder>,
    spare: Vec<BatchBuilder>,
    /// The number of the next point to be written, and of the next to reach the spool.
    written: u64,
    spooled: u64,
    /// The size of the sealed batches that are not in the spool yet.
    unspooled_bytes: u64,
    /// Why no point can be accepted.
    failure: Option<Error>,
    stats: Stats,
    requests: Vec<(u64, Request)>,
    has_news: bool,
    is_closing: bool,
}

/// Why the client's thread woke.
pub(super) struct Work {
    /// Each with the number of points that were written before it.
    pub(super) requests: Vec<(u64, Request)>,
    pub(super) is_closing: bool,
}

/// What the client's thread has done.
pub(super) struct Progress {
    pub(super) spooled: u64,
    /// The size, as they were sealed, of the batches that it has spooled since its last report.
    pub(super) sealed_bytes: u64,
    pub(super) failure: Option<Error>,
    pub(super) stats: Stats,
}

impl Intake {
    pub(super) fn new(settings: Settings, written: u64, stats: Stats) -> Self {
        let state = State {
            open: BatchBuilder::new(settings.backfill),
            seal_at: None,
            sealed: VecDeque::with_capacity(SEALED_MAX + 1),
            spare: Vec::new(),
            written,
            spooled: written,
            unspooled_bytes: 0,
            failure: None,
            stats,
            requests: Vec::new(),
            has_news: true,
            is_closing: false,
        };
        Self { settings, state: Mutex::new(state), work: Condvar::new(), room: Condvar::new() }
    }

    pub(super) fn write(&self, device: &str, time: Timestamp, point: &Staged) -> Result<(), Error> {
        let mut state = self.state.lock();
        let mut give_up_at = None;
        loop {
            if let Some(failure) = &state.failure {
                return Err(failure.clone());
            } else if self.is_full(&state) {
                let full = Error::SpoolFull { bytes_max: self.settings.spool_bytes_max };
                // Compressing and sending what is open is the quickest way to room.
                self.seal(&mut state);
                let WhenFull::Wait(wait) = self.settings.when_full else { return Err(full) };
                let at = *give_up_at.get_or_insert_with(|| Instant::now() + wait.min(WAIT_MAX));
                if self.room.wait_until(&mut state, at).timed_out() {
                    return Err(full);
                }
            } else if state.sealed.len() >= SEALED_MAX {
                self.room.wait(&mut state);
            } else {
                break;
            }
        }
        state.open.push_keyed(device, time, &point.key, point.values.iter().map(Reading::from));
        state.written += 1;
        if self.settings.batch.is_full(&state.open) {
            self.seal(&mut state);
        } else if state.seal_at.is_none() {
            state.seal_at = Some(Instant::now() + self.settings.sync_interval);
            self.work.notify_one();
        }
        Ok(())
    }

    /// A request to a thread that has ended is dropped, which its caller takes for failure.
    pub(super) fn request(&self, request: Request) {
        let mut state = self.state.lock();
        if !state.is_closing {
            let written = state.written;
            state.requests.push((written, request));
            self.announce(&mut state);
        }
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.state.lock();
        Stats { queued: state.stats.queued + state.written - state.spooled, ..state.stats.clone() }
    }

    pub(super) fn wake(&self) {
        self.announce(&mut self.state.lock());
    }

    /// Accepts no more, and has the client's thread spool the rest and end.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.is_closing, state.failure) = (true, Some(Error::Stopped));
        state.requests.clear();
        self.announce(&mut state);
        self.room.notify_all();
    }

    /// Sleeps until there is something to do, with no timer unless something is due.
    pub(super) fn wait_for_work(&self, deadline: Option<Instant>) -> Work {
        let mut state = self.state.lock();
        while !state.has_news {
            match deadline.into_iter().chain(state.seal_at).min() {
                Some(at) if self.work.wait_until(&mut state, at).timed_out() => break,
                Some(_) => {}
                None => self.work.wait(&mut state),
            }
        }
        let is_old = state.seal_at.is_some_and(|at| at <= Instant::now());
        if is_old || state.is_closing || !state.requests.is_empty() {
            self.seal(&mut state);
        }
        state.has_news = false;
        Work { requests: std::mem::take(&mut state.requests), is_closing: state.is_closing }
    }

    /// Takes back the batch that it last gave, to use again, and gives the next if one is `wanted`.
    pub(super) fn swap_sealed(
        &self,
        used: Option<BatchBuilder>,
        wanted: bool,
    ) -> Option<BatchBuilder> {
        let mut state = self.state.lock();
        state.spare.extend(used);
        self.room.notify_all();
        state.sealed.pop_front_if(|_| wanted)
    }

    pub(super) fn report(&self, progress: Progress) {
        let mut state = self.state.lock();
        (state.spooled, state.stats) = (progress.spooled, progress.stats);
        state.unspooled_bytes -= progress.sealed_bytes;
        if !state.is_closing {
            state.failure = progress.failure;
        }
        self.room.notify_all();
    }

    fn is_full(&self, state: &State) -> bool {
        let bytes = state.stats.spool_bytes + state.unspooled_bytes + state.open.size() as u64;
        bytes >= self.settings.spool_bytes_max && self.settings.when_full != WhenFull::DropOldest
    }

    fn seal(&self, state: &mut State) {
        if !state.open.is_empty() {
            let next =
                state.spare.pop().unwrap_or_else(|| BatchBuilder::new(self.settings.backfill));
            let batch = std::mem::replace(&mut state.open, next);
            state.unspooled_bytes += batch.size() as u64;
            state.sealed.push_back(batch);
            state.seal_at = None;
            self.announce(state);
        }
    }

    fn announce(&self, state: &mut State) {
        state.has_news = true;
        self.work.notify_one();
    }
}
