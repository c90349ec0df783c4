//! The series of one measurement that a statement reads, copied out of the index.

use std::cmp::Ordering;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use crate::query::influxql::compute::Tags;
use crate::query::influxql::error::Result;
use crate::query::influxql::memory::Share;
use crate::query::influxql::plan::Plan;
use crate::query::influxql::syntax::Window;
use crate::query::series::{
    Kind, Matcher, Part, Scope, Symbol, Symbols, TELEMETRY, Tables, TagFilter,
};

pub struct Selection {
    pub name: Arc<str>,
    /// Group after group, in the answer's order.
    pub sources: Vec<Source>,
    /// The plan's `group_by`, and then the other tags that are inputs.
    pub keys: Vec<String>,
    group_keys: usize,
    texts: Symbols,
    /// For each source, a value for each key.
    tags: Vec<Symbol>,
    metrics: Vec<Metrics>,
    memory: Share,
}

/// One series.
#[derive(Clone, Copy)]
pub struct Source {
    device: Symbol,
    tags: u32,
    metrics: u32,
    /// Whether all its points pass the condition.
    pub passes: bool,
}

/// Those of a source that are inputs.
pub struct Metrics {
    /// Each with its input.
    pub inputs: Vec<(Arc<str>, usize)>,
    /// Of those that are selected, and of all. Sorted and distinct.
    pub selected: Vec<Arc<str>>,
    pub all: Vec<Arc<str>>,
    pub are_numbers: bool,
}

impl Selection {
    pub fn new(
        plan: &Plan,
        (name, scope, filter): (&Arc<str>, &Scope, &TagFilter),
        tables: &Tables,
        memory: Share,
    ) -> Result<Self> {
        let inputs = plan.inputs.iter().filter(|input| input.is_tag).map(|input| &input.name);
        let mut selection = Self {
            name: name.clone(),
            sources: Vec::new(),
            keys: plan.group_by.iter().chain(inputs).unique().cloned().collect(),
            group_keys: plan.group_by.len(),
            texts: Symbols::default(),
            tags: Vec::new(),
            metrics: Vec::new(),
            memory,
        };
        let (mut matcher, mut metric_bytes) = (Matcher::new(filter, &tables.symbols), 0);
        for part in tables.parts(scope).filter(|part| part.measurement() == &**name) {
            selection.add(plan, part, &mut matcher, &mut metric_bytes)?;
        }
        selection.memory.resize(selection.bytes() + metric_bytes)?;
        let mut sources = std::mem::take(&mut selection.sources);
        // Most of its series lack most fields, so there `SLIMIT` counts only those that have one.
        if &**name == TELEMETRY {
            sources.retain(|&source| !selection.metrics(source).selected.is_empty());
        }
        for (keys, window) in &plan.series {
            selection.keep_within(&mut sources, keys, *window);
        }
        sources.retain(|&source| !selection.metrics(source).selected.is_empty());
        let (group, device) = (Vec::from_iter(0..selection.group_keys), |one: &Source| {
            selection.texts.get(one.device)
        });
        sources.sort_unstable_by(|&one, &other| {
            let by_tags = selection.compare(&group, one, other);
            by_tags.then_with(|| (device(&one), one.metrics).cmp(&(device(&other), other.metrics)))
        });
        if plan.is_descending {
            sources.reverse();
        }
        Ok(Self { sources, ..selection })
    }

    fn bytes(&self) -> usize {
        self.texts.bytes() + size_of_val(&self.sources[..]) + size_of_val(&self.tags[..])
    }

