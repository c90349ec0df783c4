//! A gateway on HBase, from the SDK to the query, and what its table looks like afterwards.

use std::fs;

use anyhow::{Result, ensure};
use itertools::Itertools;
use saltline_engine::hbase::Location;
use saltline_hbase::{Scan, TableName};

use crate::base::figure::{count, rounded};
use crate::base::process::disk_bytes;
use crate::config::Config;
use crate::load::{Schedule, sdk};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::time_series_queries;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::servers::hbase::HBase;
use crate::workload::{METRICS, Workload};

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    runner.report.add_server(&HBase::info()?);
    let server = HBase::start(config)?;
    // The spread goes first, since its load also warms up the server's JVM.
    let spread = spread(config, &server)?;

    let workload = Workload::new(config.count(200, 10), config.pick(3600, 120));
    let (location, admin) = (server.location("hour")?, server.client.admin());
    let gateway = gateway_on(config, &location)?;
    let (spool, cpu_before) = (config.scratch()?, server.cpu_seconds()?);
    let (outcome, usage) = gateway.process.measure(|| {
        sdk::send(gateway.endpoint.mqtt, spool.path(), &workload, Schedule::default())
    })?;
    server.runtime.block_on(admin.flush(&location.points))?;
    let server_cpu_seconds = server.cpu_seconds()? - cpu_before;
    let diff = gateway.endpoint.verify(&workload, &outcome)?.exact()?;
    let latency = time_series_queries(&gateway, &workload, config.pick(500, 10))?;
    let bytes =
        compacted_bytes(&server, &location.points)? + compacted_bytes(&server, &location.catalog)?;

    let work = format!("SDK to gateway to HBase, {} devices", count(workload.devices));
    let mut ingest = Row::new("hbase-ingest", work, "points/s");
    ingest.record(SALTLINE, outcome.rate()).usage(usage).note(diff);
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
    runner.add([ingest, cores, query, disk, spread]);
    Ok(())
}

fn gateway_on(config: &Config, location: &Location) -> Result<Gateway> {
    Gateway::start_with(config, |serve| _ = serve.args(["--engine", &location.to_string()]))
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
fn spread(config: &Config, server: &HBase) -> Result<Row> {
    let (workload, location) =
        (Workload::new(config.count(100_000, 1_000), 1), server.location("spread")?);
    let gateway = gateway_on(config, &location)?;
    let outcome =
        sdk::send(gateway.endpoint.mqtt, config.scratch()?.path(), &workload, Schedule::default())?;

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
    let (sent, regions) = (workload.points(), counts.len());
    ensure!(counts.iter().sum::<u64>() == sent, "the regions hold {counts:?} of {sent} rows");

    let even = sent as f64 / regions as f64;
    let furthest = counts.iter().map(|&rows| (rows as f64 / even - 1.0).abs()).fold(0.0, f64::max);
    let work = format!(
        "{} sequential ids over {regions} regions: the region furthest from even",
        count(sent)
    );
    let mut row = Row::new("hbase-spread", work, "%");
    let rows = counts.into_iter().map(count).join(" ");
    row.record(SALTLINE, furthest * 100.0)
        .note(format_args!("rows {rows}, stored at {} new devices/s", rounded(outcome.rate())));
    row.limit(SALTLINE, AtMost(10.0));
    Ok(row)
}
