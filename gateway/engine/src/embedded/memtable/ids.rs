//! The ids of a memtable's devices, packed in the order of their arrival.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use itertools::Itertools;

/// A device's place in one memtable.
pub type DeviceNumber = usize;

const IDS_PER_GROUP: usize = 4096;

#[derive(Default)]
pub struct Ids {
    /// These never change, so a reader sorts them without holding up the writer.
    full: Vec<Arc<Group>>,
    open: Group,
    /// By the hash of the id. Without the ids, a million of them fit a processor's cache.
    numbers: HashTable<u32>,
    hasher: RandomState,
}

#[derive(Clone, Default)]
struct Group {
    bytes: Vec<u8>,
    ends: Vec<u32>,
    /// Places in the order of their ids.
    order: OnceLock<Box<[u16]>>,
}

impl Group {
    #[inline]
    fn get(&self, place: usize) -> &[u8] {
        let start = place.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[place] as usize]
    }

    fn order(&self) -> &[u16] {
        self.order.get_or_init(|| {
            let places = 0..self.ends.len() as u16;
            places.sorted_unstable_by_key(|&place| self.get(place.into())).collect()
        })
    }
}

#[inline]
fn get<'a>(full: &'a [Arc<Group>], open: &'a Group, device: DeviceNumber) -> &'a [u8] {
    full.get(device / IDS_PER_GROUP).map_or(open, |group| group).get(device % IDS_PER_GROUP)
}

impl Ids {
    /// The memory of one id, besides its text.
    pub const OVERHEAD_BYTES: usize = 14;

    pub fn with_capacity(count: usize) -> Self {
        Self { numbers: HashTable::with_capacity(count), ..Self::default() }
    }

    #[inline]
    pub fn get(&self, device: DeviceNumber) -> &[u8] {
        get(&self.full, &self.open, device)
    }

    #[inline]
    pub fn find(&self, id: &[u8]) -> Option<DeviceNumber> {
        let is_it = |&number: &u32| self.get(number as usize) == id;
        self.numbers.find(self.hasher.hash_one(id), is_it).map(|&number| number as usize)
    }

    /// `id` is new.
    pub fn add(&mut self, id: &[u8]) -> DeviceNumber {
        let Self { full, open, numbers, hasher } = self;
        let device = numbers.len();
        open.bytes.extend_from_slice(id);
        open.ends.push(open.bytes.len() as u32);
        if open.ends.len() == IDS_PER_GROUP {
            // A clone has no spare capacity.
            full.push(Arc::new(open.clone()));
            open.bytes.clear();
            open.ends.clear();
        }
        let hash = |&number: &u32| hasher.hash_one(get(full, open, number as usize));
        if device == numbers.capacity() {
            // The table itself would read the ids in random order, which takes many times as long.
            *numbers = HashTable::with_capacity(2 * device);
            (0..device as u32).for_each(|old| _ = numbers.insert_unique(hash(&old), old, hash));
        }
        numbers.insert_unique(hasher.hash_one(id), device as u32, hash);
        device
    }

    pub fn list(&self) -> IdList {
        IdList(self.full.iter().cloned().chain([Arc::new(self.open.clone())]).collect())
    }
}

/// The ids that a memtable had at one moment.
#[derive(Default)]
pub struct IdList(Vec<Arc<Group>>);

impl IdList {
    /// Those from `first` on, in byte order.
    pub fn from<'a>(
        &'a self,
        first: &[u8],
    ) -> impl Iterator<Item = (&'a [u8], DeviceNumber)> + use<'a> {
        let sorted = self.0.iter().enumerate().map(|(number, group)| {
            let order = group.order();
            let start = order.partition_point(|&place| group.get(place.into()) < first);
            let places = order[start..].iter().map(|&place| usize::from(place));
            places.map(move |place| (group.get(place), number * IDS_PER_GROUP + place))
        });
        sorted.collect_vec().into_iter().kmerge_by(|left, right| left.0 < right.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_of_several_groups_are_found_and_listed_in_order() {
        let mut all = Vec::from_iter((0..2 * IDS_PER_GROUP + 9).map(|n| (n * 7919).to_string()));
        let mut ids = Ids::default();
        all.iter().for_each(|id| _ = ids.add(id.as_bytes()));
        assert!(all.iter().zip(0..).all(|(id, number)| ids.find(id.as_bytes()) == Some(number)));
        all.retain(|id| id.as_str() >= "3");
        all.sort();
        let list = ids.list();
        assert!(list.from(b"3").all(|(id, number)| ids.get(number) == id));
        assert!(list.from(b"3").map(|(id, _)| id).eq(all.iter().map(String::as_bytes)));
    }
}
