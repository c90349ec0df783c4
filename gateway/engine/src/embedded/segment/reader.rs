//! Reading a segment. Its file is open only during a read, and its index is in memory only while it is in use.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::{Range, RangeInclusive};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering};

use bytes::Bytes;
use rustix::io::Errno;
use saltline_log::{Error as FileError, HEADER_BYTES, Syncer};

use super::cache::Cache;
use super::index::{Index, TRAILER_BYTES};
use super::quantiles::share_before;
use crate::embedded::codec::{DevicePage, Page};
use crate::embedded::folder::{Contents, Folder, SegmentName};
use crate::model::Error;

const INDEX_CACHE_BYTES: usize = 16 << 20;
const PAGE_CACHE_BYTES: usize = 4 << 20;
/// Only a page that many devices share is likely to be read again soon.
const CACHED_PAGE_BLOCKS_MIN: usize = 16;
/// A read error that has lasted through this many retries is damage.
const RETRIES_MAX: u8 = 3;

/// What the segments of one folder share.
pub struct SegmentFiles {
    pub folder: Folder,
    pub(super) syncer: Syncer,
    /// The highest that any segment has had.
    pub last_number: AtomicU64,
    /// Tells files apart in the caches.
    last_serial: AtomicU64,
    indexes: Cache<Index>,
    pages: Cache<Page>,
    device_pages: Cache<DevicePage>,
}

impl SegmentFiles {
    pub fn new(folder: Folder, syncer: Syncer) -> Arc<Self> {
        Arc::new(Self {
            folder,
            syncer,
            last_number: 0.into(),
            last_serial: 0.into(),
            indexes: Cache::new(INDEX_CACHE_BYTES),
            pages: Cache::new(PAGE_CACHE_BYTES),
            device_pages: Cache::new(PAGE_CACHE_BYTES),
        })
    }
}

/// What the manifest knows of a segment.
#[derive(Clone, Debug)]
pub struct Extent {
    pub bytes: u64,
    /// Row keys, or in the device table, ids.
    pub keys: RangeInclusive<Vec<u8>>,
    pub times: Range<i64>,
    pub devices: u64,
}

#[derive(Clone)]
pub struct Segment {
    pub extent: Extent,
    pub(super) file: Arc<SegmentFile>,
    /// In place of the file's own, if the file is damaged. It lists only the intact pages.
    pub(super) salvaged_index: Option<Arc<Index>>,
}

pub(super) struct SegmentFile {
    files: Arc<SegmentFiles>,
    path: PathBuf,
    number: u64,
    serial: u64,
    is_listed: AtomicBool,
    has_failed: AtomicBool,
    has_read_error: AtomicBool,
    failed_retries: AtomicU8,
}

