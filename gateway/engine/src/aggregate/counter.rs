//! How far a counter rose, and which of its falls were resets.
//!
//! A step counts as it is, also downward, unless it falls by a tenth or more. Then the counter has
//! started again from 0, or it has dropped out: it stays low for a few readings and jumps back.
//! Those readings are left out.
//!
//! Whether a reading is left out depends only on the [`CONTEXT`] readings on either side of it, since
//! two drop-outs are apart, or one lies within the other. So every range agrees about it.

use std::collections::VecDeque;
use std::ops::Range;

use super::number::{Number, ONE, Sample};
use super::sum::Sum;
use crate::model::Values;

/// The most readings in a drop-out.
const DROP_OUT_MAX: usize = 100;
/// The same for a counter below [`SMALL`], which may well regain its value in one step after a reset.
const SMALL_DROP_OUT_MAX: usize = 5;
const SMALL: i128 = 10 * ONE;
/// So many readings before or after a range decide every step within it.
pub(super) const CONTEXT: usize = DROP_OUT_MAX + 1;

#[derive(Clone, Debug, Default)]
pub struct Increase {
    pub total: Sum,
    pub resets: u64,
}

impl Increase {
    /// Of values that never reset, whose steps cancel out except for the two ends.
    pub(super) fn between(first: Number, last: Number) -> Self {
        let mut total = Sum::from(last);
        total.add(first.negated());
        Self { total, resets: 0 }
    }

    /// Of some values with this first, last and largest number. `None` if one of them may be a drop-out.
    pub(super) fn of(
        values: &Values,
        indexes: Range<usize>,
        [first, last, max]: [Number; 3],
    ) -> Option<Self> {
        let mut increase = Self::between(first, last);
        match values {
            Values::Decimals { scale: 0, mantissas } if max.is_below(Number::Exact(SMALL)) => {
                // Such as a switch. This loop has no branch to mispredict.
                let mut lost = 0;
                for pair in mantissas[indexes].windows(2) {
                    let is_reset = (pair[0] > 0) & (pair[1] < pair[0]);
                    increase.resets += u64::from(is_reset);
                    lost += pair[0] * i64::from(is_reset);
                }
                increase.total.add(Number::Exact(i128::from(lost) * ONE));
            }
            Values::Decimals { mantissas, .. } => {
                let falls = |pair: &[i64]| falls_far_exactly(pair[0].into(), pair[1].into());
                if mantissas[indexes].windows(2).any(falls) {
                    return None;
                }
            }
            Values::Cells(cells) => {
                let mut level = first;
                for value in cells[indexes].iter().filter_map(Number::of) {
                    if falls_far(level, value) {
                        if longest_drop_out(level) > 0 {
                            return None;
                        }
                        increase.total.add(level);
                        increase.resets += 1;
                    }
                    level = value;
                }
            }
        }
        Some(increase)
    }

    #[inline]
    pub(super) fn add_step(&mut self, from: Number, to: Number) {
        self.total.add(to);
        if falls_far(from, to) { self.resets += 1 } else { self.total.add(from.negated()) }
    }

    pub(super) fn remove_step(&mut self, from: Number, to: Number) {
        self.total.add(to.negated());
        if falls_far(from, to) {
            self.resets = self.resets.saturating_sub(1);
        } else {
            self.total.add(from);
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.total.merge(&other.total);
        self.resets += other.resets;
    }
}

/// Follows one metric's numbers, oldest first, and reports the step to each that is no drop-out.
#[derive(Default)]
pub(super) struct Counter {
    /// The last reading that was no drop-out.
    level: Option<Number>,
    /// A fall and the readings since, while they may yet prove a drop-out.
    undecided: VecDeque<Sample>,
}

impl Counter {
    pub(super) fn is_undecided(&self) -> bool {
        !self.undecided.is_empty()
    }

    /// Whether `next` is no drop-out, whatever follows it.
    #[inline]
    pub(super) fn accepts(&self, next: Number) -> bool {
        !self.is_undecided() && !self.level.is_some_and(|level| may_drop_out(level, next))
    }

