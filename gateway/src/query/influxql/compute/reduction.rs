//! What a function keeps of one bucket's values. They may come in any order.

use std::cmp::Ordering;
use std::collections::hash_map::Entry;

use foldhash::HashMap;
use saltline_engine::aggregate::{Sum, Summary};

use super::point::Point;
use crate::query::influxql::plan::{Function, apply};
use crate::query::influxql::syntax::Operator;
use crate::query::influxql::value::Value;

pub enum Reduction {
    Total(u64, Sum),
    Best(Option<Point>),
    Extremes(Option<(Value, Value)>),
    /// Welford's: the count, the mean and the sum of squared deviations.
    Moments(f64, f64, f64),
    Tally(HashMap<Value, Occurrences>),
    /// Once it has been cut to size, the first so many are in order.
    Ranking(Vec<Point>, bool),
    BestOfEach(HashMap<Vec<Value>, Point>),
}

pub struct Occurrences {
    count: u64,
    first: Point,
    last_time: i64,
}

/// A value on its way in.
pub struct Candidate<'a> {
    pub time: i64,
    pub value: &'a Value,
    /// Empty unless it is to be kept.
    pub row: &'a [Value],
}

impl Candidate<'_> {
    fn point(&self) -> Point {
        Point { time: self.time, value: self.value.clone(), row: self.row.into() }
    }

    /// Tells by how much the memory grows.
    fn replace(&self, old: &mut Point) -> isize {
        let before = old.bytes();
        *old = self.point();
        old.bytes() as isize - before as isize
    }
}

/// `Less` if a selector prefers the first. Ties are settled as in InfluxDB.
#[inline]
fn preference(function: &Function, (time, value): (i64, &Value), other: &Point) -> Ordering {
    let (by_time, by_value) = (time.cmp(&other.time), || value.order(&other.value));
    match function {
        Function::First if matches!(value, Value::Bool(_)) => by_time.then_with(by_value),
        Function::First => by_time.then_with(|| by_value().reverse()),
        Function::Last => by_time.then_with(by_value).reverse(),
        Function::Min | Function::Rank { is_top: false, .. } => by_value().then(by_time),
        _ => by_value().reverse().then(by_time),
    }
}

fn rank(function: &Function, points: &mut Vec<Point>, count: usize) {
    points.sort_by(|one, other| preference(function, (one.time, &one.value), other));
    points.truncate(count);
}

impl Reduction {
    pub fn new(function: &Function) -> Self {
        use Function::*;
        match function {
            Count | Sum | Mean => Self::Total(0, Default::default()),
            Spread => Self::Extremes(None),
            Stddev => Self::Moments(0.0, 0.0, 0.0),
            Rank { by, .. } if by.is_empty() => Self::Ranking(Vec::new(), false),
            Rank { .. } => Self::BestOfEach(HashMap::default()),
            _ if function.is_tally() => Self::Tally(HashMap::default()),
            _ => Self::Best(None),
        }
    }

    /// The value is one that the function takes. Tells by how much the memory grows.
    #[inline]
    pub fn add(&mut self, function: &Function, new: Candidate<'_>) -> isize {
        let beats = |old: &Point| preference(function, (new.time, new.value), old).is_lt();
        match (self, function) {
            (Self::Total(count, _), Function::Count) => *count += 1,
            (Self::Total(count, sum), _) => {
                *count += 1;
                new.value.term().into_iter().for_each(|term| sum.add(term));
            }
            (Self::Best(Some(best)), _) if beats(best) => return new.replace(best),
            (Self::Best(best @ None), _) => return best.insert(new.point()).bytes() as isize,
            (Self::Extremes(extremes), _) => {
                let (low, high) =
                    extremes.get_or_insert_with(|| (new.value.clone(), new.value.clone()));
                if new.value.order(low).is_lt() {
                    low.clone_from(new.value);
                } else if new.value.order(high).is_gt() {
                    high.clone_from(new.value);
                }
            }
            (Self::Moments(count, mean, squares), _) => {
                let value = new.value.float().unwrap_or_default();
                let deviation = value - *mean;
                *count += 1.0;
                *mean += deviation / *count;
                *squares += deviation * (value - *mean);
            }
            (Self::Tally(tally), _) => match tally.entry(new.value.clone()) {
                Entry::Occupied(known) => {
                    let Occurrences { count, first, last_time } = known.into_mut();
                    (*count, *last_time) = (*count + 1, new.time.max(*last_time));
                    return if new.time < first.time { new.replace(first) } else { 0 };
                }
                Entry::Vacant(free) => {
                    let one = Occurrences { count: 1, first: new.point(), last_time: new.time };
                    return 96 + free.insert(one).first.bytes() as isize;
                }
            },
            (Self::Ranking(points, is_cut), Function::Rank { count, .. })
                if !*is_cut || beats(&points[count - 1]) =>
            {
                let point = new.point();
                let mut growth = point.bytes() as isize;
                points.push(point);
                if points.len() / 2 >= *count {
                    growth -= points.iter().map(Point::bytes).sum::<usize>() as isize;
                    rank(function, points, *count);
                    growth += points.iter().map(Point::bytes).sum::<usize>() as isize;
                    *is_cut = true;
                }
                return growth;
            }
            (Self::BestOfEach(bests), Function::Rank { by, .. }) => {
                let key = Vec::from_iter(by.iter().map(|&at| new.row[at].clone()));
                return match bests.entry(key) {
                    Entry::Occupied(best) if beats(best.get()) => new.replace(best.into_mut()),
                    Entry::Occupied(_) => 0,
                    Entry::Vacant(free) => 2 * free.insert(new.point()).bytes() as isize,
                };
            }
            _ => {}
        }
        0
    }

