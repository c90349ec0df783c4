//! The parameters of an aggregate.

use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::ValueEnum;
use itertools::Itertools;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::base::limits::{PAGE_MAX, TAGS_MAX};
use crate::base::tag;
use crate::net::http::request::common::{Devices, Epoch, Metrics, Partiality, TimeRange};
use crate::net::http::request::params::{InvalidCursor, Params, choose, invalid, query_params};
use crate::net::http::response::formats::Labels;
use crate::net::http::response::problem::Problem;
use crate::query::aggregate::{Aggregate, Buckets, Every, Fill, Function, Subject};
use crate::store::access::Rights;

#[derive(Clone, Copy, PartialEq, ValueEnum, utoipa::ToSchema)]
#[schema(rename_all = "lowercase")]
pub enum FormatWord {
    Json,
    Csv,
}

query_params! {
    pub struct Aggregation {
        /// Separated by commas: `count`, `sum`, `min`, `max`, `avg` (the default), `first`, `last`, `increase`, `resets`.
        #[param(value_type = String, example = "count,sum,min,max,avg,first,last,increase,resets")]
        r#fn: Vec<String> = all(),
        /// The length of a bucket, such as `500ms`, `1h30m`, `7d`, `1mo` or `1y`. Without it the range is one bucket.
        #[param(value_type = String, example = "1m")]
        every: Option<Every> = parsed(str::parse),
        /// `null` lists empty buckets too.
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
        let query = Aggregate {
            fill: asked.fill.unwrap_or(Fill::None).span(&times, &buckets)?,
            functions: functions(&asked.r#fn)?,
            metrics: metric.into_iter().map(Arc::from).sorted().dedup().collect(),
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

fn functions(lists: &[String]) -> Result<Vec<Function>, Problem> {
    let mut functions = Vec::new();
    for word in items(lists) {
        let function = choose("fn", word)?;
        if !functions.contains(&function) {
            functions.push(function);
        }
    }
    Ok(if functions.is_empty() { vec![Function::Avg] } else { functions })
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
