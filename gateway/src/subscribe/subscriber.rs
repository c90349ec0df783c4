//! Storing what one broker delivers. One task reads the connection, and another stores and then acknowledges.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::link::{self, Event, Events, Message, Requests};
use super::{Broker, filters, identity};
use crate::access::Pass;
use crate::gateway::Gateway;
use crate::ingest::{Cause, Code, Intake, Outcome, Sender};
use crate::limits::OVERSIZED_HEAD_BYTES;
use crate::metrics::Source;
use crate::mqtt::FilterTree;

const RETRY_DELAY_MIN: Duration = Duration::from_millis(100);
const RETRY_DELAY_MAX: Duration = Duration::from_secs(5);
/// How long the last acknowledgements get to reach the broker.
const FAREWELL_TIME_MAX: Duration = Duration::from_secs(2);
/// Messages that are read and not yet decoded. Beyond this the socket is not read.
const WAITING_BYTES_MAX: usize = 32 << 20;
const WAITING_MESSAGES_MAX: usize = 32_768;

type Waiting = (Message, OwnedSemaphorePermit);

pub struct Subscriber {
    gateway: Arc<Gateway>,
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
    pub fn new(gateway: Arc<Gateway>, index: usize, client_id: String) -> Self {
        let broker = gateway.settings.subscribe[index].clone();
        let share =
            broker.group.as_ref().map(|group| format!("$share/{group}/")).unwrap_or_default();
        let filters = filters::without_overlap(&broker.topics);
        let filters = filters.iter().map(|filter| format!("{share}{filter}")).collect();
        let mut wanted = FilterTree::default();
        broker.topics.iter().for_each(|topic| wanted.insert(topic, 0, ()));
        let sender =
            Sender { name: broker.to_string().into(), source: Source::Broker, pass: Pass::open() };
        Self { gateway, index, broker, client_id, sender, filters, wanted }
    }

    /// Keeps a connection until `stopping`.
    pub async fn run(self, stopping: CancellationToken) {
        let (subscriber, mut delay) = (Arc::new(self), RETRY_DELAY_MIN);
        loop {
            let start = Instant::now();
            let outcome = subscriber.serve(&stopping).await;
            let Some(fault) = outcome.err().filter(|_| !stopping.is_cancelled()) else { return };
            subscriber.report(Some(format!("is away: {fault}")));
            if start.elapsed() > RETRY_DELAY_MAX {
                delay = RETRY_DELAY_MIN;
            }
            stopping.run_until_cancelled(sleep(delay.mul_f64(0.5 + fastrand::f64()))).await;
            delay = RETRY_DELAY_MAX.min(delay * 2);
        }
    }

    /// One connection, until it fails or the gateway stops.
    async fn serve(self: &Arc<Self>, stopping: &CancellationToken) -> Result<(), String> {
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
        let fault = timeout(FAREWELL_TIME_MAX, reader).await;
        Err(fault.ok().and_then(Result::ok).unwrap_or_default())
    }

    async fn subscribe(&self) -> Result<(Requests, Events), String> {
        let earlier =
            identity::earlier_filters(&*self.gateway.engine, &self.client_id, &self.filters);
        let earlier = earlier.await.map_err(|error| error.to_string())?;
        let (requests, events) = link::connect(&self.broker, &self.client_id).await?;
        // On every connection, since a broker may have kept the session and lost its subscriptions, or the reverse.
        let queued = earlier.iter().all(|filter| requests.unsubscribe(filter));
        if queued && requests.subscribe(&self.filters) {
            Ok((requests, events))
        } else {
            Err("its topics could not be subscribed to".into())
        }
    }

    /// Passes messages on, and sends what is queued. Returns why the connection ended.
    async fn read(
        self: Arc<Self>,
        mut events: Events,
        messages: mpsc::Sender<Waiting>,
        version: &'static str,
    ) -> String {
        let room = Arc::new(Semaphore::new(WAITING_BYTES_MAX));
        loop {
            match events.next().await {
                Ok(Event::Message(message)) => {
                    let bytes = WAITING_BYTES_MAX.min(message.topic.len() + message.payload.len());
                    if let Ok(permit) = room.clone().acquire_many_owned(bytes as u32).await {
                        // Once the gateway is stopping it stays unacknowledged, and the broker keeps it.
                        let _ = messages.send((message, permit)).await;
                    }
                }
                Ok(Event::Subscribed(granted)) => {
                    let refused = self.filters.iter().zip(granted).filter(|(_, granted)| !granted);
                    let refused: Vec<_> = refused.map(|(filter, _)| filter).collect();
                    if refused.len() == self.filters.len() {
                        return format!("it refuses the topics {refused:?}");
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
                Err(fault) => return fault,
            }
        }
    }

    /// Stores the messages, and only then acknowledges them, in order.
    async fn store(
        &self,
        messages: &mut Vec<Waiting>,
        requests: &Requests,
        is_connected: impl Fn() -> bool,
    ) -> Result<(), String> {
        let mut messages = messages.drain(..).peekable();
        while messages.peek().is_some() {
            let (mut intake, mut answers) = (Intake::new(&self.gateway, &self.sender), Vec::new());
            while let Some((message, _room)) = messages.next_if(|_| !intake.is_full()) {
                answers.push((message.packet_id, self.take(&message, &mut intake).receipt));
            }
            intake.store().await.map_err(|error| format!("its messages wait, since {error}"))?;
            for (packet_id, receipt) in answers {
                let is_queued = packet_id.is_none_or(|packet_id| requests.acknowledge(packet_id))
                    && receipt.is_none_or(|(topic, receipt)| requests.publish(topic, receipt));
                // Acknowledgements keep their order, so none may follow one that was left out.
                if !is_queued && is_connected() {
                    return Err("it does not take acknowledgements".into());
                }
            }
        }
        Ok(())
    }

    fn take(&self, message: &Message, intake: &mut Intake<'_>) -> Outcome {
        let (topic, payload) = (String::from_utf8_lossy(&message.topic), &message.payload);
        let mut is_wanted = false;
        self.wanted.matches(&topic, &mut |_, ()| is_wanted = true);
        let limit = self.gateway.settings.max_message_bytes();
        if message.is_replayed || !is_wanted {
            Outcome::default()
        } else if payload.len() > limit {
            let reason =
                format!("a message of {} bytes is over the limit of {limit}", payload.len());
            intake.refuse(
                &topic,
                &payload[..OVERSIZED_HEAD_BYTES],
                Cause::new(Code::TooLarge, reason),
            );
            Outcome::default()
        } else {
            intake.publish(&topic, payload)
        }
    }

    fn report(&self, fault: Option<String>) {
        let fault = fault.map(|fault| format!("the broker {} {fault}", self.broker));
        self.gateway.brokers.report(self.index, fault);
    }
}
