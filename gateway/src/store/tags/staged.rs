//! The tag changes of one write.

use std::ops::Range;

use foldhash::HashMap;
use futures_util::StreamExt;
use itertools::Itertools;
use saltline_engine::{CatalogChange, Commit, Engine, Error, Scan, Write};

use super::entries::{FORMAT, digest};
use super::timeline::Timeline;
use super::{KnownTags, timeline};
use crate::base::time::SECOND;
use crate::store::keys;

/// A value that a message brings holds from that message's point, if that is no older than this.
const BACKDATING_MAX: i64 = 60 * SECOND;
/// A message that changes a tag again within this time corrects the last change, so that a tag which
/// flaps does not cost a write of its whole past each time.
const SETTLING_TIME: i64 = 3600 * SECOND;

fn change_bytes(device: &str, key: &str, value: Option<&str>) -> usize {
    const BESIDES_TEXTS: usize = 256;
    BESIDES_TEXTS + 2 * device.len() + key.len() + value.map_or(0, str::len)
}

async fn has_point(engine: &dyn Engine, device: &str, times: Range<i64>) -> Result<bool, Error> {
    let first = engine.scan(Scan { limit: Some(1), ..Scan::new(device, times) }).next().await;
    Ok(first.transpose()?.is_some())
}

pub struct StagedTags {
    known: KnownTags,
    now: i64,
    changes: Vec<Change>,
    /// The last change of each slot.
    newest: HashMap<u64, usize>,
    bytes: usize,
}

struct Change {
    /// The digest of the device and the key.
    slot: u64,
    /// The digest of the key and the value.
    tag: u64,
    /// That of the value which it replaces, if that was read.
    old_tag: Option<u64>,
    /// The change of the same slot that it overrules.
    overruled: Option<usize>,
    device: String,
    key: String,
    value: Option<String>,
}

impl StagedTags {
    pub fn new(known: &KnownTags, now: i64) -> Self {
        Self {
            known: known.clone(),
            now,
            changes: Vec::new(),
            newest: HashMap::default(),
            bytes: 0,
        }
    }

    /// Whether the device is sure to have the tag once this write is stored.
    #[inline]
    pub fn has(&self, device: &str, key: &str, value: &str) -> bool {
        let (slot, tag) = (digest(device, key), digest(key, value));
        match self.newest.get(&slot) {
            Some(&place) => self.changes[place].tag == tag,
            None => self.known.has(slot, tag, self.now),
        }
    }

