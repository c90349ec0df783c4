//! A write in the making.

use std::collections::VecDeque;

use foldhash::HashMap;
use saltline_engine::{Batch, Engine, Error, Write};

use super::Outcome;
use crate::decode::Code;
use crate::ingest::memory::{
    ArrivalTimes, EVENT_SPAN_NANOS, Events, StagedClaims, StagedClocks, StagedNodes,
};
use crate::ingest::{Delivery, DeviceMemory};
use crate::store::access::DeviceSpan;
use crate::store::raw::Message;
use crate::store::tags::StagedTags;

pub struct Draft<'a> {
    pub(super) memory: &'a DeviceMemory,
    /// Without one, the store counts as empty.
    engine: Option<&'a dyn Engine>,
    pub write: Write,
    pub tags: StagedTags,
    /// Where it is set, it gathers every device that messages name, stored or not.
    pub devices: Option<DeviceSpan>,
    /// Where the points of the last message are that took their arrival time.
    pub(super) untimed: Vec<(usize, usize)>,
    pub(super) events: Events,
    pub(super) claims: StagedClaims,
    pub clocks: StagedClocks,
    pub nodes: StagedNodes,
}

impl<'a> Draft<'a> {
    pub fn new(
        memory: &'a DeviceMemory,
        engine: Option<&'a dyn Engine>,
        tags: StagedTags,
        arrival: i64,
    ) -> Self {
        Self {
            memory,
            engine,
            write: Write { arrival, ..Write::default() },
            tags,
            devices: None,
            untimed: Vec::new(),
            events: Events::default(),
            claims: StagedClaims::default(),
            clocks: StagedClocks::default(),
            nodes: StagedNodes::default(),
        }
    }

    pub(super) fn settle_clocks(&mut self, delivery: Delivery, is_stored: bool) {
        if delivery == Delivery::Replayed {
            return self.clocks.discard();
        }
        self.clocks.commit(&self.memory.clocks, is_stored.then_some(&mut self.write.catalog));
        self.clocks.unplaced.clear();
        self.clocks.hours = None;
    }

    pub(super) fn settle_node(&mut self, outcome: &mut Outcome) {
        let lacks_birth = outcome.failures.iter().any(|one| one.cause.code == Code::NoBirth);
        let (known, wants_births) = self.nodes.settle(outcome.admitted > 0, lacks_birth);
        (outcome.known, outcome.wants_births) = (known.map(Box::new), wants_births);
    }

    /// Gives their final times to the last message's points that have none of their own.
    #[inline]
    pub fn settle_arrivals(&mut self, times: &ArrivalTimes, arrival: i64, outcome: &Outcome) {
        let give = if outcome.failed == 0 { ArrivalTimes::rounded } else { ArrivalTimes::exact };
        for mark in self.untimed.drain(..) {
            self.write.points.retime(mark, |device, exact| give(times, device, exact));
        }
        // What a replay stores must not come after the points of later messages.
        for device in outcome.failures.iter().filter_map(|failure| failure.device.as_ref()) {
            times
                .exact(device.as_bytes(), arrival + (outcome.admitted + outcome.failed) as i64 - 1);
        }
    }

    pub(super) async fn look_up(&mut self) -> Result<(), Error> {
        self.claims.settle(&self.memory.owners, self.engine).await?;
        self.nodes.load(&self.memory.nodes, self.engine).await?;
        self.clocks.load(self.engine).await
    }

    /// Roughly the memory that it holds.
    #[inline]
    pub fn bytes(&self) -> usize {
        self.write.points.bytes()
            + self.events.points.bytes()
            + self.tags.bytes()
            + self.claims.bytes()
    }

    pub fn is_empty(&self) -> bool {
        self.write.is_empty() && self.tags.is_empty() && !self.has_events()
    }

    /// How many points it has, and how many events.
    #[inline]
    pub fn counts(&self) -> (usize, usize) {
        (self.write.points.len(), self.events.points.len())
    }

    #[inline]
    pub fn has_untimed(&self) -> bool {
        !self.untimed.is_empty()
    }

    /// The numbers of the last message's points that took their arrival time.
    pub fn untimed_points(&self) -> Vec<usize> {
        self.untimed.iter().map(|(number, _)| *number).collect()
    }

    /// For a kept message that has been read again: gives the points whose times the gateway chose the same ones.
    pub fn restore_times(&mut self, message: &Message) {
        let (mut untimed, mut timed) = Default::default();
        for made in &message.made {
            let times: &mut HashMap<&str, VecDeque<i64>> =
                if made.is_untimed { &mut untimed } else { &mut timed };
            times.entry(&made.device).or_default().push_back(made.time);
        }
        for &mark in &self.untimed {
            self.write.points.retime(mark, |device, exact| {
                let device = message.current_id(str::from_utf8(device).unwrap_or_default());
                untimed.get_mut(device).and_then(VecDeque::pop_front).unwrap_or(exact)
            });
        }
        let events = std::mem::take(&mut self.events);
        for ((device, row), arrival) in events.points.iter().zip(&events.arrivals) {
            let is_its = |time: &i64| (0..EVENT_SPAN_NANOS).contains(&(time - row.time));
            let times = timed.get_mut(message.current_id(device));
            match times.and_then(|times| times.remove(times.iter().position(is_its)?)) {
                Some(time) => self.write.points.push(device, row.at(time)),
                None => {
                    self.events.points.push(device, row);
                    self.events.arrivals.push(*arrival);
                }
            }
        }
    }

    /// Takes back its points and tags.
    pub fn clear(&mut self) {
        (self.write.points, self.events) = Default::default();
        self.tags.truncate(0);
    }

    #[inline]
    pub fn has_events(&self) -> bool {
        !self.events.points.is_empty()
    }

    /// Gives the events of `drafts`, which are in the order of their arrival, their times and adds them to the writes.
    pub async fn place_events(drafts: &mut [&mut Self]) -> Result<(), Error> {
        let Some(&mut &mut Self { memory, engine, .. }) = drafts.first_mut() else { return Ok(()) };
        let all: Vec<_> =
            drafts.iter_mut().map(|draft| std::mem::take(&mut draft.events)).collect();
        let events: Vec<_> = all.iter().flat_map(Events::iter).collect();
        let mut placed = events.iter().zip(memory.events.place(engine, &events).await?);
        for (draft, own) in drafts.iter_mut().zip(&all) {
            let points: &mut Batch = &mut draft.write.points;
            for (event, time) in placed.by_ref().take(own.arrivals.len()) {
                points.push(event.device, event.row.at(time));
            }
        }
        Ok(())
    }
}
