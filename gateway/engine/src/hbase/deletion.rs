//! Deleting points. HBase has no range delete, so each row gets a marker.
//!
//! A marker carries a stamp from the writer, so it hides what was submitted before and nothing after.
//! Retention works this way too: a TTL would count from admission, and by the region servers' clocks.

use std::ops::Range;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_hbase::Mutations;

use super::{FAMILY, Tables, catalog, flush, points};
use crate::{Error, Scan};

const DEVICES_PER_PAGE: usize = 1_000;
const DEVICES_IN_FLIGHT: usize = 8;

pub(super) async fn delete(
    tables: &Tables,
    id: &str,
    times: Range<i64>,
    stamp: i64,
) -> Result<(), Error> {
    let Some(mut scanner) = points::scanner(&tables.points, &Scan::new(id, times)) else {
        return Ok(());
    };
    let mut batch = Mutations::default();
    while let Some(rows) = scanner.next_page().await? {
        rows.iter().for_each(|row| batch.delete_row(row.key(), FAMILY.as_bytes(), stamp));
        flush::store(&tables.points, &mut batch).await?;
    }
    unlist_if_empty(tables, id).await
}

pub(super) async fn expire(tables: &Tables, before: i64, stamp: i64) -> Result<(), Error> {
    let mut after = None;
    loop {
        let devices =
            catalog::devices(&tables.catalog, "", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(last) = devices.last() else { return Ok(()) };
        after = Some(last.id.clone());
        let expire_one = |device: crate::Device| async move {
            delete(tables, &device.id, 0..before, stamp).await
        };
        stream::iter(devices)
            .map(Ok)
            .try_for_each_concurrent(DEVICES_IN_FLIGHT, expire_one)
            .await?;
    }
}

/// Removes only the device's `seen`. Its horizons stay, since other gateways remember having written them.
async fn unlist_if_empty(tables: &Tables, id: &str) -> Result<(), Error> {
    let has_points = async || {
        let newest = Scan { limit: Some(1), ..Scan::new(id, 0..i64::MAX) };
        Ok::<_, Error>(points::stream(&tables.points, &newest).try_next().await?.is_some())
    };
    if has_points().await? {
        return Ok(());
    }
    let Some(device) = catalog::device(&tables.catalog, id).await? else { return Ok(()) };
    let mut batch = Mutations::default();
    catalog::unlist_device(&mut batch, id, device.last_seen);
    flush::store(&tables.catalog, &mut batch).await?;
    // A write that was under way may have set the `seen` that is now hidden.
    if has_points().await? {
        catalog::put_device(&mut batch, id, device.last_seen + 1, []);
        flush::store(&tables.catalog, &mut batch).await?;
    }
    Ok(())
}
