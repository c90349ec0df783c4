//! A device, a lossy path and a gateway, in virtual time. The spool is a real one.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use parking_lot::Mutex;
use saltline_log::Syncer;

use super::{BatchLimits, Sender, Timekeeper};
use crate::clock::Clock;
use crate::spool::{Record, Spool};
use crate::wire::{Batch, BatchBuilder, Reading, Receipt, Refusal};
use crate::{BootId, Timestamp, Value};

mod wrong_clock;

const LIMITS: BatchLimits = BatchLimits { points: 16_384, bytes: 64 << 10 };
const TICK: Duration = Duration::from_millis(100);
const METRICS: [&str; 10] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"];

type Values = BTreeMap<(String, Timestamp, String), Value>;

#[derive(Clone, Copy)]
struct Path {
    bytes_per_second: f64,
    payload_bytes_max: usize,
    /// Between the broker, which acknowledges, and the gateway.
    delay: Duration,
    /// The chance, for each batch and each receipt, of being lost. Receipts are as often late.
    loss: f64,
    /// The chance that a point is refused for now.
    refusal: f64,
}

const CLEAR: Path = Path {
    bytes_per_second: 1e9,
    payload_bytes_max: 1 << 20,
    delay: Duration::ZERO,
    loss: 0.0,
    refusal: 0.0,
};

/// The device's clocks, and the true time.
struct Board {
    boot: BootId,
    uptime: i64,
    time: Timestamp,
    is_synchronised: bool,
}

impl Clock for Arc<Mutex<Board>> {
    fn boot(&self) -> BootId {
        self.lock().boot
    }

    fn uptime(&self) -> i64 {
        self.lock().uptime
    }

    fn true_time(&self) -> Option<Timestamp> {
        let board = self.lock();
        board.is_synchronised.then_some(board.time)
    }
}

fn sender(now: Instant, spool: Spool, board: &Arc<Mutex<Board>>, seed: u64) -> Sender {
    let timekeeper = Timekeeper::new(Box::new(board.clone()), Duration::from_secs(1), seed);
    Sender::new(now, spool, LIMITS, timekeeper, seed)
}

struct World {
    now: Instant,
    board: Arc<Mutex<Board>>,
    random: Rng,
    path: Path,
    folder: tempfile::TempDir,
    sender: Sender,
    is_connected: bool,
    /// Each with the time at which it arrives.
    to_broker: VecDeque<(Instant, Vec<u8>)>,
    to_gateway: VecDeque<(Instant, Vec<u8>)>,
    to_device: Vec<(Instant, Vec<u8>)>,
    written: Values,
    stored: Values,
    /// The first values of points that came with an uptime, and their boots.
    rejects: Vec<(Value, BootId, i64)>,
    publishes: usize,
}

impl World {
    fn new(seed: u64, path: Path) -> Self {
        let now = Instant::now();
        let time = Timestamp::from_secs(1_700_000_000);
        let board = Board { boot: BootId(0), uptime: 0, time, is_synchronised: false };
        let board = Arc::new(Mutex::new(board));
        let mut world = Self {
            now,
            random: Rng::with_seed(seed),
            path,
            folder: tempfile::tempdir().unwrap(),
            sender: sender(now, Spool::in_memory(), &board, 0),
            is_connected: false,
            to_broker: VecDeque::new(),
            to_gateway: VecDeque::new(),
            to_device: Vec::new(),
            written: Values::new(),
            stored: Values::new(),
            rejects: Vec::new(),
            publishes: 0,
            board,
        };
        world.restart(false);
        world
    }

    /// A power cut forgets the cursor, which is never synced.
    fn restart(&mut self, power_cut: bool) {
        self.disconnect();
        self.sender = sender(self.now, Spool::in_memory(), &self.board, 0);
        if power_cut {
            std::fs::write(self.folder.path().join("cursor"), b"").unwrap();
        }
        let (spool, recovery) =
            Spool::open(self.folder.path(), 16 << 10, Syncer::new(|_| Ok(()))).unwrap();
        assert_eq!((recovery.lost_points, recovery.damaged_bytes), (0, 0));
        self.sender = sender(self.now, spool, &self.board, self.random.u64(..));
    }

    /// What the broker has already taken still reaches the gateway.
    fn disconnect(&mut self) {
        self.sender.handle_disconnect();
        self.is_connected = false;
        self.to_broker.clear();
    }

