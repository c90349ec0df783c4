//! Points in time.

use std::ops::{Add, Sub};
use std::time::{Duration, SystemTime};

/// A time, as nanoseconds since 1970-01-01 UTC.
///
/// [`SystemTime`] and `chrono::DateTime` convert to it, and a bare integer does not, since its unit
/// would be a guess. Conversions and arithmetic saturate at the ends of `i64`. Only times for which
/// [`is_storable`](Self::is_storable) holds can be written.
///
/// ```
/// use saltline_sdk::Timestamp;
///
/// assert_eq!(Timestamp::from_millis(1_700_000_000_000), Timestamp::from_secs(1_700_000_000));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of 1970, and the earliest time that can be stored.
    pub const EPOCH: Self = Self(0);
    /// The start of 2000. An earlier time is taken for an unset clock, unless it is sent as backfill.
    pub const EARLIEST_PLAUSIBLE: Self = Self::from_secs(946_684_800);
    /// Later than any time that can be stored: the open end of a range.
    pub const MAX: Self = Self(i64::MAX);

    /// The system clock's time.
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// The time `secs` seconds after the epoch.
    pub const fn from_secs(secs: i64) -> Self {
        Self(secs.saturating_mul(1_000_000_000))
    }

    /// The time `millis` milliseconds after the epoch.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }

    /// The time `micros` microseconds after the epoch.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros.saturating_mul(1_000))
    }

    /// The time `nanos` nanoseconds after the epoch.
    pub const fn from_nanos(nanos: i64) -> Self {
        Self(nanos)
    }

    /// Nanoseconds since the epoch.
    pub const fn as_nanos(self) -> i64 {
        self.0
    }

    /// Whether this is from 1970 on and before [`MAX`](Self::MAX), which is in 2262.
    pub const fn is_storable(self) -> bool {
        self.0 >= 0 && self.0 < i64::MAX
    }
}

fn nanos_of(duration: Duration) -> i64 {
    i64::try_from(duration.as_nanos()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos_of(duration)))
    }
}

impl Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos_of(duration)))
    }
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => Self::EPOCH + after,
            Err(before) => Self::EPOCH - before.duration(),
        }
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let distance = Duration::from_nanos(time.0.unsigned_abs());
        if time.0 < 0 { Self::UNIX_EPOCH - distance } else { Self::UNIX_EPOCH + distance }
    }
}

#[cfg(feature = "chrono")]
impl<Zone: chrono::TimeZone> From<chrono::DateTime<Zone>> for Timestamp {
    fn from(time: chrono::DateTime<Zone>) -> Self {
        time.timestamp_nanos_opt()
            .map_or_else(|| Self::from_secs(time.timestamp().signum() * i64::MAX), Self)
    }
}

#[cfg(feature = "chrono")]
impl From<Timestamp> for chrono::DateTime<chrono::Utc> {
    fn from(time: Timestamp) -> Self {
        Self::from_timestamp_nanos(time.0)
    }
}
