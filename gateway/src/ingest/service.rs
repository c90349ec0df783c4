//! What all writes share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use saltline_engine::{CatalogChange, Commit, Engine, Error, Observer, Write};
use tokio::sync::{Mutex, Notify, RwLock};
use tokio_util::sync::CancellationToken;

use super::admission::Draft;
use super::memory::{ArrivalTimes, Databases};
use super::permits::DecodeBudget;
use super::quota::Quotas;
use super::{DeviceMemory, MessageContext, Stored, WriteListener};
use crate::base::budget::Pool;
use crate::base::clock::ArrivalClock;
use crate::base::metrics::{Metrics, Source};
use crate::decode::Decoder;
use crate::decode::line::{self, Request};
use crate::store::access::Rights;
use crate::store::lock::EditLock;
use crate::store::raw::RawLog;
use crate::store::rejects::RejectLog;
use crate::store::retention::{Retention, UnexpiredView};
use crate::store::series_news::SeriesNews;
use crate::store::tags::{KnownTags, StagedTags};

/// How long a start waits for the store to be read. With a large one that goes on behind it.
const START_WAIT_MAX: Duration = Duration::from_millis(200);
const TIDY_EVERY: Duration = Duration::from_secs(600);

pub struct Options {
    pub decoder: Decoder,
    /// How far ahead of the gateway's clock a point's time may be.
    pub max_future: Duration,
    pub max_devices: usize,
    /// Distinct metrics of one device.
    pub max_metrics: usize,
    pub raw: Arc<RawLog>,
    /// The memory for writes that wait for the engine.
    pub pool: Arc<Pool>,
    pub listeners: Vec<Arc<dyn WriteListener>>,
    /// On a shared store, what the listeners have to tell other gateways before a change is acknowledged.
    pub news: Option<Arc<SeriesNews>>,
}

/// The one way to change points: [`begin`](Self::begin), [`replay`](Self::replay) and [`delete`](Self::delete).
pub struct Ingest {
    decoder: parking_lot::RwLock<Arc<Decoder>>,
    rules_changed: Notify,
    pub decoding: DecodeBudget,
    pub(super) engine: Arc<dyn Engine>,
    pub(super) retention: Arc<Retention>,
    pub(super) rejects: Arc<RejectLog>,
    pub raw: Arc<RawLog>,
    pub(super) metrics: Arc<Metrics>,
    pub(super) clock: ArrivalClock,
    /// `None` on a shared store, where only nanoseconds keep the points of two gateways apart.
    pub(super) arrivals: Option<ArrivalTimes>,
    pub(super) memory: DeviceMemory,
    pub(super) tags: KnownTags,
    pub(super) quotas: Quotas,
    pub databases: Databases,
    /// Held by a replay or a step of a repair and shared by deletes, since each writes back what it has read.
    pub(super) rewriting: RwLock<()>,
    /// Held besides by a delete that has rejects to look at.
    pub(super) purging: Mutex<()>,
    /// Held by each step of a repair, and to change kept messages. It is taken after `rewriting`, and before `submitting`.
    pub(super) editing: EditLock,
    /// Set once the log has been listed, or that has failed.
    has_started: CancellationToken,
    /// Shared while points are submitted, and held by a replay between looking for values and storing its own.
    pub(super) submitting: RwLock<()>,
    /// Shared by changes of tags, and held by erasing between choosing tags and removing them.
    pub(super) tagging: RwLock<()>,
    pub(super) max_future: Duration,
    listeners: Arc<[Arc<dyn WriteListener>]>,
    news: Option<Arc<SeriesNews>>,
}

impl Ingest {
    pub fn new(
        engine: Arc<dyn Engine>,
        retention: Arc<Retention>,
        rejects: Arc<RejectLog>,
        metrics: Arc<Metrics>,
        options: Options,
    ) -> Self {
        let listeners = options.listeners.clone();
        let tagged = move |device: &str| listeners.iter().for_each(|one| one.tagged(device));
        Self {
            databases: Databases::new(engine.clone(), options.decoder.line.databases.clone()),
            decoder: Arc::new(options.decoder).into(),
            rules_changed: Notify::new(),
            decoding: DecodeBudget::new(options.pool),
            clock: ArrivalClock::default(),
            arrivals: (!engine.is_shared()).then(ArrivalTimes::default),
            memory: DeviceMemory::new(engine.is_shared()),
            tags: KnownTags::new(engine.is_shared()).watched_by(Arc::new(tagged)),
            quotas: Quotas::new(options.max_devices, options.max_metrics),
            rewriting: RwLock::default(),
            purging: Mutex::default(),
            editing: EditLock::new(engine.clone()),
            raw: options.raw,
            has_started: CancellationToken::new(),
            submitting: RwLock::default(),
            tagging: RwLock::default(),
            max_future: options.max_future,
            listeners: options.listeners.into(),
            news: options.news,
            engine,
            retention,
            rejects,
            metrics,
        }
    }

    /// Today's rules.
    #[inline]
    pub fn decoder(&self) -> Arc<Decoder> {
        self.decoder.read().clone()
    }

