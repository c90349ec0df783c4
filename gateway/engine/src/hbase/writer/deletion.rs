//! Deleting points.
//!
//! A delete marker carries a stamp from the writer, so it hides what was submitted before and nothing after.
//! Retention works this way too: a TTL would count from admission, and by the region servers' clocks.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use saltline_hbase::Mutations;
use saltline_sdk::Timestamp;

use crate::hbase::catalog;
use crate::hbase::layout::{Tables, plain, store};
use crate::model::{Deletion, Device, Error, Scan};

const DEVICES_PER_PAGE: usize = 1_000;
const DEVICES_IN_FLIGHT: usize = 8;

pub async fn delete_each(tables: &Tables, all: Vec<Deletion>, stamp: i64) -> Result<(), Error> {
    // A device's ranges go in turn, or each might see the other's points and leave it listed.
    let by_device = all.into_iter().map(|one| (one.device, one.times)).into_group_map();
    let delete_device = |(id, ranges): (Arc<str>, Vec<Range<i64>>)| async move {
        for times in ranges {
            plain::delete(&tables.points, &Scan::new(id.clone(), times), stamp).await?;
        }
        unlist_if_empty(tables, &id).await
    };
    stream::iter(by_device).map(Ok).try_for_each_concurrent(DEVICES_IN_FLIGHT, delete_device).await
}

pub async fn expire(tables: &Tables, before: i64, stamp: i64) -> Result<(), Error> {
    let mut after = None;
    loop {
        let devices =
            catalog::devices(&tables.catalog, "", after.as_deref(), DEVICES_PER_PAGE).await?;
        let Some(last) = devices.last() else { return Ok(()) };
        after = Some(last.id.clone());
        let expired = |device: Device| Deletion { device: device.id, times: 0..before };
        delete_each(tables, devices.into_iter().map(expired).collect(), stamp).await?;
    }
}

/// Removes only the cells that list the device. Its horizons stay, since other gateways remember having written them.
async fn unlist_if_empty(tables: &Tables, id: &str) -> Result<(), Error> {
    let has_points = async || {
        let newest = Scan { limit: Some(1), ..Scan::new(id, 0..i64::MAX) };
        Ok::<_, Error>(plain::stream(&tables.points, &newest).try_next().await?.is_some())
    };
    if has_points().await? {
        return Ok(());
    }
    let row = catalog::device_rows(&tables.catalog, [id].into_iter()).await?.pop().flatten();
    let Some(row) = row.filter(catalog::is_listed) else { return Ok(()) };
    let (mut batch, seen) = (Mutations::default(), catalog::device_of(&row)?.last_seen);
    catalog::unlist_device(&mut batch, &row);
    store(&tables.catalog, &mut batch).await?;
    // A write that was under way may have set the `seen` that is now hidden.
    if has_points().await? {
        catalog::put_device(&mut batch, id, seen + 1, []);
        catalog::put_imported(&mut batch, id, Timestamp::now().as_nanos(), seen + 1);
        store(&tables.catalog, &mut batch).await?;
    }
    Ok(())
}
