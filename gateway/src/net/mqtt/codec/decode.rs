//! Reading the packets that follow a CONNECT.

use bytes::Bytes;
use bytestring::ByteString;
use saltline_engine::encoding::Reader;

use super::fields::*;
use super::packet::{
    AckKind, Packet, Publish, RetainHandling, Subscribe, Unsubscribe, Version, Violation,
};
use crate::net::mqtt::subscriptions::{is_well_formed, split_share};
use crate::store::broker::QoS;
use crate::store::broker::sessions::Options;

/// The sizes of the fixed header and of the rest of the packet that `bytes` start with, once they are known.
#[inline]
pub fn packet_bytes(bytes: &[u8]) -> Option<(usize, usize)> {
    const HEADER_BYTES_MAX: usize = 5;
    let header = bytes.get(1..bytes.len().min(HEADER_BYTES_MAX))?;
    let mut reader = Reader(header);
    let body = reader.count().ok()?;
    Some((1 + header.len() - reader.0.len(), body))
}

/// Whether `bytes` start with a SUBSCRIBE or an UNSUBSCRIBE.
#[inline]
pub fn is_subscription(bytes: &[u8]) -> bool {
    matches!(bytes.first().map(|first| first >> 4), Some(8 | 10))
}

/// The topic and first bytes of the PUBLISH that `bytes` start with, for one that is too large to decode.
pub fn publish_head(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let mut reader = Reader(bytes);
    let is_publish = reader.byte().ok()? >> 4 == 3;
    reader.varint().ok().filter(|_| is_publish)?;
    let topic = reader
        .array()
        .and_then(|length| reader.bytes(u16::from_be_bytes(length).into()))
        .unwrap_or_default();
    Some((str::from_utf8(topic).unwrap_or_default(), reader.0))
}

/// Reads one whole packet.
#[inline]
pub fn decode(version: Version, packet: Bytes) -> Result<Packet, Violation> {
    let mut fields = Fields(packet);
    let (first, _) = (fields.byte()?, fields.varint(version)?);
    if first >> 4 == 3 {
        return publish(version, first, fields).map(Packet::Publish);
    }
    // MQTT 3.1 sets DUP on other packets that it sends again too.
    let packet = match if version == Version::V31 { first & !8 } else { first } {
        0x40 => ack(version, AckKind::PubAck, &mut fields)?,
        0x50 => ack(version, AckKind::PubRec, &mut fields)?,
        0x62 => ack(version, AckKind::PubRel, &mut fields)?,
        0x70 => ack(version, AckKind::PubComp, &mut fields)?,
        0x82 => Packet::Subscribe(subscribe(version, &mut fields)?),
        0xa2 => Packet::Unsubscribe(unsubscribe(version, &mut fields)?),
        0xc0 => Packet::Ping,
        0xe0 => disconnect(version, &mut fields)?,
        0x10 | 0x20 | 0x90 | 0xb0 | 0xd0 | 0xf0 => return Err(forbidden("an unexpected packet")),
        _ => return Err(malformed("a packet's type or flags are reserved")),
    };
    fields.end().map(|()| packet)
}

#[inline]
fn publish(version: Version, flags: u8, mut fields: Fields) -> Result<Publish, Violation> {
    const ALLOWED: [u8; 7] = [
        PAYLOAD_FORMAT,
        MESSAGE_EXPIRY,
        TOPIC_ALIAS,
        RESPONSE_TOPIC,
        CORRELATION_DATA,
        CONTENT_TYPE,
        SUBSCRIPTION_ID,
    ];
    let qos = QoS::from_bits(flags >> 1).ok_or(malformed("a message's QoS is 3"))?;
    let (dup, topic) = (flags & 8 != 0, fields.text()?);
    ensure(!dup || qos != QoS::AtMostOnce, malformed("a message at QoS 0 has DUP set"))?;
    let packet_id = if qos == QoS::AtMostOnce { 0 } else { fields.packet_id()? };
    let properties = fields.properties(version, &ALLOWED)?;
    let has_no_id = properties.get(SUBSCRIPTION_ID).is_none();
    ensure(has_no_id, forbidden("a client's message has a subscription identifier"))?;
    Ok(Publish {
        topic,
        payload: fields.0,
        qos,
        retain: flags & 1 != 0,
        dup,
        packet_id,
        alias: properties.get(TOPIC_ALIAS).map(|alias| alias as u16),
        expiry: properties.get(MESSAGE_EXPIRY),
        properties: properties.forwarded,
    })
}

