//! The one JSON walker. It reads JSON as firmware prints it: perhaps with `printf`'s `nan` and `inf`.
//!
//! A document is a flat list of its values. Numbers keep their digits, and objects every key.

use std::borrow::Cow;

use jiter::{Jiter, JiterError, Peek};
use saltline_engine::Cell;
use saltline_sdk::Decimal;

use super::cause::{Cause, Code};
use super::scan::length_before;
use crate::base::limits::{JSON_DEPTH_MAX, JSON_VALUES_MAX};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Also NaN and the infinities.
    Null,
    Bool,
    Number,
    Text,
    Array,
    Object,
}

/// A scale that no decimal has.
const NO_DECIMAL: u8 = u8::MAX;

#[derive(Debug)]
struct Entry<'a> {
    key: Cow<'a, str>,
    text: Cow<'a, str>,
    kind: Kind,
    /// The usual number is read while its end is looked for. As an `Option<Decimal>` it is slow to copy.
    mantissa: i64,
    scale: u8,
    /// How many entries it takes, with those inside it.
    length: u32,
}

impl<'a> Entry<'a> {
    const fn scalar(kind: Kind, text: &'a str) -> Self {
        let (key, text) = (Cow::Borrowed(""), Cow::Borrowed(text));
        Self { key, text, kind, mantissa: 0, scale: NO_DECIMAL, length: 1 }
    }

    #[inline(always)]
    fn number(text: &'a str, decimal: Decimal) -> Self {
        let (mantissa, scale) = (decimal.mantissa(), decimal.scale());
        Self { mantissa, scale, ..Self::scalar(Kind::Number, text) }
    }
}

#[derive(Debug)]
pub struct Document<'a>(Vec<Entry<'a>>);

impl<'a> Document<'a> {
    pub fn parse(payload: &'a [u8]) -> Result<Self, Cause> {
        let mut walker = Walker::new(payload)?;
        walker.walk(|walker, peek| walker.value(Cow::Borrowed(""), peek, 0))?;
        Ok(Self(walker.entries))
    }

    pub fn scalar(kind: Kind, text: &'a str) -> Self {
        Self(vec![Entry::scalar(kind, text)])
    }

    pub fn root(&self) -> Node<'_> {
        Node(&self.0)
    }
}

/// Visits what [`Node::each`] would give, holding one element at a time. A fault may come after some visits.
#[inline]
pub fn for_each(payload: &[u8], mut visit: impl FnMut(Node<'_>)) -> Result<(), Cause> {
    let mut one = |walker: &mut Walker<'_>, peek| {
        walker.entries.clear();
        walker.value(Cow::Borrowed(""), peek, 0)?;
        visit(Node(&walker.entries));
        Ok(())
    };
    Walker::new(payload)?.walk(|walker, peek| {
        if peek != Peek::Array {
            return one(walker, peek);
        }
        let mut next = walker.json.known_array()?;
        while let Some(peek) = next {
            one(walker, peek)?;
            next = walker.json.array_step()?;
        }
        Ok(())
    })
}

/// A value, with all that is inside it.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a>(&'a [Entry<'a>]);

static NULL: [Entry<'static>; 1] = [Entry::scalar(Kind::Null, "")];
static TRUE: [Entry<'static>; 1] = [Entry::scalar(Kind::Bool, "true")];

impl<'a> Node<'a> {
    pub const NULL: Node<'static> = Node(&NULL);
    pub const TRUE: Node<'static> = Node(&TRUE);

    #[inline]
    pub fn kind(self) -> Kind {
        self.0[0].kind
    }

    /// Its key in the object around it. Empty elsewhere.
    #[inline]
    pub fn key(self) -> &'a str {
        &self.0[0].key
    }

    /// A number's digits, `true`, `false` or a text. Empty for the other kinds.
    #[inline]
    pub fn text(self) -> &'a str {
        &self.0[0].text
    }

    /// Its number, if that is a short one. Others have only their digits.
    #[inline]
    pub fn decimal(self) -> Option<Decimal> {
        Decimal::new(self.0[0].mantissa, self.0[0].scale)
    }

    /// Like [`text`](Self::text), and `None` for the other kinds.
    #[inline]
    pub fn scalar(self) -> Option<&'a str> {
        matches!(self.kind(), Kind::Bool | Kind::Number | Kind::Text).then(|| self.text())
    }

    /// Tells it from equal values elsewhere in its document.
    #[inline]
    pub fn id(self) -> usize {
        self.0.as_ptr().addr()
    }

    /// An object's members, or an array's elements.
    #[inline]
    pub fn children(self) -> impl Iterator<Item = Self> + Clone {
        let mut rest = &self.0[1..];
        std::iter::from_fn(move || {
            let child;
            (child, rest) = rest.split_at(rest.first()?.length as usize);
            Some(Self(child))
        })
    }

    /// An array's elements, or else just this value.
    pub fn each(self) -> impl Iterator<Item = Self> {
        let is_array = self.kind() == Kind::Array;
        self.children().take_while(move |_| is_array).chain((!is_array).then_some(self))
    }

    /// The value whose flattened name is `path`, so a key may hold dots. The empty path is this one.
    pub fn at(self, path: &str) -> Option<Self> {
        match self.kind() {
            _ if path.is_empty() => Some(self),
            Kind::Array => {
                let (index, rest) = path.split_once('.').unwrap_or((path, ""));
                self.children().nth(index.parse().ok()?)?.at(rest)
            }
            _ => {
                // Most keys fail on their first letter.
                let may_fit = |member: &Self| {
                    member.key().bytes().next().is_none_or(|first| first == path.as_bytes()[0])
                };
                self.children().filter(may_fit).find_map(|member| {
                    match path.strip_prefix(member.key())? {
                        "" => Some(member),
                        rest => member.at(rest.strip_prefix('.')?),
                    }
                })
            }
        }
    }
}

