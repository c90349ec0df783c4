//! Numbering byte strings without an allocation for each.

use std::hash::BuildHasher;

use foldhash::HashMap;

/// Numbers distinct keys from zero, in the order of their first use.
#[derive(Debug, Default)]
pub(super) struct Interner {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    by_hash: HashMap<u64, usize>,
    latest: usize,
}

impl Interner {
    /// The key's number, and whether it is new.
    #[inline]
    pub(super) fn intern(&mut self, key: &[u8]) -> (usize, bool) {
        if self.latest < self.len() && self.key(self.latest) == key {
            return (self.latest, false);
        }
        let mut hash = self.by_hash.hasher().hash_one(key);
        while let Some(&number) = self.by_hash.get(&hash) {
            if self.key(number) == key {
                self.latest = number;
                return (number, false);
            }
            hash = hash.wrapping_add(1);
        }
        self.latest = self.len();
        self.by_hash.insert(hash, self.latest);
        self.bytes.extend_from_slice(key);
        self.ends.push(self.bytes.len());
        (self.latest, true)
    }

    #[inline]
    pub(super) fn key(&self, number: usize) -> &[u8] {
        let start = number.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[number]]
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
        self.by_hash.clear();
    }
}
