//! The engine's settings.

use std::time::Duration;

use saltline_log::Syncer;

#[derive(Clone, Debug)]
pub struct Options {
    /// Bytes of recent points at which a checkpoint starts, unless the fleet is large. Twice this can be in memory.
    pub memtable_bytes: usize,
    /// The size at which a segment is closed, unless the store is over a thousand times that.
    pub segment_bytes: u64,
    /// Below this much free disk, only upkeep is written. By default 1 GiB or a tenth of the disk, whichever is less.
    pub min_free_bytes: Option<u64>,
    /// Catalog keys that start with one of these are bulk data: large, short-lived, and stored apart from the
    /// rest. None may start with another. A folder must be given all that it was ever opened with.
    pub bulk_prefixes: &'static [&'static str],
    /// How much bulk data the caller means to keep. The log holds only a small share of that besides.
    pub bulk_bytes: u64,
    /// Deletes start a checkpoint, and with it a purge, but no sooner than this after the last one.
    pub purge_pause: Duration,
    /// The least rest before each pass of the scrub, and between retries of a read that the disk has failed.
    pub scrub_pause: Duration,
    /// For the log.
    pub syncer: Syncer,
    pub segment_syncer: Syncer,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            memtable_bytes: 64 << 20,
            segment_bytes: 1 << 20,
            min_free_bytes: None,
            bulk_prefixes: &[],
            bulk_bytes: u64::MAX,
            purge_pause: Duration::from_secs(5),
            scrub_pause: Duration::from_secs(30),
            syncer: Syncer::default(),
            segment_syncer: Syncer::default(),
        }
    }
}
