//! What the disk holds: when it is full, after deletes and retention, and for points without a time.

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Result, ensure};
use itertools::Itertools;
use memchr::memmem;
use saltline_sdk::Timestamp;
use tempfile::TempDir;

use super::reads::expect_rows;
use super::tools::{MB, Noise, filled, wait_until};
use crate::base::figure::{count, rounded};
use crate::base::http;
use crate::base::mqtt::Publisher;
use crate::base::process::{TIMEOUT, disk_bytes};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{MINUTE, Workload};

const HOUR: i64 = 60 * MINUTE;
/// Of a full disk. Each has a text of 1 KiB for every hour.
const DEVICES: u32 = 100;
/// How long ago their first hour was, which is more than any disk here holds.
const HOURS: u32 = 50_000;
/// Too short to be compressed.
const SECRET: &str = "Jv9KpZq7Xw";

/// A small file system in memory.
struct SmallDisk(TempDir);

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg(self.0.path()).status();
    }
}

/// A gateway that has stopped acknowledging, since its disk is down to `min_free`.
struct Full {
    gateway: Gateway,
    /// Dropped after its user.
    disk: SmallDisk,
    /// Those that were acknowledged.
    hours: u32,
}

impl Full {
    /// `None`, with `rows` marked as not run, if no disk can be mounted.
    fn new(runner: &mut Runner, rows: &[&str]) -> Result<Option<Self>> {
        let (config, folder) = (runner.config, runner.config.scratch()?);
        let size = format!("size={}m", config.count(512, 16));
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &size, "tmpfs"]).arg(folder.path());
        if !mount.status().is_ok_and(|status| status.success()) {
            for mut row in rows.iter().map(|name| Row::new(name, "A full disk", "")) {
                row.not_run(SALTLINE, &anyhow::anyhow!("mounting a small disk takes root"));
                runner.add([row]);
            }
            return Ok(None);
        }
        let (disk, home) = (SmallDisk(folder), config.scratch()?);
        std::os::unix::fs::symlink(disk.0.path(), home.path().join("data"))?;
        let mut full =
            Self { gateway: Gateway::start_in(config, home, |_, _| Ok(()))?, disk, hours: 0 };
        let (noise, start) = (Noise::new(), Timestamp::now().as_nanos() - i64::from(HOURS) * HOUR);
        let line = |number: u32| {
            let time = start + i64::from(number / DEVICES) * HOUR;
            format!("log,device=d{} text=\"{}\" {time}", number % DEVICES, noise.text(number, 1024))
        };
        // A checkpoint may make room again.
        let mut stored = Instant::now();
        while stored.elapsed() < Duration::from_secs(config.pick(8, 1)) {
            ensure!(full.hours < HOURS, "the disk never filled");
            let numbers = full.hours * DEVICES..(full.hours + 1) * DEVICES;
            match full.write(&numbers.map(line).join("\n")) {
                Ok(_) => (full.hours, stored) = (full.hours + 1, Instant::now()),
                Err(_) => thread::sleep(Duration::from_millis(100)),
            }
        }
        Ok(Some(full))
    }

    fn write(&self, lines: &str) -> Result<Vec<u8>> {
        let url = self.gateway.endpoint.write_url();
        http::post_within(Duration::from_secs(3), &url, lines.as_bytes())
    }

    fn used(&self) -> f64 {
        let disk = rustix::fs::statvfs(self.disk.0.path());
        disk.map_or(f64::NAN, |disk| ((disk.f_blocks - disk.f_bfree) * disk.f_frsize) as f64)
    }

    /// Records the share of the disk that `free` frees, which counts only if writing resumes.
    fn measure(
        &mut self,
        runner: &mut Runner,
        row: (&str, &str),
        free: impl FnOnce(&mut Gateway) -> Result<()>,
    ) -> Result<()> {
        let before = self.used();
        free(&mut self.gateway)?;
        let (seconds, _) = wait_until(runner.config, || self.used() < 0.6 * before);
        self.gateway.process.wait_until_idle(TIMEOUT)?;
        let freed = 100.0 * (1.0 - self.used() / before);
        let write = || self.write("m,device=new v=1");
        let (freed, note) = match write().or_else(|_| write()) {
            Ok(_) => (freed, format!("of {} MB, in {} s", rounded(before / MB), rounded(seconds))),
            Err(_) => (0.0, format!("{}% freed, and writing has not resumed", rounded(freed))),
        };
        runner.figure(row, (freed, "% freed"), AtLeast(40.0), note);
        Ok(())
    }
}

pub fn full_then_delete(runner: &mut Runner) -> Result<()> {
    let Some(mut full) = Full::new(runner, &["full-delete", "full-start"])? else { return Ok(()) };
    let endpoint = full.gateway.endpoint;
    let points = |device| endpoint.url(&format!("devices/d{device}/points"), &[("from", "0")]);
    full.measure(runner, ("full-delete", "A full disk, then half the devices deleted"), |_| {
        (0..DEVICES).step_by(2).try_for_each(|device| http::delete(&points(device)).map(drop))
    })?;

    full.gateway.process.kill();
    let mut filler = File::create(full.disk.0.path().join("filler"))?;
    let _ = io::copy(&mut io::Read::take(io::repeat(1), 8 << 30), &mut filler);
    let started = Instant::now();
    full.gateway.restart_with(&[])?;
    expect_rows(&format!("{}&format=csv&limit={}", points(1), full.hours), full.hours.into())?;
    let row = ("full-start", "From a start with no byte free to a whole answer");
    runner.figure(row, (started.elapsed().as_secs_f64(), "s"), AtMost(3.0), "");
    Ok(())
}

