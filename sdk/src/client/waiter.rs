//! Calls to `sync` and `flush` that wait for their answer.

use std::time::Instant;

use crate::Error;
use crate::uplink::Courier;

pub(super) struct Request {
    pub(super) goal: Goal,
    pub(super) reply: Box<dyn FnOnce(Result<(), Error>) + Send>,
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
    /// It is about the points before this one.
    end: u64,
    /// As at its start, so that every flush that overlaps a loss reports it.
    reported: Reported,
    refusals: u64,
}

/// The losses that a flush has already returned.
#[derive(Clone, Copy, Default)]
struct Reported {
    rejected: u64,
    lost: u64,
}

impl Waiters {
    pub(super) fn add(&mut self, request: Request, end: u64, refusals: u64) {
        self.waiting.push(Waiter { request, end, reported: self.reported, refusals });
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
    pub(super) fn answer(&mut self, now: Instant, courier: &Courier, failure: Option<&Error>) {
        for waiter in std::mem::take(&mut self.waiting) {
            let outcome = match waiter.request.goal {
                _ if courier.spool.end() < waiter.end && failure.is_some() => {
                    failure.cloned().map(Err)
                }
                Goal::Synced => (courier.spool.end() >= waiter.end).then_some(Ok(())),
                Goal::StoredBy(deadline) => self
                    .flush_outcome(&waiter, courier)
                    .or_else(|| (deadline <= now).then(|| Err(timeout(&waiter, courier)))),
            };
            match outcome {
                Some(outcome) => (waiter.request.reply)(outcome),
                None => self.waiting.push(waiter),
            }
        }
    }

    fn flush_outcome(&mut self, waiter: &Waiter, courier: &Courier) -> Option<Result<(), Error>> {
        let shelf_is_tried = courier.spool.shelf.is_empty() || courier.refusals() > waiter.refusals;
        if courier.spool.head() < waiter.end || !shelf_is_tried {
            return None;
        }
        let (stats, ledger) = (courier.stats(), &courier.ledger);
        let lost = stats.lost + stats.dropped;
        Some(Err(if stats.rejected > waiter.reported.rejected {
            self.reported.rejected = stats.rejected;
            let points = stats.rejected - waiter.reported.rejected;
            Error::Rejected { points, latest: Box::new(ledger.latest_rejected.clone()?) }
        } else if lost > waiter.reported.lost {
            self.reported.lost = lost;
            Error::Lost { points: lost - waiter.reported.lost }
        } else if stats.refused > 0 {
            Error::Refused {
                points: stats.refused,
                latest: Box::new(ledger.latest_refused.clone()?),
            }
        } else {
            return Some(Ok(()));
        }))
    }
}

fn timeout(waiter: &Waiter, courier: &Courier) -> Error {
    let stats = courier.stats();
    let otherwise = if stats.connected { "still waiting for receipts" } else { "still connecting" };
    Error::Timeout {
        queued: waiter.end.saturating_sub(courier.spool.head()) + stats.refused,
        cause: stats.obstacle.unwrap_or_else(|| otherwise.into()),
    }
}
