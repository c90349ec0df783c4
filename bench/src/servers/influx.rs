//! InfluxDB 1.x.

use std::fs;
use std::net::SocketAddr;
use std::ops::Range;
use std::process::Command;

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::database::{Closed, Database, Schema, check_peer, influxql_values, series_of_rows};
use crate::base::http::{self, items};
use crate::base::process::{Process, disk_bytes, free_addresses, remove_variables};
use crate::config::Config;
use crate::workload::dashboard::Panel;
use crate::workload::series::{Expected, Series};
use crate::workload::{MEASUREMENT, Workload};

pub struct Influx {
    process: Process,
    address: SocketAddr,
    folder: TempDir,
}

impl Influx {
    pub fn start(config: &Config, schema: &Schema) -> Result<Self> {
        let (folder, [address, backup]) = (config.scratch()?, free_addresses()?);
        // Debian's build and the makers' spell the reporting switch differently.
        let settings = format!(
            r#"reporting-enabled = false
reporting-disabled = true
bind-address = "{backup}"
[meta]
dir = "store/meta"
[data]
dir = "store/data"
wal-dir = "store/wal"
query-log-enabled = false
[monitor]
store-enabled = false
[http]
bind-address = "{address}"
log-enabled = false
"#
        );
        fs::write(folder.path().join("influxdb.conf"), settings)?;
        let mut command = Command::new(config.peer_file("influxd")?);
        command.current_dir(&folder).args(["run", "-config", "influxdb.conf"]);
        remove_variables(&mut command, "INFLUXDB_");
        let mut process = Process::spawn(&mut command, folder.path().join("log"))?;
        process.wait_for(|_| http::get(&http::url(address, "/ping", &[])).ok())?;
        let influx = Self { process, address, folder };
        let shards = if schema.is_long() { " WITH SHARD DURATION 520w" } else { "" };
        result(&http::post(&influx.query_url(&format!("CREATE DATABASE bench{shards}")), &[])?)?;
        Ok(influx)
    }

    fn query_url(&self, query: &str) -> String {
        http::url(self.address, "/query", &[("db", "bench"), ("epoch", "ns"), ("q", query)])
    }
}

impl Database for Influx {
    fn process(&self) -> &Process {
        &self.process
    }

    fn write_url(&self) -> String {
        http::url(self.address, "/write", &[("db", "bench"), ("precision", "ns")])
    }

    fn series_url(&self, device: &str, Range { start, end }: &Range<i64>) -> String {
        self.query_url(&format!(
            "SELECT *::field FROM {MEASUREMENT} WHERE device = '{device}' AND time >= {start} AND time < {end}"
        ))
    }

    fn parse_series(&self, body: &[u8]) -> Result<Series> {
        let table = result(body)?;
        Ok(series_of_rows(items(&table["columns"]), &table["values"]))
    }

    fn means_url(&self, devices: &[String], Range { start, end }: &Range<i64>) -> Result<String> {
        let devices = devices.iter().map(|device| format!("device = '{device}'")).join(" OR ");
        Ok(self.query_url(&format!(
            "SELECT mean(*) FROM {MEASUREMENT} WHERE ({devices}) AND time >= {start} AND time < {end} \
             GROUP BY time(1m), device"
        )))
    }

    fn parse_means(&self, answer: &Value) -> Vec<f64> {
        influxql_values(answer)
    }

    fn panel_url(&self, panel: &Panel, workload: &Workload) -> String {
        self.query_url(&panel.influxql(workload))
    }

    fn close(&mut self, sent: &Expected) -> Result<Closed> {
        let counts =
            result(&http::get(&self.query_url(&format!("SELECT count(*) FROM {MEASUREMENT}")))?)?;
        let counted = items(&counts["values"][0]).skip(1).filter_map(Value::as_u64).sum();
        let check = check_peer(self, sent, counted, 1)?;
        self.process.stop()?;
        let bytes = disk_bytes(&self.folder.path().join("store"))?;
        Ok(Closed { bytes, index_bytes: None, check })
    }
}

/// The first table of an answer. A failed statement still has status 200.
fn result(body: &[u8]) -> Result<Value> {
    let answer: Value = serde_json::from_slice(body)?;
    let result = &answer["results"][0];
    ensure!(result["error"].is_null(), "the query failed: {}", result["error"]);
    Ok(result["series"][0].clone())
}
