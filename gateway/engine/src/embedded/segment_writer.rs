//! Writing a segment: cutting each device's points into blocks, and blocks into pages.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use super::block::{self, Block};
use super::folder::{Draft, Folder};
use super::page::{self, PageBuilder};
use super::piece::Piece;
use super::segment::Segment;
use super::segment_index::Index;
use crate::{Cell, Chunk, Error, Scan};

const PAGE_BYTES: usize = 16 << 10;
const HOUR_NANOS: i64 = 3_600_000_000_000;
/// An hour with this many points gets blocks of its own, so that an hourly aggregate needs no other.
const BUSY_HOUR_POINTS: usize = 1024;
/// A merge copies a block of this many points as it is: a longer one would hardly be smaller.
const FULL_BLOCK_POINTS: usize = 3000;
/// Bounds the memory that decoding one block takes.
const BLOCK_WEIGHT_MAX: usize = 16 << 20;

pub(super) struct SegmentBuilder {
    file: Draft,
    path: PathBuf,
    logs: RangeInclusive<u64>,
    page: PageBuilder,
    index: Index,
}

impl SegmentBuilder {
    pub(super) fn create(folder: &Folder, logs: RangeInclusive<u64>) -> Result<Self, Error> {
        let path = folder.segment(&logs);
        Ok(Self {
            file: Draft::create(path.clone())?,
            path,
            logs,
            page: PageBuilder::default(),
            index: Index::default(),
        })
    }

    /// Adds the device of `scan`, whose pieces come newest first. Devices come in row-key order.
    pub(super) fn add_device(
        &mut self,
        scan: &Scan,
        mut next_piece: impl FnMut() -> Result<Option<Piece>, Error>,
    ) -> Result<(), Error> {
        let mut pending = Pending::default();
        while let Some(piece) = next_piece()? {
            match piece {
                Piece::Encoded(block) if block.points >= FULL_BLOCK_POINTS => {
                    self.add_points(scan, pending.take(), 0)?;
                    self.add_block(block)?;
                }
                piece => pending.push(piece.into_chunk(scan)?),
            }
            if pending.weight > BLOCK_WEIGHT_MAX {
                self.add_points(scan, pending.take(), 0)?;
            } else if pending.points > 2 * block::POINTS_MAX {
                // The oldest points wait for the next piece, which may fill their block.
                let rest = self.add_points(scan, pending.take(), block::POINTS_MAX)?;
                pending.push(rest);
            }
        }
        self.add_points(scan, pending.take(), 0).map(drop)
    }

    /// Writes blocks from the newest end until no more than `leave` points are left, and returns those.
    fn add_points(&mut self, scan: &Scan, mut points: Chunk, leave: usize) -> Result<Chunk, Error> {
        while points.len() > leave {
            let newest = points.split_off(newest_block_start(&points.times));
            self.add_block(Block::encode(scan.device.clone(), &newest)?)?;
        }
        Ok(points)
    }

    /// Adds a device whose points make one small block.
    pub(super) fn add_small_device(&mut self, id: &Arc<str>, points: &Chunk) -> Result<(), Error> {
        self.add_block(Block::encode(id.clone(), points)?)
    }

    fn add_block(&mut self, block: Block) -> Result<(), Error> {
        self.index.cover(&block);
        self.page.push(block);
        if self.page.bytes() >= PAGE_BYTES { self.finish_page() } else { Ok(()) }
    }

    fn finish_page(&mut self) -> Result<(), Error> {
        let page = std::mem::take(&mut self.page);
        if let Some(last) = page.last() {
            let start = self.file.append(|out| page.encode(out))?;
            self.index.add_page(start..self.file.size(), &page::key_of(last)?);
        }
        Ok(())
    }

    pub(super) fn publish(mut self) -> Result<Segment, Error> {
        self.finish_page()?;
        let index_offset = self.file.append(|out| self.index.encode(out))?;
        self.file.append(|out| Index::encode_trailer(index_offset, out))?;
        self.file.publish()?;
        Segment::open(&self.path, self.logs)
    }
}

/// Decoded points that have no block yet, newest first.
#[derive(Default)]
struct Pending {
    chunks: Vec<Chunk>,
    points: usize,
    /// Roughly their bytes in memory.
    weight: usize,
}

impl Pending {
    fn push(&mut self, chunk: Chunk) {
        let texts: usize = chunk.columns.iter().map(|column| column.values.text_bytes()).sum();
        self.weight += chunk.value_count() * size_of::<Cell>() + texts;
        self.points += chunk.len();
        self.chunks.push(chunk);
    }

    fn take(&mut self) -> Chunk {
        let mut joined = Chunk::default();
        std::mem::take(self).chunks.into_iter().rev().for_each(|newer| joined.overlay(newer));
        joined
    }
}

/// Where the newest block of `times` starts: a busy hour stands alone, and quiet hours share a block.
fn newest_block_start(times: &[i64]) -> usize {
    let floor = times.len().saturating_sub(block::POINTS_MAX);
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
