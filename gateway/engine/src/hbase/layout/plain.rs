//! The plain layout of the points table: a row per point under its `RowKey`, a column per metric, JSON text as values.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_hbase::{Mutations, Row, Scanner, Table};
use saltline_sdk::check_metric_name;

use super::rows::{Point, key_of, put_key};
use super::tables::{FAMILY, LONG_TIMEOUT, store, store_if_full};
use crate::model::{Cell, Chunk, ChunkBuilder, ChunkStream, Error, Order, Scan};

/// `points` are sorted by device and time, and then by the order of their writes.
pub async fn put(table: &Table, points: &[Point<'_>]) -> Result<(), Error> {
    let (mut batch, mut key, mut json) = (Mutations::default(), Vec::new(), Vec::new());
    for versions in points
        .chunk_by(|left, right| left.row.time == right.row.time && left.device == right.device)
    {
        put_key(versions[0].device, versions[0].row.time, &mut key)?;
        let mut put = batch.put(&key, FAMILY.as_bytes(), versions[0].stamp);
        let mut written = HashSet::default();
        for point in versions.iter().rev() {
            for (metric, value) in point.row.metrics() {
                if versions.len() == 1 || written.insert(metric) {
                    json.clear();
                    value.write_json(&mut json);
                    put.cell_at(metric.as_bytes(), point.stamp, &json);
                }
            }
        }
        store_if_full(table, &mut batch).await?;
    }
    store(table, &mut batch).await
}

/// HBase has no range delete, so each row gets a marker with the timestamp `stamp`.
pub async fn delete(table: &Table, scan: &Scan, stamp: i64) -> Result<(), Error> {
    let Some(mut scanner) = scanner(table, scan) else { return Ok(()) };
    let mut batch = Mutations::default();
    while let Some(rows) = scanner.next_page().await? {
        rows.iter().for_each(|row| batch.delete_row(row.key(), FAMILY.as_bytes(), stamp));
        store(table, &mut batch).await?;
    }
    Ok(())
}

/// One bounded scan, or `None` if no point can match.
pub fn scanner(table: &Table, scan: &Scan) -> Option<Scanner> {
    let (newest, oldest) = scan.row_keys()?.into_inner();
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

pub fn stream(table: &Table, scan: &Scan) -> ChunkStream {
    let Some(scanner) = scanner(table, scan) else { return stream::empty().boxed() };
    let order = scan.order;
    stream::try_unfold(scanner, move |mut scanner| async move {
        let Some(rows) = scanner.next_page().await? else { return Ok::<_, Error>(None) };
        // An answer that has begun cannot become a 503 any more, so it waits out a recovery.
        scanner.set_timeout(LONG_TIMEOUT);
        let mut chunks = chunk_of(&rows)?.into_bounded();
        if order == Order::Descending {
            chunks.reverse();
        }
        Ok(Some((stream::iter(chunks).map(Ok), scanner)))
    })
    .try_flatten()
    .boxed()
}

/// The points of one device's rows, which come in either order.
fn chunk_of(rows: &[Row]) -> Result<Chunk, Error> {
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

pub fn metric_of<'a>(cell: &saltline_hbase::Cell<'a>) -> Result<&'a str, Error> {
    let name = str::from_utf8(cell.qualifier).ok().filter(|name| check_metric_name(name).is_ok());
    name.ok_or_else(|| foreign(cell, "is not named like a metric"))
}

#[inline]
pub fn value_of(cell: &saltline_hbase::Cell) -> Result<Cell, Error> {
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
