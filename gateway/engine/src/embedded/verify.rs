//! Checking every checksum of a data folder. It changes nothing, so a gateway may be running on it.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use saltline_log::Error as FileError;
use saltline_sdk::{RowKey, Timestamp};

use super::catalog::Catalog;
use super::folder::Folder;
use super::segment::Segment;
use super::{devices, log_record};
use crate::Error;

/// A page of slow devices holds hundreds, and a line of report cannot.
const DEVICES_NAMED_MAX: usize = 50;

#[derive(Debug, Default)]
pub struct Verified {
    pub files: usize,
    pub bytes: u64,
    /// What is damaged or missing now, a line each.
    pub faults: Vec<String>,
    /// What the engine has found and set aside before.
    pub earlier_losses: Vec<String>,
}

pub fn verify(root: &Path) -> Result<Verified, Error> {
    const ATTEMPTS: usize = 5;
    let folder = Folder::existing(root)?;
    for _ in 1..ATTEMPTS {
        // A running gateway's checkpoints and merges remove files, which must not pass for damage.
        let before = folder.segment_files()?;
        let verified = check(&folder);
        if verified.as_ref().is_ok_and(|verified| verified.faults.is_empty())
            || folder.segment_files()? == before
        {
            return verified;
        }
    }
    check(&folder)
}

fn check(folder: &Folder) -> Result<Verified, Error> {
    let mut verified =
        Verified { earlier_losses: folder.read_damage_report(), ..Verified::default() };
    let (segments, _) = folder.live_segments()?;
    // Opened first: an open file stays readable when a merge removes it.
    let opened: Vec<_> =
        segments.iter().map(|logs| Segment::open(&folder.segment(logs), logs.clone())).collect();
    let mut spans = segments.clone();
    let sealed = segments.last().map_or(0, |logs| *logs.end());
    // A restored backup has no logs.
    let logs = if folder.logs().exists() {
        saltline_log::list_segments(&folder.logs())?
    } else {
        Vec::new()
    };
    for number in logs.into_iter().filter(|&number| number > sealed) {
        let path = saltline_log::segment_path(&folder.logs(), number);
        let mut arrivals = Vec::new();
        let recovery = saltline_log::recover(&path, |record| {
            arrivals.push((record.offset, log_record::decode(record.payload)?.arrival));
            Ok::<_, Error>(())
        })?;
        verified.count(&path);
        verified.faults.extend(
            recovery
                .damage
                .iter()
                .map(|damage| format!("{damage}: {}", describe_gap(&arrivals, damage.offset))),
        );
        spans.push(number..=number);
    }
    verified.faults.extend(missing(folder, &spans));

    let mut ids = Vec::new();
    if folder.devices().exists() {
        let saved = devices::read(&folder.devices())?;
        verified.count(&folder.devices());
        verified.faults.extend(
            saved
                .fault
                .map(|_| format!("{} is damaged: {}", folder.devices().display(), devices::COST)),
        );
        ids = saved.table.ids();
    }
    for (logs, segment) in segments.iter().zip(opened) {
        let path = folder.segment(logs);
        verified.count(&path);
        match segment {
            Ok(segment) => {
                let fault = |page| {
                    format!(
                        "{} is damaged: {}",
                        path.display(),
                        describe_page(&segment, page, &ids)
                    )
                };
                verified.faults.extend(segment.damaged_pages()?.into_iter().map(fault));
            }
            Err(Error::Damaged(cause)) => {
                verified.faults.push(format!("{cause}: the index will be rebuilt from the pages"))
            }
            Err(error) => return Err(error),
        }
    }
    check_catalog(folder, &mut verified)?;
    Ok(verified)
}

