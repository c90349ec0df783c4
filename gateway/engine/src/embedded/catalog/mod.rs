//! The catalog: LSM trees whose write-ahead log is the engine's.
//!
//! Bulk data has trees of its own, so that its damage and its compactions leave the rest alone. Space
//! comes back by rewriting a whole tree, so it is spread over shards that are rewritten in turn.

mod changes;
mod lsm;
mod manifest;
mod tree;

use std::ops::{Range, RangeInclusive};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use itertools::Itertools;
use lsm_tree::KvPair;
use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_64;

use self::lsm::Lsm;
pub use self::manifest::open_files;
use self::tree::Tree;
use super::folder::{BULK_SHARDS, DamageLog, Folder, list};
use crate::model::{ALL_KEYS, CatalogChange, CatalogEntry, Error, Order};

/// A tree is rewritten once this much of it may be stale, unless it is too small to matter.
const STALE_SHARE_MAX: f64 = 0.2;
const RECLAIMED_BYTES_MIN: u64 = 128 << 10;
/// Keeps up with checkpoints that each replace a sixteenth of the bulk data.
const SHARDS_PER_RECLAIM: usize = 2;
/// Small entries that come and go must not keep large ones being rewritten, so the main tree rests
/// this many times as long as its rewrite took.
const REST_PER_REWRITE: u32 = 10;
/// After a delete, a large catalog waits longer to be rewritten, so that many deletes share that cost.
const REWRITTEN_BYTES_PER_SECOND: u64 = 256 << 10;
const REWRITE_PAUSE: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_secs(3600);

/// The memory that some changes take until they are flushed.
#[derive(Clone, Copy, Default)]
pub struct Unflushed {
    pub bulk_bytes: u64,
    pub other_bytes: u64,
}

pub struct CatalogStore {
    main: Tree,
    /// Empty if there are no prefixes, or there was no room to make them.
    shards: Vec<Tree>,
    bulk_prefixes: &'static [&'static str],
    /// When the trees are rewritten without their removed entries.
    rewrite_due: Mutex<Option<Instant>>,
    /// Until then the main tree is not rewritten for its share of removals.
    main_rests_until: Mutex<Instant>,
}

