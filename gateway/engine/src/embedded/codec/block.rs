//! A block: up to a few thousand points of one device, compressed column by column.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;
use pco::ChunkConfig;
use saltline_sdk::Decimal;

use super::integers::{self, COMPRESSED_VALUES_MIN};
use crate::aggregate::Summary;
use crate::model::steps::greatest_common_divisor;
use crate::model::{Cell, Chunk, Column, Error, Malformed, Put, Reader, Rows, Scan, Shape, Values};

pub const BLOCK_POINTS_MAX: usize = 4096;
/// The most [`weight`] in a block of several points. It bounds the memory that decoding one takes.
pub const BLOCK_WEIGHT_MAX: usize = 4 << 20;
/// Texts gain little from a longer block, where numbers gain summaries.
const TEXT_WEIGHT: usize = 4;

// Kinds up to `Decimal::SCALE_MAX` are decimals of that scale.
const KIND_FLOATS: u8 = 0x20;
const KIND_BOOLS: u8 = 0x21;
const KIND_CELLS: u8 = 0x22;
const KIND_ZSTD_CELLS: u8 = 0x23;
/// Set on the kind of a column that some of the block's points lack.
const SPARSE: u8 = 0x80;
/// Set on the kind of a column whose summary comes next, with its size before it.
const SUMMARIZED: u8 = 0x40;

/// From here on, a summary adds about a hundredth of a byte to each value.
const SUMMARIZED_VALUES_MIN: usize = 2048;
const ZSTD_BYTES_MIN: usize = 64;

type MetricSummary<'a> = (&'a Arc<str>, Option<Summary>);

#[derive(Clone)]
pub struct Block {
    pub device: Arc<str>,
    pub oldest: i64,
    pub newest: i64,
    pub points: usize,
    /// The names of its columns, sorted.
    pub shape: Arc<Shape>,
    pub body: Bytes,
}

impl Block {
    /// `chunk` is not empty, and has at most `BLOCK_POINTS_MAX` points.
    pub fn encode(device: Arc<str>, chunk: &Chunk) -> Result<Self, Malformed> {
        let (&oldest, &newest) = chunk.times.first().zip(chunk.times.last()).ok_or(Malformed)?;
        let shape =
            Shape::new(chunk.columns.iter().map(|column| &column.name)).map_err(|_| Malformed)?;
        let mut body = Vec::with_capacity(chunk.value_count() + 8 * chunk.columns.len());
        if chunk.len() > 2 {
            // Most clocks tick in seconds or milliseconds, and their zeros need not be stored.
            let offsets = chunk.times.iter().map(|time| time - oldest);
            let steps = chunk.times.windows(2).map(|pair| pair[1] - pair[0]);
            let unit = steps.dedup().fold(0, |unit, step| greatest_common_divisor(step, unit));
            body.put_varint(unit as u64);
            integers::encode(&Vec::from_iter(offsets.map(|offset| offset / unit)), &mut body);
        }
        let mut encoded = Vec::with_capacity(64 + chunk.len());
        for column in &chunk.columns {
            encoded.clear();
            encode_column(column, &chunk.times, &mut encoded);
            body.put_sized(&encoded);
        }
        Ok(Self { device, oldest, newest, points: chunk.len(), shape, body: body.into() })
    }

    /// The points and metrics that `scan` wants.
    pub fn decode(&self, scan: &Scan) -> Result<Chunk, Error> {
        if !self.shape.names().iter().any(|name| scan.wants(name)) {
            return Ok(Chunk::default());
        }
        let mut reader = Reader(&self.body);
        let times = self.decode_times(&mut reader)?;
        let asked = if scan.metrics.is_empty() { usize::MAX } else { scan.metrics.len() };
        let columns = Vec::with_capacity(self.shape.names().len().min(asked));
        let mut chunk = Chunk { times, columns };
        for name in self.shape.names() {
            let encoded = reader.sized()?;
            if scan.wants(name) {
                chunk.columns.push(decode_column(name.clone(), Reader(encoded), self.points)?);
            }
        }
        chunk.drop_empty_rows();
        Ok(chunk.within(&scan.times))
    }

    /// About the [`weight`] of its points, without decoding them.
    pub fn weight(&self) -> Result<usize, Malformed> {
        let (mut reader, mut weight) = (self.columns()?, self.points * size_of::<i64>());
        for _ in self.shape.names() {
            let mut column = Reader(reader.sized()?);
            let (kind, mut count) = (column.byte()?, self.points);
            if kind & SUMMARIZED != 0 {
                column.sized()?;
            }
            if kind & SPARSE != 0 {
                count = column.count()?.min(self.points);
                integers::skip(&mut column, count)?;
            }
            let cells = count * size_of::<Cell>();
            weight += match kind & !(SPARSE | SUMMARIZED) {
                KIND_FLOATS | KIND_BOOLS => cells,
                KIND_CELLS => cells + column.0.len() * TEXT_WEIGHT,
                KIND_ZSTD_CELLS => cells + column.count()?.min(u32::MAX as usize) * TEXT_WEIGHT,
                _ => count * size_of::<i64>(),
            };
        }
        Ok(weight)
    }

