//! Where the program's threads and the client's own thread meet.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::point::Staged;
use super::waiter::{Goal, Reply, Request};
use crate::uplink::{BatchLimits, OnRefusal, Sender};
use crate::wire::{BatchBuilder, Reading};
use crate::{Error, Stats, Timestamp, clock};

/// A program that outruns its disk by this many batches waits for it.
pub(super) const SEALED_MAX: usize = 8;
/// Stands in for any longer wait, which an `Instant` might not hold.
pub(super) const WAIT_MAX: Duration = Duration::from_secs(10 * 365 * 86_400);

/// What [`Client::write_point`](crate::Client::write_point) does when the spool is at its cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    /// Return [`Error::SpoolFull`] at once.
    #[default]
    Error,
    /// Block the calling thread until there is room, and return that error after this long.
    Wait(Duration),
    /// Accept the point and drop the oldest ones. They are counted in [`Stats::dropped`].
    DropOldest,
}

/// Work for the client's thread. What it returns is called once the counters are up to date.
pub(super) type Task = Box<dyn FnOnce(&mut Sender) -> Box<dyn FnOnce()> + Send>;

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) backfill: bool,
    pub(super) batch: BatchLimits,
    pub(super) spool_bytes_max: u64,
    pub(super) when_full: WhenFull,
    pub(super) sync_interval: Duration,
    pub(super) send_interval: Duration,
    pub(super) on_refusal: Option<OnRefusal>,
}

pub(super) struct WriteBuffer {
    pub(super) settings: Settings,
    state: Mutex<State>,
    work: Condvar,
    room: Condvar,
}

#[derive(Default)]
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
    requests: Vec<Request>,
    tasks: Vec<Task>,
    last_uptime: i64,
    has_work: bool,
    is_closing: bool,
}

impl WriteBuffer {
    pub(super) fn new(settings: Settings, written: u64, stats: Stats) -> Self {
        let state = State {
            open: BatchBuilder::new(settings.backfill),
            sealed: VecDeque::with_capacity(SEALED_MAX + 1),
            written,
            spooled: written,
            stats,
            has_work: true,
            ..State::default()
        };
        Self { settings, state: Mutex::new(state), work: Condvar::new(), room: Condvar::new() }
    }

    /// Whether a write now would have to wait for the disk, or for room.
    pub(super) fn would_wait(&self) -> bool {
        let state = self.state.lock();
        state.sealed.len() >= SEALED_MAX || self.is_full(&state)
    }

    /// Without a `time`, the point is stamped with the uptime.
    pub(super) fn write(
        &self,
        device: &str,
        time: Option<Timestamp>,
        point: &Staged,
    ) -> Result<(), Error> {
        // Before any wait, as it is the time of the reading.
        let uptime = time.map_or_else(clock::uptime, |_| 0);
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
        let time = time.unwrap_or_else(|| {
            // Rising, and far enough apart that no correction for drift makes two into one.
            state.last_uptime = uptime.max(state.last_uptime + 2);
            state.open.set_boot(Some(clock::boot()));
            Timestamp::from_uptime(state.last_uptime)
        });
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
    pub(super) fn request(&self, goal: Goal, reply: Reply) {
        let mut state = self.state.lock();
        if !state.is_closing {
            let end = state.written;
            state.requests.push(Request { goal, reply, end });
            self.wake_worker(&mut state);
        }
    }

    /// Likewise.
    pub(super) fn add_task(&self, task: Task) {
        let mut state = self.state.lock();
        if !state.is_closing {
            state.tasks.push(task);
            self.wake_worker(&mut state);
        }
    }

    pub(super) fn take_tasks(&self) -> Vec<Task> {
        std::mem::take(&mut self.state.lock().tasks)
    }

    pub(super) fn stats(&self) -> Stats {
        let state = self.state.lock();
        Stats { queued: state.stats.queued + state.written - state.spooled, ..state.stats.clone() }
    }

    pub(super) fn wake(&self) {
        self.wake_worker(&mut self.state.lock());
    }

    /// Accepts no more, and has the client's thread spool the rest and end.
    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        (state.is_closing, state.failure) = (true, Some(Error::Stopped));
        state.requests.clear();
        state.tasks.clear();
        self.wake_worker(&mut state);
        self.room.notify_all();
    }

    /// Sleeps until there is something to do, with no timer unless something is due. `None` once it is closing.
    pub(super) fn wait_for_work(&self, deadline: Option<Instant>) -> Option<Vec<Request>> {
        let mut state = self.state.lock();
        while !state.has_work {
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
        state.has_work = false;
        (!state.is_closing).then(|| std::mem::take(&mut state.requests))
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

    /// `sealed_bytes` is the size, as they were sealed, of the batches spooled since the last report.
    pub(super) fn report(&self, sender: &Sender, sealed_bytes: u64, failure: Option<Error>) {
        let (stats, mut state) = (sender.stats(), self.state.lock());
        (state.spooled, state.stats) = (sender.spool.end(), stats);
        state.unspooled_bytes -= sealed_bytes;
        if !state.is_closing {
            state.failure = failure;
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
            self.wake_worker(state);
        }
    }

    fn wake_worker(&self, state: &mut State) {
        state.has_work = true;
        self.work.notify_one();
    }
}
