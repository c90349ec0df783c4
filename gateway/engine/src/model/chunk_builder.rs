//! Gathering points into columns.

use std::sync::Arc;

use foldhash::HashMap;
use saltline_sdk::wire::Cell;

use super::chunk::Chunk;
use super::column::{Column, Rows, Values};
use super::row::Row;

/// Gathers a [`Chunk`] from points that come all oldest first or all newest first.
#[derive(Debug, Default)]
pub struct ChunkBuilder {
    chunk: Chunk,
    numbers: HashMap<Arc<str>, usize>,
    expected_points: usize,
}

impl ChunkBuilder {
    pub fn with_capacity(expected_points: usize) -> Self {
        let chunk = Chunk { times: Vec::with_capacity(expected_points), columns: Vec::new() };
        Self { chunk, expected_points, ..Self::default() }
    }

    /// The number by which [`set`](Self::set) knows a metric.
    pub fn column(&mut self, name: &Arc<str>) -> usize {
        // Only so many columns are sized up front: metrics that each appear once must not cost their square.
        const PRESIZED_COLUMNS_MAX: usize = 32;
        let columns = &mut self.chunk.columns;
        *self.numbers.entry(name.clone()).or_insert_with(|| {
            let capacity =
                if columns.len() < PRESIZED_COLUMNS_MAX { self.expected_points } else { 0 };
            let values = Values::with_capacity(capacity);
            columns.push(Column { values, ..Column::new(name.clone()) });
            columns.len() - 1
        })
    }

    /// Sets a value. A second one for the same time and column replaces the first.
    #[inline(always)]
    pub fn set(&mut self, time: i64, column: usize, value: Cell<&str>) {
        let row = self.row_at(time);
        put(&mut self.chunk.columns[column], row, value);
    }

    /// Sets the values of `point`. `columns` has the column of each name in its shape, or `None` to leave that out.
    #[inline(always)]
    pub(crate) fn set_row(&mut self, point: Row<'_>, columns: &[Option<usize>]) {
        let (row, all) = (self.row_at(point.time), &mut self.chunk.columns[..]);
        point.for_each_cell(
            columns,
            #[inline(always)]
            |column, value| {
                if let Some(column) = *column {
                    put(&mut all[column], row, value);
                }
            },
        );
    }

    #[inline(always)]
    fn row_at(&mut self, time: i64) -> u32 {
        if self.chunk.times.last() != Some(&time) {
            self.chunk.times.push(time);
        }
        self.chunk.times.len() as u32 - 1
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
        chunk.drop_empty_rows();
        chunk.columns.sort_unstable_by(|left, right| left.name.cmp(&right.name));
        if chunk.times.first() > chunk.times.last() {
            let last = chunk.len() as u32 - 1;
            chunk.times.reverse();
            for column in &mut chunk.columns {
                column.rows = column.rows.iter().rev().map(|row| last - row).collect();
                column.values.reverse();
            }
        }
        chunk
    }
}

#[inline(always)]
fn put(column: &mut Column, row: u32, value: Cell<&str>) {
    match &mut column.rows {
        Rows::Run(run) if run.end == row => run.end += 1,
        Rows::Listed(rows) if rows.last() < Some(&row) => rows.push(row),
        rows if rows.last() == Some(row) => column.values.drop_last(),
        rows => rows.push(row),
    }
    column.values.push(value);
}
