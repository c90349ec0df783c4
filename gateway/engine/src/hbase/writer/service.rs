//! Takes writes, and runs a task for each lane that has some.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::lane::{Lane, Share};
use super::queue::{Queue, WRITE_TIMEOUT};
use crate::hbase::layout::Tables;
use crate::model::{Commit, Error, Write, WriteQueue};

const QUEUE_BYTES: u32 = 8 << 20;
const WRITE_TIMEOUT_MIN: Duration = Duration::from_secs(1);
/// A lane whose batch takes longer holds back no other.
const STALL_AFTER: Duration = Duration::from_secs(2);
/// How long a failed write counts against readiness, if no other write follows it.
const FAILURE_MEMORY: Duration = Duration::from_secs(5);

pub struct Writer {
    tables: Tables,
    room: WriteQueue,
    /// One for each partition, and then that of the entries.
    lanes: Vec<tokio::sync::Mutex<Lane>>,
    state: Mutex<State>,
    /// Held while writes are answered, so that their observers see them in order.
    answering: Mutex<()>,
    idle: Notify,
}

struct State {
    queue: Queue,
    closed: bool,
    failure: Option<(Instant, Error)>,
}

impl Writer {
    pub async fn start(tables: Tables) -> Arc<Self> {
        let remembered = Arc::default();
        let lanes = tables.partitions.all().map(Some).chain([None]);
        let mut lanes = Vec::from_iter(lanes.map(|it| Lane::new(it, Arc::clone(&remembered))));
        // A first reading of each clock lets a write that stalls be dated back. A dead server must not hold up the start.
        let readings = lanes.iter_mut().map(|lane| timeout(STALL_AFTER, lane.store(&tables, &[])));
        join_all(readings).await;
        Arc::new(Self {
            tables,
            room: WriteQueue::new(QUEUE_BYTES),
            state: Mutex::new(State {
                queue: Queue::new(lanes.len()),
                closed: false,
                failure: None,
            }),
            lanes: lanes.into_iter().map(Into::into).collect(),
            answering: Mutex::default(),
            idle: Notify::new(),
        })
    }

    pub async fn submit(self: &Arc<Self>, mut write: Write) -> Commit {
        // A cell spells out its names, so a shared shape would save nothing.
        if let Err(fault) = write.points.make_dense() {
            return write.fail(fault.into());
        }
        let mut places = vec![Vec::new(); self.lanes.len()];
        let mut last = (&[][..], 0);
        for (id, place) in write.points.places() {
            if id != last.0 {
                last = (id, self.tables.partitions.of(str::from_utf8(id).unwrap_or_default()));
            }
            places[usize::from(last.1)].push(place);
        }
        let point_bytes = write.points.bytes() / write.points.len().max(1);
        let shares = places.into_iter().enumerate().filter(|(_, places)| !places.is_empty());
        let mut shares =
            Vec::from_iter(shares.map(|(lane, it)| (lane, it.len() * point_bytes, it)));
        if !write.catalog.is_empty() {
            shares.push((self.lanes.len() - 1, write.bytes() - write.points.bytes(), Vec::new()));
        }
        self.enqueue(write, shares, None).await
    }

    /// Waits for the partition's writes so far, and returns a stamp above theirs and below all later ones.
    pub async fn fence(self: &Arc<Self>, partition: u8) -> Result<i64, Error> {
        let (stamp, shares) =
            (Arc::<AtomicI64>::default(), vec![(partition.into(), 0, Vec::new())]);
        self.enqueue(Write::default(), shares, Some(stamp.clone())).await.await?;
        Ok(stamp.load(Ordering::Relaxed))
    }

    /// Each share is a lane, its bytes and the places of its points.
    async fn enqueue(
        self: &Arc<Self>,
        write: Write,
        shares: Vec<(usize, usize, Vec<usize>)>,
        fence: Option<Arc<AtomicI64>>,
    ) -> Commit {
        let (ack, commit) = self.room.enter(write.bytes()).await;
        let mut state = self.state.lock();
        if state.closed {
            drop(state);
            return write.fail(closed());
        }
        let (write, number, submitted) = (Arc::new(write), state.queue.next_number, Instant::now());
        let shares = shares.into_iter().map(|(lane, bytes, places)| {
            (
                lane,
                Share {
                    number,
                    submitted,
                    write: write.clone(),
                    places,
                    bytes,
                    fence: fence.clone(),
                },
            )
        });
        let (shares, writer) = (Vec::from_iter(shares), self.clone());
        let idle_lanes = state.queue.add(write, ack, shares);
        let is_due = state.queue.has_answers();
        drop(state);
        for lane in idle_lanes {
            tokio::spawn(self.clone().run(lane));
        }
        if is_due {
            // The caller may hold a lock that an observer takes.
            tokio::spawn(async move { writer.answer() });
        }
        commit
    }

    /// Fails if it is closed, and otherwise says whether the last write has failed just now.
    pub fn last_failure(&self) -> Result<Option<Error>, Error> {
        let state = self.state.lock();
        let failure = state.failure.as_ref().filter(|(when, _)| when.elapsed() < FAILURE_MEMORY);
        if state.closed { Err(closed()) } else { Ok(failure.map(|(_, error)| error.clone())) }
    }

    pub async fn close(&self) {
        self.state.lock().closed = true;
        loop {
            let idle = self.idle.notified();
            if self.state.lock().queue.is_idle() {
                return self.answer();
            }
            idle.await;
        }
    }

    async fn run(self: Arc<Self>, number: usize) {
        let mut lane = self.lanes[number].lock().await;
        loop {
            let batch = self.state.lock().queue.take(number);
            let Some(first) = batch.first() else { return self.idle.notify_waiters() };
            let left = WRITE_TIMEOUT.saturating_sub(first.submitted.elapsed());
            let tables = self.tables.with_timeout(left.max(WRITE_TIMEOUT_MIN));
            let mut storing = pin!(lane.store(&tables, &batch));
            let outcome = match timeout(STALL_AFTER, &mut storing).await {
                Ok(outcome) => outcome,
                Err(_) => {
                    self.state.lock().queue.stall(number);
                    self.answer();
                    storing.await
                }
            };
            {
                let (mut state, now) = (self.state.lock(), Instant::now());
                if let (Err(error), None) = (&outcome, &state.failure) {
                    tracing::warn!(%error, "writes to HBase are failing, and are not acknowledged");
                }
                state.failure = outcome.clone().err().map(|error| (now, error));
                state.queue.finish(number, &outcome, now);
            }
            self.answer();
        }
    }

    fn answer(&self) {
        let _in_order = self.answering.lock();
        let due = self.state.lock().queue.take_answers();
        for open in due {
            open.write.notify(&open.outcome);
            open.ack.send(open.outcome);
        }
    }
}

fn closed() -> Error {
    Error::unavailable("the engine is closed")
}
