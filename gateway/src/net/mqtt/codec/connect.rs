//! A client's first packet.

use bytes::Bytes;
use bytestring::ByteString;

use super::decode::packet_bytes;
use super::fields::*;
use super::packet::{Reason, Version, Violation};
use crate::net::mqtt::subscriptions::is_valid_topic;
use crate::store::broker::QoS;
use crate::store::broker::sessions::{FOREVER, Will};

/// What the first bytes of a connection say.
#[derive(Debug, PartialEq, Eq)]
pub enum Greeting {
    Incomplete,
    NotMqtt,
    UnsupportedVersion,
    Speaks(Version),
}

impl Greeting {
    pub fn of(bytes: &[u8]) -> Self {
        const NAMES: [&[u8]; 2] = [b"\0\x04MQTT", b"\0\x06MQIsdp"];
        let rest = match (bytes.first(), packet_bytes(bytes)) {
            (Some(0x10), Some((header, 7..))) => &bytes[header..],
            (None | Some(0x10), None) if bytes.len() < 5 => return Self::Incomplete,
            _ => return Self::NotMqtt,
        };
        match NAMES.map(|name| rest.strip_prefix(name)) {
            [Some([4 | 0x84, ..]), _] => Self::Speaks(Version::V311),
            [Some([5, ..]), _] => Self::Speaks(Version::V5),
            [_, Some([3 | 0x83, ..])] => Self::Speaks(Version::V31),
            _ if NAMES.iter().any(|name| name.starts_with(rest)) => Self::Incomplete,
            [None, None] => Self::NotMqtt,
            _ => Self::UnsupportedVersion,
        }
    }
}

#[derive(Debug)]
pub struct Connect {
    pub client_id: ByteString,
    pub username: Option<ByteString>,
    pub password: Option<Bytes>,
    /// Another broker, which says so in the highest bit of its protocol level.
    pub is_bridge: bool,
    pub clean_start: bool,
    pub keep_alive: u16,
    /// In seconds.
    pub session_expiry: u32,
    pub receive_max: u16,
    pub packet_bytes_max: u32,
    pub aliases_max: u16,
    pub wants_reasons: bool,
    pub wants_extended_auth: bool,
    pub will: Option<Box<Will>>,
}

impl Connect {
    /// `packet` is whole, and its [`Greeting`] has named `version`.
    pub fn decode(version: Version, packet: Bytes) -> Result<Self, Violation> {
        let mut fields = Fields(packet);
        // The type, length, name and level.
        let (_, _, _, level) =
            (fields.byte()?, fields.varint(version)?, fields.binary()?, fields.byte()?);
        let (flags, keep_alive) = (fields.byte()?, fields.short()?);
        let [reserved, clean_start, has_will, has_password, has_username] =
            [0, 1, 2, 6, 7].map(|bit| flags >> bit & 1 == 1);
        ensure(!reserved, malformed("the reserved flag is set"))?;
        ensure(has_will || flags & 0x38 == 0, malformed("a will has flags and no message"))?;
        let is_complete = version == Version::V5 || has_username || !has_password;
        ensure(is_complete, malformed("a password needs a user name before MQTT 5"))?;
        let allowed = [
            SESSION_EXPIRY,
            RECEIVE_MAX,
            PACKET_SIZE_MAX,
            TOPIC_ALIAS_MAX,
            REQUEST_RESPONSE_INFO,
            REQUEST_PROBLEM_INFO,
            AUTH_METHOD,
            AUTH_DATA,
        ];
        let properties = fields.properties(version, &allowed)?;
        let wants_extended_auth = properties.get(AUTH_METHOD).is_some();
        let has_method = wants_extended_auth || properties.get(AUTH_DATA).is_none();
        ensure(has_method, forbidden("authentication data needs a method"))?;
        let implied_expiry = if version == Version::V5 || clean_start { 0 } else { FOREVER };
        let connect = Self {
            client_id: fields.text()?,
            will: has_will.then(|| will(version, flags, &mut fields)).transpose()?,
            username: has_username.then(|| fields.text()).transpose()?,
            password: has_password.then(|| fields.binary()).transpose()?,
            is_bridge: level & 0x80 != 0,
            clean_start,
            keep_alive,
            session_expiry: properties.get(SESSION_EXPIRY).unwrap_or(implied_expiry),
            receive_max: properties.get(RECEIVE_MAX).map_or(u16::MAX, |max| max as u16),
            packet_bytes_max: properties.get(PACKET_SIZE_MAX).unwrap_or(u32::MAX),
            aliases_max: properties.get(TOPIC_ALIAS_MAX).unwrap_or_default() as u16,
            wants_reasons: properties.get(REQUEST_PROBLEM_INFO) != Some(0),
            wants_extended_auth,
        };
        fields.end().map(|()| connect)
    }
}

fn will(version: Version, flags: u8, fields: &mut Fields) -> Result<Box<Will>, Violation> {
    let allowed = [
        WILL_DELAY,
        PAYLOAD_FORMAT,
        MESSAGE_EXPIRY,
        CONTENT_TYPE,
        RESPONSE_TOPIC,
        CORRELATION_DATA,
    ];
    let (properties, topic) = (fields.properties(version, &allowed)?, fields.safe_text()?);
    let invalid =
        Violation(Reason::TopicNameInvalid, "a will's topic cannot be empty or hold + or #");
    ensure(is_valid_topic(&topic), invalid)?;
    Ok(Box::new(Will {
        topic: topic.to_string(),
        payload: fields.binary()?.to_vec(),
        qos: QoS::from_bits(flags >> 3).ok_or(malformed("a will's QoS is 3"))?,
        retain: flags & 0x20 != 0,
        expiry: properties.get(MESSAGE_EXPIRY),
        delay: properties.get(WILL_DELAY).unwrap_or_default(),
        properties: properties.forwarded,
    }))
}
