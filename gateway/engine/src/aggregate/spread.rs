//! How the numbers of a bucket are spread: their deviation and their percentiles.
//!
//! Each number counts as its nearest float. From there on nothing is rounded until the end.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::number::Number;
use super::sum::Partials;

/// From here on, the square of a sum could be beyond every float.
const SQUARED_MAX: f64 = 1e130;
/// So many entries of the map take the memory of one bucket.
const VALUES_PER_BUCKET: usize = 18;

#[derive(Clone, Debug)]
pub struct Spread {
    count: u64,
    moments: Option<Moments>,
    /// How often each number came, by its [`ordered`] bits. Sensors repeat themselves, so this stays small.
    counts: Option<BTreeMap<i64, u64>>,
}

#[derive(Clone, Debug, Default)]
struct Moments {
    sum: Partials,
    squares: Partials,
    has_overflowed: bool,
}

impl Spread {
    /// 100 percent, in the unit of [`percentile`](Self::percentile).
    pub const WHOLE: u32 = 100_000;

    pub fn new(has_stddev: bool, has_percentiles: bool) -> Self {
        let (moments, counts) =
            (has_stddev.then(Moments::default), has_percentiles.then(BTreeMap::new));
        Self { count: 0, moments, counts }
    }

    pub(super) fn add(&mut self, numbers: impl Iterator<Item = f64>) {
        // Adding 0 turns -0 into 0.
        let mut numbers = Vec::from_iter(numbers.map(|number| number + 0.0));
        self.count += numbers.len() as u64;
        if let Some(moments) = &mut self.moments {
            for &number in &numbers {
                moments.has_overflowed |= number.abs() >= SQUARED_MAX;
                if !moments.has_overflowed {
                    moments.sum.add(number);
                    moments.squares.add_product(number, number);
                }
            }
        }
        if let Some(counts) = &mut self.counts {
            numbers.sort_unstable_by(f64::total_cmp);
            for (count, number) in numbers.into_iter().dedup_with_count() {
                *counts.entry(ordered(number.to_bits() as i64)).or_default() += count as u64;
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.count += other.count;
        if let Some((ours, theirs)) = self.moments.as_mut().zip(other.moments.as_ref()) {
            ours.sum.merge(&theirs.sum);
            ours.squares.merge(&theirs.squares);
            ours.has_overflowed |= theirs.has_overflowed;
        }
        if let Some((ours, theirs)) = self.counts.as_mut().zip(other.counts.as_ref()) {
            theirs.iter().for_each(|(bits, count)| *ours.entry(*bits).or_default() += count);
        }
    }

    pub(super) fn weight(&self) -> usize {
        1 + self.counts.as_ref().map_or(0, BTreeMap::len) / VALUES_PER_BUCKET
    }

    /// That of a sample, so it takes two numbers. Infinite if their squares are too large.
    pub fn stddev(&self) -> Option<f64> {
        let moments = self.moments.as_ref().filter(|_| self.count > 1)?;
        if moments.has_overflowed {
            return Some(f64::INFINITY);
        }
        let (count, mut total) = (self.count as f64, Partials::default());
        moments.squares.0.iter().for_each(|&square| total.add_product(square, count));
        for (left, right) in moments.sum.0.iter().cartesian_product(&moments.sum.0) {
            total.add_product(-left, *right);
        }
        Some((total.rounded().max(0.0) / (count * (count - 1.0))).sqrt())
    }

    /// Each different number with how often it came, least first.
    pub fn counts(&self) -> impl Iterator<Item = (f64, u64)> {
        let counts = self.counts.iter().flatten();
        counts.map(|(&bits, &count)| (f64::from_bits(ordered(bits) as u64), count))
    }

    /// The number that has `rank` others before it in their order.
    pub fn nth(&self, rank: u64) -> Option<f64> {
        let mut seen = 0;
        self.counts().find_map(|(number, count)| {
            seen += count;
            (seen > rank).then_some(number)
        })
    }

    /// At this `share` of the way from the least to the greatest, on a line between the two nearest.
    pub fn percentile(&self, share: u32) -> Option<Number> {
        let place = u128::from(self.count.checked_sub(1)?) * u128::from(share);
        let whole = u128::from(Self::WHOLE);
        let [below, above] = [place / whole, place.div_ceil(whole)]
            .map(|rank| self.nth(rank as u64).map(Number::from_f64));
        Some(super::sum::interpolate(below?, above?, (place % whole) as i64, whole as i64))
    }
}

/// A float's bits, so changed that they sort as the floats do. Twice gives them back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}
