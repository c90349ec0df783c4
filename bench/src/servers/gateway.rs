//! Saltline's gateway: starting one, and reading back what it acknowledged.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::net::SocketAddr;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;
use std::thread;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::About;
use super::database::{Closed, Database, items};
use crate::http;
use crate::lab::{Lab, remove_variables};
use crate::load::Outcome;
use crate::process::{Process, disk_bytes, free_addresses};
use crate::report::Row;
use crate::series::{Sent, Series, Verdict};
use crate::template::MEASUREMENT;
use crate::workload::Workload;

pub const SALTLINE: &str = "Saltline";
/// Beyond either of these, an even sample of the devices is read back.
const DEVICES_READ_MAX: usize = 20_000;
const VALUES_READ_MAX: usize = 40_000_000;

/// Where a gateway listens, whoever started it.
#[derive(Clone, Copy, Debug)]
pub struct Endpoint {
    pub mqtt: SocketAddr,
    pub http: SocketAddr,
}

/// A gateway process with a data folder of its own. Both go when it is dropped.
pub struct Gateway {
    pub process: Process,
    pub endpoint: Endpoint,
    command: Command,
    folder: TempDir,
}

impl Gateway {
    pub fn about(lab: &Lab) -> Result<About> {
        let program = lab.gateway_program()?;
        let output = Command::new(program).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        let version = String::from_utf8_lossy(&output.stdout);
        let version = version.split_whitespace().last().unwrap_or_default();
        Ok(About::new(SALTLINE, version, "Synced to disk, and the next query returns it."))
    }

    /// With default settings.
    pub fn start(lab: &Lab) -> Result<Self> {
        Self::start_with(lab, |_| {})
    }

    /// `adjust` adds flags or environment variables to `saltline serve`.
    pub fn start_with(lab: &Lab, adjust: impl FnOnce(&mut Command)) -> Result<Self> {
        let (folder, [mqtt, http]) = (lab.scratch()?, free_addresses()?);
        let mut command = Command::new(lab.gateway_program()?);
        command.arg("serve").arg("--data").arg(folder.path().join("data"));
        command.args(["--mqtt", &mqtt.to_string(), "--http", &http.to_string()]);
        remove_variables(&mut command, "SALTLINE_");
        adjust(&mut command);
        let endpoint = Endpoint { mqtt, http };
        let process = launch(&mut command, &folder, endpoint)?;
        Ok(Self { process, endpoint, command, folder })
    }

    /// Kills the process if it still runs, and starts another on the same folder and addresses.
    pub fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = launch(&mut self.command, &self.folder, self.endpoint)?;
        Ok(())
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Runs `send`, reads back what was acknowledged, and records the rate.
    pub fn record_rate(
        &self,
        workload: &Workload,
        send: impl FnOnce() -> Result<Outcome>,
        contender: &str,
        row: &mut Row,
    ) -> Result<()> {
        let (outcome, usage) = self.process.measure(send)?;
        let upkeep = self.upkeep()?;
        let verdict = self.endpoint.verify(workload, &outcome)?.exact()?;
        row.record(contender, outcome.rate()).usage(usage).note(format!("{verdict}{upkeep}"));
        Ok(())
    }

    /// Stops cleanly, and tells the size of the whole data folder.
    pub fn stop(&mut self) -> Result<u64> {
        self.process.stop()?;
        disk_bytes(&self.data_folder())
    }
}

fn launch(command: &mut Command, folder: &TempDir, endpoint: Endpoint) -> Result<Process> {
    let mut process = Process::spawn(command, folder.path().join("log"))?;
    let ready = http::url(endpoint.http, "/readyz", &[]);
    process.wait_until(|| http::get(&ready).is_ok()).context("the gateway did not start")?;
    Ok(process)
}

impl Endpoint {
    pub fn write_url(&self) -> String {
        http::url(self.http, "/write", &[("precision", "ns")])
    }

