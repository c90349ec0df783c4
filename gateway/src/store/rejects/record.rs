//! A reject as two catalog entries, both keyed by its arrival time: the record, and a small index entry.

use std::ops::Range;

use futures_util::{Stream, stream};
use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{CatalogChange, CatalogEntry, Engine, Error, Order};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{Listing, Origin};
use crate::base::limits::MESSAGE_BYTES_MAX;
use crate::base::secret;
use crate::decode::births::Known;
use crate::store::Format;
use crate::store::access::Rights;
use crate::store::keys::{self, Key, REJECT, REJECT_INDEX};

const FORMAT: Format = Format { version: 1, name: "a reject" };
/// Less than a catalog value holds.
const RECORD_BYTES_MAX: usize = MESSAGE_BYTES_MAX + (512 << 10);
/// What the keys and the index entry add to a record.
const OVERHEAD_BYTES: u64 = 64;
/// What each listing after the first adds to that.
const LISTING_BYTES: u64 = 24;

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
    /// Whether it was imported, and so is no sign of life.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub history: bool,
    pub origin: Origin,
    /// What a Sparkplug message was read with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sparkplug: Option<Known>,
    /// How many of its points are stored.
    pub stored: usize,
    #[serde(skip)]
    pub payload: Vec<u8>,
    /// Where the index by device has it, sorted.
    #[serde(skip)]
    pub listings: Vec<Listing>,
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
    listings: Vec<Listing>,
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
        let record = [&self.header(), &self.payload[..]].concat();
        let record_bytes = record.len();
        // First, so that a write which is stored in part leaves no record that a delete would miss.
        changes.extend(listed(self.at, &self.listings).map(|key| CatalogChange::put(key, [])));
        changes.push(CatalogChange::put(keys::timed(REJECT, self.at), record));
        self.add_entry(record_bytes, &self.listings, changes)
    }

    /// Replaces the listings of a stored reject, and leaves its record alone.
    pub fn relist(&self, listings: Vec<Listing>, changes: &mut Vec<CatalogChange>) {
        // Also those that it has, which damage may have cost.
        changes.extend(listed(self.at, &listings).map(|key| CatalogChange::put(key, [])));
        if listings != self.listings {
            self.add_entry(self.header().len() + self.payload.len(), &listings, changes);
            self.unlist_but(&listings, changes);
        }
    }

    /// Stores `new` in its place.
    pub fn replace(&self, new: &Self, changes: &mut Vec<CatalogChange>) {
        new.add_to(changes);
        self.unlist_but(&new.listings, changes);
    }

    fn unlist_but(&self, kept: &[Listing], changes: &mut Vec<CatalogChange>) {
        let mut gone = self.listings.clone();
        gone.retain(|listing| kept.binary_search(listing).is_err());
        changes.extend(listed(self.at, &gone).map(CatalogChange::remove));
    }

    fn header(&self) -> Vec<u8> {
        let mut header = vec![FORMAT.version];
        // A struct of strings always serialises.
        header.put_sized(&serde_json::to_vec(self).unwrap_or_default());
        if self.sparkplug.is_some() && header.len() + self.payload.len() > RECORD_BYTES_MAX {
            return Self { sparkplug: None, ..self.clone() }.header();
        }
        header
    }

    fn add_entry(
        &self,
        record_bytes: usize,
        listings: &[Listing],
        changes: &mut Vec<CatalogChange>,
    ) -> u64 {
        let further = listings.len().saturating_sub(1) as u64;
        let bytes = record_bytes as u64 + OVERHEAD_BYTES + further * LISTING_BYTES;
        let mut index = vec![FORMAT.version];
        index.put_varint(bytes);
        index.extend(self.groups().into_iter().flat_map(u16::to_le_bytes));
        index.put_sized(self.code.as_bytes());
        index.extend(listings.iter().flat_map(|listing| listing.0.to_le_bytes()));
        changes.push(CatalogChange::put(keys::timed(REJECT_INDEX, self.at), index));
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

    /// The changes that remove it.
    pub fn removal(&self) -> impl Iterator<Item = CatalogChange> {
        removal(self.at, &self.listings)
    }
}

