//! The tokens of a line: names, values and the time.

use std::borrow::Cow;
use std::str::FromStr;

use memchr::memchr2;
use saltline_engine::{Cell, NumberError};

use crate::base::time::{self, TimeError, Unit};
use crate::decode::json::is_no_reading;
use crate::decode::scan::{Word, length_before};
use crate::decode::{Cause, Code};

/// The characters that end a measurement, unless a backslash comes first.
pub const MEASUREMENT_ENDS: &[u8] = b", ";
/// The same for a tag key or a field key.
pub const KEY_ENDS: &[u8] = b", =";

/// The unit of a request's times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Precision {
    name: &'static str,
    unit: Unit,
    /// How many of `unit`.
    count: i64,
}

impl Precision {
    pub fn name(self) -> &'static str {
        self.name
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not one of ns, us, ms, s, m, h")]
pub struct UnknownPrecision(String);

impl FromStr for Precision {
    type Err = UnknownPrecision;

    fn from_str(text: &str) -> Result<Self, UnknownPrecision> {
        Ok(match text {
            "ns" | "n" => Unit::Nanos.into(),
            "us" | "u" | "µ" | "µs" => Unit::Micros.into(),
            "ms" => Unit::Millis.into(),
            "s" => Unit::Seconds.into(),
            "m" => Self { name: "m", unit: Unit::Seconds, count: 60 },
            "h" => Self { name: "h", unit: Unit::Seconds, count: 3600 },
            _ => return Err(UnknownPrecision(text.into())),
        })
    }
}

impl From<Unit> for Precision {
    fn from(unit: Unit) -> Self {
        let name = match unit {
            Unit::Seconds => "s",
            Unit::Millis => "ms",
            Unit::Micros => "us",
            Unit::Nanos => "ns",
        };
        Self { name, unit, count: 1 }
    }
}

#[cold]
pub fn invalid(reason: impl Into<String>) -> Cause {
    Cause::new(Code::InvalidLine, reason)
}

/// What is left of the text.
#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length);
        self.0 = rest;
        taken
    }

    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        self.0.first() == Some(&byte) && !self.take(1).is_empty()
    }

    /// Steps over `word`, if that comes next.
    #[inline(always)]
    pub fn eat_word(&mut self, word: &Word<'_>) -> bool {
        word.is_start_of(self.0) && !self.take(word.text.len()).is_empty()
    }

    /// What has been read since it was at `earlier`.
    #[inline(always)]
    pub fn since(&self, earlier: Self) -> Word<'a> {
        Word::new(earlier.0, earlier.0.len() - self.0.len())
    }

    #[inline]
    pub fn skip_blanks(&mut self) {
        while let [b' ' | b'\t' | b'\r', rest @ ..] = self.0 {
            self.0 = rest;
        }
    }

    #[inline]
    pub fn at_line_end(&self) -> bool {
        matches!(self.0.first(), None | Some(b'\n'))
    }

    /// Everything before the next line break.
    pub fn rest_of_line(&mut self) -> &'a [u8] {
        self.take(memchr::memchr(b'\n', self.0).unwrap_or(self.0.len()))
    }

    /// A name, with its backslashes. It ends at a comma, a space or, if it is a key, at `=`.
    #[inline]
    pub fn name(&mut self, is_key: bool) -> &'a [u8] {
        let mut previous = 0;
        let ends = |&byte: &u8| {
            let escaped = std::mem::replace(&mut previous, byte) == b'\\';
            byte == b'\n'
                || (!escaped && (byte == b',' || byte == b' ' || (is_key && byte == b'=')))
        };
        self.take(self.0.iter().position(ends).unwrap_or(self.0.len()))
    }

    /// Up to whatever may end a name, or change how it is read.
    #[inline(always)]
    pub fn plain_name(&mut self) -> &'a [u8] {
        self.take(length_before(self.0, b' ', *b",=\\"))
    }

    /// A value that is not in quotes, or a time.
    #[inline]
    pub fn word(&mut self) -> &'a [u8] {
        self.take(length_before(self.0, b' ', *b","))
    }

    /// The next word, if it is a short decimal, as most are. That takes one pass rather than three.
    #[inline(always)]
    pub fn short_decimal(&mut self) -> Option<Cell<&'static str>> {
        let (cell, rest) = Cell::split_short_decimal(self.0)?;
        rest.first().is_none_or(ends_word).then(|| {
            self.0 = rest;
            cell
        })
    }

    /// Reads up to a closing quote into `text`. False if there is none.
    pub fn quoted(&mut self, text: &mut Vec<u8>) -> bool {
        text.clear();
        while let Some(length) = memchr2(b'"', b'\\', self.0) {
            text.extend_from_slice(self.take(length));
            if self.eat(b'"') {
                return true;
            }
            let is_escape = matches!(self.0.get(1), Some(b'"' | b'\\'));
            text.extend(self.take(1 + usize::from(is_escape)).last());
        }
        self.take(self.0.len());
        false
    }
}

