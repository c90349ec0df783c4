//! Which tags are stored already, so that points which repeat them write nothing.
//!
//! A tag counts as stored only after its write has succeeded with no other value in flight.
//! Forgetting one costs writing it again, and an entry in the index if its value has changed.

use std::sync::Arc;

use foldhash::HashMap;
use saltline_engine::{Catalog, Error};

use super::entries::{self, digest};
use crate::base::shards::{Shards, make_room};
use crate::base::time;

/// How long it is trusted where another gateway may change it.
const SHARED_TRUST_NANOS: i64 = 60_000_000_000;
/// At 15 bytes each.
const TAGS_MAX: usize = 22_000_000;
/// Set in the key of a tag that may not be what the store has.
const IN_DOUBT: u32 = 1;

/// Maps a *slot*, the digest of a device and a key, to a *tag*, the digest of that key and its value.
#[derive(Clone)]
pub struct KnownTags {
    shards: Arc<Shards<Shard>>,
    trust_nanos: i64,
    pub(super) watcher: Option<Watcher>,
}

/// Is told of each device whose tags a write may have changed, before that is acknowledged.
type Watcher = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
struct Shard {
    /// A value is the tag XOR the whole slot, so slots that share a key are never taken for each other.
    tags: HashMap<u32, [u32; 2]>,
    trusted_until: i64,
    in_flight: HashMap<u64, Flight>,
    /// While it is set, whatever has changed has an entry, which the load leaves alone.
    is_loading: bool,
}

struct Flight {
    /// That of the last write. `None` removes it.
    tag: Option<u64>,
    writes: u32,
    /// Different values are in flight, and only the engine knows which comes last.
    is_contested: bool,
}

impl Shard {
    #[inline]
    fn get(&self, slot: u64, doubt: u32) -> Option<u64> {
        let &[high, low] = self.tags.get(&(slot as u32 & !IN_DOUBT | doubt))?;
        Some((u64::from(high) << 32 | u64::from(low)) ^ slot)
    }

    fn take(&mut self, slot: u64) -> Option<u64> {
        let doubt = [0, IN_DOUBT].into_iter().find(|&doubt| self.get(slot, doubt).is_some())?;
        let tag = self.get(slot, doubt);
        self.tags.remove(&(slot as u32 & !IN_DOUBT | doubt));
        tag
    }

    fn put(&mut self, slot: u64, tag: u64, doubt: u32) {
        self.is_loading &= !make_room(&mut self.tags, TAGS_MAX);
        let value = tag ^ slot;
        self.tags.insert(slot as u32 & !IN_DOUBT | doubt, [(value >> 32) as u32, value as u32]);
    }

    #[inline]
    fn end_trust(&mut self, now: i64, trust_nanos: i64) {
        let is_set_back = now < self.trusted_until.saturating_sub(trust_nanos.saturating_mul(2));
        if now >= self.trusted_until || is_set_back {
            self.tags = self.tags.drain().map(|(key, tag)| (key | IN_DOUBT, tag)).collect();
            self.trusted_until = now.saturating_add(trust_nanos);
        }
    }
}

impl KnownTags {
    pub fn new(store_is_shared: bool) -> Self {
        let trust_nanos = if store_is_shared { SHARED_TRUST_NANOS } else { i64::MAX };
        Self { shards: Arc::default(), trust_nanos, watcher: None }
    }

    pub fn watched_by(self, watcher: Watcher) -> Self {
        Self { watcher: Some(watcher), ..self }
    }

    /// Learns the stored tags, so that a fleet does not write them all again after a restart.
    pub async fn load(&self, catalog: &dyn Catalog) -> Result<(), Error> {
        let set_loading = |is_on| self.shards.iter().for_each(|one| one.lock().is_loading = is_on);
        set_loading(true);
        let now = time::now();
        let learn = |device: &str, key: &str, value: &str| {
            self.learn(digest(device, key), digest(key, value), now);
        };
        let loaded = entries::for_each(catalog, learn).await;
        set_loading(false);
        loaded
    }

    fn learn(&self, slot: u64, tag: u64, read_at: i64) {
        let mut shard = self.shards.lock(slot);
        if shard.is_loading && shard.get(slot, 0).or(shard.get(slot, IN_DOUBT)).is_none() {
            shard.end_trust(read_at, self.trust_nanos);
            let is_sure = self.trust_nanos == i64::MAX && !shard.in_flight.contains_key(&slot);
            shard.put(slot, tag, if is_sure { 0 } else { IN_DOUBT });
        }
    }

