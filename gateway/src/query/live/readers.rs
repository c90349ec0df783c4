//! The readers of each device.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use prometheus_client::metrics::gauge::Gauge;
use saltline_engine::Batch;

use super::backlog::{Backlog, Gap};
use crate::base::budget::Pool;
use crate::base::limits::LIVE_READERS_MAX;
use crate::ingest::{Stored, WriteListener};
use crate::query::QueryError;

/// Who follows which device.
pub struct Live {
    readers: RwLock<HashMap<Arc<str>, Vec<Arc<Backlog>>>>,
    count: Gauge,
    backlogs: Arc<Pool>,
}

/// One reader's place in [`Live`], until it is dropped.
pub struct Subscription {
    live: Arc<Live>,
    device: Arc<str>,
    pub backlog: Arc<Backlog>,
}

impl Live {
    pub fn new(backlogs: Arc<Pool>, count: Gauge) -> Self {
        Self { readers: RwLock::default(), count, backlogs }
    }

    /// Starts to gather every point of `device` that is stored from now on.
    pub fn subscribe(self: &Arc<Self>, device: Arc<str>) -> Result<Subscription, QueryError> {
        let mut readers = self.readers.write();
        if self.count.get() >= LIVE_READERS_MAX as i64 {
            return Err(QueryError::TooManyReaders);
        }
        let backlog = Arc::new(Backlog::new(&self.backlogs));
        self.count.inc();
        readers.entry(device.clone()).or_default().push(backlog.clone());
        Ok(Subscription { live: self.clone(), device, backlog })
    }
}

impl WriteListener for Live {
    /// Gives each reader its device's share  of the write. It never waits for a reader.
    fn stored(&self, write: &Stored<'_>) {
        let readers = self.readers.read();
        if readers.is_empty() {
            return;
        }
        let mut shares: HashMap<&str, Batch> = HashMap::default();
        for (device, row) in write.points.iter() {
            if readers.contains_key(device) {
                shares.entry(device).or_default().push("", row);
            }
        }
        for (device, share) in shares {
            let (gap, share) = (Gap::of(&share), Arc::new(share));
            readers[device].iter().for_each(|backlog| backlog.push(&share, gap));
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut readers = self.live.readers.write();
        self.live.count.dec();
        let Some(backlogs) = readers.get_mut(&self.device) else { return };
        backlogs.retain(|backlog| !Arc::ptr_eq(backlog, &self.backlog));
        if backlogs.is_empty() {
            readers.remove(&self.device);
        }
    }
}
