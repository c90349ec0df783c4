//! The promise, whatever the order of events: no acknowledgement before its write is stored, all in the
//! order of their packets, and none after a write that has failed.

use std::collections::VecDeque;

use fastrand::Rng;
use rumqttc::v5::mqttbytes::v5::{PingReq, PubRel};

use super::super::machine::WRITES_IN_FLIGHT_MAX;
use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ack {
    Acknowledged(u16),
    Received(u16),
    Complete(u16),
}

fn oldest_write(connection: &mut Connection<usize>) -> Option<usize> {
    connection.writes().next().copied()
}

struct World {
    seed: u64,
    random: Rng,
    server: Server,
    /// Sent by the client, and not yet read.
    wire: BytesMut,
    /// Each message's payload is its number.
    messages: usize,
    /// What the client is owed, each with how many messages it had sent by then.
    owed: VecDeque<(Ack, usize)>,
    /// QoS 2 messages that the client has not released.
    unreleased: Vec<u16>,
    is_queueing: bool,
    /// Whether each submitted write was stored. The engine settles them in any order.
    outcomes: Vec<Option<bool>>,
    /// How many writes the connection has handed back.
    released: usize,
    has_failed: bool,
}

impl World {
    fn new(seed: u64) -> Self {
        Self {
            seed,
            random: Rng::with_seed(seed),
            server: Server::new(0),
            wire: BytesMut::new(),
            messages: 0,
            owed: VecDeque::new(),
            unreleased: Vec::new(),
            is_queueing: false,
            outcomes: Vec::new(),
            released: 0,
            has_failed: false,
        }
    }

    /// The client waits for nothing, not even for a PUBREC before its PUBREL.
    fn send(&mut self) {
        let (id, number) = (self.messages as u16 + 1, self.messages);
        let (packet, ack, is_new) = match (self.random.u8(..6), self.unreleased.last().copied()) {
            (0, _) => (Packet::PingReq(PingReq), None, false),
            (1, _) => (publish(QoS::AtMostOnce, 0, "t", number), None, true),
            (2, _) => {
                self.unreleased.push(id);
                (publish(QoS::ExactlyOnce, id, "t", number), Some(Ack::Received(id)), true)
            }
            (3, Some(id)) => {
                (publish(QoS::ExactlyOnce, id, "t", id - 1), Some(Ack::Received(id)), false)
            }
            (4, Some(id)) => {
                self.unreleased.pop();
                (Packet::PubRel(PubRel::new(id, None)), Some(Ack::Complete(id)), false)
            }
            _ => (publish(QoS::AtLeastOnce, id, "t", number), Some(Ack::Acknowledged(id)), true),
        };
        self.messages += usize::from(is_new);
        self.owed.extend(ack.map(|ack| (ack, self.messages)));
        self.wire.extend(encode(&packet));
    }

    /// One thing that a driver might do next.
    fn drive(&mut self) {
        let Self { server, random, .. } = self;
        match random.u8(..4) {
            0 if server.connection.wants_input() && !self.wire.is_empty() => {
                server.read(&self.wire.split_to(random.usize(1..=self.wire.len().min(60))));
            }
            1 if server.connection.wants_write() => {
                assert!(!self.is_queueing, "seed {}", self.seed);
                server.fill_write(random.usize(1..5));
                self.is_queueing = true;
            }
            2 if self.is_queueing => {
                server.submit();
                self.outcomes.push(None);
                self.is_queueing = false;
            }
            _ => {
                match oldest_write(&mut server.connection).and_then(|write| self.outcomes[write]) {
                    Some(true) => {
                        let write = server.connection.handle_stored();
                        assert!(
                            self.has_failed || write == Some(self.released),
                            "seed {}",
                            self.seed
                        );
                        self.released += 1;
                    }
                    Some(false) => {
                        server.connection.handle_failed("the disk failed".into());
                        self.has_failed = true;
                    }
                    None => drop(server.wait(Duration::from_micros(random.u64(..2000)))),
                }
            }
        }
        self.check();
    }

