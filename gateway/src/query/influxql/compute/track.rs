//! One call, for one group of series.

use std::collections::BTreeMap;

use saltline_engine::aggregate::Summary;

use super::fill::fill;
use super::point::Point;
use super::reduction::{Candidate, Reduction};
use super::transform::{History, Integral};
use crate::query::influxql::error::Result;
use crate::query::influxql::memory::Share;
use crate::query::influxql::plan::{Call, Function, Plan};
use crate::query::influxql::syntax::Fill;
use crate::query::influxql::value::{Rows, Value};

const BUCKET_BYTES: usize = 2 * size_of::<(i64, Reduction)>();

/// What the functions of numbers have met.
#[derive(Clone, Copy, Default)]
pub struct Met {
    pub numbers: bool,
    pub texts: bool,
}

#[derive(Default)]
pub struct Track {
    /// By their start.
    open: BTreeMap<i64, Reduction>,
    open_bytes: usize,
    /// The points of the buckets that are complete, or the inputs of a descending integral.
    closed: Vec<Point>,
    closed_bytes: usize,
    integral: Integral,
    /// For each transform.
    histories: Vec<History>,
    /// How many points have come out of them.
    pub passed: usize,
    /// Those that are within the limit and not yet in a row.
    pub ready: Vec<Point>,
}

impl Track {
    pub fn bytes(&self) -> usize {
        self.open_bytes
            + self.closed_bytes
            + self.histories.iter().map(History::bytes).sum::<usize>()
    }

    /// `is_ordered` if these and all later rows come in the answer's order.
    pub fn add(
        &mut self,
        (plan, call): (&Plan, &Call),
        rows: &Rows,
        is_ordered: bool,
        met: &mut Met,
    ) {
        // A subquery's first bucket may start before the range, and it holds only what lies within.
        let is_wanted = |time: i64| {
            call.times == plan.times
                || call.times.contains(&time)
                || plan.inner_grid().is_some_and(|grid| grid.of(call.times.start).start == time)
        };
        let values = rows.iter().filter_map(|(time, row)| {
            let value = &row[call.input];
            let is_text = matches!(value, Value::Text(_));
            met.texts |= is_text;
            met.numbers |= !is_text && !value.is_null();
            let is_taken = !(value.is_null() || is_text && call.for_numbers.is_some());
            (is_taken && is_wanted(time)).then_some((time, value, row))
        });
        let function = match &call.function {
            None => {
                return values.for_each(|(time, value, _)| {
                    self.pass(plan, call, Point::new(time, value.clone()))
                });
            }
            Some(Function::Integral(unit)) => {
                for (time, value, _) in values {
                    let value = value.numeric().unwrap_or_default();
                    let point = match value.float() {
                        Some(float) if !plan.is_descending => {
                            self.integral.step(plan.grid.as_ref(), *unit, time, float)
                        }
                        _ => Some(Point::new(time, value)),
                    };
                    self.closed_bytes += point.as_ref().map_or(0, Point::bytes);
                    self.closed.extend(point);
                }
                return;
            }
            Some(function) => function,
        };
        let keeps_booleans =
            call.for_numbers.is_none() || matches!(function, Function::Min | Function::Max);
        let keeps_rows =
            plan.keeps_rows || matches!(function, Function::Rank { by, .. } if !by.is_empty());
        let mut values = values.peekable();
        while let Some(&(time, ..)) = values.peek() {
            let bucket = plan.bucket_of(time);
            if is_ordered && !self.open.contains_key(&bucket.start) {
                self.close(plan, function);
            }
            let (reduction, mut growth) = self.reduction(function, bucket.start);
            let mut next = values.next();
            while let Some((time, value, row)) = next {
                let number = if keeps_booleans { None } else { value.numeric() };
                let (value, row) =
                    (number.as_ref().unwrap_or(value), if keeps_rows { row } else { &[] });
                growth += reduction.add(function, Candidate { time, value, row });
                next = values.next_if(|(time, ..)| bucket.contains(time));
            }
            self.open_bytes = self.open_bytes.saturating_add_signed(growth);
        }
    }

    /// Each summary lies within a bucket, and within the call's times or outside them.
    pub fn add_summaries(
        &mut self,
        (plan, call): (&Plan, &Call),
        series: &[(i64, Summary)],
        met: &mut Met,
    ) {
        let Some(function) = &call.function else { return };
        for (start, summary) in series.iter().filter(|(start, _)| call.times.contains(start)) {
            met.numbers |= summary.count > 0;
            met.texts |= summary.skipped > 0;
            let (reduction, growth) = self.reduction(function, plan.bucket_of(*start).start);
            reduction.add_summary(function, *start, summary);
            self.open_bytes += growth as usize;
        }
    }

    /// With the memory that it adds.
    fn reduction(&mut self, function: &Function, start: i64) -> (&mut Reduction, isize) {
        let mut growth = 0;
        let reduction = self.open.entry(start).or_insert_with(|| {
            growth = BUCKET_BYTES as isize;
            Reduction::new(function)
        });
        (reduction, growth)
    }

    fn close(&mut self, plan: &Plan, function: &Function) {
        let keeps_times = matches!(function, Function::Rank { .. }) || plan.shows_point_times();
        while let Some((start, reduction)) =
            if plan.is_descending { self.open.pop_last() } else { self.open.pop_first() }
        {
            let before = self.closed.len();
            reduction.finish(function, plan.is_descending, &mut self.closed);
            for point in &mut self.closed[before..] {
                point.time = if keeps_times { point.time } else { start };
                self.closed_bytes += point.bytes();
            }
        }
        self.open_bytes = 0;
    }

    /// Makes all its points ready. `memory` grows by what filling takes.
    pub fn finish(&mut self, (plan, call): (&Plan, &Call), memory: &mut Share) -> Result<()> {
        let Some(function) = &call.function else { return Ok(()) };
        self.close(plan, function);
        let mut points = std::mem::take(&mut self.closed);
        match (function, &plan.grid) {
            (Function::Integral(unit), grid) if plan.is_descending => {
                let mut step = |Point { time, value, .. }| {
                    self.integral.step(grid.as_ref(), *unit, time, value.float()?)
                };
                points = points.into_iter().rev().filter_map(&mut step).collect();
                points.extend(self.integral.finish());
                points.reverse();
            }
            (Function::Integral(_), _) => points.extend(self.integral.finish()),
            (Function::Distinct | Function::Rank { .. }, _) | (_, None) => {}
            (_, Some(_)) if plan.fill == Fill::None => {}
            (_, Some(grid)) => points = fill((plan, grid, call), points, memory)?,
        }
        if call.transforms.is_empty() {
            points.truncate(plan.rows.end());
            points.drain(..plan.rows.offset.min(points.len()));
            self.ready = points;
        } else {
            points.into_iter().for_each(|point| self.pass(plan, call, point));
        }
        Ok(())
    }

    fn pass(&mut self, plan: &Plan, call: &Call, Point { time, value, .. }: Point) {
        self.histories.resize_with(call.transforms.len(), History::default);
        let mut steps = self.histories.iter_mut().zip(&call.transforms);
        let value = steps.try_fold(value, |value, (history, one)| history.step(one, time, &value));
        if let Some(value) = value {
            self.ready.extend(plan.rows.contains(self.passed).then(|| Point::new(time, value)));
            self.passed += 1;
        }
    }
}
