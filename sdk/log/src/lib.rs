//! The checksummed segment log under Saltline's spool and embedded engine.
//!
//! A log is a folder of numbered segment files, each a header and a run of records. Records are
//! only appended, and space is freed a whole segment at a time. The caller decides when to sync,
//! when to start a new segment and when to delete an old one. `docs/formats.md` has the bytes.
//!
//! After a crash, read each segment with [`recover`] and continue in a new one: a segment is never
//! appended to twice, so a torn tail stays at the end of its file.

#![warn(missing_docs)]

mod files;
mod format;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use files::{
    FolderLock, create_folder, list_segments, replace_file, segment_path, set_aside, sync_folder,
};
pub use format::{HEADER_BYTES, RECORD_OVERHEAD_BYTES, VERSION};
pub use reader::{Damage, Record, Recovery, check_record, read_record, recover};
pub use writer::{SegmentWriter, Syncer};

use std::io;
use std::path::{Path, PathBuf};

/// Why a log could not be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file system refused an operation.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// Another process, or another handle in this one, holds the folder.
    #[error("{} is in use by another process", .0.display())]
    Locked(PathBuf),
    /// A later release wrote the segment.
    #[error("{} has log format version {found}, but this release reads up to version {VERSION}", path.display())]
    NewerVersion {
        /// The segment.
        path: PathBuf,
        /// Its version.
        found: u32,
    },
    /// A record no longer matches its checksum.
    #[error("checksum mismatch in {} at byte {offset}", path.display())]
    Checksum {
        /// The segment.
        path: PathBuf,
        /// Where the record starts.
        offset: u64,
    },
}

impl Error {
    /// For `map_err`: names the path that an I/O error is about.
    pub fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
