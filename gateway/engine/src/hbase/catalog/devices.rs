//! Listing devices, and finding when each was last heard from.

use std::sync::Arc;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use saltline_sdk::NAME_BYTES_MAX;

use super::row::{self, Listing};
use crate::hbase::layout::{Layout, NANOS_PER_MS, Tables, packed, plain, points};
use crate::model::{Device, Error, Scan};

const LOOKS_IN_FLIGHT: usize = 32;
const LISTINGS_PER_STEP_MAX: usize = 4_000;
/// So that a short page does not take a step for each device that it passes over.
const LISTINGS_PER_STEP_MIN: usize = 64;
/// How far the latest arrival is looked for, where it is not that of the newest point.
const ROWS_SEARCHED_MAX: usize = 1_024;

/// The next rows in the order of their ids: about `count` of them, and none only at the end.
pub async fn listings(
    tables: &Tables,
    prefix: &str,
    after: Option<&str>,
    count: usize,
) -> Result<Vec<Listing>, Error> {
    let starts =
        tables.partitions.all().map(|it| row::key_prefix(tables, it)).dedup().collect_vec();
    // Ids are spread evenly, so with a little more than its share no partition runs out early.
    let share = if starts.len() == 1 { count } else { count * 5 / 4 / starts.len() + 8 };
    let (table, family) = tables.device_list();
    let pages = starts.iter().map(|start| {
        // Bytes past the longest id change no comparison, and HBase limits a key's size.
        let key = |id: &str| [start, &id.as_bytes()[..id.len().min(NAME_BYTES_MAX + 1)]].concat();
        let first =
            key(prefix).max(after.map(|id| [key(id), vec![0]].concat()).unwrap_or_default());
        // UTF-8 has no byte 0xff.
        let rows = saltline_hbase::Scan::family(family)
            .from(first)
            .below([key(prefix), vec![0xff]].concat());
        table.scan(rows.columns(row::LISTING).limit(share)).collect()
    });
    let (mut all, mut complete_to) = (Vec::new(), None::<Arc<str>>);
    for page in try_join_all(pages).await? {
        for row in &page {
            all.push(Listing::of(tables, row)?);
        }
        if let Some(last) = all.last().filter(|_| page.len() == share) {
            complete_to = complete_to.into_iter().chain([last.id.clone()]).min();
        }
    }
    all.retain(|listing| complete_to.as_ref().is_none_or(|last| listing.id <= *last));
    all.sort_by(|left, right| left.id.cmp(&right.id));
    Ok(all)
}

/// The first `limit` things that `pick` makes of the rows after `after`.
pub async fn page<T, Picked: Future<Output = Result<Option<T>, Error>>>(
    tables: &Tables,
    prefix: &str,
    after: Option<&str>,
    limit: usize,
    pick: impl Fn(Listing) -> Picked,
) -> Result<Vec<T>, Error> {
    let (mut found, mut after) = (Vec::new(), after.map(Arc::<str>::from));
    while found.len() < limit {
        let count = (limit - found.len()).clamp(LISTINGS_PER_STEP_MIN, LISTINGS_PER_STEP_MAX);
        let step = listings(tables, prefix, after.as_deref(), count).await?;
        let Some(last) = step.last() else { break };
        after = Some(last.id.clone());
        let mut picked = stream::iter(step).map(&pick).buffered(LOOKS_IN_FLIGHT.min(limit));
        while found.len() < limit
            && let Some(one) = picked.try_next().await?
        {
            found.extend(one);
        }
    }
    Ok(found)
}

pub async fn by_id(tables: &Tables, ids: &[Arc<str>]) -> Result<Vec<Option<Device>>, Error> {
    let rows = row::get(tables, ids.iter().map(|id| &**id)).await?;
    let devices = stream::iter(rows).map(|row| async move {
        let Some(row) = row else { return Ok(None) };
        device(tables, Listing::of(tables, &row)?).await
    });
    devices.buffered(LOOKS_IN_FLIGHT).try_collect().await
}

pub async fn exists(tables: &Tables, listing: &Listing) -> Result<bool, Error> {
    Ok(listing.seen.is_some()
        || (listing.emptied.is_some() && points::has_any(tables, &listing.id, 0).await?))
}

/// Whether the device exists, and has no point from `before` on.
pub async fn is_expiring(tables: &Tables, listing: &Listing, before: i64) -> Result<bool, Error> {
    Ok(listing.note.stored_time < before
        && !points::has_any(tables, &listing.id, before).await?
        && exists(tables, listing).await?)
}

/// `None` if it has no points any more.
pub async fn device(tables: &Tables, listing: Listing) -> Result<Option<Device>, Error> {
    let Listing { id, seen, note, emptied } = listing;
    let last_seen = match (tables.layout, seen) {
        (_, None) if emptied.is_none() => None,
        (Layout::Plain, Some(seen)) => Some(seen),
        (Layout::Plain, None) => {
            let newest = Scan { limit: Some(1), ..Scan::new(id.clone(), 0..i64::MAX) };
            let Some(scanner) = plain::scanner(&tables.points, &newest) else { return Ok(None) };
            let rows = scanner.collect().await?;
            let stamps = rows.iter().flat_map(|row| row.cells()).map(|cell| cell.timestamp);
            stamps.max().map(|stamp| stamp.saturating_mul(NANOS_PER_MS))
        }
        // A write that leaves the row alone has the device's newest point, as far as its gateway knows.
        (Layout::Packed, Some(seen)) => {
            let since = |rows, count| {
                packed::last_arrival(tables, &id, rows, count, move |cell, _| {
                    cell.header.seen >= seen
                })
            };
            match since(note.later_rows.start..i64::MAX, 1).await? {
                None => since(note.later_rows, ROWS_SEARCHED_MAX).await?.or(Some(seen)),
                found => found,
            }
        }
        (Layout::Packed, None) => {
            let kept = |count| {
                packed::last_arrival(tables, &id, 0..i64::MAX, count, |cell, expired| {
                    cell.newest >= expired.kept_from(cell.header.stamp)
                })
            };
            match kept(1).await? {
                None => kept(usize::MAX).await?,
                found => found,
            }
        }
    };
    Ok(last_seen.map(|last_seen| Device { id, last_seen }))
}
