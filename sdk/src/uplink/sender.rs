//! Deciding what to send, queued points or refused ones. It uses the spool, but no socket and no clock.
//!
//! Report events with the `handle_*` methods, call `poll_publish` until it gives `None`, and call
//! `handle_timeout` at `poll_deadline`.

use std::time::{Duration, Instant};

use super::message::{BatchLimits, Message, Source};
use super::outcomes::Outcomes;
use super::timekeeper::Timekeeper;
use super::window::{ReceiptKind, Remedy, Window};
use crate::spool::Spool;
use crate::wire::{self, Receipt, Refusal};
use crate::{Backoff, Error, Stats, UnsentPoint};

const RETRY_WAIT_MIN: Duration = Duration::from_secs(1);
const RETRY_WAIT_MAX: Duration = Duration::from_secs(60);
const DISK_PAUSE: Duration = Duration::from_secs(1);

pub(crate) struct Sender {
    pub(crate) spool: Spool,
    pub(crate) outcomes: Outcomes,
    /// What last kept points from being stored.
    pub(crate) obstacle: Option<String>,
    /// Why the server will not send commands.
    pub(crate) command_obstacle: Option<String>,
    window: Window,
    timekeeper: Timekeeper,
    limits: BatchLimits,
    /// The largest compressed batch that the connection takes, while there is one.
    bytes_max: Option<usize>,
    /// The queue's next point to send, the first that must not be sent yet, and the first never sent.
    next: u64,
    released: u64,
    unsent: u64,
    retry: RetrySchedule,
    paused_until: Option<Instant>,
    counts: Stats,
}

/// When refused points are next tried.
struct RetrySchedule {
    due_at: Instant,
    backoff: Backoff,
    file: u64,
    in_flight: bool,
    /// Receipts that refused new points, or all of a retry.
    refusals: u64,
}

impl Sender {
    pub(crate) fn new(
        now: Instant,
        spool: Spool,
        limits: BatchLimits,
        timekeeper: Timekeeper,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let window = Window::new(now, random.u64(..));
        let backoff = Backoff::with_random(RETRY_WAIT_MIN, RETRY_WAIT_MAX, random);
        Self {
            window,
            timekeeper,
            next: spool.head(),
            released: spool.end(),
            unsent: spool.head(),
            retry: RetrySchedule { due_at: now, backoff, file: 0, in_flight: false, refusals: 0 },
            outcomes: Outcomes::default(),
            obstacle: None,
            command_obstacle: None,
            bytes_max: None,
            paused_until: None,
            counts: Stats::default(),
            spool,
            limits,
        }
    }

    /// Lets everything that is in the spool now be sent.
    pub(crate) fn release(&mut self) {
        self.released = self.spool.end();
    }

    pub(crate) fn holds_points_back(&self) -> bool {
        self.released < self.spool.end()
    }

    /// Makes refused points due. Once [`refusals`](Self::refusals) is above the number returned, the
    /// gateway has refused points that were sent after this call.
    pub(crate) fn retry_refused_now(&mut self, now: Instant) -> u64 {
        self.retry.due_at = now;
        self.retry.backoff.reset();
        self.retry.refusals + u64::from(self.retry.in_flight)
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.retry.refusals
    }

    pub(crate) fn has_work(&self, now: Instant) -> bool {
        self.spool.head() < self.released
            || self.retry_is_due(now)
            || self.timekeeper.is_urgent(&self.spool)
    }

    /// Whether no connection can still bring the gateway a batch that it has sent.
    pub(crate) fn is_settled(&self) -> bool {
        self.unsent <= self.spool.head()
            && self.spool.refused.is_empty()
            && self.counts.retried == 0
    }

    pub(crate) fn look_at_system_clock(&mut self) {
        if let Err(error) = self.timekeeper.look_at_system_clock(&mut self.spool) {
            self.obstacle = Some(error.to_string());
        }
    }

