//! Opening a folder, whatever state the last run left it in.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use saltline_log::{FolderLock, Recovery};

use super::catalog::Catalog;
use super::folder::Folder;
use super::segment::Segment;
use super::store::Store;
use super::writer::Log;
use super::{Options, devices, log_record};
use crate::Error;

pub(super) fn open(
    root: PathBuf,
    options: Options,
) -> Result<(Arc<Store>, Log, FolderLock), Error> {
    let (folder, lock) = Folder::open(root)?;
    let catalog = Catalog::open(&folder.catalog())?;
    let store = Store::new(folder, options, catalog);

    let mut next_log = 1;
    for logs in store.folder.tidy_segments()? {
        report_gap(&store, next_log, *logs.start());
        next_log = logs.end() + 1;
        let path = store.folder.segment(&logs);
        let segment = match Segment::open(&path, logs.clone()) {
            Err(Error::Damaged(_)) => {
                let (segment, recovery) = Segment::salvage(&path, logs)?;
                set_aside(&store, &path, &recovery)?;
                segment
            }
            opened => opened?,
        };
        store.state.write().segments.push(Arc::new(segment));
    }
    devices::load(&store)?;
    store.folder.remove_logs_through(next_log - 1)?;

    let mut replayed_bytes = 0;
    for number in saltline_log::list_segments(&store.folder.logs())? {
        report_gap(&store, next_log, number);
        next_log = number + 1;
        let path = saltline_log::segment_path(&store.folder.logs(), number);
        let recovery = saltline_log::recover(&path, |record| {
            store.apply(&log_record::decode(record.payload)?);
            replayed_bytes += record.payload.len() as u64;
            Ok::<_, Error>(())
        })?;
        if !recovery.damage.is_empty() {
            set_aside(&store, &path, &recovery)?;
        }
    }
    let log = Log::create(&store, next_log, replayed_bytes)?;
    Ok((Arc::new(store), log, lock))
}

/// Segments and logs are numbered without gaps, so a gap is a file that someone removed.
fn report_gap(store: &Store, expected: u64, found: u64) {
    if found > expected {
        let root = store.folder.root().display();
        store.report_damage(format!(
            "the points of logs {expected} to {} are missing from {root}",
            found - 1
        ));
    }
}

pub(super) fn set_aside(store: &Store, path: &Path, recovery: &Recovery) -> Result<(), Error> {
    let kept = saltline_log::set_aside(store.folder.root(), path)?;
    let what = recovery
        .damage
        .first()
        .map_or_else(|| format!("{} is cut short", path.display()), ToString::to_string);
    store.report_damage(format!(
        "{what}; the rest was recovered, and the file is kept as {}",
        kept.display()
    ));
    Ok(())
}
