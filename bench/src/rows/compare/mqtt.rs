//! One JSON point in each MQTT message: against Mosquitto, against the ceiling, through rules, and on a slow disk.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::base::build::compile_library;
use crate::base::figure::rounded;
use crate::config::{Config, RUNS};
use crate::load::Schedule;
use crate::load::mqtt::Connections;
use crate::report::Bound::AtLeast;
use crate::report::Row;
use crate::rows::{JITTER, REAL, Runner, tolerate_peer_failure};
use crate::servers::broker::{Broker, CEILING, MOSQUITTOS, SYNCED_CEILING};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::firmware::{TASMOTA, TIMEZONE, ZIGBEE2MQTT, ZIGBEE2MQTT_TIMED};
use crate::workload::generator::Generator;
use crate::workload::{Timing, Workload};

const SLOW_DISK: &str = "Saltline, slow sync";
const OWN_TOPIC: &str = "Saltline, own topic";

pub const PIPELINED: Traffic = Traffic { connections: 50, in_flight: 64 };
/// For figures in which checkpoints and merges play no part.
const BRIEF_SECONDS: u32 = 4;

#[derive(Clone, Copy)]
pub struct Traffic {
    pub connections: u32,
    pub in_flight: u16,
}

pub fn pipelined(runner: &mut Runner) -> Result<()> {
    let workload = PIPELINED.workload(runner.config);
    against_brokers(runner, PIPELINED.row("mqtt", ""), PIPELINED, Ok(workload), RUNS, 14.0)
}

pub fn jittered(runner: &mut Runner) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..PIPELINED.workload(runner.config) };
    against_brokers(runner, PIPELINED.row("mqtt-jitter", JITTER), PIPELINED, Ok(workload), 1, 5.0)
}

pub fn real(runner: &mut Runner) -> Result<()> {
    let fleet = runner.config.real_fleet()?;
    against_brokers(runner, PIPELINED.row("mqtt-real", REAL), PIPELINED, fleet, 1, 5.0)
}

pub fn one_in_flight(runner: &mut Runner) -> Result<()> {
    let traffic = Traffic { connections: 200, in_flight: 1 };
    let workload = traffic.workload(runner.config);
    against_brokers(runner, traffic.row("mqtt-single", ""), traffic, Ok(workload), RUNS, 1.1)
}

fn against_brokers(
    runner: &mut Runner,
    mut row: Row,
    traffic: Traffic,
    generator: Result<impl Generator>,
    runs: u32,
    times: f64,
) -> Result<()> {
    let config = runner.config;
    match generator {
        Ok(generator) => {
            for run in 0..config.runs(runs) {
                let gateway = Gateway::start(config)?;
                traffic.store(&gateway, &generator, config.sustained(), SALTLINE, &mut row)?;
                drop(gateway);
                let ceilings =
                    [CEILING, SYNCED_CEILING].into_iter().filter(|_| config.takes_part(run, false));
                for peer in MOSQUITTOS.into_iter().chain(ceilings) {
                    let result = traffic.offer(runner, &generator, peer, &mut row);
                    tolerate_peer_failure(peer, result, [&mut row])?;
                }
            }
        }
        Err(cause) => row.not_run(SALTLINE, &cause),
    }
    compare_with_mosquitto(&mut row, times);
    for name in [CEILING, SYNCED_CEILING] {
        if let Some((ours, ceiling)) = row.median(SALTLINE).zip(row.median(name)) {
            row.entry(name)
                .note(format!("Saltline reaches {}% of it", rounded(100.0 * ours / ceiling)));
        }
    }
    runner.add([row]);
    Ok(())
}

/// Each fails unless a built-in rule has read every message, since the values are read back.
pub fn firmware(runner: &mut Runner) -> Result<()> {
    let (config, size) = (runner.config, PIPELINED.workload(runner.config));
    for (name, detail, firmware) in [
        ("mqtt-tasmota", ", Tasmota's SENSOR", TASMOTA),
        ("mqtt-zigbee", ", Zigbee2MQTT", ZIGBEE2MQTT),
        ("mqtt-zigbee-timed", ", Zigbee2MQTT with last_seen", ZIGBEE2MQTT_TIMED),
    ] {
        if !runner.wants(name) {
            continue;
        }
        let (mut row, fleets) =
            (PIPELINED.row(name, detail), firmware.fleets(size.devices, size.rounds));
        for _ in 0..config.runs(RUNS) {
            for (contender, fleet) in [SALTLINE, OWN_TOPIC].into_iter().zip(&fleets) {
                let gateway =
                    Gateway::start_with(config, |serve| _ = serve.args(["--timezone", TIMEZONE]))?;
                PIPELINED.store(&gateway, fleet, brief(config), contender, &mut row)?;
            }
        }
        row.compare(SALTLINE, AtLeast(0.8), OWN_TOPIC);
        runner.add([row]);
    }
    Ok(())
}

