//! Settling the names and calls of expressions.

use std::ops::Range;

use foldhash::HashMap;

use super::columns::takes_text;
use super::model::{Call, Function, Input, Transform, Type};
use super::schema::Schema;
use super::term::{MATH, Term};
use super::times::{Grid, NO_START};
use crate::base::limits::FILLED_BUCKETS_MAX;
use crate::base::time::SECOND;
use crate::query::influxql::error::{Error, Result, invalid};
use crate::query::influxql::syntax::{Cast, Expr, Operator};

/// With buckets, each of these reads one more before the range.
const LOOKING_BACK: [&str; 6] = [
    "derivative",
    "non_negative_derivative",
    "difference",
    "non_negative_difference",
    "moving_average",
    "elapsed",
];
/// InfluxDB's other functions.
const UNSUPPORTED: [&str; 11] = [
    "holt_winters",
    "holt_winters_with_fit",
    "sample",
    "chande_momentum_oscillator",
    "exponential_moving_average",
    "double_exponential_moving_average",
    "triple_exponential_moving_average",
    "triple_exponential_derivative",
    "kaufmans_efficiency_ratio",
    "kaufmans_adaptive_moving_average",
    "relative_strength_index",
];

/// The range that was asked for, and how it is cut.
pub struct Timing {
    pub times: Range<i64>,
    pub grid: Option<Grid>,
    /// If not, it is that of the statement around it.
    pub is_own_grid: bool,
    pub is_descending: bool,
}

impl Timing {
    /// With the buckets that come before it in the answer's order.
    pub fn widened(&self, buckets: usize) -> Range<i64> {
        let Range { start, end } = self.times;
        let more = self
            .grid
            .as_ref()
            .map_or(0, |grid| grid.length.saturating_mul(buckets.try_into().unwrap_or(i64::MAX)));
        if self.is_descending {
            start..end.saturating_add(more)
        } else {
            start.saturating_sub(more).max(NO_START)..end
        }
    }
}

/// The most buckets that a call in it reads before the range.
pub fn look_back(expr: &Expr) -> usize {
    let own = matches!(expr, Expr::Call(name, _) if LOOKING_BACK.contains(&name.as_str()));
    usize::from(own) + expr.children().into_iter().map(look_back).max().unwrap_or(0)
}

/// How many buckets before its range a whole statement may read, however its calls and subqueries nest. As in InfluxDB.
pub fn reach(expr: &Expr) -> usize {
    let own = match expr {
        Expr::Call(name, arguments) if name == "moving_average" => arguments.get(1).and_then(whole),
        Expr::Call(name, _)
            if name == "cumulative_sum" || LOOKING_BACK.contains(&name.as_str()) =>
        {
            Some(1)
        }
        _ => None,
    };
    expr.children().into_iter().map(reach).chain(own).max().unwrap_or(0)
}

pub struct Resolver<'a> {
    schema: &'a Schema,
    timing: &'a Timing,
    /// A subquery's tags can be counted and picked like fields.
    is_of_subquery: bool,
    pub inputs: Vec<Input>,
    places: HashMap<(String, bool, Cast), usize>,
    pub calls: Vec<Call>,
    /// Whether a name stands outside any call.
    pub has_bare_names: bool,
}

impl<'a> Resolver<'a> {
    pub fn new(schema: &'a Schema, timing: &'a Timing, is_of_subquery: bool) -> Self {
        let (inputs, places, calls) = Default::default();
        Self { schema, timing, is_of_subquery, inputs, places, calls, has_bare_names: false }
    }

    fn input(&mut self, name: &str, cast: Cast, is_selected: bool) -> usize {
        let field = self.schema.fields.get(name).copied();
        let is_tag = match cast {
            Cast::Tag => field != Some(Type::Tag),
            Cast::None => field.is_none(),
            _ => false,
        };
        let kind = match cast {
            _ if is_tag && self.schema.tags.contains(name) => Type::Tag,
            _ if is_tag || field.is_none() => Type::Unknown,
            Cast::Float => Type::Float,
            Cast::Integer => Type::Integer,
            Cast::Text => Type::Text,
            Cast::Boolean => Type::Boolean,
            _ => field.unwrap_or(Type::Unknown),
        };
        let cast = if matches!(cast, Cast::Tag | Cast::Field) { Cast::None } else { cast };
        let place = *self.places.entry((name.into(), is_tag, cast)).or_insert_with(|| {
            self.inputs.push(Input { name: name.into(), cast, kind, is_tag, is_selected });
            self.inputs.len() - 1
        });
        self.inputs[place].is_selected |= is_selected;
        place
    }

