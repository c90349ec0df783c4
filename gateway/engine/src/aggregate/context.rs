//! Completes `increase` with the readings on either side of a range.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;

use super::counter::{CONTEXT, Counter, Increase};
use super::holder::Track;
use super::number::{Number, Sample};
use super::summary::{Series, increase_at};
use crate::model::{ChunkStream, Error, Order, Scan};

/// Bounds the readings that are held at once.
const METRICS_PER_SCAN: usize = 256;
const POINTS_PER_SCAN_MAX: usize = 4096;

type OpenScan<'a> = dyn Fn(Scan) -> ChunkStream + Sync + 'a;
type Readings = BTreeMap<Arc<str>, Vec<Sample>>;

/// A metric whose counter has seen the numbers of the range, and no others.
struct Metric<'a> {
    name: Arc<str>,
    series: &'a mut Series,
    first: Sample,
    /// From its first number to its last.
    times: Range<i64>,
}

pub(super) async fn complete(
    open: &OpenScan<'_>,
    scan: &Scan,
    tracks: &mut BTreeMap<Arc<str>, Track>,
    mut counters: BTreeMap<Arc<str>, Counter>,
) -> Result<(), Error> {
    let read =
        |metrics, times, order| numbers(open, Scan { metrics, times, order, ..scan.clone() });
    let Range { start, end } = scan.times;
    let mut metrics = Vec::from_iter(tracks.iter_mut().filter_map(Metric::new));
    for metrics in metrics.chunks_mut(METRICS_PER_SCAN) {
        let names = || metrics.iter().map(|metric| metric.name.clone());
        let undecided =
            names().filter(|name| counters.get(name).is_some_and(Counter::is_undecided));
        let (undecided, all) = (undecided.collect(), names().collect());
        let mut after = read(undecided, end..i64::MAX, Order::Ascending).await?;
        let mut before = read(all, 0..start, Order::Descending).await?;

        let mut in_doubt = Vec::new();
        for metric in metrics {
            let counter = counters.remove(&metric.name).unwrap_or_default();
            metric.add(counter, &after.remove(&metric.name).unwrap_or_default());

            let mut counter = Counter::default();
            let earlier = before.remove(&metric.name).unwrap_or_default();
            earlier.into_iter().rev().for_each(|sample| counter.push(sample, &mut |_, _| ()));
            if counter.accepts(metric.first.value) {
                metric.add(counter, &[metric.first]);
            } else {
                in_doubt.push((metric, counter));
            }
        }

        // The range may begin within a drop-out, so its first readings are counted again.
        let names = in_doubt.iter().map(|(metric, _)| metric.name.clone()).collect();
        let mut first = read(names, start..i64::MAX, Order::Ascending).await?;
        for (metric, counter) in in_doubt {
            let readings = first.remove(&metric.name).unwrap_or_default();
            metric.add(counter, &readings);
            metric.remove(&readings);
        }
    }
    Ok(())
}

impl<'a> Metric<'a> {
    fn new((name, Track { series, .. }): (&Arc<str>, &'a mut Track)) -> Option<Self> {
        let mut filled = series.iter().map(|(_, one)| one).filter(|one| one.count > 0);
        let (first, last) = (filled.clone().next()?.first, filled.next_back()?.last);
        Some(Self { name: name.clone(), series, first, times: first.time..last.time + 1 })
    }

    /// Adds the steps that `counter` finds by the end of `readings`.
    fn add(&mut self, counter: Counter, readings: &[Sample]) {
        self.follow(counter, readings, Increase::add_step);
    }

    /// Takes back the steps that were found in `readings` without knowing what came before.
    fn remove(&mut self, readings: &[Sample]) {
        self.follow(Counter::default(), readings, Increase::remove_step);
    }

    fn follow(
        &mut self,
        mut counter: Counter,
        readings: &[Sample],
        change: fn(&mut Increase, Number, Number),
    ) {
        let mut step = |from, to: Sample| {
            if self.times.contains(&to.time) {
                change(increase_at(self.series, to.time), from, to.value);
            }
        };
        readings.iter().for_each(|&sample| counter.push(sample, &mut step));
        counter.finish(&mut step);
    }
}

/// The first [`CONTEXT`] numbers of each of the scan's metrics, in its order.
async fn numbers(open: &OpenScan<'_>, mut scan: Scan) -> Result<Readings, Error> {
    let (mut found, mut points) = (Readings::new(), CONTEXT);
    let is_ascending = scan.order == Order::Ascending;
    while !scan.metrics.is_empty() && !scan.times.is_empty() {
        let mut chunks = open(Scan { limit: Some(points), ..scan.clone() });
        let Some(chunk) = chunks.try_next().await? else { break };
        for column in &chunk.columns {
            let samples = column.iter().filter_map(|(row, cell)| {
                Some(Sample { time: chunk.times[row], value: Number::of(&cell)? })
            });
            let readings = found.entry(column.name.clone()).or_default();
            let room = CONTEXT - readings.len();
            if is_ascending {
                readings.extend(samples.take(room));
            } else {
                readings.extend(samples.rev().take(room));
            }
        }
        scan.metrics.retain(|name| found.get(name).is_none_or(|some| some.len() < CONTEXT));
        if is_ascending {
            scan.times.start = chunk.times[chunk.len() - 1] + 1;
        } else {
            scan.times.end = chunk.times[0];
        }
        points = POINTS_PER_SCAN_MAX.min(points * 8);
    }
    Ok(found)
}
