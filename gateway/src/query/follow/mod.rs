//! One reader's course: the past it asked for, then what this gateway stores, and what others store.
//!
//! It subscribes before it reads the past, so nothing falls between the two. [`Sent`] drops the overlap.

mod late;
mod sent;

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{Batch, Chunk, ChunkStream, Column, Error, Order, Scan, Write};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use self::late::LatePoints;
use self::sent::{Point, Sent};
use super::live::{Entry, Gap, Subscription};
use crate::base::budget::Held;
use crate::base::time;
use crate::query::{Queries, QueryError, Selection};

/// How often a shared engine is asked for what other gateways have stored.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// How far behind the device's newest point such a poll starts. [`LatePoints`] finds what is older.
const POLL_OVERLAP_NANOS: i64 = 60_000_000_000;
/// A live stream remembers what it has sent of the past, which takes as much as several queries.
const SLOTS_PER_CATCH_UP: u32 = 4;

pub enum Event {
    /// Possibly none.
    Points(Vec<Point>),
    /// The past has been sent.
    Ready,
    Gap(Gap),
    Deleted,
}

pub struct Follower {
    queries: Arc<Queries>,
    is_shared: bool,
    subscription: Subscription,
    /// The device and its metrics. `times` is the past.
    scan: Scan,
    /// The past, or a poll.
    reading: Option<ChunkStream>,
    is_ready: bool,
    /// Reading the past is a query like any other.
    slot: Option<OwnedSemaphorePermit>,
    /// For the last event of the past.
    memory: Option<Held>,
    sent: Sent,
    /// How many of the backlog's next entries may repeat the past.
    overlap: usize,
    newest_time: i64,
    next_poll: Instant,
    /// On a shared store.
    late: Option<LatePoints>,
}

impl Queries {
    /// Follows the device and metrics of `past`, starting with the points in its times, which may be none.
    pub async fn follow(self: Arc<Self>, past: Scan) -> Result<Follower, QueryError> {
        let mut slots = None;
        if !past.times.is_empty() {
            let device = Selection::of(past.device.clone());
            self.check_losses(&device, &past.times, past.partial.as_ref()).await?;
            slots = Some(self.slots(SLOTS_PER_CATCH_UP).await?);
        }
        let subscription = self.live.subscribe(past.device.clone())?;
        Follower::start(self, subscription, past, slots).await
    }
}

impl Follower {
    async fn start(
        queries: Arc<Queries>,
        subscription: Subscription,
        past: Scan,
        slot: Option<OwnedSemaphorePermit>,
    ) -> Result<Self, QueryError> {
        let (is_shared, has_past) = (queries.is_shared, !past.times.is_empty());
        let mut follower = Self {
            queries,
            memory: None,
            is_shared,
            slot,
            subscription,
            scan: Scan { order: Order::Ascending, ..past },
            reading: None,
            is_ready: false,
            sent: Sent::default(),
            overlap: 0,
            newest_time: 0,
            next_poll: Instant::now() + POLL_EVERY,
            late: None,
        };
        if is_shared {
            let (points, device) = (&follower.queries.points, follower.scan.device.clone());
            follower.late = Some(LatePoints::start(points.watch(device)).await?);
            follower.pass_over_old_points().await?;
        }
        follower.reading = has_past.then(|| follower.queries.points.scan(follower.scan.clone()));
        Ok(follower)
    }

    /// Notes the points that a poll would find and that are from before the reader's past.
    async fn pass_over_old_points(&mut self) -> Result<(), Error> {
        let old =
            Scan { times: 0..self.scan.times.start, order: Order::Descending, ..self.scan.clone() };
        let mut chunks = self.queries.points.scan(old);
        let mut values = 0;
        while let Some(chunk) = chunks.try_next().await? {
            self.newest_time = chunk.times.last().map_or(0, |&time| time).max(self.newest_time);
            values += chunk.value_count();
            points_of_chunk(&chunk).iter().for_each(|point| _ = self.sent.add(point));
            if chunk.times[0] <= self.poll_from() || values >= sent::VALUES_MAX {
                self.sent.forget_before(chunk.times[0]);
                break;
            }
        }
        Ok(())
    }

