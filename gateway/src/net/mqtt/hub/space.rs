//! Bytes that tokens or addresses share. None gets more than it leaves free, so a newcomer always finds room.
//!
//! The holding that grows counts twice, so that an owner's large ones leave room for its small ones too.

use std::sync::atomic::{AtomicBool, AtomicUsize};

use foldhash::HashMap;
use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;

pub struct Space {
    capacity: usize,
    by_owner: Mutex<HashMap<u64, usize>>,
    /// Changes only under the lock.
    used: Gauge,
}

impl Space {
    pub fn new(capacity: usize, used: Gauge) -> Self {
        Self { capacity, by_owner: Mutex::default(), used }
    }

    /// Changes a holding from `before` to `after`. Unless it `is_forced`, it grows only as far as is fair.
    pub fn resize(&self, owner: u64, before: usize, after: usize, is_forced: bool) -> bool {
        let mut by_owner = self.by_owner.lock();
        let own = (by_owner.get(&owner).unwrap_or(&0) + after).saturating_sub(before);
        let used = (self.used.get() as usize + after).saturating_sub(before);
        if after > before && !is_forced && own + after > self.capacity.saturating_sub(used) {
            return false;
        }
        self.used.set(used as i64);
        _ = if own == 0 { by_owner.remove(&owner) } else { by_owner.insert(owner, own) };
        true
    }

    /// Whether `owner` has about half of what it can get, or more.
    pub fn is_tight_for(&self, owner: u64) -> bool {
        let own = self.by_owner.lock().get(&owner).copied().unwrap_or(0);
        own >= self.capacity.saturating_sub(self.used.get() as usize) / 3
    }

    /// With how much each has.
    pub fn owners(&self) -> HashMap<u64, usize> {
        self.by_owner.lock().clone()
    }
}

/// The space of retained messages, and what is known of how exact its count is.
pub struct RetainedRoom {
    pub space: Space,
    /// What was counted as new since the last count began, and may only have replaced something.
    pub guessed_bytes: AtomicUsize,
    /// Whether a count may find room that someone needs.
    pub is_count_due: AtomicBool,
    pub has_warned: AtomicBool,
}

impl RetainedRoom {
    pub fn new(capacity: usize, used: Gauge) -> Self {
        Self {
            space: Space::new(capacity, used),
            guessed_bytes: AtomicUsize::new(0),
            is_count_due: AtomicBool::new(true),
            has_warned: AtomicBool::new(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_owner_gets_half_of_what_the_others_have_left() {
        let space = Space::new(800, Gauge::default());
        let fill = |owner| (0..).take_while(|_| space.resize(owner, 0, 1, false)).count();
        assert_eq!([1, 2, 3, 1].map(fill), [399, 200, 100, 0]);
        assert!(space.resize(1, 399, 0, false));
        assert_eq!(fill(4), 249);
    }

    #[test]
    fn large_holdings_leave_room_for_a_small_one_of_the_same_owner() {
        let space = Space::new(900, Gauge::default());
        let fill = |_| (0..).take_while(|&size| space.resize(1, size, size + 1, false)).count();
        assert_eq!([(); 3].map(fill), [300, 100, 33]);
    }
}
