//! Letting the engine aggregate, which it does on every core and from its blocks' summaries where it can.

use std::sync::Arc;

use itertools::Itertools;
use saltline_engine::aggregate::{Aggregator, BucketBudget, BucketOf, Series, Summary};
use saltline_engine::{Order, Scan};

use super::feed::{Event, Feed};
use super::scan::scan_each;
use super::selection::{Metrics, Source};
use crate::query::influxql::error::Result;
use crate::query::influxql::plan::{Function, Plan};

/// With the spare room of the lists that hold them. A batch aims at half, since two are at hand.
const BUCKETS_AT_ONCE: usize = (12 << 20) / (size_of::<(i64, Summary)>() * 3 / 2);
const SOURCES_AT_ONCE: usize = 2048;

pub fn can_answer(plan: &Plan) -> bool {
    use Function::*;
    let answers = |function: &Function| match function {
        Count | Sum | Mean | Spread | First | Last => true,
        Min | Max => !plan.shows_point_times(),
        _ => false,
    };
    !plan.keeps_rows
        && plan.has_no_cast()
        && !plan.calls.is_empty()
        && plan.calls.iter().all(|call| call.function.as_ref().is_some_and(answers))
}

/// The plan's buckets, cut where a call's range begins or ends.
fn pieces(plan: &Arc<Plan>) -> BucketOf {
    let cuts = plan.calls.iter().flat_map(|call| [call.times.start, call.times.end]);
    let (cuts, plan) = (Vec::from_iter(cuts.sorted_unstable().dedup()), plan.clone());
    Arc::new(move |time| {
        let mut piece = plan.grid.as_ref().map_or(i64::MIN..i64::MAX, |grid| grid.of(time));
        for &cut in &cuts {
            if cut <= time {
                piece.start = piece.start.max(cut)
            } else {
                piece.end = piece.end.min(cut)
            }
        }
        piece
    })
}

pub async fn read(feed: &mut Feed<'_>, mut sources: &[Source]) -> Result<()> {
    use Function::*;
    let reading = feed.reading.clone();
    let (plan, selection, bucket_of) = (&reading.plan, &reading.selection, pieces(&reading.plan));
    let has = |test: fn(&Function) -> bool| {
        plan.calls.iter().any(|call| call.function.as_ref().is_some_and(test))
    };
    // A summary has no text, and does not tell `true` from 1.
    let picks_text = has(|function| matches!(function, First | Last));
    let picks_booleans = picks_text || has(|function| matches!(function, Min | Max));
    let is_fit = |&source: &Source| {
        let Metrics { inputs, all, are_numbers, .. } = selection.metrics(source);
        source.passes && inputs.len() == all.len() && (!picks_booleans || *are_numbers)
    };

    let each = plan.grid.as_ref().map_or(1, |grid| grid.count(&plan.times) as usize + 1);
    let mut size = (BUCKETS_AT_ONCE / 2 / each.saturating_mul(plan.inputs.len()).max(1))
        .clamp(1, SOURCES_AT_ONCE);
    while let [first, ..] = sources {
        let count =
            sources.iter().take(size).take_while(|source| is_fit(source) == is_fit(first)).count();
        let (some, rest) = sources.split_at(count);
        if !is_fit(first) {
            sources = rest;
            scan_each(feed, some).await?;
            continue;
        }
        let budget = BucketBudget::new(BUCKETS_AT_ONCE);
        let job = |&source: &Source| {
            let scan = Scan { order: Order::Ascending, ..reading.scan(source, plan.times.clone()) };
            (scan, Aggregator::new(bucket_of.clone(), budget.clone()))
        };
        let jobs = Vec::from_iter(some.iter().map(job));
        // The last batch is joined while the engine works on this one.
        let session = feed.session;
        let aggregating = async { Ok(session.queries.points.aggregate_each(jobs).await?) };
        let (done, ()) = tokio::try_join!(aggregating, feed.flush())?;
        if budget.is_exceeded() {
            drop(done);
            size = count.div_ceil(8);
            if count == 1 {
                sources = rest;
                scan_each(feed, some).await?;
            }
            continue;
        }
        let used = BUCKETS_AT_ONCE - budget.left();
        size = (count * BUCKETS_AT_ONCE / 2 / used.max(1)).clamp(1, SOURCES_AT_ONCE.min(8 * size));
        sources = rest;

        let mut group = Vec::<(Source, usize, Series)>::new();
        for (&source, aggregator) in some.iter().zip(done) {
            let mut found = aggregator.finish();
            let needs_text = picks_text && found.values().flatten().any(|(_, one)| one.skipped > 0);
            if group.first().is_some_and(|(last, ..)| !selection.are_of_one_group(*last, source)) {
                feed.push(Event::Summaries(std::mem::take(&mut group))).await?;
            }
            if needs_text {
                scan_each(feed, &[source]).await?;
                continue;
            }
            for (metric, input) in &selection.metrics(source).inputs {
                group.extend(found.remove(metric).map(|series| (source, *input, series)));
            }
        }
        feed.push(Event::Summaries(group)).await?;
    }
    Ok(())
}
