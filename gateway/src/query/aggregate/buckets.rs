//! Cutting time into buckets, on the epoch's grid or on a zone's clock.

use std::ops::Range;
use std::str::FromStr;

use jiff::Span;
use jiff::civil::{Date, date};
use jiff::tz::TimeZone;

use crate::base::time::{self, SECOND, instant};

const DAY: i64 = 86_400 * SECOND;
/// In days since 1970 began, on a Thursday.
const FIRST_MONDAY: i64 = 4;

/// The length of a bucket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Every {
    Nanos(i64),
    Months(i64),
}

#[derive(Debug, thiserror::Error)]
pub enum EveryError {
    #[error(transparent)]
    Syntax(#[from] time::DurationError),
    #[error("a bucket cannot have the length 0")]
    Zero,
}

impl FromStr for Every {
    type Err = EveryError;

    fn from_str(text: &str) -> Result<Self, EveryError> {
        let months = text.parse::<Span>().ok().and_then(|span| {
            let months = i64::from(span.get_years()) * 12 + i64::from(span.get_months());
            (months > 0 && span.years(0).months(0).is_zero()).then_some(months)
        });
        match months {
            Some(months) => Ok(Self::Months(months)),
            None => match time::nanos(time::parse_duration(text)?) {
                0 => Err(EveryError::Zero),
                nanos => Ok(Self::Nanos(nanos)),
            },
        }
    }
}

#[derive(Clone, Debug)]
pub struct Buckets {
    /// Without it, one bucket starts at `origin`.
    every: Option<Every>,
    zone: Option<TimeZone>,
    origin: i64,
    /// The day on which a zone's weeks begin, from 1970.
    first_weekday: i64,
}

impl Buckets {
    pub fn new(every: Option<Every>, zone: Option<TimeZone>, range_start: i64) -> Self {
        Self { every, zone, origin: range_start, first_weekday: FIRST_MONDAY }
    }

    /// A zone's weeks begin on Thursday too, as the epoch's do.
    pub fn with_epoch_weeks(self) -> Self {
        Self { first_weekday: 0, ..self }
    }

    /// The times of the bucket that holds `time`.
    pub fn of(&self, time: i64) -> Range<i64> {
        match (self.every, &self.zone) {
            (None, _) => self.origin..i64::MAX,
            (Some(Every::Nanos(length)), None) => {
                let start = time - time.rem_euclid(length);
                start..start.saturating_add(length)
            }
            (Some(Every::Nanos(length)), Some(zone)) if length % DAY != 0 => {
                let clock = Clock { zone, length: length.into() };
                clock.start(time)..clock.end(time)
            }
            (Some(Every::Nanos(length)), Some(zone)) => {
                let today = local(zone, time).div_euclid(DAY.into()) as i64;
                let first = if length % (7 * DAY) == 0 { self.first_weekday } else { 0 };
                let span = |days: i64| Span::new().try_days(first + days);
                on_calendar(zone, time, today - first, length / DAY, span)
            }
            (Some(Every::Months(length)), zone) => {
                let zone = &zone.clone().unwrap_or(TimeZone::UTC);
                let today = zone.to_datetime(instant(time));
                let month = (i64::from(today.year()) - 1970) * 12 + i64::from(today.month()) - 1;
                on_calendar(zone, time, month, length, |months| Span::new().try_months(months))
            }
        }
    }

    /// About how many buckets `times` has.
    pub fn count(&self, times: &Range<i64>) -> u64 {
        let length = match self.every {
            None => i64::MAX,
            Some(Every::Nanos(length)) => length,
            Some(Every::Months(months)) => months.saturating_mul(30 * DAY),
        };
        (times.end.saturating_sub(times.start).max(0) as u64).div_ceil(length as u64)
    }
}

/// A bucket of `length` days or months. `number` is that of the day or month of `time`, from 1970.
fn on_calendar(
    zone: &TimeZone,
    time: i64,
    number: i64,
    length: i64,
    span: impl Fn(i64) -> Result<Span, jiff::Error>,
) -> Range<i64> {
    const EPOCH: Date = date(1970, 1, 1);
    let start_of = |number: i64| {
        let start =
            span(number).and_then(|span| zone.to_timestamp(EPOCH.checked_add(span)?.into()));
        let beyond = if number < 0 { i64::MIN } else { i64::MAX };
        start.map_or(beyond, |start| saturated(start.as_nanosecond()))
    };
    let first = number - number.rem_euclid(length);
    match start_of(first + length) {
        // A clock that is set back across midnight shows the old day once more.
        end if end <= time => end..start_of(first + 2 * length),
        end => start_of(first)..end,
    }
}

/// Buckets that start where a zone's clock shows a multiple of `length`, or jumps over one.
struct Clock<'a> {
    zone: &'a TimeZone,
    length: i128,
}

