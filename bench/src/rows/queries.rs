//! Aggregates, a fleet's latest values and an export, each checked against what was sent.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::EitherOrBoth::Both;
use itertools::Itertools;

use super::{Experiment, Runner};
use crate::base::figure::count;
use crate::base::http::{self, items};
use crate::base::process::{proc_number, remove_variables};
use crate::config::Config;
use crate::load::Latency;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::servers::database::fill;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{MEASUREMENT, METRICS, MINUTE, SECOND, Timing, Workload};

pub const EXPERIMENTS: &[Experiment] = &[
    Experiment { rows: &["month-means"], run: month },
    Experiment { rows: &["year-time-avg"], run: year },
    Experiment { rows: &["fleet-means"], run: fleet },
    Experiment { rows: &["latest-page"], run: latest },
    Experiment { rows: &["show"], run: super::show::run },
    Experiment { rows: &["export-csv", "export-parquet"], run: export },
];

const HOUR: i64 = 60 * MINUTE;
const PAGE: u32 = 1000;

fn month(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(1, config.count(30 * 86_400, 4000));
    let gateway = loaded(config, &workload)?;
    let url = means_url(&gateway, &workload, ("device", &workload.device_id(0)), "1h");
    let work = format!("Hourly means of one device's {} values", count(workload.values()));
    let row = timed(config, Row::new("month-means", work, "ms"), 50.0, |_| url.clone())?;
    check_means(&url, &workload, &[0], HOUR)?;
    runner.add([row]);
    Ok(())
}

/// With jitter, so that a mean by time cannot follow from the sum.
fn year(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let rounds = config.count(365 * 86_400, 8000);
    let workload = Workload { timing: Timing::Jittered, ..Workload::new(1, rounds) };
    let (gateway, device) = (loaded(config, &workload)?, workload.device_id(0));
    let [from, to] = [workload.start, workload.range().end].map(|time| (time / SECOND).to_string());
    let query = [("device", &*device), ("from", &from), ("to", &to), ("every", "1h")];
    let url =
        |function| gateway.endpoint.url("aggregate", &[&query[..], &[("fn", function)]].concat());
    let work = format!("Hourly means by time of one device's {} values", count(workload.values()));
    let mut row = Row::new("year-time-avg", work, "ms");
    for function in ["avg", "time_avg"] {
        let mut latency = Latency::default();
        for _ in 0..config.pick(20, 2) {
            latency.time(|| http::get(&url(function)))?;
        }
        row.record(function, latency.millis(0.5));
    }
    row.compare("time_avg", AtMost(2.0), "avg");

    // Jitter of a hundredth of the interval moves a mean by far less than one step of the walk.
    let answer = http::get_json(&url("time_avg"))?;
    let first = items(&answer["series"]).filter(|one| one["metric"] == metric(METRICS[0]));
    let found =
        first.flat_map(|one| items(&one["buckets"])).flat_map(|one| one["time_avg"].as_f64());
    let hours = workload.readings(0).chunk_by(|point| point.time / HOUR);
    let means = hours.into_iter().map(|(_, points)| {
        let values = Vec::from_iter(points.map(|point| f64::from(point.hundredths[0]) / 100.0));
        values.iter().sum::<f64>() / values.len() as f64
    });
    let is_near =
        |pair| matches!(pair, Both::<f64, f64>(ours, mean) if (ours - mean).abs() < 0.005);
    ensure!(found.zip_longest(means).all(is_near), "time_avg is not that of what was sent");
    runner.add([row]);
    Ok(())
}

fn fleet(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = config.hour();
    let gateway = loaded(config, &workload)?;
    tag_by_site(&gateway, &workload)?;
    let chosen = Vec::from_iter((0..workload.devices).step_by(10));
    let url = means_url(&gateway, &workload, ("tag", "site:0"), "1m");
    let (some, all) = (chosen.len(), count(workload.devices));
    let work = format!("One-minute means of all metrics of {some} of {all} devices, chosen by tag");
    let row = timed(config, Row::new("fleet-means", work, "ms"), 100.0, |_| url.clone())?;
    check_means(&url, &workload, &chosen, MINUTE)?;
    runner.add([row]);
    Ok(())
}

fn latest(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(config.count(100_000, 30), 10);
    let gateway = loaded(config, &workload)?;
    tag_by_site(&gateway, &workload)?;
    let size = PAGE.min(workload.devices / 3);
    let after = |query: u32| query * 7919 % (workload.devices - size);
    let url = |query| {
        let (cursor, limit) = (workload.device_id(after(query)), size.to_string());
        gateway.endpoint.url("latest", &[("cursor", &cursor), ("limit", &limit)])
    };
    let [listed, all] = [size, workload.devices].map(count);
    let work = format!("A page of {listed} devices' latest values and tags, among {all}");
    let row = timed(config, Row::new("latest-page", work, "ms"), 20.0, url)?;

    let page = http::get_json(&url(1))?;
    for (place, device) in (after(1) + 1..).take(size as usize).enumerate() {
        let listed = &page["devices"][place];
        let sent = workload.readings(device).last().context("nothing was sent")?;
        let has = |(name, value)| listed["metrics"][metric(name)]["value"].as_f64() == Some(value);
        let is_right = sent.metrics().all(has) && listed["tags"]["site"] == site(device);
        ensure!(is_right, "{} is listed as {listed}", workload.device_id(device));
    }
    runner.add([row]);
    Ok(())
}

