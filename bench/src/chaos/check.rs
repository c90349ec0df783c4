//! Comparing what the gateway holds with the ledgers, once the faults are over.

use std::collections::BTreeSet;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use saltline_sdk::Timestamp;
use saltline_sdk::wire::Batch;
use serde_json::Value;

use super::interrupt::is_interrupted;
use super::ledger::{Ledger, Point};
use super::messages::Messages;
use super::plain::RETENTION;
use super::reader::{Answer, Loss, Reader};
use super::site::{HostId, Site, USUAL_TIMEOUT};
use super::stamps;
use super::stats::Kind;
use crate::base::http;

/// How long a program may take to get over a fault by itself.
const RECOVERY_MAX: Duration = Duration::from_secs(60);

/// The loss that a check accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allowed {
    None,
    /// A bit has just been flipped there. That may cost data, if it is reported.
    FlipAt(HostId),
}

impl Site<'_> {
    pub fn check(&mut self, allowed: Allowed) -> Result<()> {
        self.stats.note("check".into());
        self.set_gateway_clock(0)?;
        self.start_all()?;
        let ready = http::url(self.reader()?.0, "/readyz", &[]);
        eventually(|| http::get(&ready)).context("the gateway did not resume")?;
        for device in &mut self.devices {
            let started = Instant::now();
            while let Some(obstacle) = device.flush()? {
                let name = &device.host.name;
                ensure!(started.elapsed() < RECOVERY_MAX, "{name} is stuck: {obstacle}");
                sleep(Duration::from_millis(20));
            }
        }

        let (mut lost, mut recorded) = self.check_ledgers(allowed)?;
        if !recorded.is_empty() {
            self.check_losses_last(&recorded)?;
            let gateway = self.reader()?;
            let accept = |loss| match gateway.accept(loss) {
                Err(_) if has_expired(loss) => Ok(()),
                accepted => accepted,
            };
            recorded.iter().try_for_each(|loss| eventually(|| accept(loss)))?;
            self.stats.note(format!("accepted {recorded:?}"));
            self.stats.losses_accepted += recorded.len() as u64;
            // What is left must be the same as in the partial answers, and is whole from now on.
            let more;
            (more, recorded) = self.check_ledgers(allowed)?;
            lost += more;
        }
        if recorded.is_empty() {
            let gateway = self.reader()?;
            // A write that a sender has given up on may land between two queries.
            self.ledgers()
                .try_for_each(|ledger| eventually(|| check_summaries(gateway, &ledger.device)))?;
        }
        self.check_messages()?;
        self.check_report()?;

        if let Allowed::FlipAt(at) = allowed {
            let is_reported = match at {
                HostId::Gateway => !self.reports_of_last_flip().is_empty(),
                HostId::Device(device) => self.devices[device].reports_damage,
            };
            self.stats.count_flip(is_reported, lost as u64);
        }
        self.stats.checks += 1;
        Ok(())
    }

    pub fn damage_report(&self) -> String {
        self.gateway.disk.read("data/damaged/REPORT.txt")
    }

    /// Compares what the gateway itself has acknowledged, with no flush and no wait.
    pub fn check_answers(&self) -> Result<()> {
        let gateway = self.reader()?;
        for ledger in self.ledgers().skip(self.devices.len()) {
            compare(ledger, &gateway.points(&ledger.device)?, &[])?;
        }
        Ok(())
    }

    /// Returns how many writes are lost with an excuse, and the gateway's record of losses.
    fn check_ledgers(&mut self, allowed: Allowed) -> Result<(usize, Vec<Loss>)> {
        let gateway = self.reader()?;
        // First, since a read may be what finds a loss.
        let answers = self.ledgers().map(|ledger| gateway.points(&ledger.device));
        let answers = answers.collect::<Result<Vec<_>>>()?;
        let extras = self.plain.iter().map(|plain| gateway.points(&plain.extra_device()));
        let extras = extras.collect::<Result<Vec<_>>>()?;
        let stamped = self.devices.iter().map(|it| gateway.points(&stamps::device(&it.host.name)));
        let stamped = stamped.collect::<Result<Vec<_>>>()?;
        let rejects = gateway.get("/api/v1/rejects", &[("limit", "10000")])?;
        let recorded = gateway.losses()?;
        let is_flipped = |loss: &&Loss| {
            self.flipped
                .iter()
                .any(|(file, _)| loss.cause.contains(file.trim_start_matches("data/")))
        };
        if let Some(loss) = recorded.iter().find(|loss| !is_flipped(loss)) {
            bail!("the gateway records a loss that no flipped bit explains: {loss:?}");
        }

        let spool = match allowed {
            Allowed::FlipAt(HostId::Device(at)) if self.devices[at].reports_damage => Some(at),
            _ => None,
        };
        let mut lost = 0;
        for (place, (ledger, answer)) in self.ledgers_mut().zip(&answers).enumerate() {
            let times = if spool == Some(place) {
                ledger.losses(&answer.points)?
            } else {
                compare(ledger, answer, &recorded)?
            };
            ledger.accept_losses(&times);
            lost += times.len();
        }
        for (sender, answer) in extras.into_iter().enumerate() {
            lost += self.check_extras(sender, answer, &rejects, &recorded)?;
        }
        let (untimed, may_lack_rejects) =
            (untimed_batches(&rejects)?, self.may_lack_rejects(&recorded));
        for (place, (device, answer)) in self.devices.iter_mut().zip(stamped).enumerate() {
            let name = stamps::device(&device.host.name);
            let missing = device.stamps.check(&name, &answer.points, &untimed, device.host.boot)?;
            let is_excused = answer.is_partial || may_lack_rejects || spool == Some(place);
            ensure!(
                missing.is_empty() || is_excused,
                "the synced points {missing:?} of {name} are lost"
            );
            lost += missing.len();
            self.stats.placed += std::mem::take(&mut device.stamps.placed);
            self.stats.unplaced += std::mem::take(&mut device.stamps.rejected);
        }
        Ok((lost, recorded))
    }

    /// Damage among the rejects is met only when that part of them is read, which may be much later.
    fn may_lack_rejects(&self, recorded: &[Loss]) -> bool {
        let holds_rejects = |file: &str| {
            file.starts_with("data/bulk") || (self.has_shared_tree && file == "data/catalog")
        };
        recorded.iter().any(Loss::is_of_any_device)
            || (self.flipped.iter())
                .any(|flip| holds_rejects(&flip.0) && !self.reports_of(flip).is_empty())
    }

    /// Only reported damage to the log or the catalog excuses a fault. New sessions and topics then take over.
    fn check_messages(&mut self) -> Result<()> {
        let route = self.route(USUAL_TIMEOUT)?;
        let read = eventually(|| match self.messages.read_back(route) {
            // A message that is lost never comes.
            Err(error) if self.has_damaged_messages() => Ok(Err(error)),
            read => read.map(Ok),
        });
        let read = read.flatten().context("an acknowledged message did not arrive");
        let is_damaged = self.has_damaged_messages();
        match self.messages.verdict().and(read) {
            Err(fault) if is_damaged => {
                self.stats.note(format!("excused: {fault:#}"));
                self.stats.flips_among_messages += 1;
            }
            outcome => outcome?,
        }
        // Also if nothing is missing yet: a lost subscription or packet id would show only later.
        if is_damaged {
            self.messages.add_counts(&mut self.stats);
            let name = format!("relay{}", self.stats.checks);
            self.messages = Messages::new(&name, self.random.fork());
        }
        self.reported_before_messages = self.damage_report().len();
        Ok(())
    }

    fn has_damaged_messages(&self) -> bool {
        let is_reported = |(file, earlier): &(String, usize)| {
            let since = self.reported_before_messages.max(*earlier);
            !file.ends_with(".seg") && !self.reports_of(&(file.clone(), since)).is_empty()
        };
        self.flipped.iter().any(is_reported)
    }

    /// A loss outlasts a power cut, and is in a backup.
    fn check_losses_last(&mut self, recorded: &[Loss]) -> Result<()> {
        let has_all = |gateway: Reader| {
            let found = gateway.losses()?;
            let is_kept = |loss| found.contains(loss) || has_expired(loss);
            ensure!(recorded.iter().all(is_kept), "the losses {recorded:?} have become {found:?}");
            Ok(())
        };
        match self.random.u8(..4) {
            0 => {
                self.stats.note("a power cut before the losses are accepted".into());
                self.crash(HostId::Gateway, Kind::PowerCutDiscarding)?;
                self.start_all()?;
                has_all(self.reader()?)
            }
            1 => self.with_restored(&eventually(|| self.reader()?.backup())?, has_all),
            _ => Ok(()),
        }
    }

    /// Returns how many losses are allowed.
    fn check_extras(
        &mut self,
        sender: usize,
        Answer { mut points, is_partial }: Answer,
        rejects: &Value,
        recorded: &[Loss],
    ) -> Result<usize> {
        let device = self.plain[sender].extra_device();
        let rejects = rejects["rejects"].as_array().context("no list of rejects")?;
        for reject in rejects.iter().filter(|reject| reject["device"] == *device) {
            let mut payload: Value =
                serde_json::from_str(reject["payload"].as_str().unwrap_or_default())?;
            points.push(Point { ts: 0, metrics: payload["metrics"].take() });
        }
        let found =
            points.iter().map(|point| point.serial(&device)).collect::<Result<BTreeSet<_>>>()?;
        let lost = self.plain[sender].lost_extras(&found);
        let may_lack_rejects = self.may_lack_rejects(recorded);
        let is_excused = |serial| {
            is_partial || (may_lack_rejects && self.plain[sender].extras[serial].is_reject)
        };
        ensure!(
            lost.iter().all(is_excused),
            "the acknowledged messages {lost:?} of {device} are lost, from both points and rejects"
        );
        self.plain[sender].extras.retain(|serial, _| !lost.contains(serial));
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

    fn reports_of_last_flip(&self) -> Vec<String> {
        self.flipped.last().map(|flip| self.reports_of(flip)).unwrap_or_default()
    }

    fn reports_of(&self, (file, earlier_bytes): &(String, usize)) -> Vec<String> {
        let report = self.damage_report();
        let lines = report.get(*earlier_bytes..).unwrap_or_default().lines();
        lines.filter(|line| line.contains(file)).map(String::from).collect()
    }
}

