//! Which tags are stored already, so that points which repeat them write nothing.
//!
//! A tag counts as stored only after its write has succeeded with no other value in flight.
//! Forgetting one only costs writing it again.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

/// How long it is trusted where another gateway may change it.
const SHARED_TRUST_NANOS: i64 = 60_000_000_000;
const SHARDS: usize = 64;
/// 1.8 million tags in all, in some 70 MB.
const SHARD_ENTRIES_MAX: usize = 28_000;

/// Maps the digest of a device and a key to the digest of that key and its value.
#[derive(Clone)]
pub struct KnownTags {
    shards: Arc<[Mutex<HashMap<u64, Entry>>; SHARDS]>,
    trust_nanos: i64,
}

#[derive(Default)]
struct Entry {
    tag: u64,
    trusted_until: i64,
    writes_in_flight: u32,
    /// Different values are in flight, and only the engine knows which comes last.
    contested: bool,
}

impl KnownTags {
    pub fn new(store_is_shared: bool) -> Self {
        Self {
            shards: Arc::new(std::array::from_fn(|_| Mutex::default())),
            trust_nanos: if store_is_shared { SHARED_TRUST_NANOS } else { i64::MAX },
        }
    }

    #[inline]
    fn shard(&self, slot: u64) -> &Mutex<HashMap<u64, Entry>> {
        &self.shards[slot as usize % SHARDS]
    }

    #[inline]
    pub(super) fn has(&self, slot: u64, tag: u64, now: i64) -> bool {
        let shard = self.shard(slot).lock();
        shard.get(&slot).is_some_and(|entry| entry.tag == tag && now < entry.trusted_until)
    }

    /// Notes a write that is about to be submitted, and returns the tag that was written before.
    pub(super) fn begin(&self, slot: u64, tag: u64) -> Option<u64> {
        let mut shard = self.shard(slot).lock();
        let before = shard.get(&slot).map(|entry| entry.tag);
        if before.is_none() && shard.len() == SHARD_ENTRIES_MAX {
            // Half stay, so a fleet just over the limit is still mostly known.
            let half = fastrand::u64(..) | 1;
            shard.retain(|slot, entry| {
                entry.writes_in_flight > 0 || slot.wrapping_mul(half) > u64::MAX / 2
            });
        }
        let entry = shard.entry(slot).or_default();
        if entry.tag != tag {
            entry.contested = entry.writes_in_flight > 0;
            (entry.tag, entry.trusted_until) = (tag, 0);
        }
        entry.writes_in_flight += 1;
        before
    }

    /// Ends what [`begin`](Self::begin) began. `submitted` is `None` unless the write was stored.
    pub(super) fn end(&self, slot: u64, submitted: Option<i64>) {
        let mut shard = self.shard(slot).lock();
        let Some(entry) = shard.get_mut(&slot) else { return };
        if let Some(submitted) = submitted.filter(|_| !entry.contested) {
            entry.trusted_until = submitted.saturating_add(self.trust_nanos);
        }
        entry.writes_in_flight -= 1;
        entry.contested &= entry.writes_in_flight > 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stored_and_uncontested_tag_is_trusted_and_not_for_long() {
        let known = KnownTags::new(true);
        known.begin(1, 10);
        assert!(!known.has(1, 10, 5), "in flight");
        known.end(1, None);
        assert!(!known.has(1, 10, 5), "failed");

        known.begin(1, 10);
        known.end(1, Some(5));
        assert!(known.has(1, 10, 5) && !known.has(1, 11, 5));
        assert!(!known.has(1, 10, 5 + SHARED_TRUST_NANOS));

        assert_eq!([known.begin(1, 11), known.begin(1, 10)], [Some(10), Some(11)]);
        known.end(1, Some(6));
        known.end(1, Some(6));
        assert!(!known.has(1, 10, 6) && !known.has(1, 11, 6), "contested");
        known.begin(1, 11);
        known.end(1, Some(7));
        assert!(known.has(1, 11, 7));
    }
}
