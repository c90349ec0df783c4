//! A segment's index: where each page is, and its last key.

use std::ops::{Range, RangeInclusive};

use saltline_log::RECORD_OVERHEAD_BYTES;

use crate::model::{Malformed, Put, Reader};

/// Of formats 1 to 3, which have no quantiles.
const KIND_OLD_INDEX: u8 = 2;
const KIND_TRAILER: u8 = 3;
const KIND_INDEX: u8 = 4;
/// The segment's last record, which says where the index starts.
pub const TRAILER_BYTES: u64 = RECORD_OVERHEAD_BYTES + 9;

#[derive(Clone)]
pub struct Index {
    oldest: i64,
    newest: i64,
    pub quantiles: Vec<i64>,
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
        let (quantiles, pages, keys) = Default::default();
        Self { oldest: i64::MAX, newest: 0, quantiles, pages, keys }
    }
}

impl Index {
    /// Widens the segment's span of time.
    #[inline]
    pub fn cover(&mut self, times: RangeInclusive<i64>) {
        self.oldest = self.oldest.min(*times.start());
        self.newest = self.newest.max(*times.end());
    }

    pub fn add_page(&mut self, place: Range<u64>, last_key: &[u8]) {
        let start = self.keys.len() as u32;
        self.keys.extend_from_slice(last_key);
        self.pages.push(PageEntry { place, last_key: start..self.keys.len() as u32 });
    }

    pub fn len(&self) -> usize {
        self.pages.len()
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        512 + self.pages.len() * size_of::<PageEntry>() + self.keys.len()
    }

    pub fn place(&self, page: usize) -> Range<u64> {
        self.pages[page].place.clone()
    }

    /// A page's last key.
    pub fn key(&self, page: usize) -> &[u8] {
        self.last_key(&self.pages[page])
    }

    pub fn last(&self) -> Option<(Range<u64>, &[u8])> {
        self.pages.last().map(|page| (page.place.clone(), self.last_key(page)))
    }

    /// Leaves out `pages`, which ascend.
    pub fn remove_pages(&mut self, pages: &[usize]) {
        let mut numbers = 0..;
        self.pages.retain(|_| numbers.next().is_some_and(|at| pages.binary_search(&at).is_err()));
    }

    /// The times that the segment's points lie in.
    pub fn span(&self) -> Range<i64> {
        self.oldest..self.newest.saturating_add(1)
    }

    /// The first page whose last key is not below `key`, which is where that would be.
    pub fn page_of(&self, key: &[u8]) -> usize {
        self.pages.partition_point(|page| self.last_key(page) < key)
    }

    pub fn pages_for(&self, keys: &RangeInclusive<Vec<u8>>) -> Range<usize> {
        self.page_of(keys.start())..(self.page_of(keys.end()) + 1).min(self.pages.len())
    }

    fn last_key(&self, page: &PageEntry) -> &[u8] {
        &self.keys[page.last_key.start as usize..page.last_key.end as usize]
    }

    /// Pages lie end to end, so their sizes give their places.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.push(KIND_INDEX);
        out.put_signed(self.oldest);
        out.put_signed(self.newest);
        out.put_varint(self.quantiles.len() as u64);
        self.quantiles.iter().fold(self.oldest, |before, &time| {
            out.put_signed(time.wrapping_sub(before));
            time
        });
        for page in &self.pages {
            out.put_varint(page.place.end - page.place.start);
            out.put_sized(self.last_key(page));
        }
    }

    pub fn decode(record: &[u8]) -> Result<Self, Malformed> {
        let mut reader = Reader(record);
        let kind = reader.byte()?;
        let mut index =
            Self { oldest: reader.signed()?, newest: reader.signed()?, ..Self::default() };
        let quantiles = match kind {
            KIND_INDEX => reader.count()?,
            KIND_OLD_INDEX => 0,
            _ => return Err(Malformed),
        };
        for _ in 0..quantiles {
            let before = *index.quantiles.last().unwrap_or(&index.oldest);
            index.quantiles.push(before.wrapping_add(reader.signed()?));
        }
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

    pub fn encode_trailer(index_offset: u64, out: &mut Vec<u8>) {
        out.push(KIND_TRAILER);
        out.extend(index_offset.to_le_bytes());
    }

    pub fn decode_trailer(record: &[u8]) -> Result<u64, Malformed> {
        let mut reader = Reader(record.strip_prefix(&[KIND_TRAILER]).ok_or(Malformed)?);
        reader.array().map(u64::from_le_bytes)
    }
}
