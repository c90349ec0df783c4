//! The folder around the segments: names, locking and durable changes.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::Error;

/// Keeps every other process out of a folder until it is dropped or the process ends.
#[derive(Debug)]
pub struct FolderLock(File);

impl FolderLock {
    /// Creates the folder if need be, and locks it without waiting.
    pub fn acquire(folder: &Path) -> Result<Self, Error> {
        create_folder(folder)?;
        let path = folder.join("lock");
        let file =
            File::options().create(true).append(true).open(&path).map_err(Error::at(&path))?;
        match file.try_lock() {
            Ok(()) => {
                // The last holder may have been killed before it synced the folder's name or entries.
                sync_name(folder).and_then(|()| sync_folder(folder)).map(|()| Self(file))
            }
            Err(TryLockError::WouldBlock) => Err(Error::Locked(folder.to_owned())),
            Err(TryLockError::Error(cause)) => Err(Error::Io { path, cause }),
        }
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Closing is not enough: a child process between fork and exec shares the lock.
        let _ = self.0.unlock();
    }
}

/// The file of segment `number`.
pub fn segment_path(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("{number:016}.log"))
}

/// The numbers of the segments in `folder`, ascending.
pub fn list_segments(folder: &Path) -> Result<Vec<u64>, Error> {
    let mut numbers = Vec::new();
    for entry in fs::read_dir(folder).map_err(Error::at(folder))? {
        let name = entry.map_err(Error::at(folder))?.file_name();
        numbers
            .extend(name.to_str().and_then(|name| name.strip_suffix(".log")?.parse::<u64>().ok()));
    }
    numbers.sort_unstable();
    Ok(numbers)
}

/// Creates a folder and its parents so that they survive a power cut. Only their owner can look in.
pub fn create_folder(folder: &Path) -> Result<(), Error> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folder(parent(folder))?;
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder).map_err(Error::at(folder))?;
    sync_folder(parent(folder))
}

/// Makes the creation, renaming and removal of files in `folder` survive a power cut.
pub fn sync_folder(folder: &Path) -> Result<(), Error> {
    // Windows cannot open a folder as a file, and journals its entries by itself.
    if cfg!(windows) {
        return Ok(());
    }
    File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::at(folder))
}

/// A parent that is unreadable, or on a read-only system, is no fault: someone else made the folder there.
fn sync_name(folder: &Path) -> Result<(), Error> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
    match sync_folder(parent(folder)) {
        Err(Error::Io { cause, .. })
            if matches!(cause.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput) =>
        {
            Ok(())
        }
        synced => synced,
    }
}

/// Gives `path` new contents, durably. A crash leaves the old contents or the new, never a mix.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("tmp");
    let write = || -> io::Result<()> {
        let mut file = File::create(&draft)?;
        file.write_all(contents)?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().map_err(Error::at(path))?;
    sync_folder(parent(path))
}

/// Keeps a damaged file under `root/damaged`, and returns its path there.
///
/// The original stays too, since its intact records are still needed. Calling this again for the
/// same contents adds nothing.
pub fn set_aside(root: &Path, file: &Path) -> Result<PathBuf, Error> {
    let folder = root.join("damaged");
    create_folder(&folder)?;
    let contents = fs::read(file).map_err(Error::at(file))?;
    let name = file.file_name().unwrap_or_default().display();
    let kept = folder.join(format!("{name}.{:08x}", crc32fast::hash(&contents)));
    if !kept.exists() {
        replace_file(&kept, &contents)?;
    }
    Ok(kept)
}

pub(crate) fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
