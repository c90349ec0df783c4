//! One MQTT 5 connection, on a thread of its own.
//!
//! Each connection gets a new rumqttc client and event loop, and both are dropped at the first
//! error: rumqttc's own reconnects lose and reorder messages.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

use rumqttc::NetworkOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    ConnectReturnCode, Filter, Packet, PubAck, PubAckReason, SubscribeReasonCode,
};
use rumqttc::v5::{self as mqtt, AsyncClient, EventLoop, MqttOptions};

use super::Address;
use super::commands::{Inbox, UNACKNOWLEDGED_MAX};
use super::window::IN_FLIGHT_MAX;
use crate::runtime::Runtime;
use crate::wire::{self, Receipt};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for a few cancelled windows besides the live one.
const CHANNEL_LENGTH: usize = 8 * IN_FLIGHT_MAX;
/// A PUBLISH's fixed header, topic length, packet id and property length.
const PUBLISH_OVERHEAD_BYTES: usize = 10;

#[derive(Clone, Default)]
pub(crate) struct Login {
    pub(crate) client_id: String,
    /// A user name and a password.
    pub(crate) credentials: Option<(String, String)>,
    /// There if the program takes commands.
    pub(crate) inbox: Option<Arc<Inbox>>,
    /// There whenever an address asks for TLS.
    #[cfg(feature = "tls")]
    pub(crate) tls: Option<crate::Tls>,
}

pub(crate) enum Event {
    /// Receipts can now arrive, and payloads up to this size can be published.
    Ready {
        payload_bytes_max: usize,
    },
    PubAck,
    Receipt(Receipt),
    /// The server said something that explains missing receipts.
    Obstacle(String),
    /// The answer to the subscription to commands: why some will not come, if that is so.
    Listening(Option<String>),
    Closed(LinkError),
}

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LinkError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Mqtt(Box<mqtt::ConnectionError>),
    #[error("the server did not answer")]
    NoHandshake,
    #[error("the server refused to subscribe {0}: {1:?}")]
    NoSubscription(String, Vec<SubscribeReasonCode>),
    /// With the last obstacle.
    #[error("{0}")]
    NoReceipts(String),
    #[error("more messages arrived than the client could handle")]
    Overrun,
    #[error("the connection takes no more batches")]
    Full,
    #[error("the connection's thread ended")]
    Ended,
}

impl LinkError {
    /// Whether the server will not have this client, however often it asks.
    pub(crate) fn is_denial(&self) -> bool {
        use ConnectReturnCode::{
            BadUserNamePassword, Banned, ClientIdentifierNotValid, NotAuthorized,
        };
        matches!(self, Self::NoSubscription(..))
            || matches!(self, Self::Mqtt(error) if matches!(**error, mqtt::ConnectionError::ConnectionRefused(
                ClientIdentifierNotValid | BadUserNamePassword | NotAuthorized | Banned
            )))
    }
}

/// Dropping it closes the connection.
pub(crate) struct Link {
    client: AsyncClient,
    topic: String,
    events: Receiver<Event>,
    _runtime: Runtime,
}

