//! The bytes of a packed cell. `docs/hbase-layout.md` explains them.

use std::sync::Arc;

use bytes::Bytes;
use saltline_hbase::Mutations;
use saltline_sdk::Decimal;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::hbase::layout::rows::NANOS_PER_MS;
use crate::hbase::layout::tables::FAMILY;
use crate::model::{Cell, Chunk, Malformed, Put, Reader, Row, Shape, Values, steps};

/// No cell reaches across a multiple of this, so a scan knows which rows can hold its times.
const HOUR_NANOS: i64 = 3_600_000_000_000;
/// The most [`Chunk::bytes`] in a cell, unless it is a single value.
pub const CELL_BYTES_MAX: usize = 512 << 10;
const VALUES_MAX: usize = CELL_BYTES_MAX / size_of::<i64>();

// Kinds up to `Decimal::SCALE_MAX` are decimals of that scale.
const KIND_CELLS: u8 = 0x22;
/// Set on the kind of a column that some of the points lack.
const SPARSE: u8 = 0x80;

pub fn hour_start(time: i64) -> i64 {
    time - time % HOUR_NANOS
}

pub fn hour_end(time: i64) -> i64 {
    hour_start(time).saturating_add(HOUR_NANOS)
}

/// What a cell says besides its points.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// That of the row key: the newest point's, or a later one after a delete.
    pub row_time: i64,
    /// Of two values for one time and metric, that with the higher stamp counts.
    pub stamp: i64,
    /// When the device was heard from.
    pub seen: i64,
}

impl Header {
    /// The stamp, unless the points are from so far ahead that a TTL would then drop them early.
    pub fn timestamp(&self) -> i64 {
        let is_ahead = (self.row_time - HOUR_NANOS) / NANOS_PER_MS > self.stamp;
        if is_ahead { self.row_time / NANOS_PER_MS } else { self.stamp }
    }
}

/// Keeps its buffers from one cell to the next.
#[derive(Default)]
pub struct Encoder {
    pub(super) value: Vec<u8>,
    names: Vec<u8>,
    /// Of which times and metrics the cell has. So a cell replaces another only if it replaces every value.
    digest: u64,
}

impl Encoder {
    pub fn point(&mut self, header: Header, row: &Row<'_>) -> &Self {
        self.begin(header, &[row.time], row.shape.encoded());
        self.value.extend_from_slice(row.cells);
        self
    }

    pub fn chunk(&mut self, header: Header, chunk: &Chunk) -> &Self {
        let mut names = std::mem::take(&mut self.names);
        names.clear();
        chunk.columns.iter().for_each(|column| names.put_sized(column.name.as_bytes()));
        self.begin(header, &chunk.times, &names);
        self.names = names;
        let out = &mut self.value;
        for column in &chunk.columns {
            if chunk.len() == 1 {
                column.values.iter().for_each(|cell| out.put_cell(cell));
                continue;
            }
            let kind = match column.values {
                Values::Decimals { scale, .. } => scale,
                Values::Cells(_) => KIND_CELLS,
            };
            let is_sparse = column.rows.len() < chunk.len();
            out.push(kind | if is_sparse { SPARSE } else { 0 });
            let start = out.len();
            if is_sparse {
                out.put_varint(column.rows.len() as u64);
                steps::encode(&Vec::from_iter(column.rows.iter().map(i64::from)), out);
            }
            self.digest = xxh3_64_with_seed(&out[start..], self.digest);
            match &column.values {
                Values::Decimals { mantissas, .. } => steps::encode(mantissas, out),
                Values::Cells(cells) => cells.iter().for_each(|cell| out.put_cell(cell.borrowed())),
            }
        }
        self
    }

