//! Deleting points. A delete takes a stamp from the writer, so it covers what was submitted before and nothing after.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use saltline_hbase::Mutations;

use super::service::Writer;
use crate::hbase::catalog::devices;
use crate::hbase::catalog::notes::REMEMBERED_FOR;
use crate::hbase::catalog::row::{self, Listing, Note};
use crate::hbase::layout::{Layout, Tables, Ttl, points, store};
use crate::model::{Deletion, Error};

const DEVICES_PER_PAGE: usize = 1_000;
const DEVICES_IN_FLIGHT: usize = 8;

/// A stamp for each of the partitions.
async fn fences(writer: &Arc<Writer>, partitions: Vec<u8>) -> Result<HashMap<u8, i64>, Error> {
    let stamps = try_join_all(partitions.iter().map(|&partition| writer.fence(partition))).await?;
    Ok(partitions.into_iter().zip(stamps).collect())
}

pub async fn delete_each(
    writer: &Arc<Writer>,
    tables: &Tables,
    all: Vec<Deletion>,
) -> Result<(), Error> {
    // A device's ranges go in turn, or each might see the other's points and leave it listed.
    let by_device = all.into_iter().map(|one| (one.device, one.times)).into_group_map();
    let partitions = by_device.keys().map(|id| tables.partitions.of(id)).unique().collect();
    let stamps = &fences(writer, partitions).await?;
    let delete = |(id, ranges): (Arc<str>, _)| async move {
        if tables.layout == Layout::Packed {
            keep_last_seen(tables, &id).await?;
        }
        delete_device(tables, &id, ranges, stamps[&tables.partitions.of(&id)]).await
    };
    stream::iter(by_device).map(Ok).try_for_each_concurrent(DEVICES_IN_FLIGHT, delete).await
}

/// A plain table gets a marker for each row. A packed one gets one for each partition, and only the
/// devices that have nothing left are visited.
pub async fn expire(
    writer: &Arc<Writer>,
    tables: &Tables,
    ttl: &Ttl,
    before: i64,
) -> Result<(), Error> {
    let is_packed = tables.layout == Layout::Packed;
    if before <= 0 {
        return if is_packed { ttl.lift().await } else { Ok(()) };
    }
    let stamps = &fences(writer, tables.partitions.all().collect()).await?;
    if is_packed {
        try_join_all(
            stamps.iter().map(|(&partition, &stamp)| tables.hide(partition, before, stamp)),
        )
        .await?;
    }
    // Before the long part, since a retention that has grown must soon hold back the TTL.
    let ttl_outcome = if is_packed { ttl.follow(before, stamps[&0]).await } else { Ok(()) };
    let visit = |listing: Listing| async move {
        let stamp = stamps[&tables.partitions.of(&listing.id)];
        if !devices::exists(tables, &listing).await? {
            // No gateway can still believe that it has listed the device.
            let is_old = |&emptied: &i64| stamp - emptied > 2 * REMEMBERED_FOR.as_millis() as i64;
            let mut batch = Mutations::default();
            listing
                .emptied
                .filter(is_old)
                .inspect(|&it| row::remove_emptied(&mut batch, tables, &listing.id, it));
            store(tables.device_list().0, &mut batch).await
        } else if !is_packed || devices::is_expiring(tables, &listing, before).await? {
            delete_device(tables, &listing.id, std::iter::once(0..before).collect(), stamp).await
        } else {
            Ok(())
        }
    };
    let mut after = None;
    loop {
        let page = devices::listings(tables, "", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(last) = page.last() else { break };
        after = Some(last.id.clone());
        stream::iter(page).map(Ok).try_for_each_concurrent(DEVICES_IN_FLIGHT, visit).await?;
    }
    ttl_outcome
}

/// In a packed table the latest arrival may be known only to a cell that is about to go, and so may the point that the row names.
async fn keep_last_seen(tables: &Tables, id: &str) -> Result<(), Error> {
    let Some(row) = row::get(tables, [id].into_iter()).await?.pop().flatten() else {
        return Ok(());
    };
    let listing = Listing::of(tables, &row)?;
    let note = Note { stored_time: 0, ..listing.note.clone() };
    let Some(device) = devices::device(tables, listing).await? else { return Ok(()) };
    let mut batch = Mutations::default();
    row::put(&mut batch, tables, id, (device.last_seen, &note), []);
    store(&tables.points, &mut batch).await
}

async fn delete_device(
    tables: &Tables,
    id: &Arc<str>,
    ranges: Vec<Range<i64>>,
    stamp: i64,
) -> Result<(), Error> {
    for times in ranges {
        points::delete(tables, id, times, stamp).await?;
    }
    if points::has_any(tables, id, 0).await? {
        return Ok(());
    }
    let Some(row) = row::get(tables, [&**id].into_iter()).await?.pop().flatten() else {
        return Ok(());
    };
    let (mut batch, table) = (Mutations::default(), tables.device_list().0);
    // First, so that a write that is under way keeps the device listed at every moment.
    row::put_emptied(&mut batch, tables, &row, stamp);
    store(table, &mut batch).await?;
    row::unlist(&mut batch, &row);
    store(table, &mut batch).await
}
