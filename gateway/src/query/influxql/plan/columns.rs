//! Spelling out wildcards, and naming columns.

use foldhash::HashMap;

use super::model::Type;
use super::schema::Schema;
use crate::base::limits::INFLUXQL_COLUMNS_MAX;
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::syntax::{Cast, Expr};

pub type Selected = (Expr, Option<String>);

pub fn is_wildcard(expr: &Expr) -> bool {
    matches!(expr, Expr::Wildcard(_) | Expr::Pattern(_))
}

/// `tags` are those that a bare wildcard takes in.
pub fn expand(fields: &[Selected], schema: &Schema, tags: &[&String]) -> Result<Vec<Selected>> {
    let own = schema.listed.iter().map(|name| (name, schema.fields[name], Cast::Field));
    let mut all = Vec::from_iter(own.chain(tags.iter().map(|&key| (key, Type::Tag, Cast::Tag))));
    all.sort_by_key(|&(name, kind, _)| (name, kind));
    // A subquery may show a tag that it also groups by.
    all.dedup_by_key(|&mut (name, kind, _)| (name, kind));
    let mut expanded = Vec::new();
    for (expr, alias) in fields {
        let (function, innermost) = innermost("", expr);
        if !is_wildcard(innermost) {
            expanded.push((expr.clone(), alias.clone()));
        }
        for &(name, kind, cast) in all.iter().take_while(|_| is_wildcard(innermost)) {
            let is_named = match innermost {
                Expr::Pattern(pattern) => pattern.matches(name),
                Expr::Wildcard(Cast::Tag) if !function.is_empty() => {
                    return Err(invalid(format_args!(
                        "unable to use tag wildcard in {function}()"
                    )));
                }
                Expr::Wildcard(Cast::Tag) => kind == Type::Tag,
                Expr::Wildcard(Cast::None) => true,
                _ => kind != Type::Tag,
            };
            if is_named && (function.is_empty() || takes(function, kind)) {
                let prefix =
                    (!function.is_empty()).then(|| alias.clone().unwrap_or_else(|| name_of(expr)));
                let alias = prefix.map(|prefix| format!("{prefix}_{name}"));
                expanded.push((with_innermost(expr, Expr::Name(name.clone(), cast)), alias));
            }
            check_count(expanded.len())?;
        }
    }
    check_count(expanded.len()).map(|()| expanded)
}

fn check_count(columns: usize) -> Result<()> {
    if columns > INFLUXQL_COLUMNS_MAX {
        return Err(invalid(format_args!(
            "the statement has more than {INFLUXQL_COLUMNS_MAX} columns"
        )));
    }
    Ok(())
}

/// The first argument of nested calls, after the name of the call that takes it.
fn innermost<'a>(function: &'a str, expr: &'a Expr) -> (&'a str, &'a Expr) {
    match expr {
        Expr::Call(name, arguments) if !arguments.is_empty() => innermost(name, &arguments[0]),
        _ => (function, expr),
    }
}

fn with_innermost(expr: &Expr, new: Expr) -> Expr {
    let Expr::Call(name, arguments) = expr else { return new };
    let first = with_innermost(&arguments[0], new);
    Expr::Call(name.clone(), [first].into_iter().chain(arguments[1..].iter().cloned()).collect())
}

/// Whether a wildcard in the function stands for fields of this kind.
fn takes(function: &str, kind: Type) -> bool {
    match kind {
        Type::Float | Type::Integer => true,
        Type::Boolean => takes_text(function) || ["min", "max"].contains(&function),
        Type::Text => takes_text(function),
        Type::Tag | Type::Unknown => false,
    }
}

pub fn takes_text(function: &str) -> bool {
    ["count", "first", "last", "distinct", "elapsed", "mode"].contains(&function)
}

fn name_of(expr: &Expr) -> String {
    match expr {
        Expr::Name(name, _) | Expr::Call(name, _) => name.clone(),
        _ => {
            let names = expr.children().into_iter().map(name_of).filter(|name| !name.is_empty());
            Vec::from_iter(names).join("_")
        }
    }
}

/// Aliases stay as they are. Other names that repeat get a number.
pub fn names(fields: &[Selected]) -> Vec<String> {
    let aliases = fields.iter().filter_map(|(_, alias)| Some((alias.clone()?, 1)));
    let mut next_numbers: HashMap<String, usize> = aliases.collect();
    let mut unique = |plain: String| {
        let mut name = plain.clone();
        while next_numbers.contains_key(&name) {
            let number = next_numbers.entry(plain.clone()).or_insert(1);
            name = format!("{plain}_{number}");
            *number += 1;
        }
        next_numbers.insert(name.clone(), 1);
        name
    };
    let name = |(expr, alias): &Selected| alias.clone().unwrap_or_else(|| unique(name_of(expr)));
    fields.iter().map(name).collect()
}