    /// `times` is not empty.
    fn begin(&mut self, header: Header, times: &[i64], names: &[u8]) {
        let (out, oldest, newest) = (&mut self.value, times[0], times[times.len() - 1]);
        let lead = header.timestamp() - header.stamp;
        out.clear();
        out.put_signed(header.seen.wrapping_sub(header.stamp.wrapping_mul(NANOS_PER_MS)));
        let start = out.len();
        out.put_varint(lead as u64);
        out.put_varint((header.row_time - newest) as u64);
        out.put_varint((newest - oldest) as u64);
        out.put_varint(times.len() as u64);
        out.put_sized(names);
        if times.len() > 2 {
            // Most clocks tick in seconds or milliseconds, and their zeros need not be stored.
            let offsets = times.iter().map(|time| time - oldest);
            let unit = offsets.clone().fold(0, |unit, it| steps::greatest_common_divisor(it, unit));
            out.put_varint(unit as u64);
            steps::encode(&Vec::from_iter(offsets.map(|offset| offset / unit)), out);
        }
        self.digest = xxh3_64_with_seed(&out[start..], 0);
    }

    /// Adds the cell that was encoded last.
    pub fn put(&self, key: &[u8], header: Header, batch: &mut Mutations) {
        let mut put = batch.put(key, FAMILY.as_bytes(), header.timestamp());
        put.cell(&self.digest.to_be_bytes(), &self.value);
    }
}

/// A stored cell, with its values still encoded.
#[derive(Clone)]
pub struct Packed {
    pub header: Header,
    pub qualifier: [u8; 8],
    pub oldest: i64,
    pub newest: i64,
    pub points: usize,
    pub shape: Arc<Shape>,
    body: Bytes,
}

impl Packed {
    pub fn parse(
        row_time: i64,
        qualifier: &[u8],
        timestamp: i64,
        value: Bytes,
    ) -> Result<Self, Malformed> {
        let mut reader = Reader(&value);
        let seen = reader.signed()?;
        let mut less = |from: i64| {
            from.checked_sub_unsigned(reader.varint()?).filter(|&it| it >= 0).ok_or(Malformed)
        };
        let (stamp, newest) = (less(timestamp)?, less(row_time)?);
        let (oldest, points) = (less(newest)?, reader.count()?);
        let spans_points = (points == 1) == (oldest == newest);
        if !(1..=VALUES_MAX).contains(&points) || !spans_points || oldest < hour_start(row_time) {
            return Err(Malformed);
        }
        let shape = Shape::from_encoded(reader.sized()?).map_err(|_| Malformed)?;
        let seen = seen.wrapping_add(stamp.wrapping_mul(NANOS_PER_MS));
        let (header, body) = (Header { row_time, stamp, seen }, value.slice_ref(reader.0));
        let qualifier = qualifier.try_into().map_err(|_| Malformed)?;
        Ok(Self { header, qualifier, oldest, newest, points, shape, body })
    }

