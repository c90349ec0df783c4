//! What can go wrong with a log.

use std::io;
use std::path::{Path, PathBuf};

use crate::format::VERSION;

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
