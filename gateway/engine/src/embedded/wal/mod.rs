//! The write-ahead log: numbered files of the changes that no segment has yet.

pub mod record;

use std::path::Path;

use saltline_log::{Damage, Recovery, SegmentWriter, Syncer, create_folder};

pub use self::record::Change;
use crate::model::Error;

/// The file being written.
pub struct Wal(SegmentWriter);

impl Wal {
    pub fn create(logs: &Path, number: u64, sync: &Syncer) -> Result<Self, Error> {
        create_folder(logs)?;
        Ok(Self(SegmentWriter::create(logs, number, sync.clone())?))
    }

    /// Returns the bytes that the group took.
    pub fn append_and_sync<'a>(
        &mut self,
        group: impl Iterator<Item = &'a Change>,
    ) -> Result<u64, Error> {
        let before = self.0.size();
        for (place, change) in group.filter(|change| !change.is_empty()).enumerate() {
            self.0.append(|out| record::encode(change, place == 0, out))?;
        }
        self.0.sync()?;
        Ok(self.0.size() - before)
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
