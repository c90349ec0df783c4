//! Gathers one device's values into buckets, oldest first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use futures_util::TryStreamExt;

use super::context;
use super::counter::{Counter, Increase};
use super::number::Sample;
use super::summary::{Series, Summary, increase_at};
use crate::model::{Chunk, ChunkStream, Column, Error, Scan};

/// The times of the bucket that holds a time.
pub type BucketOf = Arc<dyn Fn(i64) -> Range<i64> + Send + Sync>;

/// How many buckets some aggregators may hold together.
#[derive(Clone, Debug)]
pub struct BucketBudget(Arc<AtomicIsize>);

impl BucketBudget {
    pub fn new(buckets: usize) -> Self {
        Self(Arc::new(AtomicIsize::new(buckets as isize)))
    }

    /// If so, its aggregators have stopped early and are incomplete.
    pub fn is_exceeded(&self) -> bool {
        self.0.load(Ordering::Relaxed) < 0
    }
}

pub struct Aggregator {
    bucket_of: BucketOf,
    /// The bucket that was asked for last.
    bucket: Range<i64>,
    budget: BucketBudget,
    series: BTreeMap<Arc<str>, Series>,
    /// Only if `increase` is wanted.
    counters: Option<BTreeMap<Arc<str>, Counter>>,
    summarized_values: u64,
}

impl Aggregator {
    pub fn new(bucket_of: BucketOf, budget: BucketBudget) -> Self {
        Self {
            bucket_of,
            bucket: 0..0,
            budget,
            series: BTreeMap::new(),
            counters: None,
            summarized_values: 0,
        }
    }

    /// Also works out `increase`, which [`complete_increase`](Self::complete_increase) must finish.
    pub fn with_increase(self) -> Self {
        Self { counters: Some(BTreeMap::new()), ..self }
    }

    /// Reads around `scan`, which was aggregated, for the steps that cross the ends of its range.
    pub async fn complete_increase(
        &mut self,
        scan: &Scan,
        read: impl Fn(Scan) -> ChunkStream + Sync,
    ) -> Result<(), Error> {
        let Some(counters) = self.counters.take() else { return Ok(()) };
        context::complete(&read, scan, &mut self.series, counters).await
    }

    /// Each metric's buckets.
    pub fn finish(self) -> BTreeMap<Arc<str>, Series> {
        self.series
    }

    /// How many of its values came as stored summaries, and were never decoded.
    pub fn summarized_values(&self) -> u64 {
        self.summarized_values
    }

    pub(crate) fn is_over_budget(&self) -> bool {
        self.budget.is_exceeded()
    }

    pub(crate) fn bucket(&mut self, time: i64) -> Range<i64> {
        if !self.bucket.contains(&time) {
            self.bucket = (self.bucket_of)(time);
        }
        self.bucket.clone()
    }

    /// Adds every chunk of an ascending scan.
    pub(crate) async fn add_chunks(mut self, mut chunks: ChunkStream) -> Result<Self, Error> {
        while !self.is_over_budget()
            && let Some(chunk) = chunks.try_next().await?
        {
            let add = tokio::task::spawn_blocking(move || {
                self.add_chunk(&chunk);
                self
            });
            self = add.await.map_err(Error::unavailable)?;
        }
        Ok(self)
    }

    pub(crate) fn add_chunk(&mut self, chunk: &Chunk) {
        for column in &chunk.columns {
            let mut series = self.series.remove(&column.name).unwrap_or_default();
            let mut counter =
                self.counters.as_mut().map(|all| all.remove(&column.name).unwrap_or_default());
            let (mut start, before) = (0, series.len());
            while start < column.rows.len() {
                let first = column.rows.of(start) as usize;
                let bucket = self.bucket(chunk.times[first]);
                let more = chunk.times[first + 1..].partition_point(|&time| time < bucket.end);
                let end = column.rows.count_below((first + 1 + more) as u32);
                let (indexes, counter) = (start..end, counter.as_mut());
                add_values(&mut series, counter, bucket.start, column, indexes, &chunk.times);
                start = end;
            }
            self.budget.0.fetch_sub((series.len() - before) as isize, Ordering::Relaxed);
            self.series.insert(column.name.clone(), series);
            if let Some((counters, counter)) = self.counters.as_mut().zip(counter) {
                counters.insert(column.name.clone(), counter);
            }
            if self.is_over_budget() {
                return;
            }
        }
    }

    /// Adds values that all lie in the bucket that begins at `start`. False if it needs the values themselves.
    pub(crate) fn add_summary(
        &mut self,
        metric: &Arc<str>,
        start: i64,
        mut summary: Summary,
    ) -> bool {
        match self.counters.as_mut().filter(|_| summary.count > 0) {
            Some(counters) => {
                summary.increase =
                    summary.increase.take().or_else(|| summary.increase_without_resets());
                if !count_at_once(counters.entry(metric.clone()).or_default(), &mut summary) {
                    return false;
                }
            }
            None => summary.increase = None,
        }
        self.summarized_values += summary.count + summary.skipped;
        let series = self.series.entry(metric.clone()).or_default();
        let before = series.len();
        push(series, start, summary);
        self.budget.0.fetch_sub((series.len() - before) as isize, Ordering::Relaxed);
        true
    }
}

/// Adds values that all lie in the bucket that begins at `start`.
fn add_values(
    series: &mut Series,
    counter: Option<&mut Counter>,
    start: i64,
    column: &Column,
    indexes: Range<usize>,
    times: &[i64],
) {
    let mut summary = Summary::of(column, indexes.clone(), times);
    let Some(counter) = counter.filter(|_| summary.count > 0) else {
        return push(series, start, summary);
    };
    summary.increase = summary.increase_of(&column.values, indexes.clone());
    if count_at_once(counter, &mut summary) {
        return push(series, start, summary);
    }
    push(series, start, Summary { increase: Some(Increase::default()), ..summary });
    let mut step = |from, to: Sample| increase_at(series, to.time).add_step(from, to.value);
    for sample in indexes.filter_map(|index| Sample::of(column, index, times)) {
        counter.push(sample, &mut step);
    }
}

/// Adds the step into `summary` to its `increase`. False, with nothing done, if a drop-out may touch it.
fn count_at_once(counter: &mut Counter, summary: &mut Summary) -> bool {
    let Some(increase) = summary.increase.as_mut().filter(|_| counter.accepts(summary.first.value))
    else {
        return false;
    };
    if let Some(level) = counter.skip_to(summary.last.value) {
        increase.add_step(level, summary.first.value);
    }
    true
}

fn push(series: &mut Series, start: i64, summary: Summary) {
    match series.last_mut() {
        Some((last_start, last)) if *last_start == start => last.join(summary),
        Some(_) => series.push((start, summary)),
        // Many series have one bucket, and a first push would make room for four.
        None => *series = vec![(start, summary)],
    }
}
