//! A value as aggregates see it.

use std::cmp::Ordering;

use saltline_sdk::Decimal;

use super::Sum;
use crate::Cell;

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

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Exact(left), Self::Exact(right)) => left.cmp(&right),
            (Self::Float(left), Self::Float(right)) => left.total_cmp(&right),
            (Self::Exact(_), Self::Float(_)) => other.compare(self).reverse(),
            (Self::Float(left), Self::Exact(right)) => {
                let (rough, gap) = (right as f64 / ONE as f64, left.abs() * 1e-12);
                if (left - rough).abs() > gap {
                    return left.total_cmp(&rough);
                }
                // Only 2^64 and the integers that round to it can tie.
                left.total_cmp(&Sum::from(other).divided_by(1)).then(Ordering::Greater)
            }
        }
    }

    #[inline]
    pub(super) fn is_below(self, other: Self) -> bool {
        self.compare(other).is_lt()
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
            Self::Exact(_) => Sum::from(self).write_exact_part(out),
            Self::Float(float) => Cell::<&str>::Float(float).write_json(out),
        }
    }
}
