//! One view of the protocol versions: every packet reads and writes as its MQTT 5 form.

use std::num::NonZeroU16;

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::version::{ProtocolVersion, VersionCodec};
use rmqtt_codec::{v3, v5};
use tokio_util::codec::{Decoder, Encoder};

use crate::limits::CONNECT_BYTES_MAX;

pub enum Codec {
    V3(v3::Codec),
    V5(v5::Codec),
}

/// What a client can send.
pub enum Incoming {
    Connect(Box<Connect>),
    Publish(Box<Publish>),
    Release(NonZeroU16),
    /// Filters, each with whether the client's own messages are left out.
    Subscribe(NonZeroU16, Vec<(ByteString, bool)>),
    Unsubscribe(NonZeroU16, Vec<ByteString>),
    Ping,
    Disconnect {
        publish_will: bool,
    },
    /// A packet that only a server sends, or that answers one we never send.
    Unexpected,
}

pub struct Connect {
    pub client_id: ByteString,
    pub username: Option<ByteString>,
    pub password: Option<Bytes>,
    pub keep_alive_secs: u16,
    pub will: Option<(ByteString, Bytes)>,
    pub wants_extended_auth: bool,
}

impl Codec {
    /// The codec for the CONNECT that `bytes` start with. `None` until enough of it has come.
    pub fn detect(bytes: &mut BytesMut) -> Result<Option<Self>, DecodeError> {
        Ok(VersionCodec.decode(bytes)?.map(|version| match version {
            ProtocolVersion::MQTT3 => Self::V3(v3::Codec::new(CONNECT_BYTES_MAX)),
            ProtocolVersion::MQTT5 => Self::V5(v5::Codec::new(CONNECT_BYTES_MAX, 0)),
        }))
    }

    pub fn set_max_incoming(&mut self, bytes: u32) {
        match self {
            Self::V3(codec) => codec.set_max_size(bytes),
            Self::V5(codec) => codec.set_max_inbound_size(bytes),
        }
    }

    #[inline]
    pub fn decode(&mut self, bytes: &mut BytesMut) -> Result<Option<Incoming>, DecodeError> {
        Ok(match self {
            Self::V3(codec) => codec.decode(bytes)?.map(|(packet, _)| from_v3(packet)),
            Self::V5(codec) => codec.decode(bytes)?.map(|(packet, _)| {
                if let v5::Packet::Connect(connect) = &packet
                    && let Some(bytes) = connect.max_packet_size
                {
                    codec.set_max_outbound_size(bytes.get());
                }
                from_v5(packet)
            }),
        })
    }

    /// Appends a packet, unless the client's version has none like it or it is over the client's size limit.
    #[inline]
    pub fn encode(&mut self, packet: v5::Packet, out: &mut BytesMut) {
        let encoded = match self {
            Self::V3(codec) => to_v3(packet).map_or(Ok(()), |packet| codec.encode(packet, out)),
            Self::V5(codec) => codec.encode(packet, out),
        };
        if let Err(error) = encoded {
            tracing::debug!("left out a packet: {error}");
        }
    }
}

#[inline]
fn from_v3(packet: v3::Packet) -> Incoming {
    match packet {
        v3::Packet::Connect(connect) => Incoming::Connect(Box::new(Connect {
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            keep_alive_secs: connect.keep_alive,
            will: connect.last_will.map(|will| (will.topic, will.message)),
            wants_extended_auth: false,
        })),
        v3::Packet::Publish(publish) => Incoming::Publish(publish),
        v3::Packet::PublishRelease { packet_id } => Incoming::Release(packet_id),
        v3::Packet::Subscribe { packet_id, topic_filters } => Incoming::Subscribe(
            packet_id,
            topic_filters.into_iter().map(|(filter, _)| (filter, false)).collect(),
        ),
        v3::Packet::Unsubscribe { packet_id, topic_filters } => {
            Incoming::Unsubscribe(packet_id, topic_filters)
        }
        v3::Packet::PingRequest => Incoming::Ping,
        v3::Packet::Disconnect => Incoming::Disconnect { publish_will: false },
        _ => Incoming::Unexpected,
    }
}