/// Returns the times that are not as acknowledged. Each must be in a recorded loss, and the answer must say so.
pub fn compare(ledger: &Ledger, answer: &Answer, recorded: &[Loss]) -> Result<Vec<i64>> {
    let (device, lost) = (&ledger.device, ledger.losses(&answer.points)?);
    let gaps = Vec::from_iter(recorded.iter().flat_map(|loss| loss.times_of(device)));
    ensure!(!answer.is_partial || !gaps.is_empty(), "no loss explains a refusal for {device}");
    let is_excused = |time: &&i64| answer.is_partial && gaps.iter().any(|gap| gap.contains(time));
    match lost.iter().find(|time| !is_excused(time)) {
        None => Ok(lost),
        Some(&time) => bail!(
            "{} acknowledged writes or deletes of {device} are lost; {}; its recorded losses are {gaps:?}",
            lost.len(),
            ledger.describe(time, &answer.points)
        ),
    }
}

fn untimed_batches(rejects: &Value) -> Result<Vec<Batch>> {
    let untimed =
        http::items(&rejects["rejects"]).filter(|reject| reject["code"] == "unknown_time");
    let payloads = untimed.map(|reject| reject["payload"].as_str().unwrap_or_default());
    payloads.map(|payload| Ok(Batch::decode(&BASE64_STANDARD.decode(payload)?)?)).collect()
}

