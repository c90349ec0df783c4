//! The buckets that an aggregator's values go to, and the memory that they may take.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicIsize, Ordering};

use super::held::Held;
use super::spread::Spread;
use super::summary::{Series, Summary};

const OWED_MAX: usize = 32;

/// The times of the bucket that holds a time.
pub type BucketOf = Arc<dyn Fn(i64) -> Range<i64> + Send + Sync>;

/// How many buckets some aggregators may hold together, by their [`weight`](Summary::weight).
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

    pub fn left(&self) -> usize {
        self.0.load(Ordering::Relaxed).max(0) as usize
    }

    pub(super) fn take(&self, buckets: usize) {
        if buckets > 0 {
            self.0.fetch_sub(buckets as isize, Ordering::Relaxed);
        }
    }
}

pub(super) struct Grid {
    bucket_of: BucketOf,
    /// Those that were asked for last. A held value goes back to the one before.
    recent: [Range<i64>; 2],
    pub budget: BucketBudget,
    /// What it has yet to take from that. Threads share it, and would wait for each other at every bucket.
    owed: usize,
    /// An empty one of the kind that is wanted.
    pub spread: Option<Box<Spread>>,
}

impl Grid {
    pub fn new(bucket_of: BucketOf, budget: BucketBudget) -> Self {
        Self { bucket_of, recent: [0..0, 0..0], budget, owed: 0, spread: None }
    }

    pub fn bucket(&mut self, time: i64) -> Range<i64> {
        if !self.recent[0].contains(&time) {
            self.recent.swap(0, 1);
            if !self.recent[0].contains(&time) {
                self.recent[0] = (self.bucket_of)(time);
            }
        }
        self.recent[0].clone()
    }

    /// No bucket of `series` begins after `start`.
    #[inline(always)]
    pub fn push(&mut self, series: &mut Series, start: i64, summary: Summary) {
        if let Some((_, last)) = series.last_mut().filter(|(last, _)| *last == start) {
            let before = last.weight();
            last.join(summary);
            return self.charge(last.weight().saturating_sub(before));
        }
        self.charge(summary.weight());
        // Many series have one bucket, and a first push would make room for four.
        series.reserve_exact(usize::from(series.is_empty()));
        series.push((start, summary));
    }

    #[inline]
    fn charge(&mut self, buckets: usize) {
        self.owed += buckets;
        if self.owed >= OWED_MAX {
            self.settle();
        }
    }

    /// Takes from the budget what it owes.
    pub fn settle(&mut self) {
        self.budget.take(std::mem::take(&mut self.owed));
    }

    /// What held in the bucket that begins at `start`. No bucket of `series` begins after that.
    pub fn held<'a>(&mut self, series: &'a mut Series, start: i64) -> &'a mut Held {
        if series.last().is_none_or(|(last, summary)| *last != start || summary.held.is_none()) {
            self.push(series, start, Summary { held: Some(Box::default()), ..Summary::default() });
        }
        let last = series.len() - 1;
        series[last].1.held.get_or_insert_default()
    }
}
