//! Reading incidents, acknowledging them, and erasing old ones.

use std::ops::Range;

use foldhash::HashMap;
use saltline_engine::{Catalog, CatalogChange, Error, Order};

use super::incident::FORMAT;
use super::{Id, Incident, State, notices};
use crate::store::keys::{self, Key};

const READ_MAX: usize = 2048;

/// The incidents under some keys, from the last key to the first.
pub struct Newest<'a> {
    catalog: &'a dyn Catalog,
    keys: Range<Key>,
    step: usize,
}

impl<'a> Newest<'a> {
    fn within(catalog: &'a dyn Catalog, keys: Range<Key>) -> Self {
        Self { catalog, keys, step: 8 }
    }

    pub fn firing(catalog: &'a dyn Catalog) -> Self {
        Self::within(catalog, keys::under(keys::INCIDENT_FIRING))
    }

    fn of(catalog: &'a dyn Catalog, device: &str, alert: Option<&str>) -> Self {
        Self::within(catalog, keys::under(&keys::incidents_of(device, alert)))
    }

    pub async fn next(&mut self) -> Result<Option<Vec<Incident>>, Error> {
        if self.keys.is_empty() {
            return Ok(None);
        }
        let page =
            self.catalog.catalog_scan(self.keys.clone(), Order::Descending, self.step).await?;
        self.keys.end = page.get(self.step - 1).map_or(&self.keys.start, |last| &last.key).clone();
        self.step = READ_MAX.min(8 * self.step);
        page.iter().map(|entry| Incident::decode(&entry.value)).collect::<Result<_, _>>().map(Some)
    }
}

/// Those of one alert and device that last until `time` or later, oldest first, and the end of the one before.
pub async fn from(
    catalog: &dyn Catalog,
    alert: &str,
    device: &str,
    time: i64,
) -> Result<(Vec<Incident>, Option<i64>), Error> {
    let (mut pages, mut found, mut before) =
        (Newest::of(catalog, device, Some(alert)), vec![], None);
    while before.is_none()
        && let Some(page) = pages.next().await?
    {
        for incident in page {
            if incident.until() < time {
                before = before.max(Some(incident.until()));
            } else {
                found.push(incident);
            }
        }
    }
    found.sort_by_key(|incident| incident.since);
    Ok((found, before))
}

pub struct Filter {
    pub prefix: String,
    pub device: Option<String>,
    pub alert: Option<String>,
    pub state: Option<State>,
    pub times: Range<i64>,
    pub before: Option<Id>,
}

impl Filter {
    fn admits(&self, incident: &Incident) -> bool {
        incident.device.starts_with(&self.prefix)
            && self.alert.as_ref().is_none_or(|alert| *alert == incident.alert)
            && self.state.is_none_or(|state| state == incident.state())
            && self.before.is_none_or(|id| incident.id < id)
            && incident.overlaps(&self.times)
    }

    /// Up to `limit`, newest first.
    pub async fn read(&self, catalog: &dyn Catalog, limit: usize) -> Result<Vec<Incident>, Error> {
        let is_firing = self.state == Some(State::Firing);
        let prefix = if is_firing { keys::INCIDENT_FIRING } else { keys::INCIDENT };
        let all = keys::under(prefix);
        let end = self.before.map_or(all.end, |id| id.after(prefix));
        let mut pages = match &self.device {
            Some(device) => Newest::of(catalog, device, self.alert.as_deref()),
            None => Newest::within(catalog, all.start..end),
        };
        let mut found = Vec::new();
        // A device's are in the order of their alerts.
        while (found.len() < limit || self.device.is_some())
            && let Some(page) = pages.next().await?
        {
            found.extend(page.into_iter().filter(|incident| self.admits(incident)));
            found.sort_by_key(|incident| std::cmp::Reverse(incident.id));
            found.truncate(limit);
        }
        Ok(found)
    }
}

