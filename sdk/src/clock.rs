//! The machine's boot, the time since then, and its system clock if that is known to be right.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use crate::retry::random_seed;
use crate::{BootId, Timestamp};

/// systemd-timesyncd touches this whenever it has set the clock. Asking the kernel instead, with `adjtimex`, would kill
/// a service that runs under systemd's usual filter of system calls.
pub(crate) const SYNCED_FILE: &str = "/run/systemd/timesync/synchronized";
/// It does so at least every 35 minutes while it reaches its server.
const SYNCED_FOR: Duration = Duration::from_secs(3600);

/// What a client reads of its machine's clocks. A simulation has its own.
pub(crate) trait Clock: Send {
    fn boot(&self) -> BootId;
    /// In nanoseconds, with any time in suspend.
    fn uptime(&self) -> i64;
    /// `None` unless the system clock is synchronised.
    fn true_time(&self) -> Option<Timestamp>;
}

pub(crate) struct SystemClock {
    pub(crate) synced_file: PathBuf,
}

impl Clock for SystemClock {
    fn boot(&self) -> BootId {
        boot()
    }

    fn uptime(&self) -> i64 {
        uptime()
    }

    fn true_time(&self) -> Option<Timestamp> {
        let synced = self.synced_file.metadata().and_then(|file| file.modified()).ok()?;
        let now = SystemTime::now();
        (now.duration_since(synced).ok()? < SYNCED_FOR).then(|| now.into())
    }
}

/// Only Linux names its boots. Elsewhere each process counts as one.
pub(crate) fn boot() -> BootId {
    static BOOT: OnceLock<BootId> = OnceLock::new();
    *BOOT.get_or_init(|| {
        let name = std::fs::read("/proc/sys/kernel/random/boot_id");
        BootId(name.map_or_else(|_| random_seed(), |name| xxhash_rust::xxh3::xxh3_64(&name)))
    })
}

#[cfg(unix)]
pub(crate) fn uptime() -> i64 {
    use rustix::time::{ClockId, clock_gettime};
    // Only on Linux does the monotonic clock stand still in suspend.
    #[cfg(any(target_os = "linux", target_os = "android"))]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    let time = clock_gettime(ClockId::Monotonic);
    Duration::try_from(time).unwrap_or_default().as_nanos() as i64
}

#[cfg(not(unix))]
pub(crate) fn uptime() -> i64 {
    static START: OnceLock<std::time::Instant> = OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as i64
}
