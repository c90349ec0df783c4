//! Encoding a batch, point by point.

use std::ops::Range;

use foldhash::HashMap;

use super::column::{ColumnWriter, Reading, put_delta};
use super::fields::put;
use super::interner::Interner;
use super::message::{Timing, payload};
use crate::model::{BootId, Timestamp};

/// Ends each name in a [`ShapeKey`]. UTF-8 never contains it.
const NAME_END: u8 = 0xff;
const ZSTD_LEVEL: i32 = 1;
/// No less than a length or an index takes in the body.
const FIELD_BYTES: usize = 5;

/// A list of metric names, in a form that is compared and hashed in one step.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct ShapeKey(Vec<u8>);

impl ShapeKey {
    #[inline]
    pub(crate) fn push(&mut self, name: &str) {
        self.0.extend_from_slice(name.as_bytes());
        self.0.push(NAME_END);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.0.split_inclusive(|&byte| byte == NAME_END).map(|name| &name[..name.len() - 1])
    }
}

/// Gathers points into a batch. Once it has been used and cleared, adding a point allocates nothing.
///
/// It checks neither names nor limits: [`Batch::decode`](super::Batch::decode) refuses a batch that
/// is too large.
#[derive(Debug, Default)]
pub struct BatchBuilder {
    timing: Timing,
    points: usize,
    size: usize,
    devices: Interner,
    names: Interner,
    shape_keys: Interner,
    /// Each shape's stretch of `shape_columns`.
    shapes: Vec<Range<usize>>,
    shape_columns: Vec<usize>,
    series_numbers: HashMap<(usize, usize), usize>,
    series: Vec<Series>,
    mantissas: Vec<i64>,
    order: Vec<u8>,
    times: Vec<u8>,
    previous_series: i64,
    previous_time: i64,
    latest_uptime: i64,
    /// One for each name, then spares from earlier batches.
    columns: Vec<ColumnWriter>,
    scratch_key: ShapeKey,
}

/// A device that reports a shape.
#[derive(Debug)]
struct Series {
    device: usize,
    shape: usize,
    /// Where its previous values start in `mantissas`.
    first_mantissa: usize,
}

impl BatchBuilder {
    /// An empty batch. With `backfill`, the gateway accepts times before 2000.
    pub fn new(backfill: bool) -> Self {
        Self::with_timing(Timing { backfill, boot: None })
    }

    /// An empty batch whose times are meant as `timing` says.
    pub fn with_timing(timing: Timing) -> Self {
        Self { timing, ..Self::default() }
    }

    pub(crate) fn set_boot(&mut self, boot: Option<BootId>) {
        self.timing.boot = boot;
    }

    /// Its boot and its latest uptime.
    pub(crate) fn latest_uptime(&self) -> Option<(BootId, i64)> {
        self.timing.boot.map(|boot| (boot, self.latest_uptime))
    }

    /// Adds a point. Names without a value, and values without a name, are left out.
    pub fn push(
        &mut self,
        device: &str,
        time: Timestamp,
        names: &[impl AsRef<str>],
        values: &[Reading<'_>],
    ) {
        let mut key = std::mem::take(&mut self.scratch_key);
        key.clear();
        names.iter().take(values.len()).for_each(|name| key.push(name.as_ref()));
        self.push_keyed(device, time, &key, values.iter().copied());
        self.scratch_key = key;
    }

    /// Adds a point, which has a value for each name in `key`.
    pub(crate) fn push_keyed<'a>(
        &mut self,
        device: &str,
        time: Timestamp,
        key: &ShapeKey,
        values: impl Iterator<Item = Reading<'a>>,
    ) {
        let shape = self.shape_number(key);
        let series = self.series_number(device, shape);
        let mut added = put_delta(&mut self.order, series as i64, &mut self.previous_series)
            + put_delta(&mut self.times, time.as_nanos(), &mut self.previous_time);
        let columns = &self.shape_columns[self.shapes[shape].clone()];
        let mantissas = &mut self.mantissas[self.series[series].first_mantissa..];
        for ((&column, previous), reading) in columns.iter().zip(mantissas).zip(values) {
            let column = &mut self.columns[column];
            let before = column.bytes.len();
            column.push(reading, previous);
            added += column.bytes.len() - before;
        }
        self.size += added;
        self.points += 1;
        self.latest_uptime = self.latest_uptime.max(time.as_uptime().unwrap_or(0));
    }

    /// How many points it holds.
    pub fn len(&self) -> usize {
        self.points
    }

    /// Whether it holds no point.
    pub fn is_empty(&self) -> bool {
        self.points == 0
    }

    /// About how many bytes it takes before compression.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The message to publish. Each attempt to send it takes a `nonce` of its own.
    pub fn encode(&self, nonce: u64) -> Vec<u8> {
        payload(nonce, self.timing.boot, &self.compress())
    }

    /// Empties the batch and keeps its memory.
    pub fn clear(&mut self) {
        self.columns.truncate(self.names.len());
        self.columns.iter_mut().for_each(ColumnWriter::clear);
        self.devices.clear();
        self.names.clear();
        self.shape_keys.clear();
        self.shapes.clear();
        self.shape_columns.clear();
        self.series_numbers.clear();
        self.series.clear();
        self.mantissas.clear();
        self.order.clear();
        self.times.clear();
        (self.points, self.size, self.previous_series, self.previous_time) = (0, 0, 0, 0);
        self.latest_uptime = 0;
    }

    pub(crate) fn compress(&self) -> Vec<u8> {
        zstd::bulk::compress(&self.body(), ZSTD_LEVEL).expect("zstd accepts any bytes")
    }

    pub(super) fn body(&self) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.size + 64);
        let out = &mut body;
        put(out, (self.timing.backfill, self.points));
        put(out, self.devices.len());
        (0..self.devices.len()).for_each(|device| put(out, self.devices.key(device)));
        put(out, self.names.len());
        (0..self.names.len()).for_each(|name| put(out, self.names.key(name)));
        put(out, self.shapes.len());
        self.shapes.iter().for_each(|shape| put(out, &self.shape_columns[shape.clone()]));
        put(out, self.series.len());
        self.series.iter().for_each(|series| put(out, (series.device, series.shape)));
        put(out, (&self.order, &self.times));
        self.columns[..self.names.len()].iter().for_each(|column| put(out, &column.bytes));
        body
    }

    fn shape_number(&mut self, key: &ShapeKey) -> usize {
        let (shape, is_new) = self.shape_keys.intern(&key.0);
        if is_new {
            let start = self.shape_columns.len();
            for name in key.names() {
                let (column, _) = self.names.intern(name);
                if column == self.columns.len() {
                    self.columns.push(ColumnWriter::default());
                }
                self.shape_columns.push(column);
                // Counted for every shape, as the reader spells it out for every shape.
                self.size += name.len() + FIELD_BYTES;
            }
            self.shapes.push(start..self.shape_columns.len());
        }
        shape
    }

    fn series_number(&mut self, id: &str, shape: usize) -> usize {
        let (device, is_new) = self.devices.intern(id.as_bytes());
        if is_new {
            self.size += id.len() + 1;
        }
        *self.series_numbers.entry((device, shape)).or_insert_with(|| {
            let first_mantissa = self.mantissas.len();
            self.mantissas.resize(first_mantissa + self.shapes[shape].len(), 0);
            self.series.push(Series { device, shape, first_mantissa });
            self.size += FIELD_BYTES;
            self.series.len() - 1
        })
    }
}
