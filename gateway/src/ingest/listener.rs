//! Those who are told of each write once it is stored.

use std::time::Duration;

use saltline_engine::{Batch, CatalogChange, Write};

use crate::base::metrics::{Metrics, Source};
use crate::store::tags::StagedTags;

/// A write that every query now sees, and that is about to be acknowledged.
pub struct Stored<'a> {
    pub points: &'a Batch,
    pub source: Source,
    /// From being queued until it was synced.
    pub sync_time: Duration,
}

/// It is called on the engine's writer, in the order of the writes, so it must be quick and never wait.
pub trait WriteListener: Send + Sync {
    fn stored(&self, write: &Stored<'_>);

    fn failed(&self) {}

    /// Catalog entries to store with a write of new points or tags. No read sees them before it sees the write.
    ///
    /// The sender's task calls it, before the engine has the write.
    fn submitting(&self, _write: &Write, _tags: &StagedTags) -> Vec<CatalogChange> {
        Vec::new()
    }

    /// Catalog entries to store once an admin has deleted or replayed points of these devices.
    fn after_edit(&self, _devices: &[&str]) -> Vec<CatalogChange> {
        Vec::new()
    }

    /// The device's tags may have changed.
    fn tagged(&self, _device: &str) {}

    /// Some or all of the device's points may be gone.
    fn deleted(&self, _device: &str) {}
}

impl WriteListener for Metrics {
    fn stored(&self, write: &Stored<'_>) {
        self.count_stored(write.source, write.points.len(), write.sync_time);
    }

    fn failed(&self) {
        self.failed_writes.inc();
    }
}
