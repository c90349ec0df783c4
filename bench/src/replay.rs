//! A live fleet with real values: each device repeats a station's readings, one a second.

use std::ops::Range;

use itertools::Itertools;

use crate::dataset::{Dataset, Reading};
use crate::script::Script;
use crate::series::Series;
use crate::template::MEASUREMENT;
use crate::workload::Workload;

/// So that the devices of one station do not send the same values at the same time.
const READINGS_BETWEEN_DEVICES: usize = 101;

pub struct Replay {
    data: Dataset,
    /// The fields of each station's readings, as line protocol.
    fields: Vec<Vec<String>>,
    /// Gives the ids and the times.
    fleet: Workload,
}

impl Replay {
    pub fn new(data: Dataset, fleet: Workload) -> Self {
        let spell = |readings: &[Reading]| readings.iter().map(|one| data.fields(one)).collect();
        let fields = data.stations.iter().map(|(_, readings)| spell(readings)).collect();
        Self { data, fields, fleet }
    }

    /// The station of `device`, and its reading in `round`.
    fn place(&self, device: u32, round: u32) -> (usize, usize) {
        let station = device as usize % self.fields.len();
        let reading = device as usize * READINGS_BETWEEN_DEVICES + round as usize;
        (station, reading % self.fields[station].len())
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
            for part in [&starts[turn], &self.fields[station][reading], &end] {
                out.extend_from_slice(part.as_bytes());
            }
            true
        }
    }
}
