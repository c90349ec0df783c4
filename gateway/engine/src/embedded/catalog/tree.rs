//! One tree of the catalog, which outlasts damage to its folder by being rebuilt in a new one.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::RwLock;
use saltline_log::{Error as FileError, sync_folder};
use xxhash_rust::xxh3::Xxh3;

use super::lsm::Lsm;
use super::manifest::Manifest;
use crate::embedded::folder::DamageLog;
use crate::model::Error;

/// The extensions of a rebuild's new folder, and of the old one on its way out.
const REBUILT: &str = "salvaged";
const REPLACED: &str = "replaced";

pub struct Tree {
    /// Replaced only by a rebuild.
    pub lsm: RwLock<Lsm>,
    /// Whether its files may still hold the bytes of entries that went with a delete of points.
    pub holds_deleted: AtomicBool,
    /// Whether a delete may have replaced an entry since the last rewrite, which leaves no removal to count.
    pub holds_replaced: AtomicBool,
    folder: PathBuf,
    /// What it holds, for a report.
    contents: String,
    damaged: AtomicBool,
}

impl Tree {
    /// A folder that is too damaged to open is set aside, and the tree starts empty.
    pub fn open(folder: PathBuf, contents: &str, damage: &DamageLog) -> Result<Self, Error> {
        finish_rebuild(&folder)?;
        let lsm = match Lsm::open(&folder) {
            Err(Error::Damaged(_)) => {
                damage.keep_catalog(&folder, &format!("all older {contents}"))?;
                Lsm::open(&folder)?
            }
            opened => opened?,
        };
        let (lsm, contents, holds_deleted) = (lsm.into(), contents.into(), true.into());
        let (holds_replaced, damaged) = Default::default();
        Ok(Self { lsm, holds_deleted, holds_replaced, folder, contents, damaged })
    }

    pub fn flush(&self) -> Result<(), Error> {
        self.lsm.read().flush()
    }

    pub fn has_removals(&self) -> bool {
        self.lsm.read().has_removals()
    }

    pub fn compact(&self, room: u64) -> Result<(), Error> {
        self.lsm.read().compact(room).inspect_err(|error| self.note(error))
    }

    /// Rewrites its tables without the entries that are replaced or removed.
    pub fn rewrite(&self) -> Result<(), Error> {
        let held_replaced = self.holds_replaced.swap(false, Ordering::Relaxed);
        let compact = |()| self.lsm.read().compact_all().inspect_err(|error| self.note(error));
        self.flush().and_then(compact).inspect_err(|_| {
            self.holds_replaced.fetch_or(held_replaced, Ordering::Relaxed);
        })
    }

    /// Compares its tables with their checksums.
    pub fn check_tables(&self) -> Result<(), Error> {
        let tables = self.lsm.read().open_tables();
        let check = |(mut file, checksum)| {
            let mut hasher = Xxh3::new();
            std::io::copy(&mut file, &mut hasher).map_err(FileError::at(&self.folder))?;
            let damaged = || {
                Error::Damaged(format!("a table in {} fails its checksum", self.folder.display()))
            };
            if hasher.digest128() == checksum { Ok(()) } else { Err(damaged()) }
        };
        tables
            .and_then(|all| all.into_iter().try_for_each(check))
            .inspect_err(|error| self.note(error))
    }

    /// Compares its list of tables with its checksum. Nothing may be changing it.
    pub fn check_list(&self) -> Result<(), Error> {
        Manifest::check(&self.folder).map(drop).inspect_err(|error| self.note(error))
    }

    /// Makes it due for repair if `error` is damage.
    pub fn note(&self, error: &Error) {
        self.damaged.fetch_or(matches!(error, Error::Damaged(_)), Ordering::Relaxed);
    }

    /// If it is damaged, sets its folder aside and continues with what can be read.
    pub fn repair(&self, damage: &DamageLog) -> Result<(), Error> {
        if self.damaged.load(Ordering::Relaxed) {
            let lost = format!("some {}", self.contents);
            self.rebuild(Lsm::salvage_into, |old| damage.keep_catalog(old, &lost))?;
            self.damaged.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Replaces all its entries, in one step, with those that `fill` copies from the old tree to the new.
    pub fn replace(&self, fill: impl FnOnce(&Lsm, &Lsm) -> Result<(), Error>) -> Result<(), Error> {
        self.rebuild(fill, |old| {
            Ok(fs::rename(old, old.with_added_extension(REPLACED)).map_err(FileError::at(old))?)
        })
    }

    /// The commit point is `move_away`, before which the new folder is whole and synced.
    fn rebuild(
        &self,
        fill: impl FnOnce(&Lsm, &Lsm) -> Result<(), Error>,
        move_away: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut lsm = self.lsm.write();
        finish_rebuild(&self.folder)?;
        let new = Lsm::open(&self.folder.with_added_extension(REBUILT))?;
        fill(&lsm, &new)?;
        new.flush()?;
        drop(new);
        move_away(&self.folder)?;
        finish_rebuild(&self.folder)?;
        *lsm = Lsm::open(&self.folder)?;
        Ok(())
    }
}

/// Completes a rebuild that has passed its commit point, and otherwise undoes it.
fn finish_rebuild(folder: &Path) -> Result<(), Error> {
    let [rebuilt, replaced] = [REBUILT, REPLACED].map(|stage| folder.with_added_extension(stage));
    if rebuilt.exists() && !folder.exists() {
        fs::rename(&rebuilt, folder).map_err(FileError::at(folder))?;
    }
    // Also for a killed process, which may have made or renamed the folder and not synced.
    folder.parent().filter(|parent| parent.exists()).map_or(Ok(()), sync_folder)?;
    for leftover in [rebuilt, replaced].iter().filter(|path| path.exists()) {
        fs::remove_dir_all(leftover).map_err(FileError::at(leftover))?;
    }
    Ok(())
}