#[inline]
fn ends_word(&byte: &u8) -> bool {
    byte <= b' ' || byte == b','
}

/// Appends `name` without the backslashes that stand before one of `escaped`.
#[inline]
pub fn unescape(name: &[u8], escaped: &[u8], out: &mut Vec<u8>) {
    if !name.contains(&b'\\') {
        return out.extend_from_slice(name);
    }
    let is_escape = |at: usize| {
        name[at] == b'\\' && name.get(at + 1).is_some_and(|next| escaped.contains(next))
    };
    out.extend((0..name.len()).filter(|&at| !is_escape(at)).map(|at| name[at]));
}

/// `name` [without its backslashes](unescape). `None` if it is not UTF-8.
pub fn plain<'a>(name: &'a [u8], escaped: &[u8]) -> Option<Cow<'a, str>> {
    if !name.contains(&b'\\') {
        return str::from_utf8(name).ok().map(Cow::Borrowed);
    }
    let mut plain = Vec::new();
    unescape(name, escaped, &mut plain);
    String::from_utf8(plain).ok().map(Cow::Owned)
}

/// A value that is not in quotes. `None` for "no reading".
#[inline]
pub fn value(word: &[u8]) -> Result<Option<Cell<&'static str>>, NumberError> {
    let is_digits = |text: &[u8]| text.iter().all(u8::is_ascii_digit);
    match word {
        [.., b'0'..=b'9' | b'.'] => match Cell::parse_number(word) {
            // Without a suffix it is a float, which clients spell out in full however large it is.
            Err(NumberError::IntegerRange) => Cell::parse_number(&[word, b".0"].concat()).map(Some),
            number => number.map(Some),
        },
        [number @ .., b'i'] if is_digits(number.strip_prefix(b"-").unwrap_or(number)) => {
            Cell::parse_number(number).map(Some)
        }
        [number @ .., b'u'] if is_digits(number) => Cell::parse_number(number).map(Some),
        b"t" | b"T" | b"true" | b"True" | b"TRUE" => Ok(Some(Cell::Bool(true))),
        b"f" | b"F" | b"false" | b"False" | b"FALSE" => Ok(Some(Cell::Bool(false))),
        _ if is_no_reading(word) || word.eq_ignore_ascii_case(b"null") => Ok(None),
        _ => Err(NumberError::Syntax),
    }
}

#[inline]
pub fn time(word: &[u8], precision: Option<Precision>) -> Result<i64, TimeError> {
    let unit = precision.map(|precision| precision.unit);
    let time = time::parse_whole_epoch(word, unit).unwrap_or_else(|| {
        let is_whole = word.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-');
        if is_whole { time::parse_epoch(word, unit) } else { Err(TimeError::Syntax) }
    })?;
    time.checked_mul(precision.map_or(1, |precision| precision.count)).ok_or(TimeError::Range)
}
