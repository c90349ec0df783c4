//! An alert's definition, checked and ready to judge by.

use std::sync::Arc;

use itertools::Itertools;
use reqwest::Url;
use saltline_engine::Cell;
use saltline_sdk::{NAME_BYTES_MAX, check_device_id, check_metric_name};
use xxhash_rust::xxh3::xxh3_64;

use crate::base::limits::{ALERT_BYTES_MAX, ALERT_NAME_BYTES_MAX, TAGS_MAX};
use crate::base::tag::Tag;
use crate::base::time::{self, SECOND};
use crate::base::{entries, topic};
use crate::query::aggregate::DEFAULT_HOLD_NANOS;
use crate::query::{Condition, Selection};
use crate::store::alerts::definition::Definition;

const TOPIC_BYTES_MAX: usize = 1024;
/// So that sums of times cannot overflow.
const DURATION_MAX: i64 = 3660 * 86_400 * SECOND;

#[derive(Debug, thiserror::Error)]
#[error("{key}: {cause}")]
pub struct InvalidAlert {
    key: &'static str,
    cause: String,
}

pub struct Rule {
    pub name: Arc<str>,
    /// Of all that decides its incidents, and so not of where notices go.
    pub digest: u64,
    /// Since when it has had this digest.
    pub saved: i64,
    pub selection: Selection,
    pub(super) test: Test,
}

pub(super) enum Test {
    Value(Box<Threshold>),
    /// For this long.
    Silence(i64),
}

pub(super) struct Threshold {
    pub metric: Arc<str>,
    pub when: Condition,
    clear: Option<Condition>,
    pub lasting: i64,
    pub hold: i64,
}

/// An `[[alert]]` of the configuration file.
#[derive(Clone)]
pub struct Configured(pub Definition);

impl entries::Entry for Configured {
    type Written = Definition;
    const MAIN_KEY: &str = "name";
}

impl TryFrom<Definition> for Configured {
    type Error = InvalidAlert;

    fn try_from(definition: Definition) -> Result<Self, InvalidAlert> {
        Rule::new(&definition, 0).map(|_| Self(definition))
    }
}

/// A webhook's URL is a secret.
impl std::fmt::Debug for Configured {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.name.fmt(formatter)
    }
}

impl InvalidAlert {
    pub(super) fn new(key: &'static str, cause: impl ToString) -> Self {
        Self { key, cause: cause.to_string() }
    }
}

fn require(holds: bool, key: &'static str, cause: impl ToString) -> Result<(), InvalidAlert> {
    if holds { Ok(()) } else { Err(InvalidAlert::new(key, cause)) }
}

impl Rule {
    pub fn check_name(name: &str) -> Result<(), InvalidAlert> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
        require(
            name.len() <= ALERT_NAME_BYTES_MAX
                && name.bytes().all(is_plain)
                && name.bytes().any(|byte| byte != b'.'),
            "name",
            format!("it takes 1 to {ALERT_NAME_BYTES_MAX} of letters, digits, -, _ and ."),
        )
    }

    pub fn new(definition: &Definition, saved: i64) -> Result<Self, InvalidAlert> {
        let name = &definition.name;
        Self::check_name(name)?;
        check_delivery(definition)?;
        let judged = Definition { webhook: None, format: None, topic: None, ..definition.clone() };
        let json = serde_json::to_vec(&judged).unwrap_or_default();
        require(json.len() <= ALERT_BYTES_MAX, "device", "the list is too long; use a tag")?;
        let (selection, test) = (selection(definition)?, test(definition)?);
        Ok(Self { name: name.as_str().into(), digest: xxh3_64(&json), saved, selection, test })
    }

    pub(super) fn threshold(&self) -> Option<&Threshold> {
        match &self.test {
            Test::Value(threshold) => Some(threshold),
            Test::Silence(_) => None,
        }
    }
}

impl Threshold {
    /// Whether `value` ends an incident. One that would start the next never does, nor an "error" in place of a number.
    pub fn clears(&self, value: Cell<&str>) -> bool {
        let clears = |clear: &Condition| clear.passes(value);
        !self.when.passes(value) && self.clear.as_ref().map_or(self.when.can_compare(value), clears)
    }

    /// An open interval of numbers, none of which starts an incident or, if one fires, ends it.
    pub fn steady_numbers(&self, is_firing: bool) -> [f64; 2] {
        match &self.clear {
            Some(clear) if is_firing => clear.numbers_with(false),
            _ => self.when.numbers_with(is_firing),
        }
    }
}

