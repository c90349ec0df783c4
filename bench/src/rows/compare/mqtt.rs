//! One JSON point in each MQTT message: against Mosquitto, against the ceiling, and on a slow disk.

use anyhow::{Result, ensure};

use super::{JITTER, REAL, real_data};
use crate::lab::{Lab, compile_library};
use crate::load::Pace;
use crate::load::mqtt::Fleet;
use crate::report::Bound::AtLeast;
use crate::report::Row;
use crate::report::figure::rounded;
use crate::rows::{Study, excuse_peer};
use crate::script::Script;
use crate::servers::broker::{Broker, CEILING, MOSQUITTO, MOSQUITTO_NO_DELAY, SYNCED_CEILING};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{Timing, Workload};

const SLOW_DISK: &str = "Saltline, slow sync";
const NO_RULES: &str = "Saltline, built-in rules off";

const PIPELINED: Traffic = Traffic { connections: 50, in_flight: 64 };
/// For figures in which checkpoints and merges play no part.
const BRIEF_SECONDS: u32 = 4;

#[derive(Clone, Copy)]
struct Traffic {
    connections: u32,
    in_flight: u16,
}

pub fn pipelined(study: &mut Study) -> Result<()> {
    let workload = PIPELINED.workload(study.lab);
    against_brokers(study, PIPELINED.row("mqtt", ""), PIPELINED, Ok(workload), 3, 5.0)
}

pub fn jittered(study: &mut Study) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..PIPELINED.workload(study.lab) };
    against_brokers(study, PIPELINED.row("mqtt-jitter", JITTER), PIPELINED, Ok(workload), 1, 5.0)
}

pub fn real(study: &mut Study) -> Result<()> {
    let fleet = real_data::fleet(study.lab)?;
    against_brokers(study, PIPELINED.row("mqtt-real", REAL), PIPELINED, fleet, 1, 5.0)
}

pub fn one_in_flight(study: &mut Study) -> Result<()> {
    let traffic = Traffic { connections: 200, in_flight: 1 };
    against_brokers(
        study,
        traffic.row("mqtt-single", ""),
        traffic,
        Ok(traffic.workload(study.lab)),
        3,
        0.8,
    )
}

/// `times` is the target, as a multiple of Mosquitto's better rate.
fn against_brokers(
    study: &mut Study,
    mut row: Row,
    traffic: Traffic,
    script: Result<impl Script>,
    runs: u32,
    times: f64,
) -> Result<()> {
    let lab = study.lab;
    match script {
        Ok(script) => {
            for _ in 0..lab.runs(runs) {
                traffic.store(
                    &Gateway::start(lab)?,
                    &script,
                    lab.sustained(),
                    SALTLINE,
                    &mut row,
                )?;
                for peer in [MOSQUITTO, MOSQUITTO_NO_DELAY, CEILING, SYNCED_CEILING] {
                    excuse_peer(peer, traffic.offer(study, &script, peer, &mut row), [&mut row])?;
                }
            }
        }
        Err(cause) => row.not_run(SALTLINE, &cause),
    }
    let is_mosquitto = |name: &str| [MOSQUITTO, MOSQUITTO_NO_DELAY].contains(&name);
    row.compare_with_best_of(SALTLINE, AtLeast(times), is_mosquitto);
    for name in [CEILING, SYNCED_CEILING] {
        if let Some((ours, ceiling)) = row.median(SALTLINE).zip(row.median(name)) {
            row.entry(name)
                .note(format!("Saltline reaches {}% of it", rounded(100.0 * ours / ceiling)));
        }
    }
    study.add([row]);
    Ok(())
}

pub fn built_in_rules(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let (workload, pace, folder) = (PIPELINED.workload(lab), brief(lab), lab.scratch()?);
    let config = folder.path().join("saltline.toml");
    std::fs::write(&config, "built_in_rules = false")?;
    let mut row = PIPELINED.row("mqtt-rules", ", rules on and off");
    for _ in 0..lab.runs(3) {
        PIPELINED.store(&Gateway::start(lab)?, &workload, pace, SALTLINE, &mut row)?;
        let plain = Gateway::start_with(lab, |command| _ = command.arg("--config").arg(&config))?;
        PIPELINED.store(&plain, &workload, pace, NO_RULES, &mut row)?;
    }
    row.compare(SALTLINE, AtLeast(0.9), NO_RULES);
    study.add([row]);
    Ok(())
}

pub fn slow_sync(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let traffic = Traffic { in_flight: 256, ..PIPELINED };
    let (workload, pace, folder) = (traffic.workload(lab), lab.sustained(), lab.scratch()?);
    let shim = compile_library(folder.path(), include_str!("slow_sync.c"))?;
    let mut row = traffic.row("slow-sync", ", 5 ms added to every sync");
    for _ in 0..lab.runs(3) {
        let slow = Gateway::start_with(lab, |command| _ = command.env("LD_PRELOAD", &shim))?;
        let lone = Workload { fleet: "lone".into(), ..Workload::new(1, 10) };
        let lone =
            Fleet::connect(slow.endpoint.mqtt, 1)?.publish(&lone, 1, Pace::default()).unbroken()?;
        let fastest = lone.latency.millis(0.0);
        ensure!(
            fastest >= 5.0,
            "an acknowledgement took {fastest} ms, so it did not wait for a delayed sync"
        );
        traffic.store(&slow, &workload, pace, SLOW_DISK, &mut row)?;
        drop(slow);
        traffic.store(&Gateway::start(lab)?, &workload, pace, SALTLINE, &mut row)?;
    }
    row.compare(SLOW_DISK, AtLeast(0.7), SALTLINE);
    study.add([row]);
    Ok(())
}

fn brief(lab: &Lab) -> Pace {
    Pace::flat_out_for(lab.seconds(BRIEF_SECONDS))
}

impl Traffic {
    fn workload(self, lab: &Lab) -> Workload {
        Workload::new(lab.day().devices.max(self.connections), lab.pick(lab.day().rounds, 20))
    }

    fn row(self, name: &str, detail: &str) -> Row {
        let Self { connections, in_flight } = self;
        let work =
            format!("MQTT JSON, QoS 1, {connections} connections, {in_flight} in flight{detail}");
        Row::new(name, work, "messages/s")
    }

    /// To a server that stores nothing.
    fn offer(
        self,
        study: &mut Study,
        script: &impl Script,
        peer: &str,
        row: &mut Row,
    ) -> Result<()> {
        let lab = study.lab;
        let broker = match peer {
            CEILING | SYNCED_CEILING => Broker::ceiling(lab, peer),
            _ => Broker::mosquitto(lab, peer),
        }?;
        study.report.introduce(&broker.about);
        let mut fleet = Fleet::connect(broker.address, self.connections)?;
        let (outcome, usage) = broker
            .process
            .measure(|| fleet.publish(script, self.in_flight, brief(lab)).unbroken())?;
        row.record(peer, outcome.rate()).usage(usage).note("stores nothing");
        Ok(())
    }

    fn store(
        self,
        gateway: &Gateway,
        script: &impl Script,
        pace: Pace,
        contender: &str,
        row: &mut Row,
    ) -> Result<()> {
        let mut fleet = Fleet::connect(gateway.endpoint.mqtt, self.connections)?;
        let send = || fleet.publish(script, self.in_flight, pace).unbroken();
        gateway.record_rate(script, send, contender, row)
    }
}
