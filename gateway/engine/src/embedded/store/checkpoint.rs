//! Writing a frozen memtable as a run of segments, so that its logs can go.

use std::sync::Arc;

use saltline_sdk::RowKey;

use super::state::Store;
use super::table_update;
use crate::embedded::codec::Block;
use crate::embedded::cursor::{Deletes, hiding};
use crate::embedded::devices::id_text;
use crate::embedded::folder::Contents;
use crate::embedded::memtable::{ColumnBuffer, Memtable};
use crate::embedded::segment::{PointsWriter, Run};
use crate::model::{Error, Scan};

const DEVICES_PER_PREFETCH: usize = 32;

/// `later` are deletes that came after the memtable, whose points need not be written.
pub fn write(store: &Store, memtable: &Memtable, later: &Deletes) -> Result<(), Error> {
    store.catalog.flush()?;
    let by_id = Vec::from_iter(memtable.ids().from(&[]).map(|(_, device)| device as u32));
    let devices = table_update::take_in(store, memtable, &by_id)?;
    let points = write_points(store, memtable, by_id, later)?;
    // Last: once the manifest is there, these logs are never replayed.
    let deletes = Some(&memtable.deletes).filter(|deletes| !deletes.is_empty()).cloned();
    store.commit(|version| {
        version.last_log = *memtable.logs.end();
        version.runs.push(points);
        version.deletes.extend(deletes.map(Arc::new));
        version.losses.retain(|loss| loss.times.end > memtable.deletes.expired_before);
        (version.devices, version.lacks_devices) = (devices.into(), false);
    })
}

fn write_points(
    store: &Store,
    memtable: &Memtable,
    by_id: Vec<u32>,
    later: &Deletes,
) -> Result<Run, Error> {
    let run = store.run_writer(Contents::Points, memtable.logs.clone(), store.segment_bytes());
    let (mut writer, mut buffer) = (PointsWriter::new(run, u64::MAX), ColumnBuffer::default());
    for some in in_row_key_order(memtable, by_id).chunks(DEVICES_PER_PREFETCH) {
        let devices = some.iter().map(|&(_, device)| device as usize);
        // Row-key order is random order in memory.
        memtable.prefetch(devices.clone());
        for device in devices {
            let id = id_text(memtable.id(device));
            let hidden = Vec::from_iter(later.of(&id));
            if hidden.is_empty()
                && let Some(points) = buffer.fill(memtable.rows(device))
            {
                writer.add_block(Block::encode(id, points)?)?;
                continue;
            }
            let everything = Arc::new(Scan::new(id, 0..i64::MAX));
            let rows = memtable.share_rows(device).into_cursor(everything.clone());
            writer.add_device(&everything, hiding(rows, hidden, &everything))?;
        }
    }
    Ok(writer.finish()?.0)
}

/// Each device after the first bytes of its row keys.
fn in_row_key_order(memtable: &Memtable, by_id: Vec<u32>) -> Vec<([u8; 2], u32)> {
    let keyed = by_id.into_iter().map(|device| {
        let id = memtable.id(device as usize);
        ([RowKey::salt(str::from_utf8(id).unwrap_or_default()), id.len() as u8], device)
    });
    let mut keyed = Vec::from_iter(keyed);
    // Stable, so that the ids decide the rest.
    keyed.sort_by_key(|(start, _)| u16::from_be_bytes(*start));
    keyed
}
