//! Looking devices up, and going through them in order.

use std::sync::Arc;

use crate::embedded::codec::{DeviceEntry, DevicePage};
use crate::embedded::segment::{Run, Segment};
use crate::model::Error;

#[derive(Clone, Default)]
pub struct DeviceTable {
    /// Oldest first.
    pub runs: Vec<Run>,
    pub count: u64,
}

impl DeviceTable {
    pub fn segments(&self) -> impl Iterator<Item = &Arc<Segment>> {
        self.runs.iter().flat_map(Run::segments)
    }
}

/// It keeps its place in each run, so ids that ascend cost least.
#[derive(Default)]
pub struct TableReader {
    /// Newest first.
    runs: Vec<RunReader>,
}

struct RunReader {
    run: Run,
    page: Option<Arc<DevicePage>>,
    /// The page has the first entry for every id from this to its last.
    page_from: Vec<u8>,
    at: usize,
}

impl TableReader {
    pub fn new(runs: &[Run]) -> Self {
        let reader =
            |run: &Run| RunReader { run: run.clone(), page: None, page_from: vec![], at: 0 };
        Self { runs: runs.iter().rev().map(reader).collect() }
    }

    pub fn get(&mut self, id: &[u8]) -> Result<Option<DeviceEntry<'_>>, Error> {
        for run in &mut self.runs {
            if let Some(entry) = run.seek(id, true)?.filter(|entry| entry.id == id) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// The first entry whose id is not below `id`.
    pub fn first_from(&mut self, id: &[u8]) -> Result<Option<DeviceEntry<'_>>, Error> {
        let mut first: Option<DeviceEntry<'_>> = None;
        for run in &mut self.runs {
            if let Some(entry) = run.seek(id, false)?
                && first.is_none_or(|first| entry.id < first.id)
            {
                first = Some(entry);
            }
        }
        Ok(first)
    }

    /// The first entry from `next` on, which is then moved past it.
    pub fn next(&mut self, next: &mut Vec<u8>) -> Result<Option<DeviceEntry<'_>>, Error> {
        let entry = self.first_from(next)?;
        entry.iter().for_each(|entry| move_past(next, entry.id));
        Ok(entry)
    }
}

/// Makes `key` the least that is above `id`.
pub(super) fn move_past(key: &mut Vec<u8>, id: &[u8]) {
    key.clear();
    key.extend_from_slice(id);
    key.push(0);
}

impl RunReader {
    /// The first entry from `id` on. With `exactly`, no segment is read that cannot have `id` itself.
    #[inline]
    fn seek(&mut self, id: &[u8], exactly: bool) -> Result<Option<DeviceEntry<'_>>, Error> {
        let is_here = self.page.as_ref().is_some_and(|page| {
            self.at = page.position(id, self.at);
            page.get(self.at).is_some() && (self.at > 0 || self.page_from[..] <= *id)
        });
        if !is_here {
            let segment = self.run.segments_from(id).first();
            let may_hold =
                |segment: &&Arc<Segment>| !exactly || segment.extent.keys.start()[..] <= *id;
            let Some(segment) = segment.filter(may_hold) else { return Ok(None) };
            let index = segment.index()?;
            let number = index.page_of(id);
            if number == index.len() {
                return Ok(None);
            }
            let page = self.page.insert(segment.device_page(index.place(number))?);
            self.at = page.position(id, usize::MAX);
            id.clone_into(&mut self.page_from);
        }
        Ok(self.page.as_ref().and_then(|page| page.get(self.at)))
    }
}
