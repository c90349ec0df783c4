//! `last` without buckets, from the latest values that the store keeps of each device.

use std::sync::Arc;

use itertools::Itertools;
use saltline_engine::{Error, Latest, LatestScan, Order, Scan};

use super::feed::{Event, Feed};
use super::scan::{SCANS_AT_ONCE, scan_all};
use super::selection::Source;
use crate::base::limits::PAGE_BYTES_MAX;
use crate::query::influxql::error::Result;
use crate::query::influxql::plan::{Function, Plan};
use crate::query::influxql::value::{Rows, Value};

const DEVICES_AT_ONCE: usize = 512;

pub fn can_answer(plan: &Plan) -> bool {
    plan.grid.is_none()
        && plan.condition.is_none()
        && plan.has_no_cast()
        && !plan.keeps_rows
        && plan.calls.iter().all(|call| call.function == Some(Function::Last))
        && !plan.calls.is_empty()
}

pub async fn read(feed: &mut Feed<'_>, mut sources: &[Source]) -> Result<()> {
    let reading = feed.reading.clone();
    let (plan, selection) = (&reading.plan, &reading.selection);
    // Those whose latest value is past the range, or unknown. They keep their place among the groups.
    let mut scans = Vec::new();
    while !sources.is_empty() {
        let some = &sources[..sources.len().min(DEVICES_AT_ONCE)];
        let metrics = some.iter().flat_map(|&source| &selection.metrics(source).selected);
        let scan = LatestScan {
            metrics: metrics.unique().sorted_unstable().cloned().collect(),
            bytes_max: PAGE_BYTES_MAX,
            ..LatestScan::new(
                some.iter().map(|&source| Arc::from(selection.device(source))).collect(),
            )
        };
        let found: Vec<Option<Vec<Latest>>> =
            match feed.session.queries.points.read_latest(scan).await {
                Ok(found) if found.is_empty() => vec![None],
                Ok(found) => found.into_iter().map(Some).collect(),
                // The loss may lie outside the range.
                Err(Error::Lost(_)) => vec![None; some.len()],
                Err(error) => return Err(error.into()),
            };
        sources = &sources[found.len()..];
        for (&source, latest) in some.iter().zip(found) {
            for (metric, input) in &selection.metrics(source).inputs {
                let own = latest.as_ref().map(|all| {
                    all.binary_search_by(|one| one.metric.cmp(metric)).ok().map(|at| &all[at])
                });
                let known = match own {
                    Some(Some(one)) if plan.times.contains(&one.time) => Some(one),
                    Some(own) if own.is_none_or(|one| one.time < plan.times.start) => continue,
                    _ => None,
                };
                if scans.len() == SCANS_AT_ONCE || (known.is_some() && !scans.is_empty()) {
                    scan_all(feed, std::mem::take(&mut scans)).await?;
                }
                let Some(known) = known else {
                    let (metrics, all) =
                        (vec![metric.clone()], reading.scan(source, plan.times.clone()));
                    scans.push((
                        source,
                        Scan { metrics, order: Order::Descending, limit: Some(1), ..all },
                    ));
                    continue;
                };
                let mut values = vec![Value::Null; plan.inputs.len()];
                values[*input] = Value::from_cell(known.value.borrowed());
                feed.push(Event::Rows(source, Rows { times: vec![known.time], values })).await?;
            }
        }
    }
    scan_all(feed, scans).await
}
