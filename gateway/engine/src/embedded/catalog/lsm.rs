//! One folder of lsm-tree, with guards for what the library leaves unchecked.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use lsm_tree::compaction::Leveled;
use lsm_tree::config::FilterPolicy;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, KvPair, SeqNo,
    SequenceNumberCounter, Slice,
};

use super::manifest::Manifest;
use crate::model::{ALL_KEYS, Error, Order};

/// Blocks of tables that are long gone stay until it is full, and the system caches the files anyway.
const CACHE_BYTES: u64 = 1 << 20;
const DESCRIPTORS_MAX: usize = 32;
pub const TABLE_BYTES: u64 = 64 << 20;
const COPY_FLUSH_BYTES: u64 = 8 << 20;
/// Reads want only the newest values, so older ones and the tables that held them can go at once.
const NEWEST: SeqNo = SeqNo::MAX;

pub struct Lsm {
    entries: AnyTree,
    sequence: SequenceNumberCounter,
    manifest: Manifest,
}

impl Lsm {
    pub fn open(folder: &Path) -> Result<Self, Error> {
        saltline_log::create_folder(folder)?;
        let manifest = Manifest::check(folder)?;
        let sequence = SequenceNumberCounter::default();
        let cache = Arc::new(Cache::with_capacity_bytes(CACHE_BYTES));
        let config = Config::new(folder, sequence.clone(), Default::default())
            .use_cache(cache)
            .use_descriptor_table(Some(Arc::new(DescriptorTable::new(DESCRIPTORS_MAX))))
            // Every read is a scan, which no filter helps. With a large fleet's tags they would take much memory.
            .filter_policy(FilterPolicy::disabled());
        // The tree asserts on some bytes that no checksum covers.
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
        let opened = opened.map_err(|_| Error::Damaged("the catalog cannot be opened".into()))?;
        let entries = opened.map_err(classify)?;
        sequence.fetch_max(entries.get_highest_seqno().map_or(0, |highest| highest + 1));
        Ok(Self { entries, sequence, manifest })
    }

    /// Sets or removes a key in memory. Returns the bytes that this change takes there.
    pub fn set(&self, key: &[u8], value: Option<impl Into<Slice>>) -> u64 {
        match value {
            Some(value) => self.entries.insert(key, value, self.sequence.next()).0,
            None => self.entries.remove(key, self.sequence.next()).0,
        }
    }

    /// Adds an entry of another tree, in bounded memory.
    pub fn copy(&self, (key, value): KvPair) -> Result<(), Error> {
        self.set(&key, Some(value));
        if self.unflushed_bytes() > COPY_FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn contains(&self, (key, value): &KvPair) -> bool {
        self.entries.get(key, NEWEST).is_ok_and(|found| found.as_ref() == Some(value))
    }

    pub fn scan(
        &self,
        keys: Range<&[u8]>,
        order: Order,
    ) -> impl Iterator<Item = Result<KvPair, Error>> + use<> {
        let mut entries = self.entries.range(keys, NEWEST, None);
        let next =
            move || if order == Order::Ascending { entries.next() } else { entries.next_back() };
        let entries = std::iter::from_fn(next).map(|guard| guard.into_inner().map_err(classify));
        entries.take_while_inclusive(Result::is_ok)
    }

    /// Copies what can be read from either end up to the damage.
    pub fn salvage_into(&self, target: &Self) -> Result<(), Error> {
        for order in [Order::Ascending, Order::Descending] {
            self.scan(ALL_KEYS, order)
                .map_while(Result::ok)
                .try_for_each(|one| target.copy(one))?;
        }
        // Recent changes are in memory, and intact wherever they sort. Newest last, so that it wins.
        for change in self.entries.active_memtable().iter().rev() {
            target.set(&change.key.user_key, (!change.is_tombstone()).then_some(&*change.value));
        }
        Ok(())
    }

    fn unflushed_bytes(&self) -> u64 {
        self.entries.active_memtable().size()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.entries.disk_space()
    }

    /// The most of it that may be replaced or removed entries, from 0 to 1, by bytes or else by count.
    pub fn stale_share(&self, unflushed_removals: u64) -> f64 {
        let share = |part: u64, whole: u64| part as f64 / whole.max(1) as f64;
        // The entries of the last level replace nothing.
        let last =
            self.entries.current_version().iter_levels().last().map_or(0, |last| last.size());
        let removals = self.entries.tombstone_count() + unflushed_removals;
        (1.0 - share(last, self.disk_bytes()))
            .max(share(removals, self.entries.approximate_len() as u64))
    }

    pub fn has_removals(&self) -> bool {
        self.entries.tombstone_count() > 0
    }

    /// Each table's file, with the checksum that all of it should have.
    pub fn open_tables(&self) -> Result<Vec<(File, u128)>, Error> {
        let open = |table: &lsm_tree::Table| {
            let file = File::open(&*table.path).map_err(|cause| classify(cause.into()))?;
            Ok((file, table.checksum().into_u128()))
        };
        self.entries.current_version().iter_tables().map(open).collect()
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.write_version(|entries| entries.flush_active_memtable(NEWEST))
    }

    /// Does the next step of compaction, if one is due.
    pub fn compact_step(&self, table_bytes: u64) -> Result<(), Error> {
        let strategy = Leveled::default().with_table_target_size(table_bytes);
        self.write_version(|entries| entries.compact(Arc::new(strategy), NEWEST))
    }

    /// Rewrites all tables without their stale entries.
    pub fn compact_all(&self) -> Result<(), Error> {
        self.write_version(|entries| entries.major_compact(TABLE_BYTES, NEWEST))
    }

    fn write_version(
        &self,
        write: impl FnOnce(&AnyTree) -> lsm_tree::Result<()>,
    ) -> Result<(), Error> {
        self.manifest.settle(self.entries.current_version().id())?;
        write(&self.entries).map_err(classify)
    }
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
    fn a_lack_of_room_memory_or_descriptors_is_no_damage_even_if_a_library_wraps_the_error() {
        use rustix::io::Errno;
        for errno in [Errno::NOSPC, Errno::IO, Errno::MFILE, Errno::NFILE, Errno::NOMEM] {
            let wrapped = io::Error::new(io::Error::from(errno).kind(), "at some path");
            assert!(matches!(classify(wrapped.into()), Error::Unavailable(_)));
        }
        assert!(matches!(
            classify(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
            Error::Damaged(_)
        ));
    }
}
