//! The catalog: an LSM tree whose write-ahead log is the engine's.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use lsm_tree::compaction::Leveled;
use lsm_tree::{AbstractTree, AnyTree, Cache, Config, Guard, SeqNo, SequenceNumberCounter};
use parking_lot::RwLock;
use saltline_log::Error as FileError;

use super::catalog_manifest::Manifest;
use crate::{CatalogChange, CatalogEntry, Error, Order};

/// Blocks of tables that are long gone stay until it is full, and the system caches the files anyway.
const CACHE_BYTES: u64 = 1 << 20;
const SALVAGE_FLUSH_BYTES: u64 = 32 << 20;

pub(super) struct Catalog {
    folder: PathBuf,
    /// Replaced only by a repair.
    tree: RwLock<Tree>,
    damaged: AtomicBool,
}

struct Tree {
    entries: AnyTree,
    sequence: SequenceNumberCounter,
    manifest: Manifest,
}

impl Tree {
    fn open(folder: &Path) -> Result<Self, Error> {
        saltline_log::create_folder(folder)?;
        let manifest = Manifest::check(folder)?;
        let sequence = SequenceNumberCounter::default();
        let cache = Arc::new(Cache::with_capacity_bytes(CACHE_BYTES));
        let open = || {
            Config::new(folder, sequence.clone(), SequenceNumberCounter::default())
                .use_cache(cache)
                .open()
        };
        // The tree asserts on some bytes that no checksum covers.
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(open));
        let entries = opened
            .map_err(|_| Error::Damaged("the catalog cannot be opened".into()))?
            .map_err(classify)?;
        sequence.fetch_max(entries.get_highest_seqno().map_or(0, |highest| highest + 1));
        Ok(Self { entries, sequence, manifest })
    }

    fn flush(&self) -> Result<(), Error> {
        self.manifest.settle(self.entries.current_version().id())?;
        // Reads always want the newest version, so all older ones can go.
        self.entries.flush_active_memtable(self.sequence.get()).map_err(classify)
    }
}

impl Catalog {
    /// If the folder is too damaged to open, `set_aside` must move it away, and the catalog starts empty.
    pub(super) fn open(
        folder: PathBuf,
        set_aside: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        if !folder.exists() && salvage_folder(&folder).exists() {
            adopt_salvage(&folder)?;
        }
        let tree = match Tree::open(&folder) {
            Err(Error::Damaged(_)) => set_aside(&folder).and_then(|()| Tree::open(&folder))?,
            opened => opened?,
        };
        Ok(Self { folder, tree: RwLock::new(tree), damaged: AtomicBool::new(false) })
    }

    /// Reads every entry in `folder`.
    pub(super) fn check(folder: &Path) -> Result<(), Error> {
        Tree::open(folder)?
            .entries
            .iter(SeqNo::MAX, None)
            .try_for_each(|guard| guard.key().map(drop).map_err(classify))
    }

    pub(super) fn apply(&self, changes: &[CatalogChange]) {
        let Tree { entries, sequence, .. } = &*self.tree.read();
        for CatalogChange { key, value } in changes {
            match value {
                Some(value) => entries.insert(&key[..], &value[..], sequence.next()),
                None => entries.remove(&key[..], sequence.next()),
            };
        }
    }

    pub(super) fn scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let tree = self.tree.read();
        let mut entries = tree.entries.range(keys, SeqNo::MAX, None);
        let next = || if order == Order::Ascending { entries.next() } else { entries.next_back() };
        let entry = |(key, value): lsm_tree::KvPair| CatalogEntry {
            key: key.to_vec(),
            value: value.to_vec(),
        };
        std::iter::from_fn(next)
            .take(limit)
            .map(|guard| guard.into_inner().map(entry).map_err(|error| self.note(error)))
            .collect()
    }

    pub(super) fn unflushed_bytes(&self) -> u64 {
        self.tree.read().entries.active_memtable().size()
    }

    /// Makes every applied change durable without the log.
    pub(super) fn flush(&self) -> Result<(), Error> {
        let tree = self.tree.read();
        tree.flush()?;
        // Two steps for each flush keep up with the levels below the first.
        for _ in 0..2 {
            tree.manifest.settle(tree.entries.current_version().id())?;
            if let Err(error) =
                tree.entries.compact(Arc::new(Leveled::default()), tree.sequence.get())
            {
                tracing::warn!("the catalog could not be compacted: {}", self.note(error));
                break;
            }
        }
        Ok(())
    }

    pub(super) fn is_damaged(&self) -> bool {
        self.damaged.load(Ordering::Relaxed)
    }

    /// Continues with what can be read from either end up to the damage. `set_aside` must move the old folder away.
    pub(super) fn repair(
        &self,
        set_aside: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut tree = self.tree.write();
        let _ = fs::remove_dir_all(salvage_folder(&self.folder));
        let salvaged = Tree::open(&salvage_folder(&self.folder))?;
        let all = || tree.entries.iter(SeqNo::MAX, None);
        let readable = |guard: lsm_tree::IterGuardImpl| guard.into_inner().ok();
        for (key, value) in all().map_while(readable).chain(all().rev().map_while(readable)) {
            if salvaged.entries.insert(key, value, salvaged.sequence.next()).1 > SALVAGE_FLUSH_BYTES
            {
                salvaged.flush()?;
            }
        }
        salvaged.flush()?;
        // Recent changes are in memory, and intact wherever they sort. Newest last, so that it wins.
        for change in tree.entries.active_memtable().iter().rev() {
            let (key, sequence) = (change.key.user_key.clone(), salvaged.sequence.next());
            if change.is_tombstone() {
                salvaged.entries.remove(key, sequence)
            } else {
                salvaged.entries.insert(key, change.value, sequence)
            };
        }
        salvaged.flush()?;
        drop(salvaged);
        set_aside(&self.folder)?;
        adopt_salvage(&self.folder)?;
        *tree = Tree::open(&self.folder)?;
        self.damaged.store(false, Ordering::Relaxed);
        Ok(())
    }

    fn note(&self, error: lsm_tree::Error) -> Error {
        let error = classify(error);
        self.damaged.fetch_or(matches!(error, Error::Damaged(_)), Ordering::Relaxed);
        error
    }
}

fn salvage_folder(folder: &Path) -> PathBuf {
    folder.with_added_extension("salvaged")
}

fn adopt_salvage(folder: &Path) -> Result<(), Error> {
    fs::rename(salvage_folder(folder), folder).map_err(FileError::at(folder))?;
    Ok(folder.parent().map_or(Ok(()), saltline_log::sync_folder)?)
}

fn classify(error: lsm_tree::Error) -> Error {
    use std::io::ErrorKind::{InvalidData, InvalidInput, NotFound, Other, UnexpectedEof};
    match error {
        // A damaged length, offset or file number shows as a short read, a bad seek or a missing file.
        lsm_tree::Error::Io(cause)
            if !matches!(
                cause.kind(),
                UnexpectedEof | InvalidInput | NotFound | InvalidData | Other
            ) =>
        {
            Error::Unavailable(format!("the catalog: {cause}"))
        }
        other => Error::Damaged(format!("the catalog: {other}")),
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn a_full_or_failing_disk_is_no_damage_even_if_a_library_wraps_the_error() {
        for errno in [rustix::io::Errno::NOSPC, rustix::io::Errno::IO] {
            let wrapped = io::Error::new(io::Error::from(errno).kind(), "at some path");
            assert!(matches!(classify(wrapped.into()), Error::Unavailable(_)));
        }
        assert!(matches!(
            classify(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            Error::Damaged(_)
        ));
    }
}
