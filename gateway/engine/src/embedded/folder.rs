//! Where things are in a data folder.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use saltline_log::{
    Error as FileError, FolderLock, SegmentWriter, Syncer, create_folder, replace_file, sync_folder,
};

use crate::Error;

/// The version of everything in the folder. Version 2 only adds a codec, so the files of 1 are read as they are.
const VERSION: u32 = 2;
const FORMAT_PREFIX: &str = "saltline data format ";
pub(super) const FORMAT_FILE: &str = "FORMAT";
/// A folder that exists only while a backup is being unpacked.
pub(super) const RESTORING: &str = "restoring";
const DRAFT_EXTENSION: &str = "tmp";

pub(super) struct Folder(PathBuf);

impl Folder {
    /// Locks the folder, checks its version, and lays it out if it is new.
    pub(super) fn open(root: PathBuf) -> Result<(Self, FolderLock), Error> {
        let lock = FolderLock::acquire(&root).map_err(|error| match error {
            FileError::Locked(_) => Error::Refused(format!("the data folder {error}")),
            other => Error::Refused(format!("cannot open the data folder {other}")),
        })?;
        let folder = Self(root);
        let format = folder.0.join(FORMAT_FILE);
        let is_new = !format.exists() && !folder.0.join(RESTORING).exists();
        // Before anything is written that an earlier release would take for damage.
        if is_new || folder.version()? < VERSION {
            replace_file(&format, format!("{FORMAT_PREFIX}{VERSION}\n").as_bytes())?;
        }
        create_folder(&folder.logs())?;
        create_folder(&folder.segments())?;
        // A killed process may have renamed a segment and not synced; what it replaces must outlive that.
        sync_folder(&folder.segments())?;
        Ok((folder, lock))
    }

    /// A folder to read, without locking or changing it.
    pub(super) fn existing(root: &Path) -> Result<Self, Error> {
        let folder = Self(root.to_owned());
        folder.version().map(|_| folder)
    }

