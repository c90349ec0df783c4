//! Deleting the points of many devices.

use std::ops::Range;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{Error, Partial, Scan};

use super::work::Work;
use crate::ingest::{EditError, Ingest};

/// They share their syncs.
const DEVICES_IN_FLIGHT: usize = 16;

#[derive(Default)]
struct Found {
    values: u64,
    times: Option<Range<i64>>,
}

impl Work<'_> {
    pub async fn delete_points(
        &mut self,
        devices: &[Arc<str>],
        times: &Range<i64>,
    ) -> Result<(), EditError> {
        let is_whole = *times == (0..i64::MAX);
        for some in devices.chunks(16 * DEVICES_IN_FLIGHT) {
            self.check_stop()?;
            let deletes =
                Vec::from_iter(some.iter().map(|id| delete(self.ingest, id, times, self.is_dry)));
            // Each runs to its end, also after another has failed.
            let outcomes: Vec<_> =
                stream::iter(deletes).buffered(DEVICES_IN_FLIGHT).collect().await;
            for (device, found) in some.iter().zip(outcomes) {
                let Found { values, times } = found?;
                self.report.devices.extend(is_whole.then(|| device.clone()));
                times.into_iter().for_each(|times| self.report.add_many(device, values, times));
            }
        }
        Ok(())
    }
}

async fn delete(
    ingest: &Ingest,
    device: &str,
    times: &Range<i64>,
    is_dry: bool,
) -> Result<Found, Error> {
    let mut found = Found::default();
    let mut chunks = ingest
        .engine
        .scan(Scan { partial: Some(Partial::default()), ..Scan::new(device, times.clone()) });
    while let Some(chunk) = chunks.try_next().await? {
        let end = found.times.map_or(chunk.times[chunk.len() - 1] + 1, |newer| newer.end);
        (found.values, found.times) =
            (found.values + chunk.value_count() as u64, Some(chunk.times[0]..end));
    }
    if !is_dry {
        // The points go before the tags, by which a second run would have to find them.
        if *times == (0..i64::MAX)
            && let Some(stored) = &found.times
        {
            ingest.delete(device, 0..stored.end).await?;
        }
        ingest.delete(device, times.clone()).await?;
    }
    Ok(found)
}
