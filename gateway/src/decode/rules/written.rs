//! A `[[rule]]` as the configuration spells it, and its checks.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::Deserialize;
use toml::Value;

use super::rule::{Format, Records, Rule, Step};
use crate::base::entries::{Entry, Texts};
use crate::base::scale::Scale;
use crate::base::time::Unit;
use crate::decode::patterns::{Names, Pattern, RuleError, Template, path};
use crate::decode::time::TimeFormat;
use crate::decode::value::{ValueOptions, glob_matches};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Written {
    name: Option<String>,
    topic: Texts,
    except: Texts,
    payload: Texts,
    when: toml::Table,
    format: Format,
    points: Option<String>,
    device: Texts,
    distinct_by: Texts,
    metric: Option<String>,
    metrics: Option<Value>,
    records: Option<Records>,
    time: Option<Value>,
    time_unit: Option<Unit>,
    time_format: Option<String>,
    #[serde(deserialize_with = "crate::base::time::deserialize_zone")]
    timezone: Option<TimeZone>,
    time_fallback: bool,
    keep_both: bool,
    copies: Texts,
    exclude: Texts,
    numbers: Texts,
    text: Texts,
    booleans: Texts,
    missing: Texts,
    scale: BTreeMap<String, f64>,
    offset: BTreeMap<String, f64>,
    tags: BTreeMap<String, String>,
}

impl Entry for Rule {
    type Written = Written;
    const MAIN_KEY: &str = "topic";
}

impl TryFrom<Written> for Rule {
    type Error = RuleError;

    fn try_from(written: Written) -> Result<Self, RuleError> {
        let name = written.name.as_ref().or(written.topic.0.first());
        let name = name.ok_or(RuleError::Invalid("a rule needs a topic"))?.clone();
        written.check(name.clone()).map_err(|fault| RuleError::InRule(name, fault.into()))
    }
}

impl Written {
    fn check(self, name: String) -> Result<Rule, RuleError> {
        let mut names = Names::default();
        let topics = each(&self.topic.0, |topic| Pattern::parse(topic, &mut names))?;
        let points = self.points.as_deref().map(|text| steps(text, &mut names)).transpose()?;
        let template = |text: &str| Template::parse(text, &names);
        let captured = |name: &str| template(&format!("{{{name}}}")).ok();
        let time = |text: &str| {
            if text.contains('{') { template(text) } else { Ok(Template::of_path(text)) }
        };

        let mut device = each(&self.device.0, |text| template(text))?;
        device.extend(captured("device").filter(|_| self.device.0.is_empty()));
        let metric = self.metric.as_deref().map(template).transpose()?.or(captured("metric"));
        let time = match &self.time {
            Some(Value::Boolean(false)) => Some(Vec::new()),
            Some(paths) => Some(each(&texts("time", paths)?, |text| time(text))?),
            None => captured("time").map(|template| vec![template]),
        };
        let tags = each(&self.tags, |(key, text)| Ok((key.clone(), template(text)?)))?;
        let copies = each(&self.copies.0, |text| template(text))?;
        let metrics = self.metrics.as_ref().map_or(Ok(Vec::new()), selections)?;
        let metrics = each(metrics, |(name, path)| {
            Ok((name.map(|name| Template::of_name(&name, &names)), path))
        })?;
        let time_format = self.time_format.as_deref().map(str::parse).transpose()?;

        if let Some(key) = self.unused_key() {
            return Err(RuleError::UnusedKey(key));
        }
        let templates = device.iter().chain(tags.iter().map(|(_, template)| template));
        let mut templates = templates.chain(&metric).chain(&copies).chain(time.iter().flatten());
        let reads_json = templates.any(Template::reads_json);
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
            _ if time_format.is_some() && self.time_unit.is_some() => {
                Some("it takes time_format or time_unit, not both")
            }
            _ if self.distinct_by.0.iter().any(|key| !self.tags.contains_key(key)) => {
                Some("distinct_by takes the keys of its tags")
            }
            _ => None,
        };
        fault.map(RuleError::Invalid).map_or(Ok(()), Err)?;

