//! One pass of a repair, dry or real.

use std::ops::Range;
use std::time::Instant;

use futures_util::TryStreamExt;
use saltline_engine::{Cell, Error, Order, Scan};
use tokio::sync::RwLockWriteGuard;
use tokio_util::sync::CancellationToken;

use super::report::{Change, Example, Report};
use super::request::Conflicts;
use crate::base::time;
use crate::ingest::step::Turn;
use crate::ingest::{EditError, Ingest};

pub struct Work<'a> {
    pub ingest: &'a Ingest,
    pub is_dry: bool,
    pub conflicts: Conflicts,
    /// It is heeded between steps.
    pub stop: &'a CancellationToken,
    pub report: Report,
}

/// Other writes wait while it lasts.
pub struct Pause<'a> {
    guard: Option<RwLockWriteGuard<'a, ()>>,
    began: Instant,
}

impl<'a> Work<'a> {
    /// A dry run has none.
    pub async fn turn(&self) -> Result<Option<Turn<'a>>, Error> {
        self.check_stop()?;
        tokio::task::yield_now().await;
        if self.is_dry { Ok(None) } else { self.ingest.turn().await.map(Some) }
    }

    pub fn check_stop(&self) -> Result<(), Error> {
        match self.stop.is_cancelled() {
            true => Err(Error::Unavailable(
                "the repair was stopped; run it again to do the rest".into(),
            )),
            false => Ok(()),
        }
    }

    /// The part of `times` in which the device has points by now, so that a live one is not chased.
    pub async fn stored_part(&self, device: &str, times: &Range<i64>) -> Result<Range<i64>, Error> {
        let newest =
            self.ingest.engine.latest_times(device).await?.into_iter().map(|(_, time)| time).max();
        Ok(times.start..times.end.min(newest.map_or(0, |time| time + 1)))
    }

    /// The time of the metric's first value within `times`.
    pub async fn find(
        &self,
        device: &str,
        metric: &str,
        times: &Range<i64>,
    ) -> Result<Option<i64>, Error> {
        let (metrics, order, limit) = (vec![metric.into()], Order::Ascending, Some(1));
        let mut chunks = self.ingest.engine.scan(Scan {
            metrics,
            order,
            limit,
            ..Scan::new(device, times.clone())
        });
        Ok(chunks.try_next().await?.and_then(|chunk| chunk.times.first().copied()))
    }

    /// Whether a new value takes the place of the different one that is stored.
    pub fn overwrites(&mut self, change: Change<'_>) -> Result<bool, EditError> {
        self.report.add_conflict(change);
        match self.conflicts {
            Conflicts::Refuse if !self.is_dry => {
                Err(refusal(&self.report, "so the repair has stopped"))
            }
            choice => Ok(choice == Conflicts::Overwrite),
        }
    }
}

impl<'a> Pause<'a> {
    pub async fn begin(turn: Option<&Turn<'a>>) -> Result<Self, Error> {
        let guard = match turn {
            Some(turn) => Some(turn.pause_writes().await?),
            None => None,
        };
        Ok(Self { guard, began: Instant::now() })
    }

    /// Leaves the other writes as much time as they have waited.
    pub async fn end(self) {
        if self.guard.map(drop).is_some() {
            tokio::time::sleep(self.began.elapsed()).await;
        }
    }
}

pub fn refusal(report: &Report, outcome: &str) -> EditError {
    let text = |cell: &Option<Cell>| {
        let mut json = Vec::new();
        cell.iter().for_each(|cell| cell.borrowed().write_json(&mut json));
        if cell.is_some() { String::from_utf8_lossy(&json).into() } else { "nothing".to_owned() }
    };
    let first =
        report.conflict_examples.first().map(|Example { device, time, metric, before, after }| {
            format!(
                ": {device:?} has {} as {metric:?} at {}, and would get {}",
                text(before),
                time::rfc3339(*time),
                text(after)
            )
        });
    EditError::Conflict(format!(
        "{} values differ from those that are stored, {outcome}{}; choose with --conflicts keep or --conflicts overwrite",
        report.conflicts,
        first.unwrap_or_default()
    ))
}
