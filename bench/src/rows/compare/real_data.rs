//! Size on public measurements, so that nothing is tuned to the generator.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{record_disk, set_disk_target, without_index};
use crate::dataset::{BEIJING, Dataset, NYC, OCCUPANCY, Source};
use crate::http;
use crate::lab::Lab;
use crate::replay::Replay;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::{Study, excuse_peer};
use crate::series::Sent;
use crate::servers::database::{Kind, Schema};
use crate::servers::gateway::SALTLINE;

pub fn disk(study: &mut Study) -> Result<()> {
    for source in [OCCUPANCY, BEIJING, NYC] {
        let work = format!("Disk for the {} numbers after a clean stop", source.name);
        let mut row =
            Row::new(&format!("disk-{}", source.name.to_lowercase()), work, "bytes a value");
        if !study.wants(&row.name) {
            continue;
        }
        match read(study.lab, &source)? {
            Ok(data) => {
                for (_, kind) in (0..study.lab.runs(1)).cartesian_product(Kind::WEIGHED) {
                    let result = weigh(study, kind, &data, &mut row);
                    excuse_peer(kind.name(), result, [&mut row])?;
                }
            }
            Err(cause) => row.not_run(SALTLINE, &cause),
        }
        set_disk_target(&mut row);
        // Its index grows with every day, which on sparse data would make the first target easy.
        row.compare(SALTLINE, AtMost(1.0), &without_index(Kind::Victoria));
        study.add([row]);
    }
    Ok(())
}

/// The usual fleet with NYC's values, or why there is none.
pub(super) fn fleet(lab: &Lab) -> Result<Result<Replay>> {
    Ok(read(lab, &NYC)?.map(|data| Replay::new(data, lab.day())))
}

/// The inner error is no failure: no data folder was given.
fn read(lab: &Lab, source: &Source) -> Result<Result<Dataset>> {
    match lab.data.as_ref().context("no --data folder was given") {
        Ok(folder) => Dataset::read(folder, source, lab.pick(usize::MAX, 300)).map(Ok),
        Err(cause) => Ok(Err(cause)),
    }
}

fn weigh(study: &mut Study, kind: Kind, data: &Dataset, row: &mut Row) -> Result<()> {
    let schema = Schema { metrics: &data.metrics, range: data.range() };
    let mut database = study.start(kind, &schema)?;
    for body in data.bodies() {
        http::post(&database.write_url(), body.as_bytes())?;
    }
    database.settle()?;
    database.process().wait_until_idle(study.lab.rest())?;
    record_disk(row, kind, &database.close(data)?, data.values());
    Ok(())
}
