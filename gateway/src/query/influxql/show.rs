//! `SHOW` statements, from the index alone.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::answer::{Answer, Head, write_escaped};
use super::error::{Result, invalid};
use super::memory::Share;
use super::plan::{Planner, split_times, tag_filter};
use super::syntax::{Listing, Show, Window};
use super::value::Value;
use crate::query::series::{Kind, Matcher, Part, Pattern, Scope, TagFilter, Truth};

pub struct Lister<'a> {
    pub planner: Planner<'a>,
    /// `None` if points are kept for ever.
    pub retention: Option<Duration>,
    pub answer: &'a mut Answer,
    pub memory: Share,
}

/// The first of many values in order, without keeping the others.
struct Smallest<T> {
    values: Vec<T>,
    count: usize,
    /// Whether the first `count` are in order, so that nothing after them matters.
    is_cut: bool,
}

impl<T: Ord> Smallest<T> {
    fn new(count: usize) -> Self {
        Self { values: Vec::new(), count, is_cut: false }
    }

    /// Values from this one on are not among them.
    fn bound(&self) -> Option<&T> {
        self.is_cut.then(|| &self.values[self.count - 1])
    }

    fn push(&mut self, value: T) {
        self.values.push(value);
        if self.values.len() / 2 >= self.count {
            self.cut();
        }
    }

    fn cut(&mut self) {
        self.values.sort_unstable();
        self.values.dedup();
        self.values.truncate(self.count);
        self.is_cut = self.values.len() == self.count;
    }

    fn finish(mut self) -> Vec<T> {
        self.cut();
        self.values
    }
}

