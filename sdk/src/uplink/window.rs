//! The resend and receipt protocol, free of I/O.
//!
//! Receipts count in the order of sending and in no other. When one is missing, everything in flight
//! is void and is sent again under new nonces. So whatever was stored in between, the last copies
//! to be stored are in the order of writing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::parcel::Parcel;
use crate::wire::{self, Digest};

pub(super) const IN_FLIGHT_MAX: usize = 256;

const BYTES_MIN: usize = 4 << 10;
const BYTES_AT_FIRST: usize = 32 << 10;
const BYTES_MAX: usize = 1 << 20;
/// The window grows while receipts come within this, and shrinks when they take over `SLOW`.
const QUICK: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(5);

/// How long a receipt may lag behind its PUBACK.
const PATIENCE_MIN: Duration = Duration::from_secs(2);
const PATIENCE_MAX: Duration = Duration::from_secs(30);
/// A connection is dead when a PUBACK takes this long, plus a millisecond for each byte.
const STALL: Duration = Duration::from_secs(15);
const TIMEOUTS_PER_CONNECTION: u32 = 3;

pub(super) struct Window {
    flights: VecDeque<Flight>,
    bytes_max: usize,
    nonce: u64,
    /// The sizes of this connection's publishes that have no PUBACK yet, void ones too.
    unacknowledged: VecDeque<usize>,
    waiting_since: Instant,
    patience: Duration,
    timeouts: u32,
}

struct Flight {
    parcel: Parcel,
    digest: Digest,
    sent_at: Instant,
}

/// What a receipt means.
pub(super) enum Verdict {
    /// It answers the oldest parcel in flight.
    Confirms(Parcel),
    /// It answers a later one, so the oldest is lost or was stored out of turn.
    Gap,
    /// It answers a void attempt, or another client.
    Stale,
}

/// What to do about a receipt that is overdue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Remedy {
    Resend,
    Reconnect,
}

impl Window {
    pub(super) fn new(now: Instant, first_nonce: u64) -> Self {
        Self {
            flights: VecDeque::new(),
            bytes_max: BYTES_AT_FIRST,
            nonce: first_nonce,
            unacknowledged: VecDeque::new(),
            waiting_since: now,
            patience: PATIENCE_MIN,
            timeouts: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.flights.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.is_empty() || (self.flights.len() < IN_FLIGHT_MAX && self.bytes() < self.bytes_max)
    }

    /// No parcel should be larger than this, so that a poor link loses little when it drops.
    pub(super) fn bytes_max(&self) -> usize {
        self.bytes_max
    }

    /// Puts a parcel in flight, and returns the payload to publish.
    pub(super) fn send(&mut self, now: Instant, parcel: Parcel) -> Vec<u8> {
        if self.is_empty() {
            self.waiting_since = now;
        }
        self.nonce = self.nonce.wrapping_add(1);
        let payload = wire::payload(self.nonce, &parcel.record.compressed);
        self.unacknowledged.push_back(payload.len());
        self.flights.push_back(Flight { parcel, digest: Digest::of(&payload), sent_at: now });
        payload
    }

    /// A PUBACK frees nothing. It only shows that the connection moves.
    pub(super) fn handle_puback(&mut self, now: Instant) {
        if self.oldest_is_on_its_way() {
            self.waiting_since = now;
        }
        self.unacknowledged.pop_front();
    }

    pub(super) fn handle_receipt(&mut self, now: Instant, digest: Digest) -> Verdict {
        let was_half_full = self.bytes() * 2 >= self.bytes_max;
        if let Some(flight) = self.flights.pop_front_if(|flight| flight.digest == digest) {
            let took = now.saturating_duration_since(flight.sent_at);
            if took > SLOW {
                self.bytes_max = (self.bytes_max / 4 * 3).max(BYTES_MIN);
            } else if took < QUICK && was_half_full {
                self.bytes_max = (self.bytes_max + flight.parcel.bytes()).min(BYTES_MAX);
            }
            self.patience = (took * 3).clamp(PATIENCE_MIN, PATIENCE_MAX);
            (self.waiting_since, self.timeouts) = (now, 0);
            Verdict::Confirms(flight.parcel)
        } else if self.flights.iter().any(|flight| flight.digest == digest) {
            Verdict::Gap
        } else {
            // The gateway is working through void attempts, and the live one waits behind them.
            self.waiting_since = now + self.patience;
            Verdict::Stale
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let wait = match self.unacknowledged.front() {
            Some(&bytes) if self.oldest_is_on_its_way() => {
                STALL + Duration::from_millis(bytes as u64)
            }
            _ => self.patience,
        };
        (!self.is_empty()).then(|| self.waiting_since + wait)
    }

    /// The caller must [`void`](Self::void) the window after any remedy.
    pub(super) fn handle_timeout(&mut self, now: Instant) -> Option<Remedy> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        self.patience = (self.patience * 2).min(PATIENCE_MAX);
        self.timeouts += 1;
        let is_hopeless = self.oldest_is_on_its_way() || self.timeouts >= TIMEOUTS_PER_CONNECTION;
        Some(if is_hopeless { Remedy::Reconnect } else { Remedy::Resend })
    }

    /// Gives up on everything in flight: its receipts no longer count.
    pub(super) fn void(&mut self) {
        if !self.is_empty() {
            self.bytes_max = (self.bytes_max / 2).max(BYTES_MIN);
        }
        self.flights.clear();
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.void();
        self.unacknowledged.clear();
        self.bytes_max = self.bytes_max.min(BYTES_AT_FIRST);
        self.timeouts = 0;
    }

    /// The parcels in flight are the latest publishes, and PUBACKs come in order.
    fn oldest_is_on_its_way(&self) -> bool {
        self.unacknowledged.len() >= self.flights.len()
    }

    fn bytes(&self) -> usize {
        self.flights.iter().map(|flight| flight.parcel.bytes()).sum()
    }
}
