//! Running an aggregate a step at a time, and handing over what each step completes.
//!
//! A step covers many small devices or groups. One that is too large for a step comes a few metrics at
//! a time, and a metric that is still too large a span of time at a time. So no answer needs more
//! memory than a step has.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use saltline_engine::aggregate::Series;
use tokio::sync::OwnedSemaphorePermit;

use super::compute::{BUCKET_BYTES, Batches, Joined, STEP_BUCKETS, Slice, TooLarge, join, weight};
use super::placement::Input;
use super::plan::{Plan, Target, Walk};
use super::{Aggregate, Part, Subject};
use crate::base::budget::Held;
use crate::query::{Queries, QueryError};

/// What a sink may hold of its answer, besides the buckets.
const SINK_BYTES: usize = 1 << 20;
/// A group with no more buckets than this so far lets other queries in between its batches.
const WAITING_BUCKETS_MAX: usize = STEP_BUCKETS.div_ceil(128);
const METRICS_PER_PASS: usize = if cfg!(test) { 8 } else { 1024 };
const DEVICES_PER_NAMING: usize = 32;

/// Takes an aggregate's answer, in its order.
#[async_trait]
pub trait SeriesSink: Send {
    type Error: From<QueryError> + Send;

    /// It returns once it no longer holds them.
    async fn take(&mut self, parts: Vec<Part>) -> Result<(), Self::Error>;
}

/// An aggregate that is planned and not yet computed.
pub struct Run {
    queries: Arc<Queries>,
    query: Arc<Aggregate>,
    plan: Plan,
    batches: Batches,
    /// How many metrics of a large target are tried at once.
    width: usize,
    _slot: OwnedSemaphorePermit,
}

/// The right to compute, and the memory for it.
struct Step {
    _turn: Option<OwnedSemaphorePermit>,
    memory: Held,
}

/// Each metric's buckets with how many devices have it, and the step that holds them.
type Computed = (Vec<(Arc<str>, usize, Series)>, Step);

impl Queries {
    pub async fn aggregate(self: Arc<Self>, query: Arc<Aggregate>) -> Result<Run, QueryError> {
        let slot = self.open_aggregates.clone().try_acquire_owned();
        let _slot = slot.map_err(|_| QueryError::TooManyAggregates)?;
        query.check_held_buckets()?;
        // Some functions also read around the range, by when it is too late to mark CSV.
        let reads_around =
            query.partial.is_some() && (query.needs_increase() || query.needs_hold());
        let times = if reads_around { &(0..i64::MAX) } else { &query.times };
        self.check_losses(&query.selection, times, query.partial.as_ref()).await?;
        let plan = Plan::new(&self, &query).await?;
        let (batches, width) = (Batches::new(), METRICS_PER_PASS);
        Ok(Run { plan, queries: self, query, batches, width, _slot })
    }

    async fn aggregate_step(&self) -> Step {
        let turn = self.waiting.during(self.computing_aggregates.clone().acquire_owned()).await;
        Step { _turn: turn.ok(), memory: self.step().await }
    }
}

impl Run {
    /// The [`after`](Aggregate::after) of the following page, if there is one.
    pub fn next_page(&self) -> Option<Subject> {
        self.plan.next.clone()
    }

    pub async fn compute<S: SeriesSink>(&mut self, sink: &mut S) -> Result<(), S::Error> {
        let all = Slice { metrics: self.query.metrics.clone(), times: self.query.times.clone() };
        // The next target is mostly like the last.
        let mut is_large = false;
        while self.plan.refill(&self.queries, &self.query).await? {
            let (targets, ids) = self.plan.first_within(self.batches.size(&all));
            if targets > 0 && !is_large {
                is_large = !self.small(targets, &ids, &all, sink).await? && ids.len() == 1;
                continue;
            }
            let Some(target) = self.plan.targets.pop_front() else { break };
            if !is_large && let Ok((series, step)) = self.joined(&target, &all, None).await? {
                let parts = self.query.parts(&target.subject, &all.metrics, series);
                hand_over(parts, step, sink).await?;
            } else {
                is_large = self.large(&target, sink).await? > STEP_BUCKETS;
            }
        }
        Ok(())
    }

