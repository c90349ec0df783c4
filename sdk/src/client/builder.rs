//! A client's settings.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use saltline_log::Syncer;

use super::Client;
use crate::spool::Spool;
use crate::uplink::{Address, BatchLimits, Login, OnRefusal};
use crate::{Error, Recovery, RefusedPoint, check_device_id, wire};

const BATCH_BYTES_MAX: usize = 256 << 10;
const SPOOL_BYTES_MIN: u64 = 4 << 10;
/// Stands in for any longer wait, which an `Instant` might not hold.
pub(super) const WAIT_MAX: Duration = Duration::from_secs(10 * 365 * 86_400);

/// What [`Client::write_point`] does when the spool is at its cap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenFull {
    /// Return [`Error::SpoolFull`] at once.
    #[default]
    Error,
    /// Block the calling thread until there is room, and return that error after this long.
    Wait(Duration),
    /// Accept the point and drop the oldest ones. They are counted in [`Stats::dropped`](crate::Stats::dropped).
    DropOldest,
}

/// Opens a [`Client`] with other settings than the defaults.
///
/// ```no_run
/// use saltline_sdk::{Client, WhenFull};
/// use std::time::Duration;
///
/// let client = Client::builder("mqtt://gateway-a:1883,gateway-b:1883")
///     .spool_bytes_max(32 << 20)
///     .when_full(WhenFull::DropOldest)
///     .send_interval(Duration::from_secs(60))
///     .on_refusal(|point| eprintln!("not stored: {point}"))
///     .open("spool")?;
/// # Ok::<(), saltline_sdk::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct ClientBuilder {
    url: String,
    client_id: Option<String>,
    credentials: Option<(String, String)>,
    allow_plaintext: bool,
    #[cfg(feature = "tls")]
    tls: Option<crate::Tls>,
    pub(super) syncer: Syncer,
    settings: Settings,
}

#[derive(Clone)]
pub(super) struct Settings {
    pub(super) backfill: bool,
    pub(super) batch: BatchLimits,
    pub(super) spool_bytes_max: u64,
    pub(super) when_full: WhenFull,
    pub(super) sync_interval: Duration,
    pub(super) send_interval: Duration,
    pub(super) on_refusal: Option<OnRefusal>,
}

