//! Times that count from a boot, for a device that does not know the time of day.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use super::time::Timestamp;

/// Tells one boot of a device from any other. It is written as 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BootId(pub u64);

impl fmt::Display for BootId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl FromStr for BootId {
    type Err = ParseIntError;

    fn from_str(digits: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(digits, 16).map(Self)
    }
}

/// No real time is negative, so a batch that names a boot keeps its uptimes there.
#[doc(hidden)]
impl Timestamp {
    pub const fn from_uptime(nanos: i64) -> Self {
        Self::from_nanos(i64::MIN | nanos)
    }

    pub const fn as_uptime(self) -> Option<i64> {
        if self.as_nanos() < 0 { Some(self.as_nanos() & i64::MAX) } else { None }
    }
}
