//! The steps of a query. Each lasts a few milliseconds, so that one which is dropped ends soon.

use super::lazy_chunk::{Cursor, LazyChunk};
use crate::aggregate::Aggregator;
use crate::embedded::codec::Block;
use crate::model::{CHUNK_BYTES_MAX, Chunk, Error, Order, Scan};

/// The next chunks of a scan, and whether more may follow. It stops once it has `points_wanted`.
pub fn scan_step(
    cursor: &mut impl Cursor,
    scan: &Scan,
    points_wanted: usize,
) -> Result<(Vec<Chunk>, bool), Error> {
    const BYTES_PER_STEP: usize = CHUNK_BYTES_MAX / 5;
    const CHUNKS_PER_STEP: usize = 64;
    let (mut chunks, mut points, mut bytes) = (Vec::new(), 0, 0);
    for _ in 0..CHUNKS_PER_STEP {
        let Some(chunk) = cursor.next().transpose()? else { return Ok((chunks, false)) };
        let chunk = chunk.into_chunk(scan)?;
        points += chunk.len();
        bytes += chunk.bytes();
        let mut pieces = chunk.into_bounded();
        if scan.order == Order::Descending {
            pieces.reverse();
        }
        chunks.append(&mut pieces);
        if bytes >= BYTES_PER_STEP || points >= points_wanted {
            break;
        }
    }
    Ok((chunks, points < points_wanted))
}

/// The work of one step so far, in bytes decoded or their like.
#[derive(Default)]
pub struct Effort(usize);

impl Effort {
    const PER_STEP: usize = CHUNK_BYTES_MAX;
    /// For finding a device or a chunk.
    const PER_LOOK_UP: usize = 2048;

    /// Counts a look-up, unless the step has done enough.
    pub fn allows_more(&mut self) -> bool {
        self.0 += Self::PER_LOOK_UP;
        self.0 <= Self::PER_STEP
    }

    pub fn add(&mut self, bytes: usize) {
        self.0 += bytes;
    }
}

/// Adds the next chunks of an ascending scan, from the summaries of blocks wherever they answer exactly.
/// Tells whether more may follow.
pub fn aggregate_step(
    cursor: &mut impl Cursor,
    scan: &Scan,
    aggregator: &mut Aggregator,
    effort: &mut Effort,
) -> Result<bool, Error> {
    let wanted = aggregator.hold().map(|(_, names)| Scan { metrics: names.into(), ..scan.clone() });
    let scan = wanted.as_ref().unwrap_or(scan);
    while !aggregator.is_over_budget() && effort.allows_more() {
        let Some(chunk) = cursor.next().transpose()? else { return Ok(false) };
        tell_times(&chunk, scan, aggregator, effort)?;
        let chunk = match chunk {
            // The cursor leaves a block encoded only if nothing else touches its times.
            LazyChunk::Encoded(block) if has_summaries_for(&block, scan, aggregator) => {
                let start = aggregator.bucket(block.oldest).start;
                let mut metrics = Vec::new();
                for (metric, summary) in block.summaries(scan)? {
                    if !summary
                        .is_some_and(|summary| aggregator.add_summary(metric, start, summary))
                    {
                        metrics.push(metric.clone());
                    }
                }
                if metrics.is_empty() {
                    continue;
                } else if metrics.len() == block.shape.names().len() {
                    block.decode(scan)?
                } else {
                    block.decode(&Scan { metrics, ..scan.clone() })?
                }
            }
            chunk => chunk.into_chunk(scan)?,
        };
        aggregator.add_chunk(&chunk);
        effort.add(chunk.bytes());
    }
    Ok(!aggregator.is_over_budget())
}

/// Held values need the times of all metrics. Of a block too short for a lapse, its ends will do.
fn tell_times(
    chunk: &LazyChunk,
    scan: &Scan,
    aggregator: &mut Aggregator,
    effort: &mut Effort,
) -> Result<(), Error> {
    let Some((hold, _)) = aggregator.hold() else { return Ok(()) };
    let ends @ [oldest, newest] = [chunk.oldest(), chunk.newest()];
    match chunk {
        _ if newest - oldest <= hold && ends.iter().all(|end| scan.times.contains(end)) => {
            aggregator.hear(&ends);
        }
        LazyChunk::Decoded(chunk) => aggregator.hear(&chunk.times),
        LazyChunk::Encoded(block) => {
            let mut times = block.times()?;
            effort.add(size_of_val(&times[..]));
            times.retain(|time| scan.times.contains(time));
            aggregator.hear(&times);
        }
    }
    Ok(())
}

fn has_summaries_for(block: &Block, scan: &Scan, aggregator: &mut Aggregator) -> bool {
    block.may_have_summaries()
        && scan.times.contains(&block.oldest)
        && block.newest < scan.times.end.min(aggregator.bucket(block.oldest).end)
}