    /// Passes over readings without a drop-out, the first of which it accepts. Returns the level before.
    #[inline]
    pub(super) fn skip_to(&mut self, last: Number) -> Option<Number> {
        self.level.replace(last)
    }

    #[inline]
    pub(super) fn push(&mut self, sample: Sample, step: &mut impl FnMut(Number, Sample)) {
        if self.accepts(sample.value) {
            return self.keep(sample, step);
        }
        let known_low = self.undecided.len();
        self.undecided.push_back(sample);
        self.decide(known_low, step);
    }

    /// No reading follows, so a fall that has not come back is a reset.
    pub(super) fn finish(mut self, step: &mut impl FnMut(Number, Sample)) {
        while let Some(fall) = self.undecided.pop_front() {
            self.keep(fall, step);
            self.decide(0, step);
        }
    }

    /// The first `low` of the undecided readings are known to fit a drop-out.
    fn decide(&mut self, mut low: usize, step: &mut impl FnMut(Number, Sample)) {
        while let (Some(level), Some(next)) = (self.level, self.undecided.get(low)) {
            let (fall, next) = (self.undecided[0].value, next.value);
            if may_drop_out(level, fall) {
                if low < longest_drop_out(level) && stays_low(level, fall, next) {
                    low += 1;
                    continue;
                } else if is_back(level, fall, next) {
                    self.undecided.drain(..low);
                }
            }
            if let Some(sample) = self.undecided.pop_front() {
                self.keep(sample, step);
            }
            low = 0;
        }
    }

    #[inline]
    fn keep(&mut self, sample: Sample, step: &mut impl FnMut(Number, Sample)) {
        if let Some(level) = self.skip_to(sample.value) {
            step(level, sample);
        }
    }
}

/// By a tenth or more. A counter at or below 0 has nothing to lose in a reset.
#[inline]
fn falls_far(from: Number, to: Number) -> bool {
    match (from, to) {
        (Number::Exact(from), Number::Exact(to)) => falls_far_exactly(from, to),
        _ => {
            to.is_below(from)
                && from.approximate() > 0.0
                && at_most(to.approximate(), 0.9 * from.approximate())
        }
    }
}

#[inline]
fn falls_far_exactly(from: i128, to: i128) -> bool {
    to < from && from > 0 && (from - to).saturating_mul(10) >= from
}

#[inline]
fn may_drop_out(level: Number, next: Number) -> bool {
    falls_far(level, next) && longest_drop_out(level) > 0
}

#[inline]
fn longest_drop_out(level: Number) -> usize {
    match level {
        // Booleans, and counts of a few events.
        Number::Exact(attos @ 0..SMALL) if (attos as u64).is_multiple_of(ONE as u64) => 0,
        _ if level.is_below(Number::Exact(SMALL)) => SMALL_DROP_OUT_MAX,
        _ => DROP_OUT_MAX,
    }
}

/// A counter that climbs from its fall, and past a tenth of its old level, is counting again.
fn stays_low(level: Number, fall: Number, next: Number) -> bool {
    !fall.is_below(next)
        || match (level, next) {
            (Number::Exact(level), Number::Exact(next)) => next.saturating_mul(10) <= level,
            _ => at_most(next.approximate(), level.approximate() / 10.0),
        }
}

/// Near its old level, and nearer to that than to its fall. One that reaches twice its level in one
/// step could as well have done so from 0.
fn is_back(level: Number, fall: Number, next: Number) -> bool {
    !falls_far(level, next)
        && match (level, fall, next) {
            (Number::Exact(level), Number::Exact(fall), Number::Exact(next)) => {
                next - fall > level - next && next - level < level
            }
            _ => {
                let [level, fall, next] = [level, fall, next].map(Number::approximate);
                !at_most(next, level / 2.0 + fall / 2.0) && !at_most(level, next / 2.0)
            }
        }
}

/// Floats that differ only by rounding are equal, so that they are judged as the same decimals would be.
#[inline]
fn at_most(left: f64, right: f64) -> bool {
    left <= right + right.abs() * 1e-12
}
