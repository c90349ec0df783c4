//! Which of a chunk's points have a value in a column.

use std::ops::Range;

/// Indexes into a chunk's times, strictly ascending.
#[derive(Clone, Debug)]
pub enum Rows {
    /// The usual column has no gaps, and needs no list.
    Run(Range<u32>),
    Listed(Vec<u32>),
}

impl Default for Rows {
    fn default() -> Self {
        Self::Run(0..0)
    }
}

impl Rows {
    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Run(run) => run.len(),
            Self::Listed(rows) => rows.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The row of the value at `index`, which is below [`len`](Self::len).
    #[inline]
    pub fn of(&self, index: usize) -> u32 {
        match self {
            Self::Run(run) => run.start + index as u32,
            Self::Listed(rows) => rows[index],
        }
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator {
        (0..self.len()).map(|index| self.of(index))
    }

    #[inline]
    pub fn last(&self) -> Option<u32> {
        self.iter().next_back()
    }

    /// How many of them are below `row`.
    #[inline]
    pub(crate) fn count_below(&self, row: u32) -> usize {
        match self {
            Self::Run(run) => (run.start..run.end.min(row)).len(),
            Self::Listed(rows) => rows.partition_point(|&other| other < row),
        }
    }

    /// The index of the value at `row`, if there is one.
    #[inline]
    pub(super) fn find(&self, row: u32) -> Option<usize> {
        match self {
            Self::Run(run) => run.contains(&row).then(|| (row - run.start) as usize),
            Self::Listed(rows) => rows.binary_search(&row).ok(),
        }
    }

    /// `row` is above the last.
    #[inline]
    pub fn push(&mut self, row: u32) {
        match self {
            Self::Run(run) if run.end == row => run.end += 1,
            Self::Run(run) if run.start == run.end => *run = row..row + 1,
            Self::Run(run) => *self = Self::Listed(run.chain([row]).collect()),
            Self::Listed(rows) => rows.push(row),
        }
    }

    /// `later` starts above the last.
    pub(super) fn append(&mut self, later: &Self) {
        match (self, later) {
            (Self::Run(run), Self::Run(later)) if run.end == later.start => run.end = later.end,
            (Self::Listed(rows), Self::Listed(later)) => rows.extend_from_slice(later),
            (rows, _) => rows.extend(later.iter()),
        }
    }

    /// Keeps the rows below `row`, and returns the rest, counted from there.
    pub(crate) fn split_off(&mut self, row: u32) -> Self {
        let kept = self.count_below(row);
        match self {
            Self::Run(run) => {
                let later = run.start.saturating_sub(row)..run.end.saturating_sub(row);
                run.end = run.start + kept as u32;
                Self::Run(later)
            }
            Self::Listed(rows) => rows.drain(kept..).map(|later| later - row).collect(),
        }
    }

    /// Makes room for `count` points before the first.
    pub(crate) fn shift(&mut self, count: u32) {
        match self {
            Self::Run(run) => *run = run.start + count..run.end + count,
            Self::Listed(rows) => rows.iter_mut().for_each(|row| *row += count),
        }
    }
}

impl Extend<u32> for Rows {
    #[inline]
    fn extend<T: IntoIterator<Item = u32>>(&mut self, rows: T) {
        rows.into_iter().for_each(|row| self.push(row));
    }
}

impl FromIterator<u32> for Rows {
    fn from_iter<T: IntoIterator<Item = u32>>(rows: T) -> Self {
        let mut all = Self::default();
        all.extend(rows);
        all
    }
}

impl PartialEq for Rows {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_and_lists_split_and_join_alike() {
        for members in 0..1_u32 << 7 {
            let all: Vec<u32> = (0..7).filter(|row| members >> row & 1 == 1).collect();
            for cut in 0..9 {
                let mut rows = Rows::from_iter(all.iter().copied());
                assert_eq!(rows.find(cut), all.binary_search(&cut).ok());
                let mut later = rows.split_off(cut);
                assert!(rows.iter().eq(all.iter().copied().filter(|&row| row < cut)));
                later.shift(cut);
                rows.append(&later);
                assert_eq!(Vec::from_iter(rows.iter()), all);
            }
        }
    }
}
