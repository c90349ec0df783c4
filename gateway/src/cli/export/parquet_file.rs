//! Parquet, in two passes: its schema comes first, and only the values tell their types.
//!
//! The first pass keeps the gateway's answers in a compressed scratch file, so both see the same points.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};
use std::sync::Arc;

use anyhow::{Context, Result};
use foldhash::HashMap;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::writer::ColumnWriter;
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use saltline_engine::{Cell, Chunk};

use super::destination::{Destination, Report, Sink};
use super::parquet_schema::{self, ColumnStats, Kind, MetricColumn};
use crate::cli::chunks;
use crate::decode::file::parquet::METRICS_KEY;

/// Roughly the memory that a row group takes before it is written.
const GROUP_BYTES: usize = 16 << 20;
const ROW_BYTES: usize = size_of::<i64>() + size_of::<i16>();
const VALUE_BYTES: usize = size_of::<i64>() + size_of::<u32>();
/// Device ids are spelled out for this many rows at a time.
const IDS_PER_BATCH: usize = 4096;
const SCRATCH_LEVEL: i32 = 1;
const PARTIAL_KEY: &str = "saltline.partial";

pub struct Parquet {
    /// Two lines a chunk: its device, and its text.
    scratch: zstd::Encoder<'static, File>,
    stats: ColumnStats,
    points: usize,
}

impl Parquet {
    pub fn new(destination: &Destination) -> Result<Self> {
        let file = destination.scratch_file().context("cannot make a scratch file")?;
        let scratch = zstd::Encoder::new(file, SCRATCH_LEVEL)?;
        Ok(Self { scratch, stats: ColumnStats::default(), points: 0 })
    }
}

impl Sink for Parquet {
    fn add(&mut self, device: &str, chunk: &Chunk, text: &[u8], _: &mut Destination) -> Result<()> {
        self.stats.add(chunk);
        self.points += chunk.len();
        let parts = [device.as_bytes(), b"\n", text, b"\n"];
        parts
            .iter()
            .try_for_each(|part| self.scratch.write_all(part))
            .context("cannot write a scratch file")
    }

    fn finish(
        &mut self,
        losses: Option<String>,
        to: &mut Destination,
        report: Report<'_>,
    ) -> Result<()> {
        self.scratch.do_finish().context("cannot write a scratch file")?;
        self.scratch.get_mut().rewind()?;
        let mut scratch = BufReader::new(zstd::Decoder::new(self.scratch.get_ref())?);

        let columns = self.stats.columns();
        let schema = Arc::new(parquet_schema::schema(&columns)?);
        let mut file = SerializedFileWriter::new(&to.file, schema, properties(&columns).into())?;
        let mut group = RowGroup::new(&columns);
        let (mut device, mut text, mut points) = (String::new(), Vec::new(), 0);
        while scratch.read_line(&mut device)? > 0 {
            scratch.read_until(b'\n', &mut text)?;
            let chunk = chunks::parse(&text)?;
            group.add(device.trim_end_matches('\n'), &chunk, &self.stats);
            if group.bytes >= GROUP_BYTES {
                group.write(&mut file)?;
            }
            points += chunk.len();
            report(format_args!("writing Parquet, {points} of {} points", self.points));
            device.clear();
            text.clear();
        }
        if !group.times.is_empty() {
            group.write(&mut file)?;
        }
        if let Some(losses) = losses {
            file.append_key_value_metadata(KeyValue::new(PARTIAL_KEY.into(), losses));
        }
        file.close()?;
        Ok(())
    }
}

fn properties(columns: &[MetricColumn]) -> WriterProperties {
    let metrics: serde_json::Value =
        columns.iter().map(|column| (&*column.name, &*column.metric)).collect();
    WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        // What is kept for each page would stay in memory until the file ends.
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true)
        .set_column_dictionary_enabled("ts".into(), false)
        .set_column_encoding("ts".into(), Encoding::DELTA_BINARY_PACKED)
        .set_key_value_metadata(Some(vec![KeyValue::new(METRICS_KEY.into(), metrics.to_string())]))
        .build()
}

