//! Tells a few corrected rows from a file whose rows would largely overwrite each other.

use std::sync::Arc;

use anyhow::bail;
use foldhash::HashMap;
use saltline_engine::{Cell, Row};

use super::names;
use super::point::shown;
use super::report::row_key;
use crate::time;

/// The file's first values are remembered, and every later row is compared with them.
const REMEMBERED_VALUES_MAX: usize = 50_000;

#[derive(Default)]
pub struct Clashes {
    /// The first row at each device and time.
    rows: HashMap<u64, Earlier>,
    remembered_values: usize,
    /// Rows that change a value of an earlier one.
    count: usize,
    first: Option<String>,
    /// In how many of them each metric differs that could be naming a device.
    labels: HashMap<Arc<str>, usize>,
}

struct Earlier {
    line: u64,
    /// Sorted by name.
    values: Vec<(Arc<str>, Cell)>,
}

impl Clashes {
    pub fn add(&mut self, line: u64, device: &str, row: Row<'_>) {
        let key = row_key(device, row.time);
        let Some(earlier) = self.rows.get(&key) else {
            if self.remembered_values < REMEMBERED_VALUES_MAX {
                let mut values: Vec<_> =
                    row.metrics().map(|(name, cell)| (name.clone(), cell.owned())).collect();
                values.sort_unstable_by(|one, other| one.0.cmp(&other.0));
                self.remembered_values += values.len();
                self.rows.insert(key, Earlier { line, values });
            }
            return;
        };
        let mut changes = false;
        for (name, cell) in row.metrics() {
            let found = earlier.values.binary_search_by(|(known, _)| known.cmp(name));
            if found.is_ok_and(|at| earlier.values[at].1.to_value() != cell.to_value()) {
                changes = true;
                if matches!(cell, Cell::Text(_)) || names::is_label(name) {
                    *self.labels.entry(name.clone()).or_default() += 1;
                }
            }
        }
        if changes {
            self.count += 1;
            self.first.get_or_insert_with(|| {
                let time = time::rfc3339(row.time);
                format!(
                    "lines {} and {line} both give values for {} at {time}",
                    earlier.line,
                    shown(device)
                )
            });
        }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        const OTHERWISE: &str = "--keep-last stores only the last row for each time";
        let Some(first) = self.first.as_ref().filter(|_| 4 * self.count >= self.rows.len()) else {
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
            None if self.count >= 10 && 2 * self.count >= self.rows.len() => bail!(
                "{first}, and many rows would overwrite each other. Name the device's column with \
                 --device-column, or every part of the time with --time-column; {OTHERWISE}"
            ),
            None => Ok(()),
        }
    }
}