fn selection(
    Definition { tag, prefix, device, .. }: &Definition,
) -> Result<Selection, InvalidAlert> {
    require(tag.len() <= TAGS_MAX, "tag", format!("at most {TAGS_MAX} tags can select"))?;
    let tags = tag.iter().map(|text| text.parse::<Tag>());
    let prefix = prefix.clone().unwrap_or_default();
    require(prefix.len() <= NAME_BYTES_MAX, "prefix", "no device id is so long")?;
    for id in device {
        check_device_id(id)
            .map_err(|error| InvalidAlert::new("device", format!("an id {error}")))?;
        require(id.starts_with(&prefix), "device", format!("{id:?} lacks the prefix"))?;
    }
    Ok(Selection {
        ids: device.iter().map(|id| id.as_str().into()).sorted().dedup().collect(),
        tags: tags.collect::<Result<_, _>>().map_err(|error| InvalidAlert::new("tag", error))?,
        prefix,
        ..Selection::default()
    })
}

fn test(definition: &Definition) -> Result<Test, InvalidAlert> {
    let Definition { when, lasting, clear, hold, silent, .. } = definition;
    if let Some(silent) = duration("silent", silent, SECOND)? {
        for (key, text) in [("when", when), ("for", lasting), ("clear", clear), ("hold", hold)] {
            require(text.is_none(), key, "an alert with silent has none")?;
        }
        return Ok(Test::Silence(silent));
    }
    let missing = || InvalidAlert::new("when", "give a condition such as temp>-15, or silent");
    let (when, clear) = (condition("when", when)?.ok_or_else(missing)?, condition("clear", clear)?);
    if let Some(clear) = &clear {
        let metric = when.metric();
        require(clear.metric() == metric, "clear", format!("it must be about {metric:?} too"))?;
        let cause = "every value that passes it passes when too, so no incident would end";
        require(clear.can_pass_without(&when), "clear", cause)?;
    }
    Ok(Test::Value(Box::new(Threshold {
        metric: when.metric().into(),
        when,
        clear,
        lasting: duration("for", lasting, 0)?.unwrap_or(0),
        hold: duration("hold", hold, SECOND)?.unwrap_or(DEFAULT_HOLD_NANOS),
    })))
}

fn condition(key: &'static str, text: &Option<String>) -> Result<Option<Condition>, InvalidAlert> {
    let Some(text) = text else { return Ok(None) };
    let condition: Condition = text.parse().map_err(|error| InvalidAlert::new(key, error))?;
    let metric = condition.metric();
    check_metric_name(metric)
        .map_err(|error| InvalidAlert::new(key, format!("the metric's name {error}")))?;
    // `a>1 and b>2` reads as a condition on the metric `a>1 and b`, which would never fire.
    let mut outside_braces = metric.split(['{', '}']).step_by(2);
    let is_two = outside_braces.any(|part| part.contains(['<', '>', '=']));
    require(!is_two, key, "it takes one condition; make an alert for each")?;
    Ok(Some(condition))
}

fn duration(
    key: &'static str,
    text: &Option<String>,
    least: i64,
) -> Result<Option<i64>, InvalidAlert> {
    let Some(text) = text else { return Ok(None) };
    let length = time::parse_duration(text).map_err(|error| InvalidAlert::new(key, error))?;
    let length = time::nanos(length);
    require(length >= least, key, "it must be at least 1s")?;
    require(length <= DURATION_MAX, key, "it must be at most 3660d").map(|()| Some(length))
}

fn check_delivery(
    Definition { webhook, format, topic, .. }: &Definition,
) -> Result<(), InvalidAlert> {
    let is_web = |text| Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    require(webhook.as_deref().is_none_or(is_web), "webhook", "it is no http:// or https:// URL")?;
    require(format.is_none() || webhook.is_some(), "format", "it needs a webhook")?;
    let is_topic = |text: &str| {
        (1..=TOPIC_BYTES_MAX).contains(&text.len())
            && !text.starts_with('$')
            && !text.contains(|one| matches!(one, '+' | '#') || topic::is_unsafe(one))
    };
    let cause = "it takes 1 to 1,024 bytes, without +, #, control characters or a $ at the start";
    require(topic.as_deref().is_none_or(is_topic), "topic", cause)
}
