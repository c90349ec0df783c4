//! Latest values: each is the first one that a scan meets below its metric's horizon.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_hbase::Table;

use super::NANOS_PER_MS;
use crate::hbase::layout::{Tables, plain};
use crate::model::{Error, Latest, Scan};

const SCANS_IN_FLIGHT: usize = 16;
const ROWS_PER_SCAN_MAX: usize = 1_024;

pub async fn latest(tables: &Tables, devices: &[Arc<str>]) -> Result<Vec<Vec<Latest>>, Error> {
    let rows = super::device_rows(&tables.catalog, devices.iter().map(|id| &**id)).await?;
    // Metrics with one horizon are found together. Most devices have a single such set.
    let mut searches = BTreeMap::<(usize, i64), Vec<Arc<str>>>::new();
    for (device, row) in rows.iter().enumerate() {
        for (metric, horizon) in row.iter().flat_map(super::horizons) {
            searches.entry((device, horizon)).or_default().push(metric.into());
        }
    }

    let mut latest = vec![Vec::new(); devices.len()];
    let mut found = stream::iter(searches)
        .map(|((device, horizon), metrics)| async move {
            let scan = Scan {
                metrics,
                ..Scan::new(devices[device].clone(), 0..horizon.saturating_mul(NANOS_PER_MS))
            };
            Ok::<_, Error>((device, newest(&tables.points, scan).await?))
        })
        .buffer_unordered(SCANS_IN_FLIGHT);
    while let Some((device, values)) = found.try_next().await? {
        latest[device].extend(values);
    }
    latest
        .iter_mut()
        .for_each(|values| values.sort_unstable_by(|left, right| left.metric.cmp(&right.metric)));
    Ok(latest)
}

/// The newest value of each of `scan.metrics`. The newest row usually has them all.
async fn newest(table: &Table, mut scan: Scan) -> Result<Vec<Latest>, Error> {
    let mut found = Vec::new();
    let mut limit = 1;
    while !scan.metrics.is_empty() {
        scan.limit = Some(limit);
        let Some(chunk) = plain::stream(table, &scan).try_next().await? else { break };
        scan.metrics.retain(|name| chunk.column(name).is_none());
        found.extend(Latest::of(&chunk));
        scan.times.end = chunk.times[0];
        limit = ROWS_PER_SCAN_MAX.min(limit * 4);
    }
    Ok(found)
}
