//! Finding the devices of a folder that has no device table.
//!
//! Their latest values go into the memtable as if they had been sent again, which changes no point.
//! So this writes nothing, and the next checkpoint makes the table as it always does.

use std::collections::BTreeSet;

use super::losses::past_damage;
use super::{device_table, report};
use crate::embedded::manifest::OldDevices;
use crate::embedded::memtable::{LatestRow, latest};
use crate::embedded::store::Store;
use crate::model::{Error, Row};

/// With `take_deletes`, the version also lacks the deletes that the old file has.
pub fn find_devices(store: &Store, take_deletes: bool) -> Result<(), Error> {
    let path = store.folder.old_devices();
    let mut is_whole = false;
    if path.exists() {
        // Without the deletes, points that are back may be newer than the latest values.
        let OldDevices { deletes, fault } = OldDevices::read(&path, |_, _, _| ())?;
        let has_latest = deletes.is_some();
        let add = |id: &str, last_seen, rows: &[Row<'_>]| {
            let active = &mut store.state.write().active;
            let device = active.touch(id.as_bytes(), last_seen);
            match rows {
                _ if !has_latest => {}
                [only] => active.push(device, *only),
                // An older row may have a value that has been corrected since.
                _ => {
                    let rows = LatestRow::gather(latest::values(rows.iter().copied()));
                    rows.iter().flatten().for_each(|row| active.push(device, row.row()));
                }
            }
        };
        OldDevices::read(&path, add)?;
        if take_deletes {
            store.amend(|version| version.deletes = deletes.unwrap_or_default());
        }
        if let Some(recovery) = &fault {
            let back = if has_latest { "" } else { ", and points that were deleted may be back" };
            report::set_aside_records(
                store,
                &path,
                recovery,
                &format!("{}{back}", device_table::COST),
            );
        }
        is_whole = fault.is_none();
    }
    if !is_whole {
        past_damage(store, || search_segments(store))?;
    }
    store.state.write().knows_all_devices = true;
    Ok(())
}

/// Adds the devices that have points and no row yet. Segments keep no arrival times.
fn search_segments(store: &Store) -> Result<(), Error> {
    let mut ids = BTreeSet::new();
    store.version().for_each_id(|id| {
        let active = &store.state.read().active;
        if active.find(&id).is_none_or(|device| active.rows(device).next().is_none()) {
            ids.insert(id);
        }
    })?;
    for id in ids {
        let rows = store.view(id.clone()).search(0..i64::MAX, None)?;
        let active = &mut store.state.write().active;
        for row in rows.iter().map(LatestRow::row) {
            let device = active.touch(id.as_bytes(), row.time);
            active.push(device, row);
        }
    }
    Ok(())
}
