//! Turns a group of writes into mutations of both tables, and stores them.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::try_join;
use itertools::Itertools;
use parking_lot::Mutex;
use saltline_hbase::{Mutations, Table};
use xxhash_rust::xxh3::xxh3_128;

use crate::hbase::catalog;
use crate::hbase::layout::plain::{self, Point};
use crate::hbase::layout::{Tables, store, store_if_full};
use crate::model::{Error, Write};

const KNOWN_HORIZONS_MAX: usize = 900_000;

pub struct Stamped {
    pub write: Write,
    /// The timestamp of its cells.
    pub stamp: i64,
}

/// Digests of horizons that are in the catalog already. Forgetting one only costs writing it again.
pub type KnownHorizons = Mutex<HashSet<u128>>;

pub async fn flush(
    tables: &Tables,
    known: &KnownHorizons,
    writes: &[Stamped],
) -> Result<(), Error> {
    let mut points = Vec::new();
    for &Stamped { ref write, stamp } in writes {
        points.extend(write.points.iter().map(|(device, row)| Point { device, row, write, stamp }));
    }
    // The sort is stable, so points with one device and time stay in the order of their writes.
    points.sort_by_key(|point| (point.device, Reverse(point.row.time)));
    try_join(
        plain::put(&tables.points, &points),
        store_catalog(&tables.catalog, known, &points, writes),
    )
    .await?;
    Ok(())
}

async fn store_catalog(
    table: &Table,
    known: &KnownHorizons,
    points: &[Point<'_>],
    writes: &[Stamped],
) -> Result<(), Error> {
    let (mut batch, mut digests, mut text) = (Mutations::default(), Vec::new(), Vec::new());
    for points in points.chunk_by(|left, right| left.device == right.device) {
        let device = points[0].device;
        let seen =
            points.iter().map(|point| point.write.seen(point.row.time)).max().unwrap_or_default();
        let unknown = horizons(points).filter(|(metric, horizon)| {
            text.clear();
            // No name holds a zero byte.
            [&horizon.to_le_bytes(), device.as_bytes(), &[0], metric.as_bytes()]
                .iter()
                .for_each(|part| text.extend_from_slice(part));
            let digest = xxh3_128(&text);
            let is_new = !known.lock().contains(&digest);
            digests.extend((is_new && digests.len() < KNOWN_HORIZONS_MAX).then_some(digest));
            is_new
        });
        catalog::put_device(&mut batch, device, seen, unknown);
        if let Some(point) = points.iter().find(|point| point.write.is_history) {
            catalog::put_imported(&mut batch, device, point.write.arrival, seen);
        }
        store_if_full(table, &mut batch).await?;
    }

    let mut changed = HashSet::default();
    for Stamped { write, stamp } in writes.iter().rev() {
        for change in write.catalog.iter().rev() {
            if changed.insert(&change.key) {
                catalog::change_entry(&mut batch, change, *stamp);
                store_if_full(table, &mut batch).await?;
            }
        }
    }
    store(table, &mut batch).await?;

    let mut known = known.lock();
    if known.len() + digests.len() > KNOWN_HORIZONS_MAX {
        known.clear();
    }
    known.extend(digests);
    Ok(())
}

/// The horizon of each metric among one device's points, which come newest first.
fn horizons<'a>(points: &'a [Point<'a>]) -> impl Iterator<Item = (&'a str, i64)> {
    points
        .iter()
        .dedup_by(|left, right| Arc::ptr_eq(left.row.shape, right.row.shape))
        .flat_map(|Point { row, .. }| {
            row.shape.names().iter().map(|name| (&**name, catalog::horizon_of(row.time)))
        })
        .unique_by(|(name, _)| *name)
}
