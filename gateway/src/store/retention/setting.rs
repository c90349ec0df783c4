//! The stored retention, the guard against shortening it, and when what is past it is due to be erased.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::ensure;
use itertools::Itertools;
use parking_lot::{Mutex, RwLock};
use saltline_engine::{CatalogChange, Engine, Error};

use super::cautious_clock::CautiousClock;
use super::{Keep, Policy, RetentionRule};
use crate::base::time;
use crate::store::{Format, keys};

const DEVICES_PER_PAGE: usize = 1000;
const FORMAT: Format = Format { version: 1, name: "the retention" };
/// How soon a gateway learns of a change that another one made.
const REFRESH_EVERY: Duration = Duration::from_secs(2);
const ERASE_EVERY_MAX: Duration = Duration::from_secs(3600);
/// So that a gateway that is restarted often erases too.
const FIRST_ERASE_AFTER_MAX: Duration = Duration::from_secs(60);

pub struct Retention {
    pub(super) engine: Arc<dyn Engine>,
    policy: RwLock<Arc<Policy>>,
    /// Of the policy, in nanoseconds.
    shortest: AtomicI64,
    longest: AtomicI64,
    /// The time by which this gateway has last erased.
    erased_at: AtomicI64,
    /// The changes of a new setting, until the engine has room for them.
    unsaved: Mutex<Vec<CatalogChange>>,
}

impl Retention {
    /// Reads the stored setting, and replaces the parts that are given. Each period that is shorter for
    /// some device than the one before must be among `confirmed`.
    pub async fn open(
        engine: Arc<dyn Engine>,
        own: Option<Keep>,
        rules: Option<Vec<RetentionRule>>,
        confirmed: &[Keep],
    ) -> anyhow::Result<Arc<Self>> {
        let retention = Arc::new(Self {
            engine,
            policy: Arc::new(Policy::FOREVER).into(),
            shortest: Keep::FOREVER.0.into(),
            longest: Keep::FOREVER.0.into(),
            erased_at: AtomicI64::new(0),
            unsaved: Mutex::default(),
        });
        let stored = retention.refresh().await?;
        let wanted =
            Policy { own: own.unwrap_or(stored.own), rules: rules.unwrap_or(stored.rules.clone()) };
        if wanted == *stored {
            return Ok(retention);
        }
        let shortened = shortenings(&*retention.engine, &stored, &wanted).await?;
        let is_agreed = shortened.keys().all(|keep| confirmed.contains(keep));
        let flag = format!("--confirm-retention {}", shortened.keys().join(","));
        // Damage may have cost the stored setting, and must not keep the gateway from starting.
        if !is_agreed && *stored == Policy::FOREVER && !retention.engine.damage().is_empty() {
            tracing::error!(
                "the store was damaged and has no retention, so points are kept for ever until you start once \
                 with {flag}"
            );
            return Ok(retention);
        }
        ensure!(
            is_agreed,
            "shortening the retention {} erases older points; to go ahead, start once with {flag}",
            shortened.values().join(" and ")
        );
        let mut changes = vec![wanted.put()];
        if stored.shortest() == Keep::FOREVER {
            // The clock has not run while nothing was erased.
            changes.push(FORMAT.put_json(keys::RETENTION_CLOCK, &CautiousClock::new(time::now())));
        }
        *retention.unsaved.lock() = changes;
        let wanted = retention.adopt(wanted);
        match retention.refresh().await {
            Err(error) if !retention.engine.is_shared() => {
                tracing::warn!("the new retention is saved once the disk allows: {error}");
            }
            saved => drop(saved?),
        }
        tracing::info!(rules = wanted.rules.len(), "the retention is now {}", wanted.own);
        Ok(retention)
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.read().clone()
    }

    /// Points before this time have expired, whatever their device.
    #[inline]
    pub fn oldest_kept(&self, now: i64) -> i64 {
        Keep(self.longest.load(Ordering::Relaxed)).oldest(now)
    }

    /// No point from this time on has expired.
    #[inline]
    pub fn kept_by_all(&self, now: i64) -> i64 {
        Keep(self.shortest.load(Ordering::Relaxed)).oldest(now)
    }

    /// For each device, the time before which its points have expired.
    pub async fn oldest_of_each(&self, devices: &[&str]) -> Result<Vec<i64>, Error> {
        let (policy, now) = (self.policy(), time::now());
        let periods = policy.keep_of_each(&*self.engine, devices).await?;
        Ok(periods.into_iter().map(|keep| keep.oldest(now)).collect())
    }

    /// The time by which this gateway has last erased. It is 0 until it has.
    #[inline]
    pub fn erased_at(&self) -> i64 {
        self.erased_at.load(Ordering::Relaxed)
    }

