//! Finding out what is left of a damaged segment of points, and what is not.

use std::fs;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::Arc;

use bytes::Bytes;
use saltline_log::{Error as FileError, HEADER_BYTES, RECORD_OVERHEAD_BYTES, Record};
use saltline_sdk::RowKey;

use super::index::Index;
use super::reader::{Extent, Segment, SegmentFiles, is_read_error};
use crate::embedded::codec::{Page, row_key};
use crate::embedded::folder::{Contents, SegmentName};
use crate::model::{Error, Scan};

/// Above every row key.
const LAST_KEY: &[u8] = &[u8::MAX];

pub struct Salvaged {
    /// Reads as the original, without its holes.
    pub segment: Segment,
    pub holes: Vec<Hole>,
}

/// A stretch of lost pages, known by the keys around it: its own bytes are not to be trusted.
pub struct Hole {
    pub offset: u64,
    pub times: Range<i64>,
    keys: (Bound<Vec<u8>>, Bound<Vec<u8>>),
}

impl Hole {
    /// The times at which it may have held points of a device.
    pub fn times_of(&self, id: &str) -> Option<Range<i64>> {
        let time_at = |bound: &Bound<Vec<u8>>| {
            let (Bound::Included(key) | Bound::Excluded(key)) = bound else { return None };
            let key = RowKey::decode(key).ok().filter(|key| key.device_id() == id)?;
            Some((key.time().as_nanos(), matches!(bound, Bound::Included(_))))
        };
        // Keys go from newest to oldest.
        let end = time_at(&self.keys.0).map(|(time, is_in)| time + i64::from(is_in));
        let start = time_at(&self.keys.1).map(|(time, is_in)| time + i64::from(!is_in));
        let times = start.unwrap_or(self.times.start)..end.unwrap_or(self.times.end);
        self.keys.contains(Scan::new(id, times.clone()).row_keys()?.start()).then_some(times)
    }
}

impl Segment {
    /// One that no manifest lists, and so has only itself to say what it holds.
    pub fn unlisted(files: &Arc<SegmentFiles>, name: &SegmentName) -> Result<Self, Error> {
        let path = files.folder.segment(Contents::Points, name);
        let bytes = fs::metadata(&path).map_err(FileError::at(&path))?.len();
        let unknown =
            Extent { bytes, keys: vec![]..=LAST_KEY.into(), times: 0..i64::MAX, devices: 0 };
        let mut segment = Self::new(files, Contents::Points, name, unknown);
        let Some(index) = unless_damaged(segment.index())? else { return Ok(segment) };
        segment.extent.times = index.span();
        let Some((_, last)) = index.last() else {
            // Formats 1 to 3 wrote a segment even for a checkpoint without points.
            segment.extent.times = 0..0;
            return Ok(segment);
        };
        let first = unless_damaged(segment.read_page(index.place(0)))?;
        let first = first.map(|page| first_key(&page)).transpose()?.unwrap_or_default();
        segment.extent.keys = first..=last.to_vec();
        Ok(segment)
    }

    /// False for most devices that it has no points of, and cheaply.
    pub fn may_hold(&self, id: &str) -> bool {
        let (first, last) = (self.extent.keys.start(), self.extent.keys.end());
        let salt = Some(&RowKey::salt(id));
        first.first() <= salt && salt <= last.first()
    }

    /// `None` if nothing is damaged that was not known to be.
    pub fn salvage(&self) -> Result<Option<Salvaged>, Error> {
        if !self.is_salvaged() && unless_damaged(self.check())?.is_some() {
            return Ok(None);
        }
        let Some(file) = unless_damaged(self.open())? else {
            let is_known = self.salvaged_index.as_ref().is_some_and(|index| index.len() == 0);
            let all = self.hole(0, None, Bound::Included(self.extent.keys.end().clone()));
            return Ok((!is_known).then(|| self.with(Index::default(), vec![all])));
        };
        let Some(index) = unless_damaged(self.index())? else { return self.search().map(Some) };
        let mut lost = Vec::new();
        for page in 0..index.len() {
            if unless_damaged(self.read_record(&file, index.place(page)))?.is_none() {
                lost.push(page);
            }
        }
        if lost.is_empty() && self.is_salvaged() {
            return Ok(None);
        }
        let hole = |pages: &[usize]| {
            let after = pages[0].checked_sub(1).map(|page| index.key(page));
            let last = index.key(pages[pages.len() - 1]).to_vec();
            self.hole(index.place(pages[0]).start, after, Bound::Included(last))
        };
        let holes = lost.chunk_by(|page, next| page + 1 == *next).map(hole).collect();
        let mut intact = Index::clone(&index);
        intact.remove_pages(&lost);
        Ok(Some(self.with(intact, holes)))
    }

    /// Without an index, goes through the file for the pages that are intact.
    fn search(&self) -> Result<Salvaged, Error> {
        let (mut index, mut holes, mut pages_end) = (Index::default(), Vec::new(), None);
        let end_of = |index: &Index| index.last().map_or(HEADER_BYTES, |(place, _)| place.end);
        let hole_after = |index: &Index, until| {
            self.hole(end_of(index), index.last().map(|(_, key)| key), until)
        };
        let mut visit = |record: Record<'_>| {
            if !Page::is_one(record.payload) {
                // The index comes right after the pages, and the trailer says where that is.
                pages_end = Index::decode_trailer(record.payload).ok().or(Some(record.offset));
                return Ok(());
            }
            let page = Page::decode(Bytes::copy_from_slice(record.payload))?;
            if record.offset > end_of(&index) {
                holes.push(hole_after(&index, Bound::Excluded(first_key(&page)?)));
            }
            let end = record.offset + RECORD_OVERHEAD_BYTES + record.payload.len() as u64;
            if let Some(last) = page.blocks()?.last() {
                index.add_page(record.offset..end, &row_key(&last.device, last.oldest)?);
            }
            Ok::<_, Error>(())
        };
        let mut visited = Ok(());
        let searched = saltline_log::recover(self.path(), |record| {
            if visited.is_ok() {
                visited = visit(record);
            }
            Ok(())
        });
        visited?;
        match searched {
            // What lies past the read error is one hole.
            Err(FileError::Io { cause, .. }) if is_read_error(&cause) && self.is_unreadable() => {}
            searched => drop(searched?),
        }
        let last = self.extent.keys.end();
        if pages_end != Some(end_of(&index)) && index.last().is_none_or(|(_, key)| key != last) {
            holes.push(hole_after(&index, Bound::Included(last.clone())));
        }
        Ok(self.with(index, holes))
    }

    fn hole(&self, offset: u64, after: Option<&[u8]>, until: Bound<Vec<u8>>) -> Hole {
        let first = || Bound::Included(self.extent.keys.start().clone());
        let from = after.map_or_else(first, |key| Bound::Excluded(key.to_vec()));
        Hole { offset, times: self.extent.times.clone(), keys: (from, until) }
    }

    fn with(&self, index: Index, holes: Vec<Hole>) -> Salvaged {
        Salvaged { segment: Self { salvaged_index: Some(index.into()), ..self.clone() }, holes }
    }
}

/// That of its newest point.
fn first_key(page: &Page) -> Result<Vec<u8>, Error> {
    let first = page.blocks()?.first().map(|block| row_key(&block.device, block.newest));
    Ok(first.transpose()?.unwrap_or_default())
}

fn unless_damaged<T>(outcome: Result<T, Error>) -> Result<Option<T>, Error> {
    match outcome {
        Err(Error::Damaged(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
