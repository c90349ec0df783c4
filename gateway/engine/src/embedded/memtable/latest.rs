//! Finding each metric's newest value among rows, without decoding the rest.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::model::{Cell, Cells, Latest, Malformed, Places, Row, Shape};

/// A dense row that holds the newest value of at least one metric. One of the device table may lack its cells.
pub struct LatestRow {
    time: i64,
    shape: Arc<Shape>,
    cells: Box<[u8]>,
}

impl LatestRow {
    pub fn new<'a>(
        time: i64,
        metrics: impl IntoIterator<Item = (&'a Arc<str>, Cell<&'a str>)>,
    ) -> Result<Self, Malformed> {
        let (shape, cells) = Cells::pack(metrics).map_err(|_| Malformed)?;
        Ok(Row::new(time, &shape, &cells).into())
    }

    pub fn without_cells<'a>(
        time: i64,
        names: impl IntoIterator<Item = &'a Arc<str>>,
    ) -> Result<Self, Malformed> {
        Ok(Self { time, shape: Shape::new(names).map_err(|_| Malformed)?, cells: Box::default() })
    }

    /// A row for each time among `values`, oldest first.
    pub fn gather(mut values: Vec<Latest>) -> Result<Vec<Self>, Malformed> {
        values.sort_by(|left, right| (left.time, &left.metric).cmp(&(right.time, &right.metric)));
        let row = |same: &[Latest]| {
            Self::new(same[0].time, same.iter().map(|one| (&one.metric, one.value.borrowed())))
        };
        values.chunk_by(|one, next| one.time == next.time).map(row).collect()
    }

    pub fn row(&self) -> Row<'_> {
        Row { time: self.time, shape: &self.shape, cells: &self.cells }
    }
}

impl From<Row<'_>> for LatestRow {
    fn from(row: Row<'_>) -> Self {
        // Some of a valid shape's names always make a valid shape.
        let dense = row.places().and_then(|_| row.to_dense().ok());
        let row = dense.as_ref().map_or(row, |(shape, cells)| Row::new(row.time, shape, cells));
        Self { time: row.time, shape: row.shape.clone(), cells: row.cells.into() }
    }
}

/// Of rows in write order, those that hold a newest value, in an order that keeps the winners.
pub fn rows<'a>(written: impl Iterator<Item = Row<'a>>) -> Box<[LatestRow]> {
    let mut rows = newest_of_each_shape(written);
    if rows.len() > 1 {
        let mut seen = HashSet::default();
        rows.reverse();
        rows.retain(|row| row.names().fold(false, |any_new, name| seen.insert(name) | any_new));
        // Wide rows that each add one name would otherwise be kept whole, at the square of the names.
        if rows.iter().map(|row| row.names().count()).sum::<usize>() > 4 * seen.len() {
            let trim = |row: &Row<'a>| {
                let trimmed = if row.cells.is_empty() {
                    let names = row.names().filter(|name| seen.remove(name));
                    LatestRow::without_cells(row.time, names)
                } else {
                    LatestRow::new(row.time, row.metrics().filter(|(name, _)| seen.remove(name)))
                };
                // Some of a valid shape's names always make a valid shape.
                trimmed.unwrap_or_else(|_| (*row).into())
            };
            let mut trimmed: Box<[_]> = rows.iter().map(trim).collect();
            trimmed.reverse();
            return trimmed;
        }
        rows.reverse();
    }
    rows.into_iter().map(LatestRow::from).collect()
}

/// Of rows in write order, each metric's newest time, with its value unless that row lacks its cells.
pub fn newest<'a>(
    written: impl Iterator<Item = Row<'a>>,
) -> BTreeMap<&'a Arc<str>, (i64, Option<Cell<&'a str>>)> {
    let each = |row: Row<'a>| {
        let mut cells = row.metrics().map(|(_, cell)| cell);
        row.names().map(move |name| (name, (row.time, cells.next())))
    };
    newest_of_each_shape(written).into_iter().flat_map(each).collect()
}

/// Of whole rows in write order, the newest value of each metric, by name.
pub fn values<'a>(written: impl Iterator<Item = Row<'a>>) -> Vec<Latest> {
    let value = |(name, (time, cell)): (&Arc<str>, (_, Option<Cell<&str>>))| {
        Some(Latest { metric: name.clone(), time, value: cell?.owned() })
    };
    newest(written).into_iter().filter_map(value).collect()
}

/// The newest dense row of each shape, and the newest sparse row for each of its names. Sorted by time, then by write order.
fn newest_of_each_shape<'a>(written: impl Iterator<Item = Row<'a>>) -> Vec<Row<'a>> {
    let mut newest: Vec<(usize, Row<'a>)> = Vec::new();
    // Every shape but the first, so that the usual device with one needs no map.
    let mut places = HashMap::default();
    let mut sparse = Vec::new();
    for (position, row) in written.enumerate() {
        if row.places().is_some() {
            sparse.push((position, row));
            continue;
        }
        let is_first = newest.first().is_none_or(|(_, first)| first.shape == row.shape);
        let place = if is_first { 0 } else { *places.entry(row.shape).or_insert(newest.len()) };
        match newest.get_mut(place) {
            Some(kept) if kept.1.time > row.time => {}
            Some(kept) => *kept = (position, row),
            None => newest.push((position, row)),
        }
    }
    newest.extend(newest_of_each_place(sparse));
    newest.sort_unstable_by_key(|(position, row)| (row.time, *position));
    newest.into_iter().map(|(_, row)| row).collect()
}

/// Of sparse rows after their positions, those that are the newest for some name of their shape.
fn newest_of_each_place(mut rows: Vec<(usize, Row<'_>)>) -> impl Iterator<Item = (usize, Row<'_>)> {
    rows.sort_unstable_by_key(|(position, row)| (row.time, *position));
    let mut seen = HashMap::<_, Places>::default();
    let is_newest = move |(_, row): &(_, Row<'_>)| {
        let seen = seen.entry(Arc::as_ptr(row.shape)).or_default();
        row.places().is_some_and(|places| seen.insert_all(places))
    };
    rows.into_iter().rev().filter(is_newest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Batch;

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
