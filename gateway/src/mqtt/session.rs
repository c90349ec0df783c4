//! What an accepted client's packets mean. No I/O happens here.

use std::num::NonZeroU16;
use std::sync::Arc;

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use foldhash::HashSet;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{self, DisconnectReasonCode, Packet, PublishAckReason, SubscribeAckReason};

use super::audience::{self, Audience};
use super::codec::{self, Codec, Incoming};
use super::mailbox::{Live, Mailbox};
use super::subscriptions::{is_valid_filter, is_valid_topic};
use crate::access::DeviceSpan;
use crate::capacity::{ALLOWANCE_BYTES, Held};
use crate::gateway::Gateway;
use crate::ingest::{Cause, Code, Intake, THINGSBOARD_TOPICS};
use crate::limits::{FILTERS_PER_CLIENT_MAX, OVERSIZED_HEAD_BYTES};

/// What may go out only after a write is stored.
#[derive(Default)]
pub struct Deferred {
    pub acks: BytesMut,
    pub live: Vec<Live>,
}

/// Why a connection ends.
#[derive(Debug)]
pub enum End {
    /// The client closed it, or it broke.
    ByClient,
    ByServer(DisconnectReasonCode, String),
}

pub struct Session<'a> {
    pub codec: Codec,
    pub will: Option<(ByteString, Bytes)>,
    gateway: &'a Gateway,
    /// What the hub knows it by.
    client_id: Arc<str>,
    mailbox: &'a Arc<Mailbox>,
    max_packet_bytes: usize,
    filters: HashSet<Box<str>>,
    filter_bytes: Held,
    /// Most clients never do, and so have no live messages to look for.
    has_subscribed: bool,
    /// QoS 2 messages that are taken and not yet released, so that a repeat is not stored again.
    unreleased: HashSet<NonZeroU16>,
}

impl<'a> Session<'a> {
    /// The caller has joined the hub; dropping the session leaves it.
    pub fn new(
        codec: Codec,
        gateway: &'a Gateway,
        client_id: Arc<str>,
        mailbox: &'a Arc<Mailbox>,
    ) -> Self {
        Self {
            codec,
            will: None,
            gateway,
            client_id,
            mailbox,
            max_packet_bytes: gateway.settings.max_message_bytes(),
            filters: HashSet::default(),
            filter_bytes: gateway.capacity.connections.hold(0),
            has_subscribed: false,
            unreleased: HashSet::default(),
        }
    }

    /// Whether `input` starts with a whole packet, or with enough to refuse one.
    #[inline]
    pub fn has_packet(&self, input: &[u8]) -> bool {
        codec::packet_bytes(input).map_or(input.len() > 4, |(header, body)| {
            input.len() >= header + body || body > self.max_packet_bytes
        })
    }

