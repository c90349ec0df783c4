//! A run: segments in key order that do not overlap, as one checkpoint or merge wrote them.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use itertools::{Either, Itertools};

use super::reader::Segment;
use crate::embedded::codec::Block;
use crate::embedded::cursor::{Cursor, LazyChunk, Source, covers, hiding};
use crate::model::{Error, Order, Scan};

#[derive(Clone)]
pub struct Run {
    /// The logs whose changes it holds.
    pub logs: RangeInclusive<u64>,
    /// A merge is still writing it, from the runs before it whose logs it covers.
    pub is_partial: bool,
    segments: Arc<[Arc<Segment>]>,
    times: Range<i64>,
    bytes: u64,
}

impl Run {
    pub fn new(logs: RangeInclusive<u64>, segments: Vec<Arc<Segment>>) -> Self {
        let times = span(segments.iter());
        let bytes = segments.iter().map(|segment| segment.extent.bytes).sum();
        Self { logs, is_partial: false, segments: segments.into(), times, bytes }
    }

    /// The same run with other segments.
    pub fn with(&self, segments: impl IntoIterator<Item = Arc<Segment>>) -> Self {
        let segments = segments.into_iter().collect();
        Self { is_partial: self.is_partial, ..Self::new(self.logs.clone(), segments) }
    }

    /// Puts `new` in the place of `old`, if it has that.
    pub fn replace(&mut self, old: &Segment, new: &[Arc<Segment>]) {
        if let Some(at) = self.segments.iter().position(|segment| segment.is(old)) {
            *self = self.with([&self.segments[..at], new, &self.segments[at + 1..]].concat());
        }
    }

    pub fn segments(&self) -> &[Arc<Segment>] {
        &self.segments
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn devices(&self) -> u64 {
        self.segments.iter().map(|segment| segment.extent.devices).sum()
    }

    pub fn overlaps(&self, times: &Range<i64>) -> bool {
        self.times.start < times.end && times.start < self.times.end
    }

    /// Its segments from the one that would hold `key` on.
    pub fn segments_from(&self, key: &[u8]) -> &[Arc<Segment>] {
        let is_before = |segment: &Arc<Segment>| segment.extent.keys.end()[..] < *key;
        &self.segments[self.segments.partition_point(is_before)..]
    }

    /// The segments that may hold points within `keys` and `times`.
    pub fn segments_for<'a>(
        &'a self,
        keys: &'a RangeInclusive<Vec<u8>>,
        times: &'a Range<i64>,
    ) -> impl Iterator<Item = &'a Arc<Segment>> {
        let from = self.segments_from(keys.start()).iter();
        from.take_while(|segment| segment.extent.keys.start() <= keys.end())
            .filter(|segment| segment.overlaps(times))
    }

    /// What it has of `scan`, whose row keys are `keys`, besides the `hidden` times.
    pub fn source(
        &self,
        scan: &Arc<Scan>,
        keys: &Arc<RangeInclusive<Vec<u8>>>,
        hidden: Vec<Range<i64>>,
    ) -> Option<Source<'static>> {
        let shows_any = |segment: &&Arc<Segment>| {
            let Range { start, end } = segment.extent.times;
            !covers(&hidden, &(start.max(scan.times.start)..end.min(scan.times.end)))
        };
        let mut segments =
            self.segments_for(keys, &scan.times).filter(shows_any).cloned().collect_vec();
        if scan.order == Order::Ascending {
            segments.reverse();
        }
        let times = Some(span(segments.iter())).filter(|times| !times.is_empty())?;
        let (each, keys) = (scan.clone(), keys.clone());
        let cursor = segments.into_iter().flat_map(move |one| one.cursor(each.clone(), &keys));
        Some(Source { times, cursor: hiding(cursor, hidden, scan) })
    }

    /// In key order, starting with the page that would hold `key`.
    pub fn blocks_from<'a>(&'a self, key: &'a [u8]) -> impl Iterator<Item = Result<Block, Error>> {
        self.segments_from(key).iter().flat_map(move |segment| segment.blocks_from(key))
    }
}

impl Segment {
    /// The blocks that `scan` touches, whose row keys are `keys`.
    pub fn cursor(
        self: Arc<Self>,
        scan: Arc<Scan>,
        keys: &RangeInclusive<Vec<u8>>,
    ) -> impl Cursor + use<> {
        let index = match self.index() {
            Ok(index) => index,
            Err(error) => return Either::Left(std::iter::once(Err(error))),
        };
        let (mut pages, newest_first) = (index.pages_for(keys), scan.order == Order::Descending);
        let next_page = move || if newest_first { pages.next() } else { pages.next_back() };
        let read = move |page| {
            let mut blocks = self.page(index.place(page))?.blocks_of(&scan.device, &scan.times)?;
            if !newest_first {
                blocks.reverse();
            }
            Ok(blocks.into_iter().map(LazyChunk::Encoded))
        };
        Either::Right(std::iter::from_fn(next_page).map(read).flatten_ok())
    }

    /// In key order, starting with the page that would hold `key`.
    pub fn blocks_from(&self, key: &[u8]) -> impl Iterator<Item = Result<Block, Error>> + use<'_> {
        let places = self
            .index()
            .map(|index| (index.page_of(key)..index.len()).map(move |page| index.place(page)));
        let read = |place: Result<_, Error>| Ok(self.read_page(place?)?.blocks()?);
        std::iter::once(places).flatten_ok().map(read).flatten_ok()
    }
}

/// The times that all of `segments` lie in.
fn span<'a>(segments: impl Iterator<Item = &'a Arc<Segment>>) -> Range<i64> {
    let times = segments.map(|segment| segment.extent.times.clone());
    times.reduce(|all, one| all.start.min(one.start)..all.end.max(one.end)).unwrap_or(0..0)
}
