//! Recent points. Each device's rows are appended as they come, and sorted only when read.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::devices::DeviceNumber;
use super::overlay::Source;
use super::piece::Piece;
use crate::encoding::Reader;
use crate::shape::ShapeTable;
use crate::{ChunkBuilder, Error, Order, Row, Scan};

/// The most bytes that a row takes besides its cells.
const ROW_HEADER_BYTES_MAX: usize = 16;
/// A busy device's rows are in pages of this size. One growing buffer would be copied again and
/// again, and leave the allocator with free memory in every size that it had passed through.
const PAGE_BYTES: usize = 2048;
const CHUNK_POINTS_MAX: usize = 4096;
const CHUNK_BYTES_MAX: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Memtable {
    /// Shared with readers, and copied if it changes while one has it.
    shapes: Arc<ShapeTable>,
    /// Each device's last page.
    open: Vec<Vec<u8>>,
    /// The pages before it, for the devices that have any.
    full: HashMap<DeviceNumber, FullPages>,
    row_bytes: usize,
    largest_device_bytes: usize,
}

#[derive(Default)]
struct FullPages {
    pages: Vec<Vec<u8>>,
    bytes: usize,
}

impl Memtable {
    #[inline]
    pub(super) fn push(&mut self, device: DeviceNumber, row: Row<'_>) {
        let shape = self
            .shapes
            .find(row.shape)
            .unwrap_or_else(|| Arc::make_mut(&mut self.shapes).number(row.shape));
        if device >= self.open.len() {
            self.open.resize_with(device + 1, Vec::new);
        }
        let needed = ROW_HEADER_BYTES_MAX + row.cells.len();
        if self.open[device].capacity() - self.open[device].len() < needed {
            self.make_room(device, needed);
        }
        row.encode(shape, &mut self.open[device]);
    }

    fn make_room(&mut self, device: DeviceNumber, needed: usize) {
        let page = &mut self.open[device];
        let whole_rows = (PAGE_BYTES / needed).max(1) * needed;
        if page.is_empty() || page.len() + needed <= whole_rows {
            // A fleet's pages all grow at the same moment, and doubling would overshoot the budget.
            let before = page.capacity();
            page.reserve_exact(needed + (page.len() / 4).max(page.len().min(needed)));
            self.row_bytes += page.capacity() - before;
        } else {
            let full = self.full.entry(device).or_default();
            full.bytes += page.len();
            full.pages.push(std::mem::replace(page, Vec::with_capacity(whole_rows)));
            self.row_bytes += whole_rows;
            self.largest_device_bytes = self.largest_device_bytes.max(full.bytes + needed);
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.row_bytes + self.shapes.bytes()
    }

    pub(super) fn largest_device_bytes(&self) -> usize {
        self.largest_device_bytes
    }

    /// The devices that have rows here.
    pub(super) fn devices(&self) -> impl Iterator<Item = DeviceNumber> {
        (0..self.open.len()).filter(|&device| !self.open[device].is_empty())
    }

    /// In write order.
    pub(super) fn rows(&self, device: DeviceNumber) -> impl Iterator<Item = Row<'_>> + Clone {
        let (mut pages, mut reader) = (self.pages(device), Reader(&[]));
        std::iter::from_fn(move || {
            if reader.is_empty() {
                reader = Reader(pages.next()?);
            }
            Row::decode(&mut reader, &self.shapes).ok()
        })
    }

    /// The rows within `times`, to be read after the lock is released.
    pub(super) fn copy_rows(&self, device: DeviceNumber, times: &Range<i64>) -> CopiedRows {
        let (mut bytes, mut places) = (Vec::new(), Vec::new());
        for page in self.pages(device) {
            let (mut reader, mut start, earlier_rows) = (Reader(page), bytes.len(), places.len());
            while let Ok(row) = Row::decode(&mut reader, &self.shapes) {
                let end = bytes.len() + page.len() - reader.0.len();
                if times.contains(&row.time) {
                    places.push((row.time, start..end));
                }
                start = end;
            }
            if places.len() > earlier_rows {
                bytes.extend_from_slice(page);
            }
        }
        CopiedRows { shapes: self.shapes.clone(), bytes, places }
    }

    /// Has the processor fetch some rows of all `devices` at once, rather than wait for each in turn.
    pub(super) fn prefetch(&self, devices: impl Iterator<Item = DeviceNumber>) {
        const CACHE_LINE_BYTES: usize = 64;
        for rows in devices.filter_map(|device| self.open.get(device)) {
            for line in 0..4 {
                std::hint::black_box(rows.get(line * CACHE_LINE_BYTES).copied());
            }
        }
    }

    fn pages(&self, device: DeviceNumber) -> impl Iterator<Item = &Vec<u8>> + Clone {
        let full = self.full.get(&device).map_or(&[][..], |full| &full.pages);
        full.iter().chain(self.open.get(device))
    }
}

pub(super) struct CopiedRows {
    shapes: Arc<ShapeTable>,
    bytes: Vec<u8>,
    /// Each row's time, and where it is in `bytes`.
    places: Vec<(i64, Range<usize>)>,
}

/// Turns rows into columns, a chunk at a time.
pub(super) struct RowSource {
    rows: CopiedRows,
    scan: Arc<Scan>,
    next: usize,
}

impl RowSource {
    pub(super) fn new(mut rows: CopiedRows, scan: Arc<Scan>) -> Self {
        // Stable, so that rows of one time stay in write order.
        rows.places
            .sort_by_key(|(time, _)| if scan.order == Order::Ascending { *time } else { -*time });
        Self { rows, scan, next: 0 }
    }

    /// Where the next chunk ends. It never ends between two rows of one time.
    fn chunk_end(&self) -> usize {
        let places = &self.rows.places;
        let (mut end, mut bytes) = (self.next, 0);
        while end < places.len()
            && ((end - self.next < CHUNK_POINTS_MAX && bytes < CHUNK_BYTES_MAX)
                || places[end].0 == places[end - 1].0)
        {
            bytes += places[end].1.len();
            end += 1;
        }
        end
    }
}

impl Source for RowSource {
    fn next(&mut self) -> Result<Option<Piece>, Error> {
        while self.next < self.rows.places.len() {
            let end = self.chunk_end();
            let mut places = self.rows.places[std::mem::replace(&mut self.next, end)..end].to_vec();
            places.sort_by_key(|(time, _)| *time);
            let mut builder = ChunkBuilder::with_capacity(places.len());
            // By the shape's address, since a device whose readings come and go changes shape all the time.
            let mut columns_of = HashMap::default();
            for (time, place) in places {
                let mut reader = Reader(&self.rows.bytes[place]);
                let row = Row::decode(&mut reader, &self.rows.shapes)?;
                let columns = columns_of.entry(Arc::as_ptr(row.shape)).or_insert_with(|| {
                    let column =
                        |name: &Arc<str>| self.scan.wants(name).then(|| builder.column(name));
                    row.shape.names().iter().map(column).collect::<Vec<_>>()
                });
                row.deal(
                    columns,
                    #[inline(always)]
                    |column, cell| {
                        if let Some(column) = *column {
                            builder.set(time, column, cell);
                        }
                    },
                );
            }
            if !builder.is_empty() {
                return Ok(Some(Piece::Decoded(builder.finish())));
            }
        }
        Ok(None)
    }
}
