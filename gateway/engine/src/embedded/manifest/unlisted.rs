//! A folder without a manifest: a new one, one of format 1 to 3, or one that has lost it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use saltline_log::Recovery;

use super::version::Version;
use crate::embedded::cursor::Deletes;
use crate::embedded::folder::Contents;
use crate::embedded::segment::{Run, Segment, SegmentFiles};
use crate::model::{Batch, Deletion, Error, Reader, Row};

const KIND_DEVICES: u8 = 1;
/// Always at the end, so that a file cut between records is noticed.
const KIND_TOMBSTONES: u8 = 2;

/// The version that the segments' names and contents add up to.
pub fn from_segments(files: &Arc<SegmentFiles>) -> Result<Version, Error> {
    let mut names = files.folder.segment_names(Contents::Points)?;
    // Formats 1 to 3 replaced a merge's inputs by giving its output a name that covers theirs.
    names.sort_by_key(|name| (*name.logs.start(), Reverse(*name.logs.end())));
    let mut covered = 0;
    names.retain(|name| {
        let is_replaced = name.number == 0 && *name.logs.end() <= covered;
        covered = covered.max(if name.number == 0 { *name.logs.end() } else { 0 });
        !is_replaced
    });
    // A checkpoint whose logs are all there may not have finished.
    let first_log = files.folder.log_files()?.first().map_or(u64::MAX, |(number, _)| *number);
    names.retain(|name| name.number == 0 || *name.logs.start() < first_log);
    names.sort_by_key(|name| (*name.logs.end(), Reverse(*name.logs.start()), name.number));

    let last_log = names.last().map_or(0, |name| *name.logs.end());
    let mut version = Version { last_log, lacks_devices: !names.is_empty(), ..Version::default() };
    for (logs, names) in &names.iter().chunk_by(|name| name.logs.clone()) {
        let mut segments: Vec<_> =
            names.map(|name| Segment::unlisted(files, name)).try_collect()?;
        segments.retain(|segment| !segment.extent.times.is_empty());
        segments.sort_by(|left, right| left.extent.keys.start().cmp(right.extent.keys.start()));
        let segments = segments.into_iter().map(Arc::new).collect_vec();
        // A segment and its rewritten copy cannot share a run.
        let apart = segments.chunk_by(|one, next| one.extent.keys.end() < next.extent.keys.start());
        version.runs.extend(apart.map(|segments| Run::new(logs.clone(), segments.to_vec())));
    }
    Ok(version)
}

/// The file `devices` of formats 1 to 3.
#[derive(Default)]
pub struct OldDevices {
    /// `None` if they are lost.
    pub deletes: Option<Vec<Arc<Deletes>>>,
    /// What could not be read, if the file is damaged or cut short.
    pub fault: Option<Recovery>,
}

impl OldDevices {
    /// Shows `visit` each device with its last arrival and its latest rows.
    pub fn read(path: &Path, mut visit: impl FnMut(&str, i64, &[Row<'_>])) -> Result<Self, Error> {
        let mut deletes = None;
        let recovery = saltline_log::recover(path, |record| {
            match record.payload {
                [KIND_TOMBSTONES, rest @ ..] => deletes = Some(tombstones(Reader(rest))?),
                [KIND_DEVICES, frame @ ..] => devices(frame, &mut visit)?,
                _ => {}
            }
            Ok::<_, Error>(())
        })?;
        let fault = Some(recovery).filter(|found| deletes.is_none() || !found.damage.is_empty());
        Ok(Self { deletes, fault })
    }
}

fn devices(frame: &[u8], visit: &mut impl FnMut(&str, i64, &[Row<'_>])) -> Result<(), Error> {
    let record = zstd::decode_all(frame).map_err(Error::of_decompressing)?;
    let (mut reader, mut last_seen) = (Reader(&record), 0_i64);
    for (id, rows) in &Batch::decode(&mut reader)?.iter().chunk_by(|(id, _)| *id) {
        let rows = rows.map(|(_, row)| row).collect_vec();
        for _ in &rows {
            last_seen = last_seen.wrapping_add(reader.signed()?);
        }
        visit(id, last_seen, &rows);
    }
    Ok(())
}

fn tombstones(mut reader: Reader<'_>) -> Result<Vec<Arc<Deletes>>, Error> {
    let mut by_log = BTreeMap::new();
    while !reader.is_empty() {
        let (id, times) = (reader.text()?, reader.signed()?..reader.signed()?);
        let log = reader.varint()?.saturating_add(1);
        let deletes = by_log.entry(log).or_insert_with(|| Deletes { log, ..Deletes::default() });
        if id.is_empty() {
            deletes.expired_before = deletes.expired_before.max(times.end);
        } else {
            deletes.add(&Deletion { device: id.into(), times });
        }
    }
    Ok(by_log.into_values().map(Arc::new).collect())
}
