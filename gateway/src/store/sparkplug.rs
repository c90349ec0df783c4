//! What is kept of a Sparkplug edge node: its session, and the last birth of it and of each of its devices.
//!
//! The times here are arrivals, made to rise with each change of a node, whichever gateway makes it.

use std::collections::{BTreeMap, BTreeSet};

use saltline_engine::{CatalogChange, Engine, Error, Order};
use serde::{Deserialize, Serialize};

use super::{Format, keys};
use crate::decode::births::Birth;

const SESSION: Format = Format { version: 1, name: "a Sparkplug node's session" };
const BIRTH: Format = Format { version: 1, name: "a Sparkplug birth" };
const SESSIONS_PER_PAGE: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Session {
    /// When it, or any birth of the node, last changed.
    pub changed: i64,
    /// Earlier births may have been replaced.
    pub births_from: i64,
    /// The node's last death.
    pub died: i64,
    pub bd_seq: Option<u64>,
    /// The `bdSeq` of the connection before, if its will has not come.
    pub awaited: Option<u64>,
    /// That of the last message.
    pub seq: Option<u8>,
    /// When `bdSeq` last showed that a whole connection, with its births, was missed.
    #[serde(default)]
    pub skipped: i64,
    /// Whether it was last heard on a gateway's own listener.
    #[serde(default)]
    pub is_direct: bool,
}

/// Of a node or a device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LastBirth<Metrics = Birth> {
    pub born: i64,
    /// Each birth from then on has declared the same.
    pub same_since: i64,
    /// Whether a death of the device, or a birth that could not be read, has come since.
    pub has_ended: bool,
    /// When it last came online, or 0 after its death.
    pub online: i64,
    pub metrics: Metrics,
}

impl Session {
    pub fn put(&self, node: &str) -> CatalogChange {
        SESSION.put_json(keys::sparkplug_session(node), self)
    }

    pub async fn get(engine: &dyn Engine, node: &str) -> Result<Option<Self>, Error> {
        SESSION.get_json(engine, &keys::sparkplug_session(node)).await
    }
}

impl<Metrics> LastBirth<Metrics> {
    pub fn is_online(&self, session: &Session) -> bool {
        self.online > session.died
    }
}

impl LastBirth {
    pub fn put(&self, device: &str) -> CatalogChange {
        BIRTH.put_json(keys::birth(device), self)
    }
}

/// The next page of sessions, each with its node's id. It is empty after the last.
pub async fn sessions(engine: &dyn Engine, after: &str) -> Result<Vec<(String, Session)>, Error> {
    let range = keys::only(keys::sparkplug_session(after)).end..keys::under(keys::SPARKPLUG).end;
    let entries = engine.catalog_scan(range, Order::Ascending, SESSIONS_PER_PAGE).await?;
    let node = |key: &[u8]| String::from_utf8_lossy(&key[keys::SPARKPLUG.len()..]).into_owned();
    entries.iter().map(|entry| Ok((node(&entry.key), SESSION.json(&entry.value)?))).collect()
}

/// The ids of those of a node and its devices that are online.
pub async fn online(
    engine: &dyn Engine,
    node: &str,
    session: &Session,
) -> Result<Vec<String>, Error> {
    let mut ids = Vec::new();
    for entry in engine.catalog_scan_each(keys::births(node).into()).await?.iter().flatten() {
        let last: LastBirth<serde::de::IgnoredAny> = BIRTH.json(&entry.value)?;
        ids.extend(last.is_online(session).then(|| keys::device_of_birth(&entry.key)));
    }
    Ok(ids)
}

/// Those of a node and its devices, by their ids.
pub async fn births(engine: &dyn Engine, node: &str) -> Result<BTreeMap<String, LastBirth>, Error> {
    let found = engine.catalog_scan_each(keys::births(node).into()).await?;
    let entries = found.iter().flatten();
    entries
        .map(|entry| Ok((keys::device_of_birth(&entry.key), BIRTH.json(&entry.value)?)))
        .collect()
}

/// Whether the births of `device` before and after `time` have declared the same.
pub async fn is_confirmed(engine: &dyn Engine, device: &str, time: i64) -> Result<bool, Error> {
    let last: Option<LastBirth<serde::de::IgnoredAny>> =
        BIRTH.get_json(engine, &keys::birth(device)).await?;
    Ok(last.is_some_and(|last| (last.same_since..last.born).contains(&time)))
}

/// `GROUP/NODE`, if `device` could be a Sparkplug node or device.
pub fn node_of(device: &str) -> Option<&str> {
    let mut slashes = device.match_indices('/').map(|(at, _)| at);
    match [(); 3].map(|()| slashes.next()) {
        [Some(_), end, None] => Some(&device[..end.unwrap_or(device.len())]),
        _ => None,
    }
}

/// The removal of the births of `devices`, and of each session that then has none.
pub async fn removal(engine: &dyn Engine, devices: &[&str]) -> Result<Vec<CatalogChange>, Error> {
    let candidates = devices.iter().filter(|device| node_of(device).is_some());
    let ranges: Vec<_> = candidates.map(|device| keys::only(keys::birth(device))).collect();
    if ranges.is_empty() {
        return Ok(Vec::new());
    }
    let found = engine.catalog_scan_each(ranges).await?;
    let mut gone = BTreeSet::from_iter(found.into_iter().flatten().map(|entry| entry.key));
    let ids = Vec::from_iter(gone.iter().map(|key| keys::device_of_birth(key)));
    let mut nodes = BTreeMap::<_, usize>::new();
    ids.iter().filter_map(|id| node_of(id)).for_each(|node| *nodes.entry(node).or_default() += 1);
    for (node, count) in nodes {
        let mut has_others = false;
        for range in keys::births(node) {
            let entries = engine.catalog_scan(range, Order::Ascending, count + 1).await?;
            has_others |= entries.iter().any(|entry| !gone.contains(&entry.key));
        }
        gone.extend((!has_others).then(|| keys::sparkplug_session(node)));
    }
    Ok(gone.into_iter().map(CatalogChange::remove).collect())
}
