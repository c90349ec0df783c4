//! Notes that keep tags from being erased with points that had expired before the tags were set.

use foldhash::HashMap;
use saltline_engine::{Catalog, CatalogChange, Error, Order};

use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a note on tags" };
const NOTES_PER_READ: usize = 2000;

/// Says that the device had no point from `oldest_kept` on when its tags were set.
pub fn note(device: &str, oldest_kept: i64) -> CatalogChange {
    FORMAT.put_json(keys::kept_tags(device), &oldest_kept)
}

/// The time in the note of each device from `first` to `last` that has one.
pub async fn between(
    catalog: &dyn Catalog,
    first: &str,
    last: &str,
) -> Result<HashMap<String, i64>, Error> {
    let range = keys::kept_tags(first)..keys::only(keys::kept_tags(last)).end;
    let notes = catalog.catalog_scan(range, Order::Ascending, usize::MAX).await?;
    let id = |key: &[u8]| String::from_utf8_lossy(&key[keys::KEPT_TAGS.len()..]).into_owned();
    notes.iter().map(|note| Ok((id(&note.key), FORMAT.json(&note.value)?))).collect()
}

/// Removes the notes about points that are all erased now.
pub async fn remove_before(catalog: &dyn Catalog, erased_before: i64) -> Result<(), Error> {
    let mut left = keys::under(keys::KEPT_TAGS);
    loop {
        let notes = catalog.catalog_scan(left.clone(), Order::Ascending, NOTES_PER_READ).await?;
        let Some(last) = notes.last() else { return Ok(()) };
        left.start = keys::only(last.key.clone()).end;
        let mut done = Vec::new();
        for note in notes {
            if FORMAT.json::<i64>(&note.value)? <= erased_before {
                done.push(CatalogChange::remove(note.key));
            }
        }
        catalog.catalog_write(done).await?;
    }
}
