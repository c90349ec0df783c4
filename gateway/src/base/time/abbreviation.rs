//! Abbreviations of zones, such as `CEST`. Some stand for several offsets.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use itertools::Itertools;
use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};

/// What people write, though the zone database does not, in hours.
const UNOFFICIAL: [(&str, i32); 7] =
    [("MEZ", 1), ("MESZ", 2), ("SGT", 8), ("BRT", -3), ("AST", 3), ("BST", 6), ("SST", 8)];

/// The abbreviations that zones go by, each with every offset in seconds that it stands for.
pub(super) static ABBREVIATIONS: LazyLock<BTreeSet<(String, i32)>> = LazyLock::new(|| {
    const WINTER_AND_SUMMER: [i64; 2] = [1_736_899_200_000_000_000, 1_752_537_600_000_000_000];
    let (zones, mut found) = (TimeZoneDatabase::bundled(), BTreeSet::new());
    for zone in zones.available().filter_map(|name| zones.get(name.as_str()).ok()) {
        for time in WINTER_AND_SUMMER {
            let info = zone.to_offset_info(super::instant(time));
            found.insert((info.abbreviation().to_uppercase(), info.offset().seconds()));
        }
    }
    found
});

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AbbreviationError {
    #[error("is in {name}, which can be {}", .offsets.iter().map(|it| format!("UTC{it}")).join(" or "))]
    Several { name: &'static str, offsets: Vec<Offset> },
    #[error("is in {name}, which is UTC{stated}, but its zone is at UTC{actual} on that day")]
    OutOfSeason { name: &'static str, stated: Offset, actual: Offset },
}

fn meanings(name: &str) -> impl Iterator<Item = (&'static str, i32)> {
    let official = ABBREVIATIONS.range((name.to_owned(), i32::MIN)..=(name.to_owned(), i32::MAX));
    let unofficial = UNOFFICIAL.into_iter().filter(move |&(known, _)| known == name);
    let official = official.map(|(name, seconds)| (&**name, *seconds));
    official.chain(unofficial.map(|(name, hours)| (name, hours * 3600)))
}

/// `text`, if it is an abbreviation in capitals.
pub fn abbreviation(text: &str) -> Option<&'static str> {
    let is_word = (3..=4).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_uppercase());
    is_word.then(|| meanings(text).next()).flatten().map(|(name, _)| name)
}

/// The zone's offsets on days around the year from `local`, and whether it then goes by `name`.
fn year_round(
    zone: &TimeZone,
    name: &str,
    local: DateTime,
) -> impl Iterator<Item = (Offset, bool)> {
    [-1, 1, -91, 91, 182].into_iter().filter_map(move |days| {
        let ahead = SignedDuration::from_hours(24 * days);
        let instant = Offset::UTC.to_timestamp(local).ok()?.checked_add(ahead).ok()?;
        let info = zone.to_offset_info(instant);
        Some((info.offset(), info.abbreviation() == name))
    })
}

/// Whether `name` can stand for `zone` at some time of the year.
pub fn goes_by(zone: &TimeZone, name: &str, local: DateTime) -> bool {
    year_round(zone, name, local)
        .any(|(offset, is_named)| is_named || meanings(name).any(|(_, it)| it == offset.seconds()))
}

/// The offset of a local time that is followed by `name`. `zone` chooses among its meanings.
pub fn abbreviated_offset(
    name: &'static str,
    local: DateTime,
    zone: Option<&TimeZone>,
) -> Result<Offset, AbbreviationError> {
    if let Some(zone) = zone
        && let Some((stated, _)) = year_round(zone, name, local).find(|&(_, is_named)| is_named)
    {
        // Some programs write the winter's name all year, whatever their clock shows.
        let actual = stated.to_timestamp(local).map_or(stated, |instant| zone.to_offset(instant));
        return (actual == stated).then_some(stated).ok_or(AbbreviationError::OutOfSeason {
            name,
            stated,
            actual,
        });
    }
    let offsets = meanings(name).filter_map(|(_, it)| Offset::from_seconds(it).ok()).collect_vec();
    let in_zone = zone.into_iter().flat_map(|zone| year_round(zone, name, local));
    match offsets[..] {
        [offset] => Ok(offset),
        _ => (in_zone.map(|(offset, _)| offset).find(|offset| offsets.contains(offset)))
            .ok_or(AbbreviationError::Several { name, offsets }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::time::parse_zone;

    #[test]
    fn the_zone_chooses_among_the_meanings() {
        for (name, local, zone, expected) in [
            ("CEST", "2025-07-14T09:00", "", "+02"),
            ("MESZ", "2025-07-14T09:00", "Europe/Berlin", "+02"),
            ("EST", "2025-01-14T09:00", "Europe/Berlin", "-05"),
            ("CST", "2025-01-14T09:00", "America/Chicago", "-06"),
            ("CST", "2025-01-14T09:00", "+08:00", "+08"),
            ("IST", "2025-07-14T09:00", "Europe/Dublin", "+01"),
            ("MSK", "2012-07-14T09:00", "Europe/Moscow", "+04"),
            ("BST", "2025-07-14T09:00", "UTC", "which can be UTC+01 or UTC+06"),
            ("CET", "2025-07-14T09:00", "Europe/Berlin", "its zone is at UTC+02 on that day"),
        ] {
            let zone = parse_zone(zone).ok();
            let offset = abbreviated_offset(
                abbreviation(name).unwrap(),
                local.parse().unwrap(),
                zone.as_ref(),
            );
            let found = offset.map_or_else(|error| error.to_string(), |offset| offset.to_string());
            assert!(found.ends_with(expected), "{name}: {found}");
        }
        assert_eq!(["OK", "WARN", "cet"].map(abbreviation), [None; 3]);
    }
}
