//! Devices' latest values, within a bound on their bytes.

use std::sync::Arc;

use foldhash::HashMap;
use itertools::Itertools;

use super::fleet::Fleet;
use crate::embedded::memtable::latest;
use crate::model::{Error, Gap, Latest, LatestScan, Row};

/// The bytes that an answer may still take. `None` once something has not fitted.
struct Room(Option<usize>);

impl Room {
    fn take(&mut self, bytes: usize) -> bool {
        self.0 = self.0.and_then(|left| left.checked_sub(bytes));
        self.0.is_some()
    }
}

impl Fleet<'_> {
    pub fn latest(&mut self, scan: &LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
        let (mut all, mut room) = (Vec::new(), Room(Some(scan.bytes_max)));
        for id in &scan.devices {
            let values = self.latest_of(id.clone(), scan, &mut room)?;
            if room.0.is_none() {
                break;
            }
            all.push(values);
        }
        Ok(all)
    }

    /// It stops early once `room` has run out.
    fn latest_of(
        &mut self,
        id: Arc<str>,
        scan: &LatestScan,
        room: &mut Room,
    ) -> Result<Vec<Latest>, Error> {
        let store = self.store;
        let (view, entry) = self.look_up(id)?;
        let mut gaps = view.version.gaps(&view.id).collect_vec();
        if !gaps.is_empty() {
            let rows = view.latest_rows(entry)?;
            let oldest = rows.iter().map(|row| row.row().time).min();
            gaps.retain(|gap| oldest.is_none_or(|oldest| oldest < gap.times.end));
        }
        match (&scan.partial, gaps.first()) {
            (None, Some(gap)) => return Err(Error::Lost(gap.clone())),
            (None, None) => {}
            (Some(partial), _) => gaps.iter().cloned().for_each(|gap| partial.note(gap)),
        }
        let is_lost =
            |row: &Row<'_>| gaps.iter().any(|Gap { times, .. }| times.contains(&row.time));
        let stored = entry.map(|entry| view.stored_latest(entry, is_lost)).transpose()?;
        let stored = stored.unwrap_or_default();

        let (mut values, mut unread) = (Vec::new(), HashMap::default());
        let mut keep = |one: Latest| room.take(one.bytes()).then(|| values.push(one)).is_some();
        for (name, (time, cell)) in latest::newest(view.with_recent(&stored)) {
            let one = match cell {
                _ if !scan.wants(name) => continue,
                _ if scan.omits_values => Latest::omitted(name.clone(), time),
                Some(cell) => Latest { metric: name.clone(), time, value: cell.owned() },
                None => {
                    unread.insert(name.clone(), time);
                    continue;
                }
            };
            if !keep(one) {
                return Ok(Vec::new());
            }
        }
        if !unread.is_empty() {
            let _alone = store.reading_large_values.lock();
            view.read_values(unread, keep)?;
            values.sort_unstable_by(|left, right| left.metric.cmp(&right.metric));
        }
        Ok(values)
    }

    /// Sorted.
    pub fn metric_names(&mut self, id: Arc<str>) -> Result<Vec<Arc<str>>, Error> {
        let (view, entry) = self.look_up(id)?;
        let rows = view.latest_rows(entry)?;
        let names = rows.iter().flat_map(|row| row.row().shape.names());
        Ok(names.sorted_unstable().dedup().cloned().collect())
    }
}
