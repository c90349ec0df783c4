//! From the messages of one sender to one write: decode, admit, and keep what cannot be stored.

mod keeping;
mod lines;
mod nodes;
mod raw;

use std::ops::Range;
use std::sync::Arc;

use saltline_engine::{Commit, Error, Write};
use saltline_sdk::{Timestamp, wire};
use tokio::sync::Mutex;

use self::keeping::Keeping;
use super::admission::{Admission, Draft};
use super::delete::listings;
use super::memory::Link;
use super::{Delivery, Ingest, MessageContext, Outcome};
use crate::base::limits::LARGE_MESSAGE_BYTES;
use crate::base::metrics::Source;
use crate::base::time;
use crate::decode::births::Known;
use crate::decode::{Cause, Decoder, PointSink, Route, SPARKPLUG, line, sparkplug};
use crate::store::access::{DeviceSpan, Principal};
use crate::store::rejects::{Origin, Reject};

/// An SDK batch this large has enough points to ask the quotas about them all at once.
const BULK_BYTES_MIN: usize = 8 << 10;

/// Who sent a message.
#[derive(Clone, Debug)]
pub struct Sender {
    /// An MQTT client id, or `http`.
    pub name: Arc<str>,
    pub source: Source,
    pub principal: Arc<Principal>,
    /// Whether it vouches for times before 2000.
    pub backfill: bool,
    /// Whether it sends old points, which are no sign of life.
    pub is_history: bool,
    /// Whether other gateways get some of its messages.
    pub is_divided: bool,
}

impl Sender {
    pub fn new(name: impl Into<Arc<str>>, source: Source, principal: Arc<Principal>) -> Self {
        let name = name.into();
        Self { name, source, principal, backfill: false, is_history: false, is_divided: false }
    }
}

/// What to do about a published message once its write is stored.
#[derive(Debug, Default)]
pub struct Published {
    /// Why it, or part of it, went to the reject log.
    pub rejected: Option<Cause>,
    /// An SDK receipt or a Sparkplug rebirth request to publish: topic and payload.
    pub receipt: Option<(String, Vec<u8>)>,
    /// How many of its points were admitted.
    pub admitted: usize,
}

/// Gathers the messages that one sender has delivered together.
pub struct PendingWrite<'a> {
    /// The rules as they were when it began.
    pub decoder: Arc<Decoder>,
    ingest: &'a Ingest,
    sender: &'a Sender,
    draft: Draft<'a>,
    /// That of the next message.
    context: MessageContext<'a>,
    /// The arrival times that are reserved for its next messages, and the bytes to reserve the first for.
    arrivals: Range<i64>,
    expected_bytes: usize,
    /// What goes before the device ids of the lines that it is taking.
    line_prefix: String,
    reject_bytes: u64,
    keeping: Keeping,
    messages: u64,
    /// Why the store could not be asked about a message. The whole write then fails.
    failure: Option<Error>,
    /// Of SDK batches and Sparkplug messages, which take their time even if nothing comes of them.
    decompressed_bytes: usize,
}

impl Ingest {
    /// Starts a write. The caller holds a permit of [`decoding`](Self::decoding) while it adds messages.
    pub fn begin<'a>(&'a self, sender: &'a Sender) -> PendingWrite<'a> {
        let now = time::now();
        let mut draft = self.draft(now, now);
        draft.write.is_history = sender.is_history;
        PendingWrite {
            decoder: self.decoder(),
            ingest: self,
            sender,
            draft,
            context: MessageContext {
                token: &sender.principal.id,
                rights: &sender.principal.rights,
                backfill: sender.backfill,
                is_divided: sender.is_divided,
                link: match sender.source {
                    Source::Broker if sender.is_divided => Link::Lossy,
                    Source::Broker => Link::Broker,
                    _ => Link::Direct,
                },

                ..self.context(now, now)
            },
            arrivals: 0..0,
            expected_bytes: 0,
            line_prefix: String::new(),
            reject_bytes: 0,
            keeping: Keeping::default(),
            messages: 0,
            failure: None,
            decompressed_bytes: 0,
        }
    }
}

impl<'a> PendingWrite<'a> {
    /// Says how the messages from here on have come. `connection` tells theirs from any other, and is not 0.
    #[inline]
    pub fn set_delivery(&mut self, connection: u64, delivery: Delivery) {
        (self.context.connection, self.context.delivery) = (connection, delivery);
    }

    /// Starts or stops noting every device that messages name, stored or not.
    #[inline]
    pub fn track_devices(&mut self, is_on: bool) {
        self.draft.devices = is_on.then(DeviceSpan::default);
    }

    /// Those that were noted since [`track_devices`](Self::track_devices).
    pub fn take_devices(&mut self) -> DeviceSpan {
        self.draft.devices.take().unwrap_or_default()
    }

