//! Appending to a segment.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::format::{self, FRAME_BYTES, Frame};
use crate::{Error, segment_path, sync_folder};

type SyncFn = dyn Fn(&File) -> io::Result<()> + Send + Sync;

/// How a segment is forced to disk: `fdatasync`, unless a test holds or fails it.
#[derive(Clone)]
pub struct Syncer(Arc<SyncFn>);

impl Syncer {
    /// Syncs by calling `sync`.
    pub fn new(sync: impl Fn(&File) -> io::Result<()> + Send + Sync + 'static) -> Self {
        Self(Arc::new(sync))
    }

    /// Syncs a segment of an earlier process, which may have been killed between a write and its sync.
    pub fn sync_path(&self, path: &Path) -> Result<(), Error> {
        let file = File::options().append(true).open(path);
        file.and_then(|file| self.0(&file)).map_err(Error::at(path))
    }
}

impl Default for Syncer {
    fn default() -> Self {
        Self::new(File::sync_data)
    }
}

impl fmt::Debug for Syncer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Syncer")
    }
}

/// The open end of a log.
///
/// After one failed write or sync every later call fails too: the system may have dropped the
/// pages, and a second sync would report success without them. Continue in a new segment.
#[derive(Debug)]
pub struct SegmentWriter {
    file: File,
    path: PathBuf,
    number: u64,
    size: u64,
    synced_size: u64,
    unwritten: Vec<u8>,
    syncer: Syncer,
    failed: bool,
}

impl SegmentWriter {
    /// Creates segment `number` in `folder`, durably. It must not exist yet.
    pub fn create(folder: &Path, number: u64, syncer: Syncer) -> Result<Self, Error> {
        let path = segment_path(folder, number);
        let writer = Self { number, ..Self::create_file(path.clone(), syncer)? };
        // The folder is synced last: until then a power cut may forget the new segment.
        let synced = writer.file.sync_data().map_err(Error::at(&path));
        synced.and_then(|()| sync_folder(folder)).inspect_err(|_| remove_empty(&path))?;
        Ok(writer)
    }

    /// Creates a file of records that is not part of a numbered log. The caller syncs its folder.
    pub fn create_file(path: PathBuf, syncer: Syncer) -> Result<Self, Error> {
        let mut file = File::create_new(&path).map_err(Error::at(&path))?;
        let started = file.write_all(&format::header(format::VERSION));
        started.map_err(Error::at(&path)).inspect_err(|_| remove_empty(&path))?;
        let size = format::HEADER_BYTES;
        Ok(Self {
            file,
            path,
            number: 0,
            size,
            synced_size: size,
            unwritten: Vec::new(),
            syncer,
            failed: false,
        })
    }

    /// The number in the segment's file name.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The segment's size in bytes, with what is not written yet.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Buffers one record, whose payload `fill` appends to the vector, and returns its offset.
    pub fn append(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<u64, Error> {
        let start = self.unwritten.len();
        self.unwritten.extend([0; FRAME_BYTES]);
        fill(&mut self.unwritten);
        let (frame, payload) = self.unwritten[start..].split_at_mut(FRAME_BYTES);
        let Ok(length) = u32::try_from(payload.len()) else {
            self.unwritten.truncate(start);
            return Err(Error::at(&self.path)(io::Error::other("a record is larger than 4 GiB")));
        };
        let offset = self.size;
        frame.copy_from_slice(&Frame { length, checksum: crc32fast::hash(payload) }.encode(offset));
        self.size += format::RECORD_OVERHEAD_BYTES + u64::from(length);
        Ok(offset)
    }

    /// Hands the buffered records to the system. They then survive the process, but not a power cut.
    pub fn write(&mut self) -> Result<(), Error> {
        let written = self.attempt(|writer| (&writer.file).write_all(&writer.unwritten));
        self.unwritten.clear();
        written
    }

    /// Makes every appended record survive a power cut.
    pub fn sync(&mut self) -> Result<(), Error> {
        self.write()?;
        if self.synced_size < self.size {
            self.attempt(|writer| (writer.syncer.0)(&writer.file))?;
            self.synced_size = self.size;
        }
        Ok(())
    }

    /// Cuts off, durably, all that followed the last sync, so that no recovery finds a record whose write has failed.
    pub fn discard_unsynced(&self) -> Result<(), Error> {
        let cut = self.file.set_len(self.synced_size).and_then(|()| (self.syncer.0)(&self.file));
        cut.map_err(Error::at(&self.path))
    }

    fn attempt(&mut self, operation: impl FnOnce(&Self) -> io::Result<()>) -> Result<(), Error> {
        let outcome = if self.failed {
            Err(io::Error::other("an earlier write or sync failed"))
        } else {
            operation(self)
        };
        self.failed = outcome.is_err();
        outcome.map_err(Error::at(&self.path))
    }
}

/// It holds no record, and would keep the next attempt from using its name.
fn remove_empty(path: &Path) {
    let _ = std::fs::remove_file(path);
}
