//! The alerts of a store: saving, muting and deleting them, and what their tasks share.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;
use saltline_engine::{CatalogChange, Engine, Error};
use tokio::sync::watch;
use tokio::time::sleep;

use super::filter::{Filter, Rules};
use super::rule::{Configured, InvalidAlert, Rule};
use crate::base::limits::{ALERTS_MAX, INCIDENTS_MAX};
use crate::base::metrics::AlertMetrics;
use crate::base::time::{self, SECOND};
use crate::query::Queries;
use crate::store::alerts::Incident;
use crate::store::alerts::definition::{self, Definition, Entry, Saved};
use crate::store::alerts::history::{self, Newest};
use crate::store::alerts::notices::{Channel, Queue};
use crate::store::keys::AlertPart;
use crate::store::retention::Retention;

/// Within this time the other gateways of a shared store have read a change.
const SPREADING_TIME: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(600);
/// How long a deleted alert's last notices are tried.
const DELETED_KEPT_FOR: i64 = 600 * SECOND;

pub struct Options {
    pub configured: Vec<Configured>,
    /// Whether MQTT clients can connect to this gateway, or to another on its store.
    pub can_publish: bool,
    pub filter: Arc<Filter>,
    pub retention: Arc<Retention>,
    pub metrics: AlertMetrics,
}

