//! The loop of the gateway that judges: it takes the marks and the watches that are due, a round at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use saltline_engine::{CatalogChange, Error};

use super::filter::Rules;
use super::round::{self, Device, Watched, Watches};
use super::service::Alerts;
use crate::base::time::{self, SECOND};
use crate::store::alerts::history::Newest;
use crate::store::alerts::{Stage, Watch, marks};

const PAUSE: Duration = Duration::from_millis(100);
const PAUSE_WITHOUT_ALERTS: Duration = Duration::from_millis(500);
const ROUND_DEVICES_MAX: usize = 1024;
/// A shared store passes every removed mark that a scan covers. So most scans reach back only a little.
const USUAL_REACH: i64 = 3 * SECOND;
const FAR_REACH: i64 = 300 * SECOND;
const FAR_SCAN_EVERY: i64 = 3 * SECOND;

#[derive(Default)]
struct Monitor {
    rules: Arc<Rules>,
    devices: HashMap<Arc<str>, Watches>,
    /// Each device, at the earliest of its watches.
    timers: BTreeSet<(i64, Arc<str>)>,
    firing: i64,
    /// When a scan that reached far back last came to the end of the marks.
    scanned: i64,
}

/// After a failure it is started again, and reads its state from the store.
pub async fn run(alerts: &Alerts) -> Result<(), Error> {
    let mut monitor = Monitor::default();
    alerts.filter.follow(None);
    monitor.load(alerts).await?;
    loop {
        let is_behind = monitor.step(alerts).await?;
        alerts.metrics.firing.set(monitor.firing);
        if !is_behind {
            let has_alerts = !monitor.rules.all.is_empty();
            tokio::time::sleep(if has_alerts { PAUSE } else { PAUSE_WITHOUT_ALERTS }).await;
        }
    }
}

fn earliest(watches: &Watches) -> Option<i64> {
    watches.values().map(|watched| watched.due).min()
}

fn firing(watches: &Watches) -> i64 {
    watches.values().filter(|watched| watched.watch.stage == Stage::Firing).count() as i64
}

impl Monitor {
    async fn load(&mut self, alerts: &Alerts) -> Result<(), Error> {
        let (now, mut devices) = (time::now(), HashMap::<Arc<str>, Watches>::default());
        for (alert, device, watch) in Watch::all(&*alerts.engine).await? {
            devices
                .entry(device.into())
                .or_default()
                .insert(alert.into(), Watched::new(watch, now));
        }
        // Those of a write that a shared store has kept only in part.
        let (mut pages, rules) = (Newest::firing(&*alerts.engine), alerts.filter.rules());
        while let Some(page) = pages.next().await? {
            let mut changes = Vec::new();
            for incident in page {
                let watches = devices.entry(incident.device.as_str().into()).or_default();
                let old = watches.get(&*incident.alert).map(|watched| watched.watch);
                if old.is_none_or(|old| old.stage != Stage::Firing) {
                    let (through, stage) = (incident.since, Stage::Firing);
                    let rule = rules.place(&incident.alert).map_or(0, |it| rules.all[it].digest);
                    let watch = Watch { rule, through, stage, ..old.unwrap_or_default() };
                    watches.insert(incident.alert.as_str().into(), Watched::new(watch, now));
                    changes.extend(incident.put());
                }
            }
            alerts.write_in_order([changes]).await?;
        }
        devices.into_iter().for_each(|(id, watches)| self.put(id, watches));
        Ok(())
    }

    fn put(&mut self, id: Arc<str>, watches: Watches) {
        if let Some(due) = earliest(&watches) {
            self.firing += firing(&watches);
            self.timers.insert((due, id.clone()));
            self.devices.insert(id, watches);
        }
    }

    fn take(&mut self, id: &Arc<str>) -> Watches {
        let watches = self.devices.remove(id).unwrap_or_default();
        self.firing -= firing(&watches);
        self.timers.remove(&(earliest(&watches).unwrap_or(0), id.clone()));
        watches
    }

    /// Returns whether more is waiting.
    async fn step(&mut self, alerts: &Alerts) -> Result<bool, Error> {
        let now = time::now();
        let is_far = !(0..FAR_SCAN_EVERY).contains(&(now - self.scanned));
        let from = match is_far {
            _ if !alerts.engine.is_shared() => 0,
            true => (self.scanned.min(now) - FAR_REACH).max(0),
            false => now - USUAL_REACH,
        };
        let (entries, has_more) = marks::page(&*alerts.engine, from).await?;
        if is_far && !has_more {
            self.scanned = now;
        }
        let (mut marked, mut oldest) = (BTreeMap::<_, Vec<_>>::new(), now);
        for entry in &entries {
            let (arrival, marks) = marks::decode(entry)?;
            oldest = oldest.min(arrival);
            for mark in marks {
                marked.entry(mark.device.clone()).or_default().push((arrival, mark));
            }
        }
        // After the marks, so that none is of a rule that is not known here.
        self.follow_rules(alerts.filter.rules(), now);
        let due =
            Vec::from_iter(self.timers.iter().take_while(|it| it.0 <= now).take(ROUND_DEVICES_MAX));
        let is_behind = has_more || due.len() == ROUND_DEVICES_MAX;
        alerts.metrics.lag.set((now - due.first().map_or(oldest, |it| it.0.min(oldest))) / SECOND);
        for (_, id) in due {
            marked.entry(id.clone()).or_default();
        }

        while !marked.is_empty() {
            let some = std::iter::from_fn(|| marked.pop_first()).take(ROUND_DEVICES_MAX);
            let device = |(id, marks)| Device { watches: self.take(&id), id, marks };
            let mut devices = Vec::from_iter(some.map(device));
            round::judge(alerts, &self.rules, &mut devices).await?;
            devices.into_iter().for_each(|device| self.put(device.id, device.watches));
            tokio::task::yield_now().await;
        }
        let removal = Vec::from_iter(entries.into_iter().map(|it| CatalogChange::remove(it.key)));
        alerts.write_in_order([removal]).await?;
        Ok(is_behind)
    }

    /// With new rules the filter has forgotten every watch.
    fn follow_rules(&mut self, rules: Arc<Rules>, now: i64) {
        if !Arc::ptr_eq(&self.rules, &rules) {
            self.rules = rules;
            for watched in self.devices.values_mut().flat_map(|watches| watches.values_mut()) {
                (watched.due, watched.changed) = (now, now);
            }
            self.timers = self.devices.keys().map(|id| (now, id.clone())).collect();
        }
    }
}
