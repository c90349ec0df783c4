//! A stored value, in the form that is cheap to parse, compress and print.

use std::ops::Deref;
use std::sync::Arc;

use saltline_sdk::{Decimal, Value};

use crate::encoding::{Malformed, Put, Reader};

// Tags up to `Decimal::SCALE_MAX` are decimals of that scale.
const TAG_UINT: u8 = 0x20;
const TAG_FLOAT: u8 = 0x21;
const TAG_FALSE: u8 = 0x22;
const TAG_TRUE: u8 = 0x23;
const TAG_TEXT: u8 = 0x24;

/// One metric's value. `Cell<&str>` borrows its text.
///
/// Each number has one variant, so make numbers with [`from_f64`](Self::from_f64),
/// [`from_u64`](Self::from_u64) or [`parse_number`](Self::parse_number).
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<Text = Arc<str>> {
    /// Any `i64`, and floats of up to 15 digits.
    Decimal(Decimal),
    /// An integer above `i64::MAX`.
    UInt(u64),
    /// Any other finite float.
    Float(f64),
    Bool(bool),
    Text(Text),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    #[error("is not a number")]
    Syntax,
    #[error("is an integer beyond 64 bits")]
    IntegerRange,
    #[error("is beyond the range of a 64-bit float")]
    FloatRange,
}

impl<Text> Cell<Text> {
    /// `None` for NaN and the infinities, which mean "no reading".
    #[inline]
    pub fn from_f64(float: f64) -> Option<Self> {
        if let Some(decimal) = Decimal::from_f64(float) {
            return Some(Self::Decimal(decimal));
        }
        float
            .is_finite()
            .then(|| Value::Float(float).as_u64().map_or(Self::Float(float), Self::UInt))
    }

    #[inline]
    pub fn from_u64(integer: u64) -> Self {
        i64::try_from(integer).map_or(Self::UInt(integer), |integer| Self::Decimal(integer.into()))
    }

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
        let mut rest = text.strip_prefix(b"-").unwrap_or(text);
        let (is_negative, mut mantissa) = (rest.len() < text.len(), 0_i64);
        let mut take_digits = |rest: &mut &[u8]| {
            let before = rest.len();
            while let [digit @ b'0'..=b'9', after @ ..] = *rest {
                mantissa = mantissa.wrapping_mul(10).wrapping_add(i64::from(digit - b'0'));
                *rest = after;
            }
            before - rest.len()
        };
        let (whole, mut scale) = (take_digits(&mut rest), 0);
        if let [b'.', after @ ..] = rest {
            rest = after;
            scale = take_digits(&mut rest);
        }
        // Eighteen digits cannot have wrapped, and -0.0 is a float of its own.
        if !(1..=18).contains(&(whole + scale)) || (is_negative && mantissa == 0) {
            return None;
        }
        let decimal = Decimal::new(if is_negative { -mantissa } else { mantissa }, scale as u8)?;
        Some((Self::Decimal(decimal), rest))
    }

    #[cold]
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

    /// Any number, as the nearest float.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Decimal(decimal) => Some(decimal.to_f64()),
            Self::UInt(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            Self::Bool(_) | Self::Text(_) => None,
        }
    }

    #[inline]
    fn map_text<'a, Other>(&'a self, convert: impl FnOnce(&'a Text) -> Other) -> Cell<Other> {
        match self {
            Self::Decimal(decimal) => Cell::Decimal(*decimal),
            Self::UInt(integer) => Cell::UInt(*integer),
            Self::Float(float) => Cell::Float(*float),
            Self::Bool(boolean) => Cell::Bool(*boolean),
            Self::Text(text) => Cell::Text(convert(text)),
        }
    }
}

impl<Text: Deref<Target = str>> Cell<Text> {
    #[inline]
    pub fn borrowed(&self) -> Cell<&str> {
        self.map_text(|text| &**text)
    }

    #[inline]
    pub fn owned(&self) -> Cell {
        self.map_text(|text| Arc::from(&**text))
    }

    pub fn to_value(&self) -> Value {
        match self {
            Self::Decimal(decimal) => (*decimal).into(),
            Self::UInt(integer) => Value::UInt(*integer),
            Self::Float(float) => Value::Float(*float),
            Self::Bool(boolean) => Value::Bool(*boolean),
            Self::Text(text) => Value::Text(String::from(&**text)),
        }
    }

