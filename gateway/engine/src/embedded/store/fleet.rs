//! What is asked about devices rather than points. The answer lays the memtables over the device table.

use std::ops::ControlFlow;
use std::sync::Arc;

use itertools::Itertools;

use super::state::Store;
use super::view::View;
use crate::embedded::codec::DeviceEntry;
use crate::embedded::devices::{DeviceTable, TableReader, id_text};
use crate::embedded::memtable::{IdList, Memtable};
use crate::model::{Device, Error};

/// It keeps its place in the table, so ids that ascend cost least.
pub struct Fleet<'a> {
    pub(super) store: &'a Store,
    table: Arc<DeviceTable>,
    reader: TableReader,
}

/// Where devices were known of at one moment.
struct Ids {
    table: Arc<DeviceTable>,
    recent: Vec<IdList>,
    /// By the memtables' deletes.
    expired_before: i64,
    has_deletes: bool,
}

impl<'a> Fleet<'a> {
    pub fn new(store: &'a Store) -> Self {
        Self { store, table: Arc::default(), reader: TableReader::default() }
    }

    pub(super) fn look_up(
        &mut self,
        id: Arc<str>,
    ) -> Result<(View, Option<DeviceEntry<'_>>), Error> {
        let view = self.store.view(id);
        if !Arc::ptr_eq(&self.table, &view.version.devices) {
            self.table = view.version.devices.clone();
            self.reader = TableReader::new(&self.table.runs);
        }
        let entry = self.reader.get(view.id.as_bytes())?;
        Ok((view, entry))
    }

    pub fn device(&mut self, id: Arc<str>) -> Result<Option<Device>, Error> {
        let (view, entry) = self.look_up(id)?;
        let mut last_seen = match entry {
            Some(entry) if view.has_stored(entry)? => Some(entry.last_seen),
            _ => None,
        };
        // What arrived before all its points were deleted was of a device that is gone.
        for recent in &view.recent {
            if last_seen.is_some() || recent.rows().next().is_some() {
                last_seen = last_seen.max(Some(recent.last_seen));
            }
        }
        Ok(last_seen.map(|last_seen| Device { id: view.id, last_seen }))
    }

    pub fn list(
        &mut self,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Device>, Error> {
        let (ids, mut devices) = (self.ids(), Vec::new());
        ids.walk(first_id(prefix, after), |id, settled| {
            if devices.len() == limit || !id.starts_with(prefix.as_bytes()) {
                return Ok(ControlFlow::Break(()));
            }
            devices.extend(match settled {
                Some(entry) => ids
                    .newest(entry)
                    .map(|_| Device { id: id_text(id), last_seen: entry.last_seen }),
                None => self.device(id_text(id))?,
            });
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(devices)
    }

    /// The devices whose points are all older than `before`.
    pub fn older_than(
        &mut self,
        before: i64,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Arc<str>>, Error> {
        let (ids, mut found) = (self.ids(), Vec::new());
        ids.walk(first_id("", after), |id, settled| {
            if found.len() == limit {
                return Ok(ControlFlow::Break(()));
            }
            let newest = match settled {
                Some(entry) => ids.newest(entry),
                None => {
                    let (view, entry) = self.look_up(id_text(id))?;
                    view.latest_rows(entry)?.iter().map(|row| row.row().time).max()
                }
            };
            found.extend(newest.filter(|&newest| newest < before).map(|_| id_text(id)));
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found)
    }

    /// The table knows its own count, so this looks only at what has changed since the last checkpoint.
    pub fn count(&mut self) -> Result<u64, Error> {
        let ids = self.ids();
        let mut is_there = |id: &[u8]| {
            Ok::<_, Error>(u64::from(!ids.has_deletes || self.device(id_text(id))?.is_some()))
        };
        let mut count = 0;
        if ids.table.segments().any(|segment| segment.extent.times.start < ids.expired_before) {
            ids.walk(Vec::new(), |id, settled| {
                count += match settled {
                    Some(entry) => u64::from(ids.newest(entry).is_some()),
                    None => is_there(id)?,
                };
                Ok(ControlFlow::Continue(()))
            })?;
            return Ok(count);
        }
        let (mut table, mut known) = (TableReader::new(&ids.table.runs), 0);
        for id in ids.recent_from(&[]) {
            count += is_there(id)?;
            known += u64::from(table.get(id)?.is_some());
        }
        Ok((ids.table.count + count).saturating_sub(known))
    }

    /// Shows `visit` every id that may have points, in order.
    pub fn for_each_id(&self, mut visit: impl FnMut(&[u8])) -> Result<(), Error> {
        self.ids().walk(Vec::new(), |id, _| {
            visit(id);
            Ok(ControlFlow::Continue(()))
        })
    }

    fn ids(&self) -> Ids {
        let state = self.store.state.read();
        let expiries = state.recent_deletes().map(|deletes| deletes.expired_before);
        let expired_before = expiries.max();
        Ids {
            table: state.version.devices.clone(),
            recent: state.memtables().map(Memtable::ids).collect(),
            expired_before: expired_before.unwrap_or(0),
            has_deletes: expired_before.is_some(),
        }
    }
}

impl Ids {
    /// Shows `visit` each id from `next` on, with its entry if no memtable has anything to add to that.
    fn walk(
        &self,
        mut next: Vec<u8>,
        mut visit: impl FnMut(&[u8], Option<DeviceEntry<'_>>) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let mut recent = self.recent_from(&next).peekable();
        let mut table = TableReader::new(&self.table.runs);
        loop {
            let entry = table.next(&mut next)?;
            let mut is_settled = true;
            while let Some(id) = recent.next_if(|id| entry.is_none_or(|entry| *id <= entry.id)) {
                is_settled = entry.is_none_or(|entry| id != entry.id);
                if visit(id, None)?.is_break() {
                    return Ok(());
                }
            }
            let Some(entry) = entry else { return Ok(()) };
            if is_settled && visit(entry.id, Some(entry))?.is_break() {
                return Ok(());
            }
        }
    }

    fn recent_from<'a>(&'a self, first: &[u8]) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        let each = self.recent.iter().map(|ids| ids.from(first).map(|(id, _)| id)).collect_vec();
        each.into_iter().kmerge().dedup()
    }

    /// The time of a settled device's newest point, unless that has expired.
    fn newest(&self, entry: DeviceEntry<'_>) -> Option<i64> {
        entry.rows().map(|row| row.time).max().filter(|&time| time >= self.expired_before)
    }
}

/// The least id that starts with `prefix` and sorts after `after`.
fn first_id(prefix: &str, after: Option<&str>) -> Vec<u8> {
    let past = after.map(|id| [id.as_bytes(), &[0]].concat());
    past.unwrap_or_default().max(prefix.into())
}
