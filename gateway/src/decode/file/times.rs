//! What a file shows of its times: their zone, the order of day and month, and the repeated hour.

use jiff::SignedDuration;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

use super::date_order::{DateOrder, DigitDates};
use super::reader::{Fault, shown};
use super::repeated_hour::RepeatedHours;
use super::zones::{self, Named};
use crate::decode::dates::{self, ParsedDate};
use crate::decode::time::{self, InZone, ParsedTime, PointTime, TimeFault, TimeFormat};

/// 1980. A smaller number is more likely a count of seconds, a spreadsheet's day or `202401311500`.
const EPOCH_NANOS_MIN: i64 = 315_532_800_000_000_000;
const STRAY_SHORT_YEAR: &str = "has a year of two digits, unlike the other rows";

/// Reads a file's times in order. What the first pass shows is applied in the second.
#[derive(Default)]
pub struct Times {
    pub format: Option<TimeFormat>,
    /// The value of `--timezone`.
    given: Option<TimeZone>,
    own: Option<OwnZone>,
    order: DateOrder,
    short_years: DateOrder,
    /// Where most times are spelled otherwise, a short year is rather one that was cut off.
    refuses_short_years: bool,
    other_rows: u64,
    digits: DigitDates,
    /// How many more rows were later than the one before them than were earlier.
    trend: i64,
    previous: Option<DateTime>,
    repeated_hours: RepeatedHours,
    repeated_rows: u64,
}

/// What the file says of its zone.
struct OwnZone {
    /// The name of the column, or the text, that says it.
    source: String,
    /// Of a column: the cell of the row that is being read.
    cell: Option<String>,
    zone: Option<Named>,
    is_used: bool,
    /// Whether `--timezone` would have placed a time otherwise.
    overrules: bool,
}

impl Times {
    pub fn new(format: Option<TimeFormat>, given: Option<TimeZone>) -> Self {
        Self { format, given, ..Self::default() }
    }

    /// The file says that its numbers are epoch times.
    pub fn trust_epochs(&mut self) {
        self.digits.layouts.clear();
    }

    /// `source` is the text that names the `zone`. Without one, it is the column that names each row's.
    pub fn set_own_zone(&mut self, zone: Option<Named>, source: &str) {
        let (source, cell) = (shown(source), zone.is_none().then(String::new));
        self.own = Some(OwnZone { source, cell, zone, is_used: false, overrules: false });
    }

    pub fn set_row_zone(&mut self, cell: &str) -> Result<(), Fault> {
        let Some(own) = self.own.as_mut().filter(|own| own.cell.as_deref() != Some(cell)) else {
            return Ok(());
        };
        let unknown =
            || Fault::Row(format!("{} is no zone such as Europe/Berlin or +01:00", shown(cell)));
        own.zone =
            (!cell.is_empty()).then(|| zones::parse_cell(cell).ok_or_else(unknown)).transpose()?;
        own.cell = Some(cell.into());
        Ok(())
    }

    pub fn parse(&self, text: &str) -> Result<ParsedTime, TimeFault> {
        time::parse(text, self.format.as_ref())
    }

    /// `stated` is what `text` says.
    pub fn place(
        &mut self,
        text: &str,
        stated: Result<ParsedTime, TimeFault>,
        device: &str,
        line: u64,
    ) -> Result<i64, Fault> {
        let is_guessed = self.format.is_none();
        let stated = match stated {
            // In a column of times, this is a date even without a time of day.
            Err(TimeFault::Unknown) if is_guessed => {
                dates::parse_short_year(text).map(ParsedTime::Calendar).ok_or(TimeFault::Unknown)
            }
            stated => stated,
        };
        let time = match stated {
            _ if text.is_empty() => return Err(Fault::Row("the row has no time".into())),
            Ok(ParsedTime::Epoch(time)) if !is_guessed => Ok(time),
            Ok(ParsedTime::Epoch(time @ EPOCH_NANOS_MIN..)) => {
                self.other_rows += 1;
                self.digits.note(text, time, line);
                Ok(time)
            }
            Ok(ParsedTime::Epoch(_)) => Err(TimeFault::DateDigits.into()),
            Err(TimeFault::Range) if is_guessed => Err(TimeFault::DateDigits.into()),
            Ok(ParsedTime::Calendar(it)) if it.has_short_year && self.refuses_short_years => {
                Err(Fault::Row(STRAY_SHORT_YEAR.into()))
            }
            Ok(ParsedTime::Calendar(spelled)) if spelled.has_short_year => {
                let date = self.short_years.date(text, &spelled, line);
                match self.on_date(spelled, date, device) {
                    // A stray row must not stop a file whose times all have their offset.
                    Err(Fault::File(_)) if self.other_rows >= self.short_years.rows => {
                        Err(Fault::Row(STRAY_SHORT_YEAR.into()))
                    }
                    time => time,
                }
            }
            Ok(ParsedTime::Calendar(spelled)) => {
                self.other_rows += 1;
                let date = self.order.date(text, &spelled, line);
                self.on_date(spelled, date, device)
            }
            Err(fault) => Err(fault.into()),
        };
        let about = |fault| format!("the time {} {fault}", shown(text));
        time.map_err(|fault| match fault {
            Fault::Row(fault) => Fault::Row(about(fault)),
            Fault::File(fault) => Fault::File(about(fault)),
        })
    }

