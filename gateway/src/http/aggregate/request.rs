//! The parameters of an aggregate.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::ValueEnum;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::plan::Subject;
use crate::fleet::{Aggregate, Buckets, Every, Selection};
use crate::http::Problem;
use crate::http::formats::Format;
use crate::http::params::{self, Params};
use crate::limits::{BUCKETS_MAX, PAGE_MAX, TAGS_MAX};
use crate::tags;
use crate::time::{self, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    #[value(alias = "mean")]
    Avg,
    First,
    Last,
    Increase,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Fill {
    None,
    Null,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum FormatWord {
    Json,
    Csv,
}

pub struct Request {
    pub selection: Selection,
    pub aggregate: Arc<Aggregate>,
    pub functions: Vec<Function>,
    /// The times in which empty buckets are listed too.
    pub fill: Option<Range<i64>>,
    /// Tag keys. Without them, each device stands alone.
    pub group_by: Option<Vec<String>>,
    pub is_csv: bool,
    pub epoch: Option<Unit>,
    pub limit: Option<usize>,
    /// The last device or group of the page before.
    pub after: Option<Subject>,
}

/// It holds the range, so that `last=` does not slide between pages.
#[derive(Serialize, Deserialize)]
struct Cursor(u64, u64, Subject);

impl Request {
    pub fn parse(mut params: Params, default_zone: Option<&TimeZone>) -> Result<Self, Problem> {
        // The + of an offset that was typed into a URL arrives as a space.
        let zone = params.parsed("timezone", |text| time::parse_zone(&text.replace(' ', "+")))?;
        let times = params.times(zone.as_ref().or(default_zone))?;
        let (times, after) = match params.parsed("cursor", parse_cursor)? {
            Some((times, after)) => (times, Some(after)),
            None => (times, None),
        };
        let buckets = Buckets::new(params.parsed("every", str::parse::<Every>)?, zone, times.start);
        let fill = (params.choice("fill")? == Some(Fill::Null))
            .then(|| times.start..if times.end == i64::MAX { time::now() } else { times.end });
        if let Some(fill) = fill.as_ref().filter(|fill| fill.start > 0) {
            check_fill(&buckets, fill)?;
        }
        let functions = functions(&mut params)?;
        let metrics: BTreeSet<_> = params.all("metric").into_iter().map(Arc::from).collect();
        let needs_increase = functions.contains(&Function::Increase);
        let request = Self {
            selection: params.selection()?,
            aggregate: Aggregate {
                metrics: Vec::from_iter(metrics),
                times,
                buckets,
                needs_increase,
            }
            .into(),
            functions,
            fill,
            group_by: group_by(&mut params)?,
            is_csv: params.choice("format")? == Some(FormatWord::Csv),
            epoch: params.choice("epoch")?,
            limit: params.limit(PAGE_MAX)?,
            after,
        };
        params.finish()?;
        match (&request.after, &request.group_by) {
            (Some(Subject::Device(_)), Some(_)) | (Some(Subject::Group(_)), None) => {
                Err(Problem::bad_request("the cursor belongs to another query"))
            }
            _ => Ok(request),
        }
    }

    pub fn format(&self) -> Format {
        if self.is_csv { Format::Csv } else { Format::Json }
    }

    /// The cursor of the page that follows `last`.
    pub fn cursor_after(&self, last: Subject) -> String {
        let Range { start, end } = self.aggregate.times;
        let json = serde_json::to_vec(&Cursor(start as u64, end as u64, last));
        BASE64_URL_SAFE_NO_PAD.encode(json.unwrap_or_default())
    }
}

pub fn check_fill(buckets: &Buckets, times: &Range<i64>) -> Result<(), Problem> {
    match buckets.count(times) {
        count if count > BUCKETS_MAX as u64 => Err(Problem::bad_request(format!(
            "fill=null would list {count} buckets in a series, over the limit of {BUCKETS_MAX}; \
             ask for longer buckets or a shorter range"
        ))),
        _ => Ok(()),
    }
}

fn parse_cursor(text: &str) -> Result<(Range<i64>, Subject), &'static str> {
    let parse = || {
        let json = BASE64_URL_SAFE_NO_PAD.decode(text).ok()?;
        let Cursor(start, end, after) = serde_json::from_slice(&json).ok()?;
        Some((start.try_into().ok()?..end.try_into().ok()?, after))
    };
    parse().ok_or("this is not the `next` of an earlier page")
}

/// The distinct items of a parameter that is repeated, has commas, or both. `None` if it is absent.
fn items(params: &mut Params, name: &str) -> Option<Vec<String>> {
    let (lists, mut seen) = (params.all(name), BTreeSet::new());
    let items = lists.iter().flat_map(|list| list.split(',')).map(str::trim);
    let items = items.filter(|item| !item.is_empty() && seen.insert(*item));
    (!lists.is_empty()).then(|| items.map(String::from).collect())
}

fn functions(params: &mut Params) -> Result<Vec<Function>, Problem> {
    let mut functions = Vec::new();
    for word in items(params, "fn").unwrap_or_default() {
        let function =
            params::choose(&word).map_err(|error| Problem::bad_request(format!("fn: {error}")))?;
        if !functions.contains(&function) {
            functions.push(function);
        }
    }
    Ok(if functions.is_empty() { vec![Function::Avg] } else { functions })
}

fn group_by(params: &mut Params) -> Result<Option<Vec<String>>, Problem> {
    let Some(keys) = items(params, "group_by") else { return Ok(None) };
    if keys.len() > TAGS_MAX {
        return Err(Problem::bad_request(format!("group_by: at most {TAGS_MAX} tags can group")));
    }
    let checked = keys.iter().try_for_each(|key| tags::check(key, None));
    checked.map_err(|error| Problem::bad_request(format!("group_by: {error}")))?;
    Ok(Some(keys))
}
