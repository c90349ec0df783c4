//! Writing packets in a client's version, and within its size limit.

use bytes::{BufMut, BytesMut};
use saltline_engine::encoding::Put;

use super::fields::*;
use super::output::Output;
use super::packet::{AckKind, Reason, Version};
use crate::base::limits::{RECEIVE_MAXIMUM, TOPIC_ALIASES_MAX};
use crate::net::mqtt::subscriptions::is_unsafe;
use crate::store::broker::{Delivery, QoS};

/// A packet that is over the client's limit goes without its reason string, or else not at all.
#[derive(Clone, Copy, Debug)]
pub struct Encoder {
    pub version: Version,
    pub packet_bytes_max: u32,
    /// Whether acknowledgements may have reason strings.
    pub wants_reasons: bool,
}

/// What an accepted client is told.
pub struct ConnectAck<'a> {
    pub session_present: bool,
    pub assigned_id: Option<&'a str>,
    pub keep_alive: Option<u16>,
    pub packet_bytes_max: u32,
}

/// What a PUBLISH has besides its delivery.
#[derive(Clone, Copy)]
pub struct Sending {
    pub packet_id: u16,
    pub dup: bool,
    pub now: i64,
    /// With whether the client knows it already.
    pub alias: Option<(u16, bool)>,
}

impl Encoder {
    pub fn new(version: Version) -> Self {
        Self { version, packet_bytes_max: u32::MAX, wants_reasons: true }
    }

    pub fn accept(&self, ack: &ConnectAck<'_>, out: &mut BytesMut) {
        let (mut own, mut limits) = (Vec::new(), Vec::new());
        ack.assigned_id.iter().for_each(|id| put_text(&mut own, ASSIGNED_CLIENT_ID, id));
        ack.keep_alive.iter().for_each(|&secs| put_short(&mut own, SERVER_KEEP_ALIVE, secs));
        put_short(&mut limits, RECEIVE_MAX, RECEIVE_MAXIMUM);
        put_short(&mut limits, TOPIC_ALIAS_MAX, TOPIC_ALIASES_MAX);
        limits.push(PACKET_SIZE_MAX);
        limits.put_u32(ack.packet_bytes_max);
        let head = [u8::from(ack.session_present && self.version != Version::V31), 0];
        let _ = self.packet(0x20, &[&head], &[&own, &limits], &[], out)
            || self.packet(0x20, &[&head], &[&own], &[], out);
    }

    /// Nothing, where MQTT 3 has no code for it.
    pub fn refuse(&self, reason: Reason, text: &str, out: &mut BytesMut) {
        let code = match reason {
            _ if self.version == Version::V5 => reason as u8,
            Reason::UnsupportedProtocolVersion => 1,
            Reason::ClientIdentifierNotValid => 2,
            Reason::ServerUnavailable | Reason::QuotaExceeded | Reason::PacketTooLarge => 3,
            Reason::BadUserNameOrPassword => 4,
            Reason::NotAuthorized => 5,
            _ => return,
        };
        self.explained(0x20, &[0, code], text, out);
    }

    #[inline]
    pub fn ack(
        &self,
        kind: AckKind,
        packet_id: u16,
        reason: Reason,
        text: &str,
        out: &mut BytesMut,
    ) {
        let [high, low] = packet_id.to_be_bytes();
        if reason == Reason::Success || self.version != Version::V5 {
            return out.put_slice(&[kind as u8, 2, high, low]);
        }
        let text = if self.wants_reasons { text } else { "" };
        self.explained(kind as u8, &[high, low, reason as u8], text, out);
    }

    pub fn subscribed(&self, packet_id: u16, outcomes: &[Result<QoS, Reason>], out: &mut BytesMut) {
        let code = |outcome: &Result<QoS, Reason>| match *outcome {
            Ok(qos) => qos as u8,
            Err(reason) if self.version == Version::V5 => reason as u8,
            Err(_) => 0x80,
        };
        let codes = Vec::from_iter(outcomes.iter().map(code));
        self.packet(0x90, &[&packet_id.to_be_bytes()], &[], &codes, out);
    }

    pub fn unsubscribed(&self, packet_id: u16, reasons: &[Reason], out: &mut BytesMut) {
        let codes = reasons.iter().filter(|_| self.version == Version::V5);
        let codes = Vec::from_iter(codes.map(|&reason| reason as u8));
        self.packet(0xb0, &[&packet_id.to_be_bytes()], &[], &codes, out);
    }

