//! How far imports have moved a device's `last_seen`, so that no alert takes that for a sign of life.

use saltline_engine::{Catalog, Error};
use serde::{Deserialize, Serialize};

use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a note of an import" };

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Import {
    /// That of the last imported write.
    pub arrival: i64,
    /// The time of the newest imported point.
    pub newest: i64,
}

impl Import {
    pub fn join(self, other: Self) -> Self {
        Self { arrival: self.arrival.max(other.arrival), newest: self.newest.max(other.newest) }
    }

    pub async fn of(catalog: &dyn Catalog, device: &str) -> Result<Option<Self>, Error> {
        FORMAT.get_json(catalog, &keys::import(device)).await
    }

    /// Joins each to its device's note.
    pub async fn note(catalog: &dyn Catalog, imports: Vec<(&str, Self)>) -> Result<(), Error> {
        if imports.is_empty() {
            return Ok(());
        }
        let ranges = Vec::from_iter(imports.iter().map(|it| keys::only(keys::import(it.0))));
        let (stored, mut changes) = (catalog.catalog_scan_each(ranges).await?, Vec::new());
        for ((device, import), stored) in imports.into_iter().zip(stored) {
            let old = stored.first().map(|entry| FORMAT.json(&entry.value)).transpose()?;
            changes
                .push(FORMAT.put_json(keys::import(device), &import.join(old.unwrap_or(import))));
        }
        catalog.catalog_write(changes).await
    }
}