pub fn slow_sync(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let traffic = Traffic { in_flight: 256, ..PIPELINED };
    let (workload, schedule, folder) =
        (traffic.workload(config), config.sustained(), config.scratch()?);
    let shim = compile_library(folder.path(), include_str!("slow_sync.c"))?;
    let mut row = traffic.row("slow-sync", ", 5 ms added to every sync");
    for _ in 0..config.runs(RUNS) {
        let slow = Gateway::start_with(config, |command| _ = command.env("LD_PRELOAD", &shim))?;
        let lone = Workload { fleet: "lone".into(), ..Workload::new(1, 10) };
        let lone =
            Connections::connect(slow.endpoint.mqtt, 1, 1)?.publish(&lone, Schedule::default())?;
        let fastest = lone.latency.millis(0.0);
        ensure!(
            fastest >= 5.0,
            "an acknowledgement took {fastest} ms, so it did not wait for a delayed sync"
        );
        traffic.store(&slow, &workload, schedule, SLOW_DISK, &mut row)?;
        drop(slow);
        traffic.store(&Gateway::start(config)?, &workload, schedule, SALTLINE, &mut row)?;
    }
    row.compare(SLOW_DISK, AtLeast(0.7), SALTLINE);
    runner.add([row]);
    Ok(())
}

/// `times` is the target, as a multiple of Mosquitto's better rate.
pub fn compare_with_mosquitto(row: &mut Row, times: f64) {
    row.compare_with_best_of(SALTLINE, AtLeast(times), |name| MOSQUITTOS.contains(&name));
}

/// Records the rate of a server that stores nothing.
pub fn record_offer(
    runner: &mut Runner,
    broker: &Broker,
    mut fleet: Connections,
    generator: &impl Generator,
    peer: &str,
    row: &mut Row,
) -> Result<()> {
    runner.report.add_server(&broker.info);
    let (outcome, usage) =
        broker.process.measure(|| fleet.publish(generator, brief(runner.config)))?;
    row.record(peer, outcome.rate()).usage(usage).note("stores nothing");
    Ok(())
}

fn brief(config: &Config) -> Schedule {
    Schedule::flat_out_for(config.seconds(BRIEF_SECONDS))
}

impl Traffic {
    pub fn connect(self, address: SocketAddr) -> Result<Connections> {
        Connections::connect(address, self.connections, self.in_flight)
    }

    fn workload(self, config: &Config) -> Workload {
        let Workload { devices, rounds, .. } = config.day();
        Workload::new(devices.max(self.connections), config.pick(rounds, 20))
    }

    pub fn row(self, name: &str, detail: &str) -> Row {
        let Self { connections, in_flight } = self;
        let work =
            format!("MQTT JSON, QoS 1, {connections} connections, {in_flight} in flight{detail}");
        Row::new(name, work, "messages/s")
    }

    /// To a server that stores nothing.
    fn offer(
        self,
        runner: &mut Runner,
        generator: &impl Generator,
        peer: &str,
        row: &mut Row,
    ) -> Result<()> {
        let config = runner.config;
        let broker = match peer {
            CEILING | SYNCED_CEILING => Broker::ceiling(config, peer),
            _ => Broker::mosquitto(config, peer),
        }?;
        record_offer(runner, &broker, self.connect(broker.address)?, generator, peer, row)
    }

    fn store(
        self,
        gateway: &Gateway,
        generator: &impl Generator,
        schedule: Schedule,
        contender: &str,
        row: &mut Row,
    ) -> Result<()> {
        let mut fleet = self.connect(gateway.endpoint.mqtt)?;
        let send = || fleet.publish(generator, schedule);
        gateway.record_rate(generator, send, contender, row)
    }
}
