//! Descriptions of the bodies that are streamed or parsed without a type of their own.
//!
//! A test checks real answers against them.

#![expect(dead_code, reason = "these types are only described")]

use std::collections::BTreeMap;

use serde::Serialize;
use utoipa::ToSchema;

/// RFC 3339, or an epoch number. An answer has numbers only if `epoch` asks for them.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Time {
    Text(String),
    Epoch(f64),
}

/// Integers are exact to 64 bits, signed or not, which is more than a double holds.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
pub enum Value {
    Number(f64),
    Boolean(bool),
    Text(String),
}

#[derive(Serialize, ToSchema)]
pub struct Point {
    ts: Time,
    metrics: BTreeMap<String, Value>,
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
    },
    /// For `format=columns`.
    Columns {
        device: String,
        chunks: Vec<Chunk>,
        #[schema(required)]
        next: Option<String>,
    },
}

#[derive(Serialize, ToSchema)]
pub struct Chunk {
    ts: Vec<Time>,
    /// A value or null for each time.
    metrics: BTreeMap<String, Vec<Option<Value>>>,
}

/// `{"temp":21.5}`, `{"ts":…,"temp":21.5}`, `{"ts":…,"metrics":{…}}`, or an array of those. Nesting flattens.
#[derive(Serialize, ToSchema)]
#[serde(untagged)]
#[schema(examples(json!({ "temp": 71.5, "on": true })))]
pub enum NewPoints {
    One(BTreeMap<String, serde_json::Value>),
    Many(Vec<BTreeMap<String, serde_json::Value>>),
}

/// A number or a boolean is stored as its text, and null removes a tag.
#[derive(Serialize, ToSchema)]
#[schema(examples(json!({ "site": "north" })))]
pub struct TagChanges(BTreeMap<String, Option<Value>>);

#[derive(Serialize, ToSchema)]
pub struct SeriesPage {
    series: Vec<Series>,
    #[schema(required)]
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Series {
    /// Without `group_by`.
    device: Option<String>,
    /// With `group_by`: the value of each of its tags, or null.
    group: Option<BTreeMap<String, Option<String>>>,
    /// With `group_by`: how many devices the series joins.
    devices: Option<u64>,
    metric: String,
    /// Text values, which no function covers.
    skipped: u64,
    /// Oldest first.
    buckets: Vec<Bucket>,
}

/// It has the functions that were asked for.
#[derive(Serialize, ToSchema)]
pub struct Bucket {
    /// Its start.
    ts: Time,
    count: Option<u64>,
    sum: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    avg: Option<f64>,
    first: Option<f64>,
    last: Option<f64>,
    increase: Option<f64>,
}

/// RFC 9457.
#[derive(Serialize, ToSchema)]
pub struct Problem {
    status: u16,
    title: String,
    /// The cause.
    detail: String,
    /// For a write: how many of its points were stored.
    stored: Option<u64>,
    /// For a write: how many were not.
    rejected: Option<u64>,
    /// For a write: why, for the first 100.
    causes: Option<Vec<Cause>>,
}

#[derive(Serialize, ToSchema)]
pub struct Cause {
    /// Which point of a JSON body, from 0. Null if the body is unreadable.
    index: Option<u64>,
    /// Which line of line protocol, from 1.
    line: Option<u64>,
    code: String,
    reason: String,
}

/// An error as InfluxDB's clients read it.
#[derive(Serialize, ToSchema)]
pub struct InfluxProblem {
    code: String,
    message: String,
    /// The same as `message`, for clients of version 1.
    error: String,
    /// The first line that was rejected, from 1.
    line: Option<u64>,
    stored: Option<u64>,
    rejected: Option<u64>,
    causes: Option<Vec<Cause>>,
}
