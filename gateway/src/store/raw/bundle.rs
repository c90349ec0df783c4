//! Some messages of one device, as one entry of the catalog.

use std::collections::BTreeMap;

use saltline_engine::encoding::{Malformed, Put, Reader};
use saltline_engine::{CatalogChange, CatalogEntry, Error};

use super::Message;
use crate::store::Format;
use crate::store::keys::{self, Key};

const FORMAT: Format = Format { version: 1, name: "a kept message" };
/// Less gains nothing by itself, and is compressed once it is packed.
const COMPRESSED_BYTES_MIN: usize = 1024;
/// The arrival of the last message, and four bytes that tell bundles with the same apart.
const KEY_END_BYTES: usize = 12;

#[derive(Clone, Default)]
pub struct Bundle {
    pub(super) key: Key,
    /// By arrival. One without bytes is about several devices, and stored apart.
    pub(super) items: BTreeMap<i64, Vec<u8>>,
}

impl Bundle {
    /// Gives it a key of its own under `start`, a [device's prefix](keys::raw).
    pub(super) fn keyed(self, start: Key, suffix: u32) -> Self {
        let last = self.items.keys().next_back().copied().unwrap_or_default();
        Self { key: [keys::timed(start, last), suffix.to_be_bytes().into()].concat(), ..self }
    }

    /// The device of a key, and the time after which its bundle has no message.
    pub(super) fn parts_of(key: &[u8]) -> Result<(&str, i64), Malformed> {
        let (start, end) = key.split_last_chunk::<KEY_END_BYTES>().ok_or(Malformed)?;
        let names = str::from_utf8(start).map_err(|_| Malformed)?;
        let device = names.split_once('/').and_then(|(_, id)| id.strip_suffix('\0'));
        device.zip(keys::time_of(&end[..8])).ok_or(Malformed)
    }

    pub fn bytes(&self) -> usize {
        self.items.values().map(|item| 16 + item.len()).sum()
    }

    /// Those that it holds itself.
    pub fn messages(&self) -> impl Iterator<Item = Result<Message, Error>> {
        let own = self.items.iter().filter(|(_, item)| !item.is_empty());
        own.map(|(at, item)| Ok(Message::decode(*at, item)?))
    }

    /// The arrivals of those that it points to.
    pub fn pointers(&self) -> impl Iterator<Item = i64> {
        self.items.iter().filter(|(_, item)| item.is_empty()).map(|(at, _)| *at)
    }

    /// What stores it, or removes it if it is empty.
    pub(super) fn change(&self) -> CatalogChange {
        if self.items.is_empty() {
            return CatalogChange::remove(self.key.clone());
        }
        let (mut plain, mut previous) = (vec![0], 0);
        for (&at, item) in &self.items {
            plain.put_signed(at - std::mem::replace(&mut previous, at));
            plain.put_sized(item);
        }
        let compress = || zstd::bulk::compress(&plain[1..], zstd::DEFAULT_COMPRESSION_LEVEL).ok();
        match (plain.len() >= COMPRESSED_BYTES_MIN).then(compress).flatten() {
            Some(frame) => FORMAT.put(self.key.clone(), &[&[1], &frame[..]].concat()),
            None => FORMAT.put(self.key.clone(), &plain),
        }
    }

    pub(super) fn decode(CatalogEntry { key, value }: CatalogEntry) -> Result<Self, Error> {
        let mut reader = FORMAT.open(&value)?;
        let plain = match reader.byte()? {
            0 => reader.0.to_vec(),
            _ => zstd::decode_all(reader.0).map_err(|_| Malformed)?,
        };
        let (mut reader, mut items, mut at) = (Reader(&plain), BTreeMap::new(), 0_i64);
        while !reader.is_empty() {
            at = at.wrapping_add(reader.signed()?);
            items.insert(at, reader.sized()?.to_vec());
        }
        Ok(Self { key, items })
    }
}
