//! The part of a condition that the index can answer.

use super::term::apply;
use crate::query::influxql::syntax::{Cast, Expr, Operator};
use crate::query::influxql::value::Value;
use crate::query::series::{Pattern, TagFilter, Truth};

/// `condition` has no time in it. A name is a tag, which a series may lack, unless `is_field`.
pub fn tag_filter(condition: &Expr, is_field: &impl Fn(&str) -> bool) -> TagFilter {
    let each = |parts: &[Expr]| parts.iter().map(|part| tag_filter(part, is_field)).collect();
    let known = |holds| TagFilter::Is(if holds { Truth::Yes } else { Truth::No });
    let (operator, left, right) = match condition {
        Expr::All(parts) => return TagFilter::All(each(parts)),
        Expr::Any(parts) => return TagFilter::any(each(parts)),
        Expr::Literal(value) => return known(*value == Value::Bool(true)),
        Expr::Binary(operator, left, right) => (*operator, &**left, &**right),
        _ => return TagFilter::Is(Truth::Maybe),
    };
    let (key, other) = match (left, right) {
        (Expr::Literal(left), Expr::Literal(right)) => {
            return known(apply(operator, left, right) == Value::Bool(true));
        }
        (Expr::Name(key, cast), other) | (other, Expr::Name(key, cast))
            if *cast == Cast::Tag || (*cast == Cast::None && !is_field(key)) =>
        {
            (key.clone(), other)
        }
        _ => return TagFilter::Is(Truth::Maybe),
    };
    let wanted = matches!(operator, Operator::Equal | Operator::Matches);
    match (operator, other) {
        (Operator::Equal | Operator::Unequal, Expr::Literal(Value::Text(value))) => {
            TagFilter::Tag { key, pattern: Pattern::one_of(vec![value.to_string()]), wanted }
        }
        (Operator::Matches | Operator::Mismatches, Expr::Pattern(pattern)) => {
            TagFilter::Tag { key, pattern: pattern.clone(), wanted }
        }
        _ => TagFilter::Is(Truth::Maybe),
    }
}
