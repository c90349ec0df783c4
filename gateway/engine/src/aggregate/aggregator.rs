//! Gathers one device's values into buckets, oldest first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;

use super::context;
use super::counter::{Counter, Increase};
use super::grid::{BucketBudget, BucketOf, Grid};
use super::holder::{Hold, Holder, Track};
use super::number::Sample;
use super::spread::Spread;
use super::summary::{Series, Summary, increase_at};
use crate::model::{Cell, Chunk, ChunkStream, Column, Error, Latest, Scan};

pub struct Aggregator {
    grid: Grid,
    tracks: BTreeMap<Arc<str>, Track>,
    /// Only if `increase` is wanted.
    counters: Option<BTreeMap<Arc<str>, Counter>>,
    /// Only if held values are wanted.
    holder: Option<Box<Holder>>,
    summarized_values: u64,
}

impl Aggregator {
    pub fn new(bucket_of: BucketOf, budget: BucketBudget) -> Self {
        let (grid, tracks) = (Grid::new(bucket_of, budget), BTreeMap::new());
        Self { grid, tracks, counters: None, holder: None, summarized_values: 0 }
    }

    /// Also works out `increase`, which [`complete_increase`](Self::complete_increase) must finish.
    pub fn with_increase(self) -> Self {
        Self { counters: Some(BTreeMap::new()), ..self }
    }

    /// Gives each bucket a spread like this empty one.
    pub fn with_spread(mut self, spread: Spread) -> Self {
        self.grid.spread = Some(spread.into());
        self
    }

    /// Also works out what held in the times of `scan`. Any metric keeps a value from lapsing, so
    /// this widens `scan` to all of them, and picks out its own.
    pub fn with_hold(self, hold: Arc<Hold>, scan: &mut Scan) -> Self {
        let holder = Holder::new(hold, std::mem::take(&mut scan.metrics), scan.times.clone());
        Self { holder: Some(holder.into()), ..self }
    }

    /// Takes a metric's last value before the range, and whether it lasted until the last point there.
    pub fn carry_in(&mut self, value: &Latest, holds: bool) {
        let reading = self.holder.as_ref().map(|holder| holder.outside(value, holds));
        self.tracks.entry(value.metric.clone()).or_default().reading = reading;
        self.grid.budget.take(1);
    }

    /// The time of the device's newest point so far, and the metrics of which a number holds then.
    pub fn holding(&self) -> Option<(i64, Vec<Arc<str>>)> {
        let holds = |track: &Track| track.reading.is_some_and(|last| last.is_holding_number());
        let names = self.tracks.iter().filter(|(_, track)| holds(track));
        Some((self.holder.as_ref()?.heard?, names.map(|(name, _)| name.clone()).collect()))
    }

    /// Takes a metric's first value after the range, until which the one before it holds.
    pub fn follow_with(&mut self, value: &Latest) {
        if let Some(holder) = &mut self.holder {
            holder.following.insert(value.metric.clone(), holder.outside(value, true));
        }
    }

    /// Reads around `scan`, which was aggregated, for the steps that cross the ends of its range.
    pub async fn complete_increase(
        &mut self,
        scan: &Scan,
        read: impl Fn(Scan) -> ChunkStream + Sync,
    ) -> Result<(), Error> {
        let Some(counters) = self.counters.take() else { return Ok(()) };
        context::complete(&read, scan, &mut self.tracks, counters).await
    }

    /// Each metric's buckets. Held values can still exceed the budget here.
    pub fn finish(mut self) -> BTreeMap<Arc<str>, Series> {
        let finish = |(metric, mut track): (Arc<str>, Track)| {
            if let Some(holder) = &self.holder {
                holder.finish(&mut self.grid, &metric, &mut track);
            }
            (!track.series.is_empty()).then_some((metric, track.series))
        };
        let all = self.tracks.into_iter().filter_map(finish).collect();
        self.grid.settle();
        all
    }

    /// How many of its values came as stored summaries, and were never decoded.
    pub fn summarized_values(&self) -> u64 {
        self.summarized_values
    }

    pub fn is_over_budget(&self) -> bool {
        self.grid.budget.is_exceeded()
    }

    pub(crate) fn bucket(&mut self, time: i64) -> Range<i64> {
        self.grid.bucket(time)
    }

    /// With held values: the longest silence that they outlast, and the metrics that are wanted.
    pub(crate) fn hold(&self) -> Option<(i64, &[Arc<str>])> {
        self.holder.as_ref().map(|holder| (holder.hold.length, &holder.metrics[..]))
    }

    /// Takes the times of the device's next points, of all its metrics, before their values.
    pub fn hear(&mut self, times: &[i64]) {
        if let Some(holder) = &mut self.holder {
            holder.hear(times, &mut self.tracks);
        }
    }

