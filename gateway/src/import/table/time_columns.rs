//! Which columns hold the time, where the user has not said.

use anyhow::{bail, ensure};
use itertools::Itertools;

use super::columns::{Column, Kind, listed};
use crate::import::names;

/// The columns to join, in their order.
pub fn find(columns: &[Column<'_>]) -> anyhow::Result<Vec<usize>> {
    let is_own = |column: &Column<'_>| {
        column.title == "ts" && !matches!(column.kind, Kind::Clock | Kind::Date)
    };
    if let Some(column) = only(columns, is_own)? {
        return Ok(vec![column.index]);
    }
    let mut time = by_signs(columns)?;
    let halves = || columns.iter().filter(|column| column.kind == Kind::HalfDay);
    match halves().exactly_one() {
        _ if time[0].kind == Kind::Epoch => {}
        Ok(half)
            if half.is_named(names::is_half_day)
                && (time.len() > 1 || time[0].kind != Kind::Date) =>
        {
            time.push(half);
        }
        _ => rule_out(halves())?,
    }
    Ok(time.iter().map(|column| column.index).collect())
}

/// Goes from the surest sign to the weakest, and stops where two columns have an equal claim.
fn by_signs<'a>(columns: &'a [Column<'a>]) -> anyhow::Result<Vec<&'a Column<'a>>> {
    let signs: [fn(&str) -> bool; 3] = [names::is_time, names::hints_at_time, |_| true];
    for (strength, sign) in signs.into_iter().enumerate() {
        let is_last = strength == signs.len() - 1;
        if is_last && parts(columns, 0..3).len() == 3 {
            return Ok([parts(columns, 0..3), clock(columns)?].concat());
        }
        // Any large number looks like an epoch time, so there the name must agree.
        let is_instant = |kind| kind == Kind::DateTime || (kind == Kind::Epoch && !is_last);
        if let Some(found) =
            only(columns, |column| is_instant(column.kind) && column.is_named(sign))?
        {
            // A spreadsheet writes a date as its midnight.
            rule_out(columns.iter().filter(|column| found.is_midnight && is_named_clock(column)))?;
            return Ok(vec![found]);
        }
        if let Some(date) =
            only(columns, |column| column.kind == Kind::Date && column.is_named(sign))?
        {
            return Ok([vec![date], clock(columns)?].concat());
        }
        // Its name leaves no doubt, so its cells say what is wrong with them, or fit `--time-format`.
        let is_unread = |column: &Column<'_>| column.kind != Kind::Clock && column.is_named(sign);
        if strength == 0
            && let Some(found) = only(columns, is_unread)?
        {
            return Ok([found].into_iter().chain(only(columns, is_named_clock)?).collect());
        }
    }
    bail!(
        "no column clearly holds the time; name it with --time-column. There are {}",
        listed(columns)
    )
}

/// What goes with a date. A time of day under any other name may be a sunrise or a duration.
fn clock<'a>(columns: &'a [Column<'a>]) -> anyhow::Result<Vec<&'a Column<'a>>> {
    if let Some(named) = only(columns, is_named_clock)? {
        return Ok(vec![named]);
    }
    let found = parts(columns, 3..6);
    let has_maximum = columns.iter().any(|column| names::plain(column.title) == "max");
    rule_out(columns.iter().filter(|column| match (found.len(), column.kind) {
        (0, Kind::Clock) => true,
        (0, Kind::Other | Kind::Text) => column.is_named(names::hints_at_clock),
        (1, _) => column.is_named(names::hints_at_minute) && !has_maximum,
        _ => false,
    }))?;
    Ok(found)
}

fn is_named_clock(column: &Column<'_>) -> bool {
    column.kind == Kind::Clock && column.is_named(names::is_time)
}

/// The columns for these [parts of a time](names::time_part), up to the first that is missing.
fn parts<'a>(columns: &'a [Column<'a>], range: std::ops::Range<usize>) -> Vec<&'a Column<'a>> {
    let is_part = |title: &str, part| names::time_part(title) == Some(part);
    let find = |part| columns.iter().find(|column| column.is_named(|title| is_part(title, part)));
    range.map_while(find).collect()
}

fn only<'a>(
    columns: &'a [Column<'a>],
    test: impl Fn(&Column<'_>) -> bool,
) -> anyhow::Result<Option<&'a Column<'a>>> {
    let found: Vec<_> = columns.iter().filter(|column| test(column)).collect();
    ensure!(
        found.len() < 2,
        "several columns could hold the time ({}); name it, or each of its parts, with a --time-column",
        listed(found)
    );
    Ok(found.first().copied())
}

/// Stops if there is a column without which the time of day could be wrong.
fn rule_out<'a>(doubtful: impl Iterator<Item = &'a Column<'a>>) -> anyhow::Result<()> {
    let doubtful = listed(doubtful);
    ensure!(
        doubtful.is_empty(),
        "{doubtful} may belong to the time of day; name each column of the time with a \
         --time-column, and an unusual spelling with --time-format, such as '%Y-%m-%d %H%M'"
    );
    Ok(())
}
