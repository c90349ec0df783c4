//! A segment's index: where each page is, and the key of its last block. It stays in memory.

use std::ops::{Range, RangeInclusive};

use saltline_log::RECORD_OVERHEAD_BYTES;

use super::block::Block;
use crate::encoding::{Malformed, Put, Reader};

const KIND_INDEX: u8 = 2;
const KIND_TRAILER: u8 = 3;
/// The segment's last record, which says where the index starts.
pub(super) const TRAILER_BYTES: u64 = RECORD_OVERHEAD_BYTES + 9;

#[derive(Clone)]
pub(super) struct Index {
    oldest: i64,
    newest: i64,
    pages: Vec<PageEntry>,
    keys: Vec<u8>,
}

#[derive(Clone)]
struct PageEntry {
    place: Range<u64>,
    last_key: Range<u32>,
}

impl Default for Index {
    fn default() -> Self {
        Self { oldest: i64::MAX, newest: 0, pages: Vec::new(), keys: Vec::new() }
    }
}

impl Index {
    /// Widens the segment's span of time to take in `block`.
    pub(super) fn cover(&mut self, block: &Block) {
        self.oldest = self.oldest.min(block.oldest);
        self.newest = self.newest.max(block.newest);
    }

    pub(super) fn add_page(&mut self, place: Range<u64>, last_key: &[u8]) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(last_key);
        self.pages.push(PageEntry { place, last_key: start..self.keys.len() as u32 });
    }

    pub(super) fn len(&self) -> usize {
        self.pages.len()
    }

    pub(super) fn place(&self, page: usize) -> Range<u64> {
        self.pages[page].place.clone()
    }

    /// The key of a page's last block.
    pub(super) fn key(&self, page: usize) -> &[u8] {
        self.last_key(&self.pages[page])
    }

    pub(super) fn remove_page(&mut self, page: usize) {
        self.pages.remove(page);
    }

    /// The times that the segment's points lie in.
    pub(super) fn span(&self) -> Range<i64> {
        self.oldest..self.newest.saturating_add(1)
    }

    pub(super) fn overlaps(&self, times: &Range<i64>) -> bool {
        self.newest >= times.start && self.oldest < times.end
    }

    /// The pages that hold the points of `keys`. A point is in the first block whose key is not below its own.
    pub(super) fn pages_for(&self, keys: &RangeInclusive<Vec<u8>>) -> Range<usize> {
        let page_of = |key: &[u8]| self.pages.partition_point(|page| self.last_key(page) < key);
        page_of(keys.start())..(page_of(keys.end()) + 1).min(self.pages.len())
    }

    fn last_key(&self, page: &PageEntry) -> &[u8] {
        &self.keys[page.last_key.start as usize..page.last_key.end as usize]
    }

    /// Pages lie end to end, so their sizes give their places.
    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        out.push(KIND_INDEX);
        out.put_signed(self.oldest);
        out.put_signed(self.newest);
        for page in &self.pages {
            out.put_varint(page.place.end - page.place.start);
            out.put_sized(self.last_key(page));
        }
    }

    pub(super) fn decode(record: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(record.strip_prefix(&[KIND_INDEX]).ok_or(Malformed)?);
        let mut index =
            Self { oldest: reader.signed()?, newest: reader.signed()?, ..Self::default() };
        let mut start = saltline_log::HEADER_BYTES;
        while !reader.is_empty() {
            let end = start.checked_add(reader.varint()?).ok_or(Malformed)?;
            index.add_page(start..end, reader.sized()?);
            start = end;
        }
        index.pages.shrink_to_fit();
        index.keys.shrink_to_fit();
        Ok(index)
    }

    pub(super) fn encode_trailer(index_offset: u64, out: &mut Vec<u8>) {
        out.push(KIND_TRAILER);
        out.extend(index_offset.to_le_bytes());
    }

    pub(super) fn decode_trailer(record: &[u8]) -> Result<u64, Malformed> {
        Reader(record.strip_prefix(&[KIND_TRAILER]).ok_or(Malformed)?)
            .array()
            .map(u64::from_le_bytes)
    }
}
