//! The queue of what has to be judged. A mark is stored before its points are acknowledged, so no kill loses it.

use std::sync::Arc;

use saltline_engine::encoding::{Malformed, Put};
use saltline_engine::{Catalog, CatalogChange, CatalogEntry, Error};

use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a list of devices for alerts" };
/// So that the longest names fit in one value of the catalog.
const MARKS_PER_ENTRY: usize = 1024;
const PAGE_ENTRIES: usize = 4096;
const PAGE_BYTES: usize = 512 << 10;

/// Also stands for text.
pub const ANY_VALUE: [f64; 2] = [f64::NEG_INFINITY, f64::INFINITY];

/// What has happened to a device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// Its tags have changed, it has got a token, or points were deleted or replayed.
    Device,
    /// It has ended a silence.
    Silence,
    Import,
    /// Values have come that may change the state of an alert.
    Metric(Arc<str>),
    /// This alert has found it in a walk through its selection.
    Alert(Arc<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Mark {
    pub device: Arc<str>,
    pub subject: Subject,
    /// For a metric: the time of the first such value, and of the device's last point in the write.
    pub first: i64,
    pub last: i64,
    /// The least and the greatest of those values.
    pub values: [f64; 2],
    /// How many points the device has in the write.
    pub points: u64,
}

impl Mark {
    pub fn at(device: Arc<str>, subject: Subject, time: i64) -> Self {
        Self { device, subject, first: time, last: time, values: ANY_VALUE, points: 0 }
    }

    fn encode(&self, out: &mut Vec<u8>) {
        let (kind, name) = match &self.subject {
            Subject::Device => (0, ""),
            Subject::Silence => (1, ""),
            Subject::Import => (2, ""),
            Subject::Metric(name) => (3, &**name),
            Subject::Alert(name) => (4, &**name),
        };
        out.push(kind);
        out.put_sized(name.as_bytes());
        out.put_sized(self.device.as_bytes());
        out.put_signed(self.first);
        out.put_signed(self.last - self.first);
        out.put_varint(self.points);
        out.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
    }
}

/// `arrival` is that of the write.
pub fn put(arrival: i64, marks: &[Mark]) -> Vec<CatalogChange> {
    let entry = |marks: &[Mark]| {
        let mut value = Vec::new();
        marks.iter().for_each(|mark| mark.encode(&mut value));
        FORMAT.put(keys::timed(keys::timed(keys::ALERT_MARK, arrival), fastrand::i64(..)), &value)
    };
    marks.chunks(MARKS_PER_ENTRY).map(entry).collect()
}

/// The first entries that arrived from `time` on, and whether there may be more.
pub async fn page(catalog: &dyn Catalog, time: i64) -> Result<(Vec<CatalogEntry>, bool), Error> {
    let range = keys::timed(keys::ALERT_MARK, time)..keys::under(keys::ALERT_MARK).end;
    let page = catalog.catalog_page(range, PAGE_ENTRIES, PAGE_BYTES).await?;
    let bytes: usize = page.iter().map(CatalogEntry::bytes).sum();
    let has_more = page.len() == PAGE_ENTRIES || bytes >= PAGE_BYTES;
    Ok((page, has_more))
}

/// An entry's arrival, and its marks.
pub fn decode(entry: &CatalogEntry) -> Result<(i64, Vec<Mark>), Error> {
    let time = entry.key.get(..keys::ALERT_MARK.len() + 8).and_then(keys::time_of);
    let (mut reader, mut marks) = (FORMAT.open(&entry.value)?, Vec::new());
    while !reader.is_empty() {
        let subject = match (reader.byte()?, reader.text()?) {
            (0, _) => Subject::Device,
            (1, _) => Subject::Silence,
            (2, _) => Subject::Import,
            (3, name) => Subject::Metric(name.into()),
            (4, name) => Subject::Alert(name.into()),
            _ => return Err(Malformed.into()),
        };
        let (device, first) = (reader.text()?.into(), reader.signed()?);
        let (last, points) = (first.saturating_add(reader.signed()?), reader.varint()?);
        let values = [reader.array()?, reader.array()?].map(f64::from_le_bytes);
        marks.push(Mark { device, subject, first, last, values, points });
    }
    Ok((time.ok_or(Malformed)?, marks))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn golden_bytes() {
        let (subject, values) = (Subject::Metric("t".into()), [0.0, 2.0]);
        let mark = Mark { device: "d".into(), subject, first: 1, last: 3, values, points: 5 };
        let CatalogChange { key, value } = put(7, std::slice::from_ref(&mark)).remove(0);
        assert!(key.starts_with(b"alert-mark/\0\0\0\0\0\0\0\x07"));
        let bytes = b"\x01\x03\x01t\x01d\x02\x04\x05\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x40";
        assert_eq!(value.unwrap(), bytes);
        assert_eq!(decode(&CatalogEntry { key, value: bytes.into() }).unwrap(), (7, vec![mark]));
    }
}