impl CatalogStore {
    pub fn open(
        folder: &Folder,
        bulk_prefixes: &'static [&'static str],
        damage: &DamageLog,
    ) -> Result<Self, Error> {
        if bulk_prefixes.is_empty() && folder.shards().any(|shard| shard.exists()) {
            return Err(Error::Refused("the catalog has bulk data, but no prefixes for it".into()));
        }
        let unsplit = || {
            let main = Tree::open(folder.catalog(), "tags, tokens and settings", damage)?;
            Ok::<_, Error>(Self {
                main,
                shards: Vec::new(),
                bulk_prefixes,
                rewrite_due: None.into(),
                main_rests_until: Instant::now().into(),
            })
        };
        let error = match unsplit()?.split(folder, damage) {
            Err(error @ Error::Unavailable(_)) => error,
            outcome => return outcome,
        };
        // With no room for the shards, a folder of an earlier release carries on as it was.
        let catalog = unsplit()?;
        let tables = folder.shards().map(|shard| list(&shard.join("tables")));
        if !catalog.has_bulk_data_in_main() && tables.flatten_ok().next().is_some() {
            return Err(error);
        }
        tracing::warn!("the catalog's bulk data stays in one tree until the next start: {error}");
        // Copies that were moved already would come back after they have been removed.
        folder.remove_shards().map(|()| catalog)
    }

    fn split(mut self, folder: &Folder, damage: &DamageLog) -> Result<Self, Error> {
        if self.bulk_prefixes.is_empty() {
            return Ok(self);
        }
        folder.upgrade()?;
        let contents = format!("entries under {}", self.bulk_prefixes.join(" and "));
        self.shards =
            folder.shards().map(|shard| Tree::open(shard, &contents, damage)).try_collect()?;
        self.move_bulk_data().or_else(|error| {
            let Error::Damaged(_) = error else { return Err(error) };
            self.main.note(&error);
            self.main.repair(damage).and_then(|()| self.move_bulk_data())
        })?;
        Ok(self)
    }

    fn has_bulk_data_in_main(&self) -> bool {
        self.bulk_prefixes.iter().any(|prefix| {
            let keys = prefix.as_bytes()..&[prefix.as_bytes(), ALL_KEYS.end].concat();
            self.main.lsm.read().scan(keys, Order::Ascending).next().is_some()
        })
    }

    /// Moves the bulk data that an earlier release kept in the main tree. Until the main tree is
    /// replaced it still has all of it, so an interrupted move just starts again.
    fn move_bulk_data(&self) -> Result<(), Error> {
        if !self.has_bulk_data_in_main() {
            return Ok(());
        }
        tracing::info!("moving the catalog's bulk data into trees of its own");
        self.main.replace(|old, new| {
            for entry in old.scan(ALL_KEYS, Order::Ascending) {
                let entry = entry?;
                match self.shard_of(&entry.0).map(|shard| shard.lsm.read()) {
                    Some(shard) if shard.has_flushed(&entry) => {}
                    shard => shard.as_deref().unwrap_or(new).copy(entry)?,
                }
            }
            self.shards.iter().try_for_each(Tree::flush)
        })
    }

    /// By what follows the prefix, so that damage to a shard takes an entry together with its index entry.
    fn shard_of(&self, key: &[u8]) -> Option<&Tree> {
        let rest =
            self.bulk_prefixes.iter().find_map(|prefix| key.strip_prefix(prefix.as_bytes()))?;
        self.shards.get((xxh3_64(rest) % BULK_SHARDS as u64) as usize)
    }

    fn trees(&self) -> impl Iterator<Item = &Tree> {
        std::iter::once(&self.main).chain(&self.shards)
    }

    pub fn apply(&self, changes: &[CatalogChange], added: &mut Unflushed) {
        for CatalogChange { key, value } in changes {
            let shard = self.shard_of(key);
            let tree = shard.unwrap_or(&self.main);
            let bytes = tree.lsm.read().set(key, value.as_deref());
            // Bulk data is cut in place, and a key that is removed may be set again before the flush.
            if shard.is_some() || value.is_none() {
                tree.holds_replaced.store(true, Ordering::Relaxed);
            }
            *if shard.is_some() { &mut added.bulk_bytes } else { &mut added.other_bytes } += bytes;
        }
    }

    /// It ends after `limit` entries, or with the one that brings them to `bytes`.
    pub fn scan(
        &self,
        keys: Range<Vec<u8>>,
        order: Order,
        limit: usize,
        mut bytes: usize,
    ) -> Result<Vec<CatalogEntry>, Error> {
        if keys.is_empty() {
            return Ok(Vec::new());
        }
        let overlaps = |prefix: &&str| {
            let prefix = prefix.as_bytes();
            *keys.end > *prefix && (*keys.start < *prefix || keys.start.starts_with(prefix))
        };
        let count = if self.bulk_prefixes.iter().any(overlaps) { usize::MAX } else { 1 };
        let trees = Vec::from_iter(self.trees().take(count).map(|tree| (tree, tree.lsm.read())));
        let scans = trees.iter().map(|(tree, lsm)| {
            let entries = lsm.scan(&keys.start..&keys.end, order);
            entries.map(|entry| entry.inspect_err(|error| tree.note(error)))
        });
        // An error sorts first, since it may hide the very next entry.
        let is_before = |left: &Result<KvPair, _>, right: &Result<KvPair, _>| match (left, right) {
            (Ok(left), Ok(right)) => (left.0 < right.0) == (order == Order::Ascending),
            _ => left.is_err(),
        };
        let entry =
            |(key, value): KvPair| CatalogEntry { key: key.to_vec(), value: value.to_vec() };
        let has_room = |entry: &Result<CatalogEntry, Error>| {
            bytes = bytes.saturating_sub(entry.as_ref().map_or(0, CatalogEntry::bytes));
            bytes > 0
        };
        scans
            .kmerge_by(is_before)
            .take(limit)
            .map_ok(entry)
            .take_while_inclusive(has_room)
            .collect()
    }

    /// Makes every applied change durable without the log.
    pub fn flush(&self) -> Result<(), Error> {
        self.trees().try_for_each(Tree::flush)
    }

    /// Does the rewrites and compactions that are due, and whose copies fit in `free_bytes`.
    pub fn compact(&self, free_bytes: u64) -> Result<(), Error> {
        let reclaimed = self.reclaim(free_bytes);
        self.trees().map(|tree| tree.compact(free_bytes / 2)).fold(reclaimed, Result::and)
    }

    /// Rewrites the trees that have the most to give back.
    fn reclaim(&self, free_bytes: u64) -> Result<(), Error> {
        let is_worth = |lsm: &Lsm, room| (RECLAIMED_BYTES_MIN..room).contains(&lsm.disk_bytes());
        let stale_share = |shard: &Tree| {
            let lsm = shard.lsm.read();
            if is_worth(&lsm, free_bytes) {
                lsm.removed_share().max(lsm.replacing_share())
            } else {
                0.0
            }
        };
        let shards = self.shards.iter().map(stale_share).zip(&self.shards);
        let due = shards.filter(|(share, _)| *share > STALE_SHARE_MAX);
        let mut stalest = due.k_largest_by(SHARDS_PER_RECLAIM, |a, b| a.0.total_cmp(&b.0));
        stalest.try_for_each(|(_, shard)| shard.rewrite())?;

        // The main tree mostly grows, so rewriting it for its new entries would free nothing.
        let (began, main) = (Instant::now(), self.main.lsm.read());
        let is_stale = is_worth(&main, free_bytes / 2) && main.removed_share() > STALE_SHARE_MAX;
        drop(main);
        if is_stale && began >= *self.main_rests_until.lock() {
            self.main.rewrite()?;
            *self.main_rests_until.lock() = Instant::now() + began.elapsed() * REST_PER_REWRITE;
        }

        // A few removals may stand for most of the bytes.
        if self.trees().any(Tree::has_removals) {
            self.rewrite_within(*REWRITE_PAUSE.end());
        }
        if self.rewrite_due.lock().take_if(|due| *due <= Instant::now()).is_some() {
            for tree in self.trees() {
                let is_stale = tree.has_removals() || tree.holds_replaced.load(Ordering::Relaxed);
                let is_due = is_stale && tree.lsm.read().disk_bytes() < free_bytes / 2;
                is_due.then(|| tree.rewrite()).transpose()?;
            }
        }
        Ok(())
    }

    pub fn disk_bytes(&self) -> u64 {
        self.trees().map(|tree| tree.lsm.read().disk_bytes()).sum()
    }

    /// Compares the tables with their checksums. A tree that fails is due for repair.
    pub fn check_tables(&self) -> Result<(), Error> {
        self.trees().try_for_each(Tree::check_tables)
    }

    /// The same for the lists of tables, on the thread that changes them.
    pub fn check_lists(&self) -> Result<(), Error> {
        self.trees().try_for_each(Tree::check_list)
    }

    pub fn note_delete(&self) {
        self.trees().for_each(|tree| tree.holds_deleted.store(true, Ordering::Relaxed));
        self.schedule_rewrite();
    }

    /// Has the removed entries leave the files, within a time that grows with the catalog.
    pub fn schedule_rewrite(&self) {
        let pause = Duration::from_secs(self.disk_bytes() / REWRITTEN_BYTES_PER_SECOND);
        self.rewrite_within(pause.clamp(*REWRITE_PAUSE.start(), *REWRITE_PAUSE.end()));
    }

    fn rewrite_within(&self, pause: Duration) {
        let (mut due, time) = (self.rewrite_due.lock(), Instant::now() + pause);
        *due = Some(due.map_or(time, |due| due.min(time)));
    }

    /// Rewrites the files without what has been removed, if a delete calls for it and `spare` bytes are enough.
    pub fn drop_removed(&self, spare: u64) -> Result<(), Error> {
        for tree in self.trees().filter(|tree| tree.holds_deleted.load(Ordering::Relaxed)) {
            let bytes = tree.lsm.read().disk_bytes();
            match bytes {
                0 => {}
                _ if bytes <= spare => tree.rewrite()?,
                _ => return Err(Error::unavailable("the disk has no room to rewrite the catalog")),
            }
            // The old files stay until the reads that began with them are done.
            drop(tree.lsm.write());
            tree.holds_deleted.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Repairs the trees in which something has met damage.
    pub fn repair(&self, damage: &DamageLog) {
        for error in self.trees().filter_map(|tree| tree.repair(damage).err()) {
            tracing::warn!("the catalog could not be repaired: {error}");
        }
    }
}

/// Reads every entry of the tree in `folder`, which opening it may change.
pub fn check(folder: &Path) -> Result<(), Error> {
    Lsm::open(folder)?.scan(ALL_KEYS, Order::Ascending).try_for_each(|entry| entry.map(drop))
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn what_a_delete_replaces_leaves_the_files() {
        let root = tempfile::tempdir().unwrap();
        let (folder, _lock) = Folder::open(root.path().into()).unwrap();
        let catalog =
            CatalogStore::open(&folder, &["bulk/"], &DamageLog::open(root.path())).unwrap();
        let store = |changes: &[CatalogChange]| {
            catalog.apply(changes, &mut Unflushed::default());
            catalog.flush().unwrap();
        };
        let secrets = || {
            let tables = catalog.trees().flat_map(|tree| tree.lsm.read().open_tables().unwrap());
            let mut bytes = Vec::new();
            tables.for_each(|(mut file, _)| _ = file.read_to_end(&mut bytes).unwrap());
            String::from_utf8_lossy(&bytes).matches("secret").count()
        };
        store(&[CatalogChange::put("bulk/1", "secret"), CatalogChange::put("tag", "secret")]);
        assert_eq!(secrets(), 2);

        let removal = CatalogChange { key: "tag".into(), value: None };
        store(&[CatalogChange::put("bulk/1", "cut"), removal, CatalogChange::put("tag", "new")]);
        catalog.rewrite_within(Duration::ZERO);
        catalog.compact(u64::MAX).unwrap();
        assert_eq!(secrets(), 0);
    }
}
