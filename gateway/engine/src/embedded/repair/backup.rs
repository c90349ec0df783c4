//! A backup is a tar archive of a data folder as one checkpoint left it.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use saltline_log::{Error as FileError, sync_folder};

use super::losses::examine;
use super::verify::{Verified, verify};
use crate::api::Backup;
use crate::embedded::catalog;
use crate::embedded::folder::{FORMAT_FILE, RESTORING, list};
use crate::embedded::segment::Segment;
use crate::embedded::store::Store;
use crate::model::Error;

/// Files that stay as they are whatever the engine does next.
pub struct Snapshot {
    store: Arc<Store>,
    segments: Vec<Arc<Segment>>,
    /// The others, which are open.
    files: Vec<(PathBuf, File)>,
}

impl Snapshot {
    /// Runs right after a checkpoint, on the thread that alone changes the catalog's files.
    pub fn capture(store: &Arc<Store>) -> Result<Self, Error> {
        if let Err(error) = store.catalog.drop_removed(store.spare_bytes().unwrap_or(0)) {
            tracing::warn!("the backup may hold bytes of deleted rejects: {error}");
        }
        store.catalog.check_lists().and_then(|()| store.catalog.check_tables())?;
        let mut files = Vec::new();
        for tree in store.folder.trees() {
            files.extend(catalog::open_files(&tree)?);
        }
        let (version, manifest) = store.open_manifest()?;
        files.push((store.folder.manifest(), manifest));
        // The format goes last, so that an archive that was cut short never restores.
        let path = store.folder.root().join(FORMAT_FILE);
        files.push((path.clone(), File::open(&path).map_err(FileError::at(&path))?));
        let segments = version.all_segments().cloned().collect();
        Ok(Self { store: store.clone(), segments, files })
    }
}

impl Backup for Snapshot {
    fn write_to(self: Box<Self>, out: &mut dyn Write) -> io::Result<()> {
        let Self { store, segments, files } = *self;
        let mut archive = tar::Builder::new(out);
        archive.sparse(false);
        let name = |path: &Path| path.strip_prefix(store.folder.root()).unwrap_or(path).to_owned();
        for segment in segments {
            match segment.check() {
                Ok(()) => {}
                // Its losses are in the manifest, and the merger has not written it again yet.
                Err(Error::Damaged(_)) if segment.is_salvaged() && !segment.path().exists() => {
                    continue;
                }
                Err(Error::Damaged(_)) if segment.is_salvaged() => {}
                Err(error) => {
                    tracing::error!(
                        "a backup is given up, and the next will have what is left: {error}"
                    );
                    return Err(io::Error::other(examine(&store).err().unwrap_or(error)));
                }
            }
            archive.append_file(name(segment.path()), &mut File::open(segment.path())?)?;
        }
        for (path, mut file) in files {
            archive.append_file(name(&path), &mut file)?;
        }
        archive.into_inner()?.flush()
    }
}

/// Unpacks a backup into `root`, which must be new or empty, and verifies it.
pub fn restore(archive: impl Read, root: &Path) -> Result<Verified, Error> {
    saltline_log::create_folder(root)?;
    if list(root)?.iter().any(|path| !path.ends_with("lost+found")) {
        let root = root.display();
        return Err(Error::Refused(format!("{root} is not empty; restore into a new folder")));
    }
    // Inside the folder, which may be a file system of its own. A gateway refuses a folder that has this.
    let staging = tempfile::Builder::new().prefix(RESTORING).rand_bytes(0).tempdir_in(root);
    let staging = staging.map_err(FileError::at(root))?;
    let unreadable =
        |error: io::Error| Error::Refused(format!("the backup cannot be unpacked: {error}"));
    for entry in tar::Archive::new(archive).entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        if entry.header().entry_type().is_file()
            && entry.unpack_in(staging.path()).map_err(unreadable)?
        {
            let path = staging.path().join(entry.path().map_err(unreadable)?);
            File::open(&path).and_then(|file| file.sync_all()).map_err(FileError::at(&path))?;
            let folders = path.ancestors().skip(1);
            folders.take_while(|folder| folder.starts_with(&staging)).try_for_each(sync_folder)?;
        }
    }
    if !staging.path().join(FORMAT_FILE).exists() {
        return Err(Error::Refused("this is not a Saltline backup, or it is cut short".into()));
    }
    for path in list(staging.path())? {
        let name = path.file_name().unwrap_or_default();
        fs::rename(&path, root.join(name)).map_err(FileError::at(root))?;
    }
    sync_folder(root)?;
    staging.close().map_err(FileError::at(root))?;
    sync_folder(root)?;
    verify(root)
}
