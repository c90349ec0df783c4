//! Opening a folder, whatever state the last run left it in. That needs no free space.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use foldhash::HashSet;
use itertools::Itertools;
use saltline_log::{FolderLock, Recovery};

use super::losses::examine;
use super::{report, upgrade};
use crate::embedded::folder::{Contents, DamageLog, Folder, list};
use crate::embedded::manifest::{self, Version};
use crate::embedded::memtable::Memtable;
use crate::embedded::segment::SegmentFiles;
use crate::embedded::store::{Options, Store};
use crate::embedded::wal;
use crate::model::Error;

/// Also returns the number of the next log.
pub fn recover(root: PathBuf, options: Options) -> Result<(Arc<Store>, u64, FolderLock), Error> {
    let (folder, lock) = Folder::open(root)?;
    let files = SegmentFiles::new(folder, options.segment_syncer.clone());
    let (listed, fault) = manifest::read(&files)?;
    for contents in [Contents::Points, Contents::Devices] {
        let numbers = files.folder.segment_names(contents)?.into_iter().map(|name| name.number);
        files.last_number.fetch_max(numbers.max().unwrap_or(0), Ordering::Relaxed);
    }
    let has_manifest = listed.is_some();
    listed.iter().try_for_each(|version| refuse_if_outdated(&files.folder, version))?;
    let version = listed.map_or_else(|| manifest::from_segments(&files), Ok)?;
    remove_leftovers(&files.folder, Some(&version).filter(|_| has_manifest))?;

    let store = Store::open(files, version, options)?;
    // Saving this makes the manifest, or mends it. It also has a merge that is due noticed.
    store.amend(|_| ());
    if let Some(recovery) = fault.as_ref().filter(|_| has_manifest) {
        report::set_aside_records(&store, &store.folder.manifest(), recovery, "nothing is lost");
    }
    if !has_manifest {
        note_lack_of_manifest(&store, fault.as_ref())?;
    }
    if store.version().lacks_devices {
        upgrade::find_devices(&store, !has_manifest)?;
    }
    // The last run may have ended before it wrote a damaged segment again.
    let version = store.version();
    for segment in version.segments().filter(|one| has_loss(&store.folder, &version, one.path())) {
        let _ = segment.check();
    }
    drop(version);
    examine(&store)?;
    let next_log = replay(&store)?;
    // The last run may have ended between a delete and its rewrite.
    store.catalog.schedule_rewrite();
    if store.save().is_ok() && !has_manifest {
        remove_leftovers(&store.folder, Some(&store.version()))?;
    }
    Ok((Arc::new(store), next_log, lock))
}

/// A segment past the manifest is a leftover only while its log is there to be replayed.
fn refuse_if_outdated(folder: &Folder, version: &Version) -> Result<(), Error> {
    let (logs, names) = (folder.log_files()?, folder.segment_names(Contents::Points)?);
    let is_covered = |last: u64| last <= version.last_log || logs.iter().any(|log| log.0 == last);
    if names.iter().all(|name| is_covered(*name.logs.end())) {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "{} is older than the segments; put back the newest, or remove it to have it worked out from them",
        folder.manifest().display()
    )))
}

/// What an interrupted checkpoint or merge left. Without a saved version, only what formats 1 to 3 marked as such.
fn remove_leftovers(folder: &Folder, saved: Option<&Version>) -> Result<(), Error> {
    let listed: Option<HashSet<_>> =
        saved.map(|version| version.all_segments().map(|segment| segment.path()).collect());
    for contents in [Contents::Points, Contents::Devices] {
        for path in list(&folder.segments(contents))? {
            let is_leftover = match path.extension().and_then(|extension| extension.to_str()) {
                Some("seg") => listed.as_ref().is_some_and(|listed| !listed.contains(&*path)),
                extension => extension == Some("tmp"),
            };
            // It may have been missing, and been put back.
            if is_leftover && saved.is_some_and(|version| has_loss(folder, version, &path)) {
                let _ = DamageLog::open(folder.root()).keep(&path, |from, to| fs::rename(from, to));
            } else if is_leftover {
                let _ = fs::remove_file(path);
            }
        }
    }
    Ok(())
}

fn has_loss(folder: &Folder, version: &Version, path: &Path) -> bool {
    version
        .losses
        .iter()
        .any(|loss| loss.cause.starts_with(&report::name_of(folder, path).to_string()))
}

/// In a folder of format 1 to 3 that is no damage, and a gap between its segments is.
fn note_lack_of_manifest(store: &Store, fault: Option<&Recovery>) -> Result<(), Error> {
    let (version, path) = (store.version(), store.folder.manifest());
    if fault.is_some() || version.segments().any(|segment| segment.number() > 0) {
        let cost = report::MANIFEST_COST;
        match fault {
            Some(recovery) => report::set_aside_records(store, &path, recovery, cost),
            None => store.damage.report(format!("{} is missing: {cost}", path.display())),
        }
        let loss = report::unknown_loss(format!("the manifest was lost: {cost}"));
        store.amend(|version| version.add_loss(loss));
    } else {
        note_missing(store, report::missing_old_segments(&store.folder)?);
    }
    Ok(())
}

fn note_missing(store: &Store, causes: Vec<String>) {
    for cause in causes {
        store.damage.report(format!("{cause} from {}", store.folder.root().display()));
        store.amend(|version| version.add_loss(report::unknown_loss(cause)));
    }
}

/// Returns the number of the next log.
fn replay(store: &Store) -> Result<u64, Error> {
    let last_log = store.version().last_log;
    let mut logs = store.folder.log_files()?;
    logs.retain(|(number, _)| *number > last_log);
    note_missing(store, report::missing_logs(last_log, logs.iter().map(|&(one, _)| one..=one)));
    for (number, path) in &logs {
        // As it was before the crash, so that memory stays within the same bounds.
        let mut state = store.state.write();
        let is_large = state.active.bytes() > state.memtable_budget(&store.options) / 2;
        if is_large && state.frozen.is_none() && number > state.active.logs.start() {
            let next = Memtable::new(*number, state.active.device_count());
            state.freeze(next);
        }
        drop(state);

        // Later writes and acknowledgements build on all that is read here.
        store.options.syncer.sync_path(path)?;
        let mut logged_bytes = 0;
        let replayed = wal::replay(path, |change, bytes| {
            store.apply(change);
            logged_bytes += bytes;
        })?;
        store.state.write().active.logged_bytes += logged_bytes;
        let damage = &replayed.recovery.damage;
        if !damage.is_empty() {
            let cost = damage.iter().map(|one| report::describe_gap(&replayed, one)).join("; ");
            report::set_aside_records(store, path, &replayed.recovery, &cost);
            if damage.iter().any(|one| replayed.is_loss(one)) {
                let cause = format!("{} is damaged: {cost}", report::name_of(&store.folder, path));
                store.amend(|version| version.add_loss(report::unknown_loss(cause)));
            }
        }
    }
    Ok(logs.last().map_or(last_log, |(number, _)| *number) + 1)
}
