//! A tree's changes since its last flush, laid over its older entries.
//!
//! lsm-tree's own memtable keeps every version of a key, which scans then walk through. Its lock is also
//! held while files are synced, which would hold up acknowledgements.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Bound, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use itertools::{EitherOrBoth, Itertools};
use lsm_tree::{KvPair, Slice};
use parking_lot::{Mutex, RwLock};

use crate::model::{Error, Order};

/// What an entry counts as, besides its key and value.
const ENTRY_BYTES: usize = 64;
/// A change that takes no more memory still takes time to replay.
const REPLACEMENT_BYTES: usize = 24;
/// The tables pass over removed entries unseen, so only the time tells that there were many.
const SLOW_SEEK: Duration = Duration::from_micros(if cfg!(test) { 0 } else { 100 });
const GAPS_MAX: usize = 4096;

pub type Entries = Box<dyn Iterator<Item = Result<KvPair, Error>>>;

#[derive(Default)]
pub struct Changes {
    pub keys: RwLock<ChangedKeys>,
    /// The start and end of ranges with no older entry left, such as the head of a queue. They stay true,
    /// since the older entries do not change and `removed` only grows.
    gaps: Mutex<BTreeMap<Slice, Slice>>,
}

#[derive(Default)]
pub struct ChangedKeys {
    /// These win over `removed`.
    puts: BTreeMap<Slice, Slice>,
    /// Each with whether it was in `puts`, and so may have no older entry.
    removed: BTreeMap<Slice, bool>,
    /// Those of `removed` that were not.
    pub older_removals: u64,
    pub bytes: u64,
}

impl ChangedKeys {
    /// Sets or removes a key. Returns the bytes that this change counts as.
    pub fn set(&mut self, key: Slice, value: Option<Slice>) -> u64 {
        let (entry_bytes, value_bytes) =
            (ENTRY_BYTES + key.len(), value.as_ref().map_or(0, |value| value.len()));
        let bytes = match value {
            Some(value) => match self.puts.insert(key, value) {
                Some(old) => REPLACEMENT_BYTES + value_bytes.saturating_sub(old.len()),
                None => entry_bytes + value_bytes,
            },
            None => match (self.puts.remove(&key).is_some(), self.removed.entry(key)) {
                (_, Entry::Occupied(_)) => REPLACEMENT_BYTES,
                (was_put, Entry::Vacant(entry)) => {
                    entry.insert(was_put);
                    self.older_removals += u64::from(!was_put);
                    if was_put { REPLACEMENT_BYTES } else { entry_bytes }
                }
            },
        };
        self.bytes += bytes as u64;
        bytes as u64
    }

    pub fn entry_count(&self) -> u64 {
        self.puts.len() as u64 + self.older_removals
    }

    pub fn has_removals(&self) -> bool {
        !self.removed.is_empty()
    }

    /// What a flush has to write, in order. A key that came and went is left out, unless it `may_be_stored`.
    pub fn sorted(
        &self,
        may_be_stored: impl Fn(&[u8]) -> bool,
    ) -> impl Iterator<Item = (&Slice, Option<&Slice>)> {
        let both = self.puts.iter().merge_join_by(&self.removed, |put, gone| put.0.cmp(gone.0));
        both.filter_map(move |change| match change {
            EitherOrBoth::Left((key, value)) | EitherOrBoth::Both((key, value), _) => {
                Some((key, Some(value)))
            }
            EitherOrBoth::Right((key, was_put)) => {
                (!was_put || may_be_stored(key)).then_some((key, None))
            }
        })
    }
}

