//! Finding each metric's newest value among rows, without decoding the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::store::Store;
use crate::encoding::Malformed;
use crate::{Cells, Error, Latest, Row, Scan, Shape};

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
        // Wide rows that each add one name would otherwise be kept whole, at the square of the names.
        if rows.iter().map(|row| row.shape.names().len()).sum::<usize>() > 4 * seen.len() {
            let mut trimmed: Box<[_]> =
                rows.iter().map(|&row| only(row, |name| seen.remove(name))).collect();
            trimmed.reverse();
            return trimmed;
        }
        rows.reverse();
    }
    rows.into_iter().map(LatestRow::from).collect()
}

fn only<'a>(row: Row<'a>, mut keep: impl FnMut(&'a Arc<str>) -> bool) -> LatestRow {
    let (mut names, mut cells) = (Vec::new(), Cells::default());
    for (name, cell) in row.metrics().filter(|(name, _)| keep(name)) {
        names.push(name);
        cells.push(cell);
    }
    // Some of a valid shape's names always make a valid shape.
    Shape::new(names).map_or_else(|_| row.into(), |shape| Row::new(row.time, &shape, &cells).into())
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

/// Reads a device's points from the newest, to the end or until it has met `metrics_max` metrics. Oldest row first.
pub(super) fn search(
    store: &Store,
    id: &Arc<str>,
    metrics_max: Option<usize>,
) -> Result<Box<[LatestRow]>, Error> {
    let scan = Arc::new(Scan::new(id.clone(), 0..i64::MAX));
    let (mut overlay, mut found) = (store.overlay(&scan), HashMap::default());
    while metrics_max.is_none_or(|most| found.len() < most)
        && let Some(piece) = overlay.next()?
    {
        for Latest { metric, time, value } in Latest::of(&piece.into_chunk(&scan)?) {
            found.entry(metric).or_insert((time, value));
        }
    }
    let mut rows = Vec::new();
    for (name, (time, value)) in found {
        let mut cells = Cells::default();
        cells.push(value.borrowed());
        rows.push(LatestRow::from(Row::new(
            time,
            &Shape::new([name]).map_err(|_| Malformed)?,
            &cells,
        )));
    }
    rows.sort_by_key(|row| row.time);
    Ok(rows.into())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Batch, Cell};

    #[test]
    fn wide_rows_that_each_add_a_name_keep_only_their_newest_values() {
        let mut batch = Batch::default();
        for time in 0..50 {
            let shape = Shape::new((0..100).chain([100 + time]).map(|name| format!("m{name}")));
            let mut cells = Cells::default();
            (0..101).for_each(|_| cells.push(Cell::Decimal(time.into())));
            batch.push("a", Row::new(time / 2, &shape.unwrap(), &cells));
        }
        let written = || batch.iter().map(|(_, row)| row);
        let kept = rows(written());
        assert_eq!(kept.iter().map(|row| row.shape.names().len()).sum::<usize>(), 150);
        assert_eq!(values(kept.iter().map(LatestRow::row)), values(written()));
    }
}