impl Link {
    /// Starts to connect. `wake` is called after each event.
    pub(crate) fn open(
        address: &Address,
        login: &Login,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> std::io::Result<Self> {
        let (client, event_loop) = AsyncClient::new(options(address, login), CHANNEL_LENGTH);
        let (sender, events) = sync_channel(CHANNEL_LENGTH);
        let topic = wire::batch_topic(&login.client_id);
        let connection = Connection {
            event_loop,
            client: client.clone(),
            receipt_topic: wire::receipt_topic(&login.client_id),
            inbox: login.inbox.clone(),
            overhead_bytes: PUBLISH_OVERHEAD_BYTES + topic.len(),
        };
        let runtime = Runtime::start("saltline-mqtt")?;
        runtime.handle.spawn(async move {
            let Err(cause) = connection.run(&sender, &wake).await else { return };
            let _ = sender.send(Event::Closed(cause));
            wake();
        });
        Ok(Self { client, topic, events, _runtime: runtime })
    }

    pub(crate) fn poll_event(&self) -> Option<Event> {
        match self.events.try_recv() {
            Ok(event) => Some(event),
            Err(std::sync::mpsc::TryRecvError::Empty) => None,
            Err(_) => Some(Event::Closed(LinkError::Ended)),
        }
    }

    pub(crate) fn publish(&self, payload: Vec<u8>) -> Result<(), LinkError> {
        let queued = self.client.try_publish(&self.topic, QoS::AtLeastOnce, false, payload);
        queued.map_err(|_| LinkError::Full)
    }
}

fn options(address: &Address, login: &Login) -> MqttOptions {
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    // A certificate names an IPv6 address without its brackets.
    let host = if address.is_tls { address.host.trim_matches(['[', ']']) } else { &address.host };
    let mut options = MqttOptions::new(&login.client_id, host, address.port);
    #[cfg(feature = "tls")]
    if let Some(tls) = login.tls.as_ref().filter(|_| address.is_tls) {
        options.set_transport(rumqttc::Transport::Tls(rumqttc::TlsConfiguration::Rustls(
            tls.config(),
        )));
    }
    options
        .set_network_options(network)
        .set_connection_timeout(HANDSHAKE_TIMEOUT.as_secs())
        .set_max_packet_size(Some(wire::RECEIPT_BYTES_MAX as u32 + 1024))
        .set_outgoing_inflight_upper_limit(IN_FLIGHT_MAX as u16);
    if login.inbox.is_some() {
        options.set_manual_acks(true).set_receive_maximum(Some(UNACKNOWLEDGED_MAX));
    }
    if let Some((user, password)) = &login.credentials {
        options.set_credentials(user, password);
    }
    options
}

struct Connection {
    event_loop: EventLoop,
    client: AsyncClient,
    receipt_topic: String,
    inbox: Option<Arc<Inbox>>,
    overhead_bytes: usize,
}

impl Connection {
    /// Ends only with the reason why.
    async fn run(mut self, events: &SyncSender<Event>, wake: impl Fn()) -> Result<(), LinkError> {
        let emit = |event| {
            let sent = events.try_send(event);
            wake();
            sent.map_err(|_| LinkError::Overrun)
        };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.subscribe());
        emit(handshake.await.map_err(|_| LinkError::NoHandshake)??)?;
        // On their own, so that a server that refuses them still takes points.
        let topics = Vec::from_iter(self.inbox.iter().flat_map(|inbox| inbox.topics()).cloned());
        if !topics.is_empty() {
            let filters = topics.iter().map(|topic| Filter::new(topic, QoS::AtLeastOnce));
            self.client.try_subscribe_many(filters).map_err(|_| LinkError::Full)?;
        }
        loop {
            match self.next_packet().await? {
                Packet::PubAck(ack) => {
                    obstacle_in(&ack).map(Event::Obstacle).map(emit).transpose()?;
                    emit(Event::PubAck)?;
                }
                Packet::SubAck(ack) => emit(Event::Listening(refusal(&topics, &ack.return_codes)))?,
                Packet::Publish(publish) if publish.topic != self.receipt_topic => {
                    let is_taken =
                        self.inbox.as_ref().is_none_or(|it| it.add(publish, &self.client));
                    is_taken.then_some(()).ok_or(LinkError::Overrun)?;
                }
                Packet::Publish(publish) => emit(match Receipt::decode(&publish.payload) {
                    Ok(receipt) => Event::Receipt(receipt),
                    Err(error) => Event::Obstacle(format!("a receipt is unreadable: {error}")),
                })?,
                _ => {}
            }
        }
    }

    async fn subscribe(&mut self) -> Result<Event, LinkError> {
        let mut packet_bytes_max = u32::MAX;
        loop {
            match self.next_packet().await? {
                Packet::ConnAck(ack) => {
                    let limit = ack.properties.and_then(|properties| properties.max_packet_size);
                    packet_bytes_max = limit.unwrap_or(u32::MAX);
                    let topic = self.receipt_topic.clone();
                    let queued = self.client.try_subscribe(topic, QoS::AtMostOnce);
                    queued.map_err(|_| LinkError::Full)?;
                }
                Packet::SubAck(ack) => {
                    let [SubscribeReasonCode::Success(_)] = ack.return_codes[..] else {
                        let topic = self.receipt_topic.clone();
                        return Err(LinkError::NoSubscription(topic, ack.return_codes));
                    };
                    let payload_bytes_max =
                        (packet_bytes_max as usize).saturating_sub(self.overhead_bytes);
                    return Ok(Event::Ready { payload_bytes_max });
                }
                _ => {}
            }
        }
    }

    async fn next_packet(&mut self) -> Result<Packet, LinkError> {
        loop {
            match self.event_loop.poll().await.map_err(|error| LinkError::Mqtt(error.into()))? {
                mqtt::Event::Incoming(packet) => return Ok(packet),
                mqtt::Event::Outgoing(_) => {}
            }
        }
    }
}

fn refusal(topics: &[String], codes: &[SubscribeReasonCode]) -> Option<String> {
    let mut answers = topics.iter().zip(codes);
    let (topic, code) =
        answers.find(|(_, code)| !matches!(code, SubscribeReasonCode::Success(_)))?;
    Some(LinkError::NoSubscription(topic.clone(), vec![*code]).to_string())
}

fn obstacle_in(ack: &PubAck) -> Option<String> {
    let detail = ack.properties.as_ref().and_then(|properties| properties.reason_string.as_ref());
    match (ack.reason, detail) {
        (PubAckReason::Success, _) => None,
        (PubAckReason::NoMatchingSubscribers, _) => {
            Some("no gateway subscribes to the broker".into())
        }
        (code, None) => Some(format!("the server refused a batch: {code:?}")),
        (code, Some(detail)) => Some(format!("the server refused a batch: {detail} ({code:?})")),
    }
}
