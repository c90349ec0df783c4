//! A point's time, where its rule says it is.

use jiff::civil;
use jiff::tz::TimeZone;

use super::Rule;
use super::template::Scope;
use super::tree::Node;
use crate::ingest::{Admission, Cause, Code};
use crate::time::{self, TimeError};

/// `None` means arrival time. The JSON values that are not metrics because they are times go to `used`.
pub fn find<'a>(
    rule: &Rule,
    scope: &Scope<'a>,
    admission: &Admission<'_>,
    used: &mut Vec<&'a Node>,
) -> Result<Option<i64>, Cause> {
    let read = |text: &str| read(rule, text, admission);
    let stated = if let Some(templates) = &rule.time {
        used.extend(templates.iter().flat_map(|template| template.sources(scope)));
        templates.iter().find_map(|template| template.fill(scope, "/")).map(|text| read(&text))
    } else if let Some(node) = scope.point.at("ts").filter(|node| !matches!(node, Node::Null)) {
        used.push(node);
        Some(read(&node.spelled().unwrap_or_default()))
    } else {
        ["timestamp", "time"].iter().find_map(|key| {
            let node = scope.point.at(key)?;
            let time = read(&node.spelled()?);
            // What is no time at all is a metric. A real time that cannot be kept rejects its point.
            if time.as_ref().is_err_and(is_no_real_time) {
                return None;
            }
            used.push(node);
            Some(time)
        })
    };
    match stated {
        // A clock that is ahead was set, though wrongly, and its owner should hear of it.
        Some(Err(cause)) if rule.time_fallback && is_no_real_time(&cause) => Ok(None),
        stated => stated.transpose(),
    }
}

fn is_no_real_time(cause: &Cause) -> bool {
    matches!(cause.code, Code::InvalidTime | Code::TimeTooOld)
}

fn read(rule: &Rule, text: &str, admission: &Admission<'_>) -> Result<i64, Cause> {
    let zone = rule.timezone.as_ref().or(admission.settings.timezone.as_ref());
    let time = match time::parse_epoch(text.as_bytes(), rule.time_unit) {
        Err(TimeError::Syntax) => time::parse_time(text, None),
        epoch => epoch,
    };
    let time = match (time, zone) {
        (Err(TimeError::NoZone), Some(zone)) => local(text, zone, admission.arrival()),
        _ => time,
    };
    admission.check_time(time.map_err(|error| Cause::bad_time(text.as_bytes(), error))?)
}

/// When clocks go back an hour comes twice, and the second must not overwrite the first.
fn local(text: &str, zone: &TimeZone, arrival: i64) -> Result<i64, TimeError> {
    let local: civil::DateTime = text.parse().map_err(|_| TimeError::Syntax)?;
    let ambiguous = zone.to_ambiguous_timestamp(local);
    let readings = [ambiguous.earlier(), ambiguous.later()].into_iter().flatten();
    let readings = readings.filter_map(|instant| i64::try_from(instant.as_nanosecond()).ok());
    readings.min_by_key(|time| time.abs_diff(arrival)).ok_or(TimeError::Range)
}
