//! Deletes whose messages the broker has not erased yet. Until it has, they hide those messages.

use std::ops::Range;

use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};

use super::Message;
use crate::base::time;
use crate::store::access::Principal;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a delete of retained and queued messages" };

#[derive(Serialize, Deserialize)]
struct Deletion {
    device: String,
    arrivals: Range<i64>,
}

/// Hides the device's messages that have arrived within `times`. `None` if no message was ever stored.
pub async fn note(
    catalog: &dyn Catalog,
    device: &str,
    times: &Range<i64>,
) -> Result<Option<CatalogChange>, Error> {
    let arrivals = times.start..times.end.min(time::now());
    let key = keys::timed(keys::BROKER_DELETED, fastrand::i64(..));
    let note = |_| FORMAT.put_json(key, &Deletion { device: device.into(), arrivals });
    Ok(catalog.catalog_get(keys::BROKER_CLOCK).await?.map(note))
}

#[derive(Default)]
pub struct Deletions {
    /// By device.
    sorted: Vec<Deletion>,
    keys: Vec<keys::Key>,
}

impl Deletions {
    pub async fn read(catalog: &dyn Catalog) -> Result<Self, Error> {
        let mut all = Self::default();
        let entries = catalog.catalog_scan_each(vec![keys::under(keys::BROKER_DELETED)]).await?;
        for entry in entries.into_iter().flatten() {
            all.sorted.push(FORMAT.json(&entry.value)?);
            all.keys.push(entry.key);
        }
        all.sorted.sort_by(|one, other| one.device.cmp(&other.device));
        Ok(all)
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn hides(&self, message: &Message) -> bool {
        let Some((first, last)) = message.visibility.device_ends() else { return false };
        let start = self.sorted.partition_point(|deletion| *deletion.device < *first);
        let within = self.sorted[start..].iter().take_while(|deletion| *deletion.device <= *last);
        within.into_iter().any(|deletion| {
            deletion.arrivals.contains(&message.arrival)
                && message.visibility.may_be_about(&deletion.device)
        })
    }

    /// Whether a reader gets a stored message now. Its rights are checked each time, as it is delivered.
    pub fn lets(&self, reader: &Principal, message: &Message) -> bool {
        message.visibility.includes(reader, &message.topic) && !self.hides(message)
    }

    pub fn removal(self) -> Vec<CatalogChange> {
        self.keys.into_iter().map(CatalogChange::remove).collect()
    }
}
