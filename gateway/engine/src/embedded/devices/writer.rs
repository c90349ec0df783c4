//! Writing a run of the device table: some changed entries, laid over older runs.

use std::sync::Arc;

use super::reader::{TableReader, move_past};
use crate::embedded::codec::DevicePageBuilder;
use crate::embedded::segment::{PAGE_BYTES, Run, RunWriter};
use crate::model::{Error, Row};

pub struct TableWriter {
    older: TableReader,
    /// The entries of `older` below this are dealt with.
    next: Vec<u8>,
    expired_before: i64,
    pages: Pages,
}

struct Pages {
    run: RunWriter,
    page: DevicePageBuilder,
    first_id: Vec<u8>,
    last_id: Vec<u8>,
}

impl TableWriter {
    /// Of `older`, it leaves out every row before `expired_before`, and the devices that have no other.
    pub fn new(run: RunWriter, older: &[Run], expired_before: i64) -> Self {
        let (page, first_id, last_id) = Default::default();
        let pages = Pages { run, page, first_id, last_id };
        Self { older: TableReader::new(older), next: Vec::new(), expired_before, pages }
    }

    /// Ids ascend. Without rows, the device is left out.
    pub fn put<'a>(
        &mut self,
        id: &[u8],
        last_seen: i64,
        rows: impl Iterator<Item = Row<'a>> + Clone,
    ) -> Result<(), Error> {
        while let Some(entry) = self.older.next(&mut self.next)?.filter(|entry| entry.id < id) {
            let rows = entry.rows().filter(|row| row.time >= self.expired_before);
            self.pages.push(entry.id, entry.last_seen, rows)?;
        }
        move_past(&mut self.next, id);
        self.pages.push(id, last_seen, rows)
    }

    pub fn remove(&mut self, id: &[u8]) -> Result<(), Error> {
        self.put(id, 0, std::iter::empty())
    }

    pub fn finish(mut self) -> Result<Run, Error> {
        // No id has this byte.
        self.remove(&[u8::MAX])?;
        self.pages.finish_page()?;
        self.pages.run.finish()
    }
}

impl Pages {
    #[inline]
    fn push<'a>(
        &mut self,
        id: &[u8],
        last_seen: i64,
        rows: impl Iterator<Item = Row<'a>> + Clone,
    ) -> Result<(), Error> {
        let times = rows.clone().map(|row| (row.time, row.time));
        let times = times.reduce(|all, one| (all.0.min(one.0), all.1.max(one.1)));
        let Some((oldest, newest)) = times else { return Ok(()) };
        if self.page.bytes() == 0 {
            id.clone_into(&mut self.first_id);
        }
        id.clone_into(&mut self.last_id);
        self.run.cover(oldest..=newest, true);
        self.page.push(id, last_seen, rows);
        if self.page.bytes() >= PAGE_BYTES { self.finish_page() } else { Ok(()) }
    }

    fn finish_page(&mut self) -> Result<(), Error> {
        if self.page.bytes() == 0 {
            return Ok(());
        }
        let record = self.page.finish()?;
        self.run.add_page(&self.first_id..=&self.last_id, |out| out.extend(record))
    }
}

/// An id that was checked when it was written.
#[inline]
pub fn id_text(id: &[u8]) -> Arc<str> {
    str::from_utf8(id).map_or_else(|_| String::from_utf8_lossy(id).into(), Arc::from)
}
