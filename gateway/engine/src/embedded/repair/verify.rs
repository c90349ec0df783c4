//! Checking every checksum of a data folder. It changes nothing, so a gateway may be running on it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use saltline_log::{Error as FileError, Syncer};

use super::{device_table, report};
use crate::embedded::catalog;
use crate::embedded::devices::TableReader;
use crate::embedded::folder::{Contents, DamageLog, Folder};
use crate::embedded::manifest::{self, OldDevices, Version};
use crate::embedded::segment::{Segment, SegmentFiles};
use crate::embedded::wal;
use crate::model::Error;

#[derive(Debug, Default)]
pub struct Verified {
    pub files: usize,
    pub bytes: u64,
    /// What is damaged or missing now, a line each.
    pub faults: Vec<String>,
    /// What the engine has found and set aside before.
    pub earlier_losses: Vec<String>,
    /// The recorded losses that nobody has accepted, a line each.
    pub open_losses: Vec<String>,
}

pub fn verify(root: &Path) -> Result<Verified, Error> {
    const ATTEMPTS: usize = 5;
    let folder = Folder::existing(root)?;
    // So that another attempt reads only what is new.
    let mut intact = HashSet::default();
    for _ in 1..ATTEMPTS {
        // A running gateway's checkpoints and merges remove files, which must not pass for damage.
        let before = fs::read(folder.manifest()).ok();
        let verified = check(&folder, &mut intact);
        if verified.as_ref().is_ok_and(|verified| verified.faults.is_empty())
            || fs::read(folder.manifest()).ok() == before
        {
            return verified;
        }
    }
    check(&folder, &mut intact)
}

fn check(folder: &Folder, intact: &mut HashSet<PathBuf>) -> Result<Verified, Error> {
    let earlier_losses = DamageLog::open(folder.root()).lines();
    let mut verified = Verified { earlier_losses, ..Verified::default() };
    let files = SegmentFiles::new(folder.clone(), Syncer::default());
    let version = check_manifest(&files, &mut verified)?;
    verified.open_losses.extend(version.losses.iter().map(|loss| report::describe(loss)));
    check_logs(folder, version.last_log, &mut verified)?;

    let mut old_ids = Vec::new();
    if version.lacks_devices && folder.old_devices().exists() {
        let old = OldDevices::read(&folder.old_devices(), |id, _, _| old_ids.push(id.to_owned()))?;
        old_ids.sort_unstable();
        verified.count(&folder.old_devices());
        if old.fault.is_some() {
            verified.add_fault(&folder.old_devices(), device_table::COST);
        }
    }
    let for_each_id = |visit: &mut dyn FnMut(&[u8])| {
        old_ids.iter().for_each(|id| visit(id.as_bytes()));
        let (mut table, mut next) = (TableReader::new(&version.devices.runs), Vec::new());
        while let Some(entry) = table.next(&mut next)? {
            visit(entry.id);
        }
        Ok(())
    };
    let cost_of = |segment: &Segment, contents| {
        if contents == Contents::Devices {
            return Ok(device_table::COST.into());
        }
        let losses = segment.salvage()?.map(|left| report::losses_of(folder, &left, for_each_id));
        Ok::<_, Error>(report::describe_all(&losses.transpose()?.unwrap_or_default()))
    };
    let points = version.segments().map(|segment| (segment, Contents::Points));
    for (segment, contents) in
        points.chain(version.devices.segments().map(|one| (one, Contents::Devices)))
    {
        (verified.files, verified.bytes) =
            (verified.files + 1, verified.bytes + segment.extent.bytes);
        match if intact.contains(segment.path()) { Ok(()) } else { segment.check() } {
            Ok(()) => _ = intact.insert(segment.path().into()),
            Err(Error::Damaged(_)) if is_replaced(&files, segment)? => {}
            Err(Error::Damaged(cause)) => {
                verified.faults.push(format!("{cause}: {}", cost_of(segment, contents)?));
            }
            Err(error) => return Err(error),
        }
    }
    folder.trees().try_for_each(|tree| check_tree(&tree, &mut verified))?;
    Ok(verified)
}

/// Whether a running gateway has removed the segment, which it does only after reading what it needs of it.
fn is_replaced(files: &Arc<SegmentFiles>, segment: &Segment) -> Result<bool, Error> {
    let lacks = |now: Version| now.all_segments().all(|other| other.path() != segment.path());
    Ok(!segment.path().exists() && manifest::read(files)?.0.is_some_and(lacks))
}

fn check_manifest(files: &Arc<SegmentFiles>, verified: &mut Verified) -> Result<Version, Error> {
    let ((listed, fault), path) = (manifest::read(files)?, files.folder.manifest());
    if let Some(version) = listed {
        verified.count(&path);
        fault.iter().for_each(|_| verified.add_fault(&path, "one of its two copies is intact"));
        return Ok(version);
    }
    let version = manifest::from_segments(files)?;
    if fault.is_some() || version.segments().any(|segment| segment.number() > 0) {
        verified.add_fault(&path, report::MANIFEST_COST);
    } else {
        verified.faults.extend(report::missing_old_segments(&files.folder)?);
    }
    Ok(version)
}

fn check_logs(folder: &Folder, last_log: u64, verified: &mut Verified) -> Result<(), Error> {
    let mut logs = folder.log_files()?;
    logs.retain(|(number, _)| *number > last_log);
    verified.faults.extend(report::missing_logs(last_log, logs.iter().map(|&(one, _)| one..=one)));
    for (_, path) in logs {
        let replayed = wal::replay(&path, |_, _| ())?;
        verified.count(&path);
        let fault = |damage| format!("{damage}: {}", report::describe_gap(&replayed, damage));
        verified.faults.extend(replayed.recovery.damage.iter().map(fault));
    }
    Ok(())
}

/// On a copy, since opening a tree tidies its folder.
fn check_tree(tree: &Path, verified: &mut Verified) -> Result<(), Error> {
    let copy = tempfile::tempdir().map_err(FileError::at(&std::env::temp_dir()))?;
    for (original, mut file) in catalog::open_files(tree)? {
        let path = copy.path().join(original.strip_prefix(tree).unwrap_or(Path::new("")));
        fs::create_dir_all(path.parent().unwrap_or(copy.path()))
            .and_then(|()| std::io::copy(&mut file, &mut fs::File::create(&path)?))
            .map_err(FileError::at(&path))?;
        verified.count(&path);
    }
    if let Err(error) = catalog::check(copy.path()) {
        verified.faults.push(format!("{error}: the entries in {} are affected", tree.display()));
    }
    Ok(())
}

impl Verified {
    fn add_fault(&mut self, path: &Path, cost: &str) {
        self.faults.push(format!("{} is damaged: {cost}", path.display()));
    }

    fn count(&mut self, path: &Path) {
        self.files += 1;
        self.bytes += fs::metadata(path).map_or(0, |metadata| metadata.len());
    }
}
