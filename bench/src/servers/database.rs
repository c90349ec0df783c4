//! What the bench asks of every time-series store.

use std::ops::Range;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::base::figure;
use crate::base::http::{self, items};
use crate::base::process::Process;
use crate::load::{Latency, Outcome, Schedule, lines};
use crate::workload::dashboard::Panel;
use crate::workload::generator::Generator;
use crate::workload::series::{Diff, Expected, Series};
use crate::workload::{SECOND, Workload};

/// How many of a peer's devices are compared value by value.
const PEER_SAMPLE: usize = 5;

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

    /// Asks for what a dashboard's panel shows of `workload`.
    fn panel_url(&self, panel: &Panel, workload: &Workload) -> String;

    /// In any order.
    fn parse_panel(&self, answer: &Value) -> Vec<f64> {
        self.parse_means(answer)
    }

    /// Checks what is stored, stops cleanly and measures the files.
    fn close(&mut self, sent: &Expected) -> Result<Closed>;
}

impl<'a> Schema<'a> {
    pub fn of(generator: &'a impl Generator) -> Self {
        Self { metrics: generator.metrics(), range: generator.fleet().range() }
    }

    /// Whether hourly or weekly partitions would be too many.
    pub(super) fn is_long(&self) -> bool {
        self.range.end - self.range.start > 2 * 86_400 * SECOND
    }
}

/// Sends all of `workload` as line protocol, flat out.
pub fn fill(database: &dyn Database, workload: &Workload) -> Result<Outcome> {
    lines::send(&database.write_url(), workload, Schedule::default())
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
        let found = database.parse_series(&body)?.values();
        let sent = workload.values() / u64::from(workload.devices);
        ensure!(found == sent, "the query returned {found} of the {sent} values of {device}");
    }
    Ok(latency)
}

/// Tells a peer's own count of its values, and compares some devices at its resolution of time.
pub(super) fn check_peer(
    peer: &dyn Database,
    sent: &Expected,
    counted: u64,
    time_step: i64,
) -> Result<String> {
    let mut diff = Diff::default();
    let step = sent.ids.len().div_ceil(PEER_SAMPLE).max(1);
    for (device, id) in sent.ids.iter().enumerate().step_by(step) {
        let stored = peer.parse_series(&http::get(&peer.series_url(id, &sent.range))?)?;
        diff = diff + (sent.series)(device).truncated(time_step).check(&stored);
    }
    let count = if counted == sent.values {
        "holds all".into()
    } else {
        format!("holds {} of {}", figure::count(counted), figure::count(sent.values))
    };
    Ok(format!("{count}; {diff}{}", if time_step > 1 { "; times in ms" } else { "" }))
}

/// The values in an answer to InfluxQL.
pub(super) fn influxql_values(answer: &Value) -> Vec<f64> {
    let rows = items(&answer["results"][0]["series"]).flat_map(|series| items(&series["values"]));
    rows.flat_map(|row| items(row).skip(1)).filter_map(Value::as_f64).collect()
}

/// Reads a SQL-like answer whose first column is the time.
pub(super) fn series_of_rows<'a>(names: impl Iterator<Item = &'a Value>, rows: &Value) -> Series {
    let column = |at: usize| {
        items(rows).filter_map(|row| Some((row[0].as_i64()?, row[at].as_f64()?))).collect()
    };
    names.enumerate().skip(1).filter_map(|(at, name)| Some((name.as_str()?, column(at)))).collect()
}
