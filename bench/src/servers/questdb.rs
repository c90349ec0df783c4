//! QuestDB, in either commit mode, and with or without an index.

use std::net::SocketAddr;
use std::ops::Range;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde_json::Value;
use tempfile::TempDir;

use super::database::{Closed, Database, Schema, check_peer, series_of_rows};
use crate::base::http::{self, items};
use crate::base::process::{Process, TIMEOUT, disk_bytes, free_addresses, remove_variables};
use crate::config::Config;
use crate::workload::dashboard::{Function, Panel};
use crate::workload::series::{Expected, Series};
use crate::workload::{MEASUREMENT, Workload};

pub struct QuestDb {
    process: Process,
    address: SocketAddr,
    metrics: Vec<String>,
    folder: TempDir,
}

impl QuestDb {
    /// `index` follows the type of the column of devices.
    pub fn start(config: &Config, schema: &Schema, commit_mode: &str, index: &str) -> Result<Self> {
        let (folder, [address]) = (config.scratch()?, free_addresses()?);
        let mut command = Command::new("java");
        command.args(["-XX:+UseParallelGC", "-p"]).arg(config.peer_file("questdb.jar")?);
        command.args(["-m", "io.questdb/io.questdb.ServerMain", "-d"]).arg(folder.path());
        remove_variables(&mut command, "QDB_");
        command
            .env("QDB_HTTP_NET_BIND_TO", address.to_string())
            .env("QDB_CAIRO_COMMIT_MODE", commit_mode);
        for service in ["HTTP_MIN", "PG", "LINE_TCP", "LINE_UDP", "TELEMETRY"] {
            command.env(format!("QDB_{service}_ENABLED"), "false");
        }
        let mut process = Process::spawn(&mut command, folder.path().join("output"))?;
        process.wait_for(|_| http::get(&http::url(address, "/ping", &[])).ok())?;

        let metrics = schema.metrics.iter().map(|&name| name.into()).collect();
        let questdb = Self { process, address, metrics, folder };
        questdb.run(&format!(
            "CREATE TABLE {MEASUREMENT} (device SYMBOL CAPACITY 2048 {index}, {}, timestamp TIMESTAMP_NS) \
             TIMESTAMP(timestamp) PARTITION BY {} WAL",
            questdb.each_metric(|name| format!("{name} DOUBLE")),
            if schema.is_long() { "YEAR" } else { "HOUR" },
        ))?;
        Ok(questdb)
    }

    fn each_metric(&self, spell: impl Fn(&String) -> String) -> String {
        self.metrics.iter().map(spell).join(", ")
    }

    fn query_url(&self, query: &str) -> String {
        http::url(self.address, "/exec", &[("query", query)])
    }

    /// The first row of the answer.
    fn run(&self, query: &str) -> Result<Value> {
        Ok(http::get_json(&self.query_url(query))?["dataset"][0].clone())
    }
}

impl Database for QuestDb {
    fn process(&self) -> &Process {
        &self.process
    }

    fn write_url(&self) -> String {
        http::url(self.address, "/write", &[("precision", "n")])
    }

    fn settle(&self) -> Result<()> {
        let (started, behind) =
            (Instant::now(), "SELECT sequencerTxn - writerTxn FROM wal_tables()");
        while self.run(behind)?[0] != 0 {
            ensure!(started.elapsed() < TIMEOUT, "it never applied its log");
            sleep(Duration::from_millis(50));
        }
        Ok(())
    }

    fn series_url(&self, device: &str, Range { start, end }: &Range<i64>) -> String {
        self.query_url(&format!(
            "SELECT timestamp::long, {} FROM {MEASUREMENT} \
             WHERE device = '{device}' AND timestamp >= {start} AND timestamp < {end}",
            self.each_metric(String::clone),
        ))
    }

    fn parse_series(&self, body: &[u8]) -> Result<Series> {
        let answer: Value = serde_json::from_slice(body)?;
        let names = items(&answer["columns"]).map(|column| &column["name"]);
        Ok(series_of_rows(names, &answer["dataset"]))
    }

    fn means_url(&self, devices: &[String], Range { start, end }: &Range<i64>) -> Result<String> {
        Ok(self.query_url(&format!(
            "SELECT timestamp, device, {} FROM {MEASUREMENT} \
             WHERE device IN ('{}') AND timestamp >= {start} AND timestamp < {end} SAMPLE BY 1m",
            self.each_metric(|name| format!("avg({name})")),
            devices.join("','"),
        )))
    }

    fn parse_means(&self, answer: &Value) -> Vec<f64> {
        items(&answer["dataset"]).flat_map(items).filter_map(Value::as_f64).collect()
    }

    fn panel_url(&self, panel: &Panel, workload: &Workload) -> String {
        let (Range { start, end }, metric) = (workload.range(), panel.metric);
        let devices =
            panel.devices(workload).map(|ids| format!("device IN ('{}') AND ", ids.join("','")));
        let rows = format!(
            "FROM {MEASUREMENT} WHERE {}timestamp >= {start} AND timestamp < {end}",
            devices.unwrap_or_default()
        );
        let device = if panel.is_by_device { "device, " } else { "" };
        let function = if panel.function == Function::Mean { "avg" } else { panel.function.name() };
        self.query_url(&match (panel.function, panel.minutes) {
            (Function::Last, _) => {
                format!("SELECT device, {metric} {rows} LATEST ON timestamp PARTITION BY device")
            }
            (_, Some(minutes)) => format!(
                "SELECT timestamp, {device}{function}({metric}) {rows} SAMPLE BY {minutes}m"
            ),
            (_, None) => format!("SELECT {device}{function}({metric}) {rows}"),
        })
    }

    fn close(&mut self, sent: &Expected) -> Result<Closed> {
        let counts = self.each_metric(|name| format!("count({name})"));
        let counts = self.run(&format!("SELECT {counts} FROM {MEASUREMENT}"))?;
        let check = check_peer(self, sent, items(&counts).filter_map(Value::as_u64).sum(), 1)?;
        self.process.stop()?;
        Ok(Closed { bytes: disk_bytes(&self.folder.path().join("db"))?, index_bytes: None, check })
    }
}
