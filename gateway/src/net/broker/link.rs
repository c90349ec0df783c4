//! One connection to a broker, in MQTT 5 or 3.1.1.
//!
//! Each connection has a rumqttc client of its own, so a late acknowledgement can never meet a packet id
//! that has been used again. No request waits: awaiting rumqttc's queue can deadlock.

use std::time::Duration;

use rumqttc::v5::mqttbytes::v5 as packets5;
use rumqttc::{self as v3, NetworkOptions, TlsConfiguration, Transport, v5};

use super::config::{Broker, Version};
use super::events::{Events, Source};
use super::fault::Fault;
use super::filters::unshared;

const KEEP_ALIVE: Duration = Duration::from_secs(30);
const CONNECT_SECS_MAX: u64 = 10;
/// How long the broker keeps messages for a gateway that is down.
pub const SESSION_EXPIRY_SECS: u32 = 7 * 86_400;
/// Messages that may await one sync. With the broker's queue, they must fit in its 65,535 packet ids.
const RECEIVE_MAX: u16 = 30_000;
/// The protocol's own limit. With a lower one, a larger message would vanish or come again for ever.
const PACKET_BYTES_MAX: u32 = 268_435_460;
/// An acknowledgement and a receipt for every packet id.
const REQUESTS_MAX: usize = 2 << 16;
/// The fixed header, topic length and property length of a PUBLISH.
const PUBLISH_OVERHEAD_BYTES: usize = 8;

/// What the broker has said of the session.
pub struct Session {
    pub is_resumed: bool,
    /// For how many seconds it keeps it, if it says so.
    pub expiry_secs: Option<u32>,
}

/// Retained, at QoS 1.
pub struct Will {
    pub topic: String,
    pub payload: Vec<u8>,
}

#[derive(Clone)]
pub enum Requests {
    V3(v3::AsyncClient),
    /// With the largest packet that the broker takes.
    V5(v5::AsyncClient, usize),
}

pub type Link = (Requests, Events, Session);

