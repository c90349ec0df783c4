//! What an operator does to a busy gateway: deletes, a shorter retention, backups and heavy queries.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use saltline_sdk::Timestamp;
use serde_json::{Value, json};

use super::check::{Allowed, compare, eventually};
use super::disk::{Effect, Failpoint, Stage};
use super::ledger::Ledger;
use super::reader::{self, Reader};
use super::site::{HostId, Site, USUAL_TIMEOUT};
use super::stats::Kind;
use crate::base::http;
use crate::base::process::{Process, remove_variables};
use crate::workload::MINUTE;

const QUERIES_AT_ONCE: usize = 8;

impl Site<'_> {
    /// They must work below the free-space floor too. A crash may follow, in the purge or before it.
    pub fn delete_much(&mut self) -> Result<bool> {
        self.check(Allowed::None)?;
        self.under_load(HostId::Gateway, USUAL_TIMEOUT, |_, _, _| ())?;
        // After a start, the first delete is purged at once.
        self.start(HostId::Gateway)?;
        let gateway = self.reader()?;
        if self.random.bool() {
            self.gateway.disk.impose(Effect::NearlyFill);
            let ready = http::url(gateway.0, "/readyz", &[]);
            eventually(|| http::get(&ready).err().context("a nearly full disk went unnoticed"))?;
            let deleted = self.fleet.delete_from_all(gateway);
            self.gateway.disk.heal();
            // Damage that nothing has met yet may fail one.
            if self.flipped.is_empty() {
                deleted.context("a delete failed on a nearly full disk")?;
            }
            return Ok(true);
        }
        self.arm_crash();
        let _ = self.fleet.delete_from_all(gateway);
        self.wait_for_failpoint(Duration::from_millis(300));
        self.crash_somehow().map(|()| true)
    }

    /// Old points go in beside the ledgers' and into devices of their own, and a start with the usual retention erases them.
    pub fn shorten_retention(&mut self) -> Result<bool> {
        self.check(Allowed::None)?;
        let gateway = self.restart_keeping_all()?;
        let hour_ago = Timestamp::now().as_nanos() - 60 * MINUTE;
        let point = |number: i64| json!({"ts": hour_ago + number * 1000, "serial": -number});
        let old = Value::from_iter((1..self.random.i64(2..500)).map(point)).to_string();
        let gone =
            Vec::from_iter((0..3).map(|number| format!("gone{}-{number}", self.stats.checks)));
        let mixed = Vec::from_iter(self.fleet.ledgers.iter().map(|ledger| ledger.device.clone()));
        for device in gone.iter().chain(&mixed) {
            gateway.write(device, &old)?;
        }
        for device in &gone {
            let url = http::url(gateway.0, &format!("/api/v1/devices/{device}/tags"), &[]);
            http::put_json(&url, r#"{"site":"north"}"#)?;
        }
        if self.random.bool() {
            let _ = gateway.backup();
        }

        self.start(HostId::Gateway)?;
        if self.random.bool() {
            self.arm_crash();
            self.wait_for_failpoint(Duration::from_millis(2500));
            self.crash_somehow()?;
        }
        self.under_load(HostId::Gateway, USUAL_TIMEOUT, |_, _, _| ())?;
        let gateway = self.reader()?;
        eventually(|| {
            let listed =
                gateway.get("/api/v1/devices", &[("prefix", "gone"), ("partial", "true")])?;
            ensure!(listed["devices"] == json!([]), "expired devices are still listed: {listed}");
            Ok(())
        })?;

        // With nothing hidden, the check fails on any old point.
        let gateway = self.restart_keeping_all()?;
        for device in &gone {
            ensure!(!gateway.delete(device, &(0..i64::MAX))?, "something is left of {device}");
        }
        self.check(Allowed::None)?;
        self.start(HostId::Gateway).map(|()| true)
    }

    /// One that is taken under load must hold all that was acknowledged before it began.
    pub fn restore_backup(&mut self) -> Result<bool> {
        self.check(Allowed::None)?;
        let (gateway, before) = (self.reader()?, Vec::from_iter(self.ledgers().cloned()));
        let archive =
            self.under_load(HostId::Gateway, USUAL_TIMEOUT, |_, _, _| gateway.backup())?;
        let archive = match archive {
            // It refuses to copy damage, which it may be the first to meet.
            Err(_) if !self.flipped.is_empty() => return Ok(false),
            archive => archive?,
        };
        self.with_restored(&archive, |restored| {
            let losses = restored.losses()?;
            ensure!(losses.is_empty() || !self.flipped.is_empty(), "it has lost {losses:?}");
            self.ledgers().zip(&before).try_for_each(|(ledger, before)| {
                compare(&ledger.as_of(before), &restored.points(&ledger.device)?, &losses).map(drop)
            })
        })?;
        Ok(true)
    }

    /// Shows `look` a second gateway, on what `archive` holds.
    pub fn with_restored(
        &self,
        archive: &[u8],
        look: impl FnOnce(Reader) -> Result<()>,
    ) -> Result<()> {
        let folder = self.folder.join("restored");
        let (file, data) = (folder.join("backup.tar"), folder.join("data"));
        fs::create_dir(&folder)?;
        fs::write(&file, archive)?;
        let output = Command::new(self.program)
            .arg("restore")
            .arg(file)
            .arg("--data")
            .arg(&data)
            .output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success(), "a backup did not restore: {said}");
        let mut command = reader::serve(self.program, &data);
        remove_variables(&mut command, "SALTLINE_");
        let mut process = Process::spawn(&mut command, folder.join("log"))?;
        look(reader::addresses(&mut process)?.1).context("in a restored backup")?;
        drop(process);
        Ok(fs::remove_dir_all(folder)?)
    }

    /// Whole histories and fine buckets, many at once and some abandoned, while writes, deletes and merges go on.
    pub fn query_heavily(&mut self) -> Result<bool> {
        self.check(Allowed::None)?;
        let (gateway, before) = (self.reader()?, Vec::from_iter(self.ledgers().cloned()));
        let first = self.random.usize(..before.len());
        let ask = |ledger: &Ledger| {
            let buckets = "/api/v1/aggregate?from=0&every=1ms&fn=count,avg,increase";
            let mut abandoned = TcpStream::connect(gateway.0)?;
            write!(abandoned, "GET {buckets}&prefix=fleet HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
            abandoned.set_read_timeout(Some(USUAL_TIMEOUT))?;
            let _ = abandoned.read(&mut [0; 64]);
            drop(abandoned);
            gateway.get(&format!("{buckets}&device={}", ledger.device), &[])?;
            gateway.points(&ledger.device)
        };
        let asked = (first..first + QUERIES_AT_ONCE).map(|place| place % before.len());
        let answers = self.under_load(HostId::Gateway, USUAL_TIMEOUT, |_, _, _| {
            thread::scope(|scope| {
                let each = Vec::from_iter(asked.clone().map(|place| {
                    let ledger = &before[place];
                    scope.spawn(move || ask(ledger))
                }));
                Vec::from_iter(each.into_iter().map(|query| query.join()))
            })
        })?;
        let (ledgers, losses) = (Vec::from_iter(self.ledgers()), gateway.losses()?);
        for (place, answer) in asked.zip(answers) {
            match answer.ok().context("a query panicked")? {
                Err(_) if !losses.is_empty() => {}
                answer => _ = compare(&ledgers[place].as_of(&before[place]), &answer?, &losses)?,
            }
        }
        Ok(true)
    }

    fn restart_keeping_all(&mut self) -> Result<Reader> {
        self.kill(HostId::Gateway);
        self.start_gateway("forever")?;
        self.reader()
    }

    fn arm_crash(&mut self) {
        let stage = if self.random.bool() { Stage::Checkpoint } else { Stage::Merge };
        let failpoint = Failpoint { stage, skip: self.random.u32(..30), effect: Effect::Kill };
        self.stats.note(format!("{failpoint:?}"));
        self.gateway.disk.arm(failpoint);
    }

    /// Whether it fired within `limit`. It is removed either way.
    pub fn wait_for_failpoint(&self, limit: Duration) -> bool {
        let started = Instant::now();
        while !self.gateway.disk.has_fired() && started.elapsed() < limit {
            thread::sleep(Duration::from_millis(10));
        }
        self.gateway.disk.heal()
    }

    fn crash_somehow(&mut self) -> Result<()> {
        let kind =
            [Kind::Kill, Kind::PowerCutDiscarding, Kind::PowerCutTearing][self.random.usize(..3)];
        self.stats.note(format!("and {kind:?}"));
        self.crash(HostId::Gateway, kind)
    }
}
