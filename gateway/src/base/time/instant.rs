//! Instants: reading and writing RFC 3339 and epoch numbers.

use std::io::Write;

use jiff::civil;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::tz::TimeZone;

pub fn now() -> i64 {
    saltline_sdk::Timestamp::now().as_nanos()
}

#[inline]
pub fn instant(time: i64) -> jiff::Timestamp {
    // Every `i64` is within jiff's range.
    jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeError {
    #[error("is neither RFC 3339 nor an epoch number")]
    Syntax,
    #[error("has no UTC offset, and no timezone is configured")]
    NoZone,
    #[error("is not between 1970 and 2262")]
    Range,
}

/// The unit of an epoch number.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, utoipa::ToSchema,
)]
pub enum Unit {
    #[value(name = "s")]
    #[serde(rename = "s")]
    Seconds = 9,
    #[value(name = "ms")]
    #[serde(rename = "ms")]
    Millis = 6,
    #[value(name = "us")]
    #[serde(rename = "us")]
    Micros = 3,
    #[value(name = "ns")]
    #[serde(rename = "ns")]
    Nanos = 0,
}

impl Unit {
    /// Nanoseconds in it, as a power of ten. That is its discriminant.
    fn exponent(self) -> u32 {
        self as u32
    }

    fn for_whole_digits(digits: i64) -> Self {
        match digits {
            ..=11 => Self::Seconds,
            12..=14 => Self::Millis,
            15..=17 => Self::Micros,
            _ => Self::Nanos,
        }
    }
}

/// Reads RFC 3339, or an epoch number whose size gives its unit. `zone` is for a time without an offset.
pub fn parse_time(text: &str, zone: Option<&TimeZone>) -> Result<i64, TimeError> {
    match parse_epoch(text.as_bytes(), None) {
        Err(TimeError::Syntax) => {}
        epoch => return epoch,
    }
    let instant = text.parse::<jiff::Timestamp>().or_else(|_| {
        let local: civil::DateTime = text.parse().map_err(|_| TimeError::Syntax)?;
        zone.ok_or(TimeError::NoZone)?.to_timestamp(local).map_err(|_| TimeError::Range)
    })?;
    storable(instant.as_nanosecond().try_into().ok())
}

/// Reads an epoch number from its digits, since a float would round it. Digits below a nanosecond are dropped.
#[inline]
pub fn parse_epoch(text: &[u8], unit: Option<Unit>) -> Result<i64, TimeError> {
    parse_whole_epoch(text, unit).unwrap_or_else(|| parse_decimal_epoch(text, unit))
}

/// The usual epoch number, which is just digits. `None` for any other text.
#[inline]
pub fn parse_whole_epoch(text: &[u8], unit: Option<Unit>) -> Option<Result<i64, TimeError>> {
    // Nineteen digits cannot overflow a `u64`.
    let (1..=19, [b'1'..=b'9', ..]) = (text.len(), text) else { return None };
    let number: u64 = atoi_simd::parse_pos::<_, false>(text).ok()?;
    let length = 10_i64.pow(unit.unwrap_or(Unit::for_whole_digits(text.len() as i64)).exponent());
    Some(storable(i64::try_from(number).ok().and_then(|number| number.checked_mul(length))))
}

fn parse_decimal_epoch(text: &[u8], unit: Option<Unit>) -> Result<i64, TimeError> {
    let (negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
    let digits_end =
        |text: &[u8]| text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len());
    let (whole, rest) = text.split_at(digits_end(text));
    let (fraction, rest) =
        rest.strip_prefix(b".").map_or((&[][..], rest), |rest| rest.split_at(digits_end(rest)));
    let exponent = match rest {
        _ if whole.is_empty() => return Err(TimeError::Syntax),
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent)
            .ok()
            .and_then(|text| text.parse::<i8>().ok())
            .ok_or(TimeError::Syntax)?,
        _ => return Err(TimeError::Syntax),
    };
    let digits = || whole.iter().chain(fraction).map(|digit| i64::from(digit - b'0'));
    let leading_zeros = digits().take_while(|&digit| digit == 0).count();
    let whole_digits = whole.len() as i64 + i64::from(exponent) - leading_zeros as i64;
    let nano_digits =
        whole_digits + i64::from(unit.unwrap_or(Unit::for_whole_digits(whole_digits)).exponent());
    let mut significant = digits().skip(leading_zeros);
    let nanos = (0..nano_digits.min(20)).try_fold(0_i64, |nanos, _| {
        nanos.checked_mul(10)?.checked_add(significant.next().unwrap_or(0))
    });
    storable(nanos.filter(|&nanos| !negative || nanos == 0))
}