fn export(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(config.count(100, 3), config.pick(100_000, 500));
    let mut gateway = loaded(config, &workload)?;
    for format in ["csv", "parquet"] {
        let work = format!("Memory that exporting {} values adds", count(workload.values()));
        let mut row = Row::new(&format!("export-{format}"), work, "MiB");
        if runner.wants(&row.name) {
            // Or memory that the load has freed would hide what the export takes.
            gateway.stop()?;
            gateway.restart()?;
            gateway.process.wait_until_idle(config.seconds(20))?;
            let (before, folder) = (gateway.process.resident_mib()?, config.scratch()?);
            let file = folder.path().join(format!("all.{format}"));
            let (command, peak) = run_export(config, &gateway, &file)?;
            if format == "csv" {
                let lines = BufReader::new(File::open(&file)?).split(b'\n').count() as u64;
                ensure!(lines == 1 + workload.points(), "the export has {lines} lines");
            }
            let added = (peak - before).max(0.0);
            row.record(SALTLINE, command + added)
                .note(format_args!("{command:.0} in the command, {added:.0} in the gateway"));
            runner.add_limited([(row, 100.0)]);
        }
    }
    Ok(())
}

/// The peak memory of the command and of the gateway meanwhile, in MiB.
fn run_export(config: &Config, gateway: &Gateway, file: &Path) -> Result<(f64, f64)> {
    let mut command = Command::new(config.gateway_program()?);
    remove_variables(&mut command, "SALTLINE_");
    command.args(["export", "--url", &http::url(gateway.endpoint.http, "", &[]), "--output"]);
    let log = file.with_extension("log");
    command.arg(file).stdin(Stdio::null()).stderr(File::create(&log)?);
    let mut child = command.spawn()?;
    let status = Path::new("/proc").join(child.id().to_string()).join("status");
    let (mut own, mut gateways) = (0.0, 0.0_f64);
    while child.try_wait()?.is_none() {
        // A process that has just ended tells no memory.
        own = proc_number(&status, "VmHWM").map_or(own, |kib| kib / 1024.0);
        gateways = gateways.max(gateway.process.resident_mib().unwrap_or_default());
        sleep(Duration::from_millis(5));
    }
    ensure!(child.wait()?.success(), "the export failed: {}", fs::read_to_string(log)?);
    Ok((own, gateways))
}

/// A gateway that has taken `workload`, as it is once its background work has ended.
fn loaded(config: &Config, workload: &Workload) -> Result<Gateway> {
    let gateway = Gateway::start(config)?;
    let outcome = fill(&gateway, workload)?;
    ensure!(outcome.points() == workload.points(), "not every point was acknowledged");
    gateway.process.wait_until_idle(config.seconds(20))?;
    Ok(gateway)
}

fn site(device: u32) -> String {
    (device % 10).to_string()
}

fn metric(name: &str) -> String {
    format!("{MEASUREMENT}.{name}")
}

fn tag_by_site(gateway: &Gateway, workload: &Workload) -> Result<()> {
    // Requests that overlap share a sync.
    const SENDERS: u32 = 16;
    let tag = |device| gateway.endpoint.set_site(&workload.device_id(device), &site(device));
    let send = |first: u32| (first..workload.devices).step_by(SENDERS as usize).try_for_each(tag);
    std::thread::scope(|scope| {
        let senders = Vec::from_iter((0..SENDERS).map(|first| scope.spawn(move || send(first))));
        senders.into_iter().try_for_each(|sender| sender.join().expect("tagging does not panic"))
    })
}

fn means_url(gateway: &Gateway, workload: &Workload, devices: (&str, &str), every: &str) -> String {
    let from = (workload.start / SECOND).to_string();
    let query = [devices, ("from", &from), ("every", every), ("fn", "avg")];
    gateway.endpoint.url("aggregate", &query)
}

/// Times requests up to the last byte of each answer.
fn timed(config: &Config, mut row: Row, most: f64, url: impl Fn(u32) -> String) -> Result<Row> {
    let mut latency = Latency::default();
    for url in (0..config.pick(50, 2)).map(url) {
        latency.time(|| http::get(&url))?;
    }
    row.record(SALTLINE, latency.millis(0.5))
        .note(format_args!("median; the slowest took {:.1}", latency.millis(1.0)));
    row.limit(SALTLINE, AtMost(most));
    Ok(row)
}

fn check_means(url: &str, workload: &Workload, devices: &[u32], every: i64) -> Result<()> {
    let answer = http::get_json(url)?;
    let series = answer["series"].as_array().context("the answer has no series")?;
    ensure!(series.len() == devices.len() * METRICS.len(), "{} series came", series.len());
    for &device in devices {
        let id = workload.device_id(device);
        for (index, name) in METRICS.into_iter().enumerate() {
            let found =
                series.iter().filter(|one| one["device"] == id && one["metric"] == metric(name));
            let found = found.flat_map(|one| items(&one["buckets"])).map(|bucket| &bucket["avg"]);
            let is_right = found.eq(&workload.means(device, index, every));
            ensure!(is_right, "the means of {name} of {id} are not those of what was sent");
        }
    }
    Ok(())
}
