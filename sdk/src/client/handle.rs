//! What a program holds of a client.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::buffer::{WAIT_MAX, WriteBuffer};
use super::point::{self, Metric, Staged};
use super::waiter::Goal;
use super::worker::Worker;
use crate::uplink::Sender;
use crate::{Error, Recovery, Stats, Timestamp, UnsentPoint};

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
    buffer: Arc<WriteBuffer>,
    worker: Mutex<Option<JoinHandle<()>>>,
    id: String,
    recovery: Recovery,
    command_panics: Arc<AtomicU64>,
}

impl Client {
    /// Queues a point. It never waits for the network, unless [`WhenFull::Wait`](crate::WhenFull::Wait) asks for that.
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
        self.write(device_id.as_ref(), Some(time.into()), metrics)
    }

    /// Queues a point for this moment, and gives it the right time even if the system clock is wrong.
    ///
    /// The point is stamped with the time since the boot. It gets its real time, and is sent, once that is known from
    /// the gateway or from a synchronised system clock. If the boot ends before, the gateway keeps it as a reject.
    ///
    /// # Errors
    ///
    /// As for [`write_point`](Self::write_point).
    pub fn write_now(
        &self,
        device_id: impl AsRef<str>,
        metrics: impl IntoIterator<Item: Metric>,
    ) -> Result<(), Error> {
        self.write(device_id.as_ref(), None, metrics)
    }

    /// Whether a write now would wait, for the disk or for room in the spool.
    pub fn would_wait(&self) -> bool {
        self.0.buffer.would_wait()
    }

    /// Sends everything now, and returns `Ok` only once the gateway has stored all that was written
    /// since the last flush. Dropping the future cancels nothing but the wait.
    ///
    /// # Errors
    ///
    /// After [`Error::Timeout`] and [`Error::Disk`] the client still has the points, and the next flush
    /// covers them too. [`Error::Refused`], [`Error::Rejected`] and [`Error::Lost`] are reported once.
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

    /// Up to `limit` of the points that the gateway refuses for now. It reads them from the spool, and so blocks.
    pub fn refused_points(&self, limit: usize) -> Result<Vec<UnsentPoint>, Error> {
        self.with_sender(move |sender| sender.spool.refused.list(limit))
    }

    /// Gives up on the refused points for which `is_chosen` holds, and returns how many. It blocks for the disk.
    ///
    /// `is_chosen` runs on the client's own thread, and must not call the client.
    pub fn discard_refused(
        &self,
        mut is_chosen: impl FnMut(&UnsentPoint) -> bool + Send + 'static,
    ) -> Result<u64, Error> {
        // A panic in the program's code must not stop the sending of its data.
        let is_chosen =
            move |point: &_| catch_unwind(AssertUnwindSafe(|| is_chosen(point))).unwrap_or(false);
        self.with_sender(|sender| sender.discard_refused(is_chosen))
    }

    /// Does now what dropping the last clone does. Calls to the others then fail with [`Error::Stopped`].
    pub fn close(self) {
        self.0.stop();
    }

    /// The counters, as they are now.
    pub fn stats(&self) -> Stats {
        let command_panics = self.0.command_panics.load(Ordering::Relaxed);
        Stats { command_panics, ..self.0.buffer.stats() }
    }

    /// What the spool held when the client was opened, and what damage had cost.
    pub fn recovery(&self) -> &Recovery {
        &self.0.recovery
    }

    /// The MQTT client id, which is the last level of the client's topics.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    pub(super) fn start(
        worker: Worker,
        id: String,
        recovery: Recovery,
        command_panics: Arc<AtomicU64>,
    ) -> Result<Self, Error> {
        let buffer = Arc::clone(&worker.buffer);
        let thread = thread::Builder::new().name("saltline-spool".into()).spawn(|| worker.run());
        let worker = Mutex::new(Some(thread.map_err(|_| Error::Stopped)?));
        Ok(Self(Arc::new(Running { buffer, worker, id, recovery, command_panics })))
    }

    #[inline]
    fn write(
        &self,
        device: &str,
        time: Option<Timestamp>,
        metrics: impl IntoIterator<Item: Metric>,
    ) -> Result<(), Error> {
        let buffer = &self.0.buffer;
        point::check_identity(device, time, buffer.settings.backfill)?;
        Staged::with(|point| {
            point.fill(metrics)?;
            if point.values.is_empty() { Ok(()) } else { buffer.write(device, time, point) }
        })
    }

    fn with_sender<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Sender) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = mpsc::sync_channel(1);
        self.0.buffer.add_task(Box::new(|sender| {
            let outcome = work(sender);
            Box::new(move || drop(reply.send(outcome)))
        }));
        answer.recv().unwrap_or(Err(Error::Stopped))
    }

    async fn ask(&self, goal: Goal) -> Result<(), Error> {
        let (sender, answer) = tokio::sync::oneshot::channel();
        self.0.buffer.request(goal, Box::new(|outcome| sender.send(outcome).is_ok()));
        answer.await.unwrap_or(Err(Error::Stopped))
    }

    fn ask_blocking(&self, goal: Goal) -> Result<(), Error> {
        // Tokio's blocking receive panics inside a runtime, and this one does not.
        let (sender, answer) = mpsc::sync_channel(1);
        self.0.buffer.request(goal, Box::new(move |outcome| sender.send(outcome).is_ok()));
        answer.recv().unwrap_or(Err(Error::Stopped))
    }
}

fn stored_within(timeout: Duration) -> Goal {
    Goal::StoredBy(Instant::now() + timeout.min(WAIT_MAX))
}

impl Running {
    fn stop(&self) {
        self.buffer.close();
        let _ = self.worker.lock().take().map(JoinHandle::join);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop();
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
