//! From messages to one write: decode, admit, and keep what cannot be stored.

mod admission;
mod again;
mod cause;
mod fields;
pub mod json;
pub mod json_syntax;
pub mod line;
mod route;
mod sdk_batch;

use std::sync::Arc;

use saltline_engine::{Commit, Write};

pub use self::admission::{Admission, Failure, Verdict};
pub use self::again::Decoded;
pub use self::cause::{Cause, Code, quoted};
pub use self::fields::Fields;
use self::route::Route;
pub use self::route::{THINGSBOARD_TOPICS, Trial, topic_device, try_out};
use crate::access::{DeviceSpan, Pass};
use crate::gateway::Gateway;
use crate::limits::LARGE_MESSAGE_BYTES;
use crate::metrics::Source;
use crate::rejects::{Origin, Reject};
use crate::tags::StagedTags;
use crate::time;

/// Who sent a message.
#[derive(Clone, Debug)]
pub struct Sender {
    /// An MQTT client id, or `http`.
    pub name: Arc<str>,
    pub source: Source,
    pub pass: Arc<Pass>,
}

/// What to do about a published message once its write is stored.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Why it, or part of it, went to the reject log.
    pub rejected: Option<Cause>,
    /// An SDK receipt to publish: topic and payload.
    pub receipt: Option<(String, Vec<u8>)>,
    /// How many of its points were admitted.
    pub admitted: usize,
}

/// Gathers the messages that one sender has delivered together.
pub struct Intake<'a> {
    gateway: &'a Gateway,
    sender: &'a Sender,
    now: i64,
    write: Write,
    tags: StagedTags,
    reject_bytes: u64,
    messages: u64,
    /// Where it is set, it gathers the devices that messages name.
    pub devices: Option<DeviceSpan>,
    /// Of SDK batches, which take their time even if nothing comes of them.
    decompressed_bytes: usize,
}

impl<'a> Intake<'a> {
    pub fn new(gateway: &'a Gateway, sender: &'a Sender) -> Self {
        let now = time::now();
        Self {
            gateway,
            sender,
            now,
            write: Write { arrival: now, ..Write::default() },
            tags: StagedTags::new(&gateway.tags, now),
            reject_bytes: 0,
            messages: 0,
            devices: None,
            decompressed_bytes: 0,
        }
    }

    /// Takes an MQTT message.
    pub fn publish(&mut self, topic: &str, payload: &[u8]) -> Outcome {
        let mut receipt = None;
        let verdict = self.take_from(Origin::Mqtt, topic, payload, |admission| {
            if let Route::Batch(topic, payload) = route::decode(topic, payload, admission) {
                receipt = Some((topic, payload));
            }
        });
        if receipt.is_some() {
            self.decompressed_bytes += saltline_sdk::wire::decompressed_bytes(payload);
        }
        Outcome { admitted: verdict.admitted, rejected: verdict.into_first_cause(), receipt }
    }

    /// Takes the JSON points of one device.
    pub fn json(&mut self, topic: &str, device: &str, payload: &[u8], backfill: bool) -> Verdict {
        self.take(topic, payload, |admission| {
            admission.backfill = backfill;
            json::decode(device, payload, admission);
        })
    }

    /// Keeps a message that is not worth decoding, or the start of one. It is never replayed.
    pub fn refuse(&mut self, topic: &str, payload: &[u8], cause: Cause) -> Verdict {
        self.take_from(Origin::Unread, topic, payload, |admission| {
            admission.fail_message(None, cause)
        })
    }

    /// Runs a decoder over the body of an HTTP request, and keeps the message if any of it fails.
    pub fn take(
        &mut self,
        topic: &str,
        payload: &[u8],
        decode: impl FnOnce(&mut Admission<'_>),
    ) -> Verdict {
        self.take_from(Origin::Http, topic, payload, decode)
    }

    #[inline]
    fn take_from(
        &mut self,
        origin: Origin,
        topic: &str,
        payload: &[u8],
        decode: impl FnOnce(&mut Admission<'_>),
    ) -> Verdict {
        // Each of a message's points has an arrival time of its own, and takes two bytes or more.
        let arrival = self.gateway.clock.reserve(self.now, 1 + payload.len() / 2);
        let mut admission = Admission::new(&self.gateway.settings, &mut self.write.points, arrival)
            .with_tags(&mut self.tags);
        (admission.rights, admission.devices) = (&self.sender.pass.rights, self.devices.as_mut());
        admission.oldest_kept = self.gateway.retention.oldest_kept(self.now);
        admission.erased_before = self.gateway.retention.erased_before();
        admission.quotas = Some(&self.gateway.quotas);
        run_decoder(payload, || decode(&mut admission));
        let backfill = admission.backfill;
        let verdict = admission.finish();
        self.messages += 1;
        if let Some(first) = verdict.failures.first() {
            self.gateway.metrics.count_reject(first.cause.code);
            let reject = Reject {
                at: arrival,
                sender: self.sender.name.to_string(),
                topic: topic.into(),
                device: first.device.clone(),
                code: first.cause.code.as_str().into(),
                reason: verdict.summary(),
                token: self.sender.pass.id.clone(),
                rights: Some(&self.sender.pass.rights).filter(|rights| !rights.is_admin()).cloned(),
                backfill,
                origin,
                stored: verdict.admitted,
                payload: payload.into(),
            };
            self.reject_bytes += reject.masked().add_to(&mut self.write.catalog);
        }
        verdict
    }

    /// Makes room for points from about `bytes` of messages.
    pub fn expect_bytes(&mut self, bytes: usize) {
        self.write.points.reserve(bytes / 2);
    }

    /// Whether it holds enough that further messages should start another write.
    pub fn is_full(&self) -> bool {
        self.bytes().max(self.decompressed_bytes) >= LARGE_MESSAGE_BYTES
    }

    fn bytes(&self) -> usize {
        self.write.points.bytes() + self.tags.bytes() + self.reject_bytes as usize
    }

    /// Queues everything taken, waiting while the engine is behind. `None` if there was nothing to store.
    pub fn submit(self) -> impl Future<Output = Option<Commit>> + Send + use<'a> {
        let held = self.gateway.capacity.decoded.hold(self.bytes());
        let Self { gateway, sender, mut write, tags, reject_bytes, messages, .. } = self;
        write.observer =
            (messages > 0).then(|| gateway.metrics.observe(sender.source, messages, &gateway.live));
        async move {
            let _until_queued = held;
            if reject_bytes > 0 {
                gateway.rejects.add(reject_bytes).await;
            }
            if write.is_empty() && tags.is_empty() {
                return None;
            }
            let _no_replay = gateway.rejects.writing.read().await;
            Some(tags.submit(&*gateway.engine, write).await)
        }
    }

    /// Stores everything taken.
    pub async fn store(self) -> Result<(), saltline_engine::Error> {
        let Some(commit) = self.submit().await else { return Ok(()) };
        commit.await
    }
}

#[inline]
fn run_decoder(payload: &[u8], decode: impl FnOnce()) {
    if payload.len() > LARGE_MESSAGE_BYTES { tokio::task::block_in_place(decode) } else { decode() }
}
