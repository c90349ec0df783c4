//! Zones that a file names: in a header, above it, or in a column.

use jiff::tz::{Offset, TimeZone};

use super::names;
use crate::base::time;

#[derive(Clone, Debug, PartialEq)]
pub enum Named {
    Zone(TimeZone),
    /// Such as `EST`.
    Abbreviation(&'static str),
}

/// A text that is a zone and nothing else.
pub fn parse(text: &str) -> Option<Named> {
    let start = text.get(..3).unwrap_or(text).to_ascii_uppercase();
    // Anything else with a digit could pass for POSIX: `T1`.
    let is_offset = ["UTC", "GMT"].contains(&&*start) || text.starts_with(['+', '-', '−']);
    match text {
        "Z" => Some(Named::Zone(TimeZone::UTC)),
        _ if is_offset || text.contains('/') => time::parse_zone(text).ok().map(Named::Zone),
        _ => time::abbreviation(text).map(Named::Abbreviation),
    }
}

/// The same, or a number of hours or seconds. Minutes are not read, since JavaScript counts them west.
pub fn parse_cell(text: &str) -> Option<Named> {
    let is_hhmm = text.len() == 5 && text.starts_with(['+', '-']);
    let Ok(number) = text.replace(',', ".").parse::<f64>() else { return parse(text) };
    let seconds = match number.abs() {
        0.0..=14.0 if !(is_hhmm && text.bytes().skip(1).all(|it| it.is_ascii_digit())) => {
            number * 3600.0
        }
        0.0..=1400.0 if is_hhmm => return parse(text),
        3600.0..=50_400.0 => number,
        _ => return None,
    };
    let offset = Offset::from_seconds(seconds as i32).ok().filter(|_| seconds % 900.0 == 0.0);
    offset.map(|offset| Named::Zone(TimeZone::fixed(offset)))
}

/// The zone in `Date Time, GMT-07:00`, `time_utc` or `Time (Europe/Berlin)`.
pub fn in_title(title: &str) -> Option<Named> {
    const TITLE_BYTES_MAX: usize = 200;
    let title = &title[..title.floor_char_boundary(TITLE_BYTES_MAX)];
    let mut previous = ' ';
    let mut starts = title.char_indices().filter(|&(_, letter)| {
        let before = std::mem::replace(&mut previous, letter);
        let is_word = !before.is_alphanumeric() || (before.is_lowercase() && letter.is_uppercase());
        (is_word && letter.is_alphabetic()) || ("+-".contains(letter) && "([".contains(before))
    });
    starts.find_map(|(start, _)| {
        let rest = title[start..].split(['(', ')', '[', ']', ',', ';']).next()?.trim();
        let word = rest.split(|letter: char| !letter.is_alphabetic()).next()?;
        // In `GMT+5.5` or `local, not UTC`, the word alone is not the zone.
        let is_whole = !rest.contains(char::is_numeric) && !title.to_lowercase().contains("local");
        parse(rest)
            .filter(|_| is_whole || rest != word)
            .or_else(|| parse(word).filter(|_| is_whole))
    })
}

/// The zone in `# Time zone: UTC+1`, or in the cell beside or below `timezone`.
pub fn in_remark(cell: &str, neighbours: [&str; 2]) -> Option<Named> {
    let (label, value) = cell.split_once([':', '=']).unwrap_or((cell, ""));
    let values = [value.trim()].into_iter().chain(neighbours);
    values.filter(|_| names::is_zone(label)).find_map(parse)
}
