//! Rules: which format a topic carries, and where its device, time and metrics are.

mod flatten;
mod pattern;
mod points;
mod rule;
mod senml;
mod template;
#[cfg(test)]
mod tests;
mod times;
mod tree;

use std::cell::OnceCell;
use std::sync::LazyLock;

use self::pattern::{Captures, glob_matches};
pub use self::rule::{Format, Rule};
use self::template::Scope;
use self::tree::Node;
use crate::ingest::{Admission, Cause, Code, json, line};
use crate::settings::Settings;

/// The built-in rules, as a configuration file.
pub const BUILT_IN_TOML: &str = include_str!("built-in.toml");

pub static BUILT_IN: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    toml::from_str::<Settings>(BUILT_IN_TOML).expect("the built-in rules are valid").rule
});

/// Reads a message by the first of `rules` that matches it, and returns that rule.
pub fn apply<'r>(
    rules: &'r [Rule],
    topic: &str,
    payload: &[u8],
    admission: &mut Admission<'_>,
) -> Option<&'r Rule> {
    let message = Message { payload, tree: OnceCell::new() };
    let (rule, captures) = rules.iter().find_map(|rule| {
        let captures = rule.topics.iter().find_map(|pattern| pattern.captures(topic))?;
        let is_excepted = rule.except.iter().any(|pattern| pattern.captures(topic).is_some());
        (!is_excepted && rule.accepts(&message)).then_some((rule, captures))
    })?;
    // An empty message deletes a retained one, and is no reading.
    if !payload.is_empty()
        && let Err(cause) = rule.read(captures, &message, admission)
    {
        let device = rule.device(&Scope::of_topic(captures)).ok();
        admission.fail_message(device.as_deref(), cause);
    }
    Some(rule)
}

/// The device that `rules` read from a topic alone. `Some(None)` if one takes all its messages and names none.
pub fn topic_device(rules: &[Rule], topic: &str) -> Option<Option<String>> {
    rules.iter().find_map(|rule| {
        let captures = rule.topics.iter().find_map(|pattern| pattern.captures(topic))?;
        let device = rule.device(&Scope::of_topic(captures)).ok();
        (device.is_some() || (rule.payload.is_empty() && rule.when.is_empty())).then_some(device)
    })
}

struct Message<'a> {
    payload: &'a [u8],
    tree: OnceCell<Result<Node, Cause>>,
}

impl Message<'_> {
    fn tree(&self) -> Result<&Node, Cause> {
        self.tree.get_or_init(|| Node::parse(self.payload)).as_ref().map_err(Cause::clone)
    }

    fn text(&self) -> Result<&str, Cause> {
        str::from_utf8(self.payload)
            .map_err(|_| Cause::new(Code::InvalidValue, "the value is not UTF-8 text"))
    }

    /// The payload as one value: JSON if it is JSON, else text.
    fn value(&self) -> Result<Node, Cause> {
        match (Node::parse(self.payload), self.text().map(str::trim)) {
            (Ok(node), _) => Ok(node),
            (_, Err(cause)) => Err(cause),
            (Err(cause), Ok(text)) if text.starts_with("{\"") => Err(cause),
            (_, Ok("")) => Ok(Node::Null),
            (_, Ok(text)) => Ok(Node::Text(text.into())),
        }
    }
}

impl Rule {
    fn accepts(&self, message: &Message<'_>) -> bool {
        let is_payload = |glob: &String| {
            str::from_utf8(message.payload).is_ok_and(|text| glob_matches(glob, text.trim()))
        };
        let holds = |(path, globs): &(String, Vec<String>)| {
            message.tree().ok().and_then(|tree| tree.at(path)).is_some_and(|node| {
                let text = node.spelled().unwrap_or_default();
                !matches!(node, Node::Null) && globs.iter().any(|glob| glob_matches(glob, &text))
            })
        };
        (self.payload.is_empty() || self.payload.iter().any(is_payload))
            && self.when.iter().all(holds)
    }

    fn read(
        &self,
        captures: Captures<'_>,
        message: &Message<'_>,
        admission: &mut Admission<'_>,
    ) -> Result<(), Cause> {
        let scope = Scope::of_topic(captures);
        let device = || (!self.device.is_empty()).then(|| self.device(&scope)).transpose();
        match self.format {
            Format::Ignore => {}
            Format::Json if self.streams => {
                let device = self.device(&scope)?;
                json::decode(&device, message.payload, admission);
                if admission.admitted() > 0 {
                    self.tag(&device, &scope, admission)?;
                }
            }
            Format::Json => points::read_json(self, captures, message.tree()?, admission)?,
            Format::Value => points::read_value(self, captures, &message.value()?, admission),
            Format::Text => {
                points::read_value(self, captures, &Node::Text(message.text()?.into()), admission);
            }
            Format::Senml => {
                for device in senml::read(device()?.as_deref(), message.tree()?, admission)? {
                    self.tag(&device, &scope, admission)?;
                }
            }
            Format::Line => {
                let device = device()?;
                let precision = self.time_unit.map(line::Precision::from);
                let options =
                    line::Options { precision, device: device.as_deref(), ..Default::default() };
                line::decode(message.payload, options, admission);
                if let Some(device) = device.filter(|_| admission.admitted() > 0) {
                    self.tag(&device, &scope, admission)?;
                }
            }
        }
        Ok(())
    }

    /// The first of the rule's ways to name the device for which the message has all the parts.
    fn device(&self, scope: &Scope<'_>) -> Result<String, Cause> {
        self.device.iter().find_map(|template| template.fill(scope, "/")).ok_or_else(|| {
            let wanted = self.device.last().map_or("", |template| &template.text);
            Cause::new(
                Code::InvalidDevice,
                format!("the message has no {wanted} to name its device"),
            )
        })
    }

    /// Sets the tags for which the message has a value.
    fn tag(
        &self,
        device: &str,
        scope: &Scope<'_>,
        admission: &mut Admission<'_>,
    ) -> Result<(), Cause> {
        for (key, template) in &self.tags {
            if let Some(value) = template.fill(scope, "/").filter(|value| !value.is_empty()) {
                admission.tag(device, key, &value)?;
            }
        }
        Ok(())
    }
}
