//! Regular expressions in Go's dialect. Matching takes linear time, and their size is bounded.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};

use crate::base::limits::{REGEX_BYTES_MAX, REGEX_GROWTH_MAX};

#[derive(Clone, Debug)]
pub enum Pattern {
    /// Sorted. Grafana spells a variable's values `^(a|b)$`, and there may be thousands.
    OneOf(Arc<[String]>),
    Regex(Arc<Regex>),
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("a regular expression is too large once compiled")]
    TooLarge,
    #[error("invalid regular expression: {0}")]
    Syntax(String),
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, PatternError> {
        if let Some(texts) = alternatives(text) {
            return Ok(Self::one_of(texts));
        }
        let mut builder = RegexBuilder::new(&translated(text));
        // A variable's values can make a long list, which grows only in step with its text.
        let bytes_max = REGEX_BYTES_MAX + REGEX_GROWTH_MAX * text.len();
        builder.size_limit(bytes_max).dfa_size_limit(bytes_max).nest_limit(50);
        builder.build().map(|regex| Self::Regex(regex.into())).map_err(|error| match error {
            regex::Error::CompiledTooBig(_) => PatternError::TooLarge,
            other => {
                let text = other.to_string();
                let cause = text.lines().last().unwrap_or_default();
                PatternError::Syntax(cause.trim_start_matches("error: ").into())
            }
        })
    }

    pub fn one_of(mut texts: Vec<String>) -> Self {
        texts.sort_unstable();
        Self::OneOf(texts.into())
    }

    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::OneOf(texts) => texts.binary_search_by(|one| one.as_str().cmp(text)).is_ok(),
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

/// The texts of `^a$` or `^(a|b)$`.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let inner = pattern.strip_prefix('^')?.strip_suffix('$')?;
    let grouped = inner.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    let (mut texts, mut characters) = (vec![String::new()], grouped.unwrap_or(inner).chars());
    while let Some(character) = characters.next() {
        match character {
            '|' if grouped.is_some() => texts.push(String::new()),
            '\\' => {
                let escaped =
                    characters.next().filter(|&one| one == ' ' || one.is_ascii_punctuation());
                texts.last_mut()?.push(escaped?);
            }
            _ if r".+*?()|[]{}^$".contains(character) => return None,
            _ => texts.last_mut()?.push(character),
        }
    }
    Some(texts)
}

/// In Go, classes such as `\w` are ASCII, and `\<` is no boundary. In a class, `[`, `&` and `~` are plain.
fn translated(pattern: &str) -> String {
    let (mut out, mut rest) = (String::new(), pattern);
    // Where the members of the open class begin in `out`.
    let mut class = None;
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        match character {
            '\\' => {
                let escaped = rest.chars().next();
                rest = &rest[escaped.map_or(0, char::len_utf8)..];
                match escaped {
                    Some('d') => out += "[0-9]",
                    Some('D') => out += "[^0-9]",
                    Some('w') => out += "[0-9A-Za-z_]",
                    Some('W') => out += "[^0-9A-Za-z_]",
                    Some('s') => out += r"[\t\n\f\r ]",
                    Some('S') => out += r"[^\t\n\f\r ]",
                    Some('b') => out += r"(?-u:\b)",
                    Some('B') => out += r"(?-u:\B)",
                    Some(plain @ ('<' | '>')) => out.push(plain),
                    other => out.extend(['\\'].into_iter().chain(other)),
                }
            }
            '[' if class.is_none() => {
                out.push('[');
                class = Some(out.len() + usize::from(rest.starts_with('^')));
            }
            '[' if rest.starts_with(':')
                && let Some(end) = rest.find(":]") =>
            {
                out.push('[');
                out += &rest[..end + 2];
                rest = &rest[end + 2..];
            }
            ']' if class.is_some_and(|start| out.len() > start) => {
                out.push(']');
                class = None;
            }
            '[' | ']' | '&' | '~' if class.is_some() => out.extend(['\\', character]),
            _ => out.push(character),
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_in_go() {
        let check = |pattern: &str, matched: &str, unmatched: &str| {
            let compiled = Pattern::new(pattern).unwrap();
            assert!(compiled.matches(matched) && !compiled.matches(unmatched), "{pattern}");
        };
        check(r"^(a\.b|c\-1|)$", "a.b", "axb");
        check(r"^(a|)$", "", "b");
        check("^a|b$", "ax", "xa");
        check("^(a)|(b)$", "ax", "xa");
        check(r"^a\$", "a$b", "a");
        check(r"^[\w-]+\d$", "a-1", "é-1");
        check(r"\<a\>", "<a>", "a");
        check("^[[:alpha:][&&]+$", "a[&", "1");
        check("^[^]a]$", "b", "]");
        check("(?i)TEMP", "Temp", "tmp");
        assert!(matches!(Pattern::new("((a{99}){99}){99}"), Err(PatternError::TooLarge)));
    }
}
