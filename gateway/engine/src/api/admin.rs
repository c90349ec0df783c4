use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;

use crate::model::{Deletion, Error, Feed, Loss};

/// Deleting, backing up, watching and stopping a store.
#[async_trait]
pub trait Admin: Send + Sync {
    /// Durably deletes points, those of writes submitted before included. Later writes to those times are
    /// visible. A device with no points left is gone from the list. If it fails, any part may have been done.
    async fn delete_each(&self, deletions: Vec<Deletion>) -> Result<(), Error>;

    /// Like [`delete_each`](Self::delete_each), for one device.
    async fn delete(&self, device: &str, times: Range<i64>) -> Result<(), Error> {
        self.delete_each(vec![Deletion { device: device.into(), times }]).await
    }

    /// Like [`delete`](Self::delete), for the points of every device that are older than `before`.
    async fn expire(&self, before: i64) -> Result<(), Error>;

    /// A consistent copy that holds everything acknowledged before this call, or how else to make one.
    async fn backup(&self) -> Result<Box<dyn Backup>, Error>;

    /// What leads from a [`backup`](Self::backup) to any later moment. `None` if the store has its own ways.
    fn feed(&self) -> Option<Arc<Feed>> {
        None
    }

    /// Whether a write would be stored now.
    async fn ready(&self) -> Result<(), Error>;

    /// Finishes the queued writes and stops. Later writes fail.
    async fn close(&self) -> Result<(), Error>;

    /// Whether other processes may be writing to the same store.
    fn is_shared(&self) -> bool {
        false
    }

    /// What has been found damaged or missing, a line each, until an operator clears the report.
    fn damage(&self) -> Vec<String> {
        Vec::new()
    }

    /// The losses that are not accepted yet, oldest first.
    fn losses(&self) -> Vec<Arc<Loss>> {
        Vec::new()
    }

    /// From now on, reads answer with what is left of a loss's times. False if there is no such loss.
    async fn accept_loss(&self, _id: u64) -> Result<bool, Error> {
        Ok(false)
    }

    /// `None` if the store does its own upkeep.
    fn upkeep(&self) -> Option<Upkeep> {
        None
    }
}

/// How the work in the background stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Upkeep {
    /// Files of points.
    pub segments: usize,
    /// Runs of segments that are due to be merged.
    pub merge_backlog: usize,
    /// Devices whose deleted points may still be on the disk.
    pub purge_backlog: usize,
    /// Segments whose deleted or expired points could not be freed at the last attempt.
    pub failing_purges: usize,
    /// What has been checked against its checksums since the start.
    pub scrubbed_bytes: u64,
}

/// A store as it was at one moment, whatever has been written since.
pub trait Backup: Send + Sync {
    /// The files of its data folder.
    fn files(&self) -> Vec<BackupFile>;

    /// Opens one of them by its place, and fails rather than let damage be copied. `None` if a loss stands for it.
    /// This blocks.
    fn open(&self, place: usize) -> io::Result<Option<File>>;

    /// It has the changes of the logs up to this one, and in its catalog perhaps some later ones.
    fn last_log(&self) -> u64;

    /// Writes it as one archive. This blocks.
    fn write_to(self: Box<Self>, out: &mut dyn io::Write) -> io::Result<()> {
        let mut archive = tar::Builder::new(out);
        archive.sparse(false);
        for (place, BackupFile { name, .. }) in self.files().into_iter().enumerate() {
            self.open(place)?.map_or(Ok(()), |mut file| archive.append_file(name, &mut file))?;
        }
        archive.into_inner()?.flush()
    }
}

pub struct BackupFile {
    /// Within the data folder.
    pub name: PathBuf,
    /// Whether it keeps its bytes for as long as it exists.
    pub is_immutable: bool,
}
