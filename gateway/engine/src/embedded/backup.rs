//! A backup is a tar archive of a data folder as one checkpoint left it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use saltline_log::{Error as FileError, sync_folder};

use super::folder::{self, FORMAT_FILE};
use super::store::Store;
use super::verify::{Verified, verify};
use crate::Error;

/// Open files, which stay as they are whatever the engine does next.
pub struct Backup(Vec<(PathBuf, File)>);

impl Backup {
    /// Runs right after a checkpoint, on the thread that alone changes the catalog's and the devices' files.
    pub(super) fn capture(store: &Store) -> Result<Self, Error> {
        let (root, mut files) = (store.folder.root(), store.folder.open_catalog_files()?);
        let name = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        for segment in store.state.read().segments.clone() {
            files.push((name(&segment.path), segment.duplicate_file()?));
        }
        // The format goes last, so that an archive that was cut short never restores.
        for path in [store.folder.devices(), root.join(FORMAT_FILE)] {
            files.push((name(&path), File::open(&path).map_err(FileError::at(&path))?));
        }
        Ok(Self(files))
    }

    pub fn write_to(self, out: impl Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        for (name, file) in self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_metadata(&file.metadata()?);
            archive.append_data(&mut header, name, FromStart { file, offset: 0 })?;
        }
        archive.into_inner()?.flush()
    }
}

/// Duplicates of one file share their position, so two backups at once must not use it.
struct FromStart {
    file: File,
    offset: u64,
}

impl Read for FromStart {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read_at(buffer, self.offset)?;
        self.offset += count as u64;
        Ok(count)
    }
}

/// Unpacks a backup into `root`, which must be new or empty, and verifies it.
pub fn restore(archive: impl Read, root: &Path) -> Result<Verified, Error> {
    saltline_log::create_folder(root)?;
    if fs::read_dir(root)
        .map_err(FileError::at(root))?
        .flatten()
        .any(|entry| entry.file_name() != "lost+found")
    {
        return Err(Error::Refused(format!(
            "{} is not empty; restore into a new folder",
            root.display()
        )));
    }
    // Inside the folder, which may be a file system of its own. A gateway refuses a folder that has this.
    let staging = tempfile::Builder::new()
        .prefix(folder::RESTORING)
        .rand_bytes(0)
        .tempdir_in(root)
        .map_err(FileError::at(root))?;
    let unreadable =
        |error: io::Error| Error::Refused(format!("the backup cannot be unpacked: {error}"));
    for entry in tar::Archive::new(archive).entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        if entry.header().entry_type().is_file()
            && entry.unpack_in(staging.path()).map_err(unreadable)?
        {
            let path = staging.path().join(entry.path().map_err(unreadable)?);
            File::open(&path).and_then(|file| file.sync_all()).map_err(FileError::at(&path))?;
            path.ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(staging.path()))
                .try_for_each(sync_folder)?;
        }
    }
    if !staging.path().join(FORMAT_FILE).exists() {
        return Err(Error::Refused("this is not a Saltline backup, or it is cut short".into()));
    }
    for entry in fs::read_dir(staging.path()).map_err(FileError::at(staging.path()))? {
        entry
            .and_then(|entry| fs::rename(entry.path(), root.join(entry.file_name())))
            .map_err(FileError::at(root))?;
    }
    sync_folder(root)?;
    staging.close().map_err(FileError::at(root))?;
    sync_folder(root)?;
    verify(root)
}
