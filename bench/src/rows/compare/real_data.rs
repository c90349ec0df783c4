//! Ingest and size on public measurements, so that nothing is tuned to the generator.

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{record_disk, set_disk_target, set_ingest_targets, without_index};
use crate::dataset::{BEIJING, Dataset, NYC, OCCUPANCY, Source};
use crate::lab::Lab;
use crate::load::lines;
use crate::process::Usage;
use crate::report::Bound::AtMost;
use crate::report::Row;
use crate::rows::{Study, excuse_peer};
use crate::series::Sent;
use crate::servers::database::{Closed, Kind, Schema};
use crate::servers::gateway::SALTLINE;

struct Stored {
    rate: f64,
    usage: Usage,
    closed: Closed,
}

pub fn ingest(study: &mut Study) -> Result<()> {
    let copies = study.lab.count(75, 2);
    let work =
        format!("Line protocol, NYC's values from {copies} devices for each airport, at 1 Hz");
    let mut row = Row::new("lines-real", work, "points/s");
    if let Some(data) = read(study.lab, &NYC, &mut row)? {
        store_in_each(
            study,
            &Kind::ALL,
            &data.into_fleet(copies),
            &mut row,
            |row, kind, stored| {
                row.record(kind.name(), stored.rate).usage(stored.usage).note(stored.closed.check);
            },
        )?;
    }
    set_ingest_targets(&mut row);
    study.add([row]);
    Ok(())
}

pub fn disk(study: &mut Study) -> Result<()> {
    for source in [OCCUPANCY, BEIJING, NYC] {
        let work = format!("Disk for the {} numbers after a clean stop", source.name);
        let mut row =
            Row::new(&format!("disk-{}", source.name.to_lowercase()), work, "bytes a value");
        if !study.wants(&row.name) {
            continue;
        }
        if let Some(data) = read(study.lab, &source, &mut row)? {
            // QuestDB's files are the same in both commit modes.
            let kinds = [Kind::Saltline, Kind::Victoria, Kind::QuestDb, Kind::Influx];
            store_in_each(study, &kinds, &data, &mut row, |row, kind, stored| {
                record_disk(row, kind, &stored.closed, data.values());
            })?;
        }
        set_disk_target(&mut row);
        // Its index grows with every day, which on sparse data would make the first target easy.
        row.compare(SALTLINE, AtMost(1.0), &without_index(Kind::Victoria));
        study.add([row]);
    }
    Ok(())
}

/// Without a data folder, marks `row` as not run.
fn read(lab: &Lab, source: &Source, row: &mut Row) -> Result<Option<Dataset>> {
    match lab.data.as_ref().context("no --data folder was given") {
        Ok(folder) => Dataset::read(folder, source, lab.pick(usize::MAX, 300)).map(Some),
        Err(cause) => {
            row.not_run(SALTLINE, &cause);
            Ok(None)
        }
    }
}

fn store_in_each(
    study: &mut Study,
    kinds: &[Kind],
    data: &Dataset,
    row: &mut Row,
    record: impl Fn(&mut Row, Kind, Stored),
) -> Result<()> {
    let (lab, bodies) = (study.lab, data.bodies());
    for (_, &kind) in (0..lab.runs(1)).cartesian_product(kinds) {
        let result = kind.about(lab).and_then(|about| {
            study.report.introduce(&about);
            let mut database =
                kind.start(lab, &Schema { metrics: &data.metrics, range: data.range() })?;
            let (elapsed, usage) = database.process().measure(|| {
                let elapsed = lines::send_bodies(&database.write_url(), &bodies)?;
                database.settle()?;
                Ok(elapsed)
            })?;
            let rate = data.points() as f64 / elapsed.as_secs_f64();
            record(row, kind, Stored { rate, usage, closed: database.close(data)? });
            Ok(())
        });
        excuse_peer(kind.name(), result, [&mut *row])?;
    }
    Ok(())
}
