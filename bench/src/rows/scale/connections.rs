//! Many connected devices, and getting them back after the gateway is killed.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::process::Signal;

use crate::base::figure::{count, rounded};
use crate::config::RUNS;
use crate::load::Schedule;
use crate::load::mqtt::Connections;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

pub fn many(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(config.count(15_000, 100), config.pick(15, 2));
    let fleet = format!("{} connected devices", count(workload.devices));
    let mut ack = Row::new("connected", format!("Acknowledgement with {fleet} at 1 Hz, p99"), "ms");
    let mut memory =
        Row::new("connected-memory", format!("Growth in memory with {fleet}"), "KiB each");
    let mut back =
        Row::new("reconnect", format!("From SIGKILL until all {fleet} have stored a point"), "s");
    for _ in 0..config.runs(1) {
        let mut gateway = Gateway::start(config)?;
        let empty_mib = gateway.process.resident_mib()?;
        let mut devices = Connections::connect(gateway.endpoint.mqtt, workload.devices, 16)?;
        let schedule = Schedule { rate: Some(workload.devices.into()), limit: None };
        let (outcome, usage) = gateway.process.measure(|| devices.publish(&workload, schedule))?;
        let grown_kib = (usage.peak_mib - empty_mib) * 1024.0;
        memory
            .record(SALTLINE, grown_kib / f64::from(workload.devices))
            .note("includes their recent points");

        let killed = Instant::now();
        gateway.restart()?;
        drop(devices);
        let greeting = Workload { start: workload.range().end, rounds: 1, ..workload.clone() };
        let mut devices = Connections::connect(gateway.endpoint.mqtt, workload.devices, 1)?;
        let greeted = devices.publish(&greeting, Schedule::default())?;
        let seconds = killed.elapsed().as_secs_f64();
        back.record(SALTLINE, seconds).note(gateway.endpoint.verify(&greeting, &greeted)?.exact()?);

        let diff = gateway.endpoint.verify(&workload, &outcome)?.exact()?;
        let p50 = rounded(outcome.latency.millis(0.5));
        ack.record(SALTLINE, outcome.latency.millis(0.99))
            .usage(usage)
            .note(format!("p50 {p50} ms; {diff}"));
    }
    runner.add_limited([(ack, 20.0), (memory, 20.0), (back, 30.0)]);
    Ok(())
}

pub fn recovery(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    // More than any gateway takes before the kill.
    let workload = Workload::new(config.hour().devices, 1_000_000);
    let probe = Workload { fleet: "probe".into(), ..Workload::new(1, 1) };
    let mut row =
        Row::new("recovery", "From SIGKILL at full load to the next acknowledgement", "s");
    for run in 0..config.runs(RUNS) {
        let mut gateway = Gateway::start(config)?;
        let mut fleet = Connections::connect(gateway.endpoint.mqtt, 50, 64)?;
        let (outcome, killed) = thread::scope(|scope| {
            let killer = scope.spawn(|| {
                // Each run is killed at another distance from a checkpoint.
                let least = config.pick(config.seconds(3), Duration::from_secs(2));
                thread::sleep(least + run * Duration::from_millis(370));
                gateway.process.signal(Signal::KILL).map(|()| Instant::now())
            });
            let outcome = fleet.try_publish(&workload, Schedule::default());
            (outcome, killer.join().expect("killing does not panic"))
        });
        ensure!(outcome.error.is_some(), "the load ended before the kill");
        gateway.restart()?;
        Connections::connect(gateway.endpoint.mqtt, 1, 1)?.publish(&probe, Schedule::default())?;
        let seconds = killed?.elapsed().as_secs_f64();
        // In a count, points that were stored and not yet acknowledged could hide lost ones.
        let diff = gateway.endpoint.read_all(&outcome.of(&workload))?.nothing_lost()?;
        row.record(SALTLINE, seconds)
            .note(format!("all {} acknowledged values kept", count(diff.checked)));
    }
    runner.add_limited([(row, 3.0)]);
    Ok(())
}