/// The gateway closes a loss once the retention has passed it, as it soon does one of untimed points.
fn has_expired(loss: &Loss) -> bool {
    loss.ends_before(Timestamp::now().as_nanos() - RETENTION.as_nanos() as i64)
}

/// The latest value and an aggregate must agree with the points.
pub fn check_summaries(gateway: Reader, device: &str) -> Result<()> {
    let path = format!("/api/v1/devices/{device}");
    let query = [("from", "0"), ("epoch", "ns"), ("metric", "serial")];
    let points = gateway.get(&format!("{path}/points"), &query)?;
    let latest = gateway.get(&format!("{path}/latest"), &query[1..])?;
    let (newest, latest) = (&points["points"][0], &latest["metrics"]["serial"]);
    let agree = latest["ts"] == newest["ts"] && latest["value"] == newest["metrics"]["serial"];
    ensure!(agree, "the latest value of {device} is {latest}, but its newest point is {newest}");

    let query = [&query[..], &[("device", device), ("fn", "sum")]].concat();
    let sum = gateway.get("/api/v1/aggregate", &query)?["series"][0]["buckets"][0]["sum"].as_u64();
    let serials =
        http::items(&points["points"]).filter_map(|point| point["metrics"]["serial"].as_u64());
    let expected = serials.reduce(|sum, serial| sum + serial);
    ensure!(sum == expected, "the sum of {device} is {sum:?}, but its points give {expected:?}");
    Ok(())
}

pub fn eventually<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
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
