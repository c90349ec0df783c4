//! The rows of a data frame as points, read through Arrow's C stream interface.

use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::{
    Float16Type, Float32Type, Float64Type, Int8Type, Int16Type, Int32Type, Int64Type,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt8Type, UInt16Type, UInt32Type, UInt64Type,
};
use arrow_array::{Array, ArrowPrimitiveType, RecordBatch, RecordBatchReader, new_empty_array};
use arrow_schema::{DataType, TimeUnit};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use saltline_sdk::{Client, Error, Timestamp, Value};

use crate::errors::raise;

/// Between so many, it looks for Ctrl-C.
const STEP_ROWS: usize = 8192;

type Cells<'a> = Box<dyn Fn(usize) -> Value + 'a>;

enum Device {
    Named(String),
    Column(usize),
}

pub struct Frame {
    stream: RecordBatchStreamReader,
    device: Device,
    time: usize,
    metrics: Vec<(usize, String)>,
    /// What is left of the stream's last batch.
    rest: RecordBatch,
    pub written: usize,
}

fn invalid(message: impl ToString) -> PyErr {
    raise("InvalidPointError", message)
}

impl Frame {
    /// Fails for all that the columns' names and types can show, before any row is written.
    pub fn new(
        source: &Bound<'_, PyAny>,
        device: Option<String>,
        device_column: Option<&str>,
        time_column: &str,
    ) -> PyResult<Self> {
        let stream = take_stream(source.call_method0("__arrow_c_stream__")?.cast()?)?;
        let schema = stream.schema();
        let find = |name: &str, option: &str| {
            let missing = |_| {
                invalid(format!("the frame has no column {name:?}; name another with {option}"))
            };
            schema.index_of(name).map_err(missing)
        };
        let time = find(time_column, "time_column")?;
        match schema.field(time).data_type() {
            DataType::Timestamp(_, Some(_)) => {}
            DataType::Timestamp(_, None) => {
                return Err(invalid(format!(
                    "the times in {time_column:?} have no zone; localize them first"
                )));
            }
            other => {
                return Err(invalid(format!(
                    "the column {time_column:?} holds {other}, and not times"
                )));
            }
        }
        let device = match (device, device_column) {
            (Some(id), None) => Device::Named(id),
            (None, name) => Device::Column(find(
                name.unwrap_or("device"),
                "device_column, or give a device_id",
            )?),
            _ => return Err(invalid("give device_id or device_column, not both")),
        };
        let mut metrics = Vec::new();
        for (place, field) in schema.fields().iter().enumerate().filter(|(place, _)| *place != time)
        {
            let (name, kind) = (field.name(), field.data_type());
            if cells(&new_empty_array(kind)).is_none() {
                return Err(invalid(format!(
                    "the column {name:?} holds {kind}, and must be cast to integers, floats, booleans or text"
                )));
            }
            if device.column() != Some(place) {
                metrics.push((place, name.clone()));
            }
        }
        Ok(Self { stream, device, time, metrics, rest: RecordBatch::new_empty(schema), written: 0 })
    }

    /// False at the end.
    pub fn next_rows(&mut self, py: Python<'_>) -> PyResult<bool> {
        while self.rest.num_rows() == 0 {
            let Some(batch) = py.detach(|| self.stream.next()).transpose().map_err(invalid)? else {
                return Ok(false);
            };
            for (column, what) in [(Some(self.time), "time"), (self.device.column(), "device")] {
                let nulls = column.and_then(|column| batch.column(column).logical_nulls());
                if let Some(row) =
                    nulls.and_then(|nulls| nulls.iter().position(|is_valid| !is_valid))
                {
                    let (row, written) = (self.written + row, self.written);
                    return Err(invalid(format!(
                        "row {row} has no {what}; {written} rows are written"
                    )));
                }
            }
            self.rest = batch;
        }
        Ok(true)
    }