    /// About what it takes in memory as it is.
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + 64 + self.shape.encoded().len() + self.body.len()
    }

    /// About how many values it has, with long texts counted as many.
    pub fn weight(&self) -> usize {
        VALUES_MAX.min(self.points * self.shape.names().len()) + self.body.len() / 16
    }

    pub fn times(&self) -> Result<Vec<i64>, Malformed> {
        self.read_times(&mut Reader(&self.body))
    }

    fn read_times(&self, reader: &mut Reader<'_>) -> Result<Vec<i64>, Malformed> {
        let times = if self.points > 2 {
            let unit = reader.varint()? as i64;
            let time = |tick: i64| self.oldest.wrapping_add(tick.wrapping_mul(unit));
            steps::decode(reader, self.points)?.into_iter().map(time).collect()
        } else {
            [self.oldest, self.newest][..self.points].to_vec()
        };
        let spans_cell = times.first() == Some(&self.oldest) && times.last() == Some(&self.newest);
        if spans_cell && times.is_sorted_by(i64::lt) { Ok(times) } else { Err(Malformed) }
    }

    /// Gives `take` each value with its time and the place of its name in the shape, a column at a time.
    #[inline]
    pub fn decode<'a>(
        &'a self,
        mut take: impl FnMut(i64, usize, Cell<&'a str>),
    ) -> Result<(), Malformed> {
        let (mut reader, width) = (Reader(&self.body), self.shape.names().len());
        if self.points == 1 {
            return (0..width).try_for_each(|it| reader.cell().map(|v| take(self.newest, it, v)));
        }
        let (all_times, mut values) = (self.read_times(&mut reader)?, 0);
        for column in 0..width {
            let (kind, some_times);
            kind = reader.byte()?;
            let times = if kind & SPARSE == 0 {
                &all_times
            } else {
                let count =
                    Some(reader.count()?).filter(|&it| it < self.points).ok_or(Malformed)?;
                let rows = steps::decode(&mut reader, count)?.into_iter();
                let times = rows.map(|row| all_times.get(row as usize).copied());
                some_times = times.collect::<Option<Vec<_>>>().ok_or(Malformed)?;
                &some_times
            };
            values += times.len();
            match kind & !SPARSE {
                _ if values > VALUES_MAX => return Err(Malformed),
                KIND_CELLS => {
                    times.iter().try_for_each(|&it| reader.cell().map(|v| take(it, column, v)))?;
                }
                scale => {
                    for (&time, mantissa) in
                        times.iter().zip(steps::decode(&mut reader, times.len())?)
                    {
                        take(
                            time,
                            column,
                            Cell::Decimal(Decimal::new(mantissa, scale).ok_or(Malformed)?),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ChunkBuilder;

    const HEADER: Header = Header { row_time: 9_000, stamp: 5, seen: 5_000_003 };

    fn chunk(values: &[(i64, &str, Cell<&str>)]) -> Chunk {
        let mut chunk = ChunkBuilder::default();
        for &(time, name, value) in values {
            let column = chunk.column(&name.into());
            chunk.set(time, column, value);
        }
        chunk.finish()
    }

    fn number(text: &str) -> Cell<&str> {
        Cell::parse_number(text.as_bytes()).unwrap()
    }

    fn sample() -> [(i64, &'static str, Cell<&'static str>); 5] {
        [
            (1_000, "s", Cell::Text("on")),
            (1_000, "t", number("21.5")),
            (5_000, "t", number("21.7")),
            (9_000, "s", Cell::Bool(true)),
            (9_000, "t", number("21.4")),
        ]
    }

    /// If this fails, stored tables may no longer open.
    #[test]
    fn golden_bytes() {
        let mut encoder = Encoder::default();
        let bytes = &encoder.chunk(HEADER, &chunk(&sample())).value;
        let expected: [&[u8]; 4] = [
            b"\x06\x00\x00\xc0\x3e\x03\x04\x01s\x01t",
            b"\xa0\x1f\x00\x00\x02",
            b"\xa2\x02\x00\x00\x04\x24\x02on\x23",
            b"\x01\x03\xae\x03\x05\x05",
        ];
        assert_eq!(*bytes, expected.concat());
        let (packed, mut found) = (Packed::parse(9_000, &[0; 8], 5, bytes.clone().into()), vec![]);
        let packed = packed.unwrap();
        let names = packed.shape.names();
        packed.decode(|time, column, value| found.push((time, &*names[column], value))).unwrap();
        found.sort_by_key(|value| value.0);
        assert_eq!((packed.header, &found[..]), (HEADER, &sample()[..]));
    }

    #[test]
    fn cells_share_a_qualifier_only_if_they_have_the_same_times_and_metrics() {
        let digest = |values: &[_]| Encoder::default().chunk(HEADER, &chunk(values)).digest;
        let changed = |place: usize, value| {
            let mut values = sample();
            values[place] = value;
            digest(&values) != digest(&sample())
        };
        assert!(!changed(2, (5_000, "t", Cell::Text("corrected"))));
        assert!(changed(2, (6_000, "t", number("21.7"))));
        assert!(changed(2, (5_000, "s", number("21.7"))));
        assert!(changed(3, (5_000, "s", Cell::Bool(true))));
    }

    #[test]
    fn damaged_bytes_never_panic_and_cut_ones_are_an_error() {
        let bytes = Encoder::default().chunk(HEADER, &chunk(&sample())).value.clone();
        let decode = |bytes: &[u8]| {
            Packed::parse(9_000, &[0; 8], 5, bytes.to_vec().into())?.decode(|_, _, _| ())
        };
        assert!((0..bytes.len()).all(|size| decode(&bytes[..size]).is_err()));
        for (at, byte) in itertools::iproduct!(0..bytes.len(), 0..=255) {
            let mut damaged = bytes.clone();
            damaged[at] = byte;
            let _ = decode(&damaged);
        }
    }
}
