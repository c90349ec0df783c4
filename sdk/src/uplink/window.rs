//! The resend and receipt protocol, free of I/O.
//!
//! Receipts count in the order of sending and in no other. When one is missing, everything in flight
//! is cancelled and sent again under new nonces. So whatever was stored in between, the last copies
//! to be stored are in the order of writing.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::message::{Message, Source};
use crate::wire::{self, Digest};

pub(super) const IN_FLIGHT_MAX: usize = 256;

const BYTES_MIN: usize = 4 << 10;
const BYTES_AT_FIRST: usize = 32 << 10;
const BYTES_MAX: usize = 1 << 20;
/// The window grows while receipts come within this, and shrinks when they take over `SLOW`.
const QUICK: Duration = Duration::from_secs(2);
const SLOW: Duration = Duration::from_secs(5);

/// How long a receipt may lag behind its PUBACK.
const RECEIPT_TIMEOUT_MIN: Duration = Duration::from_secs(2);
const RECEIPT_TIMEOUT_MAX: Duration = Duration::from_secs(30);
/// A connection is dead when a PUBACK takes this long, plus a millisecond for each byte.
const PUBACK_TIMEOUT: Duration = Duration::from_secs(15);
const TIMEOUTS_PER_CONNECTION: u32 = 3;

pub(super) struct Window {
    in_flight: VecDeque<InFlight>,
    bytes_max: usize,
    nonce: u64,
    /// The sizes of this connection's publishes that have no PUBACK yet, cancelled ones too.
    unacknowledged: VecDeque<usize>,
    waiting_since: Instant,
    receipt_timeout: Duration,
    timeouts: u32,
}

struct InFlight {
    message: Message,
    digest: Digest,
    sent_at: Instant,
}

/// What a receipt means.
pub(super) enum ReceiptKind {
    /// It answers the oldest message in flight.
    Confirms(Message),
    /// It answers a later one, so the oldest is lost or was stored out of turn.
    Gap,
    /// It answers a cancelled attempt, or another client.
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
            in_flight: VecDeque::new(),
            bytes_max: BYTES_AT_FIRST,
            nonce: first_nonce,
            unacknowledged: VecDeque::new(),
            waiting_since: now,
            receipt_timeout: RECEIPT_TIMEOUT_MIN,
            timeouts: 0,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    pub(super) fn has_room(&self) -> bool {
        self.is_empty() || (self.in_flight.len() < IN_FLIGHT_MAX && self.bytes() < self.bytes_max)
    }

    /// No message should be larger than this, so that a poor link loses little when it drops.
    pub(super) fn bytes_max(&self) -> usize {
        self.bytes_max
    }

    /// Puts a message in flight, and returns the payload to publish.
    pub(super) fn send(&mut self, now: Instant, message: Message) -> Vec<u8> {
        if self.is_empty() {
            self.waiting_since = now;
        }
        self.nonce = self.nonce.wrapping_add(1);
        let is_retry = matches!(message.source, Source::Refused(_));
        let nonce = if is_retry { wire::retry_nonce(self.nonce) } else { self.nonce };
        let payload = wire::payload(nonce, message.record.boot(), &message.record.compressed);
        self.unacknowledged.push_back(payload.len());
        self.in_flight.push_back(InFlight { message, digest: Digest::of(&payload), sent_at: now });
        payload
    }

    /// A PUBACK frees nothing. It only shows that the connection moves.
    pub(super) fn handle_puback(&mut self, now: Instant) {
        if self.oldest_lacks_puback() {
            self.waiting_since = now;
        }
        self.unacknowledged.pop_front();
    }

    pub(super) fn handle_receipt(&mut self, now: Instant, digest: Digest) -> ReceiptKind {
        let was_half_full = self.bytes() * 2 >= self.bytes_max;
        if let Some(flight) = self.in_flight.pop_front_if(|flight| flight.digest == digest) {
            let took = now.saturating_duration_since(flight.sent_at);
            if took > SLOW {
                self.bytes_max = (self.bytes_max / 4 * 3).max(BYTES_MIN);
            } else if took < QUICK && was_half_full {
                self.bytes_max = (self.bytes_max + flight.message.bytes()).min(BYTES_MAX);
            }
            self.receipt_timeout = (took * 3).clamp(RECEIPT_TIMEOUT_MIN, RECEIPT_TIMEOUT_MAX);
            (self.waiting_since, self.timeouts) = (now, 0);
            ReceiptKind::Confirms(flight.message)
        } else if self.in_flight.iter().any(|flight| flight.digest == digest) {
            ReceiptKind::Gap
        } else {
            // The gateway is working through cancelled attempts, and the live one waits behind them.
            self.waiting_since = now + self.receipt_timeout;
            ReceiptKind::Stale
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        let wait = match self.unacknowledged.front() {
            Some(&bytes) if self.oldest_lacks_puback() => {
                PUBACK_TIMEOUT + Duration::from_millis(bytes as u64)
            }
            _ => self.receipt_timeout,
        };
        (!self.is_empty()).then(|| self.waiting_since + wait)
    }

    /// The caller must [`cancel`](Self::cancel) the window after any remedy.
    pub(super) fn handle_timeout(&mut self, now: Instant) -> Option<Remedy> {
        self.deadline().filter(|&deadline| deadline <= now)?;
        self.receipt_timeout = (self.receipt_timeout * 2).min(RECEIPT_TIMEOUT_MAX);
        self.timeouts += 1;
        let is_dead = self.oldest_lacks_puback() || self.timeouts >= TIMEOUTS_PER_CONNECTION;
        Some(if is_dead { Remedy::Reconnect } else { Remedy::Resend })
    }

    /// Gives up on everything in flight: its receipts no longer count.
    pub(super) fn cancel(&mut self) {
        if !self.is_empty() {
            self.bytes_max = (self.bytes_max / 2).max(BYTES_MIN);
        }
        self.in_flight.clear();
    }

    pub(super) fn handle_disconnect(&mut self) {
        self.cancel();
        self.unacknowledged.clear();
        self.bytes_max = self.bytes_max.min(BYTES_AT_FIRST);
        self.timeouts = 0;
    }

    /// The messages in flight are the latest publishes, and PUBACKs come in order.
    fn oldest_lacks_puback(&self) -> bool {
        self.unacknowledged.len() >= self.in_flight.len()
    }

    fn bytes(&self) -> usize {
        self.in_flight.iter().map(|flight| flight.message.bytes()).sum()
    }
}
