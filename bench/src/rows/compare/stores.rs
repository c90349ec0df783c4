//! The generated hour in every store: queries and disk from the same load.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::disk::{record_disk, set_disk_target};
use crate::base::figure::{count, rounded};
use crate::base::http;
use crate::config::RUNS;
use crate::load::Latency;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::{JITTER, Runner, tolerate_peer_failure};
use crate::servers::database::{Database, Schema, fill, time_series_queries};
use crate::servers::gateway::SALTLINE;
use crate::servers::kind::Kind;
use crate::workload::{METRICS, MINUTE, Timing, Workload};

/// The rows that one load fills. Queries are made only for rows that are present.
struct Rows {
    disk: Row,
    hour: Option<Row>,
    means: Option<Row>,
}

pub fn regular(runner: &mut Runner) -> Result<()> {
    let (config, workload) = (runner.config, runner.config.hour());
    let row = |name, work: &str, unit| runner.wants(name).then(|| Row::new(name, work, unit));
    let means = format!("One-minute means of {} devices over an hour, p50", workload.devices / 10);
    let mut rows = Rows {
        hour: row("hour-query", "One device's last hour, p50", "ms"),
        means: row("means", &means, "ms"),
        ..Rows::new(&workload, "disk", "")
    };
    // Neither InfluxDB nor QuestDB's index is the fastest at the means.
    let decides = |kind| !matches!(kind, Kind::Influx | Kind::QuestDbIndexed);
    for run in 0..config.runs(RUNS) {
        for kind in Kind::QUERIED.into_iter().filter(|&kind| config.takes_part(run, decides(kind)))
        {
            rows.try_store(runner, kind, &workload)?;
        }
    }
    rows.disk.limit(SALTLINE, AtMost(0.46));
    set_disk_target(&mut rows.disk);
    rows.hour.iter_mut().for_each(|row| row.compare(SALTLINE, AtMost(0.15), Kind::Victoria.name()));
    rows.means.iter_mut().for_each(|row| row.compare_with_best(SALTLINE, AtMost(0.25)));
    runner.add([rows.hour, rows.means, Some(rows.disk)].into_iter().flatten());
    Ok(())
}

pub fn jittered(runner: &mut Runner) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..runner.config.hour() };
    let mut rows = Rows::new(&workload, "disk-jitter", JITTER);
    for (_, kind) in (0..runner.config.runs(1)).cartesian_product(Kind::SIZED) {
        rows.try_store(runner, kind, &workload)?;
    }
    set_disk_target(&mut rows.disk);
    runner.add([rows.disk]);
    Ok(())
}

impl Rows {
    fn new(workload: &Workload, name: &str, times: &str) -> Self {
        let work =
            format!("Disk for {} values after a clean stop{times}", count(workload.values()));
        Self { disk: Row::new(name, work, "bytes a value"), hour: None, means: None }
    }

    fn try_store(&mut self, runner: &mut Runner, kind: Kind, workload: &Workload) -> Result<()> {
        let result = self.store(runner, kind, workload);
        let optional = [&mut self.hour, &mut self.means].into_iter().flatten();
        tolerate_peer_failure(kind.name(), result, optional.chain([&mut self.disk]))
    }

    fn store(&mut self, runner: &mut Runner, kind: Kind, workload: &Workload) -> Result<()> {
        let (config, mut database) = (runner.config, runner.start(kind, &Schema::of(workload))?);
        let outcome = fill(&*database, workload)?;
        database.settle()?;
        database.process().wait_until_idle(config.idle_time())?;
        if let Some(row) = &mut self.hour {
            let latency = time_series_queries(&*database, workload, config.pick(200, 5))?;
            row.record(kind.name(), latency.millis(0.5))
                .note(format!("p99 {} ms", rounded(latency.millis(0.99))));
        }
        if let Some(row) = &mut self.means {
            let (latency, means) = time_means(&*database, workload, config.pick(21, 1))?;
            row.record(kind.name(), latency.millis(0.5))
                .note(format!("{} means are right", count(means)));
        }
        let closed = database.close(&outcome.of(workload))?;
        record_disk(&mut self.disk, kind, &closed, workload.values());
        Ok(())
    }
}

/// Times the means of every tenth device, checks them, and tells how many there are.
fn time_means(
    database: &dyn Database,
    workload: &Workload,
    queries: u32,
) -> Result<(Latency, u64)> {
    let devices = (0..workload.devices / 10).map(|index| index * 10);
    let ids = devices.clone().map(|device| workload.device_id(device)).collect_vec();
    let url = database.means_url(&ids, &workload.range())?;
    let (mut latency, mut body) = (Latency::default(), Vec::new());
    for _ in 0..queries {
        body = latency.time(|| http::get(&url))?;
    }

    let metrics = devices.cartesian_product(0..METRICS.len());
    let mut expected =
        metrics.flat_map(|(device, at)| workload.means(device, at, MINUTE)).collect_vec();
    let mut found = database.parse_means(&serde_json::from_slice(&body)?);
    let (came, due) = (found.len(), expected.len());
    ensure!(came == due, "{came} means came back, not {due}");
    expected.sort_by(f64::total_cmp);
    found.sort_by(f64::total_cmp);
    let wrong = expected.iter().zip(found).filter(|(due, came)| (*due - came).abs() > 1e-6).count();
    ensure!(wrong == 0, "{wrong} of {came} means are wrong");
    Ok((latency, came as u64))
}
