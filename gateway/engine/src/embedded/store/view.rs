//! One device, as the whole store had it at one moment.

use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::state::Store;
use crate::embedded::codec::{DeviceEntry, TEXT_BYTES_MAX};
use crate::embedded::cursor::{Cursor, Deletes, LazyChunk, Source, hidden_times, hiding, merging};
use crate::embedded::manifest::Version;
use crate::embedded::memtable::{LatestRow, SharedRows, latest};
use crate::model::{Cell, Error, Latest, Row, Scan};

/// A scan compares each of its names with each of a block's.
const SCAN_METRICS_MAX: usize = 256;

pub struct View {
    pub id: Arc<str>,
    pub version: Arc<Version>,
    /// Oldest first.
    pub(super) recent: Vec<Recent>,
    /// The times that the memtables' deletes hide in `version`.
    hidden: Vec<Range<i64>>,
}

/// What one memtable has of the device.
pub(super) struct Recent {
    pub last_seen: i64,
    rows: SharedRows,
    hidden: Vec<Range<i64>>,
}

impl Recent {
    /// In write order.
    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        self.rows.iter().filter(|row| !is_within(&self.hidden, row))
    }
}

impl Store {
    pub fn view(&self, id: Arc<str>) -> View {
        let state = self.state.read();
        let (mut recent, mut hidden) = (Vec::<Recent>::new(), Vec::new());
        for memtable in state.memtables() {
            hidden.extend(memtable.deletes.of(&id));
            recent.iter_mut().for_each(|older| older.hidden.extend(memtable.deletes.of(&id)));
            recent.extend(memtable.find(&id).map(|device| Recent {
                last_seen: memtable.last_seen(device),
                rows: memtable.share_rows(device),
                hidden: Vec::new(),
            }));
        }
        View { id, version: state.version.clone(), recent, hidden }
    }

    /// Only the segments, as they are after `deletes` and before any later ones.
    pub fn stored_view(&self, id: Arc<str>, deletes: &Deletes) -> View {
        let hidden = deletes.of(&id).collect();
        View { id, version: self.version(), recent: Vec::new(), hidden }
    }
}

impl View {
    /// Reads the points that are there, whatever has been lost.
    pub fn into_cursor(self, scan: &Arc<Scan>) -> Box<dyn Cursor> {
        let mut sources = self.stored(scan);
        sources.extend(self.recent.into_iter().map(|Recent { rows, hidden, .. }| Source {
            times: 0..i64::MAX,
            cursor: hiding(rows.into_cursor(scan.clone()), hidden, scan),
        }));
        merging(sources, scan.clone())
    }

