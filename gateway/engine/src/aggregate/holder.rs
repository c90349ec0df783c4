//! Follows which value of each metric holds, and books its time in the buckets that it passes.
//!
//! A value holds from its time until the metric's next. It lapses for good once the device has sent
//! nothing, of any metric, for the length of the hold. It never holds into the future.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

use super::grid::Grid;
use super::number::{Number, Sample};
use super::sum::interpolate;
use super::summary::{Series, Summary};
use crate::model::{Cell, Latest};

pub type Test = Box<dyn Fn(Cell<&str>) -> bool + Send + Sync>;

/// How values hold, and what is asked of them.
pub struct Hold {
    /// The longest silence that they outlast. Above 0.
    pub length: i64,
    pub now: i64,
    /// Whether changes and rises are wanted.
    pub counts_steps: bool,
    /// A metric, and the values of it whose time is wanted.
    pub test: Option<(Arc<str>, Test)>,
    pub stand_in: Option<StandIn>,
}

/// What stands in for the numbers of a bucket that has no reading.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandIn {
    /// The number that holds at its start.
    Previous,
    /// That on the line from there to the next reading, if it holds until then.
    Linear,
}

/// What a value compares as. The text `on` or `off`, in any case, is 1 or 0, as a boolean is.
pub fn level(cell: Cell<&str>) -> Option<Number> {
    Number::of(&match cell {
        Cell::Text(text) if text.eq_ignore_ascii_case("on") => Cell::Bool(true),
        Cell::Text(text) if text.eq_ignore_ascii_case("off") => Cell::Bool(false),
        _ => cell,
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Value {
    Number(Number),
    /// The [`level`] of `on` or `off`.
    Switch(Number),
    /// A digest, so that a long text takes no memory.
    Text(u128),
}

/// A metric's newest value so far.
#[derive(Clone, Copy)]
pub(super) struct Reading {
    time: i64,
    value: Value,
    passes: Option<bool>,
    /// `i64::MAX` until a silence is known.
    lapse: i64,
}

/// One metric's buckets, with the reading whose time is not booked yet.
#[derive(Default)]
pub(super) struct Track {
    pub series: Series,
    pub reading: Option<Reading>,
}

pub(super) struct Holder {
    pub hold: Arc<Hold>,
    /// Those that are wanted. Empty means all.
    pub metrics: Vec<Arc<str>>,
    times: Range<i64>,
    /// The time of the device's newest point so far.
    pub heard: Option<i64>,
    /// When values lapsed, before or between the points that were heard last.
    lapses: Vec<i64>,
    /// The first readings after the range, of the metrics whose values hold until then.
    pub following: BTreeMap<Arc<str>, Reading>,
}

impl Value {
    fn number(self) -> Option<Number> {
        if let Self::Number(number) = self { Some(number) } else { None }
    }

    /// Whether the step to `next` is a change, and whether it is a rise.
    fn step_to(self, next: Self) -> (bool, bool) {
        match (self, next) {
            (Self::Number(from) | Self::Switch(from), Self::Number(to) | Self::Switch(to)) => {
                (from != to, from.is_below(to))
            }
            _ => (self != next, false),
        }
    }
}

impl Reading {
    pub fn is_holding_number(&self) -> bool {
        self.lapse == i64::MAX && self.value.number().is_some()
    }
}

impl Holder {
    pub fn new(hold: Arc<Hold>, metrics: Vec<Arc<str>>, times: Range<i64>) -> Self {
        Self { hold, metrics, times, heard: None, lapses: Vec::new(), following: BTreeMap::new() }
    }

    pub fn wants(&self, metric: &Arc<str>) -> bool {
        self.metrics.is_empty() || self.metrics.contains(metric)
    }

    /// Takes the times of the device's next points, before any of their values.
    pub fn hear(&mut self, times: &[i64], tracks: &mut BTreeMap<Arc<str>, Track>) {
        let (pairs, length) = (self.heard.iter().chain(times).tuple_windows(), self.hold.length);
        let silences = pairs.filter(|&(time, next)| next - time > length);
        self.lapses = silences.map(|(time, _)| time + length).collect();
        self.heard = times.last().copied().or(self.heard);
        if let Some(&first) = self.lapses.first() {
            let readings = tracks.values_mut().flat_map(|track| &mut track.reading);
            readings.for_each(|reading| reading.lapse = reading.lapse.min(first));
        }
    }

    fn lapse_after(&self, time: i64) -> i64 {
        let next = self.lapses.partition_point(|&lapse| lapse <= time);
        self.lapses.get(next).copied().unwrap_or(i64::MAX)
    }

    pub fn test_of(&self, metric: &str) -> Option<&Test> {
        self.hold.test.as_ref().filter(|(name, _)| **name == *metric).map(|(_, test)| test)
    }

    pub fn reading(&self, time: i64, cell: Cell<&str>, test: Option<&Test>) -> Reading {
        let value = match cell {
            Cell::Text(text) => level(cell).map_or_else(
                || Value::Text(xxhash_rust::xxh3::xxh3_128(text.as_bytes())),
                Value::Switch,
            ),
            _ => Value::Number(Number::of(&cell).unwrap_or_default()),
        };
        Reading { time, value, passes: test.map(|test| test(cell)), lapse: self.lapse_after(time) }
    }

    /// A value from outside the range.
    pub fn outside(&self, Latest { metric, time, value }: &Latest, holds: bool) -> Reading {
        let reading = self.reading(*time, value.borrowed(), self.test_of(metric));
        Reading { lapse: if holds { i64::MAX } else { *time }, ..reading }
    }

    /// Books the time up to `next`, and the step to it.
    pub fn push(&self, grid: &mut Grid, track: &mut Track, next: Reading) {
        let earlier = track.reading.replace(next);
        if let Some(earlier) = &earlier {
            self.book(grid, &mut track.series, earlier, Some(&next));
        }
        let start = grid.bucket(next.time).start;
        let held = grid.held(&mut track.series, start);
        held.add(None, next.passes, 0);
        if let Some(value) = self.state(&next) {
            held.add_state(Sample { time: next.time, value });
        }
        if let Some(earlier) = earlier.filter(|_| self.hold.counts_steps) {
            let (changes, rises) = earlier.value.step_to(next.value);
            held.changes += u64::from(changes);
            held.rises += u64::from(rises);
        }
    }

    /// Whether the area of the values that `summary` covers is all that is needed of them.
    pub fn accepts(&self, metric: &str, summary: &Summary) -> bool {
        summary.skipped == 0
            && !self.hold.counts_steps
            && self.test_of(metric).is_none()
            && summary.last.time < self.hold.now.min(self.lapse_after(summary.first.time))
    }

    /// Books the time up to the first value of a summary that it accepts, and goes on from the last.
    pub fn skip(&self, grid: &mut Grid, track: &mut Track, summary: &Summary) {
        let [first, last] = [summary.first, summary.last].map(|Sample { time, value }| {
            let lapse = self.lapse_after(time);
            Reading { time, value: Value::Number(value), passes: None, lapse }
        });
        if let Some(earlier) = track.reading.replace(last) {
            self.book(grid, &mut track.series, &earlier, Some(&first));
        }
    }

    /// Books the time of a metric's last value.
    pub fn finish(&self, grid: &mut Grid, metric: &str, track: &mut Track) {
        let (Some(mut last), next) = (track.reading, self.following.get(metric)) else { return };
        if next.is_none() {
            let heard = self.heard.unwrap_or(last.time);
            last.lapse = last.lapse.min(heard.saturating_add(self.hold.length));
        }
        self.book(grid, &mut track.series, &last, next);
    }

    fn book(&self, grid: &mut Grid, series: &mut Series, held: &Reading, next: Option<&Reading>) {
        let until = next.map_or(i64::MAX, |next| next.time).min(self.times.end);
        let (mut from, end) =
            (held.time.max(self.times.start), until.min(held.lapse).min(self.hold.now));
        while from < end && !grid.budget.is_exceeded() {
            let bucket = grid.bucket(from);
            let to = bucket.end.min(end);
            grid.held(series, bucket.start).add(held.value.number(), held.passes, to - from);
            let is_empty = held.time < from && until >= bucket.end.min(self.times.end);
            if is_empty && let Some(value) = self.stand_in(held, from, next) {
                let one = Summary::of_one(Sample { time: from, value }, grid.spread.clone());
                let summary = Summary { stand_in: Some(one.into()), ..Summary::default() };
                grid.push(series, bucket.start, summary);
            }
            if is_empty && let Some(value) = self.state(held) {
                grid.held(series, bucket.start).add_state(Sample { time: from, value });
            }
            from = to;
        }
    }

    fn state(&self, reading: &Reading) -> Option<Number> {
        match (reading.value, self.hold.stand_in) {
            (Value::Switch(state), Some(StandIn::Previous)) => Some(state),
            _ => None,
        }
    }

    fn stand_in(&self, held: &Reading, time: i64, next: Option<&Reading>) -> Option<Number> {
        let from = held.value.number()?;
        match self.hold.stand_in? {
            StandIn::Previous => Some(from),
            StandIn::Linear => {
                let next = next.filter(|next| next.time <= held.lapse)?;
                let (part, whole) = (time - held.time, next.time - held.time);
                Some(interpolate(from, next.value.number()?, part, whole))
            }
        }
    }
}
