//! Columns for a device that has only a few rows. A million slow devices have, and mostly with one
//! shape, so the columns of one are cleared and filled again for the next.

use std::sync::Arc;

use crate::model::{Chunk, Column, Row, Rows, Shape};

/// Beyond this, setting up a device's own columns no longer matters.
const ROWS_MAX: usize = 256;

#[derive(Default)]
pub struct ColumnBuffer {
    shape: Option<Arc<Shape>>,
    /// The column of each of the shape's names.
    places: Vec<usize>,
    chunk: Chunk,
}

impl ColumnBuffer {
    /// `None` unless the rows are few, dense, of one shape, and in order of time.
    pub fn fill<'a>(&mut self, rows: impl Iterator<Item = Row<'a>> + Clone) -> Option<&Chunk> {
        let shape = rows.clone().next()?.shape;
        let mut previous = None;
        let mut fits = |(count, row): (usize, Row<'_>)| {
            let is_alike = row.shape == shape && row.places().is_none();
            count < ROWS_MAX && is_alike && previous.replace(row.time) < Some(row.time)
        };
        if !rows.clone().enumerate().all(&mut fits) {
            return None;
        }
        self.reset(shape);
        for row in rows {
            self.chunk.times.push(row.time);
            row.for_each_cell(
                &self.places,
                #[inline(always)]
                |&place, cell| self.chunk.columns[place].values.push(cell),
            );
        }
        for column in &mut self.chunk.columns {
            column.rows = Rows::Run(0..column.values.len() as u32);
        }
        Some(&self.chunk)
    }

    fn reset(&mut self, shape: &Arc<Shape>) {
        if self.shape.as_ref() != Some(shape) {
            let mut sorted: Vec<_> = shape.names().iter().collect();
            sorted.sort_unstable();
            self.places = shape
                .names()
                .iter()
                .map(|name| sorted.partition_point(|other| *other < name))
                .collect();
            self.chunk.columns = sorted.into_iter().cloned().map(Column::new).collect();
            self.shape = Some(shape.clone());
        }
        self.chunk.times.clear();
        self.chunk.columns.iter_mut().for_each(|column| column.values.clear());
    }
}
