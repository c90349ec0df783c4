//! Handing points to those who follow a device, once they are stored.

mod backlog;
mod follower;
mod sent;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use saltline_engine::Batch;

use self::backlog::Backlog;
pub use self::backlog::Gap;
pub use self::follower::{Event, Follower};
use crate::capacity::Pool;
use crate::limits::LIVE_READERS_MAX;

/// Who follows which device.
#[derive(Default)]
pub struct Live(RwLock<Readers>);

#[derive(Default)]
struct Readers {
    by_device: HashMap<Arc<str>, Vec<Arc<Backlog>>>,
    count: usize,
}

/// One reader's place in [`Live`], until it is dropped.
pub struct Subscription {
    live: Arc<Live>,
    device: Arc<str>,
    backlog: Arc<Backlog>,
}

impl Live {
    /// Starts to gather every point of `device` that is stored from now on. `None` if there are too many readers.
    pub fn subscribe(
        self: &Arc<Self>,
        device: Arc<str>,
        backlogs: &Arc<Pool>,
    ) -> Option<Subscription> {
        let mut readers = self.0.write();
        if readers.count >= LIVE_READERS_MAX {
            return None;
        }
        let backlog = Arc::new(Backlog::new(backlogs));
        readers.count += 1;
        readers.by_device.entry(device.clone()).or_default().push(backlog.clone());
        Some(Subscription { live: self.clone(), device, backlog })
    }

    pub fn reader_count(&self) -> usize {
        self.0.read().count
    }

    /// Gives each reader its device's share of a write that was just stored. It never waits for a reader.
    pub fn publish(&self, points: &Batch) {
        let readers = self.0.read();
        if readers.count == 0 {
            return;
        }
        let mut shares: HashMap<&str, Batch> = HashMap::default();
        for (device, row) in points.iter() {
            if readers.by_device.contains_key(device) {
                shares.entry(device).or_default().push("", row);
            }
        }
        for (device, share) in shares {
            let (gap, share) = (Gap::of(&share), Arc::new(share));
            readers.by_device[device].iter().for_each(|backlog| backlog.push(&share, gap));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut readers = self.live.0.write();
        readers.count -= 1;
        let Some(backlogs) = readers.by_device.get_mut(&self.device) else { return };
        backlogs.retain(|backlog| !Arc::ptr_eq(backlog, &self.backlog));
        if backlogs.is_empty() {
            readers.by_device.remove(&self.device);
        }
    }
}
