//! One device's rows of a memtable, as they were at one moment.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::embedded::cursor::{Cursor, LazyChunk};
use crate::model::{ChunkBuilder, Error, Order, Reader, Row, Scan, ShapeTable};

const CHUNK_POINTS_MAX: usize = 4096;
const CHUNK_ROW_BYTES_MAX: usize = 1 << 20;
/// About so many, of ten numbers each.
const ROWS_PER_PAGE: usize = 48;
pub(super) const CACHE_LINE_BYTES: usize = 64;
/// Beyond this, a page is one large row, which a reader may never look into.
const PREFETCHED_BYTES_MAX: usize = 4096;

/// In write order.
#[inline]
pub(super) fn rows_in<'a>(
    mut pages: impl Iterator<Item = &'a [u8]> + Clone,
    shapes: &'a ShapeTable,
) -> impl Iterator<Item = Row<'a>> + Clone {
    let mut reader = Reader(&[]);
    std::iter::from_fn(move || {
        if reader.is_empty() {
            reader = Reader(pages.next()?);
        }
        Row::decode(&mut reader, shapes).ok()
    })
}

#[derive(Clone)]
pub struct SharedRows {
    pub(super) shapes: Arc<ShapeTable>,
    pub(super) pages: Vec<Arc<Vec<u8>>>,
}

struct Place {
    time: i64,
    page: u32,
    bytes: Range<u32>,
}

impl SharedRows {
    /// In write order.
    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        rows_in(self.prefetched_pages(), &self.shapes)
    }

    /// A row's end says where the next begins, so reading alone would wait for each cache line in turn.
    fn prefetched_pages(&self) -> impl Iterator<Item = &[u8]> + Clone {
        self.pages.iter().map(|page| {
            let lines = page[..page.len().min(PREFETCHED_BYTES_MAX)].chunks(CACHE_LINE_BYTES);
            std::hint::black_box(lines.fold(0, |any, line| any | line[0]));
            &page[..]
        })
    }

    /// Turns the rows into columns, a chunk at a time.
    pub fn into_cursor(self, scan: Arc<Scan>) -> impl Cursor {
        let mut places = self.places(&scan.times);
        // Stable, so that rows of one time stay in write order.
        let is_ascending = scan.order == Order::Ascending;
        places.sort_by_key(|place| if is_ascending { place.time } else { -place.time });
        let mut end = 0;
        let next = move || {
            let start = end;
            end += chunk_length(&places[start..]);
            (start < end).then(|| self.chunk(&mut places[start..end], &scan))
        };
        std::iter::from_fn(next).filter_map(Result::transpose)
    }

    fn places(&self, times: &Range<i64>) -> Vec<Place> {
        let mut places = Vec::with_capacity(ROWS_PER_PAGE * (self.pages.len() - 1));
        for (bytes, page) in self.prefetched_pages().zip(0..) {
            let (mut reader, mut start) = (Reader(bytes), 0);
            while let Ok(Row { time, .. }) = Row::decode(&mut reader, &self.shapes) {
                let end = (bytes.len() - reader.0.len()) as u32;
                if times.contains(&time) {
                    places.push(Place { time, page, bytes: start..end });
                }
                start = end;
            }
        }
        places
    }

    fn chunk(&self, places: &mut [Place], scan: &Scan) -> Result<Option<LazyChunk>, Error> {
        if scan.order == Order::Descending {
            places.sort_by_key(|place| place.time);
        }
        let mut builder = ChunkBuilder::with_capacity(places.len());
        // By the shape's address, since a device whose readings come and go changes shape all the time.
        let mut columns_of = HashMap::default();
        let (mut last_shape, mut columns) = (None, &[][..]);
        for &mut Place { page, ref bytes, .. } in places {
            let bytes = &self.pages[page as usize][bytes.start as usize..];
            let row = Row::decode(&mut Reader(bytes), &self.shapes)?;
            let shape = Arc::as_ptr(row.shape);
            if last_shape.replace(shape) != Some(shape) {
                columns = columns_of.entry(shape).or_insert_with(|| {
                    let column = |name: &Arc<str>| scan.wants(name).then(|| builder.column(name));
                    let mut columns = Vec::from_iter(row.shape.names().iter().map(column));
                    // Cells after the last one that is wanted need not be read.
                    while columns.pop_if(|column| column.is_none()).is_some() {}
                    columns
                });
            }
            builder.set_row(row, columns);
        }
        Ok(LazyChunk::from_chunk(builder.finish()))
    }
}

/// A chunk never ends between two rows of one time.
fn chunk_length(places: &[Place]) -> usize {
    let (mut length, mut bytes) = (0, 0);
    while length < places.len()
        && ((length < CHUNK_POINTS_MAX && bytes < CHUNK_ROW_BYTES_MAX)
            || places[length].time == places[length - 1].time)
    {
        bytes += places[length].bytes.len();
        length += 1;
    }
    length
}
