//! What belongs to whoever used it first: a name of a device, and the database without a prefix.
//!
//! The catalog has no compare-and-set. So a claim is written and then read back with its rivals: of two
//! gateways that claim at once, at least one sees the other and withdraws.

use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Engine, Error, Order, Write};
use xxhash_rust::xxh3::xxh3_64;

use super::Format;
use super::keys::{self, Key};
use crate::base::time;

const NAME: Format = Format { version: 1, name: "the record of a name" };
const DATABASE: Format = Format { version: 1, name: "the record of the first database" };

/// For the key of each name that is taken, the digests of its origins. There is one, but for a moment.
pub type Holders = HashMap<Key, Vec<u64>>;

/// Of `names`, which are [keys of claims](keys::claim), and perhaps of others.
pub async fn holders(engine: &dyn Engine, names: &[Key]) -> Result<Holders, Error> {
    // One range for each device.
    let mut spans = HashMap::<_, Range<&Key>>::default();
    for name in names {
        let span = spans.entry(name.split(|byte| *byte == 0).next()).or_insert(name..name);
        *span = span.start.min(name)..span.end.max(name);
    }
    let ranges = spans.values().map(|span| span.start.clone()..keys::under(span.end).end).collect();
    let mut holders = Holders::default();
    for entry in engine.catalog_scan_each(ranges).await?.iter().flatten() {
        if let Some((name, origin)) = entry.key.split_last_chunk() {
            holders.entry(name.to_vec()).or_default().push(u64::from_be_bytes(*origin));
        }
    }
    Ok(holders)
}

/// Records that each name stands for its origin.
pub async fn claim_names(engine: &dyn Engine, new: Vec<(Key, Vec<u8>)>) -> Result<(), Error> {
    let key = |(name, origin): &(Key, Vec<u8>)| [name, &xxh3_64(origin).to_be_bytes()[..]].concat();
    let catalog = new.iter().map(|claim| NAME.put(key(claim), &claim.1)).collect();
    // No upkeep, so a disk that is nearly full refuses it, as it would the points.
    engine.write(Write { catalog, arrival: time::now(), ..Write::default() }).await?;
    if !engine.is_shared() {
        return Ok(());
    }
    let holders =
        holders(engine, &Vec::from_iter(new.iter().map(|(name, _)| name.clone()))).await?;
    let contested =
        new.iter().filter(|(name, _)| holders.get(name).is_some_and(|all| all.len() > 1));
    withdraw(engine, contested.map(key).collect(), "what a name stands for").await
}

/// Oldest first. With a `scope`, those that only its tokens have claimed.
pub async fn first_databases(
    engine: &dyn Engine,
    scope: Option<&str>,
) -> Result<Vec<String>, Error> {
    let name =
        |entry: &CatalogEntry| Ok(String::from_utf8_lossy(DATABASE.open(&entry.value)?.0).into());
    let range = keys::under(&keys::first_database(scope));
    engine.catalog_scan(range, Order::Ascending, usize::MAX).await?.iter().map(name).collect()
}

/// Returns the first database, which is `name` if there was none.
pub async fn claim_database(
    engine: &dyn Engine,
    scope: Option<&str>,
    name: &str,
) -> Result<String, Error> {
    if let Some(first) = first_databases(engine, scope).await?.into_iter().next() {
        return Ok(first);
    }
    let mut key = keys::timed(keys::first_database(scope), time::now());
    key.extend(fastrand::u64(..).to_be_bytes());
    engine.catalog_write(vec![DATABASE.put(key.clone(), name.as_bytes())]).await?;
    let is_contested = first_databases(engine, scope).await?.iter().any(|claimed| claimed != name);
    withdraw(engine, Vec::from_iter(is_contested.then_some(key)), "the first database").await?;
    Ok(name.into())
}

/// Fails unless `contested` is empty.
async fn withdraw(engine: &dyn Engine, contested: Vec<Key>, what: &str) -> Result<(), Error> {
    if contested.is_empty() {
        return Ok(());
    }
    engine.catalog_write(contested.into_iter().map(CatalogChange::remove).collect()).await?;
    Err(Error::Unavailable(format!("another gateway is recording {what}")))
}

/// What a claimed name stands for: a measurement, a field and labels.
#[derive(serde::Deserialize)]
pub struct Origin(String, String, Vec<(String, String)>);

impl Origin {
    /// Empty for a claim to the device's id.
    pub fn measurement(&self) -> &str {
        &self.0
    }

    pub fn field(&self) -> &str {
        &self.1
    }

    pub fn labels(&self) -> impl Iterator<Item = (&String, &String)> {
        self.2.iter().map(|(key, value)| (key, value))
    }
}

/// For each of `devices`, its claimed names.
pub async fn origins(
    catalog: &dyn Catalog,
    devices: &[&str],
) -> Result<Vec<BTreeMap<String, Origin>>, Error> {
    let ranges = devices.iter().map(|device| keys::under(&keys::claims(device))).collect();
    let all = catalog.catalog_scan_each(ranges).await?;
    let origin = |entry: &CatalogEntry| {
        let name = entry.key.split(|byte| *byte == 0).nth(1).unwrap_or_default();
        Ok((String::from_utf8_lossy(name).into(), NAME.json(&entry.value)?))
    };
    all.iter().map(|entries| entries.iter().map(origin).collect()).collect()
}
