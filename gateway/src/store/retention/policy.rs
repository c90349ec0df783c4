//! The retention period, and when what is past it is due to be erased.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::ensure;
use parking_lot::Mutex;
use saltline_engine::{CatalogChange, Engine, Error};
use serde::Deserialize;

use super::cautious_clock::CautiousClock;
use crate::base::time;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the retention" };
/// How soon a gateway learns of a change that another one made.
const REFRESH_EVERY: Duration = Duration::from_secs(2);
const ERASE_EVERY_MAX: Duration = Duration::from_secs(3600);
/// So that a gateway that is restarted often erases too.
const FIRST_ERASE_AFTER_MAX: Duration = Duration::from_secs(60);

/// A length of time in nanoseconds, or for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Keep(i64);

impl Keep {
    const FOREVER: Self = Self(i64::MAX);
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is neither \"forever\" nor a duration such as 90d, 6mo or 2y")]
pub struct InvalidKeep(String);

impl FromStr for Keep {
    type Err = InvalidKeep;

    fn from_str(text: &str) -> Result<Self, InvalidKeep> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::FOREVER);
        }
        // Other stores take 0 to mean for ever, so it must not mean "erase everything" here.
        let nanos = text.parse().ok().map(time::Lookback::longest);
        nanos
            .filter(|&nanos| nanos >= 1_000_000_000)
            .map(Self)
            .ok_or_else(|| InvalidKeep(text.into()))
    }
}

impl TryFrom<String> for Keep {
    type Error = InvalidKeep;

    fn try_from(text: String) -> Result<Self, InvalidKeep> {
        text.parse()
    }
}

impl fmt::Display for Keep {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0 / 1_000_000_000;
        match [(86_400, "d"), (3600, "h"), (60, "m")]
            .into_iter()
            .find(|(unit, _)| seconds % unit == 0)
        {
            _ if *self == Self::FOREVER => formatter.write_str("forever"),
            Some((unit, name)) => write!(formatter, "{}{name}", seconds / unit),
            None => write!(formatter, "{seconds}s"),
        }
    }
}

pub struct Retention {
    pub(super) engine: Arc<dyn Engine>,
    nanos: AtomicI64,
    erased_before: AtomicI64,
    /// The changes of a new setting, until the engine has room for them.
    unsaved: Mutex<Vec<CatalogChange>>,
}

impl Retention {
    /// Reads the stored setting, and replaces it with `wanted`. A shorter one must equal `confirmed`.
    pub async fn open(
        engine: Arc<dyn Engine>,
        wanted: Option<Keep>,
        confirmed: Option<Keep>,
    ) -> anyhow::Result<Arc<Self>> {
        let retention = Arc::new(Self {
            engine,
            nanos: AtomicI64::new(Keep::FOREVER.0),
            erased_before: AtomicI64::new(0),
            unsaved: Mutex::default(),
        });
        let stored = retention.refresh().await?;
        if let Some(wanted) = wanted.filter(|wanted| *wanted != stored) {
            let is_agreed = wanted > stored
                || confirmed == Some(wanted)
                || retention.engine.devices("", None, 1).await?.is_empty();
            // Damage may have cost the stored setting, and must not keep the gateway from starting.
            if !is_agreed && stored == Keep::FOREVER && !retention.engine.damage().is_empty() {
                tracing::error!(
                    "the store was damaged and has no retention, so points are kept for ever until you start once \
                     with --confirm-retention {wanted}"
                );
                return Ok(retention);
            }
            ensure!(
                is_agreed,
                "shortening the retention from {stored} to {wanted} erases older points; to go ahead, start once with \
                 --confirm-retention {wanted}"
            );
            let mut changes = vec![FORMAT.put_json(keys::RETENTION, &wanted.0)];
            if stored == Keep::FOREVER {
                // The clock has not run while nothing was erased.
                changes
                    .push(FORMAT.put_json(keys::RETENTION_CLOCK, &CautiousClock::new(time::now())));
            }
            *retention.unsaved.lock() = changes;
            retention.nanos.store(wanted.0, Ordering::Relaxed);
            match retention.refresh().await {
                Err(error) if !retention.engine.is_shared() => {
                    tracing::warn!("the new retention is saved once the disk allows: {error}");
                }
                saved => drop(saved?),
            }
            tracing::info!("the retention is now {wanted}");
        }
        Ok(retention)
    }

    pub fn keep(&self) -> Keep {
        Keep(self.nanos.load(Ordering::Relaxed))
    }

    /// Points before this time have expired.
    #[inline]
    pub fn oldest_kept(&self, now: i64) -> i64 {
        now.saturating_sub(self.keep().0).max(0)
    }

    /// How far this gateway has erased since it started.
    #[inline]
    pub fn erased_before(&self) -> i64 {
        self.erased_before.load(Ordering::Relaxed)
    }

    pub fn schedule(&self) -> Schedule<'_> {
        Schedule { retention: self, clock: None, since: Instant::now(), is_first: true }
    }

    async fn refresh(&self) -> Result<Keep, Error> {
        let unsaved = self.unsaved.lock().clone();
        if !unsaved.is_empty() {
            self.engine.catalog_write(unsaved).await?;
            self.unsaved.lock().clear();
        }
        let keep =
            FORMAT.get_json(&*self.engine, keys::RETENTION).await?.map_or(Keep::FOREVER, Keep);
        self.nanos.store(keep.0, Ordering::Relaxed);
        Ok(keep)
    }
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
    /// Follows the stored setting until erasing is due, and returns the times that are kept. They end
    /// at the latest that the clock has ever shown.
    pub async fn next(&mut self) -> Range<i64> {
        loop {
            tokio::time::sleep(REFRESH_EVERY).await;
            // An engine that is away says so elsewhere.
            let Ok(keep) = self.retention.refresh().await else { continue };
            if keep == Keep::FOREVER {
                self.clock = None;
            // Following an unset clock back would hold up erasing for two periods.
            } else if time::now() >= saltline_sdk::Timestamp::EARLIEST_PLAUSIBLE.as_nanos()
                && self.is_due(keep).await
            {
                match self.advance(keep).await {
                    Ok(kept) => return kept,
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
        let before = clock.advance(time::now(), time::nanos(elapsed), keep.0) - keep.0;
        engine.catalog_write(vec![FORMAT.put_json(keys::RETENTION_CLOCK, clock)]).await?;
        self.retention.erased_before.store(before, Ordering::Relaxed);
        Ok(before..clock.highest)
    }
}
