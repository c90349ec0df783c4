//! On a shared store, each gateway's entry: that it is alive, and which sessions the others should read again.

use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};

use super::Stamp;
use super::sessions::Name;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a gateway's changes to MQTT sessions" };

/// About one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum News {
    /// Its record or its subscriptions.
    Changed,
    /// Its queue has a new entry, while its client is connected to another gateway.
    Queued,
    /// Its client has come here, so the gateway of this run should let go of it.
    Wanted(u64),
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Gateway {
    /// When it was written, and by which run.
    pub stamp: Stamp,
    /// The number of the first of its news.
    pub first: u64,
    /// Oldest first, each with its time.
    pub news: Vec<(i64, News, Name)>,
}

impl Gateway {
    pub fn put(&self) -> CatalogChange {
        FORMAT.put_json(self.key(), self)
    }

    pub fn key(&self) -> keys::Key {
        keys::timed(keys::BROKER_GATEWAY, self.stamp.run() as i64)
    }

    pub async fn all(catalog: &dyn Catalog) -> Result<Vec<Self>, Error> {
        let entries = catalog.catalog_scan_each(vec![keys::under(keys::BROKER_GATEWAY)]).await?;
        entries.iter().flatten().map(|entry| FORMAT.json(&entry.value)).collect()
    }
}
