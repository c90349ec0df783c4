//! Turns a group of writes into mutations of both tables, and stores them.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashSet;
use futures_util::future::try_join;
use itertools::Itertools;
use parking_lot::Mutex;
use saltline_hbase::{Mutations, Table};
use saltline_sdk::{RowKey, Timestamp};
use xxhash_rust::xxh3::xxh3_128;

use super::{FAMILY, Tables, catalog};
use crate::{Error, Row, Write};

/// Every cell repeats its row key, so a write grows many times over as it is encoded. It goes in slices.
const SLICE_BYTES_TARGET: usize = 4 << 20;
const KNOWN_HORIZONS_MAX: usize = 900_000;

pub(super) struct Stamped {
    pub write: Write,
    /// The timestamp of its cells.
    pub stamp: i64,
}

/// Digests of horizons that are in the catalog already. Forgetting one only costs writing it again.
pub(super) type KnownHorizons = Mutex<HashSet<u128>>;

struct Point<'a> {
    device: &'a str,
    row: Row<'a>,
    of: &'a Stamped,
}

pub(super) async fn flush(
    tables: &Tables,
    known: &KnownHorizons,
    writes: &[Stamped],
) -> Result<(), Error> {
    let mut points = Vec::new();
    for of in writes {
        points.extend(of.write.points.iter().map(|(device, row)| Point { device, row, of }));
    }
    // The sort is stable, so points with one device and time stay in the order of their writes.
    points.sort_by_key(|point| (point.device, Reverse(point.row.time)));
    try_join(
        store_points(&tables.points, &points),
        store_catalog(&tables.catalog, known, &points, writes),
    )
    .await?;
    Ok(())
}

async fn store_points(table: &Table, points: &[Point<'_>]) -> Result<(), Error> {
    let (mut batch, mut key, mut json) = (Mutations::default(), Vec::new(), Vec::new());
    for versions in points
        .chunk_by(|left, right| left.row.time == right.row.time && left.device == right.device)
    {
        key.clear();
        RowKey::new(versions[0].device, Timestamp::from_nanos(versions[0].row.time))
            .map_err(|cause| Error::Refused(format!("a point cannot be stored: {cause}")))?
            .encode_into(&mut key);
        let mut put = batch.put(&key, FAMILY.as_bytes(), versions[0].of.stamp);
        let mut written = HashSet::default();
        for point in versions.iter().rev() {
            for (metric, value) in point.row.metrics() {
                if versions.len() == 1 || written.insert(metric) {
                    json.clear();
                    value.write_json(&mut json);
                    put.cell_at(metric.as_bytes(), point.of.stamp, &json);
                }
            }
        }
        store_if_full(table, &mut batch).await?;
    }
    store(table, &mut batch).await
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
        let seen = points.iter().map(|point| point.of.write.arrival).max().unwrap_or_default();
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
        .flat_map(|point| {
            point
                .row
                .shape
                .names()
                .iter()
                .map(|name| (&**name, catalog::horizon_of(point.row.time)))
        })
        .unique_by(|(name, _)| *name)
}

async fn store_if_full(table: &Table, batch: &mut Mutations) -> Result<(), Error> {
    if batch.bytes() < SLICE_BYTES_TARGET { Ok(()) } else { store(table, batch).await }
}

/// Stores every mutation of the batch, and empties it.
pub(super) async fn store(table: &Table, batch: &mut Mutations) -> Result<(), Error> {
    table.mutate(batch).await.into_iter().collect::<Result<(), _>>()?;
    batch.clear();
    Ok(())
}
