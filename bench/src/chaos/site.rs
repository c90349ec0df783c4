//! One gateway and its senders, from empty disks on.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::device::Device;
use super::disk::{Disk, Ignored};
use super::fleet::Fleet;
use super::host::Host;
use super::ledger::Ledger;
use super::messages::Messages;
use super::plain::{Plain, RETENTION, Route};
use super::reader::{self, Reader};
use super::stats::{Kind, Stats};
use crate::base::proxy::Proxy;

/// A sender's steps while it waits for a fault to take effect.
const STEPS_MAX: u32 = 25;
/// How long senders wait for an answer.
pub const USUAL_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HostId {
    Gateway,
    Device(usize),
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum IgnoredSyncs {
    Log,
    Spool,
    Folders,
}

/// What all sites of a run share.
pub struct Setup {
    pub program: PathBuf,
    pub clock_library: PathBuf,
    pub ignored_syncs: Option<IgnoredSyncs>,
    /// The kinds of faults to choose from, or none for all.
    pub only: Vec<Kind>,
}

pub struct Site<'a> {
    pub devices: [Device; 2],
    pub plain: [Plain; 2],
    pub fleet: Fleet,
    pub messages: Messages,
    /// The length of the gateway's damage report when `messages` were last found whole.
    pub reported_before_messages: usize,
    pub gateway: Host,
    pub proxy: Proxy,
    http: Option<Reader>,
    /// Seconds by which the gateway's clock is wrong.
    pub clock_error: i64,
    /// The gateway's files that have had a bit flipped, each with the length of its damage report by then.
    pub flipped: Vec<(String, usize)>,
    /// Whether a start without room has left the rejects in the tree of the tags.
    pub has_shared_tree: bool,
    pub stats: Stats,
    pub random: Rng,
    pub only: &'a [Kind],
    pub program: &'a Path,
    pub folder: PathBuf,
}

impl<'a> Site<'a> {
    pub fn new(folder: &Path, setup: &'a Setup, mut random: Rng) -> Result<Self> {
        let (at_gateway, at_devices) = match setup.ignored_syncs {
            None => (None, None),
            Some(IgnoredSyncs::Log) => (Some(Ignored::Appends), None),
            Some(IgnoredSyncs::Spool) => (None, Some(Ignored::Appends)),
            Some(IgnoredSyncs::Folders) => (Some(Ignored::Folders), Some(Ignored::Folders)),
        };
        let host = |name, ignored| Host::new(folder, name, &setup.clock_library, ignored);
        let devices = [host("sdk0", at_devices)?, host("sdk1", at_devices)?];
        Ok(Self {
            devices: devices.map(|host| Device::new(host, random.fork())),
            plain: ["plain0", "plain1"].map(|device| Plain::new(device, random.fork())),
            fleet: Fleet::new(random.fork()),
            messages: Messages::new("relay", random.fork()),
            reported_before_messages: 0,
            gateway: host("gateway", at_gateway)?,
            proxy: Proxy::start()?,
            http: None,
            clock_error: 0,
            flipped: Vec::new(),
            has_shared_tree: false,
            stats: Stats::default(),
            random,
            only: &setup.only,
            program: &setup.program,
            folder: folder.into(),
        })
    }

    pub fn reader(&self) -> Result<Reader> {
        self.http.context("the gateway is down")
    }

    pub fn route(&self, timeout: Duration) -> Result<Route> {
        let (mqtt, http) = (self.proxy.address, self.reader()?);
        Ok(Route { mqtt, http, timeout, gateway_clock_is_wrong: self.clock_error != 0 })
    }

    /// Those of the SDK's devices come first.
    pub fn ledgers(&self) -> impl Iterator<Item = &Ledger> {
        let sdk = self.devices.iter().map(|device| &device.ledger);
        sdk.chain(self.plain.iter().map(|plain| &plain.ledger)).chain(&self.fleet.ledgers)
    }

