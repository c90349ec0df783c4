//! Replays a year of airport weather, shifted to end now, and checks all that comes back.
//!
//! Usage: `weather-replay WEATHER_CSV [MQTT_URL [HTTP_URL]]`
//!
//! The file is the `weather` table of nycflights13 (Hadley Wickham, CC0). Each run writes devices of
//! its own, such as `EWR@1700000000000`, since its times differ from those of the run before.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use saltline_sdk::{Client, Point, Reader, Timestamp, Value};

struct Row {
    airport: String,
    time: DateTime<Utc>,
    metrics: BTreeMap<String, Value>,
}

/// What came back.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub points: usize,
    pub values: usize,
    pub last_hour: usize,
}

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let path =
        arguments.next().context("usage: weather-replay WEATHER_CSV [MQTT_URL [HTTP_URL]]")?;
    let mqtt_url = arguments.next().unwrap_or("mqtt://localhost:1883".into());
    let reader = Reader::new(arguments.next().unwrap_or("http://localhost:8183".into()))?;
    let Counts { points, values, last_hour } =
        replay(&path, &Client::open(mqtt_url, "spool")?, &reader)?;
    println!(
        "{points} points with {values} values came back equal, {last_hour} of them in the last hour"
    );
    Ok(())
}

/// Writes the file's rows, and fails unless queries return exactly those.
pub fn replay(path: &str, client: &Client, reader: &Reader) -> Result<Counts> {
    let rows = read_rows(path).with_context(|| format!("cannot read {path}"))?;
    let now = Utc::now();
    let shift = now - rows.iter().map(|row| row.time).max().context("the file has no rows")?;

    let mut sent: BTreeMap<String, Vec<Point>> = BTreeMap::new();
    for Row { airport, time, metrics } in rows {
        let device = format!("{airport}@{}", now.timestamp_millis());
        client.write_point(&device, time + shift, &metrics)?;
        sent.entry(device).or_default().push(Point { time: (time + shift).into(), metrics });
    }
    client.flush_blocking(Duration::from_secs(60))?;

    let mut counts = Counts::default();
    for (device, mut expected) in sent {
        expected.sort_by_key(|point| std::cmp::Reverse(point.time));
        let all = reader.range_blocking(&device, Timestamp::EPOCH..Timestamp::MAX)?;
        compare(&all, &expected).with_context(|| format!("all points of {device}"))?;
        counts.points += all.len();
        counts.values += all.iter().map(|point| point.metrics.len()).sum::<usize>();

        // The row that was exactly an hour old at `now` has left the last hour since.
        expected.retain(|point| point.time > (now - TimeDelta::hours(1)).into());
        let last_hour = reader.last_hour_blocking(&device)?;
        compare(&last_hour, &expected).with_context(|| format!("the last hour of {device}"))?;
        counts.last_hour += last_hour.len();
        println!("{device}: {} points, {} in the last hour", all.len(), last_hour.len());
    }
    Ok(counts)
}

fn read_rows(path: &str) -> Result<Vec<Row>> {
    let mut file = csv::Reader::from_path(path)?;
    let names = file.headers()?.clone();
    let mut rows = Vec::new();
    for record in file.records() {
        let (mut airport, mut time, mut metrics) = (None, None, BTreeMap::new());
        for (name, cell) in names.iter().zip(&record?) {
            let place = || format!("{name} in row {} is {cell:?}", rows.len() + 1);
            match (name, cell) {
                ("origin", _) => airport = Some(cell.to_owned()),
                ("time_hour", _) => time = Some(cell.parse().with_context(place)?),
                (_, "NA" | "") => {}
                _ => drop(
                    metrics
                        .insert(name.to_owned(), Value::Float(cell.parse().with_context(place)?)),
                ),
            }
        }
        let (airport, time) =
            airport.zip(time).context("it needs the columns origin and time_hour")?;
        rows.push(Row { airport, time, metrics });
    }
    Ok(rows)
}

fn compare(found: &[Point], expected: &[Point]) -> Result<()> {
    ensure!(found.len() == expected.len(), "found {} points, not {}", found.len(), expected.len());
    match found.iter().zip(expected).find(|(found, expected)| found != expected) {
        Some((found, expected)) => bail!("found {found:?}, not {expected:?}"),
        None => Ok(()),
    }
}
