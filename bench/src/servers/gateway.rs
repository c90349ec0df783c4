//! Saltline's gateway, as a process of the bench's own.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::database::{Closed, Database, influxql_values};
use super::endpoint::{Endpoint, buckets, parse_columns};
use crate::base::figure::rounded;
use crate::base::http;
use crate::base::process::{Process, TIMEOUT, Usage, disk_bytes, free_addresses, remove_variables};
use crate::config::Config;
use crate::load::Outcome;
use crate::report::{Row, ServerInfo};
use crate::workload::Workload;
use crate::workload::dashboard::Panel;
use crate::workload::generator::Generator;
use crate::workload::series::{Expected, Series};

pub const SALTLINE: &str = "Saltline";

/// A gateway process with a data folder of its own. Both go when it is dropped.
pub struct Gateway {
    pub process: Process,
    pub endpoint: Endpoint,
    command: Command,
    folder: TempDir,
}

impl Gateway {
    pub fn info(config: &Config) -> Result<ServerInfo> {
        let program = config.gateway_program()?;
        let output = Command::new(program).arg("--version").output();
        let output = output.with_context(|| format!("cannot run {}", program.display()))?;
        let version = String::from_utf8_lossy(&output.stdout);
        let version = version.split_whitespace().last().unwrap_or_default();
        Ok(ServerInfo::new(SALTLINE, version, "Synced to disk, and the next query returns it."))
    }

    /// With default settings.
    pub fn start(config: &Config) -> Result<Self> {
        Self::start_with(config, |_| {})
    }

    /// `adjust` adds flags or environment variables to `saltline serve`.
    pub fn start_with(config: &Config, adjust: impl FnOnce(&mut Command)) -> Result<Self> {
        Self::start_in(config, config.scratch()?, |serve, _| {
            adjust(serve);
            Ok(())
        })
    }

    /// With its data in `data` within `folder`, where `adjust` may put other files.
    pub fn start_in(
        config: &Config,
        folder: TempDir,
        adjust: impl FnOnce(&mut Command, &Path) -> Result<()>,
    ) -> Result<Self> {
        let [mqtt, http] = free_addresses()?;
        let mut command = Command::new(config.gateway_program()?);
        command.arg("serve").arg("--data").arg(folder.path().join("data"));
        command.args(["--mqtt", &mqtt.to_string(), "--http", &http.to_string()]);
        remove_variables(&mut command, "SALTLINE_");
        adjust(&mut command, folder.path())?;
        let endpoint = Endpoint { mqtt, http };
        let process = launch(&mut command, &folder, endpoint, "/readyz")?;
        Ok(Self { process, endpoint, command, folder })
    }

    /// Kills the process if it still runs, and starts another on the same folder and addresses.
    pub fn restart(&mut self) -> Result<()> {
        self.process.kill();
        self.process = launch(&mut self.command, &self.folder, self.endpoint, "/readyz")?;
        Ok(())
    }

    /// The same with more flags, and without waiting until it can store.
    pub fn restart_with(&mut self, flags: &[&str]) -> Result<()> {
        self.process.kill();
        self.process = launch(self.command.args(flags), &self.folder, self.endpoint, "/healthz")?;
        Ok(())
    }

    /// Restarts cleanly, so that every point is in a segment and no merge is due.
    pub fn settle(&mut self) -> Result<()> {
        self.process.wait_until_idle(TIMEOUT)?;
        self.process.stop()?;
        self.restart()?;
        self.process.wait_until_idle(TIMEOUT).map(drop)
    }

    pub fn segments(&self) -> Result<Vec<PathBuf>> {
        // The folder comes with the first of them.
        let files = fs::read_dir(self.data_folder().join("segments")).into_iter().flatten();
        Ok(files.map_ok(|file| file.path()).try_collect()?)
    }

    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// Makes a token that may write this device only.
    pub fn device_token(&self, device: &str) -> Result<String> {
        let admin = fs::read_to_string(self.data_folder().join("admin-token"))?;
        let request = json!({"kind": "device", "scope": device}).to_string();
        let answer = http::post_json_as(admin.trim(), &self.endpoint.url("tokens", &[]), &request)?;
        Ok(answer["token"].as_str().context("the answer has no token")?.into())
    }

