//! Looks at every write, and marks the devices whose state its points may change. Nearly all points leave no mark.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use itertools::izip;
use parking_lot::RwLock;
use saltline_engine::{CatalogChange, Cell, Shape, Write};
use xxhash_rust::xxh3::xxh3_64;

use super::rule::Rule;
use super::uptime::Uptime;
use crate::base::tag::Tags;
use crate::base::time::{self, SECOND};
use crate::ingest::{Stored, WriteListener};
use crate::store::alerts::marks::{self, ANY_VALUE, Mark, Subject};
use crate::store::alerts::{Stage, Watch};
use crate::store::tags::StagedTags;

/// A point that is older than this when it arrives may have others behind it.
pub const LATE: i64 = 5 * SECOND;
/// Then they are forgotten, and learnt again as they are marked.
const COVERED_DEVICES_MAX: usize = 1_500_000;
const COVERAGE_BYTES_MAX: usize = 32 << 20;

/// All alerts.
#[derive(Default)]
pub struct Rules {
    /// By name.
    pub all: Vec<Rule>,
    /// Sorted.
    pub metrics: Vec<Arc<str>>,
    places: HashMap<Arc<str>, usize>,
    pub tag_keys: HashSet<String>,
    has_silence: bool,
}

/// The alerts that select a device.
#[derive(Default)]
pub struct Coverage {
    /// Places in [`Rules::all`], sorted.
    pub rules: Vec<usize>,
    /// For each of [`Rules::metrics`]: an open interval of numbers that pass no condition, and its rules.
    metrics: Vec<([f64; 2], Vec<usize>)>,
}

#[derive(Default)]
pub struct Filter {
    known: RwLock<Known>,
    pub(super) uptime: Uptime,
}

/// Devices go by their digests.
#[derive(Default)]
struct Known {
    rules: Arc<Rules>,
    /// For a device whose coverage is not known.
    everything: Coverage,
    coverages: HashMap<Vec<usize>, Arc<Coverage>>,
    covered: HashMap<u64, Arc<Coverage>>,
    /// Each with the place of its rule.
    watches: HashMap<u64, Vec<(usize, Watch)>>,
    /// While another gateway judges: the devices that it watches. All their points are marked.
    watched_elsewhere: Option<HashSet<u32>>,
}

impl Rules {
    pub fn new(all: Vec<Rule>) -> Self {
        let mut metrics =
            Vec::from_iter(all.iter().filter_map(|it| Some(it.threshold()?.metric.clone())));
        metrics.sort_unstable();
        metrics.dedup();
        let tags = all.iter().flat_map(|rule| &rule.selection.tags);
        Self {
            places: metrics.iter().cloned().zip(0..).collect(),
            tag_keys: tags.map(|tag| tag.key.clone()).collect(),
            has_silence: all.iter().any(|rule| rule.threshold().is_none()),
            metrics,
            all,
        }
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        self.all.binary_search_by(|rule| (*rule.name).cmp(name)).ok()
    }

    fn coverage(&self, rules: Vec<usize>) -> Coverage {
        let mut metrics = vec![(ANY_VALUE, Vec::new()); self.metrics.len()];
        for &place in &rules {
            let Some(threshold) = self.all[place].threshold() else { continue };
            let ([low, high], places) = &mut metrics[self.places[&threshold.metric]];
            let steady = threshold.steady_numbers(false);
            (*low, *high) = (low.max(steady[0]), high.min(steady[1]));
            places.push(place);
        }
        Coverage { rules, metrics }
    }
}

impl Filter {
    pub(super) fn rules(&self) -> Arc<Rules> {
        self.known.read().rules.clone()
    }

    /// Forgets all that it knew by the old ones, unless they are the same.
    pub(super) fn set_rules(&self, rules: Rules) {
        let identities =
            |rules: &Rules| Vec::from_iter(rules.all.iter().map(|it| (it.digest, it.saved)));
        if identities(&rules) != identities(&self.rules()) {
            let everything = rules.coverage((0..rules.all.len()).collect());
            let mut known = self.known.write();
            let watched_elsewhere = known.watched_elsewhere.take();
            *known =
                Known { rules: rules.into(), everything, watched_elsewhere, ..Known::default() };
        }
    }

    pub(super) fn coverage(&self, rules: &Arc<Rules>, device: &str) -> Option<Arc<Coverage>> {
        let known = self.known.read();
        known.covered.get(&digest(device)).filter(|_| Arc::ptr_eq(rules, &known.rules)).cloned()
    }

