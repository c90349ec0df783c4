//! What kept messages, repairs and a continuous backup cost.

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::tools::{acknowledgements_during, filled};
use crate::base::figure::count;
use crate::base::http;
use crate::base::process::{TIMEOUT, disk_bytes};
use crate::load::mqtt::Connections;
use crate::load::{Schedule, lines};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::Database;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;
use crate::workload::firmware::{TASMOTA, TIMEZONE};

/// Just over the time after a start at which the gateway packs what is left.
const UNTIL_PACKED: Duration = Duration::from_secs(6);

pub fn messages(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (devices, rounds) = (config.pick(500, 10), config.count(1000, 10));
    let ([fleet, _], messages) = (TASMOTA.fleets(devices, rounds), f64::from(devices * rounds));
    let work = format!("{} of Tasmota's SENSOR messages", count(devices * rounds));
    let mut cpu = Row::new("kept-cpu", &work, "CPU µs a message");
    let mut disk = Row::new("kept-disk", &work, "bytes a message");
    let mut again =
        Row::new("kept-reprocess", "Reading them again by the same rules", "CPU µs a message");
    for contender in [SALTLINE, "keep_raw", "backup_to"] {
        let target = config.scratch()?;
        let mut gateway = Gateway::start_with(config, |serve| {
            serve.args(["--timezone", TIMEZONE]);
            match contender {
                "keep_raw" => _ = serve.args(["--keep-raw", "7d"]),
                "backup_to" => _ = serve.arg("--backup-to").arg(target.path()),
                _ => {}
            }
        })?;
        let outcome = Connections::connect(gateway.endpoint.mqtt, 10, 64)?
            .publish(&fleet, Schedule::default())?;
        gateway.process.wait_until_idle(TIMEOUT)?;
        let mut seconds = gateway.process.cpu_seconds()?;
        gateway.endpoint.verify(&fleet, &outcome)?.exact()?;
        if contender == "keep_raw" {
            gateway.process.stop()?;
            gateway.restart()?;
            sleep(config.pick(UNTIL_PACKED, Duration::ZERO));
            gateway.process.wait_until_idle(TIMEOUT)?;
            let packing = gateway.process.cpu_seconds()?;
            seconds += packing;
            let answer =
                repair(&gateway, &[("dry_run", "true")], &json!({ "action": "reprocess" }))?;
            ensure!(
                answer["values"] == 0 && answer["skipped"] == 0,
                "the same rules gave {answer}"
            );
            again.record(SALTLINE, (gateway.process.cpu_seconds()? - packing) * 1e6 / messages);
            // A checkpoint shows the catalog what has been replaced, and it then frees that.
            gateway.settle()?;
        }
        cpu.record(contender, seconds * 1e6 / messages);
        let stored = gateway.stop()?;
        match contender {
            "backup_to" => disk
                .record(contender, disk_bytes(target.path())? as f64 / messages)
                .note("at the target"),
            _ => disk.record(contender, stored as f64 / messages),
        };
    }
    cpu.compare("keep_raw", AtMost(3.0), SALTLINE);
    cpu.compare("backup_to", AtMost(1.5), SALTLINE);
    disk.limit("keep_raw", AtMost(100.0));
    again.limit(SALTLINE, AtMost(30.0));
    runner.add([cpu, disk, again]);
    Ok(())
}

pub fn repairs(runner: &mut Runner) -> Result<()> {
    let workload = Workload::new(1, runner.config.count(500_000, 100));
    let (gateway, device) = (filled(runner.config, &workload)?, workload.device_id(0));
    let work = format!("Repairing {} points of ten metrics", count(workload.rounds));
    let mut cpu = Row::new("repair-cpu", work, "CPU µs a point");
    let mut waits =
        Row::new("repair-ack", "The longest acknowledgement of another device meanwhile", "ms");
    let names = http::get_json(&gateway.endpoint.url(&format!("devices/{device}/latest"), &[]))?;
    let metric =
        names["metrics"].as_object().and_then(|all| all.keys().next()).context("no metric")?;
    for (name, action, metrics) in [
        ("scale", json!({ "action": "scale", "metric": metric, "factor": 0.1 }), 1),
        ("delete a metric", json!({ "action": "delete", "metric": metric }), 1),
        ("rename", json!({ "action": "rename_device", "to": "renamed" }), 9),
    ] {
        let query = [("device", &*device), ("from", "0")];
        let before = gateway.process.cpu_seconds()?;
        let latency = acknowledgements_during(gateway.endpoint, || {
            let answer = repair(&gateway, &query[..if name == "rename" { 1 } else { 2 }], &action)?;
            ensure!(answer["values"] == metrics * workload.rounds, "{name} gave {answer}");
            Ok(())
        })?;
        gateway.process.wait_until_idle(TIMEOUT)?;
        cpu.record(
            name,
            (gateway.process.cpu_seconds()? - before) * 1e6 / f64::from(workload.rounds),
        );
        waits.record(name, latency.millis(1.0));
        cpu.limit(name, AtMost(20.0));
        waits.limit(name, AtMost(250.0));
    }
    runner.add([cpu, waits]);
    Ok(())
}

pub fn lag(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (rate, target) = (config.count(200_000, 1000), config.scratch()?);
    let workload = Workload::new(1000, rate / 1000 * config.pick(40, 2));
    let gateway =
        Gateway::start_with(config, |serve| _ = serve.arg("--backup-to").arg(target.path()))?;
    let schedule = Schedule { rate: Some(rate.into()), limit: None };
    let most = scope(|threads| {
        let (load, mut most) = (
            threads.spawn(|| lines::send(&gateway.write_url(), &workload, schedule).map(drop)),
            0_f64,
        );
        while !load.is_finished() {
            let text =
                String::from_utf8(http::get(&http::url(gateway.endpoint.http, "/metrics", &[]))?)?;
            let lag =
                text.lines().find_map(|line| line.strip_prefix("saltline_backup_lag_seconds "));
            most = most.max(lag.context("no lag")?.parse()?);
            sleep(Duration::from_millis(200));
        }
        load.join().expect("the load does not panic").map(|()| most)
    })?;
    let work =
        format!("The greatest lag of a backup to a folder, at {} points a second", count(rate));
    runner.figure(("backup-lag", work), (most, "s"), AtMost(5.0), "by the gateway's metric");
    Ok(())
}

fn repair(gateway: &Gateway, query: &[(&str, &str)], action: &Value) -> Result<Value> {
    let answer = http::post_within(
        TIMEOUT,
        &gateway.endpoint.url("repairs", query),
        action.to_string().as_bytes(),
    )?;
    Ok(serde_json::from_slice(&answer)?)
}
