//! Multiplying a number by a factor and adding an offset, in decimal: 215 times 0.1 is 21.5.

use saltline_engine::Cell;
use saltline_sdk::Decimal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    pub factor: f64,
    pub offset: f64,
}

impl Scale {
    /// `None` unless both are finite, and the factor leaves something of a value.
    pub fn new(factor: f64, offset: f64) -> Option<Self> {
        (factor.is_finite() && factor != 0.0 && offset.is_finite())
            .then_some(Self { factor, offset })
    }

    /// What is no number stays as it is. `None` if the result is beyond the range of a float.
    pub fn apply<Text>(self, cell: Cell<Text>) -> Option<Cell<Text>> {
        let Some(float) = cell.as_f64() else { return Some(cell) };
        let exact = match cell {
            Cell::Decimal(decimal) => self.exactly(decimal.mantissa().into(), decimal.scale()),
            Cell::UInt(integer) => self.exactly(integer.into(), 0),
            _ => None,
        };
        exact.or_else(|| Cell::from_f64(float.mul_add(self.factor, self.offset)))
    }

    fn exactly<Text>(self, mantissa: i128, scale: u8) -> Option<Cell<Text>> {
        let (factor, offset) = (Decimal::from_f64(self.factor)?, Decimal::from_f64(self.offset)?);
        let product = (mantissa.checked_mul(factor.mantissa().into())?, scale + factor.scale());
        let mut scale = product.1.max(offset.scale());
        let widen = |(digits, own): (i128, u8)| {
            digits.checked_mul(10_i128.checked_pow((scale - own).into())?)
        };
        let mut sum =
            widen(product)?.checked_add(widen((offset.mantissa().into(), offset.scale()))?)?;
        while scale > 0 && sum % 10 == 0 {
            (sum, scale) = (sum / 10, scale - 1);
        }
        match (
            i64::try_from(sum).ok().and_then(|digits| Decimal::new(digits, scale)),
            u64::try_from(sum),
        ) {
            (Some(decimal), _) => Some(Cell::Decimal(decimal)),
            (None, Ok(integer)) if scale == 0 => Some(Cell::UInt(integer)),
            _ => Cell::from_f64(format!("{sum}e-{scale}").parse().ok()?),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_have_no_binary_residue() {
        let scaled = |value: &str, factor, offset| {
            let (cell, mut text) =
                (Cell::<&str>::parse_number(value.as_bytes()).unwrap(), Vec::new());
            Scale::new(factor, offset).unwrap().apply(cell)?.write_json(&mut text);
            String::from_utf8(text).ok()
        };
        assert_eq!(scaled("3", 0.1, 0.0).unwrap(), "0.3");
        assert_eq!(scaled("21.7", 1.8, 32.0).unwrap(), "71.06");
        assert_eq!(scaled("294.65", 1.0, -273.15).unwrap(), "21.5");
        assert_eq!(scaled("9007199254740993", 1000.0, 1.0).unwrap(), "9007199254740993001");
        assert_eq!(scaled("18446744073709551615", 1.0, -1.0).unwrap(), "18446744073709551614");
        assert_eq!(scaled("1e308", 10.0, 0.0), None);
        assert_eq!(Scale::new(0.0, 1.0), None);
    }
}
