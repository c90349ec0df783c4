//! What retention has hidden in a packed table, until HBase drops it: a cell or two in each partition's own row.
//!
//! ```text
//! column 'x' | before (8 bytes, big-endian)    timestamp: the last stamp that it covers
//! ```

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use parking_lot::Mutex;
use saltline_hbase::{Error, Mutations, Table};

const PREFIX: &[u8] = b"x";

#[derive(Clone, Copy)]
struct Expiry {
    before: i64,
    stamp: i64,
}

/// One partition's.
#[derive(Clone, Default)]
pub struct Expired(Arc<[Expiry]>);

impl Expired {
    /// The oldest time that is kept of a cell with this stamp.
    pub fn kept_from(&self, stamp: i64) -> i64 {
        self.0.iter().filter(|it| it.stamp >= stamp).map(|it| it.before).max().unwrap_or(0)
    }

    /// How far the latest expiry went.
    pub fn last_before(&self) -> i64 {
        self.0.iter().max_by_key(|it| it.stamp).map_or(0, |it| it.before)
    }

    pub fn record(before: i64, stamp: i64, row: &[u8], family: &[u8]) -> Mutations {
        let mut batch = Mutations::default();
        batch.put(row, family, stamp).cell(&qualifier(before), b"");
        batch
    }

    /// Removes those that hide nothing beside a new one.
    pub fn remove_covered(&self, before: i64, stamp: i64, row: &[u8], family: &[u8]) -> Mutations {
        let mut batch = Mutations::default();
        for old in self.0.iter().filter(|old| old.before < before && old.stamp <= stamp) {
            batch.delete_column(row, family, &qualifier(old.before), old.stamp);
        }
        batch
    }
}

fn qualifier(before: i64) -> Vec<u8> {
    [PREFIX, &before.to_be_bytes()].concat()
}

/// By row, each with when its read began.
#[derive(Default)]
pub struct Expiries(Mutex<HashMap<Vec<u8>, (Instant, Expired)>>);

impl Expiries {
    pub async fn read(
        &self,
        table: &Table,
        row: &[u8],
        family: &[u8],
        age_max: Duration,
    ) -> Result<Expired, Error> {
        if let Some((_, known)) = self.0.lock().get(row).filter(|it| it.0.elapsed() < age_max) {
            return Ok(known.clone());
        }
        let began = Instant::now();
        let rows = table.get(family, &[Bytes::copy_from_slice(row)]).await?;
        let found = rows.iter().flatten().flat_map(|row| row.cells()).filter_map(|cell| {
            let before = i64::from_be_bytes(cell.qualifier.strip_prefix(PREFIX)?.try_into().ok()?);
            Some(Expiry { before, stamp: cell.timestamp })
        });
        let (found, mut all) = (Expired(found.collect()), self.0.lock());
        if all.get(row).is_none_or(|(other, _)| *other < began) {
            all.insert(row.into(), (began, found.clone()));
        }
        Ok(found)
    }
}