enum Unreadable {
    Syntax(JiterError),
    TooDeep,
    TooManyValues,
}

impl From<JiterError> for Unreadable {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

struct Walker<'a> {
    source: &'a str,
    json: Jiter<'a>,
    /// Where in `source` the input of `json` starts.
    skipped: usize,
    entries: Vec<Entry<'a>>,
}

impl<'a> Walker<'a> {
    #[inline]
    fn new(payload: &'a [u8]) -> Result<Self, Cause> {
        let source = str::from_utf8(payload).map_err(|error| {
            let place = jiter::LinePosition::find(payload, error.valid_up_to());
            Cause::new(Code::InvalidJson, format!("not JSON: not UTF-8 at {place}"))
        })?;
        let source = source.strip_prefix('\u{feff}').unwrap_or(source);
        let entries = Vec::with_capacity((source.len() / 8).clamp(4, 64));
        Ok(Self { source, json: Jiter::new(source.as_bytes()), skipped: 0, entries })
    }

    /// Has `read` take the outermost value, and checks that nothing follows.
    #[inline]
    fn walk(
        &mut self,
        read: impl FnOnce(&mut Self, Peek) -> Result<(), Unreadable>,
    ) -> Result<(), Cause> {
        let whole = || {
            let peek = self.json.peek()?;
            read(self, peek)?;
            Ok(self.json.finish()?)
        };
        whole().map_err(|error| self.cause(error))
    }

    #[inline(always)]
    fn value(&mut self, key: Cow<'a, str>, peek: Peek, depth: usize) -> Result<(), Unreadable> {
        if self.entries.len() == JSON_VALUES_MAX {
            return Err(Unreadable::TooManyValues);
        }
        if let Some((text, decimal, rest)) = short_decimal(self.source, self.rest()) {
            self.entries.push(Entry { key, ..Entry::number(text, decimal) });
            self.go_on_at(rest);
            return Ok(());
        }
        let source = self.source;
        let (kind, text) = match peek.into_inner() {
            b'"' => (Kind::Text, lend(source, self.json.known_str()?.as_bytes())),
            b'[' | b'{' => return self.container(key, peek, depth),
            b't' | b'f' => {
                (Kind::Bool, if self.json.known_bool(peek)? { "true" } else { "false" }.into())
            }
            first if !first.is_ascii_digit() && self.skip_no_reading() => (Kind::Null, "".into()),
            _ if peek.is_num() => (Kind::Number, lend(source, self.json.known_number_bytes(peek)?)),
            // Null, or else no value at all, and skipping it gives the error that says so.
            _ => self.json.known_skip(peek).map(|()| (Kind::Null, "".into()))?,
        };
        self.entries.push(Entry { key, text, kind, mantissa: 0, scale: NO_DECIMAL, length: 1 });
        Ok(())
    }

    fn container(&mut self, key: Cow<'a, str>, peek: Peek, depth: usize) -> Result<(), Unreadable> {
        if depth == JSON_DEPTH_MAX {
            return Err(Unreadable::TooDeep);
        }
        let start = self.entries.len();
        if peek == Peek::Array {
            self.entries.push(Entry { key, ..Entry::scalar(Kind::Array, "") });
            // A list of points is no level of their nesting.
            let depth = depth + usize::from(start > 0);
            let mut next = self.json.known_array()?;
            while let Some(peek) = next {
                self.value(Cow::Borrowed(""), peek, depth)?;
                next = self.json.array_step()?;
            }
        } else {
            self.entries.push(Entry { key, ..Entry::scalar(Kind::Object, "") });
            let mut before = b'{';
            while let Some(key) = self.next_key(before)? {
                let peek = self.json.peek()?;
                self.value(key, peek, depth + 1)?;
                before = b',';
            }
        }
        self.entries[start].length = (self.entries.len() - start) as u32;
        Ok(())
    }

