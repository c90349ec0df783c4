//! What the functions of time need to know of the values that held in a bucket.

use std::borrow::Cow;
use std::ops::Range;

use super::number::{Number, Sample};
use super::sum::Sum;
use crate::model::{Column, Rows, Values};

const HOUR_NANOS: f64 = 3_600e9;

/// Lengths of time are nanoseconds. Those of several devices add up, so they can pass 64 bits.
#[derive(Clone, Debug, Default)]
pub struct Held {
    /// Each number times how long it held.
    pub(super) area: Sum,
    /// How long numbers held.
    pub numeric: u128,
    /// How long any value held.
    pub covered: u128,
    /// How long the held value passed the test, if its metric has one.
    pub passing: Option<u128>,
    /// Steps to another value, if they were asked for.
    pub changes: u64,
    pub rises: u64,
    /// The first and the last state of a switch that sends text, if empty buckets take the previous value.
    pub states: Option<Box<[Sample; 2]>>,
    /// The number that held, if there was just one. Its mean is then not rounded.
    pub(super) steady: Option<Number>,
}

impl Held {
    /// Of numbers within `min..=max` that make `area` in `length`.
    pub(super) fn of_numbers(area: Sum, length: i64, [min, max]: [Number; 2]) -> Self {
        let (length, steady) = (length.max(0) as u128, (min == max).then_some(min));
        Self { area, numeric: length, covered: length, steady, ..Self::default() }
    }

    pub(super) fn add(&mut self, number: Option<Number>, passes: Option<bool>, length: i64) {
        self.covered += length as u128;
        if let Some(passes) = passes {
            *self.passing.get_or_insert(0) += length as u128 * u128::from(passes);
        }
        if let Some(number) = number {
            self.area.add_times(number, length);
            self.lengthen(length as u128, Some(number));
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.area.merge(&other.area);
        self.lengthen(other.numeric, other.steady);
        self.covered += other.covered;
        self.passing = self.passing.into_iter().chain(other.passing).reduce(|sum, one| sum + one);
        self.changes += other.changes;
        self.rises += other.rises;
        other.states.as_deref().into_iter().flatten().for_each(|state| self.add_state(*state));
    }

    pub(super) fn add_state(&mut self, state: Sample) {
        let [first, last] = &mut **self.states.get_or_insert_with(|| Box::new([state; 2]));
        if state.time < first.time {
            *first = state;
        }
        if state.time >= last.time {
            *last = state;
        }
    }

    fn lengthen(&mut self, length: u128, steady: Option<Number>) {
        if length > 0 {
            self.steady = steady.filter(|_| self.numeric == 0 || self.steady == steady);
            self.numeric += length;
        }
    }

    /// Weighted by time. Only while `numeric` is above 0.
    pub fn mean(&self) -> Number {
        self.steady.unwrap_or_else(|| self.area.mean_over(self.numeric as f64))
    }

    /// Value times hours. Infinite if that is beyond every float.
    pub fn integral(&self) -> f64 {
        self.area.divided_by(HOUR_NANOS)
    }
}

/// Each of the numbers at `indexes`, but the last, times the time until the next.
pub(super) fn area(column: &Column, indexes: Range<usize>, times: &[i64]) -> Sum {
    let own: Cow<'_, [i64]> = match &column.rows {
        Rows::Run(run) => times[run.start as usize..][indexes.clone()].into(),
        Rows::Listed(rows) => {
            rows[indexes.clone()].iter().map(|&row| times[row as usize]).collect()
        }
    };
    let lengths = own.windows(2).map(|pair| pair[1] - pair[0]);
    let mut area = Sum::default();
    match &column.values {
        Values::Decimals { scale, mantissas } => {
            // The lengths add up to less than 2^63, so this cannot overflow.
            let terms = lengths.zip(&mantissas[indexes]);
            let total = terms.map(|(length, &value)| i128::from(length) * i128::from(value)).sum();
            area.add_decimal(total, *scale);
        }
        Values::Cells(cells) => {
            let numbers = cells[indexes].iter().filter_map(Number::of);
            numbers.zip(lengths).for_each(|(number, length)| area.add_times(number, length));
        }
    }
    area
}
