//! Freeing the space of deleted and expired points, by writing only the segments again that hold them.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use itertools::Itertools;

use super::merge::step_bytes;
use super::state::Store;
use crate::embedded::cursor::{Deletes, LazyChunk, hidden_times, hiding};
use crate::embedded::folder::Contents;
use crate::embedded::manifest::Version;
use crate::embedded::segment::{PointsWriter, Run, Segment};
use crate::model::{Error, Scan};

/// Expiry creeps forward, so it waits until this share of the store has expired. It then takes the
/// segments of which as much has.
const EXPIRED_SHARE_MAX: f64 = 0.1;

/// A segment that is due to be written again.
struct Due {
    /// Those of its run.
    logs: RangeInclusive<u64>,
    segment: Arc<Segment>,
}

/// Also writes the segments again that are damaged.
///
/// When the disk is short, it takes any expired points, and the deletes that no checkpoint has had room for.
pub fn run(store: &Store, is_short: bool) -> Result<(), Error> {
    let state = store.state.read();
    let (version, recent) = (state.version.clone(), state.recent_deletes().filter(|_| is_short));
    let deletes =
        version.deletes.iter().cloned().chain(recent.cloned().map(Arc::new)).collect_vec();
    drop(state);

    let mut due = expired(&version, &deletes, if is_short { 0.0 } else { EXPIRED_SHARE_MAX })?;
    due.extend(deleted(&version, &deletes)?);
    due.extend(each_segment(&version).filter(|due| due.segment.is_salvaged()));
    let mut due = due.into_iter().unique_by(|due| due.segment.path().to_owned()).collect_vec();
    // What needs least room goes first, and makes room for the rest.
    due.sort_by_key(|due| if due.is_all_expired(&deletes) { 0 } else { due.segment.extent.bytes });
    let saved = version.deletes.clone();
    // It would keep every replaced file on the disk until the end.
    drop(version);
    rewrite_all(store, due, &deletes)?;
    forget(store, &saved)
}

/// Cuts up one large segment of format 1 to 3, so that no purge will need much room. False if there is none.
pub fn split_old_segment(store: &Store) -> Result<bool, Error> {
    let (version, spare) = (store.version(), store.spare_bytes().unwrap_or(0));
    let sizes = 2 * store.segment_bytes()..spare;
    let is_old = |due: &Due| due.segment.number() == 0 && sizes.contains(&due.segment.extent.bytes);
    let Some(old) = each_segment(&version).find(is_old) else { return Ok(false) };
    let new = rewrite(store, &old, &version.deletes)?;
    store.commit(|version| version.replace(&old.segment, &new)).map(|()| true)
}

impl Due {
    fn new(run: &Run, segment: &Arc<Segment>) -> Self {
        Self { logs: run.logs.clone(), segment: segment.clone() }
    }

    fn expired_before(&self, deletes: &[Arc<Deletes>]) -> i64 {
        let later = deletes.iter().filter(|deletes| deletes.follow(&self.logs));
        later.map(|deletes| deletes.expired_before).max().unwrap_or(0)
    }

    fn is_all_expired(&self, deletes: &[Arc<Deletes>]) -> bool {
        self.segment.extent.times.end <= self.expired_before(deletes)
    }
}

fn each_segment(version: &Version) -> impl Iterator<Item = Due> {
    version.runs.iter().flat_map(|run| run.segments().iter().map(|one| Due::new(run, one)))
}

fn expired(version: &Version, deletes: &[Arc<Deletes>], share_max: f64) -> Result<Vec<Due>, Error> {
    let (mut due, others): (Vec<_>, Vec<_>) =
        each_segment(version).partition(|due| due.is_all_expired(deletes));
    let (mut in_part, mut expired_bytes, mut all_bytes) = (Vec::new(), 0.0, 0.0);
    for one in others {
        let share = one.segment.share_before(one.expired_before(deletes))?;
        expired_bytes += share * one.segment.extent.bytes as f64;
        all_bytes += one.segment.extent.bytes as f64;
        in_part.extend((share > share_max).then_some(one));
    }
    due.extend(in_part.into_iter().filter(|_| expired_bytes > share_max * all_bytes));
    Ok(due)
}

/// The segments that hold points of deleted devices.
fn deleted(version: &Version, deletes: &[Arc<Deletes>]) -> Result<Vec<Due>, Error> {
    let mut ranges = Vec::new();
    for deletes in deletes {
        for (id, all) in &deletes.devices {
            let scans = all.iter().map(|times| Arc::new(Scan::new(id.clone(), times.clone())));
            ranges.extend(scans.filter_map(|scan| Some((scan.row_keys()?, scan, deletes))));
        }
    }
    // So that each page is read once.
    ranges.sort_unstable_by(|left, right| left.0.start().cmp(right.0.start()));
    let mut due: Vec<Due> = Vec::new();
    for run in &version.runs {
        for (keys, scan, _) in ranges.iter().filter(|(_, _, deletes)| deletes.follow(&run.logs)) {
            for segment in run.segments_for(keys, &scan.times) {
                if !due.last().is_some_and(|last| last.segment.is(segment))
                    && holds(segment, scan, keys)?
                {
                    due.push(Due::new(run, segment));
                }
            }
        }
    }
    Ok(due)
}