/// The entries within `keys` of `layers`, which are oldest first, over those that are `stored`.
pub fn scan(
    layers: &[Arc<Changes>],
    keys: Range<Slice>,
    order: Order,
    stored: &dyn Fn(Range<Slice>) -> Entries,
) -> Entries {
    let (newest, older) = match layers.split_last() {
        _ if keys.start >= keys.end => return Box::new(std::iter::empty()),
        Some(parts) => parts,
        None => return stored(keys),
    };
    let (layer, began) = (newest.clone(), Instant::now());
    let past_gap = newest.gap_end(&keys.start)..keys.end.clone();
    let mut older =
        scan(older, past_gap, order, stored).filter(move |old| !layer.hides(old)).peekable();
    if order == Order::Ascending {
        let first = older.peek().map_or(Ok(&keys.end), |entry| entry.as_ref().map(|(key, _)| key));
        if let Ok(first) = first
            && began.elapsed() >= SLOW_SEEK
        {
            newest.note_gap(keys.start.clone()..first.clone());
        }
    }
    // An error sorts first, since it may hide the very next entry.
    let compare = move |put: &KvPair, old: &Result<KvPair, Error>| match old {
        Ok(old) if order == Order::Ascending => put.0.cmp(&old.0),
        Ok(old) => old.0.cmp(&put.0),
        Err(_) => Ordering::Greater,
    };
    let both = newest.clone().puts(keys, order).merge_join_by(older, compare);
    // A key that is removed during the scan leaves `puts`, which would uncover the value that it had replaced.
    let layer = newest.clone();
    let both =
        both.filter(move |entry| !matches!(entry, EitherOrBoth::Right(old) if layer.hides(old)));
    Box::new(both.map(|entry| entry.map_left(Ok).reduce(|put, _| put)))
}

impl Changes {
    fn hides(&self, older: &Result<KvPair, Error>) -> bool {
        older.as_ref().is_ok_and(|(key, _)| self.keys.read().removed.contains_key(key))
    }

    /// It holds no lock between two entries.
    fn puts(self: Arc<Self>, keys: Range<Slice>, order: Order) -> impl Iterator<Item = KvPair> {
        let (mut start, mut end) = (Bound::Included(keys.start), Bound::Excluded(keys.end));
        std::iter::from_fn(move || {
            let changed = self.keys.read();
            let mut left = changed.puts.range::<Slice, _>((start.as_ref(), end.as_ref()));
            let ((key, value), passed) = match order {
                Order::Ascending => (left.next()?, &mut start),
                Order::Descending => (left.next_back()?, &mut end),
            };
            *passed = Bound::Excluded(key.clone());
            Some((key.clone(), value.clone()))
        })
    }

    /// `key` itself, unless it is in a gap.
    fn gap_end(&self, key: &Slice) -> Slice {
        let gaps = self.gaps.lock();
        let nearest = gaps.range::<Slice, _>(..=key).next_back();
        nearest.map_or(key, |(_, end)| end.max(key)).clone()
    }

    fn note_gap(&self, gap: Range<Slice>) {
        let mut gaps = self.gaps.lock();
        if gaps.len() >= GAPS_MAX {
            gaps.clear();
        }
        let end = gaps.entry(gap.start).or_insert_with(|| gap.end.clone());
        *end = gap.end.max(end.clone());
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::rc::Rc;

    use super::*;

    #[test]
    fn a_removal_during_a_scan_does_not_uncover_a_replaced_value() {
        let (layers, key) = ([Arc::<Changes>::default()], Slice::from("key"));
        let stored = |_| -> Entries { Box::new(std::iter::once(Ok(("key".into(), "old".into())))) };
        layers[0].keys.write().set(key.clone(), Some("new".into()));
        let mut entries = scan(&layers, "a".into().."z".into(), Order::Ascending, &stored);
        layers[0].keys.write().set(key, None);
        assert!(entries.next().is_none());
    }

    #[test]
    fn reading_a_queue_from_its_start_passes_each_removed_entry_once() {
        let (layers, read) = ([Arc::<Changes>::default()], Rc::new(Cell::new(0)));
        let key = |number: u16| Slice::from(number.to_be_bytes());
        let stored = |keys: Range<Slice>| -> Entries {
            let (first, read) = (u16::from_be_bytes([keys.start[0], keys.start[1]]), read.clone());
            let numbers = (first..1000).inspect(move |_| read.set(read.get() + 1));
            Box::new(numbers.map(move |number| Ok((key(number), key(number)))))
        };
        let head = || scan(&layers, key(0)..key(1000), Order::Ascending, &stored).next();
        for number in 0..1000 {
            assert_eq!(head().unwrap().unwrap().0, key(number));
            layers[0].keys.write().set(key(number), None);
        }
        assert!(head().is_none() && read.get() <= 2000, "{}", read.get());
        layers[0].keys.write().set(key(7), Some(key(8)));
        assert_eq!(head().unwrap().unwrap(), (key(7), key(8)));
    }
}
