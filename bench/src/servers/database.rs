//! What the bench asks of every time-series store.

use std::fs;
use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::About;
use super::gateway::{Gateway, SALTLINE};
use super::influx::{INFLUX, Influx};
use super::questdb::{QUESTDB, QUESTDB_INDEXED, QUESTDB_SYNC, QuestDb};
use super::victoria::{VICTORIA, Victoria};
use crate::http;
use crate::lab::Lab;
use crate::load::{Latency, Outcome};
use crate::process::Process;
use crate::report::figure;
use crate::script::Script;
use crate::series::{Sent, Series, Verdict};
use crate::workload::{SECOND, Workload};

/// How many of a peer's devices are compared value by value.
const PEER_SAMPLE: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Saltline,
    Victoria,
    QuestDb,
    QuestDbSync,
    QuestDbIndexed,
    Influx,
}

/// What a peer is told before the load, so that it can lay out its tables well.
pub struct Schema<'a> {
    pub metrics: &'a [&'a str],
    pub range: Range<i64>,
}

pub struct Closed {
    /// On disk after a clean stop.
    pub bytes: u64,
    /// The part of `bytes` that is an index, where the server keeps that apart.
    pub index_bytes: Option<u64>,
    /// How what it stored compares with what it acknowledged.
    pub check: String,
}

pub trait Database: Sync {
    fn process(&self) -> &Process;

    /// Takes line protocol with nanosecond times.
    fn write_url(&self) -> String;

    /// Waits until queries see all that was acknowledged.
    fn settle(&self) -> Result<()> {
        Ok(())
    }

    /// Ends a sustained run, and describes what the server did after its last acknowledgement.
    fn finish(&self, outcome: Outcome) -> Result<(Outcome, String)> {
        let started = Instant::now();
        self.settle()?;
        Ok((outcome, format!("visible {:.1} s later", started.elapsed().as_secs_f64())))
    }

    /// Asks for all metrics of one device.
    fn series_url(&self, device: &str, range: &Range<i64>) -> String;

    fn parse_series(&self, body: &[u8]) -> Result<Series>;

    /// Asks for the one-minute means of all metrics of `devices`.
    fn means_url(&self, devices: &[String], range: &Range<i64>) -> Result<String>;

    /// In any order.
    fn parse_means(&self, answer: &Value) -> Vec<f64>;

    /// Checks what is stored, stops cleanly and weighs the files.
    fn close(&mut self, sent: &dyn Sent) -> Result<Closed>;
}

impl Kind {
    pub const LOADED: [Self; 5] =
        [Self::Saltline, Self::Victoria, Self::QuestDb, Self::QuestDbSync, Self::Influx];

    /// QuestDB's index speeds some queries and slows others, and only costs a load.
    pub const QUERIED: [Self; 5] =
        [Self::Saltline, Self::Victoria, Self::QuestDb, Self::QuestDbIndexed, Self::Influx];

    /// QuestDB stores the same in both commit modes.
    pub const WEIGHED: [Self; 4] = [Self::Saltline, Self::Victoria, Self::QuestDb, Self::Influx];

    /// InfluxDB is slow and the best peer in no row, so by default it runs once.
    pub fn takes_part(self, lab: &Lab, run: u32) -> bool {
        self != Self::Influx || run < lab.runs(1)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Saltline => SALTLINE,
            Self::Victoria => VICTORIA,
            Self::QuestDb => QUESTDB,
            Self::QuestDbSync => QUESTDB_SYNC,
            Self::QuestDbIndexed => QUESTDB_INDEXED,
            Self::Influx => INFLUX,
        }
    }

    pub fn about(self, lab: &Lab) -> Result<About> {
        let (file, promise) = match self {
            Self::Saltline => return Gateway::about(lab),
            Self::Victoria => (
                "victoria-metrics",
                "In memory. A killed process loses it, and queries see it later.",
            ),
            Self::QuestDb | Self::QuestDbIndexed => (
                "questdb.jar",
                "In the page cache: it survives a killed process but not a power cut. Queries see it later.",
            ),
            Self::QuestDbSync => ("questdb.jar", "Synced to its log. Queries see it later."),
            Self::Influx => ("influxd", "Synced to its log, and the next query returns it."),
        };
        let version = fs::read_to_string(lab.peer_file(&format!("{file}.version"))?)?;
        Ok(About::new(self.name(), &version, promise))
    }

    pub fn start(self, lab: &Lab, schema: &Schema) -> Result<Box<dyn Database>> {
        Ok(match self {
            Self::Saltline => Box::new(Gateway::start(lab)?),
            Self::Victoria => Box::new(Victoria::start(lab)?),
            Self::QuestDb | Self::QuestDbSync | Self::QuestDbIndexed => {
                Box::new(QuestDb::start(lab, schema, self)?)
            }
            Self::Influx => Box::new(Influx::start(lab, schema)?),
        })
    }
}

impl<'a> Schema<'a> {
    pub fn of(script: &'a impl Script) -> Self {
        Self { metrics: script.metrics(), range: script.range() }
    }

    /// Whether hourly or weekly partitions would be too many.
    pub(super) fn is_long(&self) -> bool {
        self.range.end - self.range.start > 2 * 86_400 * SECOND
    }
}

/// Times `queries` reads of one device's part of `workload`, up to the last byte of each answer.
pub fn time_series_queries(
    database: &dyn Database,
    workload: &Workload,
    queries: u32,
) -> Result<Latency> {
    let mut latency = Latency::default();
    for query in 0..queries {
        // A prime stride, so that no query finds its neighbour's blocks in a cache.
        let device = workload.device_id(query * 7919 % workload.devices);
        let url = database.series_url(&device, &workload.range());
        let body = latency.time(|| http::get(&url))?;
        let (found, sent) = (
            database.parse_series(&body)?.values(),
            workload.values() / u64::from(workload.devices),
        );
        ensure!(found == sent, "the query returned {found} of the {sent} values of {device}");
    }
    Ok(latency)
}

/// Tells a peer's own count of its values, and compares some devices at its resolution of time.
pub(super) fn check_peer(
    peer: &dyn Database,
    sent: &dyn Sent,
    counted: u64,
    time_step: i64,
) -> Result<String> {
    let mut verdict = Verdict::default();
    for device in (0..sent.devices()).step_by(sent.devices().div_ceil(PEER_SAMPLE).max(1) as usize)
    {
        let body = http::get(&peer.series_url(&sent.device_id(device), &sent.range()))?;
        verdict =
            verdict + sent.series(device).truncated(time_step).check(&peer.parse_series(&body)?);
    }
    let count = if counted == sent.values() {
        "holds all".into()
    } else {
        format!("holds {} of {}", figure::count(counted), figure::count(sent.values()))
    };
    Ok(format!("{count}; {verdict}{}", if time_step > 1 { "; times in ms" } else { "" }))
}

/// The items of a JSON array, and none for anything else.
pub(super) fn items(array: &Value) -> impl Iterator<Item = &Value> + Clone {
    array.as_array().into_iter().flatten()
}

/// Reads a SQL-like answer whose first column is the time.
pub(super) fn series_of_rows<'a>(names: impl Iterator<Item = &'a Value>, rows: &Value) -> Series {
    let column = |at: usize| {
        items(rows).filter_map(|row| Some((row[0].as_i64()?, row[at].as_f64()?))).collect()
    };
    names.enumerate().skip(1).filter_map(|(at, name)| Some((name.as_str()?, column(at)))).collect()
}
