//! The spool's queue, and the one of a client that has no spool folder.

use std::collections::VecDeque;

use super::Record;
use crate::Error;

/// Batches in the order of writing.
pub(super) trait Queue: Send {
    /// Keeps the first of `records`, and maybe more, durably. Returns how many.
    fn append(&mut self, records: &[Record]) -> Result<usize, Error>;
    /// The first intact record that holds `point` or a later one.
    fn read(&mut self, point: u64) -> Result<Option<Record>, Error>;
    /// Forgets the points before `point`.
    fn free_to(&mut self, point: u64);
    /// The first point that it still has, freed or not.
    fn start(&self) -> Option<u64>;
    /// The least that `free_to` must be given to release any bytes.
    fn oldest_end(&self) -> Option<u64>;
    fn bytes(&self) -> u64;
}

#[derive(Default)]
pub(super) struct MemoryQueue {
    records: VecDeque<Record>,
    bytes: u64,
}

impl Queue for MemoryQueue {
    fn append(&mut self, records: &[Record]) -> Result<usize, Error> {
        self.bytes += records.iter().map(bytes_of).sum::<u64>();
        self.records.extend(records.iter().cloned());
        Ok(records.len())
    }

    fn read(&mut self, point: u64) -> Result<Option<Record>, Error> {
        Ok(self.records.get(self.records.partition_point(|record| record.end() <= point)).cloned())
    }

    fn free_to(&mut self, point: u64) {
        while let Some(record) = self.records.pop_front_if(|record| record.end() <= point) {
            self.bytes -= bytes_of(&record);
        }
    }

    fn start(&self) -> Option<u64> {
        self.records.front().map(|record| record.first)
    }

    fn oldest_end(&self) -> Option<u64> {
        self.records.front().map(Record::end)
    }

    fn bytes(&self) -> u64 {
        self.bytes
    }
}

fn bytes_of(record: &Record) -> u64 {
    (size_of::<Record>() + record.compressed.len()) as u64
}
