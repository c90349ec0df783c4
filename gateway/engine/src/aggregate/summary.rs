//! What every aggregate function needs to know of some values.

use std::ops::Range;

use super::counter::Increase;
use super::held::{self, Held};
use super::number::{ATTOS_AT_SCALE, Number, Sample};
use super::spread::Spread;
use super::sum::Sum;
use crate::model::{Cell, Column, Values};

/// The start and the summary of each bucket that has values, oldest first.
pub type Series = Vec<(i64, Summary)>;

/// While `count` is 0, only `skipped`, `held` and `stand_in` mean anything.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Numbers and booleans.
    pub count: u64,
    /// Texts.
    pub skipped: u64,
    pub sum: Sum,
    pub min: Number,
    pub max: Number,
    pub first: Sample,
    pub last: Sample,
    /// How far the values rose as a counter, if that was asked for and is known.
    pub increase: Option<Increase>,
    /// What held in the bucket, if that was asked for. In a block: from its first number to its last.
    pub held: Option<Box<Held>>,
    pub spread: Option<Box<Spread>>,
    /// If a device has no reading here and is filled: of the number that fills it, and the other devices' numbers.
    pub stand_in: Option<Box<Summary>>,
}

impl Summary {
    /// Of the values at `indexes` of `column`, in a chunk that has `times`.
    #[inline]
    pub(crate) fn of(column: &Column, indexes: Range<usize>, times: &[i64]) -> Self {
        let (values, count) = (&column.values, indexes.len() as u64);
        let time = |index| times[column.rows.of(index) as usize];
        if let Values::Decimals { scale, mantissas } = values
            && !indexes.is_empty()
            && let ends = [time(indexes.start), time(indexes.end - 1)]
            && let Some(summary) = Self::of_decimals(&mantissas[indexes.clone()], *scale, ends)
        {
            return summary;
        }
        let sample = |index| Sample::of(column, index, times);
        let Some(first) = indexes.clone().find_map(sample) else {
            return Self { skipped: count, ..Self::default() };
        };
        let last = indexes.clone().rev().find_map(sample).unwrap_or(first);
        let summary = Self::of_any(indexes.filter_map(|index| values.get(index)), first.value);
        Self { first, last, skipped: count - summary.count, ..summary }
    }

    pub(super) fn of_one(sample: Sample, mut spread: Option<Box<Spread>>) -> Self {
        let (value, sum) = (sample.value, Sum::from(sample.value));
        spread.iter_mut().for_each(|spread| spread.add([sum.divided_by(1.0)].into_iter()));
        let (min, max, first, last) = (value, value, sample, sample);
        Self { count: 1, sum, min, max, first, last, spread, ..Self::default() }
    }

    /// Of a whole column, with its area unless it has text, and its `increase` unless that depends on other values.
    pub(crate) fn of_column(column: &Column, times: &[i64]) -> Self {
        let all = 0..column.values.len();
        let mut summary = Self::of(column, all.clone(), times);
        if summary.skipped == 0 {
            summary.set_area(held::area(column, all.clone(), times));
        }
        Self { increase: summary.increase_of(&column.values, all), ..summary }
    }

    /// From its first number to its last, with no text and no lapse between them.
    pub(super) fn set_area(&mut self, area: Sum) {
        let length = self.last.time.saturating_sub(self.first.time);
        self.held = Some(Held::of_numbers(area, length, [self.min, self.max]).into());
    }

    /// The memory that it takes, in plain buckets.
    #[inline]
    pub fn weight(&self) -> usize {
        let spread = |summary: &Self| summary.spread.as_ref().map_or(0, |spread| spread.weight());
        1 + usize::from(self.held.is_some())
            + spread(self)
            + self.stand_in.as_deref().map_or(0, spread)
    }

    /// The increase of the values that this covers. `None` if one of them may be a drop-out.
    pub(super) fn increase_of(&self, values: &Values, indexes: Range<usize>) -> Option<Increase> {
        let bounds = [self.first.value, self.last.value, self.max];
        self.increase_without_resets().or_else(|| Increase::of(values, indexes, bounds))
    }

