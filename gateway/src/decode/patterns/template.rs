//! Text with holes for topic captures and JSON values, such as `{site}/{$.sensor.id}`.

use std::borrow::Cow;

use super::error::RuleError;
use super::pattern::{Captures, Names, split_braces};
use crate::decode::json::Node;

#[derive(Clone, Debug)]
pub struct Template {
    pub text: String,
    start: String,
    holes: Vec<(Hole, String)>,
}

#[derive(Clone, Debug)]
enum Hole {
    Capture(usize),
    Path(String),
}

/// Where a template finds its values.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub captures: &'a Captures<'a>,
    /// A path is looked up in the point, then in the whole message.
    pub point: Node<'a>,
    pub message: Node<'a>,
    /// The device, where it is known without the rule.
    pub device: Option<&'a str>,
}

/// `$.a[0].b` and `a.0.b` are the same path.
pub fn path(text: &str) -> String {
    match text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])) {
        Some(rest) => rest.replace('[', ".").replace(']', "").trim_start_matches('.').into(),
        None => text.into(),
    }
}

impl Template {
    pub fn parse(text: &str, names: &Names) -> Result<Self, RuleError> {
        if text.starts_with("$.") {
            return Ok(Self::of_path(text));
        }
        let (start, parts) = split_braces(text)?;
        let hole = |(name, after): (&str, &str)| {
            let hole = match names.find(name.trim_end_matches("...")) {
                Some(slot) => Hole::Capture(slot),
                None if name.starts_with('$') => Hole::Path(path(name)),
                None => return Err(RuleError::UnknownCapture(name.into())),
            };
            Ok((hole, after.into()))
        };
        let holes = parts.into_iter().map(hole).collect::<Result<_, _>>()?;
        Ok(Self { text: text.into(), start: start.into(), holes })
    }

    /// A metric's name, whose braces are text unless they hold a capture or a path.
    pub fn of_name(text: &str, names: &Names) -> Self {
        let literal = || Self { text: text.into(), start: text.into(), holes: Vec::new() };
        Self::parse(text, names).ok().filter(|_| text.contains('{')).unwrap_or_else(literal)
    }

    pub fn of_path(text: &str) -> Self {
        let holes = vec![(Hole::Path(path(text)), String::new())];
        Self { text: text.into(), start: String::new(), holes }
    }

    pub fn uses(&self, slot: usize) -> bool {
        self.holes.iter().any(|(hole, _)| matches!(hole, Hole::Capture(own) if *own == slot))
    }

    pub fn reads_json(&self) -> bool {
        self.holes.iter().any(|(hole, _)| matches!(hole, Hole::Path(_)))
    }

    /// `None` if a value is missing. In a capture, `separator` goes between the levels.
    pub fn fill<'a>(&'a self, scope: &Scope<'a>, separator: char) -> Option<Cow<'a, str>> {
        let mut text = Cow::Borrowed(self.start.as_str());
        for (hole, after) in &self.holes {
            // Adding to an empty text borrows, so the usual template of one hole allocates nothing.
            text += match hole {
                Hole::Capture(slot) => match cut(scope.captures[*slot]?) {
                    levels if separator == '/' || !levels.contains('/') => Cow::Borrowed(levels),
                    levels => levels.replace('/', separator.encode_utf8(&mut [0; 4])).into(),
                },
                Hole::Path(path) => cut(scope.find(path)?.scalar()?).into(),
            };
            text += after.as_str();
        }
        Some(text)
    }

    /// The ids of the JSON values that it reads.
    pub fn sources(&self, scope: &Scope<'_>) -> impl Iterator<Item = usize> {
        self.holes.iter().filter_map(|(hole, _)| match hole {
            Hole::Path(path) => scope.find(path).map(Node::id),
            Hole::Capture(_) => None,
        })
    }
}

/// What is left is still too long for any name, and costs little however many points repeat it.
fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(8 * saltline_sdk::NAME_BYTES_MAX)]
}

impl<'a> Scope<'a> {
    /// For a message that is not JSON.
    pub fn of_topic(captures: &'a Captures<'a>) -> Self {
        Self { captures, point: Node::NULL, message: Node::NULL, device: None }
    }

    /// For a point that is all there is to its message.
    pub fn alone(&self, point: Node<'a>) -> Self {
        Self { point, message: point, ..*self }
    }

    fn find(&self, path: &str) -> Option<Node<'a>> {
        self.point.at(path).or_else(|| self.message.at(path))
    }
}