    /// Takes an MQTT message.
    #[inline]
    pub async fn publish(&mut self, topic: &str, payload: &[u8]) -> Published {
        self.context.is_granted = self.context.rights.is_granted(topic);
        let (device, mut idle_rule) = (self.context.device(), None);
        let mut read = |decoder: &Decoder, sink: &mut Admission<'_, '_>| match decoder
            .message(topic, payload, device, sink)
        {
            Route::Rule(name) if sink.admitted() == 0 => {
                idle_rule = Some(name.to_owned());
                Route::None
            }
            Route::Rule(_) | Route::None => Route::None,
            Route::Batch(topic, receipt) => Route::Batch(topic, receipt),
            Route::Sparkplug(bytes) => Route::Sparkplug(bytes),
        };
        let is_bulk = payload.len() >= BULK_BYTES_MIN && wire::batch_topic_client(topic).is_some();
        let decode = |decoder: &Decoder, sink: &mut Admission<'_, '_>| match is_bulk {
            true => sink.in_bulk(|sink| read(decoder, sink)),
            false => read(decoder, sink),
        };
        let (outcome, route) = self.take(|| Origin::Mqtt, topic, payload, decode).await;
        let mut receipt = None;
        match route {
            Some(Route::Batch(topic, answer)) => {
                self.decompressed_bytes += wire::decompressed_bytes(payload);
                let time = wire::boot_of(payload).map(|_| Timestamp::now());
                receipt = Some((topic, answer.with_time(time).encode()));
            }
            Some(Route::Sparkplug(bytes)) => {
                self.decompressed_bytes += bytes;
                if outcome.admitted + outcome.failed == 0 {
                    self.ingest.metrics.count_ignored(SPARKPLUG);
                }
                if let Some(topic) = sparkplug::Topic::parse(topic).filter(|_| outcome.wants_births)
                {
                    self.ingest.metrics.rebirth_requests.inc();
                    receipt = Some(sparkplug::rebirth_request(&topic, self.context.arrival));
                }
            }
            _ => {}
        }
        if let Some(name) = idle_rule.filter(|_| outcome.admitted + outcome.failed == 0) {
            self.ingest.metrics.count_ignored(&name);
        }
        Published { admitted: outcome.admitted, rejected: outcome.into_first_cause(), receipt }
    }

    /// Takes the JSON points of one device.
    pub async fn json(&mut self, topic: &str, device: &str, payload: &[u8]) -> Outcome {
        let origin = || Origin::Json(device.into());
        self.take(origin, topic, payload, |decoder, sink| decoder.json(device, payload, sink))
            .await
            .0
    }

    /// Keeps a message that is not worth decoding, or the start of one. It is never replayed.
    pub fn refuse(&mut self, topic: &str, payload: &[u8], cause: Cause) {
        if let Some(topic) = sparkplug::Topic::parse(topic) {
            self.ingest.memory.nodes.interrupt(&topic.node_id());
        }
        self.keep(Origin::Unread, topic, payload, None, cause);
    }

    /// Keeps a message that is known to fail.
    fn keep(
        &mut self,
        origin: Origin,
        topic: &str,
        payload: &[u8],
        device: Option<&str>,
        cause: Cause,
    ) {
        self.start_message(payload);
        let mut admission = Admission::new(&self.context, &mut self.draft);
        admission.fail_message(device, cause);
        let outcome = admission.finish();
        self.reject(origin, topic, payload, &outcome);
    }

    /// Runs a decoder over a message, perhaps more than once, and keeps the message if any of it fails.
    #[inline]
    async fn take<T>(
        &mut self,
        origin: impl Fn() -> Origin,
        topic: &str,
        payload: &[u8],
        mut decode: impl FnMut(&Decoder, &mut Admission<'_, '_>) -> T,
    ) -> (Outcome, Option<T>) {
        if self.failure.is_some() {
            return (Outcome::default(), None);
        }
        self.start_message(payload);
        let (before, decoder) = (self.draft.counts(), &*self.decoder);
        let decode = |sink: &mut Admission<'_, '_>| decode(decoder, sink);
        match self.draft.admit(&self.context, payload.len(), decode).await {
            Ok((outcome, decoded)) => {
                if self.ingest.raw.is_on && !self.sender.is_history {
                    self.keep_raw(origin(), topic, payload, &outcome, before);
                }
                if self.draft.has_untimed() {
                    // Such a point may be placed in a later millisecond, and the next message must not arrive before it.
                    self.arrivals = 0..0;
                }
                if let Some(times) = &self.ingest.arrivals {
                    self.draft.settle_arrivals(times, self.context.arrival, &outcome);
                }
                if outcome.failed > 0 && !is_refused_again(topic, payload, &outcome) {
                    self.reject(origin(), topic, payload, &outcome);
                }
                (outcome, Some(decoded))
            }
            Err(error) => {
                self.failure = Some(error);
                (Outcome::default(), None)
            }
        }
    }

    #[inline]
    fn start_message(&mut self, payload: &[u8]) {
        // Each of a message's points has an arrival time of its own, and takes two bytes or more.
        let count = 1 + payload.len() as i64 / 2;
        if self.arrivals.end - self.arrivals.start < count {
            // For all messages at once, since every thread asks the same clock.
            let count = count.max(std::mem::take(&mut self.expected_bytes) as i64 / 2);
            let first = self.ingest.clock.reserve(self.draft.write.arrival, count as usize);
            self.arrivals = first..first.saturating_add(count);
        }
        self.context.arrival = self.arrivals.start;
        self.arrivals.start = self.arrivals.start.saturating_add(count);
        self.messages += 1;
    }

