//! Choosing and injecting faults. One counts only if it has taken effect.

use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};

use super::check::Allowed;
use super::disk::{Effect, Failpoint, Stage};
use super::site::{HostId, Site, USUAL_TIMEOUT};
use super::stats::{Fault, Kind};
use crate::base::proxy::NetworkFault;

const DAY_SECONDS: i64 = 86_400;
/// How long senders wait for an answer while the network is at fault.
const SHORT_TIMEOUT: Duration = Duration::from_millis(150);
/// Longer than the gateway takes to notice.
const FULL_FOR: Duration = Duration::from_millis(150);

/// How often each is tried, in a hundred.
const SHARES: [(Kind, usize); 14] = [
    (Kind::Kill, 16),
    (Kind::PowerCutDiscarding, 10),
    (Kind::PowerCutTearing, 14),
    (Kind::FullDisk, 10),
    (Kind::FailedSync, 11),
    (Kind::FlippedBit, 12),
    (Kind::ClockJump, 3),
    (Kind::Cut, 3),
    (Kind::Stall, 3),
    (Kind::BlackHole, 3),
    (Kind::Deletes, 6),
    (Kind::Retention, 3),
    (Kind::Backup, 3),
    (Kind::HeavyQueries, 3),
];

impl Site<'_> {
    pub fn inject(&mut self, faults_left: u64) -> Result<()> {
        let random = &mut self.random;
        let allowed =
            SHARES.iter().filter(|(kind, _)| self.only.is_empty() || self.only.contains(kind));
        let kinds = Vec::from_iter(allowed.flat_map(|&(kind, share)| vec![kind; share]));
        let kind = kinds[random.usize(..kinds.len())];
        let at_device = kind <= Kind::ClockJump && random.u8(..3) == 0;
        let at = if at_device { HostId::Device(random.usize(..2)) } else { HostId::Gateway };
        self.stats.note(format!("{kind:?} at {at:?}"));
        let mut fault = Fault { kind, at_device, stage: None };
        let took_effect = match kind {
            Kind::FlippedBit => self.flip_bit(at)?,
            Kind::ClockJump => self.jump_clock(at)?,
            Kind::Cut | Kind::Stall | Kind::BlackHole => self.break_network(kind)?,
            Kind::Deletes => self.delete_much()?,
            Kind::Retention => self.shorten_retention()?,
            Kind::Backup => self.restore_backup()?,
            Kind::HeavyQueries => self.query_heavily()?,
            _ => self.inject_at_disk(at, &mut fault)?,
        };
        if took_effect {
            self.stats.count(fault);
        }
        // What a failed sync has dropped shows only if the power goes before the next checkpoint.
        if took_effect && kind == Kind::FailedSync && faults_left > 1 && self.random.bool() {
            self.stats.note(format!("PowerCutDiscarding at {at:?}"));
            self.crash(at, Kind::PowerCutDiscarding)?;
            self.stats.count(Fault { kind: Kind::PowerCutDiscarding, stage: None, ..fault });
        }
        Ok(())
    }

    fn inject_at_disk(&mut self, at: HostId, fault: &mut Fault) -> Result<bool> {
        let effect = match fault.kind {
            Kind::FailedSync => Effect::FailSync,
            Kind::FullDisk if at == HostId::Gateway && self.random.u8(..3) == 0 => {
                Effect::NearlyFill
            }
            Kind::FullDisk => Effect::Fill,
            _ => Effect::Kill,
        };
        let took_effect = if effect == Effect::Kill && self.random.u8(..6) == 0 {
            let delay = Duration::from_micros(self.random.u64(..50_000));
            self.under_load(at, USUAL_TIMEOUT, |disk, _, _| {
                sleep(delay);
                disk.kill_user();
            })?;
            true
        } else {
            let failpoint = self.choose_failpoint(at, effect);
            fault.stage = Some(failpoint.stage);
            self.stats.note(format!("{failpoint:?}"));
            self.run_into(at, failpoint)?
        };
        if took_effect && effect == Effect::Kill {
            self.crash(at, fault.kind)?;
        }
        Ok(took_effect)
    }

    pub fn crash(&mut self, at: HostId, kind: Kind) -> Result<()> {
        self.kill(at);
        if kind == Kind::Kill {
            return Ok(());
        }
        let mut random = self.random.fork();
        self.host(at).boot += 1;
        self.host(at).disk.cut_power(kind == Kind::PowerCutTearing, &mut random)?;
        match at {
            HostId::Device(device) if self.clock_error == 0 && random.bool() => {
                self.boot_offline(device)
            }
            _ => Ok(()),
        }
    }

    /// A run of a device's program that reaches no gateway. Its boot may end with it, and so never learn the time.
    fn boot_offline(&mut self, device: usize) -> Result<()> {
        let (at, gateway) = (HostId::Device(device), self.proxy.point_at(None));
        self.start(at).and_then(|()| self.devices[device].stamp())?;
        self.kill(at);
        self.proxy.point_at(gateway);
        self.host(at).boot += u32::from(self.random.bool());
        Ok(())
    }

    fn choose_failpoint(&mut self, at: HostId, effect: Effect) -> Failpoint {
        // Each with about as many changes as it makes in one go.
        let stages: &[_] = match (at, self.host(at).is_new()) {
            (HostId::Gateway, true) => &[(Stage::Recovery, 6), (Stage::Recovery, 45)],
            (HostId::Gateway, false) => &[
                (Stage::Write, 16),
                (Stage::Checkpoint, 45),
                (Stage::Merge, 16),
                (Stage::Recovery, 9),
            ],
            (HostId::Device(_), true) => &[(Stage::Recovery, 7)],
            (HostId::Device(_), false) => {
                &[(Stage::Write, 20), (Stage::Write, 20), (Stage::Recovery, 5)]
            }
        };
        let (stage, changes) = stages[self.random.usize(..stages.len())];
        let chances = if effect == Effect::FailSync { changes / 2 } else { changes };
        Failpoint { stage, skip: self.random.u32(..chances), effect }
    }

    fn run_into(&mut self, at: HostId, failpoint: Failpoint) -> Result<bool> {
        if failpoint.stage == Stage::Recovery {
            self.kill(at);
            self.host(at).disk.arm(failpoint);
            // With no byte free, a gateway must start and answer, unless its folder is yet to be made or mended.
            let must_answer = (at, failpoint.effect) == (HostId::Gateway, Effect::Fill)
                && self.stats.checks > 0
                && self.flipped.is_empty();
            let mut started = self.start(at);
            if must_answer {
                started = started.and_then(|()| self.check_answers()).context("on a full disk");
            }
            let took_effect = self.host(at).disk.heal();
            match started {
                // A program may refuse to start on a disk that fails. The next start must work.
                Err(_) if took_effect && !must_answer => self.kill(at),
                started => started?,
            }
            return Ok(took_effect);
        }
        self.under_load(at, USUAL_TIMEOUT, |disk, _, wait_until| {
            disk.arm(failpoint);
            wait_until(&|| disk.has_fired());
            if matches!(failpoint.effect, Effect::Fill | Effect::NearlyFill) {
                sleep(FULL_FOR);
            }
            disk.heal()
        })
    }

    fn break_network(&mut self, kind: Kind) -> Result<bool> {
        let length = Duration::from_millis(self.random.u64(100..500));
        let fault = match kind {
            Kind::Stall => NetworkFault::Stall(length),
            // Long enough that the SDK must give the connection up by itself.
            Kind::BlackHole if self.random.u8(..4) == 0 => {
                NetworkFault::BlackHole(Duration::from_secs(600))
            }
            Kind::BlackHole => NetworkFault::BlackHole(length),
            _ => NetworkFault::Cut,
        };
        let after_bytes = self.random.usize(..4000);
        self.under_load(HostId::Gateway, SHORT_TIMEOUT, |_, proxy, wait_until| {
            proxy.arm(fault, after_bytes);
            wait_until(&|| !proxy.is_armed());
            sleep(length);
            proxy.disarm()
        })
    }

    /// A clock that is set back stays so until the next check, through the faults in between.
    fn jump_clock(&mut self, at: HostId) -> Result<bool> {
        let size = self.random.i64(2 * DAY_SECONDS..3650 * DAY_SECONDS);
        let seconds = if self.random.bool() { size } else { -size };
        self.stats.note(format!("by {seconds} s"));
        if at != HostId::Gateway {
            self.start_all()?;
            self.host(at).set_clock(seconds)?;
            return self.under_load(at, USUAL_TIMEOUT, |_, _, _| true);
        }
        self.check(Allowed::None)?;
        self.set_gateway_clock(seconds)?;
        self.under_load(at, USUAL_TIMEOUT, |_, _, _| ())?;
        if seconds > 0 {
            // With the senders at rest, the next checkpoint is that of the retention's erasing.
            let checkpoint =
                Failpoint { stage: Stage::Checkpoint, skip: 0, effect: Effect::Nothing };
            self.gateway.disk.arm(checkpoint);
            self.stats.erased_while_ahead +=
                u64::from(self.wait_for_failpoint(Duration::from_secs(3)));
            self.set_gateway_clock(0)?;
        }
        Ok(true)
    }

    /// The check before it is strict, so the flip excuses no loss that another fault has caused.
    fn flip_bit(&mut self, at: HostId) -> Result<bool> {
        self.check(Allowed::None)?;
        self.under_load(at, USUAL_TIMEOUT, |_, _, _| ())?;
        // A running gateway reads its segments. The other files are read at a start.
        let while_running = at == HostId::Gateway && self.random.u8(..5) == 0;
        if !while_running {
            self.kill(at);
        }
        let is_eligible = |path: &Path| {
            let is_segment = path.extension().is_some_and(|extension| extension == "seg");
            let is_spared = path.iter().any(|name| name == "FORMAT" || name == "damaged");
            !is_spared && (is_segment || !while_running)
        };
        let (reported, mut random) = (self.damage_report().len(), self.random.fork());
        let Some((path, offset)) = self.host(at).disk.flip(is_eligible, &mut random) else {
            return Ok(false);
        };
        self.stats.note(format!("byte {offset} of {}", path.display()));
        if at == HostId::Gateway {
            // Reports name a tree of the catalog as a whole.
            let depth = if path.starts_with("data/catalog") { 2 } else { 3 };
            let name = PathBuf::from_iter(path.iter().take(depth));
            self.flipped.push((name.display().to_string(), reported));
        }
        self.check(Allowed::FlipAt(at))?;
        Ok(true)
    }
}
