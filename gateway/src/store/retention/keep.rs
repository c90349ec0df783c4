//! How long something is kept.

use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use crate::base::time;

/// A length of time in nanoseconds, or for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Keep(pub i64);

impl Keep {
    pub const FOREVER: Self = Self(i64::MAX);

    /// Points before this time have expired.
    #[inline]
    pub fn oldest(self, now: i64) -> i64 {
        now.saturating_sub(self.0).max(0)
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither \"forever\" nor a duration such as 90d, 6mo or 2y")]
pub struct InvalidKeep(String);

impl FromStr for Keep {
    type Err = InvalidKeep;

    fn from_str(text: &str) -> Result<Self, InvalidKeep> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::FOREVER);
        }
        // Other stores take 0 to mean for ever, so it must not mean "erase everything" here.
        let nanos = text.parse().ok().map(time::Lookback::longest);
        nanos
            .filter(|&nanos| nanos >= 1_000_000_000)
            .map(Self)
            .ok_or_else(|| InvalidKeep(text.into()))
    }
}

impl TryFrom<String> for Keep {
    type Error = InvalidKeep;

    fn try_from(text: String) -> Result<Self, InvalidKeep> {
        text.parse()
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1_000_000_000;
        match [(86_400, "d"), (3600, "h"), (60, "m")]
            .into_iter()
            .find(|(unit, _)| seconds % unit == 0)
        {
            _ if *self == Self::FOREVER => formatter.write_str("forever"),
            Some((unit, name)) => write!(formatter, "{}{name}", seconds / unit),
            None => write!(formatter, "{seconds}s"),
        }
    }
}
