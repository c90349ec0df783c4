//! Many devices, a long history and late points, each beside the plain hour. All by line protocol.

use std::time::Duration;

use anyhow::Result;

use super::limited;
use crate::load::{Outcome, Pace, lines};
use crate::process::{PATIENCE, Usage};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::report::figure::count;
use crate::rows::Study;
use crate::servers::database::{Database, time_series_queries};
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::{MINUTE, Timing, Workload};

pub fn million(study: &mut Study) -> Result<()> {
    let (lab, few) = (study.lab, study.lab.hour());
    let many = Workload::every(MINUTE, lab.count(1_000_000, 500), lab.pick(60, 6));
    let [few_name, many_name] =
        [&few, &many].map(|fleet| format!("{} devices", count(fleet.devices.into())));
    let work = format!("{many_name}, one point a minute each, {} rounds", many.rounds);
    let mut rate = Row::new("million", work, "points/s");
    let mut memory = Row::new("million-memory", format!("Peak memory with {many_name}"), "MiB");
    let mut disk =
        Row::new("million-disk", format!("Disk for {many_name} after merging"), "bytes a value");
    for _ in 0..lab.runs(1) {
        store(&Gateway::start(lab)?, &few, &few_name, &mut rate)?;
        let mut gateway = Gateway::start(lab)?;
        let (outcome, usage) = send(&gateway, &many)?;
        gateway.process.wait_until_idle(PATIENCE)?;
        memory.record(SALTLINE, gateway.process.peak_mib()?);
        let closed = gateway.close(&outcome.of(&many))?;
        rate.record(&many_name, outcome.rate()).usage(usage).note(&closed.check);
        disk.record(SALTLINE, closed.bytes as f64 / many.values() as f64).note(closed.check);
    }
    rate.compare(&many_name, AtLeast(0.5), &few_name);
    study.add([rate]);
    study.add(limited([(memory, 1024.0), (disk, 2.5)]));
    Ok(())
}

pub fn history(study: &mut Study) -> Result<()> {
    let (lab, last) = (study.lab, study.lab.hour());
    let (short, long) = ("1 hour stored", "10 hours stored");
    let mut query =
        Row::new("history-query", "One device's last hour with ten times the history, p50", "ms");
    let mut ingest = Row::new(
        "history-ingest",
        "Ingest of the last hour with ten times the history",
        "points/s",
    );
    for _ in 0..lab.runs(1) {
        let gateway = Gateway::start(lab)?;
        for hours_back in (0..10).rev() {
            let hour = last.earlier(hours_back);
            let name = match hours_back {
                9 => short,
                0 => long,
                _ => {
                    send(&gateway, &hour)?;
                    continue;
                }
            };
            store(&gateway, &hour, name, &mut ingest)?;
            gateway.process.wait_until_idle(Duration::from_secs(10))?;
            query.record(name, time_series_queries(&gateway, &hour, lab.pick(500, 5))?.millis(0.5));
        }
    }
    query.compare(long, AtMost(1.2), short);
    ingest.compare(long, AtLeast(0.8), short);
    study.add([query, ingest]);
    Ok(())
}

pub fn late(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    let (punctual, late) = ("in order", "10% late");
    let mut row = Row::new("late", "Ingest with 10% of points up to an hour late", "points/s");
    for _ in 0..lab.runs(3) {
        for (name, timing) in [(punctual, Timing::Regular), (late, Timing::Late)] {
            store(&Gateway::start(lab)?, &Workload { timing, ..lab.hour() }, name, &mut row)?;
        }
    }
    row.compare(late, AtLeast(0.7), punctual);
    study.add([row]);
    Ok(())
}

fn send(gateway: &Gateway, workload: &Workload) -> Result<(Outcome, Usage)> {
    gateway
        .process
        .measure(|| lines::send(&gateway.write_url(), workload, Pace::default()).unbroken())
}

/// Sends, reads back, and records the rate.
fn store(gateway: &Gateway, workload: &Workload, contender: &str, row: &mut Row) -> Result<()> {
    let (outcome, usage) = send(gateway, workload)?;
    let verdict = gateway.endpoint.verify(workload, &outcome)?.exact()?;
    row.record(contender, outcome.rate()).usage(usage).note(verdict);
    Ok(())
}
