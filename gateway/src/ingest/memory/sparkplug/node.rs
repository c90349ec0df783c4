//! One edge node with its devices, message by message.

use std::collections::{BTreeMap, BTreeSet};

use saltline_engine::CatalogChange;

use crate::base::limits::{NODE_BIRTHS_BYTES_MAX, REBIRTH_WAIT_MAX, REBIRTH_WAIT_MIN};
use crate::base::time;
use crate::decode::births::{Birth, Header, Known, MessageKind};
use crate::decode::{Cause, Code};
use crate::ingest::memory::device_clock::{Arrival, Delivery};
use crate::store::sparkplug::{LastBirth, Session};

/// A skipped message may still come, up to so many places late.
const LATE_MAX: u8 = 16;

/// What lies between a node and the gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// Nothing, so no birth is missed.
    #[default]
    Direct,
    /// A broker, which keeps no birth while the gateway is away.
    Broker,
    /// Something that may leave out any message.
    Lossy,
}

#[derive(Default)]
pub struct Node {
    pub session: Session,
    /// Of the node itself and of its devices, by their ids.
    births: BTreeMap<String, LastBirth>,
    pub bytes: usize,
    /// When its last message came, and on which connection.
    pub heard: i64,
    pub connection: u64,
    link: Link,
    /// The numbers on either side of the last gap in `seq`.
    gap: Option<(u8, u8)>,
    /// Whether values were missed, and no births have been asked for since.
    has_missed: bool,
    /// Whether only births have come since its own.
    is_being_born: bool,
    /// When births were last asked for, and how long to wait after that.
    asked: Option<(i64, i64)>,
    /// Whether the store has it. A node none of whose points was admitted takes no room there.
    is_stored: bool,
    is_session_unsaved: bool,
    unsaved: BTreeSet<String>,
}

impl Node {
    /// Takes on what the store has.
    pub fn restore(&mut self, session: Session, births: BTreeMap<String, LastBirth>) {
        let bytes = births.values().map(|last| last.metrics.bytes()).sum();
        let (asked, heard) = (self.asked, self.heard);
        *self = Self { session, births, bytes, asked, heard, is_stored: true, ..Self::default() };
    }

    /// Whether another gateway may have heard from the node since this one did.
    pub fn may_have_moved(&self, header: &Header<'_>, connection: u64) -> bool {
        self.connection != connection || (self.link == Link::Direct && !self.is_next(header))
    }

    fn is_next(&self, header: &Header<'_>) -> bool {
        self.session.seq.is_some_and(|last| header.seq == Some(last.wrapping_add(1)))
    }