    /// The increase, if the values lie too close together for a reset, as those of most meters do.
    pub(super) fn increase_without_resets(&self) -> Option<Increase> {
        // With a margin for rounding.
        let (min, max) = (self.min.approximate(), self.max.approximate());
        (max <= 0.0 || min > 0.91 * max)
            .then(|| Increase::between(self.first.value, self.last.value))
    }

    /// The usual column, in a loop that has no branch to mispredict.
    #[inline]
    fn of_decimals(mantissas: &[i64], scale: u8, [first, last]: [i64; 2]) -> Option<Self> {
        let (mut min, mut max, mut sum) = (i64::MAX, i64::MIN, 0_i64);
        for &value in mantissas {
            sum = sum.wrapping_add(value);
            (min, max) = (min.min(value), max.max(value));
        }
        // The sum has not wrapped if this has not.
        min.checked_abs()?.max(max.checked_abs()?).checked_mul(mantissas.len() as i64)?;
        let unit = i128::from(ATTOS_AT_SCALE[usize::from(scale)]);
        let exact = |mantissa: i64| Number::Exact(i128::from(mantissa) * unit);
        Some(Self {
            count: mantissas.len() as u64,
            sum: exact(sum).into(),
            min: exact(min),
            max: exact(max),
            first: Sample { time: first, value: exact(*mantissas.first()?) },
            last: Sample { time: last, value: exact(*mantissas.last()?) },
            ..Self::default()
        })
    }

    fn of_any<'a>(values: impl Iterator<Item = Cell<&'a str>>, first: Number) -> Self {
        let mut summary = Self { min: first, max: first, ..Self::default() };
        for value in values.filter_map(|cell| Number::of(&cell)) {
            summary.count += 1;
            summary.sum.add(value);
            summary.widen(value, value);
        }
        summary
    }

    #[inline]
    fn widen(&mut self, min: Number, max: Number) {
        if min.is_below(self.min) {
            self.min = min;
        }
        if self.max.is_below(max) {
            self.max = max;
        }
    }

    pub fn mean(&self) -> f64 {
        // Rounding could carry the mean of the very largest floats past them.
        self.sum.divided_by(self.count as f64).clamp(f64::MIN, f64::MAX)
    }

    /// Takes in later values, or those of another series. At equal times, ours is `first` and theirs is `last`.
    pub fn join(&mut self, mut other: Self) {
        if self.stand_in.is_some() || other.stand_in.is_some() {
            self.stand_in_for_itself();
            other.stand_in_for_itself();
        }
        let skipped = self.skipped + other.skipped;
        let held = joined(&mut self.held, &mut other.held, |ours, theirs| ours.merge(&theirs));
        let spread =
            joined(&mut self.spread, &mut other.spread, |ours, theirs| ours.merge(&theirs));
        let stand_in =
            joined(&mut self.stand_in, &mut other.stand_in, |ours, theirs| ours.join(*theirs));
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count += other.count;
            self.sum.merge(&other.sum);
            match (&mut self.increase, &other.increase) {
                (Some(ours), Some(theirs)) => ours.merge(theirs),
                _ => self.increase = None,
            }
            self.widen(other.min, other.max);
            if other.first.time < self.first.time {
                self.first = other.first;
            }
            if other.last.time >= self.last.time {
                self.last = other.last;
            }
        }
        (self.skipped, self.held, self.spread, self.stand_in) = (skipped, held, spread, stand_in);
    }

    fn stand_in_for_itself(&mut self) {
        if self.stand_in.is_none() && self.count > 0 {
            self.stand_in = Some(Self { held: None, increase: None, ..self.clone() }.into());
        }
    }
}

/// Takes both.
fn joined<T>(ours: &mut Option<T>, theirs: &mut Option<T>, join: impl Fn(&mut T, T)) -> Option<T> {
    ours.take().into_iter().chain(theirs.take()).reduce(|mut ours, theirs| {
        join(&mut ours, theirs);
        ours
    })
}

/// That of the bucket which holds `time`. `series` is not empty.
#[inline]
pub(super) fn increase_at(series: &mut Series, time: i64) -> &mut Increase {
    let place = match series.last() {
        Some((start, _)) if *start <= time => series.len(),
        _ => series.partition_point(|(start, _)| *start <= time),
    };
    series[place.saturating_sub(1)].1.increase.get_or_insert_default()
}
