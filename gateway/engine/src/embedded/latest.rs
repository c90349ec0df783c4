//! Finding each metric's newest value among rows, without decoding the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::{Latest, Row, Shape};

/// A row that holds the newest value of at least one metric.
pub(super) struct LatestRow {
    time: i64,
    shape: Arc<Shape>,
    cells: Box<[u8]>,
}

impl LatestRow {
    pub(super) fn row(&self) -> Row<'_> {
        Row { time: self.time, shape: &self.shape, cells: &self.cells }
    }
}

impl From<Row<'_>> for LatestRow {
    fn from(row: Row<'_>) -> Self {
        Self { time: row.time, shape: row.shape.clone(), cells: row.cells.into() }
    }
}

/// Of rows in write order, those that hold a newest value, in an order that keeps the winners.
pub(super) fn rows<'a>(written: impl Iterator<Item = Row<'a>>) -> Box<[LatestRow]> {
    let mut rows = newest_of_each_shape(written);
    if rows.len() > 1 {
        let mut seen = HashSet::default();
        rows.reverse();
        rows.retain(|row| {
            row.shape.names().iter().fold(false, |any_new, name| seen.insert(name) | any_new)
        });
        rows.reverse();
    }
    rows.into_iter().map(LatestRow::from).collect()
}

/// Of rows in write order, the newest value of each metric, by name.
pub(super) fn values<'a>(written: impl Iterator<Item = Row<'a>>) -> Vec<Latest> {
    let rows = newest_of_each_shape(written);
    let newest: BTreeMap<_, _> = rows
        .iter()
        .flat_map(|row| row.metrics().map(|(name, cell)| (name, (row.time, cell))))
        .collect();
    newest
        .into_iter()
        .map(|(name, (time, cell))| Latest { metric: name.clone(), time, value: cell.owned() })
        .collect()
}

/// Sorted by time, then by write order.
fn newest_of_each_shape<'a>(written: impl Iterator<Item = Row<'a>>) -> Vec<Row<'a>> {
    let mut newest: Vec<(usize, Row<'a>)> = Vec::new();
    // Every shape but the first, so that the usual device with one needs no map.
    let mut places = HashMap::default();
    for (position, row) in written.enumerate() {
        let is_first = newest.first().is_none_or(|(_, first)| first.shape == row.shape);
        let place = if is_first { 0 } else { *places.entry(row.shape).or_insert(newest.len()) };
        match newest.get_mut(place) {
            Some(kept) if kept.1.time > row.time => {}
            Some(kept) => *kept = (position, row),
            None => newest.push((position, row)),
        }
    }
    newest.sort_unstable_by_key(|(position, row)| (row.time, *position));
    newest.into_iter().map(|(_, row)| row).collect()
}
