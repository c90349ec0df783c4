//! A `[[rule]]` as the configuration spells it, and as it is once checked.

use std::collections::BTreeMap;

use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Value;

use super::pattern::{Names, Pattern};
use super::template::{Template, path};
use crate::entries::{Entry, one_or_many};
use crate::settings;
use crate::time::Unit;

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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    name: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    topic: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    except: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    payload: Vec<String>,
    when: toml::Table,
    format: Format,
    points: Option<String>,
    #[serde(deserialize_with = "one_or_many")]
    device: Vec<String>,
    metric: Option<String>,
    metrics: Option<Value>,
    records: Option<Records>,
    time: Option<Value>,
    time_unit: Option<Unit>,
    #[serde(deserialize_with = "settings::zone")]
    timezone: Option<TimeZone>,
    time_fallback: bool,
    #[serde(deserialize_with = "one_or_many")]
    exclude: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    numbers: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    booleans: Vec<String>,
    #[serde(deserialize_with = "one_or_many")]
    missing: Vec<String>,
    tags: BTreeMap<String, String>,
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

/// `docs/rules.md` explains each field under the key of the same name.
#[derive(Clone, Debug)]
pub struct Rule {
    pub name: String,
    pub format: Format,
    pub(super) topics: Vec<Pattern>,
    pub(super) except: Vec<Pattern>,
    pub(super) payload: Vec<String>,
    pub(super) when: Vec<(String, Vec<String>)>,
    pub(super) points: Option<Vec<Step>>,
    pub(super) device: Vec<Template>,
    pub(super) metric: Option<Template>,
    /// Paths, each with the name that it is given, if any.
    pub(super) metrics: Vec<(Option<String>, String)>,
    pub(super) records: Option<Records>,
    /// `None` looks where `devices/{device}/telemetry` does.
    pub(super) time: Option<Vec<Template>>,
    pub(super) time_unit: Option<Unit>,
    pub(super) timezone: Option<TimeZone>,
    pub(super) time_fallback: bool,
    pub(super) exclude: Vec<String>,
    pub(super) numbers: Vec<String>,
    pub(super) booleans: Vec<String>,
    pub(super) missing: Vec<String>,
    pub(super) tags: Vec<(String, Template)>,
    /// Whether it has no key that needs the JSON as a tree.
    pub(super) streams: bool,
}

impl Entry for Rule {
    type Written = Written;
    const MAIN_KEY: &str = "topic";
}

impl TryFrom<Written> for Rule {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        let name = written.name.as_ref().or(written.topic.first());
        let name = name.ok_or("a rule needs a topic")?.clone();
        written.check(name.clone()).map_err(|fault| format!("the rule {name:?}: {fault}"))
    }
}

impl Written {
    fn check(self, name: String) -> Result<Rule, String> {
        let mut names = Names::default();
        let topics = each(&self.topic, |topic| Pattern::parse(topic, &mut names))?;
        let points = self.points.as_deref().map(|text| steps(text, &mut names)).transpose()?;
        let template = |text: &str| Template::parse(text, &names);
        let captured = |name: &str| template(&format!("{{{name}}}")).ok();
        let time = |text: &str| {
            if text.contains('{') { template(text) } else { Ok(Template::of_path(text)) }
        };

        let mut device = each(&self.device, |text| template(text))?;
        device.extend(captured("device").filter(|_| self.device.is_empty()));
        let metric = self.metric.as_deref().map(template).transpose()?.or(captured("metric"));
        let time = match &self.time {
            Some(Value::Boolean(false)) => Some(Vec::new()),
            Some(paths) => Some(each(&texts("time", paths)?, |text| time(text))?),
            None => captured("time").map(|template| vec![template]),
        };
        let tags = each(&self.tags, |(key, text)| Ok((key.clone(), template(text)?)))?;
        let templates = || device.iter().chain(tags.iter().map(|(_, template)| template));

        let given = self.keys_given();
        if let Some((key, _)) = given.iter().find(|(_, formats)| !formats.contains(&self.format)) {
            return Err(format!("{key} has no meaning for this format"));
        }
        let reads_json = templates().chain(&metric).chain(time.iter().flatten());
        let reads_json = reads_json.into_iter().any(Template::reads_json);
        let fault = match self.format {
            _ if topics.is_empty() => Some("it needs a topic"),
            Format::Json | Format::Value | Format::Text if device.is_empty() => {
                Some("it needs {device} in its topic, or the key device")
            }
            Format::Value | Format::Text if metric.is_none() => {
                Some("it needs {metric} in its topic, or the key metric")
            }
            Format::Line if device.is_empty() && !tags.is_empty() => Some("its tags need a device"),
            Format::Value | Format::Text | Format::Senml | Format::Line if reads_json => {
                Some("only the format json has JSON paths")
            }
            _ => None,
        };
        fault.map_or(Ok(()), Err)?;

        let shapes_metrics = given.iter().any(|(key, _)| !matches!(*key, "device" | "tags"));
        Ok(Rule {
            streams: !reads_json && !shapes_metrics && metric.is_none() && time.is_none(),
            name,
            format: self.format,
            topics,
            except: each(&self.except, |topic| Pattern::parse(topic, &mut Names::default()))?,
            payload: self.payload,
            when: each(&self.when, |(key, values)| Ok((path(key), texts("when", values)?)))?,
            points,
            device,
            metric,
            metrics: self.metrics.as_ref().map_or(Ok(Vec::new()), selections)?,
            records: self.records.map(|records| Records {
                path: path(&records.path),
                name: path(&records.name),
                value: records.value.as_deref().map(path),
            }),
            time,
            time_unit: self.time_unit,
            timezone: self.timezone,
            time_fallback: self.time_fallback,
            exclude: self.exclude.iter().map(|text| path(text)).collect(),
            numbers: self.numbers.iter().map(|text| path(text)).collect(),
            booleans: self.booleans.iter().map(|text| path(text)).collect(),
            missing: self.missing,
            tags,
        })
    }

