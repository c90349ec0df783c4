//! Storing what one broker delivers. One task reads the connection, and another stores and then acknowledges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use saltline_engine::Engine;
use saltline_sdk::Backoff;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::link::{self, Event, Events, Fault, Message, Requests};
use super::{Broker, filters};
use crate::base::limits::OVERSIZED_HEAD_BYTES;
use crate::base::metrics::Source;
use crate::decode::{Cause, Code};
use crate::ingest::{Delivery, Ingest, PendingWrite, Published, Sender};
use crate::net::mqtt::FilterTree;
use crate::store::access::Principal;
use crate::store::subscriptions;

const RETRY_DELAY_MIN: Duration = Duration::from_millis(100);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);
/// How long the last acknowledgements get to reach the broker.
const CLOSE_TIME_MAX: Duration = Duration::from_secs(2);
/// Messages that are read and not yet decoded. Beyond this the socket is not read.
const WAITING_BYTES_MAX: usize = 32 << 20;
const WAITING_MESSAGES_MAX: usize = 32_768;

type Waiting = (Message, OwnedSemaphorePermit);

/// What is wrong with each broker that is not delivering.
#[derive(Default)]
pub struct BrokerHealth(Mutex<BTreeMap<usize, String>>);

impl BrokerHealth {
    pub fn fault(&self) -> Option<String> {
        let faults: Vec<_> = self.0.lock().values().cloned().collect();
        (!faults.is_empty()).then(|| faults.join("; "))
    }
}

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
    /// The configured topics. Filters that were merged may match more.
    wanted: FilterTree<()>,
}

impl Subscriber {
    pub fn new(shared: Shared, index: usize, broker: Broker, client_id: String) -> Self {
        let share =
            broker.group.as_ref().map(|group| format!("$share/{group}/")).unwrap_or_default();
        let filters = filters::without_overlap(&broker.topics);
        let filters = filters.iter().map(|filter| format!("{share}{filter}")).collect();
        let mut wanted = FilterTree::default();
        broker.topics.iter().for_each(|topic| wanted.insert(topic, 0, ()));
        let sender = Sender {
            is_divided: broker.group.is_some() && shared.engine.is_shared(),
            ..Sender::new(broker.to_string(), Source::Broker, Principal::open())
        };
        shared.health.0.lock().insert(index, format!("the broker {broker} has not answered yet"));
        Self { shared, index, broker, client_id, sender, filters, wanted }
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
        let Some(link) = stopping.run_until_cancelled(self.subscribe()).await else {
            return Ok(());
        };
        let (requests, events) = link?;
        let (sender, mut receiver) = mpsc::channel(WAITING_MESSAGES_MAX);
        let reader = self.clone().read(events, sender, requests.version());
        let reader = AbortOnDropHandle::new(tokio::spawn(reader));
        let mut messages = Vec::new();
        // What arrives during one sync shares the next. All that was read is stored, even once the broker is gone.
        loop {
            tokio::select! {
                count = receiver.recv_many(&mut messages, WAITING_MESSAGES_MAX) => match count {
                    0 => break,
                    _ => self.store(&mut messages, &requests, || !reader.is_finished()).await?,
                },
                () = stopping.cancelled(), if !receiver.is_closed() => receiver.close(),
            }
        }
        requests.disconnect();
        let fault = timeout(CLOSE_TIME_MAX, reader).await;
        Err(fault.ok().and_then(Result::ok).unwrap_or(Fault::Closed))
    }

    async fn subscribe(&self) -> Result<(Requests, Events), Fault> {
        let earlier =
            subscriptions::earlier_filters(&*self.shared.engine, &self.client_id, &self.filters);
        let earlier = earlier.await.map_err(Fault::Catalog)?;
        let (requests, events) = link::connect(&self.broker, &self.client_id).await?;
        // On every connection, since a broker may have kept the session and lost its subscriptions, or the reverse.
        let queued = earlier.iter().all(|filter| requests.unsubscribe(filter));
        if queued && requests.subscribe(&self.filters) {
            Ok((requests, events))
        } else {
            Err(Fault::Subscribe)
        }
    }

    /// Passes messages on, and sends what is queued. Returns why the connection ended.
    async fn read(
        self: Arc<Self>,
        mut events: Events,
        messages: mpsc::Sender<Waiting>,
        version: &'static str,
    ) -> Fault {
        let room = Arc::new(Semaphore::new(WAITING_BYTES_MAX));
        let mut is_subscribed = false;
        loop {
            match events.next().await {
                Ok(Event::Message(mut message)) => {
                    // A broker sends what waited for us before it confirms the subscription.
                    if !is_subscribed && message.delivery == Delivery::Direct {
                        message.delivery = Delivery::Queued;
                    }
                    let bytes = WAITING_BYTES_MAX.min(message.topic.len() + message.payload.len());
                    if let Ok(permit) = room.clone().acquire_many_owned(bytes as u32).await {
                        // Once the gateway is stopping it stays unacknowledged, and the broker keeps it.
                        let _ = messages.send((message, permit)).await;
                    }
                }
                Ok(Event::Subscribed(granted)) => {
                    is_subscribed = true;
                    let refused = self.filters.iter().zip(granted).filter(|(_, granted)| !granted);
                    let refused: Vec<_> = refused.map(|(filter, _)| filter.clone()).collect();
                    if refused.len() == self.filters.len() {
                        return Fault::Refused(refused);
                    }
                    tracing::info!(
                        "subscribed to {} as {}, with MQTT {version}",
                        self.broker,
                        self.client_id
                    );
                    self.report(
                        (!refused.is_empty()).then(|| format!("refuses the topics {refused:?}")),
                    );
                }
                Ok(Event::Other) => {}
                Err(error) => return error,
            }
        }
    }

    /// Stores the messages, and only then acknowledges them, in order.
    async fn store(
        &self,
        messages: &mut Vec<Waiting>,
        requests: &Requests,
        is_connected: impl Fn() -> bool,
    ) -> Result<(), Fault> {
        let mut messages = messages.drain(..).peekable();
        while messages.peek().is_some() {
            let (mut write, mut answers) = (self.shared.ingest.begin(&self.sender), Vec::new());
            while let Some((message, _room)) = messages.next_if(|_| !write.is_full()) {
                answers.push((message.packet_id, self.take(&message, &mut write).await.receipt));
            }
            write.store().await.map_err(Fault::Write)?;
            for (packet_id, receipt) in answers {
                let is_queued = packet_id.is_none_or(|packet_id| requests.acknowledge(packet_id))
                    && receipt.is_none_or(|(topic, receipt)| requests.publish(topic, receipt));
                // Acknowledgements keep their order, so none may follow one that was left out.
                if !is_queued && is_connected() {
                    return Err(Fault::Acknowledge);
                }
            }
        }
        Ok(())
    }

    async fn take(&self, message: &Message, write: &mut PendingWrite<'_>) -> Published {
        let (topic, payload) = (String::from_utf8_lossy(&message.topic), &message.payload);
        let mut is_wanted = false;
        self.wanted.matches(&topic, &mut |_, ()| is_wanted = true);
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
            write.set_delivery(self.index as u64 + 1, message.delivery);
            write.publish(&topic, payload).await
        }
    }

    fn report(&self, fault: Option<String>) {
        let faults = &self.shared.health.0;
        let Some(fault) = fault else { return drop(faults.lock().remove(&self.index)) };
        let fault = format!("the broker {} {fault}", self.broker);
        if faults.lock().insert(self.index, fault.clone()).as_ref() != Some(&fault) {
            tracing::warn!("{fault}");
        }
    }
}
