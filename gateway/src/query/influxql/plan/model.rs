//! A planned `SELECT`.

use std::ops::Range;
use std::sync::Arc;

use jiff::tz::TimeZone;

use super::term::Term;
use super::times::{Grid, NO_START};
use crate::query::influxql::syntax::{Cast, Fill, Window};
use crate::query::influxql::value::Value;
use crate::query::series::{Scope, TagFilter};

pub struct Plan {
    pub origin: Origin,
    /// What each row that it reads has.
    pub inputs: Vec<Input>,
    /// On inputs. `None` if the tags decide.
    pub condition: Option<Term>,
    pub calls: Vec<Call>,
    /// The answer's columns after the time.
    pub columns: Vec<Column>,
    pub time_column: String,
    /// Whether a column or a call needs inputs besides the value of a call's point.
    pub keeps_rows: bool,
    /// The keys by which series are told apart. Those of the statements around it come first.
    pub group_by: Vec<String>,
    /// With what its calls read before or after the range that was asked for.
    pub times: Range<i64>,
    pub grid: Option<Grid>,
    pub fill: Fill,
    pub is_descending: bool,
    pub rows: Window,
    /// Its own and those of the statements around it, each with the keys that it counts by.
    pub series: Vec<(Vec<String>, Window)>,
    pub zone: Option<TimeZone>,
    /// The size of the whole statement, which bounds the work that one of its rows can cause.
    pub row_cost: usize,
}

pub enum Origin {
    /// By name.
    Measurements(Vec<(Arc<str>, Scope)>, TagFilter),
    Subqueries(Vec<Arc<Plan>>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Float,
    /// A count or the like, which a fill keeps whole.
    Integer,
    Text,
    Boolean,
    Tag,
    /// No series has it.
    Unknown,
}

pub struct Input {
    pub name: String,
    pub cast: Cast,
    pub kind: Type,
    /// Whether it is one of the series' tags, rather than a field or a subquery's column.
    pub is_tag: bool,
    /// If not, only the condition needs it.
    pub is_selected: bool,
}

pub struct Column {
    pub name: String,
    pub term: Term,
    pub kind: Type,
}

#[derive(Debug, PartialEq)]
pub struct Call {
    pub input: usize,
    /// Without one, the transforms take the points themselves.
    pub function: Option<Function>,
    /// The innermost first.
    pub transforms: Vec<Transform>,
    pub times: Range<i64>,
    /// Of the function's values.
    pub inner_kind: Type,
    pub kind: Type,
    /// That of the innermost function, if it takes no text.
    pub for_numbers: Option<String>,
}

/// Makes points of a bucket's.
#[derive(Debug, PartialEq)]
pub enum Function {
    Count,
    Sum,
    Mean,
    Min,
    Max,
    First,
    Last,
    Spread,
    Stddev,
    Median,
    Mode,
    Percentile(f64),
    Distinct,
    CountDistinct,
    /// With inputs `by`, only the best point for each of their values takes part.
    Rank {
        is_top: bool,
        count: usize,
        by: Vec<usize>,
    },
    /// With its unit of time.
    Integral(i64),
}

/// Makes points of consecutive ones.
#[derive(Debug, PartialEq)]
pub enum Transform {
    Derivative { unit: i64, drops_falls: bool },
    Difference { drops_falls: bool },
    MovingAverage(usize),
    CumulativeSum,
    Elapsed(i64),
}

impl Function {
    /// Whether it picks points, beside which their tags and fields may stand.
    pub fn is_selector(&self) -> bool {
        use Function::*;
        matches!(self, Min | Max | First | Last | Percentile(_) | Rank { .. })
    }

    /// Whether it keeps each distinct value of a bucket.
    pub fn is_tally(&self) -> bool {
        use Function::*;
        matches!(self, Median | Mode | Percentile(_) | Distinct | CountDistinct)
    }
}

impl Input {
    #[inline]
    pub fn cast(&self, value: Value) -> Value {
        match (self.cast, &value) {
            (Cast::None, _) => value,
            (Cast::Integer, Value::Float(float)) => Value::Float(float.trunc()),
            (Cast::Integer | Cast::Float, Value::Float(_) | Value::Int(_) | Value::UInt(_))
            | (Cast::Text, Value::Text(_))
            | (Cast::Boolean, Value::Bool(_)) => value,
            _ => Value::Null,
        }
    }
}

impl Call {
    pub fn has_start(&self) -> bool {
        self.times.start > NO_START
    }
}

impl Plan {
    /// Without buckets there is one, at the start of the range, or at 0 if that has none.
    pub fn bucket_of(&self, time: i64) -> Range<i64> {
        let start = if self.times.start > NO_START { self.times.start } else { 0 };
        self.grid.as_ref().map_or(start..i64::MAX, |grid| grid.of(time))
    }

    /// That of a subquery whose rows are buckets.
    pub fn inner_grid(&self) -> Option<&Grid> {
        let Origin::Subqueries(inner) = &self.origin else { return None };
        let is_bucketed = |plan: &&Arc<Self>| plan.calls.iter().any(|call| call.function.is_some());
        inner.iter().find(is_bucketed)?.grid.as_ref()
    }

    pub fn has_no_cast(&self) -> bool {
        self.inputs.iter().all(|input| input.cast == Cast::None)
    }

    /// Whether a group's rows come out while its points come in.
    pub fn streams(&self) -> bool {
        self.calls.iter().all(|call| call.function.is_none())
    }

    /// Whether its rows have the times of their points, rather than that of a bucket or of the range.
    pub fn shows_point_times(&self) -> bool {
        let is_selector = |call: &Call| call.function.as_ref().is_some_and(Function::is_selector);
        self.grid.is_none() && matches!(&self.calls[..], [only] if is_selector(only))
    }

    /// Whether it takes each group's rows in the order of time. Tallies do, so as to keep one bucket at a time.
    pub fn needs_order(&self) -> bool {
        self.calls.is_empty()
            || self.calls.iter().any(|call| match &call.function {
                None | Some(Function::Integral(_)) => true,
                Some(function) => {
                    function.is_tally()
                        && self.grid.is_some()
                        && matches!(self.origin, Origin::Measurements(..))
                }
            })
    }
}