    /// Works out a device's coverage, and remembers it.
    pub(super) fn cover(
        &self,
        rules: &Arc<Rules>,
        device: &Arc<str>,
        tags: &Tags,
    ) -> Arc<Coverage> {
        let selects = |place: &usize| {
            let selection = &rules.all[*place].selection;
            selection.admits_id(device) && selection.admits_tags(tags)
        };
        let places = Vec::from_iter((0..rules.all.len()).filter(selects));
        let known = &mut *self.known.write();
        if !Arc::ptr_eq(rules, &known.rules) {
            return rules.coverage(places).into();
        }
        let bytes = known.coverages.len() * (128 + 40 * rules.metrics.len() + 24 * rules.all.len());
        if known.covered.len() >= COVERED_DEVICES_MAX || bytes >= COVERAGE_BYTES_MAX {
            (known.covered, known.coverages) = Default::default();
        }
        let entry = known.coverages.entry(places);
        let coverage = entry.or_insert_with_key(|places| rules.coverage(places.clone()).into());
        known.covered.insert(digest(device), coverage.clone());
        coverage.clone()
    }

    pub(super) fn set_watches(
        &self,
        rules: &Arc<Rules>,
        device: &str,
        watches: Vec<(usize, Watch)>,
    ) {
        let known = &mut *self.known.write();
        if watches.is_empty() {
            known.watches.remove(&digest(device));
        } else if Arc::ptr_eq(rules, &known.rules) {
            known.watches.insert(digest(device), watches);
        }
    }

    pub(super) fn is_watched(&self, alert: &str, device: &str) -> bool {
        let known = self.known.read();
        let mut watches = known.watches.get(&digest(device)).into_iter().flatten();
        watches.any(|(place, _)| *known.rules.all[*place].name == *alert)
    }

    /// For the other gateways.
    pub(super) fn watched(&self) -> Vec<u32> {
        self.known.read().watches.keys().map(|digest| *digest as u32).collect()
    }

    /// `None` as this gateway begins to judge. Either way, what it had learnt as the judge is out of date.
    pub(super) fn follow(&self, watched: Option<HashSet<u32>>) {
        let known = &mut *self.known.write();
        (known.covered, known.watches) = Default::default();
        known.watched_elsewhere = watched;
    }

    /// The points that follow a change of tags must not go by the old ones.
    fn mark_tagged(&self, rules: &Rules, write: &Write, tags: &StagedTags) -> Vec<Mark> {
        let mut devices = HashSet::default();
        // Any tag makes a device known that has sent nothing.
        let matters = |key: &str| rules.tag_keys.contains(key) || rules.has_silence;
        devices.extend(tags.changed().filter(|(_, key)| matters(key)).map(|(device, _)| device));
        if !devices.is_empty() {
            let known = &mut *self.known.write();
            devices.iter().for_each(|device| drop(known.covered.remove(&digest(device))));
        }
        let mark = |device: &str| Mark::at(device.into(), Subject::Device, write.arrival);
        devices.into_iter().map(mark).collect()
    }
}

fn digest(device: &str) -> u64 {
    xxh3_64(device.as_bytes())
}

fn text(device: &[u8]) -> Arc<str> {
    String::from_utf8_lossy(device).into()
}

#[inline(always)]
fn number(value: Cell<&str>) -> Option<f64> {
    if let Cell::Bool(is_on) = value { Some(u8::from(is_on).into()) } else { value.as_f64() }
}

impl Known {
    /// Whether `value` may change the state of the rule at `place`.
    fn matters(
        &self,
        place: usize,
        watches: &[(usize, Watch)],
        time: i64,
        value: Cell<&str>,
    ) -> bool {
        let Some(threshold) = self.rules.all[place].threshold() else { return false };
        match watches.iter().find(|(watched, _)| *watched == place).map(|(_, watch)| watch) {
            Some(watch) if time <= watch.through => true,
            // It is judged when it is due, with all that has come by then.
            Some(Watch { stage: Stage::Pending, .. }) => false,
            Some(Watch { stage: Stage::Firing, .. }) => threshold.clears(value),
            _ => threshold.when.passes(value),
        }
    }

