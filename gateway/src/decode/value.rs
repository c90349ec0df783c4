//! The one reader of a JSON value or a bare payload.

use saltline_engine::Cell;
use saltline_sdk::NAME_BYTES_MAX;

use super::cause::{Cause, Code, quoted};
use super::json::{Document, Kind, Node, is_no_reading};
use super::scan::split_at;
use crate::base::scale::Scale;

/// How a rule or an import wants values read. Its lists of names take `*` for any text.
#[derive(Clone, Debug, Default)]
pub struct ValueOptions {
    /// Names that are left out, with all below them.
    pub exclude: Vec<String>,
    /// Names whose text is a number.
    pub numbers: Vec<String>,
    /// Names that are text, also where they look like a number.
    pub text: Vec<String>,
    /// Names whose `on` and `off` are booleans.
    pub booleans: Vec<String>,
    /// Values that mean "no reading".
    pub missing: Vec<String>,
    /// The first whose name matches counts.
    pub scales: Vec<(String, Scale)>,
}

impl ValueOptions {
    /// The value of the metric `name`. `None` is "no reading", and so is a container.
    #[inline(always)]
    pub fn read<'a>(&self, name: &str, node: Node<'a>) -> Result<Option<Cell<&'a str>>, Cause> {
        let Some(text) = node.scalar() else { return Ok(None) };
        let cell = match node.kind() {
            _ if !self.missing.is_empty() && self.is_missing(text.trim()) => None,
            _ if is_among(name, &self.text) => Some(Cell::Text(text)),
            Kind::Number => Some(
                Cell::parse_number(text.as_bytes())
                    .map_err(|error| Cause::bad_value(name.as_bytes(), text.as_bytes(), error))?,
            ),
            Kind::Bool => Some(Cell::Bool(text == "true")),
            _ => self.read_text(name, text),
        };
        let Some((cell, (_, scale))) =
            cell.zip(self.scales.iter().find(|(glob, _)| glob_matches(glob, name)))
        else {
            return Ok(cell);
        };
        let overflow = || {
            Cause::new(
                Code::InvalidValue,
                format!("{} is too large once scaled", quoted(name.as_bytes())),
            )
        };
        scale.apply(cell).map(Some).ok_or_else(overflow)
    }

    /// Whether every number is read as that number.
    #[inline]
    pub fn keeps_numbers(&self) -> bool {
        self.missing.is_empty() && self.text.is_empty() && self.scales.is_empty()
    }

    #[inline]
    pub fn excludes(&self, name: &str) -> bool {
        is_among(name, &self.exclude)
    }

    /// `-200` also stands for `-200.0`.
    pub fn is_missing(&self, word: &str) -> bool {
        let number = |text: &str| Cell::<&str>::parse_number(text.as_bytes()).ok()?.as_f64();
        let is_equal = |code: &str| number(code).is_some_and(|code| Some(code) == number(word));
        self.missing.iter().any(|code| code == word || is_equal(code))
    }

    fn read_text<'a>(&self, name: &str, text: &'a str) -> Option<Cell<&'a str>> {
        if is_among(name, &self.numbers) {
            let word = text.trim().as_bytes();
            match Cell::parse_number(word) {
                Ok(number) => return Some(number),
                Err(_) if word.is_empty() || is_no_reading(word) => return None,
                Err(_) => {}
            }
        }
        if is_among(name, &self.booleans) {
            let words = [("on", true), ("off", false), ("true", true), ("false", false)];
            let found = words.iter().find(|(word, _)| text.trim().eq_ignore_ascii_case(word));
            if let Some(&(_, truth)) = found {
                return Some(Cell::Bool(truth));
            }
        }
        Some(Cell::Text(text))
    }
}

/// A name that is too long fails its point anyway, and is not worth searching.
#[inline(always)]
fn is_among(name: &str, globs: &[String]) -> bool {
    !globs.is_empty()
        && (1..=NAME_BYTES_MAX).contains(&name.len())
        && globs.iter().any(|glob| glob_matches(glob, name))
}

/// Whether `text` is `glob`, in which `*` stands for any run of characters.
pub fn glob_matches(glob: &str, text: &str) -> bool {
    if glob.bytes().next().is_some_and(|first| first != b'*' && text.bytes().next() != Some(first))
    {
        return false;
    }
    let Some((start, rest)) = split_at(glob, b'*') else { return glob == text };
    if rest.is_empty() {
        return text.starts_with(start);
    }
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let inner = text.strip_prefix(start).and_then(|text| text.strip_suffix(end));
    let skip_past = |text, piece| str::split_once(text, piece).map(|(_, after)| after);
    inner.and_then(|text| middle.split('*').try_fold(text, skip_past)).is_some()
}

/// A payload without the NUL bytes that C programs send with the end of a string or a buffer.
#[inline]
pub fn without_terminator(mut payload: &[u8]) -> &[u8] {
    while let [rest @ .., 0] = payload {
        payload = rest;
    }
    payload
}

/// A payload as one text.
pub fn text(payload: &[u8]) -> Result<&str, Cause> {
    str::from_utf8(payload).map_err(|_| {
        Cause::new(Code::InvalidValue, format!("the value {} is not UTF-8 text", quoted(payload)))
    })
}

/// A payload as one value: JSON if it is JSON, else text.
pub fn bare(payload: &[u8]) -> Result<Document<'_>, Cause> {
    let text = text(payload)?.trim();
    // Nothing prints a number like `12e4`, but many a hexadecimal code looks so.
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    if text.split_once(['e', 'E']).is_some_and(|(one, other)| is_digits(one) && is_digits(other)) {
        return Ok(Document::scalar(Kind::Text, text));
    }
    match Document::parse(if text.is_empty() { b"null" } else { payload }) {
        Err(_) if is_loose_fraction(text) => Ok(Document::scalar(Kind::Number, text)),
        Err(_) if !text.starts_with("{\"") => Ok(Document::scalar(Kind::Text, text)),
        parsed => parsed,
    }
}

/// `.5`, `+21.5` or `021.5`, as JSON does not have them. Without a point, such digits may be an id.
fn is_loose_fraction(text: &str) -> bool {
    text.contains('.') && Cell::<&str>::parse_number(text.as_bytes()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_any_run_of_characters() {
        assert!(
            ["*", "a*", "*.id", "a*:*.id", "ab:0.id"].iter().all(|g| glob_matches(g, "ab:0.id"))
        );
        assert!(!["", "a", "*.i", "a*x*", "ab:0*0.id"].iter().any(|g| glob_matches(g, "ab:0.id")));
    }
}