    /// Does the next `targets`, which have `ids`, in one step. False if they are too large for that.
    async fn small<S: SeriesSink>(
        &mut self,
        targets: usize,
        ids: &[Input],
        all: &Slice,
        sink: &mut S,
    ) -> Result<bool, S::Error> {
        let (step, query) = (self.queries.aggregate_step().await, self.query.clone());
        let devices = self.batches.compute((&self.queries, &query), ids, all, STEP_BUCKETS);
        let Ok(devices) = devices.await? else { return Ok(false) };
        let targets = Vec::from_iter(self.plan.targets.drain(..targets));
        let parts = self.queries.compute(move || {
            let mut devices = devices.into_iter();
            let parts = |Target { subject, ids }| {
                let series = join(devices.by_ref().take(ids.map_or(0, |ids| ids.count)).collect());
                query.parts(&subject, &query.metrics, series)
            };
            targets.into_iter().flat_map(parts).collect()
        });
        hand_over(parts.await?, step, sink).await.map(|_| true)
    }

    /// Does a target a few metrics at a time, and tells how many buckets it had.
    async fn large<S: SeriesSink>(
        &mut self,
        target: &Target,
        sink: &mut S,
    ) -> Result<usize, S::Error> {
        let (mut names, mut last, mut total) = (Vec::new(), Arc::<str>::default(), 0);
        loop {
            if names.is_empty() {
                names = self.metrics_after(target, &last).await?;
            }
            let width = self.width.min(names.len());
            let slice = Slice { metrics: names[..width].into(), times: self.query.times.clone() };
            if width == 0 {
                return Ok(total);
            }
            total += match self.joined(target, &slice, None).await? {
                Ok((series, step)) => {
                    let parts = self.query.parts(&target.subject, &slice.metrics, series);
                    let buckets = hand_over(parts, step, sink).await?;
                    self.width = (width * STEP_BUCKETS * 2 / 5 / buckets.max(1)).max(1);
                    buckets
                }
                Err(_) if width > 1 => {
                    self.width = width.div_ceil(8);
                    continue;
                }
                Err(too_large) => {
                    let end = halfway(too_large, &slice)?;
                    self.long(target, slice, end, sink).await?
                }
            };
            last = names.drain(..width).next_back().unwrap_or_default();
        }
    }

    /// Does one metric a span of time at a time, first up to `end`, and tells how many buckets it had.
    async fn long<S: SeriesSink>(
        &mut self,
        target: &Target,
        mut slice: Slice,
        mut end: i64,
        sink: &mut S,
    ) -> Result<usize, S::Error> {
        let (query, mut has_metric, mut total) = (self.query.clone(), Vec::new(), 0);
        loop {
            let is_last = end >= query.times.end;
            slice.times.end = if is_last { query.times.end } else { query.buckets.of(end).start };
            let (mut series, step) =
                match self.joined(target, &slice, Some(&mut has_metric)).await? {
                    Ok(computed) => computed,
                    Err(too_large) => {
                        end = halfway(too_large, &slice)?;
                        continue;
                    }
                };
            let buckets = series.pop().map(|(_, _, buckets)| buckets).unwrap_or_default();
            // The next span is as long as would have given the same number of buckets, or twice that.
            let span = buckets.first().map_or(i64::MAX, |(first, _)| slice.times.end - first);
            let span = span.saturating_mul(if weight(&buckets) < STEP_BUCKETS / 5 { 2 } else { 1 });
            if is_last || !buckets.is_empty() {
                let devices = is_last.then(|| has_metric.iter().filter(|has| **has).count());
                let (subject, metric) = (target.subject.clone(), slice.metrics[0].clone());
                let part = Part { subject, metric, buckets, is_first: total == 0, devices };
                total += hand_over(vec![part], step, sink).await?;
            }
            if is_last {
                return Ok(total);
            }
            slice.times.start = slice.times.end;
            end = slice.times.end.saturating_add(span).max(query.buckets.of(slice.times.end).end);
        }
    }

