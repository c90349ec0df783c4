//! A backup is a data folder as one checkpoint left it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use saltline_log::{Error as FileError, sync_folder};

use super::losses::examine;
use super::verify::{Verified, verify};
use crate::api::{Backup, BackupFile};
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
    last_log: u64,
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
        Ok(Self { store: store.clone(), segments, files, last_log: version.last_log })
    }
}

impl Backup for Snapshot {
    fn files(&self) -> Vec<BackupFile> {
        let segments = self.segments.iter().map(|segment| (segment.path(), true));
        let file = |(path, is_immutable): (&Path, bool)| {
            let name = path.strip_prefix(self.store.folder.root()).unwrap_or(path).into();
            BackupFile { name, is_immutable }
        };
        segments.chain(self.files.iter().map(|(path, _)| (&**path, false))).map(file).collect()
    }

    fn open(&self, place: usize) -> io::Result<Option<File>> {
        let Some(segment) = self.segments.get(place) else {
            return self
                .files
                .get(place - self.segments.len())
                .map(|(_, file)| file.try_clone())
                .transpose();
        };
        match segment.check() {
            Ok(()) => {}
            // Its losses are in the manifest, and the merger has not written it again yet.
            Err(Error::Damaged(_)) if segment.is_salvaged() && !segment.path().exists() => {
                return Ok(None);
            }
            Err(Error::Damaged(_)) if segment.is_salvaged() => {}
            Err(error) => {
                tracing::error!(
                    "a backup is given up, and the next will have what is left: {error}"
                );
                return Err(io::Error::other(examine(&self.store).err().unwrap_or(error)));
            }
        }
        File::open(segment.path()).map(Some)
    }

    fn last_log(&self) -> u64 {
        self.last_log
    }
}

/// A data folder that is being restored. Unless it is finished, no gateway opens it.
pub struct Restoring {
    root: PathBuf,
    staging: tempfile::TempDir,
}

impl Restoring {
    /// `root` must be new or empty.
    pub fn begin(root: &Path) -> Result<Self, Error> {
        saltline_log::create_folder(root)?;
        if list(root)?.iter().any(|path| !path.ends_with("lost+found")) {
            let root = root.display();
            return Err(Error::Refused(format!("{root} is not empty; restore into a new folder")));
        }
        // Inside the folder, which may be a file system of its own. A gateway refuses a folder that has this.
        let staging = tempfile::Builder::new().prefix(RESTORING).rand_bytes(0).tempdir_in(root);
        Ok(Self { root: root.into(), staging: staging.map_err(FileError::at(root))? })
    }

    /// Where the files are meanwhile.
    pub fn folder(&self) -> &Path {
        self.staging.path()
    }

    /// Makes one of the backup's files, which [`finish`](Self::finish) syncs.
    pub fn create(&self, name: &Path) -> Result<File, Error> {
        if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(Error::Refused(format!(
                "the backup names a file outside its folder: {name:?}"
            )));
        }
        let path = self.folder().join(name);
        let made =
            fs::create_dir_all(path.parent().unwrap_or(&path)).and_then(|()| File::create(&path));
        Ok(made.map_err(FileError::at(&path))?)
    }

    /// Puts the files in their place, and verifies them.
    pub fn finish(self) -> Result<Verified, Error> {
        let Self { root, staging } = self;
        if !staging.path().join(FORMAT_FILE).exists() {
            return Err(Error::Refused("this is not a Saltline backup, or it is cut short".into()));
        }
        sync_all_within(staging.path())?;
        for path in list(staging.path())? {
            let name = path.file_name().unwrap_or_default();
            fs::rename(&path, root.join(name)).map_err(FileError::at(&root))?;
        }
        sync_folder(&root)?;
        staging.close().map_err(FileError::at(&root))?;
        sync_folder(&root)?;
        verify(&root)
    }
}

fn sync_all_within(folder: &Path) -> Result<(), Error> {
    for path in list(folder)? {
        match path.is_dir() {
            true => sync_all_within(&path)?,
            false => {
                File::open(&path).and_then(|file| file.sync_all()).map_err(FileError::at(&path))?
            }
        }
    }
    Ok(sync_folder(folder)?)
}

/// Unpacks an archive into `root`, which must be new or empty, and verifies it.
pub fn restore(archive: impl Read, root: &Path) -> Result<Verified, Error> {
    let restoring = Restoring::begin(root)?;
    let unreadable =
        |error: io::Error| Error::Refused(format!("the backup cannot be unpacked: {error}"));
    for entry in tar::Archive::new(archive).entries().map_err(unreadable)? {
        let mut entry = entry.map_err(unreadable)?;
        if entry.header().entry_type().is_file() {
            entry.unpack_in(restoring.folder()).map_err(unreadable)?;
        }
    }
    restoring.finish()
}
