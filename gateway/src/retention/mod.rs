//! How long points are kept. The setting lives in the store, so every gateway on it agrees.
//!
//! Hiding follows the system clock, exactly, and can be undone. Erasing follows a [`CautiousClock`].

mod cautious_clock;
mod hiding;

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::ensure;
use saltline_engine::encoding::{Malformed, Reader};
use saltline_engine::{CatalogChange, Engine, Error, Write};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::cautious_clock::CautiousClock;
use self::hiding::Hiding;
use crate::time;

const VERSION: u8 = 1;
const SETTING_KEY: &[u8] = b"retention/nanos";
const CLOCK_KEY: &[u8] = b"retention/clock";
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

impl FromStr for Keep {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("forever") {
            return Ok(Self::FOREVER);
        }
        // Other stores take 0 to mean for ever, so it must not mean "erase everything" here.
        let length = time::parse_duration(text).ok().filter(|length| length.as_secs() > 0);
        length
            .map(|length| Self(time::nanos(length)))
            .ok_or_else(|| format!("{text:?} is neither \"forever\" nor a duration such as 90d"))
    }
}

impl TryFrom<String> for Keep {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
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
    engine: Arc<dyn Engine>,
    nanos: AtomicI64,
    erased_before: AtomicI64,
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
            let mut changes = vec![put(SETTING_KEY, &wanted.0)];
            // The clock has not run while nothing was erased.
            changes.extend(
                (stored == Keep::FOREVER).then(|| put(CLOCK_KEY, &CautiousClock::new(time::now()))),
            );
            retention.engine.write(Write::to_catalog(changes)).await?;
            retention.nanos.store(wanted.0, Ordering::Relaxed);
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

    /// The engine, without the points that have expired.
    pub fn hiding_engine(self: &Arc<Self>) -> Arc<dyn Engine> {
        Arc::new(Hiding(self.clone()))
    }

    /// Follows the stored setting and erases what has expired, until it is dropped.
    pub async fn enforce(&self) {
        let (mut clock, mut last_erased) = (None, None::<Instant>);
        let started = Instant::now();
        loop {
            tokio::time::sleep(REFRESH_EVERY).await;
            // An engine that is away says so elsewhere.
            let Ok(keep) = self.refresh().await else { continue };
            if keep == Keep::FOREVER {
                clock = None;
                continue;
            }
            let every = (Duration::from_nanos(keep.0 as u64) / 20).min(ERASE_EVERY_MAX);
            if last_erased.map_or(started.elapsed() < every.min(FIRST_ERASE_AFTER_MAX), |at| {
                at.elapsed() < every
            }) {
                continue;
            }
            let running_since = last_erased.replace(Instant::now()).unwrap_or(started);
            if let Err(error) = self.erase(&mut clock, running_since.elapsed(), keep).await {
                tracing::warn!("expired points stay hidden, and are erased later: {error}");
            }
        }
    }

    async fn erase(
        &self,
        clock: &mut Option<CautiousClock>,
        elapsed: Duration,
        keep: Keep,
    ) -> Result<(), Error> {
        // Following an unset clock back would hold up erasing for two periods.
        if time::now() < saltline_sdk::Timestamp::EARLIEST_PLAUSIBLE.as_nanos() {
            return Ok(());
        }
        let clock = match clock {
            Some(clock) => clock,
            None => clock.insert(
                self.get(CLOCK_KEY).await?.unwrap_or_else(|| CautiousClock::new(time::now())),
            ),
        };
        let now = clock.advance(time::now(), time::nanos(elapsed), keep.0);
        self.engine.write(Write::to_catalog(vec![put(CLOCK_KEY, clock)])).await?;
        self.erased_before.store(now - keep.0, Ordering::Relaxed);
        self.engine.expire(now - keep.0).await
    }

    async fn refresh(&self) -> Result<Keep, Error> {
        let keep = self.get(SETTING_KEY).await?.map_or(Keep::FOREVER, Keep);
        self.nanos.store(keep.0, Ordering::Relaxed);
        Ok(keep)
    }

    async fn get<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>, Error> {
        let Some(value) = self.engine.catalog_get(key).await? else { return Ok(None) };
        let Reader(json) = Reader::versioned(&value, VERSION, "the retention")?;
        Ok(serde_json::from_slice(json).map_err(|_| Malformed)?)
    }
}

fn put(key: &[u8], value: &impl Serialize) -> CatalogChange {
    // Numbers always serialise.
    CatalogChange::put(key, [vec![VERSION], serde_json::to_vec(value).unwrap_or_default()].concat())
}
