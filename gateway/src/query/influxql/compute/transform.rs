//! Functions of consecutive points. They take them in the answer's order.

use std::collections::VecDeque;
use std::ops::Range;

use super::point::Point;
use crate::query::influxql::plan::{Grid, Transform, apply};
use crate::query::influxql::syntax::Operator;
use crate::query::influxql::value::Value;

/// What a transform remembers.
#[derive(Default)]
pub struct History {
    last: Option<(i64, Value)>,
    window: VecDeque<f64>,
    sum: f64,
    /// The points since `sum` was last worked out afresh.
    drift: usize,
}

impl History {
    /// The transform's value at a point, if it has one.
    pub fn step(&mut self, transform: &Transform, time: i64, value: &Value) -> Option<Value> {
        let value = match transform {
            Transform::Elapsed(_) => (!value.is_null()).then_some(Value::Null)?,
            _ => value.numeric()?,
        };
        match *transform {
            Transform::Elapsed(unit) => {
                let (before, _) = self.last.replace((time, value))?;
                Some(Value::from_whole((i128::from(time) - i128::from(before)) / i128::from(unit)))
            }
            Transform::CumulativeSum => {
                let total = self.last.take().map_or(Value::Float(0.0), |(_, total)| total);
                Some(self.last.insert((time, apply(Operator::Add, &total, &value))).1.clone())
            }
            Transform::MovingAverage(size) => self.average(size, value.float()?).map(Value::Float),
            Transform::Difference { drops_falls } => Some(self.change(time, value, drops_falls)?.1),
            Transform::Derivative { unit, drops_falls } => {
                let (nanos, change) = self.change(time, value, drops_falls)?;
                Some(Value::Float(change.float()? / (nanos as f64 / unit as f64)))
            }
        }
    }

    /// The time and the change since the last point. Of points at one time, the first counts.
    fn change(&mut self, time: i64, value: Value, drops_falls: bool) -> Option<(u64, Value)> {
        if self.last.as_ref().is_some_and(|(before, _)| *before == time) {
            return None;
        }
        let (before, old) = self.last.replace((time, value.clone()))?;
        let change = apply(Operator::Subtract, &value, &old);
        let is_dropped = drops_falls && change.float()? < 0.0;
        (!is_dropped).then_some((time.abs_diff(before), change))
    }

    fn average(&mut self, size: usize, value: f64) -> Option<f64> {
        let gone = (self.window.len() == size).then(|| self.window.pop_front()).flatten();
        self.window.push_back(value);
        self.sum += value - gone.unwrap_or(0.0);
        self.drift += 1;
        // Or one huge value would blur every later mean.
        if self.drift >= size.max(8) || size <= 64 {
            (self.sum, self.drift) = (self.window.iter().sum(), 0);
        }
        (self.window.len() == size).then(|| self.sum / size as f64)
    }

    pub fn bytes(&self) -> usize {
        self.window.capacity() * size_of::<f64>()
    }
}

/// The area under straight lines between points, oldest first.
#[derive(Default)]
pub struct Integral {
    last: Option<(i64, f64)>,
    bucket: Range<i64>,
    area: f64,
}

impl Integral {
    /// Returns the bucket that this point ends. As in InfluxDB, the area over empty buckets goes to the next point's.
    pub fn step(&mut self, grid: Option<&Grid>, unit: i64, time: i64, value: f64) -> Option<Point> {
        let bucket_of = |time| grid.map_or(0..i64::MAX, |grid| grid.of(time));
        let area = |(from, low): (i64, f64), (to, high): (i64, f64)| {
            0.5 * (low + high) * ((to - from) as f64 / unit as f64)
        };
        let Some(mut last) = self.last.replace((time, value)) else {
            self.bucket = bucket_of(time);
            return None;
        };
        let mut ended = None;
        if time >= self.bucket.end && time > last.0 {
            let slope = (value - last.1) / (time - last.0) as f64;
            let edge = (self.bucket.end, last.1 + slope * (self.bucket.end - last.0) as f64);
            ended = Some(Point::new(self.bucket.start, Value::Float(self.area + area(last, edge))));
            (last, self.bucket, self.area) = (edge, bucket_of(time), 0.0);
        }
        self.area += area(last, (time, value));
        ended
    }

    pub fn finish(&self) -> Option<Point> {
        let (time, _) = self.last?;
        let is_begun = time != self.bucket.start || self.area != 0.0;
        is_begun.then(|| Point::new(self.bucket.start, Value::Float(self.area)))
    }
}
