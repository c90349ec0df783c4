//! The query parameters that several routes have.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use jiff::tz::TimeZone;
use saltline_engine::Partial;

use super::params::{Params, invalid, query_params};
use crate::base::limits::{PAGE_MAX, TAGS_MAX};
use crate::base::tag::Tag;
use crate::base::time::{self, Lookback, Unit};
use crate::net::http::response::problem::Problem;
use crate::query::Selection;
use crate::store::access::Rights;

pub const DEFAULT_PAGE: usize = 1000;
const DEFAULT_RANGE_NANOS: i64 = 3_600_000_000_000;

query_params! {
    pub struct Start {
        /// The zone of a `from` or `to` without an offset. Buckets follow its clock, and are labelled with
        /// its offset. The default is the gateway's `timezone` setting.
        #[param(value_type = String, example = "Europe/Berlin")]
        timezone: Option<TimeZone> = parsed(|text| time::parse_zone(&with_pluses(text))),
        /// How far back to begin, such as `15m`, `7d`, `6mo` or `1y`. Not with `from`.
        #[param(value_type = String, example = "15m")]
        last: Option<Lookback> = parsed(str::parse),
        /// The earliest time: RFC 3339, or an epoch number whose size gives its unit. 0 is the beginning.
        /// Digits that are also a date, such as 20250301, are refused.
        #[param(example = "2025-03-14T09:00:00Z")]
        from: Option<String> = text(),
    }

    pub struct End {
        /// The time to stop before. `last` counts back from it. Without it the range has no end.
        #[param(example = "2025-03-14T10:00:00Z")]
        to: Option<String> = text(),
    }

    pub struct Devices {
        /// Only these devices.
        #[param(example = json!(["boiler-1"]))]
        device: Vec<String> = all(),
        /// Only ids that start with this.
        #[param(example = "boiler-")]
        prefix: Option<String> = id_part(),
        /// Only devices with all of these tags, each as `key:value`.
        #[param(value_type = Vec<String>, example = json!(["site:north"]))]
        tag: Vec<Tag> = each(str::parse),
        /// Only ids that contain this, in any letter case.
        #[param(example = "oil")]
        search: Option<String> = id_part(),
        /// Only devices from which no point has arrived for longer than this.
        #[param(value_type = String, example = "15m")]
        silent: Option<Duration> = parsed(time::parse_long_duration),
    }

    pub struct Metrics {
        /// Only these metrics.
        #[param(example = json!(["temp", "on"]))]
        metric: Vec<String> = all(),
    }

    pub struct Epoch {
        /// Gives times as numbers in this unit, instead of RFC 3339.
        #[param(inline)]
        epoch: Option<Unit> = choice(),
    }

    pub struct Partiality {
        /// Where damage has cost points, answers with what is left instead of failing. Such an answer has
        /// the header `Saltline-Partial`, or in JSON the member `partial`.
        partial: bool = flag(),
    }

    pub struct Paging {
        /// The most entries in a page.
        #[param(minimum = 1, maximum = 10_000, example = 1)]
        limit: Option<usize> = count(PAGE_MAX),
        /// The `next` of the page before.
        cursor: Option<String> = id_part(),
    }

    pub struct Backfill {
        /// Allows times before 2000.
        backfill: bool = flag(),
    }

    pub struct History {
        /// The points are no sign of life: `last_seen` follows their own times.
        history: bool = flag(),
    }
}

pub struct TimeRange {
    /// Without `last`, `from` or `to`, the last hour.
    pub times: Range<i64>,
    pub is_given: bool,
    pub zone: Option<TimeZone>,
}

impl TimeRange {
    /// Takes [`Start`] and [`End`].
    pub fn take(params: &mut Params, default_zone: Option<&TimeZone>) -> Result<Self, Problem> {
        let (Start { timezone, last, from }, End { to }) = (params.take()?, params.take()?);
        let zone = timezone.or_else(|| default_zone.cloned());
        let (from, to) = (bound("from", from, zone.as_ref())?, bound("to", to, zone.as_ref())?);
        let is_given = last.is_some() || from.is_some() || to.is_some();
        let from = match (from, last) {
            (Some(_), Some(_)) => return Err(Problem::bad_request("give last or from, not both")),
            (Some(from), None) => from,
            (None, Some(last)) => last.before(to.unwrap_or_else(time::now)),
            (None, None) if to.is_none() => (time::now() - DEFAULT_RANGE_NANOS).max(0),
            (None, None) => 0,
        };
        // Open-ended, so that a device whose clock runs a little fast is not hidden.
        let to = to.unwrap_or(i64::MAX);
        if from > to {
            return Err(Problem::bad_request("from is after to"));
        }
        Ok(Self { times: from..to, is_given, zone })
    }
}

impl Partiality {
    /// Where the reads of a query note their gaps, if it may have any.
    pub fn take(params: &mut Params) -> Result<Option<Partial>, Problem> {
        Ok(params.take::<Self>()?.partial.then(Partial::default))
    }
}

impl Devices {
    /// As far as `rights` may read them.
    pub fn within(self, rights: &Rights) -> Result<Selection, Problem> {
        if self.tag.len() > TAGS_MAX {
            return Err(Problem::bad_request(format!("at most {TAGS_MAX} tags can select")));
        }
        let selection = Selection {
            ids: self.device.into_iter().map(Arc::from).sorted().dedup().collect(),
            tags: self.tag,
            prefix: self.prefix.unwrap_or_default(),
            search: self.search.map(|part| part.to_lowercase()),
            last_seen_before: self.silent.map(|silence| time::now() - time::nanos(silence)),
            includes_unseen: false,
        };
        selection.within(rights).ok_or_else(|| Problem::forbidden(rights))
    }
}

pub fn bound(
    name: &str,
    text: Option<String>,
    zone: Option<&TimeZone>,
) -> Result<Option<i64>, Problem> {
    let Some(text) = text else { return Ok(None) };
    time::parse_bound(&text, zone).map(Some).or_else(|error| {
        // The + of an offset that was typed into a URL arrives as a space.
        let with_plus = text.rsplit_once(' ').map(|(time, offset)| format!("{time}+{offset}"));
        let time = with_plus.and_then(|text| time::parse_time(&text, None).ok());
        time.map(Some).ok_or_else(|| invalid(name, format!("{text:?} {error}")))
    })
}

/// A + that was typed into a URL arrives as a space. In a zone, it stands before a digit.
fn with_pluses(zone: &str) -> String {
    let mut parts = zone.split(' ');
    let mut restored = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let is_plus = part.starts_with(|first: char| first.is_ascii_digit())
            && !restored.ends_with(['+', '-', '\u{2212}']);
        restored.extend([if is_plus { "+" } else { " " }, part]);
    }
    restored
}