    /// Steps over the `{` or the comma, and the key after it. On the way it takes every member that has a plain key and
    /// a short number, as most have. The parser would take several times as long for those.
    #[inline(never)]
    fn next_key(&mut self, mut before: u8) -> Result<Option<Cow<'a, str>>, JiterError> {
        let (source, mut rest) = (self.source, self.rest());
        while let [first, b'"', ahead @ ..] = rest
            && *first == before
            && let (key, after) = ahead.split_at(length_before(ahead, b' ' - 1, *b"\"\\"))
            && let [b'"', b':', value @ ..] = after
            && let start = source.len() - ahead.len()
            && let Some(key) = source.get(start..start + key.len())
        {
            let number =
                short_decimal(source, value).filter(|_| self.entries.len() < JSON_VALUES_MAX);
            let Some((text, decimal, after)) = number else {
                self.go_on_at(value);
                return Ok(Some(Cow::Borrowed(key)));
            };
            // Made in place: a copy of fields that have just been written stalls the processor.
            let entry = || Entry { key: Cow::Borrowed(key), ..Entry::number(text, decimal) };
            self.entries.extend(std::iter::once_with(entry));
            (rest, before) = (after, b',');
        }
        self.go_on_at(rest);
        let key = if before == b'{' { self.json.known_object()? } else { self.json.next_key()? };
        Ok(key.map(|key| lend(source, key.as_bytes())))
    }

    /// What has not been read.
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.source.as_bytes().get(self.skipped + self.json.current_index()..).unwrap_or_default()
    }

    /// The parser keeps no state but its place, so a new one can take over.
    #[inline(always)]
    fn go_on_at(&mut self, rest: &'a [u8]) {
        (self.json, self.skipped) = (Jiter::new(rest), self.source.len() - rest.len());
    }

    /// Steps over a `nan` or an `inf`, if one comes next.
    #[inline]
    fn skip_no_reading(&mut self) -> bool {
        let rest = self.rest();
        if matches!(rest, [b'-', b'0'..=b'9', ..] | [b'n', b'u', ..]) {
            return false;
        }
        let is_letter = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        let (word, rest) = rest.split_at(rest.iter().take_while(is_letter).count());
        let found = is_no_reading(word);
        if found {
            self.go_on_at(rest);
        }
        found
    }

    #[cold]
    fn cause(&self, error: Unreadable) -> Cause {
        let too_large = |reason| Cause::new(Code::TooLarge, reason);
        match error {
            Unreadable::Syntax(error) => {
                let index = self.skipped + error.index;
                let place = jiter::LinePosition::find(self.source.as_bytes(), index);
                Cause::new(Code::InvalidJson, format!("not JSON: {} at {place}", error.error_type))
            }
            Unreadable::TooDeep => too_large(format!("JSON is nested over {JSON_DEPTH_MAX} deep")),
            Unreadable::TooManyValues => {
                too_large(format!("JSON has over {JSON_VALUES_MAX} values"))
            }
        }
    }
}

/// A number such as `-71.53`, if `ahead` starts with one, and what follows. `ahead` is the end of `source`.
#[inline(always)]
fn short_decimal<'a>(source: &'a str, ahead: &'a [u8]) -> Option<(&'a str, Decimal, &'a [u8])> {
    let ([b'1'..=b'9', ..] | [b'0', b'.' | b',' | b'}', ..]) =
        ahead.strip_prefix(b"-").unwrap_or(ahead)
    else {
        return None;
    };
    let (Cell::<&str>::Decimal(decimal), rest @ [b',' | b'}' | b']', ..]) =
        Cell::split_short_decimal(ahead)?
    else {
        return None;
    };
    let text = source.get(source.len() - ahead.len()..source.len() - rest.len())?;
    (!text.ends_with('.')).then_some((text, decimal, rest))
}

/// Whether `word` is NaN or an infinity, in any letter case and with any sign.
pub fn is_no_reading(word: &[u8]) -> bool {
    let word = word.strip_prefix(b"-").or(word.strip_prefix(b"+")).unwrap_or(word);
    ["nan", "inf", "infinity"].iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

/// `part` as a slice of `source` if it is one. A text with escapes is not, and is copied.
#[inline(always)]
fn lend<'a>(source: &'a str, part: &[u8]) -> Cow<'a, str> {
    let start = part.as_ptr().addr().wrapping_sub(source.as_ptr().addr());
    match source.get(start..start.wrapping_add(part.len())) {
        Some(text) => Cow::Borrowed(text),
        None => Cow::Owned(String::from_utf8_lossy(part).into_owned()),
    }
}
