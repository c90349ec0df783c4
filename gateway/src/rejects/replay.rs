//! Running the kept messages through today's rules and settings.
//!
//! The log is read newest first and no stored value is overwritten, so of two kept messages with the same
//! value's identity the later wins, as it would have on arrival.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{Batch, Cells, Engine, Error, Order, Row, Scan, Shape, Write};
use serde::Serialize;
use utoipa::ToSchema;

use super::Reject;
use crate::gateway::Gateway;
use crate::ingest::{Decoded, Intake};
use crate::metrics::Source;
use crate::tags::{self, StagedTags};
use crate::time;

const REJECTS_PER_PAGE: usize = 1000;
/// Decoded points that are checked and stored together.
const STEP_BYTES: usize = 1 << 20;
const SCANS_AT_ONCE: usize = 16;
/// A device's times are looked up in one scan while they are no further apart than this.
const SCAN_GAP_NANOS: i64 = 10_000_000_000;

/// What a replay did.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Replayed {
    pub examined: u64,
    /// Messages that no longer fail, and have left the log.
    pub resolved: u64,
    pub still_rejected: u64,
    pub values_stored: u64,
    /// Values that were left out because their device, time and metric already had one.
    pub values_skipped: u64,
}

/// A value's device, time and metric.
type Identity<'a> = (&'a str, i64, Arc<str>);

/// What some rejects now decode to, and what then becomes of them.
#[derive(Default)]
struct Step {
    /// One for each message, newest first.
    writes: Vec<Write>,
    /// Device, key and value, newest first.
    tags: Vec<(String, String, String)>,
    bytes: usize,
    log: Write,
}

/// Replays the rejects that arrived before the call. Stopping it at any point loses nothing.
pub async fn replay(gateway: &Gateway) -> Result<Replayed, Error> {
    let _only_one = gateway.rejects.replaying.lock().await;
    let (mut counts, mut cursor) = (Replayed::default(), None);
    loop {
        let page = gateway.rejects.page(Order::Descending, cursor, REJECTS_PER_PAGE).await?;
        let mut step = Step::default();
        for reject in page.rejects {
            step.add(gateway, reject, &mut counts).await?;
            if step.bytes >= STEP_BYTES {
                std::mem::take(&mut step).store(gateway, &mut counts).await?;
            }
            tokio::task::coop::consume_budget().await;
        }
        step.store(gateway, &mut counts).await?;
        cursor = page.next;
        if cursor.is_none() {
            return Ok(counts);
        }
    }
}

impl Step {
    async fn add(
        &mut self,
        gateway: &Gateway,
        reject: Reject,
        counts: &mut Replayed,
    ) -> Result<(), Error> {
        counts.examined += 1;
        let Some(Decoded { write, tags, verdict }) = Intake::decode_again(gateway, &reject).await?
        else {
            counts.still_rejected += 1;
            return Ok(());
        };
        // A message that fares no better has nothing new, and must not bring back points that were deleted.
        if verdict.failed == 0 || verdict.admitted > reject.stored {
            self.bytes += write.bytes();
            self.writes.push(write);
            self.tags.extend(tags.into_iter().rev());
        }
        let Some(first) = verdict.failures.first() else {
            counts.resolved += 1;
            self.log.catalog.extend(Reject::removal(reject.at));
            return Ok(());
        };
        counts.still_rejected += 1;
        if first.cause.code.as_str() != reject.code || verdict.admitted > reject.stored {
            let (code, stored) =
                (first.cause.code.as_str().into(), verdict.admitted.max(reject.stored));
            let (device, reason) = (first.device.clone(), verdict.summary());
            Reject { code, stored, device, reason, ..reject }.add_to(&mut self.log.catalog);
        }
        Ok(())
    }