impl Clock<'_> {
    fn start(&self, mut time: i64) -> i64 {
        loop {
            let start = saturated(i128::from(time) - self.elapsed(time));
            let change = self.zone.preceding(instant(time.saturating_add(1))).next();
            match change.map(|change| saturated(change.timestamp().as_nanosecond())) {
                Some(change) if change > start && self.is_edge(change) => return change,
                Some(change) if change > start => time = change - 1,
                _ => return start,
            }
        }
    }

    fn end(&self, mut time: i64) -> i64 {
        loop {
            let end = saturated(i128::from(time) - self.elapsed(time) + self.length);
            let change = self.zone.following(instant(time)).next();
            match change.map(|change| saturated(change.timestamp().as_nanosecond())) {
                Some(change) if change <= end && change < i64::MAX => {
                    if self.is_edge(change) {
                        return change;
                    }
                    time = change;
                }
                _ => return end,
            }
        }
    }

    /// How far the clock is past a multiple.
    fn elapsed(&self, time: i64) -> i128 {
        local(self.zone, time).rem_euclid(self.length)
    }

    fn is_edge(&self, change: i64) -> bool {
        let multiple = |time| local(self.zone, time).div_euclid(self.length);
        self.elapsed(change) == 0 || multiple(change) != multiple(change - 1)
    }
}

/// What the zone's clock shows, as nanoseconds since it showed 1970.
fn local(zone: &TimeZone, time: i64) -> i128 {
    i128::from(time) + i128::from(zone.to_offset(instant(time)).seconds()) * i128::from(SECOND)
}

fn saturated(nanos: i128) -> i64 {
    nanos.clamp(i64::MIN.into(), i64::MAX.into()) as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets(every: &str, zone: &str) -> Buckets {
        Buckets::new(Some(every.parse().unwrap()), Some(time::parse_zone(zone).unwrap()), 0)
    }

    #[test]
    fn buckets_follow_the_local_clock() {
        let has = |every: &str, zone: &str, start: &str, minutes: i64| {
            let start = time::parse_time(start, None).unwrap();
            let expected = start..start + minutes * 60 * SECOND;
            for time in [start, expected.end - 1] {
                assert_eq!(buckets(every, zone).of(time), expected, "{every} in {zone}");
            }
        };
        has("1d", "Europe/Berlin", "2025-03-30T00:00+01:00", 23 * 60);
        has("24h", "Europe/Berlin", "2025-10-26T00:00+02:00", 25 * 60);
        has("1h", "Europe/Berlin", "2025-10-26T02:00+02:00", 60);
        has("1h", "Europe/Berlin", "2025-10-26T02:00+01:00", 60);
        has("6h", "Europe/Berlin", "2025-10-26T00:00+02:00", 7 * 60);
        has("2h", "Europe/Berlin", "2025-03-30T03:00+02:00", 60);
        has("1h", "Asia/Kathmandu", "2025-01-01T05:00+05:45", 60);
        has("1d", "America/Sao_Paulo", "2018-11-04T01:00-02:00", 23 * 60);
        has("1d", "America/Havana", "2024-11-03T00:00-04:00", 25 * 60);
        has("1w", "Europe/Berlin", "2025-03-24T00:00+01:00", (7 * 24 - 1) * 60);
        has("1mo", "Europe/Berlin", "2025-03-01T00:00+01:00", (31 * 24 - 1) * 60);
        has("1y", "UTC", "2024-01-01T00:00Z", 366 * 24 * 60);
    }

    #[test]
    fn buckets_tile_time_in_odd_zones() {
        let zones = "Australia/Lord_Howe America/St_Johns Pacific/Apia Africa/Monrovia -11:30";
        let mut random = fastrand::Rng::with_seed(5);
        for zone in zones.split(' ') {
            let changes = time::parse_zone(zone).unwrap();
            let changes = changes.following(instant(0)).take(60);
            let changes = changes.map(|change| change.timestamp().as_nanosecond() as i64);
            for change in changes.chain([0, i64::MAX - 1]) {
                for every in ["7m", "1h", "5h", "1d", "36h", "7d", "3mo", "9000y"] {
                    let near = change.saturating_add(random.i64(-7200..7200) * SECOND);
                    let (buckets, time) = (buckets(every, zone), near.clamp(0, i64::MAX - 1));
                    let bucket = buckets.of(time);
                    assert!(bucket.contains(&time), "{every} in {zone} at {time}");
                    for inside in [bucket.start.max(0), bucket.end - 1] {
                        assert_eq!(buckets.of(inside), bucket, "{every} in {zone} at {time}");
                    }
                }
            }
        }
    }
}
