//! Reading devices' tags.

use std::ops::Range;

use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogEntry, Error, Order};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::base::tag::Tags;
use crate::store::Format;
use crate::store::keys::{self, Key};

pub(super) const FORMAT: Format = Format { version: 1, name: "a tag" };
const TAGS_PER_READ: usize = 2000;

/// The tags of each of `devices`.
pub async fn of_each(catalog: &dyn Catalog, devices: &[&str]) -> Result<Vec<Tags>, Error> {
    let ranges = devices.iter().map(|device| range(device, device)).collect();
    let entries = catalog.catalog_scan_each(ranges).await?;
    let tags = |entries: Vec<CatalogEntry>| {
        let tag = |entry| decode(entry).map(|(_, key, value)| (key.into(), value.into()));
        entries.iter().map(tag).collect::<Result<_, Error>>()
    };
    entries.into_iter().map(tags).collect()
}

/// Like [`of_each`] in one scan, for sorted devices with few others between them.
pub async fn of_neighbours(catalog: &dyn Catalog, devices: &[&str]) -> Result<Vec<Tags>, Error> {
    let Some((first, last)) = devices.first().zip(devices.last()) else { return Ok(Vec::new()) };
    let mut tags = vec![Tags::new(); devices.len()];
    for entry in catalog.catalog_scan(range(first, last), Order::Ascending, usize::MAX).await? {
        let (device, key, value) = decode(&entry)?;
        if let Ok(place) = devices.binary_search(&device) {
            tags[place].insert(key.into(), value.into());
        }
    }
    Ok(tags)
}

pub async fn of(catalog: &dyn Catalog, device: &str) -> Result<Tags, Error> {
    Ok(of_each(catalog, &[device]).await?.pop().unwrap_or_default())
}

/// Shows `visit` the device, key and value of every tag.
pub(super) async fn for_each(
    catalog: &dyn Catalog,
    mut visit: impl FnMut(&str, &str, &str),
) -> Result<(), Error> {
    let mut left = keys::under(keys::TAG);
    loop {
        let entries = catalog.catalog_scan(left.clone(), Order::Ascending, TAGS_PER_READ).await?;
        let Some(last) = entries.last() else { return Ok(()) };
        left.start = keys::only(last.key.clone()).end;
        for entry in &entries {
            let (device, key, value) = decode(entry)?;
            visit(device, key, value);
        }
    }
}

/// Stands for two texts, in the index and in memory.
#[inline]
pub(super) fn digest(first: &str, second: &str) -> u64 {
    xxh3_64_with_seed(second.as_bytes(), xxh3_64(first.as_bytes()))
}

/// The entries of the devices from `first` to `last`.
fn range(first: &str, last: &str) -> Range<Key> {
    keys::tag(first, "")..keys::under(&keys::tag(last, "")).end
}

/// The device, and its tag's key and value.
fn decode(entry: &CatalogEntry) -> Result<(&str, &str, &str), Error> {
    let names = entry.key.strip_prefix(keys::TAG).and_then(|names| str::from_utf8(names).ok());
    let (device, key) = names.and_then(|names| names.split_once('\0')).ok_or(Malformed)?;
    let value = FORMAT.open(&entry.value)?.0;
    Ok((device, key, str::from_utf8(value).map_err(|_| Malformed)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_digest_never_changes() {
        assert_eq!(digest("site", "north"), 434_702_547_192_848_143);
    }
}
