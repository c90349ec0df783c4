//! An accepted client's connection. Whatever a read brings becomes one write, and many writes are in flight.
//!
//! Acknowledgements wait in order behind their writes. While the engine or the client's own reading is behind,
//! no more input is wanted, which slows the sender and drops nothing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use bytes::{Bytes, BytesMut};

use super::inbox::{Event, Inbox};
use super::outbox::Outbox;
use super::timer::Timer;
use crate::base::limits::OVERSIZED_HEAD_BYTES;
use crate::decode::{Cause, Code};
use crate::net::mqtt::codec::{
    self, AckKind, Connect, Encoder, Output, Packet, Publish, Reason, Version, Violation,
};
use crate::net::mqtt::subscriptions::is_valid_topic;
use crate::store::broker::QoS;
use crate::store::broker::progress::Progress;
use crate::store::broker::sessions::Will;

pub const OUTPUT_BYTES_MAX: usize = 64 << 10;
pub const WRITES_IN_FLIGHT_MAX: usize = 256;
/// So long may the end of a delivery go unsaved. After a crash, such a message is sent again.
const SAVE_EVERY: Duration = Duration::from_millis(250);
/// So long does a ping wait for the answers before it. Clients take its answer as a sign that those have come.
const PING_WAIT_MAX: Duration = Duration::from_millis(250);

/// Why a connection ends.
#[derive(Debug, PartialEq)]
pub enum End {
    /// The client closed it, or it broke.
    ByClient,
    ByServer(Reason, String),
}

/// What is sent once a write is stored.
#[derive(Default)]
struct Answers {
    output: Output,
    /// Whether they hold a SUBACK or a PUBLISH, which no later message may pass.
    go_first: bool,
    /// Whether the write has any of the client's messages.
    has_messages: bool,
    /// Whether they hold a step of QoS 2 that a restart must not forget.
    need_saving: bool,
    /// Whether the write changes saved deliveries. The next save builds on it, and so must know that it is stored.
    is_save: bool,
    /// The pings that came behind them.
    pings: usize,
}

/// `W` is what its driver keeps with a write that is in flight.
///
/// Once it [has ended](Self::has_ended), the driver submits the open write and passes on the outcomes of all
/// writes. It then stores the [last progress](Self::last_progress) and the [will](Self::take_will), and sends what
/// [`finish`](Self::finish) returns.
pub struct Connection<W> {
    /// The driver appends what it reads.
    pub input: BytesMut,
    /// The driver removes what it has sent.
    pub output: Output,
    /// The driver adds to it whenever it is drained.
    pub outbox: Outbox,
    /// In seconds. A DISCONNECT can change it.
    pub session_expiry: u32,
    inbox: Inbox,
    encoder: Encoder,
    max_packet_bytes: usize,
    /// Those of the write that is being filled, or that waits for room in the engine.
    open: Option<Answers>,
    /// Oldest first.
    in_flight: VecDeque<(W, Answers)>,
    timer: Timer,
    /// When to save what the outbox has finished.
    next_save: Option<Instant>,
    is_save_due: bool,
    /// Whether the store may lack what the outbox believes it has saved.
    is_save_in_doubt: bool,
    last_input: Instant,
    /// When to answer the pings that wait.
    pings_due: Option<Instant>,
    will: Option<Box<Will>>,
    end: Option<End>,
}

/// Bytes and packets.
impl<W> Connection<W> {
    pub(super) fn new(
        now: Instant,
        encoder: Encoder,
        input: BytesMut,
        connect: Connect,
        max_packet_bytes: usize,
        (inbox, outbox): (Inbox, Outbox),
    ) -> Self {
        Self {
            input,
            output: Output::default(),
            outbox,
            session_expiry: connect.session_expiry,
            inbox,
            encoder,
            max_packet_bytes,
            open: None,
            in_flight: VecDeque::new(),
            timer: Timer::new(now, connect.keep_alive),
            next_save: None,
            is_save_due: false,
            is_save_in_doubt: false,
            last_input: now,
            pings_due: None,
            will: connect.will,
            end: None,
        }
    }

