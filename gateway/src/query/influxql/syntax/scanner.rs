//! The words, names and literals of a query. The parser says which it expects, since `/` has two meanings.

use std::fmt::Display;

use crate::base::limits::INFLUXQL_NAME_BYTES_MAX;
use crate::base::time::SECOND;
use crate::query::influxql::value::Value;

/// Words that are no name without quotes. InfluxDB has more, which nothing here needs.
const RESERVED: [&str; 19] = [
    "and", "as", "asc", "by", "desc", "from", "group", "in", "into", "limit", "offset", "on", "or",
    "order", "select", "slimit", "soffset", "where", "with",
];
/// Longer ones come first. InfluxDB has no years, but Grafana sends them.
const UNITS: [(&str, i64); 11] = [
    ("ns", 1),
    ("ms", 1_000_000),
    ("us", 1000),
    ("u", 1000),
    ("µ", 1000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
    ("d", 86_400 * SECOND),
    ("w", 7 * 86_400 * SECOND),
    ("y", 365 * 86_400 * SECOND),
];

#[derive(Debug, thiserror::Error)]
#[error("error parsing query: {0}")]
pub struct SyntaxError(pub(super) String);

pub type Parsed<T> = Result<T, SyntaxError>;

pub enum Numeral {
    Number(Value),
    Duration(i64),
}

pub struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
}

fn is_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    /// What is left, past blanks and comments.
    pub fn ahead(&mut self) -> &'a str {
        loop {
            self.rest = self.rest.trim_start();
            self.rest = match self.rest.as_bytes() {
                [b'-', b'-', ..] => self.rest.split_once('\n').map_or("", |(_, rest)| rest),
                [b'/', b'*', ..] if let Some((_, rest)) = self.rest[2..].split_once("*/") => rest,
                _ => return self.rest,
            };
        }
    }

    pub fn error(&mut self, cause: impl Display) -> SyntaxError {
        let before = &self.text[..self.text.len() - self.ahead().len()];
        let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
        let line = before.matches('\n').count() + 1;
        SyntaxError(format!("{cause} at line {line}, char {column}"))
    }

    pub fn unexpected(&mut self, expected: &str) -> SyntaxError {
        let found = match (self.word(), self.ahead().chars().next()) {
            (_, None) => "EOF".into(),
            ("", Some(character)) => character.escape_debug().to_string(),
            (word, _) => word.chars().take(40).collect(),
        };
        self.error(format_args!("found {found}, expected {expected}"))
    }

    pub fn eat(&mut self, symbol: &str) -> bool {
        self.ahead().strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(symbol)) }
    }

    /// The letters and digits that come next, which it does not step over.
    pub fn word(&mut self) -> &'a str {
        let ahead = self.ahead();
        &ahead[..ahead.find(|character| !is_in_word(character)).unwrap_or(ahead.len())]
    }

    /// Steps over all of these words, in either case, or over none.
    pub fn eat_words(&mut self, words: &str) -> bool {
        let start = self.ahead();
        for word in words.split(' ') {
            if !self.word().eq_ignore_ascii_case(word) {
                self.rest = start;
                return false;
            }
            self.rest = &self.rest[word.len()..];
        }
        true
    }

    pub fn expect_words(&mut self, words: &str) -> Parsed<()> {
        if self.eat_words(words) { Ok(()) } else { Err(self.unexpected(words)) }
    }

    /// The name after a `$`, which may be any word.
    pub fn parameter(&mut self) -> Parsed<Option<String>> {
        if !self.eat("$") {
            return Ok(None);
        }
        let word = self.word();
        self.rest = &self.rest[word.len()..];
        Ok(Some(if word.is_empty() { self.name()? } else { word.into() }))
    }

    /// With or without double quotes.
    pub fn name(&mut self) -> Parsed<String> {
        let name = match (self.quoted('"')?, self.rest) {
            (Some(name), _) => name,
            (None, rest) => {
                let word = self.word();
                if !rest.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
                    || RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(word))
                {
                    return Err(self.unexpected("identifier"));
                }
                self.rest = &rest[word.len()..];
                word.into()
            }
        };
        if name.len() > INFLUXQL_NAME_BYTES_MAX {
            return Err(self.error(format_args!("a name is over {INFLUXQL_NAME_BYTES_MAX} bytes")));
        }
        Ok(name)
    }

    /// The text between two of `quote`, if one comes next.
    pub fn quoted(&mut self, quote: char) -> Parsed<Option<String>> {
        let Some(inner) = self.ahead().strip_prefix(quote) else { return Ok(None) };
        let (mut text, mut characters) = (String::new(), inner.chars());
        loop {
            match characters.next() {
                None | Some('\n') => {
                    return Err(self.error(format_args!("this {quote} is not closed")));
                }
                Some(end) if end == quote => break,
                Some('\\') => match characters.next() {
                    Some('/') if quote == '/' => text.push('/'),
                    other if quote == '/' => text.extend(['\\'].into_iter().chain(other)),
                    Some('n') => text.push('\n'),
                    Some(plain @ ('\\' | '"' | '\'')) => text.push(plain),
                    _ => return Err(self.error("bad escape in the text")),
                },
                Some(character) => text.push(character),
            }
        }
        self.rest = characters.as_str();
        Ok(Some(text))
    }

    /// Without a sign.
    pub fn numeral(&mut self) -> Parsed<Option<Numeral>> {
        let ahead = self.ahead();
        if !ahead
            .strip_prefix('.')
            .unwrap_or(ahead)
            .starts_with(|first: char| first.is_ascii_digit())
        {
            return Ok(None);
        }
        let length = ahead.find(|one| !is_in_word(one) && one != '.' && one != 'µ');
        let (text, rest) = ahead.split_at(length.unwrap_or(ahead.len()));
        let numeral = if text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            let float =
                || text.parse().ok().filter(|float: &f64| float.is_finite()).map(Value::Float);
            let number = text.parse().ok().map(Value::from_whole).or_else(float);
            Numeral::Number(number.ok_or_else(|| self.error("invalid number"))?)
        } else {
            Numeral::Duration(duration(text).ok_or_else(|| self.error("invalid duration"))?)
        };
        self.rest = rest;
        Ok(Some(numeral))
    }
}

/// Such as `1h30m`, in nanoseconds.
pub fn duration(mut text: &str) -> Option<i64> {
    let mut total = 0_i64;
    loop {
        let (digits, rest) = text.split_at(text.find(|one: char| !one.is_ascii_digit())?);
        let (unit, nanos) = UNITS.iter().find(|(unit, _)| rest.starts_with(unit))?;
        total = total.checked_add(digits.parse::<i64>().ok()?.checked_mul(*nanos)?)?;
        text = &rest[unit.len()..];
        if text.is_empty() {
            return Some(total);
        }
    }
}
