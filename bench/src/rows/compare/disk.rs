//! Bytes a value after a clean stop.

use anyhow::Result;
use itertools::Itertools;

use crate::base::http;
use crate::load::lines::LINES_PER_REQUEST;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::{Runner, tolerate_peer_failure};
use crate::servers::database::{Closed, Schema};
use crate::servers::gateway::SALTLINE;
use crate::servers::kind::Kind;
use crate::workload::dataset::{BEIJING, Dataset, NYC, OCCUPANCY};

/// On public measurements, so that nothing is tuned to the generator.
pub fn real(runner: &mut Runner) -> Result<()> {
    for source in [OCCUPANCY, BEIJING, NYC] {
        let work = format!("Disk for the {} numbers after a clean stop", source.name);
        let mut row =
            Row::new(&format!("disk-{}", source.name.to_lowercase()), work, "bytes a value");
        if !runner.wants(&row.name) {
            continue;
        }
        match runner.config.dataset(&source)? {
            Ok(data) => {
                for (_, kind) in (0..runner.config.runs(1)).cartesian_product(Kind::SIZED) {
                    let result = store(runner, kind, &data, &mut row);
                    tolerate_peer_failure(kind.name(), result, [&mut row])?;
                }
            }
            Err(cause) => row.not_run(SALTLINE, &cause),
        }
        set_disk_target(&mut row);
        // Its index grows with every day, which on sparse data would make the first target easy.
        row.compare(SALTLINE, AtMost(1.0), &without_index(Kind::Victoria));
        runner.add([row]);
    }
    Ok(())
}

fn store(runner: &mut Runner, kind: Kind, data: &Dataset, row: &mut Row) -> Result<()> {
    let sent = data.expected();
    let schema = Schema { metrics: &data.metrics, range: sent.range.clone() };
    let mut database = runner.start(kind, &schema)?;
    for body in data.bodies(LINES_PER_REQUEST) {
        http::post(&database.write_url(), body.as_bytes())?;
    }
    database.settle()?;
    database.process().wait_until_idle(runner.config.idle_time())?;
    record_disk(row, kind, &database.close(&sent)?, sent.values);
    Ok(())
}

pub fn set_disk_target(row: &mut Row) {
    row.compare(SALTLINE, AtMost(1.0), Kind::Victoria.name());
}

pub fn record_disk(row: &mut Row, kind: Kind, closed: &Closed, values: u64) {
    let per_value = |bytes: u64| bytes as f64 / values as f64;
    row.record(kind.name(), per_value(closed.bytes)).note(&closed.check);
    if let Some(index) = closed.index_bytes {
        row.record(&without_index(kind), per_value(closed.bytes - index));
    }
}

fn without_index(kind: Kind) -> String {
    format!("{} less its index", kind.name())
}