/// False if there is no such incident. The first acknowledgement stands.
pub async fn acknowledge(catalog: &dyn Catalog, id: Id, now: i64) -> Result<bool, Error> {
    if catalog.catalog_get(&id.after(keys::INCIDENT)).await?.is_none() {
        return Ok(false);
    }
    let key = id.after(keys::INCIDENT_ACKNOWLEDGED);
    if catalog.catalog_get(&key).await?.is_none() {
        catalog.catalog_write(vec![FORMAT.put_json(key, &(id, now))]).await?;
    }
    Ok(true)
}

/// When each of `incidents` was acknowledged, which are newest first.
pub async fn acknowledgements(
    catalog: &dyn Catalog,
    incidents: &[Incident],
) -> Result<HashMap<Id, i64>, Error> {
    let key = |incident: &Incident| incident.id.after(keys::INCIDENT_ACKNOWLEDGED);
    let ends = incidents.last().zip(incidents.first());
    let range = ends.map(|(oldest, newest)| key(oldest)..keys::only(key(newest)).end);
    let entries = catalog.catalog_scan_each(Vec::from_iter(range)).await?;
    entries.iter().flatten().map(|entry| FORMAT.json(&entry.value)).collect()
}

/// The removal of the resolved incidents of `devices`. One that fires must be resolved first.
pub async fn removal(catalog: &dyn Catalog, devices: &[&str]) -> Result<Vec<CatalogChange>, Error> {
    let mut changes = Vec::new();
    for device in devices {
        let mut pages = Newest::of(catalog, device, None);
        while let Some(page) = pages.next().await? {
            changes.extend(page.iter().filter(|it| it.end.is_some()).flat_map(Incident::removal));
        }
    }
    Ok(changes)
}

/// Keeps the newest `count` resolved incidents that end from `oldest` on. Returns how many notices went unsent.
pub async fn trim(catalog: &dyn Catalog, mut count: usize, oldest: i64) -> Result<u64, Error> {
    let (mut pages, mut unsent) = (Newest::within(catalog, keys::under(keys::INCIDENT)), 0);
    while let Some(mut page) = pages.next().await? {
        page.retain(|incident| {
            let is_kept = incident.end.is_none() || count > 0 && incident.until() >= oldest;
            count -= usize::from(is_kept && incident.end.is_some());
            !is_kept
        });
        if !page.is_empty() {
            let mut changes = notices::removal(catalog, &page).await?;
            unsent += changes.len() as u64;
            changes.extend(page.iter().flat_map(Incident::removal));
            catalog.catalog_write(changes).await?;
        }
    }
    Ok(unsent)
}

#[cfg(test)]
mod tests {
    use saltline_engine::embedded::{Embedded, Options};

    use super::*;
    use crate::store::alerts::Ending;
    use crate::store::alerts::notices::{Channel, Queue};

    #[tokio::test(flavor = "multi_thread")]
    async fn trimming_keeps_what_fires_and_the_newest_and_bounds_the_notices() {
        let folder = tempfile::tempdir().unwrap();
        let engine = Embedded::open(folder.path(), Options::default()).await.unwrap();
        let queue = Queue { alert: "a".into(), channel: Channel::Webhook };
        let mut incidents = vec![Incident::new("a", "firing", 0)];
        incidents.extend(
            (1..=100).map(|time| Incident::new("a", "d", time).ended(time + 1, Ending::Cleared)),
        );
        let changes = incidents.iter().flat_map(|it| it.put().into_iter().chain([queue.put(it)]));
        engine.catalog_write(changes.collect()).await.unwrap();

        for (count, oldest, unsent, left) in
            [(3, 0, 97, &[0, 98, 99, 100][..]), (3, 101, 2, &[0, 100])]
        {
            assert_eq!(trim(&engine, count, oldest).await.unwrap(), unsent);
            let waiting = queue.first(&engine, 1000).await.unwrap();
            assert_eq!(Vec::from_iter(waiting.iter().map(|incident| incident.since)), left);
            assert_eq!(from(&engine, "a", "d", 0).await.unwrap().0, waiting[1..]);
        }
    }
}
