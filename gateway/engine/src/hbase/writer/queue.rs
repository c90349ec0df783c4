//! The writes that are not answered yet, with no I/O: what each lane stores next, and which write is answered next.
//!
//! Writes are answered in the order of their submission. But when a lane *stalls*, its writes are set aside:
//! they give up their turn and their room, so that only the devices of a dead region server wait for it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::lane::Share;
use crate::model::{Ack, Error, Write};

/// Some 10,000 points of ten metrics.
const BATCH_BYTES_TARGET: usize = 512 << 10;
/// With so much set aside, further writes to a stalled lane fail at once.
const ASIDE_BYTES_MAX: usize = 32 << 20;
const OVERHEAD_BYTES: usize = 512;
/// Counted from submission. After it the sender is told, and keeps its copy.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Queue {
    lanes: Vec<Waiting>,
    in_turn: BTreeMap<u64, Open>,
    aside: BTreeMap<u64, Open>,
    aside_bytes: usize,
    /// Set aside, and now stored or failed.
    finished: Vec<u64>,
    pub next_number: u64,
}

#[derive(Default)]
struct Waiting {
    shares: VecDeque<Share>,
    /// The numbers of the batch that is being stored.
    in_flight: Vec<u64>,
    has_task: bool,
    is_stalled: bool,
}

pub struct Open {
    pub write: Arc<Write>,
    pub ack: Ack,
    pub outcome: Result<(), Error>,
    shares_left: usize,
    /// It has nothing to store, and waits for all before it.
    is_barrier: bool,
}

impl Queue {
    pub fn new(lanes: usize) -> Self {
        let (in_turn, aside, finished) = Default::default();
        let lanes = (0..lanes).map(|_| Waiting::default()).collect();
        Self { lanes, in_turn, aside, aside_bytes: 0, finished, next_number: 0 }
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.iter().all(|lane| !lane.has_task)
    }

    /// `shares` have the next number. Returns the lanes for which a task must be started.
    pub fn add(
        &mut self,
        write: Arc<Write>,
        ack: Ack,
        mut shares: Vec<(usize, Share)>,
    ) -> Vec<usize> {
        let (number, is_barrier, mut outcome) = (self.next_number, shares.is_empty(), Ok(()));
        self.next_number += 1;
        let is_stalled = shares.iter().any(|(lane, _)| self.lanes[*lane].is_stalled);
        if is_stalled && self.aside_bytes >= ASIDE_BYTES_MAX {
            outcome = Err(Error::unavailable(
                "too many writes wait for an HBase region that does not answer",
            ));
            shares.clear();
        }
        let shares_left = shares.len();
        self.in_turn.insert(number, Open { write, ack, outcome, shares_left, is_barrier });
        if is_stalled {
            self.set_aside(number);
        }
        let idle = shares.into_iter().filter_map(|(lane, share)| {
            self.lanes[lane].shares.push_back(share);
            (!std::mem::replace(&mut self.lanes[lane].has_task, true)).then_some(lane)
        });
        idle.collect()
    }

    /// The lane's next batch. With none, its task must end.
    pub fn take(&mut self, lane: usize) -> Vec<Share> {
        let (lane, mut batch, mut bytes) = (&mut self.lanes[lane], Vec::new(), 0);
        while bytes < BATCH_BYTES_TARGET
            && let Some(share) = lane.shares.pop_front_if(|it| bytes == 0 || it.fence.is_none())
        {
            bytes += if share.fence.is_some() { BATCH_BYTES_TARGET } else { share.bytes.max(1) };
            batch.push(share);
        }
        lane.in_flight = batch.iter().map(|share| share.number).collect();
        lane.has_task = !batch.is_empty();
        batch
    }

    pub fn stall(&mut self, lane: usize) {
        let lane = &mut self.lanes[lane];
        lane.is_stalled = true;
        let waiting = lane.shares.iter().map(|share| share.number);
        let numbers = Vec::from_iter(lane.in_flight.iter().copied().chain(waiting));
        numbers.into_iter().for_each(|number| self.set_aside(number));
    }

    /// Ends the lane's batch. A failure is also that of the writes behind it whose time is up.
    pub fn finish(&mut self, lane: usize, outcome: &Result<(), Error>, now: Instant) {
        let lane = &mut self.lanes[lane];
        lane.is_stalled &= outcome.is_err();
        let mut numbers = std::mem::take(&mut lane.in_flight);
        let is_late =
            |share: &mut Share| outcome.is_err() && now - share.submitted >= WRITE_TIMEOUT;
        numbers
            .extend(std::iter::from_fn(|| lane.shares.pop_front_if(is_late)).map(|it| it.number));
        for number in numbers {
            let is_aside = self.aside.contains_key(&number);
            let writes = if is_aside { &mut self.aside } else { &mut self.in_turn };
            let Some(open) = writes.get_mut(&number) else { continue };
            open.shares_left -= 1;
            if open.outcome.is_ok() {
                open.outcome = outcome.clone();
            }
            self.finished.extend((is_aside && open.shares_left == 0).then_some(number));
        }
    }

