//! One reader's course: the past it asked for, then what this gateway stores, and what others store.
//!
//! It subscribes before it reads the past, so nothing falls between the two. [`Sent`] drops the overlap.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryStreamExt;
use saltline_engine::{Batch, Cell, Chunk, ChunkStream, Engine, Error, Order, Scan, Write};
use tokio::time::{Instant, timeout_at};

use super::Subscription;
use super::backlog::{Entry, Gap};
use super::sent::{self, Sent};
use crate::time;

/// How often a shared engine is asked for what other gateways have stored.
const POLL_EVERY: Duration = Duration::from_secs(1);
/// How far behind the device's newest point such a poll starts, for points that are stored out of order.
const POLL_OVERLAP_NANOS: i64 = 60_000_000_000;

pub struct Point {
    pub time: i64,
    pub metrics: Vec<(Arc<str>, Cell)>,
}

pub enum Event {
    /// Possibly none.
    Points(Vec<Point>),
    /// The past has been sent.
    Ready,
    Gap(Gap),
}

pub struct Follower {
    engine: Arc<dyn Engine>,
    subscription: Subscription,
    /// The device and its metrics. `times` is the past.
    scan: Scan,
    /// The past, or a poll.
    reading: Option<ChunkStream>,
    is_ready: bool,
    sent: Sent,
    /// How many of the backlog's next entries may repeat the past.
    overlap: usize,
    newest_time: i64,
    next_poll: Instant,
}

impl Follower {
    /// Follows `metrics`, or all, starting with the points from `from` on.
    pub async fn start(
        engine: Arc<dyn Engine>,
        subscription: Subscription,
        metrics: Vec<Arc<str>>,
        from: Option<i64>,
    ) -> Result<Self, Error> {
        let past = Scan::new(subscription.device.clone(), from.unwrap_or(i64::MAX)..i64::MAX);
        let mut follower = Self {
            engine,
            subscription,
            scan: Scan { metrics, order: Order::Ascending, ..past },
            reading: None,
            is_ready: false,
            sent: Sent::default(),
            overlap: 0,
            newest_time: 0,
            next_poll: Instant::now() + POLL_EVERY,
        };
        if follower.engine.is_shared() {
            follower.pass_over_old_points().await?;
        }
        follower.reading = from.map(|_| follower.engine.scan(follower.scan.clone()));
        Ok(follower)
    }

    /// Notes the points that a poll would find and that are from before the reader's past.
    async fn pass_over_old_points(&mut self) -> Result<(), Error> {
        let old =
            Scan { times: 0..self.scan.times.start, order: Order::Descending, ..self.scan.clone() };
        let mut chunks = self.engine.scan(old);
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

    pub async fn next(&mut self) -> Result<Event, Error> {
        let is_shared = self.engine.is_shared();
        loop {
            if let Some(chunks) = &mut self.reading {
                match chunks.try_next().await? {
                    Some(chunk) => return Ok(self.news(points_of_chunk(&chunk))),
                    None => self.reading = None,
                }
                self.next_poll = Instant::now() + POLL_EVERY;
            }
            if !self.is_ready {
                self.end_past().await;
                return Ok(Event::Ready);
            }
            if is_shared && Instant::now() >= self.next_poll {
                let from = self.poll_from();
                self.sent.forget_before(from);
                let poll = Scan { times: from..i64::MAX, ..self.scan.clone() };
                self.reading = Some(self.engine.scan(poll));
                continue;
            }
            let backlog = self.subscription.backlog.clone();
            match backlog.pop() {
                Some(entry) => return Ok(self.take(entry)),
                None if is_shared => _ = timeout_at(self.next_poll, backlog.grown.notified()).await,
                None => backlog.grown.notified().await,
            }
        }
    }

    async fn end_past(&mut self) {
        self.is_ready = true;
        if self.newest_time > 0 && !self.engine.is_shared() {
            // Writes end in order, so after this one the backlog has all that the scan may have seen.
            let _ = self.engine.write(Write::default()).await;
            self.overlap = self.subscription.backlog.len();
        }
    }

    fn take(&mut self, entry: Entry) -> Event {
        let may_repeat = self.overlap > 0 || self.engine.is_shared();
        self.overlap = self.overlap.saturating_sub(1);
        match entry {
            Entry::Gap(gap) => Event::Gap(gap),
            Entry::Points(batch) if may_repeat => self.news(points_of_batch(&batch, &self.scan)),
            Entry::Points(batch) => {
                self.sent = Sent::default();
                Event::Points(points_of_batch(&batch, &self.scan))
            }
        }
    }

    fn news(&mut self, mut points: Vec<Point>) -> Event {
        points.retain(|point| self.sent.add(point));
        self.newest_time = points.iter().map(|point| point.time).fold(self.newest_time, i64::max);
        Event::Points(points)
    }

    /// One point from a clock that runs fast must not hide those that follow it.
    fn poll_from(&self) -> i64 {
        (self.newest_time.min(time::now()) - POLL_OVERLAP_NANOS).max(self.sent.complete_from)
    }
}

fn points_of_chunk(chunk: &Chunk) -> Vec<Point> {
    let mut points: Vec<_> =
        chunk.times.iter().map(|&time| Point { time, metrics: Vec::new() }).collect();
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