impl ClientBuilder {
    pub(super) fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            client_id: None,
            credentials: None,
            allow_plaintext: false,
            #[cfg(feature = "tls")]
            tls: None,
            syncer: Syncer::default(),
            settings: Settings {
                backfill: false,
                batch: BatchLimits { points: wire::POINTS_MAX, bytes: 64 << 10 },
                spool_bytes_max: 256 << 20,
                when_full: WhenFull::Error,
                sync_interval: Duration::from_secs(1),
                send_interval: Duration::ZERO,
                on_refusal: None,
            },
        }
    }

    /// The access token, which is sent as the MQTT password.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.credentials("saltline", token.into().trim())
    }

    /// The user name and password for a broker.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.credentials = Some((user.into(), password.into()));
        self
    }

    /// Lets a token or password go to another machine over `mqtt://`, where others can read it.
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
        self
    }

    /// Whom to trust at `mqtts://` addresses, in place of the system's authorities, and the
    /// certificate to show. Needs the feature `tls`.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, tls: crate::Tls) -> Self {
        self.tls = Some(tls);
        self
    }

    /// The MQTT client id, and the last level of the client's topics. No two running clients may
    /// share one. The default is a new random id at each open.
    pub fn client_id(mut self, id: impl Into<String>) -> Self {
        self.client_id = Some(id.into());
        self
    }

    /// Allows times before 2000, which are otherwise taken for an unset clock.
    pub fn backfill(mut self, backfill: bool) -> Self {
        self.settings.backfill = backfill;
        self
    }

    /// The spool's cap: 256 MiB by default, and at least 4 KiB.
    pub fn spool_bytes_max(mut self, bytes: u64) -> Self {
        self.settings.spool_bytes_max = bytes;
        self
    }

    /// What happens at that cap. The default is an error.
    pub fn when_full(mut self, policy: WhenFull) -> Self {
        self.settings.when_full = policy;
        self
    }

    /// The longest that a point stays in memory before it is synced to the spool, and so what a
    /// crash can lose. The default is one second.
    pub fn sync_interval(mut self, interval: Duration) -> Self {
        self.settings.sync_interval = interval.min(WAIT_MAX);
        self
    }

    /// How often batches are sent. By default, or with zero, each is sent as soon as it is synced.
    ///
    /// A long interval saves bytes and radio time, since small batches are merged. A flush or a
    /// half-full spool sends at once. Only synced points are sent, so an interval shorter than the
    /// [`sync_interval`](Self::sync_interval) shortens that too.
    pub fn send_interval(mut self, interval: Duration) -> Self {
        self.settings.send_interval = interval.min(WAIT_MAX);
        self
    }

    /// The most points in a batch, up to the default of 16,384.
    pub fn batch_points(mut self, points: usize) -> Self {
        self.settings.batch.points = points;
        self
    }

    /// The size before compression at which a batch is full: 64 KiB by default, and 256 KiB at most.
    pub fn batch_bytes(mut self, bytes: usize) -> Self {
        self.settings.batch.bytes = bytes;
        self
    }

    /// Calls `report` for each point that the gateway rejects, or first refuses for now.
    ///
    /// It runs on the client's own thread, so it must be quick, and must not call the client.
    pub fn on_refusal(mut self, report: impl Fn(&RefusedPoint) + Send + Sync + 'static) -> Self {
        self.settings.on_refusal = Some(Arc::new(report));
        self
    }

    /// Opens the client with its spool in this folder, which is created if need be.
    pub fn open(self, spool_folder: impl AsRef<Path>) -> Result<Client, Error> {
        let (bytes_max, syncer) = (self.settings.spool_bytes_max, self.syncer.clone());
        self.start(|| Spool::open(spool_folder.as_ref(), bytes_max, syncer))
    }

    /// Opens the client with no spool folder. Points that have no receipt yet are lost when the
    /// client is dropped or the process ends.
    pub fn open_in_memory(self) -> Result<Client, Error> {
        self.start(|| Ok((Spool::in_memory(), Recovery::default())))
    }

    fn start(
        self,
        open_spool: impl FnOnce() -> Result<(Spool, Recovery), Error>,
    ) -> Result<Client, Error> {
        let addresses = Address::parse_list(&self.url)?;
        let client_id = self.client_id.unwrap_or_else(|| format!("sl{:016x}", random_seed()));
        let mut settings = self.settings;
        let require =
            |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| Error::Config(rule.into()));
        require(
            wire::is_client_id(&client_id) && check_device_id(&client_id).is_ok(),
            "client_id must be 1 to 255 bytes without /, +, # or control characters",
        )?;
        require(
            (1..=wire::POINTS_MAX).contains(&settings.batch.points),
            "batch_points must be 1 to 16384",
        )?;
        require(
            (1..=BATCH_BYTES_MAX).contains(&settings.batch.bytes),
            "batch_bytes must be 1 to 262144",
        )?;
        require(
            settings.spool_bytes_max >= SPOOL_BYTES_MIN,
            "spool_bytes_max must be at least 4096",
        )?;
        require(
            self.credentials.is_none()
                || self.allow_plaintext
                || !addresses.iter().any(Address::is_exposed),
            "the token or password would cross the network unencrypted; use mqtts://, or accept that with allow_plaintext",
        )?;
        #[cfg(feature = "tls")]
        let tls = if addresses.iter().any(|address| address.is_tls) {
            Some(self.tls.map_or_else(crate::Tls::with_system_roots, Ok)?)
        } else {
            require(self.tls.is_none(), "TLS settings need an mqtts:// address")?;
            None
        };

        // A small spool is filled and freed in small steps.
        settings.batch.bytes =
            (settings.batch.bytes as u64).min(settings.spool_bytes_max / 16) as usize;
        if !settings.send_interval.is_zero() && settings.send_interval <= settings.sync_interval {
            settings.sync_interval = std::mem::take(&mut settings.send_interval);
        }
        let (spool, recovery) = open_spool()?;
        let login = Login {
            client_id,
            credentials: self.credentials,
            #[cfg(feature = "tls")]
            tls,
        };
        Client::start(settings, addresses, login, spool, recovery)
    }
}

/// Comes from the system's entropy and not from a clock, which cloned devices may share.
pub(super) fn random_seed() -> u64 {
    RandomState::new().hash_one(())
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ClientBuilder")
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
