//! The notices that are not sent yet. A notice is an incident as it was when it fired or was resolved.

use foldhash::HashSet;
use itertools::Itertools;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, Error, Order};

use super::incident::FORMAT;
use super::{Id, Incident, State};
use crate::store::keys::{self, AlertPart, Key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Channel {
    Webhook,
    Topic,
}

impl Channel {
    pub const ALL: [Self; 2] = [Self::Webhook, Self::Topic];

    pub fn failure(self) -> AlertPart {
        if self == Self::Webhook { AlertPart::WebhookFailure } else { AlertPart::TopicFailure }
    }
}

/// Its notices are in the order of their incidents' starts, and firing comes before resolved.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Queue {
    pub alert: String,
    pub channel: Channel,
}

impl Queue {
    fn prefix(&self) -> Key {
        keys::notices(&self.alert, self.channel as u8)
    }

    fn key(&self, id: Id, state: State) -> Key {
        [id.after(self.prefix()), vec![state as u8]].concat()
    }

    pub fn put(&self, notice: &Incident) -> CatalogChange {
        FORMAT.put_json(self.key(notice.id, notice.state()), notice)
    }

    pub fn remove(&self, id: Id, state: State) -> CatalogChange {
        CatalogChange::remove(self.key(id, state))
    }

    pub fn removal(&self, notices: &[Incident]) -> Vec<CatalogChange> {
        notices.iter().map(|notice| self.remove(notice.id, notice.state())).collect()
    }

    /// Whether the notice that the incident fires still waits.
    pub async fn has_firing(&self, catalog: &dyn Catalog, id: Id) -> Result<bool, Error> {
        Ok(catalog.catalog_get(&self.key(id, State::Firing)).await?.is_some())
    }

    pub async fn first(&self, catalog: &dyn Catalog, limit: usize) -> Result<Vec<Incident>, Error> {
        let entries = catalog.catalog_scan(keys::under(&self.prefix()), Order::Ascending, limit);
        entries.await?.iter().map(|entry| Incident::decode(&entry.value)).collect()
    }

    /// Those that are not empty.
    pub async fn all(catalog: &dyn Catalog) -> Result<Vec<Self>, Error> {
        let (mut all, mut left) = (Vec::new(), keys::under(keys::ALERT_NOTICE));
        while let Some(first) = catalog.catalog_scan(left.clone(), Order::Ascending, 1).await?.pop()
        {
            let alert = Incident::decode(&first.value)?.alert;
            let mut queues =
                Channel::ALL.map(|channel| Self { alert: alert.clone(), channel }).into_iter();
            let queue = queues.find(|it| first.key.starts_with(&it.prefix())).ok_or(Malformed)?;
            left.start = keys::under(&queue.prefix()).end;
            all.push(queue);
        }
        Ok(all)
    }
}

/// The removal of the notices of `incidents`, which are newest first.
pub(super) async fn removal(
    catalog: &dyn Catalog,
    incidents: &[Incident],
) -> Result<Vec<CatalogChange>, Error> {
    let Some((newest, oldest)) = incidents.first().zip(incidents.last()) else { return Ok(vec![]) };
    let alerts = incidents.iter().map(|incident| &incident.alert).unique();
    let ranges = alerts.cartesian_product(Channel::ALL).map(|(alert, channel)| {
        let queue = Queue { alert: alert.clone(), channel };
        queue.key(oldest.id, State::Firing)..keys::only(queue.key(newest.id, State::Resolved)).end
    });
    let ranges = Vec::from_iter(ranges);
    let (ids, mut changes) = (HashSet::from_iter(incidents.iter().map(|it| it.id)), Vec::new());
    for entry in catalog.catalog_scan_each(ranges).await?.into_iter().flatten() {
        if ids.contains(&Incident::decode(&entry.value)?.id) {
            changes.push(CatalogChange::remove(entry.key));
        }
    }
    Ok(changes)
}
