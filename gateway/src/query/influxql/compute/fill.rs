//! Giving empty buckets their values.

use super::point::Point;
use crate::base::limits::FILLED_BUCKETS_MAX;
use crate::query::QueryError;
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::memory::Share;
use crate::query::influxql::plan::{Call, Function, Grid, Plan, Type};
use crate::query::influxql::syntax::Fill;
use crate::query::influxql::value::Value;

/// A group is computed in one go, and this keeps that to a second or two.
const FILL_COST_MAX: u64 = 100 * FILLED_BUCKETS_MAX;

/// `number` as a value of `kind`.
pub fn as_kind(number: &Value, kind: Type) -> Value {
    match (number, kind) {
        (Value::Float(float), Type::Integer) => Value::Float(float.trunc()),
        _ => number.clone(),
    }
}

/// `points` has at most one for each bucket, in the answer's order. A series that has none stays empty.
pub fn fill(
    (plan, grid, call): (&Plan, &Grid, &Call),
    points: Vec<Point>,
    memory: &mut Share,
) -> Result<Vec<Point>> {
    let Some(oldest) = points.iter().map(|point| point.time).min() else { return Ok(points) };
    let first = if call.has_start() { grid.of(call.times.start).start.min(oldest) } else { oldest };
    // Without a transform, the buckets past the limit need not be made.
    let mut count = grid.count(&(first..call.times.end)) + 1;
    if call.transforms.is_empty() {
        count = count.min(plan.rows.end() as u64);
    }
    if count > FILLED_BUCKETS_MAX + 1 {
        return Err(QueryError::TooMuchToFill(count - 1).into());
    }
    if count * plan.row_cost as u64 > FILL_COST_MAX {
        return Err(invalid(format_args!(
            "the statement is too long for {count} filled buckets in a series"
        )));
    }
    memory.grow(count as usize * size_of::<Point>())?;

    let is_count = matches!(call.function, Some(Function::Count | Function::CountDistinct));
    let has_numbers = points.iter().any(|point| point.value.float().is_some());
    let kind = match call.inner_kind {
        Type::Text | Type::Boolean if has_numbers => Type::Float,
        kind => kind,
    };
    let constant = match (&plan.fill, kind) {
        (Fill::Null, _) if is_count => Value::Float(0.0),
        (Fill::Number(_), Type::Text) => "".into(),
        (Fill::Number(_), Type::Boolean) => Value::Bool(false),
        (Fill::Number(number), kind) => as_kind(number, kind),
        _ => Value::Null,
    };
    let (mut filled, mut points) =
        (Vec::<Point>::with_capacity(count as usize), points.into_iter().peekable());
    let mut bucket = grid.of(if plan.is_descending { call.times.end - 1 } else { first });
    let mut previous = None;
    while !(call.transforms.is_empty() && filled.len() >= plan.rows.end()) {
        if let Some(point) = points.next_if(|point| point.time == bucket.start) {
            previous = Some(filled.len());
            filled.push(point);
        } else {
            let value = match (&plan.fill, previous.map(|at| &filled[at]), points.peek()) {
                (Fill::Previous, Some(previous), _) => previous.value.clone(),
                (Fill::Linear, Some(previous), Some(next)) => {
                    as_kind(&between(previous, next, bucket.start, grid.length), call.inner_kind)
                }
                _ => constant.clone(),
            };
            filled.push(Point::new(bucket.start, value));
        }
        bucket = match plan.is_descending {
            true if bucket.start > first => grid.of(bucket.start - 1),
            false if bucket.end < call.times.end => grid.of(bucket.end),
            _ => break,
        };
    }
    Ok(filled)
}

/// By the count of buckets, so a day of 23 hours weighs as much as any.
fn between(previous: &Point, next: &Point, time: i64, length: i64) -> Value {
    let steps =
        |to: i64| ((i128::from(to) - i128::from(previous.time)) as f64 / length as f64).round();
    let both = previous.value.float().zip(next.value.float());
    both.map_or(Value::Null, |(from, to)| {
        Value::Float((to - from) / steps(next.time) * steps(time) + from)
    })
}