#[inline]
fn from_v5(packet: v5::Packet) -> Incoming {
    match packet {
        v5::Packet::Connect(connect) => Incoming::Connect(Box::new(Connect {
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            keep_alive_secs: connect.keep_alive,
            will: connect.last_will.map(|will| (will.topic, will.message)),
            wants_extended_auth: connect.auth_method.is_some(),
        })),
        v5::Packet::Publish(publish) => Incoming::Publish(publish),
        v5::Packet::PublishRelease(release) => Incoming::Release(release.packet_id),
        v5::Packet::Subscribe(subscribe) => {
            let filters = subscribe
                .topic_filters
                .into_iter()
                .map(|(filter, options)| (filter, options.no_local));
            Incoming::Subscribe(subscribe.packet_id, filters.collect())
        }
        v5::Packet::Unsubscribe(request) => {
            Incoming::Unsubscribe(request.packet_id, request.topic_filters)
        }
        v5::Packet::PingRequest => Incoming::Ping,
        v5::Packet::Disconnect(disconnect) => Incoming::Disconnect {
            publish_will: disconnect.reason_code != v5::DisconnectReasonCode::NormalDisconnection,
        },
        _ => Incoming::Unexpected,
    }
}

#[inline]
fn to_v3(packet: v5::Packet) -> Option<v3::Packet> {
    Some(match packet {
        v5::Packet::ConnectAck(ack) => {
            let return_code = match ack.reason_code {
                v5::ConnectAckReason::Success => v3::ConnectAckReason::ConnectionAccepted,
                v5::ConnectAckReason::UnsupportedProtocolVersion => {
                    v3::ConnectAckReason::UnacceptableProtocolVersion
                }
                v5::ConnectAckReason::ClientIdentifierNotValid => {
                    v3::ConnectAckReason::IdentifierRejected
                }
                v5::ConnectAckReason::BadUserNameOrPassword => {
                    v3::ConnectAckReason::BadUserNameOrPassword
                }
                v5::ConnectAckReason::NotAuthorized => v3::ConnectAckReason::NotAuthorized,
                _ => v3::ConnectAckReason::ServiceUnavailable,
            };
            v3::Packet::ConnectAck(v3::ConnectAck { return_code, session_present: false })
        }
        v5::Packet::Publish(publish) => v3::Packet::Publish(publish),
        v5::Packet::PublishAck(ack) => v3::Packet::PublishAck { packet_id: ack.packet_id },
        v5::Packet::PublishReceived(ack) => {
            v3::Packet::PublishReceived { packet_id: ack.packet_id }
        }
        v5::Packet::PublishComplete(ack) => {
            v3::Packet::PublishComplete { packet_id: ack.packet_id }
        }
        v5::Packet::SubscribeAck(ack) => {
            let code = |reason| match reason {
                v5::SubscribeAckReason::GrantedQos0 => {
                    v3::SubscribeReturnCode::Success(QoS::AtMostOnce)
                }
                _ => v3::SubscribeReturnCode::Failure,
            };
            v3::Packet::SubscribeAck {
                packet_id: ack.packet_id,
                status: ack.status.into_iter().map(code).collect(),
            }
        }
        v5::Packet::UnsubscribeAck(ack) => v3::Packet::UnsubscribeAck { packet_id: ack.packet_id },
        v5::Packet::PingResponse => v3::Packet::PingResponse,
        _ => return None,
    })
}

/// The sizes of the fixed header and of the rest of the packet that `bytes` start with, once they are known.
#[inline]
pub fn packet_bytes(bytes: &[u8]) -> Option<(usize, usize)> {
    const HEADER_BYTES_MAX: usize = 5;
    let header = bytes.get(1..bytes.len().min(HEADER_BYTES_MAX))?;
    let mut reader = saltline_engine::encoding::Reader(header);
    let body = reader.count().ok()?;
    Some((1 + header.len() - reader.0.len(), body))
}

/// The topic and first bytes of the PUBLISH that `bytes` start with, for one that is too large to decode.
pub fn publish_head(bytes: &[u8]) -> Option<(&str, &[u8])> {
    const PUBLISH: u8 = 3;
    let mut reader = saltline_engine::encoding::Reader(bytes);
    let is_publish = reader.byte().ok()? >> 4 == PUBLISH;
    reader.varint().ok().filter(|_| is_publish)?;
    let topic = reader
        .array()
        .and_then(|length| reader.bytes(u16::from_be_bytes(length).into()))
        .unwrap_or_default();
    Some((str::from_utf8(topic).unwrap_or_default(), reader.0))
}
