//! Rules: which format a topic carries, and where its device, time and metrics are.

mod owners;
mod points;
mod rule;
mod written;

use std::cell::OnceCell;
use std::sync::LazyLock;

use serde::Deserialize;

pub use self::owners::{Owner, firmware_owner};
use self::points::Points;
pub use self::rule::{Context, Rule};
use self::rule::{Format, set_tags};
use super::json::{self, Document, Kind, Node};
use super::patterns::{NO_CAPTURES, Scope, Topic};
use super::time::TimeFormat;
use super::value::{self, glob_matches};
use super::{Cause, PointSink, line, senml};

/// The built-in rules, as a configuration file.
pub const BUILT_IN_TOML: &str = include_str!("built-in.toml");

pub static BUILT_IN: LazyLock<Vec<Rule>> = LazyLock::new(|| parse(BUILT_IN_TOML));

/// Every ThingsBoard device publishes on the same topics, and its token says which it is.
static BY_TOKEN: LazyLock<Vec<Rule>> = LazyLock::new(|| {
    parse(
        r#"
        [[rule]]
        name = "ThingsBoard device"
        topic = ["v1/devices/me/telemetry", "v2/t"]
        device = "me"

        [[rule]]
        name = "ThingsBoard device: attributes"
        topic = ["v1/devices/me/attributes", "v2/a"]
        device = "me"
        metric = "attributes"
        time = false
        "#,
    )
});

fn parse(text: &str) -> Vec<Rule> {
    #[derive(Deserialize)]
    struct File {
        #[serde(deserialize_with = "crate::base::entries::entries")]
        rule: Vec<Rule>,
    }
    toml::from_str::<File>(text).expect("the built-in rules are valid").rule
}

/// The rule that sets nothing, and so reads JSON points as they are.
#[inline]
pub fn plain() -> &'static Rule {
    static PLAIN: LazyLock<Rule> = LazyLock::new(|| Rule { streams: true, ..Rule::default() });
    &PLAIN
}

/// The rule of a topic whose device is that of its sender's token.
pub fn for_token_topic(topic: Topic<'_>) -> Option<&'static Rule> {
    BY_TOKEN.iter().find(|rule| rule.captures(topic).is_some())
}

/// Reads a message by the first of `rules` that matches it, and returns that rule.
pub fn apply<'r>(
    rules: &'r [Rule],
    context: Context<'_>,
    topic: Topic<'_>,
    payload: &[u8],
    sink: &mut dyn PointSink,
) -> Option<&'r Rule> {
    let message = Message::new(payload);
    let (rule, captures) = rules.iter().find_map(|rule| {
        let captures = rule.captures(topic)?;
        let is_excepted = rule.except.iter().any(|pattern| pattern.captures_of(topic).is_some());
        (!is_excepted && message.fits(rule)).then_some((rule, captures))
    })?;
    let scope = Scope::of_topic(&captures);
    // An empty message deletes a retained one, and is no reading.
    if !message.payload.is_empty()
        && let Err(cause) = message.read(rule, context, scope, sink)
    {
        sink.fail_message(rule.device(&scope).ok().as_deref(), cause);
    }
    Some(rule)
}

/// The device that `rules` read from a topic alone. `Some(None)` if one takes all its messages and names none.
pub fn topic_device(rules: &[Rule], topic: &str) -> Option<Option<String>> {
    let topic = Topic::new(topic);
    rules.iter().find_map(|rule| {
        let device = rule.device(&Scope::of_topic(&rule.captures(topic)?)).ok().map(String::from);
        (device.is_some() || (rule.payload.is_empty() && rule.when.is_empty())).then_some(device)
    })
}

impl Rule {
    /// Reads a message whose device is known, whatever the rule says of it.
    #[inline]
    pub fn read_as(
        &self,
        device: &str,
        context: Context<'_>,
        payload: &[u8],
        sink: &mut dyn PointSink,
    ) {
        let scope = Scope { device: Some(device), ..Scope::of_topic(&NO_CAPTURES) };
        if let Err(cause) = Message::new(payload).read(self, context, scope, sink) {
            sink.fail_message(Some(device), cause);
        }
    }
}

/// A payload: whether a rule takes it, and the decoder of each format.
struct Message<'a> {
    payload: &'a [u8],
    /// Parsed once, however many rules look at it.
    document: OnceCell<Result<Document<'a>, Cause>>,
}

impl<'a> Message<'a> {
    #[inline]
    fn new(payload: &'a [u8]) -> Self {
        Self { payload: value::without_terminator(payload), document: OnceCell::new() }
    }

    fn json(&self) -> Result<Node<'_>, Cause> {
        let document = self.document.get_or_init(|| Document::parse(self.payload));
        document.as_ref().map(Document::root).map_err(Cause::clone)
    }

    /// Whether it meets the rule's `payload` and `when`.
    fn fits(&self, rule: &Rule) -> bool {
        let is_any = |globs: &[String], text| globs.iter().any(|glob| glob_matches(glob, text));
        let holds = |(path, globs): &(String, Vec<String>)| {
            let node = self.json().ok().and_then(|message| message.at(path));
            node.is_some_and(|node| node.kind() != Kind::Null && is_any(globs, node.text()))
        };
        let is_payload = |text: &'a str| is_any(&rule.payload, text.trim());
        (rule.payload.is_empty() || str::from_utf8(self.payload).is_ok_and(is_payload))
            && rule.when.iter().all(holds)
    }

    #[inline]
    fn read(
        &self,
        rule: &Rule,
        context: Context<'_>,
        scope: Scope<'_>,
        sink: &mut dyn PointSink,
    ) -> Result<(), Cause> {
        let device = || (!rule.device.is_empty()).then(|| rule.device(&scope)).transpose();
        let mut points = Points::new(rule, context, sink);
        match rule.format {
            Format::Ignore => {}
            Format::Json if rule.streams => {
                json::for_each(self.payload, |point| points.read(&scope.alone(point), None))?
            }
            Format::Json => points.read_message(scope, self.json()?)?,
            Format::Value => points.read(&scope, Some(value::bare(self.payload)?.root())),
            Format::Text => {
                points.read(
                    &scope,
                    Some(Document::scalar(Kind::Text, value::text(self.payload)?).root()),
                );
            }
            Format::Senml => {
                for device in senml::read(device()?.as_deref(), self.json()?, sink)? {
                    set_tags(&device, &rule.tags(&scope)?, sink)?;
                }
            }
            Format::Line => {
                let device = device()?;
                let precision = match rule.time_format {
                    Some(TimeFormat::Epoch(unit)) => Some(unit.into()),
                    _ => None,
                };
                let options =
                    line::Options { precision, device: device.as_deref(), ..Default::default() };
                line::decode(self.payload, context.line, options, sink);
                if let Some(device) = device.filter(|_| sink.admitted() > 0) {
                    set_tags(&device, &rule.tags(&scope)?, sink)?;
                }
            }
        }
        Ok(())
    }
}
