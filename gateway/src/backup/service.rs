//! Keeping a target current, and beginning a new run whenever one breaks off.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use object_store::PutMode;
use parking_lot::Mutex;
use saltline_engine::{Engine, Feed};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::changes::Changes;
use super::expiry::expire;
use super::generation::{Generation, Present};
use super::runs::{BEAT_EVERY, Foreign, Run, Silence, Writer};
use super::target::{Name, Target};
use super::{Location, mount};
use crate::base::metrics::BackupMetrics;
use crate::base::time;
use crate::store::retention::Keep;

/// How long a start waits to hear that the target is another store's.
const START_WAIT_MAX: Duration = Duration::from_secs(2);
const STOP_WAIT_MAX: Duration = Duration::from_secs(10);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Each attempt at a generation costs a checkpoint.
const GENERATION_RETRY_MAX: Duration = Duration::from_secs(60);
const GENERATION_EVERY_MAX: Duration = Duration::from_secs(86_400);
/// A restore replays about this much at most, or as much as the store's size.
const REPLAYED_BYTES: u64 = 256 << 20;
const WARN_EVERY: Duration = Duration::from_secs(60);

pub struct Options {
    pub location: Location,
    pub keep: Keep,
    pub folder: PathBuf,
    pub metrics: BackupMetrics,
}

pub struct ContinuousBackup {
    task: JoinHandle<()>,
    stop: CancellationToken,
}

struct Service {
    engine: Arc<dyn Engine>,
    feed: Arc<Feed>,
    options: Options,
    /// A restore would give everything up to this time. At first that is not known, and it is the start.
    complete_until: AtomicI64,
    warned: Mutex<Option<Instant>>,
    stop: CancellationToken,
}

/// What the tasks of one run share.
struct Session {
    target: Target,
    run: Run,
    store: String,
    changes: Changes,
    /// Whether it has a generation, without which its changes are of no use.
    is_restorable: AtomicBool,
}

impl ContinuousBackup {
    /// It fails only for a fault in the settings. A target that is away is tried again and again.
    pub async fn start(engine: Arc<dyn Engine>, options: Options) -> anyhow::Result<Self> {
        let feed = engine
            .feed()
            .context("backup_to is for the embedded engine; HBase has its own snapshots")?;
        let (location, stop) = (options.location.clone(), CancellationToken::new());
        let refusal = || format!("cannot back up to {location}");
        if matches!(location, Location::S3 { .. }) {
            Target::open(&location, true, options.metrics.clone()).await.with_context(refusal)?;
        }
        let complete_until = feed.now().into();
        let service = Arc::new(Service {
            engine,
            feed,
            options,
            complete_until,
            warned: None.into(),
            stop: stop.clone(),
        });
        let (tell, first) = tokio::sync::oneshot::channel();
        let task = tokio::spawn(async move {
            let show_lag = async {
                loop {
                    let lag = time::now() - service.complete_until.load(Ordering::Relaxed);
                    service.options.metrics.lag.set(lag.max(0) as f64 / time::SECOND as f64);
                    sleep(LOOK_EVERY).await;
                }
            };
            tokio::select! { () = service.run(tell) => {}, () = show_lag => {} }
        });
        if let Ok(Ok(true)) = timeout(START_WAIT_MAX, first).await {
            task.abort();
            return Err(Foreign).with_context(refusal);
        }
        Ok(Self { task, stop })
    }

    /// Sends what is left, unless that takes long.
    pub async fn stop(mut self) {
        self.stop.cancel();
        if timeout(STOP_WAIT_MAX, &mut self.task).await.is_err() {
            self.task.abort();
            tracing::warn!("the backup lacks the last changes until the next start");
        }
    }
}

impl Service {
    /// `first` hears whether the first attempt found another store's backup.
    async fn run(&self, first: tokio::sync::oneshot::Sender<bool>) {
        let (mut first, mut silence) = (Some(first), Silence::default());
        while !self.stop.is_cancelled() {
            let session = self.begin(&mut silence).await;
            let is_foreign = session.as_ref().is_err_and(|error| error.is::<Foreign>());
            if first.take().is_some_and(|first| first.send(is_foreign).is_ok()) && is_foreign {
                return;
            }
            let outcome = match session {
                Ok(session) => self.follow(&session).await,
                Err(error) => Err(error),
            };
            self.feed.restart(false);
            let Err(error) = outcome else { return };
            self.warn(&error);
            self.stop.run_until_cancelled(sleep(RETRY_AFTER)).await;
        }
        tracing::warn!("the backup lacks the last changes until the next start");
    }

