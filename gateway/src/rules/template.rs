//! Text with holes for topic captures and JSON values, such as `{site}/{$.sensor.id}`.

use super::pattern::{Captures, Names, split_braces};
use super::tree::Node;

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
    pub captures: Captures<'a>,
    /// A path is looked up in the point, then in the whole message.
    pub point: &'a Node,
    pub message: &'a Node,
}

/// `$.a[0].b` and `a.0.b` are the same path.
pub fn path(text: &str) -> String {
    match text.strip_prefix('$').filter(|rest| rest.is_empty() || rest.starts_with(['.', '['])) {
        Some(rest) => rest.replace('[', ".").replace(']', "").trim_start_matches('.').into(),
        None => text.into(),
    }
}

impl Template {
    pub fn parse(text: &str, names: &Names) -> Result<Self, String> {
        if text.starts_with("$.") {
            return Ok(Self::of_path(text));
        }
        let (start, parts) = split_braces(text)?;
        let hole = |(name, after): (&str, &str)| {
            let hole = match names.find(name.trim_end_matches("...")) {
                Some(slot) => Hole::Capture(slot),
                None if name.starts_with('$') => Hole::Path(path(name)),
                None => {
                    return Err(format!(
                        "the topic has no capture {{{name}}}; a JSON path is written {{$.{name}}}"
                    ));
                }
            };
            Ok((hole, after.into()))
        };
        let holes = parts.into_iter().map(hole).collect::<Result<_, _>>()?;
        Ok(Self { text: text.into(), start: start.into(), holes })
    }

    pub fn of_path(text: &str) -> Self {
        let holes = vec![(Hole::Path(path(text)), String::new())];
        Self { text: text.into(), start: String::new(), holes }
    }

    pub fn reads_json(&self) -> bool {
        self.holes.iter().any(|(hole, _)| matches!(hole, Hole::Path(_)))
    }

    /// `None` if a value is missing. In a capture, `separator` goes between the levels.
    pub fn fill(&self, scope: &Scope<'_>, separator: &str) -> Option<String> {
        let mut text = self.start.clone();
        for (hole, after) in &self.holes {
            match hole {
                Hole::Capture(slot) => text += &cut(scope.captures[*slot]?).replace('/', separator),
                Hole::Path(path) => text += cut(&scope.find(path)?.spelled()?),
            }
            text += after;
        }
        Some(text)
    }

    /// The JSON values that it reads.
    pub fn sources<'a>(&self, scope: &Scope<'a>) -> impl Iterator<Item = &'a Node> {
        self.holes.iter().filter_map(|(hole, _)| match hole {
            Hole::Path(path) => scope.find(path).filter(|node| node.spelled().is_some()),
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
    pub fn of_topic(captures: Captures<'a>) -> Self {
        Self { captures, point: &Node::Null, message: &Node::Null }
    }

    fn find(&self, path: &str) -> Option<&'a Node> {
        self.point.at(path).or_else(|| self.message.at(path))
    }
}
