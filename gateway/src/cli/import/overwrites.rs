//! Rows that overwrite each other, with values of the same device, time and metric.

use std::collections::hash_map::Entry;
use std::io;
use std::sync::Arc;

use anyhow::bail;
use foldhash::{HashMap, HashSet};
use saltline_engine::{Cell, Row};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::sorted_runs::SortedRuns;
use crate::base::time;
use crate::decode::file::{names, shown};

const SHAPE_BITS: u32 = 18;
/// The number of every shape that there is no room for. It is taken to share a metric with any other.
const UNKNOWN_SHAPE: usize = (1 << SHAPE_BITS) - 1;
const NAMES_MAX: usize = 1 << 21;

/// A shape, as a hash of each name.
type Names = Arc<Vec<u64>>;

/// Counts the rows of which a later row replaces a value.
#[derive(Default)]
pub struct Overwrites {
    marks: SortedRuns,
    rows: u64,
    shapes: Vec<Names>,
    numbers: HashMap<Names, usize>,
    names: usize,
    last: Option<(Names, usize)>,
}

/// A row's device and time, its place counted backwards, and its shape's number. They sort in that order.
#[derive(Clone, Copy)]
pub struct Mark(u128);

/// Equal for the rows of one device and time.
fn row_key(device: &str, time: i64) -> u64 {
    // Hashed twice, since a short text and its seed can cancel out.
    xxh3_64_with_seed(&time.to_le_bytes(), xxh3_64_with_seed(device.as_bytes(), 0))
}

impl Overwrites {
    /// Takes the rows in the file's order. Those of different `scope`s never overwrite each other.
    pub fn mark(&mut self, scope: u64, device: &str, row: Row<'_>) -> Mark {
        self.rows += 1;
        let place = !self.rows << SHAPE_BITS | self.number(&row.name_digests()) as u64;
        Mark(u128::from(row_key(device, row.time) ^ scope) << 64 | u128::from(place))
    }

    pub fn add(&mut self, Mark(mark): Mark) -> io::Result<()> {
        self.marks.add(mark)
    }

    pub fn count(self) -> io::Result<u64> {
        let mut count = 0;
        // The key and shape of the latest row of a device and time.
        let mut latest = None;
        // The metrics of the later rows. Filled only where a key has several rows.
        let mut later = HashSet::<u64>::default();
        self.marks.for_each(|mark| {
            let (key, names) = (mark >> 64, self.shapes.get(mark as usize & UNKNOWN_SHAPE));
            let Some((_, latest_names)) = latest.filter(|&(latest, _)| latest == key) else {
                latest = Some((key, names));
                if !later.is_empty() {
                    later = HashSet::default();
                }
                return;
            };
            let (Some(latest_names), Some(names)) = (latest_names, names) else {
                count += 1;
                return;
            };
            if later.is_empty() {
                later.extend(latest_names.iter());
            }
            let expected = later.len() + names.len();
            later.extend(names.iter());
            count += u64::from(later.len() < expected);
        })?;
        Ok(count)
    }

    fn number(&mut self, names: &Names) -> usize {
        if let Some((_, number)) = self.last.as_ref().filter(|(last, _)| Arc::ptr_eq(last, names)) {
            return *number;
        }
        let number = match self.numbers.get(names) {
            Some(&number) => number,
            None if self.shapes.len() == UNKNOWN_SHAPE || self.names > NAMES_MAX => UNKNOWN_SHAPE,
            None => {
                self.names += names.len();
                self.numbers.insert(names.clone(), self.shapes.len());
                self.shapes.push(names.clone());
                self.shapes.len() - 1
            }
        };
        self.last = Some((names.clone(), number));
        number
    }
}

/// The file's first values are remembered, and every later row is compared with them.
const REMEMBERED_VALUES_MAX: usize = 50_000;

type Metrics = Vec<(Arc<str>, Cell)>;

/// Tells a few corrected rows from a file whose rows would largely overwrite each other.
#[derive(Default)]
pub struct Conflicts {
    /// The first row at each device and time. Its values move to `values` once there is a second.
    first_rows: HashMap<u64, (u64, Metrics)>,
    /// The first value of each device, time and metric, with its line.
    values: HashMap<(u64, Arc<str>), (u64, Cell)>,
    remembered_values: usize,
    /// How many rows they come from.
    rows: usize,
    /// Rows that change a value of an earlier one.
    count: usize,
    first: Option<String>,
    /// In how many of them each metric differs that could be naming a device.
    labels: HashMap<Arc<str>, usize>,
}

impl Conflicts {
    pub fn add(&mut self, line: u64, device: &str, row: Row<'_>) {
        let key = row_key(device, row.time);
        let has_room = self.remembered_values < REMEMBERED_VALUES_MAX;
        let Some((first_line, first)) = self.first_rows.get_mut(&key) else {
            if has_room {
                let mut values = Vec::with_capacity(row.shape.names().len());
                values.extend(row.metrics().map(|(name, cell)| (name.clone(), cell.owned())));
                (self.rows, self.remembered_values) =
                    (self.rows + 1, self.remembered_values + values.len());
                self.first_rows.insert(key, (line, values));
            }
            return;
        };
        self.values.extend(first.drain(..).map(|(name, cell)| ((key, name), (*first_line, cell))));
        let (mut is_new, mut changed) = (false, None);
        for (name, cell) in row.metrics() {
            match self.values.entry((key, name.clone())) {
                Entry::Vacant(place) if has_room => {
                    place.insert((line, cell.owned()));
                    self.remembered_values += 1;
                    is_new = true;
                }
                Entry::Occupied(earlier) if earlier.get().1.to_value() != cell.to_value() => {
                    changed = Some(earlier.get().0);
                    if matches!(cell, Cell::Text(_)) || names::is_label(name) {
                        *self.labels.entry(name.clone()).or_default() += 1;
                    }
                }
                _ => {}
            }
        }
        self.rows += usize::from(is_new && changed.is_none());
        if let Some(earlier) = changed {
            self.count += 1;
            self.first.get_or_insert_with(|| {
                let (device, time) = (shown(device), time::rfc3339(row.time));
                format!("lines {earlier} and {line} both give values for {device} at {time}")
            });
        }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        const OTHERWISE: &str = "--keep-last stores only the last row for each time";
        let Some(first) = self.first.as_ref().filter(|_| 4 * self.count >= self.rows) else {
            return Ok(());
        };
        let is_label = |(name, count): &(&Arc<str>, &usize)| {
            10 * **count >= 9 * self.count && (self.count > 1 || names::is_label(name))
        };
        let label = self.labels.iter().filter(is_label).map(|(name, _)| name);
        match label.min_by_key(|name| (!names::is_label(name), *name)) {
            Some(name) => bail!(
                "{first}, and many rows would overwrite each other. They differ in {name}: if that \
                 names the device, give --device-column {name}; {OTHERWISE}",
                name = shown(name)
            ),
            None if self.count >= 10 && 2 * self.count >= self.rows => bail!(
                "{first}, and many rows would overwrite each other. Name the device's column with \
                 --device-column, or every part of the time with --time-column; {OTHERWISE}"
            ),
            None => Ok(()),
        }
    }
}
