//! Bringing the ledger in line with the engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use saltline_engine::{Error, Points, Shape, Write};
use tokio::time::{Instant, sleep, timeout};

use super::{Names, Quotas, union};

/// Or less often, where that would take over a thousandth of the time.
const RECOUNT_EVERY: Duration = Duration::from_secs(600);
/// A refusal calls for a recount too, but only after a rest of this many times the last one's length.
const REST_FACTOR: u32 = 50;
/// For points that are admitted to reach the engine.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// Devices that are read at once: fewer where they have many metrics.
const STEP_DEVICES: std::ops::RangeInclusive<usize> = 16..=512;
const STEP_METRICS: usize = 50_000;

impl Quotas {
    pub async fn wait_for_first_count(&self) {
        self.is_complete.cancelled().await;
    }

    /// Counts the engine at once and then from time to time, until it is dropped. `heard` is told of last arrivals.
    pub async fn follow(&self, engine: &dyn Points, heard: Option<&(dyn Fn(i64) + Sync)>) {
        loop {
            let start = Instant::now();
            let counted = self.recount(engine, heard).await;
            match counted {
                Ok(()) => {
                    self.end_recount();
                    let took = start.elapsed();
                    sleep(RECOUNT_EVERY.min(took * REST_FACTOR)).await;
                    let _ = timeout(RECOUNT_EVERY.max(took * 1000), self.refused.notified()).await;
                }
                Err(error) => tracing::debug!("devices could not be counted: {error}"),
            }
            self.shards.iter().for_each(|shard| shard.lock().begin_recount());
            sleep(SETTLE_TIME).await;
            // Writes end in order, so after this one the engine has what was admitted before the recount.
            let _ = engine.write(Write::default()).await;
        }
    }

    async fn recount(
        &self,
        engine: &dyn Points,
        heard: Option<&(dyn Fn(i64) + Sync)>,
    ) -> Result<(), Error> {
        let (mut after, mut step) = (None::<Arc<str>>, *STEP_DEVICES.start());
        loop {
            let ids = if let Some(heard) = heard {
                let devices = engine.devices("", after.as_deref(), step).await?;
                devices.iter().map(|device| device.last_seen).max().into_iter().for_each(heard);
                devices.into_iter().map(|device| device.id).collect()
            } else {
                engine.device_ids(after.as_deref(), step).await?
            };
            let Some(last) = ids.last() else { return Ok(()) };
            let mut widest = 1;
            for (id, mut names) in ids.iter().zip(engine.metric_names(ids.clone()).await?) {
                // Deleted ones may be among them, which matters only this close to the quota.
                if names.len() > self.metrics_max / 2 {
                    names = live_metrics(engine, id).await?;
                }
                widest = widest.max(names.len());
                self.record(id, digests(&names));
            }
            after = Some(last.clone());
            step = (STEP_METRICS / widest).clamp(*STEP_DEVICES.start(), *STEP_DEVICES.end());
        }
    }

    fn record(&self, id: &str, mut names: Names) {
        let (device, mut shard) = self.find(id);
        let is_seen = shard.is_seen(device);
        match shard.remove(device) {
            Some(known) if is_seen => names = union(names, &known),
            Some(_) => {}
            None => _ = self.devices.fetch_add(1, Ordering::Relaxed),
        }
        shard.insert(device, names);
    }

    /// A whole recount has met every device that is left.
    fn end_recount(&self) {
        let gone = self.shards.iter().map(|shard| shard.lock().remove_unseen()).sum();
        self.devices.fetch_sub(gone, Ordering::Relaxed);
        self.is_complete.cancel();
    }

    /// Frees what a delete has taken from a device. If the engine fails, the next recount does.
    pub async fn recount_device(&self, engine: &dyn Points, id: &str) {
        let Ok(names) = live_metrics(engine, id).await else { return };
        if names.is_empty() {
            return self.forget(id);
        }
        let (device, mut shard) = self.find(id);
        if shard.remove(device).is_some() {
            shard.insert(device, digests(&names));
        }
    }
}

async fn live_metrics(engine: &dyn Points, id: &str) -> Result<Vec<Arc<str>>, Error> {
    Ok(engine.latest_times(id).await?.into_iter().map(|(metric, _)| metric).collect())
}

fn digests(names: &[Arc<str>]) -> Names {
    Shape::new(names).map(|shape| shape.name_digests().clone()).unwrap_or_default()
}
