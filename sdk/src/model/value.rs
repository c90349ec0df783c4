//! The value of one metric.

use std::fmt;

use super::decimal::Decimal;

/// A number, a boolean or a text.
///
/// Numbers are equal when their values are: `21.0` is the number `21`, and comes back from a query
/// as [`Int`](Self::Int). NaN and the infinities mean "no reading", and are not stored.
///
/// ```
/// use saltline_sdk::Value;
///
/// assert_eq!(Value::from(21.0), Value::from(21));
/// assert_eq!(Value::from(21.3_f32), Value::from(21.3));
/// assert_ne!(Value::from("21"), Value::from(21));
/// assert_eq!(Value::from(21).as_f64(), Some(21.0));
/// assert!(!Value::from(None::<f64>).is_reading());
/// ```
#[derive(Clone, Debug)]
pub enum Value {
    /// A whole number.
    Int(i64),
    /// A whole number above `i64::MAX`.
    UInt(u64),
    /// Any other number.
    Float(f64),
    /// True or false.
    Bool(bool),
    /// Text, which stays text even when it looks like a number.
    Text(String),
}

impl Value {
    /// The form in which a query returns this value: whole numbers that fit 64 bits become integers.
    pub fn canonical(self) -> Self {
        self.as_integer().map_or(self, |integer| {
            i64::try_from(integer).map_or(Self::UInt(integer as u64), Self::Int)
        })
    }

    /// False for NaN and the infinities.
    #[inline]
    pub fn is_reading(&self) -> bool {
        !matches!(self, Self::Float(float) if !float.is_finite())
    }

    /// Any number, as the nearest float.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Int(integer) => Some(integer as f64),
            Self::UInt(integer) => Some(integer as f64),
            Self::Float(float) => Some(float),
            Self::Bool(_) | Self::Text(_) => None,
        }
    }

    /// A whole number that fits an `i64`.
    pub fn as_i64(&self) -> Option<i64> {
        self.as_integer()?.try_into().ok()
    }

    /// A whole number that fits a `u64`.
    pub fn as_u64(&self) -> Option<u64> {
        self.as_integer()?.try_into().ok()
    }

    /// A boolean.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(boolean) = self { Some(*boolean) } else { None }
    }

    /// A text.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    fn as_integer(&self) -> Option<i128> {
        match *self {
            Self::Int(integer) => Some(integer.into()),
            Self::UInt(integer) => Some(integer.into()),
            Self::Float(float) => {
                let integer = float as i128;
                // Comparing bits keeps -0.0 a float, and so keeps its sign.
                let exact = (integer as f64).to_bits() == float.to_bits();
                (exact && (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&integer))
                    .then_some(integer)
            }
            Self::Bool(_) | Self::Text(_) => None,
        }
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(left), Self::Float(right)) => left.to_bits() == right.to_bits(),
            (Self::Bool(left), Self::Bool(right)) => left == right,
            (Self::Text(left), Self::Text(right)) => left == right,
            _ => self.as_integer().is_some_and(|integer| other.as_integer() == Some(integer)),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(integer) => integer.fmt(formatter),
            Self::UInt(integer) => integer.fmt(formatter),
            Self::Float(float) => float.fmt(formatter),
            Self::Bool(boolean) => boolean.fmt(formatter),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

macro_rules! value_from {
    ($variant:ident: $($source:ty),*) => {$(
        impl From<$source> for Value {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

value_from!(Int: i8, i16, i32, i64, u8, u16, u32);
value_from!(Float: f64);
value_from!(Bool: bool);
value_from!(Text: &str, &String, String);

/// The number that it prints as: widened directly, 21.3 would become 21.299999237060547.
impl From<f32> for Value {
    fn from(float: f32) -> Self {
        Self::Float(zmij::Buffer::new().format(float).parse().unwrap_or(f64::NAN))
    }
}

impl From<u64> for Value {
    fn from(integer: u64) -> Self {
        Self::UInt(integer).canonical()
    }
}

impl From<usize> for Value {
    fn from(integer: usize) -> Self {
        (integer as u64).into()
    }
}

impl From<&Value> for Value {
    fn from(value: &Value) -> Self {
        value.clone()
    }
}

/// `None` is "no reading".
impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(reading: Option<T>) -> Self {
        reading.map_or(Self::Float(f64::NAN), Into::into)
    }
}

impl From<Decimal> for Value {
    fn from(decimal: Decimal) -> Self {
        let decimal = decimal.trimmed();
        if decimal.scale() == 0 {
            Self::Int(decimal.mantissa())
        } else {
            Self::Float(decimal.to_f64())
        }
    }
}