    /// Has later messages read by the rules of `new`. Its other settings take a restart.
    pub async fn replace_rules(&self, new: Decoder) {
        let mut decoder = Decoder::clone(&self.decoder());
        (decoder.rules, decoder.line.rules) = (new.rules, new.line.rules);
        let _no_rewriting = self.rewriting.write().await;
        *self.decoder.write() = decoder.into();
        self.rejects.forget_listing();
        self.rules_changed.notify_one();
    }

    /// Follows the store with the quotas, enforces the retention and tidies the reject log, until it is dropped.
    pub async fn maintain(self: Arc<Self>) {
        let points = UnexpiredView(self.retention.clone());
        let heard = |last_seen| self.arrivals.iter().for_each(|times| times.avoid(last_seen));
        let load_tags = async {
            if let Err(error) = self.tags.load(&*self.engine).await {
                tracing::debug!("tags are written again as they come: {error}");
            }
        };
        tokio::join!(
            self.quotas.follow(&points, self.arrivals.is_some().then_some(&heard)),
            load_tags,
            self.enforce_retention(),
            self.tidy_rejects(),
            self.raw.maintain(&self.editing),
            self.watch_for_unfinished_steps(),
        );
    }

    async fn tidy_rejects(&self) {
        self.rejects.make_room().await;
        loop {
            let listed = self.list_rejects().await;
            self.has_started.cancel();
            if let Err(error) = listed.and(self.rejects.drop_needless_notes().await) {
                tracing::warn!("the reject log could not be tidied: {error}");
            }
            let _ = tokio::time::timeout(TIDY_EVERY, self.rules_changed.notified()).await;
        }
    }

    /// Waits a moment for [`maintain`](Self::maintain) to count the devices and list the rejects.
    pub async fn warm_up(&self) {
        let both = async {
            self.quotas.wait_for_first_count().await;
            self.has_started.cancelled().await;
        };
        let _ = tokio::time::timeout(START_WAIT_MAX, both).await;
    }

    #[inline]
    pub(super) fn draft(&self, arrival: i64, now: i64) -> Draft<'_> {
        Draft::new(&self.memory, Some(&*self.engine), StagedTags::new(&self.tags, now), arrival)
    }

    /// What every message is held to `now`, whoever sent it.
    #[inline]
    pub(super) fn context(&self, arrival: i64, now: i64) -> MessageContext<'_> {
        MessageContext {
            kept_by_all: self.retention.kept_by_all(now),
            retention: Some(&*self.retention),
            quotas: Some(&self.quotas),
            ..MessageContext::new(arrival, self.max_future)
        }
    }

    /// How the lines of a request are read today.
    pub(super) async fn line_options<'a>(
        &'a self,
        request: &'a Request,
        rights: &Rights,
    ) -> Result<line::Options<'a>, Error> {
        let prefix = match &request.database {
            Some(name) => self.databases.device_prefix(name, rights).await?,
            None => Ok(""),
        };
        let (prefix, refusal) =
            prefix.map_or_else(|cause| ("", Some(cause)), |prefix| (prefix, None));
        Ok(line::Options { prefix, refusal, ..request.options() })
    }

    /// Comes between storing a change of points or tags and acknowledging it.
    pub(super) async fn announce(&self) -> Result<(), Error> {
        let Some(news) = &self.news else { return Ok(()) };
        news.announce().await
    }

    /// Puts [`announce`](Self::announce) into a commit, and the storing of `later`.
    pub(super) fn announced(&self, commit: Commit, later: Vec<CatalogChange>) -> Commit {
        let Some(news) = self.news.clone() else { return commit };
        let engine = self.engine.clone();
        commit.and_then(async move {
            let store =
                async { if later.is_empty() { Ok(()) } else { engine.catalog_write(later).await } };
            tokio::try_join!(news.announce(), store).map(drop)
        })
    }

    /// Adds the listeners' entries to `write`. A shared store shows a write bit by bit, so there they are returned.
    #[inline]
    pub(super) fn tell_submitting(
        &self,
        write: &mut Write,
        tags: &StagedTags,
    ) -> Vec<CatalogChange> {
        let mut entries = Vec::new();
        self.listeners.iter().for_each(|listener| entries.extend(listener.submitting(write, tags)));
        if self.news.is_none() {
            write.catalog.append(&mut entries);
        }
        entries
    }

    pub(super) async fn follow_edit(&self, devices: &[&str]) -> Result<(), Error> {
        let entries = Vec::from_iter(self.listeners.iter().flat_map(|it| it.after_edit(devices)));
        if entries.is_empty() { Ok(()) } else { self.engine.catalog_write(entries).await }
    }

    pub(super) fn tell_deleted(&self, device: &str) {
        self.listeners.iter().for_each(|listener| listener.deleted(device));
    }

    /// Counts the messages of a write, and returns what tells the listeners how it ends.
    pub(super) fn observer(&self, source: Source, messages: u64) -> Observer {
        self.metrics.count_messages(source, messages);
        let (listeners, queued) = (self.listeners.clone(), Instant::now());
        Observer::new(move |points, result| {
            let write = Stored { points, source, sync_time: queued.elapsed() };
            for listener in &*listeners {
                if result.is_ok() { listener.stored(&write) } else { listener.failed() }
            }
        })
    }
}
