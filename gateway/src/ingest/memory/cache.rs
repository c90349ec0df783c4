//! A map from digests that forgets what has not been used for longest, to stay within its size.

use std::hash::{BuildHasher, Hash};
use std::sync::LazyLock;

use foldhash::HashMap;
use parking_lot::Mutex;

const SHARDS: usize = 16;

/// It differs from one process to the next.
#[inline]
pub fn digest(key: impl Hash) -> u64 {
    static HASHER: LazyLock<foldhash::quality::RandomState> = LazyLock::new(Default::default);
    HASHER.hash_one(key)
}

pub struct Cache<V> {
    shards: [Mutex<Shard<V>>; SHARDS],
    generation_bytes: usize,
    /// What a value holds besides itself.
    heap_bytes: fn(&V) -> usize,
}

/// When `young` is full it takes the place of `old`.
struct Shard<V> {
    young: HashMap<u64, V>,
    young_bytes: usize,
    old: HashMap<u64, V>,
}

impl<V> Cache<V> {
    pub fn new(bytes_max: usize, heap_bytes: fn(&V) -> usize) -> Self {
        let shard = |_| {
            Mutex::new(Shard { young: HashMap::default(), young_bytes: 0, old: HashMap::default() })
        };
        Self {
            shards: std::array::from_fn(shard),
            generation_bytes: bytes_max / SHARDS / 2,
            heap_bytes,
        }
    }

    /// Lets `change` read, set or remove the value of `key`, with no other use in between.
    #[inline]
    pub fn update<R>(&self, key: u64, change: impl FnOnce(&mut Option<V>) -> R) -> R {
        // A map is at times half empty.
        let bytes = |value: &V| 2 * size_of::<(u64, V)>() + (self.heap_bytes)(value);
        let shard = &mut *self.shards[key as usize % SHARDS].lock();
        let young = shard.young.remove(&key).inspect(|value| shard.young_bytes -= bytes(value));
        let mut value = young.or_else(|| shard.old.remove(&key));
        let result = change(&mut value);
        if let Some(value) = value {
            if shard.young_bytes >= self.generation_bytes {
                (shard.old, shard.young_bytes) = (std::mem::take(&mut shard.young), 0);
            }
            shard.young_bytes += bytes(&value);
            shard.young.insert(key, value);
        }
        result
    }

    #[inline]
    pub fn get(&self, key: u64) -> Option<V>
    where
        V: Clone,
    {
        self.update(key, |value| value.clone())
    }

    #[inline]
    pub fn set(&self, key: u64, value: Option<V>) {
        self.update(key, |slot| *slot = value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_in_use_stays_and_the_rest_goes() {
        let cache = Cache::new(64 << 10, |_| 0);
        cache.set(0, Some(0_u64));
        for key in 1..100_000 {
            cache.set(key, Some(key));
            assert_eq!(cache.get(0), Some(0));
        }
        assert_eq!((cache.get(1), cache.get(99_999)), (None, Some(99_999)));
    }
}