/// Tries MQTT 5 and then 3.1.1, unless the version is set.
pub async fn connect(broker: &Broker, client_id: &str, will: Option<&Will>) -> Result<Link, Fault> {
    use packets5::ConnectReturnCode::{RefusedProtocolVersion, UnsupportedProtocolVersion};
    use v5::ConnectionError::{ConnectionRefused, MqttState};

    let tls = broker.load_tls().await.map_err(Fault::Tls)?;
    let transport =
        tls.map_or(Transport::Tcp, |tls| Transport::Tls(TlsConfiguration::Rustls(tls.config())));
    if broker.version != Some(Version::V311) {
        match connect_v5(broker, client_id, will, transport.clone()).await {
            Ok(link) => return Ok(link),
            // An older broker hangs up, or answers in a form that MQTT 5 cannot read.
            Err(
                MqttState(_)
                | ConnectionRefused(RefusedProtocolVersion | UnsupportedProtocolVersion),
            ) if broker.version.is_none() => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(connect_v3(broker, client_id, will, transport).await?)
}

/// A certificate names an IPv6 address without its brackets.
fn host(broker: &Broker) -> &str {
    if broker.tls.is_some() { broker.host.trim_matches(['[', ']']) } else { &broker.host }
}

fn network_options() -> NetworkOptions {
    let mut network = NetworkOptions::new();
    network.set_tcp_nodelay(true);
    network.set_connection_timeout(CONNECT_SECS_MAX);
    network
}

async fn connect_v5(
    broker: &Broker,
    client_id: &str,
    will: Option<&Will>,
    transport: Transport,
) -> Result<Link, v5::ConnectionError> {
    let mut options = v5::MqttOptions::new(client_id, host(broker), broker.port);
    options
        .set_transport(transport)
        .set_network_options(network_options())
        .set_connection_timeout(CONNECT_SECS_MAX)
        .set_keep_alive(KEEP_ALIVE)
        .set_clean_start(false)
        .set_session_expiry_interval(Some(SESSION_EXPIRY_SECS))
        .set_receive_maximum(Some(RECEIVE_MAX))
        .set_max_packet_size(Some(PACKET_BYTES_MAX))
        .set_outgoing_inflight_upper_limit(100)
        .set_manual_acks(true);
    if let Some((user, password)) = &broker.credentials {
        options.set_credentials(user, password);
    }
    if let Some(Will { topic, payload }) = will {
        let qos = v5::mqttbytes::QoS::AtLeastOnce;
        options.set_last_will(packets5::LastWill::new(topic, payload.clone(), qos, true, None));
    }
    let (client, mut events) = v5::AsyncClient::new(options, REQUESTS_MAX);
    let (is_resumed, properties) = match events.poll().await? {
        v5::Event::Incoming(packets5::Packet::ConnAck(ack)) => {
            (ack.session_present, ack.properties)
        }
        _ => (false, None),
    };
    // A broker says 0 to ask for no pings, and rumqttc would send them without a pause.
    if events.options.keep_alive().is_zero() {
        events.options.set_keep_alive(KEEP_ALIVE);
    }
    let limit = properties.as_ref().and_then(|properties| properties.max_packet_size);
    let expiry_secs = properties.and_then(|properties| properties.session_expiry_interval);
    let requests = Requests::V5(client, limit.unwrap_or(PACKET_BYTES_MAX) as usize);
    let events = Events::new(Source::V5(Box::new(events)));
    Ok((requests, events, Session { is_resumed, expiry_secs }))
}

async fn connect_v3(
    broker: &Broker,
    client_id: &str,
    will: Option<&Will>,
    transport: Transport,
) -> Result<Link, v3::ConnectionError> {
    let packet_bytes_max = PACKET_BYTES_MAX as usize;
    let mut options = v3::MqttOptions::new(client_id, host(broker), broker.port);
    options
        .set_transport(transport)
        .set_keep_alive(KEEP_ALIVE)
        .set_clean_session(false)
        .set_max_packet_size(packet_bytes_max, packet_bytes_max)
        .set_manual_acks(true);
    if let Some((user, password)) = &broker.credentials {
        options.set_credentials(user, password);
    }
    if let Some(Will { topic, payload }) = will {
        options.set_last_will(v3::LastWill::new(
            topic,
            payload.clone(),
            v3::QoS::AtLeastOnce,
            true,
        ));
    }
    let (client, mut events) = v3::AsyncClient::new(options, REQUESTS_MAX);
    let is_resumed = matches!(
        events.set_network_options(network_options()).poll().await?,
        v3::Event::Incoming(v3::Packet::ConnAck(ack)) if ack.session_present
    );
    let events = Events::new(Source::V3(Box::new(events)));
    Ok((Requests::V3(client), events, Session { is_resumed, expiry_secs: None }))
}

/// Each method returns whether its request was queued.
impl Requests {
    pub fn version(&self) -> &'static str {
        if matches!(self, Self::V5(..)) { "5" } else { "3.1.1" }
    }

    pub fn subscribe(&self, filters: &[String]) -> bool {
        match self {
            Self::V3(client) => {
                let filter =
                    |path: &String| v3::SubscribeFilter::new(path.clone(), v3::QoS::AtLeastOnce);
                client.try_subscribe_many(filters.iter().map(filter)).is_ok()
            }
            Self::V5(client, _) => {
                let filter = |path: &String| packets5::Filter {
                    // Spares us our own receipts. The protocol forbids it on a shared subscription.
                    nolocal: unshared(path) == path,
                    retain_forward_rule: packets5::RetainForwardRule::Never,
                    ..packets5::Filter::new(path, v5::mqttbytes::QoS::AtLeastOnce)
                };
                client.try_subscribe_many(filters.iter().map(filter)).is_ok()
            }
        }
    }

    pub fn unsubscribe(&self, filter: &str) -> bool {
        match self {
            Self::V3(client) => client.try_unsubscribe(filter).is_ok(),
            Self::V5(client, _) => client.try_unsubscribe(filter).is_ok(),
        }
    }

    pub fn acknowledge(&self, pkid: u16) -> bool {
        match self {
            Self::V3(client) => {
                let publish = v3::Publish::new("", v3::QoS::AtLeastOnce, []);
                client.try_ack(&v3::Publish { pkid, ..publish }).is_ok()
            }
            Self::V5(client, _) => {
                let qos = v5::mqttbytes::QoS::AtLeastOnce;
                client.try_ack(&packets5::Publish { pkid, qos, ..Default::default() }).is_ok()
            }
        }
    }

    /// At QoS 0, so that it holds up no acknowledgement. A device that misses its receipt sends the batch again.
    pub fn publish(&self, topic: String, payload: Vec<u8>) -> bool {
        let bytes = PUBLISH_OVERHEAD_BYTES + topic.len() + payload.len();
        if matches!(self, Self::V5(_, limit) if bytes > *limit) {
            tracing::warn!("the receipt for {topic:?} is over the broker's packet limit");
            return true;
        }
        match self {
            Self::V3(client) => {
                client.try_publish(topic, v3::QoS::AtMostOnce, false, payload).is_ok()
            }
            Self::V5(client, _) => {
                client.try_publish(topic, v5::mqttbytes::QoS::AtMostOnce, false, payload).is_ok()
            }
        }
    }

    /// At QoS 1.
    pub fn retain(&self, topic: &str, payload: Vec<u8>) -> bool {
        match self {
            Self::V3(client) => {
                client.try_publish(topic, v3::QoS::AtLeastOnce, true, payload).is_ok()
            }
            Self::V5(client, _) => {
                client.try_publish(topic, v5::mqttbytes::QoS::AtLeastOnce, true, payload).is_ok()
            }
        }
    }

    pub fn disconnect(&self) -> bool {
        match self {
            Self::V3(client) => client.try_disconnect().is_ok(),
            Self::V5(client, _) => client.try_disconnect().is_ok(),
        }
    }
}
