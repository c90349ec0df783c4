//! What waits for one session: its queue in the store, and while it is connected, parcels in memory.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::seat::Link;
use crate::base::budget::Held;
use crate::base::limits::SUBSCRIBER_BACKLOG_BYTES_MAX;
use crate::store::broker::queue::Entry;
use crate::store::broker::{Delivery, QoS, Stamp};

/// A connection takes a parcel that is not stored in pieces, so that a thousand of them do not each copy it whole.
const PIECE_DELIVERIES: usize = 128;

/// What one write has for a session. All sessions that get the same share one.
pub struct Parcel {
    pub deliveries: Vec<Delivery>,
    /// The place of each one's message among those of the write.
    pub places: Vec<u32>,
    pub bytes: usize,
    /// The number and size of those at QoS 1 and 2.
    pub reliable: (usize, usize),
    /// What each session's memory is charged for it.
    cost: usize,
    all_bytes: Arc<AtomicUsize>,
}

impl Parcel {
    /// Its `sharers` divide its cost, unless all parcels together are over `shared_bytes_max`: then some who read
    /// slowly are keeping alive what the others have paid for.
    pub fn new(
        (places, deliveries): (Vec<u32>, Vec<Delivery>),
        sharers: usize,
        all_bytes: &Arc<AtomicUsize>,
        shared_bytes_max: usize,
    ) -> Self {
        let (mut bytes, mut reliable) = (0, (0, 0));
        for Delivery { message, qos, .. } in &deliveries {
            bytes += message.bytes();
            if *qos != QoS::AtMostOnce {
                reliable = (reliable.0 + 1, reliable.1 + message.bytes());
            }
        }
        let is_shared = all_bytes.fetch_add(bytes, Ordering::Relaxed) < shared_bytes_max;
        let cost = size_of::<Waiting>() + if is_shared { bytes / sharers } else { bytes };
        Self { deliveries, places, bytes, reliable, cost, all_bytes: all_bytes.clone() }
    }
}

impl Drop for Parcel {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// Where a parcel's deliveries at QoS 1 and 2 are kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Placement {
    Stored,
    InMemory,
    /// It has none, or there is no room for them.
    Nowhere,
}

#[derive(Default)]
pub struct Mailbox {
    pub stored_bytes: usize,
    /// No entry of this gateway's that is stored is later.
    pub last_stored: Stamp,
    /// Whether the log has said that it is full.
    pub is_full: bool,
    /// Whether its client is connected to another gateway.
    pub is_elsewhere: bool,
    pub has_ended: bool,
    pub live: Option<Box<Live>>,
}

struct Waiting {
    stamp: Stamp,
    parcel: Arc<Parcel>,
    placement: Placement,
}

/// The part that a connected session has.
pub struct Live {
    pub link: Arc<Link>,
    waiting: VecDeque<Waiting>,
    /// How many deliveries of the first are taken.
    taken: usize,
    /// The whole size of those that wait.
    pub bytes: usize,
    held: Held,
    /// What is still held for those that are taken and not yet sent.
    unsent_cost: usize,
    /// Stored entries that are not in memory, and of which the connection has not heard.
    pub unread: Option<RangeInclusive<Stamp>>,
    /// Until it has read all such entries, later ones join them.
    pub is_behind: bool,
}

/// Widens `range` to hold `more`.
pub fn merge(range: &mut Option<RangeInclusive<Stamp>>, more: RangeInclusive<Stamp>) {
    let old = range.take().unwrap_or(more.clone());
    *range = Some(*old.start().min(more.start())..=*old.end().max(more.end()));
}

impl Live {
    pub fn new(link: Arc<Link>, held: Held) -> Self {
        let waiting = VecDeque::new();
        let (taken, bytes, unsent_cost) = (0, 0, 0);
        Self { link, waiting, taken, bytes, held, unsent_cost, unread: None, is_behind: false }
    }

    /// Whether it keeps up well enough to be promised `parcel` from memory.
    pub fn keeps_up(&mut self, parcel: &Parcel) -> bool {
        let held = self.held.bytes();
        let fits = !self.is_behind && self.reserve(parcel);
        self.held.resize(held);
        fits
    }

    pub fn is_full(&self) -> bool {
        self.bytes >= SUBSCRIBER_BACKLOG_BYTES_MAX
    }

    fn reserve(&mut self, parcel: &Parcel) -> bool {
        !self.is_full() && self.held.try_resize(self.held.bytes() + parcel.cost)
    }

    /// Never waits. Returns how many deliveries at QoS 0 had no room.
    pub fn add(
        &mut self,
        stamp: Stamp,
        parcel: Arc<Parcel>,
        mut placement: Placement,
        reads_store: bool,
    ) -> usize {
        if placement == Placement::Stored
            && (reads_store || self.is_behind || !self.reserve(&parcel))
        {
            self.read_store(stamp..=stamp);
            placement = Placement::Nowhere;
        }
        let unreliable = parcel.deliveries.len() - parcel.reliable.0;
        match placement {
            Placement::InMemory => self.held.resize(self.held.bytes() + parcel.cost),
            Placement::Nowhere if unreliable == 0 || !self.reserve(&parcel) => return unreliable,
            _ => {}
        }
        self.bytes += parcel.bytes;
        self.waiting.push_back(Waiting { stamp, parcel, placement });
        self.link.changed.notify_one();
        0
    }

    /// Has the connection look for entries within `stamps`.
    pub fn read_store(&mut self, stamps: RangeInclusive<Stamp>) {
        merge(&mut self.unread, stamps);
        self.is_behind = true;
        self.link.changed.notify_one();
    }

    /// The deliveries at QoS 1 and 2 that wait, and are kept nowhere else.
    pub fn unstored(&self) -> Vec<Delivery> {
        let starts = [self.taken].into_iter().chain(std::iter::repeat(0));
        let unstored =
            self.waiting.iter().zip(starts).filter(|(it, _)| it.placement == Placement::InMemory);
        let deliveries = unstored.flat_map(|(it, start)| &it.parcel.deliveries[start..]);
        deliveries
            .filter(|it| it.qos != QoS::AtMostOnce && it.message.delivered.is_none())
            .cloned()
            .collect()
    }

    /// That of the first parcel.
    pub fn next_stamp(&self) -> Option<Stamp> {
        self.waiting.front().map(|waiting| waiting.stamp)
    }

    pub fn take(&mut self) -> Option<Entry> {
        let Waiting { stamp, parcel, placement } = self.waiting.front()?;
        let stamp = (*placement == Placement::Stored).then_some(*stamp);
        let rest = &parcel.deliveries[self.taken..];
        let piece = if stamp.is_some() { rest } else { &rest[..rest.len().min(PIECE_DELIVERIES)] };
        let is_here =
            |it: &&Delivery| *placement != Placement::Nowhere || it.qos == QoS::AtMostOnce;
        let mut deliveries = Vec::with_capacity(piece.len());
        deliveries.extend(piece.iter().filter(is_here).cloned());
        let entry = Entry { stamp, bytes: parcel.reliable.1, deliveries };
        self.taken += piece.len();
        if self.taken == parcel.deliveries.len() {
            self.bytes -= parcel.bytes;
            self.unsent_cost += parcel.cost;
            self.taken = 0;
            self.waiting.pop_front();
        }
        Some(entry)
    }

    /// All that was taken has been sent.
    pub fn release(&mut self) {
        self.held.resize(self.held.bytes() - std::mem::take(&mut self.unsent_cost));
        if self.waiting.is_empty() {
            self.waiting.shrink_to(16);
        }
    }
}
