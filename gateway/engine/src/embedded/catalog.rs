//! The catalog: an LSM tree whose write-ahead log is the engine's.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use lsm_tree::compaction::Leveled;
use lsm_tree::{AbstractTree, AnyTree, Config, Guard, SeqNo, SequenceNumberCounter};

use crate::{CatalogChange, CatalogEntry, Error, Order};

pub(super) struct Catalog {
    tree: AnyTree,
    sequence: SequenceNumberCounter,
}

impl Catalog {
    pub(super) fn open(folder: &Path) -> Result<Self, Error> {
        saltline_log::create_folder(folder)?;
        let sequence = SequenceNumberCounter::default();
        let tree = Config::new(folder, sequence.clone(), SequenceNumberCounter::default())
            .open()
            .map_err(classify)?;
        sequence.fetch_max(tree.get_highest_seqno().map_or(0, |highest| highest + 1));
        Ok(Self { tree, sequence })
    }

    pub(super) fn apply(&self, changes: &[CatalogChange]) {
        for CatalogChange { key, value } in changes {
            match value {
                Some(value) => self.tree.insert(&key[..], &value[..], self.sequence.next()),
                None => self.tree.remove(&key[..], self.sequence.next()),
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
        let mut entries = self.tree.range(keys, SeqNo::MAX, None);
        let next = || if order == Order::Ascending { entries.next() } else { entries.next_back() };
        let entry = |(key, value): lsm_tree::KvPair| CatalogEntry {
            key: key.to_vec(),
            value: value.to_vec(),
        };
        std::iter::from_fn(next)
            .take(limit)
            .map(|guard| guard.into_inner().map(entry).map_err(classify))
            .collect()
    }

    pub(super) fn unflushed_bytes(&self) -> u64 {
        self.tree.active_memtable().size()
    }

    /// Makes every applied change durable without the log.
    pub(super) fn flush(&self) -> Result<(), Error> {
        // Reads always want the newest version, so all older ones can go.
        self.tree.flush_active_memtable(self.sequence.get()).map_err(classify)?;
        // Two steps for each flush keep up with the levels below the first.
        for _ in 0..2 {
            if let Err(error) = self.tree.compact(Arc::new(Leveled::default()), self.sequence.get())
            {
                tracing::warn!("the catalog could not be compacted: {}", classify(error));
                break;
            }
        }
        Ok(())
    }
}

fn classify(error: lsm_tree::Error) -> Error {
    match error {
        lsm_tree::Error::Io(cause) => Error::Unavailable(format!("the catalog: {cause}")),
        other => Error::Damaged(format!("the catalog: {other}")),
    }
}
