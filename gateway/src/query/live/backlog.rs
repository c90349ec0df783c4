//! The stored points that one reader has not taken yet.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use saltline_engine::{Batch, Row};
use tokio::sync::Notify;

use crate::base::budget::{Held, Pool};
use crate::base::limits::LIVE_BACKLOG_BYTES_MAX;

/// What a write costs in a backlog besides its points.
const OVERHEAD_BYTES: usize = 256;

/// Points that a reader was too slow for.
#[derive(Clone, Copy, Debug)]
pub struct Gap {
    pub missed: usize,
    pub from: i64,
    /// Exclusive, so that `from` and `to` are the range to ask for.
    pub to: i64,
}

impl Gap {
    /// What missing `points` would leave.
    pub fn of(points: &Batch) -> Self {
        let each =
            points.iter().map(|(_, row)| Self { missed: 1, from: row.time, to: row.time + 1 });
        each.fold(Self { missed: 0, from: i64::MAX, to: 0 }, Self::join)
    }

    pub fn join(self, other: Self) -> Self {
        Self {
            missed: self.missed + other.missed,
            from: self.from.min(other.from),
            to: self.to.max(other.to),
        }
    }
}

pub enum Entry {
    Points(Arc<Batch>),
    Gap(Gap),
    /// Any of the points that were stored before may be gone.
    Deleted,
}

pub struct Backlog {
    queue: Mutex<Queue>,
    pub grown: Notify,
}

struct Queue {
    entries: VecDeque<Entry>,
    /// How many entries came before the last delete. It takes no entry itself, so deletes cannot pile up.
    before_delete: Option<usize>,
    waiting: Held,
    /// For the entry that was popped last, as the events that it becomes.
    sending: Held,
}

impl Backlog {
    pub fn new(backlogs: &Arc<Pool>) -> Self {
        let (waiting, sending) = (backlogs.hold(0), backlogs.hold(0));
        let queue = Queue { entries: VecDeque::new(), before_delete: None, waiting, sending };
        Self { queue: Mutex::new(queue), grown: Notify::new() }
    }

    /// Adds `points`, or else the `gap` that they leave.
    pub fn push(&self, points: &Arc<Batch>, gap: Gap) {
        let mut queue = self.queue.lock();
        let bytes = queue.waiting.bytes();
        if bytes < LIVE_BACKLOG_BYTES_MAX
            && queue.waiting.try_resize(bytes + points.bytes() + OVERHEAD_BYTES)
        {
            queue.entries.push_back(Entry::Points(points.clone()));
        } else if let Some(Entry::Gap(last)) = queue.entries.back_mut() {
            *last = last.join(gap);
        } else {
            queue.entries.push_back(Entry::Gap(gap));
        }
        drop(queue);
        self.grown.notify_one();
    }

    pub fn note_delete(&self) {
        let mut queue = self.queue.lock();
        queue.before_delete = Some(queue.entries.len());
        drop(queue);
        self.grown.notify_one();
    }

    /// Points whose events would not fit in the budget come as a gap.
    pub fn pop(&self) -> Option<Entry> {
        let entry = {
            let Queue { entries, before_delete, waiting, sending } = &mut *self.queue.lock();
            sending.resize(0);
            match before_delete.take() {
                Some(0) => return Some(Entry::Deleted),
                count => *before_delete = count.map(|count| count - 1),
            }
            let entry = entries.pop_front()?;
            if let Entry::Points(points) = &entry {
                waiting.resize(waiting.bytes() - points.bytes() - OVERHEAD_BYTES);
            }
            entry
        };
        let Entry::Points(points) = &entry else { return Some(entry) };
        let share =
            |row: Row<'_>| row.shape.bytes() * row.names().count() / row.shape.names().len();
        let names: usize = points.iter().map(|(_, row)| share(row)).sum();
        let fits = self.queue.lock().sending.try_resize(2 * points.bytes() + names);
        Some(if fits { entry } else { Entry::Gap(Gap::of(points)) })
    }

    pub fn len(&self) -> usize {
        self.queue.lock().entries.len()
    }
}
