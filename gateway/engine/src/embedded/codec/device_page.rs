//! A page of the device table: devices in the order of their ids, each with the rows of its latest values.

use std::ops::Range;

use zstd::bulk::Compressor;

use crate::model::{Error, Malformed, Put, Reader, Row, ShapeTable};

const KIND_DEVICES: u8 = 5;
/// A row with more text than this is stored without its cells, and read from the points when it is
/// asked for. Otherwise a large value would be written again whenever its device sends a small one.
pub const TEXT_BYTES_MAX: usize = 2048;
/// Past this much of one device's rows, so is any row with text, since a page is read whole.
const DEVICE_BYTES_MAX: usize = 256 << 10;
const NUMBER_BYTES_MAX: usize = 11;

#[derive(Default)]
pub struct DevicePageBuilder {
    shapes: ShapeTable,
    entries: Vec<u8>,
    last_seen: i64,
    row_bytes: Vec<u8>,
    compressor: Option<Compressor<'static>>,
}

impl DevicePageBuilder {
    /// Ids ascend, and each has at least one row.
    pub fn push<'a>(&mut self, id: &[u8], last_seen: i64, rows: impl Iterator<Item = Row<'a>>) {
        self.row_bytes.clear();
        for mut row in rows {
            let text_bytes =
                if self.row_bytes.len() < DEVICE_BYTES_MAX { TEXT_BYTES_MAX } else { 0 };
            if row.cells.len() > text_bytes + NUMBER_BYTES_MAX * row.shape.names().len() {
                row.cells = &[];
            }
            row.encode(self.shapes.number(row.shape), &mut self.row_bytes);
        }
        self.entries.put_sized(id);
        self.entries.put_signed(last_seen.wrapping_sub(self.last_seen));
        self.entries.put_sized(&self.row_bytes);
        self.last_seen = last_seen;
    }

    pub fn bytes(&self) -> usize {
        self.entries.len()
    }

    /// Returns the page's record, and starts the next page.
    pub fn finish(&mut self) -> Result<Vec<u8>, Error> {
        let mut plain = Vec::with_capacity(self.entries.len() + 256);
        std::mem::take(&mut self.shapes).encode(&mut plain);
        plain.append(&mut self.entries);
        self.last_seen = 0;
        let compressor = match &mut self.compressor {
            Some(compressor) => compressor,
            none => none.insert(Compressor::new(1).map_err(Error::unavailable)?),
        };
        let mut record = vec![KIND_DEVICES];
        record.put_varint(plain.len() as u64);
        record.extend(compressor.compress(&plain).map_err(Error::unavailable)?);
        Ok(record)
    }
}

pub struct DevicePage {
    bytes: Vec<u8>,
    shapes: ShapeTable,
    places: Vec<Place>,
}

struct Place {
    id: Range<u32>,
    last_seen: i64,
    rows: Range<u32>,
}

#[derive(Clone, Copy)]
pub struct DeviceEntry<'a> {
    pub id: &'a [u8],
    pub last_seen: i64,
    rows: &'a [u8],
    shapes: &'a ShapeTable,
}

impl DevicePage {
    pub fn decode(record: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader(record.strip_prefix(&[KIND_DEVICES]).ok_or(Malformed)?);
        let length = u32::try_from(reader.varint()?).map_err(|_| Malformed)?;
        let bytes = zstd::bulk::decompress(reader.0, length as usize);
        let bytes = bytes.map_err(Error::of_decompressing)?;

        let mut reader = Reader(&bytes);
        let shapes = ShapeTable::decode(&mut reader)?;
        let sized = |reader: &mut Reader<'_>| {
            let length = reader.sized()?.len();
            let end = bytes.len() - reader.0.len();
            Ok::<_, Malformed>((end - length) as u32..end as u32)
        };
        let (mut places, mut last_seen) = (Vec::new(), 0_i64);
        while !reader.is_empty() {
            let id = sized(&mut reader)?;
            last_seen = last_seen.wrapping_add(reader.signed()?);
            places.push(Place { id, last_seen, rows: sized(&mut reader)? });
        }
        Ok(Self { bytes, shapes, places })
    }

    /// Roughly the memory that it holds.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + self.shapes.bytes() + self.places.capacity() * size_of::<Place>()
    }

    #[inline]
    pub fn get(&self, number: usize) -> Option<DeviceEntry<'_>> {
        let Place { id, last_seen, rows } = self.places.get(number)?;
        let (id, rows, shapes) = (self.slice(id), self.slice(rows), &self.shapes);
        Some(DeviceEntry { id, last_seen: *last_seen, rows, shapes })
    }

    /// The number of the first entry whose id is not below `id`. It is quickest if that is `near` or the next.
    #[inline]
    pub fn position(&self, id: &[u8], near: usize) -> usize {
        let is_below = |place: &Place| self.slice(&place.id) < id;
        match self.places.get(near..) {
            Some([this, next, ..]) if is_below(this) && !is_below(next) => near + 1,
            _ => self.places.partition_point(is_below),
        }
    }

    #[inline]
    fn slice(&self, place: &Range<u32>) -> &[u8] {
        &self.bytes[place.start as usize..place.end as usize]
    }
}

impl<'a> DeviceEntry<'a> {
    /// In an order in which the later value of a metric wins. A row without cells has large values.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = Row<'a>> + Clone + use<'a> {
        let (mut reader, shapes) = (Reader(self.rows), self.shapes);
        std::iter::from_fn(move || Row::decode(&mut reader, shapes).ok())
    }
}
