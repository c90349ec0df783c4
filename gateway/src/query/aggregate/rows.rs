//! Which buckets an answer lists.

use std::ops::Range;
use std::sync::Arc;

use clap::ValueEnum;
use saltline_engine::aggregate::{Series, StandIn, Summary};

use super::{Aggregate, Buckets, Subject};
use crate::base::limits::FILLED_BUCKETS_MAX;
use crate::base::time;
use crate::query::QueryError;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Fill {
    None,
    Null,
    Previous,
    Linear,
}

/// One metric of a device or a group. A long series comes in several parts, oldest first.
pub struct Part {
    pub subject: Arc<Subject>,
    pub metric: Arc<str>,
    pub buckets: Series,
    pub is_first: bool,
    /// In the last part: how many devices have the metric.
    pub devices: Option<usize>,
}

/// How far the listing of a series has got.
#[derive(Default)]
pub struct Rows {
    /// From the series' first row to the next one, if gaps are filled.
    listed: Range<i64>,
    /// Where the part's rows end.
    end: i64,
    /// The part's next bucket.
    index: usize,
    /// The buckets of the series so far.
    count: u64,
}

impl Fill {
    /// The times in which empty buckets are listed too.
    pub fn span(
        self,
        times: &Range<i64>,
        buckets: &Buckets,
    ) -> Result<Option<Range<i64>>, QueryError> {
        let span = times.start..if times.end == i64::MAX { time::now() } else { times.end };
        match self {
            Self::None => Ok(None),
            // It starts where the data does, which is not known yet.
            _ if span.start == 0 => Ok(Some(span)),
            _ => check_fill(buckets, &span).map(|()| Some(span)),
        }
    }

    pub fn stand_in(self) -> Option<StandIn> {
        match self {
            Self::None | Self::Null => None,
            Self::Previous => Some(StandIn::Previous),
            Self::Linear => Some(StandIn::Linear),
        }
    }
}

impl Aggregate {
    /// One held value can fill any number of buckets, so they have the limit of a fill.
    pub(super) fn check_held_buckets(&self) -> Result<(), QueryError> {
        let times = self.times.start..self.times.end.min(self.holding.now);
        if self.needs_hold() && times.start > 0 {
            check_fill(&self.buckets, &times)
        } else {
            Ok(())
        }
    }

    /// Whole series. With a fill, one of `metrics` that was asked for by name is listed even if it is empty.
    pub(super) fn parts(
        &self,
        subject: &Arc<Subject>,
        metrics: &[Arc<str>],
        mut series: Vec<(Arc<str>, usize, Series)>,
    ) -> Vec<Part> {
        if self.fill.is_some() && !self.metrics.is_empty() {
            series.extend(metrics.iter().map(|metric| (metric.clone(), 0, Series::new())));
            series.sort_by(|left, right| left.0.cmp(&right.0));
            series.dedup_by(|later, earlier| later.0 == earlier.0);
        }
        let whole = |(metric, devices, buckets)| {
            let (subject, devices) = (subject.clone(), Some(devices));
            Part { subject, metric, buckets, is_first: true, devices }
        };
        series.into_iter().map(whole).collect()
    }
}

impl Rows {
    /// Moves on to the next part.
    pub fn begin(&mut self, query: &Aggregate, part: &Part) -> Result<(), QueryError> {
        self.index = 0;
        self.count = if part.is_first { 0 } else { self.count } + part.buckets.len() as u64;
        if query.needs_hold() && self.count > FILLED_BUCKETS_MAX {
            return Err(QueryError::TooMuchToFill(self.count));
        }
        let Some(fill) = &query.fill else { return Ok(()) };
        if part.is_first {
            // `from=0` stands for the beginning of the data.
            let first = part.buckets.first().map_or(fill.end, |(start, _)| *start);
            let start = if fill.start == 0 { first } else { fill.start };
            self.listed = start..start;
        }
        let last = part.buckets.last().map(|(start, _)| self.listed.end.max(*start) + 1);
        self.end = last.max(part.devices.map(|_| fill.end)).unwrap_or_default();
        check_fill(&query.buckets, &(self.listed.start..self.end))
    }

    /// The start of the next bucket to list, with its summary unless it only fills a gap.
    pub fn next<'a>(
        &mut self,
        query: &Aggregate,
        part: &'a Part,
    ) -> Option<(i64, Option<&'a Summary>)> {
        let next = part.buckets.get(self.index);
        let (start, summary) = if query.fill.is_some() {
            let bucket = (self.listed.end < self.end).then(|| query.buckets.of(self.listed.end))?;
            self.listed.end = bucket.end;
            (bucket.start, next.filter(|(start, _)| *start < bucket.end))
        } else {
            (next?.0, next)
        };
        self.index += usize::from(summary.is_some());
        Some((start, summary.map(|(_, summary)| summary)))
    }
}

fn check_fill(buckets: &Buckets, times: &Range<i64>) -> Result<(), QueryError> {
    let count = buckets.count(times);
    if count > FILLED_BUCKETS_MAX { Err(QueryError::TooMuchToFill(count)) } else { Ok(()) }
}
