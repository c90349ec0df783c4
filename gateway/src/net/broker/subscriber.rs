//! Storing what one broker delivers. One task reads the connection, and another stores and then acknowledges.

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use saltline_engine::Engine;
use saltline_sdk::Backoff;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::Broker;
use super::events::{Event, Events, Message};
use super::fault::{Fault, Refused};
use super::filters::{self, unshared};
use super::health::{BrokerHealth, QOS_0, SESSION_LOST, SESSION_SHORT};
use super::host::Host;
use super::link::{self, Requests};
use crate::base::limits::OVERSIZED_HEAD_BYTES;
use crate::base::metrics::Source;
use crate::base::topic::any_overlaps;
use crate::decode::{Cause, Code};
use crate::ingest::{Delivery, Ingest, PendingWrite, Published, Sender};
use crate::store::access::Principal;
use crate::store::subscriptions;

const RETRY_DELAY_MIN: Duration = Duration::from_millis(100);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);
/// How long the last acknowledgements get to reach the broker.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);
/// Messages that are read and not yet decoded. Beyond this the socket is not read.
const WAITING_BYTES_MAX: usize = 32 << 20;
const WAITING_MESSAGES_MAX: usize = 32_768;
/// AWS IoT takes no more.
const FILTERS_PER_REQUEST: usize = 8;

type Waiting = (Message, OwnedSemaphorePermit);

/// What the subscribers of all brokers have in common.
#[derive(Clone)]
pub struct Shared {
    pub ingest: Arc<Ingest>,
    pub engine: Arc<dyn Engine>,
    pub health: Arc<BrokerHealth>,
    pub max_message_bytes: usize,
}

pub struct Subscriber {
    shared: Shared,
    /// Its place among the gateway's brokers.
    index: usize,
    broker: Broker,
    client_id: String,
    sender: Sender,
    filters: Vec<String>,
    /// The configured topics, and the filters that stand for several of them and may match more.
    wanted: Vec<String>,
    merged: Vec<String>,
    host: Option<Host>,
}

impl Subscriber {
    pub fn new(
        shared: Shared,
        index: usize,
        broker: Broker,
        client_id: String,
        host: Option<Host>,
    ) -> Self {
        let share =
            broker.group.as_ref().map(|group| format!("$share/{group}/")).unwrap_or_default();
        let filters = filters::without_overlap(&broker.topics);
        let merged = filters.iter().filter(|filter| !broker.topics.contains(filter));
        let merged = merged.map(|filter| unshared(filter).into()).collect();
        let wanted = broker.topics.iter().map(|topic| unshared(topic).into()).collect();
        let mut filters: Vec<_> = filters.iter().map(|filter| format!("{share}{filter}")).collect();
        // Never in a group: each gateway must hear it.
        let state = host.iter().map(|host| host.topic.clone());
        filters.extend(state.filter(|topic| !any_overlaps(&filters, topic)).collect::<Vec<_>>());
        let is_shared = filters.iter().any(|filter| unshared(filter) != filter);
        let sender = Sender {
            is_divided: is_shared && shared.engine.is_shared(),
            ..Sender::new(broker.to_string(), Source::Broker, Principal::open())
        };
        let silence = format!("the broker {broker} has not answered yet");
        shared.health.faults.lock().insert(index, silence);
        Self { shared, index, broker, client_id, sender, filters, wanted, merged, host }
    }

    /// Keeps a connection until `stopping`.
    pub async fn run(self, stopping: CancellationToken) {
        let subscriber = Arc::new(self);
        let mut backoff = Backoff::new(RETRY_DELAY_MIN, RETRY_DELAY_MAX);
        loop {
            let start = Instant::now();
            let outcome = subscriber.serve(&stopping).await;
            let Some(fault) = outcome.err().filter(|_| !stopping.is_cancelled()) else { return };
            subscriber.report(Some(format!("is away: {fault}")));
            if start.elapsed() > RETRY_DELAY_MAX {
                backoff.reset();
            }
            stopping.run_until_cancelled(sleep(backoff.next_wait())).await;
        }
    }

