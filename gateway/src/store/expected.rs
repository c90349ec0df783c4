//! The devices that tags or a token name, whether or not they have sent a point.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use itertools::Itertools;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error, Order};

use crate::base::limits::PAGE_BYTES_MAX;
use crate::base::time;
use crate::store::Format;
use crate::store::keys::{self, Key};

const FORMAT: Format = Format { version: 1, name: "the device of a token" };

/// Lists a device's token under the device.
pub fn token_entry(device: &str, id: &str, expires: Option<i64>) -> CatalogChange {
    FORMAT.put_json(keys::token_of(device, id), &expires)
}

/// Those of `devices` that have a token.
pub async fn with_tokens(
    catalog: &dyn Catalog,
    devices: &[&str],
) -> Result<HashSet<String>, Error> {
    let ranges = Vec::from_iter(devices.iter().map(|id| keys::under(&keys::token_of(id, ""))));
    let entries =
        if ranges.is_empty() { Vec::new() } else { catalog.catalog_scan_each(ranges).await? };
    let valid = entries.iter().flatten().filter(|entry| is_valid(entry));
    valid.map(|entry| device_of(keys::TOKEN_OF, entry).map(String::from)).collect()
}

/// One step through the ids that start with `prefix`, after `after` and up to `last`, reading `count` entries.
///
/// Returns them in order, and the id up to which they are complete if that comes before `last`.
pub async fn step(
    catalog: &dyn Catalog,
    (prefix, after, last): (&str, &str, Option<&str>),
    count: usize,
) -> Result<(Vec<Arc<str>>, Option<String>), Error> {
    let (mut ids, mut cuts) = (Vec::new(), Vec::new());
    for kind in [keys::TAG, keys::TOKEN_OF] {
        let key = |id: &str, end: &[u8]| -> Key { [kind, id.as_bytes(), end].concat() };
        // UTF-8 has no byte 0xff.
        let end = last.map_or(key(prefix, &[0xff]), |last| key(last, &[1]));
        let range: Range<Key> = key(prefix, &[]).max(key(after, &[1]))..end;
        let count = count.min(PAGE_BYTES_MAX / 256);
        if range.is_empty() {
            continue;
        }
        let entries = catalog.catalog_scan(range, Order::Ascending, count).await?;
        for entry in entries.iter().filter(|entry| kind == keys::TAG || is_valid(entry)) {
            ids.push(Arc::<str>::from(device_of(kind, entry)?));
        }
        if let Some(last) = entries.get(count - 1) {
            let id = device_of(kind, last)?;
            // Its valid token may be the next entry.
            ids.extend(with_tokens(catalog, &[id]).await?.into_iter().map(Arc::from));
            cuts.push(id.to_owned());
        }
    }
    let cut = cuts.into_iter().min();
    ids.retain(|id| cut.as_ref().is_none_or(|cut| **id <= **cut));
    Ok((ids.into_iter().sorted().dedup().collect(), cut))
}

fn is_valid(entry: &CatalogEntry) -> bool {
    FORMAT.json::<Option<i64>>(&entry.value).ok().flatten().is_none_or(|end| end > time::now())
}

fn device_of<'a>(kind: &[u8], entry: &'a CatalogEntry) -> Result<&'a str, Error> {
    let names = entry.key.strip_prefix(kind).and_then(|names| str::from_utf8(names).ok());
    Ok(names.and_then(|names| names.split_once('\0')).ok_or(Malformed)?.0)
}