    pub fn wants_input(&self) -> bool {
        !self.has_ended() && !self.is_behind() && self.output.len() < OUTPUT_BYTES_MAX
    }

    /// More is in `input`, or the client shows in another way that it is there.
    pub fn handle_input(&mut self, now: Instant) {
        self.last_input = now;
        self.timer.restart(now);
    }

    /// The socket has taken some of `output`, which held `bytes`. While that keeps it from being read, this is the
    /// client's only sign of life.
    pub fn handle_sent(&mut self, now: Instant, bytes: usize) {
        if bytes >= OUTPUT_BYTES_MAX {
            self.timer.restart(now);
        }
    }

    /// Whether to open a write, fill it from [`poll_event`](Self::poll_event), [close](Self::close_write) it,
    /// and submit it.
    pub fn wants_write(&self) -> bool {
        !self.has_ended()
            && self.has_room()
            && (self.has_packet() || self.is_save_due || self.must_save_to_send())
    }

    /// Handles the whole packets in `input`, up to the next that needs the driver.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        let has_messages = self.open.get_or_insert_default().has_messages;
        while !self.has_ended() && self.has_packet() {
            if has_messages && codec::is_subscription(&self.input) {
                break;
            }
            // A length with too many bytes fails in the decoder.
            let size = codec::packet_bytes(&self.input).map_or(5, |(header, body)| header + body);
            if size > self.max_packet_bytes {
                return self.oversized(size);
            }
            let packet = codec::decode(self.encoder.version, self.input.split_to(size).freeze());
            match packet.and_then(|packet| self.handle_packet(packet)) {
                Ok(None) => {}
                Ok(event) => return event,
                Err(Violation(reason, cause)) => self.disconnect(reason, cause),
            }
        }
        None
    }

    /// Answers a message once the open write is stored. `rejected` is what its sender is told went wrong.
    #[inline]
    pub fn acknowledge(&mut self, publish: &Publish, rejected: Option<Cause>) {
        let open = self.open.get_or_insert_default();
        open.has_messages = true;
        self.inbox.acknowledge(publish, rejected, &self.encoder, &mut open.output.tail);
    }

    pub fn has_reason_codes(&self) -> bool {
        self.encoder.version == Version::V5
    }

    pub fn subscribed(&mut self, packet_id: u16, outcomes: &[Result<QoS, Reason>]) {
        let open = self.open.get_or_insert_default();
        open.go_first = true;
        self.encoder.subscribed(packet_id, outcomes, &mut open.output.tail);
    }

    pub fn unsubscribed(&mut self, packet_id: u16, reasons: &[Reason]) {
        self.encoder.unsubscribed(
            packet_id,
            reasons,
            &mut self.open.get_or_insert_default().output.tail,
        );
    }

    /// Whether another write may begin.
    fn has_room(&self) -> bool {
        self.open.is_none() && self.in_flight.len() < WRITES_IN_FLIGHT_MAX && !self.is_saving()
    }

    fn is_saving(&self) -> bool {
        let last = self.open.as_ref().or(self.in_flight.back().map(|(_, answers)| answers));
        last.is_some_and(|answers| answers.is_save)
    }

    fn is_behind(&self) -> bool {
        !self.has_room() || self.has_packet()
    }

    /// Whether `input` starts with a whole packet, or with enough to refuse one.
    #[inline]
    fn has_packet(&self) -> bool {
        codec::packet_bytes(&self.input).map_or(self.input.len() > 4, |(header, body)| {
            self.input.len() >= header + body || header + body > self.max_packet_bytes
        })
    }

    #[inline]
    fn handle_packet(&mut self, packet: Packet) -> Result<Option<Event>, Violation> {
        let (open, encoder) = (self.open.get_or_insert_default(), &self.encoder);
        match packet {
            Packet::Publish(publish) => return self.publish(publish),
            Packet::Subscribe(request) => return Ok(Some(Event::Subscribe(request))),
            Packet::Unsubscribe(request) => return Ok(Some(Event::Unsubscribe(request))),
            // It waits too, since a client that releases early must not hear "complete" before the sync.
            Packet::Ack { kind: AckKind::PubRel, packet_id, .. } => {
                self.inbox.release(packet_id, encoder, &mut open.output.tail);
            }
            Packet::Ack { kind, packet_id, is_failure } => {
                if let Some(reason) = self.outbox.handle_ack(kind, packet_id, is_failure)? {
                    open.need_saving = self.outbox.is_persistent;
                    encoder.ack(AckKind::PubRel, packet_id, reason, "", &mut open.output.tail);
                }
            }
            Packet::Ping => {
                let is_owed =
                    |answers: &Answers| answers.has_messages || !answers.output.is_empty();
                if is_owed(open) || self.in_flight.iter().any(|(_, answers)| is_owed(answers)) {
                    open.pings += 1;
                    self.pings_due.get_or_insert(self.last_input + PING_WAIT_MAX);
                } else {
                    encoder.pong(&mut self.output.tail);
                }
            }
            Packet::Disconnect { session_expiry: Some(1..), .. } if self.session_expiry == 0 => {
                let cause =
                    "a session that was to end with its connection cannot be given an expiry";
                return Err(Violation(Reason::ProtocolError, cause));
            }
            Packet::Disconnect { keeps_will, session_expiry } => {
                self.will.take_if(|_| !keeps_will);
                self.session_expiry = session_expiry.unwrap_or(self.session_expiry);
                self.end(End::ByClient);
            }
        }
        Ok(None)
    }

    #[inline]
    fn publish(&mut self, mut publish: Publish) -> Result<Option<Event>, Violation> {
        if let Some(alias) = publish.alias {
            self.inbox.aliases.resolve(alias, &mut publish.topic)?;
        }
        if !is_valid_topic(&publish.topic) {
            let cause = "a topic to publish on cannot be empty or hold + or #";
            let is_empty = publish.topic.is_empty();
            self.disconnect(
                if is_empty { Reason::ProtocolError } else { Reason::TopicNameInvalid },
                cause,
            );
            let cause = Cause::new(Code::NoRule, cause);
            return Ok(Some(Event::Refused(Box::new((publish.topic, publish.payload, cause)))));
        }
        if self.inbox.is_new(&publish, self.encoder.version)? {
            return Ok(Some(Event::Publish(publish)));
        }
        self.acknowledge(&publish, None);
        Ok(None)
    }

    fn oversized(&mut self, size: usize) -> Option<Event> {
        let max = self.max_packet_bytes;
        let reason = format!(
            "a packet of {size} bytes is over the limit of {max}, and was not acknowledged"
        );
        self.disconnect(Reason::PacketTooLarge, &reason);
        let (topic, head) = codec::publish_head(&self.input)?;
        let head = Bytes::copy_from_slice(&head[..head.len().min(OVERSIZED_HEAD_BYTES)]);
        Some(Event::Refused(Box::new((topic.into(), head, Cause::new(Code::TooLarge, reason)))))
    }
}

