//! Values, and rows of them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use saltline_engine::Cell;
use saltline_engine::aggregate::{Number, Sum};

/// Up to here, a float holds every whole number.
const EXACT_MAX: u128 = 1 << f64::MANTISSA_DIGITS;

/// The store does not tell `21` from `21.0`. So a number is a float, unless it is a whole one that no float holds.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Float(f64),
    Int(i64),
    UInt(u64),
    Bool(bool),
    Text(Arc<str>),
}

impl Value {
    pub fn from_whole(whole: i128) -> Self {
        match (i64::try_from(whole), u64::try_from(whole)) {
            (Ok(small), _) if whole.unsigned_abs() <= EXACT_MAX => Self::Float(small as f64),
            (Ok(large), _) => Self::Int(large),
            (_, Ok(large)) => Self::UInt(large),
            _ => Self::Float(whole as f64),
        }
    }

    #[inline]
    pub fn from_cell(cell: Cell<&str>) -> Self {
        match cell {
            Cell::Decimal(decimal) if u128::from(decimal.mantissa().unsigned_abs()) > EXACT_MAX => {
                let trimmed = decimal.trimmed();
                match trimmed.scale() {
                    0 => Self::from_whole(trimmed.mantissa().into()),
                    _ => Self::Float(trimmed.to_f64()),
                }
            }
            Cell::Decimal(decimal) => Self::Float(decimal.to_f64()),
            Cell::UInt(whole) => Self::UInt(whole),
            Cell::Float(float) => Self::Float(float),
            Cell::Bool(boolean) => Self::Bool(boolean),
            Cell::Text(text) => Self::Text(text.into()),
        }
    }

    pub fn from_sum(sum: &Sum) -> Self {
        sum.whole().map_or_else(|| Self::Float(sum.divided_by(1.0)), Self::from_whole)
    }

    pub fn from_number(number: Number) -> Self {
        Self::from_sum(&number.into())
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// Any number.
    #[inline]
    pub fn float(&self) -> Option<f64> {
        match *self {
            Self::Float(float) => Some(float),
            Self::Int(whole) => Some(whole as f64),
            Self::UInt(whole) => Some(whole as f64),
            _ => None,
        }
    }

    pub fn whole(&self) -> Option<i128> {
        match *self {
            Self::Float(float) if float.fract() == 0.0 && float.abs() <= EXACT_MAX as f64 => {
                Some(i128::from(float as i64))
            }
            Self::Int(whole) => Some(whole.into()),
            Self::UInt(whole) => Some(whole.into()),
            _ => None,
        }
    }

    /// As functions of numbers see it: a boolean is 0 or 1, and text is nothing.
    #[inline]
    pub fn numeric(&self) -> Option<Self> {
        match self {
            Self::Null | Self::Text(_) => None,
            Self::Bool(boolean) => Some(Self::Float(f64::from(*boolean))),
            number => Some(number.clone()),
        }
    }

    /// As a term of an exact sum.
    #[inline]
    pub fn term(&self) -> Option<Number> {
        match *self {
            Self::Float(float) if float.fract() != 0.0 => Some(Number::Float(float)),
            Self::Float(whole) => Some(Number::from_f64(whole)),
            Self::Int(whole) => Number::of(&Cell::<&str>::Decimal(whole.into())),
            Self::UInt(whole) => Number::of(&Cell::<&str>::UInt(whole)),
            Self::Bool(boolean) => Number::of(&Cell::<&str>::Bool(boolean)),
            Self::Null | Self::Text(_) => None,
        }
    }

    /// `None` unless both are numbers.
    #[inline]
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        if let (Self::Float(left), Self::Float(right)) = (self, other) {
            return left.partial_cmp(right);
        }
        let by_floats = self.float()?.partial_cmp(&other.float()?)?;
        // Only whole numbers are large enough to round to the same float.
        let exact = |value: &Self| value.whole().or(value.float().map(|float| float as i128));
        Some(by_floats.then_with(|| exact(self).cmp(&exact(other))))
    }

    /// A total order: null, then numbers and booleans, then texts.
    #[inline]
    pub fn order(&self, other: &Self) -> Ordering {
        self.compare(other).unwrap_or_else(|| match (self, other) {
            (Self::Text(left), Self::Text(right)) => left.cmp(right),
            (Self::Text(_), _) => Ordering::Greater,
            (_, Self::Text(_)) => Ordering::Less,
            _ => match (self.numeric(), other.numeric()) {
                (Some(left), Some(right)) => left.compare(&right).unwrap_or(Ordering::Equal),
                (left, right) => left.is_some().cmp(&right.is_some()),
            },
        })
    }

    /// The memory that it takes.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of::<Self>() + if let Self::Text(text) = self { 16 + text.len() } else { 0 }
    }

    fn identity(&self) -> (u8, u64, &str) {
        match self {
            Self::Null => (0, 0, ""),
            // Which makes one of 0 and -0.
            Self::Float(float) => (1, (float + 0.0).to_bits(), ""),
            Self::Int(whole) => (2, *whole as u64, ""),
            Self::UInt(whole) => (3, *whole, ""),
            Self::Bool(boolean) => (4, u64::from(*boolean), ""),
            Self::Text(text) => (5, 0, text),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.identity().hash(hasher);
    }
}

#[derive(Default)]
pub struct Rows {
    pub times: Vec<i64>,
    /// Row after row.
    pub values: Vec<Value>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    fn width(&self) -> usize {
        self.values.len().checked_div(self.len()).unwrap_or(0)
    }

    pub fn iter(&self) -> impl Iterator<Item = (i64, &[Value])> {
        let width = self.width();
        let row = move |(at, &time): (usize, &i64)| (time, &self.values[at * width..][..width]);
        self.times.iter().enumerate().map(row)
    }

    pub fn push(&mut self, time: i64, values: impl IntoIterator<Item = Value>) {
        self.times.push(time);
        self.values.extend(values);
    }

    pub fn push_if(
        &mut self,
        time: i64,
        values: impl Iterator<Item = Value>,
        passes: impl Fn(&[Value]) -> bool,
    ) {
        let start = self.values.len();
        self.values.extend(values);
        if passes(&self.values[start..]) {
            self.times.push(time)
        } else {
            self.values.truncate(start)
        }
    }

    pub fn retain(&mut self, passes: impl Fn(&[Value]) -> bool) {
        let (width, mut kept) = (self.width(), 0);
        for at in 0..self.len() {
            if passes(&self.values[at * width..][..width]) {
                self.times[kept] = self.times[at];
                (0..width).for_each(|column| {
                    self.values.swap(kept * width + column, at * width + column)
                });
                kept += 1;
            }
        }
        self.times.truncate(kept);
        self.values.truncate(kept * width);
    }

    /// Moves the first `count` rows of `other` to its end.
    pub fn take_from(&mut self, other: &mut Self, count: usize) {
        self.values.extend(other.values.drain(..count * other.width()));
        self.times.extend(other.times.drain(..count));
    }

    /// By time. Rows of one time keep their order.
    pub fn sorted(mut self, is_descending: bool) -> Self {
        let mut order = Vec::from_iter(self.times.iter().copied().zip(0_usize..));
        order.sort_by_key(|&(time, _)| if is_descending { !time } else { time });
        let (width, values) = (self.width(), Vec::with_capacity(self.values.len()));
        let mut sorted = Self { times: Vec::with_capacity(self.len()), values };
        for (time, at) in order {
            sorted.push(time, self.values[at * width..][..width].iter_mut().map(std::mem::take));
        }
        sorted
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.times[..]) + self.values.iter().map(Value::bytes).sum::<usize>()
    }
}
