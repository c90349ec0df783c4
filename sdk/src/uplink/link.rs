//! One MQTT 5 connection, on a thread of its own.
//!
//! Each connection gets a new rumqttc client and event loop, and both are dropped at the first
//! error: rumqttc's own reconnects lose and reorder messages.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use rumqttc::NetworkOptions;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAck, PubAckReason, SubscribeReasonCode};
use rumqttc::v5::{self as mqtt, AsyncClient, EventLoop, MqttOptions};
use tokio::sync::oneshot;

use super::Address;
use super::window::IN_FLIGHT_MAX;
use crate::wire::{self, Receipt};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Room for a few void windows besides the live one.
const CHANNEL_LENGTH: usize = 8 * IN_FLIGHT_MAX;
/// A PUBLISH's fixed header, topic length, packet id and property length.
const PUBLISH_OVERHEAD_BYTES: usize = 10;

pub(crate) struct Login {
    pub(crate) client_id: String,
    /// A user name and a password.
    pub(crate) credentials: Option<(String, String)>,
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
    Closed(String),
}

/// Dropping it closes the connection.
pub(crate) struct Link {
    client: AsyncClient,
    topic: String,
    events: Receiver<Event>,
    _keep_open: oneshot::Sender<()>,
}

impl Link {
    /// Starts to connect. `wake` is called after each event.
    pub(crate) fn open(
        address: &Address,
        login: &Login,
        wake: impl Fn() + Send + 'static,
    ) -> std::io::Result<Self> {
        let (client, event_loop) = AsyncClient::new(options(address, login), CHANNEL_LENGTH);
        let (sender, events) = sync_channel(CHANNEL_LENGTH);
        let (keep_open, closed) = oneshot::channel();
        let topic = wire::batch_topic(&login.client_id);
        let mut connection = Connection {
            event_loop,
            client: client.clone(),
            receipt_topic: wire::receipt_topic(&login.client_id),
            overhead_bytes: PUBLISH_OVERHEAD_BYTES + topic.len(),
        };
        let runtime = tokio::runtime::Builder::new_current_thread;
        thread::Builder::new().name("saltline-mqtt".into()).spawn(move || {
            let cause = match runtime().enable_all().build() {
                Ok(runtime) => {
                    let cause = runtime.block_on(async {
                        tokio::select! {
                            Err(cause) = connection.run(&sender, &wake) => cause,
                            _ = closed => String::new(),
                        }
                    });
                    drop(connection);
                    // A name lookup may still be running, and nothing needs its answer.
                    runtime.shutdown_background();
                    cause
                }
                Err(error) => error.to_string(),
            };
            let _ = sender.send(Event::Closed(cause));
            wake();
        })?;
        Ok(Self { client, topic, events, _keep_open: keep_open })
    }

    pub(crate) fn poll_event(&self) -> Option<Event> {
        match self.events.try_recv() {
            Ok(event) => Some(event),
            Err(std::sync::mpsc::TryRecvError::Empty) => None,
            Err(_) => Some(Event::Closed("the connection's thread ended".into())),
        }
    }

    /// Returns false if the connection takes no more.
    pub(crate) fn publish(&self, payload: Vec<u8>) -> bool {
        self.client.try_publish(&self.topic, QoS::AtLeastOnce, false, payload).is_ok()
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
    if let Some((user, password)) = &login.credentials {
        options.set_credentials(user, password);
    }
    options
}

struct Connection {
    event_loop: EventLoop,
    client: AsyncClient,
    receipt_topic: String,
    overhead_bytes: usize,
}

impl Connection {
    /// Ends only with the reason why.
    async fn run(&mut self, events: &SyncSender<Event>, wake: impl Fn()) -> Result<(), String> {
        let emit = |event| {
            let sent = events.try_send(event);
            wake();
            sent.map_err(|_| "more messages arrived than the client could handle".to_owned())
        };
        let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, self.subscribe());
        emit(handshake.await.map_err(|_| "the server did not answer")??)?;
        loop {
            match self.next_packet().await? {
                Packet::PubAck(ack) => {
                    obstacle_in(&ack).map(Event::Obstacle).map(emit).transpose()?;
                    emit(Event::PubAck)?;
                }
                Packet::Publish(publish) => emit(match Receipt::decode(&publish.payload) {
                    Ok(receipt) => Event::Receipt(receipt),
                    Err(error) => Event::Obstacle(format!("a receipt is unreadable: {error}")),
                })?,
                _ => {}
            }
        }
    }

    async fn subscribe(&mut self) -> Result<Event, String> {
        let mut packet_bytes_max = u32::MAX;
        loop {
            match self.next_packet().await? {
                Packet::ConnAck(ack) => {
                    let limit = ack.properties.and_then(|properties| properties.max_packet_size);
                    packet_bytes_max = limit.unwrap_or(u32::MAX);
                    let topic = self.receipt_topic.clone();
                    self.client
                        .try_subscribe(topic, QoS::AtMostOnce)
                        .map_err(|error| error.to_string())?;
                }
                Packet::SubAck(ack) => {
                    let [SubscribeReasonCode::Success(_)] = ack.return_codes[..] else {
                        let (topic, codes) = (&self.receipt_topic, ack.return_codes);
                        return Err(format!("the server refused to subscribe {topic}: {codes:?}"));
                    };
                    let payload_bytes_max =
                        (packet_bytes_max as usize).saturating_sub(self.overhead_bytes);
                    return Ok(Event::Ready { payload_bytes_max });
                }
                _ => {}
            }
        }
    }

    async fn next_packet(&mut self) -> Result<Packet, String> {
        loop {
            match self.event_loop.poll().await.map_err(|error| error.to_string())? {
                mqtt::Event::Incoming(packet) => return Ok(packet),
                mqtt::Event::Outgoing(_) => {}
            }
        }
    }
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
