//! Points on their way in. Every source of data produces this one type.

use std::sync::Arc;

use saltline_sdk::wire::Cell;

use super::encoding::{Malformed, Put, Reader};
use super::shape::{Shape, ShapeError, ShapeTable};

/// Points in write order, packed as the bytes that the embedded engine logs.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    shapes: ShapeTable,
    rows: Vec<u8>,
    points: usize,
}

/// The values of one point, in the order of its shape. Clear it and use it again.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Cells(Vec<u8>);

impl Cells {
    /// The shape and the cells of a point that has `metrics`.
    pub(crate) fn pack<'a>(
        metrics: impl IntoIterator<Item = (&'a Arc<str>, Cell<&'a str>)>,
    ) -> Result<(Arc<Shape>, Self), ShapeError> {
        let mut cells = Self::default();
        let names = metrics.into_iter().inspect(|(_, cell)| cells.push(*cell));
        Ok((Shape::new(names.map(|(name, _)| name))?, cells))
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<&str>) {
        self.0.put_cell(cell);
    }

    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.0.len()
    }
}

/// One point's time, names and values.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub time: i64,
    pub shape: &'a Arc<Shape>,
    pub(crate) cells: &'a [u8],
}

impl<'a> Row<'a> {
    /// `cells` holds one value for each name in `shape`, and at least one.
    #[inline]
    pub fn new(time: i64, shape: &'a Arc<Shape>, cells: &'a Cells) -> Self {
        Self { time, shape, cells: &cells.0 }
    }

    /// The same values at another time.
    pub fn at(self, time: i64) -> Self {
        Self { time, ..self }
    }

    pub fn to_cells(&self) -> Cells {
        Cells(self.cells.to_vec())
    }

    #[inline]
    pub fn metrics(&self) -> impl Iterator<Item = (&'a Arc<str>, Cell<&'a str>)> + use<'a> {
        let mut cells = Reader(self.cells);
        self.shape.names().iter().map_while(move |name| Some((name, cells.cell().ok()?)))
    }

    /// Hands each cell to `take`, with the one of `targets` that is in its place.
    #[inline(always)]
    pub fn for_each_cell<T>(&self, targets: &[T], mut take: impl FnMut(&T, Cell<&'a str>)) {
        let mut cells = Reader(self.cells);
        for target in targets {
            if let Some(decimal) = cells.decimal_cell() {
                take(target, Cell::Decimal(decimal));
            } else if let Ok(cell) = cells.cell() {
                take(target, cell);
            } else {
                return;
            }
        }
    }

    #[inline]
    pub(crate) fn encode(&self, shape_number: usize, out: &mut Vec<u8>) {
        out.extend(self.time.to_le_bytes());
        out.put_varint(shape_number as u64);
        out.put_sized(self.cells);
    }

    #[inline(always)]
    pub(crate) fn decode(
        reader: &mut Reader<'a>,
        shapes: &'a ShapeTable,
    ) -> Result<Self, Malformed> {
        let time = i64::from_le_bytes(reader.array()?);
        Ok(Self { time, shape: shapes.get(reader.count()?)?, cells: reader.sized()? })
    }
}

impl Batch {
    /// Makes room for `bytes` of rows.
    pub fn reserve(&mut self, bytes: usize) {
        self.rows.reserve(bytes);
    }

    /// Adds a point, whose device id and time the caller has checked.
    #[inline]
    pub fn push(&mut self, device: &str, row: Row<'_>) {
        self.rows.put_sized(device.as_bytes());
        row.encode(self.shapes.number(row.shape), &mut self.rows);
        self.points += 1;
    }

    /// Each point with its device id, in write order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (&str, Row<'_>)> {
        self.iter_bytes().map_while(|(id, row)| Some((str::from_utf8(id).ok()?, row)))
    }

    /// Like [`iter`](Self::iter), for a reader that has no need to know that the ids are text.
    #[inline]
    pub fn iter_bytes(&self) -> impl Iterator<Item = (&[u8], Row<'_>)> {
        let mut reader = Reader(&self.rows);
        std::iter::from_fn(move || {
            Some((reader.sized().ok()?, Row::decode(&mut reader, &self.shapes).ok()?))
        })
    }

    /// The device id of each point, with the place at which [`at`](Self::at) finds the point.
    pub(crate) fn places(&self) -> impl Iterator<Item = (&[u8], usize)> {
        let mut reader = Reader(&self.rows);
        std::iter::from_fn(move || {
            let (place, id) = (self.rows.len() - reader.0.len(), reader.sized().ok()?);
            Row::decode(&mut reader, &self.shapes).ok().map(|_| (id, place))
        })
    }

    #[inline]
    pub(crate) fn at(&self, place: usize) -> Option<(&str, Row<'_>)> {
        let mut reader = Reader(self.rows.get(place..)?);
        Some((reader.text().ok()?, Row::decode(&mut reader, &self.shapes).ok()?))
    }

    /// How many points it holds.
    pub fn len(&self) -> usize {
        self.points
    }

    pub fn is_empty(&self) -> bool {
        self.points == 0
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.rows.len() + self.shapes.bytes()
    }

    /// Where the batch ends now, for [`truncate`](Self::truncate).
    pub fn mark(&self) -> (usize, usize) {
        (self.points, self.rows.len())
    }

    /// Takes back the points that were added after `mark`.
    pub fn truncate(&mut self, (points, bytes): (usize, usize)) {
        if points == 0 {
            self.shapes = ShapeTable::default();
        }
        self.points = points;
        self.rows.truncate(bytes);
    }

    /// Changes the time of the point that was added at `mark`, given its device and its time.
    #[inline]
    pub fn retime(&mut self, (_, start): (usize, usize), change: impl FnOnce(&[u8], i64) -> i64) {
        let mut reader = Reader(&self.rows[start..]);
        if let (Ok(device), Ok(time)) = (reader.sized(), reader.array()) {
            let end = self.rows.len() - reader.0.len();
            let time = change(device, i64::from_le_bytes(time)).to_le_bytes();
            self.rows[end - time.len()..end].copy_from_slice(&time);
        }
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        self.shapes.encode(out);
        out.put_varint(self.points as u64);
        out.put_sized(&self.rows);
    }

    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let batch = Self {
            shapes: ShapeTable::decode(reader)?,
            points: reader.count()?,
            rows: reader.sized()?.to_vec(),
        };
        let valid = |(device, row): &(&str, Row<'_>)| {
            row.time >= 0 && saltline_sdk::check_device_id(device).is_ok()
        };
        let is_whole = batch.iter().take_while(valid).count() == batch.points;
        is_whole.then_some(batch).ok_or(Malformed)
    }
}
