//! The gateway's JSON.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};

use super::{Latest, Point};
use crate::{Timestamp, Value};

#[derive(Deserialize)]
pub(super) struct Points {
    points: Vec<JsonPoint>,
}

#[derive(Deserialize)]
struct JsonPoint {
    ts: i64,
    metrics: BTreeMap<String, JsonValue>,
}

#[derive(Deserialize)]
pub(super) struct LatestValues {
    metrics: BTreeMap<String, JsonLatest>,
}

#[derive(Deserialize)]
struct JsonLatest {
    ts: i64,
    value: JsonValue,
}

#[derive(Deserialize)]
pub(super) struct Problem {
    pub(super) title: Option<String>,
    pub(super) detail: Option<String>,
}

impl From<Points> for Vec<Point> {
    fn from(answer: Points) -> Self {
        let point = |JsonPoint { ts, metrics }| Point {
            time: Timestamp::from_nanos(ts),
            metrics: metrics.into_iter().map(|(name, value)| (name, value.0)).collect(),
        };
        answer.points.into_iter().map(point).collect()
    }
}

impl From<LatestValues> for BTreeMap<String, Latest> {
    fn from(answer: LatestValues) -> Self {
        let latest =
            |JsonLatest { ts, value }| Latest { time: Timestamp::from_nanos(ts), value: value.0 };
        answer.metrics.into_iter().map(|(name, json)| (name, latest(json))).collect()
    }
}

pub(super) struct JsonValue(pub(super) Value);

impl<'de> Deserialize<'de> for JsonValue {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueVisitor).map(|value| Self(value.canonical()))
    }
}

struct ValueVisitor;

macro_rules! visit {
    ($($method:ident: $source:ty),*) => {$(
        fn $method<E>(self, value: $source) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl Visitor<'_> for ValueVisitor {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number, a boolean or a text")
    }

    visit!(visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_bool: bool, visit_str: &str);
}
