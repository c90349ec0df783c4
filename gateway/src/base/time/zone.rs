//! Time zones as people and firmware name them.
//!
//! People count hours east of Greenwich, so Berlin is `UTC+1`. POSIX counts them west: `CET-1`.

use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Offset, TimeZone};
use serde::{Deserialize, Deserializer, de};

use super::abbreviation::ABBREVIATIONS;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ZoneError {
    #[error("{0:?} is not a time zone such as UTC, Europe/Berlin, UTC-5 or +01:00")]
    Unknown(String),
    #[error(
        "{text:?} can be UTC{written}, as it is written, or UTC{}, as POSIX reads its sign; \
         give one of those, or a name such as Europe/Berlin",
        written.negate()
    )]
    TwoSigns { text: String, written: Offset },
}

/// Reads an IANA name, an offset such as `+01:00` or `UTC-5`, or a POSIX TZ string.
pub fn parse_zone(text: &str) -> Result<TimeZone, ZoneError> {
    let Some((name, sign, written)) = name_and_offset(text) else {
        // An offset that was not understood above must not be taken for POSIX's here.
        let zone = DateTimeParser::new().parse_time_zone(text).ok();
        let zone = zone.filter(|zone| zone.iana_name().is_some() || text.contains(','));
        return zone.ok_or_else(|| ZoneError::Unknown(text.into()));
    };
    let is_utc = ["", "UTC", "GMT", "UT"].contains(&&*name);
    let stands_for = |offset: Offset| match name.strip_prefix('<') {
        Some(quoted) => name_and_offset(quoted.trim_end_matches('>'))
            .is_some_and(|(_, _, stated)| stated == offset),
        None => ABBREVIATIONS.contains(&(name.clone(), offset.seconds())),
    };
    let posix = written.negate();
    let unknown = || Err(ZoneError::Unknown(text.into()));
    let offset = match sign {
        None if name.is_empty() => return unknown(),
        _ if written.is_zero() && !(is_utc || name == "ETC/GMT" || stands_for(written)) => {
            return unknown();
        }
        _ if written.is_zero() => Some(written),
        Some(_) if is_utc => Some(written),
        // `PST-8` is Manila to POSIX, and Los Angeles to people.
        Some(_) => (stands_for(posix) && !stands_for(written)).then_some(posix),
        None if stands_for(posix) => Some(posix),
        // Only POSIX leaves the sign out after an abbreviation, unless that says otherwise: `CET1`.
        None => (!is_utc && name.len() <= 4 && !stands_for(written)).then_some(posix),
    };
    offset.map(TimeZone::fixed).ok_or_else(|| ZoneError::TwoSigns { text: text.into(), written })
}

/// Splits `utc+5:30` into its name in capitals, its sign, and its offset as people read it.
fn name_and_offset(text: &str) -> Option<(String, Option<char>, Offset)> {
    // U+2212 is the minus of typeset text.
    let text = text.trim().to_ascii_uppercase().replace('\u{2212}', "-");
    let name_end = match text.strip_prefix('<') {
        Some(_) => text.find('>')? + 1,
        None if text.starts_with("ETC/GMT") => "ETC/GMT".len(),
        None => text.find(|letter: char| !letter.is_ascii_alphabetic())?,
    };
    let (name, rest) = text.split_at(name_end);
    let rest = rest.trim_start();
    let sign = rest.chars().next().filter(|sign| ['+', '-'].contains(sign));
    let clock = rest[usize::from(sign.is_some())..].trim_start();
    if !clock.bytes().all(|byte| byte.is_ascii_digit() || byte == b':') {
        return None;
    }
    let (hours, minutes) = match clock.split_once(':') {
        Some(parts) => parts,
        None if clock.len() > 2 => clock.split_at(clock.len() - 2),
        None => (clock, "00"),
    };
    let (minutes, seconds) = minutes.split_once(':').unwrap_or((minutes, "00"));
    let part = |digits: &str, widths: &[usize], most: i32| {
        digits
            .parse::<i32>()
            .ok()
            .filter(|number| widths.contains(&digits.len()) && *number <= most)
    };
    let seconds =
        part(hours, &[1, 2], 24)? * 3600 + part(minutes, &[2], 59)? * 60 + part(seconds, &[2], 59)?;
    let offset = Offset::from_seconds(if sign == Some('-') { -seconds } else { seconds }).ok()?;
    Some((name.into(), sign, offset))
}

/// For a key of the configuration file.
pub fn deserialize_zone<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<TimeZone>, D::Error> {
    parse_zone(&String::deserialize(deserializer)?).map(Some).map_err(de::Error::custom)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In January and in July.
    fn minutes_east(text: &str) -> [i32; 2] {
        let zone = parse_zone(text).unwrap_or_else(|error| panic!("{error}"));
        ["2025-01-10T00:00Z", "2025-07-10T00:00Z"]
            .map(|time| zone.to_offset(time.parse().unwrap()).seconds() / 60)
    }

    #[test]
    fn an_offset_means_what_people_mean() {
        for (texts, minutes) in [
            ("UTC+1|GMT+1|utc+01|UTC +1|UTC + 1|UT+1|+1|+01:00|+0100|+01:00:00", 60),
            ("UTC-5|gmt-05|UTC\u{2212}5|-05:00", -300),
            ("GMT-07:00|GMT-0700", -420),
            ("utc+05:30|UTC+5:30|GMT+530", 330),
            ("UTC-0:30", -30),
            ("UTC|utc|GMT|UTC0|GMT0|UTC+0|GMT-0|Etc/GMT|Etc/GMT+0|Etc/UTC|WET0", 0),
        ] {
            texts
                .split('|')
                .for_each(|text| assert_eq!(minutes_east(text), [minutes; 2], "{text}"));
        }
    }

    #[test]
    fn posix_keeps_its_sign_where_rules_or_the_name_show_it() {
        for (text, minutes) in [
            ("CET-1CEST,M3.5.0,M10.5.0/3", [60, 120]),
            ("EST+5EDT,M3.2.0/2,M11.1.0/2", [-300, -240]),
            ("GMT0BST,M3.5.0/1,M10.5.0", [0, 60]),
            ("<-04>4<-03>,M9.1.6/24,M4.1.6/24", [-180, -240]),
            ("EST5EDT", [-300, -240]),
            ("EST+5", [-300; 2]),
            ("PST8", [-480; 2]),
            ("BRT3", [-180; 2]),
            ("CET-1", [60; 2]),
            ("CST-8", [480; 2]),
            ("IST-5:30", [330; 2]),
            ("<+0545>-5:45", [345; 2]),
            ("<-03>3", [-180; 2]),
        ] {
            assert_eq!(minutes_east(text), minutes, "{text}");
        }
    }

    #[test]
    fn a_doubtful_sign_is_refused_with_both_readings() {
        for text in
            "CET+1 EST-5 PST-8 MSK+3 CET1 UTC1 XYZ-2 Etc/GMT+5 etc/gmt-14 <+03>+3".split(' ')
        {
            assert!(matches!(parse_zone(text), Err(ZoneError::TwoSigns { .. })), "{text}");
        }
        let error = parse_zone("Etc/GMT+5").unwrap_err().to_string();
        assert!(error.contains("UTC+05, as it is written, or UTC-05, as POSIX"), "{error}");
        for text in
            "|5|CET+0|UTC+|UTC+5.5|UTC+5:3|UTC+99|UTC+1:75|UTC+1x|UTC+1DST|<|é+1|Mars/Olympus"
                .split('|')
        {
            assert_eq!(parse_zone(text), Err(ZoneError::Unknown(text.into())));
        }
    }
}
