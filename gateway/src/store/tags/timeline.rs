//! A device's tags over time. Only a tag that has changed has a past; any other holds at all times.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error, Order};

use super::entries;
use crate::base::limits::{PAGE_MAX, TAG_CHANGES_MAX};
use crate::base::tag::Tags;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "the past of a tag" };

/// Oldest first: a time, and the value that held up to it.
pub type Past = Vec<(i64, Option<String>)>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    pub current: Tags,
    pub past: BTreeMap<String, Past>,
}

impl Timeline {
    pub fn value_at(&self, key: &str, time: i64) -> Option<&String> {
        let past = self.past.get(key).map_or(&[][..], Vec::as_slice);
        match past.get(past.partition_point(|(until, _)| *until <= time)) {
            Some((_, value)) => value.as_ref(),
            None => self.current.get(key),
        }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.current.keys().merge(self.past.keys()).dedup()
    }

    /// Cuts `times` wherever one of `keys` changes, and gives each part its values of those.
    pub fn spans(&self, keys: &[&str], times: &Range<i64>) -> Vec<(Range<i64>, Tags)> {
        let changes = keys.iter().filter_map(|key| self.past.get(*key)).flatten();
        let cuts = changes.map(|(until, _)| *until).filter(|time| times.contains(time));
        let bounds = cuts.chain([times.start, times.end]).sorted().dedup();
        let tags_at = |time| {
            let tag = |key: &&str| Some((key.to_string(), self.value_at(key, time)?.clone()));
            keys.iter().filter_map(tag).collect()
        };
        bounds.tuple_windows().map(|(start, end)| (start..end, tags_at(start))).collect()
    }

    /// From when a value that is set `now` holds, unless it is told. A tag's first value holds for all the past.
    pub fn usual_start(&self, key: &str, now: i64) -> i64 {
        let last = self.past.get(key).and_then(|past| Some(past.last()?.0));
        if last.is_none() && !self.current.contains_key(key) {
            0
        } else {
            now.max(last.unwrap_or(0))
        }
    }

    /// Lets `value` hold from `from` on, in place of whatever did.
    pub fn set(&mut self, key: &str, value: Option<&str>, from: i64) {
        let before = self.value_at(key, from - 1).cloned();
        let mut past = self.past.remove(key).unwrap_or_default();
        past.retain(|(until, _)| *until < from);
        if from > 0 && before.as_deref() != value {
            past.push((from, before));
        }
        past.drain(..past.len().saturating_sub(TAG_CHANGES_MAX));
        self.past.extend((!past.is_empty()).then(|| (key.into(), past)));
        match value {
            Some(value) => self.current.insert(key.into(), value.into()),
            None => self.current.remove(key),
        };
    }

    /// What turns the stored past of `old` into this one's.
    pub fn past_changes(&self, old: &Self, device: &str) -> Vec<CatalogChange> {
        let mut changes = Vec::new();
        for key in self.past.keys().merge(old.past.keys()).dedup() {
            let [new, old] = [self, old].map(|it| it.past.get(key).map_or(&[][..], Vec::as_slice));
            if new == old {
                continue;
            }
            // Only the last change is listed: a range that ends before it is looked into anyway.
            let listing = |past: &[(i64, _)]| {
                let key = keys::timed(keys::tag_changes(key), past.last()?.0);
                Some([&key, device.as_bytes()].concat())
            };
            changes.extend(listing(old).map(CatalogChange::remove));
            changes.extend(listing(new).map(|key| CatalogChange::put(key, [])));
            changes.push(match keys::past_tag(device, key) {
                key if new.is_empty() => CatalogChange::remove(key),
                key => FORMAT.put_json(key, &new),
            });
        }
        changes
    }
}

pub async fn of_each(catalog: &dyn Catalog, devices: &[&str]) -> Result<Vec<Timeline>, Error> {
    let ranges = devices.iter().map(|device| keys::under(&keys::past_tag(device, ""))).collect();
    let (current, past) =
        tokio::try_join!(entries::of_each(catalog, devices), catalog.catalog_scan_each(ranges))?;
    let decode = |entry: &CatalogEntry| {
        let key = entry.key.split(|byte| *byte == 0).nth(1).ok_or(Malformed)?;
        Ok::<_, Error>((String::from_utf8_lossy(key).into_owned(), FORMAT.json(&entry.value)?))
    };
    let timeline = |(current, past): (Tags, Vec<CatalogEntry>)| {
        Ok(Timeline { current, past: past.iter().map(decode).try_collect()? })
    };
    current.into_iter().zip(past).map(timeline).collect()
}

pub async fn of(catalog: &dyn Catalog, device: &str) -> Result<Timeline, Error> {
    Ok(of_each(catalog, &[device]).await?.pop().unwrap_or_default())
}

/// Pages of the devices whose tag `key` has changed after `time`. It may name others too.
pub struct Changed {
    keys: Range<keys::Key>,
    before_id: usize,
}

impl Changed {
    pub fn after(key: &str, time: i64) -> Self {
        let start = keys::timed(keys::tag_changes(key), time.saturating_add(1));
        Self { before_id: start.len(), keys: start..keys::under(&keys::tag_changes(key)).end }
    }

    pub async fn next(&mut self, catalog: &dyn Catalog) -> Result<Option<Vec<String>>, Error> {
        let page = catalog.catalog_scan(self.keys.clone(), Order::Ascending, PAGE_MAX / 10).await?;
        let Some(last) = page.last() else { return Ok(None) };
        self.keys.start = keys::only(last.key.clone()).end;
        let id =
            |entry: &CatalogEntry| String::from_utf8_lossy(&entry.key[self.before_id..]).into();
        Ok(Some(page.iter().map(id).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_changes_agree_with_a_value_for_each_moment() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut timeline, mut moments) = (Timeline::default(), [None; 12]);
            for _ in 0..8 {
                let (value, from) =
                    ([None, Some("a"), Some("b")][random.usize(..3)], random.usize(..12));
                timeline.set("k", value, from as i64);
                moments[from..].fill(value);
                let spans = timeline.spans(&["k"], &(0..12));
                let spelled = spans.iter().flat_map(|(times, tags)| {
                    times.clone().map(|_| tags.get("k").map(String::as_str))
                });
                assert_eq!(spelled.collect_vec(), moments);
                assert_eq!(spans.len(), moments.iter().dedup().count());
            }
        }
    }
}
