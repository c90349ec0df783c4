//! A child process, and what it costs according to /proc.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};

/// How long any server may take to start, to answer or to stop.
pub const TIMEOUT: Duration = Duration::from_secs(120);
/// The unit of the times in /proc, on every Linux.
const TICKS_PER_SECOND: f64 = 100.0;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub peak_mib: f64,
}

/// Killed when dropped.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    /// Runs `command` with its output in the file `log`.
    pub fn spawn(command: &mut Command, log: PathBuf) -> Result<Self> {
        Self::spawn_with_input(command, Stdio::null(), log)
    }

    pub fn spawn_with_input(command: &mut Command, input: Stdio, log: PathBuf) -> Result<Self> {
        let output = File::create(&log)?;
        command.stdin(input).stdout(output.try_clone()?).stderr(output);
        let child = command
            .spawn()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        Ok(Self { child, log })
    }

    /// Polls until `probe` finds something, and fails with the end of the log if the process ends first.
    pub fn wait_for<T>(&mut self, probe: impl Fn(&Self) -> Option<T>) -> Result<T> {
        let started = Instant::now();
        loop {
            if let Some(found) = probe(self) {
                return Ok(found);
            }
            if let Some(status) = self.child.try_wait()? {
                bail!("it ended with {status}: {}", self.log_tail());
            }
            ensure!(started.elapsed() < TIMEOUT, "it never became ready: {}", self.log_tail());
            sleep(Duration::from_millis(10));
        }
    }

    /// Waits for background work such as merges to end, but no longer than `limit`. Returns how long it went on.
    pub fn wait_until_idle(&self, limit: Duration) -> Result<Duration> {
        const LOOK: Duration = Duration::from_millis(100);
        // Longer than a large sync, during which it uses no processor either.
        const QUIET: Duration = Duration::from_millis(500);
        let (started, mut busy) = (Instant::now(), Duration::ZERO);
        while started.elapsed() < limit.min(busy + QUIET) {
            let before = self.cpu_seconds()?;
            sleep(LOOK);
            if self.cpu_seconds()? - before > 0.15 * LOOK.as_secs_f64() {
                busy = started.elapsed();
            }
        }
        Ok(busy)
    }

    /// Runs `work`, and tells the CPU time that the process used meanwhile and its peak memory so far.
    pub fn measure<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Usage)> {
        let before = self.cpu_seconds()?;
        let result = work()?;
        let cpu_seconds = self.cpu_seconds()? - before;
        Ok((result, Usage { cpu_seconds, peak_mib: self.peak_mib()? }))
    }

    /// User and system time of all threads.
    pub fn cpu_seconds(&self) -> Result<f64> {
        cpu_seconds(&self.proc())
    }

    pub fn peak_mib(&self) -> Result<f64> {
        Ok(proc_number(&self.proc().join("status"), "VmHWM")? / 1024.0)
    }

    pub fn resident_mib(&self) -> Result<f64> {
        Ok(proc_number(&self.proc().join("status"), "VmRSS")? / 1024.0)
    }

    /// The resident memory that is not mapped files, which the system may take back at any time.
    pub fn anonymous_mib(&self) -> Result<f64> {
        Ok(proc_number(&self.proc().join("status"), "RssAnon")? / 1024.0)
    }

    /// What it has sent to a disk.
    pub fn written_bytes(&self) -> Result<f64> {
        proc_number(&self.proc().join("io"), "write_bytes")
    }

    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(self.proc().join("fd"))?.count())
    }

    /// How often its living threads have gone to sleep.
    pub fn wake_ups(&self) -> Result<f64> {
        fs::read_dir(self.proc().join("task"))?
            .map(|task| proc_number(&task?.path().join("status"), "voluntary_ctxt_switches"))
            .sum()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.id(), signal)?)
    }

    /// Sends SIGTERM and waits for a clean end.
    pub fn stop(&mut self) -> Result<()> {
        self.signal(Signal::TERM)?;
        let started = Instant::now();
        loop {
            if let Some(status) = self.child.try_wait()? {
                // The JVM runs its shutdown hooks and then reports the signal, as 128 + 15.
                let clean = matches!(status.code(), Some(0 | 143));
                ensure!(clean, "it stopped with {status}: {}", self.log_tail());
                return Ok(());
            }
            ensure!(started.elapsed() < TIMEOUT, "it did not stop: {}", self.log_tail());
            sleep(Duration::from_millis(10));
        }
    }

    /// Sends SIGKILL and waits for the end.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    pub fn id(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn log_tail(&self) -> String {
        self.output().lines().tail(3).join(" / ")
    }

    fn proc(&self) -> PathBuf {
        format!("/proc/{}", self.child.id()).into()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// User and system time of all threads of the process with this folder in /proc.
pub fn cpu_seconds(process: &Path) -> Result<f64> {
    let stat = fs::read_to_string(process.join("stat"))?;
    // The name before the bracket may hold spaces.
    let (_, fields) = stat.rsplit_once(')').context("no name in /proc/PID/stat")?;
    let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>);
    Ok(ticks.sum::<Result<f64, _>>()? / TICKS_PER_SECOND)
}

/// The number after `key:` in a file of /proc.
pub fn proc_number(file: &Path, key: &str) -> Result<f64> {
    let text = fs::read_to_string(file)?;
    let rest = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
    let number = rest.and_then(|rest| rest.split_whitespace().next());
    Ok(number.with_context(|| format!("no {key} in {}", file.display()))?.parse()?)
}

/// Distinct loopback addresses on which nothing listens now.
pub fn free_addresses<const COUNT: usize>() -> Result<[SocketAddr; COUNT]> {
    let mut addresses = [SocketAddr::from((Ipv4Addr::LOCALHOST, 0)); COUNT];
    let held: Vec<_> = addresses.iter().map(TcpListener::bind).try_collect()?;
    for (address, listener) in addresses.iter_mut().zip(&held) {
        *address = listener.local_addr()?;
    }
    Ok(addresses)
}

/// The bytes in all files under `path`, less any holes in them.
pub fn disk_bytes(path: &Path) -> Result<u64> {
    let metadata = fs::symlink_metadata(path).with_context(|| path.display().to_string())?;
    if metadata.is_dir() {
        fs::read_dir(path)?.map(|entry| disk_bytes(&entry?.path())).sum()
    } else {
        Ok(metadata.len().min(metadata.blocks() * 512))
    }
}

/// Keeps the environment variables that start with `prefix` from `command`.
pub fn remove_variables(command: &mut Command, prefix: &str) {
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(prefix.as_bytes()) {
            command.env_remove(name);
        }
    }
}