    /// With `is_column` it may have calls, and without it comparisons.
    pub fn term(&mut self, expr: &Expr, is_column: bool) -> Result<(Term, Type)> {
        let mut each = |parts: &[Expr]| -> Result<Vec<Term>> {
            parts.iter().map(|part| Ok(self.term(part, is_column)?.0)).collect()
        };
        Ok(match expr {
            Expr::Literal(value) => (Term::Literal(value.clone()), Type::Float),
            Expr::Name(..) if expr.is_time() => {
                return Err(invalid("time cannot be part of an expression"));
            }
            Expr::Name(name, cast) => {
                let place = self.input(name, *cast, is_column);
                self.has_bare_names |= is_column;
                let Input { is_tag, kind, .. } = self.inputs[place];
                (if is_tag && !is_column { Term::Tag(place) } else { Term::Input(place) }, kind)
            }
            Expr::Call(name, arguments)
                if let Some(math) = MATH.iter().find(|one| one.0 == name) =>
            {
                check_arguments(name, arguments, math.1, math.1)?;
                (Term::Math(math.2, each(arguments)?), Type::Float)
            }
            Expr::Call(name, _) if !is_column => {
                return Err(invalid(format_args!("invalid function call in condition: {name}()")));
            }
            Expr::Call(name, arguments) => {
                let call = self.call(name, arguments, self.timing.widened(look_back(expr)))?;
                // A wildcard's calls all differ, and there may be thousands.
                let same = self.calls.iter().take(100).position(|known| *known == call);
                let (place, kind) = (same.unwrap_or(self.calls.len()), call.kind);
                self.calls.extend(same.is_none().then_some(call));
                (Term::Call(place), kind)
            }
            Expr::Binary(operator, ..) if is_column && operator.precedence() == 0 => {
                return Err(invalid("a comparison belongs in WHERE, not in SELECT"));
            }
            Expr::Binary(operator @ (Operator::Matches | Operator::Mismatches), left, right)
                if let Expr::Pattern(pattern) = &**right =>
            {
                let (left, wanted) =
                    (self.term(left, false)?.0.into(), *operator == Operator::Matches);
                (Term::Matches(left, pattern.clone(), wanted), Type::Boolean)
            }
            Expr::Binary(operator, left, right) => {
                let ((left, kind), (right, _)) =
                    (self.term(left, is_column)?, self.term(right, is_column)?);
                let kind = if kind == Type::Boolean { kind } else { Type::Float };
                (Term::Binary(*operator, left.into(), right.into()), kind)
            }
            Expr::All(_) | Expr::Any(_) if is_column => {
                return Err(invalid("AND and OR belong in WHERE, not in SELECT"));
            }
            Expr::All(parts) => (Term::All(each(parts)?), Type::Boolean),
            Expr::Any(parts) => (Term::Any(each(parts)?), Type::Boolean),
            Expr::Duration(_) => return Err(invalid("a duration can only be compared with time")),
            Expr::Wildcard(_) | Expr::Pattern(_) => {
                return Err(invalid("unsupported expression with a wildcard or regex"));
            }
        })
    }

    fn call(&mut self, name: &str, arguments: &[Expr], times: Range<i64>) -> Result<Call> {
        let Some(transform) = self.transform(name, arguments)? else {
            let (function, argument) = self.function(name, arguments)?;
            return self.call_on(argument, name, Some(function), times);
        };
        let mut call = match &arguments[0] {
            Expr::Call(..) if self.timing.grid.is_none() => {
                return Err(invalid(format_args!("{name} aggregate requires a GROUP BY interval")));
            }
            Expr::Call(inner, arguments) => self.call(inner, arguments, times)?,
            _ if self.timing.is_own_grid => {
                return Err(invalid(format_args!(
                    "aggregate function required inside the call to {name}"
                )));
            }
            argument => self.call_on(argument, name, None, times)?,
        };
        call.kind = match transform {
            Transform::Elapsed(_) => Type::Integer,
            Transform::Derivative { .. } | Transform::MovingAverage(_) => Type::Float,
            _ => call.kind,
        };
        if !takes_text(name) && call.inner_kind == Type::Text {
            call.for_numbers.get_or_insert_with(|| name.into());
        }
        call.transforms.push(transform);
        Ok(call)
    }

    fn call_on(
        &mut self,
        argument: &Expr,
        name: &str,
        function: Option<Function>,
        times: Range<i64>,
    ) -> Result<Call> {
        use Function::*;
        let Expr::Name(field, cast) = argument else {
            return Err(invalid(format_args!("expected field argument in {name}()")));
        };
        let is_field = matches!(cast, Cast::None | Cast::Tag) && !self.is_of_subquery;
        let input = self.input(field, if is_field { Cast::Field } else { *cast }, true);
        let kind = match (&function, self.inputs[input].kind) {
            (Some(Count | CountDistinct), _) => Type::Integer,
            (Some(Mean | Median | Stddev | Integral(_)), _) => Type::Float,
            (Some(Sum | Spread | Percentile(_)), Type::Text | Type::Boolean) => Type::Float,
            (Some(Min | Max), Type::Text) => Type::Float,
            (_, Type::Tag) => Type::Text,
            (_, kind) => kind,
        };
        let for_numbers = (!takes_text(name)).then(|| name.into());
        Ok(Call {
            input,
            function,
            transforms: Vec::new(),
            times,
            inner_kind: kind,
            kind,
            for_numbers,
        })
    }

