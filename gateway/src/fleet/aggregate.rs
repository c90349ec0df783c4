//! Aggregating devices a batch at a time, and joining them into groups.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::aggregate::{Allowance, Number, Series, Summary, Tally};
use saltline_engine::{Engine, Error, Order, Scan};

use super::Buckets;
use crate::limits::BUCKETS_MAX;

const BATCH_DEVICES_MAX: usize = 32;
/// Scans of a store across the network mostly wait.
const REMOTE_SCANS_IN_FLIGHT: usize = 16;
static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

pub struct Aggregate {
    /// Empty means all.
    pub metrics: Vec<Arc<str>>,
    pub times: Range<i64>,
    pub buckets: Buckets,
    /// Only `increase` needs the values before the range.
    pub needs_increase: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum AggregateError {
    #[error(
        "one device or group has over {BUCKETS_MAX} buckets; \
         ask for longer buckets, a shorter range or fewer metrics"
    )]
    TooManyBuckets,
    #[error(transparent)]
    Engine(#[from] Error),
}

/// One device's buckets.
pub struct DeviceSeries {
    series: BTreeMap<Arc<str>, Series>,
    /// Each metric's last number before the range.
    before: BTreeMap<Arc<str>, Number>,
}

impl DeviceSeries {
    /// Each metric's buckets, with the steps between them counted in `increase`.
    pub fn finish(mut self) -> BTreeMap<Arc<str>, Series> {
        for (metric, series) in &mut self.series {
            let mut previous = self.before.get(metric).copied();
            for (_, summary) in series.iter_mut().filter(|(_, summary)| summary.count > 0) {
                if let Some(previous) = previous.replace(summary.last.value) {
                    summary.step_from(previous);
                }
            }
        }
        self.series
    }
}

/// Computes several devices at once, and fewer once they turn out too large for that.
pub struct Batches {
    engine: Arc<dyn Engine>,
    query: Arc<Aggregate>,
    size: usize,
}

impl Batches {
    pub fn new(engine: Arc<dyn Engine>, query: Arc<Aggregate>) -> Self {
        Self { engine, query, size: BATCH_DEVICES_MAX }
    }

    /// The series of the first few of `ids`.
    pub async fn next(
        &mut self,
        ids: impl Iterator<Item = Arc<str>>,
    ) -> Result<Vec<DeviceSeries>, AggregateError> {
        let mut ids: Vec<_> = ids.take(self.size).collect();
        let in_flight = if self.engine.is_shared() { REMOTE_SCANS_IN_FLIGHT } else { *CORES };
        loop {
            let allowance = Allowance::new(BUCKETS_MAX);
            let devices = stream::iter(ids.clone()).map(|id| self.device(id, allowance.clone()));
            match devices.buffered(in_flight).try_collect().await {
                Err(AggregateError::TooManyBuckets) if ids.len() > 1 => {
                    self.size = ids.len().div_ceil(8);
                    ids.truncate(self.size);
                }
                outcome => return outcome,
            }
        }
    }

    async fn device(
        &self,
        id: Arc<str>,
        allowance: Allowance,
    ) -> Result<DeviceSeries, AggregateError> {
        let Aggregate { metrics, times, buckets, needs_increase } = &*self.query;
        let scan = Scan {
            metrics: metrics.clone(),
            order: Order::Ascending,
            ..Scan::new(id.clone(), times.clone())
        };
        let buckets = buckets.clone();
        let tally = Tally::new(Arc::new(move |time| buckets.of(time)), allowance.clone());
        let series = self.engine.tally(scan, tally).await?.finish();
        if allowance.is_exceeded() {
            return Err(AggregateError::TooManyBuckets);
        }
        let counters = series
            .iter()
            .filter(|(_, series)| *needs_increase && series.iter().any(|(_, one)| one.count > 0));
        let metrics = counters.map(|(metric, _)| metric.clone()).collect();
        let before = self.newest_numbers(Scan { metrics, ..Scan::new(id, 0..times.start) }).await?;
        Ok(DeviceSeries { series, before })
    }

    /// The newest number of each of the scan's metrics.
    async fn newest_numbers(&self, mut scan: Scan) -> Result<BTreeMap<Arc<str>, Number>, Error> {
        const POINTS_MAX: usize = 4096;
        let (mut found, mut points) = (BTreeMap::new(), 1);
        while !scan.metrics.is_empty() && !scan.times.is_empty() {
            let mut chunks = self.engine.scan(Scan { limit: Some(points), ..scan.clone() });
            let Some(chunk) = chunks.try_next().await? else { break };
            for column in &chunk.columns {
                let newest = column.values.iter().rev().find_map(|cell| Number::of(&cell));
                found.extend(newest.map(|number| (column.name.clone(), number)));
            }
            scan.metrics.retain(|metric| !found.contains_key(metric));
            scan.times.end = chunk.times[0];
            points = POINTS_MAX.min(points * 8);
        }
        Ok(found)
    }
}

/// The buckets of several devices together.
#[derive(Default)]
pub struct Joined {
    /// For each metric, how many devices have it, and its buckets.
    series: BTreeMap<Arc<str>, (usize, BTreeMap<i64, Summary>)>,
    buckets: usize,
}

impl Joined {
    /// Devices come in the order of their ids, which decides `first` and `last` at equal times.
    pub fn add(&mut self, device: DeviceSeries) -> Result<(), AggregateError> {
        for (metric, series) in device.finish() {
            let (devices, buckets) = self.series.entry(metric).or_default();
            *devices += 1;
            self.buckets -= buckets.len();
            for (start, summary) in series {
                buckets.entry(start).or_default().join(summary);
            }
            self.buckets += buckets.len();
        }
        if self.buckets > BUCKETS_MAX { Err(AggregateError::TooManyBuckets) } else { Ok(()) }
    }

    /// Each metric, with how many devices have it and its buckets.
    pub fn finish(self) -> impl Iterator<Item = (Arc<str>, usize, Series)> {
        let flatten = |(metric, (devices, buckets))| (metric, devices, Series::from_iter(buckets));
        self.series.into_iter().map(flatten)
    }
}
