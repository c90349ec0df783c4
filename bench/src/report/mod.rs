//! Results, and the forms in which they are printed.

mod chart;
pub mod output;
mod row;
mod tables;

use std::fs;
use std::path::Path;

use anyhow::Result;
pub use row::{Bound, Entry, Row, Target};
use serde::{Deserialize, Serialize};

use crate::base::process::proc_number;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServerInfo {
    pub name: String,
    pub version: String,
    /// What has happened to a point when the server acknowledges it.
    pub promise: String,
}

impl ServerInfo {
    pub fn new(name: &str, version: &str, promise: &str) -> Self {
        Self { name: name.into(), version: version.trim().into(), promise: promise.into() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    /// The machine, the build and the size of the run.
    pub setting: String,
    pub servers: Vec<ServerInfo>,
    pub rows: Vec<Row>,
    /// Measurements that Saltline did not get through. Any of them fails the command.
    pub failures: Vec<String>,
}

impl Report {
    pub fn add_server(&mut self, info: &ServerInfo) {
        if !self.servers.contains(info) {
            self.servers.push(info.clone());
        }
    }

    /// A contender's name with its version, if it is a program's: `QuestDB 9.3.4 (sync)`.
    fn versioned(&self, contender: &str) -> String {
        let (program, rest) = contender.split_at(contender.find(' ').unwrap_or(contender.len()));
        let is_it = |info: &&ServerInfo| info.name.split(' ').next() == Some(program);
        match self.servers.iter().find(is_it).filter(|info| !info.version.is_empty()) {
            Some(info) => format!("{program} {}{rest}", info.version),
            None => contender.into(),
        }
    }

    /// Adds the rows of `later`, each in the place of any row of its name.
    pub fn merge(&mut self, later: Self) {
        if !self.setting.contains(&later.setting) {
            self.setting = format!("{} {}", self.setting, later.setting).trim().into();
        }
        later.servers.iter().for_each(|info| self.add_server(info));
        self.failures.extend(later.failures);
        for row in later.rows {
            match self.rows.iter_mut().find(|known| known.name == row.name) {
                Some(known) => *known = row,
                None => self.rows.push(row),
            }
        }
    }
}

/// The hardware and the build, as a sentence.
pub fn describe_machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo")?;
    let model =
        processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
    Ok(format!(
        "{} cores of {} shared with the load source, {:.0} GiB, Linux {}, {} build.",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, model)| model.trim()),
        proc_number(Path::new("/proc/meminfo"), "MemTotal")? / f64::from(1 << 20),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        if cfg!(debug_assertions) { "debug" } else { "release" },
    ))
}
