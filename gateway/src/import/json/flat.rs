//! One JSON object as a list of named values, flattened as the gateway does it.

use std::fmt::Write;
use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use saltline_sdk::NAME_BYTES_MAX;

use crate::import::point::shown;
use crate::limits::JSON_DEPTH_MAX;

#[derive(Default)]
pub struct Flat {
    /// Every name and value, end to end.
    text: String,
    members: Vec<(Range<usize>, usize, Kind, bool)>,
    path: String,
    /// Whether the metrics are inside `metrics` or `values`.
    pub is_wrapped: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Number,
    Bool,
    Text,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub name: &'a str,
    pub value: &'a str,
    pub kind: Kind,
    /// Whether it is inside `metrics` or `values`.
    pub is_inner: bool,
}

enum Unreadable {
    Syntax(JiterError),
    Other(String),
}

impl From<JiterError> for Unreadable {
    fn from(error: JiterError) -> Self {
        Self::Syntax(error)
    }
}

impl Flat {
    pub fn read(&mut self, object: &[u8]) -> Result<(), String> {
        self.text.clear();
        self.members.clear();
        self.path.clear();
        self.is_wrapped = false;
        let mut json = Jiter::new(object).with_allow_inf_nan();
        self.object(&mut json, 0, false).and_then(|()| Ok(json.finish()?)).map_err(|fault| {
            match fault {
                Unreadable::Syntax(error) => {
                    format!("not a JSON object: {} at byte {}", error.error_type, error.index + 1)
                }
                Unreadable::Other(reason) => reason,
            }
        })
    }

    pub fn members(&self) -> impl Iterator<Item = Member<'_>> + Clone {
        self.members.iter().map(|&(ref name, end, kind, is_inner)| Member {
            name: &self.text[name.clone()],
            value: &self.text[name.end..end],
            kind,
            is_inner,
        })
    }

    fn object(
        &mut self,
        json: &mut Jiter<'_>,
        depth: usize,
        is_inner: bool,
    ) -> Result<(), Unreadable> {
        let prefix = self.path.len();
        let mut next = json.next_object()?;
        while let Some(key) = next {
            self.path.truncate(prefix);
            self.path.push_str(key);
            if depth == 0
                && matches!(&*self.path, "metrics" | "values")
                && json.peek()? == Peek::Object
            {
                self.path.clear();
                self.is_wrapped = true;
                self.object(json, 1, true)?;
            } else {
                self.value(json, depth + 1, is_inner)?;
            }
            next = json.next_key()?;
        }
        Ok(())
    }

    fn array(
        &mut self,
        json: &mut Jiter<'_>,
        depth: usize,
        is_inner: bool,
    ) -> Result<(), Unreadable> {
        let prefix = self.path.len();
        let (mut next, mut index) = (json.known_array()?, 0);
        while next.is_some() {
            self.path.truncate(prefix);
            let _ = write!(self.path, "{index}");
            self.value(json, depth + 1, is_inner)?;
            (next, index) = (json.array_step()?, index + 1);
        }
        Ok(())
    }

    fn value(
        &mut self,
        json: &mut Jiter<'_>,
        depth: usize,
        is_inner: bool,
    ) -> Result<(), Unreadable> {
        if self.path.len() > NAME_BYTES_MAX {
            let name = shown(&self.path);
            return Err(Unreadable::Other(format!(
                "the name {name} is over {NAME_BYTES_MAX} bytes"
            )));
        }
        let (kind, value) = match json.peek()? {
            Peek::Null => return Ok(json.known_null()?),
            Peek::Object | Peek::Array if depth == JSON_DEPTH_MAX => {
                return Err(Unreadable::Other(format!(
                    "JSON is nested over {JSON_DEPTH_MAX} deep"
                )));
            }
            peek @ (Peek::Object | Peek::Array) => {
                self.path.push('.');
                let members = if peek == Peek::Object { Self::object } else { Self::array };
                return members(self, json, depth, is_inner);
            }
            Peek::True | Peek::False => {
                (Kind::Bool, if json.next_bool()? { "true" } else { "false" })
            }
            Peek::String => (Kind::Text, json.known_str()?),
            _ => (Kind::Number, str::from_utf8(json.next_number_bytes()?).unwrap_or_default()),
        };
        if self.members.len() > 2 * saltline_sdk::limits::POINT_METRICS_MAX {
            return Err(Unreadable::Other("the row has more values than a point can hold".into()));
        }
        let name = self.text.len()..self.text.len() + self.path.len();
        self.text.extend([&self.path, value]);
        self.members.push((name, self.text.len(), kind, is_inner));
        Ok(())
    }
}
