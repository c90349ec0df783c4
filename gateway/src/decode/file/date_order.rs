//! What a file's dates show of their order, and whether its epoch times are rather dates in digits.

use anyhow::bail;
use itertools::Itertools;
use jiff::civil::Date;

use super::conventions::{Convention, Conventions, Example};
use crate::base::time;
use crate::decode::dates::ParsedDate;

/// Each with its pattern. Other dates in digits are no likely epoch times.
const DIGIT_LAYOUTS: [(&str, &str); 7] = [
    ("YYYYMMDDhh", "%Y%m%d%H"),
    ("yyMMDDhhmm", "%y%m%d%H%M"),
    ("yyMMDDhhmmss", "%y%m%d%H%M%S"),
    ("DDMMyyhhmm", "%d%m%y%H%M"),
    ("MMDDyyhhmm", "%m%d%y%H%M"),
    ("DDMMYYYYhhmmss", "%d%m%Y%H%M%S"),
    ("MMDDYYYYhhmmss", "%m%d%Y%H%M%S"),
];

/// Of dates that may have their day or their month first, or like `07/20/24` their year.
#[derive(Default)]
pub struct DateOrder {
    pub rows: u64,
    day_or_month: Conventions,
    first: Option<Example>,
    /// Whether one cannot have a short year first.
    is_year_last: bool,
}

/// Of epoch times that are dates too, such as `1508132300`.
pub struct DigitDates {
    /// Those that all rows so far fit.
    pub layouts: Vec<(&'static str, &'static str)>,
    first: Option<(Example, i64)>,
}

impl DateOrder {
    /// The date that is meant, as far as the rows so far show.
    #[inline]
    pub fn date(&mut self, text: &str, spelled: &ParsedDate, line: u64) -> Option<Date> {
        self.rows += 1;
        self.is_year_last |= spelled.year_first.is_none();
        Example::keep_first(&mut self.first, line, text);
        let [day_first, month_first] = spelled.dates;
        if !(spelled.is_dotted && day_first.is_some() && month_first.is_some()) {
            self.day_or_month.note(line, text, &spelled.dates);
        }
        match self.day_or_month.followed() {
            Convention::Second => month_first,
            _ => day_first.or(month_first),
        }
    }

    /// `year` is the directive of the dates' year.
    pub fn settle(&self, year: &str) -> anyhow::Result<()> {
        if let Some(first) = self.first.as_ref().filter(|_| !self.is_year_last) {
            bail!(
                "the date {first} may have its year first or last; say which with --time-format, \
                 such as '%y/%m/%d %H:%M', '%d/%m/%y %H:%M' or '%m/%d/%y %H:%M'"
            );
        }
        let fix = format!(
            "say which with --time-format, such as '%d/%m/{year} %H:%M' or '%m/%d/{year} %H:%M'"
        );
        match self.day_or_month.followed() {
            Convention::First | Convention::Second => Ok(()),
            Convention::Open(date) => {
                bail!("the date {date} may have its day or its month first; {fix}")
            }
            Convention::Mixed(day, month) => {
                bail!("the date {day} has its day first, but {month} its month; {fix}")
            }
        }
    }
}

impl Default for DigitDates {
    fn default() -> Self {
        Self { layouts: DIGIT_LAYOUTS.into(), first: None }
    }
}

impl DigitDates {
    /// Takes an epoch time, and what it stands for as one.
    #[inline]
    pub fn note(&mut self, text: &str, time: i64, line: u64) {
        if !self.layouts.is_empty() {
            self.layouts.retain(|(layout, _)| date_in_digits(text, layout).is_some());
            self.first.get_or_insert_with(|| (Example { line, text: text.into() }, time));
        }
    }

    pub fn settle(&self) -> anyhow::Result<()> {
        let Some((first, time)) = self.first.as_ref().filter(|_| !self.layouts.is_empty()) else {
            return Ok(());
        };
        let mut dates = self.layouts.iter().filter_map(|(layout, pattern)| {
            Some(format!("{} with --time-format {pattern}", date_in_digits(&first.text, layout)?))
        });
        bail!(
            "every time is both an epoch number and a date: {first} is {} with --time-format {}, or {}",
            time::rfc3339(*time),
            if self.layouts[0].0.len() == 10 { "s" } else { "ms" },
            dates.join(", or ")
        )
    }
}

fn date_in_digits(text: &str, layout: &str) -> Option<String> {
    let digits = text.strip_suffix(".0").unwrap_or(text);
    // A spreadsheet drops a leading zero.
    let digits = if digits.len() % 2 == 1 { format!("0{digits}") } else { digits.into() };
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (year, date) = time::read_digits(&digits, layout)?;
    let (year, date) = match year {
        2080.. if layout.starts_with('y') => (year - 100, format!("19{}", &date[2..])),
        _ => (year, date),
    };
    // Round epoch numbers end in what would be the year 2000.
    let is_round = year == 2000 && !layout.starts_with(['y', 'Y']);
    ((1980..2040).contains(&year) && !is_round).then_some(date)
}
