//! Which neighbouring runs are due to merge, so that small blocks become large ones and reads open few files.

use std::ops::Range;

use super::version::Version;
use crate::embedded::segment::Run;

/// How many runs merge at once. Each point is rewritten about once per power of this.
const FAN_IN: usize = 6;
/// Runs below this size all count as equally small.
const SMALL_BYTES: u64 = 2 << 20;
/// A run this large is left alone, once it also has this much of its average device.
const SETTLED_BYTES: u64 = 256 << 20;
const SETTLED_BYTES_PER_DEVICE: u64 = 1024;

/// The runs that a merge reads, and the one that it is writing.
pub struct Merge {
    pub inputs: Vec<Run>,
    pub output: Run,
}

impl Version {
    /// The merge with the least left to do, so that a long one never holds up the short ones.
    pub fn next_merge(&self) -> Option<Merge> {
        let bytes =
            |places: &Range<usize>| self.runs[places.clone()].iter().map(Run::bytes).sum::<u64>();
        let mut places = self.due().into_iter().min_by_key(bytes)?;
        if let Some(output) = self.runs.get(places.end).filter(|run| run.is_partial)
            && self.inputs_before(places.end, output) == places
        {
            return Some(Merge { inputs: self.runs[places].to_vec(), output: output.clone() });
        }
        // Without their manifest, several runs may end with one log. The output replaces them all.
        let last_log = self.runs[places.end - 1].logs.end();
        let is_alongside = |run: &&Run| !run.is_partial && run.logs.end() == last_log;
        places.end += self.runs[places.end..].iter().take_while(is_alongside).count();
        let first = self.runs[places.clone()].iter().map(|run| *run.logs.start()).min()?;
        let mut output = Run::new(first..=*self.runs[places.end - 1].logs.end(), Vec::new());
        output.is_partial = true;
        Some(Merge { inputs: self.runs[self.inputs_before(places.end, &output)].to_vec(), output })
    }

    /// How many runs are due to merge.
    pub fn merge_backlog(&self) -> usize {
        self.due().iter().map(Range::len).sum()
    }

    /// Puts in the output of a merge as far as it has come, and drops the inputs' segments that it replaces.
    pub fn advance_merge(&mut self, output: Run) {
        self.runs.retain(|run| !(run.is_partial && run.logs == output.logs));
        let place = self.runs.partition_point(|run| run.logs.end() <= output.logs.end());
        let done = output.segments().last().map(|last| last.extent.keys.end());
        let inputs = self.inputs_before(place, &output);
        for input in &mut self.runs[inputs] {
            let left = input.segments().iter().filter(|segment| {
                output.is_partial && done.is_none_or(|done| segment.extent.keys.end() > done)
            });
            *input = input.with(left.cloned());
        }
        self.runs.insert(place, output);
    }

    fn inputs_before(&self, place: usize, output: &Run) -> Range<usize> {
        let is_other = |run: &Run| run.logs.start() < output.logs.start();
        self.runs[..place].iter().rposition(is_other).map_or(0, |other| other + 1)..place
    }

    /// The inputs of the merges that have begun, and of those that could.
    fn due(&self) -> Vec<Range<usize>> {
        let size = |run: &Run| {
            let settled = SETTLED_BYTES.max(run.devices() * SETTLED_BYTES_PER_DEVICE);
            Some(run.bytes()).filter(|&bytes| bytes < settled)
        };
        let (mut sizes, mut due) = (Vec::from_iter(self.runs.iter().map(size)), Vec::new());
        for (place, output) in self.runs.iter().enumerate().filter(|(_, run)| run.is_partial) {
            let inputs = self.inputs_before(place, output);
            sizes[inputs.start..=place].fill(None);
            due.push(inputs);
        }
        due.extend(choose(&sizes));
        due
    }
}

/// Groups of runs of like size, with any smaller ones between them. A run without a size is in none.
fn choose(sizes: &[Option<u64>]) -> Vec<Range<usize>> {
    let (mut start, mut groups) = (0, Vec::new());
    while start < sizes.len() {
        let open = Vec::from_iter(sizes[start..].iter().map_while(|size| *size));
        let largest = open.iter().copied().max().unwrap_or(0);
        let is_alike = |&size: &u64| size.max(SMALL_BYTES) * 3 >= largest;
        let alike = open.iter().rposition(is_alike).map_or(1, |last| last + 1);
        groups.extend((alike >= FAN_IN).then_some(start..start + FAN_IN));
        start += alike.min(FAN_IN);
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(mebibytes: &[u64]) -> Vec<usize> {
        let sizes = mebibytes.iter().map(|&size| (size < 256).then_some(size << 20));
        choose(&Vec::from_iter(sizes)).iter().map(|group| group.start).collect()
    }

    #[test]
    fn a_merge_reads_every_run_that_it_replaces() {
        let logs = (1..=6).map(|log| log..=log).chain([1..=6]);
        let runs = logs.map(|logs| Run::new(logs, Vec::new())).collect();
        let version = Version { runs, ..Version::default() };
        assert_eq!(version.next_merge().unwrap().inputs.len(), 7);
    }

    #[test]
    fn runs_of_like_size_merge() {
        assert_eq!(chosen(&[8; 5]), [0; 0]);
        assert_eq!(chosen(&[8; 13]), [0, 6]);
        assert_eq!(chosen(&[48, 8, 8, 8, 8, 8]), [0; 0]);
        assert_eq!(chosen(&[300, 48, 8, 8, 8, 8, 8, 8]), [2]);
        assert_eq!(chosen(&[48, 0, 48, 0, 0, 48]), [0]);
        assert_eq!(chosen(&[300; 9]), [0; 0]);
    }
}