    fn stored(&self, scan: &Arc<Scan>) -> Vec<Source<'static>> {
        let mut runs = self.version.runs.iter().filter(|run| run.overlaps(&scan.times)).peekable();
        let Some(keys) = runs.peek().and_then(|_| scan.row_keys()).map(Arc::new) else {
            return Vec::new();
        };
        let source = runs.filter_map(|run| {
            let mut hidden = hidden_times(&self.version.deletes, &self.id, &run.logs);
            hidden.extend_from_slice(&self.hidden);
            run.source(scan, &keys, hidden)
        });
        source.collect()
    }

    /// Whether the segments still have a point of the device, which has `entry` in the table.
    pub fn has_stored(&self, entry: DeviceEntry<'_>) -> Result<bool, Error> {
        Ok(entry.rows().any(|row| !is_within(&self.hidden, &row))
            || !self.stored_latest(entry, |_| false)?.is_empty())
    }

    /// The rows of its latest values. Those of large values may lack their cells.
    pub fn latest_rows(&self, entry: Option<DeviceEntry<'_>>) -> Result<Box<[LatestRow]>, Error> {
        let stored = entry.map(|entry| self.stored_latest(entry, |_| false)).transpose()?;
        Ok(latest::rows(self.with_recent(&stored.unwrap_or_default())))
    }

    /// `stored` and then the memtables' rows, in write order.
    pub fn with_recent<'a>(&'a self, stored: &'a [LatestRow]) -> impl Iterator<Item = Row<'a>> {
        stored.iter().map(LatestRow::row).chain(self.recent.iter().flat_map(Recent::rows))
    }

    /// The rows of the latest values in the segments. Those of `entry` stand, unless they are deleted
    /// or `is_in_doubt`: then the points are searched for their metrics.
    pub fn stored_latest(
        &self,
        entry: DeviceEntry<'_>,
        is_in_doubt: impl Fn(&Row<'_>) -> bool,
    ) -> Result<Vec<LatestRow>, Error> {
        let (mut rows, mut missing, mut end) = (Vec::new(), HashSet::default(), 0);
        for row in entry.rows() {
            if is_within(&self.hidden, &row) || is_in_doubt(&row) {
                missing.extend(row.shape.names().iter().cloned());
                end = end.max(row.time + 1);
            } else {
                rows.push(row.into());
            }
        }
        if !missing.is_empty() {
            rows.append(&mut self.search(0..end, Some(missing))?);
        }
        Ok(rows)
    }

    /// Reads the segments from the newest of `times` for the latest values of some metrics, or of all.
    /// The rows come oldest first, and those of large values without their cells.
    pub fn search(
        &self,
        times: Range<i64>,
        wanted: Option<HashSet<Arc<str>>>,
    ) -> Result<Vec<LatestRow>, Error> {
        let scan = Arc::new(Scan::new(self.id.clone(), times));
        let mut cursor = merging(self.stored(&scan), scan.clone());
        let (mut found, mut values, mut rows) = (HashSet::default(), Vec::new(), Vec::new());
        while wanted.as_ref().is_none_or(|wanted| found.len() < wanted.len())
            && let Some(chunk) = cursor.next().transpose()?
        {
            let is_wanted = |name: &Arc<str>| wanted.as_ref().is_none_or(|all| all.contains(name));
            if let LazyChunk::Encoded(block) = &chunk
                && !block.shape.names().iter().any(|name| is_wanted(name) && !found.contains(name))
            {
                continue;
            }
            let chunk = chunk.into_chunk(&scan)?;
            let is_new = |one: &Latest| is_wanted(&one.metric) && found.insert(one.metric.clone());
            for one in Latest::of(&chunk).filter(is_new) {
                if matches!(&one.value, Cell::Text(text) if text.len() > TEXT_BYTES_MAX) {
                    rows.push(LatestRow::without_cells(one.time, [&one.metric])?);
                } else {
                    values.push(one);
                }
            }
        }
        rows.append(&mut LatestRow::gather(values)?);
        rows.sort_by_key(|row| row.row().time);
        Ok(rows)
    }

    /// Shows `keep` the stored value of each metric at its time, or failing that before it, while it wants more.
    pub fn read_values(
        &self,
        mut unread: HashMap<Arc<str>, i64>,
        mut keep: impl FnMut(Latest) -> bool,
    ) -> Result<(), Error> {
        // A seek for each chunk, since years may lie between two of the values.
        while let Some(newest) = unread.values().max() {
            let mut scan = Scan::new(self.id.clone(), 0..newest + 1);
            if unread.len() <= SCAN_METRICS_MAX {
                scan.metrics.extend(unread.keys().cloned());
            }
            let scan = Arc::new(scan);
            let Some(chunk) = merging(self.stored(&scan), scan.clone()).next() else { break };
            let chunk = chunk?;
            let oldest = chunk.oldest();
            let chunk = chunk.into_chunk(&scan)?;
            if !Latest::of(&chunk).filter(|one| unread.remove(&one.metric).is_some()).all(&mut keep)
            {
                break;
            }
            unread.values_mut().for_each(|time| *time = (oldest - 1).min(*time));
        }
        Ok(())
    }
}

fn is_within(times: &[Range<i64>], row: &Row<'_>) -> bool {
    times.iter().any(|times| times.contains(&row.time))
}
