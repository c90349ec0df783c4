//! Learning the real time for points that have only an uptime: from a synchronised system clock, or from the gateway.
//!
//! The gateway reads its clock between a request and its receipt, so the middle of the two is wrong by at most half the
//! round trip.

use std::time::{Duration, Instant};

use super::message::Message;
use crate::clock::Clock;
use crate::spool::Spool;
use crate::wire::Receipt;
use crate::{Backoff, BootId, Error, Timestamp};

/// How often it looks at the system clock while its boot has no time at all.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Timekeeper {
    clock: Box<dyn Clock>,
    round_trip_max: Duration,
    /// Not before this, after an answer that was of no use.
    ask_at: Option<Instant>,
    backoff: Backoff,
}

impl Timekeeper {
    /// A learned time is wrong by less than `tolerance`, of which a fifth is left for drift.
    pub(crate) fn new(clock: Box<dyn Clock>, tolerance: Duration, seed: u64) -> Self {
        let (first, longest) = (Duration::from_secs(1), Duration::from_secs(60));
        let backoff = Backoff::with_random(first, longest, fastrand::Rng::with_seed(seed));
        Self { clock, round_trip_max: tolerance.mul_f64(2.0 * 0.8), ask_at: None, backoff }
    }

    pub(super) fn boot(&self) -> BootId {
        self.clock.boot()
    }

    /// Whether a power cut now would leave points with no time.
    pub(super) fn is_urgent(&self, spool: &Spool) -> bool {
        self.is_needed(spool) && !spool.timeline.knows(self.boot())
    }

    pub(super) fn look_at_system_clock(&self, spool: &mut Spool) -> Result<(), Error> {
        if !self.is_needed(spool) {
            return Ok(());
        }
        let (before, time, after) =
            (self.clock.uptime(), self.clock.true_time(), self.clock.uptime());
        match time.filter(|&time| self.fault(time, after - before).is_none()) {
            Some(time) => self.learn(spool, time, before, after),
            None => Ok(()),
        }
    }

    pub(super) fn is_due(&self, now: Instant) -> bool {
        self.ask_at.is_none_or(|at| at <= now)
    }

    /// `None` while it waits to ask again.
    pub(super) fn request(&self, now: Instant) -> Option<Message> {
        self.is_due(now).then(|| Message::time_request(self.boot(), self.clock.uptime()))
    }

    /// Takes the receipt of a request that was sent at the uptime `asked`. Returns why it is of no use, if so.
    pub(super) fn handle_receipt(
        &mut self,
        now: Instant,
        spool: &mut Spool,
        asked: i64,
        receipt: &Receipt,
    ) -> Result<Option<String>, Error> {
        let answered = self.clock.uptime();
        let fault = match receipt.time() {
            None => "the gateway does not tell it, as one before 0.3.0 cannot".into(),
            Some(time) if let Some(fault) = self.fault(time, answered - asked) => fault,
            Some(time) => {
                self.backoff.reset();
                return self.learn(spool, time, asked, answered).map(|()| None);
            }
        };
        self.ask_at = Some(now + self.backoff.next_wait());
        Ok(Some(format!("points wait for the time: {fault}")))
    }

    pub(super) fn deadline(&self, now: Instant, spool: &Spool) -> Option<Instant> {
        let look = self.is_urgent(spool).then(|| now + LOOK_EVERY);
        look.into_iter().chain(self.ask_at.filter(|&at| at > now)).min()
    }

    fn is_needed(&self, spool: &Spool) -> bool {
        let waits = |(boot, uptime)| boot == self.boot() && !spool.timeline.covers(boot, uptime);
        spool.head() < spool.end() && spool.latest_uptime.is_some_and(waits)
    }

    fn fault(&self, time: Timestamp, took: i64) -> Option<String> {
        let took = Duration::from_nanos(took.unsigned_abs());
        if time < Timestamp::EARLIEST_PLAUSIBLE {
            return Some("the gateway's own clock is not set".into());
        }
        let is_slow = took > self.round_trip_max;
        is_slow.then(|| format!("its answer took {took:.1?}, which needs a larger time_tolerance"))
    }

    fn learn(
        &self,
        spool: &mut Spool,
        time: Timestamp,
        before: i64,
        after: i64,
    ) -> Result<(), Error> {
        let since = Duration::from_nanos((after - before).unsigned_abs() / 2);
        spool.learn_time(self.boot(), after, time + since)
    }
}