        let scales = self.scales()?;
        let paths = |texts: &[String]| texts.iter().map(|text| path(text)).collect();
        Ok(Rule {
            streams: !reads_json
                && points.is_none()
                && self.records.is_none()
                && self.when.is_empty(),
            reads_json,
            name,
            format: self.format,
            topics,
            except: each(&self.except.0, |topic| Pattern::parse(topic, &mut Names::default()))?,
            payload: self.payload.0,
            when: each(&self.when, |(key, values)| Ok((path(key), texts("when", values)?)))?,
            points,
            device,
            metric,
            distinct_by: self.distinct_by.0,
            metrics,
            records: self.records.map(|records| Records {
                path: path(&records.path),
                name: path(&records.name),
                value: records.value.as_deref().map(path),
            }),
            time,
            time_format: time_format.or(self.time_unit.map(TimeFormat::Epoch)),
            timezone: self.timezone,
            time_fallback: self.time_fallback,
            keep_both: self.keep_both,
            copies,
            values: ValueOptions {
                exclude: paths(&self.exclude.0),
                numbers: paths(&self.numbers.0),
                text: paths(&self.text.0),
                booleans: paths(&self.booleans.0),
                missing: self.missing.0,
                scales,
            },
            tags,
        })
    }

    /// The most exact name first. Each also takes the factor or offset of a wider name that covers it.
    fn scales(&self) -> Result<Vec<(String, Scale)>, RuleError> {
        let vagueness = |name: &&String| (name.contains('*'), Reverse(name.len()));
        let names = self.scale.keys().chain(self.offset.keys()).unique().sorted_by_key(vagueness);
        each(names, |name| {
            let number = |table: &BTreeMap<String, f64>| {
                table
                    .keys()
                    .filter(|glob| glob_matches(glob, name))
                    .min_by_key(vagueness)
                    .map(|key| table[key])
            };
            let scale =
                Scale::new(number(&self.scale).unwrap_or(1.0), number(&self.offset).unwrap_or(0.0));
            Ok((
                path(name),
                scale
                    .ok_or(RuleError::Invalid("scale and offset must be finite, and no scale 0"))?,
            ))
        })
    }

    /// The first key that is set although the rule's format does not have it.
    fn unused_key(&self) -> Option<&'static str> {
        const JSON: &[Format] = &[Format::Json];
        const VALUES: &[Format] = &[Format::Json, Format::Value, Format::Text];
        const TIMED: &[Format] = &[Format::Json, Format::Value, Format::Text, Format::Line];
        const READ: &[Format] =
            &[Format::Json, Format::Value, Format::Text, Format::Senml, Format::Line];
        [
            ("device", !self.device.0.is_empty(), READ),
            ("tags", !self.tags.is_empty(), READ),
            ("points", self.points.is_some(), JSON),
            ("metrics", self.metrics.is_some(), JSON),
            ("records", self.records.is_some(), JSON),
            ("metric", self.metric.is_some(), VALUES),
            ("time", self.time.is_some(), VALUES),
            ("time_unit", self.time_unit.is_some(), TIMED),
            ("timezone", self.timezone.is_some(), VALUES),
            ("time_fallback", self.time_fallback, VALUES),
            ("time_format", self.time_format.is_some(), VALUES),
            ("distinct_by", !self.distinct_by.0.is_empty(), VALUES),
            ("keep_both", self.keep_both, VALUES),
            ("copies", !self.copies.0.is_empty(), VALUES),
            ("text", !self.text.0.is_empty(), VALUES),
            ("exclude", !self.exclude.0.is_empty(), VALUES),
            ("numbers", !self.numbers.0.is_empty(), VALUES),
            ("booleans", !self.booleans.0.is_empty(), VALUES),
            ("missing", !self.missing.0.is_empty(), VALUES),
            ("scale", !self.scale.is_empty(), VALUES),
            ("offset", !self.offset.is_empty(), VALUES),
        ]
        .into_iter()
        .find_map(|(key, is_given, formats)| {
            (is_given && !formats.contains(&self.format)).then_some(key)
        })
    }
}

fn each<In, Out>(
    items: impl IntoIterator<Item = In>,
    convert: impl FnMut(In) -> Result<Out, RuleError>,
) -> Result<Vec<Out>, RuleError> {
    items.into_iter().map(convert).collect()
}

fn texts(key: &'static str, value: &Value) -> Result<Vec<String>, RuleError> {
    each(value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice), |item| match item {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(_) | Value::Boolean(_) if key == "when" => Ok(item.to_string()),
        _ => Err(RuleError::NotTexts(key)),
    })
}

fn steps(text: &str, names: &mut Names) -> Result<Vec<Step>, RuleError> {
    each(path(text).split('.'), |key| {
        match key.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => names.add(name).map(Step::EachKey),
            None => Ok(Step::Key(key.into())),
        }
    })
}

fn selections(value: &Value) -> Result<Vec<(Option<String>, String)>, RuleError> {
    let fault =
        || RuleError::Invalid(r#"metrics takes paths, and tables such as { "name" = "path" }"#);
    match value {
        Value::String(text) => Ok(vec![(None, path(text))]),
        Value::Array(items) => Ok(each(items, selections)?.concat()),
        Value::Table(named) => each(named, |(name, text)| {
            Ok((Some(name.clone()), path(text.as_str().ok_or_else(fault)?)))
        }),
        _ => Err(fault()),
    }
}