    pub fn follow(&mut self, header: Header<'_>, how: Arrival, link: Link) -> Result<Known, Cause> {
        let (now, is_of_node) =
            (how.at.max(self.session.changed + 1), header.device == header.node);
        let is_next = self.is_next(&header) || (header.kind == MessageKind::Birth && is_of_node);
        let is_next = is_next && how.delivery != Delivery::Resent;
        let mut known = Known { is_next, ..Known::default() };
        match (header.kind, is_of_node) {
            (MessageKind::Birth, true) => {
                let (was_online, session) = (self.is_online(header.node), &mut self.session);
                if header.bd_seq != session.bd_seq || !was_online {
                    session.awaited = session.bd_seq.filter(|_| was_online);
                }
                let connections = session.bd_seq.zip(header.bd_seq);
                if connections.is_some_and(|(old, new)| new.saturating_sub(old) > 1) {
                    session.skipped = now;
                }
                (session.bd_seq, session.seq) = (header.bd_seq, header.seq);
                (self.gap, self.has_missed, self.is_being_born) = (None, false, true);
                // The will of the earlier connection will no longer count.
                if connections.is_some_and(|(old, new)| old != new) {
                    known.presence = self.drop_devices(&header, now, now);
                }
                self.distrust(now);
            }
            (MessageKind::Death, true) => {}
            _ => self.count(header.seq, how, link, now),
        }
        // A death has no `seq`, and so shows nothing of what came before it.
        if (header.kind, is_of_node) != (MessageKind::Death, true) {
            (self.connection, self.link) = (how.connection, link);
            self.is_session_unsaved |= self.session.is_direct != (link == Link::Direct);
            self.session.is_direct = link == Link::Direct;
        }
        self.heard = how.at;
        match header.kind {
            MessageKind::Birth => {
                self.change(header.device, now, |last| last.has_ended = true);
                if let Some(birth) = header.birth {
                    self.add_birth(header.device, birth, now)?;
                    known.presence.push((header.device.into(), true));
                }
            }
            MessageKind::Death if is_of_node => known.presence = self.die(&header, now),
            MessageKind::Death => {
                self.change(header.device, now, |last| (last.has_ended, last.online) = (true, 0));
                known.presence.push((header.device.into(), false));
            }
            _ => {
                let last = self.births.get(header.device);
                known.birth = last.map(|last| last.metrics.clone());
                known.is_doubtful = last.is_some() && !self.holds(header.device);
                // Data ends the births, so a device that has had none is no longer the node's.
                if std::mem::take(&mut self.is_being_born)
                    && self.gap.is_none()
                    && self.holds(header.node)
                    && let Some(born) = self.births.get(header.node).map(|last| last.born)
                {
                    known.presence = self.drop_devices(&header, born, now);
                }
                // The death was that of an earlier connection, or the birth after it was missed.
                for id in [header.node, header.device] {
                    if !self.is_online(id) && self.change(id, now, |last| last.online = now) {
                        known.presence.push((id.into(), true));
                    }
                }
            }
        }
        Ok(known)
    }

    /// Follows `seq`, and doubts the births where another may have been missed.
    fn count(&mut self, seq: Option<u8>, how: Arrival, link: Link, now: i64) {
        let was_away = self.connection != how.connection;
        self.is_session_unsaved |= link != Link::Direct;
        // Even if `seq` is the next: births that were missed end on the same number as those before.
        if was_away && link != Link::Direct {
            self.has_missed = true;
            self.distrust(now);
        }
        let Some((last, seq)) = self.session.seq.zip(seq) else {
            self.session.seq = seq;
            return;
        };
        let is_late = |(before, after): (u8, u8)| {
            (1..after.wrapping_sub(before)).contains(&seq.wrapping_sub(before)) && !was_away
        };
        self.gap.take_if(|(_, after)| last.wrapping_sub(*after) > LATE_MAX);
        let is_repeat = seq == last && (!was_away || how.delivery == Delivery::Resent);
        if is_repeat || (last.wrapping_sub(seq) <= LATE_MAX && self.gap.is_some_and(is_late)) {
            return;
        }
        self.session.seq = Some(seq);
        if seq != last.wrapping_add(1) {
            (self.gap, self.has_missed) = (Some((last, seq)), true);
            // A birth starts the count again.
            if link == Link::Lossy || (link == Link::Broker && seq < last) {
                self.distrust(now);
            }
        }
    }

    fn add_birth(&mut self, device: &str, metrics: Birth, now: i64) -> Result<(), Cause> {
        let old = self.births.get(device);
        let bytes = self.bytes + metrics.bytes() - old.map_or(0, |old| old.metrics.bytes());
        if bytes > NODE_BIRTHS_BYTES_MAX {
            let reason = format!("the node's births declare over {NODE_BIRTHS_BYTES_MAX} bytes");
            return Err(Cause::new(Code::TooLarge, reason));
        }
        let is_same = |old: &&LastBirth| old.metrics == metrics && old.born >= self.session.skipped;
        let same_since = old.filter(is_same).map_or(now, |old| old.same_since);
        let last = LastBirth { born: now, same_since, has_ended: false, online: now, metrics };
        self.births.insert(device.into(), last);
        (self.bytes, self.session.changed, self.is_session_unsaved) = (bytes, now, true);
        Ok(())
    }

