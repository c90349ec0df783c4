//! Files and folders in memory, each as programs see it and as the platter holds it.
//!
//! It promises no more than POSIX does: syncing a file keeps its bytes but not its name, and syncing
//! a folder keeps its entries but not their bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use fastrand::Rng;

pub type Inode = usize;
pub const ROOT: Inode = 1;
const SECTOR_BYTES: usize = 512;

#[derive(Default)]
pub struct Node {
    pub is_folder: bool,
    pub bytes: Vec<u8>,
    durable_bytes: Vec<u8>,
    dirty_sectors: BTreeSet<usize>,
    pub entries: BTreeMap<OsString, Inode>,
    durable_entries: BTreeMap<OsString, Inode>,
    /// Each survives a power cut whole or not at all.
    unsynced_changes: Vec<Vec<(OsString, Option<Inode>)>>,
}

impl Node {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        self.bytes.resize(self.bytes.len().max(end), 0);
        self.bytes[offset..end].copy_from_slice(bytes);
        self.dirty_sectors.extend(offset / SECTOR_BYTES..end.div_ceil(SECTOR_BYTES));
    }

    /// Gives names an inode, or none, in one step.
    pub fn change(&mut self, change: &[(&OsStr, Option<Inode>)]) {
        let change: Vec<_> = change.iter().map(|&(name, inode)| (name.into(), inode)).collect();
        apply(&mut self.entries, &change);
        self.unsynced_changes.push(change);
    }

    pub fn sync(&mut self) {
        self.write_back(self.bytes.len(), || true);
    }

    /// As on Linux, the pages stay readable but count as clean, so no later sync writes them.
    pub fn fail_sync(&mut self) {
        self.dirty_sectors.clear();
    }

    fn write_back(&mut self, length: usize, mut survives: impl FnMut() -> bool) {
        self.durable_bytes.resize(length, 0);
        for sector in std::mem::take(&mut self.dirty_sectors) {
            let end = ((sector + 1) * SECTOR_BYTES).min(length).min(self.bytes.len());
            let place = end.min(sector * SECTOR_BYTES)..end;
            if survives() {
                self.durable_bytes[place.clone()].copy_from_slice(&self.bytes[place]);
            }
        }
        for change in self.unsynced_changes.drain(..).filter(|_| survives()) {
            apply(&mut self.durable_entries, &change);
        }
    }
}

fn apply(entries: &mut BTreeMap<OsString, Inode>, change: &[(OsString, Option<Inode>)]) {
    for (name, inode) in change {
        match inode {
            Some(inode) => entries.insert(name.clone(), *inode),
            None => entries.remove(name),
        };
    }
}

/// Nothing is ever freed: a disk lasts for a few dozen faults.
pub struct Tree {
    pub nodes: Vec<Node>,
}

impl Default for Tree {
    fn default() -> Self {
        let folder = |_| Node { is_folder: true, ..Node::default() };
        Self { nodes: (0..=ROOT).map(folder).collect() }
    }
}

impl Tree {
    pub fn create(&mut self, parent: Inode, name: &OsStr, is_folder: bool) -> Inode {
        let inode = self.nodes.len();
        self.nodes.push(Node { is_folder, ..Node::default() });
        self.nodes[parent].change(&[(name, Some(inode))]);
        inode
    }

    /// Discards all that is unsynced. With `tear`, any of its sectors, lengths and entries may stay.
    pub fn cut_power(&mut self, tear: bool, random: &mut Rng) {
        for node in &mut self.nodes {
            let (old, new) = (node.durable_bytes.len(), node.bytes.len());
            let lengths = [old, new, random.usize(old.min(new)..=old.max(new))];
            let length = if tear { lengths[random.usize(..lengths.len())] } else { old };
            node.write_back(length, || tear && random.bool());
            node.bytes.clone_from(&node.durable_bytes);
            node.entries.clone_from(&node.durable_entries);
        }
    }

    /// Flips one bit of a file, on the platter too.
    pub fn flip(&mut self, file: Inode, random: &mut Rng) -> usize {
        let node = &mut self.nodes[file];
        let (offset, bit) = (random.usize(..node.bytes.len()), 1 << random.u8(..8));
        node.bytes[offset] ^= bit;
        node.durable_bytes.get_mut(offset).into_iter().for_each(|byte| *byte ^= bit);
        offset
    }

    /// Every file, by its path from the root.
    pub fn files(&self) -> Vec<(PathBuf, Inode)> {
        let (mut files, mut unvisited) = (Vec::new(), vec![(PathBuf::new(), ROOT)]);
        while let Some((path, inode)) = unvisited.pop() {
            let node = &self.nodes[inode];
            unvisited.extend(node.entries.iter().map(|(name, &inode)| (path.join(name), inode)));
            files.extend((!node.is_folder).then_some((path, inode)));
        }
        files
    }

    pub fn read(&self, path: &Path) -> Option<&[u8]> {
        let step = |inode: Inode, name| self.nodes[inode].entries.get(name).copied();
        Some(&self.nodes[path.iter().try_fold(ROOT, step)?].bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a power cut leaves of a file of two sectors, after `then`.
    fn after_cut(tear: bool, seed: u64, then: impl Fn(&mut Tree, Inode)) -> Option<Vec<u8>> {
        let mut tree = Tree::default();
        let file = tree.create(ROOT, "a".as_ref(), false);
        tree.nodes[file].write(0, &[1; 1024]);
        then(&mut tree, file);
        tree.cut_power(tear, &mut Rng::with_seed(seed));
        tree.read("a".as_ref()).map(Vec::from)
    }

    #[test]
    fn a_file_needs_its_own_sync_and_its_folders() {
        let both = |tree: &mut Tree, _| tree.nodes.iter_mut().for_each(Node::sync);
        assert_eq!(after_cut(false, 0, |tree, file| tree.nodes[file].sync()), None);
        assert_eq!(after_cut(false, 0, |tree, _| tree.nodes[ROOT].sync()), Some(vec![]));
        assert!((0..50).all(|seed| after_cut(true, seed, both) == Some(vec![1; 1024])));
    }

    #[test]
    fn a_second_sync_does_not_write_what_a_failed_one_dropped() {
        let retry = |tree: &mut Tree, file: Inode| {
            tree.nodes[file].fail_sync();
            tree.nodes.iter_mut().for_each(Node::sync);
        };
        assert_eq!(after_cut(false, 0, retry), Some(vec![0; 1024]));
    }

    #[test]
    fn a_tear_can_keep_a_later_sector_without_an_earlier_one() {
        let holed = Some([[0; 512], [1; 512]].concat());
        assert!((0..200).any(|seed| after_cut(true, seed, |_, _| {}) == holed));
    }
}
