//! What the SDK costs on the device.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use saltline_sdk::{Client, Timestamp};

use super::limited;
use crate::http;
use crate::lab::{Lab, build};
use crate::load::Latency;
use crate::process::{PATIENCE, Process};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::report::figure::rounded;
use crate::rows::Study;
use crate::series::Verdict;
use crate::servers::endpoint::{Endpoint, parse_columns};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::template::Template;
use crate::workload::Workload;

const MIB: f64 = (1 << 20) as f64;

pub fn run(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let program = build("saltline-bench", "--example", "device")?;
    let mut write = Row::new("write-point", "`write_point` with ten metrics, p99", "µs");
    let mut size = Row::new("device-size", "A stripped device program", "MiB");
    let mut memory = Row::new("device-memory", "That program's peak resident memory", "MiB");
    let mut idle = Row::new("device-idle", "That program when idle and connected", "wake-ups/s");
    let mut wire = Row::new("device-wire", "Bytes sent, at 100 points a batch", "bytes a point");
    for _ in 0..lab.runs(1) {
        let (gateway, folder) = (Gateway::start(lab)?, lab.scratch()?);
        time_writes(lab, gateway.endpoint, &mut write)?;
        count_wire_bytes(lab, gateway.endpoint, &mut wire)?;

        let mut command = Command::new(&program);
        command.arg(format!("mqtt://{}", gateway.endpoint.mqtt)).arg(folder.path().join("spool"));
        let log = folder.path().join("log");
        let mut device = Process::spawn(&mut command, log.clone())?;
        device.wait_until(|| std::fs::read(&log).is_ok_and(|said| said.starts_with(b"stored")))?;
        // The spool's last sync may still be due.
        thread::sleep(lab.pick(Duration::from_millis(1500), Duration::ZERO));
        let (before, watched) = (device.wake_ups()?, lab.seconds(4));
        let cpu_before = device.cpu_seconds()?;
        thread::sleep(watched);
        // A thread that never sleeps never wakes either.
        ensure!(
            device.cpu_seconds()? - cpu_before < watched.as_secs_f64() / 10.0,
            "an idle device spins"
        );
        idle.record(SALTLINE, (device.wake_ups()? - before).max(0.0) / watched.as_secs_f64());
        memory.record(SALTLINE, device.peak_mib()?);
        size.record(SALTLINE, program.metadata()?.len() as f64 / MIB);
    }
    wire.compare(SALTLINE, AtMost(0.125), "JSON");
    study.add(limited([(write, 5.0), (size, 3.0), (memory, 10.0), (idle, 1.0)]));
    study.add([wire]);
    Ok(())
}

fn time_writes(lab: &Lab, gateway: Endpoint, row: &mut Row) -> Result<()> {
    let workload = Workload { fleet: "timed".into(), ..Workload::new(1, lab.pick(200_000, 1000)) };
    let (spool, id) = (lab.scratch()?, workload.device_id(0));
    let client = Client::open(format!("mqtt://{}", gateway.mqtt), spool.path())?;
    let mut latency = Latency::default();
    for point in workload.in_turn() {
        latency
            .time(|| client.write_point(&id, Timestamp::from_nanos(point.time), point.metrics()))?;
    }
    client.flush_blocking(PATIENCE)?;
    let [p50, p99, most] = [0.5, 0.99, 1.0].map(|quantile| latency.millis(quantile) * 1000.0);
    let verdict = read_back(gateway, &workload)?;
    row.record(SALTLINE, p99).note(format!(
        "p50 {} µs, max {} µs; {verdict}",
        rounded(p50),
        rounded(most)
    ));
    Ok(())
}

/// All that the client writes to its socket, against the same points' bare JSON payloads.
fn count_wire_bytes(lab: &Lab, gateway: Endpoint, row: &mut Row) -> Result<()> {
    let workload = Workload { fleet: "wire".into(), ..Workload::new(1, lab.pick(3600, 500)) };
    let (spool, id) = (lab.scratch()?, workload.device_id(0));
    let (address, sent) = counting_relay(gateway.mqtt)?;
    let client =
        Client::builder(format!("mqtt://{address}")).batch_points(100).open(spool.path())?;
    for point in workload.in_turn() {
        client.write_point(&id, Timestamp::from_nanos(point.time), point.metrics())?;
    }
    client.flush_blocking(PATIENCE)?;
    ensure!(client.stats().retried == 0, "points were sent twice");
    let per_point = sent.load(Ordering::SeqCst) as f64 / workload.points() as f64;
    row.record(SALTLINE, per_point).note(read_back(gateway, &workload)?);
    let (json, id_at) = Template::publish(&workload);
    row.record("JSON", (json.size() - id_at - 2) as f64)
        .note("payloads alone, with no MQTT headers");
    Ok(())
}

fn read_back(gateway: Endpoint, workload: &Workload) -> Result<Verdict> {
    let body = http::get(&gateway.series_url(&workload.device_id(0), &workload.range()))?;
    workload.series(0, workload.rounds).check(&parse_columns(&body)?).exact()
}

/// Relays one connection to `server`, and counts the bytes that go to it.
fn counting_relay(server: SocketAddr) -> Result<(SocketAddr, Arc<AtomicU64>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (address, sent) = (listener.local_addr()?, Arc::new(AtomicU64::new(0)));
    let counter = sent.clone();
    thread::spawn(move || -> io::Result<()> {
        let (mut client, mut server) = (listener.accept()?.0, TcpStream::connect(server)?);
        let (mut answers, mut back) = (server.try_clone()?, client.try_clone()?);
        thread::spawn(move || io::copy(&mut answers, &mut back));
        let mut buffer = [0; 8192];
        while let length @ 1.. = client.read(&mut buffer)? {
            counter.fetch_add(length as u64, Ordering::SeqCst);
            server.write_all(&buffer[..length])?;
        }
        server.shutdown(Shutdown::Both)
    });
    Ok((address, sent))
}
