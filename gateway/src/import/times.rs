//! From a row's time cells to an instant, without guessing a zone, an order or a unit.

use std::str::FromStr;

use anyhow::bail;
use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp};

use super::dates;
use super::evidence::{Evidence, Finding};
use super::folds::Folds;
use super::point::{Fault, shown};
use crate::time::{self, TimeError, Unit};

/// 1980. A smaller number is more likely a count of seconds, a spreadsheet's day or `202401311500`.
const EPOCH_NANOS_MIN: i64 = 315_532_800_000_000_000;
const SPREADSHEET_DAY_ZERO: DateTime = civil::datetime(1899, 12, 30, 0, 0, 0, 0);

/// The value of `--time-format`.
#[derive(Clone, Debug)]
pub enum TimeFormat {
    Epoch(Unit),
    /// Days since 1900, with a fraction.
    Spreadsheet,
    /// The start of `10:00-11:00`.
    Interval,
    Pattern(String),
}

impl FromStr for TimeFormat {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match clap::ValueEnum::from_str(text, true) {
            Ok(unit) => Ok(Self::Epoch(unit)),
            _ if text.eq_ignore_ascii_case("excel") => Ok(Self::Spreadsheet),
            _ if text.eq_ignore_ascii_case("interval") => Ok(Self::Interval),
            _ if text.contains('%') => Ok(Self::Pattern(text.into())),
            _ => Err(
                "expected a pattern such as '%d/%m/%Y %H:%M', or s, ms, us, ns, excel or interval",
            ),
        }
    }
}

/// Reads a file's times in order. What the first pass shows is applied in the second.
#[derive(Default)]
pub struct Times {
    format: Option<TimeFormat>,
    zone: Option<TimeZone>,
    order: Evidence,
    /// How many more rows were later than the one before them than were earlier.
    trend: i64,
    previous: Option<DateTime>,
    folds: Folds,
    fold_rows: u64,
}

impl Times {
    pub fn new(format: Option<TimeFormat>, zone: Option<TimeZone>) -> Self {
        Self { format, zone, ..Self::default() }
    }

    pub fn read(&mut self, text: &str, device: &str, line: u64) -> Result<i64, Fault> {
        if text.is_empty() {
            return Err(Fault::Row("the row has no time".into()));
        }
        let about = |fault| format!("the time {} {fault}", shown(text));
        self.instant(text, device, line).map_err(|fault| match fault {
            Fault::Row(fault) => Fault::Row(about(fault)),
            Fault::File(fault) => Fault::File(about(fault)),
        })
    }

    fn instant(&mut self, text: &str, device: &str, line: u64) -> Result<i64, Fault> {
        let (local, offset) = match &self.format {
            Some(TimeFormat::Epoch(unit)) => {
                return epoch(text, Some(*unit)).map_err(|error| match error {
                    TimeError::Syntax => Fault::Row("is not a number".into()),
                    _ => out_of_range(),
                });
            }
            Some(TimeFormat::Spreadsheet) => (spreadsheet(text)?, None),
            Some(TimeFormat::Interval) => self.by_spelling(interval_start(text)?, line)?,
            Some(TimeFormat::Pattern(pattern)) => by_pattern(pattern, text)
                .map_err(|error| Fault::Row(format!("does not fit --time-format: {error}")))?,
            None => match epoch(text, None) {
                Ok(time @ EPOCH_NANOS_MIN..) => return Ok(time),
                Err(TimeError::Syntax) if dates::split_interval(text).is_some() => {
                    return Err(Fault::File(
                        "may be an interval, or have an offset; --time-format interval \
                         reads its start, and a pattern such as '%Y-%m-%d %H:%M%:z' an offset"
                            .into(),
                    ));
                }
                Err(TimeError::Syntax) => self.by_spelling(text, line)?,
                _ => {
                    return Err(Fault::Row(
                        "is no likely epoch time; say what it is with --time-format: s, ms, us, \
                         ns, excel or a pattern such as %Y%m%d"
                            .into(),
                    ));
                }
            },
        };
        let offset = offset.map_or_else(|| self.offset_of(local, device), Ok)?;
        let nanos = offset.to_timestamp(local).ok().map(Timestamp::as_nanosecond);
        let nanos = nanos.and_then(|nanos| i64::try_from(nanos).ok());
        nanos
            .filter(|&nanos| saltline_sdk::Timestamp::from_nanos(nanos).is_storable())
            .ok_or_else(out_of_range)
    }

