//! A device program that uses the SDK, in a process of its own, and the harness's end of it.
//!
//! They exchange lines of JSON over a socket, which is the program's standard input.

use std::io::{BufRead, BufReader, Write, stdin};
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use fastrand::Rng;
use saltline_sdk::{Client, RefusedPoint, Timestamp, Value};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::host::Host;
use super::ledger::{Ledger, Serial, first_time, metrics};
use super::plain::Route;
use super::stamps::{self, Stamps};
use crate::base::process::TIMEOUT;

#[derive(Serialize, Deserialize)]
struct Request {
    writes: Vec<(i64, Serial)>,
    /// For `write_now`.
    stamps: Vec<Serial>,
    then: Then,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum Then {
    Nothing,
    Sync,
    Flush(Duration),
}

#[derive(Serialize, Deserialize)]
struct Answer {
    /// The writes that `write_point` took.
    accepted: Vec<(i64, Serial)>,
    stamps: Vec<Serial>,
    /// Why the sync or flush failed.
    error: Option<String>,
    reports_damage: bool,
    /// A point that was rejected, other than for its boot or its age.
    rejected: Option<String>,
}

struct Channel(BufReader<UnixStream>);

impl Channel {
    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        Ok(self.0.get_mut().write_all((serde_json::to_string(message)? + "\n").as_bytes())?)
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        let line = (&mut self.0).lines().next().context("the other process has ended")??;
        Ok(serde_json::from_str(&line)?)
    }
}

#[derive(clap::Args)]
pub struct Program {
    device: String,
    gateway: SocketAddr,
    spool: PathBuf,
}

impl Program {
    /// Does as it is told until the harness hangs up.
    pub fn run(&self) -> Result<()> {
        let mut line = Channel(BufReader::new(stdin().as_fd().try_clone_to_owned()?.into()));
        let (rejected, stamped) = (Arc::new(OnceLock::new()), stamps::device(&self.device));
        let note = {
            let (rejected, stamped) = (rejected.clone(), stamped.clone());
            move |point: &RefusedPoint| {
                let is_usual =
                    point.device == stamped && ["unknown_time", "expired"].contains(&&*point.code);
                if point.permanent && !is_usual {
                    rejected.get_or_init(|| point.to_string());
                }
            }
        };
        let client = Client::builder(format!("mqtt://{}", self.gateway))
            .on_refusal(note)
            // The harness moves this machine's clock, whatever the real one's file says.
            .clock_synced_file(self.spool.join("never"))
            // Points wait in the spool until a flush, and fill a segment every few batches.
            .send_interval(Duration::from_secs(3600))
            .spool_bytes_max(32 << 10)
            .batch_points(4)
            .open(&self.spool)?;
        loop {
            let Request { writes: mut accepted, mut stamps, then } = line.receive()?;
            accepted.retain(|&(time, serial)| {
                let time = Timestamp::from_nanos(time);
                client.write_point(&self.device, time, typed(&self.device, serial)).is_ok()
            });
            stamps.retain(|&serial| client.write_now(&stamped, typed(&stamped, serial)).is_ok());
            let outcome = match then {
                Then::Nothing => Ok(()),
                Then::Sync => client.sync_blocking(),
                Then::Flush(timeout) => client.flush_blocking(timeout),
            };
            let stats = client.stats();
            // A flush reports refused points only once.
            let is_waiting = matches!(then, Then::Flush(_)) && stats.refused > 0;
            let waiting = is_waiting.then(|| format!("{} points are refused", stats.refused));
            line.send(&Answer {
                accepted,
                stamps,
                error: outcome.err().map(|error| error.to_string()).or(waiting),
                reports_damage: stats.lost + client.recovery().damaged_bytes > 0,
                rejected: rejected.get().cloned(),
            })?;
        }
    }
}

pub fn typed(device: &str, serial: Serial) -> Vec<(String, Value)> {
    let metrics = metrics(device, serial);
    let typed = metrics.as_object().into_iter().flatten().map(|(name, value)| {
        let value = match value {
            serde_json::Value::Bool(flag) => Value::from(*flag),
            serde_json::Value::String(text) => Value::from(text.as_str()),
            number => Value::from(number.as_f64()),
        };
        (name.clone(), value)
    });
    typed.collect()
}

