//! What the SDK costs on the device.

use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use saltline_sdk::{Client, Timestamp};

use crate::base::build::build;
use crate::base::figure::rounded;
use crate::base::process::{Process, TIMEOUT};
use crate::base::proxy::Proxy;
use crate::config::Config;
use crate::load::Latency;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::endpoint::Endpoint;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;
use crate::workload::generator::Generator;
use crate::workload::series::Diff;
use crate::workload::template::Template;

const MIB: f64 = (1 << 20) as f64;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let program = build("saltline-bench", "--example", "device")?;
    let mut write = Row::new("write-point", "`write_point` with ten metrics, p99", "µs");
    let mut size = Row::new("device-size", "A stripped device program", "MiB");
    let mut memory = Row::new("device-memory", "That program's peak resident memory", "MiB");
    let mut idle = Row::new("device-idle", "That program when idle and connected", "wake-ups/s");
    let mut wire = Row::new("device-wire", "Bytes sent, at 100 points a batch", "bytes a point");
    for _ in 0..config.runs(1) {
        let (gateway, folder) = (Gateway::start(config)?, config.scratch()?);
        time_writes(config, gateway.endpoint, &mut write)?;
        count_wire_bytes(config, gateway.endpoint, &mut wire)?;

        let mut command = Command::new(&program);
        command.arg(format!("mqtt://{}", gateway.endpoint.mqtt)).arg(folder.path().join("spool"));
        let mut device = Process::spawn(&mut command, folder.path().join("log"))?;
        device.wait_for(|device| device.output().starts_with("stored").then_some(()))?;
        // The spool's last sync may still be due.
        thread::sleep(config.pick(Duration::from_millis(1500), Duration::ZERO));
        let (before, watched) = (device.wake_ups()?, config.seconds(4));
        let cpu_before = device.cpu_seconds()?;
        thread::sleep(watched);
        // A thread that never sleeps never wakes either.
        let busy = device.cpu_seconds()? - cpu_before;
        ensure!(busy < watched.as_secs_f64() / 10.0, "an idle device spins");
        idle.record(SALTLINE, (device.wake_ups()? - before).max(0.0) / watched.as_secs_f64());
        memory.record(SALTLINE, device.peak_mib()?);
        size.record(SALTLINE, program.metadata()?.len() as f64 / MIB);
    }
    wire.compare(SALTLINE, AtMost(0.125), "JSON");
    runner.add_limited([(write, 5.0), (size, 3.0), (memory, 10.0), (idle, 1.0)]);
    runner.add([wire]);
    Ok(())
}

fn time_writes(config: &Config, gateway: Endpoint, row: &mut Row) -> Result<()> {
    let workload =
        Workload { fleet: "timed".into(), ..Workload::new(1, config.pick(200_000, 1000)) };
    let (spool, id) = (config.scratch()?, workload.device_id(0));
    let client = Client::open(format!("mqtt://{}", gateway.mqtt), spool.path())?;
    let mut latency = Latency::default();
    for point in workload.in_turn() {
        latency
            .time(|| client.write_point(&id, Timestamp::from_nanos(point.time), point.metrics()))?;
    }
    client.flush_blocking(TIMEOUT)?;
    let [p50, p99, most] = [0.5, 0.99, 1.0].map(|quantile| latency.millis(quantile) * 1000.0);
    let (diff, [p50, most]) = (read_back(gateway, &workload)?, [p50, most].map(rounded));
    row.record(SALTLINE, p99).note(format!("p50 {p50} µs, max {most} µs; {diff}"));
    Ok(())
}

/// All that the client writes to its socket, against the same points' bare JSON payloads.
fn count_wire_bytes(config: &Config, gateway: Endpoint, row: &mut Row) -> Result<()> {
    let workload = Workload { fleet: "wire".into(), ..Workload::new(1, config.pick(3600, 500)) };
    let (spool, id) = (config.scratch()?, workload.device_id(0));
    let proxy = Proxy::start()?;
    proxy.point_at(Some(gateway.mqtt));
    let client = Client::builder(format!("mqtt://{}", proxy.address))
        .batch_points(100)
        .open(spool.path())?;
    for point in workload.in_turn() {
        client.write_point(&id, Timestamp::from_nanos(point.time), point.metrics())?;
    }
    client.flush_blocking(TIMEOUT)?;
    ensure!(client.stats().retried == 0, "points were sent twice");
    let per_point = proxy.sent_bytes() as f64 / workload.points() as f64;
    row.record(SALTLINE, per_point).note(read_back(gateway, &workload)?);
    let (json, id_at) = Template::publish(&workload);
    row.record("JSON", (json.size() - id_at - 2) as f64)
        .note("payloads alone, with no MQTT headers");
    Ok(())
}

fn read_back(gateway: Endpoint, workload: &Workload) -> Result<Diff> {
    gateway.read_all(&workload.expected(&[workload.rounds]))?.exact()
}
