//! Parts of segments that were read lately, within a bound on their bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

/// A file, and an offset in it.
pub type Key = (u64, u64);

pub struct Cache<T> {
    bytes_max: usize,
    entries: Mutex<Entries<T>>,
}

struct Entries<T> {
    values: HashMap<Key, Arc<T>>,
    /// Oldest first, each with its bytes.
    order: VecDeque<(Key, usize)>,
    bytes: usize,
}

impl<T> Cache<T> {
    pub fn new(bytes_max: usize) -> Self {
        let entries = Entries { values: HashMap::default(), order: VecDeque::new(), bytes: 0 };
        Self { bytes_max, entries: entries.into() }
    }

    pub fn get(&self, key: Key) -> Option<Arc<T>> {
        self.entries.lock().values.get(&key).cloned()
    }

    pub fn insert(&self, key: Key, value: Arc<T>, bytes: usize) {
        let entries = &mut *self.entries.lock();
        while entries.bytes + bytes > self.bytes_max
            && let Some((oldest, freed)) = entries.order.pop_front()
        {
            entries.values.remove(&oldest);
            entries.bytes -= freed;
        }
        if entries.values.insert(key, value).is_none() {
            entries.order.push_back((key, bytes));
            entries.bytes += bytes;
        }
    }
}
