//! What a device's messages have shown of its clock, and the placing of its local times by that.

use crate::base::time::SECOND;
use crate::decode::time::{InZone, LocalTime};

const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;

/// A message is live if it arrives this near to its time.
const LIVE: i64 = 90 * SECOND;
/// No clock that is worth believing is further ahead.
const AHEAD_MAX: i64 = 10 * MINUTE;
/// A queue delivers its messages closer together than this.
pub const BURST: i64 = 5 * SECOND;
/// A clock that keeps step with the gateway's for this long, within the jitter, is being heard live.
const IN_STEP: i64 = 30 * SECOND;
const JITTER: i64 = 3 * SECOND;
/// How far back the first offset that a device shows is trusted. The clocks may have changed before.
const FIRST_OFFSET_REACH: i64 = 24 * HOUR;
/// In minutes, the offsets of the world's zones that are no whole hours.
const ODD_OFFSETS: [i64; 13] = [-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825];

/// What is known of how a message reached the gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Delivery {
    /// Nothing says that it is late.
    #[default]
    Direct,
    /// It waited at a broker.
    Queued,
    /// It may have arrived before.
    Resent,
    /// From the reject log.
    Replayed,
}

/// When and how a point came.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: i64,
    pub delivery: Delivery,
    /// Tells its MQTT connection from any other. It is 0 for a request.
    pub connection: u64,
}

/// Why a local time cannot be placed. Each follows the words `the time …`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LocalTimeError {
    #[error("has no UTC offset, and no timezone is configured; set one, and replay")]
    NoZone,
    #[error(
        "has no UTC offset, and either the message was delayed or the device's clock has changed; \
         set timezone, and replay"
    )]
    DelayedOrChanged,
    #[error(
        "was skipped when the clocks went forward; a clock that never changes needs a timezone such as +01:00"
    )]
    Skipped,
    #[error(
        "occurs twice as the clocks go back, and neither its arrival nor the device's earlier \
         messages say which is meant; a replay also goes by the later ones"
    )]
    Twice,
}

/// How far a device's clock is ahead of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Offset {
    pub nanos: i64,
    /// It says nothing of earlier times.
    pub since: i64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceClock {
    pub offset: Option<Offset>,
    /// The other offset at which its latest messages would be live, since the first of them arrived.
    candidate: Option<Offset>,
    last_arrival: i64,
    /// When it was last heard live at `offset`.
    last_live: i64,
    /// The last time that was placed, and how far that was after the one before.
    last: Option<(i64, Option<i64>)>,
}

impl DeviceClock {
    /// Without what follows from the order of its messages, which a replay does not keep.
    pub fn for_replay(&self) -> Self {
        Self { offset: self.offset, last_live: self.last_live, ..Self::default() }
    }

    /// Whether none of its messages has been weighed yet.
    pub fn is_new(&self) -> bool {
        self.last_arrival == 0
    }

    /// Notes a point that was placed before, and has come again.
    pub fn reach(&mut self, time: i64) {
        self.last.iter_mut().for_each(|(last, _)| *last = time.max(*last));
    }

    /// Whether its last time came after `time`, so that its messages are not in order.
    pub fn is_past(&self, time: i64) -> bool {
        self.last.is_some_and(|(last, _)| last > time)
    }

    /// Whether a time that occurs twice is that of a live message in the second occurrence.
    pub fn is_live_at(&self, later: i64, arrival: i64, delivery: Delivery) -> bool {
        later.abs_diff(arrival) <= LIVE as u64
            && matches!(delivery, Delivery::Direct | Delivery::Replayed)
            && arrival - self.last_arrival >= BURST
    }

    /// `is_second_occurrence` is what other evidence says of a time that occurs twice.
    pub fn place(
        &mut self,
        local: LocalTime,
        arrival: i64,
        delivery: Delivery,
        is_second_occurrence: Option<bool>,
    ) -> Result<i64, LocalTimeError> {
        let shown = if local.follows_device {
            self.shown_offset(local, arrival, delivery)
        } else {
            Ok(None)
        };
        let time = shown.and_then(|shown| match (shown, local.in_zone) {
            (Some(offset), _) => Ok(local.wall.saturating_sub(offset)),
            (None, InZone::Once(time)) => Ok(time),
            (None, InZone::NoZone) => Err(LocalTimeError::NoZone),
            (None, InZone::Skipped) => Err(LocalTimeError::Skipped),
            (None, InZone::Twice { earlier, later }) => {
                let is_second = self.is_second_occurrence(earlier, later, arrival, delivery);
                is_second
                    .or(is_second_occurrence)
                    .map(|is| if is { later } else { earlier })
                    .ok_or(LocalTimeError::Twice)
            }
        });
        self.last_arrival = arrival;
        let time = time?;
        if self.last.is_none_or(|(last, _)| last != time) {
            self.last = Some((time, self.last.map(|(last, _)| time.saturating_sub(last))));
        }
        Ok(time)
    }

