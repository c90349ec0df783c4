//! One view of the protocol versions: every packet reads and writes as its MQTT 5 form.

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::version::{ProtocolVersion, VersionCodec};
use rmqtt_codec::{v3, v5};
use tokio_util::codec::{Decoder, Encoder};

use crate::base::limits::CONNECT_BYTES_MAX;

pub enum Codec {
    V3(v3::Codec),
    V5(v5::Codec),
}

impl Codec {
    /// The codec for the CONNECT that `bytes` start with. `None` until enough of it has come.
    pub fn detect(bytes: &mut BytesMut) -> Result<Option<Self>, DecodeError> {
        Ok(match VersionCodec.decode(bytes)? {
            Some(ProtocolVersion::MQTT3) => Some(Self::V3(v3::Codec::new(CONNECT_BYTES_MAX))),
            Some(ProtocolVersion::MQTT5) => {
                set_clean_start(bytes).map(|()| Self::V5(v5::Codec::new(CONNECT_BYTES_MAX, 0)))
            }
            None => None,
        })
    }

    pub fn set_max_incoming(&mut self, bytes: u32) {
        match self {
            Self::V3(codec) => codec.set_max_size(bytes),
            Self::V5(codec) => codec.set_max_inbound_size(bytes),
        }
    }

    #[inline]
    pub fn decode(&mut self, bytes: &mut BytesMut) -> Result<Option<v5::Packet>, DecodeError> {
        Ok(match self {
            Self::V3(codec) => codec.decode(bytes)?.map(|(packet, _)| from_v3(packet)),
            Self::V5(codec) => codec.decode(bytes)?.map(|(packet, _)| {
                if let v5::Packet::Connect(connect) = &packet
                    && let Some(bytes) = connect.max_packet_size
                {
                    codec.set_max_outbound_size(bytes.get());
                }
                packet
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

/// Sets Clean Start in an MQTT 5 CONNECT. `None` until its flags have come.
///
/// The decoder refuses an empty client id without it, as only MQTT 3 should, and that is how Paho reconnects.
/// No session outlives its connection, so the flag changes nothing else.
fn set_clean_start(connect: &mut [u8]) -> Option<()> {
    const BEFORE_FLAGS: &[u8] = b"\0\x04MQTT\x05";
    const CLEAN_START: u8 = 0b10;
    let (header_bytes, _) = packet_bytes(connect)?;
    *connect.get_mut(header_bytes + BEFORE_FLAGS.len())? |= CLEAN_START;
    Some(())
}

#[inline]
fn from_v3(packet: v3::Packet) -> v5::Packet {
    match packet {
        v3::Packet::Connect(connect) => v5::Packet::Connect(Box::new(v5::Connect {
            client_id: connect.client_id,
            username: connect.username,
            password: connect.password,
            keep_alive: connect.keep_alive,
            last_will: connect.last_will.map(|will| v5::LastWill {
                qos: will.qos,
                retain: will.retain,
                topic: will.topic,
                message: will.message,
                will_delay_interval_sec: None,
                correlation_data: None,
                message_expiry_interval: None,
                content_type: None,
                user_properties: Vec::new(),
                is_utf8_payload: None,
                response_topic: None,
            }),
            ..Default::default()
        })),
        v3::Packet::Publish(publish) => v5::Packet::Publish(publish),
        v3::Packet::PublishRelease { packet_id } => {
            v5::Packet::PublishRelease(v5::PublishAck2 { packet_id, ..Default::default() })
        }
        v3::Packet::Subscribe { packet_id, topic_filters } => {
            let filters = topic_filters.into_iter().map(|(filter, _)| (filter, Default::default()));
            let (topic_filters, id, user_properties) = (filters.collect(), None, Vec::new());
            v5::Packet::Subscribe(v5::Subscribe { packet_id, id, user_properties, topic_filters })
        }
        v3::Packet::Unsubscribe { packet_id, topic_filters } => {
            let user_properties = Vec::new();
            v5::Packet::Unsubscribe(v5::Unsubscribe { packet_id, user_properties, topic_filters })
        }
        v3::Packet::PingRequest => v5::Packet::PingRequest,
        v3::Packet::Disconnect => v5::Packet::Disconnect(v5::Disconnect::default()),
        // The rest only a server sends, or they answer what we never send. One stands for them all.
        _ => v5::Packet::PingResponse,
    }
}

#[inline]
fn to_v3(packet: v5::Packet) -> Option<v3::Packet> {
    Some(match packet {
        v5::Packet::ConnectAck(ack) => {
            use {v3::ConnectAckReason as Code, v5::ConnectAckReason as Reason};
            let return_code = match ack.reason_code {
                Reason::Success => Code::ConnectionAccepted,
                Reason::UnsupportedProtocolVersion => Code::UnacceptableProtocolVersion,
                Reason::ClientIdentifierNotValid => Code::IdentifierRejected,
                Reason::BadUserNameOrPassword => Code::BadUserNameOrPassword,
                Reason::NotAuthorized => Code::NotAuthorized,
                _ => Code::ServiceUnavailable,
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

pub fn at_most_once(topic: ByteString, payload: Bytes) -> Publish {
    let qos = QoS::AtMostOnce;
    Publish { dup: false, retain: false, qos, topic, packet_id: None, payload, properties: None }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_empty_id_needs_no_clean_start_however_the_connect_is_split() {
        let connect = b"\x10\x0d\0\x04MQTT\x05\0\0\x3c\0\0\0";
        for first_part in 0..connect.len() {
            let mut input = BytesMut::from(&connect[..first_part]);
            let early = Codec::detect(&mut input).unwrap();
            input.extend_from_slice(&connect[first_part..]);
            let mut codec = early.or_else(|| Codec::detect(&mut input).unwrap()).unwrap();
            assert!(matches!(codec.decode(&mut input), Ok(Some(v5::Packet::Connect(_)))));
        }
    }
}
