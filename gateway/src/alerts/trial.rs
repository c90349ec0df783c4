//! When an alert would have fired.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use saltline_engine::{Error, Order};

use super::filter::LATE;
use super::judge::Judge;
use super::rule::{Rule, Test, Threshold};
use super::values::Values;
use crate::base::time;
use crate::query::{Queries, QueryError, Selection};
use crate::store::alerts::{Ending, Incident};

const DEVICES_IN_FLIGHT: usize = 4;

struct Trial<'a> {
    queries: &'a Queries,
    rule: &'a Rule,
    times: Range<i64>,
    limit: usize,
    /// The newest, and how many there are.
    found: Mutex<(Vec<Incident>, u64)>,
}

/// The newest `limit` incidents that overlap `times`, and how many there are in all.
pub async fn try_on_history(
    queries: &Queries,
    rule: &Rule,
    times: Range<i64>,
    limit: usize,
) -> Result<(Vec<Incident>, u64), QueryError> {
    let trial = Trial { queries, rule, times, limit, found: Mutex::default() };
    let selection =
        Selection { includes_unseen: rule.threshold().is_none(), ..rule.selection.clone() };
    let mut members = queries.members(selection, None, usize::MAX).without_tags();
    loop {
        let page = members.next().await?;
        if page.is_empty() {
            let (mut incidents, total) = trial.found.into_inner();
            keep_newest(&mut incidents, limit);
            return Ok((incidents, total));
        }
        let each = Vec::from_iter(page.into_iter().map(|member| trial.device(member.id)));
        stream::iter(each).buffer_unordered(DEVICES_IN_FLIGHT).try_collect::<()>().await?;
    }
}

fn keep_newest(incidents: &mut Vec<Incident>, limit: usize) {
    incidents.sort_by_key(|incident| std::cmp::Reverse(incident.id));
    incidents.truncate(limit);
}

impl Trial<'_> {
    fn add(&self, incident: Incident) {
        if incident.overlaps(&self.times) {
            let (incidents, total) = &mut *self.found.lock();
            incidents.push(incident);
            *total += 1;
            if incidents.len() > 2 * self.limit {
                keep_newest(incidents, self.limit);
            }
        }
    }

    async fn device(&self, device: Arc<str>) -> Result<(), Error> {
        let values = Values { points: &*self.queries.points, device, partial: None };
        match &self.rule.test {
            Test::Value(threshold) => Box::pin(self.spans(&values, threshold)).await,
            Test::Silence(length) => Box::pin(self.gaps(&values, *length)).await,
        }
    }

    async fn spans(&self, values: &Values<'_>, threshold: &Threshold) -> Result<(), Error> {
        let (name, metric) = (&*self.rule.name, &*threshold.metric);
        let start = values.span_start(threshold, self.times.start).await?;
        let mut judge = Judge::new(threshold, 0);
        // A span that is open at the end of the range is followed until it ends.
        let after_each = |judge: &mut Judge<'_>| {
            for span in judge.ended.drain(..) {
                self.add(span.incident(name, &values.device, metric));
            }
            let is_open = judge.open.as_ref().is_some_and(|span| span.since < self.times.end);
            match judge.last < self.times.end || is_open {
                true => ControlFlow::Continue(()),
                false => ControlFlow::Break(()),
            }
        };
        if !values.read_into(&mut judge, start..time::now() + LATE, after_each).await? {
            values.hold_until(&mut judge, time::now()).await?;
        }
        judge.into_spans().for_each(|span| self.add(span.incident(name, &values.device, metric)));
        Ok(())
    }

    /// Arrivals are not kept, so the points' own times stand in for them.
    async fn gaps(&self, values: &Values<'_>, length: i64) -> Result<(), Error> {
        let silence = |since| Incident::new(&self.rule.name, &values.device, since);
        let mut last = values.last_before(None, self.times.start).await?.map(|(time, _)| time);
        let scan = values.scan(None, self.times.start..i64::MAX, Order::Ascending);
        let mut chunks = values.points.scan(scan);
        while let Some(chunk) = chunks.try_next().await? {
            for time in chunk.times {
                if let Some(since) = last.replace(time).filter(|since| time - since > length) {
                    self.add(silence(since).ended(time, Ending::Cleared));
                }
                if time >= self.times.end {
                    return Ok(());
                }
            }
            tokio::task::yield_now().await;
        }
        // One that has never sent anything is silent throughout.
        let since = last.unwrap_or(self.times.start);
        if time::now() - since > length {
            self.add(silence(since));
        }
        Ok(())
    }
}
