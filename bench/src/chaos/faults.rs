//! Choosing and injecting faults. One counts only if it has struck.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::check::Excuse;
use super::disk::{Effect, Stage, Trap};
use super::proxy::Mishap;
use super::site::{End, Site};

const DAY_SECONDS: i64 = 86_400;
/// How long senders wait for an answer, usually and while the network is at fault.
const PATIENT: Duration = Duration::from_secs(2);
const HASTY: Duration = Duration::from_millis(150);
/// Longer than the gateway takes to notice.
const FULL_FOR: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Kill,
    PowerCutDiscarding,
    PowerCutTearing,
    FullDisk,
    FailedSync,
    FlippedBit,
    ClockJump,
    Cut,
    Stall,
    BlackHole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fault {
    pub kind: Kind,
    pub at_device: bool,
    /// `None` for a fault that did not wait for one.
    pub stage: Option<Stage>,
}

impl Site<'_> {
    pub fn inject(&mut self, faults_left: u64) -> Result<()> {
        let random = &mut self.random;
        let end = if random.u8(..3) == 0 { End::Device(random.usize(..2)) } else { End::Gateway };
        let kind = match random.u8(..100) {
            0..20 => Kind::Kill,
            20..32 => Kind::PowerCutDiscarding,
            32..48 => Kind::PowerCutTearing,
            48..58 => Kind::FullDisk,
            58..72 => Kind::FailedSync,
            72..84 => Kind::FlippedBit,
            84..88 => Kind::ClockJump,
            88..92 => Kind::Cut,
            92..96 => Kind::Stall,
            _ => Kind::BlackHole,
        };
        self.tally.note(format!("{kind:?} at {end:?}"));
        let mut fault = Fault { kind, at_device: end != End::Gateway, stage: None };
        let has_struck = match kind {
            Kind::FlippedBit => self.flip_bit(end)?,
            Kind::ClockJump => self.jump_clock(end)?,
            Kind::Cut | Kind::Stall | Kind::BlackHole => {
                fault.at_device = false;
                self.break_network(kind)?
            }
            _ => self.strike_disk(end, &mut fault)?,
        };
        if has_struck {
            self.tally.count(fault);
        }
        // What a failed sync has dropped shows only if the power goes before the next checkpoint.
        if has_struck && kind == Kind::FailedSync && faults_left > 1 && self.random.bool() {
            self.tally.note(format!("PowerCutDiscarding at {end:?}"));
            self.crash(end, Kind::PowerCutDiscarding)?;
            self.tally.count(Fault { kind: Kind::PowerCutDiscarding, stage: None, ..fault });
        }
        Ok(())
    }

    fn strike_disk(&mut self, end: End, fault: &mut Fault) -> Result<bool> {
        let effect = match fault.kind {
            Kind::FailedSync => Effect::FailSync,
            Kind::FullDisk if end == End::Gateway && self.random.u8(..3) == 0 => Effect::NearlyFill,
            Kind::FullDisk => Effect::Fill,
            _ => Effect::Kill,
        };
        let has_struck = if effect == Effect::Kill && self.random.u8(..6) == 0 {
            let delay = Duration::from_micros(self.random.u64(..50_000));
            self.under_load(end, PATIENT, |disk, _, _| {
                sleep(delay);
                disk.kill_user();
            })?;
            true
        } else {
            let trap = self.choose_trap(end, effect);
            fault.stage = Some(trap.stage);
            self.tally.note(format!("{trap:?}"));
            self.spring(end, trap)?
        };
        if has_struck && effect == Effect::Kill {
            self.crash(end, fault.kind)?;
        }
        Ok(has_struck)
    }

    fn crash(&mut self, end: End, kind: Kind) -> Result<()> {
        self.kill(end);
        if kind == Kind::Kill {
            return Ok(());
        }
        let mut random = self.random.fork();
        self.host(end).disk.cut_power(kind == Kind::PowerCutTearing, &mut random)
    }

    fn choose_trap(&mut self, end: End, effect: Effect) -> Trap {
        // Each with about as many changes as it makes in one go.
        let stages: &[_] = match (end, self.host(end).is_new()) {
            (End::Gateway, true) => &[(Stage::Recovery, 6), (Stage::Recovery, 45)],
            (End::Gateway, false) => &[
                (Stage::Write, 16),
                (Stage::Checkpoint, 45),
                (Stage::Merge, 16),
                (Stage::Recovery, 9),
            ],
            (End::Device(_), true) => &[(Stage::Recovery, 7)],
            (End::Device(_), false) => {
                &[(Stage::Write, 20), (Stage::Write, 20), (Stage::Recovery, 5)]
            }
        };
        let (stage, changes) = stages[self.random.usize(..stages.len())];
        let chances = if effect == Effect::FailSync { changes / 2 } else { changes };
        Trap { stage, skip: self.random.u32(..chances), effect }
    }

    fn spring(&mut self, end: End, trap: Trap) -> Result<bool> {
        if trap.stage == Stage::Recovery {
            self.kill(end);
            self.host(end).disk.arm(trap);
            let started = self.start(end);
            let has_struck = self.host(end).disk.heal();
            match started {
                // A program may refuse to start on a disk that fails. The next start must work.
                Err(_) if has_struck => self.kill(end),
                started => started?,
            }
            return Ok(has_struck);
        }
        self.under_load(end, PATIENT, |disk, _, wait_until| {
            disk.arm(trap);
            wait_until(&|| disk.has_sprung());
            if matches!(trap.effect, Effect::Fill | Effect::NearlyFill) {
                sleep(FULL_FOR);
            }
            disk.heal()
        })
    }

    fn break_network(&mut self, kind: Kind) -> Result<bool> {
        let length = Duration::from_millis(self.random.u64(100..500));
        let mishap = match kind {
            Kind::Stall => Mishap::Stall(length),
            // Long enough that the SDK must give the connection up by itself.
            Kind::BlackHole if self.random.u8(..4) == 0 => {
                Mishap::BlackHole(Duration::from_secs(600))
            }
            Kind::BlackHole => Mishap::BlackHole(length),
            _ => Mishap::Cut,
        };
        let after_bytes = self.random.usize(..4000);
        self.under_load(End::Gateway, HASTY, |_, proxy, wait_until| {
            proxy.arm(mishap, after_bytes);
            wait_until(&|| !proxy.is_armed());
            sleep(length);
            proxy.disarm()
        })
    }

    /// A clock that is set back stays so until the next check, through the faults in between.
    fn jump_clock(&mut self, end: End) -> Result<bool> {
        let size = self.random.i64(2 * DAY_SECONDS..3650 * DAY_SECONDS);
        let seconds = if self.random.bool() { size } else { -size };
        self.tally.note(format!("by {seconds} s"));
        if end != End::Gateway {
            self.start_all()?;
            self.host(end).set_clock(seconds)?;
            return self.under_load(end, PATIENT, |_, _, _| true);
        }
        self.check(Excuse::None)?;
        self.set_gateway_clock(seconds)?;
        self.under_load(end, PATIENT, |_, _, _| ())?;
        if seconds > 0 {
            // With the senders at rest, the next checkpoint is that of the retention's erasing.
            let (disk, started) = (&self.gateway.disk, Instant::now());
            disk.arm(Trap { stage: Stage::Checkpoint, skip: 0, effect: Effect::Nothing });
            while !disk.has_sprung() && started.elapsed() < Duration::from_secs(5) {
                sleep(Duration::from_millis(20));
            }
            self.tally.erased_while_ahead += u64::from(disk.heal());
            self.set_gateway_clock(0)?;
        }
        Ok(true)
    }

    /// The check before it is strict, so the flip excuses no loss that another fault has caused.
    fn flip_bit(&mut self, end: End) -> Result<bool> {
        self.check(Excuse::None)?;
        self.under_load(end, PATIENT, |_, _, _| ())?;
        // A running gateway reads its segments. The other files are read at a start.
        let while_running = end == End::Gateway && self.random.u8(..5) == 0;
        if !while_running {
            self.kill(end);
        }
        let is_fair = |path: &Path| {
            let is_segment = path.extension().is_some_and(|extension| extension == "seg");
            let is_spared = path.iter().any(|name| name == "FORMAT" || name == "damaged");
            !is_spared && (is_segment || !while_running)
        };
        let (reported, mut random) = (self.damage_report().len(), self.random.fork());
        let Some((path, offset)) = self.host(end).disk.flip(is_fair, &mut random) else {
            return Ok(false);
        };
        self.tally.note(format!("byte {offset} of {}", path.display()));
        if end == End::Gateway {
            // Reports name the catalog as a whole.
            let name = if path.starts_with("data/catalog") {
                "catalog".into()
            } else {
                path.display().to_string()
            };
            self.flipped.push((name, reported));
        }
        self.check(Excuse::FlipAt(end))?;
        Ok(true)
    }
}
