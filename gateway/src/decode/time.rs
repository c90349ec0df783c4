//! The one reading of a time's text. It guesses no zone, unit or order of day and month.
//!
//! What a text leaves open is settled by evidence: a message's arrival, or a file's other rows.

use std::str::FromStr;

use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::{self, Date, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use saltline_sdk::Timestamp;

use super::cause::{Cause, Code, quoted};
use super::dates::{self, ParsedDate};
use super::time_pattern::Pattern;
use crate::base::time::{self, AbbreviationError, TimeError, Unit};

const SPREADSHEET_DAY_ZERO: DateTime = civil::datetime(1899, 12, 30, 0, 0, 0, 0);
/// The two readings of a date are a month apart, so at most one is this near to its arrival.
const NEAR_NANOS: u64 = 3 * 86_400 * 1_000_000_000;

/// When a point was measured, as far as its message says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PointTime {
    /// It does not say.
    Arrival,
    At(i64),
    Local(LocalTime),
}

/// What a device's clock showed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalTime {
    /// The time if that clock were at UTC.
    pub wall: i64,
    pub in_zone: InZone,
    /// Whether the offset that the device's live messages show may place it.
    pub follows_device: bool,
}

impl LocalTime {
    pub fn occurs_twice(&self) -> bool {
        matches!(self.in_zone, InZone::Twice { .. })
    }
}

/// A local time in the configured zone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InZone {
    NoZone,
    Once(i64),
    /// The clocks went back, and showed it twice.
    Twice {
        earlier: i64,
        later: i64,
    },
    /// The clocks went forward over it.
    Skipped,
}

/// A spelling that the user has named.
#[derive(Clone, Debug)]
pub enum TimeFormat {
    Epoch(Unit),
    /// Days since 1900, with a fraction.
    Spreadsheet,
    /// The start of `10:00-11:00`.
    Interval,
    Pattern(Pattern),
}

#[derive(Debug, thiserror::Error)]
#[error("expected a pattern such as '%d/%m/%Y %H:%M', or s, ms, us, ns, excel or interval")]
pub struct UnknownTimeFormat;

impl FromStr for TimeFormat {
    type Err = UnknownTimeFormat;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match clap::ValueEnum::from_str(text, true) {
            Ok(unit) => Ok(Self::Epoch(unit)),
            _ if text.eq_ignore_ascii_case("excel") => Ok(Self::Spreadsheet),
            _ if text.eq_ignore_ascii_case("interval") => Ok(Self::Interval),
            _ if text.contains('%') => Ok(Self::Pattern(Pattern::new(text))),
            _ => Err(UnknownTimeFormat),
        }
    }
}

/// Each follows the words `the time "…"`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TimeFault {
    #[error("is neither an epoch number nor a date in a known spelling")]
    Unknown,
    #[error("is not a number of days")]
    NoNumber,
    #[error("{}", TimeError::Range)]
    Range,
    #[error("is no likely epoch time, and may be a date")]
    DateDigits,
    #[error("may be an interval, or have an offset")]
    IntervalOrOffset,
    #[error("is not a date and an interval such as 10:00-11:00")]
    NoInterval,
    #[error("has AM or PM at only one of its ends")]
    HalfInterval,
    #[error("does not fit the time format: {0}")]
    Pattern(String),
    #[error("may be on {0} or on {1}")]
    DayOrMonth(Date, Date),
    #[error(transparent)]
    Abbreviation(#[from] AbbreviationError),
}

impl TimeFault {
    pub fn cause(&self, text: &str) -> Cause {
        let advice = match self {
            Self::Unknown | Self::DateDigits | Self::IntervalOrOffset | Self::DayOrMonth(..) => {
                "; send RFC 3339, or name its spelling with time_format in a rule and replay"
            }
            Self::Abbreviation(_) => "; send an offset, or set the timezone of a rule and replay",
            _ => "",
        };
        Cause::new(
            Code::InvalidTime,
            format!("the time {} {self}{advice}", quoted(text.as_bytes())),
        )
    }
}

/// What a time's text says.
#[derive(Debug)]
pub enum ParsedTime {
    Epoch(i64),
    Calendar(ParsedDate),
}

#[inline]
pub fn parse(text: &str, format: Option<&TimeFormat>) -> Result<ParsedTime, TimeFault> {
    let calendar = |text| {
        let short = || dates::parse_short_year(text).filter(|spelled| spelled.clock.is_some());
        dates::parse(text).or_else(short).map(ParsedTime::Calendar).ok_or(TimeFault::Unknown)
    };
    let unit = match format {
        None => None,
        Some(TimeFormat::Epoch(unit)) => Some(*unit),
        Some(TimeFormat::Spreadsheet) => return spreadsheet(text).map(ParsedTime::Calendar),
        Some(TimeFormat::Interval) => return calendar(interval_start(text)?),
        Some(TimeFormat::Pattern(pattern)) => {
            let spelled = pattern.read(text);
            return spelled
                .map(ParsedTime::Calendar)
                .map_err(|why| TimeFault::Pattern(why.to_string()));
        }
    };
    match epoch(text, unit) {
        Ok(time) if is_plausible(time) => Ok(ParsedTime::Epoch(time)),
        Err(TimeError::Syntax) if dates::split_interval(text).is_some() => {
            Err(TimeFault::IntervalOrOffset)
        }
        Err(TimeError::Syntax) => calendar(text),
        _ if unit.is_none() && is_date_and_clock_in_digits(text) => Err(TimeFault::DateDigits),
        Ok(time) => Ok(ParsedTime::Epoch(time)),
        Err(_) => Err(TimeFault::Range),
    }
}