    /// For the functions that a summary can answer. It does not know when its extremes were.
    pub fn add_summary(&mut self, function: &Function, start: i64, summary: &Summary) {
        if let Self::Total(count, sum) = self {
            *count +=
                summary.count + if *function == Function::Count { summary.skipped } else { 0 };
            return sum.merge(&summary.sum);
        }
        let mut add = |time, number| {
            self.add(function, Candidate { time, value: &Value::from_number(number), row: &[] });
        };
        match function {
            _ if summary.count == 0 => {}
            Function::First => add(summary.first.time, summary.first.value),
            Function::Last => add(summary.last.time, summary.last.value),
            Function::Min => add(start, summary.min),
            Function::Max => add(start, summary.max),
            _ => [summary.min, summary.max].into_iter().for_each(|number| add(start, number)),
        }
    }

    /// In the answer's order. Only a selector's points have times.
    pub fn finish(self, function: &Function, is_descending: bool, out: &mut Vec<Point>) {
        let value = match (self, function) {
            (Self::Total(0, _) | Self::Extremes(None) | Self::Moments(0.0, ..), _) => return,
            (Self::Total(count, _), Function::Count) => Value::Float(count as f64),
            (Self::Total(_, sum), Function::Sum) => Value::from_sum(&sum),
            (Self::Total(count, sum), _) => Value::Float(sum.divided_by(count as f64)),
            (Self::Best(best), _) => return out.extend(best),
            (Self::Extremes(Some((low, high))), _) => apply(Operator::Subtract, &high, &low),
            // One value has no deviation. That is shown as null, yet the bucket is not empty.
            (Self::Moments(count, _, squares), _) => Value::Float((squares / (count - 1.0)).sqrt()),
            (Self::Tally(tally), _) => {
                return of_tally(function, tally.into_values().collect(), is_descending, out);
            }
            (Self::Ranking(points, _), _) => {
                return of_ranking(function, points, is_descending, out);
            }
            (Self::BestOfEach(bests), _) => {
                // Of equal values at equal times, the same ones win each time.
                let mut bests = Vec::from_iter(bests);
                bests.sort_by(|(one, _), (other, _)| {
                    let mut orders = one.iter().zip(other).map(|(one, other)| one.order(other));
                    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
                });
                let points = bests.into_iter().map(|(_, best)| best).collect();
                return of_ranking(function, points, is_descending, out);
            }
        };
        out.push(Point::new(0, value));
    }
}

fn of_ranking(
    function: &Function,
    mut points: Vec<Point>,
    is_descending: bool,
    out: &mut Vec<Point>,
) {
    let Function::Rank { count, .. } = function else { return };
    rank(function, &mut points, *count);
    points.sort_by_key(|point| if is_descending { !point.time } else { point.time });
    out.append(&mut points);
}

fn of_tally(
    function: &Function,
    mut all: Vec<Occurrences>,
    is_descending: bool,
    out: &mut Vec<Point>,
) {
    all.sort_unstable_by(|one, other| one.first.value.order(&other.first.value));
    let total: u64 = all.iter().map(|one| one.count).sum();
    let nth = |rank: u64| {
        let mut passed = 0;
        let found = all.iter().find(|one| {
            passed += one.count;
            passed > rank
        });
        found.map(|one| &one.first)
    };
    let value = match function {
        _ if total == 0 => None,
        Function::CountDistinct => Some(Value::Float(all.len() as f64)),
        Function::Median => nth((total - 1) / 2).zip(nth(total / 2)).map(|(low, high)| {
            match low.value.float().zip(high.value.float()) {
                Some((low, high)) if low != high => Value::Float(low + (high - low) / 2.0),
                _ => low.value.clone(),
            }
        }),
        Function::Percentile(share) => {
            let rank = (total as f64 * share / 100.0 + 0.5).floor() as u64;
            return out.extend(rank.checked_sub(1).and_then(nth).cloned());
        }
        Function::Mode => all.into_iter().reduce(likelier).map(|mode| mode.first.value),
        _ => {
            all.sort_by_key(|one| if is_descending { !one.last_time } else { one.first.time });
            return out.extend(all.into_iter().map(|one| one.first));
        }
    };
    out.extend(value.map(|value| Point::new(0, value)));
}

/// InfluxDB's choice between equally frequent values: the smallest where none repeats, and else
/// the greater one unless it first came after the last of the smaller.
fn likelier(smaller: Occurrences, greater: Occurrences) -> Occurrences {
    let wins_tie = matches!(greater.first.value, Value::Bool(_))
        || (greater.count > 1 && greater.first.time <= smaller.last_time);
    if greater.count + u64::from(wins_tie) > smaller.count { greater } else { smaller }
}
