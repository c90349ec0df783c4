//! A rule, once it is checked. `docs/rules.md` explains each field under the key of the same name.

use std::borrow::Cow;

use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::decode::line::LineSettings;
use crate::decode::patterns::{Captures, Pattern, Scope, Template, Topic};
use crate::decode::time::TimeFormat;
use crate::decode::value::ValueOptions;
use crate::decode::{Cause, Code, PointSink};

/// The settings that rules fall back on.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub timezone: Option<&'a TimeZone>,
    pub line: &'a LineSettings,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    #[default]
    Json,
    Value,
    Text,
    Senml,
    Line,
    Ignore,
}

/// Where a list of name/value records is, and the paths of the two within a record.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Records {
    #[serde(default)]
    pub path: String,
    pub name: String,
    /// Without it, each record says that something happened, and is `true`.
    pub value: Option<String>,
}

/// One step from the message to its points.
#[derive(Clone, Debug)]
pub enum Step {
    Key(String),
    /// Every member of an object, with its key as a capture.
    EachKey(usize),
}

#[derive(Clone, Debug, Default)]
pub struct Rule {
    pub name: String,
    pub(super) format: Format,
    pub(super) topics: Vec<Pattern>,
    pub(super) except: Vec<Pattern>,
    pub(super) payload: Vec<String>,
    pub(super) when: Vec<(String, Vec<String>)>,
    pub(super) points: Option<Vec<Step>>,
    pub(super) device: Vec<Template>,
    pub(super) distinct_by: Vec<String>,
    pub(super) metric: Option<Template>,
    /// Paths, each with the name that it is given, if any.
    pub(super) metrics: Vec<(Option<Template>, String)>,
    pub(super) records: Option<Records>,
    /// `None` looks where `devices/{device}/telemetry` does.
    pub(super) time: Option<Vec<Template>>,
    /// From `time_format` or `time_unit`.
    pub(super) time_format: Option<TimeFormat>,
    pub(super) timezone: Option<TimeZone>,
    pub(super) time_fallback: bool,
    pub(super) keep_both: bool,
    pub(super) copies: Vec<Template>,
    pub(super) values: ValueOptions,
    pub(super) tags: Vec<(String, Template)>,
    /// Whether a template takes a value from the JSON.
    pub(super) reads_json: bool,
    /// Whether each point of an array can be read without the others.
    pub(super) streams: bool,
}

/// The key and the value of each tag that a message gives.
pub(super) type Tags<'a> = Vec<(&'a str, Cow<'a, str>)>;

impl Rule {
    #[inline]
    pub(super) fn captures<'a>(&self, topic: Topic<'a>) -> Option<Captures<'a>> {
        self.topics.iter().find_map(|pattern| pattern.captures_of(topic))
    }

    /// The first of the rule's ways to name the device for which the message has all the parts.
    #[inline]
    pub(super) fn device<'a>(&'a self, scope: &Scope<'a>) -> Result<Cow<'a, str>, Cause> {
        let named = || self.device.iter().find_map(|template| template.fill(scope, '/'));
        scope.device.map(Cow::Borrowed).or_else(named).ok_or_else(|| {
            let wanted = self.device.last().map_or("", |template| &template.text);
            Cause::new(
                Code::InvalidDevice,
                format!("the message has no {wanted} to name its device"),
            )
        })
    }

    /// They are checked before their point and set after it, so that it is stored whole or not at all.
    #[inline]
    pub(super) fn tags<'a>(&'a self, scope: &Scope<'a>) -> Result<Tags<'a>, Cause> {
        let mut tags = Vec::new();
        for (key, template) in &self.tags {
            if let Some(value) = template.fill(scope, '/').filter(|value| !value.is_empty()) {
                Cause::check_tag(key, &value)?;
                tags.push((key.as_str(), value));
            }
        }
        Ok(tags)
    }
}

#[inline]
pub fn set_tags(device: &str, tags: &Tags<'_>, sink: &mut dyn PointSink) -> Result<(), Cause> {
    tags.iter().try_for_each(|(key, value)| sink.tag(device, key, value))
}