    /// Sets offline the other devices that came online `before` a time, and returns them.
    fn drop_devices(&mut self, header: &Header<'_>, before: i64, now: i64) -> Vec<(String, bool)> {
        let is_gone = |(id, last): &(&String, &LastBirth)| {
            ![header.node, header.device].contains(&id.as_str())
                && self.is_online(id)
                && last.online < before
        };
        let gone = self.births.iter().filter(is_gone).map(|(id, _)| (id.clone(), false));
        let gone = Vec::from_iter(gone);
        for (id, _) in &gone {
            self.change(id, now, |last| last.online = 0);
        }
        gone
    }

    /// Returns who goes offline.
    fn die(&mut self, header: &Header<'_>, now: i64) -> Vec<(String, bool)> {
        // pysparkplug says goodbye with the number of its next connection.
        let is_own = |(own, birth): (u64, u64)| {
            own == birth
                || (own == birth.wrapping_add(1) % 256 && Some(own) != self.session.awaited)
        };
        if !header.bd_seq.zip(self.session.bd_seq).is_none_or(is_own) {
            return Vec::new();
        }
        let unborn = Some(header.node).filter(|node| !self.births.contains_key(*node));
        let online = self.births.keys().map(String::as_str).filter(|id| self.is_online(id));
        let gone = unborn.into_iter().chain(online).map(|id| (id.into(), false)).collect();
        self.session.died = now;
        self.distrust(now);
        gone
    }

    /// No birth before `now` holds any longer.
    pub fn distrust(&mut self, now: i64) {
        (self.session.births_from, self.session.changed, self.is_session_unsaved) =
            (now, now, true);
    }

    /// False if the device has had no birth.
    fn change(&mut self, device: &str, now: i64, change: impl FnOnce(&mut LastBirth)) -> bool {
        let Some(last) = self.births.get_mut(device) else { return false };
        change(last);
        self.unsaved.insert(device.into());
        (self.session.changed, self.is_session_unsaved) = (now, true);
        true
    }

    pub fn holds(&self, device: &str) -> bool {
        let holds = |last: &LastBirth| !last.has_ended && last.born >= self.session.births_from;
        self.births.get(device).is_some_and(holds)
    }

    fn is_online(&self, device: &str) -> bool {
        self.births.get(device).is_some_and(|last| last.is_online(&self.session))
    }

    /// Whether to ask for births after data of `device`. The wait doubles while they do not help.
    pub fn asks(&mut self, device: &str, has_failed: bool) -> bool {
        let [least, most] = [REBIRTH_WAIT_MIN, REBIRTH_WAIT_MAX].map(time::nanos);
        let wait = match self.asked.map(|(at, wait)| (self.heard - at, wait)) {
            _ if !has_failed && !self.has_missed && self.holds(device) => return false,
            Some((since, wait)) if since.abs() < wait => return false,
            Some((since, wait)) if since < wait + most => most.min(2 * wait),
            _ => least,
        };
        (self.asked, self.has_missed) = (Some((self.heard, wait)), false);
        true
    }

    /// Lets the birth of `device` into the store, now that the device has a point there.
    pub fn admit(&mut self, device: &str) {
        self.is_stored = true;
        self.unsaved.insert(device.into());
    }

    pub fn has_unsaved(&self) -> bool {
        self.is_stored && self.is_session_unsaved
    }

    pub fn save(&mut self, id: &str, changes: &mut Vec<CatalogChange>) {
        for device in std::mem::take(&mut self.unsaved) {
            changes.extend(self.births.get(&device).map(|last| last.put(&device)));
        }
        // That of a direct link is not kept up to date, and would seem to show a gap.
        let seq = self.session.seq.filter(|_| self.link != Link::Direct);
        changes.push(Session { seq, ..self.session.clone() }.put(id));
        self.is_session_unsaved = false;
    }

    pub fn forget(&mut self, device: &str) {
        self.bytes -= self.births.remove(device).map_or(0, |last| last.metrics.bytes());
        self.is_stored &= !self.births.is_empty();
    }
}
