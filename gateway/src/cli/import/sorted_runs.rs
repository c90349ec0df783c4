//! Sorts any number of keys, with sorted runs on disk in place of memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use itertools::Itertools;

const RUN_KEYS: usize = if cfg!(test) { 1 << 10 } else { 1 << 19 };
const BLOCK_BYTES: usize = 4096;
const RUN_BYTES: usize = RUN_KEYS * size_of::<u128>();

const _: () = assert!(RUN_BYTES.is_multiple_of(BLOCK_BYTES));

#[derive(Default)]
pub struct SortedRuns {
    keys: Vec<u128>,
    file: Option<File>,
    runs: usize,
}

impl SortedRuns {
    pub fn add(&mut self, key: u128) -> io::Result<()> {
        self.keys.push(key);
        if self.keys.len() == RUN_KEYS {
            self.keys.sort_unstable();
            let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
            let mut out = io::BufWriter::new(self.file.insert(file));
            self.keys.drain(..).try_for_each(|key| out.write_all(&key.to_le_bytes()))?;
            out.flush()?;
            self.runs += 1;
        }
        Ok(())
    }

    /// Visits the keys, smallest first.
    pub fn for_each(mut self, visit: impl FnMut(u128)) -> io::Result<()> {
        self.keys.sort_unstable();
        let Some(file) = &self.file else {
            self.keys.into_iter().for_each(visit);
            return Ok(());
        };
        let failure = std::cell::Cell::new(Ok(()));
        let block = |offset: usize| {
            let mut bytes = [0; BLOCK_BYTES];
            if let Err(error) = file.read_exact_at(&mut bytes, offset as u64) {
                failure.set(Err(error));
            }
            bytes.as_chunks().0.iter().map(|&key| u128::from_le_bytes(key)).collect_vec()
        };
        let run = |run: usize| {
            (run * RUN_BYTES..(run + 1) * RUN_BYTES).step_by(BLOCK_BYTES).flat_map(block)
        };
        (0..self.runs).map(run).kmerge().merge(self.keys.iter().copied()).for_each(visit);
        failure.into_inner()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_sorted_across_runs() {
        let keys = || (0..10_000).map(|number| number * 7919 % 3001);
        let (mut runs, mut found) = (SortedRuns::default(), Vec::new());
        keys().for_each(|key| runs.add(key).unwrap());
        assert!(runs.runs > 5);
        runs.for_each(|key| found.push(key)).unwrap();
        assert_eq!(found, keys().sorted().collect_vec());
    }
}