    /// Appends the shortest JSON text that reads back as this value.
    #[inline]
    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(decimal) => write_decimal(decimal.trimmed(), out),
            Self::UInt(integer) => {
                out.extend_from_slice(itoa::Buffer::new().format(*integer).as_bytes())
            }
            Self::Float(float) => {
                out.extend_from_slice(ryu::Buffer::new().format(*float).as_bytes())
            }
            Self::Bool(boolean) => out.extend_from_slice(if *boolean { b"true" } else { b"false" }),
            // Writing a string to a vector cannot fail.
            Self::Text(text) => drop(serde_json::to_writer(out, &**text)),
        }
    }

    /// Appends a tag byte and the value.
    #[inline(always)]
    pub fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Decimal(decimal) => {
                out.push(decimal.scale());
                out.put_signed(decimal.mantissa());
            }
            Self::UInt(integer) => {
                out.push(TAG_UINT);
                out.extend(integer.to_le_bytes());
            }
            Self::Float(float) => {
                out.push(TAG_FLOAT);
                out.extend(float.to_le_bytes());
            }
            Self::Bool(boolean) => out.push(if *boolean { TAG_TRUE } else { TAG_FALSE }),
            Self::Text(text) => {
                out.push(TAG_TEXT);
                out.put_sized(text.as_bytes());
            }
        }
    }
}

impl<'a> Cell<&'a str> {
    /// `None` for "no reading".
    pub fn from_value(value: &'a Value) -> Option<Self> {
        match value {
            Value::Int(integer) => Some(Self::Decimal((*integer).into())),
            Value::UInt(integer) => Some(Self::from_u64(*integer)),
            Value::Float(float) => Self::from_f64(*float),
            Value::Bool(boolean) => Some(Self::Bool(*boolean)),
            Value::Text(text) => Some(Self::Text(text)),
        }
    }

    /// Reads the next cell only if it is a decimal, which unlike a whole cell stays in registers.
    #[inline(always)]
    pub(crate) fn decode_decimal(reader: &mut Reader<'a>) -> Option<Decimal> {
        let mut rest = *reader;
        let scale = rest.byte().ok().filter(|&tag| tag <= Decimal::SCALE_MAX)?;
        let decimal = Decimal::new(rest.signed().ok()?, scale)?;
        *reader = rest;
        Some(decimal)
    }

    /// Reads what [`encode`](Cell::encode) wrote.
    #[inline(always)]
    pub fn decode(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(match reader.byte()? {
            TAG_UINT => Self::UInt(u64::from_le_bytes(reader.array()?)),
            TAG_FLOAT => Self::Float(f64::from_le_bytes(reader.array()?)),
            TAG_FALSE => Self::Bool(false),
            TAG_TRUE => Self::Bool(true),
            TAG_TEXT => Self::Text(reader.text()?),
            scale => Self::Decimal(Decimal::new(reader.signed()?, scale).ok_or(Malformed)?),
        })
    }
}

#[inline]
fn write_decimal(decimal: Decimal, out: &mut Vec<u8>) {
    if decimal.mantissa() < 0 {
        out.push(b'-');
    }
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(decimal.mantissa().unsigned_abs()).as_bytes();
    let scale = usize::from(decimal.scale());
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    // Byte by byte: these are a few digits, and a call to memcpy costs more.
    if whole.is_empty() {
        out.push(b'0');
    }
    whole.iter().for_each(|&digit| out.push(digit));
    if scale > 0 {
        out.push(b'.');
        (fraction.len()..scale).for_each(|_| out.push(b'0'));
        fraction.iter().for_each(|&digit| out.push(digit));
    }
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

    #[test]
    fn any_float_survives_json_and_bytes() {
        let mut random = fastrand::Rng::with_seed(2);
        for round in 0..20_000 {
            let float = if round % 2 == 0 {
                f64::from_bits(random.u64(..))
            } else {
                f64::from(random.i32(..)) / 1e3
            };
            let Some(cell) = Cell::<&str>::from_f64(float) else { continue };
            let (mut json, mut bytes) = (Vec::new(), Vec::new());
            cell.write_json(&mut json);
            cell.encode(&mut bytes);
            assert_eq!(Cell::<&str>::parse_number(&json).unwrap().to_value(), Value::Float(float));
            assert_eq!(Cell::decode(&mut Reader(&bytes)).unwrap().to_value(), Value::Float(float));
        }
    }
}
