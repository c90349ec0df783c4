//! From a client's first bytes to its CONNACK.

use std::time::Instant;

use bytes::BytesMut;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::v3;
use rmqtt_codec::v5::{Connect, ConnectAck, ConnectAckReason, Packet};

use super::machine::Connection;
use crate::base::limits::HANDSHAKE_TIME_MAX;
use crate::net::mqtt::codec::Codec;
use crate::store::access::Denial;
use crate::store::access::refusals::{Cause, Refusal};

/// Why a client is not accepted.
#[derive(Debug)]
pub enum ConnectError {
    NotMqtt,
    UnsupportedVersion,
    Malformed,
    TooLarge,
    ExtendedAuth,
    NoClientId,
    Denied(Denial),
    /// With the limit.
    TooManyClients(usize),
}

impl ConnectError {
    pub fn refusal(&self) -> Refusal {
        let words = match self {
            Self::NotMqtt => "it does not speak MQTT, or uses TLS on a port without",
            Self::UnsupportedVersion => "it does not speak MQTT 3.1, 3.1.1 or 5",
            Self::Malformed => "its CONNECT is malformed",
            Self::TooLarge => "its CONNECT is too large",
            Self::ExtendedAuth => "it asks for extended authentication",
            Self::NoClientId => "it asks for a session without a client id",
            Self::Denied(denial) => return denial.refusal(),
            Self::TooManyClients(_) => {
                return Refusal(Cause::Unavailable, "max_mqtt_connections is reached");
            }
        };
        Refusal(Cause::Protocol, words)
    }

    /// The code and reason string of its CONNACK, if the protocol has one for it.
    fn answer(&self) -> Option<(ConnectAckReason, Option<String>)> {
        use ConnectAckReason as Reason;
        Some(match self {
            Self::NotMqtt | Self::Malformed => return None,
            Self::UnsupportedVersion => (Reason::UnsupportedProtocolVersion, None),
            Self::TooLarge => (Reason::PacketTooLarge, None),
            Self::ExtendedAuth => (Reason::BadAuthenticationMethod, None),
            Self::NoClientId => (Reason::ClientIdentifierNotValid, None),
            Self::Denied(denial @ (Denial::Missing | Denial::Nameless)) => {
                (Reason::NotAuthorized, Some(denial.to_string()))
            }
            Self::Denied(denial @ (Denial::Malformed | Denial::Unknown | Denial::Expired)) => {
                (Reason::BadUserNameOrPassword, Some(denial.to_string()))
            }
            Self::Denied(Denial::Unchecked(_)) => (Reason::ServerUnavailable, None),
            Self::TooManyClients(limit) => {
                let reason = format!(
                    "{limit} clients are connected, which is the limit (max_mqtt_connections)"
                );
                (Reason::QuotaExceeded, Some(reason))
            }
        })
    }
}

pub struct Handshake {
    /// What has been read.
    pub input: BytesMut,
    /// A client that is neither accepted nor refused by then is closed without a word.
    pub deadline: Instant,
    /// That of MQTT 3, until the client's version is known.
    codec: Codec,
    knows_version: bool,
}

impl Handshake {
    pub fn new(now: Instant, input: BytesMut) -> Self {
        let codec = Codec::V3(v3::Codec::default());
        Self { input, deadline: now + HANDSHAKE_TIME_MAX, codec, knows_version: false }
    }

    /// `None` until all of the CONNECT is in `input`.
    pub fn poll_connect(&mut self) -> Result<Option<Box<Connect>>, ConnectError> {
        if !self.knows_version {
            self.codec = match Codec::detect(&mut self.input) {
                Ok(Some(codec)) => codec,
                Ok(None) => return Ok(None),
                Err(DecodeError::InvalidProtocol) => return Err(ConnectError::UnsupportedVersion),
                Err(_) => return Err(ConnectError::NotMqtt),
            };
            self.knows_version = true;
        }
        match self.codec.decode(&mut self.input) {
            Ok(None) => Ok(None),
            Ok(Some(Packet::Connect(connect))) if connect.auth_method.is_some() => {
                Err(ConnectError::ExtendedAuth)
            }
            Ok(Some(Packet::Connect(connect))) => Ok(Some(connect)),
            Err(DecodeError::InvalidClientId) => Err(ConnectError::NoClientId),
            Err(DecodeError::MaxSizeExceeded { .. }) => Err(ConnectError::TooLarge),
            _ => Err(ConnectError::Malformed),
        }
    }

    /// What to send before closing.
    pub fn refuse(mut self, error: &ConnectError) -> BytesMut {
        let mut output = BytesMut::new();
        if let Some((reason_code, reason)) = error.answer() {
            let reason_string = reason.map(Into::into);
            let ack = ConnectAck { reason_code, reason_string, ..ConnectAck::default() };
            self.codec.encode(Packet::ConnectAck(Box::new(ack)), &mut output);
        }
        output
    }

    /// Also returns the client's id: its own, or else the one that it is given.
    pub fn accept<W>(
        self,
        now: Instant,
        connect: Connect,
        max_packet_bytes: usize,
    ) -> (Connection<W>, String) {
        let assigned =
            connect.client_id.is_empty().then(|| format!("anonymous-{:016x}", fastrand::u64(..)));
        let client_id = assigned.clone().unwrap_or_else(|| connect.client_id.to_string());
        let ack = ConnectAck {
            assigned_client_id: assigned.map(Into::into),
            max_packet_size: Some(max_packet_bytes as u32),
            // No session outlives its connection.
            session_expiry_interval_secs: Some(0),
            subscription_identifiers_available: false,
            shared_subscription_available: false,
            ..ConnectAck::default()
        };
        let mut connection =
            Connection::new(now, self.codec, self.input, connect, max_packet_bytes);
        connection.send(Packet::ConnectAck(Box::new(ack)));
        (connection, client_id)
    }
}
