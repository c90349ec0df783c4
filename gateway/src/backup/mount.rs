//! A disk that is not mounted leaves its mount point, where a backup would look current and protect nothing.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::ensure;

/// In the data folder: the path of a backup that was seen on another file system.
const FILE: &str = "backup-mount";

/// Fails if `backup` was on another file system than `data`, and no longer is. This blocks.
pub fn check(backup: &Path, data: &Path) -> anyhow::Result<()> {
    let (backup, file) = (std::path::absolute(backup)?, data.join(FILE));
    let path = backup.as_os_str().as_bytes();
    let was_apart = fs::read(&file).is_ok_and(|known| known == path);
    let nearest = backup.ancestors().find_map(|folder| fs::metadata(folder).ok());
    if nearest.map(|folder| folder.dev()) == Some(fs::metadata(data)?.dev()) {
        ensure!(
            !was_apart,
            "it was on another disk, and is now on the data's own; mount that disk, or delete {} if this is meant",
            file.display()
        );
    } else if !was_apart {
        fs::write(&file, path)?;
        fs::File::open(&file)?.sync_all()?;
    }
    Ok(())
}
