//! Copies one engine's store into another, and reads back all of it.
//!
//! It keeps no record of how far it got. Each chunk is first looked for in the target and written only
//! if it differs, so a second run finishes an interrupted one, and otherwise just verifies.

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use crate::api::Engine;
use crate::model::{ALL_KEYS, CatalogChange, Cells, Chunk, Device, Error, Order, Row, Scan, Write};

const DEVICES_PER_PAGE: usize = 1_000;
/// Enough for small devices to share their syncs.
const CHUNKS_IN_FLIGHT: usize = 32;
/// A catalog value may be megabytes long.
const ENTRIES_PER_PAGE: usize = 64;

/// What has been found in the target to be equal to the source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Migrated {
    pub devices: u64,
    pub points: u64,
    pub catalog_entries: u64,
    /// How many of the points this run had to write.
    pub points_written: u64,
}

/// Where both have a value for the same device, time and metric, or catalog key, the source's wins.
/// Nothing else in the target is touched.
pub async fn migrate(
    source: &dyn Engine,
    target: &dyn Engine,
    mut progress: impl FnMut(&Migrated),
) -> Result<Migrated, Error> {
    let mut done = Migrated::default();
    let mut after: Option<Arc<str>> = None;
    loop {
        let devices = source.devices("", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(last) = devices.last() else { break };
        after = Some(last.id.clone());

        let mut chunks = stream::iter(&devices)
            .flat_map(|device| {
                let chunks = source.scan(Scan::new(device.id.clone(), 0..i64::MAX)).enumerate();
                chunks.map(move |(number, chunk)| (device, number == 0, chunk))
            })
            .map(|(device, is_newest, chunk)| async move {
                copy_chunk(target, device, &chunk?, is_newest).await
            })
            .buffer_unordered(CHUNKS_IN_FLIGHT);
        while let Some(copied) = chunks.try_next().await? {
            done.devices += copied.devices;
            done.points += copied.points;
            done.points_written += copied.points_written;
            progress(&done);
        }
    }

    let mut from = Vec::new();
    loop {
        let entries = source
            .catalog_scan(from..ALL_KEYS.end.into(), Order::Ascending, ENTRIES_PER_PAGE)
            .await?;
        let Some(last) = entries.last() else { return Ok(done) };
        from = [&last.key[..], &[0]].concat();
        let copies = entries.iter().map(|entry| copy_entry(target, &entry.key, &entry.value));
        futures_util::future::try_join_all(copies).await?;
        done.catalog_entries += entries.len() as u64;
        progress(&done);
    }
}

async fn copy_chunk(
    target: &dyn Engine,
    device: &Device,
    chunk: &Chunk,
    is_newest: bool,
) -> Result<Migrated, Error> {
    let points = chunk.len() as u64;
    let mut copied = Migrated { devices: is_newest.into(), points, ..Migrated::default() };
    if holds(target, device, chunk).await? {
        return Ok(copied);
    }
    target.write(write_of(device, chunk)?).await?;
    copied.points_written = points;
    if holds(target, device, chunk).await? {
        Ok(copied)
    } else {
        Err(differs(format_args!("the device {:?}", device.id)))
    }
}

/// Whether `target` has every value of `chunk`, and knows of them when asked for the device or its latest values.
/// An interrupted write may have stored the one without the other.
async fn holds(target: &dyn Engine, device: &Device, chunk: &Chunk) -> Result<bool, Error> {
    let (Some(first), Some(last)) = (chunk.times.first(), chunk.times.last()) else {
        return Ok(true);
    };
    let mut parts = target
        .scan(Scan { order: Order::Ascending, ..Scan::new(device.id.clone(), *first..last + 1) });
    let mut stored = Chunk::default();
    while let Some(part) = parts.try_next().await? {
        stored.merge(part);
    }
    let mut wanted = stored.clone();
    wanted.merge(chunk.clone());
    if wanted != stored {
        return Ok(false);
    }

    let latest = target.latest_times(&device.id).await?;
    let knows_latest = chunk.columns.iter().all(|column| {
        let found = latest.binary_search_by(|(metric, _)| metric.cmp(&column.name));
        found.ok().map(|at| latest[at].1) >= column.rows.last().map(|row| chunk.times[row as usize])
    });
    let is_current = |known: Device| known.last_seen >= device.last_seen;
    Ok(knows_latest && target.device(&device.id).await?.is_some_and(is_current))
}

fn write_of(device: &Device, chunk: &Chunk) -> Result<Write, Error> {
    let mut points = vec![Vec::new(); chunk.len()];
    for column in &chunk.columns {
        column.iter().for_each(|(row, value)| points[row].push((&column.name, value)));
    }
    let mut write = Write { arrival: device.last_seen, ..Write::default() };
    for (&time, metrics) in chunk.times.iter().zip(points) {
        let (shape, cells) = Cells::pack(metrics)
            .map_err(|cause| Error::Damaged(format!("the device {:?}: {cause}", device.id)))?;
        write.points.push(&device.id, Row::new(time, &shape, &cells));
    }
    Ok(write)
}

async fn copy_entry(target: &dyn Engine, key: &[u8], value: &[u8]) -> Result<(), Error> {
    let is_there =
        async || Ok::<_, Error>(target.catalog_get(key).await?.as_deref() == Some(value));
    if is_there().await? {
        return Ok(());
    }
    target.catalog_write(vec![CatalogChange::put(key, value)]).await?;
    if is_there().await? {
        Ok(())
    } else {
        Err(differs(format_args!("the catalog entry \"{}\"", key.escape_ascii())))
    }
}

fn differs(what: std::fmt::Arguments) -> Error {
    Error::Damaged(format!(
        "{what} reads back differently from what was copied: is something else writing to it?"
    ))
}
