//! Deletes hide points at once, and a purge frees their space later.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use foldhash::HashMap;

use super::lazy_chunk::{Cursor, LazyChunk};
use crate::model::{Deletion, Error, Malformed, Put, Reader, Scan};

/// The deletes of one memtable. They took effect on its own rows at once, so they hide only older points.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Deletes {
    /// They apply to the points of the logs before this one.
    pub log: u64,
    /// Of every device.
    pub expired_before: i64,
    pub devices: HashMap<Arc<str>, Vec<Range<i64>>>,
}

impl Deletes {
    pub fn is_empty(&self) -> bool {
        self.expired_before == 0 && self.devices.is_empty()
    }

    /// Whether they apply to the points of `logs`.
    pub fn follow(&self, logs: &RangeInclusive<u64>) -> bool {
        self.log > *logs.end()
    }

    pub fn add(&mut self, Deletion { device, times }: &Deletion) {
        self.devices.entry(device.clone()).or_default().push(times.clone());
    }

    pub fn range_count(&self) -> usize {
        self.devices.values().map(Vec::len).sum()
    }

    /// The times that they hide of one device.
    pub fn of(&self, id: &str) -> impl Iterator<Item = Range<i64>> + use<'_> {
        let own = if self.devices.is_empty() { None } else { self.devices.get(id) };
        let expired = (self.expired_before > 0).then_some(0..self.expired_before);
        own.into_iter().flatten().cloned().chain(expired)
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        out.put_varint(self.log);
        out.put_signed(self.expired_before);
        out.put_varint(self.range_count() as u64);
        for (device, ranges) in &self.devices {
            for times in ranges {
                out.put_sized(device.as_bytes());
                out.put_signed(times.start);
                out.put_signed(times.end);
            }
        }
    }

    pub fn decode(reader: &mut Reader<'_>) -> Result<Self, Malformed> {
        let (log, expired_before) = (reader.varint()?, reader.signed()?);
        let mut deletes = Self { log, expired_before, ..Self::default() };
        for _ in 0..reader.count()? {
            let device = reader.text()?.into();
            deletes.add(&Deletion { device, times: reader.signed()?..reader.signed()? });
        }
        Ok(deletes)
    }
}

/// The times of a device that `deletes` hide among the points of `logs`.
pub fn hidden_times(
    deletes: &[Arc<Deletes>],
    id: &str,
    logs: &RangeInclusive<u64>,
) -> Vec<Range<i64>> {
    let later = deletes.iter().filter(|deletes| deletes.follow(logs));
    later.flat_map(|deletes| deletes.of(id)).collect()
}

/// Whether one of `hidden` holds all of `times`.
pub fn covers(hidden: &[Range<i64>], times: &Range<i64>) -> bool {
    hidden.iter().any(|hidden| hidden.start <= times.start && times.end <= hidden.end)
}

/// `cursor`, which reads `scan`, without the points at the `hidden` times.
pub fn hiding<'a>(
    cursor: impl Cursor + 'a,
    hidden: Vec<Range<i64>>,
    scan: &Arc<Scan>,
) -> Box<dyn Cursor + 'a> {
    if hidden.is_empty() {
        return Box::new(cursor);
    }
    let scan = scan.clone();
    let filter = move |chunk: Result<LazyChunk, Error>| {
        let chunk = chunk?;
        let span = chunk.oldest()..chunk.newest() + 1;
        let touches = |times: &&Range<i64>| times.start < span.end && span.start < times.end;
        if !hidden.iter().any(|times| touches(&times)) {
            return Ok(Some(chunk));
        }
        if covers(&hidden, &span) {
            return Ok(None);
        }
        let mut chunk = chunk.into_chunk(&scan)?;
        for times in hidden.iter().filter(touches) {
            let after = chunk.split_off_from(times.end);
            chunk.split_off_from(times.start);
            chunk.merge(after);
        }
        Ok(LazyChunk::from_chunk(chunk))
    };
    Box::new(cursor.map(filter).filter_map(Result::transpose))
}
