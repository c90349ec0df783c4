//! Expressions whose names are settled, and their values.

use std::cmp::Ordering;

use crate::query::influxql::syntax::Operator;
use crate::query::influxql::value::Value;
use crate::query::series::Pattern;

pub type Math = fn(f64, f64) -> f64;

/// Each with the number of its arguments.
pub const MATH: [(&str, usize, Math); 18] = [
    ("abs", 1, |x, _| x.abs()),
    ("acos", 1, |x, _| x.acos()),
    ("asin", 1, |x, _| x.asin()),
    ("atan", 1, |x, _| x.atan()),
    ("atan2", 2, f64::atan2),
    ("ceil", 1, |x, _| x.ceil()),
    ("cos", 1, |x, _| x.cos()),
    ("exp", 1, |x, _| x.exp()),
    ("floor", 1, |x, _| x.floor()),
    ("ln", 1, |x, _| x.ln()),
    ("log", 2, f64::log),
    ("log10", 1, |x, _| x.log10()),
    ("log2", 1, |x, _| x.log2()),
    ("pow", 2, f64::powf),
    ("round", 1, |x, _| x.round()),
    ("sin", 1, |x, _| x.sin()),
    ("sqrt", 1, |x, _| x.sqrt()),
    ("tan", 1, |x, _| x.tan()),
];

#[derive(Debug)]
pub enum Term {
    Literal(Value),
    Input(usize),
    /// An input that is the empty text where it is null.
    Tag(usize),
    Call(usize),
    Math(Math, Vec<Term>),
    Binary(Operator, Box<Term>, Box<Term>),
    /// True for a text for which matching is as wanted.
    Matches(Box<Term>, Pattern, bool),
    All(Vec<Term>),
    Any(Vec<Term>),
}

impl Term {
    pub fn value(&self, inputs: &[Value], calls: &[Value]) -> Value {
        let of = |term: &Self| term.value(inputs, calls);
        let holds = |term: &Self| matches!(of(term), Value::Bool(true));
        match self {
            Self::Literal(value) => value.clone(),
            Self::Tag(at) if inputs[*at].is_null() => "".into(),
            Self::Input(at) | Self::Tag(at) => inputs[*at].clone(),
            Self::Call(at) => calls[*at].clone(),
            Self::Math(function, arguments) => {
                let mut numbers = arguments.iter().map(|argument| of(argument).float());
                let both = numbers.next().flatten().zip(numbers.next().unwrap_or(Some(0.0)));
                both.map_or(Value::Null, |(first, second)| Value::Float(function(first, second)))
            }
            Self::Binary(operator, left, right) => apply(*operator, &of(left), &of(right)),
            Self::Matches(term, pattern, wanted) => Value::Bool(
                matches!(of(term), Value::Text(text) if pattern.matches(&text) == *wanted),
            ),
            Self::All(terms) => Value::Bool(terms.iter().all(holds)),
            Self::Any(terms) => Value::Bool(terms.iter().any(holds)),
        }
    }

    pub fn holds(&self, inputs: &[Value]) -> bool {
        matches!(self.value(inputs, &[]), Value::Bool(true))
    }
}

/// Values of different kinds, and nulls, pass no comparison and have no sum.
pub fn apply(operator: Operator, left: &Value, right: &Value) -> Value {
    use Operator::*;
    if operator.precedence() == 0 {
        let is_equal = match (left, right) {
            (Value::Text(_), Value::Text(_)) | (Value::Bool(_), Value::Bool(_)) => {
                Some(left == right)
            }
            _ => left.compare(right).map(Ordering::is_eq),
        };
        return Value::Bool(match operator {
            Equal => is_equal == Some(true),
            Unequal => is_equal == Some(false),
            Less => left.compare(right).is_some_and(Ordering::is_lt),
            AtMost => left.compare(right).is_some_and(Ordering::is_le),
            Greater => left.compare(right).is_some_and(Ordering::is_gt),
            _ => left.compare(right).is_some_and(Ordering::is_ge),
        });
    }
    let are_floats = matches!((left, right), (Value::Float(_), Value::Float(_)));
    if (!are_floats || matches!(operator, And | Or | Xor))
        && let Some((left, right)) = left.whole().zip(right.whole())
        && let Some(exact) = match operator {
            Add => Some(left + right),
            Subtract => Some(left - right),
            Multiply => left.checked_mul(right),
            Remainder => left.checked_rem(right),
            And => Some(left & right),
            Or => Some(left | right),
            Xor => Some(left ^ right),
            _ => None,
        }
    {
        return Value::from_whole(exact);
    }
    match (operator, left, right, left.float().zip(right.float())) {
        (And, Value::Bool(left), Value::Bool(right), _) => Value::Bool(left & right),
        (Or, Value::Bool(left), Value::Bool(right), _) => Value::Bool(left | right),
        (Xor, Value::Bool(left), Value::Bool(right), _) => Value::Bool(left ^ right),
        (Add, .., Some((left, right))) => Value::Float(left + right),
        (Subtract, .., Some((left, right))) => Value::Float(left - right),
        (Multiply, .., Some((left, right))) => Value::Float(left * right),
        // As in InfluxDB, on which dashboards rely.
        (Divide, .., Some((_, 0.0))) => Value::Float(0.0),
        (Divide, .., Some((left, right))) => Value::Float(left / right),
        (Remainder, .., Some((left, right))) => Value::Float(left % right),
        _ => Value::Null,
    }
}
