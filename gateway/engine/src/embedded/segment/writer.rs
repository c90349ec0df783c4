//! Writing pages as the segments of a run.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use saltline_log::{SegmentWriter, create_folder, sync_folder};

use super::index::Index;
use super::quantiles::Sampler;
use super::reader::{Extent, Segment, SegmentFiles};
use super::run::Run;
use crate::embedded::folder::{Contents, SegmentName};
use crate::model::Error;

/// A page is closed once it holds this much.
pub const PAGE_BYTES: usize = 16 << 10;
/// Syncing a file as it grows keeps one huge sync from stalling the log's.
const UNSYNCED_BYTES_MAX: u64 = 8 << 20;

/// Its files are removed again unless a manifest comes to list them.
pub struct RunWriter {
    files: Arc<SegmentFiles>,
    contents: Contents,
    logs: RangeInclusive<u64>,
    segment_bytes: u64,
    open: Option<Open>,
    closed: Vec<Arc<Segment>>,
    closed_bytes: u64,
    /// These three are of the segment that the next page goes to.
    index: Index,
    devices: u64,
    pub(super) sampler: Sampler,
}

struct Open {
    records: SegmentWriter,
    segment: Segment,
    synced_bytes: u64,
}

impl RunWriter {
    /// A segment is closed once it holds `segment_bytes`.
    pub fn new(
        files: &Arc<SegmentFiles>,
        contents: Contents,
        logs: RangeInclusive<u64>,
        segment_bytes: u64,
    ) -> Self {
        let (files, (open, closed, closed_bytes, index, devices, sampler)) =
            (files.clone(), Default::default());
        Self {
            files,
            contents,
            logs,
            segment_bytes,
            open,
            closed,
            closed_bytes,
            index,
            devices,
            sampler,
        }
    }

    /// Notes what the next page holds.
    #[inline]
    pub fn cover(&mut self, times: RangeInclusive<i64>, is_new_device: bool) {
        self.index.cover(times);
        self.devices += u64::from(is_new_device);
    }

    pub fn add_page(
        &mut self,
        keys: RangeInclusive<&[u8]>,
        fill: impl FnOnce(&mut Vec<u8>),
    ) -> Result<(), Error> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => self.create(keys.start())?,
        };
        let start = open.records.append(fill)?;
        open.records.write()?;
        let end = open.records.size();
        self.index.add_page(start..end, keys.end());
        if end >= self.segment_bytes {
            return self.close(open);
        }
        if end - open.synced_bytes > UNSYNCED_BYTES_MAX {
            open.records.sync()?;
            open.synced_bytes = end;
        }
        self.open = Some(open);
        Ok(())
    }

    fn create(&self, first_key: &[u8]) -> Result<Open, Error> {
        create_folder(&self.files.folder.segments(self.contents))?;
        let number = self.files.last_number.fetch_add(1, Ordering::Relaxed) + 1;
        let name = SegmentName { logs: self.logs.clone(), number };
        let extent = Extent { bytes: 0, keys: first_key.into()..=vec![], times: 0..0, devices: 0 };
        let segment = Segment::new(&self.files, self.contents, &name, extent);
        let records = SegmentWriter::create_file(segment.path().into(), self.files.syncer.clone())?;
        segment.set_listed(false);
        Ok(Open { records, segment, synced_bytes: 0 })
    }

    fn close(&mut self, Open { mut records, mut segment, .. }: Open) -> Result<(), Error> {
        let mut index = std::mem::take(&mut self.index);
        index.quantiles = std::mem::take(&mut self.sampler).finish();
        let offset = records.append(|out| index.encode(out))?;
        records.append(|out| Index::encode_trailer(offset, out))?;
        records.sync()?;
        let last_key = index.last().map(|(_, key)| key.to_vec()).unwrap_or_default();
        segment.extent = Extent {
            bytes: records.size(),
            keys: segment.extent.keys.start().clone()..=last_key,
            times: index.span(),
            devices: std::mem::take(&mut self.devices),
        };
        self.closed_bytes += records.size();
        self.closed.push(segment.into());
        Ok(())
    }

    pub fn closed_bytes(&self) -> u64 {
        self.closed_bytes
    }

    pub fn finish(mut self) -> Result<Run, Error> {
        self.open.take().map(|open| self.close(open)).transpose()?;
        self.finish_closed()
    }

    /// Gives up the pages that are in no closed segment.
    pub fn finish_closed(self) -> Result<Run, Error> {
        if !self.closed.is_empty() {
            // Before a manifest names them.
            sync_folder(&self.files.folder.segments(self.contents))?;
        }
        Ok(Run::new(self.logs, self.closed))
    }
}
