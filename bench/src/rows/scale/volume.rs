//! Many devices, a long history and late points, each beside the plain fleet. All by line protocol.

use anyhow::Result;

use crate::base::figure::count;
use crate::config::RUNS;
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::{Database, fill, time_series_queries};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{MINUTE, Timing, Workload};

pub fn million(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let many = Workload::every(MINUTE, config.count(1_000_000, 500), config.pick(60, 6));
    // As many points, so that both rates include checkpoints and merges.
    let usual = config.hour().devices;
    let few = Workload::new(usual, (many.points() / u64::from(usual)) as u32);
    let [few_name, many_name] =
        [&few, &many].map(|fleet| format!("{} devices", count(fleet.devices)));
    let work = format!("{many_name}, one point a minute each, {} rounds", many.rounds);
    let mut rate = Row::new("million", work, "points/s");
    let mut memory = Row::new("million-memory", format!("Peak memory with {many_name}"), "MiB");
    let mut disk =
        Row::new("million-disk", format!("Disk for {many_name} after merging"), "bytes a value");
    for _ in 0..config.runs(RUNS) {
        store(&Gateway::start(config)?, &few, &few_name, &mut rate)?;
        let mut gateway = Gateway::start(config)?;
        let ((outcome, background), usage) =
            gateway.process.measure(|| gateway.finish(fill(&gateway, &many)?))?;
        memory.record(SALTLINE, usage.peak_mib);
        let closed = gateway.close(&outcome.of(&many))?;
        rate.record(&many_name, outcome.rate())
            .usage(usage)
            .note(format!("{}; {background}", closed.check));
        disk.record(SALTLINE, closed.bytes as f64 / many.values() as f64).note(closed.check);
    }
    rate.compare(&many_name, AtLeast(0.75), &few_name);
    runner.add([rate]);
    runner.add_limited([(memory, 1024.0), (disk, 2.5)]);
    Ok(())
}

pub fn history(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (short, long) = ("3 hours stored", "30 hours stored");
    let mut query =
        Row::new("history-query", "One device's last hour with ten times the history, p50", "ms");
    let work = "Ingest of five more hours with ten times the history";
    let mut ingest = Row::new("history-ingest", work, "points/s");
    let (more, hour) = (config.hours(5), config.hour());
    let runs = config.runs(RUNS);
    let with_history = |hours: u32, end: i64| {
        let gateway = Gateway::start(config)?;
        let past = config.hours(hours).until(end);
        let (outcome, _) = gateway.finish(fill(&gateway, &past)?)?;
        gateway.endpoint.verify(&past, &outcome)?.exact()?;
        anyhow::Ok(gateway)
    };
    // Each run adds to the long history, and starts the short one anew.
    let old = with_history(30, more.earlier(runs - 1).start)?;
    for more in (0..runs).rev().map(|later| more.earlier(later)) {
        for (name, gateway) in [(short, &with_history(3, more.start)?), (long, &old)] {
            let stored = hour.until(more.start);
            let latency = time_series_queries(gateway, &stored, config.pick(500, 5))?;
            query.record(name, latency.millis(0.5));
            store(gateway, &more, name, &mut ingest)?;
        }
    }
    query.compare(long, AtMost(1.2), short);
    ingest.compare(long, AtLeast(0.8), short);
    runner.add([query, ingest]);
    Ok(())
}

pub fn late(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let (punctual, late) = ("in order", "10% late");
    let mut row = Row::new("late", "Ingest with 10% of points up to an hour late", "points/s");
    for _ in 0..config.runs(RUNS) {
        for (name, timing) in [(punctual, Timing::Regular), (late, Timing::Late)] {
            let workload = Workload { timing, ..config.hours(5) };
            store(&Gateway::start(config)?, &workload, name, &mut row)?;
        }
    }
    row.compare(late, AtLeast(0.7), punctual);
    runner.add([row]);
    Ok(())
}

fn store(gateway: &Gateway, workload: &Workload, contender: &str, row: &mut Row) -> Result<()> {
    gateway.record_rate(workload, || fill(gateway, workload), contender, row)
}
