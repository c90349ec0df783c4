//! The way in for the fuzz target.

use super::memory::Memory;
use super::plan::Planner;
use super::syntax::{Statement, parse};
use crate::base::budget::QueryPools;
use crate::query::series::{Databases, Tables};

const NOW: i64 = 1_800_000_000_000_000_000;
const PARAMETERS: &str = r#"{"name":{"identifier":"v"},"number":9.5,"text":"a","regex":{"regex":"a+"},"duration":{"duration":"1h"}}"#;

/// Panics if a plan's buckets do not hold the ends of its range.
pub fn parse_and_plan(text: &str) {
    let (tables, databases) = (Tables::default(), Databases::new(std::iter::empty(), ""));
    let planner =
        Planner { tables: &tables, databases: &databases, database: None, policy: None, now: NOW };
    let memory = Memory::new(QueryPools::default().steps.hold(0));
    for statement in parse(text, Some(PARAMETERS)).unwrap_or_default() {
        if let Statement::Select(select) = statement
            && let Ok(plan) = planner.plan(&select, &mut memory.share())
            && let Some(grid) = plan.grid.as_ref().filter(|_| !plan.times.is_empty())
        {
            for time in [plan.times.start, plan.times.end - 1] {
                assert!(grid.of(time).contains(&time), "{time} is outside its bucket");
            }
        }
    }
}