    async fn begin(&self, silence: &mut Silence) -> anyhow::Result<Session> {
        let Options { location, metrics, folder, .. } = &self.options;
        if let Location::Folder(backup) = location.clone() {
            let folder = folder.clone();
            tokio::task::spawn_blocking(move || mount::check(&backup, &folder)).await??;
        }
        let (target, folder) =
            (Target::open(location, true, metrics.clone()).await?, folder.clone());
        let writer = tokio::task::spawn_blocking(move || Writer::of(&folder)).await??;
        let (store, run) = (writer.store.clone(), Run::begin(&target, writer, silence).await?);
        Ok(Session { target, run, store, changes: Changes::default(), is_restorable: false.into() })
    }

    /// Until the run breaks off, or has sent all after a stop.
    async fn follow(
        &self,
        session @ Session { target, run, changes, is_restorable, .. }: &Session,
    ) -> anyhow::Result<()> {
        self.feed.restart(true);
        let note_progress = async {
            let mut stopped_at = None;
            loop {
                let until = if is_restorable.load(Ordering::Relaxed) {
                    *changes.sent_until.borrow()
                } else {
                    0
                };
                self.complete_until.fetch_max(until, Ordering::Relaxed);
                if self.stop.is_cancelled() {
                    if until >= *stopped_at.get_or_insert_with(|| self.feed.now()) {
                        return;
                    }
                    changes.hurry.notify_one();
                }
                sleep(LOOK_EVERY / 5).await;
            }
        };
        let beat = async {
            loop {
                sleep(BEAT_EVERY).await;
                match run.is_current(target).await {
                    Ok(false) => bail!("another gateway has taken it over, or it has been emptied"),
                    Ok(true) => {
                        run.report(target, true).await.unwrap_or_else(|error| self.warn(&error))
                    }
                    Err(error) => self.warn(&error),
                }
            }
        };
        tokio::select! {
            () = note_progress => run.report(target, false).await,
            broken = beat => broken,
            broken = changes.gather(&self.feed) => broken.map(drop),
            never = changes.send(target, run.number, |error| self.warn(&error)) => match never {},
            never = self.make_generations(session) => match never {},
        }
    }

    async fn make_generations(&self, session: &Session) -> Infallible {
        let keep = self.options.keep;
        let (every, mut pause) =
            (Duration::from_nanos(keep.0 as u64 / 4).min(GENERATION_EVERY_MAX), RETRY_AFTER);
        let sent = || session.changes.sent_bytes.load(Ordering::Relaxed);
        loop {
            let (began, sent_before) = (Instant::now(), sent());
            let size = match self.make_generation(session).await {
                Ok(size) => size,
                Err(error) => {
                    self.warn(&error);
                    sleep(pause).await;
                    pause = (2 * pause).min(GENERATION_RETRY_MAX);
                    continue;
                }
            };
            pause = RETRY_AFTER;
            if let Err(error) =
                expire(&session.target, &session.run, keep.oldest(time::now())).await
            {
                tracing::warn!("old generations of the backup are removed later: {error:#}");
            }
            sleep(RETRY_AFTER).await;
            while began.elapsed() < every && sent() - sent_before < size.max(REPLAYED_BYTES) {
                sleep(RETRY_AFTER).await;
            }
        }
    }

    /// Returns its size.
    async fn make_generation(
        &self,
        Session { target, run, store, changes, is_restorable }: &Session,
    ) -> anyhow::Result<u64> {
        let (present, first_changes) =
            (Present::find(target).await?, changes.number.load(Ordering::Relaxed));
        let backup = self.engine.backup().await?;
        let (time, last_log) = (self.feed.now(), backup.last_log());
        let files = present.add(target, backup.into(), &self.options.folder).await?;
        // Its catalog may be ahead of its points, which the changes up to its time make up for.
        changes.flush(time).await;
        let size = files.iter().map(|file| file.bytes).sum();
        let generation = Generation { store: store.clone(), last_log, first_changes, files };
        target
            .put_json(Name::Generation { run: run.number, time }, &generation, PutMode::Overwrite)
            .await?;
        if !is_restorable.swap(true, Ordering::Relaxed) {
            tracing::info!("the backup at {} is current", self.options.location);
        }
        Ok(size)
    }

    fn warn(&self, error: &anyhow::Error) {
        self.options.metrics.failures.inc();
        let mut warned = self.warned.lock();
        if warned.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *warned = Some(Instant::now());
            tracing::error!("the backup at {} is falling behind: {error:#}", self.options.location);
        }
    }
}
