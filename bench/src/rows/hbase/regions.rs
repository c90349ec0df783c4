//! What one gateway's writes touch and cost as a table grows, if it is sent any device or only its own.

use anyhow::{Context, Result};
use itertools::Itertools;
use saltline_hbase::Scan;
use saltline_sdk::{RowKey, Timestamp};

use super::store::Store;
use crate::load::Schedule;
use crate::report::Row;
use crate::rows::Runner;
use crate::servers::hbase::HBase;
use crate::workload::Workload;

/// There is a gateway for so many regions.
const REGIONS_PER_GATEWAY: u32 = 10;
const SALTS: u32 = RowKey::SALTS as u32;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    runner.report.add_server(&HBase::info()?);
    // Otherwise each region takes 4 MiB of the heap before it holds anything.
    let server =
        HBase::start_with(config, &["--set", "hbase.hregion.memstore.mslab.enabled=false"])?;
    let devices = config.count(20_000, 400);
    let mut written = Row::new("regions-written", "Regions that one gateway writes to", "regions");
    let work = "One point of a device in each write: HBase's CPU";
    let mut cpu = Row::new("regions-server", work, "points a CPU second");
    let warm = Store::open(config, &server, "warm")?;
    warm.load(&Workload::new(devices, config.pick(40, 1)), Schedule::default())?;
    drop(warm);

    for &regions in config.pick(&[10, 100, 1_000][..], &[20]) {
        let gateways = regions / REGIONS_PER_GATEWAY;
        let mut fleet = Workload::new(devices * gateways, config.pick(10, 1));
        let store = Store::open(config, &server, &create(&server, &fleet, regions)?)?;
        let is_own =
            |&device: &u32| RowKey::gateway(&fleet.device_id(device), gateways as usize) == 0;
        let own = Vec::from_iter((0..fleet.devices).filter(is_own));
        let any = Vec::from_iter((0..fleet.devices).step_by(gateways as usize));
        for (routing, devices) in [("routed", own), ("any device", any)] {
            let since = Timestamp::now().as_nanos() / 1_000_000;
            store.load_some(
                &Workload { rounds: 1, ..fleet.clone() }.until(fleet.start),
                &devices,
                Schedule::default(),
            )?;
            let (cost, name) = (
                store.load_some(&fleet, &devices, Schedule::default())?,
                format!("{regions} regions, {routing}"),
            );
            cpu.record(&name, cost.of_server)
                .note(format_args!("{:.0} points/s", cost.outcome.rate()));
            written.record(&name, regions_written(&server, &store, since)? as f64);
            fleet.start += 2 * i64::from(fleet.rounds) * fleet.interval;
        }
        let (admin, table) = (server.client.admin(), store.location.points.clone());
        drop(store);
        server.runtime.block_on(admin.disable_table(&table))?;
    }
    runner.add([written, cpu]);
    Ok(())
}

/// A table as it is once it has split into so many regions. Returns its name.
fn create(server: &HBase, fleet: &Workload, regions: u32) -> Result<String> {
    let (name, admin) = (format!("regions_{regions}"), server.client.admin());
    if regions <= SALTS {
        return Ok(format!("{name}?regions={regions}"));
    }
    let schema = server.runtime.block_on(admin.schema(&format!("regions_{SALTS}").parse()?))?;
    let parts = regions / SALTS;
    let keys = (0..RowKey::SALTS).cartesian_product(0..parts).map(|(salt, part)| {
        let id = fleet.device_id(fleet.devices / parts * part);
        if part == 0 { vec![salt] } else { [&[salt, id.len() as u8], id.as_bytes()].concat() }
    });
    let (schema, keys) = (schema.context("no table to copy")?, Vec::from_iter(keys.skip(1)));
    server.runtime.block_on(admin.create_table(&name.parse()?, &schema, &keys))?;
    Ok(name)
}

fn regions_written(server: &HBase, store: &Store, since: i64) -> Result<usize> {
    let (table, mut count) = (server.client.table(&store.location.points), 0);
    for region in server.runtime.block_on(table.regions())? {
        let scan =
            Scan::family(b"d").from(region.start_key().clone()).below(region.end_key().clone());
        count += server.runtime.block_on(table.scan(scan.since(since).limit(1)).collect())?.len();
    }
    Ok(count)
}
