//! The messages that a connection has taken from its session: sending them in order, and hearing of their ends.
//!
//! A stored entry is removed once its deliveries are finished. In a persistent session, those that are unfinished are
//! saved on their own when the connection ends, and before each step of QoS 2 is sent.

use std::collections::VecDeque;
use std::ops::Range;

use foldhash::HashSet;
use tokio::sync::watch;

use super::aliases;
use crate::base::limits::{UNACKNOWLEDGED_BYTES_MAX, UNACKNOWLEDGED_MAX};
use crate::net::mqtt::codec::{AckKind, Connect, Encoder, Output, Reason, Sending, Violation};
use crate::store::broker::progress::{Outgoing, Progress};
use crate::store::broker::queue::Entry;
use crate::store::broker::{QoS, Stamp};

struct Slot {
    outgoing: Outgoing,
    /// What the client is to answer, once it is sent.
    awaits: AckKind,
    /// Its message's, also after that has been let go.
    bytes: usize,
    /// The size of its saved copy, if it has one.
    saved: Option<usize>,
    /// Whether that is missing or out of date.
    is_unsaved: bool,
    /// That of a message which is kept elsewhere, and so never saved.
    delivered: Option<watch::Sender<bool>>,
}

/// What became of the messages since the driver last counted them.
#[derive(Default)]
pub struct Tally {
    pub sent: u64,
    pub expired: u64,
    pub too_large: u64,
}

pub struct Outbox {
    pub is_persistent: bool,
    pub tally: Tally,
    window: usize,
    aliases: aliases::Outgoing,
    /// Both are in the order of their numbers.
    waiting: VecDeque<Slot>,
    sent: VecDeque<Slot>,
    sent_bytes: usize,
    /// Of the messages that are still in memory.
    kept_bytes: usize,
    packet_ids: HashSet<u16>,
    last_packet_id: u16,
    next_number: u64,
    /// The stored ones, each with the numbers of its deliveries and its size.
    entries: Vec<(Stamp, Range<u64>, usize)>,
    progress: Progress,
    /// Whether a save may have something to remove.
    pub has_progress: bool,
}

impl Outbox {
    pub fn new(connect: &Connect, is_persistent: bool, saved: Vec<Outgoing>) -> Self {
        let slot = |outgoing: Outgoing| {
            let (awaits, bytes) = (AckKind::PubComp, outgoing.bytes());
            Slot { outgoing, awaits, bytes, saved: Some(bytes), is_unsaved: false, delivered: None }
        };
        Self {
            is_persistent,
            tally: Tally::default(),
            window: usize::from(connect.receive_max).min(UNACKNOWLEDGED_MAX),
            aliases: aliases::Outgoing::new(connect.aliases_max),
            sent: VecDeque::new(),
            sent_bytes: 0,
            kept_bytes: saved.iter().map(Outgoing::bytes).sum(),
            packet_ids: saved.iter().map(|it| it.packet_id).filter(|&id| id != 0).collect(),
            last_packet_id: saved.iter().map(|it| it.packet_id).max().unwrap_or_default(),
            next_number: saved.last().map_or(0, |last| last.number + 1),
            waiting: saved.into_iter().map(slot).collect(),
            entries: Vec::new(),
            progress: Progress::default(),
            has_progress: false,
        }
    }

