//! Reading a segment: an immutable file of pages in row-key order, with an index at its end.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use saltline_log::{Error as FileError, RECORD_OVERHEAD_BYTES, Recovery};
use saltline_sdk::{RowKey, Timestamp};

use super::block::Block;
use super::overlay::Source;
use super::page;
use super::piece::Piece;
use super::segment_index::{Index, TRAILER_BYTES};
use crate::{Error, Order, Scan};

pub(super) struct Segment {
    /// The logs whose points it holds.
    pub(super) logs: RangeInclusive<u64>,
    pub(super) path: PathBuf,
    pub(super) size: u64,
    /// Stays readable after a merge has removed the path.
    file: File,
    pub(super) index: Index,
    damaged: AtomicBool,
}

impl Segment {
    pub(super) fn open(path: &Path, logs: RangeInclusive<u64>) -> Result<Self, Error> {
        let mut segment = Self::without_index(path, logs)?;
        let trailer = segment.size.saturating_sub(TRAILER_BYTES);
        let index = Index::decode_trailer(&segment.read_record(trailer..segment.size)?)?;
        segment.index = Index::decode(&segment.read_record(index..trailer)?)?;
        Ok(segment)
    }

    /// Opens a segment whose index is lost, by reading every page that is intact.
    pub(super) fn salvage(
        path: &Path,
        logs: RangeInclusive<u64>,
    ) -> Result<(Self, Recovery), Error> {
        let mut segment = Self::without_index(path, logs)?;
        let recovery = saltline_log::recover(path, |record| {
            if record.payload.first() == Some(&page::KIND_PAGE) {
                let blocks = page::decode(&Bytes::copy_from_slice(record.payload), None)?;
                blocks.iter().for_each(|block| segment.index.cover(block));
                if let Some(last) = blocks.last() {
                    let end = record.offset + RECORD_OVERHEAD_BYTES + record.payload.len() as u64;
                    segment.index.add_page(record.offset..end, &page::key_of(last)?);
                }
            }
            Ok::<_, Error>(())
        })?;
        // So that it is written again, with an index.
        segment.damaged.store(true, Ordering::Relaxed);
        Ok((segment, recovery))
    }

    fn without_index(path: &Path, logs: RangeInclusive<u64>) -> Result<Self, Error> {
        let file = File::open(path).map_err(FileError::at(path))?;
        let size = file.metadata().map_err(FileError::at(path))?.len();
        Ok(Self {
            logs,
            path: path.to_owned(),
            size,
            file,
            index: Index::default(),
            damaged: AtomicBool::new(false),
        })
    }

    /// The pages that fail their checksum, ascending.
    pub(super) fn damaged_pages(&self) -> Result<Vec<usize>, Error> {
        let check = |page| match self.read_page(page, None) {
            Ok(_) => None,
            Err(Error::Damaged(_)) => Some(Ok(page)),
            Err(error) => Some(Err(error)),
        };
        (0..self.index.len()).filter_map(check).collect()
    }

    /// A view of the segment that leaves out `pages`, which are ascending.
    pub(super) fn without_pages(&self, pages: &[usize]) -> Result<Self, Error> {
        let mut index = self.index.clone();
        pages.iter().rev().for_each(|&page| index.remove_page(page));
        let (logs, path, file) = (self.logs.clone(), self.path.clone(), self.duplicate_file()?);
        Ok(Self { logs, path, size: self.size, file, index, damaged: AtomicBool::new(false) })
    }

    pub(super) fn duplicate_file(&self) -> Result<File, Error> {
        Ok(self.file.try_clone().map_err(FileError::at(&self.path))?)
    }

