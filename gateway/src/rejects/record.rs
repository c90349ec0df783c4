//! A reject as two catalog entries, both keyed by its arrival time: the record, and a small index entry.

use std::ops::Range;

use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Order};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::access::{Rights, secret};

const VERSION: u8 = 1;
const RECORD_PREFIX: &[u8] = b"reject/";
const INDEX_PREFIX: &[u8] = b"reject-index/";
/// What the keys and the index entry add to a record.
const OVERHEAD_BYTES: u64 = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reject {
    /// When the message arrived, which is also its id.
    #[serde(skip)]
    pub at: i64,
    pub sender: String,
    /// The MQTT topic, or the HTTP method and path.
    pub topic: String,
    pub device: Option<String>,
    pub code: String,
    pub reason: String,
    /// The id of its sender's token, if it had one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub token: String,
    /// What a replay may store. `None` is everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rights: Option<Rights>,
    pub backfill: bool,
    pub origin: Origin,
    /// How many of its points are stored.
    pub stored: usize,
    #[serde(skip)]
    pub payload: Vec<u8>,
}

/// How a replay reads the payload. The topic cannot tell, since an MQTT topic may look like a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    #[default]
    Mqtt,
    Http,
    /// It was refused before any decoder saw it, and may be cut short.
    Unread,
}

/// The ways to say who is noisy, from the narrowest: by topic, by a sender's branch of topics of three, two
/// or one levels, and by sender. A broker or a bridge is one sender for many devices.
pub(super) const GROUPINGS: usize = 5;

/// What eviction, counting and paging need to know, without the payload.
#[derive(Clone, Debug)]
pub(super) struct IndexEntry {
    pub(super) at: i64,
    pub(super) bytes: u64,
    /// A hash for each grouping. Short, which bounds the memory of an eviction.
    pub(super) groups: [u16; GROUPINGS],
    pub(super) code: String,
}

impl Reject {
    /// Without the tokens that its sender put where they do not belong.
    pub fn masked(mut self) -> Self {
        for text in [&mut self.sender, &mut self.topic].into_iter().chain(&mut self.device) {
            *text = secret::mask(text).into();
        }
        let mut payload = Vec::with_capacity(self.payload.len());
        for part in self.payload.utf8_chunks() {
            payload.extend_from_slice(secret::mask(part.valid()).as_bytes());
            payload.extend_from_slice(part.invalid());
        }
        self.payload = payload;
        self
    }

    /// Returns the bytes that it counts for.
    pub fn add_to(&self, changes: &mut Vec<CatalogChange>) -> u64 {
        let mut record = vec![VERSION];
        // A struct of strings always serialises.
        record.put_sized(&serde_json::to_vec(self).unwrap_or_default());
        record.extend_from_slice(&self.payload);
        let bytes = record.len() as u64 + OVERHEAD_BYTES;
        let mut index = vec![VERSION];
        index.put_varint(bytes);
        index.extend(self.groups().into_iter().flat_map(u16::to_le_bytes));
        index.put_sized(self.code.as_bytes());
        changes.push(CatalogChange::put(key(RECORD_PREFIX, self.at), record));
        changes.push(CatalogChange::put(key(INDEX_PREFIX, self.at), index));
        bytes
    }

    fn groups(&self) -> [u16; GROUPINGS] {
        // A client chooses its own name, so with many names it could push out the rejects of others.
        let sender = if self.rights.is_some() { &self.token } else { &self.sender };
        let (topic, sender) = (self.topic.as_bytes(), xxh3_64(sender.as_bytes()));
        let branch = |levels: usize| {
            let end =
                self.topic.match_indices('/').nth(levels - 1).map_or(topic.len(), |(end, _)| end);
            xxh3_64_with_seed(&topic[..end], sender)
        };
        [xxh3_64(topic), branch(3), branch(2), branch(1), sender].map(|hash| hash as u16)
    }

    /// The changes that remove the reject that arrived `at`.
    pub fn removal(at: i64) -> [CatalogChange; 2] {
        [RECORD_PREFIX, INDEX_PREFIX].map(|prefix| CatalogChange::remove(key(prefix, at)))
    }
}

pub(super) async fn read(
    engine: &dyn Engine,
    times: Range<i64>,
    order: Order,
) -> Result<Vec<Reject>, Error> {
    let decode = |entry: &CatalogEntry| {
        let (at, mut reader) = open(entry)?;
        let header = serde_json::from_slice(reader.sized()?).map_err(|_| Malformed)?;
        Ok(Reject { at, payload: reader.0.to_vec(), ..header })
    };
    engine
        .catalog_scan(keys(RECORD_PREFIX, times), order, usize::MAX)
        .await?
        .iter()
        .map(decode)
        .collect()
}

pub(super) async fn index(
    engine: &dyn Engine,
    times: Range<i64>,
    order: Order,
    limit: usize,
) -> Result<Vec<IndexEntry>, Error> {
    let decode = |entry: &CatalogEntry| {
        let (at, mut reader) = open(entry)?;
        let (bytes, mut groups) = (reader.varint()?, [0; GROUPINGS]);
        for group in &mut groups {
            *group = u16::from_le_bytes(reader.array()?);
        }
        Ok(IndexEntry { at, bytes, groups, code: String::from_utf8_lossy(reader.sized()?).into() })
    };
    engine.catalog_scan(keys(INDEX_PREFIX, times), order, limit).await?.iter().map(decode).collect()
}

fn key(prefix: &[u8], at: i64) -> Vec<u8> {
    [prefix, &at.to_be_bytes()].concat()
}

fn keys(prefix: &[u8], times: Range<i64>) -> Range<Vec<u8>> {
    key(prefix, times.start.max(0))..key(prefix, times.end.max(0))
}

fn open(entry: &CatalogEntry) -> Result<(i64, Reader<'_>), Error> {
    let at = i64::from_be_bytes(*entry.key.last_chunk().ok_or(Malformed)?);
    Ok((at, Reader::versioned(&entry.value, VERSION, "a reject")?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let reject = Reject {
            at: 258,
            sender: "s".into(),
            topic: "t".into(),
            payload: b"\xff".into(),
            ..Reject::default()
        };
        let mut changes = Vec::new();
        reject.add_to(&mut changes);
        let header =
            br#"{"sender":"s","topic":"t","device":null,"code":"","reason":"","backfill":false,"origin":"mqtt","stored":0}"#;
        assert_eq!(
            changes[0],
            CatalogChange::put(
                *b"reject/\0\0\0\0\0\0\x01\x02",
                [b"\x01\x6a", &header[..], b"\xff"].concat()
            )
        );
        assert_eq!(changes[1].key, b"reject-index/\0\0\0\0\0\0\x01\x02");
        assert_eq!(changes[1].value.as_ref().unwrap()[..3], [1, 0xad, 1]);
    }
}
