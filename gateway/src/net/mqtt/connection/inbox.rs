//! A client's own messages: which are new, and what it is told of each.

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use foldhash::HashSet;

use super::aliases;
use crate::base::limits::RECEIVE_MAXIMUM;
use crate::decode::{Cause, Code};
use crate::net::mqtt::codec::{
    AckKind, Encoder, Publish, Reason, Subscribe, Unsubscribe, Version, Violation,
};
use crate::store::broker::QoS;

/// What a client asks for. Each is answered before the next is polled.
pub enum Event {
    /// A message for the open write. Answered with `acknowledge`.
    Publish(Publish),
    /// A topic and payload for the reject log. They have ended the connection, and get no answer.
    Refused(Box<(ByteString, Bytes, Cause)>),
    /// Answered with `subscribed`. It comes only once the messages before it are submitted.
    Subscribe(Subscribe),
    /// The same, with `unsubscribed`.
    Unsubscribe(Unsubscribe),
}

#[derive(Default)]
pub struct Inbox {
    pub aliases: aliases::Incoming,
    /// QoS 2 messages that are taken and not yet released, so that a repeat is not stored again.
    unreleased: HashSet<u16>,
    /// What the open write does to `unreleased`.
    pub changes: Vec<(u16, bool)>,
}

impl Inbox {
    pub fn new(unreleased: Vec<u16>) -> Self {
        Self { unreleased: unreleased.into_iter().collect(), ..Self::default() }
    }

    /// Whether it has not been taken before.
    #[inline]
    pub fn is_new(&self, publish: &Publish, version: Version) -> Result<bool, Violation> {
        if publish.qos != QoS::ExactlyOnce {
            return Ok(true);
        }
        let is_new = !self.unreleased.contains(&publish.packet_id);
        if is_new && version == Version::V5 && self.unreleased.len() >= RECEIVE_MAXIMUM.into() {
            let cause = "more QoS 2 messages are unreleased than the Receive Maximum";
            return Err(Violation(Reason::ReceiveMaximumExceeded, cause));
        }
        Ok(is_new)
    }

    #[inline]
    pub fn acknowledge(
        &mut self,
        publish: &Publish,
        rejected: Option<Cause>,
        encoder: &Encoder,
        out: &mut BytesMut,
    ) {
        let (kind, packet_id) = match publish.qos {
            QoS::AtMostOnce => return,
            QoS::AtLeastOnce => (AckKind::PubAck, publish.packet_id),
            QoS::ExactlyOnce => (AckKind::PubRec, publish.packet_id),
        };
        let reason = match rejected.as_ref().map(|cause| cause.code) {
            None => Reason::Success,
            // A failure would break off the exchange, which no broker does for want of a subscriber.
            Some(Code::NoRule) if kind == AckKind::PubRec => Reason::NoMatchingSubscribers,
            Some(Code::NoRule | Code::InvalidDevice) => Reason::TopicNameInvalid,
            Some(Code::NotAuthorized) => Reason::NotAuthorized,
            Some(Code::TooManyDevices | Code::TooManyMetrics | Code::TooManyRetained) => {
                Reason::QuotaExceeded
            }
            Some(_) => Reason::PayloadFormatInvalid,
        };
        // In MQTT 5 a failure ends the exchange, and frees its packet id.
        let goes_on = (reason as u8) < 0x80 || encoder.version != Version::V5;
        if kind == AckKind::PubRec && goes_on && self.unreleased.insert(packet_id) {
            self.changes.push((packet_id, true));
        }
        encoder.ack(kind, packet_id, reason, rejected.as_ref().map_or("", |it| &it.reason), out);
    }

    pub fn release(&mut self, packet_id: u16, encoder: &Encoder, out: &mut BytesMut) {
        let is_known = self.unreleased.remove(&packet_id);
        self.changes.extend(is_known.then_some((packet_id, false)));
        let reason = if is_known { Reason::Success } else { Reason::PacketIdentifierNotFound };
        encoder.ack(AckKind::PubComp, packet_id, reason, "", out);
    }
}