    /// The keys about reading that are set, each with the formats that have it.
    fn keys_given(&self) -> Vec<(&'static str, &'static [Format])> {
        const JSON: &[Format] = &[Format::Json];
        const VALUES: &[Format] = &[Format::Json, Format::Value, Format::Text];
        const TIMED: &[Format] = &[Format::Json, Format::Value, Format::Text, Format::Line];
        const READ: &[Format] =
            &[Format::Json, Format::Value, Format::Text, Format::Senml, Format::Line];
        [
            ("device", !self.device.is_empty(), READ),
            ("tags", !self.tags.is_empty(), READ),
            ("points", self.points.is_some(), JSON),
            ("metrics", self.metrics.is_some(), JSON),
            ("records", self.records.is_some(), JSON),
            ("metric", self.metric.is_some(), VALUES),
            ("time", self.time.is_some(), VALUES),
            ("time_unit", self.time_unit.is_some(), TIMED),
            ("timezone", self.timezone.is_some(), VALUES),
            ("time_fallback", self.time_fallback, VALUES),
            ("exclude", !self.exclude.is_empty(), VALUES),
            ("numbers", !self.numbers.is_empty(), VALUES),
            ("booleans", !self.booleans.is_empty(), VALUES),
            ("missing", !self.missing.is_empty(), VALUES),
        ]
        .into_iter()
        .filter_map(|(key, is_given, formats)| is_given.then_some((key, formats)))
        .collect()
    }
}

fn each<In, Out>(
    items: impl IntoIterator<Item = In>,
    convert: impl FnMut(In) -> Result<Out, String>,
) -> Result<Vec<Out>, String> {
    items.into_iter().map(convert).collect()
}

fn texts(key: &str, value: &Value) -> Result<Vec<String>, String> {
    each(value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice), |item| match item {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Boolean(_) if key == "when" => Ok(item.to_string()),
        _ => Err(format!("{key} takes a text or a list of texts; a key with dots needs quotes")),
    })
}

fn steps(text: &str, names: &mut Names) -> Result<Vec<Step>, String> {
    each(path(text).split('.'), |key| {
        match key.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => names.add(name).map(Step::EachKey),
            None => Ok(Step::Key(key.into())),
        }
    })
}

fn selections(value: &Value) -> Result<Vec<(Option<String>, String)>, String> {
    let fault = || "metrics takes paths, and tables such as { \"name\" = \"path\" }".to_owned();
    match value {
        Value::String(text) => Ok(vec![(None, path(text))]),
        Value::Array(items) => Ok(each(items, selections)?.concat()),
        Value::Table(named) => each(named, |(name, text)| {
            Ok((Some(name.clone()), path(text.as_str().ok_or_else(fault)?)))
        }),
        _ => Err(fault()),
    }
}
