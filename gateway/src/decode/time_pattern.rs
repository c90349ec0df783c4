//! A strftime pattern, read as loggers fill it: `100` under `%H%M` is 01:00, and `2400` ends the day.

use std::borrow::Cow;

use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::Offset;

use super::dates::ParsedDate;

#[derive(Clone, Debug)]
pub struct Pattern {
    text: String,
    runs: Vec<Run>,
    /// Where it has `%Z`.
    abbreviation: Option<usize>,
}

/// Directives that make one number together. A program that took it for one has dropped its leading zeros.
#[derive(Clone, Debug)]
struct Run {
    /// In the pattern.
    start: usize,
    digits: usize,
    /// How many digits come before the hour.
    hour: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error(transparent)]
    Mismatch(#[from] jiff::Error),
    #[error("%Z is no known abbreviation of a zone")]
    Abbreviation,
    #[error("the hour is 24, but it is not midnight")]
    PastMidnight,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        let (mut runs, mut abbreviation, mut run_end, mut at) = (Vec::<Run>::new(), None, None, 0);
        while let Some(start) = text[at..].find('%').map(|found| at + found) {
            let rest = &text[start + 1..];
            let flags = rest.find(|next| !"-_0^#".contains(next)).unwrap_or(rest.len());
            let Some(letter) = rest[flags..].chars().next() else { break };
            at = start + 1 + flags + letter.len_utf8();
            let digits = match letter {
                'Y' => 4,
                'j' => 3,
                'y' | 'm' | 'd' | 'e' | 'H' | 'k' | 'I' | 'l' | 'M' | 'S' => 2,
                _ => {
                    abbreviation = abbreviation.or((letter == 'Z' && flags == 0).then_some(start));
                    continue;
                }
            };
            if run_end.replace(at) != Some(start) {
                runs.push(Run { start, digits: 0, hour: None });
            }
            if let Some(run) = runs.last_mut() {
                run.hour = run.hour.or(matches!(letter, 'H' | 'k').then_some(run.digits));
                run.digits += digits;
            }
        }
        // One directive reads a short number by itself, and a year has no zeros to lose.
        let has_lost_zeros = |run: &Run| run.digits > 3 && !text[run.start..].starts_with("%Y");
        runs.retain(|run| has_lost_zeros(run) || run.digits > 4 || run.hour.is_some());
        Self { text: text.into(), runs, abbreviation }
    }

    /// Without a last `%f` and what parts it from the seconds.
    pub fn without_fraction(&self) -> Self {
        let fraction = self.text.rsplit_once('%').filter(|(_, last)| {
            matches!(last.trim_start_matches(|next| ".369".contains(next)), "f" | "N")
        });
        Self::new(fraction.map_or(&*self.text, |(start, _)| start.trim_end_matches([' ', '.'])))
    }

    pub fn read(&self, text: &str) -> Result<ParsedDate, PatternError> {
        let (mut pattern, mut text) = (Cow::Borrowed(&*self.text), Cow::Borrowed(text));
        let (mut abbreviation, mut is_next_day) = (None, false);
        // A word of this length keeps the places of the runs.
        if let Some(start) = self.abbreviation {
            pattern.to_mut().replace_range(start..start + 2, "%%");
        }
        let mut runs = self.runs.iter().peekable();
        for stop in self.abbreviation.into_iter().chain([usize::MAX]) {
            while let Some(run) = runs.next_if(|run| run.start < stop) {
                let at = BrokenDownTime::parse_prefix(&pattern[..run.start], &*text)?.1;
                is_next_day |= run.mend(&mut text, at);
            }
            if stop != usize::MAX {
                let at = BrokenDownTime::parse_prefix(&pattern[..stop], &*text)?.1;
                let rest = text.get(at..).unwrap_or_default();
                let length = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
                let known = crate::base::time::abbreviation(&rest[..length]);
                abbreviation = Some(known.ok_or(PatternError::Abbreviation)?);
                text.to_mut().replace_range(at..at + length, "%");
            }
        }

        let parts = BrokenDownTime::parse(&*pattern, &*text)?;
        if let Some(instant) = parts.timestamp() {
            return Ok(ParsedDate::exactly(Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
        }
        let mut local = parts.to_datetime()?;
        if is_next_day {
            if local != local.start_of_day() {
                return Err(PatternError::PastMidnight);
            }
            local = local.tomorrow()?;
        }
        if parts.iana_time_zone().is_some() {
            let zoned = parts.to_zoned_datetime()?;
            let zoned = if is_next_day { zoned.tomorrow()? } else { zoned };
            return Ok(ParsedDate::exactly(zoned.datetime(), Some(zoned.offset())));
        }
        // In ISO 8601 a final Z means UTC, though the pattern takes it as a mere letter.
        let is_utc = pattern.ends_with('Z') || pattern.ends_with("UTC");
        let offset = parts.offset().or(is_utc.then_some(Offset::UTC));
        Ok(ParsedDate { abbreviation, ..ParsedDate::exactly(local, offset) })
    }
}

impl Run {
    /// Gives the digits at `at` their full length. Says whether their hour was 24, which it makes 00.
    fn mend(&self, text: &mut Cow<'_, str>, at: usize) -> bool {
        let Some(rest) = text.get(at..) else { return false };
        let at = at + rest.len() - rest.trim_start_matches(' ').len();
        let found = text[at..].bytes().take_while(u8::is_ascii_digit).count();
        if (1..self.digits).contains(&found) {
            text.to_mut().insert_str(at, &"0".repeat(self.digits - found));
        }
        let hour = self.hour.map(|before| at + before..at + before + 2);
        let hour = hour.filter(|hour| text.get(hour.clone()) == Some("24"));
        hour.map(|hour| text.to_mut().replace_range(hour, "00")).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(pattern: &str, text: &str) -> Option<String> {
        let spelled = Pattern::new(pattern).read(text).ok()?;
        let local = spelled.dates[0]?.to_datetime(spelled.clock?);
        Some(format!("{local}{}", spelled.abbreviation.unwrap_or_default()))
    }

    #[test]
    fn lost_zeros_are_put_back() {
        for (pattern, text, expected) in [
            ("%Y %j %H%M", "2018 291 100", "2018-10-18T01:00:00"),
            ("%Y %j %H%M", "2018 1 5", "2018-01-01T00:05:00"),
            ("%Y %j %H%M", "2018 291 1300", "2018-10-18T13:00:00"),
            ("%Y %j %H%M", "2018 365 2400", "2019-01-01T00:00:00"),
            ("%H%M%S %d%m%y", "12030 10325", "2025-03-01T01:20:30"),
            ("%Y %m%d %H:%M", "2025 111 24:00", "2025-01-12T00:00:00"),
            ("%a %b %e %H%M %Z %y%m", "Mon Jul 14 900 CEST 2507", "2025-07-14T09:00:00CEST"),
        ] {
            assert_eq!(read(pattern, text).as_deref(), Some(expected), "{text}");
        }
        for (pattern, text) in [
            ("%F %H%M", "2018-01-01 95"),
            ("%F %H%M", "2018-01-01 2430"),
            ("%F %Z", "2018-01-01 é"),
            ("%", "é"),
        ] {
            assert_eq!(read(pattern, text), None, "{text}");
        }
    }
}
