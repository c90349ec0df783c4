//! Dates and clock times as loggers and spreadsheets spell them.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

const MONTHS: &str =
    "january february march april may june july august september october november december";
const BEFORE_CLOCK: &str = " ,T_-日";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ParsedDate {
    /// With the day first, and with the month first. They are equal where the spelling leaves no doubt.
    pub dates: [Option<Date>; 2],
    /// Those who write dots put the day first, unless another date shows otherwise.
    pub is_dotted: bool,
    pub clock: Option<Time>,
    pub offset: Option<Offset>,
    /// Such as `CEST`, where there is no offset.
    pub abbreviation: Option<&'static str>,
    pub has_short_year: bool,
    /// A third reading of a date such as `24/07/20`.
    pub year_first: Option<Date>,
}

impl ParsedDate {
    pub fn exactly(local: DateTime, offset: Option<Offset>) -> Self {
        let (dates, clock) = ([Some(local.date()); 2], Some(local.time()));
        Self { dates, clock, offset, ..Self::default() }
    }

    /// Whether it says nothing of its zone.
    pub fn is_local(&self) -> bool {
        self.offset.is_none() && self.abbreviation.is_none()
    }
}

/// Whether it has a time of day and two more numbers, as a date and time has in any spelling.
pub fn looks_like_date_and_clock(text: &str) -> bool {
    let is_digit = |character: char| character.is_ascii_digit();
    let Some((before, after)) = text.split_once(':') else {
        // As in a file's name: `2026-12-30_08-00-00`.
        let lengths: Vec<_> =
            text.split(|next| !is_digit(next)).map(str::len).filter(|&n| n > 0).take(8).collect();
        return matches!(lengths[..], [4, 2, 2, 2, 2, ..] | [2, 2, 4, 2, 2, ..] | [8, 4 | 6, ..]);
    };
    let numbers = |text: &str| text.split(|next| !is_digit(next)).filter(|n| !n.is_empty()).count();
    // What follows the time of day without a space is its fraction or its offset.
    let later = after.split_once(' ').map_or("", |(_, later)| later);
    let later = if later.starts_with(['+', '-']) { 0 } else { numbers(later) };
    before.ends_with(is_digit) && after.starts_with(is_digit) && numbers(before) + later >= 3
}

/// Reads a date with a four-digit year, and the clock time and offset that may follow it.
pub fn parse(text: &str) -> Option<ParsedDate> {
    if let Ok(pieces) = Pieces::parse(text)
        && (pieces.offset().is_some() || pieces.time_zone_annotation().is_none())
    {
        let dates = [Some(pieces.date()); 2];
        let (clock, offset) = (pieces.time(), pieces.to_numeric_offset());
        return Some(ParsedDate { dates, clock, offset, ..ParsedDate::default() });
    }
    let mut scanner = Scanner(text);
    let (dates, is_dotted) = scanner.dates()?;
    scanner.after_date(ParsedDate { dates, is_dotted, ..ParsedDate::default() })
}

/// The same for a year of two digits. Without a clock time it may be something else: `1.2.24`.
pub fn parse_short_year(text: &str) -> Option<ParsedDate> {
    use Part::{Month, Small};
    let mut scanner = Scanner(text);
    let ([first, second, Small(last)], is_dotted) = scanner.parts()? else { return None };
    // In `7/1/5` or `2024-01-3`, the last number is no year.
    let digits = text[..text.len() - scanner.0.len()].bytes().rev().take_while(u8::is_ascii_digit);
    let year = |short: i8| i16::from(short) + if short < 70 { 2000 } else { 1900 };
    let date = |short, month, day| Date::new(year(short), month, day).ok();
    let (dates, year_first) = match (first, second) {
        (Small(day), Month(month)) | (Month(month), Small(day)) => {
            ([date(last, month, day); 2], None)
        }
        (Small(one), Small(other)) => {
            let is_padded = text.bytes().take(2).all(|byte| byte.is_ascii_digit());
            let year_first = date(one, other, last).filter(|_| is_padded);
            ([date(last, other, one), date(last, one, other)], year_first)
        }
        _ => return None,
    };
    let is_date = digits.count() == 2 && dates.iter().any(Option::is_some);
    let spelled =
        ParsedDate { dates, is_dotted, has_short_year: true, year_first, ..ParsedDate::default() };
    scanner.after_date(spelled).filter(|_| is_date)
}

