//! Which gateway judges and sends. On a shared store it is the one whose heartbeats have had no gap for longest.
//!
//! Two may do so for a moment. They then find the same incidents under the same ids.

use std::time::{Duration, Instant};

use saltline_engine::Error;
use tokio::time::{sleep, timeout};

use super::service::Alerts;
use crate::base::time::{self, SECOND};
use crate::store::alerts::gateways::{self, Heartbeat};

/// On a shared store. Other gateways hear of a change within this time and one read.
const BEAT_EVERY: Duration = Duration::from_millis(400);
/// Alone on its store, a gateway's heartbeat only tells the next run when the outage began.
const LONE_BEAT_EVERY: Duration = Duration::from_secs(30);
/// A leader that has not renewed its heartbeat for so long stops, well before another begins.
const LEASE: Duration = Duration::from_secs(3);
const DEAD_AFTER: i64 = 5 * SECOND;
/// Until gateways that begin together have seen each other.
const JOIN_TIME: i64 = SECOND;
const ERASED_AFTER: i64 = 60 * SECOND;

struct Part<'a> {
    alerts: &'a Alerts,
    own: Heartbeat,
    /// The digest of the leader's watched devices that the filter has.
    followed: Option<u64>,
}

/// Runs until it is dropped. Nothing is written to a store that has never had an alert.
pub async fn take_part(alerts: &Alerts) {
    let own = Heartbeat { run: fastrand::i64(0..), ..Heartbeat::default() };
    let (mut part, mut changes) =
        (Part { alerts, own, followed: None }, alerts.entries.subscribe());
    while alerts.engine.is_shared() {
        let start = Instant::now();
        let late = |_| Err(Error::Unavailable("no answer in time".into()));
        let leads = timeout(LEASE, part.beat_among_others()).await.unwrap_or_else(late);
        let leads = leads.inspect_err(|error| tracing::debug!("no heartbeat for alerts: {error}"));
        alerts.set_lease(leads.unwrap_or(false).then_some(start + LEASE));
        sleep(BEAT_EVERY).await;
    }
    loop {
        match part.beat_alone().await {
            Ok(()) if alerts.is_in_use() => sleep(LONE_BEAT_EVERY).await,
            Ok(()) => drop(changes.changed().await),
            Err(error) => {
                tracing::warn!("alerts cannot be read or kept: {error}");
                sleep(LEASE).await;
            }
        }
    }
}

impl Part<'_> {
    /// Returns the others' heartbeats.
    async fn beat(&mut self) -> Result<Vec<Heartbeat>, Error> {
        let (alerts, now) = (self.alerts, time::now());
        let mut others = Heartbeat::all(&*alerts.engine).await?;
        others.retain(|other| other.run != self.own.run);
        others.sort_by_key(|other| std::cmp::Reverse(other.time));
        alerts.filter.uptime.note(true);
        others.iter().for_each(|other| alerts.filter.uptime.learn(other));
        let joined = if (now - self.own.time).abs() < DEAD_AFTER { self.own.joined } else { now };
        let outages = alerts.filter.uptime.outages().0;
        let own = Heartbeat { time: now, joined, outages, ..self.own };
        let is_gone =
            |other: &&Heartbeat| !alerts.engine.is_shared() || now - other.time > ERASED_AFTER;
        let changes = Vec::from_iter(
            others.iter().filter(is_gone).map(Heartbeat::removal).chain([own.put()]),
        );
        alerts.engine.catalog_write(changes).await?;
        self.own = own;
        Ok(others)
    }

    async fn beat_alone(&mut self) -> Result<(), Error> {
        self.alerts.refresh().await?;
        if self.alerts.is_in_use() {
            let beaten = self.beat().await;
            self.alerts.set_lease(Some(Instant::now()));
            beaten?;
        }
        Ok(())
    }

    /// Returns whether it leads.
    async fn beat_among_others(&mut self) -> Result<bool, Error> {
        let (alerts, catalog) = (self.alerts, &*self.alerts.engine);
        alerts.refresh().await?;
        if !alerts.is_in_use() {
            return Ok(false);
        }
        if alerts.is_leading() {
            self.own.watched =
                gateways::put_watched(catalog, alerts.filter.watched(), self.own.watched).await?;
        }
        let others = self.beat().await?;
        let rank = |one: &Heartbeat| (one.joined, one.run);
        let alive = others.iter().filter(|other| self.own.time - other.time < DEAD_AFTER);
        let first = alive.min_by_key(|other| rank(other)).filter(|it| rank(it) < rank(&self.own));
        let Some(&Heartbeat { watched, .. }) = first else {
            self.followed = None;
            return Ok(self.own.time - self.own.joined >= JOIN_TIME);
        };
        self.own.watched = 0;
        if self.followed != Some(watched) {
            alerts.filter.follow(Some(gateways::watched(catalog).await?));
            self.followed = Some(watched);
        }
        Ok(false)
    }
}
