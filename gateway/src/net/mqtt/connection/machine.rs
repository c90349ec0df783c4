//! An accepted client's connection. Whatever a read brings becomes one write, and many writes are in flight.
//!
//! Acknowledgements wait in order behind their writes. While the engine or the client's own reading is behind,
//! no more input is wanted, which slows the sender and drops nothing.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::time::Instant;

use bytes::{Bytes, BytesMut};
use bytestring::ByteString;
use foldhash::HashSet;
use rmqtt_codec::error::DecodeError;
use rmqtt_codec::types::{Publish, QoS};
use rmqtt_codec::v5::{self, DisconnectReasonCode as Reason, Packet, PublishAckReason};

use super::timer::Timer;
use crate::base::limits::OVERSIZED_HEAD_BYTES;
use crate::decode::{Cause, Code};
use crate::net::mqtt::codec::{self, Codec};
use crate::net::mqtt::subscriptions::is_valid_topic;

pub const OUTPUT_BYTES_MAX: usize = 64 << 10;
pub const WRITES_IN_FLIGHT_MAX: usize = 256;

/// What a client asks for. Each is answered before the next is polled.
pub enum Event {
    /// A message for the open write, and the size of its packet. Answered with [`Connection::acknowledge`].
    Publish(Box<Publish>, usize),
    /// A topic and payload for the reject log. They have ended the connection, and get no answer.
    Refused(Box<(ByteString, Bytes, Cause)>),
    /// Answered by [sending](Connection::send) a SUBACK.
    Subscribe(v5::Subscribe),
    /// Answered by sending an UNSUBACK.
    Unsubscribe(v5::Unsubscribe),
}

/// Why a connection ends.
#[derive(Debug, PartialEq)]
pub enum End {
    /// The client closed it, or it broke.
    ByClient,
    ByServer(Reason, String),
}

/// `W` is what its driver keeps with a write that is in flight.
///
/// Once it [has ended](Self::has_ended), the driver submits the open write and the [will](Self::take_will),
/// passes on the outcomes of all writes, and sends what [`finish`](Self::finish) returns.
pub struct Connection<W> {
    /// The driver appends what it reads.
    pub input: BytesMut,
    /// The driver removes what it has sent.
    pub output: BytesMut,
    codec: Codec,
    max_packet_bytes: usize,
    /// The acknowledgements of the write that is being filled, or that waits for room in the engine.
    open_acks: Option<BytesMut>,
    /// Oldest first, each with its acknowledgements.
    in_flight: VecDeque<(W, BytesMut)>,
    /// QoS 2 messages that are taken and not yet released, so that a repeat is not stored again.
    unreleased: HashSet<NonZeroU16>,
    timer: Timer,
    will: Option<Box<Publish>>,
    end: Option<End>,
}

/// Bytes and packets.
impl<W> Connection<W> {
    pub(super) fn new(
        now: Instant,
        mut codec: Codec,
        input: BytesMut,
        connect: v5::Connect,
        max_packet_bytes: usize,
    ) -> Self {
        codec.set_max_incoming(max_packet_bytes as u32);
        let will = connect.last_will.filter(|will| is_valid_topic(&will.topic));
        Self {
            input,
            output: BytesMut::new(),
            codec,
            max_packet_bytes,
            open_acks: None,
            in_flight: VecDeque::new(),
            unreleased: HashSet::default(),
            timer: Timer::new(now, connect.keep_alive),
            will: will.map(|will| codec::at_most_once(will.topic, will.message).into()),
            end: None,
        }
    }

    pub fn wants_input(&self) -> bool {
        !self.has_ended() && !self.is_behind() && self.output.len() < OUTPUT_BYTES_MAX
    }

    /// More is in `input`, or waits for memory to be read into.
    pub fn handle_input(&mut self, now: Instant) {
        self.timer.restart(now);
    }

