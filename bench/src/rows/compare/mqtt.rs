//! One JSON point in each MQTT message: against Mosquitto, against the ceiling, and on a slow disk.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::lab::{Lab, compile_library};
use crate::load::mqtt::Fleet;
use crate::load::{Outcome, Pace};
use crate::process::{Process, Usage};
use crate::report::Bound::AtLeast;
use crate::report::Row;
use crate::report::figure::rounded;
use crate::rows::{Study, excuse_peer};
use crate::servers::broker::{Broker, CEILING, MOSQUITTO, SYNCED_CEILING};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

const SLOW_DISK: &str = "Saltline, slow sync";
const NO_RULES: &str = "Saltline, built-in rules off";

/// A run ends with its workload or after its time, whichever comes first.
struct Traffic {
    workload: Workload,
    connections: u32,
    in_flight: u16,
    pace: Pace,
}

/// `times` is the target, as a multiple of Mosquitto's rate.
pub fn pipelined(study: &mut Study, times: f64) -> Result<()> {
    against_brokers(study, "mqtt", &Traffic::new(study.lab, 50, 64), times)
}

pub fn one_in_flight(study: &mut Study) -> Result<()> {
    against_brokers(study, "mqtt-single", &Traffic::new(study.lab, 200, 1), 0.8)
}

fn against_brokers(study: &mut Study, name: &str, traffic: &Traffic, times: f64) -> Result<()> {
    let lab = study.lab;
    let mut row = Row::new(name, traffic.describe(), "messages/s");
    for _ in 0..lab.runs(3) {
        traffic.store(&Gateway::start(lab)?, SALTLINE, &mut row)?;
        for (peer, start, traffic) in [
            (MOSQUITTO, Broker::mosquitto as fn(&Lab) -> _, traffic),
            (CEILING, Broker::ceiling, &traffic.brief(lab)),
            (SYNCED_CEILING, Broker::synced_ceiling, &traffic.brief(lab)),
        ] {
            let result = start(lab).and_then(|broker| {
                study.report.introduce(&broker.about);
                let (outcome, usage) = traffic.send(&broker.process, broker.address)?;
                row.record(peer, outcome.rate()).usage(usage).note("stores nothing");
                Ok(())
            });
            excuse_peer(peer, result, [&mut row])?;
        }
    }
    row.compare(SALTLINE, AtLeast(times), MOSQUITTO);
    for name in [CEILING, SYNCED_CEILING] {
        if let Some((ours, ceiling)) = row.median(SALTLINE).zip(row.median(name)) {
            let share = rounded(100.0 * ours / ceiling);
            row.entry(name).note(format!("stores nothing; Saltline reaches {share}% of it"));
        }
    }
    study.add([row]);
    Ok(())
}

pub fn built_in_rules(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let (traffic, folder) = (Traffic::new(lab, 50, 64).brief(lab), lab.scratch()?);
    let config = folder.path().join("saltline.toml");
    std::fs::write(&config, "built_in_rules = false")?;
    let mut row =
        Row::new("mqtt-rules", format!("{}, rules on and off", traffic.describe()), "messages/s");
    for _ in 0..lab.runs(3) {
        traffic.store(&Gateway::start(lab)?, SALTLINE, &mut row)?;
        let plain = Gateway::start_with(lab, |command| _ = command.arg("--config").arg(&config))?;
        traffic.store(&plain, NO_RULES, &mut row)?;
    }
    row.compare(SALTLINE, AtLeast(0.9), NO_RULES);
    study.add([row]);
    Ok(())
}

pub fn slow_sync(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let (traffic, folder) = (Traffic::new(lab, 50, 256), lab.scratch()?);
    let shim = compile_library(folder.path(), include_str!("slow_sync.c"))?;
    let work = format!("{}, 5 ms added to every sync", traffic.describe());
    let mut row = Row::new("slow-sync", work, "messages/s");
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
        traffic.store(&slow, SLOW_DISK, &mut row)?;
        drop(slow);
        traffic.store(&Gateway::start(lab)?, SALTLINE, &mut row)?;
    }
    row.compare(SLOW_DISK, AtLeast(0.7), SALTLINE);
    study.add([row]);
    Ok(())
}

impl Traffic {
    fn new(lab: &Lab, connections: u32, in_flight: u16) -> Self {
        let workload =
            Workload::new(lab.day().devices.max(connections), lab.pick(lab.day().rounds, 20));
        Self { workload, connections, in_flight, pace: lab.sustained() }
    }

    /// For figures in which checkpoints and merges play no part.
    fn brief(&self, lab: &Lab) -> Self {
        Self { workload: self.workload.clone(), pace: Pace::flat_out_for(lab.seconds(2)), ..*self }
    }

    fn describe(&self) -> String {
        format!("MQTT JSON, QoS 1, {} connections, {} in flight", self.connections, self.in_flight)
    }

    fn send(&self, server: &Process, address: SocketAddr) -> Result<(Outcome, Usage)> {
        let mut fleet = Fleet::connect(address, self.connections)?;
        server.measure(|| fleet.publish(&self.workload, self.in_flight, self.pace).unbroken())
    }

    fn store(&self, gateway: &Gateway, contender: &str, row: &mut Row) -> Result<()> {
        let mut fleet = Fleet::connect(gateway.endpoint.mqtt, self.connections)?;
        let send = || fleet.publish(&self.workload, self.in_flight, self.pace).unbroken();
        gateway.record_rate(&self.workload, send, contender, row)
    }
}
