//! The bodies that have no type to derive a description from: points and buckets go straight between
//! bytes and columns, for speed. A test checks real answers against these.

#![expect(dead_code, reason = "these types are only described")]

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

use crate::net::http::response::gaps::GapView;
use crate::net::http::response::json::{MetricValue, Time};
use crate::net::http::response::unknown::UnknownView;

#[derive(Serialize, ToSchema)]
pub struct Point {
    ts: Time,
    metrics: BTreeMap<String, MetricValue>,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum PointPage {
    /// For `format=json`.
    Points {
        device: String,
        points: Vec<Point>,
        #[schema(required)]
        next: Option<String>,
        /// Only in a partial answer: what it may lack.
        partial: Option<Vec<GapView>>,
        /// The metrics that were asked for and that no selected device has, if there are any.
        unknown_metrics: Option<Vec<UnknownView>>,
    },
    /// For `format=columns`.
    Columns {
        device: String,
        chunks: Vec<Chunk>,
        #[schema(required)]
        next: Option<String>,
        /// Only in a partial answer: what it may lack.
        partial: Option<Vec<GapView>>,
        /// The metrics that were asked for and that no selected device has, if there are any.
        unknown_metrics: Option<Vec<UnknownView>>,
    },
}

#[derive(Serialize, ToSchema)]
pub struct Chunk {
    ts: Vec<Time>,
    /// A value or null for each time.
    metrics: BTreeMap<String, Vec<Option<MetricValue>>>,
}

/// `{"temp":21.5}`, `{"ts":…,"temp":21.5}`, `{"ts":…,"metrics":{…}}`, or an array of those. Nesting flattens.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(examples(json!({ "temp": 71.5, "on": true })))]
pub enum NewPoints {
    One(BTreeMap<String, serde_json::Value>),
    Many(Vec<BTreeMap<String, serde_json::Value>>),
}

/// It has the functions that were asked for. A percentile is named as it was, such as `p99.9`.
#[derive(Serialize, ToSchema)]
pub struct Bucket {
    /// Its start, with the offset of the `timezone` if there is one.
    ts: Time,
    count: Option<u64>,
    sum: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    avg: Option<f64>,
    first: Option<f64>,
    last: Option<f64>,
    /// How far a counter rose. A fall of under 10% is no reset, nor is a drop-out that comes straight back.
    increase: Option<f64>,
    /// How many falls `increase` takes for resets.
    resets: Option<u64>,
    /// That of a sample, so it takes two values.
    stddev: Option<f64>,
    /// The median, as an example of a percentile.
    p50: Option<f64>,
    /// The mean of the held values, weighted by time.
    time_avg: Option<f64>,
    /// The held value times hours.
    integral: Option<f64>,
    /// The seconds for which the held value passes `where`.
    duration: Option<f64>,
    /// The seconds for which any value holds.
    covered: Option<f64>,
    /// Steps to another value.
    changes: Option<u64>,
    /// Steps upward.
    rises: Option<u64>,
}
