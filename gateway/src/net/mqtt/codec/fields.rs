//! Reading the numbers, texts and properties that packets are made of.

use bytes::{Buf, Bytes};
use bytestring::ByteString;

use super::packet::{Reason, Version, Violation};
use crate::net::mqtt::subscriptions::{is_unsafe, is_valid_topic};

pub const PAYLOAD_FORMAT: u8 = 0x01;
pub const MESSAGE_EXPIRY: u8 = 0x02;
pub const CONTENT_TYPE: u8 = 0x03;
pub const RESPONSE_TOPIC: u8 = 0x08;
pub const CORRELATION_DATA: u8 = 0x09;
pub const SUBSCRIPTION_ID: u8 = 0x0b;
pub const SESSION_EXPIRY: u8 = 0x11;
pub const ASSIGNED_CLIENT_ID: u8 = 0x12;
pub const SERVER_KEEP_ALIVE: u8 = 0x13;
pub const AUTH_METHOD: u8 = 0x15;
pub const AUTH_DATA: u8 = 0x16;
pub const REQUEST_PROBLEM_INFO: u8 = 0x17;
pub const WILL_DELAY: u8 = 0x18;
pub const REQUEST_RESPONSE_INFO: u8 = 0x19;
pub const SERVER_REFERENCE: u8 = 0x1c;
pub const REASON_STRING: u8 = 0x1f;
pub const RECEIVE_MAX: u8 = 0x21;
pub const TOPIC_ALIAS_MAX: u8 = 0x22;
pub const TOPIC_ALIAS: u8 = 0x23;
pub const USER_PROPERTY: u8 = 0x26;
pub const PACKET_SIZE_MAX: u8 = 0x27;
const FORWARDED: [u8; 5] =
    [PAYLOAD_FORMAT, CONTENT_TYPE, RESPONSE_TOPIC, CORRELATION_DATA, USER_PROPERTY];

const TOO_SHORT: Violation = malformed("a packet ends in the middle of a field");

pub const fn malformed(cause: &'static str) -> Violation {
    Violation(Reason::MalformedPacket, cause)
}

pub const fn forbidden(cause: &'static str) -> Violation {
    Violation(Reason::ProtocolError, cause)
}

#[inline]
pub fn ensure(holds: bool, violation: Violation) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(violation) }
}

/// The unread rest of a packet.
pub struct Fields(pub Bytes);

#[derive(Default)]
pub struct Properties {
    /// All but the user properties, each with its value if that is a number.
    found: Vec<(u8, u32)>,
    pub forwarded: Vec<u8>,
}

impl Properties {
    #[inline]
    pub fn get(&self, id: u8) -> Option<u32> {
        self.found.iter().find(|(found, _)| *found == id).map(|&(_, value)| value)
    }
}

impl Fields {
    #[inline]
    pub fn byte(&mut self) -> Result<u8, Violation> {
        self.0.try_get_u8().map_err(|_| TOO_SHORT)
    }

    #[inline]
    pub fn short(&mut self) -> Result<u16, Violation> {
        self.0.try_get_u16().map_err(|_| TOO_SHORT)
    }

    #[inline]
    pub fn packet_id(&mut self) -> Result<u16, Violation> {
        Some(self.short()?).filter(|&id| id != 0).ok_or(forbidden("a packet id is 0"))
    }

    /// Only MQTT 5 asks for the shortest form, and older firmware may pad a packet's length.
    #[inline]
    pub fn varint(&mut self, version: Version) -> Result<u32, Violation> {
        let mut number = 0;
        for shift in [0, 7, 14, 21] {
            let byte = self.byte()?;
            number |= u32::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                let is_allowed = byte != 0 || shift == 0 || version != Version::V5;
                ensure(is_allowed, malformed("a length has a needless byte"))?;
                return Ok(number);
            }
        }
        Err(malformed("a length has more than four bytes"))
    }

    #[inline]
    fn take(&mut self, length: usize) -> Result<Bytes, Violation> {
        ensure(length <= self.0.len(), TOO_SHORT).map(|()| self.0.split_to(length))
    }

    #[inline]
    pub fn binary(&mut self) -> Result<Bytes, Violation> {
        let length = self.short()?;
        self.take(length.into())
    }

    #[inline]
    pub fn text(&mut self) -> Result<ByteString, Violation> {
        let text = Some(self.binary()?).filter(|bytes| !bytes.contains(&0));
        let text = text.and_then(|bytes| bytes.try_into().ok());
        text.ok_or(malformed("a text is not UTF-8, or holds a zero byte"))
    }

    /// One that subscribers may be sent.
    pub fn safe_text(&mut self) -> Result<ByteString, Violation> {
        let text = Some(self.text()?).filter(|text| !text.contains(is_unsafe));
        text.ok_or(malformed("a text holds a control character or a non-character"))
    }

    pub fn end(&self) -> Result<(), Violation> {
        ensure(self.0.is_empty(), malformed("a packet goes on after its last field"))
    }

    /// User properties are allowed everywhere.
    #[inline]
    pub fn properties(
        &mut self,
        version: Version,
        allowed: &[u8],
    ) -> Result<Properties, Violation> {
        match if version == Version::V5 { self.varint(version)? } else { 0 } {
            0 => Ok(Properties::default()),
            length => Self(self.take(length as usize)?).into_properties(allowed),
        }
    }

    fn into_properties(mut self, allowed: &[u8]) -> Result<Properties, Violation> {
        let (all, mut properties) = (self.0.clone(), Properties::default());
        while !self.0.is_empty() {
            let (start, id) = (all.len() - self.0.len(), self.byte()?);
            if id == USER_PROPERTY {
                self.safe_text().and_then(|_| self.safe_text())?;
            } else {
                ensure(allowed.contains(&id), malformed("a property is not one of its packet's"))?;
                ensure(properties.get(id).is_none(), forbidden("a property is given twice"))?;
                properties.found.push((id, self.property(id)?));
            }
            if FORWARDED.contains(&id) {
                properties.forwarded.extend_from_slice(&all[start..all.len() - self.0.len()]);
            }
        }
        Ok(properties)
    }

    fn property(&mut self, id: u8) -> Result<u32, Violation> {
        let mut long = || self.0.try_get_u32().map_err(|_| TOO_SHORT);
        let (value, range) = match id {
            MESSAGE_EXPIRY | SESSION_EXPIRY | WILL_DELAY => return long(),
            PACKET_SIZE_MAX => (long()?, 1..=u32::MAX),
            PAYLOAD_FORMAT | REQUEST_PROBLEM_INFO | REQUEST_RESPONSE_INFO => {
                (self.byte()?.into(), 0..=1)
            }
            RECEIVE_MAX => (self.short()?.into(), 1..=u32::MAX),
            SUBSCRIPTION_ID => (self.varint(Version::V5)?, 1..=u32::MAX),
            TOPIC_ALIAS | TOPIC_ALIAS_MAX => return self.short().map(u32::from),
            CORRELATION_DATA | AUTH_DATA => return self.binary().map(|_| 0),
            RESPONSE_TOPIC => {
                let violation = forbidden("a response topic cannot be empty or hold + or #");
                return ensure(is_valid_topic(&self.safe_text()?), violation).map(|()| 0);
            }
            CONTENT_TYPE => return self.safe_text().map(|_| 0),
            _ => return self.text().map(|_| 0),
        };
        ensure(range.contains(&value), forbidden("a property is out of its range")).map(|()| value)
    }
}
