//! Planning a `SELECT` and its subqueries.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use super::calls::{Resolver, Timing, look_back, reach};
use super::columns::{self, Selected, is_wildcard};
use super::condition::tag_filter;
use super::model::{Call, Column, Function, Origin, Plan};
use super::schema::Schema;
use super::times::{ALL_TIME, Grid, intersection, split_times};
use crate::base::limits::INFLUXQL_COLUMNS_MAX;
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::memory::Share;
use crate::query::influxql::syntax::{Expr, Fill, Measurement, Select, Source, Window};
use crate::query::series::{Databases, Pattern, Scope, TELEMETRY, Tables, TagFilter, Truth};

/// About what a column takes in a plan, with its input and its call.
const COLUMN_BYTES: usize = 1024;

pub struct Planner<'a> {
    pub tables: &'a Tables,
    pub databases: &'a Databases,
    /// The request's.
    pub database: Option<&'a str>,
    pub policy: Option<&'a str>,
    pub now: i64,
}

/// What holds for a statement and all its subqueries.
struct Whole {
    readable: Range<i64>,
    size: usize,
}

impl Planner<'_> {
    /// `memory` grows by what the plan takes.
    pub fn plan(&self, select: &Select, memory: &mut Share) -> Result<Plan> {
        let is_descending = select.is_descending == Some(true);
        let around = Timing { times: ALL_TIME, grid: None, is_own_grid: false, is_descending };
        let reach = select.fields.iter().map(|(expr, _)| reach(expr)).max().unwrap_or(0);
        let readable = self.timing(select, &around)?.0.widened(reach);
        self.within(select, &around, &Whole { readable, size: select.size() }, memory)
    }

    pub fn scope(&self, database: Option<&str>, policy: Option<&str>) -> Result<Scope> {
        self.databases.scope(database.or(self.database), policy.or(self.policy)).map_err(invalid)
    }

    fn within(
        &self,
        select: &Select,
        around: &Timing,
        whole: &Whole,
        memory: &mut Share,
    ) -> Result<Plan> {
        let (timing, mut condition) = self.timing(select, around)?;
        let (time_fields, mut fields): (Vec<_>, Vec<_>) =
            select.fields.iter().cloned().partition(|(expr, _)| expr.is_time());
        if fields.is_empty() {
            return Err(invalid("at least 1 non-time field must be queried"));
        }
        let times =
            timing.widened(fields.iter().map(|(expr, _)| look_back(expr)).max().unwrap_or(0));

        let (mut measurements, mut subqueries) = (BTreeSet::new(), Vec::new());
        let inner = Timing { times: times.clone(), grid: timing.grid.clone(), ..timing };
        for source in &select.sources {
            match source {
                Source::Measurement(one) => measurements.extend(self.measurements(one)?),
                Source::Subquery(one) => subqueries.push(self.within(one, &inner, whole, memory)?),
            }
        }
        let (measurements, is_of_subquery) = (Vec::from_iter(measurements), !subqueries.is_empty());
        let mut schema = if !is_of_subquery {
            let mut names = BTreeSet::new();
            fields
                .iter()
                .map(|(expr, _)| expr)
                .chain(&condition)
                .for_each(|expr| add_names(expr, &mut names));
            Schema::of_measurements(self.tables, &measurements, &names)?
        } else if subqueries.len() == select.sources.len() {
            Schema::of_subqueries(&subqueries)?
        } else {
            return Err(invalid(
                "a measurement beside a subquery in FROM is not supported; make it a subquery too",
            ));
        };

        if measurements.iter().any(|(name, _)| &**name == TELEMETRY) {
            fields.iter_mut().for_each(|(expr, _)| schema.prefer_tags(expr, true));
            condition.iter_mut().for_each(|all| schema.prefer_tags(all, false));
        }
        let is_field = |name: &str| schema.fields.contains_key(name);
        let filter =
            condition.as_ref().map_or(TagFilter::Is(Truth::Yes), |all| tag_filter(all, &is_field));
        if fields.iter().any(|(expr, _)| expr.has(&is_wildcard)) {
            schema.add_all_fields(self.tables, &measurements, &filter)?;
        }

        let group_by = group_by(select, &schema)?;
        let is_shown =
            |key: &&String| !group_by.contains(key) && !select.group_by.iter().any(is_wildcard);
        let mut fields = columns::expand(
            &fields,
            &schema,
            &Vec::from_iter(schema.tags.iter().filter(is_shown)),
        )?;
        memory.grow(fields.len() * COLUMN_BYTES)?;
        let has_call_wildcard =
            select.fields.iter().any(|(expr, _)| !is_wildcard(expr) && expr.has(&is_wildcard));
        fields = with_ranked_tags(fields);

        let mut resolver = Resolver::new(&schema, &timing, is_of_subquery);
        let mut columns = Vec::new();
        for ((expr, _), name) in fields.iter().zip(columns::names(&fields)) {
            if !expr
                .has(&|part| matches!(part, Expr::Name(..) | Expr::Call(..)) || is_wildcard(part))
            {
                return Err(invalid("field must contain at least one variable"));
            }
            let (term, kind) = resolver.term(expr, true)?;
            columns.push(Column { name, term, kind });
        }
        if !(columns.is_empty() && has_call_wildcard) {
            check_calls(select, &resolver.calls, resolver.has_bare_names, timing.is_own_grid)?;
        }
        let condition = condition.filter(|_| is_of_subquery || !filter.is_decisive());
        let condition = condition.map(|all| resolver.term(&all, false)).transpose()?;

        let origin = if is_of_subquery {
            Origin::Subqueries(subqueries.into_iter().map(Arc::new).collect())
        } else {
            Origin::Measurements(measurements, filter)
        };
        let Resolver { inputs, calls, has_bare_names, .. } = resolver;
        let time_alias = time_fields.into_iter().find_map(|(_, alias)| alias);
        let mut plan = Plan {
            origin,
            inputs,
            condition: condition.map(|(term, _)| term),
            keeps_rows: has_bare_names && !calls.is_empty(),
            calls,
            columns,
            time_column: time_alias.unwrap_or_else(|| "time".into()),
            group_by: Vec::new(),
            times: if is_of_subquery { times } else { intersection(&times, &whole.readable) },
            grid: timing.grid,
            fill: select.fill.clone(),
            is_descending: timing.is_descending,
            rows: select.rows,
            series: Vec::new(),
            zone: select.zone.clone(),
            row_cost: whole.size,
        };
        plan.regroup(&group_by, select.series);
        Ok(plan)
    }

    /// With the condition's part that is not about time.
    fn timing(&self, select: &Select, around: &Timing) -> Result<(Timing, Option<Expr>)> {
        let (zone, is_descending) = (select.zone.as_ref(), around.is_descending);
        if select.is_descending.is_some_and(|own| own != is_descending) {
            return Err(invalid(
                "subqueries must be ordered in the same direction as the query itself",
            ));
        }
        let split = select.condition.as_ref().map(|all| split_times(all, self.now, zone));
        let (times, condition) = split.transpose()?.unwrap_or((ALL_TIME, None));
        let (mut times, mut grid) = (intersection(&times, &around.times), None);
        for dimension in &select.group_by {
            match dimension {
                Expr::Call(name, _) if name != "time" => {
                    return Err(invalid("only time() calls allowed in dimensions"));
                }
                Expr::Call(..) if grid.is_some() => {
                    return Err(invalid("multiple time dimensions not allowed"));
                }
                Expr::Call(_, arguments) => grid = Grid::new(arguments, self.now, zone)?,
                _ => {}
            }
        }
        let is_own_grid = grid.is_some();
        if is_own_grid && times.end == i64::MAX {
            times.end = self.now + 1;
        }
        let grid = grid.or_else(|| around.grid.clone());
        Ok((Timing { times, grid, is_own_grid, is_descending }, condition))
    }

    fn measurements(&self, source: &Measurement) -> Result<Vec<(Arc<str>, Scope)>> {
        let scope = self.scope(source.database.as_deref(), source.policy.as_deref())?;
        let names: BTreeSet<&str> = match &source.name {
            Pattern::OneOf(names) => names.iter().map(String::as_str).collect(),
            pattern => {
                let all =
                    BTreeSet::from_iter(self.tables.parts(&scope).map(|part| part.measurement()));
                // Or each point would come twice.
                all.into_iter().filter(|name| *name != TELEMETRY && pattern.matches(name)).collect()
            }
        };
        Ok(names.into_iter().map(|name| (name.into(), scope.clone())).collect())
    }
}