    pub fn ledgers_mut(&mut self) -> impl Iterator<Item = &mut Ledger> {
        let sdk = self.devices.iter_mut().map(|device| &mut device.ledger);
        sdk.chain(self.plain.iter_mut().map(|plain| &mut plain.ledger))
            .chain(&mut self.fleet.ledgers)
    }

    pub fn host(&mut self, at: HostId) -> &mut Host {
        match at {
            HostId::Gateway => &mut self.gateway,
            HostId::Device(device) => &mut self.devices[device].host,
        }
    }

    pub fn kill(&mut self, at: HostId) {
        if at == HostId::Gateway {
            self.proxy.point_at(None);
            self.http = None;
            self.plain.iter_mut().for_each(Plain::disconnect);
            self.messages.disconnect();
        }
        self.host(at).kill();
    }

    pub fn start(&mut self, at: HostId) -> Result<()> {
        self.kill(at);
        match at {
            HostId::Gateway => self.start_gateway(&format!("{}s", RETENTION.as_secs())),
            HostId::Device(device) => self.devices[device].start(self.proxy.address),
        }
    }

    /// Starts what the harness has killed. A program that ends by itself stays down, and fails the check.
    pub fn start_all(&mut self) -> Result<()> {
        for at in [HostId::Gateway, HostId::Device(0), HostId::Device(1)] {
            if self.host(at).process.is_none() {
                self.start(at)?;
            }
        }
        Ok(())
    }

    pub fn start_gateway(&mut self, retention: &str) -> Result<()> {
        let mut command = reader::serve(self.program, &self.gateway.disk.path.join("data"));
        command.args(["--retention", retention, "--confirm-retention", retention]);
        let process = self.gateway.start(&mut command, Stdio::null())?;
        let (mqtt, http) = reader::addresses(process)?;
        self.has_shared_tree |= process.output().contains("bulk data stays in one tree");
        self.proxy.point_at(Some(mqtt));
        self.http = Some(http);
        Ok(())
    }

    pub fn set_gateway_clock(&mut self, seconds: i64) -> Result<()> {
        self.clock_error = seconds;
        self.gateway.set_clock(seconds)
    }

    /// Keeps every sender busy, for at least one step, while `meanwhile` runs. That gets the disk
    /// `at` one host, the proxy, and a function that waits for a condition unless the senders finish first.
    pub fn under_load<T>(
        &mut self,
        at: HostId,
        timeout: Duration,
        meanwhile: impl FnOnce(&Disk, &Proxy, &dyn Fn(&dyn Fn() -> bool)) -> T,
    ) -> Result<T> {
        self.start_all()?;
        let route = self.route(timeout)?;
        let disk = self.host(at).disk.handle();
        // A clock that is ahead has the SDK's points refused for now, and a step would wait for them.
        let devices = if self.clock_error > 0 { &mut [] } else { &mut self.devices[..] };
        let is_over = &AtomicBool::new(false);
        // A step fails when the fault hits it. The check that follows shows what that cost.
        let repeat = &|step: &mut dyn FnMut() -> Result<()>| {
            for _ in 0..STEPS_MAX {
                if step().is_err() {
                    sleep(Duration::from_millis(10));
                }
                if is_over.load(Ordering::Relaxed) {
                    break;
                }
            }
        };
        Ok(thread::scope(|scope| {
            let (fleet, messages) = (&mut self.fleet, &mut self.messages);
            let mut senders = vec![scope.spawn(move || repeat(&mut || messages.step(route)))];
            if !route.gateway_clock_is_wrong {
                senders.push(scope.spawn(move || repeat(&mut || fleet.step(route.http))));
            }
            for plain in &mut self.plain {
                senders.push(scope.spawn(move || repeat(&mut || plain.step(route))));
            }
            for device in devices {
                senders.push(scope.spawn(move || repeat(&mut || device.step(route))));
            }
            let outcome = meanwhile(&disk, &self.proxy, &|is_due| {
                while !is_due() && !senders.iter().all(|sender| sender.is_finished()) {
                    sleep(Duration::from_millis(2));
                }
            });
            is_over.store(true, Ordering::Relaxed);
            outcome
        }))
    }
}