    fn settle_a_write(&mut self, failure_chance: f64) {
        let open = self.outcomes.iter_mut().filter(|outcome| outcome.is_none());
        if let Some(outcome) = self.random.choice(open.take(8).collect::<Vec<_>>()) {
            *outcome = Some(self.random.f64() >= failure_chance);
        }
    }

    fn check(&mut self) {
        let seed = self.seed;
        assert!(self.outcomes.len() - self.released <= WRITES_IN_FLIGHT_MAX, "seed {seed}");
        for packet in decode(&mut self.server.connection.output.tail) {
            let ack = match packet {
                Packet::PubAck(ack) => Ack::Acknowledged(ack.pkid),
                Packet::PubRec(ack) => Ack::Received(ack.pkid),
                Packet::PubComp(ack) => Ack::Complete(ack.pkid),
                _ => continue,
            };
            let (owed, sent_by_then) = self.owed.pop_front().unwrap();
            assert_eq!(ack, owed, "seed {seed}: out of order");
            let writes = self.server.writes.iter().zip(&self.outcomes);
            let stored = writes.take_while(|(_, outcome)| **outcome == Some(true));
            let stored: usize = stored.map(|(payloads, _)| payloads.len()).sum();
            assert!(stored >= sent_by_then, "seed {seed}: {ack:?} is ahead of what is stored");
        }
    }

    fn interrupt(&mut self) {
        let Server { connection, now, .. } = &mut self.server;
        match self.random.u8(..4) {
            0 => connection.drain(*now, Reason::SessionTakenOver),
            1 => connection.drain(*now, Reason::ServerShuttingDown),
            2 => connection.handle_revoked(),
            _ => connection.end(End::ByClient),
        }
    }

    /// Runs with an engine that is quick, slow or stuck by turns, and then until nothing is left to do.
    fn run(&mut self, failure_chance: f64, interrupt_at: Option<usize>) {
        let mut engine_speed = 0.0;
        for step in 0..8000 {
            if step % 4000 == 0 {
                engine_speed = self.random.choice([0.0, 0.02, 0.5]).unwrap();
            }
            if self.random.u8(..8) == 0 {
                self.send();
            }
            if self.random.f64() < engine_speed {
                self.settle_a_write(failure_chance);
            }
            if interrupt_at == Some(step) {
                self.interrupt();
            }
            self.drive();
        }
        for _ in 0..100_000 {
            let connection = &mut self.server.connection;
            let has_input =
                connection.wants_write() || connection.wants_input() && !self.wire.is_empty();
            if !has_input && !self.is_queueing && oldest_write(connection).is_none() {
                let taken = self.server.writes.concat();
                let once_in_order = (0..taken.len()).map(|number| number.to_string());
                return assert!(once_in_order.eq(taken), "seed {}", self.seed);
            }
            self.settle_a_write(failure_chance);
            self.drive();
        }
        panic!("seed {}: it never comes to rest", self.seed);
    }
}

#[test]
fn without_faults_everything_is_taken_once_and_acknowledged_in_order() {
    for seed in 0..30 {
        let mut world = World::new(seed);
        world.run(0.0, None);
        assert_eq!(world.server.writes.concat().len(), world.messages, "seed {seed}");
        assert!(world.owed.is_empty() && !world.server.connection.has_ended(), "seed {seed}");
    }
}

#[test]
fn nothing_is_acknowledged_after_a_failed_write() {
    for seed in 0..100 {
        let mut world = World::new(seed);
        world.run(0.05, (seed % 2 == 0).then_some(7000));
        assert!(world.has_failed, "seed {seed}");
        assert_eq!(world.server.finish().0, Some(Reason::ServerBusy), "seed {seed}");
    }
}

#[test]
fn however_it_ends_what_was_taken_is_acknowledged() {
    for seed in 0..100 {
        let mut world = World::new(seed);
        world.run(0.0, Some(Rng::with_seed(seed).usize(..8000)));
        let taken = world.server.writes.concat().len();
        assert!(world.owed.iter().all(|&(_, sent_by_then)| sent_by_then >= taken), "seed {seed}");
        assert!(!world.server.wait(Duration::from_secs(5)), "seed {seed}");
    }
}
