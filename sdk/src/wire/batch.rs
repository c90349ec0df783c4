//! Decoding a batch.

use std::ops::Range;

use super::column::{ColumnReader, Reading, take_delta};
use super::fields::Fields;
use super::message::{
    BODY_BYTES_MAX, POINTS_MAX, SHAPE_NAMES_MAX, Timing, VALUES_MAX, WireError, body_bytes,
    split_batch, within,
};
use crate::model::{BootId, Timestamp};

/// A batch whose structure has been checked. Its names, times and values have not.
#[derive(Clone, Debug)]
pub struct Batch {
    timing: Timing,
    points: usize,
    values: usize,
    device_ids: String,
    shapes: Vec<Vec<String>>,
    shape_columns: Vec<Vec<usize>>,
    series: Vec<Series>,
    mantissas: usize,
    order: Vec<u8>,
    times: Vec<u8>,
    columns: Vec<Vec<u8>>,
}

#[derive(Clone, Debug)]
struct Series {
    device_id: Range<usize>,
    shape: usize,
    first_mantissa: usize,
}

/// One point of a [`Batch`].
#[derive(Clone, Copy, Debug)]
pub struct Point<'a> {
    /// The device's id.
    pub device: &'a str,
    /// The point's time.
    pub time: Timestamp,
    /// Where [`Batch::shapes`] has the names of its metrics.
    pub shape: usize,
    /// A value for each of those names.
    pub values: &'a [Reading<'a>],
}

impl Batch {
    /// Reads a published batch, within the limits that [this module](super) states.
    pub fn decode(payload: &[u8]) -> Result<Self, WireError> {
        let (boot, compressed) = split_batch(payload)?;
        Self::decompress(boot, compressed)
    }

    /// How its times are meant.
    pub fn timing(&self) -> Timing {
        self.timing
    }

    /// The distinct lists of metric names.
    pub fn shapes(&self) -> &[Vec<String>] {
        &self.shapes
    }

    /// How many points it holds.
    pub fn len(&self) -> usize {
        self.points
    }

    /// Whether it holds no point.
    pub fn is_empty(&self) -> bool {
        self.points == 0
    }

    /// How many values its points hold together.
    pub fn value_count(&self) -> usize {
        self.values
    }

    /// Visits the points in the order in which they were written.
    pub fn for_each_point(&self, visit: impl FnMut(Point<'_>)) {
        let walked = self.walk(visit);
        debug_assert!(walked.is_ok(), "decoding made the same walk");
    }

    pub(crate) fn decompress(boot: Option<BootId>, compressed: &[u8]) -> Result<Self, WireError> {
        let size =
            body_bytes(compressed).ok_or(WireError::Malformed("no zstd frame with a size"))?;
        let size = within(size, BODY_BYTES_MAX, "decompressed bytes")?;
        let body = zstd::bulk::decompress(compressed, size)
            .map_err(|_| WireError::Malformed("the zstd frame is damaged"))?;
        let mut batch = Self::from_body(&body)?;
        batch.timing.boot = boot;
        Ok(batch)
    }

    pub(super) fn from_body(body: &[u8]) -> Result<Self, WireError> {
        let mut fields = Fields(body);
        let backfill = fields.take()?;
        let points = within(fields.take()?, POINTS_MAX, "points")?;

        let mut device_ids = String::new();
        let devices = fields.list(POINTS_MAX, "devices", |fields| {
            let start = device_ids.len();
            device_ids.push_str(fields.take()?);
            Ok(start..device_ids.len())
        })?;

        let names: Vec<&str> = fields.list(SHAPE_NAMES_MAX, "metric names", Fields::take)?;
        let (mut name_count, mut name_bytes) = (0, 0);
        let shape_columns = fields.list(POINTS_MAX, "shapes", |fields| {
            fields.list(SHAPE_NAMES_MAX, "names in shapes", |fields| {
                let column = fields.index(names.len())?;
                name_count = within(name_count + 1, SHAPE_NAMES_MAX, "names in shapes")?;
                name_bytes += names[column].len();
                within(name_bytes, BODY_BYTES_MAX, "bytes of names in shapes").map(|_| column)
            })
        })?;
        let spell = |shape: &Vec<usize>| shape.iter().map(|&name| names[name].to_owned()).collect();

        let mut mantissas = 0;
        let series = fields.list(POINTS_MAX, "series", |fields| {
            let device_id = devices[fields.index(devices.len())?].clone();
            let shape = fields.index(shape_columns.len())?;
            let first_mantissa = mantissas;
            mantissas = within(mantissas + shape_columns[shape].len(), VALUES_MAX, "values")?;
            Ok(Series { device_id, shape, first_mantissa })
        })?;

        let mut stream = || fields.take::<&[u8]>().map(<[u8]>::to_vec);
        let mut batch = Self {
            order: stream()?,
            times: stream()?,
            columns: names.iter().map(|_| stream()).collect::<Result<_, _>>()?,
            shapes: shape_columns.iter().map(spell).collect(),
            values: 0,
            timing: Timing { backfill, boot: None },
            points,
            device_ids,
            shape_columns,
            series,
            mantissas,
        };
        fields.finish()?;
        batch.values = batch.walk(|_| ())?;
        Ok(batch)
    }

    /// Returns how many values there were.
    fn walk(&self, mut visit: impl FnMut(Point<'_>)) -> Result<usize, WireError> {
        let (mut order, mut times) = (&self.order[..], &self.times[..]);
        let (mut previous_series, mut previous_time, mut value_count) = (0, 0, 0);
        let mut columns: Vec<_> =
            self.columns.iter().map(|bytes| ColumnReader::new(bytes)).collect();
        let mut mantissas = vec![0; self.mantissas];
        let mut values = Vec::new();
        for _ in 0..self.points {
            let series = take_delta(&mut order, &mut previous_series)
                .and_then(|number| self.series.get(usize::try_from(number).ok()?))
                .ok_or(WireError::Malformed("a point has no series"))?;
            let time = take_delta(&mut times, &mut previous_time)
                .ok_or(WireError::Malformed("a point has no time"))?;
            let shape = &self.shape_columns[series.shape];
            value_count = within(value_count + shape.len(), VALUES_MAX, "values")?;
            values.clear();
            for (&column, previous) in shape.iter().zip(&mut mantissas[series.first_mantissa..]) {
                let Some(reading) = columns[column].read(previous) else {
                    return Err(WireError::Malformed("a value is missing or invalid"));
                };
                values.push(reading);
            }
            visit(Point {
                device: &self.device_ids[series.device_id.clone()],
                time: Timestamp::from_nanos(time),
                shape: series.shape,
                values: &values,
            });
        }
        if order.is_empty()
            && times.is_empty()
            && columns.iter().all(|column| column.rest.is_empty())
        {
            Ok(value_count)
        } else {
            Err(WireError::Malformed("a column is longer than its points"))
        }
    }
}