    /// A device's points in `range` as `format=columns`. The id must need no escaping.
    pub fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let query = [("from", &*from), ("to", &to), ("format", "columns"), ("epoch", "ns")];
        http::url(self.http, &format!("/api/v1/devices/{device}/points"), &query)
    }

    /// Reads back every device's acknowledged points, and compares them with the workload.
    pub fn verify(&self, workload: &Workload, outcome: &Outcome) -> Result<Verdict> {
        self.read_back(&outcome.of(workload))
    }

    pub fn read_back(&self, sent: &dyn Sent) -> Result<Verdict> {
        let check = |device: u32| {
            let url = self.series_url(&sent.device_id(device), &sent.range());
            let stored = http::get_if_found(&url)?.map(|body| parse_columns(&body)).transpose()?;
            anyhow::Ok(sent.series(device).check(&stored.unwrap_or_default()))
        };
        let (devices, values) = (sent.devices() as usize, sent.values());
        // An odd step samples the devices of all four line-protocol connections.
        let step =
            devices.div_ceil(DEVICES_READ_MAX).max((values as usize).div_ceil(VALUES_READ_MAX)) | 1;
        let is_counted = step > 1 && devices <= DEVICES_READ_MAX;
        let counted = is_counted.then(|| self.count(sent)).transpose()?;
        let found = counted.unwrap_or(values);
        ensure!(found == values, "read-back failed: it holds {found} of {values} values");
        let check_half = |half: usize| {
            let mut devices = (0..sent.devices()).step_by(step).skip(half).step_by(2);
            devices.try_fold(Verdict::default(), |sum, device| anyhow::Ok(sum + check(device)?))
        };
        thread::scope(|scope| {
            let other = scope.spawn(|| check_half(1));
            let verdict = check_half(0)? + other.join().expect("read-back does not panic")?;
            Ok(Verdict { counted, ..verdict })
        })
    }

    /// How many values the devices of `sent` have in its range.
    fn count(&self, sent: &dyn Sent) -> Result<u64> {
        let (first, range) = (sent.device_id(0), sent.range());
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let fleet = first.trim_end_matches(|letter: char| letter.is_ascii_digit());
        let query =
            [("prefix", fleet), ("from", &from), ("to", &to), ("fn", "count"), ("group_by", "")];
        let answer = http::get(&http::url(self.http, "/api/v1/aggregate", &query))?;
        let answer: Value = serde_json::from_slice(&answer)?;
        let buckets = items(&answer["series"]).flat_map(|series| items(&series["buckets"]));
        Ok(buckets.filter_map(|bucket| bucket["count"].as_u64()).sum())
    }
}

impl Database for Gateway {
    fn process(&self) -> &Process {
        &self.process
    }

    fn write_url(&self) -> String {
        self.endpoint.write_url()
    }

    fn upkeep(&self) -> Result<String> {
        let last_log = |name: OsString| {
            name.to_str()?.strip_suffix(".seg")?.split_once('-')?.1.parse::<u64>().ok()
        };
        let files = fs::read_dir(self.data_folder().join("segments"))?;
        let segments: Vec<_> =
            files.filter_map_ok(|file| last_log(file.file_name())).try_collect()?;
        let describe = |last| format!("; {last} checkpoints, in {} segments", segments.len());
        Ok(segments.iter().max().map(describe).unwrap_or_default())
    }

    fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        self.endpoint.series_url(device, range)
    }

    fn parse_series(&self, body: &[u8]) -> Result<Series> {
        parse_columns(body)
    }

    fn means_url(&self, devices: &[String], range: &Range<i64>) -> Result<String> {
        for device in devices {
            let tags =
                http::url(self.endpoint.http, &format!("/api/v1/devices/{device}/tags"), &[]);
            http::put_json(&tags, r#"{"site":"north"}"#)?;
        }
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let query =
            [("tag", "site:north"), ("from", &from), ("to", &to), ("every", "1m"), ("fn", "avg")];
        Ok(http::url(self.endpoint.http, "/api/v1/aggregate", &query))
    }

    fn parse_means(&self, answer: &Value) -> Vec<f64> {
        let buckets = items(&answer["series"]).flat_map(|series| items(&series["buckets"]));
        buckets.filter_map(|bucket| bucket["avg"].as_f64()).collect()
    }

    /// Reads everything back from the very folder that was weighed, and fails on any difference.
    fn close(&mut self, sent: &dyn Sent) -> Result<Closed> {
        let bytes = self.stop()?;
        self.restart()?;
        Ok(Closed {
            bytes,
            index_bytes: None,
            check: self.endpoint.read_back(sent)?.exact()?.to_string(),
        })
    }
}

/// Reads a `format=columns` answer. Metrics that came as line protocol lose their measurement.
pub fn parse_columns(body: &[u8]) -> Result<Series> {
    #[derive(Deserialize)]
    struct Answer {
        chunks: Vec<Chunk>,
    }
    #[derive(Deserialize)]
    struct Chunk {
        ts: Vec<i64>,
        metrics: BTreeMap<String, Vec<Option<f64>>>,
    }
    let answer: Answer = serde_json::from_slice(body).context("unreadable points")?;
    let prefix = &format!("{MEASUREMENT}.");
    let pieces = answer.chunks.iter().flat_map(|chunk| {
        chunk.metrics.iter().map(move |(name, values)| {
            let readings =
                chunk.ts.iter().zip(values).filter_map(|(&time, &value)| Some((time, value?)));
            (name.strip_prefix(prefix).unwrap_or(name), readings.collect())
        })
    });
    Ok(pieces.collect())
}
