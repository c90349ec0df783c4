//! What every aggregate function needs to know of some values.

use std::ops::Range;

use super::number::{ATTOS_AT_SCALE, Number};
use super::sum::Sum;
use crate::{Cell, Column, Values};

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
    /// Of the values at `indexes` of `column`, in a chunk that has `times`.
    pub(crate) fn of(column: &Column, indexes: Range<usize>, times: &[i64]) -> Self {
        let (values, count) = (&column.values, indexes.len() as u64);
        let sample = |index| {
            let value = Number::of(&values.get(index)?)?;
            Some(Sample { value, time: times[column.rows.of(index) as usize] })
        };
        let Some(first) = indexes.clone().find_map(sample) else {
            return Self { skipped: count, ..Self::default() };
        };
        let last = indexes.clone().rev().find_map(sample).unwrap_or(first);
        let of_decimals = match values {
            Values::Decimals { scale, mantissas } => {
                Self::of_decimals(&mantissas[indexes.clone()], *scale)
            }
            Values::Cells(_) => None,
        };
        let mut summary = of_decimals.unwrap_or_else(|| {
            Self::of_any(indexes.filter_map(|index| values.get(index)), first.value)
        });
        // The steps cancel out, except for the two ends and the value before each fall.
        summary.increase.add(last.value);
        summary.increase.add(first.value.negated());
        Self { first, last, skipped: count - summary.count, ..summary }
    }

    /// The usual column, in a loop that has no branch to mispredict.
    fn of_decimals(mantissas: &[i64], scale: u8) -> Option<Self> {
        let (mut min, mut max, mut previous) = (i64::MAX, i64::MIN, i64::MIN);
        let (mut sum, mut before_falls) = (0_i64, 0_i64);
        for &value in mantissas {
            sum = sum.wrapping_add(value);
            before_falls = before_falls.wrapping_add(previous & -i64::from(value < previous));
            (min, max, previous) = (min.min(value), max.max(value), value);
        }
        // Neither sum has wrapped if this has not.
        min.checked_abs()?.max(max.checked_abs()?).checked_mul(mantissas.len() as i64)?;
        let unit = i128::from(ATTOS_AT_SCALE[usize::from(scale)]);
        let exact = |mantissa: i64| Number::Exact(i128::from(mantissa) * unit);
        Some(Self {
            count: mantissas.len() as u64,
            sum: exact(sum).into(),
            min: exact(min),
            max: exact(max),
            increase: exact(before_falls).into(),
            ..Self::default()
        })
    }

    fn of_any<'a>(values: impl Iterator<Item = Cell<&'a str>>, first: Number) -> Self {
        let (mut summary, mut previous) =
            (Self { min: first, max: first, ..Self::default() }, first);
        for value in values.filter_map(|cell| Number::of(&cell)) {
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
