//! A range of one device's points.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use itertools::Itertools;
use saltline_engine::{Chunk, ChunkStream, Order, Partial, Scan};

use super::{Queries, QueryError, Selection};
use crate::base::budget::Held;

/// A scan of points this large is not kept open between steps, since it holds the next of them.
const LARGE_POINT_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Count {
    pub points: u64,
    /// The times of the oldest and the newest.
    pub first: Option<i64>,
    pub last: Option<i64>,
}

impl Queries {
    /// The first chunk is read at once, so that most failures come before any of the answer.
    ///
    /// With `needs_rest`, or if a loss may lie in the page, it first reads up to its limit to find its end.
    pub async fn points(
        self: &Arc<Self>,
        mut scan: Scan,
        needs_rest: bool,
    ) -> Result<PointPage, QueryError> {
        let (device, mut rest) = (Selection::of(scan.device.clone()), None);
        if scan.limit.is_some()
            && (needs_rest || !self.gaps(&device, &scan.times).await?.is_empty())
        {
            rest = self.resolve_limit(&mut scan).await?;
        }
        self.check_losses(&device, &scan.times, scan.partial.as_ref()).await?;
        let mut page = PointPage { rest, ..PointPage::new(self, scan) };
        page.first = page.next_chunk().await?;
        if page.first.is_none() {
            self.require_device(&page.scan.device).await?;
        }
        Ok(page)
    }

    /// Turns the limit of `scan` into a range. Returns the times that are left, if any are.
    async fn resolve_limit(
        self: &Arc<Self>,
        scan: &mut Scan,
    ) -> Result<Option<Range<i64>>, QueryError> {
        // The losses that count are those within the range that this finds.
        let mut page =
            PointPage::new(self, Scan { partial: Some(Partial::default()), ..scan.clone() });
        let mut last = None;
        while let Some(chunk) = page.next_chunk().await? {
            last = Some(chunk.times[0]..chunk.times[chunk.len() - 1] + 1);
        }
        let (all, is_full) = (scan.times.clone(), page.rest.is_some());
        scan.limit = None;
        Ok(last.filter(|_| is_full).map(|last| match scan.order {
            Order::Ascending => {
                scan.times.end = last.end;
                last.end..all.end
            }
            Order::Descending => {
                scan.times.start = last.start;
                all.start..last.start
            }
        }))
    }

    /// The metrics that an unread page was asked for, or else all that its device has ever had.
    pub async fn columns(&self, page: &mut PointPage) -> Result<Vec<Arc<str>>, QueryError> {
        if !page.scan.metrics.is_empty() {
            return Ok(page.scan.metrics.iter().unique().cloned().collect());
        }
        let latest = self.points.latest_times(&page.scan.device).await?;
        let latest = latest.into_iter().map(|(metric, _)| metric);
        let seen =
            page.first.iter().flat_map(|chunk| &chunk.columns).map(|column| column.name.clone());
        Ok(latest.chain(seen).sorted().dedup().collect())
    }

    pub async fn count(self: &Arc<Self>, scan: Scan) -> Result<Count, QueryError> {
        let _slot = self.slot().await?;
        let device = Selection::of(scan.device.clone());
        self.check_losses(&device, &scan.times, scan.partial.as_ref()).await?;
        let mut page = PointPage::new(self, Scan { order: Order::Ascending, ..scan });
        let mut count = Count::default();
        while let Some(chunk) = page.next_chunk().await? {
            count.points += chunk.len() as u64;
            count.first = count.first.or(chunk.times.first().copied());
            count.last = chunk.times.last().copied();
        }
        Ok(count)
    }
}

/// A scan, cut at its limit.
pub struct PointPage {
    queries: Arc<Queries>,
    /// Its times are those that have not been read.
    scan: Scan,
    chunks: Option<ChunkStream>,
    /// Read ahead.
    first: Option<Chunk>,
    /// For the last chunk, and that chunk's bytes.
    memory: Option<(Held, usize)>,
    room: usize,
    /// The times that are left for later pages, once that is known to be any.
    pub rest: Option<Range<i64>>,
}

impl PointPage {
    fn new(queries: &Arc<Queries>, scan: Scan) -> Self {
        let (queries, room) = (queries.clone(), scan.limit.unwrap_or(usize::MAX));
        Self { queries, scan, chunks: None, first: None, memory: None, room, rest: None }
    }

    /// Those of the metrics that an unread page was asked for which its first chunk lacks.
    pub fn unseen_metrics(&self) -> BTreeSet<String> {
        let is_seen =
            |name: &str| self.first.as_ref().is_some_and(|all| all.column(name).is_some());
        self.scan
            .metrics
            .iter()
            .filter(|name| !is_seen(name))
            .map(|name| name.to_string())
            .collect()
    }

    /// Gives back the memory of the last step, but for its chunk and `bytes` of text.
    pub fn keep_only(&mut self, bytes: usize) {
        self.memory.iter_mut().for_each(|(memory, chunk)| memory.resize(*chunk + bytes));
    }

    /// The chunk before must have been dropped.
    pub async fn next_chunk(&mut self) -> Result<Option<Chunk>, QueryError> {
        if self.first.is_some() {
            return Ok(self.first.take());
        }
        self.memory = None;
        if self.scan.times.is_empty() {
            return Ok(None);
        }
        let step = self.queries.step().await;
        // One more than the limit tells whether there is a next page.
        let limit = self.scan.limit.map(|_| self.room.saturating_add(1));
        let open = || self.queries.points.scan(Scan { limit, ..self.scan.clone() });
        let mut chunks = self.chunks.take().unwrap_or_else(open);
        let left = std::mem::take(&mut self.scan.times);
        let Some(mut chunk) = chunks.try_next().await? else { return Ok(None) };
        let bytes = chunk.bytes();
        self.memory = Some((step, bytes));
        if chunk.len() <= self.room {
            self.room -= chunk.len();
            self.chunks = (bytes / chunk.len() < LARGE_POINT_BYTES).then_some(chunks);
            self.scan.times = match self.scan.order {
                Order::Ascending => chunk.times[chunk.len() - 1] + 1..left.end,
                Order::Descending => left.start..chunk.times[0],
            };
            return Ok(Some(chunk));
        }
        if self.scan.order == Order::Ascending {
            self.rest = Some(chunk.split_off(self.room).times[0]..left.end);
        } else {
            let first_shown = chunk.len() - self.room;
            self.rest = Some(left.start..chunk.times[first_shown - 1] + 1);
            chunk = chunk.split_off(first_shown);
        }
        Ok((!chunk.is_empty()).then_some(chunk))
    }
}
