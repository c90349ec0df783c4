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

use super::database::{Closed, Database, Kind, Schema, check_peer, items, series_of_rows};
use crate::http;
use crate::lab::{Lab, remove_variables};
use crate::process::{PATIENCE, Process, disk_bytes, free_addresses};
use crate::series::{Sent, Series};
use crate::template::MEASUREMENT;

pub const QUESTDB: &str = "QuestDB";
pub const QUESTDB_SYNC: &str = "QuestDB (sync)";
pub const QUESTDB_INDEXED: &str = "QuestDB (index)";

pub struct QuestDb {
    process: Process,
    address: SocketAddr,
    metrics: Vec<String>,
    folder: TempDir,
}

impl QuestDb {
    pub fn start(lab: &Lab, schema: &Schema, kind: Kind) -> Result<Self> {
        let commit_mode = if kind == Kind::QuestDbSync { "sync" } else { "nosync" };
        let index = if kind == Kind::QuestDbIndexed { "INDEX" } else { "" };
        let (folder, [address]) = (lab.scratch()?, free_addresses()?);
        let mut command = Command::new("java");
        command.args(["-XX:+UseParallelGC", "-p"]).arg(lab.peer_file("questdb.jar")?);
        command.args(["-m", "io.questdb/io.questdb.ServerMain", "-d"]).arg(folder.path());
        remove_variables(&mut command, "QDB_");
        command
            .env("QDB_HTTP_NET_BIND_TO", address.to_string())
            .env("QDB_CAIRO_COMMIT_MODE", commit_mode);
        for service in ["HTTP_MIN", "PG", "LINE_TCP", "LINE_UDP", "TELEMETRY"] {
            command.env(format!("QDB_{service}_ENABLED"), "false");
        }
        let mut process = Process::spawn(&mut command, folder.path().join("output"))?;
        process.wait_until(|| http::get(&http::url(address, "/ping", &[])).is_ok())?;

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
        let answer: Value = serde_json::from_slice(&http::get(&self.query_url(query))?)?;
        Ok(answer["dataset"][0].clone())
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
            ensure!(started.elapsed() < PATIENCE, "it never applied its log");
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
        Ok(series_of_rows(
            items(&answer["columns"]).map(|column| &column["name"]),
            &answer["dataset"],
        ))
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

    fn close(&mut self, sent: &dyn Sent) -> Result<Closed> {
        let counts = self.each_metric(|name| format!("count({name})"));
        let counts = self.run(&format!("SELECT {counts} FROM {MEASUREMENT}"))?;
        let check = check_peer(self, sent, items(&counts).filter_map(Value::as_u64).sum(), 1)?;
        self.process.stop()?;
        Ok(Closed { bytes: disk_bytes(&self.folder.path().join("db"))?, index_bytes: None, check })
    }
}
