//! Path and query parameters. One that no handler asks for is an error, so a typo is never ignored.

use std::fmt::Display;
use std::ops::Range;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use clap::ValueEnum;
use jiff::tz::TimeZone;

use super::Problem;
use crate::access::Pass;
use crate::limits::PAGE_MAX;
use crate::time;

const DEFAULT_RANGE_NANOS: i64 = 3_600_000_000_000;

/// The percent-decoded `{device}` of a path.
pub struct DeviceId(pub String);

impl<S: Send + Sync> FromRequestParts<S> for DeviceId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id))
            .map_err(|_| Problem::bad_request("the device id is not percent-encoded UTF-8"))
    }
}

/// The query parameters that have not been taken yet.
pub struct Params {
    pairs: Vec<(String, String)>,
    /// Its sender's, which limits what it can select.
    pub(super) pass: Arc<Pass>,
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let pass = parts.extensions.get::<Arc<Pass>>().cloned().unwrap_or_default();
        Ok(Self { pairs: query.into_owned().collect(), pass })
    }
}

impl Params {
    /// Every value of a repeatable parameter.
    pub fn all(&mut self, name: &str) -> Vec<String> {
        self.pairs.extract_if(.., |(key, _)| key == name).map(|(_, value)| value).collect()
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>, Problem> {
        let mut values = self.all(name);
        if values.len() > 1 {
            Err(Problem::bad_request(format!("{name} is given twice")))
        } else {
            Ok(values.pop())
        }
    }

    pub fn parsed<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Problem> {
        let parse = |text: String| {
            parse(&text).map_err(|error| Problem::bad_request(format!("{name}: {error}")))
        };
        self.text(name)?.map(parse).transpose()
    }

    /// One of an enum's words.
    pub fn choice<T: ValueEnum>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        self.parsed(name, choose)
    }

    /// True for `name`, `name=true` and `name=1`.
    pub fn flag(&mut self, name: &str) -> Result<bool, Problem> {
        let parse = |text: &str| match text {
            "" | "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(format!("{text:?} is neither true nor false")),
        };
        Ok(self.parsed(name, parse)?.unwrap_or(false))
    }

    /// `limit`, from 1 to `most`.
    pub fn limit(&mut self, most: usize) -> Result<Option<usize>, Problem> {
        self.parsed("limit", |text| match text.parse() {
            Ok(limit @ 1..) if limit <= most => Ok(limit),
            Ok(1..) => Err(format!("at most {most} fit in a page")),
            _ => Err(format!("{text:?} is not a whole number above 0")),
        })
    }

    /// The `limit` of a list that always pages.
    pub fn page_size(&mut self, default: usize) -> Result<usize, Problem> {
        Ok(self.limit(PAGE_MAX)?.unwrap_or(default))
    }

    /// `last`, `from` and `to`. Without any, the last hour.
    pub fn times(&mut self, zone: Option<&TimeZone>) -> Result<Range<i64>, Problem> {
        let parse = |text: &str| parse_bound(text, zone);
        let (from, to) = (self.parsed("from", parse)?, self.parsed("to", parse)?);
        let last = self.parsed("last", time::parse_duration)?.map(time::nanos);
        let from = match (from, last.or(to.is_none().then_some(DEFAULT_RANGE_NANOS))) {
            (Some(_), _) if last.is_some() => {
                return Err(Problem::bad_request("give last or from, not both"));
            }
            (Some(from), _) => from,
            (None, Some(length)) => (to.unwrap_or_else(time::now) - length).max(0),
            (None, None) => 0,
        };
        // Open-ended, so that a device whose clock runs a little fast is not hidden.
        let to = to.unwrap_or(i64::MAX);
        if from > to { Err(Problem::bad_request("from is after to")) } else { Ok(from..to) }
    }

    /// `last` or `from`, for what has no end and no default.
    pub fn start(&mut self, zone: Option<&TimeZone>) -> Result<Option<i64>, Problem> {
        let has = |name| self.pairs.iter().any(|(key, _)| key == name);
        if has("to") {
            return Err(Problem::bad_request("a live stream has no end, so it takes no to"));
        }
        Ok(if has("last") || has("from") { Some(self.times(zone)?.start) } else { None })
    }

    pub fn is_empty(&self) -> bool {
        self.pairs.is_empty()
    }

    pub fn finish(self) -> Result<(), Problem> {
        self.pairs.first().map_or(Ok(()), |(name, _)| {
            Err(Problem::bad_request(format!("unknown parameter {name:?}")))
        })
    }
}

/// Reads one of an enum's words, in any letter case.
pub fn choose<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let words = T::value_variants()
            .iter()
            .filter_map(|word| Some(word.to_possible_value()?.get_name().to_owned()));
        format!("{text:?} is not one of {}", words.collect::<Vec<_>>().join(", "))
    })
}

fn parse_bound(text: &str, zone: Option<&TimeZone>) -> Result<i64, String> {
    // The + of an offset that was typed into a URL arrives as a space.
    let with_plus = || {
        text.rsplit_once(' ')
            .and_then(|(time, offset)| time::parse_time(&format!("{time}+{offset}"), None).ok())
    };
    time::parse_time(text, zone)
        .or_else(|error| with_plus().ok_or_else(|| format!("{text:?} {error}")))
}
