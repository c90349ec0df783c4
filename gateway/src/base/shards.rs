//! Tables with a few bytes for each device of a large fleet.

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

/// A map doubles as it grows. With so many, each is nearly full at five, ten and twenty million entries in all.
const COUNT: usize = 192;

/// The high half of a digest picks the shard, so that the low half is key enough within it.
pub struct Shards<T>(Box<[Mutex<T>]>);

impl<T: Default> Default for Shards<T> {
    fn default() -> Self {
        Self((0..COUNT).map(|_| Mutex::default()).collect())
    }
}

impl<T> Shards<T> {
    pub const COUNT: usize = COUNT;

    #[inline]
    pub fn place(digest: u64) -> usize {
        (((digest >> 32) * COUNT as u64) >> 32) as usize
    }

    #[inline]
    pub fn lock(&self, digest: u64) -> MutexGuard<'_, T> {
        self.0[Self::place(digest)].lock()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Mutex<T>> {
        self.0.iter()
    }
}

/// Drops an eighth of a shard's entries if it has its share of `total_max`, and says whether it did.
///
/// They are picked at random, so a fleet that is just too large is still mostly known.
pub fn make_room<V>(shard: &mut HashMap<u32, V>, total_max: usize) -> bool {
    let is_full = shard.len() >= total_max / COUNT;
    if is_full {
        let mut kept = HashMap::with_capacity_and_hasher(shard.len(), Default::default());
        kept.extend(shard.drain().filter(|_| fastrand::u8(..8) > 0));
        *shard = kept;
    }
    is_full
}
