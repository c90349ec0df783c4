//! The writing side of the SDK.

#[cfg(test)]
mod broker_test;
mod builder;
mod dialer;
mod intake;
mod point;
#[cfg(test)]
mod tests;
mod waiter;
mod worker;

use std::fmt;
use std::path::Path;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::spool::Spool;
use crate::uplink::{Address, Courier, Login};
use crate::{Error, Recovery, Stats, Timestamp};
pub use builder::{ClientBuilder, WhenFull};
use builder::{Settings, WAIT_MAX, random_seed};
use dialer::Dialer;
use intake::Intake;
pub use point::Metric;
use point::Staged;
use waiter::{Goal, Request};
use worker::Worker;

/// Writes points to a gateway, through a spool that holds them until they are stored.
///
/// One client serves any number of devices and threads, and its clones share everything. It runs its
/// own threads, so it works under any async runtime or none. Dropping the last clone syncs pending
/// points to the spool, and the next client to open that folder sends them.
///
/// ```no_run
/// use saltline_sdk::{Client, metrics};
/// use std::time::{Duration, SystemTime};
///
/// let client = Client::open("mqtt://localhost:1883", "spool")?;
/// client.write_point("boiler-1", SystemTime::now(), metrics! { "temp" => 71.5, "lit" => true })?;
/// client.flush_blocking(Duration::from_secs(5))?;
/// # Ok::<(), saltline_sdk::Error>(())
/// ```
#[derive(Clone)]
pub struct Client(Arc<Running>);

struct Running {
    intake: Arc<Intake>,
    worker: Option<JoinHandle<()>>,
    id: String,
    recovery: Recovery,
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
        ClientBuilder::new(url.as_ref())
    }

    /// Queues a point. It never waits for the network, unless [`WhenFull::Wait`] asks for that.
    ///
    /// `metrics` are pairs of a name and a value; [`metrics!`](crate::metrics) lists mixed types. NaN,
    /// the infinities and `None` are no reading, and are left out. Writing the same device, time and
    /// metric again replaces the value.
    ///
    /// # Errors
    ///
    /// [`Error::InvalidPoint`], [`Error::SpoolFull`] or [`Error::Disk`]. The point is then not queued.
    pub fn write_point(
        &self,
        device_id: impl AsRef<str>,
        time: impl Into<Timestamp>,
        metrics: impl IntoIterator<Item: Metric>,
    ) -> Result<(), Error> {
        let (intake, device, time) = (&self.0.intake, device_id.as_ref(), time.into());
        point::check_identity(device, time, intake.settings.backfill)?;
        Staged::with(|point| {
            point.fill(metrics)?;
            if point.values.is_empty() { Ok(()) } else { intake.write(device, time, point) }
        })
    }

    /// Sends everything now, and returns `Ok` only once the gateway has stored all that was written
    /// before the call. Dropping the future cancels nothing but the wait.
    ///
    /// # Errors
    ///
    /// [`Error::Timeout`], [`Error::Refused`] and [`Error::Disk`] mean that the client still has the
    /// points and keeps trying. [`Error::Rejected`] and [`Error::Lost`] are final, and later flushes
    /// do not repeat them.
    pub async fn flush(&self, timeout: Duration) -> Result<(), Error> {
        self.ask(stored_within(timeout)).await
    }

    /// [`flush`](Self::flush), for programs that are not async.
    pub fn flush_blocking(&self, timeout: Duration) -> Result<(), Error> {
        self.ask_blocking(stored_within(timeout))
    }

    /// Returns once all that was written before the call would survive a power cut. It does not wait
    /// for the gateway. Without a spool folder it makes nothing durable.
    pub async fn sync(&self) -> Result<(), Error> {
        self.ask(Goal::Synced).await
    }

    /// [`sync`](Self::sync), for programs that are not async.
    pub fn sync_blocking(&self) -> Result<(), Error> {
        self.ask_blocking(Goal::Synced)
    }

    /// The counters, as they are now.
    pub fn stats(&self) -> Stats {
        self.0.intake.stats()
    }

    /// What the spool held when the client was opened, and what damage had cost.
    pub fn recovery(&self) -> &Recovery {
        &self.0.recovery
    }

    /// The MQTT client id, which is the last level of the client's topics.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    fn start(
        settings: Settings,
        addresses: Vec<Address>,
        login: Login,
        spool: Spool,
        recovery: Recovery,
    ) -> Result<Self, Error> {
        let mut courier = Courier::new(Instant::now(), spool, settings.batch, random_seed());
        courier.ledger.on_refusal = settings.on_refusal.clone();
        let intake = Arc::new(Intake::new(settings, courier.spool.end(), courier.stats()));
        let id = login.client_id.clone();
        let worker = Worker::new(Arc::clone(&intake), courier, Dialer::new(addresses, login));
        let thread = thread::Builder::new().name("saltline-spool".into()).spawn(|| worker.run());
        let worker = Some(thread.map_err(|_| Error::Stopped)?);
        Ok(Self(Arc::new(Running { intake, worker, id, recovery })))
    }

    async fn ask(&self, goal: Goal) -> Result<(), Error> {
        let (sender, answer) = tokio::sync::oneshot::channel();
        self.0
            .intake
            .request(Request { goal, reply: Box::new(|outcome| drop(sender.send(outcome))) });
        answer.await.unwrap_or(Err(Error::Stopped))
    }

    fn ask_blocking(&self, goal: Goal) -> Result<(), Error> {
        // Tokio's blocking receive panics inside a runtime, and this one does not.
        let (sender, answer) = mpsc::sync_channel(1);
        self.0
            .intake
            .request(Request { goal, reply: Box::new(move |outcome| drop(sender.send(outcome))) });
        answer.recv().unwrap_or(Err(Error::Stopped))
    }
}

fn stored_within(timeout: Duration) -> Goal {
    Goal::StoredBy(Instant::now() + timeout.min(WAIT_MAX))
}

impl Drop for Running {
    fn drop(&mut self) {
        self.intake.close();
        let _ = self.worker.take().map(JoinHandle::join);
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Client")
            .field("id", &self.0.id)
            .field("stats", &self.stats())
            .finish()
    }
}
