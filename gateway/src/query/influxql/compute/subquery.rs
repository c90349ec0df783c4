//! A subquery's rows, as the inputs of the statement around it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::consumer::{Consumer, Tags};
use crate::query::influxql::error::Result;
use crate::query::influxql::memory::Share;
use crate::query::influxql::plan::Plan;
use crate::query::influxql::value::{Rows, Value};

pub struct Projection {
    outer: Arc<Plan>,
    /// For each of its inputs.
    sources: Vec<Source>,
    /// The values of the inputs that are tags, for the current series.
    tags: Vec<Value>,
    next: Box<dyn Consumer>,
}

enum Source {
    Column(usize),
    Tag(usize),
    Nothing,
}

impl Projection {
    pub fn new(inner: &Plan, outer: Arc<Plan>, next: Box<dyn Consumer>) -> Self {
        let names = inner.columns.iter().enumerate().rev().map(|(at, column)| (&column.name, at));
        let columns = foldhash::HashMap::from_iter(names);
        let sources = outer.inputs.iter().map(|input| {
            let column =
                columns.get(&input.name).filter(|_| !input.is_tag).copied().map(Source::Column);
            let tag = || inner.group_by.iter().position(|key| *key == input.name).map(Source::Tag);
            column.or_else(tag).unwrap_or(Source::Nothing)
        });
        Self { sources: sources.collect(), outer, tags: Vec::new(), next }
    }
}

impl Consumer for Projection {
    fn begin(&mut self, name: &Arc<str>, tags: &[Arc<str>]) -> Result<()> {
        self.tags = tags.iter().cloned().map(Value::Text).collect();
        self.next.begin(name, tags)
    }

    fn take(&mut self, rows: Rows) -> Result<()> {
        let mut inputs = Rows::default();
        for (time, row) in rows.iter() {
            let values =
                self.sources.iter().zip(&self.outer.inputs).map(|(source, input)| match *source {
                    Source::Column(at) => input.cast(row[at].clone()),
                    Source::Tag(at) => self.tags[at].clone(),
                    Source::Nothing => Value::Null,
                });
            inputs.push_if(time, values, |row| {
                self.outer.condition.as_ref().is_none_or(|all| all.holds(row))
            });
        }
        self.next.take(inputs)
    }

    fn finish(&mut self) -> Result<()> {
        self.next.finish()
    }
}

/// Series that wait until every one of several subqueries has run.
pub struct Collected {
    pub series: Vec<(Arc<str>, Tags, Rows)>,
    pub memory: Share,
}

pub struct Collector(pub Arc<Mutex<Collected>>);

impl Consumer for Collector {
    fn begin(&mut self, name: &Arc<str>, tags: &[Arc<str>]) -> Result<()> {
        let mut all = self.0.lock();
        all.series.push((name.clone(), tags.into(), Rows::default()));
        all.memory.grow(192 + tags.iter().map(|tag| 48 + tag.len()).sum::<usize>())
    }

    fn take(&mut self, mut rows: Rows) -> Result<()> {
        let (mut all, count) = (self.0.lock(), rows.len());
        all.memory.grow(rows.bytes())?;
        all.series.last_mut().into_iter().for_each(|series| series.2.take_from(&mut rows, count));
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}