    /// One connection, until it fails or the gateway stops.
    async fn serve(self: &Arc<Self>, stopping: &CancellationToken) -> Result<(), Fault> {
        let Some(link) = stopping.run_until_cancelled(self.connect()).await else {
            return Ok(());
        };
        let (requests, events) = link?;
        let (sender, mut receiver) = mpsc::channel(WAITING_MESSAGES_MAX);
        let connection = fastrand::u64(1..);
        let reader = self.clone().read(connection, requests.clone(), events, sender);
        let (pausing, mut is_paused) = watch::channel(true);
        let reader = AbortOnDropHandle::new(tokio::spawn(telling_pauses(reader, pausing)));
        let (mut messages, mut can_answer) = (Vec::new(), true);
        let mut leaving = pin!(async {
            stopping.cancelled().await;
            if let Some(host) = &self.host {
                host.leave(&requests).await;
            }
        });
        // What arrives during one sync shares the next. All that was read is stored, even once the broker is gone.
        loop {
            tokio::select! {
                count = receiver.recv_many(&mut messages, WAITING_MESSAGES_MAX) => match count {
                    0 => break,
                    _ => self.store(connection, &mut messages, &requests, &mut is_paused, &mut can_answer).await?,
                },
                () = &mut leaving, if !receiver.is_closed() => receiver.close(),
            }
            if !can_answer {
                receiver.close();
            }
        }
        // A DISCONNECT discards the will.
        self.host.iter().for_each(|host| host.announce(&requests, false));
        requests.disconnect();
        let fault = timeout(CLOSE_TIME_MAX, reader).await;
        Err(fault.ok().and_then(Result::ok).unwrap_or(Fault::Closed))
    }

    async fn connect(&self) -> Result<(Requests, Events), Fault> {
        let (Self { broker, client_id, .. }, Shared { engine, health, .. }) = (self, &self.shared);
        let earlier = subscriptions::earlier_filters(&**engine, client_id, &self.filters);
        let earlier = earlier.await.map_err(Fault::Catalog)?;
        if self.host.is_some() {
            // Or nodes would hand over what they have kept, at QoS 0, only for it to be refused.
            engine.ready().await.map_err(Fault::Write)?;
        }
        let will = self.host.as_ref().map(Host::next_will);
        let (requests, events, session) = link::connect(broker, client_id, will.as_ref()).await?;
        let had_session = subscriptions::note_session(&**engine, &self.sender.name, client_id);
        if had_session.await.map_err(Fault::Catalog)? && !session.is_resumed {
            let words = "has lost the gateway's session, and what was published while it was away";
            health.warn(broker, SESSION_LOST, words);
        }
        if let Some(secs) = session.expiry_secs.filter(|&secs| secs < link::SESSION_EXPIRY_SECS) {
            let words = format!(
                "sets the session expiry to {secs} s, and keeps no messages for a gateway that is away for longer"
            );
            health.warn(broker, SESSION_SHORT, &words);
        }
        let is_queued = earlier.iter().all(|filter| requests.unsubscribe(filter));
        is_queued.then_some((requests, events)).ok_or(Fault::Subscribe)
    }

    /// Subscribes, passes messages on, and sends what is queued. Returns why the connection ended.
    async fn read(
        self: Arc<Self>,
        connection: u64,
        requests: Requests,
        mut events: Events,
        messages: mpsc::Sender<Waiting>,
    ) -> Fault {
        let room = Arc::new(Semaphore::new(WAITING_BYTES_MAX));
        // On every connection, since a broker may have kept the session and lost its subscriptions, or the reverse.
        let (mut parts, mut granted) = (self.filters.chunks(FILTERS_PER_REQUEST), Vec::new());
        if !parts.next().is_some_and(|part| requests.subscribe(part)) {
            return Fault::Subscribe;
        }
        let mut asking = None;
        loop {
            match events.next().await {
                Ok(Event::Message(mut message)) => {
                    if let Some(Err(fault)) =
                        self.host.as_ref().map(|host| host.hear(&requests, &message))
                    {
                        return fault;
                    }
                    // A broker sends what waited for us before it confirms the subscription.
                    if granted.is_empty() && message.delivery == Delivery::Direct {
                        message.delivery = Delivery::Queued;
                    }
                    let bytes = WAITING_BYTES_MAX.min(message.topic.len() + message.payload.len());
                    if let Ok(permit) = room.clone().acquire_many_owned(bytes as u32).await {
                        // Once the gateway is stopping it stays unacknowledged, and the broker keeps it.
                        let _ = messages.send((message, permit)).await;
                    }
                }
                Ok(Event::Subscribed(part)) => {
                    granted.extend(part);
                    let outcome = match parts.next() {
                        Some(part) => {
                            requests.subscribe(part).then_some(()).ok_or(Fault::Subscribe)
                        }
                        None => self.check_grants(&granted, &requests).map(|()| {
                            let task = self.clone().ask_for_births(connection, requests.clone());
                            asking.replace(AbortOnDropHandle::new(tokio::spawn(task)));
                        }),
                    };
                    if let Err(fault) = outcome {
                        return fault;
                    }
                }
                Ok(Event::Other) => {}
                Err(error) => return error,
            }
        }
    }