    /// Handles the whole packets in `input`, until `intake` is full. Answers that need no sync go to `out`.
    pub fn receive(
        &mut self,
        input: &mut BytesMut,
        intake: &mut Intake<'_>,
        deferred: &mut Deferred,
        out: &mut BytesMut,
    ) -> Result<(), End> {
        // The codec would reserve a whole packet on the word of its header.
        while !intake.is_full() && self.has_packet(input) {
            let before = input.len();
            let packet = match self.codec.decode(input) {
                Ok(Some(packet)) => packet,
                Ok(None) => break,
                Err(error) => return Err(undecodable(&error, input, intake)),
            };
            match packet {
                Incoming::Publish(publish) => {
                    self.publish(*publish, before - input.len(), intake, deferred)?
                }
                Incoming::Release(packet_id) => {
                    self.unreleased.remove(&packet_id);
                    let reason_code = v5::PublishAck2Reason::Success;
                    let complete = v5::PublishAck2 {
                        packet_id,
                        reason_code,
                        properties: Vec::new(),
                        reason_string: None,
                    };
                    // Deferred, since a client that releases early must not hear "complete" before the sync.
                    self.codec.encode(Packet::PublishComplete(complete), &mut deferred.acks);
                }
                Incoming::Subscribe(packet_id, filters) => {
                    let status = filters
                        .iter()
                        .map(|(filter, no_local)| self.subscribe(filter, *no_local))
                        .collect();
                    let ack = v5::SubscribeAck {
                        packet_id,
                        status,
                        properties: Vec::new(),
                        reason_string: None,
                    };
                    self.codec.encode(Packet::SubscribeAck(ack), out);
                }
                Incoming::Unsubscribe(packet_id, filters) => {
                    let status = filters.iter().map(|filter| self.unsubscribe(filter)).collect();
                    let ack = v5::UnsubscribeAck {
                        packet_id,
                        status,
                        properties: Vec::new(),
                        reason_string: None,
                    };
                    self.codec.encode(Packet::UnsubscribeAck(ack), out);
                }
                Incoming::Ping => self.codec.encode(Packet::PingResponse, out),
                Incoming::Disconnect { publish_will } => {
                    self.will.take_if(|_| !publish_will);
                    return Err(End::ByClient);
                }
                Incoming::Connect(_) | Incoming::Unexpected => {
                    return Err(End::ByServer(
                        DisconnectReasonCode::ProtocolError,
                        "an unexpected packet".into(),
                    ));
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn publish(
        &mut self,
        publish: Publish,
        bytes: usize,
        intake: &mut Intake<'_>,
        deferred: &mut Deferred,
    ) -> Result<(), End> {
        if publish.properties.as_ref().is_some_and(|properties| properties.topic_alias.is_some()) {
            return Err(End::ByServer(
                DisconnectReasonCode::TopicAliasInvalid,
                "topic aliases are not offered".into(),
            ));
        }
        if !is_valid_topic(&publish.topic) {
            let reason = "a topic to publish on cannot be empty or hold + or #";
            intake.refuse(&publish.topic, &publish.payload, Cause::new(Code::NoRule, reason));
            return Err(End::ByServer(DisconnectReasonCode::TopicNameInvalid, reason.into()));
        }
        let once_id = publish.packet_id.filter(|_| publish.qos == QoS::ExactlyOnce);
        let is_repeat = once_id.is_some_and(|packet_id| !self.unreleased.insert(packet_id));
        let rejected = if is_repeat {
            None
        } else {
            self.take(&publish.topic, &publish.payload, publish.properties, bytes, intake, deferred)
        };

        let Some(packet_id) = publish.packet_id else { return Ok(()) };
        let reason_code = match rejected.as_ref().map(|cause| cause.code) {
            None => PublishAckReason::Success,
            Some(Code::NoRule | Code::InvalidDevice) => PublishAckReason::TopicNameInvalid,
            Some(Code::NotAuthorized) => PublishAckReason::NotAuthorized,
            Some(Code::TooManyDevices | Code::TooManyMetrics) => PublishAckReason::QuotaExceeded,
            Some(_) => PublishAckReason::PayloadFormatInvalid,
        };
        // In MQTT 5 a failure ends the exchange, and frees its packet id.
        if rejected.is_some() && matches!(self.codec, Codec::V5(_)) {
            self.unreleased.remove(&packet_id);
        }
        let reason_string = rejected.map(|cause| cause.reason.into());
        let ack = v5::PublishAck { packet_id, reason_code, properties: Vec::new(), reason_string };
        let ack =
            if once_id.is_some() { Packet::PublishReceived(ack) } else { Packet::PublishAck(ack) };
        self.codec.encode(ack, &mut deferred.acks);
        Ok(())
    }

    /// Treats the will, if one is due, as the client's last message.
    pub fn publish_will(&mut self, intake: &mut Intake<'_>, deferred: &mut Deferred) {
        if let Some((topic, payload)) = self.will.take().filter(|(topic, _)| is_valid_topic(topic))
        {
            self.take(&topic, &payload, None, 0, intake, deferred);
        }
    }

    #[inline]
    fn take(
        &self,
        topic: &str,
        payload: &[u8],
        properties: Option<v5::PublishProperties>,
        packet_bytes: usize,
        intake: &mut Intake<'_>,
        deferred: &mut Deferred,
    ) -> Option<Cause> {
        let (settings, pass) = (&self.gateway.settings, &self.mailbox.pass);
        let is_heard = self.gateway.hub.has_subscribers(topic);
        intake.devices = (is_heard && !pass.is_open()).then(DeviceSpan::default);
        let outcome = intake.publish(topic, payload);
        if is_heard
            && let Some(audience) = Audience::of_message(
                settings,
                pass,
                topic,
                intake.devices.take().unwrap_or_default(),
            )
        {
            // Properties keep the packet alive, and each pair takes more as a struct than it did there.
            let pairs =
                properties.as_ref().map_or(0, |properties| properties.user_properties.len());
            let bytes = packet_bytes.max(topic.len() + payload.len())
                + pairs * size_of::<(ByteString, ByteString)>();
            // Copied, or a slow subscriber would keep whole read buffers alive.
            deferred.live.push(Live {
                topic: topic.into(),
                payload: Bytes::copy_from_slice(payload),
                properties,
                bytes,
                audience,
            });
        }
        if let Some((topic, receipt)) = outcome.receipt {
            deferred.live.push(Live {
                bytes: receipt.len(),
                topic: topic.into(),
                payload: receipt.into(),
                properties: None,
                audience: Audience::Holders(pass.clone()),
            });
        } else if outcome.admitted == 0
            && outcome.rejected.is_none()
            && !pass.rights.is_admin()
            && !THINGSBOARD_TOPICS.contains(&topic)
            && !audience::is_own_topic(settings, &pass.rights, topic)
        {
            // Such as a command for another device: it holds nothing to keep, and went nowhere.
            return Some(Cause::new(Code::NotAuthorized, format!("the token may {}", pass.rights)));
        }
        outcome.rejected
    }

    fn subscribe(&mut self, filter: &str, no_local: bool) -> SubscribeAckReason {
        if !is_valid_filter(filter) {
            return SubscribeAckReason::TopicFilterInvalid;
        }
        if filter.starts_with("$share/") {
            return SubscribeAckReason::SharedSubscriptionNotSupported;
        }
        if !audience::may_subscribe(&self.gateway.settings, &self.mailbox.pass.rights, filter) {
            return SubscribeAckReason::NotAuthorized;
        }
        let held = self.filter_bytes.bytes() + filter_bytes(filter);
        if !self.filters.contains(filter)
            && (self.filters.len() >= FILTERS_PER_CLIENT_MAX || !self.filter_bytes.try_resize(held))
        {
            return SubscribeAckReason::QuotaExceeded;
        }
        self.filters.insert(filter.into());
        self.has_subscribed = true;
        self.gateway.hub.subscribe(filter, self.mailbox, no_local);
        SubscribeAckReason::GrantedQos0
    }

    fn unsubscribe(&mut self, filter: &str) -> v5::UnsubscribeAckReason {
        if !self.filters.remove(filter) {
            return v5::UnsubscribeAckReason::NoSubscriptionExisted;
        }
        self.gateway.hub.unsubscribe(filter, self.mailbox);
        self.filter_bytes.resize(self.filter_bytes.bytes() - filter_bytes(filter));
        v5::UnsubscribeAckReason::Success
    }

    /// Moves waiting live messages to `out`, until it holds `bytes_max`.
    pub fn forward_live(&mut self, out: &mut BytesMut, bytes_max: usize) {
        if out.len() >= bytes_max || !self.has_subscribed {
            return;
        }
        if self.mailbox.settle() > ALLOWANCE_BYTES {
            // Lets go of the buffer that they needed.
            *out = BytesMut::from(&out[..]);
        }
        while !self.filters.is_empty()
            && out.len() < bytes_max
            && let Some(live) = self.mailbox.take()
        {
            let (topic, payload) = (live.topic.clone(), live.payload.clone());
            let properties = Some(live.properties.clone().unwrap_or_default());
            let publish = Publish {
                dup: false,
                retain: false,
                qos: QoS::AtMostOnce,
                topic,
                packet_id: None,
                payload,
                properties,
            };
            self.codec.encode(Packet::Publish(Box::new(publish)), out);
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.filters.iter().for_each(|filter| self.gateway.hub.unsubscribe(filter, self.mailbox));
        self.gateway.hub.leave(&self.client_id, self.mailbox);
    }
}

/// About what a filter takes in the hub's tree, if it shares no level with another.
fn filter_bytes(filter: &str) -> usize {
    2 * filter.len() + 512 * filter.split('/').count()
}

fn undecodable(error: &DecodeError, input: &[u8], intake: &mut Intake<'_>) -> End {
    let DecodeError::MaxSizeExceeded { size, max } = error else {
        return End::ByServer(DisconnectReasonCode::MalformedPacket, error.to_string());
    };
    let reason =
        format!("a packet of {size} bytes is over the limit of {max}, and was not acknowledged");
    if let Some((topic, head)) = codec::publish_head(input) {
        intake.refuse(
            topic,
            &head[..head.len().min(OVERSIZED_HEAD_BYTES)],
            Cause::new(Code::TooLarge, reason.clone()),
        );
    }
    End::ByServer(DisconnectReasonCode::PacketTooLarge, reason)
}