impl Plan {
    /// Makes it and its subqueries tell series apart by `keys` first, and leave out those beyond `window`.
    fn regroup(&mut self, keys: &[String], window: Window) {
        let own = self.group_by.iter().filter(|key| !keys.contains(key));
        self.group_by = keys.iter().chain(own).cloned().collect();
        self.series.extend((window != Window::ALL).then(|| (keys.to_vec(), window)));
        if let Origin::Subqueries(inner) = &mut self.origin {
            for plan in inner.iter_mut().filter_map(Arc::get_mut) {
                plan.regroup(keys, window);
                // The statement around it has no use for empty buckets.
                if plan.fill == Fill::Null {
                    plan.fill = Fill::None;
                }
            }
        }
    }
}

fn add_names<'a>(expr: &'a Expr, names: &mut BTreeSet<&'a str>) {
    if let Expr::Name(name, _) = expr {
        names.insert(name);
    }
    expr.children().into_iter().for_each(|child| add_names(child, names));
}

/// Sorted.
fn group_by(select: &Select, schema: &Schema) -> Result<Vec<String>> {
    let mut keys = BTreeSet::new();
    for dimension in &select.group_by {
        match dimension {
            Expr::Name(..) if dimension.is_time() => {
                return Err(invalid("time() is a function and expects at least one argument"));
            }
            Expr::Name(key, _) => drop(keys.insert(key)),
            Expr::Wildcard(_) => keys.extend(&schema.tags),
            Expr::Pattern(pattern) => {
                keys.extend(schema.tags.iter().filter(|key| pattern.matches(key)))
            }
            Expr::Call(..) => {}
            _ => return Err(invalid("only time and tag dimensions allowed")),
        }
    }
    let most = INFLUXQL_COLUMNS_MAX / 10;
    if keys.len() > most {
        return Err(invalid(format_args!("the statement groups by more than {most} tags")));
    }
    Ok(keys.into_iter().cloned().collect())
}

