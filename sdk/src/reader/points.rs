//! One device's points and latest values.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::handle::{Query, ReadError, Reader, device_path};
use super::values::{JsonValue, is_empty, with_range};
use crate::http::Params;
use crate::wire::{self, Batch};
use crate::{Timestamp, Value};

/// What a device reported at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// When. It converts to a `SystemTime` or a `DateTime<Utc>` with `into`.
    pub time: Timestamp,
    /// The values, by name.
    pub metrics: BTreeMap<String, Value>,
}

/// A metric's newest value.
#[derive(Clone, Debug, PartialEq)]
pub struct Latest {
    /// The time of its point.
    pub time: Timestamp,
    /// The value.
    pub value: Value,
}

#[derive(Deserialize)]
struct Points {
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

impl From<LatestValues> for BTreeMap<String, Latest> {
    fn from(answer: LatestValues) -> Self {
        let latest =
            |JsonLatest { ts, value }| Latest { time: Timestamp::from_nanos(ts), value: value.0 };
        answer.metrics.into_iter().map(|(name, json)| (name, latest(json))).collect()
    }
}

impl Reader {
    /// The device's points from an hour ago on, by the gateway's clock, newest first.
    pub async fn last_hour(&self, device_id: &str) -> Result<Vec<Point>, ReadError> {
        self.run(self.points(device_id, None)).await
    }

    /// The device's points from `times.start` up to but not including `times.end`, newest first.
    /// `Timestamp::EPOCH..Timestamp::MAX` is all of them.
    pub async fn range(
        &self,
        device_id: &str,
        times: Range<impl Into<Timestamp>>,
    ) -> Result<Vec<Point>, ReadError> {
        self.run(self.points(device_id, Some(times.start.into()..times.end.into()))).await
    }

    /// The newest value of each of the device's metrics, however old.
    pub async fn latest(&self, device_id: &str) -> Result<BTreeMap<String, Latest>, ReadError> {
        self.run(self.latest_values(device_id)).await
    }

    /// [`last_hour`](Self::last_hour), for programs that are not async.
    pub fn last_hour_blocking(&self, device_id: &str) -> Result<Vec<Point>, ReadError> {
        self.run_blocking(self.points(device_id, None))
    }

    /// [`range`](Self::range), for programs that are not async.
    pub fn range_blocking(
        &self,
        device_id: &str,
        times: Range<impl Into<Timestamp>>,
    ) -> Result<Vec<Point>, ReadError> {
        self.run_blocking(self.points(device_id, Some(times.start.into()..times.end.into())))
    }

    /// [`latest`](Self::latest), for programs that are not async.
    pub fn latest_blocking(&self, device_id: &str) -> Result<BTreeMap<String, Latest>, ReadError> {
        self.run_blocking(self.latest_values(device_id))
    }

    /// For other languages' SDKs: points in the wire format, oldest first. With no `metrics`, it has them all.
    #[doc(hidden)]
    pub async fn batches(
        &self,
        id: &str,
        times: Option<Range<Timestamp>>,
        metrics: &[String],
    ) -> Result<Vec<Batch>, ReadError> {
        let params = range_or_last_hour(times).with("format", ["batches"]).with("order", ["asc"]);
        let request = self.http.get(&device_path(id, "points")?, &params.with("metric", metrics));
        let query = async move {
            let (mut response, mut unread, mut batches) =
                (request.send().await?, Vec::new(), Vec::new());
            let malformed = |error: wire::WireError| ReadError::Malformed(error.to_string());
            while let Some(chunk) = response.chunk().await? {
                unread.extend(chunk);
                let mut rest = &unread[..];
                while let Some(batch) = wire::take_batch(&mut rest).map_err(malformed)? {
                    batches.push(batch);
                }
                unread.drain(..unread.len() - rest.len());
            }
            let cut_short = || malformed(wire::WireError::Malformed("a batch is cut short"));
            unread.is_empty().then_some(batches).ok_or_else(cut_short)
        };
        self.run(query).await
    }

    /// Those in `times`, or else of the last hour.
    fn points(&self, id: &str, times: Option<Range<Timestamp>>) -> impl Query<Vec<Point>> + use<> {
        let is_empty = times.as_ref().is_some_and(is_empty);
        let params = range_or_last_hour(times).with("epoch", ["ns"]);
        let request = device_path(id, "points").map(|path| self.http.get(&path, &params));
        let point = |JsonPoint { ts, metrics }| Point {
            time: Timestamp::from_nanos(ts),
            metrics: metrics.into_iter().map(|(name, value)| (name, value.0)).collect(),
        };
        async move {
            let points =
                if is_empty { Vec::new() } else { request?.fetch::<Points>().await?.points };
            Ok(points.into_iter().map(point).collect())
        }
    }

    fn latest_values(&self, id: &str) -> impl Query<BTreeMap<String, Latest>> + use<> {
        let params = Params::default().with("epoch", ["ns"]);
        let request = device_path(id, "latest").map(|path| self.http.get(&path, &params));
        async { Ok(request?.fetch::<LatestValues>().await?.into()) }
    }
}

fn range_or_last_hour(times: Option<Range<Timestamp>>) -> Params {
    match times {
        Some(times) => with_range(Params::default(), times),
        None => Params::default().with("last", ["1h"]),
    }
}
