//! The series of one device. Devices that differ only in the values of their tags share a layout.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use saltline_engine::{Cell, Latest};

use crate::base::tag::Tags;
use crate::decode::line::read_back::{
    DEVICE_KEY_MARK, TagSet, read_labels, read_tag_set, split_labels, splits,
};
use crate::store::claims::Origin;

/// The measurement that has every metric under its full name.
pub const TELEMETRY: &str = "telemetry";
const SPLITS_MAX: usize = 4;
/// The column of the device's id.
pub const ID: usize = 0;

/// Of a field's newest value, or of the one before a spell of text such as `unavailable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Number,
    Text,
    Boolean,
}

/// What the store has of a device.
pub struct Record {
    pub id: Arc<str>,
    /// Empty if it is gone.
    pub metrics: Vec<(Arc<str>, Kind)>,
    pub tags: Tags,
    /// What its claimed names stand for.
    pub origins: BTreeMap<String, Origin>,
}

/// The settings by which lines became devices.
pub struct Naming {
    /// The tag that names a device, unless a claim says otherwise.
    pub device_key: String,
    /// The device prefix of each database.
    pub databases: BTreeMap<String, String>,
}

/// Says what the columns of a device's row mean.
#[derive(PartialEq, Eq, Hash)]
pub struct Layout<'a> {
    /// That of the devices' database.
    pub prefix: Cow<'a, str>,
    /// The column of the id without that prefix.
    pub own_id: usize,
    pub width: usize,
    pub series: Vec<Series<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Series<'a> {
    pub measurement: Cow<'a, str>,
    /// Each key with its column, sorted.
    pub tags: Vec<(Cow<'a, str>, usize)>,
    /// Sorted.
    pub fields: Vec<Field<'a>>,
    /// Whether a field's labels are part of its name, as in `telemetry`.
    pub has_full_names: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Field<'a> {
    pub name: Cow<'a, str>,
    /// The metric's name, up to its labels.
    pub stem: Cow<'a, str>,
    /// The column of the rest of that name.
    pub labels: Option<usize>,
    pub kind: Kind,
}

impl Kind {
    pub fn of(latest: &Latest) -> Self {
        match latest.value {
            Cell::Text(_) => Self::Text,
            Cell::Bool(_) => Self::Boolean,
            _ => Self::Number,
        }
    }
}

/// A row in the making.
struct Row<'a>(Vec<Cow<'a, str>>);

impl<'a> Row<'a> {
    fn add(&mut self, value: impl Into<Cow<'a, str>>) -> usize {
        self.0.push(value.into());
        self.0.len() - 1
    }

    fn add_all(&mut self, tags: TagSet<'a>) -> Vec<(Cow<'a, str>, usize)> {
        tags.into_iter().map(|(key, value)| (key, self.add(value))).collect()
    }
}

fn borrowed<'a>(tags: impl IntoIterator<Item = (&'a String, &'a String)>) -> TagSet<'a> {
    tags.into_iter().map(|(key, value)| (key.into(), value.into())).collect()
}

impl<'a> Series<'a> {
    /// Of tags with the same key, the first counts.
    fn new(measurement: &'a str, mut tags: Vec<(Cow<'a, str>, usize)>) -> Self {
        tags.sort_by(|left, right| left.0.cmp(&right.0));
        tags.dedup_by(|later, earlier| later.0 == earlier.0);
        Self { measurement: measurement.into(), tags, fields: Vec::new(), has_full_names: false }
    }
}

/// Devices for which it is equal have one layout, and rows that differ only in their first columns.
#[derive(PartialEq, Eq, Hash)]
pub struct Likeness<'a>(&'a str, Vec<&'a String>, &'a [(Arc<str>, Kind)]);

impl Naming {
    fn prefix(&self, id: &str) -> &str {
        let prefixes = self.databases.values().filter(|prefix| id.starts_with(*prefix));
        prefixes.max_by_key(|prefix| prefix.len()).map_or("", String::as_str)
    }

