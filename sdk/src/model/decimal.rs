//! Numbers as scaled integers, which is how sensors report them and why they compress.

const POWERS_OF_TEN: [i64; Decimal::SCALE_MAX as usize + 1] = {
    let mut powers = [1; Decimal::SCALE_MAX as usize + 1];
    let mut scale = 1;
    while scale < powers.len() {
        powers[scale] = powers[scale - 1] * 10;
        scale += 1;
    }
    powers
};

/// The number `mantissa / 10^scale`: any `i64`, or a float of at most 15 digits.
///
/// Fifteen digits always survive the trip through an `f64`, so a `Decimal` and its float stand for
/// each other exactly. The wire and disk formats rest on that; programs that only write and read
/// points never meet this type.
///
/// ```
/// use saltline_sdk::Decimal;
///
/// let decimal = Decimal::from_f64(71.53).unwrap();
/// assert_eq!((decimal.mantissa(), decimal.scale()), (7153, 2));
/// assert!(Decimal::from_f64(0.1 + 0.2).is_none());
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Decimal {
    mantissa: i64,
    scale: u8,
}

impl Decimal {
    /// The most digits after the point.
    pub const SCALE_MAX: u8 = 18;
    const MANTISSA_END: u64 = 1_000_000_000_000_000;

    /// `None` if the scale is too large, or it is not zero and the mantissa has over 15 digits.
    #[inline]
    pub fn new(mantissa: i64, scale: u8) -> Option<Self> {
        let exact = scale == 0
            || (scale <= Self::SCALE_MAX && mantissa.unsigned_abs() < Self::MANTISSA_END);
        exact.then_some(Self { mantissa, scale })
    }

    /// The decimal with the smallest scale that stands for exactly this float, if there is one.
    #[inline]
    pub fn from_f64(float: f64) -> Option<Self> {
        const USUAL_SCALE_MAX: u8 = 3;
        let any = Self::from_f64_at(float, USUAL_SCALE_MAX).or_else(|| {
            // If any scale is exact, the largest that fits is too.
            let whole_digits = (float.abs() as u64).checked_ilog10().map_or(0, |log| log + 1);
            let fits = match whole_digits {
                0 => (15..=Self::SCALE_MAX).rfind(|&scale| {
                    float.abs() * power_of_ten(scale) < Self::MANTISSA_END as f64
                })?,
                digits => 15_u8.saturating_sub(digits as u8),
            };
            Self::from_f64_at(float, fits)
        });
        any.map(Self::trimmed)
    }

    /// The decimal with this scale that stands for exactly this float, if there is one.
    #[inline]
    pub fn from_f64_at(float: f64, scale: u8) -> Option<Self> {
        let scaled = float * *POWERS_OF_TEN.get(usize::from(scale))? as f64;
        let mantissa =
            if scale == 0 { scaled as i64 } else { (scaled + 0.5f64.copysign(scaled)) as i64 };
        // The cast saturates, and 2^63 would then pass for `i64::MAX`.
        let decimal = Self::new(mantissa, scale).filter(|_| mantissa != i64::MAX)?;
        (decimal.to_f64().to_bits() == float.to_bits()).then_some(decimal)
    }

    /// The digits, without the point.
    #[inline]
    pub fn mantissa(self) -> i64 {
        self.mantissa
    }

    /// How many of the digits follow the point.
    #[inline]
    pub fn scale(self) -> u8 {
        self.scale
    }

    /// The nearest float.
    #[inline]
    pub fn to_f64(self) -> f64 {
        self.mantissa as f64 / power_of_ten(self.scale)
    }

    /// The same number with a larger or equal scale, if it fits.
    #[inline]
    pub fn rescaled(self, scale: u8) -> Option<Self> {
        if scale == self.scale {
            return Some(self);
        }
        let factor = POWERS_OF_TEN.get(usize::from(scale.checked_sub(self.scale)?))?;
        Self::new(self.mantissa.checked_mul(*factor)?, scale)
    }

    /// The same number without trailing zeros after the point.
    #[inline]
    pub fn trimmed(mut self) -> Self {
        while self.scale > 0 && self.mantissa % 10 == 0 {
            self = Self { mantissa: self.mantissa / 10, scale: self.scale - 1 };
        }
        self
    }
}

#[inline]
fn power_of_ten(scale: u8) -> f64 {
    POWERS_OF_TEN[usize::from(scale)] as f64
}

impl From<i64> for Decimal {
    #[inline]
    fn from(mantissa: i64) -> Self {
        Self { mantissa, scale: 0 }
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        let (left, right) = (self.trimmed(), other.trimmed());
        (left.mantissa, left.scale) == (right.mantissa, right.scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_the_float_that_its_digits_parse_to() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let end = 10_i64.pow(random.u32(1..=15));
            let decimal =
                Decimal::new(random.i64(1 - end..end), random.u8(0..=Decimal::SCALE_MAX)).unwrap();
            let float: f64 = format!("{}e-{}", decimal.mantissa, decimal.scale).parse().unwrap();
            assert_eq!(decimal.to_f64(), float);
            assert_eq!(Decimal::from_f64(float), Some(decimal));
        }
    }

    #[test]
    fn floats_without_a_short_decimal_have_none() {
        for float in
            [-0.0, f64::NAN, f64::INFINITY, 1e300, 1e-300, 2f64.powi(63), 10.357019999999999]
        {
            assert_eq!(Decimal::from_f64(float), None, "{float}");
        }
        assert_eq!(Decimal::from_f64(-(2f64.powi(63))), Some(i64::MIN.into()));
    }
}