/// Whether it is from 2000 on. An earlier time is nearly always an uptime or an unset clock.
#[inline]
pub fn is_plausible(time: i64) -> bool {
    time >= Timestamp::EARLIEST_PLAUSIBLE.as_nanos()
}

/// An epoch number, with either decimal mark.
#[inline]
pub fn epoch(text: &str, unit: Option<Unit>) -> Result<i64, TimeError> {
    match time::parse_epoch(text.as_bytes(), unit) {
        Err(TimeError::Syntax) if text.contains(',') => {
            time::parse_epoch(text.replace(',', ".").as_bytes(), unit)
        }
        time => time,
    }
}

/// `202503011200`, perhaps with seconds.
fn is_date_and_clock_in_digits(text: &str) -> bool {
    let pattern = if text.len() == 12 { "%Y%m%d%H%M" } else { "%Y%m%d%H%M%S" };
    matches!(text.len(), 12 | 14)
        && text.starts_with("20")
        && Pattern::new(pattern).read(text).is_ok()
}

/// The time of a spelling, once it is settled which of its dates is meant.
pub fn on_date(
    spelled: &ParsedDate,
    date: Date,
    zone: Option<&TimeZone>,
) -> Result<PointTime, TimeFault> {
    let local = date.to_datetime(spelled.clock.unwrap_or_default());
    let instant = |offset: Offset| {
        let nanos = offset.to_timestamp(local).ok()?.as_nanosecond().try_into().ok()?;
        Some(nanos).filter(|&nanos| nanos < i64::MAX)
    };
    let storable = |offset| instant(offset).filter(|&nanos| nanos >= 0).ok_or(TimeFault::Range);
    if let Some(offset) = spelled.offset {
        return storable(offset).map(PointTime::At);
    }
    if let Some(name) = spelled.abbreviation {
        return storable(time::abbreviated_offset(name, local, zone)?).map(PointTime::At);
    }
    let in_zone = match zone.map(|zone| zone.to_ambiguous_timestamp(local).offset()) {
        None => InZone::NoZone,
        Some(AmbiguousOffset::Unambiguous { offset }) => InZone::Once(storable(offset)?),
        // A day whose midnight is skipped or repeated still has one start.
        Some(AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. })
            if spelled.clock.is_none() =>
        {
            InZone::Once(storable(before)?)
        }
        Some(AmbiguousOffset::Gap { .. }) => InZone::Skipped,
        Some(AmbiguousOffset::Fold { before, after }) => {
            InZone::Twice { earlier: storable(before)?, later: storable(after)? }
        }
    };
    let wall = instant(Offset::UTC).ok_or(TimeFault::Range)?;
    Ok(PointTime::Local(LocalTime { wall, in_zone, follows_device: false }))
}

/// The time of a message, whose arrival is the only evidence for the order of day and month.
#[inline]
pub fn of_message(
    stated: &ParsedTime,
    zone: Option<&TimeZone>,
    arrival: i64,
) -> Result<PointTime, TimeFault> {
    let spelled = match stated {
        ParsedTime::Epoch(time) => return Ok(PointTime::At(*time)),
        ParsedTime::Calendar(spelled) => spelled,
    };
    let [day_first, month_first] = spelled.dates;
    let month_first = month_first.filter(|_| !(spelled.is_dotted && day_first.is_some()));
    let mut readings = [day_first, month_first, spelled.year_first].into_iter().flatten();
    let mut date = readings.next().ok_or(TimeFault::Unknown)?;
    if let Some(other) = readings.clone().find(|&other| other != date) {
        let is_near = |date: &Date| {
            let midnight = Offset::UTC.to_timestamp((*date).into()).unwrap_or_default();
            midnight.as_nanosecond().abs_diff(arrival.into()) < NEAR_NANOS.into()
        };
        let near = readings.chain([date]).filter(is_near).all_equal_value();
        date = near.map_err(|_| TimeFault::DayOrMonth(date, other))?;
    }
    on_date(spelled, date, zone)
}

fn interval_start(text: &str) -> Result<&str, TimeFault> {
    let has_half_day = |clock: &str| clock.ends_with(['m', 'M', '.']);
    match dates::split_interval(text) {
        Some((start, end)) if has_half_day(start) == has_half_day(end) => Ok(start),
        Some(_) => Err(TimeFault::HalfInterval),
        None => Err(TimeFault::NoInterval),
    }
}

fn spreadsheet(text: &str) -> Result<ParsedDate, TimeFault> {
    let days: f64 = text.replace(',', ".").parse().map_err(|_| TimeFault::NoNumber)?;
    // A spreadsheet keeps no more than milliseconds, and the rest is rounding.
    let elapsed = SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    let local = SPREADSHEET_DAY_ZERO.checked_add(elapsed).map_err(|_| TimeFault::Range)?;
    Ok(ParsedDate::exactly(local, None))
}
