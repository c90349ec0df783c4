//! Reading the points table: a row per point under its `RowKey`, a column per metric, JSON text as values.

use std::sync::Arc;

use foldhash::HashMap;
use futures_util::{StreamExt, stream};
use saltline_hbase::{Row, Scanner, Table};
use saltline_sdk::{RowKey, Timestamp, check_metric_name};

use super::{FAMILY, LONG_PATIENCE};
use crate::{Cell, Chunk, ChunkBuilder, ChunkStream, Error, Order, Scan};

/// One bounded scan, or `None` if no point can match.
pub(super) fn scanner(table: &Table, scan: &Scan) -> Option<Scanner> {
    let times = Timestamp::from_nanos(scan.times.start)..Timestamp::from_nanos(scan.times.end);
    let (newest, oldest) = RowKey::scan_bounds(&scan.device, times).ok()??.into_inner();
    // A name too long to be a metric's could be too long for HBase as well.
    let metrics: Vec<_> =
        scan.metrics.iter().filter(|name| check_metric_name(name).is_ok()).collect();
    if metrics.is_empty() && !scan.metrics.is_empty() {
        return None;
    }
    let rows = saltline_hbase::Scan::family(FAMILY.as_bytes())
        .from(newest)
        .through(oldest)
        .columns(metrics.iter().map(|name| name.as_bytes()))
        .reversed(scan.order == Order::Ascending);
    Some(table.scan(rows.limit(scan.limit.unwrap_or(usize::MAX))))
}

pub(super) fn stream(table: &Table, scan: &Scan) -> ChunkStream {
    let Some(scanner) = scanner(table, scan) else { return stream::empty().boxed() };
    stream::try_unfold(scanner, |mut scanner| async move {
        let Some(rows) = scanner.next_page().await? else { return Ok(None) };
        // An answer that has begun cannot become a 503 any more, so it waits out a recovery.
        scanner.set_patience(LONG_PATIENCE);
        Ok(Some((chunk_of(&rows)?, scanner)))
    })
    .boxed()
}

/// The points of one device's rows, which come in either order.
pub(super) fn chunk_of(rows: &[Row]) -> Result<Chunk, Error> {
    let mut chunk = ChunkBuilder::with_capacity(rows.len());
    let mut columns = HashMap::<&[u8], usize>::default();
    for row in rows {
        let time = key_of(row)?.time().as_nanos();
        for cell in row.cells() {
            let column = match columns.get(cell.qualifier) {
                Some(column) => *column,
                None => *columns
                    .entry(cell.qualifier)
                    .or_insert(chunk.column(&Arc::from(metric_of(&cell)?))),
            };
            chunk.set(time, column, value_of(&cell)?.borrowed());
        }
    }
    Ok(chunk.finish())
}

pub(super) fn key_of(row: &Row) -> Result<RowKey<'_>, Error> {
    RowKey::decode(row.key()).map_err(|cause| {
        Error::Damaged(format!("the HBase row \"{}\": {cause}", row.key().escape_ascii()))
    })
}

pub(super) fn metric_of<'a>(cell: &saltline_hbase::Cell<'a>) -> Result<&'a str, Error> {
    let name = str::from_utf8(cell.qualifier).ok().filter(|name| check_metric_name(name).is_ok());
    name.ok_or_else(|| foreign(cell, "is not named like a metric"))
}

#[inline]
pub(super) fn value_of(cell: &saltline_hbase::Cell) -> Result<Cell, Error> {
    let value = match cell.value.trim_ascii() {
        b"true" => Some(Cell::Bool(true)),
        b"false" => Some(Cell::Bool(false)),
        json @ [b'"', ..] => {
            serde_json::from_slice::<String>(json).ok().map(|text| Cell::Text(text.into()))
        }
        json => Cell::parse_number(json).ok(),
    };
    value.ok_or_else(|| foreign(cell, "does not hold the JSON text of a number, boolean or string"))
}

/// Names a cell that another program wrote, so that it can be found and corrected.
#[cold]
fn foreign(cell: &saltline_hbase::Cell, fault: &str) -> Error {
    let (row, column) = (cell.row.escape_ascii(), cell.qualifier.escape_ascii());
    Error::Damaged(format!("the column \"{column}\" of the HBase row \"{row}\" {fault}"))
}
