//! A sum that neither overflows nor rounds, whatever the order of its terms.

use super::number::{ATTOS_AT_SCALE, FixedPoint, Number, ONE};
use crate::model::Cell;

/// `attos` stays below this, which leaves room to add any number or any other sum's.
pub(super) const ATTOS_MAX: i128 = i128::MAX / 4;
/// Only the largest integers, held for years, get here. What would pass it is added as a float.
const WHOLE_MAX: i128 = 1 << 121;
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
    pub fn add(&mut self, number: Number) {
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

    /// Adds `number` times `factor`, which is not negative.
    #[inline]
    pub(super) fn add_times(&mut self, number: Number, factor: i64) {
        match number {
            Number::Exact(attos) => match attos.checked_mul(factor.into()) {
                Some(product @ ..ATTOS_MAX) if product > -ATTOS_MAX => {
                    self.add(Number::Exact(product));
                }
                _ => {
                    self.add_whole((attos / ONE).saturating_mul(factor.into()));
                    self.add(Number::Exact(attos % ONE * i128::from(factor)));
                }
            },
            Number::Float(float) => {
                let floats = self.floats.get_or_insert_default();
                let (partials, float) = if float.abs() < HUGE {
                    (&mut floats.ordinary, float)
                } else {
                    (&mut floats.huge, float / HUGE_SCALE)
                };
                // A float holds 53 bits of the factor.
                let low = factor % (1 << f64::MANTISSA_DIGITS);
                for part in [low, factor - low].into_iter().filter(|&part| part > 0) {
                    partials.add_product(float, part as f64);
                }
            }
        }
    }

    pub(super) fn add_decimal(&mut self, mantissa: i128, scale: u8) {
        let unit = i128::from(ATTOS_AT_SCALE[usize::from(scale)]);
        self.add_whole(mantissa / (ONE / unit));
        self.add(Number::Exact(mantissa % (ONE / unit) * unit));
    }

    fn add_whole(&mut self, whole: i128) {
        match self.whole.checked_add(whole) {
            Some(total) if (-WHOLE_MAX..WHOLE_MAX).contains(&total) => self.whole = total,
            _ => self.add(Number::Float(whole as f64)),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.add_whole(other.whole);
        self.add(Number::Exact(other.attos));
        if let Some(theirs) = &other.floats {
            let ours = self.floats.get_or_insert_default();
            ours.ordinary.merge(&theirs.ordinary);
            ours.huge.merge(&theirs.huge);
        }
    }

    /// If it is exactly a whole number.
    pub fn whole(&self) -> Option<i128> {
        let carry = self.attos / ONE;
        (carry * ONE == self.attos && self.float_part().is_none()).then_some(self.whole + carry)
    }

    /// The floats' part, unless they cancel out.
    pub(super) fn float_part(&self) -> Option<&Floats> {
        self.floats.as_deref().filter(|floats| floats.ordinary.0.len() + floats.huge.0.len() > 0)
    }

    /// The nearest float, give or take its last digit. Infinite only if that is beyond every float.
    pub fn divided_by(&self, count: f64) -> f64 {
        const MICRO: i128 = ONE / 1_000_000;
        // The usual sum, without a search for its scale. Both numbers are exact here, so the result is the same.
        let micros = self.attos / MICRO;
        if (self.whole, self.attos) == (0, micros * MICRO)
            && micros.unsigned_abs() < 1 << f64::MANTISSA_DIGITS
            && self.floats.is_none()
            && count == f64::from(count as u32)
        {
            return micros as i64 as f64 / (1e6 * count);
        }
        let FixedPoint { whole, digits, scale } = FixedPoint::new(self.whole, self.attos);
        let power = 10_i64.pow(scale as u32);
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

    pub(super) fn mean_over(&self, count: f64) -> Number {
        // Rounding could carry the mean of the very largest floats past them.
        Number::from_f64(self.divided_by(count).clamp(f64::MIN, f64::MAX))
    }

    /// Appends every digit of an exact sum, or else the nearest float. False if there is none.
    #[must_use]
    pub fn write_json(&self, out: &mut Vec<u8>) -> bool {
        if self.float_part().is_none() {
            FixedPoint::new(self.whole, self.attos).write_json(out);
            return true;
        }
        Cell::<&str>::from_f64(self.divided_by(1.0)).map(|cell| cell.write_json(out)).is_some()
    }
}

/// The number at `part` of the `whole` way from one to another.
pub(super) fn interpolate(from: Number, to: Number, part: i64, whole: i64) -> Number {
    if part == 0 || from == to {
        return from;
    }
    let mut sum = Sum::default();
    sum.add_times(from, whole - part);
    sum.add_times(to, part);
    sum.mean_over(whole as f64)
}

impl Partials {
    #[inline]
    pub(super) fn add(&mut self, mut carried: f64) {
        self.0.retain_mut(|partial| {
            (carried, *partial) = two_sum(carried, *partial);
            *partial != 0.0
        });
        self.0.extend((carried != 0.0).then_some(carried));
    }

    /// With what rounding the product loses.
    #[inline]
    pub(super) fn add_product(&mut self, left: f64, right: f64) {
        let product = left * right;
        self.add(product);
        self.add(left.mul_add(right, -product));
    }

    pub(super) fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|&partial| self.add(partial));
    }

    /// The float nearest to the total, however that is split into partials.
    pub(super) fn rounded(&self) -> f64 {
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
    fn a_product_is_the_same_in_any_parts() {
        for value in ["21.7", "-18446744073709.5", "0.30000000000000004", "1.5e308", "4e18"] {
            let number = Number::of(&Cell::<&str>::parse_number(value.as_bytes()).unwrap());
            let (mut whole, mut parts) = (Sum::default(), Sum::default());
            whole.add_times(number.unwrap(), (1 << 58) + 8);
            [1, 7, 1 << 58].into_iter().for_each(|part| parts.add_times(number.unwrap(), part));
            let mean = whole.divided_by(((1_u64 << 58) + 8) as f64);
            assert_eq!(mean, parts.divided_by(((1_u64 << 58) + 8) as f64), "{value}");
            assert!((mean / value.parse::<f64>().unwrap() - 1.0).abs() < 1e-15, "{value}");
        }
    }

    #[test]
    fn a_mean_exists_where_the_sum_is_beyond_floats() {
        let sum = sum_of("1.5e308 1.5e308");
        assert!(!sum.write_json(&mut Vec::new()));
        assert_eq!(sum.divided_by(2.0), 1.5e308);
        assert_eq!(sum_of("0.1 0.2").divided_by(2.0), 0.15);
    }
}
