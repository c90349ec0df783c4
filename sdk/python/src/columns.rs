//! A device's points as Arrow columns, each of a type that holds its values exactly.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BooleanBuilder, Float64Builder, LargeStringBuilder};
use arrow_array::types::{Float64Type, Int64Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, RecordBatch, TimestampNanosecondArray,
};
use arrow_schema::{ArrowError, DataType};
use saltline_sdk::wire::{Batch, Reading};

/// Whole numbers below this are exact as floats.
const EXACT: f64 = (1_u64 << 53) as f64;

/// One metric's values, by kind. Each builder is padded with nulls only when it gets a value.
struct Metric {
    numbers: Float64Builder,
    /// By row, those that no float holds.
    large: BTreeMap<usize, i128>,
    booleans: BooleanBuilder,
    texts: LargeStringBuilder,
}

pub fn record_batch(batches: &[Batch]) -> Result<RecordBatch, ArrowError> {
    let mut times = Vec::with_capacity(batches.iter().map(Batch::len).sum());
    let (mut places, mut metrics) = (BTreeMap::new(), Vec::new());
    for batch in batches {
        let mut place_of = |name| {
            let next = places.len();
            *places.entry(name).or_insert(next)
        };
        let shapes = Vec::from_iter(
            batch.shapes().iter().map(|names| Vec::from_iter(names.iter().map(&mut place_of))),
        );
        metrics.resize_with(places.len(), Metric::new);
        batch.for_each_point(|point| {
            // A very large point comes in parts.
            if times.last() != Some(&point.time.as_nanos()) {
                times.push(point.time.as_nanos());
            }
            for (&place, reading) in shapes[point.shape].iter().zip(point.values) {
                metrics[place].push(times.len() - 1, reading);
            }
        });
    }
    let rows = times.len();
    let time: ArrayRef = Arc::new(TimestampNanosecondArray::from(times).with_timezone("UTC"));
    let mut columns = vec![("time".to_owned(), time)];
    let mut taken = HashSet::from(["time".to_owned()]);
    for (name, &place) in &places {
        let mut arrays = metrics[place].finish(rows);
        arrays.sort_by_key(|array| array.null_count());
        for (rank, array) in arrays.into_iter().enumerate() {
            let mut label =
                if rank == 0 { name.to_string() } else { format!("{name}:{}", suffix(&array)) };
            while (label != **name && places.contains_key(&label)) || !taken.insert(label.clone()) {
                label.insert(0, '\'');
            }
            columns.push((label, array));
        }
    }
    RecordBatch::try_from_iter_with_nullable(
        columns.into_iter().map(|(name, array)| (name, array, true)),
    )
}

/// As in a Parquet export.
fn suffix(array: &dyn Array) -> &'static str {
    match array.data_type() {
        DataType::Float64 => "double",
        DataType::Int64 => "int64",
        DataType::UInt64 => "uint64",
        DataType::Boolean => "bool",
        _ => "text",
    }
}

macro_rules! pad {
    ($builder:expr, $rows:expr) => {{
        let (builder, rows) = (&mut $builder, $rows);
        if builder.len() < rows {
            builder.append_nulls(rows - builder.len());
        }
        builder
    }};
}

impl Metric {
    fn new() -> Self {
        Self {
            numbers: Float64Builder::with_capacity(0),
            large: BTreeMap::new(),
            booleans: BooleanBuilder::with_capacity(0),
            texts: LargeStringBuilder::with_capacity(0, 0),
        }
    }

    #[inline]
    fn push(&mut self, row: usize, reading: &Reading<'_>) {
        match *reading {
            Reading::Decimal(decimal) if (decimal.mantissa() as f64).abs() < EXACT => {
                pad!(self.numbers, row).append_value(decimal.to_f64());
            }
            Reading::Decimal(whole) => _ = self.large.insert(row, whole.mantissa().into()),
            Reading::UInt(whole) => _ = self.large.insert(row, whole.into()),
            Reading::Float(float) => pad!(self.numbers, row).append_value(float),
            Reading::Bool(boolean) => pad!(self.booleans, row).append_value(boolean),
            Reading::Text(text) => pad!(self.texts, row).append_value(text),
        }
    }

    fn finish(&mut self, rows: usize) -> Vec<ArrayRef> {
        let mut arrays = self.finish_numbers(rows);
        if !self.booleans.is_empty() {
            arrays.push(Arc::new(pad!(self.booleans, rows).finish()));
        }
        if !self.texts.is_empty() {
            arrays.push(Arc::new(pad!(self.texts, rows).finish()));
        }
        arrays
    }

    fn finish_numbers(&mut self, rows: usize) -> Vec<ArrayRef> {
        if self.numbers.is_empty() && self.large.is_empty() {
            return Vec::new();
        }
        let floats: PrimitiveArray<Float64Type> = pad!(self.numbers, rows).finish();
        let is_whole = |float: &f64| {
            float.abs() < EXACT && (*float as i64 as f64).to_bits() == float.to_bits()
        };
        let are_whole = floats.values().iter().all(is_whole);
        if self.large.is_empty() {
            let whole = || Arc::new(floats.unary::<_, Int64Type>(|float| float as i64)) as ArrayRef;
            return vec![if are_whole { whole() } else { Arc::new(floats) }];
        }
        let small = |row| (are_whole && floats.is_valid(row)).then(|| floats.value(row) as i128);
        let whole = Vec::from_iter(
            (0..rows).map(|row| self.large.get(&row).copied().or_else(|| small(row))),
        );
        let is_signed = |number: &i128| i64::try_from(*number).is_ok();
        let needs_sign =
            whole.iter().flatten().all(is_signed) || whole.iter().flatten().any(|it| *it < 0);
        let signed = whole.iter().map(|number| number.filter(|_| needs_sign));
        let unsigned =
            whole.iter().map(|number| number.filter(|it| !(needs_sign && is_signed(it))));
        let mut arrays = vec![integers::<Int64Type>(signed), integers::<UInt64Type>(unsigned)];
        arrays.extend((!are_whole).then(|| Arc::new(floats) as ArrayRef));
        arrays.retain(|array| array.null_count() < rows);
        arrays
    }
}

/// Those that do not fit are null.
fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(
    numbers: impl Iterator<Item = Option<i128>>,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::from_iter(
        numbers.map(|number| T::Native::try_from(number?).ok()),
    ))
}
