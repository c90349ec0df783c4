//! Reading a device's stored values into a [`Judge`].

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use futures_util::TryStreamExt;
use saltline_engine::{Cell, Error, Order, Partial, Points, Scan};

use super::judge::Judge;
use super::rule::Threshold;
use crate::query::aggregate::lapse;
use crate::store::alerts::Ending;

/// The search for a span's start ends after so many values, once it is far enough back to fire.
const VALUES_BACK_MAX: usize = 100_000;

pub struct Values<'a> {
    pub points: &'a dyn Points,
    pub device: Arc<str>,
    /// With it, what damage has left is read.
    pub partial: Option<Partial>,
}

impl Values<'_> {
    pub fn scan(&self, metric: Option<&Arc<str>>, times: Range<i64>, order: Order) -> Scan {
        let (metrics, partial) = (Vec::from_iter(metric.cloned()), self.partial.clone());
        Scan { device: self.device.clone(), times, metrics, order, limit: None, partial }
    }

    /// The last value before `time`, of `metric` or of any.
    pub async fn last_before(
        &self,
        metric: Option<&Arc<str>>,
        time: i64,
    ) -> Result<Option<(i64, Cell)>, Error> {
        let scan = Scan { limit: Some(1), ..self.scan(metric, 0..time, Order::Descending) };
        let Some(chunk) = self.points.scan(scan).try_next().await? else { return Ok(None) };
        let last = chunk.columns.iter().filter_map(|column| column.iter().next_back());
        Ok(last.max_by_key(|(row, _)| *row).map(|(row, value)| (chunk.times[row], value.owned())))
    }

    /// The first of the values that pass the condition without a break just before `time`, or else `time`.
    pub async fn span_start(&self, threshold: &Threshold, time: i64) -> Result<i64, Error> {
        let Threshold { metric, when, lasting, .. } = threshold;
        let last = self.last_before(Some(metric), time).await?;
        let Some((last, _)) = last.filter(|(_, value)| when.passes(value.borrowed())) else {
            return Ok(time);
        };
        let mut chunks = self.points.scan(self.scan(Some(metric), 0..last, Order::Descending));
        let (mut start, mut count) = (last, 0);
        while let Some(chunk) = chunks.try_next().await? {
            for (row, value) in chunk.columns.iter().flat_map(|column| column.iter().rev()) {
                if !when.passes(value) || count >= VALUES_BACK_MAX && last - start >= *lasting {
                    return Ok(start);
                }
                (start, count) = (chunk.times[row], count + 1);
            }
            tokio::task::yield_now().await;
        }
        Ok(start)
    }

    /// Reads the values in `times`, and calls `after_each`. Returns whether that has stopped it.
    /// Of later values it notes the first.
    pub async fn read_into(
        &self,
        judge: &mut Judge<'_>,
        times: Range<i64>,
        mut after_each: impl FnMut(&mut Judge<'_>) -> ControlFlow<()> + Send,
    ) -> Result<bool, Error> {
        let Threshold { metric, hold, .. } = judge.threshold;
        let mut chunks =
            self.points.scan(self.scan(Some(metric), times.start..i64::MAX, Order::Ascending));
        while let Some(chunk) = chunks.try_next().await? {
            let Some(column) = chunk.column(metric) else { continue };
            for (row, value) in column.iter() {
                let time = chunk.times[row];
                if time >= times.end {
                    judge.ahead = Some(time);
                    return Ok(false);
                }
                if judge.open.is_some() && time - judge.last > *hold {
                    self.hold_until(judge, time).await?;
                }
                judge.read(time, value);
                if after_each(judge).is_break() {
                    return Ok(true);
                }
            }
            tokio::task::yield_now().await;
        }
        Ok(false)
    }

    /// Has the last value hold until `time`, unless it lapses first.
    pub async fn hold_until(&self, judge: &mut Judge<'_>, time: i64) -> Result<(), Error> {
        if judge.open.is_some() {
            let scan = self.scan(None, judge.last..time, Order::Ascending);
            match lapse(self.points, &scan, judge.threshold.hold).await? {
                Some(time) => judge.end(time, Ending::Lapsed),
                None => judge.hold_until(time),
            }
        }
        Ok(())
    }
}
