//! A persistent subscriber whose connections break, whose writes fail and whose gateway crashes, at any moment: it gets
//! each message at QoS 1, each at QoS 2 exactly once, all in order, and in the end nothing is left in the store.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use fastrand::Rng;
use rumqttc::v5::mqttbytes::v5::{PubAck, PubComp, PubRec};

use super::*;
use crate::store::access::Visibility;
use crate::store::broker::progress::{Outgoing, Progress, Unfinished};
use crate::store::broker::queue::Entry;
use crate::store::broker::{self, Delivery, Message, Stamp};

const MESSAGES: usize = 120;
const WINDOW: usize = 5;

/// Every third message is at QoS 2.
fn is_exact(number: usize) -> bool {
    number.is_multiple_of(3)
}

#[derive(Default)]
struct Store {
    entries: BTreeMap<Stamp, Vec<Delivery>>,
    outgoing: BTreeMap<u64, Outgoing>,
    /// By the connections' own account.
    bytes: i64,
}

fn bytes(deliveries: &[Delivery]) -> usize {
    deliveries.iter().map(|delivery| delivery.message.bytes()).sum()
}

impl Store {
    fn filled() -> Self {
        let delivery = |number: &usize| {
            let qos =
                if is_exact(*number) { broker::QoS::ExactlyOnce } else { broker::QoS::AtLeastOnce };
            let message =
                Message::new("t".into(), number.to_string().into(), qos, Visibility::Everyone);
            Delivery {
                message: Arc::new(message),
                qos,
                retain: false,
                subscription_ids: Vec::new(),
                group: None,
            }
        };
        let (numbers, mut store) = (Vec::from_iter(0..MESSAGES), Self::default());
        for some in numbers.chunks(2) {
            let deliveries = Vec::from_iter(some.iter().map(delivery));
            store.bytes += bytes(&deliveries) as i64;
            store.entries.insert(Stamp(some[0] as u128), deliveries);
        }
        store
    }

    fn apply(&mut self, progress: Progress) {
        progress.finished.iter().for_each(|number| drop(self.outgoing.remove(number)));
        self.outgoing.extend(progress.saved.into_iter().map(|it| (it.number, it)));
        progress.entries.iter().for_each(|stamp| drop(self.entries.remove(stamp)));
        self.bytes += progress.bytes;
    }

    fn connect(&self, now: Instant) -> Connection<Progress> {
        let mut handshake = Handshake::new(now, encode(&connect("a", 0)));
        let mut connect = *handshake.poll_connect().unwrap().unwrap();
        connect.receive_max = WINDOW as u16;
        let outgoing = self.outgoing.values().cloned().collect();
        let resumed = Some(Unfinished { received: Vec::new(), outgoing });
        handshake.accept(now, connect, Accepted { is_persistent: true, resumed, ..terms() })
    }
}

#[derive(Default)]
struct Subscriber {
    got: Vec<usize>,
    /// The QoS 2 messages that it has and that are not released.
    unreleased: BTreeSet<u16>,
    /// Those of this connection that it has not sent yet.
    answers: VecDeque<Packet>,
}

impl Subscriber {
    fn read(&mut self, output: &mut BytesMut) {
        for packet in decode(output) {
            match packet {
                Packet::Publish(Publish { qos, pkid, payload, .. }) => {
                    if qos == QoS::AtLeastOnce || self.unreleased.insert(pkid) {
                        self.got.push(str::from_utf8(&payload).unwrap().parse().unwrap());
                    }
                    self.answers.push_back(match qos {
                        QoS::AtLeastOnce => Packet::PubAck(PubAck::new(pkid, None)),
                        _ => Packet::PubRec(PubRec::new(pkid, None)),
                    });
                }
                Packet::PubRel(release) => {
                    self.unreleased.remove(&release.pkid);
                    self.answers.push_back(Packet::PubComp(PubComp::new(release.pkid, None)));
                }
                _ => {}
            }
        }
    }
}

/// Runs one connection for `steps`, and then breaks it, fails its oldest write, or crashes.
fn run(store: &mut Store, subscriber: &mut Subscriber, random: &mut Rng, steps: usize) {
    let mut now = Instant::now();
    let (mut connection, mut unread) = (store.connect(now), store.entries.clone());
    subscriber.answers.clear();
    for _ in 0..steps {
        connection.send_messages(now, 0);
        match random.u8(..6) {
            0 if connection.wants_messages() => {
                if let Some((stamp, deliveries)) = unread.pop_first() {
                    connection.outbox.add(Entry {
                        stamp: Some(stamp),
                        bytes: bytes(&deliveries),
                        deliveries,
                    });
                }
            }
            1 => subscriber.read(&mut connection.output.tail),
            2 => connection.input.extend(subscriber.answers.pop_front().iter().flat_map(encode)),
            3 if connection.wants_write() => {
                assert!(connection.poll_event().is_none());
                let progress = connection.close_write(|| 0);
                connection.handle_submitted(progress);
            }
            4 => connection.handle_stored().into_iter().for_each(|progress| store.apply(progress)),
            _ => {
                now += Duration::from_millis(20);
                connection.handle_timeout(now);
            }
        }
        assert!(!connection.has_ended() && subscriber.answers.len() <= WINDOW);
    }
    if random.u8(..3) == 0 && connection.writes().next().is_some() {
        // The disk may have room again for those behind it.
        connection.writes().skip(1).for_each(|progress| store.apply(std::mem::take(progress)));
        connection.handle_failed("the disk is full".into());
    }
    let is_crash = random.bool();
    for _ in 0..if is_crash { random.usize(..3) } else { usize::MAX } {
        let Some(progress) = connection.handle_stored() else { break };
        store.apply(progress);
    }
    if !is_crash {
        store.apply(connection.last_progress());
    }
}

#[test]
fn breaks_failures_and_crashes_lose_nothing_and_repeat_nothing_at_qos_2() {
    for seed in 0..100 {
        let (mut store, mut subscriber, mut random) =
            (Store::filled(), Subscriber::default(), Rng::with_seed(seed));
        for _ in 0..20 {
            let steps = random.usize(..150);
            run(&mut store, &mut subscriber, &mut random, steps);
        }
        run(&mut store, &mut subscriber, &mut random, 4000);
        let (mut seen, got) = (BTreeSet::new(), &subscriber.got);
        let firsts = got.iter().filter(|&&number| seen.insert(number) || is_exact(number));
        assert!(firsts.copied().eq(0..MESSAGES), "seed {seed}: {got:?}");
        assert_eq!(
            (store.entries.len(), store.outgoing.len(), store.bytes),
            (0, 0, 0),
            "seed {seed}"
        );
    }
}