    /// Spools one batch, of points that are a device, a second and values for the first metrics.
    fn write(&mut self, points: impl IntoIterator<Item = (u32, i64, Vec<Value>)>) {
        let mut batch = BatchBuilder::new(false);
        for (device, second, values) in points {
            let (device, time) = (format!("d{device}"), Timestamp::from_secs(second));
            batch.push(
                &device,
                time,
                &METRICS,
                &values.iter().map(Reading::from).collect::<Vec<_>>(),
            );
            for (name, value) in METRICS.iter().zip(values) {
                self.written.insert((device.clone(), time, name.to_string()), value);
            }
        }
        let record = Record::new(self.sender.spool.end(), &batch);
        self.sender.spool.append(&mut vec![record]).unwrap();
        self.sender.release();
    }

    /// The board's crystal is 80 parts in a million fast.
    fn pass(&mut self, time: Duration) {
        let mut board = self.board.lock();
        board.uptime += time.mul_f64(1.000_08).as_nanos() as i64;
        (self.now, board.time) = (self.now + time, board.time + time);
        drop(board);
        self.sender.look_at_system_clock();
    }

    fn tick(&mut self) {
        self.pass(TICK);
        let now = self.now;
        while let Some((_, payload)) = self.to_broker.pop_front_if(|(at, _)| *at <= now) {
            self.sender.handle_puback(now);
            if self.random.f64() >= self.path.loss {
                self.to_gateway.push_back((now + self.path.delay, payload));
            }
        }
        while let Some((_, payload)) = self.to_gateway.pop_front_if(|(at, _)| *at <= now) {
            let receipt = self.store(&payload).encode();
            let lateness =
                if self.random.f64() < self.path.loss { self.random.u32(..100) } else { 1 };
            if self.random.f64() >= self.path.loss {
                self.to_device.push((now + TICK * lateness, receipt));
            }
        }
        for (_, receipt) in self.to_device.extract_if(.., |(at, _)| *at <= now) {
            self.sender.handle_receipt(now, &Receipt::decode(&receipt).unwrap());
        }
        if self.sender.handle_timeout(now) {
            self.disconnect();
        } else if !std::mem::replace(&mut self.is_connected, true) {
            self.sender.handle_connect(self.path.payload_bytes_max);
        }
        while let Some(payload) = self.sender.poll_publish(now) {
            assert!(payload.len() <= self.path.payload_bytes_max);
            let free_at = self.to_broker.back().map_or(now, |(at, _)| *at);
            let takes = (payload.len() + 100) as f64 / self.path.bytes_per_second;
            self.to_broker.push_back((free_at + Duration::from_secs_f64(takes), payload));
            self.publishes += 1;
        }
        assert!(
            self.is_drained() || !self.is_connected || self.sender.poll_deadline(now) > Some(now)
        );
    }

    fn store(&mut self, payload: &[u8]) -> Receipt {
        let batch = Batch::decode(payload).unwrap();
        let (mut refusals, mut place) = (Vec::new(), 0);
        batch.for_each_point(|point| {
            if self.random.f64() < self.path.refusal {
                let (code, reason) = ("quota".into(), "not now".into());
                refusals.push(Refusal { points: place..place + 1, permanent: false, code, reason });
            } else if let Some((uptime, boot)) = point.time.as_uptime().zip(batch.timing().boot) {
                self.rejects.push((point.values[0].into(), boot, uptime));
                let (code, reason) = ("unknown_time".into(), String::new());
                refusals.push(Refusal { points: place..place + 1, permanent: true, code, reason });
            } else {
                for (name, &value) in batch.shapes()[point.shape].iter().zip(point.values) {
                    self.stored
                        .insert((point.device.into(), point.time, name.clone()), value.into());
                }
            }
            place += 1;
        });
        Receipt::new(payload, refusals)
            .with_time(batch.timing().boot.map(|_| self.board.lock().time))
    }

    fn is_drained(&self) -> bool {
        let stats = self.sender.stats();
        stats.queued + stats.refused == 0
    }

    /// Runs until a flush would succeed, calling `meddle` with each tick's number. Returns the seconds.
    fn drain(&mut self, mut meddle: impl FnMut(&mut Self, u32)) -> u32 {
        let ticks = (1..100_000).find(|&tick| {
            meddle(self, tick);
            self.tick();
            self.is_drained()
        });
        ticks.expect("the spool should drain") / 10
    }

    /// Ten wild random walks for each of ten devices, in batches of `batch_points`.
    fn write_backlog(&mut self, points: u32, batch_points: u32) {
        let mut cents = [[0; 10]; 10];
        let mut random = self.random.fork();
        for first in (0..points).step_by(batch_points as usize) {
            self.write((first..first + batch_points).map(|point| {
                let walk = cents[point as usize % 10].iter_mut().map(|cents| {
                    *cents += random.i64(-1 << 30..1 << 30);
                    Value::from(*cents as f64 / 100.0)
                });
                (point % 10, i64::from(point / 10), walk.collect())
            }));
        }
    }
}

