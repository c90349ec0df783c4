//! The generated hour in every store: queries and disk from the same load.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{JITTER, record_disk, set_disk_target};
use crate::http;
use crate::load::{Latency, Pace, lines};
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::report::figure::{count, rounded};
use crate::rows::{Study, excuse_peer};
use crate::servers::database::{Database, Kind, Schema, time_series_queries};
use crate::servers::gateway::SALTLINE;
use crate::workload::{MINUTE, Timing, Workload};

/// The rows that one load fills. Queries are made only for rows that are present.
struct Rows {
    disk: Row,
    hour: Option<Row>,
    means: Option<Row>,
}

pub fn regular(study: &mut Study) -> Result<()> {
    let (lab, workload) = (study.lab, study.lab.hour());
    let row = |name, work: &str, unit| study.wants(name).then(|| Row::new(name, work, unit));
    let means = format!("One-minute means of {} devices over an hour, p50", workload.devices / 10);
    let mut rows = Rows {
        hour: row("hour-query", "One device's last hour, p50", "ms"),
        means: row("means", &means, "ms"),
        ..Rows::new(&workload, "disk", "")
    };
    for run in 0..lab.runs(3) {
        for kind in Kind::QUERIED.into_iter().filter(|kind| kind.takes_part(lab, run)) {
            rows.try_store(study, kind, &workload)?;
        }
    }
    rows.disk.limit(SALTLINE, AtMost(0.52));
    set_disk_target(&mut rows.disk);
    rows.hour.iter_mut().for_each(|row| row.compare_with_best(SALTLINE, AtMost(0.5)));
    rows.means.iter_mut().for_each(|row| row.compare_with_best(SALTLINE, AtMost(1.0)));
    study.add([rows.hour, rows.means, Some(rows.disk)].into_iter().flatten());
    Ok(())
}

pub fn jittered(study: &mut Study) -> Result<()> {
    let workload = Workload { timing: Timing::Jittered, ..study.lab.hour() };
    let mut rows = Rows::new(&workload, "disk-jitter", JITTER);
    for (_, kind) in (0..study.lab.runs(1)).cartesian_product(Kind::WEIGHED) {
        rows.try_store(study, kind, &workload)?;
    }
    set_disk_target(&mut rows.disk);
    study.add([rows.disk]);
    Ok(())
}

impl Rows {
    fn new(workload: &Workload, name: &str, times: &str) -> Self {
        let work =
            format!("Disk for {} values after a clean stop{times}", count(workload.values()));
        Self { disk: Row::new(name, work, "bytes a value"), hour: None, means: None }
    }

    fn try_store(&mut self, study: &mut Study, kind: Kind, workload: &Workload) -> Result<()> {
        let result = self.store(study, kind, workload);
        let optional = [&mut self.hour, &mut self.means].into_iter().flatten();
        excuse_peer(kind.name(), result, optional.chain([&mut self.disk]))
    }

    fn store(&mut self, study: &mut Study, kind: Kind, workload: &Workload) -> Result<()> {
        let (lab, mut database) = (study.lab, study.start(kind, &Schema::of(workload))?);
        let outcome = lines::send(&database.write_url(), workload, Pace::default()).unbroken()?;
        database.settle()?;
        database.process().wait_until_idle(lab.rest())?;
        if let Some(row) = &mut self.hour {
            let latency = time_series_queries(&*database, workload, lab.pick(200, 5))?;
            row.record(kind.name(), latency.millis(0.5))
                .note(format!("p99 {} ms", rounded(latency.millis(0.99))));
        }
        if let Some(row) = &mut self.means {
            let (latency, means) = time_means(&*database, workload, lab.pick(21, 1))?;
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

    let mut expected = Vec::new();
    for series in devices.map(|device| workload.series(device, workload.rounds)) {
        let minutes = series
            .columns()
            .flat_map(|(_, column)| column.chunk_by(|a, b| a.0 / MINUTE == b.0 / MINUTE));
        expected.extend(minutes.map(|minute| {
            minute.iter().map(|(_, value)| value).sum::<f64>() / minute.len() as f64
        }));
    }
    let mut found = database.parse_means(&serde_json::from_slice(&body)?);
    ensure!(
        found.len() == expected.len(),
        "{} means came back, not {}",
        found.len(),
        expected.len()
    );
    expected.sort_by(f64::total_cmp);
    found.sort_by(f64::total_cmp);
    let wrong = expected
        .iter()
        .zip(&found)
        .filter(|&(expected, found)| (expected - found).abs() > 1e-6)
        .count();
    ensure!(wrong == 0, "{wrong} of {} means are wrong", found.len());
    Ok((latency, found.len() as u64))
}
