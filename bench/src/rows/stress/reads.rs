//! Heavy queries: their memory, their processor time, and what they do to acknowledgements.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::tools::{acknowledgements_during, filled, in_parallel};
use crate::base::figure::{count, rounded};
use crate::base::http;
use crate::report::Bound::AtMost;
use crate::rows::Runner;
use crate::workload::{METRICS, MINUTE, SECOND, Workload};

pub fn memory(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let day = Workload::every(10 * SECOND, config.count(100, 3), config.pick(8640, 100));
    let mut gateway = filled(config, &day)?;
    let (endpoint, rounds) = (gateway.endpoint, u64::from(day.rounds));
    let from = day.start.to_string();
    let ask = |path: &str, more: &[(&str, &str)], rows: u64| {
        let query = [&[("from", &*from), ("format", "csv"), ("epoch", "s")], more].concat();
        expect_rows(&endpoint.url(path, &query), rows)
    };
    let (every, buckets) = (("every", "10s"), rounds * METRICS.len() as u64);
    let each = |_| ask("aggregate", &[every], day.values());
    let mixed = |job: u32| {
        let device = day.device_id(job % day.devices);
        match job % 16 {
            0 => ask("aggregate", &[every, ("group_by", ""), ("fn", "increase")], buckets),
            1..4 => ask("aggregate", &[every, ("device", &device)], buckets),
            4 => http::get(&endpoint.url("latest", &[])).map(drop),
            _ => ask(&format!("devices/{device}/points"), &[], rounds),
        }
    };
    let devices = count(day.devices);
    let crowds: [(_, _, _, &(dyn Fn(u32) -> Result<()> + Sync)); 2] = [
        ("aggregates-memory", 8, format!("Eight 10 s means of {devices} devices' day"), &each),
        ("mix-memory", 128, "128 aggregates, ranges and lists of that day".into(), &mixed),
    ];
    for (name, clients, work, job) in crowds {
        if runner.wants(name) {
            gateway.restart()?;
            let ((), usage) = gateway.process.measure(|| in_parallel(clients, clients, job))?;
            let note = format!("{} CPU s; every row came", rounded(usage.cpu_seconds));
            runner.figure((name, work + " at once"), (usage.peak_mib, "MiB"), AtMost(512.0), note);
        }
    }
    Ok(())
}

pub fn beside_writes(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let history = Workload::new(64, config.count(86_400, 100));
    let gateway = filled(config, &history)?;
    let endpoint = gateway.endpoint;
    let end = Instant::now() + Duration::from_secs(config.pick(10, 1));
    let read = |device| {
        let path = format!("devices/{}/points", history.device_id(device));
        let url = endpoint.url(&path, &[("from", "0"), ("format", "csv")]);
        while Instant::now() < end {
            expect_rows(&url, history.rounds.into())?;
        }
        Ok(())
    };
    let acks = acknowledgements_during(endpoint, || in_parallel(64, 64, read))?;
    let work = format!("Acknowledgement beside 64 reads of {} points, p99", count(history.rounds));
    let [p50, most] = [0.5, 1.0].map(|quantile| rounded(acks.millis(quantile)));
    let note = format!("p50 {p50} ms, max {most} ms");
    runner.figure(("reads-ack", work), (acks.millis(0.99), "ms"), AtMost(20.0), note);
    Ok(())
}

pub fn wide_aggregate(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let fleet = Workload::every(MINUTE, config.count(200_000, 300), 3);
    let gateway = filled(config, &fleet)?;
    let cpu_seconds = |more: &[(&str, &str)], rows: u64| {
        let query = [&[("from", "0"), ("format", "csv")], more].concat();
        let url = gateway.endpoint.url("aggregate", &query);
        anyhow::Ok(gateway.process.measure(|| expect_rows(&url, rows))?.1.cpu_seconds)
    };
    let metric = ("metric", "plant.temp");
    let each = cpu_seconds(&[metric], fleet.devices.into())?;
    let joined = rounded(cpu_seconds(&[metric, ("group_by", "")], 1)?);
    let all = rounded(cpu_seconds(&[], fleet.values() / 3)?);
    let work = format!("A metric's mean for each of {} devices", count(fleet.devices));
    let note = format!("as one group {joined} CPU s, for all ten metrics {all}");
    runner.figure(("wide-aggregate", work), (each, "CPU s"), AtMost(config.size), note);
    Ok(())
}

/// Reads CSV without keeping it.
pub fn expect_rows(url: &str, rows: u64) -> Result<()> {
    let found = http::count_lines(url)?.saturating_sub(1);
    ensure!(found == rows, "{url} gave {found} rows of {rows}");
    Ok(())
}
