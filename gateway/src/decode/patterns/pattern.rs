//! Topic patterns. Matching allocates nothing, and takes time in proportion to the topic.

use itertools::Itertools;

use super::error::RuleError;
use crate::decode::scan::split_at;

/// Distinct capture names in one rule.
pub const CAPTURES_MAX: usize = 8;

/// What each of a rule's capture names stood for, by its place in [`Names`].
pub type Captures<'a> = [Option<&'a str>; CAPTURES_MAX];

pub const NO_CAPTURES: Captures<'static> = [None; CAPTURES_MAX];

/// The capture names of one rule.
#[derive(Debug, Default)]
pub struct Names(Vec<String>);

impl Names {
    pub fn find(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|known| known == name)
    }

    pub fn add(&mut self, name: &str) -> Result<usize, RuleError> {
        if name.is_empty() || !name.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        {
            return Err(RuleError::CaptureName(name.into()));
        }
        match self.find(name) {
            Some(slot) => Ok(slot),
            None if self.0.len() == CAPTURES_MAX => Err(RuleError::TooManyCaptures(CAPTURES_MAX)),
            None => {
                self.0.push(name.into());
                Ok(self.0.len() - 1)
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Pattern {
    levels: Vec<Level>,
    /// The [marks](Topic::marks) of its plain levels, and those of one level's choices.
    needs_all: u64,
    needs_one: u64,
}

/// A topic, made ready to be tried against many patterns.
#[derive(Clone, Copy)]
pub struct Topic<'a> {
    text: &'a str,
    /// A bit for each level, which equal levels share. Most patterns fail on a word that the topic lacks.
    marks: u64,
}

impl<'a> Topic<'a> {
    #[inline]
    pub fn new(text: &'a str) -> Self {
        let levels = text.as_bytes().split(|&byte| byte == b'/');
        Self { text, marks: levels.fold(0, |marks, level| marks | mark(level)) }
    }
}

#[inline]
fn mark(level: &[u8]) -> u64 {
    let [first, last] =
        [level.first(), level.last()].map(|byte| byte.map_or(0, |&it| usize::from(it)));
    1 << ((first + 5 * last + 11 * level.len()) % 64)
}

#[derive(Clone, Debug)]
enum Level {
    /// Text, then captures that are each followed by text. A plain level has no captures.
    Parts(String, Vec<(usize, String)>),
    /// `(a|b)`, or with a capture `{name:a|b}`
    OneOf(Vec<String>, Option<usize>),
    /// `+`
    Any,
    /// `{name...}`
    Several(usize),
    /// `#`
    Rest,
}

impl Pattern {
    pub fn parse(text: &str, names: &mut Names) -> Result<Self, RuleError> {
        let levels: Vec<_> =
            text.split('/').map(|level| Level::parse(level, names)).try_collect()?;
        let fault = if text.is_empty() {
            "it is empty"
        } else if levels.iter().rev().skip(1).any(|level| matches!(level, Level::Rest)) {
            "# must be the last level; {name...} stands for several levels anywhere"
        } else if levels.iter().filter(|level| matches!(level, Level::Several(_))).count() > 1 {
            "only one capture can span several levels"
        } else if !levels.iter().flat_map(Level::slots).all_unique() {
            "it has the same capture twice"
        } else {
            return Ok(Self::of(levels));
        };
        Err(RuleError::Invalid(fault))
    }

    fn of(levels: Vec<Level>) -> Self {
        let marks =
            |words: &[String]| words.iter().fold(0, |all, word| all | mark(word.as_bytes()));
        let (mut needs_all, mut needs_one) = (0, u64::MAX);
        for level in &levels {
            match level {
                Level::Parts(word, parts) if parts.is_empty() => needs_all |= mark(word.as_bytes()),
                Level::OneOf(words, _) => needs_one = marks(words),
                _ => {}
            }
        }
        Self { levels, needs_all, needs_one }
    }

    /// Those of its captures.
    pub fn slots(&self) -> impl Iterator<Item = usize> {
        self.levels.iter().flat_map(Level::slots)
    }

    /// Whether it has a `+` or a `#`.
    pub fn has_wildcard(&self) -> bool {
        self.levels.iter().any(|level| matches!(level, Level::Any | Level::Rest))
    }

    pub fn captures<'a>(&self, topic: &'a str) -> Option<Captures<'a>> {
        let mut captures = Captures::default();
        descend(&self.levels, Some(topic), &mut captures).then_some(captures)
    }

    /// Like [`captures`](Self::captures), but it fails sooner.
    #[inline]
    pub fn captures_of<'a>(&self, Topic { text, marks }: Topic<'a>) -> Option<Captures<'a>> {
        let may_match = marks & self.needs_all == self.needs_all && marks & self.needs_one != 0;
        may_match.then(|| self.captures(text))?
    }
}