pub(super) fn storable(nanos: Option<i64>) -> Result<i64, TimeError> {
    nanos
        .filter(|&nanos| saltline_sdk::Timestamp::from_nanos(nanos).is_storable())
        .ok_or(TimeError::Range)
}

/// Appends RFC 3339 in UTC, with as many decimals as the time needs.
#[inline]
pub fn write_rfc3339(time: i64, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = DateTimePrinter::new().print_timestamp(&instant(time), out);
}

/// Appends RFC 3339 as the zone's clock shows it, with its offset.
pub fn write_local(time: i64, zone: &TimeZone, out: &mut Vec<u8>) {
    let offset = zone.to_offset(instant(time));
    // RFC 3339 has no seconds in an offset, and Liberia had them until 1972.
    if zone.to_fixed_offset().is_ok_and(|fixed| fixed.is_zero()) || offset.seconds() % 60 != 0 {
        return write_rfc3339(time, out);
    }
    let _ = DateTimePrinter::new().print_timestamp_with_offset(&instant(time), offset, out);
}

pub fn rfc3339(time: i64) -> String {
    instant(time).to_string()
}

/// Appends an epoch number, with decimals if the time is not a whole number of `unit`.
#[inline]
pub fn write_epoch(time: i64, unit: Unit, out: &mut Vec<u8>) {
    if unit == Unit::Nanos {
        return out.extend_from_slice(itoa::Buffer::new().format(time).as_bytes());
    }
    let length = 10_i64.pow(unit.exponent());
    out.extend_from_slice(itoa::Buffer::new().format(time / length).as_bytes());
    if time % length != 0 {
        let _ = write!(out, ".{:0width$}", time % length, width = unit.exponent() as usize);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::parse_zone;

    const TIME: i64 = 1_741_944_413_270_000_000;

    #[test]
    fn every_spelling_gives_the_same_time() {
        let spellings = "1741944413.27 1741944413270 1741944413270000 1741944413270000000 1.74194441327e9 \
                         17419444132700000009e-1 2025-03-14T09:26:53.27Z 2025-03-14t10:26:53.270+01:00";
        for text in spellings.split(' ') {
            assert_eq!(parse_time(text, None), Ok(TIME), "{text}");
        }
        assert_eq!(parse_time("1741944413.123456789", None), Ok(1_741_944_413_123_456_789));
        assert_eq!(parse_time("0", None), Ok(0));
        assert_eq!(parse_time("100000000000", None), Ok(100_000_000_000_000_000));
        assert_eq!(parse_epoch(b"5", Some(Unit::Millis)), Ok(5_000_000));
    }

    #[test]
    fn a_local_time_needs_a_zone() {
        let local = "2025-03-14 10:26:53.27";
        assert_eq!(parse_time(local, None), Err(TimeError::NoZone));
        for zone in ["Europe/Berlin", "+01:00"] {
            assert_eq!(parse_time(local, Some(&parse_zone(zone).unwrap())), Ok(TIME));
        }
    }

    #[test]
    fn bad_times_say_why() {
        for text in ["-1", "99999999999", "1e100", "9223372036854775807", "1969-12-31T23:59:59Z"] {
            assert_eq!(parse_time(text, None), Err(TimeError::Range), "{text}");
        }
        for text in ["", "noon", "1e", "1.2.3", "14/03/2025"] {
            assert_eq!(parse_time(text, None), Err(TimeError::Syntax), "{text}");
        }
    }

    #[test]
    fn times_print_exactly() {
        assert_eq!(rfc3339(TIME), "2025-03-14T09:26:53.27Z");
        for (unit, expected) in [(Unit::Seconds, "1741944413.27"), (Unit::Millis, "1741944413270")]
        {
            let mut out = Vec::new();
            write_epoch(TIME, unit, &mut out);
            assert_eq!(out, expected.as_bytes());
        }
    }

    #[test]
    fn a_local_time_prints_with_its_offset() {
        for (time, zone, expected) in [
            (TIME, "Asia/Kathmandu", "2025-03-14T15:11:53.27+05:45"),
            (TIME, "Europe/London", "2025-03-14T09:26:53.27+00:00"),
            (TIME, "UTC", "2025-03-14T09:26:53.27Z"),
            (0, "Africa/Monrovia", "1970-01-01T00:00:00Z"),
        ] {
            let mut out = Vec::new();
            write_local(time, &parse_zone(zone).unwrap(), &mut out);
            assert_eq!(String::from_utf8(out).unwrap(), expected);
        }
    }
}
