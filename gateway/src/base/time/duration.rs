//! Lengths of time.

use std::str::FromStr;
use std::time::Duration;

use jiff::civil::date;
use jiff::tz::Offset;
use jiff::{Span, SpanRelativeTo};

use super::instant::instant;

const DAY_NANOS: i64 = 86_400_000_000_000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 15m, 1h30m or 7d")]
pub struct DurationError(String);

/// Reads `90s`, `1h30m` or `7d`. A day is 24 hours.
pub fn parse_duration(text: &str) -> Result<Duration, DurationError> {
    let length =
        text.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    let length = length.ok().and_then(|length| length.try_into().ok());
    length.ok_or_else(|| DurationError(text.into()))
}

/// The length of `duration`, or as near as an `i64` gets.
pub fn nanos(duration: Duration) -> i64 {
    duration.as_nanos().try_into().unwrap_or(i64::MAX)
}

/// How far back something reaches. Unlike a duration, it may have months and years.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookback {
    months: i32,
    nanos: i64,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is not a duration such as 90s, 15m, 1h30m, 7d, 6mo or 1y")]
pub struct LookbackError(String);

impl FromStr for Lookback {
    type Err = LookbackError;

    fn from_str(text: &str) -> Result<Self, LookbackError> {
        let read = || {
            let span = text.parse::<Span>().ok().filter(|span| !span.is_negative())?;
            let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours());
            let months = i32::from(span.get_years()) * 12 + span.get_months();
            Some(Self { months, nanos: nanos(rest.ok()?.try_into().ok()?) })
        };
        read().ok_or_else(|| LookbackError(text.into()))
    }
}

/// Like [`parse_duration`], with months and years at their [longest](Lookback::longest).
pub fn parse_long_duration(text: &str) -> Result<Duration, LookbackError> {
    Ok(Duration::from_nanos(text.parse::<Lookback>()?.longest().unsigned_abs()))
}

impl Lookback {
    /// The time so long before `end`, and no earlier than 1970. Months are those of UTC's calendar.
    pub fn before(self, end: i64) -> i64 {
        let start = || {
            let months = Span::new().try_months(self.months).ok()?;
            let start = Offset::UTC.to_datetime(instant(end)).checked_sub(months).ok()?;
            i64::try_from(Offset::UTC.to_timestamp(start).ok()?.as_nanosecond()).ok()
        };
        start().unwrap_or(0).saturating_sub(self.nanos).max(0)
    }

    /// The most that it can be: 31 days for a month, and 366 for a year.
    pub fn longest(self) -> i64 {
        let days_from = |(year, month)| {
            let (first, months) = (date(year, month, 1), Span::new().try_months(self.months).ok()?);
            Some(i64::from((first.checked_add(months).ok()? - first).get_days()))
        };
        let firsts = (2000..2004).flat_map(|year| (1..=12).map(move |month| (year, month)));
        let days = firsts.filter_map(days_from).max().unwrap_or(i64::MAX);
        days.saturating_mul(DAY_NANOS).saturating_add(self.nanos)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn months_and_years_follow_the_calendar() {
        use crate::base::time::{parse_time, rfc3339};

        let end = parse_time("2024-03-31T12:00:00Z", None).unwrap();
        for (text, start, days) in [
            ("1mo", "2024-02-29T12:00:00Z", 31),
            ("6mo", "2023-09-30T12:00:00Z", 184),
            ("1y", "2023-03-31T12:00:00Z", 366),
            ("1y12mo2d", "2022-03-29T12:00:00Z", 733),
            ("90d", "2024-01-01T12:00:00Z", 90),
            ("19998y", "1970-01-01T00:00:00Z", i64::MAX / DAY_NANOS),
        ] {
            let last: Lookback = text.parse().unwrap();
            assert_eq!((&*rfc3339(last.before(end)), last.longest() / DAY_NANOS), (start, days));
        }
        assert!(["-1mo", "1.5y", "5", ""].iter().all(|text| text.parse::<Lookback>().is_err()));
    }

    #[test]
    fn durations() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse_duration("90d"), Ok(Duration::from_secs(90 * 86_400)));
        assert!(["-1h", "5", "1mo", ""].iter().all(|text| parse_duration(text).is_err()));
    }
}