    /// Whether a read has met a bad checksum, so that the segment is due for repair.
    pub(super) fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    fn read_record(&self, place: Range<u64>) -> Result<Bytes, Error> {
        let damaged = || {
            self.damaged.store(true, Ordering::Relaxed);
            Error::from(FileError::Checksum { path: self.path.clone(), offset: place.start })
        };
        if place.is_empty() || place.end > self.size {
            return Err(damaged());
        }
        let mut record = vec![0; (place.end - place.start) as usize];
        self.file.read_exact_at(&mut record, place.start).map_err(FileError::at(&self.path))?;
        let record = Bytes::from(record);
        Ok(record.slice_ref(saltline_log::check_record(&record, place.start).ok_or_else(damaged)?))
    }

    fn read_page(&self, number: usize, only: Option<&Arc<str>>) -> Result<Vec<Block>, Error> {
        Ok(page::decode(&self.read_record(self.index.place(number))?, only)?)
    }
}

/// The blocks of a segment that a scan touches.
pub(super) struct SegmentSource {
    segment: Arc<Segment>,
    scan: Arc<Scan>,
    pages: Range<usize>,
    blocks: VecDeque<Block>,
}

impl SegmentSource {
    /// `None` if the segment has nothing in the scan's times.
    pub(super) fn new(segment: Arc<Segment>, scan: Arc<Scan>) -> Option<Self> {
        if !segment.index.overlaps(&scan.times) {
            return None;
        }
        let times = Timestamp::from_nanos(scan.times.start)..Timestamp::from_nanos(scan.times.end);
        let pages = segment.index.pages_for(&RowKey::scan_bounds(&scan.device, times).ok()??);
        Some(Self { segment, scan, pages, blocks: VecDeque::new() })
    }
}

impl Source for SegmentSource {
    fn next(&mut self) -> Result<Option<Piece>, Error> {
        let Scan { device, times, order, .. } = &*self.scan;
        let newest_first = *order == Order::Descending;
        loop {
            if let Some(block) =
                if newest_first { self.blocks.pop_front() } else { self.blocks.pop_back() }
            {
                return Ok(Some(Piece::Encoded(block)));
            }
            let Some(page) =
                (if newest_first { self.pages.next() } else { self.pages.next_back() })
            else {
                return Ok(None);
            };
            self.blocks = self.segment.read_page(page, Some(device))?.into();
            self.blocks.retain(|block| block.newest >= times.start && block.oldest < times.end);
        }
    }
}

/// Every block of a segment, in key order.
pub(super) struct SegmentWalk {
    segment: Arc<Segment>,
    pages: Range<usize>,
    /// Empty only at the end.
    blocks: VecDeque<Block>,
}

impl SegmentWalk {
    pub(super) fn new(segment: Arc<Segment>) -> Result<Self, Error> {
        let mut walk = Self { pages: 0..segment.index.len(), segment, blocks: VecDeque::new() };
        walk.next_block()?;
        Ok(walk)
    }

    /// The next block's device, in a form that sorts as its row keys do.
    pub(super) fn device_key(&self) -> Option<(u8, usize, &Arc<str>)> {
        self.blocks
            .front()
            .map(|block| (RowKey::salt(&block.device), block.device.len(), &block.device))
    }

    pub(super) fn next_block(&mut self) -> Result<Option<Block>, Error> {
        let block = self.blocks.pop_front();
        while self.blocks.is_empty()
            && let Some(page) = self.pages.next()
        {
            self.blocks = self.segment.read_page(page, None)?.into();
        }
        Ok(block)
    }

    /// Takes blocks for as long as they belong to `device`.
    pub(super) fn blocks_of<'a>(&'a mut self, device: &'a str) -> impl Source + 'a {
        struct OfDevice<'a>(&'a mut SegmentWalk, &'a str);

        impl Source for OfDevice<'_> {
            fn next(&mut self) -> Result<Option<Piece>, Error> {
                let ours = self.0.blocks.front().is_some_and(|block| *block.device == *self.1);
                Ok(if ours { self.0.next_block()?.map(Piece::Encoded) } else { None })
            }
        }

        OfDevice(self, device)
    }
}