    fn by_spelling(&mut self, text: &str, line: u64) -> Result<(DateTime, Option<Offset>), Fault> {
        let unreadable = || {
            let fault = "is not a date in a known spelling; --time-format takes one such as '%d/%m/%y %H:%M'";
            Fault::Row(fault.into())
        };
        let spelled = dates::parse(text).ok_or_else(unreadable)?;
        let [day_first, month_first] = spelled.dates;
        if !(spelled.is_dotted && day_first.is_some() && month_first.is_some()) {
            self.order.note(line, text, &spelled.dates);
        }
        let date = match self.order.finding() {
            Finding::Second => month_first,
            _ => day_first.or(month_first),
        };
        let local = date.ok_or_else(unreadable)?.to_datetime(spelled.clock.unwrap_or_default());
        // A day on which the clocks skip midnight still has a start.
        let day_start = self.zone.as_ref().filter(|_| spelled.clock.is_none());
        let day_start = day_start.and_then(|zone| zone.to_zoned_datetime(local).ok());
        Ok(day_start
            .map_or((local, spelled.offset), |start| (start.datetime(), Some(start.offset()))))
    }

    fn offset_of(&mut self, local: DateTime, device: &str) -> Result<Offset, Fault> {
        let Some(zone) = &self.zone else {
            let fault =
                "has no zone; name it with --timezone, such as UTC, Europe/Berlin or +08:00";
            return Err(Fault::File(fault.into()));
        };
        self.trend +=
            self.previous.replace(local).map_or(0, |previous| local.cmp(&previous) as i64);
        match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                self.folds.is_later(device, local, None);
                Ok(offset)
            }
            AmbiguousOffset::Gap { .. } => Err(Fault::Row(
                "was skipped when the clocks went forward; for a clock that is never changed, \
                 give --timezone an offset such as +01:00"
                    .into(),
            )),
            AmbiguousOffset::Fold { before, after } => {
                let fault = "occurs twice as the clocks go back, and the order of the rows does not say which is meant";
                let is_later =
                    self.folds.is_later(device, local, Some(before.duration_since(after)));
                self.fold_rows += 1;
                Ok(if is_later.ok_or_else(|| Fault::Row(fault.into()))? { after } else { before })
            }
        }
    }

    /// Ends the first pass.
    pub fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        const FIX: &str =
            "say which with --time-format, such as '%d/%m/%Y %H:%M' or '%m/%d/%Y %H:%M'";
        match self.order.finding() {
            Finding::First | Finding::Second => {}
            Finding::Open(date) => {
                bail!("the date {date} may have its day or its month first; {FIX}")
            }
            Finding::Mixed(day, month) => {
                bail!("the date {day} has its day first, but {month} its month; {FIX}")
            }
        }
        self.folds.rewind(self.trend < 0);
        if self.fold_rows > 0 {
            notes.push(
                "times in an hour that the clocks repeated are placed by the order of the rows"
                    .into(),
            );
        }
        Ok(())
    }
}

/// Whether it could be an epoch time, by its size.
pub fn is_likely_epoch(text: &str) -> bool {
    epoch(text, None).is_ok_and(|time| time >= EPOCH_NANOS_MIN)
}

fn epoch(text: &str, unit: Option<Unit>) -> Result<i64, TimeError> {
    if text.contains(',') {
        return time::parse_epoch(text.replace(',', ".").as_bytes(), unit);
    }
    time::parse_epoch(text.as_bytes(), unit)
}

fn interval_start(text: &str) -> Result<&str, Fault> {
    let has_half_day = |clock: &str| clock.ends_with(['m', 'M', '.']);
    match dates::split_interval(text) {
        Some((start, end)) if has_half_day(start) == has_half_day(end) => Ok(start),
        Some(_) => Err(Fault::Row("has AM or PM at only one of its ends".into())),
        None => Err(Fault::Row("is not a date and an interval such as 10:00-11:00".into())),
    }
}

fn out_of_range() -> Fault {
    Fault::Row(TimeError::Range.to_string())
}

fn spreadsheet(text: &str) -> Result<DateTime, Fault> {
    let days: f64 =
        text.replace(',', ".").parse().map_err(|_| Fault::Row("is not a number".into()))?;
    // A spreadsheet keeps no more than milliseconds, and the rest is rounding.
    let elapsed = SignedDuration::from_millis((days * 86_400_000.0).round() as i64);
    SPREADSHEET_DAY_ZERO.checked_add(elapsed).map_err(|_| out_of_range())
}

fn by_pattern(pattern: &str, text: &str) -> Result<(DateTime, Option<Offset>), jiff::Error> {
    let parts = BrokenDownTime::parse(pattern, text)?;
    if let Some(instant) = parts.timestamp() {
        return Ok((Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
    }
    if parts.iana_time_zone().is_some() {
        return parts.to_zoned_datetime().map(|zoned| (zoned.datetime(), Some(zoned.offset())));
    }
    // In ISO 8601 a final Z means UTC, though the pattern takes it as a mere letter.
    let is_utc = pattern.ends_with('Z') || pattern.ends_with("UTC");
    Ok((parts.to_datetime()?, parts.offset().or(is_utc.then_some(Offset::UTC))))
}
