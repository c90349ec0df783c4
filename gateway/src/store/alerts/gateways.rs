//! On a shared store, each gateway's sign of life. The one that joined first judges and sends for all.

use foldhash::HashSet;
use saltline_engine::{Catalog, CatalogChange, Error};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a gateway's part in alerts" };
/// They fit in one value of the catalog. Any others are looked at every few minutes.
const WATCHED_MAX: usize = 2_000_000;

#[derive(Default, Serialize, Deserialize)]
pub struct Heartbeat {
    pub run: i64,
    pub time: i64,
    /// Since when its heartbeats have had no gap.
    pub joined: i64,
    /// The starts and ends of the last times in which no gateway took points.
    pub outages: Vec<[i64; 2]>,
    /// The digest of the list of watched devices that it has stored last.
    pub watched: u64,
}

impl Heartbeat {
    pub fn put(&self) -> CatalogChange {
        FORMAT.put_json(keys::timed(keys::ALERT_GATEWAY, self.run), self)
    }

    pub fn removal(&self) -> CatalogChange {
        CatalogChange::remove(keys::timed(keys::ALERT_GATEWAY, self.run))
    }

    pub async fn all(catalog: &dyn Catalog) -> Result<Vec<Self>, Error> {
        let entries = catalog.catalog_scan_each(vec![keys::under(keys::ALERT_GATEWAY)]).await?;
        entries.iter().flatten().map(|entry| FORMAT.json(&entry.value)).collect()
    }
}

/// Stores the digests of the devices that the leader watches, unless `stored` is their digest. Returns that.
pub async fn put_watched(
    catalog: &dyn Catalog,
    mut devices: Vec<u32>,
    stored: u64,
) -> Result<u64, Error> {
    devices.sort_unstable();
    let bytes = Vec::from_iter(devices.into_iter().take(WATCHED_MAX).flat_map(u32::to_le_bytes));
    let digest = xxh3_64(&bytes);
    if digest != stored {
        catalog.catalog_write(vec![FORMAT.put(keys::ALERT_WATCHED, &bytes)]).await?;
    }
    Ok(digest)
}

pub async fn watched(catalog: &dyn Catalog) -> Result<HashSet<u32>, Error> {
    let Some(value) = catalog.catalog_get(keys::ALERT_WATCHED).await? else {
        return Ok(HashSet::default());
    };
    Ok(FORMAT.open(&value)?.0.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}