/// Whether it is a time of day with no date, such as `9:30`, `21:15:07.5` or `9 AM`.
pub fn is_clock(text: &str) -> bool {
    let mut scanner = Scanner(text);
    scanner.digits();
    (scanner.0.starts_with(':') || is_half_day(scanner.0.trim_start()))
        && Scanner(text).clock().is_some()
}

/// Whether it is just `AM` or `PM`.
pub fn is_half_day(text: &str) -> bool {
    let mut scanner = Scanner(text);
    scanner.half_day().is_some() && scanner.0.is_empty()
}

/// Splits a date and two like times of day, such as `2024-01-13 10:00-11:00`, at their dash.
/// The second could also be an offset, as it always is after ISO's `T`.
pub fn split_interval(text: &str) -> Option<(&str, &str)> {
    let is_whole_clock = |text: &str| {
        let mut scanner = Scanner(text.trim());
        (scanner.0.len() == 4 && scanner.0.bytes().all(|byte| byte.is_ascii_digit()))
            || (scanner.clock().is_some() && scanner.0.is_empty())
    };
    let (start, end) = text.rsplit_once(['-', '–']).filter(|(_, end)| is_whole_clock(end))?;
    let mut scanner = Scanner(start);
    scanner.dates()?;
    let is_interval = !scanner.skip(BEFORE_CLOCK).contains('T')
        && is_whole_clock(scanner.0)
        && scanner.0.matches(':').count() == end.matches(':').count()
        && start.ends_with(' ') == end.starts_with(' ');
    is_interval.then(|| (start.trim_end(), end.trim_start()))
}

#[derive(Clone, Copy)]
enum Part {
    Year(i16),
    Small(i8),
    Month(i8),
}

struct Scanner<'a>(&'a str);

