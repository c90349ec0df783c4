//! On a shared store, the points that are stored too far behind the device's newest for a poll to meet them.

use std::ops::Range;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use saltline_engine::{Chunk, ChunkBuilder, ChunkStream, Error, Points, Scan, Written};
use tokio::time::Instant;

use crate::query::live::Gap;

/// A look costs the store more than a poll does.
const LOOK_EVERY: Duration = Duration::from_secs(3);
/// Points that are closer together are read in one scan.
const RUN_STEP_NANOS_MAX: i64 = 3_600_000_000_000;
const RUNS_MAX: usize = 100;

pub(super) struct LatePoints {
    written: BoxStream<'static, Result<Written, Error>>,
    next_look: Instant,
}

impl LatePoints {
    /// Passes over what has been written so far.
    pub(super) async fn start(
        mut written: BoxStream<'static, Result<Written, Error>>,
    ) -> Result<Self, Error> {
        written.try_next().await?;
        Ok(Self { written, next_look: Instant::now() + LOOK_EVERY })
    }

    pub(super) fn is_due(&self) -> bool {
        Instant::now() >= self.next_look
    }

    /// The times within `wanted` that have been written since the last look, in runs for [`read`].
    /// Older ones make a gap, and so do those that are too many.
    pub(super) async fn look(
        &mut self,
        wanted: Range<i64>,
    ) -> Result<(Vec<Vec<i64>>, Option<Gap>), Error> {
        let Written { mut times, unlisted } = self.written.try_next().await?.unwrap_or_default();
        self.next_look = Instant::now() + LOOK_EVERY;
        times.retain(|&time| time < wanted.end);
        let (old, rest) = times.split_at(times.partition_point(|&time| time < wanted.start));
        let mut runs = rest.chunk_by(|left, right| right - left <= RUN_STEP_NANOS_MAX);
        let sent = runs.by_ref().take(RUNS_MAX).map(Vec::from).collect();
        let missed = old.iter().chain(runs.flatten()).map(|&time| (1, time..time + 1));
        let gaps = missed.chain(unlisted.filter(|(_, times)| times.start < wanted.end));
        let gap =
            |(missed, times): (usize, Range<i64>)| Gap { missed, from: times.start, to: times.end };
        Ok((sent, gaps.map(gap).reduce(Gap::join)))
    }
}

/// The points at `times`, without those in between.
pub(super) fn read(points: &dyn Points, scan: &Scan, times: Vec<i64>) -> ChunkStream {
    let range = times.first().zip(times.last()).map_or(0..0, |(first, last)| *first..last + 1);
    let chunks = points.scan(Scan { times: range, ..scan.clone() });
    chunks.map_ok(move |chunk| only_at(&chunk, &times)).boxed()
}

fn only_at(chunk: &Chunk, times: &[i64]) -> Chunk {
    let mut kept = ChunkBuilder::default();
    let columns = Vec::from_iter(chunk.columns.iter().map(|column| kept.column(&column.name)));
    for (row, time) in chunk.times.iter().enumerate().filter(|it| times.binary_search(it.1).is_ok())
    {
        for (&number, column) in columns.iter().zip(&chunk.columns) {
            column.at(row).into_iter().for_each(|value| kept.set(*time, number, value));
        }
    }
    kept.finish()
}
