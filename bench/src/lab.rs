//! What every measurement needs: the programs to run, scratch folders, and the size of the job.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::load::Pace;
use crate::workload::Workload;

#[derive(clap::Args, Debug)]
pub struct Lab {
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
    /// Runs of each server [default: 3, and 1 for the longest rows]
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

impl Default for Lab {
    /// The tiny mode.
    fn default() -> Self {
        let built = OnceLock::new();
        Self {
            saltline: None,
            peers: None,
            work_dir: None,
            data: None,
            runs: None,
            size: 1.0,
            tiny: true,
            built,
        }
    }
}

impl Lab {
    /// `--runs`, or else `usual`.
    pub fn runs(&self, usual: u32) -> u32 {
        self.runs.unwrap_or(self.pick(usual, 1))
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

    /// Flat out, for long enough that every store has to flush and merge as it goes.
    pub fn sustained(&self) -> Pace {
        Pace::flat_out_for(self.seconds(15))
    }

    /// How long a store gets for its background work, between a load and its queries or its weighing.
    pub fn rest(&self) -> Duration {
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
        folder.join(name).canonicalize().context("not installed (see bench/install-peers.sh)")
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

pub fn checkout() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
}

/// Builds a `--bin` or `--example` in the bench's own profile, and returns its path.
pub fn build(package: &str, kind: &str, name: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(checkout()).args(["build", kind, name]);
    // A release has the features that users get; a debug build shares the tests' artifacts.
    let selection: &[&str] =
        if cfg!(debug_assertions) { &["--workspace"] } else { &["--release", "-p", package] };
    cargo.args(selection).arg("--message-format=json-render-diagnostics");
    // `cargo run` sets these, and build scripts that watch them would run again.
    for prefix in ["CARGO_PKG_", "CARGO_MANIFEST_"] {
        remove_variables(&mut cargo, prefix);
    }
    let output = cargo.stderr(Stdio::inherit()).output().context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo could not build {name}");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    messages
        .filter_map(|message: Result<serde_json::Value, _>| {
            Some(message.ok()?["executable"].as_str()?.into())
        })
        .last()
        .with_context(|| format!("cargo named no program for {name}"))
}

/// Compiles C `source` in `folder`, to a library for `LD_PRELOAD`.
pub fn compile_library(folder: &Path, source: &str) -> Result<PathBuf> {
    let (file, library) = (folder.join("preload.c"), folder.join("preload.so"));
    fs::write(&file, source)?;
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-o"]).arg(&library).arg(file);
    ensure!(cc.status().context("cannot run cc")?.success(), "cc could not build a library");
    Ok(library)
}

/// Keeps the environment variables that start with `prefix` from `command`.
pub fn remove_variables(command: &mut Command, prefix: &str) {
    for (name, _) in env::vars_os() {
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(name);
        }
    }
}