    /// Whether all that it has taken is sent.
    pub fn is_drained(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Lets go of the room that a burst has needed.
    pub fn shrink(&mut self) {
        self.waiting.shrink_to(8);
        if self.sent.is_empty() {
            self.sent.shrink_to(8);
            self.packet_ids.shrink_to(8);
        }
    }

    pub fn has_needed_acks(&self) -> bool {
        self.last_packet_id != 0
    }

    pub fn memory_bytes(&self) -> usize {
        self.kept_bytes
    }

    pub fn add(&mut self, Entry { stamp, bytes, deliveries }: Entry) {
        let numbers = self.next_number..self.next_number + deliveries.len() as u64;
        self.next_number = numbers.end;
        self.has_progress |= stamp.is_some() && deliveries.is_empty();
        self.entries.extend(stamp.map(|stamp| (stamp, numbers.clone(), bytes)));
        for (number, delivery) in numbers.zip(deliveries) {
            let (bytes, is_unsaved) = (delivery.message.bytes(), delivery.qos != QoS::AtMostOnce);
            let delivered = delivery.message.delivered.clone();
            let outgoing =
                Outgoing { number, entry: stamp, packet_id: 0, delivery: Some(delivery) };
            self.kept_bytes += bytes;
            let awaits = AckKind::PubAck;
            self.waiting.push_back(Slot {
                outgoing,
                awaits,
                bytes,
                saved: None,
                is_unsaved,
                delivered,
            });
        }
    }

    /// `None` if nothing may be sent now, and otherwise whether the next must be saved first.
    #[inline]
    pub fn next_needs_saving(&self) -> Option<bool> {
        let Outgoing { packet_id, delivery, .. } = &self.waiting.front()?.outgoing;
        let Some(delivery) = delivery else { return Some(false) };
        let has_room = self.sent.len() < self.window && self.sent_bytes < UNACKNOWLEDGED_BYTES_MAX;
        let is_first_step = delivery.qos == QoS::ExactlyOnce && *packet_id == 0;
        (has_room || delivery.qos == QoS::AtMostOnce).then_some(self.is_persistent && is_first_step)
    }

    #[inline]
    pub fn send_next(&mut self, now: i64, encoder: &Encoder, out: &mut Output) {
        let Some(mut slot) = self.waiting.pop_front() else { return };
        let Outgoing { packet_id, delivery, .. } = &mut slot.outgoing;
        let dup = *packet_id != 0;
        match delivery {
            None if dup => {
                encoder.ack(AckKind::PubRel, *packet_id, Reason::Success, "", &mut out.tail)
            }
            None => return self.end(slot),
            Some(delivery) if !dup && delivery.message.expires() <= now => {
                self.tally.expired += 1;
                return self.end(slot);
            }
            Some(delivery) => {
                let qos = delivery.qos;
                if !dup && qos != QoS::AtMostOnce {
                    (*packet_id, slot.is_unsaved) = (self.free_packet_id(), true);
                }
                let sending = Sending { packet_id: *packet_id, dup, now, alias: None };
                let send = |alias| encoder.publish(delivery, Sending { alias, ..sending }, out);
                let is_sent = self.aliases.send(&delivery.message.topic, send);
                *if is_sent { &mut self.tally.sent } else { &mut self.tally.too_large } += 1;
                slot.awaits = match qos {
                    QoS::AtLeastOnce if is_sent => AckKind::PubAck,
                    QoS::ExactlyOnce if is_sent => AckKind::PubRec,
                    _ => {
                        slot.delivered
                            .iter()
                            .filter(|_| is_sent)
                            .for_each(|it| _ = it.send_replace(true));
                        return self.end(slot);
                    }
                };
            }
        }
        let has_group = slot.outgoing.delivery.as_ref().is_some_and(|it| it.group.is_some());
        if !self.is_persistent && !has_group {
            self.kept_bytes -= slot.outgoing.delivery.take().map_or(0, |_| slot.bytes);
        }
        self.sent_bytes += slot.bytes;
        self.sent.push_back(slot);
    }

    fn free_packet_id(&mut self) -> u16 {
        loop {
            self.last_packet_id = self.last_packet_id.checked_add(1).unwrap_or(1);
            if self.packet_ids.insert(self.last_packet_id) {
                return self.last_packet_id;
            }
        }
    }

    /// Takes a PUBACK, PUBREC or PUBCOMP. Returns the reason of the PUBREL that answers it, if one does.
    #[inline]
    pub fn handle_ack(
        &mut self,
        kind: AckKind,
        packet_id: u16,
        is_failure: bool,
    ) -> Result<Option<Reason>, Violation> {
        let is_receipt = kind == AckKind::PubRec && !is_failure;
        let Some(place) = self.sent.iter().position(|it| it.outgoing.packet_id == packet_id) else {
            // One that is about to be sent again will be answered again.
            let is_unknown = is_receipt && !self.packet_ids.contains(&packet_id);
            return Ok(is_unknown.then_some(Reason::PacketIdentifierNotFound));
        };
        let slot = &mut self.sent[place];
        if is_receipt && slot.awaits != AckKind::PubAck {
            self.kept_bytes -= slot.outgoing.delivery.take().map_or(0, |_| slot.bytes);
            (slot.awaits, slot.is_unsaved) = (AckKind::PubComp, self.is_persistent);
            return Ok(Some(Reason::Success));
        }
        if kind != slot.awaits {
            return Err(Violation(
                Reason::ProtocolError,
                "an acknowledgement is of the wrong kind",
            ));
        }
        self.sent_bytes -= slot.bytes;
        if let Some(delivered) = slot.delivered.as_ref().filter(|_| !is_failure) {
            delivered.send_replace(true);
        }
        self.sent.remove(place).into_iter().for_each(|slot| self.end(slot));
        Ok(None)
    }

    #[inline]
    fn end(&mut self, slot: Slot) {
        self.kept_bytes -= slot.outgoing.bytes();
        self.packet_ids.remove(&slot.outgoing.packet_id);
        self.has_progress |= slot.saved.is_some() || !self.entries.is_empty();
        if let Some(bytes) = slot.saved {
            self.progress.finished.push(slot.outgoing.number);
            self.progress.bytes -= bytes as i64;
        }
    }

    /// With `everything`, the unfinished deliveries are saved too, and so no entry is left.
    pub fn save(&mut self, everything: bool) -> Progress {
        let mut progress = std::mem::take(&mut self.progress);
        let slots = self.sent.iter_mut().chain(&mut self.waiting);
        for slot in
            slots.take_while(|_| everything).filter(|it| it.is_unsaved && it.delivered.is_none())
        {
            let bytes = slot.outgoing.bytes();
            progress.bytes += bytes as i64 - slot.saved.replace(bytes).unwrap_or(0) as i64;
            progress.saved.push(slot.outgoing.clone());
            slot.is_unsaved = false;
        }
        let holds = |slots: &VecDeque<Slot>, numbers: &Range<u64>| {
            let first = slots.partition_point(|slot| slot.outgoing.number < numbers.start);
            slots.get(first).is_some_and(|slot| slot.outgoing.number < numbers.end)
        };
        let is_done = |(_, numbers, _): &mut (_, Range<u64>, _)| {
            everything || !(holds(&self.sent, numbers) || holds(&self.waiting, numbers))
        };
        for (stamp, _, bytes) in self.entries.extract_if(.., is_done) {
            progress.entries.push(stamp);
            progress.bytes -= bytes as i64;
        }
        self.has_progress = false;
        progress
    }
}
