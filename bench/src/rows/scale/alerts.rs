//! What a hundred alerts cost, and how soon their notices leave.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use saltline_sdk::Timestamp;
use serde_json::{Value, json};

use crate::base::figure::count;
use crate::base::http;
use crate::base::process::TIMEOUT;
use crate::config::{Config, RUNS};
use crate::load::{Schedule, lines};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::{Database, fill};
use crate::servers::gateway::Gateway;
use crate::workload::{MEASUREMENT, METRICS, SECOND, Workload};

const SITES: u32 = 10;

pub fn ingest(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(config.count(100_000, 200), config.pick(300, 20));
    let (without, with) = ("no alerts", "100 alerts");
    let work =
        format!("Line protocol from {} devices, with and without alerts", count(workload.devices));
    let mut row = Row::new("alerts", work, "points/s");
    for _ in 0..config.runs(RUNS) {
        for name in [without, with] {
            let gateway = start(config, &workload, name == with)?;
            gateway.record_rate(&workload, || fill(&gateway, &workload), name, &mut row)?;
            let query = [("limit", "10000")];
            let incidents = http::get_json(&gateway.endpoint.url("incidents", &query))?;
            let incidents = http::items(&incidents["incidents"]).count();
            ensure!((incidents > 0) == (name == with), "{incidents} incidents with {name}");
            row.entry(name).note(format!("{} incidents", count(incidents as u32)));
        }
    }
    row.compare(with, AtLeast(0.9), without);
    runner.add([row]);
    Ok(())
}

/// A gateway at which each device has stored one point, just before `workload`.
fn start(config: &Config, workload: &Workload, has_alerts: bool) -> Result<Gateway> {
    let gateway = Gateway::start(config)?;
    for device in 0..workload.devices.div_ceil(1000).max(SITES) {
        gateway.endpoint.set_site(&workload.device_id(device), &(device % SITES).to_string())?;
    }
    for (number, alert) in alerts().iter().enumerate().filter(|_| has_alerts) {
        save(&gateway, &format!("alert-{number}"), alert)?;
    }
    fill(&gateway, &Workload { rounds: 1, ..workload.clone() }.until(workload.start))?;
    gateway.process.wait_until_idle(TIMEOUT)?;
    Ok(gateway)
}

/// Walks start evenly between 30 and 80, and move by about half a unit.
fn alerts() -> Vec<Value> {
    let mut alerts = vec![
        json!({ "when": format!("{MEASUREMENT}.temp>79.5"), "for": "10s", "clear": format!("{MEASUREMENT}.temp<79") }),
    ];
    for (metric, number) in METRICS.iter().cycle().zip(0..79) {
        let when = if number < 40 {
            format!("{MEASUREMENT}.{metric}>{}", 85 + number / 10)
        } else {
            format!("{MEASUREMENT}.{metric}<{}", 18 + number / 10)
        };
        alerts.push(json!({ "when": when, "for": "1m" }));
    }
    for site in 0..SITES {
        // Every other device passes this condition too.
        alerts.push(
            json!({ "tag": [format!("site:{site}")], "when": format!("{MEASUREMENT}.hum>20") }),
        );
        alerts.push(json!({ "silent": format!("{}m", 15 + site) }));
    }
    alerts
}

fn save(gateway: &Gateway, name: &str, alert: &Value) -> Result<()> {
    http::put_json(&gateway.endpoint.url(&format!("alerts/{name}"), &[]), &alert.to_string())
        .map(drop)
}

pub fn notices(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (probes, seconds) = (config.pick(100, 2), config.pick(15, 2));
    let fleet = Workload::new(config.count(100_000, 200), seconds);
    let (gateway, webhook) = (start(config, &fleet, true)?, TcpListener::bind("127.0.0.1:0")?);
    let url = format!("http://{}", webhook.local_addr()?);
    // Each is due so many seconds after its `since`.
    let kinds = [
        ("at-once", 0, json!({ "when": "probe>0" })),
        ("held", 1, json!({ "when": "probe>0", "for": "1s" })),
        ("silent", 2, json!({ "silent": "2s" })),
    ];
    for (name, _, alert) in &kinds {
        let mut alert = alert.clone();
        (alert["prefix"], alert["webhook"]) = (json!("probe-"), json!(url));
        save(&gateway, name, &alert)?;
    }
    let schedule = Schedule { rate: Some(fleet.devices.into()), limit: None };
    let probe = |number: usize| {
        sleep(Duration::from_millis(107));
        let url = gateway.endpoint.url(&format!("devices/probe-{number}/points"), &[]);
        http::post(&url, br#"{"probe":1}"#).map(drop)
    };
    let received = scope(|threads| {
        let load = threads.spawn(|| lines::send(&gateway.write_url(), &fleet, schedule).map(drop));
        let probing = threads.spawn(|| (0..probes).try_for_each(probe));
        let received = receive(&webhook, kinds.len() * probes);
        for thread in [load, probing] {
            thread.join().map_err(|_| anyhow!("a sender has panicked"))??;
        }
        received
    })?;

    let devices = count(fleet.devices);
    let work = format!(
        "From a notice being due to its arrival, the slowest of {probes}, beside 100 alerts and {devices} devices at 1 Hz"
    );
    let mut row = Row::new("alerts-notice", work, "ms");
    for (name, seconds, _) in kinds {
        let mut slowest = 0;
        for (arrival, notice) in received.iter().filter(|(_, notice)| notice["alert"] == name) {
            let since: jiff::Timestamp = notice["since"].as_str().context("no since")?.parse()?;
            slowest = slowest.max(arrival - since.as_nanosecond() as i64 - seconds * SECOND);
        }
        row.record(name, slowest as f64 / 1e6);
        row.limit(name, AtMost(1000.0));
    }
    runner.add([row]);
    Ok(())
}

/// Each body, after the time at which it arrived.
fn receive(webhook: &TcpListener, wanted: usize) -> Result<Vec<(i64, Value)>> {
    let (mut received, start) = (Vec::new(), Instant::now());
    webhook.set_nonblocking(true)?;
    while received.len() < wanted {
        ensure!(start.elapsed() < TIMEOUT, "only {} of {wanted} notices came", received.len());
        let Ok((stream, _)) = webhook.accept() else {
            sleep(Duration::from_millis(1));
            continue;
        };
        stream.set_read_timeout(Some(TIMEOUT))?;
        let (mut reader, mut line, mut length) = (BufReader::new(&stream), String::new(), 0);
        while reader.read_line(&mut line)? > 2 {
            if let Some(number) = std::mem::take(&mut line).strip_prefix("content-length:") {
                length = number.trim().parse()?;
            }
        }
        let notice = serde_json::from_reader(reader.take(length))?;
        received.push((Timestamp::now().as_nanos(), notice));
        (&stream).write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n")?;
    }
    Ok(received)
}
