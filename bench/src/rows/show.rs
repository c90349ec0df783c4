//! InfluxQL's `SHOW` statements among a million devices.

use std::time::Instant;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Runner;
use crate::base::figure::{count, rounded};
use crate::base::http::{self, items};
use crate::base::process::TIMEOUT;
use crate::load::Latency;
use crate::load::lines::LINES_PER_REQUEST;
use crate::report::Row;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::METRICS;

const SITES: u32 = 100;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (mut gateway, devices) =
        (Gateway::start(config)?, config.count(1_000_000, 1000) / 1000 * 1000);
    let fields = METRICS.iter().map(|name| format!("{name}=21.5")).join(",");
    // In no order of their ids, as a fleet comes. The stride is a prime.
    for some in &(0..u64::from(devices))
        .map(|turn| turn * 7919 % u64::from(devices))
        .chunks(LINES_PER_REQUEST)
    {
        let line = |device| {
            format!("plant,device=dev-{device:07},site=s{} {fields}\n", device % u64::from(SITES))
        };
        http::post(&gateway.endpoint.write_url(), some.map(line).collect::<String>().as_bytes())?;
    }
    gateway.process.wait_until_idle(TIMEOUT)?;

    // Each with the number of its rows.
    let statements = [
        ("SHOW MEASUREMENTS LIMIT 100", 2),
        ("SHOW FIELD KEYS FROM plant", 10),
        ("SHOW FIELD KEYS FROM telemetry", 10 * SITES),
        ("SHOW TAG KEYS", 3),
        ("SHOW TAG VALUES WITH KEY = site", SITES),
        ("SHOW TAG VALUES FROM plant WITH KEY = device LIMIT 100", 100),
        ("SHOW TAG VALUES FROM plant WITH KEY = device WHERE site = 's7'", devices / SITES),
        (
            "SHOW TAG VALUES FROM plant WITH KEY = site WHERE device =~ /^(dev-0000001|dev-0000002)$/",
            2,
        ),
        ("SHOW SERIES FROM plant LIMIT 100", 100),
    ];
    let url = |gateway: &Gateway, statement| {
        http::url(gateway.endpoint.http, "/query", &[("q", statement)])
    };
    let mut medians = Vec::new();
    for (statement, due) in statements {
        let (url, mut latency, mut body) =
            (url(&gateway, statement), Latency::default(), Vec::new());
        for _ in 0..config.pick(21, 1) {
            body = latency.time(|| http::get(&url))?;
        }
        let answer: serde_json::Value = serde_json::from_slice(&body)?;
        let rows =
            items(&answer["results"][0]["series"]).flat_map(|one| items(&one["values"])).count();
        ensure!(rows == due as usize, "{statement} has {rows} rows, not {due}");
        medians.push(latency.millis(0.5));
    }

    gateway.stop()?;
    gateway.restart()?;
    let started = Instant::now();
    http::get(&url(&gateway, statements[0].0))?;
    let (each, first) =
        (medians.iter().copied().map(rounded).join(", "), rounded(started.elapsed().as_secs_f64()));
    let work = format!(
        "The slowest of {} SHOW statements among {} devices, p50",
        medians.len(),
        count(devices)
    );
    let mut row = Row::new("show", work, "ms");
    row.record(SALTLINE, medians.into_iter().fold(0.0, f64::max))
        .note(format_args!("each: {each}; the first after a restart took {first} s"));
    runner.add_limited([(row, 50.0)]);
    Ok(())
}
