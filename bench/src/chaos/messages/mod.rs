//! The gateway as a broker: retained messages, the queues of persistent sessions, QoS 2 and commands.

mod clients;
mod commands;
mod queue;
mod retained;

use std::io;

use anyhow::{Error, Result, bail};
use fastrand::Rng;
use itertools::Itertools;

use self::clients::Sender;
use self::commands::Commands;
use self::queue::{Inbox, Published, is_once};
use super::ledger::{Ledger, Serial, metrics};
use super::plain::Route;
use super::stats::Stats;
use crate::base::mqtt::{QOS_1, RETAIN};

pub struct Messages {
    sender: Sender<Sent>,
    published: Published,
    /// One is mostly connected, and the other only for checks.
    inboxes: [Inbox; 2],
    retained: Ledger,
    commands: Commands,
    /// The first broken promise that a step has met.
    fault: Option<Error>,
    random: Rng,
}

enum Sent {
    Queued(Serial),
    Retained((i64, Serial)),
    Removal(i64),
}

impl Messages {
    /// Its sessions and topics are named after `name`.
    pub fn new(name: &str, random: Rng) -> Self {
        Self {
            sender: Sender::new(format!("{name}-sender")),
            published: Published::new(name),
            inboxes: ["present", "absent"].map(|which| Inbox::new(format!("{name}-{which}"))),
            retained: Ledger::new(name, 0),
            commands: Commands::new(format!("{name}-valve")),
            fault: None,
            random,
        }
    }

    /// Sends a few messages at once, and has one subscriber read some, so that faults find exchanges at every stage.
    pub fn step(&mut self, route: Route) -> Result<()> {
        let outcome = self.flush(route).and_then(|()| {
            self.add_some();
            self.flush(route)?;
            self.inboxes[0].read(route, &self.published, self.random.usize(..12))?;
            // One would rightly expire once the clock is put right.
            if !route.gateway_clock_is_wrong {
                self.commands.send(route)?;
                self.commands.read(route, self.random.usize(..2))?;
            }
            Ok(())
        });
        match self.random.u8(..16) {
            0 => self.sender.disconnect(),
            1 | 2 => self.inboxes[0].subscriber.disconnect(),
            3..8 => self.commands.device.disconnect(),
            _ => {}
        }
        self.keep_fault(outcome)
    }

    /// Reads everything back. An error is a lost connection, and [`Self::verdict`] has any other.
    pub fn read_back(&mut self, route: Route) -> Result<()> {
        if self.fault.is_some() {
            return Ok(());
        }
        let outcome = self.compare(route);
        self.inboxes[1].subscriber.disconnect();
        self.keep_fault(outcome)
    }

    pub fn verdict(&mut self) -> Result<()> {
        self.fault.take().map_or(Ok(()), Err)
    }

    pub fn add_counts(&self, stats: &mut Stats) {
        let serials = self.published.acknowledged.keys();
        stats.queued += serials.len() as u64;
        stats.exactly_once += serials.filter(|serial| is_once(**serial)).count() as u64;
        stats.commands += self.commands.accepted;
        stats.retained += self.retained.acknowledged_points;
    }

    pub fn disconnect(&mut self) {
        self.commands.device.disconnect();
        self.sender.disconnect();
        self.inboxes.iter_mut().for_each(|inbox| inbox.subscriber.disconnect());
    }

    fn compare(&mut self, route: Route) -> Result<()> {
        self.flush(route)?;
        // These mark the end of each queue.
        [false, true].into_iter().for_each(|is_exactly_once| self.add_queued(is_exactly_once));
        self.flush(route)?;
        for inbox in &mut self.inboxes {
            inbox.read(route, &self.published, usize::MAX)?;
            inbox.check(&self.published)?;
        }
        self.commands.read(route, usize::MAX)?;
        retained::check(&self.retained, route)?;
        let device = self.published.device(true);
        let points = route.http.points(&device).map_err(io::Error::other)?.points;
        let serials: Vec<_> = points.iter().map(|point| point.serial(&device)).try_collect()?;
        if let Some(serial) = serials.iter().duplicates().next() {
            bail!("message {serial} came at QoS 2, and {device} has its point twice");
        }
        Ok(())
    }

    fn flush(&mut self, route: Route) -> Result<()> {
        for inbox in &mut self.inboxes {
            inbox.subscriber.subscribe(route, &self.published.topics())?;
        }
        self.sender.flush(route, |sent, is_resent| match sent {
            Sent::Queued(serial) => _ = self.published.acknowledged.insert(serial, is_resent),
            Sent::Retained(write) => self.retained.acknowledge(write),
            Sent::Removal(time) => self.retained.acknowledge_delete(time..time + 1),
        })
    }

    fn add_some(&mut self) {
        for _ in 0..self.random.u8(1..8) {
            match self.random.u8(..3) {
                0 => {
                    let (time, serial) = self.retained.next_write(&mut self.random);
                    let payload = metrics(&self.retained.device, serial).to_string();
                    self.add_retained(time, &payload, Sent::Retained((time, serial)));
                }
                choice => self.add_queued(choice == 2),
            }
        }
        // Last, since its acknowledgement settles all that was tried on its topic.
        if self.random.u8(..4) == 0 {
            let time = self.retained.next_removal(&mut self.random);
            self.add_retained(time, "", Sent::Removal(time));
        }
    }

    fn add_retained(&mut self, time: i64, payload: &str, sent: Sent) {
        self.sender.add(QOS_1 | RETAIN, &retained::topic(&self.retained, time), payload, sent);
    }

    fn add_queued(&mut self, is_exactly_once: bool) {
        let serial = self.published.next(is_exactly_once);
        let (flags, topic, payload) = self.published.message(serial);
        self.sender.add(flags, &topic, &payload, Sent::Queued(serial));
    }

    fn keep_fault(&mut self, outcome: Result<()>) -> Result<()> {
        match outcome {
            Err(fault) if !fault.is::<io::Error>() => {
                self.fault.get_or_insert(fault);
                Ok(())
            }
            outcome => outcome,
        }
    }
}
