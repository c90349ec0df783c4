//! The numeric columns of three public data sets, as line protocol.

use std::path::Path;

use anyhow::{Context, Result};
use csv::StringRecord;
use itertools::Itertools;
use jiff::Timestamp;

use super::series::{Expected, Series};
use super::{MEASUREMENT, SECOND};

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

pub struct Reading {
    pub time: i64,
    pub values: Vec<Option<f64>>,
    /// Its message, with `@` for the time, unless that is a plain JSON point.
    pub json: Option<String>,
}

pub struct Dataset {
    pub metrics: Vec<&'static str>,
    pub stations: Vec<(String, Vec<Reading>)>,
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
            let reading = Reading { time, values: values.try_collect()?, json: None };
            anyhow::Ok((station.to_owned(), reading))
        };
        let rows = || -> Result<Vec<_>> {
            let reader = csv::ReaderBuilder::new().flexible(true).from_path(&path)?;
            reader.into_records().take(rows_max).map(parse).collect()
        };
        let rows = rows().with_context(|| format!("cannot read {}", path.display()))?;
        let stations =
            rows.into_iter().into_group_map().into_iter().sorted_by(|a, b| a.0.cmp(&b.0));
        let metrics = source.metrics.iter().map(|&(name, _)| name).collect();
        Ok(Self { metrics, stations: stations.collect() })
    }

    /// The values that a reading has, after their metrics.
    pub fn named(&self, reading: &Reading) -> impl Iterator<Item = (&'static str, f64)> {
        self.metrics.iter().zip(&reading.values).filter_map(|(&name, &value)| Some((name, value?)))
    }

    /// A reading's values, as the fields of a line.
    pub fn fields(&self, reading: &Reading) -> String {
        self.named(reading).map(|(name, value)| format!("{name}={value}")).join(",")
    }

    /// All readings as requests of line protocol, oldest first.
    pub fn bodies(&self, lines_each: usize) -> Vec<String> {
        let stations = self.stations.iter();
        let readings = stations
            .flat_map(|(station, readings)| readings.iter().map(move |reading| (station, reading)))
            .sorted_by_key(|(_, reading)| reading.time);
        let lines = readings.map(|(station, reading)| {
            format!("{MEASUREMENT},device={station} {} {}\n", self.fields(reading), reading.time)
        });
        lines.chunks(lines_each).into_iter().map(String::from_iter).collect()
    }

    pub fn expected(&self) -> Expected<'_> {
        let readings = || self.stations.iter().flat_map(|(_, readings)| readings);
        let times = readings().map(|reading| reading.time).minmax().into_option();
        Expected {
            ids: self.stations.iter().map(|(station, _)| station.clone()).collect(),
            range: times.map_or(0..0, |(first, last)| first..last + SECOND),
            has_times: true,
            values: readings().flat_map(|reading| &reading.values).flatten().count() as u64,
            series: Box::new(|station| {
                self.series(self.stations[station].1.iter().map(|reading| (reading.time, reading)))
            }),
        }
    }

    /// The values of these readings, at these times.
    pub fn series<'a>(&self, readings: impl Iterator<Item = (i64, &'a Reading)> + Clone) -> Series {
        let column = |at: usize| {
            readings
                .clone()
                .filter_map(|(time, reading)| Some((time, reading.values[at]?)))
                .collect()
        };
        self.metrics.iter().enumerate().map(|(at, &name)| (name, column(at))).collect()
    }
}