    /// Fails unless this release can read the folder.
    fn version(&self) -> Result<u32, Error> {
        let (root, path) = (self.0.display(), self.0.join(FORMAT_FILE));
        if self.0.join(RESTORING).exists() {
            return Err(Error::Refused(format!(
                "a restore into {root} did not finish; empty it and restore again"
            )));
        }
        let text = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::Refused(format!("{root} is not a Saltline data folder")));
            }
            read => String::from_utf8_lossy(&read.map_err(FileError::at(&path))?).into_owned(),
        };
        match text
            .trim_end()
            .strip_prefix(FORMAT_PREFIX)
            .and_then(|version| version.parse::<u32>().ok())
        {
            Some(found @ 1..=VERSION) => Ok(found),
            Some(found) => Err(Error::Refused(format!(
                "{} has data format version {found}, but this release reads up to version {VERSION}",
                self.0.display()
            ))),
            None => Err(Error::Refused(format!(
                "{} does not name a Saltline data format",
                path.display()
            ))),
        }
    }

    pub(super) fn root(&self) -> &Path {
        &self.0
    }

    pub(super) fn logs(&self) -> PathBuf {
        self.0.join("log")
    }

    pub(super) fn catalog(&self) -> PathBuf {
        self.0.join("catalog")
    }

    pub(super) fn devices(&self) -> PathBuf {
        self.0.join("devices")
    }

    pub(super) fn damaged(&self) -> PathBuf {
        self.0.join("damaged")
    }

    pub(super) fn damage_report(&self) -> PathBuf {
        self.damaged().join("REPORT.txt")
    }

    pub(super) fn read_damage_report(&self) -> Vec<String> {
        String::from_utf8_lossy(&fs::read(self.damage_report()).unwrap_or_default())
            .lines()
            .map(String::from)
            .collect()
    }

    /// Every file of the catalog, by its path within the data folder.
    pub(super) fn open_catalog_files(&self) -> Result<Vec<(PathBuf, File)>, Error> {
        let (mut files, mut unvisited) = (Vec::new(), vec![self.catalog()]);
        while let Some(path) = unvisited.pop() {
            if path.is_dir() {
                unvisited.extend(list(&path)?);
                continue;
            }
            match File::open(&path) {
                // The tree removes a file that it no longer needs when the last reader is done.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => files.push((
                    path.strip_prefix(&self.0).unwrap_or(&path).into(),
                    file.map_err(FileError::at(&path))?,
                )),
            }
        }
        Ok(files)
    }

    fn segments(&self) -> PathBuf {
        self.0.join("segments")
    }

    pub(super) fn segment(&self, logs: &RangeInclusive<u64>) -> PathBuf {
        self.segments().join(format!("{:016}-{:016}.seg", logs.start(), logs.end()))
    }

    pub(super) fn segment_files(&self) -> Result<Vec<PathBuf>, Error> {
        list(&self.segments())
    }

    /// The logs that each segment covers, oldest first, and the files that an interrupted checkpoint or merge left.
    pub(super) fn live_segments(&self) -> Result<(Vec<RangeInclusive<u64>>, Vec<PathBuf>), Error> {
        let logs_of = |path: &PathBuf| {
            let (first, last) =
                path.file_name()?.to_str()?.strip_suffix(".seg")?.split_once('-')?;
            Some(first.parse::<u64>().ok()?..=last.parse().ok()?)
        };
        let mut leftovers = self.segment_files()?;
        let mut found: Vec<_> = leftovers.iter().filter_map(logs_of).collect();
        found.sort_by_key(|logs| (*logs.start(), std::cmp::Reverse(*logs.end())));
        leftovers
            .retain(|path| path.extension().is_some_and(|extension| extension == DRAFT_EXTENSION));
        let mut live: Vec<RangeInclusive<u64>> = Vec::new();
        for logs in found {
            if live.last().is_some_and(|merged| merged.end() >= logs.end()) {
                leftovers.push(self.segment(&logs));
            } else {
                live.push(logs);
            }
        }
        Ok((live, leftovers))
    }

    /// Deletes the logs up to `last`, which a segment now covers.
    pub(super) fn remove_logs_through(&self, last: u64) -> Result<(), Error> {
        let folder = self.logs();
        let mut covered =
            saltline_log::list_segments(&folder)?.into_iter().filter(|&number| number <= last);
        covered.try_for_each(|number| remove(&saltline_log::segment_path(&folder, number)))
    }
}

/// Sorted. A folder that is not there is empty.
fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(FileError::at(folder))?,
    };
    paths.sort();
    Ok(paths)
}

pub(super) fn remove(path: &Path) -> Result<(), Error> {
    Ok(fs::remove_file(path).map_err(FileError::at(path))?)
}

/// A file of records that appears under its name whole and synced, or not at all.
pub(super) struct Draft {
    records: SegmentWriter,
    draft: PathBuf,
    path: PathBuf,
    synced_size: u64,
}

impl Draft {
    /// Syncing as it grows keeps one huge sync from stalling the log's.
    const UNSYNCED_BYTES_MAX: u64 = 8 << 20;

    pub(super) fn create(path: PathBuf) -> Result<Self, Error> {
        let draft = path.with_added_extension(DRAFT_EXTENSION);
        let _ = fs::remove_file(&draft);
        let records = SegmentWriter::create_file(draft.clone(), Syncer::default())?;
        Ok(Self { records, draft, path, synced_size: 0 })
    }

    /// Returns the record's offset.
    pub(super) fn append(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> Result<u64, Error> {
        let offset = self.records.append(fill)?;
        self.records.write()?;
        if offset - self.synced_size > Self::UNSYNCED_BYTES_MAX {
            self.records.sync()?;
            self.synced_size = offset;
        }
        Ok(offset)
    }

    pub(super) fn size(&self) -> u64 {
        self.records.size()
    }

    pub(super) fn publish(mut self) -> Result<(), Error> {
        self.records.sync()?;
        fs::rename(&self.draft, &self.path).map_err(FileError::at(&self.path))?;
        Ok(self.path.parent().map_or(Ok(()), sync_folder)?)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        // Frees the space of one that was given up. A published one is no longer here.
        let _ = fs::remove_file(&self.draft);
    }
}
