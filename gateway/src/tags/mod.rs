//! Devices' tags, in the engine's catalog.
//!
//! ```text
//! "tag/" | device | 0 | key                       version | the value
//! "tagged/" | digest of key and value | device    nothing
//! ```
//!
//! A tag is written without reading what it replaces, so the index can name a device that has lost
//! the tag. Readers check what it finds against the device's own entries.

mod index;
mod known;
mod staged;

use std::collections::BTreeMap;
use std::ops::Range;
use std::str::FromStr;

use saltline_engine::encoding::{Malformed, Reader};
use saltline_engine::{CatalogEntry, Engine, Error, Order, Write};
use saltline_sdk::{InvalidName, check_device_id};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub use self::index::candidates;
pub use self::known::KnownTags;
pub use self::staged::StagedTags;

const VERSION: u8 = 1;
const TAG_PREFIX: &[u8] = b"tag/";

pub type Tags = BTreeMap<String, String>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tag {
    pub key: String,
    pub value: String,
}

impl FromStr for Tag {
    type Err = String;

    /// Reads `key:value`.
    fn from_str(text: &str) -> Result<Self, String> {
        let (colon, _) = text
            .match_indices(':')
            .find(|(at, _)| !text[..*at].ends_with('\\'))
            .ok_or_else(|| format!("{text:?} is not KEY:VALUE, such as site:north"))?;
        let tag = Self { key: text[..colon].replace("\\:", ":"), value: text[colon + 1..].into() };
        check(&tag.key, Some(&tag.value)).map(|()| tag)
    }
}

/// Checks a tag's key, and its value if it has one.
pub fn check(key: &str, value: Option<&str>) -> Result<(), String> {
    let fault = |text| check_device_id(text).err().filter(|error| *error != InvalidName::Dots);
    match (fault(key), value.and_then(fault)) {
        (Some(error), _) => Err(format!("a tag's key {error}")),
        (_, Some(error)) => Err(format!("the value of the tag {key:?} {error}")),
        _ => Ok(()),
    }
}

/// The tags of each of `devices`.
pub async fn of_each(engine: &dyn Engine, devices: &[&str]) -> Result<Vec<Tags>, Error> {
    let ranges = devices.iter().map(|device| keys(device, device)).collect();
    let entries = engine.catalog_scan_each(ranges).await?;
    let tags = |entries: Vec<CatalogEntry>| {
        entries.into_iter().map(|entry| Ok(decode(entry)?.1)).collect::<Result<_, Error>>()
    };
    entries.into_iter().map(tags).collect()
}

/// Like [`of_each`] in one scan, for sorted devices with few others between them.
pub async fn of_neighbours(engine: &dyn Engine, devices: &[&str]) -> Result<Vec<Tags>, Error> {
    let Some((first, last)) = devices.first().zip(devices.last()) else { return Ok(Vec::new()) };
    let mut tags = vec![Tags::new(); devices.len()];
    for entry in engine.catalog_scan(keys(first, last), Order::Ascending, usize::MAX).await? {
        let (device, (key, value)) = decode(entry)?;
        if let Ok(place) = devices.binary_search(&device.as_str()) {
            tags[place].insert(key, value);
        }
    }
    Ok(tags)
}

pub async fn of(engine: &dyn Engine, device: &str) -> Result<Tags, Error> {
    Ok(of_each(engine, &[device]).await?.pop().unwrap_or_default())
}

/// Sets checked tags, and removes those without a value. With `replace`, it removes all others too.
pub async fn change(
    engine: &dyn Engine,
    known: &KnownTags,
    device: &str,
    mut changes: BTreeMap<String, Option<String>>,
    replace: bool,
) -> Result<(), Error> {
    let old = of(engine, device).await?;
    for key in old.keys().filter(|_| replace) {
        changes.entry(key.clone()).or_default();
    }
    let write = Write::to_catalog(Vec::new());
    let mut staged = StagedTags::new(known, write.arrival);
    for (key, value) in &changes {
        staged.force(device, key, old.get(key).map(String::as_str), value.as_deref());
    }
    staged.submit(engine, write).await.await
}

/// Stands for two texts, in the index and in memory.
#[inline]
fn digest(first: &str, second: &str) -> u64 {
    xxh3_64_with_seed(second.as_bytes(), xxh3_64(first.as_bytes()))
}

fn entry_key(device: &str, key: &str) -> Vec<u8> {
    [TAG_PREFIX, device.as_bytes(), &[0], key.as_bytes()].concat()
}

/// The entries of the devices from `first` to `last`. No id holds a byte 0 or 1.
fn keys(first: &str, last: &str) -> Range<Vec<u8>> {
    entry_key(first, "")..[TAG_PREFIX, last.as_bytes(), &[1]].concat()
}

/// The device, and its tag's key and value.
fn decode(entry: CatalogEntry) -> Result<(String, (String, String)), Error> {
    let names = entry.key.strip_prefix(TAG_PREFIX).and_then(|names| str::from_utf8(names).ok());
    let (device, key) = names.and_then(|names| names.split_once('\0')).ok_or(Malformed)?;
    let Reader(value) = Reader::versioned(&entry.value, VERSION, "a tag")?;
    Ok((device.into(), (key.into(), str::from_utf8(value).map_err(|_| Malformed)?.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_digest_never_changes() {
        assert_eq!(digest("site", "north"), 434_702_547_192_848_143);
    }
}
