//! Values and times as the gateway spells them.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};

use crate::http::Params;
use crate::{Timestamp, Value};

pub(super) fn spelled(duration: Duration) -> String {
    format!("{}s{}ns", duration.as_secs(), duration.subsec_nanos())
}

/// Adds `from` and, unless it is open, `to`.
pub(super) fn with_range(params: Params, times: Range<Timestamp>) -> Params {
    // The gateway tells an epoch's unit from its size, and only seconds are right for every year.
    let seconds = |time: Timestamp| match time.as_nanos() {
        ..=0 => "0".to_owned(),
        nanos => format!("{}.{:09}", nanos / 1_000_000_000, nanos % 1_000_000_000),
    };
    let Range { start, end } =
        if is_empty(&times) { Timestamp::EPOCH..Timestamp::EPOCH } else { times };
    params.with("from", [seconds(start)]).with("to", (end != Timestamp::MAX).then(|| seconds(end)))
}

pub(super) fn is_empty(times: &Range<Timestamp>) -> bool {
    times.end <= times.start.max(Timestamp::EPOCH)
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
