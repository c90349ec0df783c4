//! Reading a cell from digits, and printing it as JSON.

use std::ops::Deref;

use super::cell::Cell;
use super::decimal::Decimal;
use super::digits;

/// Why a text is no number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// It has something besides digits, a sign, a point and an exponent.
    #[error("is not a number")]
    Syntax,
    /// It fits neither an `i64` nor a `u64`.
    #[error("is an integer beyond 64 bits")]
    IntegerRange,
    /// It would be infinite.
    #[error("is beyond the range of a 64-bit float")]
    FloatRange,
}

impl<Text> Cell<Text> {
    /// Reads digits with an optional sign, point and exponent.
    #[inline]
    pub fn parse_number(text: &[u8]) -> Result<Self, NumberError> {
        match Self::split_short_decimal(text) {
            Some((cell, [])) => Ok(cell),
            _ => Self::parse_long_number(text),
        }
    }

    /// Reads the usual number, such as `-71.53` or `1012`, from the start of `text`, with no trip
    /// through a float. Also returns the rest. `None` leaves open whether it is another number.
    #[inline(always)]
    pub fn split_short_decimal(text: &[u8]) -> Option<(Self, &[u8])> {
        let unsigned = text.strip_prefix(b"-").unwrap_or(text);
        let (mantissa, scale, length) = digits::read(unsigned)?;
        let is_negative = unsigned.len() < text.len();
        // -0.0 is a float of its own.
        if is_negative && mantissa == 0 {
            return None;
        }
        let decimal = Decimal::new(if is_negative { -mantissa } else { mantissa }, scale)?;
        Some((Self::Decimal(decimal), unsigned.get(length..)?))
    }

    #[inline(never)]
    fn parse_long_number(text: &[u8]) -> Result<Self, NumberError> {
        let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
        let text = str::from_utf8(text).map_err(|_| NumberError::Syntax)?;
        // Keeps out the words that Rust's float parser knows, such as "inf".
        if !matches!(digits.first(), Some(b'0'..=b'9' | b'.')) {
            return Err(NumberError::Syntax);
        }
        if digits.iter().all(u8::is_ascii_digit) {
            let signed = text.parse::<i64>().map(|integer| Self::Decimal(integer.into()));
            return signed
                .or_else(|_| text.parse().map(Self::UInt))
                .map_err(|_| NumberError::IntegerRange);
        }
        Self::from_f64(text.parse().map_err(|_| NumberError::Syntax)?)
            .ok_or(NumberError::FloatRange)
    }
}

impl<Text: Deref<Target = str>> Cell<Text> {
    /// Appends the shortest JSON text that reads back as this value.
    #[inline(always)]
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(decimal) => write_decimal(*decimal, out),
            Self::UInt(integer) => digits::write(*integer, 0, out),
            Self::Float(float) => write_float(*float, out),
            Self::Bool(boolean) => out.extend_from_slice(if *boolean { b"true" } else { b"false" }),
            Self::Text(text) => write_text(text, out),
        }
    }
}

#[inline(always)]
fn write_decimal(decimal: Decimal, out: &mut Vec<u8>) {
    if decimal.mantissa() < 0 {
        out.push(b'-');
    }
    digits::write(decimal.mantissa().unsigned_abs(), decimal.scale(), out);
}

fn write_float(float: f64, out: &mut Vec<u8>) {
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format(float).as_bytes();
    // Only such a number has an exponent that is positive, and that needs no sign.
    if float.abs() < 1e15 {
        out.extend_from_slice(text)
    } else {
        out.extend(text.iter().filter(|&&byte| byte != b'+'))
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    // Writing a string to a vector cannot fail.
    let _ = serde_json::to_writer(out, text);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reprinted(text: &str) -> Result<String, NumberError> {
        let mut out = Vec::new();
        Cell::<&str>::parse_number(text.as_bytes())?.write_json(&mut out);
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn numbers_keep_their_value() {
        let unchanged = "0 -7 71.53 -0.005 -0.0 10.357019999999999 1e300 5e-324 9007199254740993 \
                         1234567.8901 0.000000012 0.000012345678901234568 1.2345678901234567e-6 \
                         -9223372036854775808 18446744073709551615";
        for text in unchanged.split(' ') {
            assert_eq!(reprinted(text).as_deref(), Ok(text));
        }
        for (text, shortest) in
            [("21.0", "21"), ("1e3", "1000"), ("0.420", "0.42"), (".5", "0.5"), ("1.", "1")]
        {
            assert_eq!(reprinted(text).as_deref(), Ok(shortest));
        }
        assert_eq!(reprinted("1e19").as_deref(), Ok("10000000000000000000"));
    }

    #[test]
    fn what_is_no_number_says_why() {
        assert_eq!(reprinted("18446744073709551616"), Err(NumberError::IntegerRange));
        assert_eq!(reprinted("-9223372036854775809"), Err(NumberError::IntegerRange));
        assert_eq!(reprinted("1e999"), Err(NumberError::FloatRange));
        for text in ["", "-", ".", "1.2.3", "inf", "-nan", "1x"] {
            assert_eq!(reprinted(text), Err(NumberError::Syntax), "{text:?}");
        }
    }
}