/// `rest` is the levels that are left, if any are.
fn descend<'a>(levels: &[Level], mut rest: Option<&'a str>, captures: &mut Captures<'a>) -> bool {
    for (depth, level) in levels.iter().enumerate() {
        let Some(text) = rest else { return matches!(level, Level::Rest) };
        let (word, after) =
            split_at(text, b'/').map_or((text, None), |(word, after)| (word, Some(after)));
        let fits = match level {
            Level::Rest => return true,
            Level::Any => true,
            Level::OneOf(words, slot) => {
                slot.iter().for_each(|&slot| captures[slot] = Some(word));
                words.iter().any(|known| known == word)
            }
            Level::Parts(start, parts) => capture_parts(word, start, parts, captures).is_some(),
            Level::Several(slot) => {
                let mut ends = text.bytes().positions(|byte| byte == b'/').chain([text.len()]);
                return ends.any(|end| {
                    captures[*slot] = Some(&text[..end]);
                    descend(&levels[depth + 1..], text.get(end + 1..), captures)
                });
            }
        };
        if !fits {
            return false;
        }
        rest = after;
    }
    rest.is_none()
}

fn capture_parts<'a>(
    word: &'a str,
    start: &str,
    parts: &[(usize, String)],
    captures: &mut Captures<'a>,
) -> Option<()> {
    let mut rest = word.strip_prefix(start)?;
    let Some(((last, end), others)) = parts.split_last() else {
        return rest.is_empty().then_some(());
    };
    for (slot, text) in others {
        let (captured, after) = rest.split_once(text.as_str())?;
        (captures[*slot], rest) = (Some(captured), after);
    }
    captures[*last] = Some(rest.strip_suffix(end.as_str())?);
    Some(())
}

impl Level {
    fn slots(&self) -> Vec<usize> {
        match self {
            Self::Parts(_, parts) => parts.iter().map(|(slot, _)| *slot).collect(),
            Self::Several(slot) | Self::OneOf(_, Some(slot)) => vec![*slot],
            _ => Vec::new(),
        }
    }

    fn parse(text: &str, names: &mut Names) -> Result<Self, RuleError> {
        let between = |start: &str, end: &str| text.strip_prefix(start)?.strip_suffix(end);
        match text {
            "+" => return Ok(Self::Any),
            "#" => return Ok(Self::Rest),
            _ if text.contains(['+', '#']) => return Err(RuleError::Wildcard(text.into())),
            _ => {}
        }
        if let Some(name) = between("{", "...}") {
            return names.add(name).map(Self::Several);
        }
        let split = |words: &str| words.split('|').map(String::from).collect();
        if let Some(words) = between("(", ")").filter(|words| words.contains('|')) {
            return Ok(Self::OneOf(split(words), None));
        }
        let braced = between("{", "}").filter(|inner| !inner.contains(['{', '}']));
        if let Some((name, words)) = braced.and_then(|inner| inner.split_once(':')) {
            return Ok(Self::OneOf(split(words), Some(names.add(name)?)));
        }
        let (start, parts) = split_braces(text)?;
        if parts.iter().rev().skip(1).any(|(_, after)| after.is_empty()) {
            return Err(RuleError::AdjacentCaptures(text.into()));
        }
        let parts = parts.into_iter().map(|(name, after)| Ok((names.add(name)?, after.into())));
        Ok(Self::Parts(start.into(), parts.collect::<Result<_, RuleError>>()?))
    }
}

/// What is inside a pair of braces, and the text up to the next pair.
type Braced<'a> = (&'a str, &'a str);

/// The text before the first braces, and all that follows.
pub fn split_braces(text: &str) -> Result<(&str, Vec<Braced<'_>>), RuleError> {
    let mut pieces = text.split('{');
    let start = pieces.next().filter(|start| !start.contains('}'));
    let parts = pieces.map(|piece| piece.split_once('}').filter(|(_, after)| !after.contains('}')));
    start.zip(parts.collect()).ok_or_else(|| RuleError::Braces(text.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(pattern: &str, topic: &str) -> Option<String> {
        let captures = Pattern::parse(pattern, &mut Names::default())
            .unwrap()
            .captures_of(Topic::new(topic))?;
        Some(captures.into_iter().flatten().collect::<Vec<_>>().join(","))
    }

    #[test]
    fn patterns_capture_what_they_name() {
        for (pattern, topic, expected) in [
            ("a/{device}/{metric}", "a/温度/t", Some("温度,t")),
            ("a/{device}", "a/b/c", None),
            ("a/{device}", "a", None),
            ("a/{device}", "ab/c", None),
            ("a/{device...}/up", "a/b/up/c/up", Some("b/up/c")),
            ("a/{device...}/up", "a/up", None),
            ("{device...}/set/#", "a/b/set", Some("a/b")),
            ("+/{device}/#", "a/b/c/d", Some("b")),
            ("/a//{device}/", "/a//b/", Some("b")),
            ("+/a/+/{device}", "/a//b", Some("b")),
            ("a/{device}", "/a/b", None),
            ("node-{device}_{metric}.raw", "node-7_t_max.raw", Some("7,t_max")),
            ("(up|down)/{device}", "down/a", Some("a")),
            ("(up|down)/{device}", "left/a", None),
            ("{device...}/{way:up|down}/x", "a/up/down/x", Some("a/up,down")),
            ("{way:up|down}/{device}", "left/a", None),
        ] {
            assert_eq!(captured(pattern, topic).as_deref(), expected, "{pattern} on {topic}");
        }
        assert_eq!(captured("{device...}/x/y", &"x/".repeat(30_000)), None);
    }
}
