//! Stopping before the disk is full, so that queries, checkpoints and deletes still have room.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, Instant};

use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate};

use crate::model::Error;

/// Without a setting, this or a tenth of the disk, whichever is less.
const DEFAULT_MIN_FREE_BYTES: u64 = 1 << 30;
const MEASURE_EVERY: Duration = Duration::from_millis(100);
const RESERVE_FILE: &str = "reserve";
/// With more free space than this, nothing fills the disk before the reserve can be made.
const RESERVE_BELOW_BYTES: u64 = 4 << 30;

#[derive(Debug, Default)]
pub struct Space {
    measured_at: Option<Instant>,
    free: u64,
    setting: u64,
    min_free: u64,
    is_refusing: bool,
}

impl Space {
    /// Asks the system now and then, and always when it matters. The minimum is the setting, or `needed` if that is more.
    pub fn measure(&mut self, root: &Path, setting: Option<u64>, needed: u64) {
        if self.measured_at.is_none_or(|at| at.elapsed() > MEASURE_EVERY)
            || self.free <= self.setting.max(needed)
        {
            self.measured_at = Some(Instant::now());
            // If the system will not say, the write itself will.
            let (free, size) = rustix::fs::statvfs(root).map_or((u64::MAX, 0), |disk| {
                (disk.f_bavail * disk.f_frsize, disk.f_blocks * disk.f_frsize)
            });
            self.free = free;
            self.setting = setting.unwrap_or(DEFAULT_MIN_FREE_BYTES.min(size / 10));
        }
        self.min_free = self.setting.max(needed);
    }

    /// What is free above the minimum. `None` below it.
    pub fn spare(&self) -> Option<u64> {
        self.free.checked_sub(self.min_free)
    }

    /// Fails if less than the minimum is free. Otherwise counts `bytes` as written.
    pub fn claim(&mut self, root: &Path, bytes: u64) -> Result<(), Error> {
        let was_refusing = std::mem::replace(&mut self.is_refusing, self.free < self.min_free);
        if !self.is_refusing {
            if was_refusing {
                tracing::info!("there is room on the disk again");
            }
            self.free = self.free.saturating_sub(bytes);
            return Ok(());
        }
        let (free, min_free) = (ByteSize(self.free), ByteSize(self.min_free));
        let rule = if self.min_free == self.setting { "min_free is" } else { "upkeep needs" };
        let cause = format!("only {free} is free for {}, and {rule} {min_free}", root.display());
        if !was_refusing {
            tracing::error!("nothing is acknowledged until there is room: {cause}");
        }
        Err(Error::Unavailable(cause))
    }
}

/// With the minimum, which is there for work that frees space.
pub fn free_bytes(root: &Path) -> u64 {
    rustix::fs::statvfs(root).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize)
}

/// While the disk is close to full, holds `bytes` back for the deletes that must work once another
/// program has filled it. On a file system that cannot do that, there is no reserve.
pub fn keep_reserve(root: &Path, bytes: u64) {
    let (path, free) = (root.join(RESERVE_FILE), free_bytes(root));
    let held = fs::metadata(&path).map_or(0, |file| file.len());
    if free > 2 * RESERVE_BELOW_BYTES && held > 0 {
        release_reserve(root);
    } else if held < bytes && (2 * bytes..RESERVE_BELOW_BYTES).contains(&free) {
        let file = File::options().create(true).write(true).truncate(false).open(path);
        let _ = file.map(|file| fallocate(file, FallocateFlags::empty(), 0, bytes));
    }
}

/// Whether there was one.
pub fn release_reserve(root: &Path) -> bool {
    fs::remove_file(root.join(RESERVE_FILE)).is_ok()
}
