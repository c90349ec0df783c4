//! What every aggregate function needs to know of some values.

use super::number::{Number, attos};
use super::sum::{ATTOS_MAX, Sum};
use crate::Cell;

/// While `count` is 0, only `skipped` means anything.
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
    /// How far the values rose as a counter, which starts again from 0 where it falls.
    pub increase: Sum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub time: i64,
    pub value: Number,
}

impl Summary {
    /// Of `values`, oldest first. `time` gives the time of the value at an index.
    pub(crate) fn of(values: &[Cell], time: impl Fn(usize) -> i64) -> Self {
        let sample = |(index, cell)| Some(Sample { value: Number::of(cell)?, time: time(index) });
        let mut samples = values.iter().enumerate();
        let Some(first) = samples.find_map(sample) else {
            return Self { skipped: values.len() as u64, ..Self::default() };
        };
        let last = samples.rev().find_map(sample).unwrap_or(first);
        let mut summary =
            Self::of_decimals(values).unwrap_or_else(|| Self::of_any(values, first.value));
        // The steps cancel out, except for the two ends and the value before each fall.
        summary.increase.add(last.value);
        summary.increase.add(first.value.negated());
        Self { first, last, skipped: values.len() as u64 - summary.count, ..summary }
    }

    /// The usual column, in a loop that has no branch to mispredict.
    fn of_decimals(values: &[Cell]) -> Option<Self> {
        let (mut min, mut max, mut previous) = (i128::MAX, i128::MIN, i128::MIN);
        let (mut sum, mut before_falls) = (0_i128, 0_i128);
        for cell in values {
            let Cell::Decimal(decimal) = cell else { return None };
            let value = attos(*decimal);
            sum = sum.wrapping_add(value);
            before_falls = before_falls.wrapping_add(previous & -i128::from(value < previous));
            (min, max, previous) = (min.min(value), max.max(value), value);
        }
        let bound = min.abs().max(max.abs()).checked_mul(values.len() as i128)?;
        (bound <= ATTOS_MAX).then(|| Self {
            count: values.len() as u64,
            sum: Number::Exact(sum).into(),
            min: Number::Exact(min),
            max: Number::Exact(max),
            increase: Number::Exact(before_falls).into(),
            ..Self::default()
        })
    }

    fn of_any(values: &[Cell], first: Number) -> Self {
        let (mut summary, mut previous) =
            (Self { min: first, max: first, ..Self::default() }, first);
        for value in values.iter().filter_map(Number::of) {
            summary.count += 1;
            summary.sum.add(value);
            summary.widen(value, value);
            if value.is_below(previous) {
                summary.increase.add(previous);
            }
            previous = value;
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
        self.sum.divided_by(self.count).clamp(f64::MIN, f64::MAX)
    }

    /// Adds the step from `previous`, the series' value before these, to `increase`.
    pub fn step_from(&mut self, previous: Number) {
        self.increase.add(self.first.value);
        if !self.first.value.is_below(previous) {
            self.increase.add(previous.negated());
        }
    }

    /// Takes in later values of the same series.
    pub(super) fn append(&mut self, mut later: Self) {
        if self.count > 0 && later.count > 0 {
            later.step_from(self.last.value);
        }
        self.join(later);
    }

    /// Takes in values of another series. At equal times, ours is `first` and theirs is `last`.
    pub fn join(&mut self, other: Self) {
        let skipped = self.skipped + other.skipped;
        if self.count == 0 {
            *self = other;
        } else if other.count > 0 {
            self.count += other.count;
            self.sum.merge(&other.sum);
            self.increase.merge(&other.increase);
            self.widen(other.min, other.max);
            if other.first.time < self.first.time {
                self.first = other.first;
            }
            if other.last.time >= self.last.time {
                self.last = other.last;
            }
        }
        self.skipped = skipped;
    }
}