    pub fn pong(&self, out: &mut BytesMut) {
        out.put_slice(&[0xd0, 0]);
    }

    pub fn disconnect(&self, reason: Reason, text: &str, out: &mut BytesMut) {
        if self.version == Version::V5 {
            self.explained(0xe0, &[reason as u8], text, out);
        }
    }

    /// False if it is too large for the client.
    #[inline]
    pub fn publish(&self, delivery: &Delivery, sending: Sending, out: &mut Output) -> bool {
        let Delivery { message, qos, retain, subscription_ids, .. } = delivery;
        let mut own = Vec::new();
        if let Some(seconds) = message.expiry_left(sending.now) {
            own.push(MESSAGE_EXPIRY);
            own.put_u32(seconds);
        }
        for &id in subscription_ids {
            own.push(SUBSCRIPTION_ID);
            own.put_varint(id.into());
        }
        sending.alias.iter().for_each(|&(alias, _)| put_short(&mut own, TOPIC_ALIAS, alias));
        let topic = if matches!(sending.alias, Some((_, true))) { "" } else { &message.topic };
        let packet_id = sending.packet_id.to_be_bytes();
        let packet_id = if *qos == QoS::AtMostOnce { &[][..] } else { &packet_id };
        let head = [&(topic.len() as u16).to_be_bytes(), topic.as_bytes(), packet_id];
        let first = 0x30 | u8::from(sending.dup) << 3 | (*qos as u8) << 1 | u8::from(*retain);
        let rest = (message.properties.len(), message.payload.len());
        if !self.start(first, &head, &[&own], rest, &mut out.tail) {
            return false;
        }
        if self.version == Version::V5 {
            out.put_part(message, |message| &message.properties);
        }
        out.put_part(message, |message| &message.payload);
        true
    }

    fn explained(&self, first: u8, head: &[u8], text: &str, out: &mut BytesMut) {
        let mut property = Vec::new();
        if !text.is_empty() {
            // A cause may quote a payload, and clients may hang up on control characters.
            put_text(&mut property, REASON_STRING, &text.replace(is_unsafe, " "));
        }
        let _ = self.packet(first, &[head], &[&property], &[], out)
            || self.packet(first, &[head], &[], &[], out);
    }

    #[inline]
    fn packet(
        &self,
        first: u8,
        head: &[&[u8]],
        properties: &[&[u8]],
        tail: &[u8],
        out: &mut BytesMut,
    ) -> bool {
        let fits = self.start(first, head, properties, (0, tail.len()), out);
        if fits {
            out.put_slice(tail);
        }
        fits
    }

    /// Writes a packet up to its last properties and its payload, of which it is given the sizes.
    #[inline]
    fn start(
        &self,
        first: u8,
        head: &[&[u8]],
        properties: &[&[u8]],
        (last_properties, payload): (usize, usize),
        out: &mut BytesMut,
    ) -> bool {
        let length = |parts: &[&[u8]]| parts.iter().map(|part| part.len()).sum::<usize>();
        let sized = |bytes: usize| bytes + 1 + bytes.max(1).ilog2() as usize / 7;
        let has_properties = self.version == Version::V5;
        let property_bytes = length(properties) + last_properties;
        let body = length(head) + payload + usize::from(has_properties) * sized(property_bytes);
        if sized(body) >= self.packet_bytes_max as usize {
            return false;
        }
        out.put_u8(first);
        put_length(out, body);
        head.iter().for_each(|part| out.put_slice(part));
        if has_properties {
            put_length(out, property_bytes);
            properties.iter().for_each(|part| out.put_slice(part));
        }
        true
    }
}

#[inline]
fn put_length(out: &mut BytesMut, mut length: usize) {
    while length >= 0x80 {
        out.put_u8(length as u8 | 0x80);
        length >>= 7;
    }
    out.put_u8(length as u8);
}

fn put_short(out: &mut Vec<u8>, id: u8, value: u16) {
    out.push(id);
    out.put_u16(value);
}

fn put_text(out: &mut Vec<u8>, id: u8, text: &str) {
    let text = &text[..text.floor_char_boundary(u16::MAX.into())];
    put_short(out, id, text.len() as u16);
    out.put_slice(text.as_bytes());
}
