//! Reading around a range, for the values that hold into it and those that end them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use itertools::Itertools;
use saltline_engine::aggregate::{Aggregator, Hold, StandIn};
use saltline_engine::{Chunk, Error, Latest, Order, Partial, Points, Scan};

const METRICS_PER_SCAN: usize = 256;
/// The points that are read at once in the search for a silence.
const STRIDE_POINTS: usize = 1024;

/// Every read has a limit, so it fails on a loss only if it gets that far.
pub struct Around<'a> {
    pub points: &'a dyn Points,
    /// The device, its range and its metrics, which are sorted.
    pub scan: &'a Scan,
    pub hold: &'a Hold,
}

impl Around<'_> {
    /// Gives `sums` each metric's last value before the range.
    pub async fn carry_in(&self, sums: &mut Aggregator) -> Result<(), Error> {
        let Range { start, end } = self.scan.times;
        if start >= end || sums.is_over_budget() {
            return Ok(());
        }
        let recent = start.saturating_sub(self.hold.length).max(0)..start;
        let last = self.read(&[], recent, Order::Descending, 1).await?;
        let heard = last.as_ref().and_then(|chunk| chunk.times.last().copied());
        // A step is one whether or not the value before it has lapsed.
        if heard.is_none() && !self.hold.counts_steps {
            return Ok(());
        }
        let values = self.nearest(&self.scan.metrics, Order::Descending, last).await?;
        let since = match heard.zip(values.iter().map(|value| value.time).min()) {
            Some((heard, oldest)) => self.reach(heard, oldest).await?,
            None => i64::MAX,
        };
        sums.hear(heard.as_slice());
        values.iter().for_each(|value| sums.carry_in(value, value.time >= since));
        Ok(())
    }

    /// Gives `sums`, which has had the range, the values after it to which lines lead.
    pub async fn carry_out(&self, sums: &mut Aggregator) -> Result<(), Error> {
        let is_wanted = self.hold.stand_in == Some(StandIn::Linear) && !sums.is_over_budget();
        let Some((heard, names)) = sums.holding().filter(|one| is_wanted && !one.1.is_empty())
        else {
            return Ok(());
        };
        let values = self.nearest(&names, Order::Ascending, None).await?;
        if let Some(newest) = values.iter().map(|value| value.time).max() {
            let until = self.reach(heard, newest).await?;
            values.iter().filter(|value| value.time <= until).for_each(|one| sums.follow_with(one));
        }
        Ok(())
    }

    /// The first value of each of `names`, or of all metrics, from one end of the range outward.
    /// `known` is the first chunk in that direction.
    async fn nearest(
        &self,
        names: &[Arc<str>],
        order: Order,
        known: Option<Chunk>,
    ) -> Result<Vec<Latest>, Error> {
        let is_wanted = |name: &Arc<str>| names.is_empty() || names.binary_search(name).is_ok();
        let known = known.into_iter().flat_map(|chunk| outermost(&chunk, order));
        let mut found = BTreeMap::from_iter(known.filter(|(name, _)| is_wanted(name)));
        let Range { start, end } = self.scan.times;
        let (outside, edge) =
            if order == Order::Ascending { (end..i64::MAX, end) } else { (0..start, start) };
        if outside.is_empty() || !names.is_empty() && found.len() == names.len() {
            return Ok(found.into_values().collect());
        }

        // The latest values spare the search for a metric that is seldom sent, or not at all.
        let (device, losses) = (vec![self.scan.device.clone()], Partial::default());
        let latest = self.points.latest_with(device.clone(), Some(losses.clone())).await?.concat();
        let mut missing = Vec::new();
        if losses.gaps().is_empty() {
            for value in latest.into_iter().filter(|value| is_wanted(&value.metric)) {
                if value.time >= edge {
                    missing.push(value.metric);
                } else if order == Order::Descending {
                    found.insert(value.metric.clone(), value);
                }
            }
        } else {
            missing = self.points.metric_names(device).await?.concat();
        }
        missing.retain(|name| is_wanted(name) && !found.contains_key(name));

        for some in missing.chunks(METRICS_PER_SCAN) {
            let (mut some, mut times) = (some.to_vec(), outside.clone());
            while !some.is_empty()
                && let Some(chunk) = self.read(&some, times.clone(), order, 1).await?
            {
                found.extend(outermost(&chunk, order));
                some.retain(|name| chunk.column(name).is_none());
                match order {
                    Order::Ascending => times.start = chunk.times[chunk.len() - 1] + 1,
                    Order::Descending => times.end = chunk.times[0],
                }
            }
        }
        Ok(found.into_values().collect())
    }

    /// How far the device's points lead, from the one at `at` to the one at `goal`, without a lapse.
    async fn reach(&self, mut at: i64, goal: i64) -> Result<i64, Error> {
        let (hold, is_forward) = (self.hold.length, goal > at);
        let (toward, back) = match is_forward {
            true => (Order::Ascending, Order::Descending),
            false => (Order::Descending, Order::Ascending),
        };
        let after = |at: i64, length: i64| {
            if is_forward { at + 1..at + length + 1 } else { at - length..at }
        };
        // Leaps by a whole hold are quick where that is long, and strides where it is short.
        for is_leap in [true, false].into_iter().cycle() {
            let left = (goal - at).abs();
            if left <= hold {
                break;
            } else if is_leap {
                let Some(chunk) = self.read(&[], after(at, hold), back, 1).await? else {
                    return Ok(at);
                };
                at = chunk.times[if is_forward { chunk.len() - 1 } else { 0 }];
                continue;
            }
            let chunk = self.read(&[], after(at, left), toward, STRIDE_POINTS).await?;
            let Some(Chunk { mut times, .. }) = chunk else { return Ok(at) };
            if !is_forward {
                times.reverse();
            }
            for (time, next) in [at].into_iter().chain(times).tuple_windows() {
                if (next - time).abs() > hold {
                    return Ok(time);
                }
                at = next;
            }
        }
        Ok(goal)
    }

    /// The first chunk.
    async fn read(
        &self,
        metrics: &[Arc<str>],
        times: Range<i64>,
        order: Order,
        limit: usize,
    ) -> Result<Option<Chunk>, Error> {
        if times.is_empty() {
            return Ok(None);
        }
        let (device, partial) = (self.scan.device.clone(), self.scan.partial.clone());
        let (metrics, limit) = (metrics.into(), Some(limit));
        self.points.scan(Scan { device, times, metrics, order, limit, partial }).try_next().await
    }
}

/// When a value that held at the start of `scan.times` lapsed, if that was before their end.
pub async fn lapse(points: &dyn Points, scan: &Scan, length: i64) -> Result<Option<i64>, Error> {
    let Range { start, end } = scan.times;
    if end - start <= length {
        return Ok(None);
    }
    let hold = Hold { length, now: end, counts_steps: false, test: None, stand_in: None };
    let heard = Around { points, scan, hold: &hold }.reach(start, end).await?;
    Ok((heard < end).then(|| heard + length))
}

/// The value of each metric that a scan in `order` meets first.
fn outermost(chunk: &Chunk, order: Order) -> Vec<(Arc<str>, Latest)> {
    let values = chunk.columns.iter().filter_map(|column| {
        let mut all = column.iter();
        let (row, value) = if order == Order::Ascending { all.next() } else { all.next_back() }?;
        let (metric, time) = (column.name.clone(), chunk.times[row]);
        Some((metric.clone(), Latest { metric, time, value: value.owned() }))
    });
    values.collect()
}
