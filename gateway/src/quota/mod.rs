//! Quotas on devices, and on each device's distinct metrics.
//!
//! Admission cannot wait for the engine, so it asks a ledger of digests in memory. A survey of the
//! engine fills the ledger at the start, and corrects it for expiry, failed writes and other gateways.

mod survey;

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use foldhash::quality::RandomState;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use saltline_engine::{Batch, Shape};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::ingest::{Cause, Code, quoted};
use crate::settings::Settings;

const SHARDS: usize = 64;

/// Sorted digests of metric names. A fleet that reports one shape shares one list.
type Names = Arc<Vec<u64>>;

pub struct Quotas {
    shards: [Mutex<Shard>; SHARDS],
    hasher: RandomState,
    devices: AtomicUsize,
    devices_max: usize,
    metrics_max: usize,
    /// Set by the first survey. Until then a device that seems new may not be.
    is_complete: CancellationToken,
    refused: Notify,
}

#[derive(Default)]
struct Shard {
    devices: HashMap<u64, Names>,
    /// While a survey runs: the devices that it has met, or that have changed since it began.
    fresh: Option<HashSet<u64>>,
}

impl Shard {
    /// Returns whether the running survey had heard of the device before.
    fn freshen(&mut self, device: u64) -> bool {
        self.fresh.as_mut().is_some_and(|fresh| !fresh.insert(device))
    }
}

impl Quotas {
    pub fn new(settings: &Settings) -> Self {
        let shard = |_| Mutex::new(Shard { fresh: Some(HashSet::default()), ..Shard::default() });
        Self {
            shards: std::array::from_fn(shard),
            hasher: RandomState::default(),
            devices: AtomicUsize::new(0),
            devices_max: settings.max_devices,
            metrics_max: settings.max_metrics,
            is_complete: CancellationToken::new(),
            refused: Notify::new(),
        }
    }

    #[inline]
    fn find(&self, id: &str) -> (u64, parking_lot::MutexGuard<'_, Shard>) {
        let device = self.hasher.hash_one(id.as_bytes());
        (device, self.shards[device as usize % SHARDS].lock())
    }

    /// Counts a point's device and metrics, unless that would take either past its quota.
    #[inline]
    pub fn admit(&self, id: &str, shape: &Shape) -> Result<(), Cause> {
        let ((device, mut shard), names) = (self.find(id), shape.name_digests());
        match shard.devices.get_mut(&device) {
            Some(known) if known == names => return Ok(()),
            Some(known) => match missing(known, names).count() {
                0 => return Ok(()),
                new if known.len() + new > self.metrics_max => {
                    return Err(self.too_many_metrics(id, known.len() + new));
                }
                _ => extend(known, names),
            },
            None if names.len() > self.metrics_max => {
                return Err(self.too_many_metrics(id, names.len()));
            }
            None => {
                self.count_device(id)?;
                shard.devices.insert(device, names.clone());
            }
        }
        shard.freshen(device);
        Ok(())
    }

    /// Like [`admit`](Self::admit) for each point of `batch` after the first `skipped`, up to any refusal.
    pub fn admit_all(&self, batch: &Batch, skipped: usize) -> bool {
        let mut by_shard = vec![Vec::new(); SHARDS];
        for (id, row) in batch.iter_bytes().skip(skipped) {
            let device = self.hasher.hash_one(id);
            by_shard[device as usize % SHARDS].push((device, row.shape.name_digests()));
        }
        // In a large fleet each look-up misses the cache, and only in a short loop do those waits overlap.
        let are_known = |(shard, points): (&Mutex<Shard>, Vec<(u64, &Names)>)| {
            let shard = shard.lock();
            points.into_iter().all(|(device, names)| {
                let covers =
                    |known: &Names| known == names || missing(known, names).next().is_none();
                shard.devices.get(&device).is_some_and(covers)
            })
        };
        self.shards.iter().zip(by_shard).filter(|(_, points)| !points.is_empty()).all(are_known)
            || batch.iter().skip(skipped).all(|(id, row)| self.admit(id, row.shape).is_ok())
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

fn missing<'a>(known: &'a [u64], names: &'a [u64]) -> impl Iterator<Item = &'a u64> {
    const SHORT: usize = 32;
    let is_known = |name: &u64| {
        // A short list is compared all at once, sooner than a search has waited for its steps.
        if known.len() <= SHORT { known.contains(name) } else { known.binary_search(name).is_ok() }
    };
    names.iter().filter(move |name| !is_known(name))
}

fn extend(known: &mut Names, names: &[u64]) {
    for &name in names {
        if let Err(place) = known.binary_search(&name) {
            Arc::make_mut(known).insert(place, name);
        }
    }
}