    pub fn may_have_summaries(&self) -> bool {
        self.points >= SUMMARIZED_VALUES_MIN
    }

    pub fn times(&self) -> Result<Vec<i64>, Malformed> {
        self.decode_times(&mut Reader(&self.body))
    }

    /// The body, past its times.
    fn columns(&self) -> Result<Reader<'_>, Malformed> {
        let mut reader = Reader(&self.body);
        if self.points > 2 {
            reader.varint()?;
            integers::skip(&mut reader, self.points)?;
        }
        Ok(reader)
    }

    /// Each metric that `scan` wants, with the summary of all its values here if there is one.
    pub fn summaries(&self, scan: &Scan) -> Result<Vec<MetricSummary<'_>>, Malformed> {
        let (mut reader, mut summaries) = (self.columns()?, Vec::new());
        for name in self.shape.names() {
            let mut column = Reader(reader.sized()?);
            if scan.wants(name) {
                let summary = (column.byte()? & SUMMARIZED != 0).then(|| {
                    Summary::decode(Reader(column.sized()?), self.points, self.oldest..=self.newest)
                });
                summaries.push((name, summary.transpose()?));
            }
        }
        Ok(summaries)
    }

    fn decode_times(&self, reader: &mut Reader<'_>) -> Result<Vec<i64>, Malformed> {
        let times = match self.points {
            1 => vec![self.oldest],
            2 => vec![self.oldest, self.newest],
            3..=BLOCK_POINTS_MAX => {
                let unit = reader.varint()? as i64;
                let ticks = integers::decode(reader, self.points)?;
                let time = |tick: i64| self.oldest.wrapping_add(tick.wrapping_mul(unit));
                ticks.into_iter().map(time).collect()
            }
            _ => return Err(Malformed),
        };
        let spans_block = times.first() == Some(&self.oldest) && times.last() == Some(&self.newest);
        if spans_block && times.is_sorted_by(i64::lt) { Ok(times) } else { Err(Malformed) }
    }
}

/// The bytes of `chunk` in memory, with its texts counted several times.
pub fn weight(chunk: &Chunk) -> usize {
    let texts: usize = chunk.columns.iter().map(|column| column.values.text_bytes()).sum();
    chunk.bytes() + (TEXT_WEIGHT - 1) * texts
}

/// What each point adds to the [`weight`].
pub fn row_weights(chunk: &Chunk) -> Vec<usize> {
    let mut weights = vec![size_of::<i64>(); chunk.len()];
    for column in &chunk.columns {
        let is_bare = matches!(column.values, Values::Decimals { .. });
        for (row, cell) in column.iter() {
            weights[row] += match cell {
                Cell::Text(text) => size_of::<Cell>() + text.len() * TEXT_WEIGHT,
                _ if is_bare => size_of::<i64>(),
                _ => size_of::<Cell>(),
            };
        }
    }
    weights
}

fn encode_column(column: &Column, times: &[i64], out: &mut Vec<u8>) {
    out.push(0);
    if column.values.len() >= SUMMARIZED_VALUES_MIN {
        out[0] |= SUMMARIZED;
        let summary = Summary::of_column(column, times);
        let mut encoded = Vec::new();
        summary.encode(times.len(), times[0]..=times[times.len() - 1], &mut encoded);
        out.put_sized(&encoded);
    }
    if column.rows.len() < times.len() {
        out[0] |= SPARSE;
        out.put_varint(column.rows.len() as u64);
        integers::encode(&column.rows.iter().map(i64::from).collect::<Vec<_>>(), out);
    }
    let kind = encode_values(&column.values, out);
    out[0] |= kind;
}

/// Returns the kind that it chose.
fn encode_values(values: &Values, out: &mut Vec<u8>) -> u8 {
    match values {
        Values::Decimals { scale, mantissas } => encode_decimals(*scale, mantissas, out),
        Values::Cells(cells) => {
            // The value that was no decimal may have gone to another block.
            let are_decimals = cells.iter().all(|cell| matches!(cell, Cell::Decimal(_)));
            match are_decimals.then(|| values.iter().collect()) {
                Some(decimals @ Values::Decimals { .. }) => encode_values(&decimals, out),
                _ => encode_cells(cells, out),
            }
        }
    }
}

/// At the smallest scale that holds them all, which it returns.
fn encode_decimals(scale: u8, mantissas: &[i64], out: &mut Vec<u8>) -> u8 {
    if scale > 0 && mantissas.iter().all(|mantissa| mantissa % 10 == 0) {
        let shorter: Vec<_> = mantissas.iter().map(|mantissa| mantissa / 10).collect();
        return encode_decimals(scale - 1, &shorter, out);
    }
    integers::encode(mantissas, out);
    scale
}

