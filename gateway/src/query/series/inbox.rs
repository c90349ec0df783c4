//! The devices that the index must read again. A point with names that its device has sent before costs one look-up.

use std::hash::BuildHasher;

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use saltline_engine::{Batch, Places};
use tokio::sync::Notify;

/// Past this, reading the whole store is no more work.
const WAITING_BYTES_MAX: usize = 32 << 20;
/// So that a delete forgets little, and no table takes long to grow.
const SHARDS: usize = 256;
const LOOK_UPS_AT_ONCE: usize = 128;

#[derive(Default)]
pub struct Inbox {
    /// `None` while no index is kept.
    state: Mutex<Option<State>>,
    hasher: RandomState,
    pub wake: Notify,
}

struct State {
    /// The device picks the shard.
    seen: Vec<Seen>,
    news: News,
    /// How often the news have been taken.
    round: i64,
}

/// Digests of a device, the shape of a point, and about its time.
#[derive(Clone, Default)]
struct Seen {
    dense: HashSet<u64>,
    /// With the places that have had a value.
    sparse: HashMap<u64, Places>,
}

impl Seen {
    /// Whether the point may have a name that is new.
    #[inline]
    fn insert(&mut self, digest: u64, places: Option<&[u8]>) -> bool {
        let Some(places) = places else { return self.dense.insert(digest) };
        self.sparse.entry(digest).or_default().insert_all(places)
    }
}

#[derive(Default)]
pub struct News {
    /// Each ends with a byte 0.
    pub ids: Vec<u8>,
    /// There were too many to list.
    pub has_overflowed: bool,
}

impl News {
    fn is_empty(&self) -> bool {
        self.ids.is_empty() && !self.has_overflowed
    }

    fn add(&mut self, id: &[u8]) {
        self.has_overflowed |= self.ids.len() > WAITING_BYTES_MAX;
        if !self.has_overflowed {
            self.ids.extend(id.iter().chain(&[0]));
        }
    }
}

impl Inbox {
    pub fn open(&self) {
        let seen = vec![Seen::default(); SHARDS];
        *self.state.lock() = Some(State { seen, news: News::default(), round: 0 });
    }

    pub fn close(&self) {
        *self.state.lock() = None;
    }

    /// `kept` is how long points are kept, if not for ever. `tell` gets each id, and whether it is news.
    pub fn note_points(
        &self,
        points: &Batch,
        now: i64,
        kept: Option<i64>,
        mut tell: impl FnMut(&[u8], bool),
    ) {
        let mut state = self.state.lock();
        let Some(state) = &mut *state else { return };
        // The index drops a metric whose points have expired. So a point is old news only if one of
        // the same period has been seen, and that cannot have expired while this is young.
        let (period_bits, young_from) =
            kept.map_or((63, i64::MIN), |kept| ((kept / 4).max(1).ilog2(), now - kept / 2));
        let (before, count) = (state.news.ids.len(), points.len());
        let mut points = points.iter_bytes().peekable();
        let mut group = Vec::with_capacity(count.min(LOOK_UPS_AT_ONCE));
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        while points.peek().is_some() {
            group.extend(points.by_ref().take(LOOK_UPS_AT_ONCE).map(|(id, row)| {
                let period =
                    if row.time < young_from { !state.round } else { row.time >> period_bits };
                let device = self.hasher.hash_one(id);
                let digest = self.hasher.hash_one((device, row.shape, period));
                (id, device as usize % SHARDS, digest, row.places(), false)
            }));
            for (_, shard, digest, places, is_old) in &mut group {
                *is_old = places.is_none() && state.seen[*shard].dense.contains(digest);
            }
            for (id, shard, digest, places, is_old) in group.drain(..) {
                let is_news = !is_old && state.seen[shard].insert(digest, places);
                if is_news {
                    state.news.add(id);
                }
                tell(id, is_news);
            }
        }
        if state.news.ids.len() > before {
            self.wake.notify_one();
        }
    }

    /// With `has_lost_names`, its next points are news again.
    pub fn note_device(&self, id: &str, has_lost_names: bool) {
        let mut state = self.state.lock();
        let Some(state) = &mut *state else { return };
        if has_lost_names {
            state.seen[self.hasher.hash_one(id.as_bytes()) as usize % SHARDS] = Seen::default();
        }
        state.news.add(id.as_bytes());
        self.wake.notify_one();
    }

    /// Any device may have changed.
    pub fn note_all(&self) {
        let mut state = self.state.lock();
        let Some(state) = &mut *state else { return };
        state.seen.fill(Seen::default());
        state.news.has_overflowed = true;
        self.wake.notify_one();
    }

    pub fn has_news(&self) -> bool {
        self.state.lock().as_ref().is_some_and(|state| !state.news.is_empty())
    }

    /// It also forgets what it has seen, where that is far more than the index has `series`.
    pub fn take(&self, series: usize) -> News {
        let mut state = self.state.lock();
        let Some(state) = state.as_mut().filter(|state| !state.news.is_empty()) else {
            return News::default();
        };
        let most = (3 * series + state.news.ids.len() / 4) / SHARDS + 1024;
        state.seen.iter_mut().for_each(|seen| {
            if seen.dense.len() + seen.sparse.len() > most {
                *seen = Seen::default();
            }
        });
        state.round += 1;
        std::mem::take(&mut state.news)
    }
}