    /// Adds every chunk of an ascending scan.
    pub(crate) async fn add_chunks(mut self, mut chunks: ChunkStream) -> Result<Self, Error> {
        while !self.is_over_budget()
            && let Some(chunk) = chunks.try_next().await?
        {
            let add = tokio::task::spawn_blocking(move || {
                self.hear(&chunk.times);
                self.add_chunk(&chunk);
                self
            });
            self = add.await.map_err(Error::unavailable)?;
        }
        Ok(self)
    }

    pub(crate) fn add_chunk(&mut self, chunk: &Chunk) {
        let (grid, holder, times) = (&mut self.grid, self.holder.as_deref(), &chunk.times[..]);
        // The rows and the start of each bucket of the column before, which are mostly the next one's too.
        let mut spans = Vec::<(Range<usize>, i64)>::new();
        for column in &chunk.columns {
            if grid.budget.is_exceeded() || holder.is_some_and(|one| !one.wants(&column.name)) {
                continue;
            }
            let track = self.tracks.entry(column.name.clone()).or_default();
            let mut counter =
                self.counters.as_mut().map(|all| all.entry(column.name.clone()).or_default());
            if column.rows.len() == times.len() && spans.len() > 1 {
                track.series.reserve(spans.len());
            }
            let (mut start, mut next) = (0, 0);
            while start < column.rows.len() && !grid.budget.is_exceeded() {
                let first = column.rows.of(start) as usize;
                let (bucket, end_row) =
                    match spans.get(next).filter(|(rows, _)| rows.contains(&first)) {
                        Some((rows, bucket)) => (*bucket, rows.end),
                        None => {
                            let bucket = grid.bucket(times[first]);
                            let end = first
                                + 1
                                + times[first + 1..].partition_point(|&time| time < bucket.end);
                            spans.truncate(next);
                            spans.push((first..end, bucket.start));
                            (bucket.start, end)
                        }
                    };
                let end = column.rows.count_below(end_row as u32);
                let values = Slice { column, indexes: start..end, times, bucket };
                values.add_to(grid, track, holder, counter.as_deref_mut());
                (start, next) = (end, next + 1);
            }
        }
        grid.settle();
    }

    /// Adds values that all lie in the bucket that begins at `start`. False if it needs the values themselves.
    pub(crate) fn add_summary(
        &mut self,
        metric: &Arc<str>,
        start: i64,
        mut summary: Summary,
    ) -> bool {
        let suffices = |holder: &Holder| summary.held.is_some() && holder.accepts(metric, &summary);
        if self.grid.spread.is_some() || !self.holder.as_deref().is_none_or(suffices) {
            return false;
        }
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
        let track = self.tracks.entry(metric.clone()).or_default();
        match &self.holder {
            Some(holder) => holder.skip(&mut self.grid, track, &summary),
            None => summary.held = None,
        }
        self.grid.push(&mut track.series, start, summary);
        self.grid.settle();
        true
    }
}

/// Values that all lie in one bucket.
struct Slice<'a> {
    column: &'a Column,
    indexes: Range<usize>,
    times: &'a [i64],
    /// Its start.
    bucket: i64,
}

impl Slice<'_> {
    #[inline(always)]
    fn add_to(
        self,
        grid: &mut Grid,
        track: &mut Track,
        holder: Option<&Holder>,
        counter: Option<&mut Counter>,
    ) {
        let Self { column, indexes, times, bucket } = self;
        let cells = || indexes.clone().filter_map(|index| column.values.get(index));
        // The usual case, in which the summary is made where it stays.
        if holder.is_none() && counter.is_none() && grid.spread.is_none() {
            return grid.push(&mut track.series, bucket, Summary::of(column, indexes, times));
        }
        let mut summary = Summary::of(column, indexes.clone(), times);
        if let Some(mut spread) = grid.spread.clone() {
            let bit = |cell| if let Cell::Bool(bit) = cell { Some(f64::from(bit)) } else { None };
            spread.add(cells().filter_map(|cell| cell.as_f64().or_else(|| bit(cell))));
            summary.spread = Some(spread);
        }
        if let Some(holder) = holder.filter(|holder| holder.accepts(&column.name, &summary)) {
            summary.set_area(super::held::area(column, indexes.clone(), times));
            holder.skip(grid, track, &summary);
        } else if let Some(holder) = holder {
            let test = holder.test_of(&column.name);
            for (index, cell) in indexes.clone().zip(cells()) {
                let time = times[column.rows.of(index) as usize];
                holder.push(grid, track, holder.reading(time, cell, test));
            }
        }

        let series = &mut track.series;
        let Some(counter) = counter.filter(|_| summary.count > 0) else {
            return grid.push(series, bucket, summary);
        };
        summary.increase = summary.increase_of(&column.values, indexes.clone());
        if count_at_once(counter, &mut summary) {
            return grid.push(series, bucket, summary);
        }
        grid.push(series, bucket, Summary { increase: Some(Increase::default()), ..summary });
        let mut step = |from, to: Sample| increase_at(series, to.time).add_step(from, to.value);
        for sample in indexes.filter_map(|index| Sample::of(column, index, times)) {
            counter.push(sample, &mut step);
        }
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
