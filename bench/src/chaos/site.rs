//! One gateway and its senders, from empty disks on.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use fastrand::Rng;

use super::device::Device;
use super::disk::{Disk, Ignored};
use super::host::Host;
use super::plain::{Plain, Route};
use super::proxy::Proxy;
use super::tally::Tally;
use super::{RETENTION, Sabotage};

/// A sender's steps while it waits for a fault to strike.
const STEPS_MAX: u32 = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Gateway,
    Device(usize),
}

pub struct Site<'a> {
    pub devices: [Device; 2],
    pub plain: [Plain; 2],
    pub gateway: Host,
    pub proxy: Proxy,
    pub http: Option<SocketAddr>,
    /// Seconds by which the gateway's clock is wrong.
    pub clock_error: i64,
    /// The gateway's files that have had a bit flipped, each with the length of its damage report by then.
    pub flipped: Vec<(String, usize)>,
    pub tally: Tally,
    pub random: Rng,
    program: &'a Path,
}

impl<'a> Site<'a> {
    pub fn new(
        folder: &Path,
        program: &'a Path,
        clock_library: &Path,
        sabotage: Option<Sabotage>,
        mut random: Rng,
    ) -> Result<Self> {
        let (at_gateway, at_devices) = match sabotage {
            None => (None, None),
            Some(Sabotage::Log) => (Some(Ignored::Appends), None),
            Some(Sabotage::Spool) => (None, Some(Ignored::Appends)),
            Some(Sabotage::Folders) => (Some(Ignored::Folders), Some(Ignored::Folders)),
        };
        let host = |name, ignored| Host::new(folder, name, clock_library, ignored);
        let devices = [host("sdk0", at_devices)?, host("sdk1", at_devices)?];
        Ok(Self {
            devices: devices.map(|host| Device::new(host, random.fork())),
            plain: ["plain0", "plain1"].map(|device| Plain::new(device, random.fork())),
            gateway: host("gateway", at_gateway)?,
            proxy: Proxy::start()?,
            http: None,
            clock_error: 0,
            flipped: Vec::new(),
            tally: Tally::default(),
            random,
            program,
        })
    }

    pub fn host(&mut self, end: End) -> &mut Host {
        match end {
            End::Gateway => &mut self.gateway,
            End::Device(device) => &mut self.devices[device].host,
        }
    }

    pub fn kill(&mut self, end: End) {
        if end == End::Gateway {
            self.proxy.point_at(None);
            self.http = None;
            self.plain.iter_mut().for_each(Plain::hang_up);
        }
        self.host(end).kill();
    }

    pub fn start(&mut self, end: End) -> Result<()> {
        self.kill(end);
        match end {
            End::Gateway => self.start_gateway().context("the gateway did not start"),
            End::Device(device) => self.devices[device].start(self.proxy.address),
        }
    }

    /// Starts what the harness has killed. A program that ends by itself stays down, and fails the check.
    pub fn start_all(&mut self) -> Result<()> {
        for end in [End::Gateway, End::Device(0), End::Device(1)] {
            if self.host(end).process.is_none() {
                self.start(end)?;
            }
        }
        Ok(())
    }

    fn start_gateway(&mut self) -> Result<()> {
        let mut command = Command::new(self.program);
        command.arg("serve").arg("--data").arg(self.gateway.disk.path.join("data"));
        command.args(["--mqtt", "127.0.0.1:0", "--http", "127.0.0.1:0", "--max-future", "2d"]);
        command.args(["--retention", &format!("{}s", RETENTION.as_secs())]);
        let process = self.gateway.start(&mut command, Stdio::null())?;
        let (log, mut addresses) = (process.log().to_owned(), None);
        process.wait_until(|| {
            addresses = std::fs::read_to_string(&log).ok().as_deref().and_then(ready_on);
            addresses.is_some()
        })?;
        self.proxy.point_at(addresses.map(|(mqtt, _)| mqtt));
        self.http = addresses.map(|(_, http)| http);
        Ok(())
    }

    pub fn set_gateway_clock(&mut self, seconds: i64) -> Result<()> {
        self.clock_error = seconds;
        self.gateway.set_clock(seconds)
    }

    /// Keeps every sender busy, for at least one step, while `meanwhile` runs. That gets the disk of
    /// `end`, the proxy, and a function that waits for a condition unless the senders finish first.
    pub fn under_load<T>(
        &mut self,
        end: End,
        patience: Duration,
        meanwhile: impl FnOnce(&Disk, &Proxy, &dyn Fn(&dyn Fn() -> bool)) -> T,
    ) -> Result<T> {
        self.start_all()?;
        let (mqtt, http) = (self.proxy.address, self.http.context("the gateway is down")?);
        let route = Route { mqtt, http, patience, gateway_clock_is_wrong: self.clock_error != 0 };
        let disk = self.host(end).disk.handle();
        // A clock that is ahead has the SDK's points refused for now, and a step would wait for them.
        let devices = if self.clock_error > 0 { &mut [] } else { &mut self.devices[..] };
        let is_over = &AtomicBool::new(false);
        // A step fails when the fault strikes it. The check that follows shows what that cost.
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
            let plain = self
                .plain
                .iter_mut()
                .map(|plain| scope.spawn(move || repeat(&mut || plain.step(route))));
            let devices = devices
                .iter_mut()
                .map(|device| scope.spawn(move || repeat(&mut || device.step(patience))));
            let senders: Vec<_> = plain.chain(devices).collect();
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

/// The MQTT and HTTP addresses in the gateway's log.
fn ready_on(log: &str) -> Option<(SocketAddr, SocketAddr)> {
    let (line, _) = log.split_once("ready on mqtt://")?.1.split_once('\n')?;
    let (mqtt, http) = line.split_once(" and http://")?;
    Some((mqtt.parse().ok()?, http.parse().ok()?))
}
