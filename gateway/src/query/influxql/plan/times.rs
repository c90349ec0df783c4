//! A statement's range of time, and its buckets.

use std::ops::Range;

use jiff::civil::DateTime;
use jiff::tz::{Offset, TimeZone};

use super::term::apply;
use crate::base::time::instant;
use crate::query::aggregate::{Buckets, Every};
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::syntax::{Cast, Expr, Operator};
use crate::query::influxql::value::Value;

/// The start of a range that names none. With the longest bucket, no start of one overflows.
pub const NO_START: i64 = -(1 << 61);
const LENGTH_MAX: i64 = 1 << 62;
pub const ALL_TIME: Range<i64> = NO_START..i64::MAX;

#[derive(Clone, Debug)]
pub struct Grid {
    pub length: i64,
    offset: i64,
    buckets: Buckets,
    zone: Option<TimeZone>,
}

impl Grid {
    /// From the arguments of `time()`. A length of 0 makes none.
    pub(super) fn new(
        arguments: &[Expr],
        now: i64,
        zone: Option<&TimeZone>,
    ) -> Result<Option<Self>> {
        let (length, offset) = match arguments {
            [length] => (length, 0),
            [length, offset] => (length, moment(offset, now, zone)?),
            _ => return Err(invalid("time dimension expected 1 or 2 arguments")),
        };
        if !length.has(&|part| matches!(part, Expr::Duration(_))) {
            return Err(invalid("time dimension must have duration argument"));
        }
        Ok(match moment(length, now, zone)? {
            0 => None,
            length @ 1..=LENGTH_MAX => {
                let buckets = Buckets::new(Some(Every::Nanos(length)), zone.cloned(), 0);
                let (offset, buckets) = (offset.rem_euclid(length), buckets.with_epoch_weeks());
                Some(Self { length, offset, buckets, zone: zone.cloned() })
            }
            _ => return Err(invalid("time dimension must be positive, and at most 146 years")),
        })
    }

    /// The times of the bucket that holds `time`.
    pub fn of(&self, time: i64) -> Range<i64> {
        let Range { mut start, mut end } =
            self.buckets.of(time.max(NO_START).saturating_sub(self.offset));
        // As in InfluxDB, a bucket that is cut short by a clock that goes back to its start begins only once.
        if let Some(zone) = &self.zone {
            let local = |time| zone.to_datetime(instant(time));
            let repeats = |start: i64, end: i64| {
                end.saturating_sub(start) < self.length && local(start) == local(end)
            };
            let before = start.saturating_sub(1).max(NO_START);
            if repeats(start, end) {
                end = self.buckets.of(end).end;
            } else if zone.to_offset(instant(before)) > zone.to_offset(instant(start)) {
                let earlier = self.buckets.of(before).start;
                start = if repeats(earlier, start) { earlier } else { start };
            }
        }
        start.saturating_add(self.offset)..end.saturating_add(self.offset)
    }

    /// About how many buckets `times` has.
    pub fn count(&self, times: &Range<i64>) -> u64 {
        self.buckets.count(times)
    }
}

