//! Comparing what the gateway holds with the ledgers, once the faults are over.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::is_interrupted;
use super::ledger::{Ledger, Point};
use super::site::{End, Site};
use crate::http;

/// How long a program may take to get over a fault by itself.
const RECOVERY_MAX: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Excuse {
    None,
    /// A bit has just been flipped there. That may cost data, if it is reported.
    FlipAt(End),
}

impl Site<'_> {
    pub fn check(&mut self, excuse: Excuse) -> Result<()> {
        self.tally.note("check".into());
        self.set_gateway_clock(0)?;
        self.start_all()?;
        eventually(|| self.get("/readyz", &[])).context("the gateway did not resume")?;
        for device in &mut self.devices {
            let started = Instant::now();
            while let Some(obstacle) = device.flush()? {
                ensure!(
                    started.elapsed() < RECOVERY_MAX,
                    "{} is stuck: {obstacle}",
                    device.host.name
                );
                sleep(Duration::from_millis(20));
            }
        }

        let mut lost = 0;
        for sender in 0..self.devices.len() {
            let is_reported = excuse == Excuse::FlipAt(End::Device(sender))
                && self.devices[sender].reports_damage;
            let losses = self.check_points(&self.devices[sender].ledger, excuse, is_reported)?;
            self.devices[sender].ledger.write_off(&losses);
            lost += losses.len();
        }
        let rejects = self.get_data("/api/v1/rejects", &[("limit", "10000")])?;
        for sender in 0..self.plain.len() {
            let losses = self.check_points(&self.plain[sender].ledger, excuse, false)?;
            self.plain[sender].ledger.write_off(&losses);
            lost += losses.len() + self.check_strays(sender, &rejects, excuse)?;
        }
        self.check_report()?;

        if let Excuse::FlipAt(end) = excuse {
            let is_reported = match end {
                End::Gateway => !self.reports_of_last_flip().is_empty(),
                End::Device(device) => self.devices[device].reports_damage,
            };
            self.tally.count_flip(is_reported, lost as u64);
        }
        self.tally.checks += 1;
        Ok(())
    }

    pub fn damage_report(&self) -> String {
        self.gateway.disk.read("data/damaged/REPORT.txt")
    }

    /// Returns the losses that are excused.
    fn check_points(&self, ledger: &Ledger, excuse: Excuse, is_reported: bool) -> Result<Vec<i64>> {
        let device = &ledger.device;
        let stored = self.points(device)?;
        let losses = ledger.losses(&stored)?;
        if let Some(&time) = losses.first() {
            let (count, example) = (losses.len(), ledger.describe(time, &stored));
            ensure!(
                is_reported || self.gateway_owns_up(device, &losses, excuse),
                "{count} acknowledged writes or deletes of {device} are lost; {example}"
            );
        }
        // A lost page leaves its newest point among the latest values, where it was kept too.
        if !self.flipped.iter().any(|(file, _)| file.ends_with(".seg")) {
            // A write that a sender has given up on may land between the two queries.
            eventually(|| self.check_latest(device))?;
        }
        Ok(losses)
    }

    fn check_latest(&self, device: &str) -> Result<()> {
        let path = format!("/api/v1/devices/{device}");
        let newest = self.get_data(&format!("{path}/points"), &[("from", "0"), ("limit", "1")])?;
        let latest = self.get_data(&format!("{path}/latest"), &[])?;
        let (newest, latest) = (&newest["points"][0], &latest["metrics"]["serial"]);
        let agree = latest["ts"] == newest["ts"] && latest["value"] == newest["metrics"]["serial"];
        ensure!(
            agree,
            "the latest value of {device} is {latest}, but its newest point is {newest}"
        );
        Ok(())
    }

    /// Returns how many losses are excused.
    fn check_strays(&mut self, sender: usize, rejects: &Value, excuse: Excuse) -> Result<usize> {
        let device = self.plain[sender].stray_device();
        let mut points = self.points(&device)?;
        let rejects = rejects["rejects"].as_array().context("no list of rejects")?;
        for reject in rejects.iter().filter(|reject| reject["device"] == *device) {
            let mut payload: Value =
                serde_json::from_str(reject["payload"].as_str().unwrap_or_default())?;
            points.push(Point { ts: 0, metrics: payload["metrics"].take() });
        }
        let found =
            points.iter().map(|point| point.serial(&device)).collect::<Result<BTreeSet<_>>>()?;
        let lost = self.plain[sender].lost_strays(&found);
        // Damage in the catalog is met only when that part of it is read, which may be much later.
        let is_catalog_lost = self
            .flipped
            .iter()
            .any(|flip| flip.0 == "catalog" && !self.reports_of(flip).is_empty());
        let are_rejects = lost.iter().all(|serial| self.plain[sender].strays[serial].is_none());
        ensure!(
            lost.is_empty()
                || (is_catalog_lost && are_rejects)
                || self.gateway_owns_up(&device, &[], excuse),
            "the acknowledged messages {lost:?} of {device} are lost, from both points and rejects"
        );
        self.plain[sender].strays.retain(|serial, _| !lost.contains(serial));
        Ok(lost.len())
    }

    /// No fault but a flip may damage a file, except that a log's unacknowledged end can be torn.
    fn check_report(&self) -> Result<()> {
        let is_explained = |line: &&str| {
            line.contains("data/log/") || self.flipped.iter().any(|(file, _)| line.contains(file))
        };
        match self.damage_report().lines().find(|line| !is_explained(line)) {
            Some(line) => bail!("the gateway reports damage that no flipped bit explains: {line}"),
            None => Ok(()),
        }
    }

    /// Whether the gateway has reported the file that was just flipped. For a segment it must have
    /// named `device` and a range that holds `times`.
    fn gateway_owns_up(&self, device: &str, times: &[i64], excuse: Excuse) -> bool {
        let covers = |line: &String| {
            if !line.contains(".seg") {
                return !line.starts_with("the catalog");
            }
            range_named(line, device)
                .is_some_and(|range| times.iter().all(|time| range.contains(time)))
        };
        excuse == Excuse::FlipAt(End::Gateway) && self.reports_of_last_flip().iter().any(covers)
    }

    fn reports_of_last_flip(&self) -> Vec<String> {
        self.flipped.last().map(|flip| self.reports_of(flip)).unwrap_or_default()
    }

    fn reports_of(&self, (file, earlier_bytes): &(String, usize)) -> Vec<String> {
        let report = self.damage_report();
        let lines = report.get(*earlier_bytes..).unwrap_or_default().lines();
        lines.filter(|line| line.contains(file)).map(String::from).collect()
    }

    fn points(&self, device: &str) -> Result<Vec<Point>> {
        let path = format!("/api/v1/devices/{device}/points");
        let mut answer = self.get_data(&path, &[("from", "0"), ("epoch", "ns")])?;
        let points = answer.get_mut("points").map(Value::take).map(serde_json::from_value);
        Ok(points.transpose()?.unwrap_or_default())
    }

    /// Null for a 404. A query may fail only while the gateway repairs a flipped bit.
    fn get_data(&self, path: &str, query: &[(&str, &str)]) -> Result<Value> {
        let get = || self.get(path, query);
        let body = if self.flipped.is_empty() { get() } else { eventually(get) }?;
        Ok(body.map(|body| serde_json::from_slice(&body)).transpose()?.unwrap_or_default())
    }

    fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Option<Vec<u8>>> {
        http::get_if_found(&http::url(self.http.context("the gateway is down")?, path, query))
    }
}

/// The times of `device` in a line of the damage report.
fn range_named(line: &str, device: &str) -> Option<RangeInclusive<i64>> {
    let (_, rest) = line.split_once(&format!("{device:?} from "))?;
    let (from, to) = rest.split([',', ';']).next()?.split_once(" to ")?;
    let nanos = |text: &str| Some(text.parse::<jiff::Timestamp>().ok()?.as_nanosecond() as i64);
    Some(nanos(from)?..=nanos(to)?)
}

fn eventually<T>(attempt: impl Fn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            Err(_) if started.elapsed() < RECOVERY_MAX && !is_interrupted() => {
                sleep(Duration::from_millis(50))
            }
            outcome => return outcome,
        }
    }
}
