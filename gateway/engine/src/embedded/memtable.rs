//! Recent points. Each device's rows are appended as they come, and sorted only when read.

use std::ops::Range;
use std::sync::Arc;

use super::devices::DeviceNumber;
use super::overlay::Source;
use super::piece::Piece;
use crate::encoding::Reader;
use crate::shape::ShapeTable;
use crate::{ChunkBuilder, Error, Order, Row, Scan, Shape};

/// The most bytes that a row takes besides its cells.
const ROW_HEADER_BYTES_MAX: usize = 16;
const CHUNK_POINTS_MAX: usize = 4096;
const CHUNK_BYTES_MAX: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Memtable {
    /// Shared with readers, and copied if it changes while one has it.
    shapes: Arc<ShapeTable>,
    rows: Vec<Vec<u8>>,
    row_bytes: usize,
    largest_device_bytes: usize,
}

impl Memtable {
    #[inline]
    pub(super) fn push(&mut self, device: DeviceNumber, row: Row<'_>) {
        let shape = self
            .shapes
            .find(row.shape)
            .unwrap_or_else(|| Arc::make_mut(&mut self.shapes).number(row.shape));
        if device >= self.rows.len() {
            self.rows.resize_with(device + 1, Vec::new);
        }
        let rows = &mut self.rows[device];
        let needed = ROW_HEADER_BYTES_MAX + row.cells.len();
        if rows.capacity() - rows.len() < needed {
            // A fleet's buffers all grow at the same moment, and doubling would overshoot the budget.
            let before = rows.capacity();
            rows.reserve_exact(needed + (rows.len() / 4).max(rows.len().min(needed)));
            self.row_bytes += rows.capacity() - before;
            self.largest_device_bytes = self.largest_device_bytes.max(rows.len() + needed);
        }
        row.encode(shape, rows);
    }

    pub(super) fn bytes(&self) -> usize {
        self.row_bytes + self.shapes.bytes()
    }

    pub(super) fn largest_device_bytes(&self) -> usize {
        self.largest_device_bytes
    }

    /// The devices that have rows here.
    pub(super) fn devices(&self) -> impl Iterator<Item = DeviceNumber> {
        (0..self.rows.len()).filter(|&device| !self.rows[device].is_empty())
    }

    /// In write order.
    pub(super) fn rows(&self, device: DeviceNumber) -> impl Iterator<Item = Row<'_>> + Clone {
        let mut reader = Reader(self.bytes_of(device));
        std::iter::from_fn(move || Row::decode(&mut reader, &self.shapes).ok())
    }

    /// The rows within `times`, to be read after the lock is released.
    pub(super) fn copy_rows(&self, device: DeviceNumber, times: &Range<i64>) -> CopiedRows {
        let all = self.bytes_of(device);
        let (mut reader, mut start, mut places) = (Reader(all), 0, Vec::new());
        while let Ok(row) = Row::decode(&mut reader, &self.shapes) {
            let end = all.len() - reader.0.len();
            if times.contains(&row.time) {
                places.push((row.time, start..end));
            }
            start = end;
        }
        let span = places
            .first()
            .zip(places.last())
            .map_or(0..0, |(first, last)| first.1.start..last.1.end);
        CopiedRows {
            shapes: self.shapes.clone(),
            skipped: span.start,
            bytes: all[span].to_vec(),
            places,
        }
    }

    /// Has the processor fetch the first rows of all `devices` at once, rather than wait for each in turn.
    pub(super) fn prefetch(&self, devices: impl Iterator<Item = DeviceNumber>) {
        const CACHE_LINE_BYTES: usize = 64;
        for rows in devices.map(|device| self.bytes_of(device)) {
            for line in 0..4 {
                std::hint::black_box(rows.get(line * CACHE_LINE_BYTES).copied());
            }
        }
    }

    fn bytes_of(&self, device: DeviceNumber) -> &[u8] {
        self.rows.get(device).map_or(&[], Vec::as_slice)
    }
}

pub(super) struct CopiedRows {
    shapes: Arc<ShapeTable>,
    bytes: Vec<u8>,
    /// Bytes of the original that precede `bytes`.
    skipped: usize,
    /// Each row's time, and where it was in the original.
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
            let mut shape: Option<&Arc<Shape>> = None;
            let mut columns = Vec::new();
            for (time, place) in places {
                let mut reader = Reader(&self.rows.bytes[place.start - self.rows.skipped..]);
                let row = Row::decode(&mut reader, &self.rows.shapes)?;
                if shape.replace(row.shape) != Some(row.shape) {
                    columns.clear();
                    let names = row.shape.names().iter();
                    columns.extend(
                        names.map(|name| self.scan.wants(name).then(|| builder.column(name))),
                    );
                }
                for ((_, cell), column) in row.metrics().zip(&columns) {
                    if let Some(column) = *column {
                        builder.set(time, column, cell);
                    }
                }
            }
            if !builder.is_empty() {
                return Ok(Some(Piece::Decoded(builder.finish())));
            }
        }
        Ok(None)
    }
}
