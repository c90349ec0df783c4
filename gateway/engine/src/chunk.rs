//! Points on their way out: a stretch of one device's time, as columns.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use itertools::{EitherOrBoth, Itertools};

use crate::Cell;

/// Points of one device, oldest first, whatever the order of the scan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// Strictly ascending. Each has a value in at least one column.
    pub times: Vec<i64>,
    /// Sorted by name, and never empty.
    pub columns: Vec<Column>,
}

/// The values that one metric has in a chunk.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Arc<str>,
    /// For each value, the index of its time. Strictly ascending.
    pub rows: Vec<u32>,
    pub values: Vec<Cell>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns
            .binary_search_by(|column| (*column.name).cmp(name))
            .ok()
            .map(|found| &self.columns[found])
    }

    pub fn value_count(&self) -> usize {
        self.columns.iter().map(|column| column.values.len()).sum()
    }

    /// Keeps the points before index `at`, and returns the rest.
    pub fn split_off(&mut self, at: usize) -> Self {
        if at == 0 {
            return std::mem::take(self);
        }
        let mut later = Self { times: self.times.split_off(at), columns: Vec::new() };
        for column in &mut self.columns {
            let kept = column.rows.partition_point(|&row| (row as usize) < at);
            if kept < column.rows.len() {
                let rows = column.rows.drain(kept..).map(|row| row - at as u32).collect();
                later.columns.push(Column {
                    name: column.name.clone(),
                    rows,
                    values: column.values.split_off(kept),
                });
            }
        }
        self.columns.retain(|column| !column.rows.is_empty());
        later
    }

    /// Keeps the points before `time`, and returns the rest.
    pub fn split_off_from(&mut self, time: i64) -> Self {
        self.split_off(self.times.partition_point(|&earlier| earlier < time))
    }

    /// The points within `times`.
    pub fn within(mut self, times: &Range<i64>) -> Self {
        self.split_off_from(times.end);
        self.split_off_from(times.start)
    }

    /// Adds the points of `winner`, whose values replace ours at the same time and metric.
    pub fn overlay(&mut self, mut winner: Self) {
        if self.is_empty() {
            *self = winner;
            return;
        }
        if self.times.last() < winner.times.first() {
            let shift = self.len() as u32;
            winner.renumber(|row| row + shift);
            self.times.append(&mut winner.times);
        } else {
            let times: Vec<i64> = self.times.iter().merge(&winner.times).dedup().copied().collect();
            for chunk in [&mut *self, &mut winner] {
                let mut merged = times.iter().zip(0..);
                let place = |time| merged.find(|(other, _)| *other == time).map(|(_, row)| row);
                let places: Vec<u32> = chunk.times.iter().filter_map(place).collect();
                chunk.renumber(|row| places[row as usize]);
            }
            self.times = times;
        }
        if self
            .columns
            .iter()
            .map(|column| &column.name)
            .eq(winner.columns.iter().map(|column| &column.name))
        {
            return self
                .columns
                .iter_mut()
                .zip(winner.columns)
                .for_each(|(ours, theirs)| ours.overlay(theirs));
        }
        self.columns = std::mem::take(&mut self.columns)
            .into_iter()
            .merge_join_by(winner.columns, |ours, theirs| ours.name.cmp(&theirs.name))
            .map(|pair| {
                pair.reduce(|mut ours, theirs| {
                    ours.overlay(theirs);
                    ours
                })
            })
            .collect();
    }

    /// Drops the times at which no column has a value, as after leaving columns out.
    pub(crate) fn drop_empty_rows(&mut self) {
        if self.columns.iter().any(|column| column.rows.len() == self.times.len()) {
            return;
        }
        let mut used = vec![false; self.len()];
        self.columns
            .iter()
            .flat_map(|column| &column.rows)
            .for_each(|&row| used[row as usize] = true);
        let (mut places, mut times) = (Vec::with_capacity(used.len()), Vec::new());
        for (&time, used) in self.times.iter().zip(used) {
            places.push(times.len() as u32);
            times.extend(used.then_some(time));
        }
        self.times = times;
        self.renumber(|row| places[row as usize]);
    }

    fn renumber(&mut self, place: impl Fn(u32) -> u32) {
        for column in &mut self.columns {
            column.rows.iter_mut().for_each(|row| *row = place(*row));
        }
    }
}

impl Column {
    /// The value at the chunk's time number `row`.
    #[inline]
    pub fn at(&self, row: usize) -> Option<&Cell> {
        let is_dense_so_far = self.rows.get(row) == Some(&(row as u32));
        self.values.get(if is_dense_so_far {
            row
        } else {
            self.rows.binary_search(&(row as u32)).ok()?
        })
    }

    fn overlay(&mut self, mut winner: Self) {
        if self.rows.last() < winner.rows.first() {
            self.rows.append(&mut winner.rows);
            return self.values.append(&mut winner.values);
        }
        (self.rows, self.values) = (self.rows.drain(..).zip(self.values.drain(..)))
            .merge_join_by(winner.rows.into_iter().zip(winner.values), |ours, theirs| {
                ours.0.cmp(&theirs.0)
            })
            .map(EitherOrBoth::into_right)
            .unzip();
    }
}

/// Gathers a [`Chunk`] from points that come all oldest first or all newest first.
#[derive(Debug, Default)]
pub struct ChunkBuilder {
    chunk: Chunk,
    numbers: HashMap<Arc<str>, usize>,
    expected_points: usize,
}

impl ChunkBuilder {
    pub fn with_capacity(expected_points: usize) -> Self {
        Self { expected_points, ..Self::default() }
    }

    /// The number by which [`set`](Self::set) knows a metric.
    pub fn column(&mut self, name: &Arc<str>) -> usize {
        // Only so many columns are sized up front: metrics that each appear once must not cost their square.
        const PRESIZED_COLUMNS_MAX: usize = 32;
        let columns = &mut self.chunk.columns;
        *self.numbers.entry(name.clone()).or_insert_with(|| {
            let capacity =
                if columns.len() < PRESIZED_COLUMNS_MAX { self.expected_points } else { 0 };
            let (rows, values) = (Vec::with_capacity(capacity), Vec::with_capacity(capacity));
            columns.push(Column { name: name.clone(), rows, values });
            columns.len() - 1
        })
    }

    /// Sets a value. A second one for the same time and column replaces the first.
    #[inline]
    pub fn set(&mut self, time: i64, column: usize, value: Cell) {
        if self.chunk.times.last() != Some(&time) {
            self.chunk.times.push(time);
        }
        let row = self.chunk.times.len() as u32 - 1;
        let column = &mut self.chunk.columns[column];
        if column.rows.last() == Some(&row) {
            column.values.pop();
        } else {
            column.rows.push(row);
        }
        column.values.push(value);
    }

    /// How many points it has so far.
    pub fn len(&self) -> usize {
        self.chunk.len()
    }

    pub fn is_empty(&self) -> bool {
        self.chunk.is_empty()
    }

    pub fn finish(self) -> Chunk {
        let mut chunk = self.chunk;
        chunk.columns.retain(|column| !column.rows.is_empty());
        chunk.columns.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        if chunk.times.first() > chunk.times.last() {
            let last = chunk.len() as u32 - 1;
            chunk.renumber(|row| last - row);
            chunk.times.reverse();
            for column in &mut chunk.columns {
                column.rows.reverse();
                column.values.reverse();
            }
        }
        chunk
    }
}
