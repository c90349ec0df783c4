//! What is sent, and so what a store must hold. The usual fleet sends seeded random walks, which
//! read-back generates a second time.

pub mod dashboard;
pub mod dataset;
pub mod firmware;
pub mod generator;
pub mod replay;
pub mod series;
pub mod sparse;
pub mod template;

use std::ops::Range;

use itertools::Itertools;
use saltline_sdk::Timestamp;

/// The line-protocol measurement of all that the bench sends.
pub const MEASUREMENT: &str = "plant";
pub const METRICS: [&str; 10] =
    ["temp", "hum", "bar", "volt", "amp", "watt", "flow", "level", "rpm", "co2"];
/// Times are nanoseconds since 1970.
pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
/// A device's number has this many digits in its id.
pub const ID_DIGITS: usize = 7;
/// Walks stay within 10.00 to 99.99, so that every message has the same length.
const HUNDREDTHS: Range<u16> = 1000..10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timing {
    /// Exactly one interval apart.
    Regular,
    /// Each up to 10 ms after its turn, to the nanosecond.
    Jittered,
    /// Every tenth point is held back, by up to 3,600 rounds.
    Late,
}

/// Each of `devices` sends one point in each of `rounds`.
#[derive(Clone, Debug)]
pub struct Workload {
    /// The start of every device id.
    pub fleet: String,
    pub devices: u32,
    pub rounds: u32,
    pub start: i64,
    pub interval: i64,
    pub timing: Timing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Point {
    pub device: u32,
    pub time: i64,
    pub hundredths: [u16; METRICS.len()],
}

impl Point {
    pub fn metrics(&self) -> impl Iterator<Item = (&'static str, f64)> + use<> {
        METRICS.into_iter().zip(self.hundredths.map(|value| f64::from(value) / 100.0))
    }
}

impl Workload {
    /// Rounds a second apart that end at the last whole minute.
    pub fn new(devices: u32, rounds: u32) -> Self {
        Self::every(SECOND, devices, rounds)
    }

    pub fn every(interval: i64, devices: u32, rounds: u32) -> Self {
        assert!((1..=10u32.pow(ID_DIGITS as u32)).contains(&devices), "{devices} devices");
        let end = Timestamp::now().as_nanos() / MINUTE * MINUTE;
        let start = end - i64::from(rounds) * interval;
        Self { fleet: "dev".into(), devices, rounds, start, interval, timing: Timing::Regular }
    }

    /// The same fleet, `spans` times this workload's length before it.
    pub fn earlier(&self, spans: u32) -> Self {
        let start = self.start - i64::from(spans) * i64::from(self.rounds) * self.interval;
        Self { start, ..self.clone() }
    }

    /// The same rounds, so timed that the next would be at `end`.
    pub fn until(&self, end: i64) -> Self {
        Self { start: end, ..self.clone() }.earlier(1)
    }

    pub fn points(&self) -> u64 {
        u64::from(self.devices) * u64::from(self.rounds)
    }

    pub fn values(&self) -> u64 {
        self.points() * METRICS.len() as u64
    }

    /// Holds the time of every point.
    pub fn range(&self) -> Range<i64> {
        let held_back = if self.timing == Timing::Late { 3600 * self.interval } else { 0 };
        self.start - held_back..self.start + i64::from(self.rounds) * self.interval
    }

    pub fn device_id(&self, device: u32) -> String {
        format!("{}-{device:0ID_DIGITS$}", self.fleet)
    }

    /// Every point of `device`, in the order in which it is sent.
    pub fn readings(&self, device: u32) -> impl Iterator<Item = Point> {
        self.points_of(&[device])
    }

    /// The mean of one metric of `device` in each period of this length.
    pub fn means(&self, device: u32, metric: usize, every: i64) -> Vec<f64> {
        let mean = |points: &[Point]| {
            let sum: f64 = points.iter().map(|point| f64::from(point.hundredths[metric])).sum();
            sum / (100 * points.len()) as f64
        };
        let points = Vec::from_iter(self.readings(device));
        points.chunk_by(|left, right| left.time / every == right.time / every).map(mean).collect()
    }

