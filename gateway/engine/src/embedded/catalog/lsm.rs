//! One folder of lsm-tree, with guards for what the library leaves unchecked.

use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use itertools::Itertools;
use lsm_tree::compaction::PullDown;
use lsm_tree::config::FilterPolicy;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, InternalValue, KvPair, SeqNo,
    SequenceNumberCounter, Slice, ValueType,
};
use parking_lot::RwLock;

use super::changes::{self, Changes, Entries};
use super::manifest::Manifest;
use crate::model::{ALL_KEYS, Error, Order};

/// Blocks of tables that are long gone stay until it is full, and the system caches the files anyway.
const CACHE_BYTES: u64 = 1 << 20;
const DESCRIPTORS_MAX: usize = 32;
const TABLE_BYTES: u64 = 64 << 20;
/// So many flushes are compacted at once.
const FLUSHES_PER_COMPACTION: usize = 4;
const COPY_FLUSH_BYTES: u64 = 8 << 20;
/// Reads want only the newest values, so older ones and the tables that held them can go at once.
const NEWEST: SeqNo = SeqNo::MAX;

pub struct Lsm {
    entries: AnyTree,
    /// Oldest first. The last takes the changes, and the others are being flushed.
    recent: RwLock<Vec<Arc<Changes>>>,
    /// Kept here, since asking the tree may wait for a sync.
    disk_bytes: AtomicU64,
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
        let (recent, disk_bytes) = (vec![Arc::default()].into(), entries.disk_space().into());
        Ok(Self { entries, recent, disk_bytes, sequence, manifest })
    }

    /// Sets or removes a key in memory. Returns the bytes that this change counts as.
    pub fn set(&self, key: &[u8], value: Option<impl Into<Slice>>) -> u64 {
        let recent = self.recent.read();
        recent.last().map_or(0, |last| last.keys.write().set(key.into(), value.map(Into::into)))
    }

    /// Adds an entry of another tree, in bounded memory.
    pub fn copy(&self, (key, value): KvPair) -> Result<(), Error> {
        self.set(&key, Some(value));
        if self.unflushed_bytes() > COPY_FLUSH_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn has_flushed(&self, (key, value): &KvPair) -> bool {
        self.entries.get(key, NEWEST).is_ok_and(|found| found.as_ref() == Some(value))
    }

    pub fn scan(
        &self,
        keys: Range<&[u8]>,
        order: Order,
    ) -> impl Iterator<Item = Result<KvPair, Error>> + use<> {
        let stored = |keys: Range<Slice>| -> Entries {
            let mut entries = self.entries.range(keys, NEWEST, None);
            let next = move || match order {
                Order::Ascending => entries.next(),
                Order::Descending => entries.next_back(),
            };
            Box::new(std::iter::from_fn(next).map(|guard| guard.into_inner().map_err(classify)))
        };
        self.scan_over(keys, order, &stored).take_while_inclusive(Result::is_ok)
    }

    fn scan_over(
        &self,
        keys: Range<&[u8]>,
        order: Order,
        stored: &dyn Fn(Range<Slice>) -> Entries,
    ) -> Entries {
        // Before the tables are looked at, so that a flush in between hides nothing.
        let recent = self.recent.read().clone();
        changes::scan(&recent, keys.start.into()..keys.end.into(), order, stored)
    }

    /// Copies what can be read from either end up to the damage.
    pub fn salvage_into(&self, target: &Self) -> Result<(), Error> {
        for order in [Order::Ascending, Order::Descending] {
            self.scan(ALL_KEYS, order)
                .map_while(Result::ok)
                .try_for_each(|one| target.copy(one))?;
        }
        // Recent changes are in memory, and intact wherever they sort. Newest last, so that it wins.
        for layer in self.recent.read().iter() {
            for (key, value) in layer.keys.read().sorted(|_| true) {
                target.set(key, value.cloned());
            }
        }
        Ok(())
    }

    fn unflushed_bytes(&self) -> u64 {
        self.recent.read().iter().map(|layer| layer.keys.read().bytes).sum()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk_bytes.load(Ordering::Relaxed)
    }

    /// The share of its entries that are removals.
    pub fn removed_share(&self) -> f64 {
        let mut removals = self.entries.tombstone_count();
        let mut all = self.entries.approximate_len() as u64;
        for layer in self.recent.read().iter() {
            let changed = layer.keys.read();
            (removals, all) = (removals + changed.older_removals, all + changed.entry_count());
        }
        removals as f64 / all.max(1) as f64
    }

    /// The share of its bytes that may replace others. Those of the last level replace nothing.
    pub fn replacing_share(&self) -> f64 {
        let last =
            self.entries.current_version().iter_levels().last().map_or(0, |last| last.size());
        1.0 - last as f64 / self.disk_bytes().max(1) as f64
    }

    pub fn has_removals(&self) -> bool {
        self.entries.tombstone_count() > 0
            || self.recent.read().iter().any(|layer| layer.keys.read().has_removals())
    }

    /// Each table's file, with the checksum that all of it should have.
    pub fn open_tables(&self) -> Result<Vec<(File, u128)>, Error> {
        let open = |table: &lsm_tree::Table| {
            let file = File::open(&*table.path).map_err(|cause| classify(cause.into()))?;
            Ok((file, table.checksum().into_u128()))
        };
        self.entries.current_version().iter_tables().map(open).collect()
    }

    /// Only one thread may flush or compact.
    pub fn flush(&self) -> Result<(), Error> {
        // What an earlier attempt has left goes first, so that failures add no layers.
        self.flush_sealed()?;
        if self.unflushed_bytes() > 0 {
            self.recent.write().push(Arc::default());
        }
        self.flush_sealed()
    }

    fn flush_sealed(&self) -> Result<(), Error> {
        let sealed = match &self.recent.read()[..] {
            [sealed, _, ..] => sealed.clone(),
            _ => return Ok(()),
        };
        let (changed, sequence) = (sealed.keys.read(), self.sequence.next());
        let may_be_stored = |key: &[u8]| !matches!(self.entries.get(key, NEWEST), Ok(None));
        let stream = changed.sorted(may_be_stored).map(|(key, value)| match value.cloned() {
            Some(value) => {
                InternalValue::from_components(key.clone(), value, sequence, ValueType::Value)
            }
            None => InternalValue::new_tombstone(key.clone(), sequence),
        });
        let mut stream = stream.map(Ok).peekable();
        if stream.peek().is_some() {
            self.write_version(|entries| {
                let (tables, _) = entries.flush_to_tables(stream)?.unwrap_or_default();
                entries.register_tables(&tables, None, None, &[], NEWEST)
            })?;
        }
        self.recent.write().remove(0);
        Ok(())
    }

    /// Joins the last few flushes into a run, and that with the older runs of like size, within `room` bytes.
    ///
    /// Each level holds one run, so an entry is written again only as often as its run doubles. Every
    /// flush touches keys all over the tree, so leveled compaction would rewrite a whole level for each few.
    pub fn compact(&self, room: u64) -> Result<(), Error> {
        let sizes =
            self.entries.current_version().iter_levels().map(|one| one.size()).collect_vec();
        let (mut bytes, last) = (sizes[0], sizes.len() - 1);
        if self.entries.level_table_count(0) < Some(FLUSHES_PER_COMPACTION) || bytes > room {
            return Ok(());
        }
        let runs = (1..=last).filter(|&level| sizes[level] > 0).collect_vec();
        let mut joined = Vec::new();
        for &level in &runs {
            // Above the first level there is no place for another run.
            let stays = level > 1 && 2 * sizes[level] > 3 * bytes;
            bytes += sizes[level];
            if stays || bytes > room {
                break;
            }
            joined.push(level);
        }
        if joined.len() == runs.len() {
            return self.compact_all();
        } else if joined.is_empty() && runs[0] > 1 {
            joined.push(runs[0] - 1);
        }
        std::iter::once(0).chain(joined).tuple_windows().try_for_each(|(from, to)| {
            let step = Arc::new(PullDown(from as u8, to as u8));
            self.write_version(|entries| entries.compact(step, NEWEST))
        })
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
        let written = write(&self.entries).map_err(classify);
        self.disk_bytes.store(self.entries.disk_space(), Ordering::Relaxed);
        written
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
    use std::collections::BTreeMap;
    use std::io;

    use super::*;

    #[test]
    fn it_answers_as_a_map_through_flushes_compactions_and_restarts() {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(9));
        let (mut lsm, mut model) = (Lsm::open(folder.path()).unwrap(), BTreeMap::new());
        for round in 0..120 {
            // Ever smaller flushes fill every level.
            for _ in 0..2 + (4096 >> (round / 4).min(12)) {
                let key = Slice::from(random.u16(..4096).to_be_bytes());
                for _ in 0..random.u8(1..3) {
                    let value = (random.u8(..3) > 0).then(|| Slice::from([random.u8(..); 100]));
                    lsm.set(&key, value.clone());
                    model.insert(key.clone(), value);
                }
            }
            match random.u8(..8) {
                0 if lsm.recent.read().len() == 1 => lsm.recent.write().push(Arc::default()),
                0 | 1 => {}
                _ => lsm.flush().and_then(|()| lsm.compact(u64::MAX)).unwrap(),
            }
            if round % 50 == 49 {
                lsm.flush().unwrap();
                lsm = Lsm::open(folder.path()).unwrap();
            }
            for order in [Order::Ascending, Order::Descending, Order::Ascending] {
                let start = random.u16(..16) * 256;
                let [start, end] =
                    [start, start + random.u16(1..600)].map(|at| Slice::from(at.to_be_bytes()));
                let mut found: Vec<_> = lsm.scan(&*start..&*end, order).try_collect().unwrap();
                if order == Order::Descending {
                    found.reverse();
                }
                let within = model.range(start..end);
                let live = within.filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
                assert!(found.into_iter().eq(live), "round {round}");
            }
            assert!(lsm.entries.table_count() < FLUSHES_PER_COMPACTION + 7);
        }
    }

    #[test]
    fn a_growing_tree_is_not_rewritten_for_every_few_flushes() {
        let folder = tempfile::tempdir().unwrap();
        let (lsm, mut written) = (Lsm::open(folder.path()).unwrap(), BTreeMap::new());
        for flush in 0..64_u8 {
            (0..100).for_each(|key| _ = lsm.set(&[key, flush], Some([0; 200])));
            lsm.flush().and_then(|()| lsm.compact(u64::MAX)).unwrap();
            let version = lsm.entries.current_version();
            written
                .extend(version.iter_tables().map(|table| (table.id(), table.metadata.file_size)));
        }
        let times = written.values().sum::<u64>() as f64 / lsm.disk_bytes() as f64;
        assert!(times < 4.5, "{times}");
    }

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
