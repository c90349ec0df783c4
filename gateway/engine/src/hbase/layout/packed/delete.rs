//! Deleting a range of a device's points. A cell that keeps some is replaced by one of those, with the same stamp.

use std::ops::Range;
use std::sync::Arc;

use saltline_hbase::{Mutations, Row, Table};

use super::cell::Encoder;
use super::rows::{cells_of, overlay, reaching_into, rows_of};
use crate::hbase::layout::tables::{FAMILY, store};
use crate::model::{Error, Scan};

/// Others may be replacing the same cells, so it is done when a pass finds nothing.
const PASSES_MAX: usize = 100;

/// Leaves the cells whose stamp is above `stamp`.
pub async fn delete(
    table: &Table,
    device: &Arc<str>,
    times: &Range<i64>,
    stamp: i64,
) -> Result<(), Error> {
    let Some(rows) = rows_of(device, reaching_into(times)) else { return Ok(()) };
    for _ in 0..PASSES_MAX {
        let (mut scanner, mut found) = (table.scan(rows.clone()), false);
        while let Some(page) = scanner.next_page().await? {
            let mut markers = Mutations::default();
            for row in &page {
                found |= delete_in(
                    table,
                    row,
                    &Scan::new(device.clone(), times.clone()),
                    stamp,
                    &mut markers,
                )
                .await?;
            }
            store(table, &mut markers).await?;
        }
        if !found {
            return Ok(());
        }
    }
    Err(Error::Unavailable(format!("the cells of {device:?} keep changing while they are deleted")))
}

/// Whether the row had any point to delete. Cells that go whole are left to `markers`.
async fn delete_in(
    table: &Table,
    row: &Row,
    doomed: &Scan,
    stamp: i64,
    markers: &mut Mutations,
) -> Result<bool, Error> {
    let (times, family, mut found) = (&doomed.times, FAMILY.as_bytes(), false);
    for (cell, stored) in cells_of(row)?.zip(row.cells()) {
        let cell = cell?;
        if cell.header.stamp > stamp || cell.newest < times.start || cell.oldest >= times.end {
            continue;
        }
        if times.contains(&cell.oldest) && times.contains(&cell.newest) {
            markers.delete_column(stored.row, family, stored.qualifier, stored.timestamp);
            found = true;
            continue;
        }
        let mut kept = overlay(vec![&cell], doomed, &(0..i64::MAX), &Default::default())?;
        let later = kept.split_off_from(times.end);
        if !kept.split_off_from(times.start).is_empty() {
            kept.merge(later);
            let mut batch = Mutations::default();
            Encoder::default().chunk(cell.header, &kept).put(stored.row, cell.header, &mut batch);
            batch.delete_column(stored.row, family, stored.qualifier, stored.timestamp);
            // Or this could bring back what another delete has just taken from the cell.
            table.mutate_if(&stored, &batch).await?;
            found = true;
        }
    }
    Ok(found)
}
