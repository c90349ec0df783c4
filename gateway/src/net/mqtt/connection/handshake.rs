//! From a client's first bytes to its CONNACK.

use std::time::Instant;

use bytes::BytesMut;

use super::inbox::Inbox;
use super::machine::{Connection, End};
use super::outbox::Outbox;
use crate::base::limits::{CONNECT_BYTES_MAX, HANDSHAKE_TIME_MAX};
use crate::net::mqtt::codec::{
    self, Connect, ConnectAck, Encoder, Greeting, Reason, Version, Violation,
};
use crate::store::access::Denial;
use crate::store::access::refusals::{Cause, Refusal};
use crate::store::broker::progress::Unfinished;

/// Why a client is not accepted.
#[derive(Debug)]
pub enum ConnectError {
    NotMqtt,
    UnsupportedVersion,
    Malformed(Violation),
    TooLarge,
    ExtendedAuth,
    NoClientId,
    Denied(Denial),
    /// With the limit.
    TooManyClients(usize),
    TooManySessions,
    SessionUnreadable,
}

impl ConnectError {
    pub fn refusal(&self) -> Refusal {
        let words = match self {
            Self::NotMqtt => "it does not speak MQTT, or uses TLS on a port without",
            Self::UnsupportedVersion => "it does not speak MQTT 3.1, 3.1.1 or 5",
            Self::Malformed(_) => "its CONNECT is malformed",
            Self::TooLarge => "its CONNECT is too large",
            Self::ExtendedAuth => "it asks for extended authentication",
            Self::NoClientId => "it has no client id, which MQTT 3.1 and a session need",
            Self::Denied(denial) => return denial.refusal(),
            Self::TooManyClients(_) => {
                return Refusal(Cause::Unavailable, "max_mqtt_connections is reached");
            }
            Self::TooManySessions => {
                return Refusal(Cause::Unavailable, "its token or address has too many sessions");
            }
            Self::SessionUnreadable => {
                return Refusal(Cause::Unavailable, "its session cannot be read from storage");
            }
        };
        Refusal(Cause::Protocol, words)
    }

    /// The code and reason string of its CONNACK, if the protocol has one for it.
    fn answer(&self) -> Option<(Reason, Option<String>)> {
        Some(match self {
            Self::NotMqtt => return None,
            Self::Malformed(violation) => (violation.0, Some(violation.to_string())),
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
            Self::TooManySessions => (Reason::QuotaExceeded, Some(self.refusal().1.into())),
            Self::SessionUnreadable => (Reason::ServerUnavailable, Some(self.refusal().1.into())),
        })
    }
}

/// The terms on which a client is accepted.
#[derive(Default)]
pub struct Accepted<'a> {
    /// For one that has no id of its own.
    pub assigned_id: Option<&'a str>,
    pub max_packet_bytes: usize,
    pub max_keep_alive: Option<u16>,
    pub is_persistent: bool,
    /// `None` for a new session.
    pub resumed: Option<Unfinished>,
}

pub struct Handshake {
    /// What has been read.
    pub input: BytesMut,
    /// A client that is neither accepted nor refused by then is closed without a word.
    pub deadline: Instant,
    /// That of MQTT 3, until the client's version is known.
    encoder: Encoder,
}

impl Handshake {
    pub fn new(now: Instant, input: BytesMut) -> Self {
        Self { input, deadline: now + HANDSHAKE_TIME_MAX, encoder: Encoder::new(Version::V311) }
    }

    /// `None` until all of the CONNECT is in `input`.
    pub fn poll_connect(&mut self) -> Result<Option<Box<Connect>>, ConnectError> {
        let version = match Greeting::of(&self.input) {
            Greeting::Incomplete => return Ok(None),
            Greeting::NotMqtt => return Err(ConnectError::NotMqtt),
            Greeting::UnsupportedVersion => return Err(ConnectError::UnsupportedVersion),
            Greeting::Speaks(version) => version,
        };
        self.encoder.version = version;
        let (header, body) = codec::packet_bytes(&self.input).unwrap_or_default();
        if body > CONNECT_BYTES_MAX as usize {
            return Err(ConnectError::TooLarge);
        } else if self.input.len() < header + body {
            return Ok(None);
        }
        let packet = self.input.split_to(header + body).freeze();
        let connect = Connect::decode(version, packet).map_err(ConnectError::Malformed)?;
        let Connect { packet_bytes_max, wants_reasons, .. } = connect;
        self.encoder = Encoder { version, packet_bytes_max, wants_reasons };
        if connect.wants_extended_auth {
            return Err(ConnectError::ExtendedAuth);
        } else if connect.client_id.is_empty()
            && (version == Version::V31 || version == Version::V311 && !connect.clean_start)
        {
            return Err(ConnectError::NoClientId);
        }
        Ok(Some(Box::new(connect)))
    }

    /// What to send before closing.
    pub fn refuse(self, error: &ConnectError) -> BytesMut {
        let mut output = BytesMut::new();
        if let Some((reason, text)) = error.answer() {
            self.encoder.refuse(reason, &text.unwrap_or_default(), &mut output);
        }
        output
    }

    pub fn accept<W>(
        self,
        now: Instant,
        mut connect: Connect,
        terms: Accepted<'_>,
    ) -> Connection<W> {
        let Accepted { assigned_id, max_packet_bytes, max_keep_alive, is_persistent, resumed } =
            terms;
        // Before MQTT 5 a client cannot be told, so it keeps its own.
        let keep_alive = max_keep_alive.filter(|&max| {
            self.encoder.version == Version::V5 && !(1..=max).contains(&connect.keep_alive)
        });
        connect.keep_alive = keep_alive.unwrap_or(connect.keep_alive);
        let (session_present, packet_bytes_max) = (resumed.is_some(), max_packet_bytes as u32);
        let Unfinished { received, outgoing } = resumed.unwrap_or_default();
        let boxes = (Inbox::new(received), Outbox::new(&connect, is_persistent, outgoing));
        let mut connection =
            Connection::new(now, self.encoder, self.input, connect, max_packet_bytes, boxes);
        let ack = ConnectAck { session_present, assigned_id, keep_alive, packet_bytes_max };
        self.encoder.accept(&ack, &mut connection.output.tail);
        if connection.output.is_empty() {
            connection.end(End::ByServer(
                Reason::PacketTooLarge,
                "it takes no packet as large as a CONNACK".into(),
            ));
        }
        connection
    }
}
