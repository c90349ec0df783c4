//! What every measurement needs: the programs to run, scratch folders, and the size of the job.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use crate::base::build::{build, checkout};
use crate::load::Schedule;
use crate::workload::Workload;
use crate::workload::dataset::{Dataset, NYC, Source};
use crate::workload::replay::Replay;

/// Runs of one row can differ by a third, so most figures are the median of so many.
pub const RUNS: u32 = 5;
pub const NOT_INSTALLED: &str = "not installed (see bench/install-peers.sh)";

#[derive(clap::Args, Debug, Default)]
pub struct Config {
    /// Measure this gateway program, instead of building the checkout's
    #[arg(long, value_name = "PATH", global = true)]
    pub saltline: Option<PathBuf>,
    /// Where install-peers.sh put the peers [default: target/peers]
    #[arg(long, value_name = "FOLDER", global = true)]
    pub peers: Option<PathBuf>,
    /// Where the servers keep their data, on the disk to be measured [default: target/bench]
    #[arg(long, value_name = "FOLDER", global = true)]
    pub work_dir: Option<PathBuf>,
    /// The real data sets that bench/README.md lists
    #[arg(long, value_name = "FOLDER", env = "SALTLINE_TEST_DATA", global = true)]
    pub data: Option<PathBuf>,
    /// Runs of each server [default: 5, and 1 for the longest rows and for peers that decide no target]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..), global = true)]
    pub runs: Option<u32>,
    /// Multiplies the number of devices and the time limits
    #[arg(long, default_value_t = 1.0, value_parser = parse_size, global = true)]
    pub size: f64,
    /// Very little data, once: checks what is stored and judges no target
    #[arg(long, conflicts_with = "size", global = true)]
    pub tiny: bool,
    #[arg(skip)]
    built: OnceLock<PathBuf>,
}

fn parse_size(text: &str) -> Result<f64> {
    let size = text.parse()?;
    ensure!((0.001..=10.0).contains(&size), "it must be from 0.001 to 10");
    Ok(size)
}

impl Config {
    /// As `--tiny` gives it.
    pub fn tiny() -> Self {
        Self { tiny: true, ..Self::default() }
    }

    /// `--runs`, or else `usual`.
    pub fn runs(&self, usual: u32) -> u32 {
        self.runs.unwrap_or(self.pick(usual, 1))
    }

    /// Whether a server is part of this run. By default, one that decides no target runs once.
    pub fn takes_part(&self, run: u32, decides_target: bool) -> bool {
        decides_target || run < self.runs(1)
    }

    /// `full`, or `tiny` in the tiny mode.
    pub fn pick<T>(&self, full: T, tiny: T) -> T {
        if self.tiny { tiny } else { full }
    }

    /// `full` times `--size`, and at least `tiny`.
    pub fn count(&self, full: u32, tiny: u32) -> u32 {
        self.pick((f64::from(full) * self.size) as u32, 0).max(tiny)
    }

    /// `full` times `--size`, and at least a second.
    pub fn seconds(&self, full: u32) -> Duration {
        Duration::from_secs(self.count(full, 1).into())
    }

    /// The usual workload: 1,000 devices for an hour at 1 Hz.
    pub fn hour(&self) -> Workload {
        self.hours(1)
    }

    pub fn hours(&self, count: u32) -> Workload {
        Workload::new(self.count(1000, 20), count * self.pick(3600, 120))
    }

    /// The same fleet for a day, which is more than any server takes in a sustained run.
    pub fn day(&self) -> Workload {
        self.hours(self.pick(24, 1))
    }

    /// The usual fleet with NYC's values, or why there is none.
    pub fn real_fleet(&self) -> Result<Result<Replay>> {
        Ok(self.dataset(&NYC)?.map(|data| Replay::new(data, self.day())))
    }

    /// The inner error is no failure: no data folder was given.
    pub fn dataset(&self, source: &Source) -> Result<Result<Dataset>> {
        let Some(folder) = &self.data else {
            return Ok(Err(anyhow!("no --data folder was given")));
        };
        Dataset::read(folder, source, self.pick(usize::MAX, 300)).map(Ok)
    }

    /// Flat out, for long enough that every store has to flush and merge as it goes.
    pub fn sustained(&self) -> Schedule {
        Schedule::flat_out_for(self.seconds(15))
    }

    /// The same for line protocol and the SDK, which get through as many merges in less time.
    pub fn sustained_batches(&self) -> Schedule {
        Schedule::flat_out_for(self.seconds(10))
    }

    /// How long a store gets for its background work, between a load and its queries or its stop.
    pub fn idle_time(&self) -> Duration {
        self.pick(Duration::from_secs(10), Duration::ZERO)
    }

    /// An empty folder that is removed when dropped. It is not in /tmp, where a sync may be free.
    pub fn scratch(&self) -> Result<TempDir> {
        let parent = self.work_dir.clone().unwrap_or_else(|| checkout().join("target/bench"));
        fs::create_dir_all(&parent)
            .and_then(|()| tempfile::tempdir_in(parent.canonicalize()?))
            .with_context(|| format!("cannot make a folder in {}", parent.display()))
    }

    pub fn peer_file(&self, name: &str) -> Result<PathBuf> {
        let folder = self.peers.clone().unwrap_or_else(|| checkout().join("target/peers"));
        folder.join(name).canonicalize().context(NOT_INSTALLED)
    }

    /// The gateway program. Cargo builds it first, so it is never older than the source.
    pub fn gateway_program(&self) -> Result<&Path> {
        if let Some(program) = self.saltline.as_ref().or(self.built.get()) {
            return Ok(program);
        }
        let program = build("saltline", "--bin", "saltline")?;
        Ok(self.built.get_or_init(|| program))
    }
}