    /// The device's own offset, where that places the time rather than the configured zone.
    fn shown_offset(
        &mut self,
        LocalTime { wall, in_zone, .. }: LocalTime,
        arrival: i64,
        delivery: Delivery,
    ) -> Result<Option<i64>, LocalTimeError> {
        let seen = wall.saturating_sub(arrival);
        let is_live_at = |offset: &i64| seen.abs_diff(*offset) <= LIVE as u64;
        let of_zone = match in_zone {
            InZone::Once(time) => [Some(wall - time), None],
            InZone::Twice { earlier, later } => [Some(wall - earlier), Some(wall - later)],
            InZone::NoZone | InZone::Skipped => [None; 2],
        };
        let known = self.offset.filter(|known| !of_zone.contains(&Some(known.nanos)));
        if let Some(offset) = of_zone.into_iter().flatten().find(is_live_at) {
            if known.is_some() && delivery == Delivery::Direct {
                self.adopt(offset, arrival);
            }
            self.candidate = None;
            return Ok(None);
        }
        if known.is_some_and(|known| is_live_at(&known.nanos)) {
            (self.candidate, self.last_live) = (None, arrival);
        } else if delivery == Delivery::Direct {
            self.weigh(seen, known.map(|known| known.nanos), in_zone == InZone::NoZone, arrival)?;
        } else if delivery == Delivery::Replayed
            && in_zone == InZone::NoZone
            && known.is_some()
            && self.last_live < arrival
            && zone_offset_near(seen).is_some()
        {
            // Only a later live message shows that the clock had not changed.
            return Err(LocalTimeError::DelayedOrChanged);
        }
        let holds = |known: &Offset| {
            !of_zone.contains(&Some(known.nanos))
                && seen <= known.nanos.saturating_add(LIVE)
                && wall.saturating_sub(known.nanos) >= known.since
        };
        Ok(self.offset.filter(holds).map(|known| known.nanos))
    }

    /// Takes a message that would be live at the offset `seen` alone. It may also be delayed.
    fn weigh(
        &mut self,
        seen: i64,
        known: Option<i64>,
        has_no_zone: bool,
        arrival: i64,
    ) -> Result<(), LocalTimeError> {
        let is_in_burst = arrival.abs_diff(self.last_arrival) < BURST as u64;
        let follows_late_one = is_in_burst && self.candidate.is_some();
        let kept = self.candidate.filter(|other| other.nanos.abs_diff(seen) <= JITTER as u64);
        let since =
            self.candidate.insert(kept.unwrap_or(Offset { nanos: seen, since: arrival })).since;
        let is_in_step = arrival - since >= IN_STEP;
        // No delay can make a message early.
        let is_ahead = known.map_or(has_no_zone, |known| seen > known);
        match zone_offset_near(seen) {
            Some(offset) if is_in_step || (is_ahead && !is_in_burst) => self.adopt(offset, since),
            Some(_) if known.is_some() && (kept.is_some() || !follows_late_one) => {
                return Err(LocalTimeError::DelayedOrChanged);
            }
            // A clock that is simply wrong.
            None if is_in_step
                && (is_ahead
                    || known.is_some_and(|known| zone_offset_near(known) != Some(known))) =>
            {
                self.adopt(seen - seen.rem_euclid(SECOND), since);
            }
            _ => {}
        }
        Ok(())
    }

    fn adopt(&mut self, nanos: i64, first_seen: i64) {
        let reach = if self.offset.is_none() { FIRST_OFFSET_REACH } else { LIVE };
        (self.offset, self.candidate) = (Some(Offset { nanos, since: first_seen - reach }), None);
        self.last_live = first_seen;
    }

    /// By the message's arrival, or by the order of the device's messages.
    fn is_second_occurrence(
        &self,
        earlier: i64,
        later: i64,
        arrival: i64,
        delivery: Delivery,
    ) -> Option<bool> {
        if later > arrival.saturating_add(AHEAD_MAX) {
            return Some(false);
        }
        let (is_live, length) = (self.is_live_at(later, arrival, delivery), later - earlier);
        let near = self.last.filter(|(last, _)| (earlier - length..=later).contains(last));
        let Some((last, step)) = near.filter(|_| delivery != Delivery::Resent) else {
            return is_live.then_some(true);
        };
        match (earlier - last, step) {
            (..0, _) => Some(true),
            // Hourly messages repeat their one time. Among more frequent ones, a repeat is a duplicate.
            (0, _) => Some(is_live || step.is_some_and(|step| step >= length)),
            // What follows at the device's usual interval is the rest of its queue.
            (gap, Some(step)) if gap / 2 <= step => Some(false),
            (_, None) => Some(is_live),
            _ => is_live.then_some(true),
        }
    }
}

fn zone_offset_near(seen: i64) -> Option<i64> {
    let minutes = (-12..=14).map(|hours| hours * 60).chain(ODD_OFFSETS);
    minutes.map(|minutes| minutes * MINUTE).find(|offset| offset.abs_diff(seen) <= LIVE as u64)
}
