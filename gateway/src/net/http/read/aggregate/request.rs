//! The parameters of an aggregate.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::ValueEnum;
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::base::limits::{FUNCTIONS_MAX, PAGE_MAX, TAGS_MAX};
use crate::base::{tag, time};
use crate::net::http::request::common::{Devices, Epoch, Metrics, Partiality, TimeRange};
use crate::net::http::request::params::{InvalidCursor, Params, invalid, query_params};
use crate::net::http::response::formats::Labels;
use crate::net::http::response::problem::Problem;
use crate::query::Condition;
use crate::query::aggregate::{Aggregate, Buckets, Every, Fill, Function, Holding, Subject};
use crate::store::access::Rights;

#[derive(Clone, Copy, PartialEq, ValueEnum, utoipa::ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum FormatWord {
    Json,
    Csv,
}

query_params! {
    pub struct Aggregation {
        /// Separated by commas: `count`, `sum`, `min`, `max`, `avg` (the default), `first`, `last`, `increase`, `resets`,
        /// `stddev`, and percentiles such as `p50` or `p99.9`. Of held values: `time_avg`, `integral`, `duration`,
        /// `covered`, `changes`, `rises`.
        #[param(value_type = String, example = "count,sum,min,max,avg,first,last,increase,resets,stddev,p50,time_avg,integral,covered,changes,rises")]
        r#fn: Vec<String> = all(),
        /// What `duration` asks of the held value. Several must name one metric, and must all pass.
        #[param(value_type = Vec<String>, example = json!(["temp>-15"]))]
        r#where: Vec<Condition> = each(str::parse),
        /// How long a device may send nothing before its values lapse. The default is `24h`.
        #[param(value_type = String, example = "15m")]
        hold: Option<Duration> = parsed(time::parse_long_duration),
        /// The length of a bucket, such as `500ms`, `1h30m`, `7d`, `1mo` or `1y`. Without it the range is one bucket.
        #[param(value_type = String, example = "1m")]
        every: Option<Every> = parsed(str::parse),
        /// Lists empty buckets too: with `null`, with the held value (`previous`), or interpolated (`linear`).
        #[param(value_type = String, example = "null")]
        fill: Option<Fill> = choice(),
        /// Tag keys, separated by commas: a series for each combination of their values. Empty joins all devices.
        #[param(value_type = String, example = "site")]
        group_by: Vec<String> = all(),
        /// `json` by default.
        #[param(inline)]
        format: Option<FormatWord> = choice(),
        /// The most devices, or groups, in a page. Without it the whole selection streams.
        #[param(minimum = 1, maximum = 10_000, example = 1)]
        limit: Option<usize> = count(PAGE_MAX),
        /// The `next` of the page before.
        #[param(value_type = String)]
        cursor: Option<(Range<i64>, Subject)> = parsed(parse_cursor),
    }
}

pub struct Request {
    pub query: Arc<Aggregate>,
    pub is_csv: bool,
    pub labels: Labels,
}

/// It holds the range, so that `last=` does not slide between pages.
#[derive(Serialize, Deserialize)]
struct Cursor(u64, u64, Subject);

