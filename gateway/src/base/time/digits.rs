//! Digits such as `20250301`, which are an epoch number and also a date.

use jiff::tz::TimeZone;

use super::{instant, parse_epoch, rfc3339};

/// 2001-01-01T00:00:00Z.
const PROGRAMS_SEND_FROM: i64 = 978_307_200_000_000_000;
const YEAR: i64 = 366 * 86_400_000_000_000;

/// The ways to write a date in digits, the most usual first. `y` is a year without its century.
const LAYOUTS: &str = "YYYY YYYYMM YYYYMMDD YYYYMMDDhh YYYYMMDDhhmm YYYYMMDDhhmmss YYYYMMDDhhmmss___ \
                       DDMMYYYY MMDDYYYY YYYYDDMM DDMMYYYYhhmm MMDDYYYYhhmm DDMMYYYYhhmmss MMDDYYYYhhmmss \
                       YYYY.MM YYYY.M YYYY.MMDD MM.YYYY M.YYYY MMYYYY yyMMDD DDMMyy MMDDyy yyMMDDhhmmss \
                       YYYYM YYYYMDD YYYYMMD";

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "can be the date {date} or an epoch number, which is {}; \
     write the time that you mean as RFC 3339, such as {date}{}Z",
    epoch.map_or("after 2262".into(), rfc3339),
    &"2000-01-01T00:00:00"[date.len()..]
)]
pub struct DateOrEpoch {
    /// As much of `2025-03-01T00:00:00` as the digits have.
    date: String,
    epoch: Option<i64>,
}

/// Refuses an epoch number that may have been meant as a date.
pub fn check_digits(text: &str, now: i64) -> Result<(), DateOrEpoch> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    // Nine decimals are how the SDK sends every time.
    if fraction.len() == 9 || !whole.bytes().chain(fraction.bytes()).all(|c| c.is_ascii_digit()) {
        return Ok(());
    }
    let epoch = parse_epoch(text.as_bytes(), None).ok();
    let years = match epoch {
        Some(time) if time > now.saturating_add(YEAR) => {
            // Programs end open ranges with such times, so only a likely date stands against them.
            1970..=u32::from(TimeZone::UTC.to_datetime(instant(now)).year().unsigned_abs()) + 5
        }
        Some(PROGRAMS_SEND_FROM..) => return Ok(()),
        _ => 1900..=2262,
    };
    let mut readings = [text, whole]
        .into_iter()
        .flat_map(|text| LAYOUTS.split(' ').filter_map(move |layout| read_digits(text, layout)));
    match readings.find(|(year, _)| years.contains(year)) {
        Some((_, date)) => Err(DateOrEpoch { date, epoch }),
        None => Ok(()),
    }
}

/// The year and the date. February 31 passes, since it is a slip and no epoch number.
pub fn read_digits(text: &str, layout: &str) -> Option<(u32, String)> {
    if text.len() != layout.len() || text.find('.') != layout.find('.') {
        return None;
    }
    let field = |letter| text[layout.find(letter)?..=layout.rfind(letter)?].parse::<u32>().ok();
    let year = field('Y').or_else(|| Some(2000 + field('y')?))?;
    let mut date = year.to_string();
    let parts = [
        ('M', '-', 1..=12),
        ('D', '-', 1..=31),
        ('h', 'T', 0..=24),
        ('m', ':', 0..=59),
        ('s', ':', 0..=59),
    ];
    for (letter, separator, allowed) in parts {
        match field(letter) {
            Some(number) if allowed.contains(&number) => date += &format!("{separator}{number:02}"),
            Some(_) => return None,
            None => break,
        }
    }
    Some((year, date))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In March 2026.
    const NOW: i64 = 1_773_000_000_000_000_000;

    #[test]
    fn digits_that_are_also_a_date_are_refused() {
        for (text, date) in [
            ("2025", "2025"),
            ("202503", "2025-03"),
            ("20250301", "2025-03-01"),
            ("2025030100", "2025-03-01T00"),
            ("1999123123", "1999-12-31T23"),
            ("202503010000", "2025-03-01T00:00"),
            ("209912312400", "2099-12-31T24:00"),
            ("20250301000000", "2025-03-01T00:00:00"),
            ("20250301120000250", "2025-03-01T12:00:00"),
            ("20250301120000.25", "2025-03-01T12:00:00"),
            ("20250301.1200", "2025-03-01"),
            ("2025.03", "2025-03"),
            ("2025.3", "2025-03"),
            ("2025.75", "2025"),
            ("03.2025", "2025-03"),
            ("31032025", "2025-03-31"),
            ("03312025", "2025-03-31"),
            ("250301", "2025-03-01"),
            ("250301120000", "2025-03-01T12:00:00"),
            ("2025301", "2025-03-01"),
            ("20250231", "2025-02-31"),
        ] {
            assert_eq!(check_digits(text, NOW).map_err(|both| both.date), Err(date.into()));
        }
        assert_eq!(
            check_digits("20250301", NOW).unwrap_err().to_string(),
            "can be the date 2025-03-01 or an epoch number, which is 1970-08-23T09:05:01Z; \
             write the time that you mean as RFC 3339, such as 2025-03-01T00:00:00Z"
        );
    }

    #[test]
    fn what_programs_send_passes() {
        let texts = "0 1 86400 631152000 1708010100 1712120000000 2000000000 2147483647 2503010000 \
                     2099010100 4102444800 9999999999 2025.000000000 2025030100.000000000 2.025e3 noon é";
        texts.split(' ').for_each(|text| assert_eq!(check_digits(text, NOW), Ok(()), "{text}"));
        // The day comes when this is simply the time.
        assert_eq!(check_digits("2025030100", 2_025_000_000_000_000_000), Ok(()));

        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..5000 {
            // 2001 to 2031 in every unit, and on to 2255 in all but seconds.
            let [near, far] =
                [1_956_000_000, 9_000_000_000].map(|end| random.i64(978_307_200..end));
            let finer = ["000", "000000", "000000000"]
                .map(|zeros| [format!("{near}{zeros}"), format!("{far}{zeros}")]);
            for text in finer.into_iter().flatten().chain([format!("{near}"), format!("{near}.5")])
            {
                assert_eq!(check_digits(&text, NOW), Ok(()), "{text}");
            }
        }
    }
}