#[derive(Debug, thiserror::Error)]
pub enum AlertError {
    #[error(transparent)]
    Invalid(#[from] InvalidAlert),
    #[error("there is no alert {0:?}")]
    Unknown(String),
    #[error("the alert {0:?} is set in the configuration file; change it there")]
    Configured(String),
    #[error("there are {ALERTS_MAX} alerts already")]
    TooMany,
    #[error(transparent)]
    Engine(#[from] Error),
}

pub struct Alerts {
    pub engine: Arc<dyn Engine>,
    pub queries: Arc<Queries>,
    pub metrics: AlertMetrics,
    /// By name, as of the last change that an admin has made.
    pub entries: watch::Sender<Arc<BTreeMap<String, Entry>>>,
    /// For each alert, a number that grows when notices may have been queued.
    pub queued: watch::Sender<HashMap<String, u64>>,
    pub(super) filter: Arc<Filter>,
    configured: Mutex<Vec<Configured>>,
    can_publish: bool,
    retention: Arc<Retention>,
    /// The one of `entries`. `None` while the store has never had an alert.
    revision: Mutex<Option<u64>>,
    /// Held to change or to read the definitions.
    changing: tokio::sync::Mutex<()>,
    /// While this gateway judges and sends: on a shared store, until when it may.
    lease: watch::Sender<Option<Instant>>,
}

impl Alerts {
    /// Stores those of the configuration, and gives the filter its rules.
    pub async fn open(
        engine: Arc<dyn Engine>,
        queries: Arc<Queries>,
        Options { configured, can_publish, filter, retention, metrics }: Options,
    ) -> Result<Self, AlertError> {
        let alerts = Self {
            engine,
            queries,
            metrics,
            filter,
            configured: Mutex::default(),
            can_publish,
            retention,
            entries: watch::Sender::default(),
            queued: watch::Sender::default(),
            revision: Mutex::default(),
            changing: tokio::sync::Mutex::default(),
            lease: watch::Sender::default(),
        };
        let has_none = configured.is_empty();
        match alerts.configure(configured).await {
            // Points must still be taken. The definitions are read again and again, with a warning.
            Err(AlertError::Engine(_)) if has_none => Ok(alerts),
            outcome => outcome.map(|()| alerts),
        }
    }

    /// Puts these in place of the configuration's alerts, or on an error changes none.
    pub async fn configure(&self, configured: Vec<Configured>) -> Result<(), AlertError> {
        let names = Vec::from_iter(configured.iter().map(|it| &it.0.name));
        if let Some(name) = names.iter().duplicates().next() {
            return Err(InvalidAlert::new("name", format!("two alerts are called {name:?}")).into());
        }
        let firing = self.firing(&names).await?;
        self.change(|entries| self.configuration_changes(&configured, entries, &firing)).await?;
        *self.configured.lock() = configured;
        Ok(())
    }

    fn configuration_changes(
        &self,
        configured: &[Configured],
        entries: &BTreeMap<String, Entry>,
        firing: &[Incident],
    ) -> Result<Vec<CatalogChange>, AlertError> {
        if configured.len() > ALERTS_MAX {
            return Err(AlertError::TooMany);
        }
        let mut changes = Vec::new();
        for Configured(definition) in configured {
            changes.extend(self.saving(definition.clone(), true, entries, firing)?);
        }
        // Another gateway's file may still have it.
        if !self.engine.is_shared() {
            for (name, entry) in
                entries.iter().filter(|(name, _)| configured.iter().all(|it| it.0.name != **name))
            {
                if entry.saved.as_ref().is_some_and(|saved| saved.configured) {
                    changes.extend(removal(entries, name)?);
                }
            }
        }
        Ok(changes)
    }

    fn saving(
        &self,
        definition: Definition,
        configured: bool,
        entries: &BTreeMap<String, Entry>,
        firing: &[Incident],
    ) -> Result<Vec<CatalogChange>, AlertError> {
        let digest = Rule::new(&definition, 0)?.digest;
        if definition.topic.is_some() && !self.can_publish {
            let cause =
                "this gateway subscribes to a broker, and takes no MQTT clients without --mqtt";
            return Err(InvalidAlert::new("topic", cause).into());
        }
        let old = entries.get(&definition.name).and_then(|entry| entry.saved.as_ref());
        if old.is_none() && entries.values().filter(|it| it.saved.is_some()).count() >= ALERTS_MAX {
            return Err(AlertError::TooMany);
        }
        let is_same =
            |old: &&Saved| Rule::new(&old.definition, 0).is_ok_and(|it| it.digest == digest);
        let time = old.filter(is_same).map_or_else(time::now, |old| old.time);
        let saved = Saved { definition, configured, time };
        let mut changes = if old == Some(&saved) { Vec::new() } else { saved.put() };
        // A new address hears of what fires already.
        for channel in Channel::ALL {
            let (name, address) = (&saved.definition.name, saved.definition.address(channel));
            if address.is_some()
                && old.is_some_and(|old| old.definition.address(channel) != address)
            {
                let queue = Queue { alert: name.clone(), channel };
                changes
                    .extend(firing.iter().filter(|it| it.alert == *name).map(|it| queue.put(it)));
            }
        }
        Ok(changes)
    }

    pub fn is_configured(&self, name: &str) -> bool {
        self.configured.lock().iter().any(|Configured(definition)| definition.name == name)
    }

    fn require_unconfigured(&self, name: &str) -> Result<(), AlertError> {
        if self.is_configured(name) { Err(AlertError::Configured(name.into())) } else { Ok(()) }
    }

    /// Every write that follows is judged by it.
    pub async fn save(&self, definition: Definition) -> Result<(), AlertError> {
        self.require_unconfigured(&definition.name)?;
        let firing = self.firing(&[&definition.name]).await?;
        self.change_everywhere(|entries| self.saving(definition, false, entries, &firing)).await
    }

    async fn firing(&self, alerts: &[&String]) -> Result<Vec<Incident>, Error> {
        let (mut pages, mut found) = (Newest::firing(&*self.engine), Vec::new());
        while !alerts.is_empty()
            && let Some(page) = pages.next().await?
        {
            found.extend(page.into_iter().filter(|incident| alerts.contains(&&incident.alert)));
        }
        Ok(found)
    }

    pub async fn delete(&self, name: &str) -> Result<(), AlertError> {
        self.require_unconfigured(name)?;
        self.change_everywhere(|entries| removal(entries, name)).await
    }

    /// Without a time, it ends the mute.
    pub async fn mute(&self, name: &str, until: Option<i64>) -> Result<(), AlertError> {
        let change = definition::change(name, AlertPart::Mute, until.as_ref());
        self.change_everywhere(|entries| saved(entries, name).map(|_| vec![change])).await
    }

    async fn change_everywhere(
        &self,
        changes: impl FnOnce(&BTreeMap<String, Entry>) -> Result<Vec<CatalogChange>, AlertError>,
    ) -> Result<(), AlertError> {
        self.change(changes).await?;
        sleep(self.spreading_time()).await;
        Ok(())
    }

    async fn change(
        &self,
        changes: impl FnOnce(&BTreeMap<String, Entry>) -> Result<Vec<CatalogChange>, AlertError>,
    ) -> Result<(), AlertError> {
        let _only_one = self.changing.lock().await;
        self.read_if_changed().await?;
        let entries = self.entries.borrow().clone();
        let changes = changes(&entries)?;
        if !changes.is_empty() {
            definition::write(&*self.engine, changes).await?;
            self.read_if_changed().await?;
        }
        Ok(())
    }

    /// Follows the changes that other gateways have made.
    pub(super) async fn refresh(&self) -> Result<(), Error> {
        match self.changing.try_lock() {
            Ok(_only_one) => self.read_if_changed().await,
            // Whoever has it reads them too.
            Err(_) => Ok(()),
        }
    }

    async fn read_if_changed(&self) -> Result<(), Error> {
        let revision = definition::revision(&*self.engine).await?;
        if revision != *self.revision.lock() {
            let entries = definition::all(&*self.engine).await?;
            let rule = |Saved { definition, time, .. }: &Saved| {
                let name = &definition.name;
                let refusal = |error| Error::Refused(format!("the stored alert {name:?}: {error}"));
                Rule::new(definition, *time).map_err(refusal)
            };
            let saved = entries.values().filter_map(|entry| entry.saved.as_ref());
            let rules = Rules::new(saved.map(rule).collect::<Result<_, _>>()?);
            // Under its lock, so that whoever sees the one sees the other.
            self.entries.send_modify(|old| {
                *old = entries.into();
                self.filter.set_rules(rules);
                *self.revision.lock() = revision;
            });
        }
        Ok(())
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.revision.lock().is_some()
    }

    pub(super) fn spreading_time(&self) -> Duration {
        if self.engine.is_shared() { SPREADING_TIME } else { Duration::ZERO }
    }

    pub(super) fn set_lease(&self, until: Option<Instant>) {
        self.lease.send_replace(until);
    }

    /// To be asked just before a write or a request, since the process may have been paused.
    pub fn is_leading(&self) -> bool {
        self.lease.borrow().is_some_and(|until| !self.engine.is_shared() || Instant::now() < until)
    }

    /// Runs `task` whenever this gateway leads, and again after it fails. `done` completes "alerts cannot be".
    pub async fn while_leading<F: Future<Output = Result<(), Error>>>(
        &self,
        done: &str,
        task: impl Fn() -> F,
    ) {
        let (mut lease, mut warned) = (self.lease.subscribe(), None::<Instant>);
        while lease.wait_for(Option::is_some).await.is_ok() {
            let lost = async { drop(lease.wait_for(Option::is_none).await) };
            tokio::select! {
                () = lost => {
                    self.metrics.firing.set(0);
                    self.metrics.lag.set(0);
                }
                outcome = task() => {
                    if let Err(error) = outcome && warned.is_none_or(|at| at.elapsed().as_secs() >= 60) {
                        tracing::warn!("alerts cannot be {done} at present: {error}");
                        warned = Some(Instant::now());
                    }
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// As the leader. No step is stored without all those before it.
    pub async fn write_in_order<const STEPS: usize>(
        &self,
        steps: [Vec<CatalogChange>; STEPS],
    ) -> Result<(), Error> {
        let steps = match self.engine.is_shared() {
            true => Vec::from(steps),
            false => vec![steps.into_iter().flatten().collect()],
        };
        for changes in steps {
            if !self.is_leading() {
                return Err(Error::Unavailable("this gateway's heartbeat is overdue".into()));
            } else if !changes.is_empty() {
                self.engine.catalog_write(changes).await?;
            }
        }
        Ok(())
    }

    /// Erases old incidents, and what is left of deleted alerts.
    pub(super) async fn tidy(&self) -> Result<(), Error> {
        loop {
            let now = time::now();
            let oldest = self.retention.policy().longest().oldest(self.retention.erased_at());
            self.metrics.dropped.inc_by(history::trim(&*self.engine, INCIDENTS_MAX, oldest).await?);
            let left = |entries: &BTreeMap<String, Entry>| {
                let deleted = entries.values().filter_map(|entry| entry.deleted.as_ref());
                let old = deleted.filter(|deleted| now - deleted.time >= DELETED_KEPT_FOR);
                let name = old.map(|deleted| &deleted.definition.name);
                Ok(name
                    .map(|name| definition::change(name, AlertPart::Deleted, None::<&()>))
                    .collect())
            };
            if let Err(AlertError::Engine(error)) = self.change(left).await {
                return Err(error);
            }
            sleep(TIDY_EVERY).await;
        }
    }
}

fn saved<'a>(entries: &'a BTreeMap<String, Entry>, name: &str) -> Result<&'a Saved, AlertError> {
    let saved = entries.get(name).and_then(|entry| entry.saved.as_ref());
    saved.ok_or_else(|| AlertError::Unknown(name.into()))
}

fn removal(
    entries: &BTreeMap<String, Entry>,
    name: &str,
) -> Result<Vec<CatalogChange>, AlertError> {
    let now = time::now();
    Ok(saved(entries, name)?.removal(now, entries.get(name).is_some_and(|it| it.is_muted(now))))
}