    /// Runs `send`, waits for the merges, and reads back what was acknowledged. The text tells of both.
    pub fn measure_load(
        &self,
        generator: &impl Generator,
        send: impl FnOnce() -> Result<Outcome>,
    ) -> Result<(Outcome, Usage, String)> {
        let ((outcome, background), usage) = self.process.measure(|| self.finish(send()?))?;
        let diff = self.endpoint.verify(generator, &outcome)?.exact()?;
        Ok((outcome, usage, format!("{diff}; {background}")))
    }

    /// The same, and records the sustained rate.
    pub fn record_rate(
        &self,
        generator: &impl Generator,
        send: impl FnOnce() -> Result<Outcome>,
        contender: &str,
        row: &mut Row,
    ) -> Result<()> {
        let (outcome, usage, note) = self.measure_load(generator, send)?;
        row.record(contender, outcome.rate()).usage(usage).note(note);
        Ok(())
    }

    /// Stops cleanly, and tells the size of the whole data folder.
    pub fn stop(&mut self) -> Result<u64> {
        self.process.stop()?;
        disk_bytes(&self.data_folder())
    }
}

fn launch(
    command: &mut Command,
    folder: &TempDir,
    endpoint: Endpoint,
    probe: &str,
) -> Result<Process> {
    let mut process = Process::spawn(command, folder.path().join("log"))?;
    let ready = http::url(endpoint.http, probe, &[]);
    process.wait_for(|_| http::get(&ready).ok()).context("the gateway did not start")?;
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
        let busy = self.process.wait_until_idle(TIMEOUT)?;
        outcome.elapsed += busy;
        let last_log =
            |path: &PathBuf| path.file_stem()?.to_str()?.split('-').nth(1)?.parse::<u64>().ok();
        let segments = self.segments()?.iter().filter_map(last_log).collect_vec();
        let (checkpoints, segments) = (segments.iter().max().unwrap_or(&0), segments.len());
        let busy = rounded(busy.as_secs_f64());
        let note = format!("{checkpoints} checkpoints in {segments} segments, done {busy} s later");
        Ok((outcome, note))
    }

    fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        self.endpoint.series_url(device, range)
    }

    fn parse_series(&self, body: &[u8]) -> Result<Series> {
        parse_columns(body)
    }

    fn means_url(&self, devices: &[String], range: &Range<i64>) -> Result<String> {
        for device in devices {
            self.endpoint.set_site(device, "north")?;
        }
        let (from, to) = (range.start.to_string(), range.end.to_string());
        let query =
            [("tag", "site:north"), ("from", &from), ("to", &to), ("every", "1m"), ("fn", "avg")];
        Ok(self.endpoint.url("aggregate", &query))
    }

    fn parse_means(&self, answer: &Value) -> Vec<f64> {
        buckets(answer).filter_map(|bucket| bucket["avg"].as_f64()).collect()
    }

    fn panel_url(&self, panel: &Panel, workload: &Workload) -> String {
        http::url(
            self.endpoint.http,
            "/query",
            &[("epoch", "ns"), ("q", &panel.influxql(workload))],
        )
    }

    fn parse_panel(&self, answer: &Value) -> Vec<f64> {
        influxql_values(answer)
    }

    /// Reads everything back from the very folder that was measured, and fails on any difference.
    fn close(&mut self, sent: &Expected) -> Result<Closed> {
        let bytes = self.stop()?;
        self.restart()?;
        let check = self.endpoint.read_back(sent)?.exact()?.to_string();
        Ok(Closed { bytes, index_bytes: None, check })
    }
}