    /// Writes a checked tag, or without a value removes it. `old` is its stored value, if that was read.
    pub fn force(&mut self, device: &str, key: &str, old: Option<&str>, value: Option<&str>) {
        let slot = digest(device, key);
        self.bytes += change_bytes(device, key, value);
        self.changes.push(Change {
            slot,
            // No value is empty or holds a control character.
            tag: digest(key, value.unwrap_or("\0")),
            old_tag: old.map(|old| digest(key, old)),
            overruled: self.newest.insert(slot, self.changes.len()),
            device: device.into(),
            key: key.into(),
            value: value.map(Into::into),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.changes.is_empty()
    }

    /// The device and the key of each change.
    pub fn changed(&self) -> impl Iterator<Item = (&str, &str)> {
        self.changes.iter().map(|change| (&*change.device, &*change.key))
    }

    /// Roughly the memory that it has taken.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Where it ends now, for [`truncate`](Self::truncate).
    pub fn mark(&self) -> usize {
        self.changes.len()
    }

    /// Takes back the changes after `mark`.
    pub fn truncate(&mut self, mark: usize) {
        for change in self.changes.drain(mark..).rev() {
            self.bytes -= change_bytes(&change.device, &change.key, change.value.as_deref());
            match change.overruled {
                Some(place) => self.newest.insert(change.slot, place),
                None => self.newest.remove(&change.slot),
            };
        }
    }

    /// Empties it, and returns the device, key and value of each tag that it set, oldest first.
    pub fn take_set(&mut self) -> Vec<(String, String, String)> {
        let set = |change: Change| Some((change.device, change.key, change.value?));
        self.newest.clear();
        self.bytes = 0;
        self.changes.drain(..).filter_map(set).collect()
    }

    /// For tags that messages have set: adds to `write` what keeps the values that they replace.
    ///
    /// With a `guard`, a first value holds for the past only if the device has no point in the times that this would expire.
    pub async fn keep_past(
        &mut self,
        engine: &dyn Engine,
        write: &mut Write,
        guard: Option<impl Fn(&str, &Timeline, &Timeline) -> Range<i64>>,
    ) -> Result<(), Error> {
        let newest = self.newest.values().map(|&place| &self.changes[place]);
        let changed = newest.filter(|it| guard.is_some() || self.known.may_differ(it.slot, it.tag));
        let by_device = changed.into_group_map_by(|change| change.device.as_str());
        if by_device.is_empty() {
            return Ok(());
        }
        let mut times = HashMap::from_iter(by_device.keys().map(|&id| (id, (self.now, None))));
        for (device, row) in write.points.iter() {
            if let Some((start, latest)) = times.get_mut(device) {
                *start = if row.time > self.now - BACKDATING_MAX {
                    row.time.min(*start)
                } else {
                    *start
                };
                *latest = Some(row.time).max(*latest);
            }
        }
        let (devices, mut outdated) = (Vec::from_iter(by_device.keys().copied()), Vec::new());
        for (device, old) in devices.iter().zip(timeline::of_each(engine, &devices).await?) {
            let (mut new, (start, latest)) = (old.clone(), times[device]);
            for Change { slot, key, value, .. } in &by_device[device] {
                let last = old.past.get(key).and_then(|past| Some(past.last()?.0));
                // Late points are from before the device's last move, and must not undo it.
                if let Some((latest, last)) = latest.zip(last)
                    && latest < last - BACKDATING_MAX
                    && has_point(engine, device, latest + 1..i64::MAX).await?
                {
                    outdated.push(*slot);
                    continue;
                }
                let unsettled = last.filter(|last| self.now - last < SETTLING_TIME);
                let (from, before) =
                    (unsettled.unwrap_or(old.usual_start(key, start)), new.clone());
                new.set(key, value.as_deref(), from);
                if let Some(expiring) = guard.as_ref().map(|guard| guard(device, &before, &new))
                    && !expiring.is_empty()
                    && has_point(engine, device, expiring).await?
                {
                    new = before;
                    new.set(key, value.as_deref(), start);
                }
            }
            write.catalog.extend(new.past_changes(&old, device));
        }
        outdated.iter().for_each(|slot| _ = self.newest.remove(slot));
        Ok(())
    }

    /// Stages the current tags of `new` in place of `old`, and returns the changes to their past.
    pub fn replace(&mut self, device: &str, old: &Timeline, new: &Timeline) -> Vec<CatalogChange> {
        for key in old.current.keys().merge(new.current.keys()).dedup() {
            let [old, new] = [old, new].map(|tags| tags.current.get(key).map(String::as_str));
            if old != new {
                self.force(device, key, old, new);
            }
        }
        new.past_changes(old, device)
    }

    /// Submits `write` together with the changes.
    pub async fn submit(self, engine: &dyn Engine, mut write: Write) -> Commit {
        if self.is_empty() {
            return engine.submit(write).await;
        }
        let mut flight = InFlight {
            known: self.known.clone(),
            slots: Vec::new(),
            devices: Vec::new(),
            submitted: None,
        };
        for (place, change) in self.changes.into_iter().enumerate() {
            if self.newest.get(&change.slot) == Some(&place) {
                flight.slots.push(change.slot);
                let written_before =
                    self.known.begin(change.slot, change.value.as_ref().map(|_| change.tag));
                change.add_to(&mut write.catalog, written_before);
                if flight.devices.last() != Some(&change.device) {
                    flight.devices.push(change.device);
                }
            }
        }
        write.once_stored(move || flight.stored(self.now));
        engine.submit(write).await
    }
}

impl Change {
    fn add_to(&self, catalog: &mut Vec<CatalogChange>, written_before: [Option<u64>; 2]) {
        let listing = |tag| keys::tagged(tag, &self.device);
        let outdated = written_before.into_iter().chain([self.old_tag]).flatten().dedup();
        catalog.extend(
            outdated.filter(|&old| old != self.tag).map(listing).map(CatalogChange::remove),
        );
        let key = keys::tag(&self.device, &self.key);
        match &self.value {
            Some(value) => catalog.extend([
                CatalogChange::put(listing(self.tag), []),
                FORMAT.put(key, value.as_bytes()),
            ]),
            None => catalog.push(CatalogChange::remove(key)),
        }
    }
}

/// Ends its writes however it is dropped.
struct InFlight {
    known: KnownTags,
    slots: Vec<u64>,
    devices: Vec<String>,
    submitted: Option<i64>,
}

impl InFlight {
    fn stored(mut self, submitted: i64) {
        self.submitted = Some(submitted);
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.slots.iter().for_each(|&slot| self.known.end(slot, self.submitted));
        if let Some(watcher) = &self.known.watcher {
            self.devices.iter().for_each(|device| watcher(device));
        }
    }
}