/// The tags in `top(field, tag, n)` are columns too.
fn with_ranked_tags(fields: Vec<Selected>) -> Vec<Selected> {
    let mut all = Vec::new();
    for field in fields {
        let tags = match &field.0 {
            Expr::Call(name, arguments) if name == "top" || name == "bottom" => arguments
                .iter()
                .skip(1)
                .filter(|one| matches!(one, Expr::Name(..)))
                .cloned()
                .collect(),
            _ => Vec::new(),
        };
        all.push(field);
        all.extend(tags.into_iter().map(|tag| (tag, None)));
    }
    all
}

fn check_calls(
    select: &Select,
    calls: &[Call],
    has_bare_names: bool,
    has_grid: bool,
) -> Result<()> {
    let has = |test: fn(&Function) -> bool| {
        calls
            .iter()
            .any(|call| call.transforms.is_empty() && call.function.as_ref().is_some_and(test))
    };
    let cause = match calls {
        [] if matches!(select.fill, Fill::None | Fill::Linear) => {
            "fill(none) and fill(linear) must be used with a function"
        }
        [] if has_grid => "GROUP BY requires at least one aggregate function",
        [_, _, ..] if has(|one| matches!(one, Function::Rank { .. })) => {
            "top() and bottom() cannot be combined with other functions"
        }
        [_, _, ..] if has(|one| *one == Function::Distinct) => {
            "distinct() cannot be combined with other functions or fields"
        }
        [_] if has_bare_names && has(Function::is_selector) => return Ok(()),
        [_, ..] if has_bare_names => {
            "mixing aggregate and non-aggregate queries is not supported, except beside a single selector"
        }
        _ => return Ok(()),
    };
    Err(invalid(cause))
}