fn encode_cells(values: &[Cell], out: &mut Vec<u8>) -> u8 {
    let as_bit =
        |cell: &Cell| if let Cell::Bool(boolean) = cell { Some(i64::from(*boolean)) } else { None };
    if let Some(bits) = values.iter().map(as_bit).collect::<Option<Vec<_>>>() {
        integers::encode(&bits, out);
        return KIND_BOOLS;
    }
    if let Some(compressed) = compress_as_floats(values) {
        out.extend(compressed);
        return KIND_FLOATS;
    }
    let mut cells = Vec::new();
    values.iter().for_each(|cell| cells.put_cell(cell.borrowed()));
    let compressed =
        (cells.len() >= ZSTD_BYTES_MIN).then(|| zstd::bulk::compress(&cells, 3).ok()).flatten();
    match compressed.filter(|compressed| compressed.len() < cells.len()) {
        Some(compressed) => {
            out.put_varint(cells.len() as u64);
            out.extend(compressed);
            KIND_ZSTD_CELLS
        }
        None => {
            out.extend(cells);
            KIND_CELLS
        }
    }
}

fn compress_as_floats(values: &[Cell]) -> Option<Vec<u8>> {
    const EXACT_INTEGER_MAX: u64 = 1 << f64::MANTISSA_DIGITS;
    if values.len() < COMPRESSED_VALUES_MIN {
        return None;
    }
    let as_float = |cell: &Cell| match cell {
        Cell::Decimal(decimal) if decimal.mantissa().unsigned_abs() <= EXACT_INTEGER_MAX => {
            Some(decimal.to_f64())
        }
        Cell::Float(float) => Some(*float),
        _ => None,
    };
    let floats: Vec<f64> = values.iter().map(as_float).collect::<Option<_>>()?;
    integers::compress(&floats, &ChunkConfig::default(), |left, right| {
        left.to_bits() == right.to_bits()
    })
}

fn decode_column(name: Arc<str>, mut reader: Reader<'_>, points: usize) -> Result<Column, Error> {
    let kind = reader.byte()?;
    if kind & SUMMARIZED != 0 {
        reader.sized()?;
    }
    let rows = if kind & SPARSE == 0 {
        Rows::Run(0..points as u32)
    } else {
        decode_rows(&mut reader, points)?
    };
    let count = rows.len();
    let decode_cells = |mut reader: Reader<'_>| {
        (0..count)
            .map(|_| Ok(reader.cell()?.owned()))
            .collect::<Result<Vec<_>, Malformed>>()
            .map(Values::Cells)
    };
    let values = match kind & !(SPARSE | SUMMARIZED) {
        KIND_FLOATS => {
            let floats = integers::decompress(reader.0, count)?;
            let cells = floats.into_iter().map(Cell::from_f64).collect::<Option<_>>();
            Values::Cells(cells.ok_or(Malformed)?)
        }
        KIND_BOOLS => {
            let bits = integers::decode(&mut reader, count)?;
            Values::Cells(bits.into_iter().map(|bit| Cell::Bool(bit != 0)).collect())
        }
        KIND_CELLS => decode_cells(reader)?,
        KIND_ZSTD_CELLS => {
            let length = u32::try_from(reader.varint()?).map_err(|_| Malformed)?;
            let cells = zstd::bulk::decompress(reader.0, length as usize);
            decode_cells(Reader(&cells.map_err(Error::of_decompressing)?))?
        }
        scale => {
            let mantissas = integers::decode(&mut reader, count)?;
            // None is further from zero than this, which is found several values at a time.
            let bound = mantissas.iter().fold(0, |all, mantissa| all | mantissa ^ mantissa >> 63);
            let is_valid = |&mantissa: &i64| Decimal::new(mantissa, scale).is_some();
            if !is_valid(&!bound) && !mantissas.iter().all(is_valid) {
                return Err(Malformed.into());
            }
            Values::Decimals { scale, mantissas }
        }
    };
    Ok(Column { name, rows, values })
}

fn decode_rows(reader: &mut Reader<'_>, points: usize) -> Result<Rows, Malformed> {
    let count = reader.count()?;
    if count == 0 || count > points {
        return Err(Malformed);
    }
    let rows = integers::decode(reader, count)?;
    let valid = rows.is_sorted_by(i64::lt) && rows[0] >= 0 && rows[count - 1] < points as i64;
    match valid.then(|| rows[0] as u32..rows[count - 1] as u32 + 1).ok_or(Malformed)? {
        run if run.len() == count => Ok(Rows::Run(run)),
        _ => Ok(Rows::Listed(rows.iter().map(|&row| row as u32).collect())),
    }
}
