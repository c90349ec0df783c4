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
use super::tags::{self, Tagged};
use crate::cli::chunks;
use crate::decode::file::parquet::{METRICS_KEY, NANOS_COLUMN, TAGS_KEY};

/// Roughly the memory that a row group takes before it is written.
const GROUP_BYTES: usize = 16 << 20;
const ROW_BYTES: usize = size_of::<i64>() + size_of::<i16>();
const VALUE_BYTES: usize = size_of::<i64>() + size_of::<u32>();
/// Device ids and tags are spelled out for this many rows at a time.
const IDS_PER_BATCH: usize = 4096;
const SCRATCH_LEVEL: i32 = 1;
const PARTIAL_KEY: &str = "saltline.partial";

pub struct Parquet {
    /// Two lines a chunk: its device as JSON, and its text.
    scratch: zstd::Encoder<'static, File>,
    stats: ColumnStats,
    points: usize,
    /// Whether a time is finer than a microsecond.
    has_nanos: bool,
    /// The keys of those that are exported.
    tags: Vec<String>,
}

impl Parquet {
    pub fn new(tags: Vec<String>, destination: &Destination) -> Result<Self> {
        let file = destination.scratch_file().context("cannot make a scratch file")?;
        let scratch = zstd::Encoder::new(file, SCRATCH_LEVEL)?;
        Ok(Self { scratch, stats: ColumnStats::default(), points: 0, has_nanos: false, tags })
    }
}

impl Sink for Parquet {
    fn add(
        &mut self,
        device: &Tagged,
        chunk: &Chunk,
        text: &[u8],
        _: &mut Destination,
    ) -> Result<()> {
        self.stats.add(chunk);
        self.points += chunk.len();
        self.has_nanos |= chunk.times.iter().any(|time| time % 1000 != 0);
        let device = serde_json::to_string(device)?;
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
        let others = columns.iter().flat_map(|column| [&*column.name, &*column.metric]);
        let tags = tags::column_names(&self.tags, others.chain([NANOS_COLUMN]));
        let schema = Arc::new(parquet_schema::schema(self.has_nanos, &tags, &columns)?);
        let mut file = SerializedFileWriter::new(&to.file, schema, properties(&columns).into())?;
        if !tags.is_empty() {
            let keys: serde_json::Value = tags.into_iter().zip(self.tags.clone()).collect();
            file.append_key_value_metadata(KeyValue::new(TAGS_KEY.into(), keys.to_string()));
        }
        let mut group = RowGroup::new(&columns, self.has_nanos);
        let (mut device, mut text, mut points) = (String::new(), Vec::new(), 0);
        while scratch.read_line(&mut device)? > 0 {
            scratch.read_until(b'\n', &mut text)?;
            let chunk = chunks::parse(&text)?;
            group.add(serde_json::from_str(&device)?, &chunk, &self.stats);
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
        .set_column_dictionary_enabled(NANOS_COLUMN.into(), false)
        .set_column_encoding(NANOS_COLUMN.into(), Encoding::DELTA_BINARY_PACKED)
        .set_key_value_metadata(Some(vec![KeyValue::new(METRICS_KEY.into(), metrics.to_string())]))
        .build()
}

/// The rows that have not been written yet.
struct RowGroup {
    /// Each device with its number of rows.
    devices: Vec<(Tagged, usize)>,
    times: Vec<i64>,
    has_nanos: bool,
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
    fn new(columns: &[MetricColumn], has_nanos: bool) -> Self {
        let mut places = HashMap::<_, [usize; Kind::COUNT]>::default();
        for (place, column) in columns.iter().enumerate() {
            places.entry(column.metric.clone()).or_default()[column.kind as usize] = place;
        }
        let columns = columns.iter().map(|_| Values::default()).collect();
        Self { devices: Vec::new(), times: Vec::new(), has_nanos, columns, places, bytes: 0 }
    }

    fn add(&mut self, device: Tagged, chunk: &Chunk, stats: &ColumnStats) {
        let first_row = self.times.len() as u32;
        let texts = device.values.iter().map(Option::as_deref).chain([Some(&*device.id)]);
        self.bytes +=
            texts.map(|text| 2 * size_of::<String>() + text.map_or(0, str::len)).sum::<usize>();
        self.devices.push((device, chunk.len()));
        self.times.extend(&chunk.times);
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
        let devices = std::mem::take(&mut self.devices);
        let ids = devices.iter().map(|(device, rows)| (Some(&*device.id), *rows));
        write_runs(ids, group.next_column()?.context(lacking)?)?;
        let micros = Vec::from_iter(self.times.iter().map(|time| time / 1000));
        for times in [&micros].into_iter().chain(self.has_nanos.then_some(&self.times)) {
            let mut column = group.next_column()?.context(lacking)?;
            column.typed::<Int64Type>().write_batch(times, None, None)?;
            column.close()?;
        }
        for tag in 0..devices.first().map_or(0, |(device, _)| device.values.len()) {
            let values =
                devices.iter().map(|(device, rows)| (device.values[tag].as_deref(), *rows));
            write_runs(values, group.next_column()?.context(lacking)?)?;
        }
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

/// Writes each text, or null, so many times.
fn write_runs<'a>(
    runs: impl Iterator<Item = (Option<&'a str>, usize)>,
    mut column: SerializedColumnWriter<'_>,
) -> Result<()> {
    for (text, rows) in runs {
        let most = rows.min(IDS_PER_BATCH);
        let texts = text.map(|text| vec![ByteArray::from(text); most]).unwrap_or_default();
        let present = vec![i16::from(text.is_some()); most];
        for done in (0..rows).step_by(IDS_PER_BATCH) {
            let count = most.min(rows - done);
            let (texts, present) = (&texts[..count.min(texts.len())], &present[..count]);
            column.typed::<ByteArrayType>().write_batch(texts, Some(present), None)?;
        }
    }
    Ok(column.close()?)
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
