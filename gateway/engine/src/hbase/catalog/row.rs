//! A device's row. It is `'d' | id` in a plain store's catalog table, and `first salt of its partition | 0 | id` in a packed table.
//!
//! ```text
//! seen        timestamp: an arrival, in ns; value: in a packed table, a `Note`
//! imported    timestamp: the latest import, in ns; value: its newest point's time, in digits
//! emptied     timestamp: when all its points were deleted, in ms
//! m:{metric}  timestamp: the metric's horizon, in ms
//! ```
//!
//! These say what they have to in their timestamps, so HBase itself keeps the maximum that any gateway
//! wrote. A horizon is a time after the metric's newest point. The value itself is read from the
//! points, so the two cannot disagree after a correction or a delete.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use saltline_hbase::{Mutations, Row};
use saltline_sdk::check_device_id;

use crate::hbase::layout::{Layout, NANOS_PER_MS, Tables};
use crate::model::{Error, Put, Reader};

const SEEN: &[u8] = b"seen";
const IMPORTED: &[u8] = b"imported";
const EMPTIED: &[u8] = b"emptied";
/// The columns that a [`Listing`] is made from.
pub const LISTING: [&[u8]; 3] = [EMPTIED, IMPORTED, SEEN];
const HORIZON_PREFIX: &[u8] = b"m:";

/// Horizons move in steps, so that few points have to write one.
const HORIZON_STEP_MS: i64 = 15_000;

/// The first step after `time`, in milliseconds.
pub fn horizon_of(time: i64) -> i64 {
    (time / NANOS_PER_MS / HORIZON_STEP_MS + 1) * HORIZON_STEP_MS
}

/// What comes before the id in the keys of a partition's devices.
pub fn key_prefix(tables: &Tables, partition: u8) -> Vec<u8> {
    match tables.layout {
        Layout::Packed => vec![tables.partitions.first_salt(partition), 0],
        Layout::Plain => vec![b'd'],
    }
}

fn key(tables: &Tables, id: &str) -> Vec<u8> {
    // No device has the empty id, so it stands in for every id that is not valid.
    let id = check_device_id(id).map_or("", |()| id);
    [&key_prefix(tables, tables.partitions.of(id)), id.as_bytes()].concat()
}

/// The row of each device that has one.
pub async fn get(
    tables: &Tables,
    ids: impl Iterator<Item = &str>,
) -> Result<Vec<Option<Row>>, Error> {
    let keys: Vec<Bytes> = ids.map(|id| key(tables, id).into()).collect();
    let (table, family) = tables.device_list();
    Ok(table.get(family, &keys).await?)
}

/// Each metric of a device's row, with its horizon.
pub fn horizons(row: &Row) -> impl Iterator<Item = (&str, i64)> {
    row.cells().filter_map(|cell| {
        Some((str::from_utf8(cell.qualifier.strip_prefix(HORIZON_PREFIX)?).ok()?, cell.timestamp))
    })
}

/// In a packed table, what lets the writes that follow leave the device's row alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Note {
    /// The rows in which those writes, and so later arrivals, are found.
    pub later_rows: Range<i64>,
    /// The device has a point at this time, unless it has expired. Zero if none is known.
    pub stored_time: i64,
}

impl Note {
    fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        if *self != Self::default() {
            let Range { start, end } = self.later_rows;
            [start, end - start, start - self.stored_time]
                .iter()
                .for_each(|&it| bytes.put_signed(it));
        }
        bytes
    }

    fn decode(mut reader: Reader<'_>) -> Option<Self> {
        let start = reader.signed().ok()?;
        let later_rows = start..start.checked_add(reader.signed().ok()?)?;
        Some(Self { later_rows, stored_time: start.checked_sub(reader.signed().ok()?)? })
    }
}

pub fn put<'a>(
    batch: &mut Mutations,
    tables: &Tables,
    id: &str,
    (seen, note): (i64, &Note),
    horizons: impl IntoIterator<Item = (&'a str, i64)>,
) {
    let (key, mut qualifier) = (key(tables, id), Vec::new());
    // HBase would put its own clock in place of `i64::MAX`.
    let mut put = batch.put(&key, tables.device_list().1, seen.clamp(0, i64::MAX - 1));
    put.cell(SEEN, &note.encode());
    for (metric, horizon) in horizons {
        qualifier.clear();
        qualifier.extend(HORIZON_PREFIX.iter().chain(metric.as_bytes()));
        put.cell_at(&qualifier, horizon, b"");
    }
}

/// An import's `seen` is old, so the marker of an earlier delete may hide it. This lists the device all the same.
pub fn put_imported(batch: &mut Mutations, tables: &Tables, id: &str, stamp: i64, seen: i64) {
    let (key, written) = (key(tables, id), stamp.saturating_mul(NANOS_PER_MS).min(i64::MAX - 1));
    batch.put(&key, tables.device_list().1, written).cell(IMPORTED, seen.to_string().as_bytes());
}

/// Has readers look at the points to learn whether the device exists. Writes may go on that do not
/// list it again: their gateway remembers having done so, or their `seen` is below the marker of the old one.
pub fn put_emptied(batch: &mut Mutations, tables: &Tables, row: &Row, stamp: i64) {
    let hidden = row.cells().filter(|cell| [SEEN, IMPORTED].contains(&cell.qualifier));
    let until = hidden.map(|cell| cell.timestamp / NANOS_PER_MS).fold(stamp, i64::max);
    batch.put(row.key(), tables.device_list().1, until).cell(EMPTIED, b"");
}

/// Hides the cells that list the device. Its horizons stay, since gateways remember having written them.
pub fn unlist(batch: &mut Mutations, row: &Row) {
    for cell in row.cells().filter(|cell| [SEEN, IMPORTED].contains(&cell.qualifier)) {
        batch.delete_column(row.key(), cell.family, cell.qualifier, cell.timestamp);
    }
}

pub fn remove_emptied(batch: &mut Mutations, tables: &Tables, id: &str, emptied: i64) {
    batch.delete_column(&key(tables, id), tables.device_list().1, EMPTIED, emptied);
}

/// What a row says of whether its device exists.
#[derive(Clone, Debug)]
pub struct Listing {
    pub id: Arc<str>,
    pub seen: Option<i64>,
    pub note: Note,
    pub emptied: Option<i64>,
}

impl Listing {
    pub fn of(tables: &Tables, row: &Row) -> Result<Self, Error> {
        let id = row.key().get(if tables.layout == Layout::Packed { 2.. } else { 1.. });
        let id = id.and_then(|id| str::from_utf8(id).ok()).ok_or_else(|| {
            Error::Damaged(format!("the catalog row \"{}\" is no device", row.key().escape_ascii()))
        })?;
        let cell = |name| row.cells().find(|cell| cell.qualifier == name);
        let imported = || str::from_utf8(row.value(IMPORTED)?).ok()?.parse().ok();
        Ok(Self {
            id: id.into(),
            seen: cell(SEEN).map(|cell| cell.timestamp).or_else(imported),
            note: cell(SEEN).and_then(|cell| Note::decode(Reader(cell.value))).unwrap_or_default(),
            emptied: cell(EMPTIED).map(|cell| cell.timestamp),
        })
    }
}
