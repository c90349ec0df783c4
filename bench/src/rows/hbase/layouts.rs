//! The packed layout beside the plain one, through a gateway, on the same server.

use anyhow::{Result, ensure};
use saltline_hbase::Scan;

use super::store::{Cost, Store};
use crate::base::figure::count;
use crate::config::Config;
use crate::load::Schedule;
use crate::load::lines::{CONNECTIONS, LINES_PER_REQUEST};
use crate::report::Bound::{AtLeast, AtMost};
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::database::time_series_queries;
use crate::servers::hbase::HBase;
use crate::workload::Workload;

const PACKED: &str = "Packed";
const PLAIN: &str = "Plain";

/// How many devices a fleet has if each request is to carry so many points of each.
fn devices_for(points_in_a_write: u32) -> u32 {
    LINES_PER_REQUEST as u32 / points_in_a_write * CONNECTIONS
}

/// With a JVM that has run both layouts on these devices.
fn warm_server(runner: &mut Runner, devices: u32) -> Result<HBase> {
    runner.report.add_server(&HBase::info()?);
    let (config, server) = (runner.config, HBase::start(runner.config)?);
    for layout in config.pick(&[PLAIN, PACKED][..], &[]) {
        let store = open(config, &server, "warm", layout)?;
        store.load(&Workload::new(devices, 86_400), Schedule::flat_out_for(config.seconds(8)))?;
    }
    Ok(server)
}

fn open<'a>(config: &Config, server: &'a HBase, name: &str, layout: &str) -> Result<Store<'a>> {
    Store::open(config, server, &format!("{name}_{layout}?layout={layout}"))
}

fn cost_rows(name: &str, work: &str) -> [Row; 3] {
    let cpu = |row, whose| {
        Row::new(&format!("{name}-{row}"), format!("{work}: {whose} CPU"), "points a CPU second")
    };
    [
        Row::new(&format!("{name}-rate"), work, "points/s"),
        cpu("server", "HBase's"),
        cpu("gateway", "the gateway's"),
    ]
}

fn record(rows: &mut [Row; 3], layout: &str, cost: &Cost) {
    for (row, value) in rows.iter_mut().zip([cost.outcome.rate(), cost.of_server, cost.of_gateway])
    {
        row.record(layout, value);
    }
}

pub fn batches(runner: &mut Runner) -> Result<()> {
    let (config, hour) = (runner.config, runner.config.pick(3600, 100));
    let server = warm_server(runner, devices_for(50))?;
    let mut costs = cost_rows("batch", "50 points of a device in each write");
    let mut query =
        Row::new("batch-hour", "One device's hour from HBase's files, as columns, p50", "ms");
    let workload = Workload::new(config.pick(devices_for(50), 8), hour);
    for layout in [PLAIN, PACKED] {
        let store = open(config, &server, "hour", layout)?;
        // The quicker one gets earlier hours too, so that it is timed for more than a moment.
        for hours in (1..if layout == PACKED { config.runs(3) } else { 1 }).rev() {
            record(&mut costs, layout, &store.load(&workload.earlier(hours), Schedule::default())?);
        }
        let cost = store.load(&workload, Schedule::default())?;
        record(&mut costs, layout, &cost);
        store.gateway.endpoint.verify(&workload, &cost.outcome)?.exact()?;
        query.record(
            layout,
            time_series_queries(&store.gateway, &workload, config.pick(300, 5))?.millis(0.5),
        );
    }
    costs[0].compare(PACKED, AtLeast(10.0), PLAIN);
    query.compare(PACKED, AtMost(0.25), PLAIN);

    let workload = Workload::new(config.pick(devices_for(60), 8), hour);
    let store = open(config, &server, "disk", PACKED)?;
    store.load(&workload, Schedule::default())?;
    let work = format!(
        "{} values, 60 points of a device in each write, compacted",
        count(workload.values())
    );
    let mut disk = Row::new("batch-disk", work, "bytes a value");
    disk.record(PACKED, store.into_bytes()? as f64 / workload.values() as f64);
    disk.limit(PACKED, AtMost(1.3));
    runner.add(costs.into_iter().chain([query, disk]));
    Ok(())
}

pub fn single_points(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let workload = Workload::new(config.count(50_000, 1_000), config.pick(12, 2));
    let server = warm_server(runner, workload.devices.min(devices_for(1)))?;
    let work =
        format!("One point of a device in each write, {} known devices", count(workload.devices));
    let mut costs = cost_rows("single", &work);
    let work = format!("{} points of each of those devices, compacted", workload.rounds + 1);
    let mut disk = Row::new("single-disk", work, "bytes a value");
    let mut spread =
        Row::new("hbase-spread", "Those sequential ids: the region furthest from even", "%");
    let first = Workload { rounds: 1, ..workload.clone() }.until(workload.start);
    for layout in [PLAIN, PACKED] {
        let store = open(config, &server, "single", layout)?;
        let new = store.load(&first, Schedule::default())?.outcome.rate();
        if layout == PLAIN {
            spread.record(layout, unevenness(&server, &store, first.points())?);
        }
        let cost = store.load(&workload, Schedule::default())?;
        record(&mut costs, layout, &cost);
        costs[0]
            .entry(layout)
            .note(format_args!("{} a second for each device's first", count(new as u64)));
        store.gateway.endpoint.verify(&workload, &cost.outcome)?.exact()?;
        disk.record(
            layout,
            store.into_bytes()? as f64 / (first.values() + workload.values()) as f64,
        );
    }
    costs[0].compare(PACKED, AtLeast(4.0), PLAIN);
    disk.compare(PACKED, AtMost(1.0), PLAIN);
    spread.limit(PLAIN, AtMost(10.0));
    runner.add(costs.into_iter().chain([disk, spread]));
    Ok(())
}

/// In percent. The table is plain, and has `rows` rows.
fn unevenness(server: &HBase, store: &Store, rows: u64) -> Result<f64> {
    let (table, mut counts) = (server.client.table(&store.location.points), Vec::new());
    for region in server.runtime.block_on(table.regions())? {
        let scan =
            Scan::family(b"d").from(region.start_key().clone()).below(region.end_key().clone());
        counts.push(server.runtime.block_on(table.scan(scan).collect())?.len() as u64);
    }
    ensure!(counts.iter().sum::<u64>() == rows, "the regions hold {counts:?} of {rows} rows");
    let even = rows as f64 / counts.len() as f64;
    Ok(counts.iter().map(|&rows| (rows as f64 / even - 1.0).abs() * 100.0).fold(0.0, f64::max))
}
