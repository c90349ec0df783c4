//! Twenty metrics that come and go: a point has each of them with a probability of one half.

use std::iter;

use itertools::Itertools;
use saltline_sdk::{Client, Error, Timestamp};
use xxhash_rust::xxh3::xxh3_64;

use super::generator::{Generator, Publishes};
use super::series::Series;
use super::template::value_digits;
use super::{ID_DIGITS, MEASUREMENT, METRICS, Point, Workload};
use crate::base::mqtt::{TOPIC, append_publish};

/// As long as the usual names on average, so that a value takes as many bytes.
const MORE_METRICS: [&str; METRICS.len()] =
    ["wind", "lux", "ohm", "rain", "tds", "load", "tilt", "depth", "gas", "no2"];
/// Added to a device's number, it seeds ten walks that no other device has.
const MORE_WALKS: u32 = 10u32.pow(ID_DIGITS as u32);

pub struct Sparse {
    fleet: Workload,
    metrics: Vec<&'static str>,
}

/// Every walk takes its step in every round, whether or not it is sent.
struct SparsePoint {
    halves: [Point; 2],
    present: u32,
}

impl Sparse {
    pub fn new(fleet: Workload) -> Self {
        Self { fleet, metrics: [METRICS, MORE_METRICS].concat() }
    }

    /// Each with the place of its device in `devices`.
    fn points_of(&self, devices: &[u32]) -> impl Iterator<Item = (usize, SparsePoint)> + use<> {
        let more = devices.iter().map(|device| device + MORE_WALKS).collect_vec();
        let halves = self.fleet.points_of(devices).zip(self.fleet.points_of(&more));
        let turns = (0..self.fleet.rounds).cartesian_product(0..devices.len());
        turns.zip(halves).map(|((round, turn), (first, second))| {
            (turn, SparsePoint { halves: [first, second], present: present(first.device, round) })
        })
    }

    fn keys(&self, spell: impl Fn(&str) -> String) -> Vec<String> {
        self.metrics.iter().map(|name| spell(name)).collect()
    }
}

/// A bit for each metric. One point in a million would have none, and gets the first.
fn present(device: u32, round: u32) -> u32 {
    let seed = u64::from(device) << 32 | u64::from(round);
    (xxh3_64(&seed.to_le_bytes()) as u32 % (1 << (2 * METRICS.len()))).max(1)
}

impl SparsePoint {
    fn time(&self) -> i64 {
        self.halves[0].time
    }

    /// The place of each metric that is present, and its hundredths.
    fn readings(&self) -> impl Iterator<Item = (usize, u16)> {
        let rests = iter::successors(Some(self.present), |&bits| {
            Some(bits & (bits - 1)).filter(|&rest| rest != 0)
        });
        rests.map(|bits| {
            let at = bits.trailing_zeros() as usize;
            (at, self.halves[at / METRICS.len()].hundredths[at % METRICS.len()])
        })
    }

    fn values(&self) -> impl Iterator<Item = (usize, f64)> {
        self.readings().map(|(at, hundredths)| (at, f64::from(hundredths) / 100.0))
    }

    /// With commas between them.
    fn append_readings(&self, keys: &[String], out: &mut Vec<u8>) {
        for (at, hundredths) in self.readings() {
            out.extend_from_slice(keys[at].as_bytes());
            out.extend_from_slice(&value_digits(hundredths));
            out.push(b',');
        }
        out.pop();
    }
}

impl Generator for Sparse {
    fn fleet(&self) -> &Workload {
        &self.fleet
    }

    fn metrics(&self) -> &[&str] {
        &self.metrics
    }

    fn series(&self, device: u32, rounds: u32) -> Series {
        let mut columns = vec![Vec::new(); self.metrics.len()];
        for (_, point) in self.points_of(&[device]).take(rounds as usize) {
            point.values().for_each(|(at, value)| columns[at].push((point.time(), value)));
        }
        self.metrics.iter().copied().zip(columns).collect()
    }

    fn value_count(&self, device: u32, rounds: u32) -> u64 {
        (0..rounds).map(|round| u64::from(present(device, round).count_ones())).sum()
    }

    fn lines(&self, devices: &[u32]) -> impl FnMut(&mut Vec<u8>) -> bool {
        let start =
            |&device: &u32| format!("{MEASUREMENT},device={} ", self.fleet.device_id(device));
        let (starts, keys) =
            (devices.iter().map(start).collect_vec(), self.keys(|name| format!("{name}=")));
        let (mut points, mut end) = (self.points_of(devices), String::new());
        move |out| {
            let Some((turn, point)) = points.next() else { return false };
            if turn == 0 {
                end = format!(" {}\n", point.time());
            }
            out.extend_from_slice(starts[turn].as_bytes());
            point.append_readings(&keys, out);
            out.extend_from_slice(end.as_bytes());
            true
        }
    }

    fn publishes(&self, devices: &[u32]) -> Publishes {
        let topic = |&device: &u32| TOPIC.replace("{}", &self.fleet.device_id(device));
        let (topics, keys) =
            (devices.iter().map(topic).collect_vec(), self.keys(|name| format!("\"{name}\":")));
        let (mut points, mut start, mut members) =
            (self.points_of(devices), String::new(), Vec::new());
        Box::new(move |id, out| {
            let Some((turn, point)) = points.next() else { return };
            if turn == 0 {
                start = format!("{{\"ts\":{},", point.time() / 1_000_000);
            }
            members.clear();
            point.append_readings(&keys, &mut members);
            let members = str::from_utf8(&members).expect("names and digits are ASCII");
            append_publish(&topics[turn], id, &[&start, members, "}"], out);
        })
    }

    fn writes(&self) -> impl FnMut(&Client) -> Result<(), Error> {
        let devices = Vec::from_iter(0..self.fleet.devices);
        let ids = devices.iter().map(|&device| self.fleet.device_id(device)).collect_vec();
        let mut points = self.points_of(&devices);
        move |client| {
            let Some((turn, point)) = points.next() else { return Ok(()) };
            let values = point.values().map(|(at, value)| (self.metrics[at], value));
            client.write_point(&ids[turn], Timestamp::from_nanos(point.time()), values)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_the_metrics_are_present_and_hardly_any_choice_repeats() {
        let sparse = Sparse::new(Workload::new(1, 2000));
        let series = sparse.series(0, 2000);
        assert_eq!(series.values(), sparse.value_count(0, 2000));
        assert_eq!(series.columns().count(), 20);
        assert!(series.columns().all(|(_, column)| (900..1100).contains(&column.len())));
        assert!((0..2000).map(|round| present(0, round)).unique().count() > 1990);
    }
}
