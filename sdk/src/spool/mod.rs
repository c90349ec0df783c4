//! Where points wait until the gateway has stored them.
//!
//! Points are numbered in the order of writing. The queue holds them in that order and is freed from
//! its oldest end only. Points that the gateway refuses for now move from there to a store of their own.

mod disk;
mod point_set;
mod queue;
mod record;
mod refused;
#[cfg(test)]
mod released;
mod segment;
#[cfg(test)]
mod tests;

use std::path::Path;

use saltline_log::{FolderLock, Syncer};

use crate::{Error, Recovery};
use disk::DiskQueue;
pub(crate) use point_set::{OwnedPoint, PointSet};
use queue::{MemoryQueue, Queue};
pub(crate) use record::Record;
use refused::RefusedStore;

pub(crate) struct Spool {
    queue: Box<dyn Queue>,
    pub(crate) refused: RefusedStore,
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
        Ok((Self { queue: Box::new(queue), refused, head, end, _lock: Some(lock) }, recovery))
    }

    pub(crate) fn in_memory() -> Self {
        let queue = Box::new(MemoryQueue::default());
        Self { queue, refused: RefusedStore::default(), head: 0, end: 0, _lock: None }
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
        while !records.is_empty() {
            let kept = self.queue.append(records)?;
            self.end = records.drain(..kept).next_back().map_or(self.end, |last| last.end());
        }
        Ok(())
    }

    /// The first intact record that holds `point` or a later one.
    pub(crate) fn read(&mut self, point: u64) -> Result<Option<Record>, Error> {
        if point < self.end { self.queue.read(point) } else { Ok(None) }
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
