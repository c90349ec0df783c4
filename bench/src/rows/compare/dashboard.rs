//! A dashboard of ten panels over a fleet's day, in each store's own language.

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::base::figure::{count, rounded};
use crate::base::http;
use crate::load::Latency;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::{Runner, tolerate_peer_failure};
use crate::servers::database::{Schema, fill};
use crate::servers::gateway::SALTLINE;
use crate::servers::kind::Kind;
use crate::workload::dashboard::{PANELS, expected};
use crate::workload::{MINUTE, SECOND, Workload};

const HOUR: i64 = 60 * MINUTE;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    let day = Workload::every(30 * SECOND, config.count(1000, 20), config.pick(24, 1) * 120);
    let workload = day.until(day.range().end / HOUR * HOUR);
    let (devices, values) = (count(workload.devices), count(workload.values()));
    let work = format!(
        "Ten panels, one after another, over {devices} devices' day ({values} values), p50"
    );
    let (mut row, due) = (Row::new("dashboard", work, "ms"), expected(&workload));
    for (_, kind) in (0..config.runs(1)).cartesian_product(Kind::SIZED) {
        let result = measure(runner, kind, &workload, &due, &mut row);
        tolerate_peer_failure(kind.name(), result, [&mut row])?;
    }
    for (peer, most) in [(Kind::Influx, 0.1), (Kind::QuestDb, 1.0), (Kind::Victoria, 1.0)] {
        row.compare(SALTLINE, AtMost(most), peer.name());
    }
    runner.add([row]);
    Ok(())
}

fn measure(
    runner: &mut Runner,
    kind: Kind,
    workload: &Workload,
    due: &[Vec<f64>],
    row: &mut Row,
) -> Result<()> {
    let (config, database) = (runner.config, runner.start(kind, &Schema::of(workload))?);
    fill(&*database, workload)?;
    database.settle()?;
    database.process().wait_until_idle(config.idle_time())?;
    let urls = PANELS.each_ref().map(|panel| database.panel_url(panel, workload));
    // This also warms each store up.
    for (number, (url, due)) in (1..).zip(urls.iter().zip(due)) {
        let found =
            database.parse_panel(&http::get_json(url)?).into_iter().sorted_by(f64::total_cmp);
        ensure!(
            found.len() == due.len(),
            "panel {number} has {} values, not {}",
            found.len(),
            due.len()
        );
        let wrong = found.zip(due).filter(|(found, due)| (found / *due - 1.0).abs() > 1e-8).count();
        ensure!(wrong == 0, "{wrong} values of panel {number} are wrong");
    }
    let (mut whole, mut each) = (Latency::default(), PANELS.map(|_| Latency::default()));
    for _ in 0..config.pick(if kind == Kind::Influx { 3 } else { 11 }, 1) {
        let mut panels = urls.iter().zip(&mut each);
        whole.time(|| panels.try_for_each(|(url, own)| own.time(|| http::get(url).map(drop))))?;
    }
    let panels = each.iter().map(|own| rounded(own.millis(0.5))).join(", ");
    row.record(kind.name(), whole.millis(0.5))
        .note(format_args!("all values are right; panels: {panels}"));
    Ok(())
}
