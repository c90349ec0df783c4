//! Saying what damage has cost.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use saltline_log::{Damage, Recovery};
use saltline_sdk::Timestamp;

use crate::embedded::devices::id_text;
use crate::embedded::folder::{Contents, Folder};
use crate::embedded::segment::{Hole, Salvaged};
use crate::embedded::store::Store;
use crate::embedded::wal::Replayed;
use crate::model::{Error, Loss};

/// A page of slow devices holds hundreds, and a line of report cannot.
const DEVICES_IN_LINE_MAX: usize = 50;
/// With more, a loss is of any device, since every commit writes the names again.
const DEVICES_NAMED_MAX: usize = 50_000;

pub const MANIFEST_COST: &str = "deleted points may be back, and earlier losses are forgotten";

/// Of points of any device at any time.
pub fn unknown_loss(cause: String) -> Loss {
    Loss { id: 0, found: Timestamp::now().as_nanos(), cause, times: 0..i64::MAX, devices: None }
}

/// A file as a loss names it, which is the same in a restored backup.
pub fn name_of<'a>(folder: &Folder, path: &'a Path) -> std::path::Display<'a> {
    path.strip_prefix(folder.root()).unwrap_or(path).display()
}

/// Logs are numbered without gaps, so a gap among `spans` is a file that someone removed.
pub fn missing_logs(after: u64, spans: impl Iterator<Item = RangeInclusive<u64>>) -> Vec<String> {
    let (mut expected, mut gaps) = (after + 1, Vec::new());
    for logs in spans {
        if expected < *logs.start() {
            gaps.push(format!("the points of logs {expected} to {} are missing", logs.start() - 1));
        }
        expected = expected.max(logs.end() + 1);
    }
    gaps
}

/// In formats 1 to 3 every log has a segment.
pub fn missing_old_segments(folder: &Folder) -> Result<Vec<String>, Error> {
    let names = folder.segment_names(Contents::Points)?.into_iter().filter(|name| name.number == 0);
    let spans = names.map(|name| name.logs).sorted_by_key(|logs| *logs.start());
    Ok(missing_logs(0, spans))
}

/// What damage in a log cost.
pub fn describe_gap(replayed: &Replayed, damage: &Damage) -> String {
    if !replayed.is_loss(damage) {
        return "it looks like the last write before a power cut, which was not acknowledged. \
                If there was no power cut, the last writes of this log may be lost"
            .into();
    }
    let arrivals = &replayed.arrivals;
    let (before, after) =
        arrivals.split_at(arrivals.partition_point(|&(intact, _)| intact < damage.offset));
    let bounds = [(" after", before.last()), (" before", after.first())].map(|(side, record)| {
        record.map(|&(_, arrival)| format!("{side} {}", rfc3339(arrival))).unwrap_or_default()
    });
    let text = format!("any writes there are lost, which arrived{}", bounds.concat());
    text.trim_end_matches(", which arrived").into()
}

/// A loss for each hole in which some device may have had points.
///
/// `for_each_id` goes through all ids in order. If it fails with damage, any device may have.
pub fn losses_of(
    folder: &Folder,
    Salvaged { segment, holes }: &Salvaged,
    for_each_id: impl FnOnce(&mut dyn FnMut(&[u8])) -> Result<(), Error>,
) -> Result<Vec<Loss>, Error> {
    let mut named = vec![Vec::new(); holes.len()];
    let outcome = for_each_id(&mut |id| {
        let text = str::from_utf8(id).unwrap_or_default();
        if segment.may_hold(text) {
            let open =
                named.iter_mut().zip(holes).filter(|(all, _)| all.len() <= DEVICES_NAMED_MAX);
            open.for_each(|(all, hole)| {
                all.extend(hole.times_of(text).map(|at| (id_text(id), at)))
            });
        }
    });
    let is_complete = match outcome {
        Err(Error::Damaged(_)) => false,
        outcome => outcome.map(|()| true)?,
    };
    let loss = |(hole, named): (&Hole, Vec<_>)| {
        let cause =
            format!("{} is damaged at byte {}", name_of(folder, segment.path()), hole.offset);
        let devices = Some(named).filter(|named| is_complete && named.len() <= DEVICES_NAMED_MAX);
        let times = devices.iter().flatten().map(|(_, times): &(_, std::ops::Range<i64>)| times);
        let times =
            times.cloned().reduce(|all, one| all.start.min(one.start)..all.end.max(one.end));
        let times = if devices.is_some() { times? } else { hole.times.clone() };
        Some(Loss { times, devices, ..unknown_loss(cause) })
    };
    Ok(holes.iter().zip(named).filter_map(loss).collect())
}

pub fn describe(loss: &Loss) -> String {
    format!("{}, which may have cost points of {}", loss.cause, loss.extent(DEVICES_IN_LINE_MAX))
}

pub fn describe_all(losses: &[Loss]) -> String {
    if losses.is_empty() {
        "no points are lost".into()
    } else {
        losses.iter().map(describe).join("; ")
    }
}

/// Keeps a damaged file that will not change, without needing room for a copy, and reports `cost`.
pub fn set_aside(store: &Store, path: &Path, cost: &str) {
    let kept = store.damage.keep(path, |from, to| {
        std::fs::hard_link(from, to).or_else(|_| std::fs::copy(from, to).map(drop))
    });
    let kept = kept.ok().or_else(|| keep_in_place(path));
    let kept = kept.map(|kept| format!(", and is kept as {}", kept.display())).unwrap_or_default();
    store.damage.report(format!("{} was damaged{kept}: {cost}", path.display()));
}

/// Like [`set_aside`], for a file of records that may be found damaged again at the next start.
pub fn set_aside_records(store: &Store, path: &Path, recovery: &Recovery, cost: &str) {
    let kept = saltline_log::set_aside(store.folder.root(), path).ok();
    // The manifest is mended in place, so a second name would not keep it.
    let kept = kept
        .or_else(|| keep_in_place(Some(path).filter(|path| **path != store.folder.manifest())?));
    let kept = kept.map(|kept| format!(", and the file is kept as {}", kept.display()));
    let cut_short = || format!("{} is cut short", path.display());
    let what = recovery.damage.first().map_or_else(cut_short, ToString::to_string);
    store.damage.report(format!("{what}{}: {cost}", kept.unwrap_or_default()));
}

/// Where `damaged/` takes nothing, as on a full disk, a second name keeps the file from being deleted.
fn keep_in_place(path: &Path) -> Option<PathBuf> {
    let kept = path.with_added_extension("damaged");
    (kept.exists() || std::fs::hard_link(path, &kept).is_ok()).then_some(kept)
}

fn rfc3339(time: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.into()).unwrap_or_default()
}