    fn on_date(
        &mut self,
        mut spelled: ParsedDate,
        date: Option<Date>,
        device: &str,
    ) -> Result<i64, Fault> {
        let date = date.ok_or(TimeFault::Unknown)?;
        let local = date.to_datetime(spelled.clock.unwrap_or_default());
        let mut zone = self.given.as_ref();
        if let Some(own) = self.own.as_mut().filter(|own| spelled.is_local() && own.zone.is_some())
        {
            own.check(local, zone)?;
            match &own.zone {
                Some(Named::Zone(named)) => zone = Some(named),
                Some(Named::Abbreviation(name)) if own.cell.is_some() => {
                    spelled.abbreviation = Some(name)
                }
                // A header's `EST` may stand for the whole year's time, or for that with daylight saving.
                _ => {}
            }
        }
        let in_zone = match time::on_date(&spelled, date, zone)? {
            PointTime::At(time) => return Ok(time),
            PointTime::Local(local) => local.in_zone,
            PointTime::Arrival => InZone::NoZone,
        };
        self.trend +=
            self.previous.replace(local).map_or(0, |previous| local.cmp(&previous) as i64);
        match in_zone {
            InZone::NoZone => Err(Fault::File(
                "has no zone; name it with --timezone, such as UTC, Europe/Berlin or +08:00".into(),
            )),
            InZone::Once(time) => {
                self.repeated_hours.is_later(device, local, None);
                Ok(time)
            }
            InZone::Skipped => Err(Fault::Row(
                "was skipped when the clocks went forward; for a clock that is never changed, \
                 give --timezone an offset such as +01:00"
                    .into(),
            )),
            InZone::Twice { earlier, later } => {
                let fault = "occurs twice as the clocks go back, and the order of the rows does not say which is meant";
                let length = SignedDuration::from_nanos(later - earlier);
                let is_later = self.repeated_hours.is_later(device, local, Some(length));
                self.repeated_rows += 1;
                Ok(if is_later.ok_or_else(|| Fault::Row(fault.into()))? { later } else { earlier })
            }
        }
    }

    /// Ends the first pass.
    pub fn settle(&mut self, notes: &mut Vec<String>) -> anyhow::Result<()> {
        self.order.settle("%Y")?;
        self.digits.settle()?;
        self.refuses_short_years = self.short_years.rows <= self.other_rows;
        if !self.refuses_short_years {
            self.short_years.settle("%y")?;
        }
        self.repeated_hours.rewind(self.trend < 0);
        if let Some(own) = self.own.as_ref().filter(|own| own.is_used) {
            let not_given = if own.overrules { ", and not from --timezone" } else { "" };
            notes.push(format!("the zone is read from {}{not_given}", own.source));
        }
        if self.repeated_rows > 0 {
            notes.push(
                "times in an hour that the clocks repeated are placed by the order of the rows"
                    .into(),
            );
        }
        Ok(())
    }
}

impl OwnZone {
    /// Fails if the user's zone would place a local time otherwise than a column or an abbreviation.
    fn check(&mut self, local: DateTime, given: Option<&TimeZone>) -> Result<(), Fault> {
        let offsets = |zone: &TimeZone| {
            let meanings = zone.to_ambiguous_timestamp(local);
            [meanings.earlier(), meanings.later()].map(Result::ok)
        };
        self.is_used |= self.cell.is_some() || matches!(self.zone, Some(Named::Zone(_)));
        let agrees = match (&self.zone, given) {
            (Some(Named::Zone(own)), Some(given)) => {
                offsets(own).iter().any(|it| offsets(given).contains(it))
            }
            (Some(Named::Abbreviation(name)), Some(given)) => {
                crate::base::time::goes_by(given, name, local)
            }
            _ => true,
        };
        let source = &self.source;
        match &self.cell {
            _ if agrees => Ok(()),
            // A header's zone counts as an offset on each time does.
            None if matches!(self.zone, Some(Named::Zone(_))) => {
                self.overrules = true;
                Ok(())
            }
            Some(cell) => Err(Fault::File(format!(
                "is in {} by {source}, which --timezone contradicts; leave out --timezone, or keep \
                 that column as a metric with --text {source}",
                shown(cell)
            ))),
            None => Err(Fault::File(format!(
                "is in the zone that the file names in {source}, which --timezone contradicts; \
                 leave out or correct --timezone, or correct the file"
            ))),
        }
    }
}

/// Whether it could be an epoch time, by its size.
pub fn is_likely_epoch(text: &str) -> bool {
    time::epoch(text, None).is_ok_and(|time| time >= EPOCH_NANOS_MIN)
}

/// With the flag that would help.
impl From<TimeFault> for Fault {
    fn from(fault: TimeFault) -> Self {
        match fault {
            TimeFault::IntervalOrOffset => Self::File(format!(
                "{fault}; --time-format interval reads its start, and a pattern such as '%Y-%m-%d %H:%M%:z' an offset"
            )),
            TimeFault::Abbreviation(_) => {
                Self::File(format!("{fault}; give --timezone the offset that is meant"))
            }
            TimeFault::DateDigits => Self::Row(format!(
                "{fault}; say what it is with --time-format: s, ms, us, ns, excel or a pattern such as %Y%m%d"
            )),
            TimeFault::Unknown => {
                Self::Row(format!("{fault}; --time-format takes one such as '%d/%m/%y %H:%M'"))
            }
            other => Self::Row(other.to_string()),
        }
    }
}