    /// Every point, round after round.
    pub fn in_turn(&self) -> impl Iterator<Item = Point> + use<> {
        self.points_of(&Vec::from_iter(0..self.devices))
    }

    /// One sender's share: its devices take turns, round after round.
    fn points_of(&self, devices: &[u32]) -> impl Iterator<Item = Point> + use<> {
        let (workload, mut walks) =
            (self.clone(), devices.iter().copied().map(Walk::new).collect_vec());
        let turns = (0..self.rounds).cartesian_product(0..walks.len());
        turns.map(move |(round, turn)| walks[turn].step(&workload, round))
    }
}

struct Walk {
    random: fastrand::Rng,
    device: u32,
    hundredths: [u16; METRICS.len()],
}

impl Walk {
    fn new(device: u32) -> Self {
        // The start is no part of the seed, so that every run sends the same values.
        let mut random = fastrand::Rng::with_seed(device.into()).fork();
        let hundredths = METRICS.map(|_| random.u16(3000..8000));
        Self { random, device, hundredths }
    }

    fn step(&mut self, workload: &Workload, round: u32) -> Point {
        // One draw gives all ten steps, as the leading base-11 digits of a fraction.
        let mut fraction = self.random.u64(..);
        for value in &mut self.hundredths {
            let product = u128::from(fraction) * 11;
            fraction = product as u64;
            *value =
                (*value + (product >> 64) as u16 - 5).clamp(HUNDREDTHS.start, HUNDREDTHS.end - 1);
        }
        let offset = match workload.timing {
            Timing::Jittered => self.random.i64(0..SECOND / 100),
            // A delay in tens of rounds lands in the gap that another late point left.
            Timing::Late if (round + self.device).is_multiple_of(10) => {
                -10 * i64::from(1 + self.device * 7 % 360) * workload.interval
            }
            Timing::Regular | Timing::Late => 0,
        };
        let time = workload.start + i64::from(round) * workload.interval + offset;
        Point { device: self.device, time, hundredths: self.hundredths }
    }
}

#[cfg(test)]
mod tests {
    use super::generator::Generator;
    use super::series::Series;
    use super::*;

    #[test]
    fn steps_are_even_from_minus_five_to_five_hundredths() {
        let points = Workload::new(1, 11_001).in_turn();
        let steps = points.tuple_windows().flat_map(|(before, after)| {
            (0..10).map(move |at| after.hundredths[at] as i16 - before.hundredths[at] as i16)
        });
        let counts = steps.counts();
        assert_eq!(counts.keys().copied().sorted().collect_vec(), (-5..=5).collect_vec());
        assert!(counts.values().all(|count| (9500..10_500).contains(count)), "{counts:?}");
    }

    #[test]
    fn any_part_of_a_lane_can_be_generated_again() {
        for timing in [Timing::Regular, Timing::Jittered, Timing::Late] {
            let workload = Workload { timing, ..Workload::new(7, 400) };
            let mut points = workload.points_of(&[0, 3, 6]);
            let sent = points.by_ref().take(1000).collect_vec();
            assert!(sent.iter().map(|point| (point.device, point.time)).all_unique());
            assert!(sent.iter().all(|point| workload.range().contains(&point.time)));
            let shares = generator::shares([0, 3, 6].into_iter(), 1000).collect_vec();
            assert_eq!(shares, [(0, 334), (3, 333), (6, 333)]);
            for (device, rounds) in shares {
                let own = sent.iter().filter(|point| point.device == device);
                let readings =
                    own.flat_map(|point| point.metrics().map(|(name, v)| (name, (point.time, v))));
                let series: Series = readings.into_group_map().into_iter().collect();
                assert_eq!(series, workload.series(device, rounds));
            }
        }
    }
}
