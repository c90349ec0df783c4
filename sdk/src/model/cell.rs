//! A value on the wire and in the gateway, in the form that is cheap to parse, compress and print.

use std::ops::Deref;
use std::sync::Arc;

use super::decimal::Decimal;
use super::value::Value;

/// One metric's value. `Cell<&str>` borrows its text.
///
/// [`Value`] is what programs write and read. Beside it this is needed because a decimal stays an integer
/// and a scale, and because a borrowed text needs no allocation.
///
/// The gateway stores each number in one variant only: the one that [`canonical`](Self::canonical) gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell<Text = Arc<str>> {
    /// Any `i64`, and floats of up to 15 digits. It may have trailing zeros: `21` can be `21.00`.
    Decimal(Decimal),
    /// An integer above `i64::MAX`.
    UInt(u64),
    /// Any other finite float.
    Float(f64),
    /// True or false.
    Bool(bool),
    /// Text.
    Text(Text),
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

    /// A whole number.
    #[inline]
    pub fn from_u64(integer: u64) -> Self {
        i64::try_from(integer).map_or(Self::UInt(integer), |integer| Self::Decimal(integer.into()))
    }

    /// The same value in the variant that is meant for it. `None` for "no reading".
    #[inline]
    pub fn canonical(self) -> Option<Self> {
        match self {
            Self::UInt(integer) => Some(Self::from_u64(integer)),
            Self::Float(float) => Self::from_f64(float),
            other => Some(other),
        }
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
    /// With a reference to its text.
    #[inline]
    pub fn borrowed(&self) -> Cell<&str> {
        self.map_text(|text| &**text)
    }

    /// With a copy of its text.
    #[inline]
    pub fn owned(&self) -> Cell {
        self.map_text(|text| Arc::from(&**text))
    }

    /// As a query returns it.
    pub fn to_value(&self) -> Value {
        match self {
            Self::Decimal(decimal) => (*decimal).into(),
            Self::UInt(integer) => (*integer).into(),
            Self::Float(float) => Value::Float(*float),
            Self::Bool(boolean) => Value::Bool(*boolean),
            Self::Text(text) => Value::Text(String::from(&**text)),
        }
    }
}

impl<'a> From<&'a Value> for Cell<&'a str> {
    #[inline]
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Int(integer) => Self::Decimal((*integer).into()),
            Value::UInt(integer) => Self::UInt(*integer),
            Value::Float(float) => Self::Float(*float),
            Value::Bool(boolean) => Self::Bool(*boolean),
            Value::Text(text) => Self::Text(text),
        }
    }
}

impl From<Cell<&str>> for Value {
    fn from(cell: Cell<&str>) -> Self {
        cell.to_value()
    }
}
