//! Opening a client.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use saltline_log::Syncer;

use super::Client;
use super::buffer::{Settings, WAIT_MAX, WhenFull};
use super::connector::Connector;
use super::worker::Worker;
use crate::clock::{SYNCED_FILE, SystemClock};
use crate::retry::random_seed;
use crate::spool::Spool;
use crate::uplink::{Address, BatchLimits, Inbox, Login, OnCommand, Timekeeper};
use crate::{Command, Error, Recovery, RefusedPoint, check_device_id, wire};

const BATCH_BYTES_MAX: usize = 256 << 10;
const SPOOL_BYTES_MIN: u64 = 4 << 10;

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
    /// Its `client_id` is set at the open.
    login: Login,
    allow_plaintext: bool,
    /// By device.
    on_command: BTreeMap<String, OnCommand>,
    time_tolerance: Duration,
    clock_synced_file: PathBuf,
    pub(super) syncer: Syncer,
    settings: Settings,
}

impl Client {
    /// Opens a client with the default settings. It works while the gateway is down.
    ///
    /// `url` is `mqtt://HOST:PORT`, or `mqtts://` with the feature `tls`, for a gateway or for a broker that one subscribes to. With several,
    /// as in `mqtt://a:1883,b:1883`, the client moves to the next when one fails.
    pub fn open(url: impl AsRef<str>, spool_folder: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder(url).open(spool_folder)
    }

    /// Starts to configure a client for this `url`.
    pub fn builder(url: impl AsRef<str>) -> ClientBuilder {
        ClientBuilder {
            url: url.as_ref().to_owned(),
            client_id: None,
            login: Login::default(),
            allow_plaintext: false,
            on_command: BTreeMap::new(),
            time_tolerance: Duration::from_secs(1),
            clock_synced_file: SYNCED_FILE.into(),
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
}

impl ClientBuilder {
    /// The access token, which is sent as the MQTT password.
    pub fn token(self, token: impl Into<String>) -> Self {
        self.credentials("saltline", token.into().trim())
    }

    /// The user name and password for a broker.
    pub fn credentials(mut self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.login.credentials = Some((user.into(), password.into()));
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
        self.login.tls = Some(tls);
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

    /// How far the times of [`write_now`](Client::write_now) may be off: one second by default. A link whose round
    /// trips take longer than one and a half times this never tells the time.
    pub fn time_tolerance(mut self, tolerance: Duration) -> Self {
        self.time_tolerance = tolerance.min(WAIT_MAX);
        self
    }

    /// The system clock counts as right for an hour after this file was touched. The default is systemd-timesyncd's.
    pub fn clock_synced_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.clock_synced_file = path.into();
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

    /// Calls `handle` for each command that is sent to `device_id`, in order. Repeat it for more devices.
    ///
    /// The client then stays connected. A command counts as delivered once `handle` has returned, so
    /// one that a crash or a panic cuts short comes again. It runs on a thread of its own, and may take
    /// its time and call the client.
    ///
    /// ```no_run
    /// let client = saltline_sdk::Client::builder("mqtt://localhost:1883")
    ///     .on_command("freezer-1", |command| println!("{}", String::from_utf8_lossy(&command.payload)))
    ///     .open("spool")?;
    /// # Ok::<(), saltline_sdk::Error>(())
    /// ```
    pub fn on_command(
        mut self,
        device_id: impl Into<String>,
        handle: impl Fn(&Command) + Send + Sync + 'static,
    ) -> Self {
        self.on_command.insert(device_id.into(), Arc::new(handle));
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
        let (mut settings, login) = (self.settings, self.login);
        let is_id = wire::is_client_id(&client_id) && check_device_id(&client_id).is_ok();
        let is_exposed = login.credentials.is_some() && addresses.iter().any(Address::is_exposed);
        let BatchLimits { points, bytes } = settings.batch;
        let require =
            |holds: bool, rule: &str| holds.then_some(()).ok_or_else(|| Error::Config(rule.into()));
        require(is_id, "client_id must be 1 to 255 bytes without /, +, # or control characters")?;
        let is_device = |id: &String| check_device_id(id).is_ok() && wire::has_command_topic(id);
        require(
            self.on_command.keys().all(is_device),
            "on_command needs a device id without + or #",
        )?;
        require(!self.time_tolerance.is_zero(), "time_tolerance must be above zero")?;
        require((1..=wire::POINTS_MAX).contains(&points), "batch_points must be 1 to 16384")?;
        require((1..=BATCH_BYTES_MAX).contains(&bytes), "batch_bytes must be 1 to 262144")?;
        require(
            settings.spool_bytes_max >= SPOOL_BYTES_MIN,
            "spool_bytes_max must be at least 4096",
        )?;
        require(
            !is_exposed || self.allow_plaintext,
            "the token or password would cross the network unencrypted; use mqtts://, or accept that with allow_plaintext",
        )?;
        #[cfg(feature = "tls")]
        let login = if addresses.iter().any(|address| address.is_tls) {
            Login { tls: Some(login.tls.map_or_else(crate::Tls::with_system_roots, Ok)?), ..login }
        } else {
            require(login.tls.is_none(), "TLS settings need an mqtts:// address")?;
            login
        };

        // A small spool is filled and freed in small steps.
        settings.batch.bytes = (bytes as u64).min(settings.spool_bytes_max / 16) as usize;
        if !settings.send_interval.is_zero() && settings.send_interval <= settings.sync_interval {
            settings.sync_interval = std::mem::take(&mut settings.send_interval);
        }
        let (spool, recovery) = open_spool()?;
        let panics = Arc::default();
        let inbox = (!self.on_command.is_empty())
            .then(|| Inbox::start(self.on_command, Arc::clone(&panics)));
        let inbox = inbox.transpose().map_err(|_| Error::Stopped)?;
        let login = Login { client_id: client_id.clone(), inbox, ..login };
        let connector = Connector::new(addresses, login, spool.last_client.id());
        let clock = Box::new(SystemClock { synced_file: self.clock_synced_file });
        let timekeeper = Timekeeper::new(clock, self.time_tolerance, random_seed());
        let worker = Worker::new(settings, spool, connector, timekeeper);
        Client::start(worker, client_id, recovery, panics)
    }
}

impl fmt::Debug for ClientBuilder {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ClientBuilder")
            .field("client_id", &self.client_id)
            .finish_non_exhaustive()
    }
}
