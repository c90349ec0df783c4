//! Bringing the device table in line with the points. It runs on the checkpoint thread.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::losses::past_damage;
use super::report;
use crate::embedded::devices::{TableReader, TableWriter, id_text};
use crate::embedded::memtable::LatestRow;
use crate::embedded::store::{Store, table_update};
use crate::model::{Error, Loss};

pub const COST: &str = "latest values are worked out from the points, and some devices count as last seen at their newest point";

/// Works out again what the table's damaged segments held, if a read has met any.
pub fn repair_device_table(store: &Store) -> Result<(), Error> {
    let table = store.version().devices.clone();
    let mut damaged = Vec::new();
    if table.segments().any(|segment| segment.has_failed()) {
        // All of them, since the whole table is about to be read.
        for segment in table.segments() {
            match segment.check() {
                Err(Error::Damaged(_)) => damaged.push(segment),
                checked => checked.map(|()| segment.clear_failure())?,
            }
        }
    }
    if damaged.is_empty() {
        return Ok(());
    }
    let is_intact = |segment: &_| !damaged.iter().any(|one| one.is(segment));
    let intact = table
        .runs
        .iter()
        .map(|run| run.with(run.segments().iter().filter(|one| is_intact(one)).cloned()));
    let intact = intact.collect_vec();
    let is_affected = |id: &[u8]| {
        damaged
            .iter()
            .any(|one| (&one.extent.keys.start()[..]..=one.extent.keys.end()).contains(&id))
    };
    let rebuild = |writer: &mut TableWriter| {
        let (mut ids, mut reader) = (BTreeSet::new(), TableReader::new(&table.runs));
        store.version().for_each_id(|id| ids.extend(is_affected(id.as_bytes()).then_some(id)))?;
        for id in ids {
            match reader.get(id.as_bytes()) {
                Ok(Some(entry)) => writer.put(entry.id, entry.last_seen, entry.rows())?,
                Ok(None) => {}
                Err(Error::Damaged(_)) => {
                    let rows = store.view(id.clone()).search(0..i64::MAX, None)?;
                    let newest = rows.last().map_or(0, |newest| newest.row().time);
                    writer.put(id.as_bytes(), newest, rows.iter().map(LatestRow::row))?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    };
    let devices = past_damage(store, || table_update::rewrite(store, &intact, rebuild))?;
    damaged.iter().for_each(|segment| report::set_aside(store, segment.path(), COST));
    store.commit(|version| version.devices = devices)
}

/// Forgets a loss, and the latest values that went with it. False if there is no such loss.
pub fn accept_loss(store: &Store, id: u64) -> Result<bool, Error> {
    let losses = store.version().losses.clone();
    let Some(loss) = losses.iter().find(|loss| loss.id == id) else { return Ok(false) };
    let mut devices = store.version().devices.clone();
    // A loss at unknown times was of a log, and the table never heard of those points.
    if loss.times != (0..i64::MAX) {
        let refreshed =
            || table_update::rewrite(store, &devices.runs, |writer| refresh(store, loss, writer));
        devices = past_damage(store, refreshed)?;
    }
    store.commit(|version| {
        version.losses.retain(|loss| loss.id != id);
        version.devices = devices;
    })?;
    tracing::warn!("loss {id} is accepted: {}", report::describe(loss));
    Ok(true)
}

fn refresh(store: &Store, loss: &Loss, writer: &mut TableWriter) -> Result<(), Error> {
    let (mut reader, mut next) = (TableReader::new(&store.version().devices.runs), Vec::new());
    while let Some(entry) = reader.next(&mut next)? {
        if let Some(gap) = loss.gap_of(&id_text(entry.id)) {
            let view = store.view(gap.device);
            let rows = view.stored_latest(entry, |row| gap.times.contains(&row.time))?;
            writer.put(entry.id, entry.last_seen, rows.iter().map(LatestRow::row))?;
        }
    }
    Ok(())
}
