//! Aggregating as many devices at a time as a step has room for, and joining them into groups.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::aggregate::{Aggregator, BucketBudget, BucketOf, Series, Summary};
use saltline_engine::{Error, Order, Scan};

use super::Aggregate;
use super::around::Around;
use super::placement::Input;
use crate::base::limits::QUERY_STEP_BYTES;
use crate::query::{Queries, QueryError};

/// A summary, with the spare room of the list or tree that holds it.
pub const BUCKET_BYTES: usize = 2 * size_of::<(i64, Summary)>();
pub const STEP_BUCKETS: usize = if cfg!(test) { 64 } else { QUERY_STEP_BYTES / BUCKET_BYTES };
const BATCH_DEVICES: Range<usize> = 32..4096;
/// So that a step ends soon, and another query gets its turn.
const BATCH_VALUES_MAX: usize = 8 << 20;
/// Each device's scan has a list of the metrics.
const BATCH_NAMES_MAX: usize = 64 << 10;
/// The devices that read around their range at once.
const DEVICES_IN_FLIGHT: usize = 16;

/// One device's buckets, by metric.
pub type DeviceSeries = BTreeMap<Arc<str>, Series>;

/// Some of what an aggregate asks of a device.
#[derive(Clone)]
pub struct Slice {
    /// Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub times: Range<i64>,
}

/// There were more buckets than a step has room for.
pub struct TooLarge {
    /// The start of a bucket, before which a single metric had about half of them. `None` if its
    /// first bucket alone was too large.
    pub halfway: Option<i64>,
}

/// Learns how many devices make a batch.
pub struct Batches {
    size: usize,
}

impl Batches {
    pub fn new() -> Self {
        Self { size: BATCH_DEVICES.start }
    }

    pub fn size(&self, slice: &Slice) -> usize {
        self.size.min(BATCH_NAMES_MAX.div_ceil(slice.metrics.len().max(1)))
    }

    /// The series of `ids`, if they have no more than `room` buckets.
    pub async fn compute(
        &mut self,
        (queries, query): (&Queries, &Aggregate),
        ids: &[Input],
        slice: &Slice,
        room: usize,
    ) -> Result<Result<Vec<DeviceSeries>, TooLarge>, QueryError> {
        let (budget, buckets) = (BucketBudget::new(room), query.buckets.clone());
        let bucket_of: BucketOf = Arc::new(move |time| buckets.of(time));
        // A device that has changed its tags is read once for each span, as if that were the range.
        let (mut reads, whole) = (Vec::new(), std::slice::from_ref(&slice.times));
        for (place, Input { id, spans }) in ids.iter().enumerate() {
            for span in spans.as_deref().unwrap_or(whole) {
                let times = span.start.max(slice.times.start)..span.end.min(slice.times.end);
                reads.extend((spans.is_none() || !times.is_empty()).then_some((place, id, times)));
            }
        }
        let scan = |(_, id, times): &(usize, &Arc<str>, Range<i64>)| Scan {
            metrics: slice.metrics.clone(),
            order: Order::Ascending,
            partial: query.partial.clone(),
            ..Scan::new(Arc::clone(id), times.clone())
        };
        let (points, hold, spread) = (&*queries.points, query.hold(), query.spread());
        let job = |id| {
            let (mut scan, mut sums) =
                (scan(id), Aggregator::new(bucket_of.clone(), budget.clone()));
            sums = if query.needs_increase() { sums.with_increase() } else { sums };
            sums = spread.iter().cloned().fold(sums, Aggregator::with_spread);
            sums = hold.iter().fold(sums, |sums, hold| sums.with_hold(hold.clone(), &mut scan));
            (scan, sums)
        };
        let mut jobs = Vec::from_iter(reads.iter().map(job));
        if let Some(hold) = &hold {
            let carry_in = |(scan, (wide, mut sums)): (Scan, (Scan, Aggregator))| async move {
                Around { points, scan: &scan, hold }.carry_in(&mut sums).await?;
                Ok::<_, Error>((wide, sums))
            };
            let all = stream::iter(Vec::from_iter(reads.iter().map(scan).zip(jobs)));
            jobs = all.map(carry_in).buffered(DEVICES_IN_FLIGHT).try_collect().await?;
        }
        let mut done = points.aggregate_each(jobs).await?;
        if (query.needs_increase() || hold.is_some()) && !budget.is_exceeded() {
            let hold = hold.as_deref();
            let complete = |(scan, mut sums): (Scan, Aggregator)| async move {
                sums.complete_increase(&scan, |scan| points.scan(scan)).await?;
                if let Some(hold) = hold {
                    Around { points, scan: &scan, hold }.carry_out(&mut sums).await?;
                }
                Ok::<_, Error>(sums)
            };
            let jobs = stream::iter(Vec::from_iter(reads.iter().map(scan).zip(done)));
            done = jobs.map(complete).buffered(DEVICES_IN_FLIGHT).try_collect().await?;
        }
        let finish = move || Vec::from_iter(done.into_iter().map(Aggregator::finish));
        // The last of held values can fill many buckets.
        let parts = if hold.is_some() { queries.compute(finish).await? } else { finish() };
        let mut devices = vec![DeviceSeries::new(); ids.len()];
        for ((place, ..), part) in reads.iter().zip(parts) {
            append(&mut devices[*place], part);
        }
        let all = devices.iter().flat_map(DeviceSeries::values);
        if budget.is_exceeded() {
            self.size = ids.len().div_ceil(8);
            let longest = all.max_by_key(|series| series.len()).into_iter().flatten();
            return Ok(Err(TooLarge::among(longest.map(|(start, one)| (start, one)), room)));
        }
        let values = all.flatten().map(|(_, one)| (one.count + one.skipped) as usize);
        let (buckets, values) = (1 + room - budget.left(), 1 + values.sum::<usize>());
        let by_values = (ids.len() * BATCH_VALUES_MAX / values).max(BATCH_DEVICES.start);
        let most = (8 * self.size).min(by_values).min(BATCH_DEVICES.end);
        self.size = (ids.len() * room * 3 / 4 / buckets).clamp(1, most);
        Ok(Ok(devices))
    }
}