impl<'a> Scanner<'a> {
    fn take(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) =
            self.0.split_at(self.0.find(|next| !wanted(next)).unwrap_or(self.0.len()));
        self.0 = rest;
        taken
    }

    fn skip(&mut self, characters: &str) -> &'a str {
        let is_listed = |next| characters.chars().any(|known| known == next);
        self.take(|next| !next.is_ascii_digit() && (next.is_whitespace() || is_listed(next)))
    }

    fn digits(&mut self) -> &'a str {
        self.take(|next| next.is_ascii_digit())
    }

    /// Steps over `word`, in any letter case.
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len());
        let found = found.filter(|(start, _)| start.eq_ignore_ascii_case(word));
        found.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    /// The place among `names` of the word that comes next, which may be cut to three letters.
    fn name(&mut self, names: &str) -> Option<usize> {
        let mut ahead = Scanner(self.0);
        let word = ahead.take(|next| next.is_ascii_alphabetic());
        let word = Some(word).filter(|word| word.len() >= 3)?;
        let index = names.split(' ').position(|name| Scanner(name).eat(word))?;
        self.0 = ahead.0;
        Some(index)
    }

    fn part(&mut self) -> Option<Part> {
        match self.digits() {
            "" => Some(Part::Month(self.name(MONTHS)? as i8 + 1)),
            digits if digits.len() == 4 => digits.parse().ok().map(Part::Year),
            digits if digits.len() <= 2 => digits.parse().ok().map(Part::Small),
            _ => None,
        }
    }

    /// The three parts of a date, and whether it has dots.
    fn parts(&mut self) -> Option<([Part; 3], bool)> {
        const SEPARATORS: &str = "-/.,年月";
        self.name(WEEKDAYS);
        self.skip(",");
        let (first, separator) = (self.part()?, self.skip(SEPARATORS));
        let (second, _) = (self.part()?, self.skip(SEPARATORS));
        Some(([first, second, self.part()?], separator.starts_with('.')))
    }

    /// The two readings of the date, and whether it has dots.
    fn dates(&mut self) -> Option<([Option<Date>; 2], bool)> {
        use Part::{Month, Small, Year};
        let (parts, is_dotted) = self.parts()?;
        let date = |year, month, day| Date::new(year, month, day).ok();
        let dates = match parts.into() {
            (Year(year), Small(month) | Month(month), Small(day))
            | (Small(day), Month(month), Year(year))
            | (Month(month), Small(day), Year(year)) => [date(year, month, day); 2],
            (Small(one), Small(other), Year(year)) => {
                [date(year, other, one), date(year, one, other)]
            }
            _ => return None,
        };
        dates.iter().any(Option::is_some).then_some((dates, is_dotted))
    }

    /// Reads the rest of the text: perhaps a clock time, and then an offset or a zone's abbreviation.
    fn after_date(&mut self, mut spelled: ParsedDate) -> Option<ParsedDate> {
        self.skip(BEFORE_CLOCK);
        if self.0.is_empty() {
            return Some(spelled);
        }
        let (clock, is_next_day) = self.clock()?;
        spelled.clock = Some(clock);
        if is_next_day {
            spelled.dates = spelled.dates.map(|date| date?.tomorrow().ok());
            spelled.year_first = spelled.year_first.and_then(|date| date.tomorrow().ok());
        }
        if !self.0.is_empty() {
            let word = self.0.trim_start_matches('(').trim_end_matches(')');
            match self.offset().filter(|_| self.0.is_empty()) {
                Some(offset) => spelled.offset = Some(offset),
                None => spelled.abbreviation = Some(crate::base::time::abbreviation(word)?),
            }
        }
        Some(spelled)
    }

    /// The time of day, and whether it was 24:00.
    fn clock(&mut self) -> Option<(Time, bool)> {
        let mut hour: i8 = self.digits().parse().ok()?;
        let (minute, second) = (self.sixtieths(), self.sixtieths());
        let mut nanos = 0;
        if second.is_some() && (self.eat(".") || self.eat(",")) {
            let digits = self.digits().bytes().chain(std::iter::repeat(b'0'));
            nanos = digits.take(9).fold(0, |nanos, digit| nanos * 10 + i32::from(digit - b'0'));
        }
        self.skip("");
        if let Some(half) = self.half_day() {
            hour = (1..=12).contains(&hour).then_some(hour % 12 + 12 * half)?;
            self.skip("");
        }
        let (minute, second) = (minute.unwrap_or(0), second.unwrap_or(0));
        if (hour, minute, second, nanos) == (24, 0, 0, 0) {
            return Some((Time::midnight(), true));
        }
        Some((Time::new(hour, minute, second, nanos).ok()?, false))
    }

    /// 0 before noon, and 1 after.
    fn half_day(&mut self) -> Option<i8> {
        let spellings = [("am", 0), ("a.m.", 0), ("pm", 1), ("p.m.", 1)];
        spellings.into_iter().find(|(word, _)| self.eat(word)).map(|(_, half)| half)
    }

    /// Minutes or seconds. A space comes before them where they have a column of their own.
    fn sixtieths(&mut self) -> Option<i8> {
        let mut ahead = Scanner(self.0.strip_prefix([':', ' '])?);
        let number = ahead.digits().parse().ok()?;
        self.0 = ahead.0;
        Some(number)
    }

    fn offset(&mut self) -> Option<Offset> {
        if ["z", "utc", "gmt"].iter().any(|name| self.eat(name)) && self.0.is_empty() {
            return Some(Offset::UTC);
        }
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let (hours, minutes) = match self.digits() {
            digits if digits.len() == 4 => digits.split_at(2),
            hours => (hours, if self.eat(":") { self.digits() } else { "0" }),
        };
        let [hours, minutes] = [hours, minutes].map(|digits| digits.parse::<u8>().map(i32::from));
        // Go prints the zone's name after its offset.
        self.skip("");
        self.take(|next| next.is_ascii_uppercase());
        Offset::from_seconds(sign * (hours.ok()? * 3600 + minutes.ok()? * 60)).ok()
    }
}
