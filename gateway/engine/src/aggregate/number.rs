//! A value as aggregates see it.

use std::cmp::Ordering;

use saltline_sdk::Decimal;

use crate::model::{Cell, Column};

/// How many attos, which are units of 10^-18, the last digit of each scale stands for.
pub(super) const ATTOS_AT_SCALE: [i64; Decimal::SCALE_MAX as usize + 1] = {
    let mut attos = [1; Decimal::SCALE_MAX as usize + 1];
    let mut scale = 0;
    while scale < attos.len() {
        attos[scale] = 10_i64.pow(Decimal::SCALE_MAX as u32 - scale as u32);
        scale += 1;
    }
    attos
};
pub(super) const ONE: i128 = ATTOS_AT_SCALE[0] as i128;

/// Not a [`Cell`]: all exact numbers share one scale here, so that comparing or adding two is one integer
/// operation, and their differences and totals may pass 64 bits.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An integer, a decimal or a boolean, in attos.
    Exact(i128),
    /// Finite, and none of the above.
    Float(f64),
}

impl Default for Number {
    fn default() -> Self {
        Self::Exact(0)
    }
}

#[inline]
fn attos(decimal: Decimal) -> i128 {
    i128::from(decimal.mantissa()) * i128::from(ATTOS_AT_SCALE[usize::from(decimal.scale())])
}

impl Number {
    /// `None` for text.
    #[inline]
    pub fn of<Text>(cell: &Cell<Text>) -> Option<Self> {
        Some(match *cell {
            Cell::Decimal(decimal) => Self::Exact(attos(decimal)),
            Cell::UInt(integer) => Self::Exact(i128::from(integer) * ONE),
            // That is -0.0.
            Cell::Float(0.0) => Self::Exact(0),
            Cell::Float(float) => Self::Float(float),
            Cell::Bool(boolean) => Self::Exact(i128::from(boolean) * ONE),
            Cell::Text(_) => return None,
        })
    }

    /// A decimal if it has few enough digits for one. `float` is finite.
    pub fn from_f64(float: f64) -> Self {
        Cell::<&str>::from_f64(float).as_ref().and_then(Self::of).unwrap_or(Self::Float(float))
    }

    /// As seconds.
    pub fn from_nanos(nanos: u128) -> Self {
        Self::Exact(nanos as i128 * (ONE / 1_000_000_000))
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Exact(left), Self::Exact(right)) => left.cmp(&right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(&right),
            (Self::Exact(_), Self::Float(_)) => other.compare(self).reverse(),
            (Self::Float(left), Self::Exact(attos)) => {
                let (approximate, gap) = (other.approximate(), left.abs() * 1e-12);
                if (left - approximate).abs() > gap {
                    return left.total_cmp(&approximate);
                }
                let FixedPoint { whole, digits, scale } = FixedPoint::new(0, attos);
                let power = 10_i128.pow(scale as u32);
                let nearest = (whole * power + i128::from(digits)) as f64 / power as f64;
                // Only 2^64 and the integers that round to it can tie.
                left.total_cmp(&nearest).then(Ordering::Greater)
            }
        }
    }

    #[inline]
    pub(super) fn is_below(self, other: Self) -> bool {
        self.compare(other).is_lt()
    }

    /// A float within a few of its last digits.
    #[inline]
    pub(super) fn approximate(self) -> f64 {
        match self {
            Self::Exact(attos) => attos as f64 / ONE as f64,
            Self::Float(float) => float,
        }
    }

    pub(super) fn negated(self) -> Self {
        match self {
            Self::Exact(attos) => Self::Exact(-attos),
            Self::Float(float) => Self::Float(-float),
        }
    }

    /// Appends the shortest JSON text that reads back as this number.
    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Self::Exact(attos) => FixedPoint::new(0, attos).write_json(out),
            Self::Float(float) => Cell::<&str>::Float(float).write_json(out),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub time: i64,
    pub value: Number,
}

impl Sample {
    /// `None` for text.
    #[inline]
    pub(super) fn of(column: &Column, index: usize, times: &[i64]) -> Option<Self> {
        let value = Number::of(&column.values.get(index)?)?;
        Some(Self { value, time: times[column.rows.of(index) as usize] })
    }
}

/// The number `whole + digits / 10^scale`, with one sign and the smallest scale.
pub(super) struct FixedPoint {
    pub whole: i128,
    pub digits: i64,
    pub scale: usize,
}

impl FixedPoint {
    pub fn new(whole: i128, attos: i128) -> Self {
        let carry = attos / ONE;
        let (mut whole, mut attos) = (whole + carry, attos - carry * ONE);
        if whole.signum() * attos.signum() < 0 {
            (whole, attos) = (whole + attos.signum(), attos - attos.signum() * ONE);
        }
        let attos = attos as i64;
        let scale = ATTOS_AT_SCALE.iter().take_while(|&&unit| attos % unit != 0).count();
        Self { whole, digits: attos / ATTOS_AT_SCALE[scale], scale }
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        out.extend((self.whole < 0 || self.digits < 0).then_some(b'-'));
        let mut text = itoa::Buffer::new();
        out.extend_from_slice(text.format(self.whole.unsigned_abs()).as_bytes());
        if self.scale > 0 {
            let digits = text.format(self.digits.unsigned_abs());
            out.push(b'.');
            out.resize(out.len() + self.scale - digits.len(), b'0');
            out.extend_from_slice(digits.as_bytes());
        }
    }
}
