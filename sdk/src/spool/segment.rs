//! One file of the queue.

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use saltline_log::{self as log, read_record};

use super::Record;
use crate::{BootId, Error};

pub(super) struct Segment {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    /// The number of its first point, and that after its last.
    pub(super) start: u64,
    pub(super) end: u64,
    /// Its intact records. Dropped for segments that will not be read soon, so that a long outage
    /// costs no memory.
    pub(super) index: Option<Vec<Entry>>,
}

pub(super) struct Entry {
    pub(super) points: Range<u64>,
    pub(super) offset: u64,
}

impl Segment {
    /// Builds the index from the file. Tells what could not be read, and the latest uptime that could.
    pub(super) fn scan(&mut self) -> Result<(log::Recovery, Option<(BootId, i64)>), Error> {
        let (mut index, mut uptime) = (Vec::new(), None);
        let found = log::recover(&self.path, |log::Record { offset, payload }| {
            let record = Record::decode(payload, &self.path)?;
            uptime = record.as_ref().and_then(|record| record.uptime).or(uptime);
            index.extend(record.map(|record| Entry { points: record.first..record.end(), offset }));
            Ok::<_, Error>(())
        })?;
        self.index = Some(index);
        Ok((found, uptime))
    }

    /// The first intact record that holds `point` or a later one. Calls `on_damage` if it scans
    /// the file and meets any.
    pub(super) fn read(
        &mut self,
        point: u64,
        on_damage: impl FnOnce(&Self),
    ) -> Result<Option<Record>, Error> {
        if let Some(record) = self.index.as_ref().and_then(|_| self.read_indexed(point).ok()) {
            return Ok(record);
        }
        if !self.path.try_exists().map_err(log::Error::at(&self.path))? {
            return Ok(None);
        }
        if self.scan()?.0 != log::Recovery::default() {
            on_damage(self);
        }
        self.read_indexed(point)
    }

    fn read_indexed(&self, point: u64) -> Result<Option<Record>, Error> {
        let index = self.index.as_deref().unwrap_or_default();
        match index.get(index.partition_point(|entry| entry.points.end <= point)) {
            Some(entry) => Record::decode(&read_record(&self.path, entry.offset)?, &self.path),
            None => Ok(None),
        }
    }
}

/// Removes a file, if it is there.
pub(super) fn remove(path: &Path) -> Result<(), Error> {
    match fs::remove_file(path) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => Ok(outcome.map_err(log::Error::at(path))?),
    }
}