    /// With those first columns, for a device whose id says nothing about its series. It costs far less than a layout.
    pub fn likeness<'a>(
        &'a self,
        record: &'a Record,
    ) -> Option<(Likeness<'a>, impl Iterator<Item = &'a str>)> {
        let Record { id, metrics, tags, origins } = record;
        let prefix = self.prefix(id);
        let own = &id[prefix.len()..];
        let is_plain = origins.is_empty()
            && !own.contains('=')
            && metrics.iter().all(|(name, _)| !name.starts_with(own));
        let ids = [&**id].into_iter().chain((!prefix.is_empty()).then_some(own));
        is_plain.then(|| {
            (
                Likeness(prefix, tags.keys().collect(), metrics),
                ids.chain(tags.values().map(String::as_str)),
            )
        })
    }

    /// The layout of a device, and its row.
    pub fn describe<'a>(&'a self, record: &'a Record) -> (Layout<'a>, Vec<Cow<'a, str>>) {
        let Record { id, metrics, tags, origins } = record;
        let prefix = self.prefix(id);
        let (own, mut row) = (&id[prefix.len()..], Row(vec![Cow::from(&**id)]));
        let own_id = if prefix.is_empty() { ID } else { row.add(own) };
        let described = row.add_all(borrowed(tags));
        // An id that was too long for its tag set ends in a digest, and has a claim.
        let long_id = origins.get("").filter(|_| own.contains('=') && own.contains('~'));
        let tag_set = long_id.map(|origin| borrowed(origin.labels())).or_else(|| read_tag_set(own));
        let tag_set = tag_set.map(|tags| row.add_all(tags));

        let mut all =
            Series::new(TELEMETRY, [&[("device".into(), own_id)], &described[..]].concat());
        all.has_full_names = true;
        // By measurement and labels.
        let mut lines = BTreeMap::<(&str, TagSet<'_>), Series<'_>>::new();
        let mut suffixes = BTreeMap::new();
        for (metric, kind) in metrics {
            let field = |name: &'a str, stem: &'a str, labels| Field {
                name: name.into(),
                stem: stem.into(),
                labels,
                kind: *kind,
            };
            let claimed = origins.get(&**metric).filter(|origin| !origin.measurement().is_empty());
            let (stem, suffix) =
                if claimed.is_some() { (&**metric, "") } else { split_labels(metric) };
            let labels = claimed.map_or_else(
                || read_labels(suffix).unwrap_or_default(),
                |one| borrowed(one.labels()),
            );
            let column = (!suffix.is_empty())
                .then(|| *suffixes.entry(suffix).or_insert_with(|| row.add(suffix)));
            all.fields.push(field(stem, stem, column));
            // Without a claim, as from release 0.2.0, any dot may be the one after the measurement.
            let guesses = splits(stem).take(if claimed.is_some() { 0 } else { SPLITS_MAX });
            for (measurement, name) in
                guesses.chain(claimed.map(|one| (one.measurement(), one.field())))
            {
                let series = lines.entry((measurement, labels.clone())).or_insert_with(|| {
                    let claim = || origins.get(&format!("{measurement}{DEVICE_KEY_MARK}"));
                    let key = (!origins.is_empty()).then(claim).flatten().map(Origin::field);
                    let is_bare = key.is_none() && labels.is_empty();
                    let mut tags = row.add_all(labels.clone());
                    match &tag_set {
                        Some(tag_set) if is_bare => tags.extend_from_slice(tag_set),
                        _ if is_bare && own == measurement => {}
                        _ => tags.push((key.unwrap_or(&self.device_key).into(), own_id)),
                    }
                    tags.extend_from_slice(&described);
                    Series::new(measurement, tags)
                });
                series.fields.push(field(name, stem, column));
            }
        }
        let mut series = Vec::from_iter(lines.into_values().chain([all]));
        series.iter_mut().for_each(|series| series.fields.sort_unstable());
        (Layout { prefix: prefix.into(), own_id, width: row.0.len(), series }, row.0)
    }
}

impl Layout<'_> {
    pub fn to_static(&self) -> Layout<'static> {
        let own = |text: &str| Cow::Owned(text.to_owned());
        let field = |Field { name, stem, labels, kind }: &Field<'_>| Field {
            name: own(name),
            stem: own(stem),
            labels: *labels,
            kind: *kind,
        };
        let series = self.series.iter().map(|series| Series {
            measurement: own(&series.measurement),
            tags: series.tags.iter().map(|(key, column)| (own(key), *column)).collect(),
            fields: series.fields.iter().map(field).collect(),
            has_full_names: series.has_full_names,
        });
        let (own_id, width) = (self.own_id, self.width);
        Layout { prefix: own(&self.prefix), own_id, width, series: series.collect() }
    }

    /// Roughly the memory that it takes.
    pub fn bytes(&self) -> usize {
        let series = self.series.iter().map(|series| {
            let tags = series.tags.iter().map(|(key, _)| 48 + key.len());
            let fields = series.fields.iter().map(|field| 96 + 2 * field.stem.len());
            128 + tags.chain(fields).sum::<usize>()
        });
        192 + series.sum::<usize>()
    }
}