impl TooLarge {
    fn among<'a>(buckets: impl Iterator<Item = (&'a i64, &'a Summary)>, room: usize) -> Self {
        let (mut buckets, mut halfway) = (buckets, None);
        let mut weight = buckets.next().map_or(0, |(_, first)| first.weight());
        for (start, summary) in buckets {
            (halfway, weight) = (Some(*start), weight + summary.weight());
            if weight >= room / 2 {
                break;
            }
        }
        Self { halfway }
    }
}

/// Adds a later span of the same device, which may begin in the last bucket of the one before.
fn append(device: &mut DeviceSeries, later: DeviceSeries) {
    if device.is_empty() {
        *device = later;
        return;
    }
    for (metric, buckets) in later {
        let series = device.entry(metric).or_default();
        for (start, summary) in buckets {
            match series.last_mut() {
                Some((last, earlier)) if *last == start => earlier.join(summary),
                _ => series.push((start, summary)),
            }
        }
    }
}

/// The memory that `series` takes, in plain buckets.
pub fn weight(series: &Series) -> usize {
    series.iter().map(|(_, summary)| summary.weight()).sum()
}

/// The buckets of several devices together.
#[derive(Default)]
pub struct Joined {
    /// For each metric, how many devices have it, and its buckets.
    series: BTreeMap<Arc<str>, (usize, BTreeMap<i64, Summary>)>,
    /// By their weight.
    pub buckets: usize,
}

impl Joined {
    /// Devices come in the order of their ids, which decides `first` and `last` at equal times.
    pub fn add(&mut self, device: DeviceSeries) {
        for (metric, series) in device {
            let (devices, buckets) = self.series.entry(metric).or_default();
            *devices += 1;
            for (start, summary) in series {
                let joined = buckets.entry(start).and_modify(|old| self.buckets -= old.weight());
                let joined = joined.or_default();
                joined.join(summary);
                self.buckets += joined.weight();
            }
        }
    }

    pub fn check(&self, room: usize) -> Result<(), TooLarge> {
        let buckets = self.series.values().flat_map(|(_, buckets)| buckets);
        if self.buckets > room { Err(TooLarge::among(buckets, room)) } else { Ok(()) }
    }

    /// Each metric, with how many devices have it.
    pub fn finish(self) -> Vec<(Arc<str>, usize, Series)> {
        let flatten = |(metric, (devices, buckets))| (metric, devices, Series::from_iter(buckets));
        self.series.into_iter().map(flatten).collect()
    }
}

/// Like [`Joined::finish`], for devices that are all at hand.
pub fn join(mut devices: Vec<DeviceSeries>) -> Vec<(Arc<str>, usize, Series)> {
    if devices.len() == 1 {
        return devices.remove(0).into_iter().map(|(metric, series)| (metric, 1, series)).collect();
    }
    let mut joined = Joined::default();
    devices.into_iter().for_each(|device| joined.add(device));
    joined.finish()
}