#[test]
fn a_correction_never_ends_up_under_its_old_value() {
    let (mut retried, mut superseded) = (0, 0);
    for seed in 0..30 {
        let path = Path {
            payload_bytes_max: [90, 1 << 20][seed as usize % 2],
            delay: TICK * (seed as u32 % 7),
            loss: [0.0, 0.05, 0.2][seed as usize % 3],
            refusal: [0.0, 0.1, 0.3, 0.6, 0.1][seed as usize % 5],
            ..CLEAR
        };
        let (mut world, mut random, mut version) =
            (World::new(seed, path), Rng::with_seed(!seed), 0);
        for round in 0..3 {
            for _ in 0..40 {
                if random.u8(..3) == 0 {
                    world.write((0..random.u8(1..8)).map(|_| {
                        version += 1;
                        (
                            random.u32(..2),
                            random.i64(0..6),
                            vec![version.into(); random.usize(1..4)],
                        )
                    }));
                }
                match random.u8(..60) {
                    0 => world.disconnect(),
                    fault @ (1 | 2) => world.restart(fault == 1),
                    _ => world.tick(),
                }
            }
            world.drain(|_, _| ());
            assert_eq!(world.stored, world.written, "seed {seed}, round {round}");
            retried += world.sender.stats().retried;
            superseded += world.sender.stats().superseded;
        }
    }
    assert!(retried > 200 && superseded > 20, "{retried} retried, {superseded} superseded");
}

#[test]
fn a_refused_point_outlives_a_restart_but_not_its_correction() {
    let mut world = World::new(1, Path { refusal: 1.0, ..CLEAR });
    world.write([(0, 0, vec![1.into(), 1.into()])]);
    (0..4).for_each(|_| world.tick());
    assert_eq!((world.sender.stats().queued, world.sender.stats().refused), (0, 1));

    world.path = CLEAR;
    world.write([(0, 0, vec![2.into()])]);
    (0..3).for_each(|_| world.tick());
    assert_eq!(world.stored.values().collect::<Vec<_>>(), [&Value::from(2)]);
    world.restart(false);
    world.drain(|_, _| ());
    assert_eq!(world.stored.into_values().collect::<Vec<_>>(), [2.into(), 1.into()]);
}

#[test]
fn a_backlog_drains_over_20_kbit_that_drop_every_minute() {
    let mut world = World::new(1, Path { bytes_per_second: 2500.0, ..CLEAR });
    world.write_backlog(12_000, 1500);
    let at_best = world.sender.stats().spool_bytes / 2500;
    let took = world.drain(|world, tick| {
        if tick % 600 == 0 {
            world.disconnect();
        }
    });
    assert!(world.stored == world.written);
    assert!(
        at_best > 180 && u64::from(took) < at_best * 3 / 2,
        "{took} s, and {at_best} s at best"
    );
}

#[test]
fn a_gateway_that_lags_far_behind_its_broker_is_waited_for() {
    let mut world = World::new(1, Path { delay: Duration::from_secs(100), ..CLEAR });
    world.write_backlog(100, 100);
    world.drain(|_, _| ());
    assert!(world.stored == world.written);
}

#[test]
fn small_batches_are_merged_and_large_ones_split() {
    let mut world = World::new(1, CLEAR);
    world.write_backlog(500, 1);
    world.drain(|_, _| ());
    assert_eq!((world.publishes, world.sender.stats().retried), (1, 0));

    let mut world = World::new(1, Path { payload_bytes_max: 1000, ..CLEAR });
    world.write_backlog(500, 500);
    world.drain(|_, _| ());
    assert!(world.stored == world.written && world.publishes > 15);
}

#[test]
fn a_point_over_the_packet_limit_waits_aside_for_a_larger_one() {
    let mut world = World::new(1, Path { payload_bytes_max: 200, ..CLEAR });
    let text: String = (0..999).map(|_| world.random.alphanumeric()).collect();
    world.write([(0, 0, vec![1.into()]), (0, 1, vec![text.into()]), (0, 2, vec![3.into()])]);
    (0..100).for_each(|_| world.tick());
    assert_eq!((world.stored.len(), world.sender.stats().refused), (2, 1));
    assert_eq!(world.sender.outcomes.latest_refused.as_ref().unwrap().code, "packet_too_large");

    world.path = CLEAR;
    world.disconnect();
    world.drain(|_, _| ());
    assert!(world.stored == world.written);
}

#[test]
fn pubacks_alone_free_nothing() {
    let mut world = World::new(1, Path { loss: 1.0, ..CLEAR });
    world.write_backlog(10, 10);
    (0..36_000).for_each(|_| world.tick());
    assert_eq!(world.sender.stats().queued, 10);
    assert!((100..150).contains(&world.publishes), "{} tries in an hour", world.publishes);
}
