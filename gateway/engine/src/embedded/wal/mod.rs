//! The write-ahead log: numbered files of the changes that no segment has yet.

pub mod record;

use std::path::Path;

use saltline_log::{Damage, Recovery, SegmentWriter, Syncer, create_folder};

pub use self::record::Change;
use crate::model::Error;

/// The file being written.
pub struct Wal {
    records: SegmentWriter,
    /// Whether a mark has started the next group.
    is_marked: bool,
}

impl Wal {
    pub fn create(logs: &Path, number: u64, sync: &Syncer) -> Result<Self, Error> {
        create_folder(logs)?;
        Ok(Self { records: SegmentWriter::create(logs, number, sync.clone())?, is_marked: false })
    }

    /// Returns the bytes that the group took.
    pub fn append_and_sync<'a>(
        &mut self,
        group: impl Iterator<Item = &'a Change>,
    ) -> Result<u64, Error> {
        let before = self.records.size();
        for (place, change) in group.filter(|change| !change.is_empty()).enumerate() {
            let starts_group = place == 0 && !std::mem::take(&mut self.is_marked);
            self.records.append(|out| record::encode(change, starts_group, out))?;
        }
        if self.records.size() > before {
            self.records.sync()?;
        }
        Ok(self.records.size() - before)
    }

    /// For a log that has failed. Later writes count on the failed ones being absent, also after a restart.
    pub fn discard_unsynced(&self) -> Result<(), Error> {
        Ok(self.records.discard_unsynced()?)
    }

    /// Shows that the last group was synced, as otherwise only the next would. The mark needs no sync of its own.
    pub fn mark_synced(&mut self) -> Result<(), Error> {
        if !self.is_marked && self.records.size() > saltline_log::HEADER_BYTES {
            self.is_marked = true;
            self.records.append(|out| out.extend(record::SYNC_MARK))?;
            self.records.write()?;
        }
        Ok(())
    }
}

/// What a log's replay met.
#[derive(Default)]
pub struct Replayed {
    pub recovery: Recovery,
    /// The offset and arrival of the intact writes on either side of each damage, and of some others.
    pub arrivals: Vec<(u64, i64)>,
    /// Everything before this was synced.
    last_group: u64,
}

impl Replayed {
    /// False for a power cut in the middle of a sync, which tears only what was not acknowledged.
    pub fn is_loss(&self, damage: &Damage) -> bool {
        let is_header = damage.offset + damage.bytes <= saltline_log::HEADER_BYTES;
        !is_header && (damage.offset < self.last_group || !damage.has_blank_sector)
    }
}

/// Shows `visit` each intact change of a file, with its size.
pub fn replay(path: &Path, mut visit: impl FnMut(&Change, u64)) -> Result<Replayed, Error> {
    let (mut replayed, mut end, mut previous) = (Replayed::default(), 0, None);
    replayed.recovery = saltline_log::recover(path, |intact| {
        if intact.payload == record::SYNC_MARK {
            replayed.last_group = intact.offset;
            return Ok(());
        }
        let (change, starts_group) = record::decode(intact.payload)?;
        let bytes = saltline_log::RECORD_OVERHEAD_BYTES + intact.payload.len() as u64;
        visit(&change, bytes);
        if starts_group {
            replayed.last_group = intact.offset;
        }
        if let Change::Write(write) = change {
            let this = (intact.offset, write.arrival);
            if intact.offset != end {
                replayed.arrivals.extend(previous.into_iter().chain([this]));
            }
            (previous, end) = (Some(this), intact.offset + bytes);
        }
        Ok::<_, Error>(())
    })?;
    replayed.arrivals.extend(previous);
    Ok(replayed)
}