    fn add(
        &mut self,
        plan: &Plan,
        part: Part<'_>,
        matcher: &mut Matcher<'_>,
        metric_bytes: &mut usize,
    ) -> Result<()> {
        let inputs = plan.inputs.iter().enumerate().filter(|(_, input)| !input.is_tag);
        let fields = inputs.flat_map(|(at, input)| {
            part.fields_named(&input.name).into_iter().map(move |one| (at, one))
        });
        let fields = Vec::from_iter(fields);
        // `SLIMIT` also counts series that lack the fields.
        if fields.is_empty() && plan.series.is_empty() {
            return Ok(());
        }
        let columns = Vec::from_iter(self.keys.iter().map(|key| part.column(key)));
        let labelled =
            Vec::from_iter(fields.iter().filter_map(|(_, (field, _))| field.labels).unique());
        let (mut known, mut labels) = (HashMap::<Vec<Symbol>, u32>::default(), Vec::new());
        for (row, passes) in matcher.rows(part) {
            labels.clear();
            labels.extend(labelled.iter().map(|&column| row[column]));
            if !known.contains_key(&labels) {
                let own = fields.iter().filter_map(|&(input, (field, wanted))| {
                    let labels = field.labels.map_or(Symbols::EMPTY, |column| row[column]);
                    let name = || format!("{}{}", field.stem, part.symbols.get(labels)).into();
                    wanted
                        .is_none_or(|wanted| wanted == labels)
                        .then(|| (name(), input, field.kind))
                });
                let metrics = Metrics::new(plan, own.collect());
                *metric_bytes +=
                    192 + metrics.inputs.iter().map(|one| 96 + one.0.len()).sum::<usize>();
                known.insert(labels.clone(), self.metrics.len() as u32);
                self.metrics.push(metrics);
            }
            let mut copy = |column: usize| self.texts.intern(part.symbols.get(row[column]));
            let (device, tags) = (copy(Part::ID), self.tags.len() as u32);
            self.tags.extend(columns.iter().map(|column| column.map_or(Symbols::EMPTY, &mut copy)));
            self.sources.push(Source { device, tags, metrics: known[&labels], passes });
            if self.sources.len().is_multiple_of(256) {
                self.memory.resize(self.bytes() + *metric_bytes)?;
            }
        }
        Ok(())
    }

    /// Keeps the groups by `keys` that lie within `window`. They are counted in ascending order, whatever the answer's.
    fn keep_within(&self, sources: &mut Vec<Source>, keys: &[String], window: Window) {
        let places = Vec::from_iter(
            keys.iter().filter_map(|key| self.keys.iter().position(|one| one == key)),
        );
        sources.sort_unstable_by(|&one, &other| self.compare(&places, one, other));
        let groups = sources.chunk_by(|&one, &other| self.compare(&places, one, other).is_eq());
        let mut groups = Vec::from_iter(groups);
        if places.len() > 1 {
            // InfluxDB's order here: by the keys that a group has, and then by their values.
            groups.sort_by_cached_key(|group| {
                let present = places.iter().filter(|&&at| !self.tag(group[0], at).is_empty());
                let values = present.clone().map(|&at| self.tag(group[0], at));
                present.map(|&at| self.keys[at].as_str()).chain(values).join("|")
            });
        }
        *sources = window.of(groups).flatten().copied().collect();
    }

    fn values(&self, source: Source) -> &[Symbol] {
        &self.tags[source.tags as usize..][..self.keys.len()]
    }

    fn compare(&self, places: &[usize], one: Source, other: Source) -> Ordering {
        let (one, other) = (self.values(one), self.values(other));
        let differing = places.iter().find(|&&at| one[at] != other[at]);
        differing
            .map_or(Ordering::Equal, |&at| self.texts.get(one[at]).cmp(self.texts.get(other[at])))
    }

    pub fn are_of_one_group(&self, one: Source, other: Source) -> bool {
        self.values(one)[..self.group_keys] == self.values(other)[..self.group_keys]
    }

    pub fn device(&self, source: Source) -> &str {
        self.texts.get(source.device)
    }

    /// The value of one of [`keys`](Self::keys).
    pub fn tag(&self, source: Source, key: usize) -> &str {
        self.texts.get(self.values(source)[key])
    }

    pub fn group(&self, source: Source) -> Tags {
        (0..self.group_keys).map(|key| self.tag(source, key).into()).collect()
    }

    pub fn metrics(&self, source: Source) -> &Metrics {
        &self.metrics[source.metrics as usize]
    }
}

impl Metrics {
    fn new(plan: &Plan, found: Vec<(Arc<str>, usize, Kind)>) -> Self {
        let names = |only_selected: bool| {
            let wanted =
                found.iter().filter(|one| !only_selected || plan.inputs[one.1].is_selected);
            wanted.map(|one| one.0.clone()).sorted_unstable().dedup().collect()
        };
        Self {
            selected: names(true),
            all: names(false),
            are_numbers: found.iter().all(|one| one.2 == Kind::Number),
            inputs: found.iter().map(|(name, input, _)| (name.clone(), *input)).collect(),
        }
    }
}
