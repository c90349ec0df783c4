//! Stopping before the disk is full, so that queries, checkpoints and deletes still have room.

use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;

use crate::Error;

/// Without a setting, this or a tenth of the disk, whichever is less.
const DEFAULT_MIN_FREE_BYTES: u64 = 1 << 30;
const MEASURE_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Space {
    measured_at: Option<Instant>,
    free: u64,
    min_free: u64,
}

impl Space {
    /// Fails if writing `bytes` would leave less than the minimum free. Otherwise counts them as written.
    pub(super) fn claim(
        &mut self,
        root: &Path,
        min_free: Option<u64>,
        bytes: u64,
    ) -> Result<(), Error> {
        let was_low = self.free < self.min_free;
        if self.measured_at.is_none_or(|at| at.elapsed() > MEASURE_EVERY)
            || self.free < self.min_free + bytes
        {
            // If the system will not say, the write itself will.
            let Ok(disk) = rustix::fs::statvfs(root) else { return Ok(()) };
            self.measured_at = Some(Instant::now());
            self.free = disk.f_bavail * disk.f_frsize;
            self.min_free =
                min_free.unwrap_or(DEFAULT_MIN_FREE_BYTES.min(disk.f_blocks * disk.f_frsize / 10));
        }
        if self.free >= self.min_free {
            if was_low {
                tracing::info!("there is room on the disk again");
            }
            self.free = self.free.saturating_sub(bytes).max(self.min_free);
            return Ok(());
        }
        let (free, min_free) = (ByteSize(self.free), ByteSize(self.min_free));
        let cause =
            format!("only {free} is free for {}, and min_free is {min_free}", root.display());
        if !was_low {
            tracing::error!("nothing is acknowledged until there is room: {cause}");
        }
        Err(Error::Unavailable(cause))
    }

    /// What can be written before the minimum is reached, as last measured.
    pub(super) fn spare(&self) -> u64 {
        self.free.saturating_sub(self.min_free)
    }
}
