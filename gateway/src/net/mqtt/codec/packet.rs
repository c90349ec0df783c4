//! What a client sends once it is accepted, in one form for all versions.

use bytes::Bytes;
use bytestring::ByteString;

use crate::store::broker::QoS;
use crate::store::broker::sessions::{Options, Will};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V31,
    V311,
    V5,
}

/// The reason codes of MQTT 5 that the gateway sends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Success = 0,
    NoMatchingSubscribers = 0x10,
    NoSubscriptionExisted = 0x11,
    MalformedPacket = 0x81,
    ProtocolError = 0x82,
    UnsupportedProtocolVersion = 0x84,
    ClientIdentifierNotValid = 0x85,
    BadUserNameOrPassword = 0x86,
    NotAuthorized = 0x87,
    ServerUnavailable = 0x88,
    ServerBusy = 0x89,
    ServerShuttingDown = 0x8b,
    BadAuthenticationMethod = 0x8c,
    KeepAliveTimeout = 0x8d,
    SessionTakenOver = 0x8e,
    TopicFilterInvalid = 0x8f,
    TopicNameInvalid = 0x90,
    PacketIdentifierNotFound = 0x92,
    ReceiveMaximumExceeded = 0x93,
    TopicAliasInvalid = 0x94,
    PacketTooLarge = 0x95,
    QuotaExceeded = 0x97,
    PayloadFormatInvalid = 0x99,
}

/// A breach of the protocol, which ends the connection.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{1}")]
pub struct Violation(pub Reason, pub &'static str);

#[derive(Debug)]
pub enum Packet {
    Publish(Publish),
    Ack { kind: AckKind, packet_id: u16, is_failure: bool },
    Subscribe(Subscribe),
    Unsubscribe(Unsubscribe),
    Ping,
    Disconnect { keeps_will: bool, session_expiry: Option<u32> },
}

/// By its first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::enum_variant_names, reason = "the names in the specification")]
pub enum AckKind {
    PubAck = 0x40,
    PubRec = 0x50,
    PubRel = 0x62,
    PubComp = 0x70,
}

#[derive(Debug, Default)]
pub struct Publish {
    pub topic: ByteString,
    pub payload: Bytes,
    pub qos: QoS,
    pub retain: bool,
    pub dup: bool,
    /// 0 at QoS 0.
    pub packet_id: u16,
    pub alias: Option<u16>,
    pub expiry: Option<u32>,
    /// Those that subscribers get unchanged.
    pub properties: Vec<u8>,
}

impl From<Will> for Publish {
    fn from(Will { topic, payload, properties, qos, retain, expiry, .. }: Will) -> Self {
        let (topic, payload) = (topic.into(), payload.into());
        Self { topic, payload, qos, retain, expiry, properties, ..Self::default() }
    }
}

/// When a subscription gets the retained messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetainHandling {
    Always,
    IfNew,
    Never,
}

#[derive(Debug)]
pub struct Subscribe {
    pub packet_id: u16,
    pub filters: Vec<(ByteString, Options, RetainHandling)>,
}

#[derive(Debug)]
pub struct Unsubscribe {
    pub packet_id: u16,
    pub filters: Vec<ByteString>,
}