/// The messages of its subscriptions. `clock` is the time of day, by which they expire.
impl<W> Connection<W> {
    /// Sends from the outbox what needs no write. Messages leave room in `output`, so that the client is still read.
    pub fn send_messages(&mut self, now: Instant, clock: i64) {
        let mut answers = self.in_flight.iter().map(|(_, answers)| answers).chain(&self.open);
        let is_free = !self.outbox.is_drained() && !answers.any(|answers| answers.go_first);
        while is_free
            && self.output.len() < OUTPUT_BYTES_MAX / 2
            && self.outbox.next_needs_saving() == Some(false)
        {
            self.outbox.send_next(clock, &self.encoder, &mut self.output);
        }
        if self.outbox.has_progress && !self.is_save_due {
            self.next_save.get_or_insert(now + SAVE_EVERY);
        }
    }

    /// Whether to add to the outbox. A connection that is to end would never fall quiet if it had more to acknowledge.
    pub fn wants_messages(&self) -> bool {
        self.outbox.is_drained()
            && self.output.len() < OUTPUT_BYTES_MAX / 2
            && !(self.is_draining() && self.outbox.has_needed_acks())
    }

    fn must_save_to_send(&self) -> bool {
        self.outbox.next_needs_saving() == Some(true) && self.output.len() < OUTPUT_BYTES_MAX / 2
    }
}