    pub(crate) fn discard_refused(
        &mut self,
        is_chosen: impl FnMut(&UnsentPoint) -> bool,
    ) -> Result<u64, Error> {
        // The receipt of a retry would be read against a file that has changed.
        if self.retry.in_flight {
            self.rewind();
        }
        self.spool.refused.discard(is_chosen)
    }

    pub(crate) fn handle_connect(&mut self, payload_bytes_max: usize) {
        self.bytes_max = Some(payload_bytes_max.saturating_sub(wire::HEADER_BYTES));
    }

    pub(crate) fn handle_disconnect(&mut self) {
        self.bytes_max = None;
        self.window.handle_disconnect();
        self.rewind();
    }

    pub(crate) fn handle_puback(&mut self, now: Instant) {
        self.window.handle_puback(now);
    }

    /// Returns whether the receipt confirmed a batch.
    pub(crate) fn handle_receipt(&mut self, now: Instant, receipt: &Receipt) -> bool {
        match self.window.handle_receipt(now, receipt.digest()) {
            ReceiptKind::Confirms(message) => {
                self.obstacle = None;
                let settled = match message.source {
                    Source::TimeRequest(asked) => (self.timekeeper)
                        .handle_receipt(now, &mut self.spool, asked, receipt)
                        .map(|fault| self.obstacle = fault),
                    _ => self.settle(now, &message, receipt.refusals()),
                };
                return settled.map_err(|error| self.pause(now, &error)).is_ok();
            }
            ReceiptKind::Gap => self.rewind(),
            ReceiptKind::Stale => {}
        }
        false
    }

    /// Returns whether the connection should be given up.
    pub(crate) fn handle_timeout(&mut self, now: Instant) -> bool {
        self.paused_until.take_if(|until| *until <= now);
        let Some(remedy) = self.window.handle_timeout(now) else { return false };
        self.obstacle.get_or_insert_with(|| "the gateway sent no receipt".into());
        self.rewind();
        remedy == Remedy::Reconnect
    }

    pub(crate) fn poll_publish(&mut self, now: Instant) -> Option<Vec<u8>> {
        let bytes_max = self.bytes_max.filter(|_| self.paused_until.is_none())?;
        let message =
            self.next_message(now, bytes_max).map_err(|error| self.pause(now, &error)).ok()??;
        let record = &message.record;
        if let Source::Refused(_) = message.source {
            self.retry.in_flight = true;
            self.counts.retried += u64::from(record.points);
        } else if message.source == Source::Queue {
            self.counts.retried += record.end().min(self.unsent).saturating_sub(record.first);
            self.next = record.end();
            self.unsent = self.unsent.max(self.next);
        }
        let payload = self.window.send(now, message);
        self.counts.sent_bytes += payload.len() as u64;
        Some(payload)
    }

    pub(crate) fn poll_deadline(&self, now: Instant) -> Option<Instant> {
        let retry =
            Some(self.retry.due_at).filter(|&at| at > now && !self.spool.refused.is_empty());
        let time = self.timekeeper.deadline(now, &self.spool);
        [self.window.deadline(), self.paused_until, retry, time].into_iter().flatten().min()
    }

    /// Drops the oldest points until the spool holds no more than `bytes_max`.
    pub(crate) fn drop_down_to(&mut self, bytes_max: u64) -> Result<(), Error> {
        while self.spool.bytes() > bytes_max {
            let dropped = self.spool.drop_oldest();
            self.rewind();
            match dropped? {
                0 => break,
                points => self.counts.dropped += points,
            }
        }
        Ok(())
    }

    pub(crate) fn stats(&self) -> Stats {
        let refused = &self.spool.refused;
        Stats {
            queued: self.spool.end() - self.spool.head(),
            refused: refused.points(),
            stored: self.outcomes.stored,
            rejected: self.outcomes.rejected,
            superseded: refused.superseded,
            discarded: refused.discarded,
            lost: self.counts.lost + refused.lost,
            spool_bytes: self.spool.bytes(),
            connected: self.bytes_max.is_some(),
            obstacle: self.obstacle.clone(),
            command_obstacle: self.command_obstacle.clone(),
            ..self.counts
        }
    }

