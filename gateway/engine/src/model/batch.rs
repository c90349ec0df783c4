//! Points on their way in. Every source of data produces this one type.

use super::encoding::{Malformed, Put, Reader};
use super::row::Row;
use super::shape::ShapeTable;

/// Points in write order, packed as the bytes that the embedded engine logs.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    shapes: ShapeTable,
    rows: Vec<u8>,
    points: usize,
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

    /// Gives each sparse point a shape of its own.
    pub(crate) fn make_dense(&mut self) -> Result<(), Malformed> {
        if self.iter_bytes().any(|(_, row)| row.places().is_some()) {
            for (device, row) in std::mem::take(self).iter() {
                let (shape, cells) = row.to_dense().map_err(|_| Malformed)?;
                self.push(device, Row::new(row.time, &shape, &cells));
            }
        }
        Ok(())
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