fn holds(
    segment: &Arc<Segment>,
    scan: &Arc<Scan>,
    keys: &RangeInclusive<Vec<u8>>,
) -> Result<bool, Error> {
    for chunk in segment.clone().cursor(scan.clone(), keys) {
        if chunk?.within(scan)?.is_some() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// One that fails, as for lack of room, does not keep the others from going.
fn rewrite_all(store: &Store, due: Vec<Due>, deletes: &[Arc<Deletes>]) -> Result<(), Error> {
    let (mut left, mut failures, mut last_error) = (due.into_iter().peekable(), 0, None);
    while left.peek().is_some() {
        let (mut replaced, mut written) = (Vec::new(), 0);
        let step = step_bytes(store);
        while written < step
            && let Some(due) = left.next()
        {
            match rewrite(store, &due, deletes) {
                Ok(new) => {
                    written += new.iter().map(|segment| segment.extent.bytes).sum::<u64>();
                    replaced.push((due.segment, new));
                }
                Err(error) if store.is_stopping() || matches!(error, Error::Damaged(_)) => {
                    return Err(error);
                }
                Err(error) => (failures, last_error, written) = (failures + 1, Some(error), step),
            }
        }
        let replace = |version: &mut Version| {
            replaced.iter().for_each(|(old, new)| version.replace(old, new));
        };
        if !replaced.is_empty()
            && let Err(error) = store.commit(replace)
        {
            (failures, last_error) = (failures + replaced.len(), Some(error));
        }
    }
    store.health.failing_purges.store(failures, Ordering::Relaxed);
    last_error.map_or(Ok(()), Err)
}

/// The segment without what `deletes` hide. Blocks that they leave alone are copied as they are.
fn rewrite(store: &Store, due: &Due, deletes: &[Arc<Deletes>]) -> Result<Vec<Arc<Segment>>, Error> {
    if due.is_all_expired(deletes) {
        return Ok(Vec::new());
    }
    let bytes = due.segment.extent.bytes;
    // A large one is cut up, and given up before it fills the disk. Any other stays in one piece.
    let (segment_bytes, room) = match store.segment_bytes() {
        usual if bytes > 2 * usual => {
            (usual, store.free_bytes().saturating_sub(store.purge_room()))
        }
        _ => (u64::MAX, u64::MAX),
    };
    let run = store.run_writer(Contents::Points, due.logs.clone(), segment_bytes);
    let mut writer = PointsWriter::new(run, room);
    let mut blocks = due.segment.blocks_from(&[]);
    while !writer.is_full()
        && let Some(block) = blocks.next().transpose()?
    {
        store.fail_if_stopping()?;
        let hidden = hidden_times(deletes, &block.device, &due.logs);
        if hidden.iter().all(|times| block.newest < times.start || times.end <= block.oldest) {
            writer.add_block(block)?;
            continue;
        }
        let scan = Arc::new(Scan::new(block.device.clone(), 0..i64::MAX));
        let alone = std::iter::once(Ok(LazyChunk::Encoded(block)));
        writer.add_device(&scan, hiding(alone, hidden, &scan))?;
    }
    match writer.finish()? {
        (run, true) => Ok(run.segments().to_vec()),
        (_, false) => {
            let path = due.segment.path().display();
            Err(Error::Unavailable(format!("the disk has no room for what is left of {path}")))
        }
    }
}

/// Drops the deletes that have been purged, except for an expiry that still hides some points.
fn forget(store: &Store, purged: &[Arc<Deletes>]) -> Result<(), Error> {
    let version = store.version();
    let still_hides = |(place, deletes): &(usize, &Arc<Deletes>)| {
        let expired = 0..deletes.expired_before;
        purged[place + 1..].iter().all(|later| later.expired_before < expired.end)
            && version.runs.iter().any(|run| deletes.follow(&run.logs) && run.overlaps(&expired))
    };
    let left = purged.iter().enumerate().filter(still_hides).map(|(_, deletes)| {
        let Deletes { log, expired_before, .. } = **deletes;
        Arc::new(Deletes { log, expired_before, ..Deletes::default() })
    });
    let left = left.collect_vec();
    if left == purged {
        return Ok(());
    }
    // Checkpoints only append, so they are still the first.
    store.commit(|version| drop(version.deletes.splice(..purged.len(), left)))
}
