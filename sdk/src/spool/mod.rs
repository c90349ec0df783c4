//! Where points wait until the gateway has stored them.
//!
//! Points are numbered in the order of writing. The queue holds them in that order and is freed from
//! its oldest end only. Points that the gateway refuses for now move from there to a store of their own.

mod disk;
mod last_client;
mod point_set;
mod queue;
mod record;
mod refused;
#[cfg(test)]
mod released;
mod segment;
#[cfg(test)]
mod tests;
mod timeline;

use std::path::Path;

use saltline_log::{FolderLock, Syncer};

use crate::wire::{BatchBuilder, Timing};
use crate::{BootId, Error, Recovery, Timestamp};
use disk::DiskQueue;
use last_client::LastClient;
pub(crate) use point_set::PointSet;
use queue::{MemoryQueue, Queue};
pub(crate) use record::Record;
use refused::RefusedStore;
use timeline::Timeline;

pub(crate) struct Spool {
    queue: Box<dyn Queue>,
    pub(crate) refused: RefusedStore,
    pub(crate) timeline: Timeline,
    pub(crate) last_client: LastClient,
    /// That of the last record that has any.
    pub(crate) latest_uptime: Option<(BootId, i64)>,
    head: u64,
    end: u64,
    _lock: Option<FolderLock>,
}

impl Spool {
    pub(crate) fn open(
        folder: &Path,
        bytes_max: u64,
        syncer: Syncer,
    ) -> Result<(Self, Recovery), Error> {
        let lock = FolderLock::acquire(folder)?;
        let mut recovery = Recovery::default();
        let refused = RefusedStore::open(folder, &mut recovery)?;
        let segment_bytes = (bytes_max / 16).min(1 << 20);
        let (queue, points) = DiskQueue::open(folder, segment_bytes, syncer, &mut recovery)?;
        let (head, end) = (points.start, points.end);
        let spool = Self {
            timeline: Timeline::open(folder, &mut recovery)?,
            last_client: LastClient::open(folder)?,
            latest_uptime: queue.found_uptime,
            queue: Box::new(queue),
            refused,
            head,
            end,
            _lock: Some(lock),
        };
        Ok((spool, recovery))
    }

    pub(crate) fn in_memory() -> Self {
        let queue = Box::new(MemoryQueue::default());
        let (refused, timeline, last_client) = Default::default();
        Self {
            queue,
            refused,
            timeline,
            last_client,
            latest_uptime: None,
            head: 0,
            end: 0,
            _lock: None,
        }
    }

    /// The number of the oldest point in the queue.
    pub(crate) fn head(&self) -> u64 {
        self.head
    }

    /// The number that the next point gets.
    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.queue.bytes() + self.refused.bytes()
    }

    /// Moves `records` to the queue and syncs them. After an error, those that are not safe remain.
    pub(crate) fn append(&mut self, records: &mut Vec<Record>) -> Result<(), Error> {
        if records.iter().any(|record| record.uptime.is_some()) {
            self.timeline.reserve()?;
        }
        while !records.is_empty() {
            let kept = self.queue.append(records)?;
            let latest = records[..kept].iter().rev().find_map(|record| record.uptime);
            self.latest_uptime = latest.or(self.latest_uptime);
            self.end = records.drain(..kept).next_back().map_or(self.end, |last| last.end());
        }
        Ok(())
    }

    /// The first intact record that holds `point` or a later one.
    pub(crate) fn read(&mut self, point: u64) -> Result<Option<Record>, Error> {
        if point < self.end { self.queue.read(point) } else { Ok(None) }
    }

    /// Like [`read`](Self::read), with real times in place of its uptimes. They stay if their boot never learned the
    /// time, or is the `running` one and has yet to.
    pub(crate) fn read_placed(
        &mut self,
        point: u64,
        running: BootId,
    ) -> Result<Option<Record>, Error> {
        let Some(record) = self.read(point)? else { return Ok(None) };
        let is_ready =
            |&(boot, latest): &(_, _)| boot != running || self.timeline.covers(boot, latest);
        let Some(place) =
            record.uptime.filter(is_ready).and_then(|(boot, _)| self.timeline.of(boot))
        else {
            return Ok(Some(record));
        };
        let batch = record.batch()?;
        let mut placed = BatchBuilder::with_timing(Timing { boot: None, ..batch.timing() });
        batch.for_each_point(|point| {
            let time = point.time.as_uptime().map_or(point.time, &place);
            placed.push(point.device, time, &batch.shapes()[point.shape], point.values);
        });
        Ok(Some(Record::new(record.first, &placed)))
    }

    /// Notes, durably, that it was `time` at this uptime.
    pub(crate) fn learn_time(
        &mut self,
        boot: BootId,
        uptime: i64,
        time: Timestamp,
    ) -> Result<(), Error> {
        let oldest = self.queue.start().unwrap_or(self.head);
        self.timeline.add(boot, uptime, time, oldest..self.end)
    }

    pub(crate) fn free_to(&mut self, point: u64) {
        self.head = point;
        self.queue.free_to(point);
    }

    /// Drops some of the oldest points, and returns how many.
    pub(crate) fn drop_oldest(&mut self) -> Result<u64, Error> {
        // Refused points go first: they are older, and the queue may hold their corrections.
        if let Some(file) = self.refused.file_from(0) {
            return self.refused.remove(file);
        }
        let head = self.head;
        self.free_to(self.queue.oldest_end().unwrap_or(head).max(head));
        Ok(self.head - head)
    }
}
