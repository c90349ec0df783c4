//! Where things are in a data folder.

use std::fs;
use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use saltline_log::{Error as FileError, FolderLock, list_segments, replace_file, segment_path};

use crate::model::Error;

/// The version of everything in the folder. Version 2 adds a codec, 3 a form of summary and the shards of
/// bulk data, 4 the manifest and the device table, and 5 sparse rows and two codecs. The segments of earlier ones are read as they are.
const VERSION: u32 = 5;
const FORMAT_PREFIX: &str = "saltline data format ";
pub const FORMAT_FILE: &str = "FORMAT";
/// A folder that exists only while a backup is being unpacked.
pub const RESTORING: &str = "restoring";
pub const BULK_SHARDS: usize = 8;

/// What a segment holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Points,
    Devices,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SegmentName {
    /// Those of its run.
    pub logs: RangeInclusive<u64>,
    /// No two segments share one, except that those of formats 1 to 3 all have 0.
    pub number: u64,
}

#[derive(Clone)]
pub struct Folder(PathBuf);

impl Folder {
    /// Locks the folder and checks its version. Unless it is new, this needs no free space.
    pub fn open(root: PathBuf) -> Result<(Self, FolderLock), Error> {
        let lock = FolderLock::acquire(&root).map_err(|error| match error {
            FileError::Locked(_) => Error::Refused(format!("the data folder {error}")),
            other => Error::Refused(format!("cannot open the data folder {other}")),
        })?;
        let folder = Self(root);
        let format = folder.0.join(FORMAT_FILE);
        if !format.exists() && !folder.0.join(RESTORING).exists() {
            replace_file(&format, format_line().as_bytes())?;
        }
        folder.version()?;
        Ok((folder, lock))
    }

    /// Call it before anything is written that an earlier release would take for damage.
    pub fn upgrade(&self) -> Result<(), Error> {
        let path = self.0.join(FORMAT_FILE);
        if self.version()? < VERSION {
            // In place, since that changes one byte and needs no free space.
            let file = fs::File::options().write(true).open(&path);
            let line = format_line();
            file.and_then(|file| file.write_all_at(line.as_bytes(), 0).and(file.sync_data()))
                .map_err(FileError::at(&path))?;
        }
        Ok(())
    }

    /// A folder to read, without locking or changing it.
    pub fn existing(root: &Path) -> Result<Self, Error> {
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
        let version = text.trim_end().strip_prefix(FORMAT_PREFIX).map(str::parse::<u32>);
        Err(Error::Refused(match version {
            Some(Ok(found @ 1..=VERSION)) => return Ok(found),
            Some(Ok(found)) => format!(
                "{root} has data format version {found}, but this release reads up to version {VERSION}"
            ),
            _ => format!("{} does not name a Saltline data format", path.display()),
        }))
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    pub fn logs(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn catalog(&self) -> PathBuf {
        self.0.join("catalog")
    }

    /// The trees of the catalog's bulk data.
    pub fn shards(&self) -> impl Iterator<Item = PathBuf> {
        (0..BULK_SHARDS).map(|shard| self.0.join(format!("bulk/shard-{shard}")))
    }

    pub fn remove_shards(&self) -> Result<(), Error> {
        let bulk = self.0.join("bulk");
        if bulk.exists() {
            fs::remove_dir_all(&bulk).map_err(FileError::at(&bulk))?;
        }
        Ok(saltline_log::sync_folder(&self.0)?)
    }

    /// Every tree of the catalog, whether it exists or not.
    pub fn trees(&self) -> impl Iterator<Item = PathBuf> {
        std::iter::once(self.catalog()).chain(self.shards())
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join("manifest")
    }

    /// What formats 1 to 3 had in place of the device table.
    pub fn old_devices(&self) -> PathBuf {
        self.0.join("devices")
    }

    pub fn segments(&self, contents: Contents) -> PathBuf {
        self.0.join(match contents {
            Contents::Points => "segments",
            Contents::Devices => "device-table",
        })
    }

    pub fn segment(&self, contents: Contents, name: &SegmentName) -> PathBuf {
        let logs = format!("{:016}-{:016}", name.logs.start(), name.logs.end());
        self.segments(contents).join(match name.number {
            0 => format!("{logs}.seg"),
            number => format!("{logs}-{number:010}.seg"),
        })
    }

    /// Those that are there, whether or not the manifest lists them.
    pub fn segment_names(&self, contents: Contents) -> Result<Vec<SegmentName>, Error> {
        let parse = |path: &PathBuf| {
            let mut parts = path.file_name()?.to_str()?.strip_suffix(".seg")?.split('-');
            let mut part = || parts.next().map_or(Some(0), |digits| digits.parse().ok());
            Some(SegmentName { logs: part()?..=part()?, number: part()? })
        };
        Ok(list(&self.segments(contents))?.iter().filter_map(parse).collect())
    }

    /// Each log with its number, oldest first. A restored backup has no folder for them.
    pub fn log_files(&self) -> Result<Vec<(u64, PathBuf)>, Error> {
        let folder = self.logs();
        let numbers = if folder.exists() { list_segments(&folder)? } else { Vec::new() };
        Ok(numbers.into_iter().map(|number| (number, segment_path(&folder, number))).collect())
    }

    /// Deletes the logs up to `last`, which a segment now covers.
    pub fn remove_logs_through(&self, last: u64) -> Result<(), Error> {
        let mut covered = self.log_files()?.into_iter().filter(|(number, _)| *number <= last);
        covered.try_for_each(|(_, path)| remove_file(&path))
    }
}

fn format_line() -> String {
    format!("{FORMAT_PREFIX}{VERSION}\n")
}

/// Sorted. A folder that is not there is empty.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let listed =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = match listed {
        Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
        listed => listed.map_err(FileError::at(folder))?,
    };
    paths.sort();
    Ok(paths)
}

fn remove_file(path: &Path) -> Result<(), Error> {
    Ok(fs::remove_file(path).map_err(FileError::at(path))?)
}
