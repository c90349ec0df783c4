//! Guards for the files in which lsm-tree lists its tables.
//!
//! `current` holds the number and checksum of a version file, `vN`. On opening, the tree deletes every
//! table that this file does not list.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use saltline_log::{Error as FileError, replace_file, sync_folder};
use xxhash_rust::xxh3::xxh3_128;

use crate::embedded::folder::list;
use crate::model::Error;

const CURRENT: &str = "current";
const TABLES: &str = "tables";

pub struct Manifest {
    current: PathBuf,
    /// What `current` held when it last named the version in use.
    settled: Mutex<Vec<u8>>,
}

impl Manifest {
    /// Compares the version file with its checksum, which the tree writes and never reads.
    pub fn check(folder: &Path) -> Result<Self, Error> {
        // A killed process may have replaced `current` and not synced; that must outlast the deleting.
        sync_folder(folder)?;
        let current = folder.join(CURRENT);
        let contents = read_if_there(&current)?;
        if let Some(contents) = &contents {
            let version = folder.join(format!("v{}", version_in(contents).unwrap_or_default()));
            let checksum = xxh3_128(&read_if_there(&version)?.unwrap_or_default()).to_le_bytes();
            if contents.get(8..24) != Some(&checksum) {
                return Err(Error::Damaged(
                    "the catalog's list of tables fails its checksum".into(),
                ));
            }
        } else if !list(&folder.join(TABLES))?.is_empty() {
            return Err(Error::Damaged("the catalog's list of tables is missing".into()));
        }
        Ok(Self { current, settled: contents.unwrap_or_default().into() })
    }

    /// Points `current` at the version in use. Call it before the tree writes the next.
    ///
    /// After a failed sync it may name that next version already, whose file the tree would now
    /// overwrite in place, so that a crash would leave no version at all.
    pub fn settle(&self, in_use: u64) -> Result<(), Error> {
        let contents = fs::read(&self.current).map_err(FileError::at(&self.current))?;
        let mut settled = self.settled.lock();
        if version_in(&contents) == Some(in_use) {
            *settled = contents;
        } else if version_in(&settled) == Some(in_use) {
            replace_file(&self.current, &settled)?;
        }
        Ok(())
    }
}

/// Opens the files of the tree in `folder`, as they are at one moment even if it is in use.
pub fn open_files(folder: &Path) -> Result<Vec<(PathBuf, File)>, Error> {
    loop {
        let (before, mut files) = (read_if_there(&folder.join(CURRENT))?, Vec::new());
        for path in [list(folder)?, list(&folder.join(TABLES))?].concat() {
            match File::open(&path) {
                _ if path.is_dir() => {}
                // The tree removes a file that it no longer needs when the last reader is done.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => files.push((path.clone(), file.map_err(FileError::at(&path))?)),
            }
        }
        if read_if_there(&folder.join(CURRENT))? == before {
            return Ok(files);
        }
    }
}

fn version_in(current: &[u8]) -> Option<u64> {
    current.first_chunk().copied().map(u64::from_le_bytes)
}

fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => Ok(Some(read.map_err(FileError::at(path))?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_that_failed_to_take_over_is_no_longer_named() {
        let folder = tempfile::tempdir().unwrap();
        let (manifest, current) =
            (Manifest::check(folder.path()).unwrap(), folder.path().join("current"));
        for (written, in_use) in [(4_u64, 4_u64), (5, 5), (6, 5)] {
            fs::write(&current, written.to_le_bytes()).unwrap();
            manifest.settle(in_use).unwrap();
            assert_eq!(fs::read(&current).unwrap(), in_use.to_le_bytes());
        }
    }
}