/// The rows that have not been written yet.
struct RowGroup {
    /// Each device with its number of rows.
    devices: Vec<(ByteArray, usize)>,
    times: Vec<i64>,
    columns: Vec<Values>,
    /// For each metric, its place in `columns` by [`Kind`].
    places: HashMap<Arc<str>, [usize; Kind::COUNT]>,
    bytes: usize,
}

/// One column's values, in the one vector that its type uses, and the rows that they are in.
#[derive(Default)]
struct Values {
    rows: Vec<u32>,
    doubles: Vec<f64>,
    integers: Vec<i64>,
    booleans: Vec<bool>,
    texts: Vec<ByteArray>,
}

impl RowGroup {
    fn new(columns: &[MetricColumn]) -> Self {
        let mut places = HashMap::<_, [usize; Kind::COUNT]>::default();
        for (place, column) in columns.iter().enumerate() {
            places.entry(column.metric.clone()).or_default()[column.kind as usize] = place;
        }
        let columns = columns.iter().map(|_| Values::default()).collect();
        Self { devices: Vec::new(), times: Vec::new(), columns, places, bytes: 0 }
    }

    fn add(&mut self, device: &str, chunk: &Chunk, stats: &ColumnStats) {
        let first_row = self.times.len() as u32;
        self.devices.push((device.into(), chunk.len()));
        self.times.extend(&chunk.times);
        self.bytes += 2 * size_of::<ByteArray>() + device.len();
        self.bytes += chunk.len() * ROW_BYTES + chunk.value_count() * VALUE_BYTES;
        for column in &chunk.columns {
            let (types, places) = (&stats.0[&column.name], self.places[&column.name]);
            for (row, cell) in column.iter() {
                let kind = types.kind_of(cell);
                let values = &mut self.columns[places[kind as usize]];
                values.rows.push(first_row + row as u32);
                match cell {
                    Cell::Decimal(integer) if kind != Kind::Double => {
                        values.integers.push(integer.trimmed().mantissa())
                    }
                    // Parquet keeps an unsigned integer as the signed one with the same bits.
                    Cell::UInt(integer) if kind != Kind::Double => {
                        values.integers.push(integer.cast_signed())
                    }
                    Cell::Bool(boolean) => values.booleans.push(boolean),
                    Cell::Text(text) => {
                        self.bytes += 2 * size_of::<ByteArray>() + text.len();
                        values.texts.push(text.into());
                    }
                    number => values.doubles.extend(number.as_f64()),
                }
            }
        }
    }

    fn write(&mut self, file: &mut SerializedFileWriter<&File>) -> Result<()> {
        let mut group = file.next_row_group()?;
        let lacking = "the schema lacks a column";
        let mut column = group.next_column()?.context(lacking)?;
        for (device, rows) in self.devices.drain(..) {
            let ids = vec![device; rows.min(IDS_PER_BATCH)];
            for done in (0..rows).step_by(IDS_PER_BATCH) {
                let batch = &ids[..ids.len().min(rows - done)];
                column.typed::<ByteArrayType>().write_batch(batch, None, None)?;
            }
        }
        column.close()?;
        let mut column = group.next_column()?.context(lacking)?;
        column.typed::<Int64Type>().write_batch(&self.times, None, None)?;
        column.close()?;
        for values in &mut self.columns {
            // Taken, or every column would keep the room of its fullest group.
            std::mem::take(values)
                .write(self.times.len(), group.next_column()?.context(lacking)?)?;
        }
        group.close()?;
        self.times.clear();
        self.bytes = 0;
        Ok(())
    }
}

impl Values {
    fn write(&self, row_count: usize, mut column: SerializedColumnWriter<'_>) -> Result<()> {
        let mut present = vec![0; row_count];
        self.rows.iter().for_each(|&row| present[row as usize] = 1);
        let present = Some(&present[..]);
        match column.untyped() {
            ColumnWriter::DoubleColumnWriter(column) => {
                column.write_batch(&self.doubles, present, None)
            }
            ColumnWriter::Int64ColumnWriter(column) => {
                column.write_batch(&self.integers, present, None)
            }
            ColumnWriter::BoolColumnWriter(column) => {
                column.write_batch(&self.booleans, present, None)
            }
            _ => column.typed::<ByteArrayType>().write_batch(&self.texts, present, None),
        }?;
        Ok(column.close()?)
    }
}