    fn transform(&self, name: &str, arguments: &[Expr]) -> Result<Option<Transform>> {
        let drops_falls = name.starts_with("non_negative_");
        Ok(Some(match name {
            "derivative" | "non_negative_derivative" => {
                let usual = self.timing.grid.as_ref().map_or(SECOND, |grid| grid.length);
                Transform::Derivative { unit: unit(name, arguments, usual)?, drops_falls }
            }
            "elapsed" => Transform::Elapsed(unit(name, arguments, 1)?),
            "difference" | "non_negative_difference" | "cumulative_sum" => {
                check_arguments(name, arguments, 1, 1)?;
                match name {
                    "cumulative_sum" => Transform::CumulativeSum,
                    _ => Transform::Difference { drops_falls },
                }
            }
            "moving_average" => {
                check_arguments(name, arguments, 2, 2)?;
                let size = whole(&arguments[1])
                    .filter(|size| (2..=FILLED_BUCKETS_MAX).contains(&(*size as u64)));
                let cause = format!("moving_average window must be from 2 to {FILLED_BUCKETS_MAX}");
                Transform::MovingAverage(size.ok_or_else(|| invalid(cause))?)
            }
            _ => return Ok(None),
        }))
    }

    /// With the argument that gives its values.
    fn function<'e>(&mut self, name: &str, arguments: &'e [Expr]) -> Result<(Function, &'e Expr)> {
        let function = match (name, arguments) {
            ("count", [Expr::Call(inner, arguments)]) if inner == "distinct" => {
                check_arguments(inner, arguments, 1, 1)?;
                return Ok((Function::CountDistinct, &arguments[0]));
            }
            ("percentile", [field, Expr::Literal(share)]) if let Some(share) = share.float() => {
                return Ok((Function::Percentile(share), field));
            }
            ("percentile", _) => return Err(invalid("percentile() takes a field and a number")),
            ("integral", _) => {
                return Ok((Function::Integral(unit(name, arguments, SECOND)?), &arguments[0]));
            }
            ("top" | "bottom", [field, by @ .., count]) if let Some(count @ 1..) = whole(count) => {
                let by = by.iter().map(|key| match key {
                    Expr::Name(key, cast) => Ok(self.input(key, *cast, true)),
                    _ => Err(invalid(format_args!("only fields or tags are allowed in {name}()"))),
                });
                let by = by.collect::<Result<_>>()?;
                return Ok((Function::Rank { is_top: name == "top", count, by }, field));
            }
            ("top" | "bottom", _) => {
                return Err(invalid(format_args!(
                    "{name}() takes a field, any tags, and a count of at least 1"
                )));
            }
            ("count", _) => Function::Count,
            ("sum", _) => Function::Sum,
            ("mean", _) => Function::Mean,
            ("min", _) => Function::Min,
            ("max", _) => Function::Max,
            ("first", _) => Function::First,
            ("last", _) => Function::Last,
            ("spread", _) => Function::Spread,
            ("stddev", _) => Function::Stddev,
            ("median", _) => Function::Median,
            ("mode", _) => Function::Mode,
            ("distinct", _) => Function::Distinct,
            _ => return Err(unknown(name)),
        };
        check_arguments(name, arguments, 1, 1)?;
        Ok((function, &arguments[0]))
    }
}

fn unknown(name: &str) -> Error {
    if MATH.iter().any(|math| math.0 == name) {
        invalid(format_args!("{name}() inside another function needs a subquery"))
    } else if UNSUPPORTED.contains(&name) {
        invalid(format_args!("the function {name}() is not supported"))
    } else {
        invalid(format_args!("undefined function {name}()"))
    }
}

fn check_arguments(name: &str, arguments: &[Expr], least: usize, most: usize) -> Result<()> {
    if (least..=most).contains(&arguments.len()) {
        return Ok(());
    }
    let expected = if least == most { least.to_string() } else { format!("{least} or {most}") };
    let got = arguments.len();
    Err(invalid(format_args!(
        "invalid number of arguments for {name}, expected {expected}, got {got}"
    )))
}

/// The second argument, which may be left out.
fn unit(name: &str, arguments: &[Expr], usual: i64) -> Result<i64> {
    check_arguments(name, arguments, 1, 2)?;
    match arguments.get(1) {
        None => Ok(usual),
        Some(Expr::Duration(nanos @ 1..)) => Ok(*nanos),
        Some(_) => {
            Err(invalid(format_args!("second argument to {name} must be a positive duration")))
        }
    }
}

fn whole(expr: &Expr) -> Option<usize> {
    if let Expr::Literal(value) = expr { value.whole()?.try_into().ok() } else { None }
}