    /// Whether to open a write, fill it from [`poll_event`](Self::poll_event), and submit it.
    pub fn wants_write(&self) -> bool {
        !self.has_ended() && self.has_room() && self.has_packet()
    }

    /// Handles the whole packets in `input`, up to the next that needs the driver.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.open_acks.get_or_insert_default();
        // The codec would reserve a whole packet on the word of its header.
        while !self.has_ended() && self.has_packet() {
            let before = self.input.len();
            let packet = match self.codec.decode(&mut self.input) {
                Ok(packet) => packet?,
                Err(error) => return self.undecodable(&error),
            };
            match packet {
                Packet::Publish(publish) => {
                    if let Some(event) = self.publish(publish, before - self.input.len()) {
                        return Some(event);
                    }
                }
                Packet::PublishRelease(release) => self.release(release.packet_id),
                Packet::Subscribe(request) => return Some(Event::Subscribe(request)),
                Packet::Unsubscribe(request) => return Some(Event::Unsubscribe(request)),
                Packet::PingRequest => self.send(Packet::PingResponse),
                Packet::Disconnect(disconnect) => {
                    self.will.take_if(|_| disconnect.reason_code == Reason::NormalDisconnection);
                    self.end(End::ByClient);
                }
                _ => self.disconnect(Reason::ProtocolError, "an unexpected packet"),
            }
        }
        None
    }

    /// Answers a message once the open write is stored. `rejected` is why it went to the reject log.
    #[inline]
    pub fn acknowledge(&mut self, publish: &Publish, rejected: Option<Cause>) {
        let Some(packet_id) = publish.packet_id else { return };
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
        let ack = match publish.qos {
            QoS::ExactlyOnce => Packet::PublishReceived(ack),
            _ => Packet::PublishAck(ack),
        };
        self.codec.encode(ack, self.open_acks.get_or_insert_default());
    }

    /// Sends a packet that waits for no write.
    pub fn send(&mut self, packet: Packet) {
        self.codec.encode(packet, &mut self.output);
    }

    /// Whether to send another message of its subscriptions. They leave room, so that it is still read.
    pub fn wants_message(&self) -> bool {
        self.output.len() < if self.has_ended() { OUTPUT_BYTES_MAX } else { OUTPUT_BYTES_MAX / 2 }
    }

    /// Whether another write may begin.
    fn has_room(&self) -> bool {
        self.open_acks.is_none() && self.in_flight.len() < WRITES_IN_FLIGHT_MAX
    }

    fn is_behind(&self) -> bool {
        !self.has_room() || self.has_packet()
    }

    /// Whether `input` starts with a whole packet, or with enough to refuse one.
    #[inline]
    fn has_packet(&self) -> bool {
        codec::packet_bytes(&self.input).map_or(self.input.len() > 4, |(header, body)| {
            self.input.len() >= header + body || body > self.max_packet_bytes
        })
    }

    #[inline]
    fn publish(&mut self, publish: Box<Publish>, bytes: usize) -> Option<Event> {
        if publish.properties.as_ref().is_some_and(|properties| properties.topic_alias.is_some()) {
            self.disconnect(Reason::TopicAliasInvalid, "topic aliases are not offered");
            return None;
        }
        if !is_valid_topic(&publish.topic) {
            let reason = "a topic to publish on cannot be empty or hold + or #";
            self.disconnect(Reason::TopicNameInvalid, reason);
            let cause = Cause::new(Code::NoRule, reason);
            return Some(Event::Refused(Box::new((publish.topic, publish.payload, cause))));
        }
        let once_id = publish.packet_id.filter(|_| publish.qos == QoS::ExactlyOnce);
        if once_id.is_some_and(|packet_id| !self.unreleased.insert(packet_id)) {
            self.acknowledge(&publish, None);
            return None;
        }
        Some(Event::Publish(publish, bytes))
    }

    fn release(&mut self, packet_id: NonZeroU16) {
        self.unreleased.remove(&packet_id);
        let complete = v5::PublishAck2 { packet_id, ..Default::default() };
        // It waits too, since a client that releases early must not hear "complete" before the sync.
        self.codec
            .encode(Packet::PublishComplete(complete), self.open_acks.get_or_insert_default());
    }

    fn undecodable(&mut self, error: &DecodeError) -> Option<Event> {
        let DecodeError::MaxSizeExceeded { size, max } = error else {
            self.disconnect(Reason::MalformedPacket, &error.to_string());
            return None;
        };
        let reason = format!(
            "a packet of {size} bytes is over the limit of {max}, and was not acknowledged"
        );
        self.disconnect(Reason::PacketTooLarge, &reason);
        let (topic, head) = codec::publish_head(&self.input)?;
        let head = Bytes::copy_from_slice(&head[..head.len().min(OVERSIZED_HEAD_BYTES)]);
        Some(Event::Refused(Box::new((topic.into(), head, Cause::new(Code::TooLarge, reason)))))
    }
}