    #[inline]
    pub(super) fn has(&self, slot: u64, tag: u64, now: i64) -> bool {
        let mut shard = self.shards.lock(slot);
        shard.end_trust(now, self.trust_nanos);
        shard.get(slot, 0) == Some(tag)
    }

    /// Whether the store may have another value than `tag`, as opposed to that or none.
    pub(super) fn may_differ(&self, slot: u64, tag: u64) -> bool {
        let shard = self.shards.lock(slot);
        match shard.get(slot, 0).or(shard.get(slot, IN_DOUBT)) {
            Some(known) => known != tag,
            None => shard.is_loading || self.trust_nanos != i64::MAX,
        }
    }

    /// Notes a write that is about to be submitted, and returns the tags that it may replace.
    pub(super) fn begin(&self, slot: u64, tag: Option<u64>) -> [Option<u64>; 2] {
        let mut shard = self.shards.lock(slot);
        let stored = shard.take(slot).inspect(|&stored| shard.put(slot, stored, IN_DOUBT));
        let new = Flight { tag, writes: 0, is_contested: false };
        let flight = shard.in_flight.entry(slot).or_insert(new);
        flight.is_contested |= flight.tag != tag;
        flight.writes += 1;
        [stored, std::mem::replace(&mut flight.tag, tag)]
    }

    /// Ends what [`begin`](Self::begin) began. `submitted` is `None` unless the write was stored.
    pub(super) fn end(&self, slot: u64, submitted: Option<i64>) {
        let mut shard = self.shards.lock(slot);
        let Some(flight) = shard.in_flight.get_mut(&slot) else { return };
        flight.writes -= 1;
        let Flight { tag, writes, is_contested } = *flight;
        if writes == 0 {
            shard.in_flight.remove(&slot);
            if shard.in_flight.is_empty() {
                shard.in_flight.shrink_to(256);
            }
        }
        let before = shard.take(slot);
        submitted.inspect(|&submitted| shard.end_trust(submitted, self.trust_nanos));
        match if submitted.is_some() { tag } else { before } {
            Some(tag) if submitted.is_some() && !is_contested => shard.put(slot, tag, 0),
            Some(tag) => shard.put(slot, tag, IN_DOUBT),
            None if shard.is_loading => shard.put(slot, 0, IN_DOUBT),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stored_and_uncontested_tag_is_trusted_and_not_for_long() {
        let known = KnownTags::new(true);
        known.begin(1, Some(10));
        assert!(!known.has(1, 10, 5), "in flight");
        known.end(1, None);
        assert!(!known.has(1, 10, 5), "failed");

        known.begin(1, Some(10));
        known.end(1, Some(5));
        assert!(known.has(1, 10, 5) && !known.has(1, 11, 5));
        assert!(!known.has(0, 10, 5), "another slot with the same key");
        assert!(!known.has(1, 10, 5 + SHARED_TRUST_NANOS));

        assert_eq!(known.begin(1, Some(11))[0], Some(10));
        assert_eq!(known.begin(1, Some(10)), [Some(10), Some(11)]);
        known.end(1, Some(6));
        known.end(1, Some(6));
        assert!(!known.has(1, 10, 6) && !known.has(1, 11, 6), "contested");
        known.begin(1, Some(11));
        known.end(1, Some(7));
        assert!(known.has(1, 11, 7));
    }

    #[test]
    fn a_load_brings_back_nothing_that_has_changed_since_it_read() {
        let known = KnownTags::new(false);
        known.shards.lock(0).is_loading = true;
        for (slot, tag, submitted) in [(2, Some(11), Some(5)), (4, None, Some(5)), (6, None, None)]
        {
            known.begin(slot, tag);
            known.end(slot, submitted);
        }
        known.begin(8, Some(11));
        let slots = [2, 4, 6, 8, 10];
        slots.into_iter().for_each(|slot| known.learn(slot, 10, 5));
        assert_eq!(slots.map(|slot| known.has(slot, 10, 5)), [false, false, false, false, true]);
    }

    #[test]
    fn a_shard_holds_its_share_of_ten_million_tags_and_never_more_than_its_limit() {
        let known = KnownTags::new(false);
        let store = |slot: u64| {
            known.begin(2 * slot, Some(slot));
            known.end(2 * slot, Some(5));
        };
        let share = 10_000_000 / Shards::<()>::COUNT as u64;
        (0..share).for_each(store);
        assert!((0..share).all(|slot| known.has(2 * slot, slot, 5)));
        assert!(known.shards.lock(0).tags.capacity() < 60_000);
        (share..3 * share).for_each(store);
        assert!(known.shards.lock(0).tags.capacity() < 120_000);
    }
}