    pub async fn next(&mut self) -> Result<Event, QueryError> {
        loop {
            self.memory = None;
            if let Some(chunks) = &mut self.reading {
                let step = if self.is_ready { None } else { Some(self.queries.step().await) };
                match chunks.try_next().await? {
                    Some(chunk) => return self.news_of(chunk, step).await,
                    None => self.reading = None,
                }
                self.next_poll = Instant::now() + POLL_EVERY;
            }
            if !self.is_ready {
                self.end_past().await;
                self.slot = None;
                return Ok(Event::Ready);
            }
            if self.is_shared && Instant::now() >= self.next_poll {
                match self.poll().await? {
                    Some(gap) => return Ok(Event::Gap(gap)),
                    None => continue,
                }
            }
            let backlog = self.subscription.backlog.clone();
            match backlog.pop() {
                Some(entry) => return Ok(self.take(entry)),
                None if self.is_shared => {
                    _ = timeout_at(self.next_poll, backlog.grown.notified()).await
                }
                None => backlog.grown.notified().await,
            }
        }
    }

    /// Starts to read what other gateways may have stored. Returns what cannot be sent of that.
    async fn poll(&mut self) -> Result<Option<Gap>, Error> {
        let (from, mut runs, mut gap) = (self.poll_from(), Vec::new(), None);
        if let Some(late) = self.late.as_mut().filter(|late| late.is_due()) {
            (runs, gap) = late.look(self.sent.overflowed_before()..from).await?;
            self.sent.age(from);
        }
        let (queries, scan) = (self.queries.clone(), self.scan.clone());
        let recent = queries.points.scan(Scan { times: from..i64::MAX, ..scan.clone() });
        let read = move |times| late::read(&*queries.points, &scan, times);
        self.reading = Some(stream::iter(runs).flat_map(read).chain(recent).boxed());
        Ok(gap)
    }

    async fn end_past(&mut self) {
        self.is_ready = true;
        if self.newest_time > 0 && !self.is_shared {
            // Writes end in order, so after this one the backlog has all that the scan may have seen.
            let _ = self.queries.points.write(Write::default()).await;
            self.overlap = self.subscription.backlog.len();
            if self.overlap == 0 {
                self.sent = Sent::default();
            }
        }
    }

    fn take(&mut self, entry: Entry) -> Event {
        let may_repeat = self.overlap > 0 || self.is_shared;
        self.overlap = self.overlap.saturating_sub(usize::from(!matches!(entry, Entry::Deleted)));
        match entry {
            Entry::Deleted => {
                // A deleted point that is stored again is news.
                self.sent.forget_values();
                Event::Deleted
            }
            Entry::Gap(gap) => Event::Gap(gap),
            Entry::Points(batch) if may_repeat => {
                let points = self.sent.news(points_of_batch(&batch, &self.scan));
                self.event(points)
            }
            Entry::Points(batch) => {
                self.sent = Sent::default();
                Event::Points(points_of_batch(&batch, &self.scan))
            }
        }
    }

    async fn news_of(&mut self, chunk: Chunk, step: Option<Held>) -> Result<Event, QueryError> {
        // As points, and as their text.
        let name_bytes = |column: &Column| (96 + column.name.len()) * column.values.len();
        let bytes = 2 * chunk.bytes() + chunk.columns.iter().map(name_bytes).sum::<usize>();
        let mut sent = std::mem::take(&mut self.sent);
        let sifted = self.queries.compute(move || (sent.news(points_of_chunk(&chunk)), sent));
        let points;
        (points, self.sent) = sifted.await?;
        self.memory = step;
        self.memory.iter_mut().for_each(|memory| memory.resize(bytes));
        Ok(self.event(points))
    }

    fn event(&mut self, points: Vec<Point>) -> Event {
        self.newest_time = points.iter().map(|point| point.time).fold(self.newest_time, i64::max);
        Event::Points(points)
    }

    /// One point from a clock that runs fast must not hide those that follow it.
    fn poll_from(&self) -> i64 {
        (self.newest_time.min(time::now()) - POLL_OVERLAP_NANOS).max(self.sent.complete_from)
    }
}

fn points_of_chunk(chunk: &Chunk) -> Vec<Point> {
    let width = chunk.value_count() / chunk.len().max(1);
    let point = |&time| Point { time, metrics: Vec::with_capacity(width) };
    let mut points: Vec<_> = chunk.times.iter().map(point).collect();
    for column in &chunk.columns {
        for (row, value) in column.iter() {
            points[row].metrics.push((column.name.clone(), value.owned()));
        }
    }
    points
}

fn points_of_batch(batch: &Batch, scan: &Scan) -> Vec<Point> {
    let points = batch.iter().map(|(_, row)| {
        let wanted = row.metrics().filter(|(name, _)| scan.wants(name));
        Point {
            time: row.time,
            metrics: wanted.map(|(name, value)| (name.clone(), value.owned())).collect(),
        }
    });
    points.filter(|point| !point.metrics.is_empty()).collect()
}
