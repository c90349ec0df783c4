//! The numeric columns of three public data sets, as line protocol.

use std::fmt::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use csv::StringRecord;
use itertools::Itertools;
use jiff::Timestamp;

use crate::load::lines::LINES_PER_REQUEST;
use crate::series::{Sent, Series};
use crate::template::MEASUREMENT;
use crate::workload::{SECOND, Workload};

/// Where a data set keeps what.
pub struct Source {
    pub name: &'static str,
    file: &'static str,
    /// Each metric's name and column.
    metrics: &'static [(&'static str, usize)],
    /// A row's station, and its time in RFC 3339.
    identify: fn(&StringRecord) -> Option<(&str, String)>,
}

pub const OCCUPANCY: Source = Source {
    name: "occupancy",
    file: "occupancy/datatraining.txt",
    metrics: &[("temp", 2), ("hum", 3), ("light", 4), ("co2", 5), ("ratio", 6), ("occupied", 7)],
    identify: |row| Some(("office", format!("{}Z", row.get(1)?))),
};

pub const BEIJING: Source = Source {
    name: "Beijing",
    file: "beijing-pm25/PRSA_data_2010.1.1-2014.12.31.csv",
    metrics: &[
        ("pm25", 5),
        ("dewp", 6),
        ("temp", 7),
        ("pres", 8),
        ("wind", 10),
        ("snow", 11),
        ("rain", 12),
    ],
    identify: |row| {
        let (year, month, day, hour) = row.iter().skip(1).next_tuple()?;
        Some(("beijing", format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:00:00Z")))
    },
};

pub const NYC: Source = Source {
    name: "NYC",
    file: "nyc-airport-weather/weather.csv",
    metrics: &[
        ("temp", 5),
        ("dewp", 6),
        ("humid", 7),
        ("wind_dir", 8),
        ("wind_speed", 9),
        ("wind_gust", 10),
        ("precip", 11),
        ("pressure", 12),
        ("visib", 13),
    ],
    identify: |row| Some((row.get(0)?, row.get(14)?.into())),
};

struct Reading {
    time: i64,
    values: Vec<Option<f64>>,
}

pub struct Dataset {
    pub metrics: Vec<&'static str>,
    stations: Vec<(String, Vec<Reading>)>,
    /// How many devices send each station's readings.
    copies: u32,
}

impl Dataset {
    /// Reads at most `rows_max` rows.
    pub fn read(folder: &Path, source: &Source, rows_max: usize) -> Result<Self> {
        let path = folder.join(source.file);
        let parse = |row: csv::Result<StringRecord>| {
            let row = row?;
            let (station, time) = (source.identify)(&row).context("a row is too short")?;
            let time = time.parse::<Timestamp>()?.as_nanosecond().try_into()?;
            let values = source.metrics.iter().map(|&(_, column)| {
                let cell = row.get(column).context("a row is too short")?;
                anyhow::Ok(if cell == "NA" { None } else { Some(cell.parse()?) })
            });
            anyhow::Ok((station.to_owned(), Reading { time, values: values.try_collect()? }))
        };
        let rows = || -> Result<Vec<_>> {
            let reader = csv::ReaderBuilder::new().flexible(true).from_path(&path)?;
            reader.into_records().take(rows_max).map(parse).collect()
        };
        let rows = rows().with_context(|| format!("cannot read {}", path.display()))?;
        let stations =
            rows.into_iter().into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
        let metrics = source.metrics.iter().map(|&(name, _)| name).collect();
        Ok(Self { metrics, stations: stations.collect(), copies: 1 })
    }

    /// A live fleet with real values: `copies` devices for each station, one reading a second.
    pub fn into_fleet(mut self, copies: u32) -> Self {
        let start = Workload::new(1, self.rounds() as u32).start;
        for (_, readings) in &mut self.stations {
            for (reading, round) in readings.iter_mut().zip(0..) {
                reading.time = start + round * SECOND;
            }
        }
        Self { copies, ..self }
    }

    pub fn points(&self) -> u64 {
        self.readings().count() as u64 * u64::from(self.copies)
    }

    /// Requests in which the devices take turns.
    pub fn bodies(&self) -> Vec<String> {
        let (mut bodies, mut lines) = (Vec::<String>::new(), 0);
        for round in 0..self.rounds() {
            for (station, readings) in &self.stations {
                let Some(Reading { time, values }) = readings.get(round) else { continue };
                let fields = self.metrics.iter().zip(values);
                let fields = fields
                    .filter_map(|(name, &value)| Some(format!("{name}={}", value?)))
                    .join(",");
                for copy in 0..self.copies {
                    bodies.resize_with(lines / LINES_PER_REQUEST + 1, String::new);
                    let body = &mut bodies[lines / LINES_PER_REQUEST];
                    let _ = writeln!(body, "{MEASUREMENT},device={station}-{copy} {fields} {time}");
                    lines += 1;
                }
            }
        }
        bodies
    }

    fn rounds(&self) -> usize {
        self.stations.iter().map(|(_, readings)| readings.len()).max().unwrap_or(0)
    }

    fn readings(&self) -> impl Iterator<Item = &Reading> {
        self.stations.iter().flat_map(|(_, readings)| readings)
    }
}

impl Sent for Dataset {
    fn devices(&self) -> u32 {
        self.stations.len() as u32 * self.copies
    }

    fn device_id(&self, device: u32) -> String {
        format!("{}-{}", self.stations[(device / self.copies) as usize].0, device % self.copies)
    }

    fn series(&self, device: u32) -> Series {
        let (_, readings) = &self.stations[(device / self.copies) as usize];
        let column = |at: usize| {
            readings
                .iter()
                .filter_map(|reading| Some((reading.time, reading.values[at]?)))
                .collect()
        };
        self.metrics.iter().enumerate().map(|(at, &name)| (name, column(at))).collect()
    }

    fn range(&self) -> Range<i64> {
        let times = self.readings().map(|reading| reading.time).minmax().into_option();
        times.map_or(0..0, |(first, last)| first..last + SECOND)
    }

    fn values(&self) -> u64 {
        let values = self.readings().flat_map(|reading| &reading.values).flatten();
        values.count() as u64 * u64::from(self.copies)
    }
}
