//! Gives writes their order, gathers them into groups, and keeps a few groups in flight.
//!
//! A write is stamped as it is submitted, and keeps its stamp however long it waits or is retried:
//!
//! - Stamps never fall, and no two groups share one. Within a group, the flush leaves out whatever
//!   a later write replaces. So no two versions of a cell ever have the same timestamp.
//! - A stamp is later than the millisecond of submission, and the write is acknowledged only once
//!   the clock has reached it. So it outranks whatever any gateway acknowledged before, and any
//!   delete marker, as long as the clocks agree.

pub mod deletion;
mod flush;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::OptionFuture;
use saltline_sdk::Timestamp;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep};

use self::flush::{KnownHorizons, Stamped, flush};
use super::catalog::NANOS_PER_MS;
use super::layout::Tables;
use crate::model::{Ack, Commit, Error, Write, WriteQueue};

const QUEUE_BYTES: u32 = 8 << 20;
/// Some 5,000 points of ten metrics.
const GROUP_BYTES_TARGET: usize = 256 << 10;
/// HBase syncs once for each region in a call, and only concurrent calls share a sync.
const GROUPS_IN_FLIGHT_MAX: usize = 4;
/// Counted from submission. After it the sender is told, and keeps its copy.
const WRITE_TIMEOUT: Duration = Duration::from_secs(15);
const WRITE_TIMEOUT_MIN: Duration = Duration::from_secs(1);
/// A stamp further ahead means that the clock was set back, and waiting would stop all writes.
const CLOCK_WAIT_MS_MAX: i64 = 100;
/// How long a failed write counts against readiness, if no other write follows it.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

pub struct Writer {
    tables: Tables,
    room: WriteQueue,
    state: watch::Sender<State>,
    horizons: KnownHorizons,
}

#[derive(Default)]
struct State {
    /// Not yet taken by a flusher. The last one is open to more writes until it is full.
    waiting: VecDeque<Group>,
    last_stamp: i64,
    /// Closes when the newest group has been answered.
    last_answer: Option<oneshot::Receiver<()>>,
    flushers: usize,
    closed: bool,
    failure: Option<(Instant, Error)>,
}

struct Group {
    writes: Vec<Stamped>,
    acks: Vec<Ack>,
    bytes: usize,
    opened: Instant,
    /// Groups are stored side by side, and answered in turn.
    previous_answer: Option<oneshot::Receiver<()>>,
    _answer: oneshot::Sender<()>,
}

impl State {
    fn enqueue(&mut self, write: Write, ack: Ack, now_ms: i64) {
        let mut group = self
            .waiting
            .pop_back_if(|group| group.bytes < GROUP_BYTES_TARGET)
            .unwrap_or_else(|| {
                self.last_stamp += 1;
                let (_answer, answered) = oneshot::channel();
                let previous_answer = self.last_answer.replace(answered);
                let (writes, acks) = Default::default();
                Group { writes, acks, bytes: 0, opened: Instant::now(), previous_answer, _answer }
            });
        self.last_stamp = self.last_stamp.max(now_ms + 1);
        group.bytes += write.bytes();
        group.writes.push(Stamped { write, stamp: self.last_stamp });
        group.acks.push(ack);
        self.waiting.push_back(group);
    }
}

impl Writer {
    pub fn new(tables: Tables) -> Self {
        Self {
            tables,
            room: WriteQueue::new(QUEUE_BYTES),
            state: watch::Sender::default(),
            horizons: KnownHorizons::default(),
        }
    }

    pub async fn submit(self: &Arc<Self>, write: Write) -> Commit {
        let (ack, commit) = self.room.enter(write.bytes()).await;
        self.state.send_modify(|state| {
            if state.closed {
                return ack.send(Err(closed()));
            }
            state.enqueue(write, ack, now_ms());
            if state.flushers < GROUPS_IN_FLIGHT_MAX
                && state.waiting.back().is_some_and(|group| group.acks.len() == 1)
            {
                state.flushers += 1;
                tokio::spawn(self.clone().flush_waiting());
            }
        });
        commit
    }

    /// Waits for the writes submitted so far, and returns a stamp above theirs and below all later ones.
    pub async fn fence(&self) -> Result<i64, Error> {
        let mut stamp = 0;
        self.state.send_modify(|state| {
            state.last_stamp = state.last_stamp.max(now_ms()) + 1;
            stamp = state.last_stamp;
            state.last_stamp += 1;
        });
        // Room is handed out in turn and held until a write is answered, so having all of it means they are.
        self.room.drained().await;
        wait_for_clock(stamp).await;
        if self.state.borrow().closed { Err(closed()) } else { Ok(stamp) }
    }

    pub fn health(&self) -> Result<(), Error> {
        match &*self.state.borrow() {
            State { closed: true, .. } => Err(closed()),
            State { failure: Some((when, error)), .. } if when.elapsed() < FAILURE_MEMORY => {
                Err(error.clone())
            }
            _ => Ok(()),
        }
    }

    pub async fn close(&self) {
        self.state.send_modify(|state| state.closed = true);
        let _ = self.state.subscribe().wait_for(|state| state.flushers == 0).await;
    }

    async fn flush_waiting(self: Arc<Self>) {
        while let Some(group) = self.take_or_retire() {
            let timeout =
                WRITE_TIMEOUT.saturating_sub(group.opened.elapsed()).max(WRITE_TIMEOUT_MIN);
            let outcome =
                flush(&self.tables.with_timeout(timeout), &self.horizons, &group.writes).await;
            let stamp = group.writes.last().map_or(0, |write| write.stamp);
            wait_for_clock(stamp).await;
            OptionFuture::from(group.previous_answer).await;
            self.state.send_modify(|state| {
                if let (Err(error), None) = (&outcome, &state.failure) {
                    tracing::warn!(%error, "writes to HBase are failing, and are not acknowledged");
                }
                state.failure = outcome.clone().err().map(|error| (Instant::now(), error));
            });
            group.writes.iter().for_each(|stamped| stamped.write.notify(&outcome));
            group.acks.into_iter().for_each(|ack| ack.send(outcome.clone()));
        }
    }

    fn take_or_retire(&self) -> Option<Group> {
        let mut group = None;
        self.state.send_modify(|state| {
            group = state.waiting.pop_front();
            state.flushers -= usize::from(group.is_none());
        });
        group
    }
}

async fn wait_for_clock(stamp: i64) {
    while (1..=CLOCK_WAIT_MS_MAX).contains(&(stamp - now_ms())) {
        sleep(Duration::from_millis(1)).await;
    }
}

fn now_ms() -> i64 {
    Timestamp::now().as_nanos() / NANOS_PER_MS
}

fn closed() -> Error {
    Error::unavailable("the engine is closed")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn stamps_follow_the_clock_never_fall_and_are_not_shared_between_groups() {
        let (room, mut state) = (WriteQueue::new(QUEUE_BYTES), State::default());
        let mut groups = Vec::new();
        for clock_readings in [&[100, 100, 103][..], &[103, 103], &[50], &[200]] {
            for &now_ms in clock_readings {
                state.enqueue(Write::default(), room.enter(0).await.0, now_ms);
            }
            groups.push(Vec::from_iter(
                state.waiting.pop_front().unwrap().writes.iter().map(|write| write.stamp),
            ));
        }
        assert_eq!(groups, [&[101, 101, 104][..], &[105, 105], &[106], &[201]]);
    }
}