    async fn ask_for_births(self: Arc<Self>, connection: u64, requests: Requests) {
        let asked = self.shared.ingest.ask_for_births(
            connection,
            |topic| any_overlaps(&self.wanted, topic),
            |topic, payload| requests.publish(topic, payload),
        );
        if let Err(error) = asked.await {
            tracing::warn!(
                "the Sparkplug nodes at {} were not asked for births: {error}",
                self.broker
            );
        }
    }

    /// `granted` has the QoS of each filter.
    fn check_grants(&self, granted: &[Option<u8>], requests: &Requests) -> Result<(), Fault> {
        let [refused, at_most_once] = [None, Some(0)].map(|qos| {
            let filters = self.filters.iter().zip(granted).filter(|(_, granted)| **granted == qos);
            filters.map(|(filter, _)| filter.clone()).collect::<Vec<_>>()
        });
        if refused.len() == self.filters.len() {
            return Err(Fault::Refused(Refused(refused)));
        }
        // Nodes give up what they have kept as soon as they see this.
        self.host.iter().for_each(|host| host.announce(requests, refused.is_empty()));
        let version = requests.version();
        tracing::info!("subscribed to {} as {}, with MQTT {version}", self.broker, self.client_id);
        if !at_most_once.is_empty() {
            let words = format!(
                "grants only QoS 0 for {at_most_once:?}, so it sends nothing again that a lost connection or a crash costs"
            );
            self.shared.health.warn(&self.broker, QOS_0, &words);
        }
        self.report((!refused.is_empty()).then(|| Refused(refused).to_string()));
        Ok(())
    }

    /// Stores the messages, and only then acknowledges them, in order and for as long as that works.
    async fn store(
        &self,
        connection: u64,
        messages: &mut Vec<Waiting>,
        requests: &Requests,
        is_paused: &mut watch::Receiver<bool>,
        can_answer: &mut bool,
    ) -> Result<(), Fault> {
        let mut messages = messages.drain(..).peekable();
        while messages.peek().is_some() {
            let (mut write, mut answers) = (self.shared.ingest.begin(&self.sender), Vec::new());
            while let Some((message, _room)) = messages.next_if(|_| !write.is_full()) {
                write.set_delivery(connection, message.delivery);
                answers.push((message.packet_id, self.take(&message, &mut write).await.receipt));
            }
            write.store().await.map_err(Fault::Write)?;
            // If the broker has closed, an answer fails, and rumqttc then drops all that it has not decoded.
            drop(timeout(CLOSE_TIME_MAX, is_paused.wait_for(|&is_paused| is_paused)).await);
            for (packet_id, receipt) in answers {
                // Acknowledgements keep their order, so none may follow one that was left out.
                *can_answer = *can_answer
                    && packet_id.is_none_or(|packet_id| requests.acknowledge(packet_id))
                    && receipt.is_none_or(|(topic, receipt)| requests.publish(topic, receipt));
            }
        }
        Ok(())
    }

    async fn take(&self, message: &Message, write: &mut PendingWrite<'_>) -> Published {
        let (topic, payload) = (String::from_utf8_lossy(&message.topic), &message.payload);
        // A topic that matches no filter at all is kept: the broker reads the filters in its own way.
        let is_wanted = !any_overlaps(&self.merged, &topic) || any_overlaps(&self.wanted, &topic);
        let limit = self.shared.max_message_bytes;
        if message.is_replayed || !is_wanted {
            Published::default()
        } else if payload.len() > limit {
            let reason =
                format!("a message of {} bytes is over the limit of {limit}", payload.len());
            write.refuse(
                &topic,
                &payload[..OVERSIZED_HEAD_BYTES],
                Cause::new(Code::TooLarge, reason),
            );
            Published::default()
        } else {
            write.publish(&topic, payload).await
        }
    }

    fn report(&self, fault: Option<String>) {
        self.shared.health.report(self.index, &self.broker, fault);
    }
}

/// Runs `task`, and says whenever it has nothing to do. Giving other tasks their turn is no pause.
async fn telling_pauses<T>(task: impl Future<Output = T>, is_paused: watch::Sender<bool>) -> T {
    let mut task = pin!(task);
    std::future::poll_fn(|context| {
        is_paused.send_replace(false);
        let outcome = task.as_mut().poll(context);
        is_paused.send_replace(tokio::task::coop::has_budget_remaining());
        outcome
    })
    .await
}
