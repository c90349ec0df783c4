//! Aggregates over time buckets and across devices.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::fleet::Selection;
use super::handle::{Query, ReadError, Reader};
use super::values::{JsonValue, spelled, with_range};
use crate::http::Params;
use crate::{Timestamp, Value};

/// What to aggregate. By default: each metric of each selected device, over the last hour as a whole.
///
/// ```no_run
/// # async fn example(reader: saltline_sdk::Reader) -> Result<(), saltline_sdk::ReadError> {
/// use saltline_sdk::{Aggregate, Selection};
/// use std::time::Duration;
///
/// let query = Aggregate::of(Selection::all().tag("kind", "boiler"))
///     .metric("temp")
///     .every(Duration::from_secs(60))
///     .group_by(&["site"]);
/// for series in reader.aggregate(&query).await? {
///     println!("{:?}: {}", series.group["site"], series.buckets[0].avg);
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Aggregate {
    pub(super) params: Params,
    has_increase: bool,
}

impl Aggregate {
    /// Aggregates these devices.
    pub fn of(devices: Selection) -> Self {
        Self { params: devices.params, has_increase: false }
    }

    /// Only this metric, and others named so.
    pub fn metric(self, name: impl Into<String>) -> Self {
        self.with("metric", name.into())
    }

    /// From `length` ago on, by the gateway's clock.
    pub fn last(self, length: Duration) -> Self {
        self.with("last", spelled(length))
    }

    /// From `times.start` up to but not including `times.end`.
    pub fn range(self, times: Range<impl Into<Timestamp>>) -> Self {
        Self { params: with_range(self.params, times.start.into()..times.end.into()), ..self }
    }

    /// In buckets of this length, which align to the [zone](Self::timezone), or else to the epoch.
    pub fn every(self, length: Duration) -> Self {
        self.with("every", spelled(length))
    }

    /// In buckets of so many calendar months.
    pub fn every_months(self, months: u32) -> Self {
        self.with("every", format!("{months}mo"))
    }

    /// Aligns buckets to the clock of a zone such as `Europe/Berlin`. 24 hours are then a local day.
    /// The default is the gateway's `timezone` setting.
    pub fn timezone(self, zone: impl Into<String>) -> Self {
        self.with("timezone", zone.into())
    }

    /// Joins the devices that agree in these tags. With no keys, it joins them all.
    pub fn group_by(self, keys: &[&str]) -> Self {
        self.with("group_by", keys.join(","))
    }

    /// Fills [`Bucket::increase`] and [`Series::resets`], for which the gateway also reads around the range.
    pub fn with_increase(self) -> Self {
        Self { has_increase: true, ..self }
    }

    fn with(self, name: &'static str, value: String) -> Self {
        Self { params: self.params.with(name, [value]), ..self }
    }
}

/// The buckets of one metric of a device or a group.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Series<B = Bucket> {
    /// The device, unless the query groups them.
    pub device: Option<String>,
    /// The value of each tag that the query groups by. `None` for devices that lack it.
    #[serde(default)]
    pub group: BTreeMap<String, Option<String>>,
    /// The metric's name.
    pub metric: String,
    /// How many of its values are text, which only the functions of held values cover.
    pub skipped: u64,
    /// How many falls were taken for resets of a counter, if [`Aggregate::with_increase`] asked for it.
    pub resets: Option<u64>,
    /// Those that have values, oldest first.
    pub buckets: Vec<B>,
}

/// The numbers of a stretch of time. Booleans count as 0 and 1.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "JsonBucket")]
#[non_exhaustive]
pub struct Bucket {
    /// When it starts.
    pub time: Timestamp,
    /// How many there are.
    pub count: u64,
    /// Their sum, as the nearest float if no other [`Value`] holds it.
    pub sum: Value,
    /// Their sum with all its digits, also beyond 64 bits.
    pub sum_digits: String,
    /// The least.
    pub min: Value,
    /// The greatest.
    pub max: Value,
    /// Their mean.
    pub avg: f64,
    /// The oldest.
    pub first: Value,
    /// The newest.
    pub last: Value,
    /// How far they rose as a counter, if [`Aggregate::with_increase`] asked for it. A fall of
    /// under 10% is no reset, nor is a drop-out that comes straight back.
    pub increase: Option<Value>,
}

#[derive(Deserialize)]
pub(super) struct Answer<B = Bucket> {
    pub series: Vec<Series<B>>,
    #[serde(default)]
    pub unknown_metrics: Vec<UnknownMetric>,
}

#[derive(Deserialize)]
pub(super) struct UnknownMetric {
    pub name: String,
    pub nearest: Option<String>,
}

#[derive(Deserialize)]
struct JsonBucket {
    ts: i64,
    count: u64,
    sum: Box<RawValue>,
    min: JsonValue,
    max: JsonValue,
    avg: f64,
    first: JsonValue,
    last: JsonValue,
    increase: Option<JsonValue>,
}

impl TryFrom<JsonBucket> for Bucket {
    type Error = serde_json::Error;

    fn try_from(json: JsonBucket) -> Result<Self, Self::Error> {
        Ok(Self {
            time: Timestamp::from_nanos(json.ts),
            count: json.count,
            sum: serde_json::from_str::<JsonValue>(json.sum.get())?.0,
            sum_digits: json.sum.get().into(),
            min: json.min.0,
            max: json.max.0,
            avg: json.avg,
            first: json.first.0,
            last: json.last.0,
            increase: json.increase.map(|increase| increase.0),
        })
    }
}

impl Reader {
    /// A series for each device or group and each metric that has values in the range.
    pub async fn aggregate(&self, query: &Aggregate) -> Result<Vec<Series>, ReadError> {
        self.run(self.series(query)).await
    }

    /// [`aggregate`](Self::aggregate), for programs that are not async.
    pub fn aggregate_blocking(&self, query: &Aggregate) -> Result<Vec<Series>, ReadError> {
        self.run_blocking(self.series(query))
    }

    fn series(&self, aggregate: &Aggregate) -> impl Query<Vec<Series>> + use<> {
        let increase = if aggregate.has_increase { ",increase" } else { "" };
        let functions = format!("count,sum,min,max,avg,first,last{increase}");
        let params = aggregate.params.clone().with("epoch", ["ns"]).with("fn", [functions]);
        let request = self.http.get(&["aggregate"], &params);
        async { Ok(request.fetch::<Answer>().await?.series) }
    }
}
