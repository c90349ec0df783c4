//! A JSON message as a tree, for rules that pick from it. Numbers keep their digits, and objects every key.

use std::borrow::Cow;

use jiter::{Jiter, Peek};

use crate::ingest::Cause;
use crate::ingest::json_syntax::{self, Unreadable};
use crate::limits::{JSON_DEPTH_MAX, RULE_JSON_VALUES_MAX};

#[derive(Debug)]
pub enum Node {
    /// Also NaN and the infinities.
    Null,
    Bool(bool),
    Number(Box<str>),
    Text(Box<str>),
    Array(Vec<Node>),
    Object(Vec<(Box<str>, Node)>),
}

impl Node {
    pub fn parse(payload: &[u8]) -> Result<Self, Cause> {
        json_syntax::read(payload, |mut json| {
            let peek = json.peek()?;
            let node = Self::read(&mut json, peek, 0, &mut 0)?;
            json.finish()?;
            Ok(node)
        })
    }

    fn read(
        json: &mut Jiter<'_>,
        peek: Peek,
        depth: usize,
        values: &mut usize,
    ) -> Result<Self, Unreadable> {
        *values += 1;
        Ok(match peek {
            _ if *values > RULE_JSON_VALUES_MAX => return Err(Unreadable::TooManyValues),
            Peek::Array | Peek::Object if depth == JSON_DEPTH_MAX => {
                return Err(Unreadable::TooDeep);
            }
            Peek::True | Peek::False => Self::Bool(json.known_bool(peek)?),
            Peek::String => Self::Text(json.known_str()?.into()),
            Peek::Array => {
                let (mut elements, mut next) = (Vec::new(), json.known_array()?);
                while let Some(peek) = next {
                    elements.push(Self::read(json, peek, depth + 1, values)?);
                    next = json.array_step()?;
                }
                Self::Array(elements)
            }
            Peek::Object => {
                let (mut members, mut next) = (Vec::new(), json.known_object()?.map(Box::from));
                while let Some(key) = next {
                    let peek = json.peek()?;
                    members.push((key, Self::read(json, peek, depth + 1, values)?));
                    next = json.next_key()?.map(Box::from);
                }
                Self::Object(members)
            }
            _ if peek.is_num() => match json.known_number_bytes(peek)? {
                digits @ [.., b'0'..=b'9'] => Self::Number(String::from_utf8_lossy(digits).into()),
                _ => Self::Null,
            },
            _ => json.known_skip(peek).map(|()| Self::Null)?,
        })
    }

    /// The value whose flattened name is `path`, so a key may hold dots. The empty path is this one.
    pub fn at(&self, path: &str) -> Option<&Self> {
        match self {
            _ if path.is_empty() => Some(self),
            Self::Array(elements) => {
                let (index, rest) = path.split_once('.').unwrap_or((path, ""));
                elements.get(index.parse::<usize>().ok()?)?.at(rest)
            }
            Self::Object(members) => {
                members.iter().find_map(|(key, value)| match path.strip_prefix(&**key)? {
                    "" => Some(value),
                    rest => value.at(rest.strip_prefix('.')?),
                })
            }
            _ => None,
        }
    }

    /// A number, boolean or text as it would be written in a name.
    pub fn spelled(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Number(text) | Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Bool(boolean) => Some(boolean.to_string().into()),
            _ => None,
        }
    }

    /// An array's elements, or else just this value.
    pub fn each(&self) -> &[Self] {
        if let Self::Array(elements) = self { elements } else { std::slice::from_ref(self) }
    }
}