    pub fn has_answers(&self) -> bool {
        !self.finished.is_empty()
            || self.in_turn.values().next().is_some_and(|it| it.shares_left == 0)
    }

    /// The writes that are due to be answered, in order.
    pub fn take_answers(&mut self) -> Vec<Open> {
        let mut due = Vec::new();
        for number in std::mem::take(&mut self.finished) {
            due.extend(self.remove_aside(number));
        }
        while let Some((&number, first)) = self.aside.first_key_value()
            && first.is_barrier
        {
            due.extend(self.remove_aside(number));
        }
        while let Some(first) = self.in_turn.first_entry().filter(|it| it.get().shares_left == 0) {
            let (number, open) = first.remove_entry();
            if open.is_barrier && self.aside.range(..number).next().is_some() {
                // It keeps its room, since nothing else bounds how many there are.
                self.aside_bytes += cost(&open);
                self.aside.insert(number, open);
            } else {
                due.push(open);
            }
        }
        due
    }

    fn set_aside(&mut self, number: u64) {
        if let Some(mut open) = self.in_turn.remove(&number) {
            open.ack.leave_queue();
            self.aside_bytes += cost(&open);
            self.finished.extend((open.shares_left == 0).then_some(number));
            self.aside.insert(number, open);
        }
    }

    fn remove_aside(&mut self, number: u64) -> Option<Open> {
        self.aside.remove(&number).inspect(|open| self.aside_bytes -= cost(open))
    }
}

fn cost(open: &Open) -> usize {
    open.write.bytes() + OVERHEAD_BYTES
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::model::{CatalogChange, WriteQueue};

    /// Adds a write of so many bytes for these lanes. Its `arrival` is its number.
    fn add(queue: &mut Queue, lanes: &[usize], bytes: usize) {
        let (number, catalog) = (queue.next_number, vec![CatalogChange::put("k", vec![0; bytes])]);
        let write = Arc::new(Write { arrival: number as i64, catalog, ..Write::default() });
        let share = |&lane| {
            let (write, submitted) = (write.clone(), Instant::now());
            (lane, Share { number, submitted, write, places: Vec::new(), bytes, fence: None })
        };
        let (ack, _) = WriteQueue::new(1024).enter(0).now_or_never().unwrap();
        queue.add(write.clone(), ack, lanes.iter().map(share).collect());
    }

    fn answers(queue: &mut Queue) -> Vec<(i64, bool)> {
        queue.take_answers().iter().map(|it| (it.write.arrival, it.outcome.is_ok())).collect()
    }

    fn store(queue: &mut Queue, lane: usize) -> Vec<(i64, bool)> {
        queue.take(lane);
        queue.finish(lane, &Ok(()), Instant::now());
        answers(queue)
    }

    #[test]
    fn writes_keep_their_turn_until_a_lane_stalls_and_a_barrier_keeps_it_even_then() {
        let queue = &mut Queue::new(2);
        [&[0, 1][..], &[1], &[], &[1]].iter().for_each(|lanes| add(queue, lanes, 1));
        assert_eq!(store(queue, 1), []);
        queue.stall(0);
        assert_eq!(answers(queue), [(1, true), (3, true)]);
        add(queue, &[0], 1);
        add(queue, &[1], 1);
        assert_eq!(store(queue, 1), [(5, true)]);
        assert_eq!(store(queue, 0), [(0, true), (4, true), (2, true)]);
        assert_eq!(queue.aside_bytes, 0);
    }

    #[test]
    fn what_waits_for_a_stalled_lane_is_bounded_in_bytes_and_in_time() {
        let queue = &mut Queue::new(2);
        add(queue, &[0], 1);
        queue.take(0);
        queue.stall(0);
        [&[0][..], &[0, 1], &[1]].iter().for_each(|lanes| add(queue, lanes, ASIDE_BYTES_MAX));
        assert_eq!(store(queue, 1), [(2, false), (3, true)]);
        queue.finish(0, &Err(Error::unavailable("away")), Instant::now() + WRITE_TIMEOUT);
        assert_eq!(answers(queue), [(0, false), (1, false)]);
    }
}
