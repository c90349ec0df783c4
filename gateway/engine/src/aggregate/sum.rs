//! A sum that neither overflows nor rounds, whatever the order of its terms.

use super::number::{FixedPoint, Number, ONE};
use crate::model::Cell;

/// `attos` stays below this, which leaves room to add any number or any other sum's.
pub(super) const ATTOS_MAX: i128 = i128::MAX / 4;
/// Floats from here on are kept apart and scaled down, so that no partial sum is infinite.
const HUGE: f64 = 1e280;
const HUGE_SCALE: f64 = (1_u128 << 100) as f64;

#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub(super) whole: i128,
    pub(super) attos: i128,
    pub(super) floats: Option<Box<Floats>>,
}

/// Each list adds up to the exact total of its terms.
#[derive(Clone, Debug, Default)]
pub(super) struct Floats {
    pub(super) ordinary: Partials,
    pub(super) huge: Partials,
}

/// Shewchuk's expansion: floats that are not zero and share no bits, smallest first.
#[derive(Clone, Debug, Default)]
pub(super) struct Partials(pub(super) Vec<f64>);

impl From<Number> for Sum {
    fn from(number: Number) -> Self {
        let mut sum = Self::default();
        sum.add(number);
        sum
    }
}

impl Sum {
    #[inline]
    pub(super) fn add(&mut self, number: Number) {
        match number {
            Number::Exact(attos) => {
                self.attos += attos;
                if self.attos.abs() > ATTOS_MAX {
                    (self.whole, self.attos) = (self.whole + self.attos / ONE, self.attos % ONE);
                }
            }
            Number::Float(float) => {
                let floats = self.floats.get_or_insert_default();
                if float.abs() < HUGE {
                    floats.ordinary.add(float);
                } else {
                    floats.huge.add(float / HUGE_SCALE);
                }
            }
        }
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.whole += other.whole;
        self.add(Number::Exact(other.attos));
        if let Some(theirs) = &other.floats {
            let ours = self.floats.get_or_insert_default();
            theirs.ordinary.0.iter().for_each(|&partial| ours.ordinary.add(partial));
            theirs.huge.0.iter().for_each(|&partial| ours.huge.add(partial));
        }
    }

    /// The floats' part, unless they cancel out.
    pub(super) fn float_part(&self) -> Option<&Floats> {
        self.floats.as_deref().filter(|floats| floats.ordinary.0.len() + floats.huge.0.len() > 0)
    }

    /// The nearest float, give or take its last digit. Infinite only if that is beyond every float.
    pub(super) fn divided_by(&self, count: u64) -> f64 {
        let FixedPoint { whole, digits, scale } = FixedPoint::new(self.whole, self.attos);
        let (power, count) = (10_i64.pow(scale as u32), count as f64);
        let mantissa =
            whole.checked_mul(power.into()).and_then(|all| all.checked_add(digits.into()));
        let mut floats = match (self.float_part(), mantissa) {
            // One division, so that the mean of 0.1 and 0.2 is 0.15.
            (None, Some(mantissa)) => return mantissa as f64 / (power as f64 * count),
            (floats, _) => floats.cloned().unwrap_or_default(),
        };
        let leading = whole as f64;
        for term in [leading, (whole - leading as i128) as f64, digits as f64 / power as f64] {
            floats.ordinary.add(term);
        }
        floats.huge.rounded() / count * HUGE_SCALE + floats.ordinary.rounded() / count
    }

    /// Appends every digit of an exact sum, or else the nearest float. False if there is none.
    #[must_use]
    pub fn write_json(&self, out: &mut Vec<u8>) -> bool {
        if self.float_part().is_none() {
            FixedPoint::new(self.whole, self.attos).write_json(out);
            return true;
        }
        Cell::<&str>::from_f64(self.divided_by(1)).map(|cell| cell.write_json(out)).is_some()
    }
}

impl Partials {
    #[inline]
    fn add(&mut self, mut carried: f64) {
        self.0.retain_mut(|partial| {
            (carried, *partial) = two_sum(carried, *partial);
            *partial != 0.0
        });
        self.0.extend((carried != 0.0).then_some(carried));
    }

    /// The float nearest to the total, however that is split into partials.
    fn rounded(&self) -> f64 {
        let mut smaller = self.0.iter().rev();
        let (mut total, mut lost) = (0.0, 0.0);
        while lost == 0.0
            && let Some(&partial) = smaller.next()
        {
            (total, lost) = two_sum(total, partial);
        }
        // What looked like a tie between two floats is none if more follows in the same direction.
        let neighbour = total + 2.0 * lost;
        let is_past_tie = neighbour - total == 2.0 * lost
            && smaller.next().is_some_and(|next| next.signum() == lost.signum());
        if is_past_tie { neighbour } else { total }
    }
}

/// The rounded sum, and exactly what rounding lost (Knuth).
#[inline]
fn two_sum(left: f64, right: f64) -> (f64, f64) {
    let sum = left + right;
    let right_share = sum - left;
    (sum, (left - (sum - right_share)) + (right - right_share))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum_of(terms: &str) -> Sum {
        let mut sum = Sum::default();
        for term in terms.split(' ') {
            sum.add(Number::of(&Cell::<&str>::parse_number(term.as_bytes()).unwrap()).unwrap());
        }
        sum
    }

    #[test]
    fn nothing_is_lost_on_the_way() {
        let sums_to = |terms: &str, expected: &str| {
            let mut out = Vec::new();
            assert!(sum_of(terms).write_json(&mut out));
            assert_eq!(String::from_utf8(out).unwrap(), expected, "{terms}");
        };
        sums_to("0.1 0.2", "0.3");
        sums_to("1 -1.005", "-0.005");
        sums_to(&["18446744073709551615"; 100].join(" "), "1844674407370955161500");
        sums_to(&(["-9223372036854775808"; 10].join(" ") + " 0.25"), "-92233720368547758079.75");
        sums_to("1e100 0.30000000000000004 -1e100", "0.30000000000000004");
        sums_to("1e308 1e308 -1e308", "1e308");
        sums_to("1e-300 7 -1e-300", "7");
        // 2^70, half of the step to the next float, and a trifle.
        sums_to("1.1805916207174113e21 131072 1e-30", "1.1805916207174116e21");
    }

    #[test]
    fn a_mean_exists_where_the_sum_is_beyond_floats() {
        let sum = sum_of("1.5e308 1.5e308");
        assert!(!sum.write_json(&mut Vec::new()));
        assert_eq!(sum.divided_by(2), 1.5e308);
        assert_eq!(sum_of("0.1 0.2").divided_by(2), 0.15);
    }
}
