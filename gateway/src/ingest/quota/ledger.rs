//! Which metrics each device of one shard has, in eight bytes a device. Devices with the same share one list.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

/// Sorted digests of metric names.
pub type Names = Arc<Vec<u64>>;

/// Set in a device's entry once the running recount has met it, or it has changed since that began.
const SEEN: u32 = 1 << 31;
/// With more than this in lists, 48 MiB in all, short ones are left out. Their devices are far from the quota.
const LIST_BYTES_MAX: usize = 256 << 10;
const SHORT_LIST_MAX: usize = 64;

#[derive(Default)]
pub struct Ledger {
    /// The key of each device's list.
    devices: HashMap<u32, u32>,
    lists: HashMap<u32, List>,
    list_bytes: usize,
}

struct List {
    names: Names,
    users: u32,
}

impl Ledger {
    #[inline]
    pub fn names(&self, device: u64) -> Option<&Names> {
        Some(&self.lists.get(&(self.devices.get(&(device as u32))? & !SEEN))?.names)
    }

    pub fn is_seen(&self, device: u64) -> bool {
        self.devices.get(&(device as u32)).is_some_and(|entry| entry & SEEN != 0)
    }

    /// Enters a device that has no entry.
    pub fn insert(&mut self, device: u64, names: Names) {
        let key = self.share(names);
        self.devices.insert(device as u32, key | SEEN);
    }

    pub fn remove(&mut self, device: u64) -> Option<Names> {
        let entry = self.devices.remove(&(device as u32))?;
        self.release(entry & !SEEN)
    }

    pub fn begin_recount(&mut self) {
        self.devices.values_mut().for_each(|entry| *entry &= !SEEN);
    }

    /// Returns how many there were.
    pub fn remove_unseen(&mut self) -> usize {
        let gone = Vec::from_iter(self.devices.extract_if(|_, entry| *entry & SEEN == 0));
        gone.iter().for_each(|&(_, key)| drop(self.release(key)));
        gone.len()
    }

    fn share(&mut self, names: Names) -> u32 {
        let mut key = names.iter().fold(0, |sum: u32, &name| sum.wrapping_add(name as u32)) & !SEEN;
        while let Some(list) = self.lists.get_mut(&key) {
            if list.names == names {
                list.users += 1;
                return key;
            }
            key = (key + 1) & !SEEN;
        }
        if self.list_bytes > LIST_BYTES_MAX && (1..=SHORT_LIST_MAX).contains(&names.len()) {
            return self.share(Names::default());
        }
        self.list_bytes += bytes(&names);
        self.lists.insert(key, List { names, users: 1 });
        key
    }

    fn release(&mut self, key: u32) -> Option<Names> {
        let Entry::Occupied(mut list) = self.lists.entry(key) else { return None };
        list.get_mut().users -= 1;
        if list.get().users > 0 {
            return Some(list.get().names.clone());
        }
        self.list_bytes -= bytes(&list.get().names);
        Some(list.remove().names)
    }
}

fn bytes(names: &Names) -> usize {
    96 + size_of_val(&names[..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fleet_shares_its_lists_and_names_of_its_own_take_bounded_memory() {
        let mut ledger = Ledger::default();
        // Both lists have the same sum.
        (0..1000).for_each(|device| ledger.insert(device, vec![device % 2, 9 - device % 2].into()));
        assert_eq!((ledger.lists.len(), &ledger.names(7).unwrap()[..]), (2, &[1, 8][..]));

        (1000..20_000).for_each(|device| ledger.insert(device, vec![device * 7919].into()));
        assert!(ledger.list_bytes < LIST_BYTES_MAX + 1000);
        ledger.begin_recount();
        ledger.insert(20_000, Vec::from_iter(0..100).into());
        assert_eq!(ledger.remove_unseen(), 20_000);
        assert_eq!(ledger.remove(20_000).unwrap().len(), 100);
        assert_eq!((ledger.lists.len(), ledger.list_bytes), (0, 0));
    }
}