    /// Writes some of the rows. After an error, it goes on with the one that failed.
    pub fn write_rows(&mut self, client: &Client) -> Result<(), Error> {
        let (rows, first) = (self.rest.slice(0, self.rest.num_rows().min(STEP_ROWS)), self.written);
        let column =
            |place| cells(rows.column(place)).unwrap_or_else(|| Box::new(|_| None::<f64>.into()));
        let metrics =
            Vec::from_iter(self.metrics.iter().map(|(place, name)| (name, column(*place))));
        let (ids, (times, unit)) =
            (self.device.column().map(column), times(rows.column(self.time)));
        let outcome = times.iter().enumerate().try_for_each(|(row, time)| {
            let id = ids.as_ref().map(|ids| ids(row).canonical().to_string());
            let time = Timestamp::from_nanos(time.saturating_mul(unit));
            let readings = metrics.iter().map(|(name, cells)| (name, cells(row)));
            client.write_point(id.as_deref().unwrap_or(self.device.name()), time, readings)?;
            self.written += 1;
            Ok(())
        });
        let done = self.written - first;
        self.rest = self.rest.slice(done, self.rest.num_rows() - done);
        outcome
    }
}

impl Device {
    fn column(&self) -> Option<usize> {
        if let Self::Column(column) = self { Some(*column) } else { None }
    }

    fn name(&self) -> &str {
        if let Self::Named(name) = self { name } else { "" }
    }
}

#[expect(unsafe_code, reason = "Arrow's C interface hands over a pointer")]
fn take_stream(capsule: &Bound<'_, PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of this name holds an `ArrowArrayStream`, which this moves out and marks as released.
    unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) }.map_err(invalid)
}

/// With the nanoseconds of their unit.
fn times(array: &dyn Array) -> (&[i64], i64) {
    match array.data_type() {
        DataType::Timestamp(TimeUnit::Second, _) => {
            (array.as_primitive::<TimestampSecondType>().values(), 1_000_000_000)
        }
        DataType::Timestamp(TimeUnit::Millisecond, _) => {
            (array.as_primitive::<TimestampMillisecondType>().values(), 1_000_000)
        }
        DataType::Timestamp(TimeUnit::Microsecond, _) => {
            (array.as_primitive::<TimestampMicrosecondType>().values(), 1000)
        }
        _ => (array.as_primitive::<TimestampNanosecondType>().values(), 1),
    }
}

/// `None` for a type that is no metric.
fn cells<'a>(array: &'a dyn Array) -> Option<Cells<'a>> {
    fn numbers<T: ArrowPrimitiveType<Native: Into<Value>>>(array: &dyn Array) -> Cells<'_> {
        let values = array.as_primitive::<T>().values();
        Box::new(|row| values[row].into())
    }
    let values: Cells<'a> = match array.data_type() {
        DataType::Float64 => numbers::<Float64Type>(array),
        DataType::Float32 => numbers::<Float32Type>(array),
        DataType::Float16 => {
            Box::new(|row| array.as_primitive::<Float16Type>().value(row).to_f32().into())
        }
        DataType::Int8 => numbers::<Int8Type>(array),
        DataType::Int16 => numbers::<Int16Type>(array),
        DataType::Int32 => numbers::<Int32Type>(array),
        DataType::Int64 => numbers::<Int64Type>(array),
        DataType::UInt8 => numbers::<UInt8Type>(array),
        DataType::UInt16 => numbers::<UInt16Type>(array),
        DataType::UInt32 => numbers::<UInt32Type>(array),
        DataType::UInt64 => numbers::<UInt64Type>(array),
        DataType::Boolean => Box::new(|row| array.as_boolean().value(row).into()),
        DataType::Utf8 => Box::new(|row| array.as_string::<i32>().value(row).into()),
        DataType::LargeUtf8 => Box::new(|row| array.as_string::<i64>().value(row).into()),
        DataType::Utf8View => Box::new(|row| array.as_string_view().value(row).into()),
        DataType::Null => Box::new(|_| None::<f64>.into()),
        DataType::Dictionary(..) => {
            let dictionary = array.as_any_dictionary();
            let words = cells(dictionary.values())?;
            // With no words every row is null.
            let keys = if dictionary.values().is_empty() {
                Vec::new()
            } else {
                dictionary.normalized_keys()
            };
            Box::new(move |row| words(keys[row]))
        }
        _ => return None,
    };
    Some(match array.logical_nulls().filter(|nulls| nulls.null_count() > 0) {
        Some(nulls) => Box::new(move |row| nulls.is_valid(row).then(|| values(row)).into()),
        None => values,
    })
}
