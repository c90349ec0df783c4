//! The catalog table: a row for each device, and one for each of the gateway's own entries.
//!
//! ```text
//! 'd' | device id    seen        timestamp: the latest arrival, in ns
//!                    imported    timestamp: the latest import; value: its newest point's time, in digits
//!                    m:{metric}  timestamp: the metric's horizon, in ms
//! 'k' | key          v           the entry's value
//! ```
//!
//! A device's cells say everything in their timestamps, so HBase itself keeps the maximum that any
//! gateway wrote. A horizon is a time just after the metric's newest point. The value itself is read
//! from the points table, so the two cannot disagree after a correction or a delete.

pub mod latest;
pub mod reindex;

use std::ops::Range;

use bytes::Bytes;
use saltline_hbase::{Mutations, Row, Scan, Table};
use saltline_sdk::{NAME_BYTES_MAX, check_device_id};

use crate::hbase::layout::FAMILY;
use crate::model::{CatalogChange, CatalogEntry, Device, Error, Order};

const DEVICE_ROW: u8 = b'd';
const ENTRY_ROW: u8 = b'k';
pub const ROW_KINDS: [u8; 2] = [DEVICE_ROW, ENTRY_ROW];

const SEEN: &[u8] = b"seen";
const IMPORTED: &[u8] = b"imported";
const HORIZON_PREFIX: &[u8] = b"m:";
const VALUE: &[u8] = b"v";

/// Horizons move in steps, so that few points have to write one.
const HORIZON_STEP_MS: i64 = 15_000;
pub const NANOS_PER_MS: i64 = 1_000_000;

/// The first step after `time`, in milliseconds.
pub fn horizon_of(time: i64) -> i64 {
    (time / NANOS_PER_MS / HORIZON_STEP_MS + 1) * HORIZON_STEP_MS
}

fn row_key(kind: u8, name: &[u8]) -> Vec<u8> {
    [&[kind], name].concat()
}

pub fn put_device<'a>(
    batch: &mut Mutations,
    id: &str,
    seen: i64,
    horizons: impl IntoIterator<Item = (&'a str, i64)>,
) {
    let key = row_key(DEVICE_ROW, id.as_bytes());
    // HBase would put its own clock in place of `i64::MAX`.
    let mut put = batch.put(&key, FAMILY.as_bytes(), seen.clamp(0, i64::MAX - 1));
    put.cell(SEEN, b"");
    for (metric, horizon) in horizons {
        put.cell_at(&[HORIZON_PREFIX, metric.as_bytes()].concat(), horizon, b"");
    }
}

/// An import's `seen` is old, so the marker of an earlier delete may hide it. This lists the device all the same.
pub fn put_imported(batch: &mut Mutations, id: &str, arrival: i64, seen: i64) {
    let key = row_key(DEVICE_ROW, id.as_bytes());
    let mut put = batch.put(&key, FAMILY.as_bytes(), arrival.clamp(0, i64::MAX - 1));
    put.cell(IMPORTED, seen.to_string().as_bytes());
}

/// Hides the cells that list the device of `row`.
pub fn unlist_device(batch: &mut Mutations, row: &Row) {
    for cell in row.cells().filter(|cell| [SEEN, IMPORTED].contains(&cell.qualifier)) {
        batch.delete_column(row.key(), FAMILY.as_bytes(), cell.qualifier, cell.timestamp);
    }
}

/// False for a device whose points have all been deleted.
pub fn is_listed(row: &Row) -> bool {
    row.value(SEEN).or(row.value(IMPORTED)).is_some()
}

pub fn change_entry(batch: &mut Mutations, change: &CatalogChange, stamp: i64) {
    let key = row_key(ENTRY_ROW, &change.key);
    match &change.value {
        Some(value) => _ = batch.put(&key, FAMILY.as_bytes(), stamp).cell(VALUE, value),
        None => batch.delete_row(&key, FAMILY.as_bytes(), stamp),
    }
}

/// The row of each device that has one.
pub async fn device_rows(
    table: &Table,
    ids: impl Iterator<Item = &str>,
) -> Result<Vec<Option<Row>>, Error> {
    // No device has the empty id, so it stands in for every id that is not valid.
    let key = |id: &str| row_key(DEVICE_ROW, check_device_id(id).map_or(&[], |()| id.as_bytes()));
    let keys: Vec<Bytes> = ids.map(|id| key(id).into()).collect();
    Ok(table.get(FAMILY.as_bytes(), &keys).await?)
}

/// Each metric of a device's row, with its horizon.
pub fn horizons(row: &Row) -> impl Iterator<Item = (&str, i64)> {
    row.cells().filter_map(|cell| {
        Some((str::from_utf8(cell.qualifier.strip_prefix(HORIZON_PREFIX)?).ok()?, cell.timestamp))
    })
}

pub fn device_of(row: &Row) -> Result<Device, Error> {
    let id = row.key().get(1..).and_then(|id| str::from_utf8(id).ok());
    let seen = row.cells().find(|cell| cell.qualifier == SEEN).map(|cell| cell.timestamp);
    let seen = seen.or_else(|| str::from_utf8(row.value(IMPORTED)?).ok()?.parse().ok());
    let device = id.zip(seen).map(|(id, last_seen)| Device { id: id.into(), last_seen });
    device.ok_or_else(|| {
        Error::Damaged(format!("the catalog row \"{}\" is no device", row.key().escape_ascii()))
    })
}

pub async fn devices(
    table: &Table,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
) -> Result<Vec<Device>, Error> {
    // Bytes past the longest id change no comparison, and HBase limits a key's size.
    let key = |id: &str| row_key(DEVICE_ROW, &id.as_bytes()[..id.len().min(NAME_BYTES_MAX + 1)]);
    let first = key(prefix).max(after.map(|id| [key(id), vec![0]].concat()).unwrap_or_default());
    // UTF-8 has no byte 0xff.
    let end = [key(prefix), vec![0xff]].concat();
    let scan = Scan::family(FAMILY.as_bytes())
        .from(first)
        .below(end)
        .columns([IMPORTED, SEEN])
        .limit(limit);
    table.scan(scan).collect().await?.iter().map(device_of).collect()
}

pub async fn entries(
    table: &Table,
    keys: Range<Vec<u8>>,
    order: Order,
    limit: usize,
) -> Result<Vec<CatalogEntry>, Error> {
    let scan = Scan::family(FAMILY.as_bytes())
        .from(row_key(ENTRY_ROW, &keys.start))
        .below(row_key(ENTRY_ROW, &keys.end))
        .columns([VALUE])
        .reversed(order == Order::Descending)
        .limit(limit);
    let entry = |row: &Row| {
        Some(CatalogEntry { key: row.key().get(1..)?.into(), value: row.value(VALUE)?.into() })
    };
    Ok(table.scan(scan).collect().await?.iter().filter_map(entry).collect())
}