    async fn store(self, gateway: &Gateway, counts: &mut Replayed) -> Result<(), Error> {
        let engine = &*gateway.engine;
        if !self.tags.is_empty() || self.writes.iter().any(|write| !write.is_empty()) {
            // No other write may slip in between the look and the store.
            let pause = gateway.rejects.writing.write().await;
            engine.write(Write::default()).await?;
            let mut taken = stored_among(engine, &self.writes).await?;
            let mut commits = Vec::new();
            for write in &self.writes {
                let points = only_new(&write.points, &mut taken, counts);
                let mut write = Write {
                    points,
                    catalog: write.catalog.clone(),
                    arrival: write.arrival,
                    ..Write::default()
                };
                if !write.is_empty() {
                    write.observer =
                        Some(gateway.metrics.observe(Source::Replay, 1, &gateway.live));
                    commits.push(engine.submit(write).await);
                }
            }
            commits
                .push(new_tags(gateway, &self.tags).await?.submit(engine, Write::default()).await);
            drop(pause);
            futures_util::future::try_join_all(commits).await?;
        }
        // Last, and apart: a failed write may be stored in part, and must not drop a reject without its points.
        if self.log.is_empty() {
            return Ok(());
        }
        engine.write(Write { arrival: time::now(), ..self.log }).await
    }
}

/// Those of `tags` whose key the device does not have yet.
async fn new_tags(
    gateway: &Gateway,
    tags: &[(String, String, String)],
) -> Result<StagedTags, Error> {
    let mut seen = HashSet::default();
    let newest: Vec<_> =
        tags.iter().filter(|(device, key, _)| seen.insert((device, key))).collect();
    let devices: Vec<_> = newest.iter().map(|(device, ..)| device.as_str()).collect();
    let stored = tags::of_each(&*gateway.engine, &devices).await?;
    let mut staged = StagedTags::new(&gateway.tags, time::now());
    for ((device, key, value), stored) in newest.into_iter().zip(stored) {
        if !stored.contains_key(key) {
            staged.force(device, key, None, Some(value));
        }
    }
    Ok(staged)
}

/// The stored values at the devices and times of `writes`.
async fn stored_among<'a>(
    engine: &dyn Engine,
    writes: &'a [Write],
) -> Result<HashSet<Identity<'a>>, Error> {
    let mut times: HashMap<&str, Vec<i64>> = HashMap::default();
    for (device, row) in writes.iter().flat_map(|write| write.points.iter()) {
        times.entry(device).or_default().push(row.time);
    }
    let mut lookups = Vec::new();
    for (device, mut times) in times {
        times.sort_unstable();
        for run in times.chunk_by(|earlier, later| later - earlier <= SCAN_GAP_NANOS) {
            lookups.push(stored_at(engine, device, run.to_vec()));
        }
    }
    let (mut found, mut stored) =
        (stream::iter(lookups).buffer_unordered(SCANS_AT_ONCE), HashSet::default());
    while let Some(values) = found.try_next().await? {
        stored.extend(values);
    }
    Ok(stored)
}

/// `times` is sorted, and not empty.
async fn stored_at<'a>(
    engine: &dyn Engine,
    device: &'a str,
    times: Vec<i64>,
) -> Result<Vec<Identity<'a>>, Error> {
    let mut chunks = engine.scan(Scan::new(device, times[0]..times[times.len() - 1] + 1));
    let mut stored = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        for column in &chunk.columns {
            let has_value = |&(row, _): &(usize, &i64)| column.at(row).is_some();
            let rows = chunk.times.iter().enumerate();
            let rows = rows.filter(|(_, time)| times.binary_search(time).is_ok()).filter(has_value);
            stored.extend(rows.map(|(_, &time)| (device, time, column.name.clone())));
        }
    }
    Ok(stored)
}

/// The values of one message that are not `taken`, which they then are.
fn only_new<'a>(
    points: &'a Batch,
    taken: &mut HashSet<Identity<'a>>,
    counts: &mut Replayed,
) -> Batch {
    let (mut new, mut cells, mut names) = (Batch::default(), Cells::default(), Vec::new());
    // Within a message too, the later value wins.
    for (device, row) in points.iter().collect::<Vec<_>>().into_iter().rev() {
        cells.clear();
        names.clear();
        for (name, cell) in row.metrics() {
            if taken.insert((device, row.time, name.clone())) {
                names.push(name);
                cells.push(cell);
            }
        }
        counts.values_stored += names.len() as u64;
        counts.values_skipped += (row.shape.names().len() - names.len()) as u64;
        // Some of a valid shape's names always make a valid shape.
        if let Some(shape) = Shape::new(&names).ok().filter(|_| !names.is_empty()) {
            new.push(device, Row::new(row.time, &shape, &cells));
        }
    }
    new
}
