//! Latest values: each is the first one that a scan meets below its metric's horizon.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::row;
use crate::hbase::layout::{NANOS_PER_MS, Tables, points};
use crate::model::{Error, Latest, LatestScan, Scan};

const SCANS_IN_FLIGHT: usize = 16;
const ROWS_PER_SCAN_MAX: usize = 1_024;

pub async fn latest(tables: &Tables, wanted: &LatestScan) -> Result<Vec<Vec<Latest>>, Error> {
    let devices = &wanted.devices;
    let rows = row::get(tables, devices.iter().map(|id| &**id)).await?;
    // Metrics with one horizon are found together. Most devices have a single such set.
    let mut searches = BTreeMap::<(usize, i64), Vec<Arc<str>>>::new();
    for (device, row) in rows.iter().enumerate() {
        let horizons = row.iter().flat_map(row::horizons);
        for (metric, horizon) in horizons.filter(|(metric, _)| wanted.wants(metric)) {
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
            Ok::<_, Error>((device, newest(tables, scan, wanted).await?))
        })
        .buffered(SCANS_IN_FLIGHT);
    let mut bytes = 0;
    while let Some((device, values)) = found.try_next().await? {
        bytes += values.iter().map(Latest::bytes).sum::<usize>();
        if bytes > wanted.bytes_max {
            latest.truncate(device);
            break;
        }
        latest[device].extend(values);
    }
    latest
        .iter_mut()
        .for_each(|values| values.sort_unstable_by(|left, right| left.metric.cmp(&right.metric)));
    Ok(latest)
}

/// The newest value of each of `scan.metrics`, or of more than fit. The newest row usually has them all.
async fn newest(
    tables: &Tables,
    mut scan: Scan,
    wanted: &LatestScan,
) -> Result<Vec<Latest>, Error> {
    let (mut found, mut bytes, mut limit) = (Vec::new(), 0, 1);
    while !scan.metrics.is_empty() && bytes <= wanted.bytes_max {
        scan.limit = Some(limit);
        let Some(chunk) = points::scan(tables, &scan).try_next().await? else { break };
        scan.metrics.retain(|name| chunk.column(name).is_none());
        for one in Latest::of(&chunk) {
            let one = if wanted.omits_values { Latest::omitted(one.metric, one.time) } else { one };
            bytes += one.bytes();
            found.push(one);
        }
        scan.times.end = chunk.times[0];
        limit = ROWS_PER_SCAN_MAX.min(limit * 4);
    }
    Ok(found)
}
