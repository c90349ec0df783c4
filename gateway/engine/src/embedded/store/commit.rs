//! Changing the version: in memory for the readers, and in the manifest for good.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use saltline_log::{Error as FileError, sync_folder};

use super::state::Store;
use crate::embedded::manifest::{self, Version};
use crate::embedded::segment::Run;
use crate::model::Error;

impl Store {
    /// Makes a change durable and visible. After an error it is either undone, or visible and
    /// [unsaved](Self::is_saved).
    pub fn commit(&self, change: impl FnOnce(&mut Version)) -> Result<(), Error> {
        self.commit_with(&mut self.superseded.lock(), change)
    }

    /// Makes a change visible that adds no file, and leaves saving it to the next commit.
    pub fn amend(&self, change: impl FnOnce(&mut Version)) {
        let mut superseded = self.superseded.lock();
        superseded.push(self.install(self.changed(change)));
    }

    /// Whether a crash would come back to the version that is visible.
    pub fn is_saved(&self) -> bool {
        self.superseded.lock().is_empty()
    }

    /// Commits whatever has been amended, or has failed to be committed.
    pub fn save(&self) -> Result<(), Error> {
        if self.is_saved() { Ok(()) } else { self.commit(|_| ()) }
    }

    /// The version, with a manifest that says the same. That is written anew, so no damage has reached it.
    pub fn open_manifest(&self) -> Result<(Arc<Version>, File), Error> {
        let (mut superseded, path) = (self.superseded.lock(), self.folder.manifest());
        self.commit_with(&mut superseded, |_| ())?;
        Ok((self.version(), File::open(&path).map_err(FileError::at(&path))?))
    }

    fn commit_with(
        &self,
        superseded: &mut Vec<Arc<Version>>,
        change: impl FnOnce(&mut Version),
    ) -> Result<(), Error> {
        self.upgrade()?;
        let version = self.changed(change);
        manifest::write(&self.files, &version)?;
        version.all_segments().for_each(|segment| segment.set_listed(true));
        superseded.push(self.install(version.clone()));
        // Until the folder is synced, a power cut may bring an older manifest back.
        sync_folder(self.folder.root())?;

        let listed: HashSet<_> = version.all_segments().map(|segment| segment.path()).collect();
        for old in superseded.drain(..) {
            let gone = old.all_segments().filter(|segment| !listed.contains(segment.path()));
            gone.for_each(|segment| segment.set_listed(false));
        }
        if let Err(error) = self.folder.remove_logs_through(version.last_log) {
            tracing::warn!("an old log stays until the next commit: {error}");
        }
        if !version.lacks_devices && self.folder.old_devices().exists() {
            let _ = std::fs::remove_file(self.folder.old_devices());
        }
        Ok(())
    }

    fn changed(&self, change: impl FnOnce(&mut Version)) -> Arc<Version> {
        let mut version = Version::clone(&self.version());
        change(&mut version);
        version.runs.retain(|run| run.is_partial || !run.segments().is_empty());
        version.into()
    }

    /// Returns the version that it replaces.
    fn install(&self, version: Arc<Version>) -> Arc<Version> {
        self.health.merge_backlog.store(version.merge_backlog(), Ordering::Relaxed);
        self.health
            .stored_bytes
            .store(version.runs.iter().map(Run::bytes).sum(), Ordering::Relaxed);
        let mut state = self.state.write();
        let written = state.frozen.take_if(|frozen| *frozen.logs.end() <= version.last_log);
        let old = std::mem::replace(&mut state.version, version);
        // Freeing a memtable takes long.
        drop(state);
        drop(written);
        old
    }
}
