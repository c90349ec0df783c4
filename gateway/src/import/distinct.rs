//! Counts distinct keys exactly, with sorted runs on disk in place of memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use itertools::Itertools;

const RUN_KEYS: usize = if cfg!(test) { 1 << 10 } else { 1 << 20 };
const BLOCK_BYTES: usize = 4096;
const RUN_BYTES: usize = RUN_KEYS * size_of::<u64>();

const _: () = assert!(RUN_BYTES.is_multiple_of(BLOCK_BYTES));

#[derive(Default)]
pub struct Distinct {
    keys: Vec<u64>,
    file: Option<File>,
    runs: usize,
}

impl Distinct {
    pub fn add(&mut self, key: u64) -> io::Result<()> {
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

    pub fn count(mut self) -> io::Result<u64> {
        self.keys.sort_unstable();
        let Some(file) = &self.file else { return Ok(self.keys.iter().dedup().count() as u64) };
        let failure = std::cell::Cell::new(Ok(()));
        let block = |offset: usize| {
            let mut bytes = [0; BLOCK_BYTES];
            if let Err(error) = file.read_exact_at(&mut bytes, offset as u64) {
                failure.set(Err(error));
            }
            bytes.as_chunks().0.iter().map(|&key| u64::from_le_bytes(key)).collect_vec()
        };
        let run = |run: usize| {
            (run * RUN_BYTES..(run + 1) * RUN_BYTES).step_by(BLOCK_BYTES).flat_map(block)
        };
        let count =
            (0..self.runs).map(run).kmerge().merge(self.keys.iter().copied()).dedup().count();
        failure.into_inner().map(|()| count as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_found_across_runs() {
        let mut distinct = Distinct::default();
        (0..10_000_u64).for_each(|number| distinct.add(number * 7919 % 3001).unwrap());
        assert!(distinct.runs > 5);
        assert_eq!(distinct.count().unwrap(), 3001);
    }
}