    fn next_message(&mut self, now: Instant, bytes_max: usize) -> Result<Option<Message>, Error> {
        let running = self.timekeeper.boot();
        // It goes alone, so that it waits behind nothing.
        let time_request =
            |this: &Self| this.window.is_empty().then(|| this.timekeeper.request(now))?;
        if self.timekeeper.is_urgent(&self.spool) && self.timekeeper.is_due(now) {
            return Ok(time_request(self));
        }
        while self.window.has_room() {
            let wanted_bytes = bytes_max.min(self.window.bytes_max());
            let message = if self.retry_is_due(now) && !self.retry.in_flight {
                // A refused point must not follow its correction, which may be in flight.
                let file = self.spool.refused.file_from(self.retry.file);
                let Some(file) = file.filter(|_| self.window.is_empty()) else { break };
                let Some(batch) = self.spool.refused.read(file)? else { continue };
                Message::from_refused(file, &batch, wanted_bytes)?
            } else if self.next >= self.released {
                break;
            } else {
                match self.spool.read_placed(self.next, running)? {
                    Some(record) if record.boot() == Some(running) => {
                        return Ok(time_request(self));
                    }
                    Some(record) if record.first <= self.next => Message::from_queue(
                        &mut self.spool,
                        running,
                        record,
                        self.next,
                        self.limits,
                        wanted_bytes,
                    )?,
                    _ if !self.window.is_empty() => break,
                    after_damage => {
                        self.skip_to(after_damage.map_or(self.spool.end(), |record| record.first));
                        continue;
                    }
                }
            };
            if message.bytes() <= bytes_max {
                return Ok(Some(message));
            } else if !self.window.is_empty() {
                break;
            }
            self.settle(now, &message, &[too_large(&message, bytes_max)])?;
            self.next = self.spool.head();
        }
        Ok(None)
    }

    fn settle(
        &mut self,
        now: Instant,
        message: &Message,
        refusals: &[Refusal],
    ) -> Result<(), Error> {
        let (retry, was_empty) = (&mut self.retry, self.spool.refused.is_empty());
        let refused = self.outcomes.settle(&mut self.spool, message, refusals)?;
        let starts_wait = match message.source {
            Source::Refused(file) => {
                (retry.file, retry.in_flight) = (file + 1, false);
                refused == u64::from(message.record.points)
            }
            _ => refused > 0 && was_empty,
        };
        if starts_wait {
            retry.due_at = now + retry.backoff.next_wait();
        } else if message.source != Source::Queue {
            retry.backoff.reset();
        }
        retry.refusals +=
            u64::from(starts_wait || (refused > 0 && message.source == Source::Queue));
        Ok(())
    }

    fn retry_is_due(&self, now: Instant) -> bool {
        self.retry.due_at <= now && !self.spool.refused.is_empty()
    }

    fn skip_to(&mut self, point: u64) {
        self.counts.lost += point - self.next;
        self.spool.free_to(point);
        self.next = point;
    }

    fn pause(&mut self, now: Instant, error: &Error) {
        self.obstacle = Some(error.to_string());
        self.paused_until = Some(now + DISK_PAUSE);
        self.rewind();
    }

    /// Starts again at the oldest point that has no receipt.
    fn rewind(&mut self) {
        self.window.cancel();
        self.next = self.spool.head();
        self.retry.in_flight = false;
    }
}

/// The limit is a setting of the server's, so the point may fit later.
fn too_large(message: &Message, bytes_max: usize) -> Refusal {
    Refusal {
        points: Refusal::WHOLE_BATCH,
        permanent: false,
        code: "packet_too_large".into(),
        reason: format!(
            "the point takes {} bytes, and the server's packet limit leaves {bytes_max}",
            message.bytes()
        ),
    }
}
