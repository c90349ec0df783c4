//! Lengths of time.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};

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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        assert_eq!(parse_duration("1h30m"), Ok(Duration::from_secs(5400)));
        assert_eq!(parse_duration("90d"), Ok(Duration::from_secs(90 * 86_400)));
        assert!(["-1h", "5", "1mo", ""].iter().all(|text| parse_duration(text).is_err()));
    }
}
