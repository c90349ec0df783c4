//! What both layouts share: a point on its way in, and the row key.

use saltline_hbase::Row;
use saltline_sdk::{RowKey, Timestamp};

use crate::model::{self, Error, Write};

pub const NANOS_PER_MS: i64 = 1_000_000;

/// A point, the write that it is part of, and that write's place in the order of all.
pub struct Point<'a> {
    pub device: &'a str,
    pub row: model::Row<'a>,
    pub write: &'a Write,
    pub stamp: i64,
}

/// When the device of these points was last heard from.
pub fn last_seen(points: &[Point<'_>]) -> i64 {
    points.iter().map(|point| point.write.seen(point.row.time)).max().unwrap_or_default()
}

/// Replaces the contents of `key`.
pub fn put_key(device: &str, time: i64, key: &mut Vec<u8>) -> Result<(), Error> {
    key.clear();
    RowKey::new(device, Timestamp::from_nanos(time))
        .map(|row| row.encode_into(key))
        .map_err(|cause| Error::Refused(format!("a point cannot be stored: {cause}")))
}

pub fn key_of(row: &Row) -> Result<RowKey<'_>, Error> {
    RowKey::decode(row.key()).map_err(|cause| {
        Error::Damaged(format!("the HBase row \"{}\": {cause}", row.key().escape_ascii()))
    })
}
