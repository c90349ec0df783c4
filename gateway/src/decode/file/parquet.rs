//! The Parquet that `saltline export` writes, one row group at a time.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, anyhow, bail, ensure};
use parquet::basic::{Compression, LogicalType, TimeUnit, Type as Physical};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{ByteArray, DataType};
use parquet::file::reader::{ChunkReader, FileReader, RowGroupReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;
use saltline_engine::Cell;

use super::reader::{self, Entry, Sink, shown};
use super::{GivenDevice, Options};
use crate::base::limits::IMPORT_ROW_GROUP_BYTES_MAX;
use crate::decode::Fields;

pub const MAGIC: &[u8] = b"PAR1";
/// The entry in the file's metadata that maps each column to its metric, as JSON.
pub const METRICS_KEY: &str = "saltline.metrics";
/// The same for the columns of tags, which an import leaves out.
pub const TAGS_KEY: &str = "saltline.tags";
/// The whole time as an integer, where `ts` would lose its last digits.
pub const NANOS_COLUMN: &str = "ts_ns";
const FOREIGN: &str =
    "only the Parquet that `saltline export` writes can be imported, so convert this file to CSV";
const DAMAGED: &str = "the Parquet file is damaged or cut short";
const BATCH_ROWS: usize = 4096;

pub struct Parquet<'a, R: ChunkReader> {
    file: SerializedFileReader<R>,
    /// The columns to read: the device, the time, and then the metrics.
    columns: Vec<usize>,
    metrics: Vec<String>,
    /// The nanoseconds in one unit of the time.
    time_unit: i64,
    given: GivenDevice<'a>,
}

/// A row group's values.
#[derive(Default)]
struct Values {
    /// Each with its row and column.
    cells: Vec<(u32, u32, Cell<Span>)>,
    text: String,
}

/// Where a text starts and ends.
type Span = (u32, u32);

impl<'a, R: ChunkReader + 'static> Parquet<'a, R> {
    pub fn new(bytes: R, options: &'a Options) -> anyhow::Result<Self> {
        let file = guarded(|| Ok(SerializedFileReader::new(bytes)?))?;
        let metadata = file.metadata().file_metadata();
        let map = |key: &str| {
            let mut entries = metadata.key_value_metadata().into_iter().flatten();
            let json = entries.find(|entry| entry.key == key).and_then(|it| it.value.as_ref());
            json.map(|json| serde_json::from_str::<HashMap<String, String>>(json).context(DAMAGED))
        };
        let names = map(METRICS_KEY).context(FOREIGN)??;
        let tags = map(TAGS_KEY).transpose()?.unwrap_or_default();

        let changed = |what: String| anyhow!("{what} is not as it was exported; {FOREIGN}");
        let columns = metadata.schema_descr().columns();
        let time_unit = match columns {
            [device, time, ..] if is_device(device) => nanos_per_unit(time),
            _ => None,
        };
        let time_unit =
            time_unit.ok_or_else(|| changed("the column \"device\" or \"ts\"".into()))?;
        let has_nanos =
            !names.contains_key(NANOS_COLUMN) && columns.get(2).is_some_and(|it| is_nanos(it));
        let (time, time_unit) = if has_nanos { (2, 1) } else { (1, time_unit) };
        let rest = (time + 1..columns.len()).filter(|&at| !tags.contains_key(columns[at].name()));
        let read = Vec::from_iter([0, time].into_iter().chain(rest));
        let metric = |column: &ColumnDescriptor| {
            let name = names.get(column.name()).filter(|_| is_metric(column));
            name.cloned().ok_or_else(|| changed(format!("the column {}", shown(column.name()))))
        };
        let metrics = read[2..].iter().map(|&at| metric(&columns[at])).collect::<Result<_, _>>()?;
        let mut chunks = file.metadata().row_groups().iter().flat_map(|group| group.columns());
        if chunks
            .any(|it| !matches!(it.compression(), Compression::ZSTD(_) | Compression::UNCOMPRESSED))
        {
            return Err(changed("the compression".into()));
        }
        Ok(Self { file, columns: read, metrics, time_unit, given: GivenDevice::of(options) })
    }

    pub fn rows(&self) -> u64 {
        self.file.metadata().file_metadata().num_rows().max(0) as u64
    }

    /// One pass over the file. A row's number stands for its line.
    pub fn read(&mut self, sink: &mut Sink<'_>) -> anyhow::Result<()> {
        let (mut readings, mut number) = (Fields::default(), 0);
        for index in 0..self.file.num_row_groups() {
            let mut values = Values::default();
            let fits = guarded(|| values.read(&*self.file.get_row_group(index)?, &self.columns))?;
            ensure!(
                fits,
                "a row group takes over {IMPORT_ROW_GROUP_BYTES_MAX} bytes of memory, as no export's does; {FOREIGN}"
            );
            // Stable, so that each row's columns stay in order.
            values.cells.sort_by_key(|&(row, ..)| row);
            for row in values.cells.chunk_by(|one, other| one.0 == other.0) {
                number += 1;
                let [(_, 0, Cell::Text(device)), (_, 1, Cell::Decimal(time)), cells @ ..] = row
                else {
                    sink(number, Entry::Rejected("the row has no device or no time".into()))?;
                    continue;
                };
                let time = time.mantissa().checked_mul(self.time_unit).unwrap_or(-1);
                let device = self
                    .given
                    .replace(values.text(*device))
                    .map_err(|why| anyhow!("row {number}: {why}"))?;
                if !saltline_sdk::Timestamp::from_nanos(time).is_storable() {
                    let reason = format!("the time {}", crate::base::time::TimeError::Range);
                    sink(number, Entry::Rejected(reason))?;
                    continue;
                }
                readings.clear();
                for &(_, column, cell) in cells {
                    readings.push(self.metrics[column as usize - 2].as_bytes(), values.cell(cell));
                }
                reader::emit(&mut readings, number, device, time, sink)?;
            }
        }
        Ok(())
    }
}

