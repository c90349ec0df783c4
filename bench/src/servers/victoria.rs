//! VictoriaMetrics, single node.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::process::Command;

use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::database::{Closed, Database, check_peer};
use crate::base::http::{self, items};
use crate::base::process::{Process, disk_bytes, free_addresses};
use crate::config::Config;
use crate::workload::dashboard::{Function, Panel};
use crate::workload::series::{Expected, Series};
use crate::workload::{MEASUREMENT, MINUTE, Workload};

/// The resolution of its times.
const MILLISECOND: i64 = 1_000_000;

pub struct Victoria {
    process: Process,
    address: SocketAddr,
    folder: TempDir,
}

impl Victoria {
    pub fn start(config: &Config) -> Result<Self> {
        let (folder, [address]) = (config.scratch()?, free_addresses()?);
        let mut command = Command::new(config.peer_file("victoria-metrics")?);
        command.arg(format!("-httpListenAddr={address}"));
        command.arg(format!("-storageDataPath={}", folder.path().join("store").display()));
        // A repeated query must be computed, old data kept, and the newest data not hidden.
        command.args([
            "-search.disableCache",
            "-retentionPeriod=100y",
            "-search.latencyOffset=1ms",
        ]);
        let mut process = Process::spawn(&mut command, folder.path().join("log"))?;
        process.wait_for(|_| http::get(&http::url(address, "/health", &[])).ok())?;
        Ok(Self { process, address, folder })
    }

    /// The rows in its data files, by its own metrics.
    fn count(&self) -> Result<u64> {
        let metrics = String::from_utf8(http::get(&http::url(self.address, "/metrics", &[]))?)?;
        let rows = metrics.lines().filter(|line| line.starts_with("vm_rows{type=\"storage/"));
        Ok(rows.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum())
    }
}

impl Database for Victoria {
    fn process(&self) -> &Process {
        &self.process
    }

    fn write_url(&self) -> String {
        http::url(self.address, "/write", &[("precision", "ns")])
    }

    fn settle(&self) -> Result<()> {
        http::get(&http::url(self.address, "/internal/force_flush", &[])).map(drop)
    }

    fn series_url(&self, device: &str, range: &Range<i64>) -> String {
        let selector = format!("{{device=\"{device}\"}}");
        let (start, end) = (rfc3339(range.start), rfc3339(range.end - MILLISECOND));
        let query = [("match[]", &*selector), ("start", &start), ("end", &end)];
        http::url(self.address, "/api/v1/export", &query)
    }

    fn parse_series(&self, body: &[u8]) -> Result<Series> {
        #[derive(Deserialize)]
        struct Line {
            metric: BTreeMap<String, String>,
            timestamps: Vec<i64>,
            values: Vec<f64>,
        }
        let prefix = format!("{MEASUREMENT}_");
        let piece = |mut line: Line| {
            let name = line.metric.remove("__name__").unwrap_or_default().replacen(&prefix, "", 1);
            (name, line.timestamps.iter().map(|time| time * MILLISECOND).zip(line.values).collect())
        };
        Ok(serde_json::Deserializer::from_slice(body).into_iter().map_ok(piece).try_collect()?)
    }

    fn means_url(&self, devices: &[String], range: &Range<i64>) -> Result<String> {
        let means = format!("avg_over_time({{device=~\"{}\"}}[1m])", devices.join("|"));
        // Its windows include their end, so each ends just before a minute does.
        let (start, end) = (rfc3339(range.start + MINUTE - MILLISECOND), rfc3339(range.end));
        let query = [
            ("query", &*means),
            ("start", &start),
            ("end", &end),
            ("step", "60"),
            ("nocache", "1"),
        ];
        Ok(http::url(self.address, "/api/v1/query_range", &query))
    }

    fn parse_means(&self, answer: &Value) -> Vec<f64> {
        let pairs = items(&answer["data"]["result"]).flat_map(|series| items(&series["values"]));
        pairs.filter_map(|pair| pair[1].as_str()?.parse().ok()).collect()
    }

    fn panel_url(&self, panel: &Panel, workload: &Workload) -> String {
        let Range { start, end } = workload.range();
        let minutes = panel.minutes.unwrap_or((end - start) / MINUTE);
        let devices =
            panel.devices(workload).map(|ids| format!("{{device=~\"{}\"}}", ids.join("|")));
        let function = if panel.function == Function::Mean { "avg" } else { panel.function.name() };
        let each = format!(
            "{function}_over_time({MEASUREMENT}_{}{}[{minutes}m])",
            panel.metric,
            devices.unwrap_or_default()
        );
        // Every device has as many points, so the mean of their means is that of the points.
        let query = match panel.function {
            _ if panel.is_by_device => each,
            Function::Count => format!("sum({each})"),
            _ => format!("{function}({each})"),
        };
        let (start, end) = (rfc3339(start + minutes * MINUTE - MILLISECOND), rfc3339(end));
        let step = format!("{minutes}m");
        let query = [
            ("query", &*query),
            ("start", &start),
            ("end", &end),
            ("step", &step),
            ("nocache", "1"),
        ];
        http::url(self.address, "/api/v1/query_range", &query)
    }

    fn close(&mut self, sent: &Expected) -> Result<Closed> {
        let check = check_peer(self, sent, self.count()?, MILLISECOND)?;
        self.process.stop()?;
        let data = self.folder.path().join("store/data");
        let index_bytes = Some(disk_bytes(&data.join("indexdb"))?);
        Ok(Closed { bytes: disk_bytes(&data)?, index_bytes, check })
    }
}

/// It would read a number of seconds through a float.
fn rfc3339(time: i64) -> String {
    jiff::Timestamp::from_nanosecond(time.into()).expect("every i64 is in range").to_string()
}