    fn mark_points(&self, write: &Write) -> Vec<Mark> {
        let mut marked = HashMap::<&[u8], Vec<Mark>>::default();
        // For each metric of a shape, its place in the rules' metrics.
        let mut shapes = HashMap::<*const Shape, Vec<Option<usize>>>::default();
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        let digests = Vec::from_iter(write.points.iter_bytes().map(|(device, _)| xxh3_64(device)));
        let coverage = |digest| self.covered.get(digest).map_or(&self.everything, Arc::as_ref);
        let coverages = Vec::from_iter(digests.iter().map(coverage));
        for ((device, row), &digest, coverage) in
            izip!(write.points.iter_bytes(), &digests, coverages)
        {
            let places = shapes.entry(Arc::as_ptr(row.shape)).or_insert_with(|| {
                let names = row.shape.names().iter();
                let mut places = Vec::from_iter(names.map(|it| self.rules.places.get(it).copied()));
                while places.pop_if(|place| place.is_none()).is_some() {}
                places
            });
            let watches = self.watches.get(&digest).map_or(&[][..], Vec::as_slice);
            let elsewhere = self.watched_elsewhere.as_ref();
            let is_watched_elsewhere = elsewhere.is_some_and(|all| all.contains(&(digest as u32)));
            let mut mark = |subject: Subject, time: i64, values: [f64; 2]| {
                let marks = marked.entry(device).or_default();
                match marks.iter_mut().find(|mark| mark.subject == subject) {
                    Some(mark) => {
                        mark.first = mark.first.min(time);
                        mark.values =
                            [mark.values[0].min(values[0]), mark.values[1].max(values[1])];
                    }
                    None => marks.push(Mark { values, ..Mark::at(text(device), subject, time) }),
                }
            };
            let is_silent = |(place, watch): &(usize, Watch)| {
                watch.stage == Stage::Firing && self.rules.all[*place].threshold().is_none()
            };
            if self.rules.has_silence && (is_watched_elsewhere || watches.iter().any(is_silent)) {
                mark(Subject::Silence, write.arrival, ANY_VALUE);
            }
            let is_unwatched = watches.is_empty() && !is_watched_elsewhere;
            row.for_each_cell(places, |place, value| {
                let Some(place) = *place else { return };
                let (([low, high], rules), number) = (&coverage.metrics[place], number(value));
                if is_unwatched && number.is_some_and(|number| *low < number && number < *high) {
                    return;
                }
                // The gateway that judges marks a device to learn its coverage. Another never learns it.
                let may_select = |rule: usize| {
                    let prefix = &self.rules.all[rule].selection.prefix;
                    elsewhere.is_none() || device.starts_with(prefix.as_bytes())
                };
                let matters = |&rule: &usize| {
                    may_select(rule)
                        && (is_watched_elsewhere || self.matters(rule, watches, row.time, value))
                };
                if rules.iter().any(matters) {
                    let subject = Subject::Metric(self.rules.metrics[place].clone());
                    mark(subject, row.time, number.map_or(ANY_VALUE, |number| [number; 2]));
                }
            });
        }
        if !marked.is_empty() {
            for (device, row) in write.points.iter_bytes() {
                let marks = marked.get_mut(device).into_iter().flatten();
                for mark in marks.filter(|mark| mark.subject != Subject::Silence) {
                    mark.last = mark.last.max(row.time);
                    mark.points += 1;
                }
            }
        }
        marked.into_values().flatten().collect()
    }
}

fn mark_import(write: &Write) -> Vec<Mark> {
    let mut newest = HashMap::<&[u8], i64>::default();
    for (device, row) in write.points.iter_bytes() {
        let time = newest.entry(device).or_default();
        *time = row.time.clamp(*time, write.arrival);
    }
    let mark = |(device, time)| Mark::at(text(device), Subject::Import, time);
    newest.into_iter().map(mark).collect()
}

impl WriteListener for Filter {
    fn stored(&self, _: &Stored<'_>) {}

    fn failed(&self) {
        self.uptime.note(false);
    }

    fn submitting(&self, write: &Write, tags: &StagedTags) -> Vec<CatalogChange> {
        let rules = match &self.known.read().rules {
            rules if rules.all.is_empty() => return Vec::new(),
            rules => rules.clone(),
        };
        let points = |write| match write {
            &Write { is_history: true, .. } => mark_import(write),
            _ => self.known.read().mark_points(write),
        };
        let tagged = self.mark_tagged(&rules, write, tags);
        marks::put(write.arrival, &[points(write), tagged].concat())
    }

    fn after_edit(&self, devices: &[&str]) -> Vec<CatalogChange> {
        if self.rules().all.is_empty() {
            return Vec::new();
        }
        let now = time::now();
        let mark = |device: &&str| Mark::at((*device).into(), Subject::Device, now);
        marks::put(now, &Vec::from_iter(devices.iter().map(mark)))
    }
}