    /// The series of a target's devices together. `has_values` is set at the place of each that has any.
    async fn joined(
        &mut self,
        target: &Target,
        slice: &Slice,
        mut has_values: Option<&mut Vec<bool>>,
    ) -> Result<Result<Computed, TooLarge>, QueryError> {
        let asked @ (queries, query) = (&*self.queries, &*self.query);
        let is_alone = target.ids.as_ref().is_some_and(|ids| ids.count == 1);
        let room = if is_alone { STEP_BUCKETS } else { STEP_BUCKETS / 2 };
        let (mut walk, mut step) = (
            Walk::new(queries, query, &self.plan.retagged, target).await?,
            queries.aggregate_step().await,
        );
        let (mut joined, mut place) = (Joined::default(), 0);
        while let ids @ [_, ..] = walk.peek(self.batches.size(slice)).await? {
            let devices = match self.batches.compute(asked, ids, slice, room).await? {
                Ok(devices) => devices,
                Err(_) if ids.len() > 1 => continue,
                Err(too_large) => return Ok(Err(too_large)),
            };
            walk.next.drain(..devices.len());
            if let Some(has_values) = &mut has_values {
                has_values.resize(has_values.len().max(place + devices.len()), false);
                for (has, device) in has_values[place..].iter_mut().zip(&devices) {
                    *has |= !device.is_empty();
                }
            }
            place += devices.len();
            if is_alone {
                return Ok(Ok((join(devices), step)));
            }
            let add = move || {
                devices.into_iter().for_each(|device| joined.add(device));
                joined
            };
            joined = queries.compute(add).await?;
            if let Err(too_large) = joined.check(room) {
                return Ok(Err(too_large));
            }
            if joined.buckets <= WAITING_BUCKETS_MAX {
                drop(step);
                step = queries.aggregate_step().await;
            }
        }
        Ok(Ok((queries.compute(|| joined.finish()).await?, step)))
    }

    /// The next of the metrics that were asked for, or else of all that the target has.
    async fn metrics_after(
        &self,
        target: &Target,
        last: &str,
    ) -> Result<Vec<Arc<str>>, QueryError> {
        let (queries, asked) = (&*self.queries, &self.query.metrics);
        if !asked.is_empty() {
            let later = &asked[asked.partition_point(|name| **name <= *last)..];
            return Ok(later.iter().take(METRICS_PER_PASS).cloned().collect());
        }
        let (mut walk, mut first) =
            (Walk::new(queries, &self.query, &self.plan.retagged, target).await?, BTreeSet::new());
        loop {
            let _step = queries.step().await;
            let ids =
                Vec::from_iter(walk.peek(DEVICES_PER_NAMING).await?.iter().map(|it| it.id.clone()));
            if ids.is_empty() {
                return Ok(first.into_iter().collect());
            }
            walk.next.drain(..ids.len());
            for names in queries.points.metric_names(ids).await? {
                first
                    .extend(names.into_iter().filter(|name| **name > *last).take(METRICS_PER_PASS));
                while first.len() > METRICS_PER_PASS {
                    first.pop_last();
                }
            }
        }
    }
}

/// Where to cut the one metric of `slice`. Only a percentile's values can make one bucket too large.
fn halfway(too_large: TooLarge, slice: &Slice) -> Result<i64, QueryError> {
    too_large.halfway.ok_or_else(|| QueryError::TooManyValues(slice.metrics.concat()))
}

/// A slow reader keeps only the memory of the parts themselves. Returns how many buckets they had.
async fn hand_over<S: SeriesSink>(
    parts: Vec<Part>,
    Step { _turn: turn, mut memory }: Step,
    sink: &mut S,
) -> Result<usize, S::Error> {
    let buckets: usize = parts.iter().map(|part| weight(&part.buckets)).sum();
    memory.resize(buckets * BUCKET_BYTES + size_of_val(&parts[..]) + SINK_BYTES);
    drop(turn);
    sink.take(parts).await.map(|()| buckets)
}