impl Lister<'_> {
    pub fn show(&mut self, show: &Show) -> Result<()> {
        let Planner { tables, databases, now, .. } = self.planner;
        let database = show.database.as_deref().or(self.planner.database);
        match show.listing {
            Listing::Databases => {
                self.begin(Some("databases"), &["name"]);
                let names = BTreeSet::from_iter(databases.list().map(|(name, _)| name));
                return names
                    .into_iter()
                    .try_for_each(|name| self.answer.row(None, &[name.into()]));
            }
            Listing::RetentionPolicies => return self.policies(database),
            _ => {}
        }
        let mut sources = Vec::<(Scope, Option<&Pattern>)>::new();
        for one in &show.measurements {
            let scope =
                self.planner.scope(one.database.as_deref().or(database), one.policy.as_deref())?;
            sources.push((scope, Some(&one.name)));
        }
        if sources.is_empty() {
            sources.push((self.planner.scope(database, None)?, None));
        }
        let mut measurements = BTreeMap::<&str, Vec<Part<'_>>>::new();
        for (scope, name) in &sources {
            for part in tables
                .parts(scope)
                .filter(|part| name.is_none_or(|name| name.matches(part.measurement())))
            {
                self.memory.grow(2 * size_of::<Part<'_>>())?;
                measurements.entry(part.measurement()).or_default().push(part);
            }
        }

        // The index does not know when a series had points, so times narrow nothing.
        let condition =
            show.condition.as_ref().map(|all| split_times(all, now, None)).transpose()?;
        let condition = condition.and_then(|(_, rest)| rest);
        let filter =
            condition.map_or(TagFilter::Is(Truth::Yes), |all| tag_filter(&all, &|_| false));
        if !filter.is_decisive() {
            return Err(invalid("SHOW can only compare tags with text, by =, !=, =~ and !~"));
        }
        let mut matcher = Matcher::new(&filter, &tables.symbols);
        for parts in measurements.values_mut() {
            parts.retain(|&part| !part.is_repeat() && matcher.rows(part).next().is_some());
        }
        measurements.retain(|_, parts| !parts.is_empty());

        if let Listing::Measurements = show.listing {
            self.begin(Some("measurements"), &["name"]);
            return show
                .rows
                .of(measurements.keys())
                .try_for_each(|&name| self.answer.row(None, &[name.into()]));
        } else if let Listing::Series = show.listing {
            return self.series(&measurements, &mut matcher, show.rows);
        }
        for (name, parts) in show.series.of(&measurements) {
            let keys =
                BTreeSet::from_iter(parts.iter().flat_map(|part| part.tags()).map(|(key, _)| key));
            match &show.listing {
                Listing::FieldKeys => self.field_keys(name, parts, show.rows)?,
                Listing::TagValues(pattern, wanted) => {
                    let keys = keys.into_iter().filter(|key| pattern.matches(key) == *wanted);
                    self.tag_values(name, parts, keys, &mut matcher, show.rows)?;
                }
                _ => {
                    self.begin(Some(name), &["tagKey"]);
                    show.rows.of(keys).try_for_each(|key| self.answer.row(None, &[key.into()]))?;
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, name: Option<&str>, columns: &[&str]) {
        let columns = columns.iter().map(ToString::to_string).collect();
        self.answer.begin_series(Head { name: name.map(Arc::from), columns, ..Head::default() });
    }

    fn policies(&mut self, database: Option<&str>) -> Result<()> {
        self.begin(None, &["name", "duration", "shardGroupDuration", "replicaN", "default"]);
        let duration = self.retention.map_or("0s".into(), |kept| {
            let seconds = kept.as_secs();
            format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60)
        });
        let policies = self.planner.databases.policies(database).map_err(invalid)?;
        policies.into_iter().enumerate().try_for_each(|(at, name)| {
            let (duration, shards) = (duration.as_str().into(), "168h0m0s".into());
            self.answer.row(
                None,
                &[name.into(), duration, shards, Value::Float(1.0), Value::Bool(at == 0)],
            )
        })
    }

    fn field_keys(&mut self, name: &str, parts: &[Part<'_>], window: Window) -> Result<()> {
        let mut fields = BTreeMap::<String, BTreeSet<Kind>>::new();
        for part in parts {
            part.try_each_field(part.rows(), |name, kind| {
                if let Some(kinds) = fields.get_mut(name) {
                    kinds.insert(kind);
                    return Ok(());
                }
                fields.insert(name.into(), [kind].into());
                if fields.len() > window.end() {
                    fields.pop_last();
                    return Ok(());
                }
                self.memory.grow(128 + name.len())
            })?;
        }
        self.begin(Some(name), &["fieldKey", "fieldType"]);
        let all =
            fields.iter().flat_map(|(name, kinds)| kinds.iter().map(move |kind| (name, kind)));
        window.of(all).try_for_each(|(name, kind)| {
            let kind = match kind {
                Kind::Number => "float",
                Kind::Text => "string",
                Kind::Boolean => "boolean",
            };
            self.answer.row(None, &[name.as_str().into(), kind.into()])
        })
    }

    fn tag_values<'k>(
        &mut self,
        name: &str,
        parts: &[Part<'_>],
        keys: impl Iterator<Item = &'k str>,
        matcher: &mut Matcher<'_>,
        window: Window,
    ) -> Result<()> {
        self.begin(Some(name), &["key", "value"]);
        let (symbols, mut passed) = (&self.planner.tables.symbols, 0);
        for key in keys {
            if passed >= window.end() {
                break;
            }
            let (mut values, mut is_met) =
                (Smallest::new(window.end() - passed), vec![0_u64; symbols.count() / 64 + 1]);
            for (&part, column) in parts.iter().filter_map(|part| Some((part, part.column(key)?))) {
                for (row, _) in matcher.rows(part) {
                    let (word, bit) =
                        (&mut is_met[row[column] as usize / 64], 1 << (row[column] % 64));
                    if *word & bit == 0 {
                        *word |= bit;
                        let value = symbols.get(row[column]);
                        if values.bound().is_none_or(|bound| value < *bound) {
                            values.push(value);
                        }
                    }
                }
            }
            let (mut row, mut memory) = ([key.into(), Value::Null], self.memory.another());
            memory.resize(size_of_val(&values.values[..]))?;
            for value in values.finish() {
                if window.contains(passed) {
                    row[1] = value.into();
                    self.answer.row(None, &row)?;
                }
                passed += 1;
            }
        }
        Ok(())
    }

    fn series(
        &mut self,
        measurements: &BTreeMap<&str, Vec<Part<'_>>>,
        matcher: &mut Matcher<'_>,
        window: Window,
    ) -> Result<()> {
        self.begin(None, &["key"]);
        let (symbols, mut passed, mut key) = (&self.planner.tables.symbols, 0, Vec::new());
        for (name, parts) in measurements {
            if passed >= window.end() {
                break;
            }
            let (mut keys, mut memory) =
                (Smallest::<Vec<u8>>::new(window.end() - passed), self.memory.another());
            let mut start = Vec::new();
            write_escaped(name, b", ", &mut start);
            for &part in parts {
                let tags = Vec::from_iter(part.tags().map(|(name, column)| {
                    let mut before = vec![b','];
                    write_escaped(name, b", =", &mut before);
                    before.push(b'=');
                    (before, column)
                }));
                let first =
                    tags.first().map(|(before, column)| ([&start[..], before].concat(), *column));
                for (row, _) in matcher.rows(part) {
                    if let Some((bound, (before, column))) = keys.bound().zip(first.as_ref())
                        && let Some(rest) = bound.strip_prefix(&before[..])
                        && is_plainly_after(symbols.get(row[*column]), rest)
                    {
                        continue;
                    }
                    key.clone_from(&start);
                    for (before, column) in &tags {
                        key.extend_from_slice(before);
                        write_escaped(symbols.get(row[*column]), b", =", &mut key);
                    }
                    if keys.bound().is_none_or(|bound| key < *bound) {
                        keys.push(key.clone());
                        memory.resize(keys.values.len() * (32 + key.len()))?;
                    }
                }
            }
            for key in keys.finish() {
                if window.contains(passed) {
                    self.answer.row(None, &[(*String::from_utf8_lossy(&key)).into()])?;
                }
                passed += 1;
            }
        }
        Ok(())
    }
}

/// Whether `value` sorts after `escaped`, where that shows before anything in it needs a backslash.
fn is_plainly_after(value: &str, escaped: &[u8]) -> bool {
    let is_plain = |byte: u8| !matches!(byte, b',' | b' ' | b'=');
    let mut pairs = value.bytes().zip(escaped);
    pairs
        .find(|&(own, other)| own != *other || !is_plain(own))
        .is_some_and(|(own, other)| is_plain(own) && own > *other)
}
