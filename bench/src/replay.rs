//! A live fleet with real values: each device repeats a station's readings, one a second.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use saltline_sdk::{Client, Error, Timestamp};

use crate::dataset::{Dataset, Reading};
use crate::publisher::{append_publish, topic};
use crate::script::{Publishes, Script};
use crate::series::Series;
use crate::template::MEASUREMENT;
use crate::workload::Workload;

/// So that the devices of one station do not send the same values at the same time.
const READINGS_BETWEEN_DEVICES: usize = 101;

#[derive(Clone)]
pub struct Replay {
    data: Arc<Dataset>,
    /// Each station's readings.
    spelled: Arc<Vec<Vec<Spelled>>>,
    /// Gives the ids and the times.
    fleet: Workload,
}

/// A reading's values.
struct Spelled {
    fields: String,
    /// Each with a comma before it.
    members: String,
}

impl Replay {
    pub fn new(data: Dataset, fleet: Workload) -> Self {
        let spell = |reading: &Reading| Spelled {
            fields: data.fields(reading),
            members: data
                .named(reading)
                .map(|(name, value)| format!(",\"{name}\":{value}"))
                .collect(),
        };
        let stations = data.stations.iter();
        let spelled = stations.map(|(_, readings)| readings.iter().map(spell).collect()).collect();
        Self { spelled: Arc::new(spelled), data: data.into(), fleet }
    }

    /// The station of `device`, and its reading in `round`.
    fn place(&self, device: u32, round: u32) -> (usize, usize) {
        let station = device as usize % self.spelled.len();
        let reading = device as usize * READINGS_BETWEEN_DEVICES + round as usize;
        (station, reading % self.spelled[station].len())
    }

    fn values(&self, device: u32, round: u32) -> &[Option<f64>] {
        let (station, reading) = self.place(device, round);
        &self.data.stations[station].1[reading].values
    }

    fn time(&self, round: u32) -> i64 {
        self.fleet.start + i64::from(round) * self.fleet.interval
    }
}

impl Script for Replay {
    fn devices(&self) -> u32 {
        self.fleet.devices
    }

    fn rounds(&self) -> u32 {
        self.fleet.rounds
    }

    fn device_id(&self, device: u32) -> String {
        self.fleet.device_id(device)
    }

    fn metrics(&self) -> &[&str] {
        &self.data.metrics
    }

    fn range(&self) -> Range<i64> {
        self.fleet.range()
    }

    fn series(&self, device: u32, rounds: u32) -> Series {
        let column = |at: usize| {
            let reading = |round| Some((self.time(round), self.values(device, round)[at]?));
            (0..rounds).filter_map(reading).collect()
        };
        self.metrics().iter().enumerate().map(|(at, &name)| (name, column(at))).collect()
    }

    fn value_count(&self, device: u32, rounds: u32) -> u64 {
        (0..rounds).flat_map(|round| self.values(device, round)).flatten().count() as u64
    }

    fn lines(&self, devices: &[u32]) -> impl FnMut(&mut Vec<u8>) -> bool {
        let start = |&device: &u32| format!("{MEASUREMENT},device={} ", self.device_id(device));
        let starts = devices.iter().map(start).collect_vec();
        let mut turns = (0..self.fleet.rounds).cartesian_product(0..devices.len());
        let mut end = String::new();
        move |out| {
            let Some((round, turn)) = turns.next() else { return false };
            if turn == 0 {
                end = format!(" {}\n", self.time(round));
            }
            let (station, reading) = self.place(devices[turn], round);
            for part in [&starts[turn], &self.spelled[station][reading].fields, &end] {
                out.extend_from_slice(part.as_bytes());
            }
            true
        }
    }

    fn publishes(&self, devices: &[u32]) -> Publishes {
        let topics =
            devices.iter().map(|&device| (device, topic(&self.device_id(device)))).collect_vec();
        let mut turns = (0..self.fleet.rounds).cartesian_product(0..devices.len());
        let (replay, mut start) = (self.clone(), String::new());
        Box::new(move |id, out| {
            let Some((round, turn)) = turns.next() else { return };
            if turn == 0 {
                start = format!("{{\"ts\":{}", replay.time(round) / 1_000_000);
            }
            let (device, topic) = &topics[turn];
            let (station, reading) = replay.place(*device, round);
            append_publish(
                topic,
                id,
                &[&start, &replay.spelled[station][reading].members, "}"],
                out,
            );
        })
    }

    fn writes(&self) -> impl FnMut(&Client) -> Result<(), Error> {
        let ids = (0..self.devices()).map(|device| self.device_id(device)).collect_vec();
        let mut turns = (0..self.fleet.rounds).cartesian_product(0..self.devices());
        // Flat, since the sender shares its cores with the server. NaN is no reading.
        let flatten = |(_, readings): &(_, Vec<Reading>)| {
            readings
                .iter()
                .flat_map(|reading| &reading.values)
                .map(|value| value.unwrap_or(f64::NAN))
                .collect_vec()
        };
        let (stations, names) =
            (self.data.stations.iter().map(flatten).collect_vec(), self.metrics());
        move |client| {
            let Some((round, device)) = turns.next() else { return Ok(()) };
            let (station, reading) = self.place(device, round);
            let metrics =
                names.iter().zip(stations[station][reading * names.len()..].iter().copied());
            client.write_point(
                &ids[device as usize],
                Timestamp::from_nanos(self.time(round)),
                metrics,
            )
        }
    }
}
