//! Descriptions of the parameters that handlers take from `Params`. A test sends each one's example.

#![expect(dead_code, reason = "these types are only described")]

use utoipa::{IntoParams, ToSchema};

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct DevicePath {
    /// The device's id, percent-encoded.
    #[param(example = "boiler-1")]
    device: String,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Start {
    /// How far back to begin. Not with `from`.
    #[param(example = "15m")]
    last: Option<String>,
    /// The earliest time: RFC 3339, or an epoch number whose size gives its unit. 0 is the beginning.
    #[param(example = "2025-03-14T09:00:00Z")]
    from: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct End {
    /// The time to stop before. `last` counts back from it. Without it the range has no end.
    #[param(example = "2025-03-14T10:00:00Z")]
    to: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Metrics {
    /// Only these metrics.
    #[param(example = json!(["temp", "on"]))]
    metric: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Epoch {
    /// Gives times as numbers in this unit, instead of RFC 3339.
    #[param(inline)]
    epoch: Option<Unit>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum Unit {
    S,
    Ms,
    Us,
    Ns,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// The most entries in a page.
    #[param(minimum = 1, maximum = 10_000, example = 1)]
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// Only these devices.
    #[param(example = json!(["boiler-1"]))]
    device: Option<Vec<String>>,
    /// Only ids that start with this.
    #[param(example = "boiler-")]
    prefix: Option<String>,
    /// Only devices with all of these tags, each as `key:value`.
    #[param(example = json!(["site:north"]))]
    tag: Option<Vec<String>>,
    /// Only ids that contain this, in any letter case.
    #[param(example = "oil")]
    search: Option<String>,
    /// Only devices from which no point has arrived for longer than this.
    #[param(example = "15m")]
    silent: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Backfill {
    /// Allows times before 2000.
    backfill: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PointLayout {
    /// Newest first (`desc`) by default.
    #[param(inline)]
    order: Option<Order>,
    /// `json` by default.
    #[param(inline)]
    format: Option<PointFormat>,
    /// The most points in a page. Without it the whole range streams.
    #[param(minimum = 1, example = 1)]
    limit: Option<u64>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum Order {
    Asc,
    Desc,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum PointFormat {
    Json,
    Columns,
    Csv,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Aggregation {
    /// Separated by commas: `count`, `sum`, `min`, `max`, `avg` (the default), `first`, `last`, `increase`.
    #[param(example = "count,sum,min,max,avg,first,last,increase")]
    r#fn: Option<String>,
    /// The length of a bucket, such as `500ms`, `1h30m`, `7d`, `1mo` or `1y`. Without it the range is one bucket.
    #[param(example = "1m")]
    every: Option<String>,
    /// Aligns buckets to this zone's clock, and is the zone of a `from` or `to` without an offset.
    #[param(example = "Europe/Berlin")]
    timezone: Option<String>,
    /// `null` lists empty buckets too.
    #[param(example = "null")]
    fill: Option<String>,
    /// Tag keys, separated by commas: a series for each combination of their values. Empty joins all devices.
    #[param(example = "site")]
    group_by: Option<String>,
    /// `json` by default.
    #[param(inline)]
    format: Option<SeriesFormat>,
    /// The most devices, or groups, in a page. Without it the whole selection streams.
    #[param(minimum = 1, maximum = 10_000, example = 1)]
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<String>,
}

#[derive(ToSchema)]
#[schema(rename_all = "lowercase")]
enum SeriesFormat {
    Json,
    Csv,
}

/// InfluxDB's other parameters, such as `org`, are accepted and ignored.
#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Lines {
    /// The database, as version 1 names it.
    #[param(example = "plant")]
    db: Option<String>,
    /// The database's retention policy, as version 1 names it.
    #[param(example = "autogen")]
    rp: Option<String>,
    /// The database, as version 2 names it.
    #[param(example = "plant")]
    bucket: Option<String>,
    /// The unit of the lines' times.
    #[param(example = "s")]
    precision: Option<String>,
    /// The device of every line. Tags then join the metric names.
    #[param(example = "boiler-1")]
    device: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Thresholds {
    /// Only devices whose latest values pass all of these. The operators are `>`, `>=`, `<`, `<=`, `=` and `!=`.
    #[param(example = json!(["temp>70"]))]
    r#where: Option<Vec<String>>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wait {
    /// Accepts a device that has no point yet.
    wait: Option<bool>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RejectCode {
    /// Only rejects with this code.
    #[param(example = "invalid_json")]
    code: Option<String>,
}

#[derive(IntoParams)]
#[into_params(parameter_in = Path)]
pub struct ConsoleFile {
    /// It may hold slashes.
    #[param(example = "main.js")]
    name: String,
}
