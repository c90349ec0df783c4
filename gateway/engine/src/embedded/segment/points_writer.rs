//! Writing points: cutting each device's into blocks, and blocks into pages.

use std::sync::Arc;

use super::run::Run;
use super::writer::{PAGE_BYTES, RunWriter};
use crate::embedded::codec::{
    BLOCK_POINTS_MAX, BLOCK_WEIGHT_MAX, Block, PageBuilder, row_key, row_weights, weight,
};
use crate::embedded::cursor::{Cursor, LazyChunk};
use crate::model::{Chunk, Error, Scan};

const HOUR_NANOS: i64 = 3_600_000_000_000;
/// An hour with this many points gets blocks of its own, so that an hourly aggregate needs no other.
const BUSY_HOUR_POINTS: usize = 1024;
/// A merge copies a block of this many points or this weight as it is: a longer one would hardly be smaller.
const FULL_BLOCK_POINTS: usize = 3000;
const FULL_BLOCK_WEIGHT: usize = BLOCK_WEIGHT_MAX / 2;

pub struct PointsWriter {
    run: RunWriter,
    page: PageBuilder,
    first_key: Vec<u8>,
    last_device: Option<Arc<str>>,
    bytes_max: u64,
}

impl PointsWriter {
    /// It takes nothing more once it has closed segments of `bytes_max`.
    pub fn new(run: RunWriter, bytes_max: u64) -> Self {
        Self {
            run,
            page: PageBuilder::default(),
            first_key: Vec::new(),
            last_device: None,
            bytes_max,
        }
    }

    pub fn is_full(&self) -> bool {
        self.run.closed_bytes() >= self.bytes_max
    }

    /// Adds the device of `scan`, whose chunks come newest first. Devices come in row-key order.
    pub fn add_device(&mut self, scan: &Scan, mut cursor: impl Cursor) -> Result<(), Error> {
        let mut pending = Pending::default();
        while !self.is_full()
            && let Some(chunk) = cursor.next()
        {
            match chunk? {
                LazyChunk::Encoded(block) if is_full(&block)? => {
                    self.add_points(scan, pending.take(), false)?;
                    self.add_block(block)?;
                }
                chunk => pending.push(chunk.into_chunk(scan)?),
            }
            if pending.points > 2 * BLOCK_POINTS_MAX || pending.weight > 2 * BLOCK_WEIGHT_MAX {
                // The oldest points wait for the next chunk, which may fill their block.
                let rest = self.add_points(scan, pending.take(), true)?;
                pending.push(rest);
            }
        }
        self.add_points(scan, pending.take(), false).map(drop)
    }

    /// Writes blocks from the newest end. With `keep_last`, returns what one block can hold rather than write it.
    fn add_points(
        &mut self,
        scan: &Scan,
        mut points: Chunk,
        keep_last: bool,
    ) -> Result<Chunk, Error> {
        let weights = (weight(&points) > BLOCK_WEIGHT_MAX).then(|| row_weights(&points));
        while !points.is_empty() {
            let light = weights.as_ref().map_or(0, |weights| light_start(&weights[..points.len()]));
            let floor = light.max(points.len().saturating_sub(BLOCK_POINTS_MAX));
            if keep_last && floor == 0 {
                break;
            }
            let newest = points.split_off(newest_block_start(&points.times, floor));
            self.add_block(Block::encode(scan.device.clone(), &newest)?)?;
        }
        Ok(points)
    }

    /// Blocks come in key order.
    pub fn add_block(&mut self, block: Block) -> Result<(), Error> {
        let before = self.page.bytes();
        if before == 0 {
            self.first_key = row_key(&block.device, block.newest)?;
        }
        let previous = self.page.last().map(|last| &last.device).or(self.last_device.as_ref());
        self.run.cover(block.oldest..=block.newest, previous != Some(&block.device));
        self.page.push(block);
        if let Some(block) = self.page.last() {
            self.run.sampler.add(block, (self.page.bytes() - before) as u64)?;
        }
        if self.page.bytes() >= PAGE_BYTES { self.finish_page() } else { Ok(()) }
    }

    fn finish_page(&mut self) -> Result<(), Error> {
        let page = std::mem::take(&mut self.page);
        let Some(last) = page.last() else { return Ok(()) };
        self.last_device = Some(last.device.clone());
        let last_key = row_key(&last.device, last.oldest)?;
        self.run.add_page(&self.first_key..=&last_key, |out| page.encode(out))
    }

    /// Also tells whether the run has all that was added. If not, it has all up to its last key.
    pub fn finish(mut self) -> Result<(Run, bool), Error> {
        if self.is_full() {
            return Ok((self.run.finish_closed()?, false));
        }
        self.finish_page()?;
        Ok((self.run.finish()?, true))
    }
}

/// Formats 1 to 3 have blocks that are far too heavy, and those are cut up.
fn is_full(block: &Block) -> Result<bool, Error> {
    let weight = block.weight()?;
    let is_long = block.points >= FULL_BLOCK_POINTS || weight >= FULL_BLOCK_WEIGHT;
    Ok(is_long && (weight <= 2 * BLOCK_WEIGHT_MAX || block.points == 1))
}

/// Decoded points that have no block yet, newest first.
#[derive(Default)]
struct Pending {
    chunks: Vec<Chunk>,
    points: usize,
    weight: usize,
}

impl Pending {
    fn push(&mut self, chunk: Chunk) {
        self.weight += weight(&chunk);
        self.points += chunk.len();
        self.chunks.push(chunk);
    }

    fn take(&mut self) -> Chunk {
        let mut joined = Chunk::default();
        std::mem::take(self).chunks.into_iter().rev().for_each(|newer| joined.merge(newer));
        joined
    }
}

/// The first of the newest points that one block can bear, and at least the last.
fn light_start(weights: &[usize]) -> usize {
    let mut total = 0;
    let too_heavy = weights.iter().rposition(|weight| {
        total += weight;
        total > BLOCK_WEIGHT_MAX
    });
    too_heavy.map_or(0, |point| (point + 1).min(weights.len() - 1))
}

/// Where the newest block of `times` starts, not below `floor`: a busy hour stands alone, and quiet hours share a block.
fn newest_block_start(times: &[i64], floor: usize) -> usize {
    let mut start = times.len();
    while start > floor {
        let hour = times[start - 1] / HOUR_NANOS * HOUR_NANOS;
        let hour_start = times[..start].partition_point(|&time| time < hour);
        if start - hour_start >= BUSY_HOUR_POINTS {
            return if start == times.len() { hour_start.max(floor) } else { start };
        }
        start = hour_start;
    }
    floor
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Cell, ChunkBuilder};

    /// Otherwise every merge would decode all the texts before it again.
    #[test]
    fn a_block_of_a_few_large_texts_is_full_and_one_of_far_too_many_is_cut() {
        for (texts, is_copied) in [(4, false), (15, true), (250, false)] {
            let mut chunk = ChunkBuilder::default();
            let column = chunk.column(&"note".into());
            let text = "all is well ".repeat((64 << 10) / 12);
            (0..texts).for_each(|time| chunk.set(time, column, Cell::Text(&text)));
            let block = Block::encode("a".into(), &chunk.finish()).unwrap();
            assert_eq!(is_full(&block).unwrap(), is_copied, "{texts}");
        }
    }
}
