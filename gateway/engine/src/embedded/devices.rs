//! Every device, with when it was last seen and its latest values as of the last checkpoint.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;

use super::folder::Draft;
use super::latest::{self, LatestRow};
use super::recovery;
use super::segment::SegmentWalk;
use super::store::Store;
use crate::encoding::{Malformed, Put, Reader};
use crate::{Batch, Cells, Device, Error, Row, Scan, Shape};

const DEVICES_PER_RECORD: usize = 4096;

/// A device's place in the table. It lasts for one run.
pub(super) type DeviceNumber = usize;

#[derive(Default)]
pub(super) struct DeviceTable {
    entries: Vec<Entry>,
    numbers: HashMap<Arc<str>, u32>,
    ordered: BTreeMap<Arc<str>, u32>,
}

struct Entry {
    id: Arc<str>,
    last_seen: i64,
    latest: Box<[LatestRow]>,
}

impl DeviceTable {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(super) fn number(&self, id: &str) -> Option<DeviceNumber> {
        self.numbers.get(id).map(|&number| number as usize)
    }

    pub(super) fn id(&self, device: DeviceNumber) -> &Arc<str> {
        &self.entries[device].id
    }

    /// Notes that a point of `id` arrived, and adds the device if it is new.
    #[inline]
    pub(super) fn see(&mut self, id: &str, arrival: i64) -> DeviceNumber {
        let device = self.number(id).unwrap_or_else(|| self.add(id.into()));
        let last_seen = &mut self.entries[device].last_seen;
        *last_seen = arrival.max(*last_seen);
        device
    }

    fn add(&mut self, id: Arc<str>) -> DeviceNumber {
        let device = self.entries.len();
        self.numbers.insert(id.clone(), device as u32);
        self.ordered.insert(id.clone(), device as u32);
        self.entries.push(Entry { id, last_seen: 0, latest: Box::default() });
        device
    }

    pub(super) fn list(&self, prefix: &str, after: Option<&str>, limit: usize) -> Vec<Device> {
        let start =
            after.filter(|after| *after >= prefix).map_or(Bound::Included(prefix), Bound::Excluded);
        self.ordered
            .range::<str, _>((start, Bound::Unbounded))
            .take_while(|(id, _)| id.starts_with(prefix))
            .take(limit)
            .map(|(id, &device)| Device {
                id: id.clone(),
                last_seen: self.entries[device as usize].last_seen,
            })
            .collect()
    }

    pub(super) fn latest_rows(&self, device: DeviceNumber) -> impl Iterator<Item = Row<'_>> {
        self.entries[device].latest.iter().map(LatestRow::row)
    }

    pub(super) fn set_latest_rows(&mut self, device: DeviceNumber, rows: Box<[LatestRow]>) {
        self.entries[device].latest = rows;
    }

    fn restore(&mut self, id: &str, last_seen: i64, row: Row<'_>) {
        let device = self.see(id, last_seen);
        let mut rows = std::mem::take(&mut self.entries[device].latest).into_vec();
        rows.push(row.into());
        self.set_latest_rows(device, rows.into());
    }
}

/// Writes the table's file. A device without latest rows is left out: all its points are still in the log.
pub(super) fn save(store: &Store) -> Result<(), Error> {
    let mut file = Draft::create(store.folder.devices())?;
    let count = store.state.read().devices.len();
    for start in (0..count).step_by(DEVICES_PER_RECORD) {
        let (mut rows, mut arrivals, mut previous) = (Batch::default(), Vec::new(), 0);
        for entry in
            &store.state.read().devices.entries[start..count.min(start + DEVICES_PER_RECORD)]
        {
            for row in &entry.latest {
                rows.push(&entry.id, row.row());
                arrivals.put_signed(
                    entry.last_seen.wrapping_sub(std::mem::replace(&mut previous, entry.last_seen)),
                );
            }
        }
        let mut record = Vec::new();
        rows.encode(&mut record);
        record.append(&mut arrivals);
        let record = zstd::bulk::compress(&record, 1)
            .map_err(|error| Error::Unavailable(error.to_string()))?;
        file.append(|out| out.extend_from_slice(&record))?;
    }
    // An empty record marks the end, so that a file cut between records is noticed.
    file.append(|_| ())?;
    file.publish()
}

/// Reads the table's file, and works out from the segments whatever it has lost.
pub(super) fn load(store: &Store) -> Result<(), Error> {
    let path = store.folder.devices();
    if path.exists() {
        let mut ended = false;
        let recovery = saltline_log::recover(&path, |record| {
            ended = record.payload.is_empty();
            if ended { Ok(()) } else { load_record(store, record.payload).map_err(Error::from) }
        })?;
        if ended && recovery.damage.is_empty() {
            return Ok(());
        }
        recovery::set_aside(store, &path, &recovery)?;
    }
    rebuild(store)?;
    save(store)
}

fn load_record(store: &Store, record: &[u8]) -> Result<(), Malformed> {
    let record = zstd::decode_all(record).map_err(|_| Malformed)?;
    let mut reader = Reader(&record);
    let devices = &mut store.state.write().devices;
    let mut last_seen = 0_i64;
    for (id, row) in Batch::decode(&mut reader)?.iter() {
        last_seen = last_seen.wrapping_add(reader.signed()?);
        devices.restore(id, last_seen, row);
    }
    Ok(())
}

/// Segments keep no arrival times, so a device that the file lost was last seen at its newest point.
fn rebuild(store: &Store) -> Result<(), Error> {
    let state = &mut *store.state.write();
    for segment in &state.segments {
        let mut walk = SegmentWalk::new(segment.clone())?;
        while let Some(block) = walk.next_block()? {
            let chunk = block.decode(&Scan::new(block.device.clone(), 0..i64::MAX))?;
            for column in &chunk.columns {
                let (Some(&row), Some(value)) = (column.rows.last(), column.values.last()) else {
                    continue;
                };
                let (time, mut cells) = (chunk.times[row as usize], Cells::default());
                cells.push(value.borrowed());
                let shape = Shape::new([&column.name]).map_err(|_| Malformed)?;
                state.devices.restore(&block.device, time, Row::new(time, &shape, &cells));
            }
            let device = state.devices.see(&block.device, 0);
            let newest = latest::rows(state.devices.latest_rows(device));
            state.devices.set_latest_rows(device, newest);
        }
    }
    Ok(())
}