impl Request {
    pub fn parse(
        mut params: Params,
        rights: &Rights,
        default_zone: Option<&TimeZone>,
    ) -> Result<Self, Problem> {
        let TimeRange { times, zone, .. } = TimeRange::take(&mut params, default_zone)?;
        let (Metrics { metric }, Epoch { epoch }) = (params.take()?, params.take()?);
        let asked: Aggregation = params.take()?;
        let (times, after) =
            asked.cursor.map_or((times, None), |(times, after)| (times, Some(after)));
        let buckets = Buckets::new(asked.every, zone.clone(), times.start);
        let (fill, conditions) = (asked.fill.unwrap_or(Fill::None), asked.r#where);
        let functions = functions(&asked.r#fn, &conditions)?;
        let metrics = metrics(metric, &conditions)?;
        let mut holding = Holding {
            conditions: conditions.into(),
            stand_in: fill.stand_in(),
            ..Holding::default()
        };
        holding.length = asked.hold.map_or(holding.length, time::nanos);
        if holding.length == 0 {
            return Err(invalid("hold", "a value cannot hold for no time"));
        }
        let query = Aggregate {
            fill: fill.span(&times, &buckets)?,
            functions,
            metrics,
            holding,
            selection: params.take::<Devices>()?.within(rights)?,
            group_by: (!asked.group_by.is_empty())
                .then(|| group_by(&asked.group_by))
                .transpose()?,
            limit: asked.limit,
            partial: Partiality::take(&mut params)?,
            times,
            buckets,
            after,
        };
        params.finish()?;
        let (is_csv, labels) = (asked.format == Some(FormatWord::Csv), Labels { epoch, zone });
        match (&query.after, &query.group_by) {
            (Some(Subject::Device(_)), Some(_)) | (Some(Subject::Group(_)), None) => {
                Err(Problem::bad_request("the cursor belongs to another query"))
            }
            _ => Ok(Self { query: query.into(), is_csv, labels }),
        }
    }

    /// The cursor of the page that follows `last`.
    pub fn cursor_after(&self, last: Subject) -> String {
        let Range { start, end } = self.query.times;
        let json = serde_json::to_vec(&Cursor(start as u64, end as u64, last));
        BASE64_URL_SAFE_NO_PAD.encode(json.unwrap_or_default())
    }
}

fn parse_cursor(text: &str) -> Result<(Range<i64>, Subject), InvalidCursor> {
    let parse = || {
        let json = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let Cursor(start, end, after) = serde_json::from_slice(&json).ok()?;
        Some((start.try_into().ok()?..end.try_into().ok()?, after))
    };
    parse().ok_or(InvalidCursor)
}

/// The distinct items of a parameter that is repeated, has commas, or both.
fn items(lists: &[String]) -> impl Iterator<Item = &str> {
    let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    items.filter(|item| !item.is_empty()).unique()
}

fn functions(lists: &[String], conditions: &[Condition]) -> Result<Vec<Function>, Problem> {
    let parsed: Result<Vec<Function>, _> = items(lists).map(str::parse).collect();
    let mut functions =
        parsed.map_err(|error| invalid("fn", error))?.into_iter().unique().collect_vec();
    if functions.is_empty() {
        functions.push(if conditions.is_empty() { Function::Avg } else { Function::Duration });
    }
    match (functions.contains(&Function::Duration), conditions.len()) {
        (_, count) if count.max(functions.len()) > FUNCTIONS_MAX => Err(Problem::bad_request(
            format!("an aggregate takes at most {FUNCTIONS_MAX} functions, and as many conditions"),
        )),
        (true, 0) => Err(invalid("fn", "duration needs a condition, such as temp>-15 in where")),
        (false, 1..) => {
            Err(invalid("where", "it filters no values, and only fn=duration takes it"))
        }
        _ => Ok(functions),
    }
}

/// Those that are named, or else that of the conditions.
fn metrics(mut named: Vec<String>, conditions: &[Condition]) -> Result<Vec<Arc<str>>, Problem> {
    match conditions.iter().map(Condition::metric).all_equal_value() {
        Err(None) => {}
        Err(Some((one, other))) => {
            let fault = format!("the conditions must name one metric, not {one:?} and {other:?}");
            return Err(invalid("where", fault));
        }
        Ok(tested) if named.is_empty() => named.push(tested.into()),
        Ok(tested) if named.iter().any(|name| name == tested) => {}
        Ok(tested) => return Err(invalid("where", format!("{tested:?} is not among the metrics"))),
    }
    Ok(named.into_iter().map(Arc::from).sorted().dedup().collect())
}

fn group_by(lists: &[String]) -> Result<Vec<String>, Problem> {
    let keys: Vec<_> = items(lists).map(String::from).collect();
    if keys.len() > TAGS_MAX {
        return Err(invalid("group_by", format!("at most {TAGS_MAX} tags can group")));
    }
    let checked = keys.iter().try_for_each(|key| tag::check(key, None));
    checked.map_err(|error| invalid("group_by", error))?;
    Ok(keys)
}