pub fn intersection(one: &Range<i64>, other: &Range<i64>) -> Range<i64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The times that a condition allows, and the rest of it.
///
/// As in InfluxDB, a bound holds for the whole condition wherever it stands: `a OR b AND time > 0` bounds both.
pub fn split_times(
    condition: &Expr,
    now: i64,
    zone: Option<&TimeZone>,
) -> Result<(Range<i64>, Option<Expr>)> {
    match condition {
        Expr::All(parts) | Expr::Any(parts) => {
            let (is_any, mut times, mut rest) =
                (matches!(condition, Expr::Any(_)), ALL_TIME, Vec::new());
            for part in parts {
                let (its_times, its_rest) = split_times(part, now, zone)?;
                if is_any && times != ALL_TIME && its_times != ALL_TIME && its_times != times {
                    return Err(invalid("OR between ranges of time is not supported"));
                }
                times = intersection(&times, &its_times);
                rest.extend(its_rest);
            }
            let join = if is_any { Expr::Any } else { Expr::All };
            Ok((times, (!rest.is_empty()).then(|| join(rest))))
        }
        Expr::Binary(operator, left, right) if left.is_time() || right.is_time() => {
            let time = moment(if left.is_time() { right } else { left }, now, zone)?;
            let next = time.saturating_add(1);
            let times = match (operator, left.is_time()) {
                (Operator::Equal, _) => time..next,
                (Operator::Greater, true) | (Operator::Less, false) => next..i64::MAX,
                (Operator::AtLeast, true) | (Operator::AtMost, false) => time..i64::MAX,
                (Operator::Less, true) | (Operator::Greater, false) => NO_START..time,
                (Operator::AtMost, true) | (Operator::AtLeast, false) => NO_START..next,
                _ => return Err(invalid("time can only be compared with =, <, <=, > and >=")),
            };
            Ok((intersection(&times, &ALL_TIME), None))
        }
        _ if condition.has(&|part| matches!(part, Expr::Name(name, Cast::None) if name == "_name" || name == "_tagKey")) => {
            Err(invalid("_name and _tagKey are not supported; use FROM and WITH KEY"))
        }
        _ if condition.has(&Expr::is_time) => {
            Err(invalid("time must stand alone on one side of a comparison"))
        }
        Expr::Binary(..) | Expr::Literal(Value::Bool(_)) => Ok((ALL_TIME, Some(condition.clone()))),
        _ => Err(invalid("invalid condition expression: it compares nothing")),
    }
}

/// A time or a duration, in nanoseconds.
pub(super) fn moment(expr: &Expr, now: i64, zone: Option<&TimeZone>) -> Result<i64> {
    let value = nanos(expr, now, zone)?;
    let whole = value.whole().or(value.float().map(|float| float as i128));
    whole.and_then(|whole| whole.try_into().ok()).ok_or_else(|| invalid("a time is out of range"))
}

fn nanos(expr: &Expr, now: i64, zone: Option<&TimeZone>) -> Result<Value> {
    let whole = |nanos: i64| Ok(Value::from_whole(nanos.into()));
    match expr {
        Expr::Duration(nanos) => whole(*nanos),
        Expr::Call(name, arguments) if name == "now" && arguments.is_empty() => whole(now),
        Expr::Literal(Value::Text(text)) => {
            // As in InfluxDB, a time that the clock shows twice is the later one east of Greenwich.
            let local = |local: DateTime| {
                let (zone, naive) =
                    (zone.cloned().unwrap_or(TimeZone::UTC), Offset::UTC.to_timestamp(local)?);
                zone.to_offset(zone.to_offset(naive).to_timestamp(local)?).to_timestamp(local)
            };
            // jiff would also read `20240101`, which is more likely an epoch.
            let time = text.parse().or_else(|_| text.parse().and_then(local));
            let time = time.ok().filter(|_| text.as_bytes().get(4) == Some(&b'-'));
            let time =
                time.ok_or_else(|| invalid(format_args!("invalid timestamp string '{text:.60}'")));
            Ok(Value::from_whole(time?.as_nanosecond()))
        }
        Expr::Literal(number) if number.float().is_some() => Ok(number.clone()),
        Expr::Binary(operator, left, right) if operator.precedence() > 0 => {
            let (left, right) = (nanos(left, now, zone)?, nanos(right, now, zone)?);
            // Two floats that hold whole numbers can have a sum that none holds.
            Ok(match (operator, left.whole().zip(right.whole())) {
                (Operator::Add, Some((left, right))) => Value::from_whole(left + right),
                (Operator::Subtract, Some((left, right))) => Value::from_whole(left - right),
                _ => apply(*operator, &left, &right),
            })
        }
        _ => Err(invalid("a time must be now(), a number, a duration or a text in single quotes")),
    }
}
