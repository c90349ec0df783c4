//! Bringing the ledger in line with the engine.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use saltline_engine::{Engine, Error, Shape, Write};
use tokio::time::{Instant, sleep, timeout};

use super::{Names, Quotas, extend};

const SURVEY_EVERY: Duration = Duration::from_secs(600);
/// A refusal calls for a survey too, but only after a rest of this many times the last one's length.
const REST_FACTOR: u32 = 50;
/// For points that are admitted to reach the engine.
const SETTLE_TIME: Duration = Duration::from_secs(1);
/// How long a start waits for the first survey. A large store's goes on behind it.
const START_PATIENCE: Duration = Duration::from_millis(200);
/// Devices that are read at once: fewer where they have many metrics.
const STEP_DEVICES: std::ops::RangeInclusive<usize> = 16..=512;
const STEP_METRICS: usize = 50_000;

impl Quotas {
    pub async fn give_the_survey_a_start(&self) {
        let _ = timeout(START_PATIENCE, self.is_complete.cancelled()).await;
    }

    /// Surveys the engine at once and then from time to time, until it is dropped.
    pub async fn follow(&self, engine: &dyn Engine) {
        loop {
            let start = Instant::now();
            let surveyed = self.survey(engine).await;
            self.end_survey(surveyed.is_ok());
            match surveyed {
                Ok(()) => {
                    sleep(SURVEY_EVERY.min(start.elapsed() * REST_FACTOR)).await;
                    let _ = timeout(SURVEY_EVERY, self.refused.notified()).await;
                }
                Err(error) => tracing::debug!("devices could not be counted: {error}"),
            }
            self.shards.iter().for_each(|shard| shard.lock().fresh = Some(Default::default()));
            sleep(SETTLE_TIME).await;
            // Writes end in order, so after this one the engine has what was admitted before the survey.
            let _ = engine.write(Write::default()).await;
        }
    }

    async fn survey(&self, engine: &dyn Engine) -> Result<(), Error> {
        let (mut after, mut step) = (None::<Arc<str>>, *STEP_DEVICES.start());
        loop {
            let devices = engine.devices("", after.as_deref(), step).await?;
            let ids: Vec<_> = devices.into_iter().map(|device| device.id).collect();
            let Some(last) = ids.last() else { return Ok(()) };
            let mut widest = 1;
            for (id, mut names) in ids.iter().zip(engine.metric_names(ids.clone()).await?) {
                // Deleted ones may be among them, which matters only this close to the quota.
                if names.len() > self.metrics_max / 2 {
                    names = live_metrics(engine, id).await?;
                }
                widest = widest.max(names.len());
                self.meet(id, digests(&names));
            }
            after = Some(last.clone());
            step = (STEP_METRICS / widest).clamp(*STEP_DEVICES.start(), *STEP_DEVICES.end());
        }
    }

    fn meet(&self, id: &str, mut names: Names) {
        let (device, mut shard) = self.find(id);
        if shard.freshen(device)
            && let Some(known) = shard.devices.get(&device)
        {
            extend(&mut names, known);
        }
        if shard.devices.insert(device, names).is_none() {
            self.devices.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// A whole survey has met every device that is left.
    fn end_survey(&self, is_whole: bool) {
        for shard in &self.shards {
            let mut shard = shard.lock();
            if let Some(fresh) = shard.fresh.take().filter(|_| is_whole) {
                let gone = shard.devices.extract_if(|device, _| !fresh.contains(device)).count();
                self.devices.fetch_sub(gone, Ordering::Relaxed);
            }
        }
        if is_whole {
            self.is_complete.cancel();
        }
    }

    /// Frees what a delete has taken from a device. If the engine fails, the next survey does.
    pub async fn recount(&self, engine: &dyn Engine, id: &str) {
        let Ok(names) = live_metrics(engine, id).await else { return };
        let (device, mut shard) = self.find(id);
        if !names.is_empty() {
            shard.devices.entry(device).and_modify(|known| *known = digests(&names));
        } else if shard.devices.remove(&device).is_some() {
            self.devices.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

async fn live_metrics(engine: &dyn Engine, id: &str) -> Result<Vec<Arc<str>>, Error> {
    let latest = engine.latest(vec![id.into()]).await?;
    Ok(latest.into_iter().flatten().map(|latest| latest.metric).collect())
}

fn digests(names: &[Arc<str>]) -> Names {
    Shape::new(names).map(|shape| shape.name_digests().clone()).unwrap_or_default()
}
