//! A command in the catalog: a small record of its state, and apart from that its payload.
//!
//! It exists only while it has both. So one that was half stored, or delivered as it was deleted, never shows.

use std::fmt;
use std::str::FromStr;

use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error, Order};
use serde::Serialize;
use utoipa::ToSchema;

use crate::base::limits::COMMAND_HISTORY_TIME;
use crate::base::time;
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a command" };
const ID_BYTES: usize = 12;
/// What a command counts as besides its payload.
const OVERHEAD_BYTES: u64 = 256;

/// When it was sent, and a random number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub time: i64,
    random: u32,
}

impl Id {
    /// Later than `last` whatever the clock says, so that a device's commands keep their order.
    pub(super) fn after(last: Option<Self>, now: i64) -> Self {
        let time = last.map_or(now, |last| now.max(last.time.saturating_add(1)));
        Self { time, random: fastrand::u32(..) }
    }

    /// For firmware that keeps a request's number in an `int`.
    pub fn number(self) -> u32 {
        self.random >> 1
    }

    pub(super) fn bytes(self) -> Vec<u8> {
        [&self.time.to_be_bytes()[..], &self.random.to_be_bytes()].concat()
    }

    pub(super) fn at_end_of(key: &[u8]) -> Result<Self, Malformed> {
        let (rest, random) = key.split_last_chunk().ok_or(Malformed)?;
        let time = keys::time_of(rest).ok_or(Malformed)?;
        Ok(Self { time, random: u32::from_be_bytes(*random) })
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}{:08x}", self.time, self.random)
    }
}

impl FromStr for Id {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let number = u128::from_str_radix(text, 16).ok().filter(|_| text.len() == 2 * ID_BYTES);
        Self::at_end_of(&number.ok_or(Malformed)?.to_be_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
#[schema(as = CommandState)]
pub enum State {
    Pending,
    Delivered,
    Expired,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Command {
    pub id: Id,
    pub expires: i64,
    pub delivered: Option<i64>,
    /// A digest of the id of the token that sent it.
    pub(super) sender: u64,
    pub(super) payload_bytes: u32,
}

impl Command {
    pub fn state(&self, now: i64) -> State {
        match self.delivered {
            Some(_) => State::Delivered,
            None if self.expires <= now => State::Expired,
            None => State::Pending,
        }
    }

    pub(super) fn is_pending(&self, now: i64) -> bool {
        self.state(now) == State::Pending
    }

    /// Whether it has ended too long ago to be kept.
    pub(super) fn is_outdated(&self, now: i64) -> bool {
        self.delivered.unwrap_or(self.expires) < now - time::nanos(COMMAND_HISTORY_TIME)
    }

    pub(super) fn bytes(&self) -> u64 {
        OVERHEAD_BYTES + u64::from(self.payload_bytes)
    }

    pub(super) fn put(&self, device: &str) -> CatalogChange {
        let [expires, delivered] =
            [self.expires, self.delivered.unwrap_or(0)].map(i64::to_le_bytes);
        let (sender, bytes) = (self.sender.to_le_bytes(), self.payload_bytes.to_le_bytes());
        FORMAT.put(self.keys(device).0, &[&expires[..], &delivered, &sender, &bytes].concat())
    }

    pub(super) fn put_payload(&self, device: &str, payload: &[u8]) -> CatalogChange {
        FORMAT.put(self.keys(device).1, payload)
    }

    pub(super) fn removal(&self, device: &str) -> [CatalogChange; 2] {
        <[_; 2]>::from(self.keys(device)).map(CatalogChange::remove)
    }

    /// Of its record and of its payload.
    fn keys(&self, device: &str) -> (keys::Key, keys::Key) {
        let with_id = |start: keys::Key| [start, self.id.bytes()].concat();
        (with_id(keys::commands(device)), with_id(keys::command_payloads(device)))
    }

    pub(super) fn decode(entry: &CatalogEntry) -> Result<Self, Error> {
        let mut reader = FORMAT.open(&entry.value)?;
        Ok(Self {
            id: Id::at_end_of(&entry.key)?,
            expires: i64::from_le_bytes(reader.array()?),
            delivered: Some(i64::from_le_bytes(reader.array()?)).filter(|&time| time != 0),
            sender: u64::from_le_bytes(reader.array()?),
            payload_bytes: u32::from_le_bytes(reader.array()?),
        })
    }
}

/// The device in the key of a record.
pub(super) fn device_of(key: &[u8]) -> Result<&str, Malformed> {
    let device = key.get(keys::COMMAND.len()..key.len().saturating_sub(ID_BYTES + 1));
    str::from_utf8(device.ok_or(Malformed)?).map_err(|_| Malformed)
}

/// Oldest first.
pub(super) async fn of_device(catalog: &dyn Catalog, device: &str) -> Result<Vec<Command>, Error> {
    let range = keys::under(&keys::commands(device));
    let entries = catalog.catalog_scan(range, Order::Ascending, usize::MAX).await?;
    entries.iter().map(Command::decode).collect()
}

/// Those of `commands` that exist. They are in the order of their ids.
pub(super) async fn with_payloads(
    catalog: &dyn Catalog,
    device: &str,
    commands: &[Command],
) -> Result<Vec<(Command, Vec<u8>)>, Error> {
    let (Some(first), Some(last)) = (commands.first(), commands.last()) else {
        return Ok(Vec::new());
    };
    let range = first.keys(device).1..keys::only(last.keys(device).1).end;
    let mut found = Vec::new();
    for entry in catalog.catalog_scan(range, Order::Ascending, usize::MAX).await? {
        if let Ok(at) = commands.binary_search_by_key(&Id::at_end_of(&entry.key)?, |it| it.id) {
            found.push((commands[at], FORMAT.open(&entry.value)?.0.into()));
        }
    }
    Ok(found)
}

/// What erases all commands of these devices.
pub async fn removal(catalog: &dyn Catalog, devices: &[&str]) -> Result<Vec<CatalogChange>, Error> {
    let starts = devices.iter().flat_map(|id| [keys::command_payloads(id), keys::commands(id)]);
    let entries = catalog.catalog_scan_each(starts.map(|key| keys::under(&key)).collect()).await?;
    Ok(entries.into_iter().flatten().map(|entry| CatalogChange::remove(entry.key)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let id = Id { time: 258, random: 3 };
        let command = Command { id, expires: 4, delivered: Some(5), sender: 6, payload_bytes: 2 };
        let key = b"command/d\0\0\0\0\0\0\0\x01\x02\0\0\0\x03".to_vec();
        let value =
            b"\x01\x04\0\0\0\0\0\0\0\x05\0\0\0\0\0\0\0\x06\0\0\0\0\0\0\0\x02\0\0\0".to_vec();
        assert_eq!(command.put("d"), CatalogChange::put(key.clone(), value.clone()));
        let payload_key = [b"command-payload/", &key[8..]].concat();
        assert_eq!(command.put_payload("d", b"{}"), CatalogChange::put(payload_key, *b"\x01{}"));
        assert_eq!(device_of(&key).unwrap(), "d");
        let entry = CatalogEntry { key, value };
        assert_eq!(Command::decode(&entry).unwrap(), command);
        let newer = Command::decode(&CatalogEntry { value: vec![2], ..entry });
        assert!(newer.unwrap_err().to_string().contains("version 2"));
        assert_eq!(id.to_string(), "000000000000010200000003");
        assert_eq!(id.to_string().parse().ok(), Some(id));
        assert!(Id::after(Some(id), 7) > id);
    }
}