impl IndexEntry {
    pub(super) fn removal(&self) -> impl Iterator<Item = CatalogChange> {
        removal(self.at, &self.listings)
    }

    fn decode(entry: &CatalogEntry) -> Result<Self, Error> {
        let (at, mut reader) = open(entry)?;
        let (bytes, mut groups) = (reader.varint()?, [0; GROUPINGS]);
        for group in &mut groups {
            *group = u16::from_le_bytes(reader.array()?);
        }
        let code = String::from_utf8_lossy(reader.sized()?).into();
        let listings = reader.0.as_chunks().0.iter().map(|&one| Listing(u32::from_le_bytes(one)));
        Ok(Self { at, bytes, groups, code, listings: listings.collect() })
    }
}

fn removal(at: i64, listings: &[Listing]) -> impl Iterator<Item = CatalogChange> {
    let entries = [REJECT, REJECT_INDEX].map(|prefix| keys::timed(prefix, at));
    entries.into_iter().chain(listed(at, listings)).map(CatalogChange::remove)
}

fn listed(at: i64, listings: &[Listing]) -> impl Iterator<Item = Key> {
    listings.iter().map(move |listing| keys::listed_reject(listing.0, at))
}

/// The rejects of a `run` of neighbours, newest first.
pub(super) async fn read(engine: &dyn Engine, run: &[IndexEntry]) -> Result<Vec<Reject>, Error> {
    let Some((newest, oldest)) = run.first().zip(run.last()) else { return Ok(Vec::new()) };
    let (keys, mut rejects) = (range(REJECT, &(oldest.at..newest.at + 1)), Vec::new());
    for entry in engine.catalog_scan(keys, Order::Descending, usize::MAX).await? {
        let (at, mut reader) = open(&entry)?;
        let Ok(place) = run.binary_search_by(|other| at.cmp(&other.at)) else { continue };
        let header: Reject = serde_json::from_slice(reader.sized()?).map_err(|_| Malformed)?;
        let (origin, listings) =
            (header.origin.completed(&header.topic), run[place].listings.clone());
        rejects.push(Reject { at, payload: reader.0.to_vec(), origin, listings, ..header });
    }
    Ok(rejects)
}

/// The entries of the rejects that arrived at `times`, and are still there.
pub(super) async fn index_at(engine: &dyn Engine, times: &[i64]) -> Result<Vec<IndexEntry>, Error> {
    let ranges = times.iter().map(|&at| keys::only(keys::timed(REJECT_INDEX, at))).collect();
    engine.catalog_scan_each(ranges).await?.iter().flatten().map(IndexEntry::decode).collect()
}

/// The entries of the rejects that arrived before `end`, `step` at a time.
pub(super) fn index(
    engine: &dyn Engine,
    end: i64,
    order: Order,
    step: usize,
) -> impl Stream<Item = Result<Vec<IndexEntry>, Error>> {
    stream::try_unfold(Some(0..end), move |times| async move {
        let Some(times) = times else { return Ok(None) };
        let entries = engine.catalog_scan(range(REJECT_INDEX, &times), order, step).await?;
        let entries: Vec<_> =
            entries.iter().map(IndexEntry::decode).collect::<Result<_, Error>>()?;
        let rest = entries.get(step - 1).map(|last| match order {
            Order::Ascending => last.at + 1..end,
            Order::Descending => 0..last.at,
        });
        Ok(Some((entries, rest)))
    })
}

fn range(prefix: &str, times: &Range<i64>) -> Range<Key> {
    keys::timed(prefix, times.start.max(0))..keys::timed(prefix, times.end.max(0))
}

fn open(entry: &CatalogEntry) -> Result<(i64, Reader<'_>), Error> {
    let at = keys::time_of(&entry.key).ok_or(Malformed)?;
    Ok((at, FORMAT.open(&entry.value)?))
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
            listings: vec![Listing::of(b"d")],
            ..Reject::default()
        };
        let mut changes = Vec::new();
        reject.add_to(&mut changes);
        assert_eq!(
            changes.remove(0),
            CatalogChange::put(keys::listed_reject(0xc9c7_a7ca, 258), [])
        );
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
        assert!(changes[1].value.as_ref().unwrap().ends_with(&[0xca, 0xa7, 0xc7, 0xc9]));
    }
}