    pub fn schedule(&self) -> Schedule<'_> {
        Schedule { retention: self, clock: None, since: Instant::now(), is_first: true }
    }

    async fn refresh(&self) -> Result<Arc<Policy>, Error> {
        let unsaved = self.unsaved.lock().clone();
        if !unsaved.is_empty() {
            self.engine.catalog_write(unsaved).await?;
            self.unsaved.lock().clear();
        }
        Ok(self.adopt(Policy::read(&*self.engine).await?))
    }

    fn adopt(&self, policy: Policy) -> Arc<Policy> {
        let policy = Arc::new(policy);
        *self.policy.write() = policy.clone();
        self.shortest.store(policy.shortest().0, Ordering::Relaxed);
        self.longest.store(policy.longest().0, Ordering::Relaxed);
        policy
    }
}

/// Each period of `new` that is shorter for some stored device than that of `old`, with its description.
async fn shortenings(
    engine: &dyn Engine,
    old: &Policy,
    new: &Policy,
) -> Result<BTreeMap<Keep, String>, Error> {
    let (mut found, mut after) = (BTreeMap::new(), None::<Arc<str>>);
    let has_rules = !(old.rules.is_empty() && new.rules.is_empty());
    while new.periods().any(|keep| keep < old.longest() && !found.contains_key(&keep)) {
        let devices = engine.devices("", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(last) = devices.last() else { break };
        after = Some(last.id.clone());
        let ids = devices.iter().map(|device| &*device.id).collect_vec();
        let (before, now) =
            (old.keep_of_each(engine, &ids).await?, new.keep_of_each(engine, &ids).await?);
        for ((id, before), now) in
            ids.iter().zip(before).zip(now).filter(|((_, old), new)| new < old)
        {
            let whose =
                if has_rules { format!("of devices such as {id:?} ") } else { String::new() };
            found.entry(now).or_insert_with(|| format!("{whose}from {before} to {now}"));
        }
    }
    Ok(found)
}

/// When to erase, and how far.
pub struct Schedule<'a> {
    retention: &'a Retention,
    clock: Option<CautiousClock>,
    /// The last erasing, or else the start.
    since: Instant,
    is_first: bool,
}

impl Schedule<'_> {
    /// Follows the stored setting until erasing is due. Returns it, with the times from that to erase by
    /// up to the latest that the clock has ever shown.
    pub async fn next(&mut self) -> (Arc<Policy>, Range<i64>) {
        loop {
            tokio::time::sleep(REFRESH_EVERY).await;
            // An engine that is away says so elsewhere.
            let Ok(policy) = self.retention.refresh().await else { continue };
            let keep = policy.shortest();
            if keep == Keep::FOREVER {
                self.clock = None;
            // Following an unset clock back would hold up erasing for two periods.
            } else if time::now() >= saltline_sdk::Timestamp::EARLIEST_PLAUSIBLE.as_nanos()
                && self.is_due(keep).await
            {
                let finite = policy.periods().filter(|period| *period != Keep::FOREVER);
                let period = finite.fold(keep, Keep::max);
                match self.advance(period).await {
                    Ok(now) => return (policy, now),
                    Err(error) => {
                        tracing::warn!("expired points stay hidden, and are erased later: {error}");
                    }
                }
            }
        }
    }

    async fn is_due(&self, keep: Keep) -> bool {
        let (engine, waited) = (&self.retention.engine, self.since.elapsed());
        let every = (Duration::from_nanos(keep.0 as u64) / 20).min(ERASE_EVERY_MAX);
        // A full disk does not wait for the usual time.
        waited >= every
            || (self.is_first && waited >= FIRST_ERASE_AFTER_MAX)
            || ((self.is_first || waited >= FIRST_ERASE_AFTER_MAX)
                && !engine.is_shared()
                && engine.ready().await.is_err())
    }

    async fn advance(&mut self, keep: Keep) -> Result<Range<i64>, Error> {
        let elapsed = std::mem::replace(&mut self.since, Instant::now()).elapsed();
        let engine = &*self.retention.engine;
        self.is_first = false;
        if self.clock.is_none() {
            self.clock = FORMAT.get_json(engine, keys::RETENTION_CLOCK).await?;
        }
        let clock = self.clock.get_or_insert_with(|| CautiousClock::new(time::now()));
        let now = clock.advance(time::now(), time::nanos(elapsed), keep.0);
        engine.catalog_write(vec![FORMAT.put_json(keys::RETENTION_CLOCK, clock)]).await?;
        self.retention.erased_at.store(now, Ordering::Relaxed);
        Ok(now..clock.highest)
    }
}
