//! A live fleet with recorded values: each device repeats a station's readings, one in each round.

use std::sync::Arc;

use itertools::Itertools;
use saltline_sdk::{Client, Error, Timestamp};

use super::dataset::{Dataset, Reading};
use super::generator::{Generator, Publishes};
use super::series::Series;
use super::{MEASUREMENT, Workload};
use crate::base::mqtt::{TOPIC, append_publish};

/// So that the devices of one station do not send the same values at the same time.
const READINGS_BETWEEN_DEVICES: usize = 101;
/// Stands for the time in a reading's JSON.
const TIME: char = '@';

#[derive(Clone)]
pub struct Replay {
    data: Arc<Dataset>,
    /// Each station's readings.
    spelled: Arc<Vec<Vec<Spelled>>>,
    pub fleet: Workload,
    /// With `{}` for the device.
    pub topic: &'static str,
    pub spell_time: Option<fn(i64) -> String>,
}

struct Spelled {
    /// Of a line.
    fields: String,
    /// Before the time, and after it.
    json: [String; 2],
}

impl Replay {
    /// On Saltline's own topic, with times in milliseconds.
    pub fn new(data: Dataset, fleet: Workload) -> Self {
        let spell = |reading: &Reading| {
            let json = reading.json.clone().unwrap_or_else(|| {
                let members =
                    data.named(reading).map(|(name, value)| format!(",\"{name}\":{value}"));
                format!("{{\"ts\":{TIME}{}}}", members.format(""))
            });
            let (before, after) = json.split_once(TIME).unwrap_or((&json, ""));
            Spelled { fields: data.fields(reading), json: [before.into(), after.into()] }
        };
        let stations = data.stations.iter();
        let spelled = stations.map(|(_, readings)| readings.iter().map(spell).collect()).collect();
        let spell_time = Some((|time| (time / 1_000_000).to_string()) as fn(i64) -> String);
        Self { spelled: Arc::new(spelled), data: data.into(), fleet, topic: TOPIC, spell_time }
    }

    /// The station of `device`, and its reading in `round`.
    fn place(&self, device: u32, round: u32) -> (usize, usize) {
        let station = device as usize % self.spelled.len();
        let reading = device as usize * READINGS_BETWEEN_DEVICES + round as usize;
        (station, reading % self.spelled[station].len())
    }

    fn reading(&self, device: u32, round: u32) -> &Reading {
        let (station, reading) = self.place(device, round);
        &self.data.stations[station].1[reading]
    }

    fn time(&self, round: u32) -> i64 {
        self.fleet.start + i64::from(round) * self.fleet.interval
    }
}

impl Generator for Replay {
    fn fleet(&self) -> &Workload {
        &self.fleet
    }

    fn metrics(&self) -> &[&str] {
        &self.data.metrics
    }

    fn has_times(&self) -> bool {
        self.spell_time.is_some()
    }

    fn series(&self, device: u32, rounds: u32) -> Series {
        self.data.series((0..rounds).map(|round| (self.time(round), self.reading(device, round))))
    }

    fn value_count(&self, device: u32, rounds: u32) -> u64 {
        (0..rounds).flat_map(|round| &self.reading(device, round).values).flatten().count() as u64
    }

    fn lines(&self, devices: &[u32]) -> impl FnMut(&mut Vec<u8>) -> bool {
        let start =
            |&device: &u32| format!("{MEASUREMENT},device={} ", self.fleet.device_id(device));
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
        let topic = |device| self.topic.replace("{}", &self.fleet.device_id(device));
        let topics = devices.iter().map(|&device| (device, topic(device))).collect_vec();
        let mut turns = (0..self.fleet.rounds).cartesian_product(0..devices.len());
        let (replay, mut time) = (self.clone(), String::new());
        Box::new(move |id, out| {
            let Some((round, turn)) = turns.next() else { return };
            if let (0, Some(spell_time)) = (turn, replay.spell_time) {
                time = spell_time(replay.time(round));
            }
            let (device, topic) = &topics[turn];
            let (station, reading) = replay.place(*device, round);
            let [before, after] = &replay.spelled[station][reading].json;
            append_publish(topic, id, &[before, &time, after], out);
        })
    }

    fn writes(&self) -> impl FnMut(&Client) -> Result<(), Error> {
        let ids = (0..self.fleet.devices).map(|device| self.fleet.device_id(device)).collect_vec();
        let mut turns = (0..self.fleet.rounds).cartesian_product(0..self.fleet.devices);
        // Flat, since the sender shares its cores with the server. NaN is no reading.
        let flatten = |(_, readings): &(_, Vec<Reading>)| {
            let values = readings.iter().flat_map(|reading| &reading.values);
            values.map(|value| value.unwrap_or(f64::NAN)).collect_vec()
        };
        let (stations, names) =
            (self.data.stations.iter().map(flatten).collect_vec(), self.metrics());
        move |client| {
            let Some((round, device)) = turns.next() else { return Ok(()) };
            let (station, reading) = self.place(device, round);
            let values = stations[station][reading * names.len()..].iter().copied();
            let time = Timestamp::from_nanos(self.time(round));
            client.write_point(&ids[device as usize], time, names.iter().zip(values))
        }
    }
}
