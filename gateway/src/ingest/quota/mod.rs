//! Quotas on devices, and on each device's distinct metrics.
//!
//! Admission cannot wait for the engine, so it asks a ledger of digests in memory. A recount of the
//! engine fills the ledger at the start, and corrects it for expiry, failed writes and other gateways.

mod ledger;
mod recount;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::quality::RandomState;
use saltline_engine::{Batch, Row};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use self::ledger::{Ledger, Names};
use crate::base::shards::Shards;
use crate::decode::{Cause, Code, quoted};

pub struct Quotas {
    shards: Shards<Ledger>,
    hasher: RandomState,
    devices: AtomicUsize,
    devices_max: usize,
    metrics_max: usize,
    /// Set by the first recount. Until then a device that seems new may not be.
    is_complete: CancellationToken,
    refused: Notify,
}

impl Quotas {
    pub fn new(devices_max: usize, metrics_max: usize) -> Self {
        Self {
            shards: Shards::default(),
            hasher: RandomState::default(),
            devices: AtomicUsize::new(0),
            devices_max,
            metrics_max,
            is_complete: CancellationToken::new(),
            refused: Notify::new(),
        }
    }

    #[inline]
    fn find(&self, id: &str) -> (u64, parking_lot::MutexGuard<'_, Ledger>) {
        let device = self.hasher.hash_one(id.as_bytes());
        (device, self.shards.lock(device))
    }

    /// Counts a point's device and metrics, unless that would take either past its quota.
    #[inline]
    pub fn admit(&self, id: &str, row: Row<'_>) -> Result<(), Cause> {
        let (device, shard) = self.find(id);
        if shard.names(device).is_some_and(|known| covers(known, row)) {
            return Ok(());
        }
        drop(shard);
        self.admit_names(id, &row.name_digests())
    }

    /// The same for the [digests](saltline_engine::Shape::name_digests) of some names.
    pub fn admit_names(&self, id: &str, names: &Names) -> Result<(), Cause> {
        let (device, mut shard) = self.find(id);
        let known = shard.names(device);
        let count = known.map_or(names.len(), |known| {
            known.len() + names.iter().filter(|name| !has(known, name)).count()
        });
        if known.is_some_and(|known| known.len() == count) {
            return Ok(());
        }
        if count > self.metrics_max {
            return Err(self.too_many_metrics(id, count));
        }
        let all = match shard.remove(device) {
            Some(known) => union(known, names),
            None => self.count_device(id).map(|()| names.clone())?,
        };
        shard.insert(device, all);
        Ok(())
    }

    /// Frees the share of a device that is gone.
    pub fn forget(&self, id: &str) {
        let (device, mut shard) = self.find(id);
        if shard.remove(device).is_some() {
            self.devices.fetch_sub(1, Ordering::Relaxed);
        }
    }

    /// Like [`admit`](Self::admit) for each point of `batch` after the first `skipped`, up to any refusal.
    pub fn admit_all(&self, batch: &Batch, skipped: usize) -> bool {
        let mut by_shard = vec![Vec::new(); Shards::<Ledger>::COUNT];
        for (id, row) in batch.iter_bytes().skip(skipped) {
            let device = self.hasher.hash_one(id);
            by_shard[Shards::<Ledger>::place(device)].push((device, row));
        }
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        let are_known = |(shard, points): (&parking_lot::Mutex<Ledger>, Vec<(u64, Row<'_>)>)| {
            let shard = shard.lock();
            points
                .into_iter()
                .all(|(device, row)| shard.names(device).is_some_and(|known| covers(known, row)))
        };
        self.shards.iter().zip(by_shard).filter(|(_, points)| !points.is_empty()).all(are_known)
            || batch.iter().skip(skipped).all(|(id, row)| self.admit(id, row).is_ok())
    }

    fn count_device(&self, id: &str) -> Result<(), Cause> {
        let one_more = |count| {
            (count < self.devices_max || !self.is_complete.is_cancelled()).then_some(count + 1)
        };
        if self.devices.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_more).is_ok() {
            return Ok(());
        }
        self.refused.notify_one();
        let (id, limit) = (quoted(id.as_bytes()), self.devices_max);
        let reason = format!("{id} would be one more than the {limit} devices of max_devices");
        Err(Cause::new(Code::TooManyDevices, reason))
    }

    #[cold]
    fn too_many_metrics(&self, id: &str, count: usize) -> Cause {
        self.refused.notify_one();
        let (id, limit) = (quoted(id.as_bytes()), self.metrics_max);
        let reason = format!("{id} would have {count} metrics, over the {limit} of max_metrics");
        Cause::new(Code::TooManyMetrics, reason)
    }
}

#[inline]
fn covers(known: &Names, row: Row<'_>) -> bool {
    known == row.shape.name_digests()
        || row.picks(row.shape.digests_in_order()).all(|name| has(known, name))
}

#[inline]
fn has(known: &[u64], name: &u64) -> bool {
    const SHORT: usize = 32;
    // A short list is compared all at once, sooner than a search has waited for its steps.
    if known.len() <= SHORT { known.contains(name) } else { known.binary_search(name).is_ok() }
}

fn union(mut known: Names, names: &[u64]) -> Names {
    for &name in names {
        if let Err(place) = known.binary_search(&name) {
            Arc::make_mut(&mut known).insert(place, name);
        }
    }
    known
}
