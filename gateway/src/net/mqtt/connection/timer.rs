//! When a connection has been silent for long enough to end.

use std::time::{Duration, Instant};

use crate::net::mqtt::codec::Reason;

/// A connection that is told to close is read until it is quiet at several checks in a row, so that what it had
/// sent is stored. One long wait would not do: on a busy machine its time can pass without a read being tried.
const QUIET_CHECK_PERIOD: Duration = Duration::from_millis(5);
const QUIET_CHECKS: u32 = 13;
/// One that never falls quiet is cut off after this.
const DRAIN_TIME_MAX: Duration = Duration::from_secs(5);
const NO_KEEP_ALIVE: Duration = Duration::from_secs(365 * 86_400);

pub enum Timer {
    KeepAlive { silence_max: Duration, expiry: Instant },
    Draining { reason: Reason, next_check: Instant, checks: u32, cut_off: Instant },
}

impl Timer {
    pub fn new(now: Instant, keep_alive_secs: u16) -> Self {
        let silence_max = match keep_alive_secs {
            0 => NO_KEEP_ALIVE,
            secs => Duration::from_millis(u64::from(secs) * 1500),
        };
        Self::KeepAlive { silence_max, expiry: now + silence_max }
    }

    pub fn deadline(&self) -> Instant {
        match *self {
            Self::KeepAlive { expiry, .. } => expiry,
            Self::Draining { next_check, .. } => next_check,
        }
    }

    /// The client is not silent.
    pub fn restart(&mut self, now: Instant) {
        match self {
            Self::KeepAlive { silence_max, expiry } => *expiry = now + *silence_max,
            Self::Draining { checks, .. } => *checks = 0,
        }
    }

    /// The first reason stands.
    pub fn drain(&mut self, now: Instant, reason: Reason) {
        if let Self::KeepAlive { .. } = self {
            let (next_check, cut_off) = (now + QUIET_CHECK_PERIOD, now + DRAIN_TIME_MAX);
            *self = Self::Draining { reason, next_check, checks: 0, cut_off };
        }
    }

    /// Why the connection ends now, if it does.
    pub fn check(&mut self, now: Instant) -> Option<Reason> {
        if now < self.deadline() {
            return None;
        }
        let Self::Draining { reason, next_check, checks, cut_off } = self else {
            return Some(Reason::KeepAliveTimeout);
        };
        (*next_check, *checks) = (now + QUIET_CHECK_PERIOD, *checks + 1);
        (*checks >= QUIET_CHECKS || now >= *cut_off).then_some(*reason)
    }
}
