//! Changing the device table. Only the checkpoint thread does.

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;

use super::state::Store;
use crate::embedded::cursor::Deletes;
use crate::embedded::devices::{DeviceTable, TableReader, TableWriter, id_text};
use crate::embedded::folder::Contents;
use crate::embedded::memtable::{LatestRow, Memtable, latest};
use crate::embedded::segment::{Run, Segment};
use crate::model::Error;

/// A new run takes in the one before it unless that is this many times as large. So there are few
/// runs, and an entry is written again only as often as its run doubles.
const GROWTH: u64 = 2;
const SMALL_RUN_DEVICES: u64 = 1024;

/// The table after the changes of `memtable`, whose devices in order are `by_id`.
pub fn take_in(store: &Store, memtable: &Memtable, by_id: &[u32]) -> Result<DeviceTable, Error> {
    let (old, deletes) = (store.version().devices.clone(), &memtable.deletes);
    let (kept, joined) = old.runs.split_at(runs_to_keep(&old, by_id.len(), store.free_bytes()));
    let mut writer = writer(store, memtable.logs.clone(), joined, deletes.expired_before);
    let (mut reader, mut count) = (TableReader::new(&old.runs), old.count);
    for device in by_id.iter().map(|&device| device as usize) {
        let (id, recent) = (memtable.id(device), memtable.rows(device));
        let entry = reader.get(id)?;
        let is_deleted =
            || !deletes.devices.is_empty() && deletes.devices.contains_key(&id_text(id));
        let (is_stored, rows) = match entry {
            None => (false, latest::rows(recent)),
            Some(entry) if is_deleted() => {
                let stored =
                    store.stored_view(id_text(id), deletes).stored_latest(entry, |_| false)?;
                let rows = stored.iter().map(LatestRow::row).chain(memtable.rows(device));
                (!stored.is_empty(), latest::rows(rows))
            }
            Some(entry) => {
                let stored = entry.rows().filter(|row| row.time >= deletes.expired_before);
                (stored.clone().next().is_some(), latest::rows(stored.chain(recent)))
            }
        };
        let seen = entry.filter(|_| is_stored).map_or(i64::MIN, |entry| entry.last_seen);
        writer.put(id, seen.max(memtable.last_seen(device)), rows.iter().map(LatestRow::row))?;
        count = (count + u64::from(!rows.is_empty())).saturating_sub(entry.is_some().into());
    }

    let deleted = deletes.devices.keys().sorted_unstable().collect_vec();
    let kept = kept.iter().map(|run| erase(store, run, &deleted, deletes));
    let mut runs: Vec<_> = kept.chain([writer.finish()]).try_collect()?;
    runs.retain(|run| !run.segments().is_empty());
    if old.segments().any(|segment| segment.extent.times.start < deletes.expired_before) {
        count = count_of(&runs)?;
    }
    Ok(DeviceTable { runs, count })
}

/// Writes the whole table as one run: `older` with whatever `change` puts.
pub fn rewrite(
    store: &Store,
    older: &[Run],
    change: impl FnOnce(&mut TableWriter) -> Result<(), Error>,
) -> Result<Arc<DeviceTable>, Error> {
    let mut writer = writer(store, 1..=store.version().last_log, older, 0);
    change(&mut writer)?;
    let run = writer.finish()?;
    let count = run.devices();
    Ok(DeviceTable { runs: Vec::from_iter((count > 0).then_some(run)), count }.into())
}

fn writer(
    store: &Store,
    logs: RangeInclusive<u64>,
    older: &[Run],
    expired_before: i64,
) -> TableWriter {
    let run = store.run_writer(Contents::Devices, logs, store.segment_bytes());
    TableWriter::new(run, older, expired_before)
}

fn runs_to_keep(table: &DeviceTable, changed: usize, free_bytes: u64) -> usize {
    let (mut devices, mut bytes) = (changed as u64, 0);
    let stays = |run: &Run| {
        let is_larger = run.devices() > SMALL_RUN_DEVICES.max(GROWTH * devices);
        (devices, bytes) = (devices + run.devices(), bytes + run.bytes());
        changed == 0 || is_larger || 2 * bytes > free_bytes
    };
    table.runs.iter().rposition(stays).map_or(0, |run| run + 1)
}

/// Writes those segments again that have entries of the `deleted` devices, or expired rows, without them.
fn erase(store: &Store, run: &Run, deleted: &[&Arc<str>], deletes: &Deletes) -> Result<Run, Error> {
    let erased = |segment: &Arc<Segment>| {
        let (alone, keys) = ([run.with([segment.clone()])], &segment.extent.keys);
        let first = deleted.partition_point(|id| *id.as_bytes() < keys.start()[..]);
        let within = deleted[first..].iter().take_while(|id| *id.as_bytes() <= keys.end()[..]);
        let (mut reader, mut here) = (TableReader::new(&alone), Vec::new());
        for id in within {
            here.extend(reader.get(id.as_bytes())?.map(|_| id.as_bytes()));
        }
        if here.is_empty() && segment.extent.times.start >= deletes.expired_before {
            return Ok(vec![segment.clone()]);
        }
        let mut writer = writer(store, run.logs.clone(), &alone, deletes.expired_before);
        here.into_iter().try_for_each(|id| writer.remove(id))?;
        Ok::<_, Error>(writer.finish()?.segments().to_vec())
    };
    run.segments().iter().map(erased).flatten_ok().process_results(|segments| run.with(segments))
}

fn count_of(runs: &[Run]) -> Result<u64, Error> {
    let (mut reader, mut next, mut count) = (TableReader::new(runs), Vec::new(), 0);
    while reader.next(&mut next)?.is_some() {
        count += 1;
    }
    Ok(count)
}