/// Writes.
impl<W> Connection<W> {
    /// The engine has taken the open write.
    pub fn handle_submitted(&mut self, write: W) {
        self.in_flight.push_back((write, self.open_acks.take().unwrap_or_default()));
    }

    /// The write whose outcome is due next.
    pub fn oldest_write(&mut self) -> Option<&mut W> {
        self.in_flight.front_mut().map(|(write, _)| write)
    }

    /// The oldest write is stored. Sends its acknowledgements, and returns it.
    pub fn handle_stored(&mut self) -> Option<W> {
        let (write, acks) = self.in_flight.pop_front()?;
        self.output.extend_from_slice(&acks);
        Some(write)
    }

    /// The oldest write has failed. Nothing after it is acknowledged either, so the client sends it all again, in order.
    pub fn handle_failed(&mut self, reason: String) {
        (self.open_acks, self.in_flight) = (None, VecDeque::new());
        self.end = Some(End::ByServer(Reason::ServerBusy, reason));
    }
}

/// Time, and the ways to end.
impl<W> Connection<W> {
    /// When to call [`handle_timeout`](Self::handle_timeout). An earlier call does no harm.
    pub fn deadline(&self) -> Instant {
        self.timer.deadline()
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        // A client is not silent while we are not listening.
        if self.is_behind() {
            self.timer.restart(now);
        }
        if let Some(reason) = self.timer.check(now) {
            self.disconnect(reason, "");
        }
    }

    /// Ends once what the client has already sent is read: for a takeover, or a shutdown.
    pub fn drain(&mut self, now: Instant, reason: Reason) {
        self.timer.drain(now, reason);
    }

    /// Ends at once, and without a will.
    pub fn handle_revoked(&mut self) {
        self.will = None;
        self.disconnect(Reason::NotAuthorized, "its token or certificate is no longer trusted");
    }

    /// Takes no more packets. The first reason stands, unless a write fails.
    pub fn end(&mut self, end: End) {
        if let End::ByServer(Reason::ServerShuttingDown, _) = self.end.get_or_insert(end) {
            self.will = None;
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// The client's last message, if one is due.
    pub fn take_will(&mut self) -> Option<Box<Publish>> {
        self.will.take()
    }

    /// The last bytes to send, and why they are the last.
    pub fn finish(mut self) -> (BytesMut, End) {
        let end = self.end.take().unwrap_or(End::ByClient);
        if let End::ByServer(reason_code, reason) = &end {
            let reason_string = (!reason.is_empty()).then(|| reason.as_str().into());
            let disconnect = v5::Disconnect { reason_string, ..v5::Disconnect::new(*reason_code) };
            self.send(Packet::Disconnect(disconnect));
        }
        (self.output, end)
    }

    fn disconnect(&mut self, reason_code: Reason, reason: &str) {
        self.end(End::ByServer(reason_code, reason.into()));
    }
}
