//! The functions of an aggregate, each read from a bucket's summary.

use std::fmt;
use std::str::FromStr;

use saltline_engine::Cell;
use saltline_engine::aggregate::{Number, Spread, Summary};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Function {
    Count,
    Sum,
    Min,
    Max,
    Avg,
    First,
    Last,
    Increase,
    Resets,
    TimeAvg,
    Integral,
    Duration,
    Covered,
    Changes,
    Rises,
    Stddev,
    /// In thousandths of a percent.
    Percentile(u32),
}

const NAMES: [(&str, Function); 16] = [
    ("count", Function::Count),
    ("sum", Function::Sum),
    ("min", Function::Min),
    ("max", Function::Max),
    ("avg", Function::Avg),
    ("first", Function::First),
    ("last", Function::Last),
    ("increase", Function::Increase),
    ("resets", Function::Resets),
    ("time_avg", Function::TimeAvg),
    ("integral", Function::Integral),
    ("duration", Function::Duration),
    ("covered", Function::Covered),
    ("changes", Function::Changes),
    ("rises", Function::Rises),
    ("stddev", Function::Stddev),
];
const PERCENT: u32 = Spread::WHOLE / 100;

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not one of {names}, or a percentile from p0 to p100, such as p50 or p99.9",
    names = NAMES.map(|(name, _)| name).join(", ")
)]
pub struct FunctionError(String);

impl FromStr for Function {
    type Err = FunctionError;

    fn from_str(text: &str) -> Result<Self, FunctionError> {
        let word = text.to_ascii_lowercase();
        let percentile = || {
            let Cell::<&str>::Decimal(percent) =
                Cell::parse_number(word.strip_prefix('p')?.as_bytes()).ok()?
            else {
                return None;
            };
            let share = percent.trimmed().rescaled(PERCENT.ilog10() as u8)?.mantissa();
            u32::try_from(share).ok().filter(|&share| share <= Spread::WHOLE).map(Self::Percentile)
        };
        let mut names = NAMES.into_iter().chain([("mean", Self::Avg)]);
        let named = names.find(|(name, _)| *name == word).map(|(_, function)| function);
        named.or_else(percentile).ok_or_else(|| FunctionError(text.into()))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Percentile(share) = *self {
            return write!(formatter, "p{}", f64::from(share) / f64::from(PERCENT));
        }
        let mut named = NAMES.iter().filter(|(_, function)| function == self);
        named.try_for_each(|(name, _)| formatter.write_str(name))
    }
}

impl Function {
    pub fn needs_increase(self) -> bool {
        matches!(self, Self::Increase | Self::Resets)
    }

    pub fn needs_steps(self) -> bool {
        matches!(self, Self::Changes | Self::Rises)
    }

    pub fn needs_hold(self) -> bool {
        self.needs_steps()
            || matches!(self, Self::TimeAvg | Self::Integral | Self::Duration | Self::Covered)
    }

    /// If not, it is null.
    pub fn has_value(self, summary: &Summary) -> bool {
        let held = summary.held.as_deref();
        match self {
            Self::Count | Self::Covered | Self::Changes | Self::Rises => {
                summary.count > 0 || held.is_some()
            }
            Self::Sum | Self::Increase | Self::Resets => summary.count > 0,
            Self::Stddev => summary.count > 1,
            Self::TimeAvg | Self::Integral => held.is_some_and(|held| held.numeric > 0),
            Self::Duration => held.is_some_and(|held| held.passing.is_some()),
            Self::First | Self::Last => ends(summary).next().is_some(),
            Self::Min | Self::Max | Self::Avg | Self::Percentile(_) => filled(summary).count > 0,
        }
    }

    /// Appends the value that it [has](Self::has_value) as JSON. False if no number can express it.
    pub fn write_json(self, summary: &Summary, out: &mut Vec<u8>) -> bool {
        let (held, numbers) = (summary.held.as_deref(), filled(summary));
        let finite = |float: f64| float.is_finite().then(|| Number::from_f64(float));
        let count = |count: u64| Number::of(&Cell::<&str>::from_u64(count));
        let number = match self {
            Self::Count => {
                Cell::<&str>::from_u64(summary.count).write_json(out);
                return true;
            }
            Self::Sum => return summary.sum.write_json(out),
            Self::Min => Some(numbers.min),
            Self::Max => Some(numbers.max),
            Self::Avg => {
                match numbers.mean() {
                    whole if whole == f64::from(whole as i32) => {
                        Cell::<&str>::Decimal((whole as i64).into()).write_json(out);
                    }
                    mean => Cell::<&str>::Float(mean).write_json(out),
                }
                return true;
            }
            Self::First => ends(summary).min_by_key(|(time, _)| *time).map(|(_, value)| value),
            Self::Last => ends(summary).max_by_key(|(time, _)| *time).map(|(_, value)| value),
            Self::Increase => {
                let increase = summary.increase.as_ref();
                return increase.is_some_and(|increase| increase.total.write_json(out));
            }
            Self::Resets => count(resets(summary)),
            Self::TimeAvg => held.map(|held| held.mean()),
            Self::Integral => held.and_then(|held| finite(held.integral())),
            Self::Duration => held.and_then(|held| held.passing).map(Number::from_nanos),
            Self::Covered => held.map(|held| Number::from_nanos(held.covered)),
            Self::Changes => held.and_then(|held| count(held.changes)),
            Self::Rises => held.and_then(|held| count(held.rises)),
            Self::Stddev => summary.spread.as_ref().and_then(|spread| finite(spread.stddev()?)),
            Self::Percentile(share) => {
                numbers.spread.as_ref().and_then(|spread| spread.percentile(share))
            }
        };
        number.map(|number| number.write_json(out)).is_some()
    }
}

/// A bucket's numbers, with those that stand in for devices that have none.
fn filled(summary: &Summary) -> &Summary {
    summary.stand_in.as_deref().unwrap_or(summary)
}

/// The first and the last of the numbers, and of a switch's states, with their times.
fn ends(summary: &Summary) -> impl Iterator<Item = (i64, Number)> {
    let numbers = Some(filled(summary)).filter(|it| it.count > 0).map(|it| [it.first, it.last]);
    let states = summary.held.as_ref().and_then(|held| held.states.as_deref().copied());
    numbers.into_iter().chain(states).flatten().map(|end| (end.time, end.value))
}

pub fn resets(summary: &Summary) -> u64 {
    summary.increase.as_ref().map_or(0, |increase| increase.resets)
}
