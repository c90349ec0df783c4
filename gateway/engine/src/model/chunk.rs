//! Points on their way out: a stretch of one device's time, as columns.

use std::ops::Range;

use itertools::Itertools;

use super::column::Column;

/// The most [`bytes`](Chunk::bytes) in a chunk of a scan, unless it is a single point.
pub const CHUNK_BYTES_MAX: usize = 2 << 20;

/// Points of one device, oldest first, whatever the order of the scan.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Chunk {
    /// Strictly ascending. Each has a value in at least one column.
    pub times: Vec<i64>,
    /// Sorted by name, and never empty.
    pub columns: Vec<Column>,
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

    /// Roughly the memory that its times and values take.
    pub fn bytes(&self) -> usize {
        let values: usize = self.columns.iter().map(|column| column.values.bytes()).sum();
        self.len() * size_of::<i64>() + values
    }

    /// Cuts it into pieces of at most [`CHUNK_BYTES_MAX`], oldest first. An empty chunk has none.
    pub(crate) fn into_bounded(mut self) -> Vec<Self> {
        if self.len() <= 1 || self.bytes() <= CHUNK_BYTES_MAX {
            return Vec::from_iter((!self.is_empty()).then_some(self));
        }
        let later = self.split_off(self.len() / 2);
        let mut pieces = self.into_bounded();
        pieces.append(&mut later.into_bounded());
        pieces
    }

    /// Keeps the points before index `at`, and returns the rest.
    pub fn split_off(&mut self, at: usize) -> Self {
        if at == 0 {
            return std::mem::take(self);
        }
        if at == self.len() {
            return Self::default();
        }
        let mut later = Self { times: self.times.split_off(at), columns: Vec::new() };
        for column in &mut self.columns {
            let rows = column.rows.split_off(at as u32);
            if !rows.is_empty() {
                let values = column.values.split_off(column.rows.len());
                later.columns.push(Column { name: column.name.clone(), rows, values });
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
    pub fn merge(&mut self, mut winner: Self) {
        if self.is_empty() {
            *self = winner;
            return;
        }
        if self.times.last() < winner.times.first() {
            let shift = self.len() as u32;
            winner.columns.iter_mut().for_each(|column| column.rows.shift(shift));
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
        let same_name = |(ours, theirs): (&Column, &Column)| ours.name == theirs.name;
        if self.columns.len() == winner.columns.len()
            && self.columns.iter().zip(&winner.columns).all(same_name)
        {
            let pairs = self.columns.iter_mut().zip(winner.columns);
            return pairs.for_each(|(ours, theirs)| ours.merge(theirs));
        }
        self.columns = std::mem::take(&mut self.columns)
            .into_iter()
            .merge_join_by(winner.columns, |ours, theirs| ours.name.cmp(&theirs.name))
            .map(|pair| {
                pair.reduce(|mut ours, theirs| {
                    ours.merge(theirs);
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
            .flat_map(|column| column.rows.iter())
            .for_each(|row| used[row as usize] = true);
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
            column.rows = column.rows.iter().map(&place).collect();
        }
    }
}