    fn reject(&mut self, origin: Origin, topic: &str, payload: &[u8], outcome: &Outcome) {
        let Some(first) = outcome.failures.first() else { return };
        self.ingest.metrics.count_reject(first.cause.code.as_str());
        let narrowed = |known: &Known| sparkplug::narrowed(known.clone(), topic, payload);
        let reject = Reject {
            at: self.context.arrival,
            sender: self.sender.name.to_string(),
            topic: topic.into(),
            device: first.device.clone(),
            code: first.cause.code.as_str().into(),
            reason: outcome.summary(),
            token: self.sender.principal.id.clone(),
            rights: Some(&self.sender.principal.rights)
                .filter(|rights| !rights.is_admin())
                .cloned(),
            backfill: outcome.backfill,
            history: self.draft.write.is_history,
            origin,
            sparkplug: outcome.known.as_deref().map(narrowed),
            stored: outcome.admitted,
            payload: payload.into(),
            listings: Vec::new(),
        };
        let mut reject = reject.masked();
        let lines = match &reject.origin {
            Origin::Lines(request) => {
                Some(line::Options { prefix: &self.line_prefix, ..request.options() })
            }
            _ => None,
        };
        reject.listings = listings(&self.decoder, &reject, lines);
        self.reject_bytes += reject.add_to(&mut self.draft.write.catalog);
    }

    /// Makes room for points from about `bytes` of messages.
    pub fn expect_bytes(&mut self, bytes: usize) {
        self.draft.write.points.reserve(bytes / 2);
        self.expected_bytes = bytes;
    }

    /// Whether it holds enough that further messages should start another write.
    pub fn is_full(&self) -> bool {
        self.bytes().max(self.decompressed_bytes) >= LARGE_MESSAGE_BYTES
    }

    fn bytes(&self) -> usize {
        self.draft.bytes() + self.reject_bytes as usize + self.keeping.bytes
    }

    /// Queues everything taken, waiting while the engine is behind. `None` if there was nothing to store.
    pub fn submit(self) -> impl Future<Output = Option<Commit>> + Send + use<'a> {
        self.submit_with(None::<(_, fn(&mut Write))>)
    }

    /// Like [`submit`](Self::submit). `last` adds to the write under a lock, which is held until the engine has it.
    pub fn submit_with<F: FnOnce(&mut Write) + Send>(
        self,
        last: Option<(&'a Mutex<()>, F)>,
    ) -> impl Future<Output = Option<Commit>> + Send + use<'a, F> {
        let held = self.ingest.decoding.hold(self.bytes());
        let Self {
            ingest, sender, mut draft, keeping, reject_bytes, messages, mut failure, ..
        } = self;
        draft.write.observer = (messages > 0).then(|| ingest.observer(sender.source, messages));
        draft.nodes.save(&mut draft.write);
        async move {
            let _until_queued = held;
            if reject_bytes > 0 {
                ingest.rejects.add(reject_bytes).await;
            }
            let (first_event, _) = draft.counts();
            if draft.has_events() && failure.is_none() {
                failure = Box::pin(Draft::place_events(&mut [&mut draft])).await.err();
            }
            if !draft.tags.is_empty() && failure.is_none() {
                let (policy, now) = (ingest.retention.policy(), draft.write.arrival);
                let expiring = |device: &str, before: &_, after: &_| {
                    policy.keep_of(device, before).oldest(now)
                        ..policy.keep_of(device, after).oldest(now)
                };
                let guard = policy.depends_on_tags().then_some(expiring);
                failure = Box::pin(draft.tags.keep_past(&*ingest.engine, &mut draft.write, guard))
                    .await
                    .err();
            }
            if let Some(error) = failure {
                return Some(draft.write.fail(error));
            }
            if keeping.bytes > 0 {
                keeping.add_to(&mut draft.write, first_event, ingest);
            }
            if draft.write.is_empty() && draft.tags.is_empty() && last.is_none() {
                return None;
            }
            let later = ingest.tell_submitting(&mut draft.write, &draft.tags);
            let _no_replay = ingest.submitting.read().await;
            let mut _turn = None;
            if let Some((turn, last)) = last {
                _turn = Some(turn.lock().await);
                last(&mut draft.write);
            }
            let may_be_news = !draft.write.points.is_empty() || !draft.tags.is_empty();
            let commit = draft.tags.submit(&*ingest.engine, draft.write).await;
            Some(if may_be_news { ingest.announced(commit, later) } else { commit })
        }
    }

    /// Stores everything taken.
    pub async fn store(self) -> Result<(), Error> {
        let Some(commit) = self.submit().await else { return Ok(()) };
        commit.await
    }
}

/// The SDK keeps points that are refused for now and tries them again, and their first refusal is in the log.
fn is_refused_again(topic: &str, payload: &[u8], outcome: &Outcome) -> bool {
    wire::batch_topic_client(topic).is_some()
        && (wire::is_repeat(payload) || wire::is_retry(payload) && !outcome.has_permanent_failure)
}