pub fn full_then_expire(runner: &mut Runner) -> Result<()> {
    let Some(mut full) = Full::new(runner, &["full-retention"])? else { return Ok(()) };
    let keep = format!("{}h", HOURS - full.hours / 2);
    let row = ("full-retention", "A full disk, then a retention that half the points have passed");
    full.measure(runner, row, |gateway| shorten_retention(gateway, &keep))
}

fn shorten_retention(gateway: &mut Gateway, keep: &str) -> Result<()> {
    gateway.stop()?;
    gateway.restart_with(&["--retention", keep, "--confirm-retention", keep])
}

pub fn delete_hour(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let history = config.hours(6);
    let mut gateway = filled(config, &history)?;
    let hour = config.hour().until(history.range().end).earlier(3).range();
    let [from, to] = [hour.start, hour.end].map(|time| time.to_string());
    let path = format!("devices/{}/points", history.device_id(history.devices / 2));
    let point = format!(r#"{{"ts":{from},"note":"{SECRET}"}}"#);
    http::post(&gateway.endpoint.url(&path, &[]), point.as_bytes())?;
    gateway.settle()?;
    let (folder, segments) = (gateway.data_folder(), gateway.data_folder().join("segments"));
    ensure!(holds_secret(&folder), "the text cannot be found even before its delete");
    let size = disk_bytes(&segments)? as f64;
    // The numbers cannot be searched for, so at least half their share of the bytes must go.
    let size_after = size - size / f64::from(history.devices * 6) / 2.0;
    let is_smaller = || disk_bytes(&segments).is_ok_and(|bytes| bytes as f64 <= size_after);

    let before = gateway.process.written_bytes()?;
    http::delete(&gateway.endpoint.url(&path, &[("from", &from), ("to", &to)]))?;
    let (seconds, gave_up) = wait_until(config, || is_smaller() && !holds_secret(&folder));
    gateway.process.wait_until_idle(TIMEOUT)?;
    let written = (gateway.process.written_bytes()? - before) / MB;
    let left = gateway.endpoint.url(&path, &[("from", "0"), ("format", "csv")]);
    expect_rows(&left, (history.rounds - config.hour().rounds).into())?;
    let work = format!("Writes for deleting one device's hour from {} MB", rounded(size / MB));
    runner.figure(("delete-written", work), (written, "MB"), AtMost(5.0), "");
    let row = ("delete-gone", "Until its bytes have left every file");
    runner.figure(row, (seconds, "s"), AtMost(30.0), gave_up);
    Ok(())
}

fn holds_secret(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds_secret(&entry.path())),
        Err(_) => memmem::find(&fs::read(path).unwrap_or_default(), SECRET.as_bytes()).is_some(),
    }
}

pub fn retention(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, a_day) = (config.count(100, 3), config.pick(96, 2));
    let days = |days: u32| Workload::every(24 * HOUR / i64::from(a_day), devices, days * a_day);
    let live = filled(config, &days(400))?.stop()? as f64;
    let mut gateway = filled(config, &days(730))?;
    let before = disk_bytes(&gateway.data_folder())?;
    shorten_retention(&mut gateway, "400d")?;
    let is_less = |bytes| bytes < before / 10 * 9;
    wait_until(config, || disk_bytes(&gateway.data_folder()).is_ok_and(is_less));
    gateway.process.wait_until_idle(TIMEOUT)?;
    let ratio = gateway.stop()? as f64 / live;
    let work = format!("Disk for two years of {} devices, 400 days kept", count(devices));
    let note = format!("{} MB before, {} MB live", rounded(before as f64 / MB), rounded(live / MB));
    runner.figure(("retention-disk", work), (ratio, "× the live data"), AtMost(1.2), note);
    Ok(())
}

pub fn untimed(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, rounds) = (config.count(100, 3), config.pick(3000, 20));
    let mut gateway = Gateway::start(config)?;
    let empty = gateway.stop()?;
    gateway.restart()?;
    let mut publisher = Publisher::connect(gateway.endpoint.mqtt, "sensors", TIMEOUT)?;
    let (mut random, mut levels) = (fastrand::Rng::with_seed(1), vec![5000; devices as usize]);
    for _ in 0..rounds {
        for (device, level) in levels.iter_mut().enumerate() {
            *level += random.i32(-5..=5);
            let json = format!("{{\"temp\":{}.{:02}}}", *level / 100, *level % 100);
            publisher.publish(&format!("sensor-{device}"), &json)?;
        }
        (0..devices).try_for_each(|_| publisher.acknowledgement())?;
        // As a network would, so that the steps between arrivals differ.
        thread::sleep(Duration::from_micros(random.u64(..16_000)));
    }
    let url = gateway.endpoint.url("devices/sensor-0/points", &[("format", "csv")]);
    expect_rows(&url, rounds.into())?;
    let bytes = gateway.stop()?.saturating_sub(empty) as f64 / f64::from(devices * rounds);
    let work = format!("{} points of one metric without a time", count(devices * rounds));
    runner.figure(("untimed-disk", work), (bytes, "bytes a value"), AtMost(1.6), "");
    Ok(())
}
