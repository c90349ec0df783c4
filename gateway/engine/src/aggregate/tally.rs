//! Gathers one device's values into buckets, oldest first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use futures_util::TryStreamExt;

use super::Summary;
use crate::{Chunk, ChunkStream, Error};

/// The times of the bucket that holds a time.
pub type BucketOf = Arc<dyn Fn(i64) -> Range<i64> + Send + Sync>;
/// The start and the summary of each bucket that has values, oldest first.
pub type Series = Vec<(i64, Summary)>;

/// How many buckets some tallies may hold together.
#[derive(Clone, Debug)]
pub struct Allowance(Arc<AtomicIsize>);

impl Allowance {
    pub fn new(buckets: usize) -> Self {
        Self(Arc::new(AtomicIsize::new(buckets as isize)))
    }

    /// If so, its tallies have stopped early and are incomplete.
    pub fn is_exceeded(&self) -> bool {
        self.0.load(Ordering::Relaxed) < 0
    }
}

pub struct Tally {
    bucket_of: BucketOf,
    /// The bucket that was asked for last.
    bucket: Range<i64>,
    allowance: Allowance,
    series: BTreeMap<Arc<str>, Series>,
    summarized_values: u64,
}

impl Tally {
    pub fn new(bucket_of: BucketOf, allowance: Allowance) -> Self {
        Self { bucket_of, bucket: 0..0, allowance, series: BTreeMap::new(), summarized_values: 0 }
    }

    /// Each metric's buckets. Their `increase` lacks the steps between buckets.
    pub fn finish(self) -> BTreeMap<Arc<str>, Series> {
        self.series
    }

    /// How many of its values came as stored summaries, and were never decoded.
    pub fn summarized_values(&self) -> u64 {
        self.summarized_values
    }

    pub(crate) fn is_over(&self) -> bool {
        self.allowance.is_exceeded()
    }

    pub(crate) fn bucket(&mut self, time: i64) -> Range<i64> {
        if !self.bucket.contains(&time) {
            self.bucket = (self.bucket_of)(time);
        }
        self.bucket.clone()
    }

    pub(crate) fn add_chunk(&mut self, chunk: &Chunk) {
        for column in &chunk.columns {
            let mut series = self.series.remove(&column.name).unwrap_or_default();
            let (mut start, before) = (0, series.len());
            while start < column.rows.len() {
                let first = column.rows.of(start) as usize;
                let bucket = self.bucket(chunk.times[first]);
                let more = chunk.times[first + 1..].partition_point(|&time| time < bucket.end);
                let end = column.rows.count_below((first + 1 + more) as u32);
                push(&mut series, bucket.start, Summary::of(column, start..end, &chunk.times));
                start = end;
            }
            self.allowance.0.fetch_sub((series.len() - before) as isize, Ordering::Relaxed);
            self.series.insert(column.name.clone(), series);
            if self.is_over() {
                return;
            }
        }
    }

    /// Adds values that all lie in the bucket that begins at `start`.
    pub(crate) fn add_summary(&mut self, metric: &Arc<str>, start: i64, summary: Summary) {
        self.summarized_values += summary.count + summary.skipped;
        let series = self.series.entry(metric.clone()).or_default();
        let before = series.len();
        push(series, start, summary);
        self.allowance.0.fetch_sub((series.len() - before) as isize, Ordering::Relaxed);
    }
}

fn push(series: &mut Series, start: i64, summary: Summary) {
    match series.last_mut() {
        Some((last_start, last)) if *last_start == start => last.append(summary),
        _ => series.push((start, summary)),
    }
}

/// Adds every chunk of an ascending scan.
pub(crate) async fn of_chunks(mut chunks: ChunkStream, mut tally: Tally) -> Result<Tally, Error> {
    while !tally.is_over()
        && let Some(chunk) = chunks.try_next().await?
    {
        let add = tokio::task::spawn_blocking(move || {
            tally.add_chunk(&chunk);
            tally
        });
        tally = add.await.map_err(|error| Error::Unavailable(error.to_string()))?;
    }
    Ok(tally)
}
