//! The `from` and `to` of a range. Nothing says which of two readings is meant, so they are refused.

use jiff::civil::DateTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::digits::{DateOrEpoch, check_digits};
use super::duration::{nanos, parse_duration};
use super::instant::{TimeError, now, parse_time, storable};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BoundError {
    #[error(transparent)]
    Time(#[from] TimeError),
    #[error(transparent)]
    Digits(#[from] DateOrEpoch),
    #[error("has no UTC offset, and no timezone is given or configured")]
    NoZone,
    #[error("comes twice, since the clocks go back; write {0} or {1}")]
    Repeated(String, String),
    #[error("is skipped, since the clocks go forward; write {0} or {1}")]
    Skipped(String, String),
}

/// Reads RFC 3339 or an epoch number. `zone` is for a time without an offset, and for a date alone.
pub fn parse_bound(text: &str, zone: Option<&TimeZone>) -> Result<i64, BoundError> {
    check_digits(text, now())?;
    match parse_time(text, None) {
        Err(TimeError::NoZone) => {}
        other => return Ok(other?),
    }
    let pieces = Pieces::parse(text).map_err(|_| TimeError::Syntax)?;
    // As in `2025-03-01T00:00[Asia/Tokyo]`.
    let own_zone = pieces.to_time_zone().map_err(|_| TimeError::Syntax)?;
    let zone = own_zone.as_ref().or(zone).ok_or(BoundError::NoZone)?;
    let local = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or_default());
    let readings = zone.to_ambiguous_timestamp(local);
    let with = |offset: Offset| Pieces::from(local).with_offset(offset).to_string();
    match (readings.offset(), pieces.time()) {
        (AmbiguousOffset::Fold { before, after }, Some(_)) => {
            Err(BoundError::Repeated(with(before), with(after)))
        }
        (AmbiguousOffset::Gap { before, after }, Some(_)) => {
            Err(BoundError::Skipped(with(before), with(after)))
        }
        // A day has one beginning, also where the clocks change at midnight.
        _ => {
            let instant = readings.compatible().ok();
            Ok(storable(instant.and_then(|instant| instant.as_nanosecond().try_into().ok()))?)
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ExpiryError {
    #[error("{0:?} is neither a duration such as 15m or 90d, nor a time such as 2030-01-01T00:00Z")]
    Unreadable(String),
    #[error("{0:?} is not in the future")]
    Past(String),
}

/// Reads when something ends: after a duration from now, or at a time.
pub fn parse_expiry(text: &str) -> Result<i64, ExpiryError> {
    let now = now();
    let after = parse_duration(text).map(|duration| now.saturating_add(nanos(duration)));
    match after.or_else(|_| parse_bound(text, None)) {
        Ok(time) if time > now => Ok(time),
        Ok(_) => Err(ExpiryError::Past(text.into())),
        Err(_) => Err(ExpiryError::Unreadable(text.into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::{parse_zone, rfc3339};

    fn read(text: &str, zone: &str) -> String {
        let bound = parse_bound(text, parse_zone(zone).ok().as_ref());
        bound.map_or_else(|error| error.to_string(), rfc3339)
    }

    #[test]
    fn a_local_bound_is_read_in_its_zone() {
        for (text, zone, expected) in [
            ("2025-03-01", "Europe/Berlin", "2025-02-28T23:00:00Z"),
            ("2025-10-26 03:00", "Europe/Berlin", "2025-10-26T02:00:00Z"),
            ("2025-10-26T02:30+01:00", "Europe/Berlin", "2025-10-26T01:30:00Z"),
            ("2025-03-01T09:00[Asia/Tokyo]", "Europe/Berlin", "2025-03-01T00:00:00Z"),
            ("2018-11-04", "America/Sao_Paulo", "2018-11-04T03:00:00Z"),
            ("2024-11-03", "America/Havana", "2024-11-03T04:00:00Z"),
            ("2025-03-01", "", "has no UTC offset, and no timezone is given or configured"),
            ("9999-12-31", "UTC-5", "is not between 1970 and 2262"),
        ] {
            assert_eq!(read(text, zone), expected);
        }
    }

    #[test]
    fn an_hour_that_is_repeated_or_skipped_is_not_guessed() {
        assert_eq!(
            read("2025-10-26T02:30", "Europe/Berlin"),
            "comes twice, since the clocks go back; \
             write 2025-10-26T02:30:00+02:00 or 2025-10-26T02:30:00+01:00"
        );
        assert_eq!(
            read("2025-03-09T02:00", "America/New_York"),
            "is skipped, since the clocks go forward; \
             write 2025-03-09T02:00:00-05:00 or 2025-03-09T02:00:00-04:00"
        );
    }
}
