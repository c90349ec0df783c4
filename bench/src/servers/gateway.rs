//! Saltline's gateway, as a process of the bench's own.

use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::About;
use super::database::{Closed, Database, items};
use super::endpoint::{Endpoint, parse_columns};
use crate::http;
use crate::lab::{Lab, remove_variables};
use crate::load::Outcome;
use crate::process::{PATIENCE, Process, disk_bytes, free_addresses};
use crate::report::Row;
use crate::report::figure::rounded;
use crate::script::Script;
use crate::series::{Sent, Series};

pub const SALTLINE: &str = "Saltline";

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

    /// Runs `send`, reads back what was acknowledged, and records the sustained rate.
    pub fn record_rate(
        &self,
        script: &impl Script,
        send: impl FnOnce() -> Result<Outcome>,
        contender: &str,
        row: &mut Row,
    ) -> Result<()> {
        let ((outcome, upkeep), usage) = self.process.measure(|| self.finish(send()?))?;
        let verdict = self.endpoint.verify(script, &outcome)?.exact()?;
        row.record(contender, outcome.rate()).usage(usage).note(format!("{verdict}; {upkeep}"));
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

impl Database for Gateway {
    fn process(&self) -> &Process {
        &self.process
    }

    fn write_url(&self) -> String {
        self.endpoint.write_url()
    }

    /// Unlike a peer's, its rate pays for the checkpoint and the merges that were still due.
    fn finish(&self, mut outcome: Outcome) -> Result<(Outcome, String)> {
        let busy = self.process.wait_until_idle(PATIENCE)?;
        outcome.elapsed += busy;
        let last_log = |name: OsString| {
            name.to_str()?.strip_suffix(".seg")?.split_once('-')?.1.parse::<u64>().ok()
        };
        let files = fs::read_dir(self.data_folder().join("segments"))?;
        let segments: Vec<_> =
            files.filter_map_ok(|file| last_log(file.file_name())).try_collect()?;
        let (checkpoints, segments) = (segments.iter().max().unwrap_or(&0), segments.len());
        let busy = rounded(busy.as_secs_f64());
        Ok((
            outcome,
            format!("{checkpoints} checkpoints in {segments} segments, done {busy} s later"),
        ))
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
