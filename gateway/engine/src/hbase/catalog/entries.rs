//! The gateway's own entries: rows of the catalog table with the key `'k' | key`, and the value in the column `v`.

use std::ops::Range;

use saltline_hbase::{Mutations, Row, Scan, Table};

use crate::hbase::layout::FAMILY;
use crate::model::{CatalogChange, CatalogEntry, Error, Order};

const VALUE: &[u8] = b"v";

fn row_key(key: &[u8]) -> Vec<u8> {
    [b"k", key].concat()
}

pub fn change(batch: &mut Mutations, change: &CatalogChange, stamp: i64) {
    let key = row_key(&change.key);
    match &change.value {
        Some(value) => _ = batch.put(&key, FAMILY.as_bytes(), stamp).cell(VALUE, value),
        None => batch.delete_row(&key, FAMILY.as_bytes(), stamp),
    }
}

pub async fn scan(
    table: &Table,
    keys: Range<Vec<u8>>,
    order: Order,
    limit: usize,
) -> Result<Vec<CatalogEntry>, Error> {
    let scan = Scan::family(FAMILY.as_bytes())
        .from(row_key(&keys.start))
        .below(row_key(&keys.end))
        .columns([VALUE])
        .reversed(order == Order::Descending)
        .limit(limit);
    let entry = |row: &Row| {
        Some(CatalogEntry { key: row.key().get(1..)?.into(), value: row.value(VALUE)?.into() })
    };
    Ok(table.scan(scan).collect().await?.iter().filter_map(entry).collect())
}

/// The highest timestamp of any entry.
pub async fn last_stamp(table: &Table) -> Result<i64, Error> {
    let all = Scan::family(FAMILY.as_bytes()).from(row_key(&[])).columns([VALUE]).uncached();
    let (mut scanner, mut last) = (table.scan(all), 0);
    while let Some(rows) = scanner.next_page().await? {
        last = rows.iter().flat_map(Row::cells).map(|cell| cell.timestamp).fold(last, i64::max);
    }
    Ok(last)
}