pub struct Device {
    pub host: Host,
    pub ledger: Ledger,
    pub stamps: Stamps,
    /// Whether the running program has said that its spool is damaged.
    pub reports_damage: bool,
    line: Option<Channel>,
    /// Accepted by the running program. The next sync or flush acknowledges them.
    unsynced: Vec<(i64, Serial)>,
    unsynced_stamps: Vec<Serial>,
    random: Rng,
}

impl Device {
    pub fn new(host: Host, random: Rng) -> Self {
        let ledger = Ledger::new(&host.name, first_time());
        let (stamps, unsynced, unsynced_stamps) = Default::default();
        Self {
            host,
            ledger,
            stamps,
            reports_damage: false,
            line: None,
            unsynced,
            unsynced_stamps,
            random,
        }
    }

    /// Returns once the spool is open.
    pub fn start(&mut self, gateway: SocketAddr) -> Result<()> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(TIMEOUT))?;
        (self.line, self.unsynced) = (Some(Channel(BufReader::new(ours))), Vec::new());
        self.unsynced_stamps.clear();
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["chaos-device", &self.host.name, &gateway.to_string()]);
        command.arg(self.host.disk.path.join("spool"));
        self.host.start(&mut command, OwnedFd::from(theirs).into())?;
        // It holds a copy of their end, which would hide the end of the process.
        drop(command);
        self.ask(Vec::new(), Vec::new(), Then::Nothing).map(drop)
    }

    /// Writes a few points, and mostly syncs or flushes them.
    pub fn step(&mut self, route: Route) -> Result<()> {
        // A gateway whose own clock is wrong would be believed.
        let count = if route.gateway_clock_is_wrong { 0 } else { self.random.u8(..3) };
        let stamps = self.stamps.begin(count, self.host.boot);
        let count = self.random.u8(1..8);
        let writes = (0..count).map(|_| self.ledger.next_write(&mut self.random)).collect();
        let then = match self.random.u8(..5) {
            0 => Then::Nothing,
            1 => Then::Flush(route.timeout.min(Duration::from_millis(300))),
            _ => Then::Sync,
        };
        self.ask(writes, stamps, then)?.map_or(Ok(()), |error| bail!(error))
    }

    /// Syncs a few points of `write_now`.
    pub fn stamp(&mut self) -> Result<()> {
        let stamps = self.stamps.begin(3, self.host.boot);
        self.ask(Vec::new(), stamps, Then::Sync).map(drop)
    }

    /// Returns why the gateway has not stored everything yet, if so.
    pub fn flush(&mut self) -> Result<Option<String>> {
        self.ask(Vec::new(), Vec::new(), Then::Flush(Duration::from_secs(1)))
    }

    fn ask(
        &mut self,
        writes: Vec<(i64, Serial)>,
        stamps: Vec<Serial>,
        then: Then,
    ) -> Result<Option<String>> {
        let line = self.line.as_mut().context("the device was never started")?;
        let answer =
            line.send(&Request { writes, stamps, then }).and_then(|()| line.receive::<Answer>());
        let answer = answer.with_context(|| {
            let log_tail = self.host.process.as_ref().map(|process| process.log_tail());
            format!("{} does not answer: {}", self.host.name, log_tail.unwrap_or_default())
        })?;
        if let Some(point) = answer.rejected {
            bail!("the gateway rejected {point}");
        }
        self.stamps.end(&answer.stamps);
        self.unsynced_stamps.extend(answer.stamps);
        self.reports_damage = answer.reports_damage;
        self.unsynced.extend(answer.accepted);
        if answer.error.is_none() && !matches!(then, Then::Nothing) {
            self.unsynced.drain(..).for_each(|write| self.ledger.acknowledge(write));
            self.stamps.acknowledge(self.unsynced_stamps.drain(..));
        }
        Ok(answer.error)
    }
}
