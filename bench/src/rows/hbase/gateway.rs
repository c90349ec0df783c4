//! A gateway on HBase, from the SDK to the query, and what its table looks like afterwards.

use std::fs;

use anyhow::{Result, ensure};
use itertools::Itertools;
use saltline_engine::hbase::Location;
use saltline_hbase::{Scan, TableName};

use crate::lab::Lab;
use crate::load::{Pace, sdk};
use crate::process::disk_bytes;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::report::figure::{count, rounded};
use crate::rows::Study;
use crate::servers::database::time_series_queries;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::servers::hbase::HBase;
use crate::workload::{METRICS, Workload};

pub fn run(study: &mut Study) -> Result<()> {
    let lab = study.lab;
    study.report.introduce(&HBase::about()?);
    let server = HBase::start(lab)?;
    // The spread goes first, since its load also warms up the server's JVM.
    let spread = spread(lab, &server)?;

    let workload = Workload::new(lab.count(200, 10), lab.pick(3600, 120));
    let (location, admin) = (server.location("hour")?, server.client.admin());
    let gateway = gateway_on(lab, &location)?;
    let (spool, cpu_before) = (lab.scratch()?, server.cpu_seconds()?);
    let (outcome, usage) = gateway
        .process
        .measure(|| sdk::send(gateway.endpoint.mqtt, spool.path(), &workload, Pace::default()))?;
    server.runtime.block_on(admin.flush(&location.points))?;
    let server_cpu_seconds = server.cpu_seconds()? - cpu_before;
    let verdict = gateway.endpoint.verify(&workload, &outcome)?.exact()?;
    let latency = time_series_queries(&gateway, &workload, lab.pick(500, 10))?;
    let bytes =
        compacted_bytes(&server, &location.points)? + compacted_bytes(&server, &location.catalog)?;

    let work = format!("SDK to gateway to HBase, {} devices", count(workload.devices.into()));
    let mut ingest = Row::new("hbase-ingest", work, "points/s");
    ingest.record(SALTLINE, outcome.rate()).usage(usage).note(verdict);
    let mut cores = Row::new("hbase-cores", "What one busy core stores", "points per CPU second");
    // /proc counts in hundredths of a second, which a tiny run may not reach.
    cores.record("Gateway", workload.points() as f64 / usage.cpu_seconds.max(0.01));
    cores.record("HBase", workload.points() as f64 / server_cpu_seconds.max(0.01));
    let mut query =
        Row::new("hbase-query", "One device's hour from HBase's files, as columns", "ms");
    query.record("p50", latency.millis(0.5));
    query.record("p99", latency.millis(0.99));
    let work =
        format!("{} values in both tables, after a major compaction", count(workload.values()));
    let mut disk = Row::new("hbase-disk", work, "bytes a value");
    disk.record(SALTLINE, bytes as f64 / workload.values() as f64);
    study.add([ingest, cores, query, disk, spread]);
    Ok(())
}

fn gateway_on(lab: &Lab, location: &Location) -> Result<Gateway> {
    Gateway::start_with(lab, |serve| _ = serve.args(["--engine", &location.to_string()]))
}

fn compacted_bytes(server: &HBase, table: &TableName) -> Result<u64> {
    let admin = server.client.admin();
    server.runtime.block_on(async {
        admin.flush(table).await?;
        admin.major_compact(table).await?;
        // Closing a region clears away the files that its compaction replaced.
        admin.disable_table(table).await
    })?;
    let mut bytes = 0;
    for region in fs::read_dir(server.table_folder(table))? {
        let family = region?.path().join("d");
        if family.exists() {
            ensure!(fs::read_dir(&family)?.count() <= 1, "{} was not compacted", family.display());
            bytes += disk_bytes(&family)?;
        }
    }
    Ok(bytes)
}

/// Stores one point for each of many sequential ids, and counts the rows of each region.
fn spread(lab: &Lab, server: &HBase) -> Result<Row> {
    let (workload, location) =
        (Workload::new(lab.count(100_000, 1_000), 1), server.location("spread")?);
    let gateway = gateway_on(lab, &location)?;
    let outcome =
        sdk::send(gateway.endpoint.mqtt, lab.scratch()?.path(), &workload, Pace::default())?;

    let table = server.client.table(&location.points);
    let counts = server.runtime.block_on(async {
        let mut counts = Vec::new();
        for region in table.regions().await? {
            let scan =
                Scan::family(b"d").from(region.start_key().clone()).below(region.end_key().clone());
            counts.push(table.scan(scan.columns([METRICS[0]])).collect().await?.len() as u64);
        }
        for table in [&location.points, &location.catalog] {
            server.client.admin().drop_table(table).await?;
        }
        anyhow::Ok(counts)
    })?;
    ensure!(
        counts.iter().sum::<u64>() == workload.points(),
        "the regions hold {counts:?} of {} rows",
        workload.points()
    );

    let even = workload.points() as f64 / counts.len() as f64;
    let furthest = counts.iter().map(|&rows| (rows as f64 / even - 1.0).abs()).fold(0.0, f64::max);
    let work = format!(
        "{} sequential ids over {} regions: the region furthest from even",
        count(workload.points()),
        counts.len()
    );
    let mut row = Row::new("hbase-spread", work, "%");
    let rows = counts.into_iter().map(count).join(" ");
    row.record(SALTLINE, furthest * 100.0)
        .note(format_args!("rows {rows}, stored at {} new devices/s", rounded(outcome.rate())));
    row.limit(SALTLINE, AtMost(10.0));
    Ok(row)
}