/// A reason code and properties, each of which MQTT 5 lets a packet end before.
fn ending(
    version: Version,
    fields: &mut Fields,
    is_known: impl Fn(u8) -> bool,
    allowed: &[u8],
) -> Result<(u8, Properties), Violation> {
    if version != Version::V5 || fields.0.is_empty() {
        return Ok(Default::default());
    }
    let code = fields.byte()?;
    ensure(code == 0 || is_known(code), forbidden("a reason code is not one of its packet's"))?;
    let properties = (!fields.0.is_empty()).then(|| fields.properties(version, allowed));
    Ok((code, properties.transpose()?.unwrap_or_default()))
}

fn ack(version: Version, kind: AckKind, fields: &mut Fields) -> Result<Packet, Violation> {
    let is_known = |code| match kind {
        AckKind::PubRel | AckKind::PubComp => code == 0x92,
        _ => matches!(code, 0x10 | 0x80 | 0x83 | 0x87 | 0x90 | 0x91 | 0x97 | 0x99),
    };
    let packet_id = fields.packet_id()?;
    let (code, _) = ending(version, fields, is_known, &[REASON_STRING])?;
    Ok(Packet::Ack { kind, packet_id, is_failure: code >= 0x80 })
}

fn disconnect(version: Version, fields: &mut Fields) -> Result<Packet, Violation> {
    let is_known = |code| matches!(code, 4 | 0x80..=0x83 | 0x87 | 0x89 | 0x8b..=0x90 | 0x93..=0xa2);
    let allowed = [SESSION_EXPIRY, REASON_STRING, SERVER_REFERENCE];
    let (code, properties) = ending(version, fields, is_known, &allowed)?;
    Ok(Packet::Disconnect { keeps_will: code != 0, session_expiry: properties.get(SESSION_EXPIRY) })
}

fn filter(fields: &mut Fields) -> Result<ByteString, Violation> {
    let filter = Some(fields.safe_text()?).filter(|filter| is_well_formed(filter));
    filter.ok_or(malformed("a topic filter is empty, or its + or # is not a whole level"))
}

const NO_FILTER: Violation = forbidden("a packet has no topic filter");

fn subscribe(version: Version, fields: &mut Fields) -> Result<Subscribe, Violation> {
    use RetainHandling::{Always, IfNew, Never};
    let (packet_id, mut filters) = (fields.packet_id()?, Vec::new());
    let id = fields.properties(version, &[SUBSCRIPTION_ID])?.get(SUBSCRIPTION_ID);
    while !fields.0.is_empty() {
        let (filter, bits) = (filter(fields)?, fields.byte()?);
        let reserved = if version == Version::V5 { 0xc0 } else { 0xfc };
        ensure(bits & reserved == 0, malformed("a subscription has reserved options"))?;
        let qos = QoS::from_bits(bits).ok_or(forbidden("a subscription's QoS is 3"))?;
        let handling = [Always, IfNew, Never].get(usize::from(bits >> 4)).copied();
        let handling = handling.ok_or(forbidden("a subscription's retain handling is 3"))?;
        let (no_local, retain_as_published) = (bits & 4 != 0, bits & 8 != 0);
        if let (Some(share), rest) = split_share(&filter) {
            let is_valid = !share.is_empty() && share != "+" && share != "#" && !rest.is_empty();
            ensure(is_valid, forbidden("a shared subscription is $share/NAME/FILTER"))?;
            ensure(!no_local, forbidden("a shared subscription cannot have No Local"))?;
        }
        filters.push((filter, Options { qos, no_local, retain_as_published, id }, handling));
    }
    ensure(!filters.is_empty(), NO_FILTER).map(|()| Subscribe { packet_id, filters })
}

fn unsubscribe(version: Version, fields: &mut Fields) -> Result<Unsubscribe, Violation> {
    let (packet_id, mut filters) = (fields.packet_id()?, Vec::new());
    fields.properties(version, &[])?;
    while !fields.0.is_empty() {
        filters.push(filter(fields)?);
    }
    ensure(!filters.is_empty(), NO_FILTER).map(|()| Unsubscribe { packet_id, filters })
}
