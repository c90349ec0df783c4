//! Every device, with when it was last seen and its latest values as of the last checkpoint.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound;
use std::path::Path;
use std::sync::Arc;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use itertools::Itertools;
use saltline_log::Recovery;

use super::deletion::Tombstone;
use super::folder::Draft;
use super::latest::{self, LatestRow};
use super::repair;
use super::segment::SegmentWalk;
use super::store::Store;
use crate::encoding::{Malformed, Put, Reader};
use crate::{Batch, Device, Error, Row};

const DEVICES_PER_RECORD: usize = 4096;
const KIND_DEVICES: u8 = 1;
/// Always at the end, so that a file cut between records is noticed.
const KIND_TOMBSTONES: u8 = 2;

pub(super) const COST: &str = "latest values are worked out from the points, some devices count as last seen at their \
                               newest point, and points that were deleted moments before may be back";

/// A device's place in the table, for as long as it is there and the engine runs.
pub(super) type DeviceNumber = usize;

#[derive(Default)]
pub(super) struct DeviceTable {
    entries: Vec<Entry>,
    /// By the hash of the id. Without the ids, a million of them fit a processor's cache.
    numbers: HashTable<u32>,
    hasher: RandomState,
    ordered: BTreeMap<Arc<str>, u32>,
    vacant: Vec<DeviceNumber>,
}

#[derive(Default)]
struct Entry {
    id: Arc<str>,
    last_seen: i64,
    latest: Box<[LatestRow]>,
}

impl DeviceTable {
    /// One more than the highest number.
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    pub(super) fn number(&self, id: &str) -> Option<DeviceNumber> {
        self.find(id.as_bytes())
    }

    #[inline]
    fn find(&self, id: &[u8]) -> Option<DeviceNumber> {
        let is_it = |&number: &u32| self.entries[number as usize].id.as_bytes() == id;
        self.numbers.find(self.hasher.hash_one(id), is_it).map(|&number| number as usize)
    }

    pub(super) fn id(&self, device: DeviceNumber) -> &Arc<str> {
        &self.entries[device].id
    }

    pub(super) fn ids(&self) -> Vec<Arc<str>> {
        self.ordered.keys().cloned().collect()
    }

    /// Notes that a point of `id` arrived, and adds the device if it is new.
    #[inline]
    pub(super) fn see(&mut self, id: &[u8], arrival: i64) -> DeviceNumber {
        let device = self.find(id).unwrap_or_else(|| self.add(String::from_utf8_lossy(id).into()));
        let last_seen = &mut self.entries[device].last_seen;
        *last_seen = arrival.max(*last_seen);
        device
    }

    fn add(&mut self, id: Arc<str>) -> DeviceNumber {
        let device = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(Entry::default());
            self.entries.len() - 1
        });
        self.ordered.insert(id.clone(), device as u32);
        self.entries[device].id = id;
        let hash =
            |&number: &u32| self.hasher.hash_one(self.entries[number as usize].id.as_bytes());
        self.numbers.insert_unique(hash(&(device as u32)), device as u32, hash);
        device
    }

    pub(super) fn remove(&mut self, device: DeviceNumber) {
        let Entry { id, .. } = std::mem::take(&mut self.entries[device]);
        let hash = self.hasher.hash_one(id.as_bytes());
        if let Ok(entry) = self.numbers.find_entry(hash, |&number| number as usize == device) {
            entry.remove();
        }
        self.ordered.remove(&id);
        self.vacant.push(device);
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
}

/// Writes the table and the tombstones to one file, so that a delete and its effect on latest values last together.
/// A device without latest rows is left out: all its points are still in the log.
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
        file.append(|out| out.extend([KIND_DEVICES].iter().chain(&record)))?;
    }
    let tombstones = store.state.read().tombstones.clone();
    // Twice, since unlike the rest they cannot be worked out again.
    for _ in 0..2 {
        file.append(|out| {
            out.push(KIND_TOMBSTONES);
            tombstones.iter().for_each(|tombstone| tombstone.encode(out));
        })?;
    }
    file.publish()?;
    // Only this thread adds tombstones, so there is none that the file lacks.
    store.state.write().tombstones.iter_mut().for_each(|tombstone| tombstone.is_saved = true);
    Ok(())
}

#[derive(Default)]
pub(super) struct Saved {
    pub(super) table: DeviceTable,
    tombstones: Option<Vec<Tombstone>>,
    /// What could not be read, if the file is damaged or cut short.
    pub(super) fault: Option<Recovery>,
}

pub(super) fn read(path: &Path) -> Result<Saved, Error> {
    let mut saved = Saved::default();
    let recovery = saltline_log::recover(path, |record| {
        Ok::<_, Error>(read_record(record.payload, &mut saved)?)
    })?;
    saved.fault =
        Some(recovery).filter(|recovery| saved.tombstones.is_none() || !recovery.damage.is_empty());
    Ok(saved)
}

fn read_record(record: &[u8], saved: &mut Saved) -> Result<(), Malformed> {
    let mut reader = Reader(record);
    if reader.byte()? == KIND_TOMBSTONES {
        let tombstones = saved.tombstones.insert(Vec::new());
        while !reader.is_empty() {
            tombstones.push(Tombstone::decode(&mut reader)?);
        }
        return Ok(());
    }
    let record = zstd::decode_all(reader.0).map_err(|_| Malformed)?;
    let (mut reader, mut last_seen) = (Reader(&record), 0_i64);
    // A device's rows are together, and in one record.
    for (id, rows) in &Batch::decode(&mut reader)?.iter().chunk_by(|(id, _)| *id) {
        let rows: Box<[LatestRow]> = rows.map(|(_, row)| row.into()).collect();
        for _ in &rows {
            last_seen = last_seen.wrapping_add(reader.signed()?);
        }
        let device = saved.table.see(id.as_bytes(), last_seen);
        saved.table.set_latest_rows(device, rows);
    }
    Ok(())
}

/// Reads the table's file, and works out from the segments whatever it has lost.
pub(super) fn load(store: &Store) -> Result<(), Error> {
    let path = store.folder.devices();
    if path.exists() {
        let Saved { mut table, tombstones, fault } = read(&path)?;
        if tombstones.is_none() {
            // Points that are back may be newer than the latest values.
            table.entries.iter_mut().for_each(|entry| entry.latest = Box::default());
        }
        store.state.write().devices = table;
        store.state.write().tombstones = tombstones.unwrap_or_default();
        let Some(recovery) = fault else { return Ok(()) };
        repair::set_aside(store, &path, &recovery, COST)?;
    }
    while let Err(error) = rebuild(store) {
        if !repair::repair_segments(store)? {
            return Err(error);
        }
    }
    save(store)
}

/// Adds the devices that have points and no entry. Segments keep no arrival times.
fn rebuild(store: &Store) -> Result<(), Error> {
    let segments = store.state.read().segments.clone();
    for segment in segments {
        let mut walk = SegmentWalk::new(segment)?;
        while let Some(block) = walk.next_block()? {
            let device = store.state.write().devices.see(block.device.as_bytes(), 0);
            if store.state.read().devices.latest_rows(device).next().is_none() {
                let rows = latest::search(store, &block.device, None)?;
                let mut state = store.state.write();
                state.devices.see(
                    block.device.as_bytes(),
                    rows.last().map_or(0, |newest| newest.row().time),
                );
                state.set_latest_or_forget(device, rows);
            }
        }
    }
    Ok(())
}
