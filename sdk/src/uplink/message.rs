//! Cutting the spool into messages: a batch as it was spooled, part of a large one, or many small ones.

use std::ops::Range;

use crate::spool::{Record, Spool};
use crate::wire::{self, Batch, BatchBuilder, Timing};
use crate::{BootId, Error};

/// When a batch is full.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BatchLimits {
    pub(crate) points: usize,
    /// Before compression.
    pub(crate) bytes: usize,
}

impl BatchLimits {
    #[inline]
    pub(crate) fn is_full(self, batch: &BatchBuilder) -> bool {
        batch.len() >= self.points || batch.size() >= self.bytes
    }

    fn is_worth_merging(self, record: &Record) -> bool {
        record.points as usize * 2 <= self.points
            && wire::body_bytes(&record.compressed) < Some(self.bytes / 4)
    }
}

/// The points of one publish.
#[derive(Debug)]
pub(super) struct Message {
    pub(super) record: Record,
    pub(super) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Source {
    Queue,
    /// The file of refused points that starts with these.
    Refused(u64),
    /// It has no points, and asks for the time at this uptime.
    TimeRequest(i64),
}

impl Message {
    pub(super) fn bytes(&self) -> usize {
        self.record.bytes()
    }

    pub(super) fn time_request(boot: BootId, uptime: i64) -> Self {
        let empty = BatchBuilder::with_timing(Timing { backfill: false, boot: Some(boot) });
        Self { record: Record::new(0, &empty), source: Source::TimeRequest(uptime) }
    }

    /// The queue's points from `from` on, the first of which is in `record`. The message is larger
    /// than `bytes_max` only if that one point is.
    pub(super) fn from_queue(
        spool: &mut Spool,
        running: BootId,
        record: Record,
        from: u64,
        limits: BatchLimits,
        bytes_max: usize,
    ) -> Result<Self, Error> {
        let merges = record.end() < spool.end() && limits.is_worth_merging(&record);
        if !merges && record.first == from && record.bytes() <= bytes_max {
            return Ok(Self { record, source: Source::Queue });
        }
        let (batch, skipped) = (record.batch()?, (from - record.first) as usize);
        let record = fit(from, bytes_max, |points_max| {
            let mut builder = BatchBuilder::with_timing(batch.timing());
            copy(&batch, skipped..skipped + points_max, &mut builder);
            while merges && !limits.is_full(&builder) && builder.len() < points_max {
                let end = from + builder.len() as u64;
                let follows = |next: &Record| next.first == end && limits.is_worth_merging(next);
                let Some(next) = spool.read_placed(end, running)?.filter(follows) else { break };
                let next = next.batch()?;
                if next.timing() != batch.timing()
                    || builder.len() + next.len() > points_max.min(limits.points)
                {
                    break;
                }
                copy(&next, 0..next.len(), &mut builder);
            }
            Ok(builder)
        })?;
        Ok(Self { record, source: Source::Queue })
    }

    /// The first points of a file of refused ones, which holds `batch`.
    pub(super) fn from_refused(file: u64, batch: &Batch, bytes_max: usize) -> Result<Self, Error> {
        let record = fit(0, bytes_max, |points_max| {
            let mut builder = BatchBuilder::with_timing(batch.timing());
            copy(batch, 0..points_max, &mut builder);
            Ok(builder)
        })?;
        Ok(Self { record, source: Source::Refused(file) })
    }
}

/// Asks `fill` for ever fewer points, until they fit or only one is left.
fn fit(
    first: u64,
    bytes_max: usize,
    mut fill: impl FnMut(usize) -> Result<BatchBuilder, Error>,
) -> Result<Record, Error> {
    let mut points_max = wire::POINTS_MAX;
    loop {
        let record = Record::new(first, &fill(points_max)?);
        let bytes = record.bytes();
        if bytes <= bytes_max || record.points <= 1 {
            return Ok(record);
        }
        let share = bytes_max as f64 / bytes as f64;
        points_max = ((f64::from(record.points) * share * 0.9) as usize).max(1);
    }
}

fn copy(batch: &Batch, wanted: Range<usize>, builder: &mut BatchBuilder) {
    let mut places = 0..;
    batch.for_each_point(|point| {
        if places.next().is_some_and(|place| wanted.contains(&place)) {
            builder.push(point.device, point.time, &batch.shapes()[point.shape], point.values);
        }
    });
}