/// Writes.
impl<W> Connection<W> {
    /// What the session must store in the open write.
    pub fn close_write(&mut self, clock: impl FnOnce() -> i64) -> Progress {
        let sends = !self.has_ended() && self.must_save_to_send();
        let open = self.open.get_or_insert_default();
        if sends {
            let clock = clock();
            (open.go_first, open.need_saving) = (true, true);
            while self.outbox.next_needs_saving().is_some() {
                self.outbox.send_next(clock, &self.encoder, &mut open.output);
            }
        }
        let is_due = std::mem::take(&mut self.is_save_due) || open.need_saving;
        let mut progress =
            if is_due { self.outbox.save(open.need_saving) } else { Progress::default() };
        open.is_save = !progress.saved.is_empty() || !progress.finished.is_empty();
        if self.outbox.is_persistent {
            progress.received = std::mem::take(&mut self.inbox.changes);
        }
        self.inbox.changes.clear();
        progress
    }

    /// The engine has taken the open write.
    pub fn handle_submitted(&mut self, write: W) {
        self.in_flight.push_back((write, self.open.take().unwrap_or_default()));
    }

    /// Those in flight, starting with the one whose outcome is due next.
    pub fn writes(&mut self) -> impl Iterator<Item = &mut W> {
        self.in_flight.iter_mut().map(|(write, _)| write)
    }

    /// The oldest write is stored. Sends its acknowledgements, and returns it.
    pub fn handle_stored(&mut self) -> Option<W> {
        let (write, answers) = self.in_flight.pop_front()?;
        self.output.append(answers.output);
        (0..answers.pings).for_each(|_| self.encoder.pong(&mut self.output.tail));
        Some(write)
    }

    /// The oldest write has failed. Nothing after it is acknowledged either, so the client sends it all again, in order.
    pub fn handle_failed(&mut self, reason: String) {
        self.is_save_in_doubt = self.is_saving();
        (self.open, self.in_flight) = (None, VecDeque::new());
        self.end = Some(End::ByServer(Reason::ServerBusy, reason));
    }

    /// What a persistent session needs to go on where this connection stops.
    pub fn last_progress(&mut self) -> Progress {
        if self.is_save_in_doubt { Progress::default() } else { self.outbox.save(true) }
    }
}

/// Time, and the ways to end.
impl<W> Connection<W> {
    /// When to call [`handle_timeout`](Self::handle_timeout). An earlier call does no harm.
    pub fn deadline(&self) -> Instant {
        self.next_save.into_iter().chain(self.pings_due).fold(self.timer.deadline(), Instant::min)
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        if self.pings_due.take_if(|due| *due <= now).is_some() {
            let answers =
                self.in_flight.iter_mut().map(|(_, answers)| answers).chain(&mut self.open);
            let pings: usize = answers.map(|answers| std::mem::take(&mut answers.pings)).sum();
            (0..pings).for_each(|_| self.encoder.pong(&mut self.output.tail));
        }
        if self.next_save.take_if(|save| *save <= now).is_some() {
            self.is_save_due = self.outbox.has_progress;
        }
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

    fn is_draining(&self) -> bool {
        matches!(self.timer, Timer::Draining { .. })
    }

    /// Ends at once, and without a will.
    pub fn handle_revoked(&mut self) {
        self.will = None;
        self.disconnect(Reason::NotAuthorized, "its token or certificate is no longer trusted");
    }

    /// Takes no more packets. The first reason stands, unless a write fails.
    pub fn end(&mut self, end: End) {
        self.end.get_or_insert(end);
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// The client's last message, if one is due.
    pub fn take_will(&mut self) -> Option<Box<Will>> {
        self.will.take()
    }

    /// The last bytes to send, and why they are the last.
    pub fn finish(mut self) -> (Output, End) {
        let end = self.end.take().unwrap_or(End::ByClient);
        if let End::ByServer(reason, text) = &end {
            self.encoder.disconnect(*reason, text, &mut self.output.tail);
        }
        (self.output, end)
    }

    fn disconnect(&mut self, reason: Reason, text: &str) {
        self.end(End::ByServer(reason, text.into()));
    }
}
