//! Finding a device's cells, and laying them over each other.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use saltline_hbase::Row;

use super::cell::{Packed, hour_end};
use crate::hbase::layout::expired::Expired;
use crate::hbase::layout::rows::key_of;
use crate::hbase::layout::tables::{FAMILY, Tables};
use crate::model::{Cell, Chunk, ChunkBuilder, Error, Malformed, Scan};

/// Queries hide expired points by their time anyway, so another gateway's erasing need not be known at once.
pub const EXPIRED_AGE_MAX: Duration = Duration::from_secs(5);
/// How many values are sorted at once.
pub const WEIGHT_TARGET: usize = 50_000;

/// The times of the rows whose cells may have points within `times`.
pub fn reaching_into(times: &Range<i64>) -> Range<i64> {
    times.start..if times.is_empty() { times.start } else { hour_end(times.end - 1) }
}

/// The device's rows of these times, newest first. `None` if there can be none.
pub fn rows_of(device: &Arc<str>, row_times: Range<i64>) -> Option<saltline_hbase::Scan> {
    let (newest, oldest) = Scan::new(device.clone(), row_times).row_keys()?.into_inner();
    Some(saltline_hbase::Scan::family(FAMILY.as_bytes()).from(newest).through(oldest))
}

pub fn cells_of(row: &Row) -> Result<impl Iterator<Item = Result<Packed, Error>>, Error> {
    let time = key_of(row)?.time().as_nanos();
    Ok(row.cells().map(move |cell| {
        Packed::parse(time, cell.qualifier, cell.timestamp, row.share(cell.value)).map_err(|_| {
            let (row, column) = (cell.row.escape_ascii(), cell.qualifier.escape_ascii());
            Error::Damaged(format!(
                "the column \"{column}\" of the HBase row \"{row}\" is no packed cell"
            ))
        })
    }))
}

/// The arrival of the first cell that `is_wanted`, among so many of the device's rows of these times.
pub async fn last_arrival(
    tables: &Tables,
    device: &Arc<str>,
    row_times: Range<i64>,
    rows_max: usize,
    is_wanted: impl Fn(&Packed, &Expired) -> bool,
) -> Result<Option<i64>, Error> {
    let Some(rows) = rows_of(device, row_times) else { return Ok(None) };
    let expired = tables.expired(tables.partitions.of(device), EXPIRED_AGE_MAX).await?;
    let mut scanner = tables.points.scan(rows.limit(rows_max));
    while let Some(page) = scanner.next_page().await? {
        for row in &page {
            let cells = cells_of(row)?.collect::<Result<Vec<_>, _>>()?;
            let wanted = cells.iter().filter(|cell| is_wanted(cell, &expired));
            if let Some(seen) = wanted.map(|cell| cell.header.seen).max() {
                return Ok(Some(seen));
            }
        }
    }
    Ok(None)
}

/// The values of `scan`'s metrics within `times`, with corrections resolved.
pub fn overlay(
    mut cells: Vec<&Packed>,
    scan: &Scan,
    times: &Range<i64>,
    expired: &Expired,
) -> Result<Chunk, Error> {
    cells.sort_unstable_by_key(|cell| (cell.header.stamp, cell.header.row_time, cell.qualifier));
    let (mut all, mut rest) = (Chunk::default(), &cells[..]);
    while !rest.is_empty() {
        let mut weight = 0;
        let is_full = |cell: &&Packed| {
            weight += cell.weight();
            weight >= 2 * WEIGHT_TARGET
        };
        let some;
        (some, rest) = rest.split_at(rest.iter().position(is_full).map_or(rest.len(), |it| it + 1));
        all.merge(decode(some, scan, times, expired).map_err(|Malformed| {
            Error::Damaged(format!(
                "a packed cell of {:?} within {times:?} is malformed",
                scan.device
            ))
        })?);
    }
    Ok(all)
}

fn decode(
    cells: &[&Packed],
    scan: &Scan,
    times: &Range<i64>,
    expired: &Expired,
) -> Result<Chunk, Malformed> {
    let mut chunk = ChunkBuilder::with_capacity(cells.iter().map(|cell| cell.points).sum());
    let mut values = Vec::<(i64, usize, Cell<&str>)>::new();
    for alike in cells.chunk_by(|left, right| Arc::ptr_eq(&left.shape, &right.shape)) {
        let names = alike[0].shape.names().iter();
        let columns =
            Vec::from_iter(names.map(|name| scan.wants(name).then(|| chunk.column(name))));
        for cell in alike {
            let kept = times.start.max(expired.kept_from(cell.header.stamp))..times.end;
            cell.decode(|time, place, value| {
                if let Some(column) = columns[place].filter(|_| kept.contains(&time)) {
                    values.push((time, column, value));
                }
            })?;
        }
    }
    // The sort is stable, so the later of two values comes second, and replaces the first.
    values.sort_by_key(|value| value.0);
    values.into_iter().for_each(|(time, column, value)| chunk.set(time, column, value));
    Ok(chunk.finish())
}