/// On a copy, since opening the tree tidies its folder.
fn check_catalog(folder: &Folder, verified: &mut Verified) -> Result<(), Error> {
    let copy = tempfile::tempdir().map_err(FileError::at(&std::env::temp_dir()))?;
    for (name, mut file) in folder.open_catalog_files()? {
        let path = copy.path().join(&name);
        fs::create_dir_all(path.parent().unwrap_or(copy.path()))
            .and_then(|()| std::io::copy(&mut file, &mut fs::File::create(&path)?))
            .map_err(FileError::at(&path))?;
        verified.count(&path);
    }
    if let Err(error) = Catalog::check(&copy.path().join("catalog")) {
        verified.faults.push(format!("{error}: tags, tokens, settings or rejects are affected"));
    }
    Ok(())
}

impl Verified {
    fn count(&mut self, path: &Path) {
        self.files += 1;
        self.bytes += fs::metadata(path).map_or(0, |metadata| metadata.len());
    }
}

/// Segments and logs are numbered without gaps, so a gap is a file that someone removed.
pub(super) fn missing(folder: &Folder, spans: &[RangeInclusive<u64>]) -> Vec<String> {
    let expected = std::iter::once(1).chain(spans.iter().map(|logs| logs.end() + 1));
    let gaps = expected.zip(spans).filter(|(expected, logs)| expected < logs.start());
    let root = folder.root().display();
    gaps.map(|(first, next)| {
        format!("the points of logs {first} to {} are missing from {root}", next.start() - 1)
    })
    .collect()
}

/// What damage at `offset` of a log cost, given each intact record's offset and arrival.
pub(super) fn describe_gap(arrivals: &[(u64, i64)], offset: u64) -> String {
    let (before, after) =
        arrivals.split_at(arrivals.partition_point(|&(intact, _)| intact < offset));
    let after_last = before
        .last()
        .map(|&(_, arrival)| format!(" after {}", rfc3339(arrival)))
        .unwrap_or_default();
    let before_next = after
        .first()
        .map(|&(_, arrival)| format!(" before {}", rfc3339(arrival)))
        .unwrap_or_default();
    format!("any writes there are lost, which arrived{after_last}{before_next}")
        .trim_end_matches(", which arrived")
        .into()
}

/// The devices and times that a page may hold, from the keys around it: its own bytes are not to be trusted.
pub(super) fn describe_page(segment: &Segment, page: usize, ids: &[Arc<str>]) -> String {
    let (above, last) =
        (page.checked_sub(1).map(|page| segment.index.key(page)), segment.index.key(page));
    let span = segment.index.span();
    let time_in = |key: Option<&[u8]>, id: &str| {
        RowKey::decode(key?)
            .ok()
            .filter(|key| key.device_id() == id)
            .map(|key| key.time().as_nanos())
    };
    let affected = ids.iter().filter_map(|id| {
        let times =
            time_in(Some(last), id).unwrap_or(span.start)..time_in(above, id).unwrap_or(span.end);
        let keys = RowKey::scan_bounds(
            id,
            Timestamp::from_nanos(times.start)..Timestamp::from_nanos(times.end),
        )
        .ok()??;
        (keys.start()[..] <= *last && above.is_none_or(|above| keys.end()[..] > *above))
            .then(|| format!("{id:?} from {} to {}", rfc3339(times.start), rfc3339(times.end - 1)))
    });
    let mut affected: Vec<_> = affected.collect();
    if affected.len() > DEVICES_NAMED_MAX {
        let more = affected.split_off(DEVICES_NAMED_MAX).len();
        affected.push(format!("{more} more devices"));
    }
    format!(
        "the page at byte {} is lost, with points of {}",
        segment.index.place(page).start,
        affected.join(", ")
    )
}

/// What a segment that has lost its index may have lost with it. Only the index knew where it ended.
pub(super) fn describe_salvage(segment: &Segment) -> String {
    let last = segment
        .index
        .len()
        .checked_sub(1)
        .and_then(|page| RowKey::decode(segment.index.key(page)).ok());
    last.map_or("all its points are lost".into(), |key| {
        format!(
            "its intact pages reach {:?} at {}; any older points of that device, and any devices after it in row-key order, are lost",
            key.device_id(),
            rfc3339(key.time().as_nanos())
        )
    })
}

fn rfc3339(time: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}