impl Drop for SegmentFile {
    fn drop(&mut self) {
        // If this fails, the next start removes it.
        if !*self.is_listed.get_mut() {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Segment {
    /// It counts as listed. This touches no file.
    pub fn new(
        files: &Arc<SegmentFiles>,
        contents: Contents,
        name: &SegmentName,
        extent: Extent,
    ) -> Self {
        let file = SegmentFile {
            files: files.clone(),
            path: files.folder.segment(contents, name),
            number: name.number,
            serial: files.last_serial.fetch_add(1, Ordering::Relaxed),
            is_listed: true.into(),
            has_failed: false.into(),
            has_read_error: false.into(),
            failed_retries: 0.into(),
        };
        Self { extent, file: Arc::new(file), salvaged_index: None }
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    pub fn number(&self) -> u64 {
        self.file.number
    }

    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.file, &other.file)
    }

    /// A file that the manifest does not list is removed once its last reader is done.
    pub fn set_listed(&self, is_listed: bool) {
        self.file.is_listed.store(is_listed, Ordering::Relaxed);
    }

    /// Whether a read has met damage that nobody has looked into yet.
    pub fn has_failed(&self) -> bool {
        self.file.has_failed.load(Ordering::Relaxed)
    }

    pub fn clear_failure(&self) {
        self.file.has_failed.store(false, Ordering::Relaxed);
    }

    /// Whether it is read without its damaged parts, and so is due to be written again.
    pub fn is_salvaged(&self) -> bool {
        self.salvaged_index.is_some()
    }

    pub fn overlaps(&self, times: &Range<i64>) -> bool {
        self.extent.times.start < times.end && times.start < self.extent.times.end
    }

    /// At most this share of its bytes are of points before `time`.
    pub fn share_before(&self, time: i64) -> Result<f64, Error> {
        Ok(match &self.extent.times {
            times if time <= times.start => 0.0,
            times if time >= times.end => 1.0,
            _ => share_before(&self.index()?.quantiles, time),
        })
    }

    pub fn index(&self) -> Result<Arc<Index>, Error> {
        let (cache, key) = (&self.file.files.indexes, (self.file.serial, 0));
        if let Some(index) = self.salvaged_index.clone().or_else(|| cache.get(key)) {
            return Ok(index);
        }
        let index = Arc::new(self.read_index(&self.open()?)?);
        cache.insert(key, index.clone(), index.bytes());
        Ok(index)
    }

    pub fn page(&self, place: Range<u64>) -> Result<Arc<Page>, Error> {
        let (cache, key) = (&self.file.files.pages, (self.file.serial, place.start));
        if let Some(page) = cache.get(key) {
            return Ok(page);
        }
        let page = Arc::new(self.read_page(place)?);
        if page.len() >= CACHED_PAGE_BLOCKS_MIN {
            cache.insert(key, page.clone(), page.bytes());
        }
        Ok(page)
    }

    /// From the file, whatever the cache has.
    pub fn read_page(&self, place: Range<u64>) -> Result<Page, Error> {
        Ok(Page::decode(self.read_record(&self.open()?, place)?)?)
    }

    pub fn device_page(&self, place: Range<u64>) -> Result<Arc<DevicePage>, Error> {
        let (cache, key) = (&self.file.files.device_pages, (self.file.serial, place.start));
        if let Some(page) = cache.get(key) {
            return Ok(page);
        }
        let page = Arc::new(DevicePage::decode(&self.read_record(&self.open()?, place)?)?);
        cache.insert(key, page.clone(), page.bytes());
        Ok(page)
    }

    /// Compares every byte of the file with its checksum.
    pub fn check(&self) -> Result<(), Error> {
        let file = self.open()?;
        let index = self.read_index(&file)?;
        (0..index.len())
            .try_for_each(|page| self.read_record(&file, index.place(page)).map(drop))?;
        let is_intact = saltline_log::is_header(&self.read(&file, 0..HEADER_BYTES)?);
        if is_intact { Ok(()) } else { Err(self.mismatch(0)) }
    }

    pub(super) fn open(&self) -> Result<File, Error> {
        File::open(self.path()).map_err(|cause| self.classify(cause))
    }

    pub(super) fn read_index(&self, file: &File) -> Result<Index, Error> {
        let trailer = self.extent.bytes.saturating_sub(TRAILER_BYTES);
        let index = Index::decode_trailer(&self.read_record(file, trailer..self.extent.bytes)?);
        let index = index.map_err(|_| self.mismatch(trailer))?;
        Ok(Index::decode(&self.read_record(file, index..trailer)?)?)
    }

    pub(super) fn read_record(&self, file: &File, place: Range<u64>) -> Result<Bytes, Error> {
        let record = self.read(file, place.clone())?;
        let payload = saltline_log::check_record(&record, place.start);
        Ok(record.slice_ref(payload.ok_or_else(|| self.mismatch(place.start))?))
    }

    fn read(&self, file: &File, place: Range<u64>) -> Result<Bytes, Error> {
        if place.is_empty() || place.end > self.extent.bytes {
            return Err(self.mismatch(place.start));
        }
        let mut bytes = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut bytes, place.start).map_err(|cause| self.classify(cause))?;
        Ok(bytes.into())
    }

    /// If the disk has failed a read of it, reads it all again. True if that has made the error damage.
    ///
    /// A retry counts only if the `disk_works` otherwise, since one that is away comes back whole.
    pub fn retry_after_read_error(&self, disk_works: impl FnOnce() -> bool) -> bool {
        let SegmentFile { has_read_error, failed_retries, .. } = &*self.file;
        if !has_read_error.swap(false, Ordering::Relaxed) {
            return false;
        }
        if self.check().is_err() && has_read_error.load(Ordering::Relaxed) && disk_works() {
            failed_retries.fetch_add(1, Ordering::Relaxed);
        } else if !self.is_unreadable() {
            failed_retries.store(0, Ordering::Relaxed);
        }
        self.is_unreadable() && self.check().is_err()
    }

    pub(super) fn is_unreadable(&self) -> bool {
        self.file.failed_retries.load(Ordering::Relaxed) >= RETRIES_MAX
    }

    /// Only a file that is gone, cut short or unreadable for good is damage. A lack of memory or descriptors passes.
    fn classify(&self, cause: io::Error) -> Error {
        let path = self.path().display();
        let is_read_error = is_read_error(&cause);
        match cause.kind() {
            ErrorKind::NotFound => self.fail(format!("{path} is missing")),
            ErrorKind::UnexpectedEof => self.fail(format!("{path} is cut short")),
            _ if is_read_error && self.is_unreadable() => self.fail(format!("{path}: {cause}")),
            _ => {
                self.file.has_read_error.fetch_or(is_read_error, Ordering::Relaxed);
                FileError::at(self.path())(cause).into()
            }
        }
    }

    fn mismatch(&self, offset: u64) -> Error {
        self.fail(FileError::Checksum { path: self.path().to_owned(), offset }.to_string())
    }

    fn fail(&self, cause: String) -> Error {
        self.file.has_failed.store(true, Ordering::Relaxed);
        Error::Damaged(cause)
    }
}

/// The disk could not give the bytes, or they fail a file system's own checksum.
pub(super) fn is_read_error(cause: &io::Error) -> bool {
    matches!(Errno::from_io_error(cause), Some(Errno::IO | Errno::BADMSG))
}