/// The library trusts some of what a file says of itself, and panics where that is wrong.
fn guarded<T>(read: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(read)).map_err(|_| anyhow!(DAMAGED))?.context(DAMAGED)
}

fn is_device(column: &ColumnDescriptor) -> bool {
    column.name() == "device" && column.physical_type() == Physical::BYTE_ARRAY && is_metric(column)
}

/// Of `ts`, which release 0.2.0 wrote in nanoseconds.
fn nanos_per_unit(column: &ColumnDescriptor) -> Option<i64> {
    let is = |unit| column.logical_type_ref() == Some(&LogicalType::timestamp(true, unit));
    let nanos = if is(TimeUnit::MICROS) { Some(1000) } else { is(TimeUnit::NANOS).then_some(1) };
    nanos.filter(|_| column.name() == "ts" && is_flat(column))
}

fn is_nanos(column: &ColumnDescriptor) -> bool {
    column.name() == NANOS_COLUMN && column.physical_type() == Physical::INT64 && is_metric(column)
}

fn is_metric(column: &ColumnDescriptor) -> bool {
    is_flat(column)
        && matches!(
            (column.physical_type(), column.logical_type_ref()),
            (Physical::DOUBLE | Physical::BOOLEAN | Physical::INT64, None)
                | (Physical::INT64, Some(LogicalType::Integer { .. }))
                | (Physical::BYTE_ARRAY, Some(LogicalType::String))
        )
}

fn is_flat(column: &ColumnDescriptor) -> bool {
    column.path().parts().len() == 1 && column.max_rep_level() == 0
}

impl Values {
    /// Takes one column after another, since a reader for each of thousands would take more memory than
    /// their values. False if they do not fit.
    fn read(&mut self, group: &dyn RowGroupReader, columns: &[usize]) -> anyhow::Result<bool> {
        let rows = group.metadata().num_rows();
        for (place, &index) in (0..).zip(columns) {
            let chunk = group.metadata().column(index);
            let nulls = chunk.statistics().and_then(|statistics| statistics.null_count_opt());
            if nulls == Some(rows as u64) {
                continue;
            }
            let is_unsigned =
                chunk.column_descr().logical_type_ref() == Some(&LogicalType::integer(64, false));
            let place = (place, rows);
            let fits = match group.get_column_reader(index)? {
                ColumnReader::DoubleColumnReader(column) => {
                    self.column(column, place, |&float, _| Ok(Cell::from_f64(float)))
                }
                ColumnReader::Int64ColumnReader(column) if is_unsigned => {
                    self.column(column, place, |it, _| Ok(Some(Cell::from_u64(it.cast_unsigned()))))
                }
                ColumnReader::Int64ColumnReader(column) => {
                    self.column(column, place, |&it, _| Ok(Some(Cell::Decimal(it.into()))))
                }
                ColumnReader::BoolColumnReader(column) => {
                    self.column(column, place, |&truth, _| Ok(Some(Cell::Bool(truth))))
                }
                ColumnReader::ByteArrayColumnReader(column) => {
                    let mut last = (0, 0);
                    self.column(column, place, |bytes: &ByteArray, text| {
                        // A device's id is the same for many rows.
                        if text.as_bytes()[last.0..last.1] != *bytes.data() {
                            text.push_str(bytes.as_utf8()?);
                            last = (text.len() - bytes.len(), text.len());
                        }
                        Ok(Some(Cell::Text((last.0 as u32, last.1 as u32))))
                    })
                }
                _ => bail!("a column has an unexpected type"),
            };
            if !fits? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn column<T: DataType>(
        &mut self,
        mut reader: ColumnReaderImpl<T>,
        (column, rows): (u32, i64),
        mut cell: impl FnMut(&T::T, &mut String) -> anyhow::Result<Option<Cell<Span>>>,
    ) -> anyhow::Result<bool> {
        let (mut levels, mut values, mut done) = (Vec::new(), Vec::new(), 0);
        loop {
            levels.clear();
            values.clear();
            let (count, ..) =
                reader.read_records(BATCH_ROWS, Some(&mut levels), None, &mut values)?;
            ensure!(
                (done + count) as i64 <= rows.min(u32::MAX.into()),
                "a column has too many rows"
            );
            if count == 0 {
                ensure!(done as i64 == rows, "a column has too few rows");
                return Ok(true);
            }
            // A column that is never null has no levels.
            let present = (0..count).filter(|&row| levels.get(row) != Some(&0));
            for (row, value) in present.zip(&values) {
                let cell = cell(value, &mut self.text)?;
                self.cells.extend(cell.map(|cell| ((done + row) as u32, column, cell)));
                if size_of_val(&*self.cells) + self.text.len() > IMPORT_ROW_GROUP_BYTES_MAX {
                    return Ok(false);
                }
            }
            done += count;
        }
    }

    fn text(&self, (start, end): Span) -> &str {
        &self.text[start as usize..end as usize]
    }

    fn cell(&self, cell: Cell<Span>) -> Cell<&str> {
        match cell {
            Cell::Decimal(decimal) => Cell::Decimal(decimal),
            Cell::UInt(integer) => Cell::UInt(integer),
            Cell::Float(float) => Cell::Float(float),
            Cell::Bool(truth) => Cell::Bool(truth),
            Cell::Text(span) => Cell::Text(self.text(span)),
        }
    }
}
