//! Calls to `sync` and `flush` that wait for their answer.

use std::time::Instant;

use crate::Error;
use crate::uplink::Sender;

/// Returns whether the caller was still waiting.
pub(super) type Reply = Box<dyn FnOnce(Result<(), Error>) -> bool + Send>;

pub(super) struct Request {
    pub(super) goal: Goal,
    pub(super) reply: Reply,
    /// It is about the points before this one.
    pub(super) end: u64,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    Synced,
    StoredBy(Instant),
}

#[derive(Default)]
pub(super) struct Waiters {
    waiting: Vec<Waiter>,
    reported: Reported,
}

struct Waiter {
    request: Request,
    /// As at its start, so that every flush that overlaps a loss reports it.
    reported: Reported,
    refusals: u64,
}

/// The losses that a flush has already returned.
#[derive(Clone, Copy, Default)]
struct Reported {
    rejected: u64,
    lost: u64,
    /// How many times refused points were.
    refused: u64,
}

impl Waiters {
    pub(super) fn add(&mut self, request: Request, refusals: u64) {
        self.waiting.push(Waiter { request, reported: self.reported, refusals });
    }

    /// The earliest deadline, if any flush is waiting.
    pub(super) fn flush_deadline(&self) -> Option<Instant> {
        let deadline = |waiter: &Waiter| match waiter.request.goal {
            Goal::Synced => None,
            Goal::StoredBy(deadline) => Some(deadline),
        };
        self.waiting.iter().filter_map(deadline).min()
    }

    /// Answers those whose outcome is known. `failure` is why the spool takes no points.
    pub(super) fn answer(&mut self, now: Instant, sender: &mut Sender, failure: Option<&Error>) {
        for waiter in std::mem::take(&mut self.waiting) {
            let outcome = match waiter.request.goal {
                _ if sender.spool.end() < waiter.request.end && failure.is_some() => {
                    failure.cloned().map(Err)
                }
                Goal::Synced => (sender.spool.end() >= waiter.request.end).then_some(Ok(())),
                Goal::StoredBy(deadline) => flush_outcome(&waiter, sender, deadline <= now)
                    .or_else(|| (deadline <= now).then(|| Err(timeout(&waiter, sender)))),
            };
            match outcome {
                // What a cancelled flush would have reported is left for the next.
                Some(outcome) => {
                    if let (true, Err(error)) = ((waiter.request.reply)(outcome.clone()), outcome) {
                        self.note_reported(&error, sender);
                    }
                }
                None => self.waiting.push(waiter),
            }
        }
    }

    fn note_reported(&mut self, error: &Error, sender: &mut Sender) {
        let stats = sender.stats();
        match error {
            Error::Rejected { .. } => self.reported.rejected = stats.rejected,
            Error::Lost { .. } => self.reported.lost = stats.lost + stats.dropped,
            Error::Refused { .. } => self.reported.refused = sender.spool.refused.note_reported(),
            _ => {}
        }
    }
}

fn flush_outcome(waiter: &Waiter, sender: &Sender, is_late: bool) -> Option<Result<(), Error>> {
    if sender.spool.head() < waiter.request.end {
        return None;
    }
    let refused = sender.spool.refused.points_since(waiter.reported.refused);
    let is_retried = sender.spool.refused.is_empty() || sender.refusals() > waiter.refusals;
    // Points that an earlier flush has reported get their try too, but are not worth an error or an outage's wait.
    let can_do_without = refused == 0 && (is_late || sender.obstacle.is_some());
    if !is_retried && !can_do_without {
        return None;
    }
    let (stats, outcomes) = (sender.stats(), &sender.outcomes);
    let lost = stats.lost + stats.dropped;
    Some(Err(if stats.rejected > waiter.reported.rejected {
        let points = stats.rejected - waiter.reported.rejected;
        Error::Rejected { points, latest: Box::new(outcomes.latest_rejected.clone()?) }
    } else if lost > waiter.reported.lost {
        Error::Lost { points: lost - waiter.reported.lost }
    } else if refused > 0 {
        Error::Refused { points: refused, latest: Box::new(outcomes.latest_refused.clone()?) }
    } else {
        return Some(Ok(()));
    }))
}

fn timeout(waiter: &Waiter, sender: &Sender) -> Error {
    let stats = sender.stats();
    let otherwise = if stats.connected { "still waiting for receipts" } else { "still connecting" };
    Error::Timeout {
        queued: waiter.request.end.saturating_sub(sender.spool.head())
            + sender.spool.refused.points_since(waiter.reported.refused),
        cause: stats.obstacle.unwrap_or_else(|| otherwise.into()),
    }
}
