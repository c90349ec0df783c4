//! One metric of a chunk.

mod rows;
mod values;

use std::sync::Arc;

use itertools::{EitherOrBoth, Itertools};
use saltline_sdk::wire::Cell;

pub use self::rows::Rows;
pub use self::values::Values;

/// The values that one metric has in a chunk.
#[derive(Clone, Debug, PartialEq)]
pub struct Column {
    pub name: Arc<str>,
    /// For each value, the index of its time.
    pub rows: Rows,
    pub values: Values,
}

impl Column {
    pub fn new(name: Arc<str>) -> Self {
        Self { name, rows: Rows::default(), values: Values::default() }
    }

    /// The value at the chunk's time number `row`.
    #[inline]
    pub fn at(&self, row: usize) -> Option<Cell<&str>> {
        self.values.get(self.rows.find(row as u32)?)
    }

    /// Each value, after the index of its time.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (usize, Cell<&str>)> {
        (0..self.values.len())
            .filter_map(|index| Some((self.rows.of(index) as usize, self.values.get(index)?)))
    }

    pub(super) fn merge(&mut self, winner: Self) {
        let ours = self.values.len();
        self.values.append(winner.values);
        if self.rows.last() < winner.rows.iter().next() {
            return self.rows.append(&winner.rows);
        }
        let (rows, indexes): (Rows, Vec<usize>) = (self.rows.iter().zip(0..))
            .merge_join_by(winner.rows.iter().zip(ours..), |ours, theirs| ours.0.cmp(&theirs.0))
            .map(EitherOrBoth::into_right)
            .unzip();
        (self.rows, self.values) = (rows, self.values.picked(&indexes));
    }
}
