//! Running the kept messages through today's rules and settings.
//!
//! The log is read newest first and no stored value is overwritten, so of two kept messages with the same
//! value's identity the later wins, as it would have on arrival.

mod births;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, TryStreamExt, stream};
use saltline_engine::{Batch, Cell, Cells, Engine, Error, Row, Scan, Shape, Write};
use saltline_sdk::{BootId, wire};
use serde::Serialize;
use utoipa::ToSchema;

use super::admission::Draft;
use super::reread::{Decoded, Evidence, decode_again, kept_repeated_hours};
use super::{Ingest, Outcome};
use crate::base::metrics::Source;
use crate::base::time;
use crate::store::rejects::Reject;
use crate::store::rejects::deletions::{self, Deletion};
use crate::store::tags::{self, StagedTags};

/// Decoded points that are checked and stored together.
const STEP_BYTES: usize = 1 << 20;
const SCANS_AT_ONCE: usize = 16;
/// A device's times are looked up in one scan while they are no further apart than this.
const SCAN_GAP_NANOS: i64 = 10_000_000_000;

const CONFLICT: &str = "conflict";

/// What a replay did.
#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Replayed {
    pub examined: u64,
    /// Messages that no longer fail, and have left the log.
    pub resolved: u64,
    pub still_rejected: u64,
    pub values_stored: u64,
    /// Values that were left out because their device, time and metric already had one, or had been deleted.
    pub values_skipped: u64,
}

/// A value's device, time and metric.
type Identity<'a> = (&'a str, i64, Arc<str>);

/// What some rejects now decode to, and what then becomes of them.
#[derive(Default)]
struct Step<'a> {
    /// Newest first.
    messages: Vec<Message<'a>>,
    /// Device, key and value, newest first.
    tags: Vec<(String, String, String)>,
    bytes: usize,
}

struct Message<'a> {
    reject: Reject,
    draft: Draft<'a>,
    outcome: Outcome,
}

/// What became of a message's values.
#[derive(Clone, Copy, Default)]
struct Placed {
    stored: u64,
    skipped: u64,
    /// Those of the skipped that are not in the store as the message has them.
    conflicts: u64,
}

impl Ingest {
    /// Replays the rejects that arrived before the call. Stopping it at any point loses nothing.
    ///
    /// With a `boot_start`, it takes only the batches of that boot, and counts their uptimes from that time.
    pub async fn replay(&self, boot_start: Option<(BootId, i64)>) -> Result<Replayed, Error> {
        let _only_one = self.rewriting.write().await;
        let (mut counts, mut pages) = (Replayed::default(), self.rejects.pages(None));
        births::attach_births(self).await?;
        let evidence = Evidence { hours: kept_repeated_hours(self).await?, boot_start };
        let is_wanted = |reject: &Reject| {
            boot_start.is_none_or(|(boot, _)| wire::boot_of(&reject.payload) == Some(boot))
        };
        while let Some(rejects) = pages.try_next().await? {
            let mut step = Step::default();
            for reject in rejects.into_iter().filter(is_wanted) {
                step.add(self, reject, evidence.clone(), &mut counts).await?;
                if step.bytes >= STEP_BYTES {
                    std::mem::take(&mut step).store(self, &mut counts).await?;
                }
                tokio::task::coop::consume_budget().await;
            }
            step.store(self, &mut counts).await?;
        }
        self.rejects.drop_needless_notes().await?;
        Ok(counts)
    }
}

impl<'a> Step<'a> {
    async fn add(
        &mut self,
        ingest: &'a Ingest,
        reject: Reject,
        evidence: Evidence,
        counts: &mut Replayed,
    ) -> Result<(), Error> {
        counts.examined += 1;
        let Some(Decoded { mut draft, outcome }) = decode_again(ingest, &reject, evidence).await?
        else {
            counts.still_rejected += 1;
            return Ok(());
        };
        // A message that fares no better has nothing new.
        if outcome.failed > 0 && outcome.admitted <= reject.stored {
            draft.clear();
        }
        self.bytes += draft.bytes() + reject.payload.len();
        self.tags.extend(draft.tags.take_set().into_iter().rev());
        self.messages.push(Message { reject, draft, outcome });
        Ok(())
    }

    async fn store(mut self, ingest: &Ingest, counts: &mut Replayed) -> Result<(), Error> {
        let placed = self.store_points(ingest).await?;
        // Last, and apart: a failed write may be stored in part, and must not drop a reject without its points.
        let mut log = Write { arrival: time::now(), ..Write::default() };
        for (message, placed) in self.messages.into_iter().zip(placed) {
            message.settle(placed, &mut log, counts);
        }
        if log.is_empty() { Ok(()) } else { ingest.engine.write(log).await }
    }

    async fn store_points(&mut self, ingest: &Ingest) -> Result<Vec<Placed>, Error> {
        let engine = &*ingest.engine;
        if self.tags.is_empty() && self.messages.iter().all(|message| message.draft.is_empty()) {
            return Ok(vec![Placed::default(); self.messages.len()]);
        }
        // No other write may slip in between the look and the store.
        let pause = ingest.submitting.write().await;
        engine.write(Write::default()).await?;
        let oldest_first = self.messages.iter_mut().rev().map(|message| &mut message.draft);
        Draft::place_events(&mut oldest_first.collect::<Vec<_>>()).await?;
        let mut times: HashMap<&str, Vec<i64>> = HashMap::default();
        for (device, row) in
            self.messages.iter().flat_map(|message| message.draft.write.points.iter())
        {
            times.entry(device).or_default().push(row.time);
        }
        let devices: Vec<_> = times.keys().copied().collect();
        let deleted: HashMap<_, _> =
            devices.iter().copied().zip(deletions::of_each(engine, &devices).await?).collect();
        let mut taken = stored_among(engine, times).await?;

        let (mut commits, mut all_placed) = (Vec::new(), Vec::new());
        for message in &self.messages {
            let (points, placed) = message.only_new(&mut taken, &deleted);
            all_placed.push(placed);
            // A deleted device comes back to the list only by an arrival after its last one.
            let comes_back = points.iter().any(|(device, _)| !deleted[device].is_empty());
            let arrival = if comes_back { time::now() } else { message.draft.write.arrival };
            let mut write = Write {
                points,
                catalog: message.draft.write.catalog.clone(),
                arrival,
                is_history: message.reject.history,
                ..Write::default()
            };
            if !write.is_empty() {
                write.observer = Some(ingest.observer(Source::Replay, 1));
                commits.push(engine.submit(write).await);
            }
        }
        commits.push(new_tags(ingest, &self.tags).await?.submit(engine, Write::default()).await);
        drop(pause);
        futures_util::future::try_join_all(commits).await?;
        let live = self.messages.iter().filter(|message| !message.reject.history);
        let live = live.flat_map(|it| it.draft.write.points.iter().map(|(device, _)| device));
        ingest.follow_edit(&Vec::from_iter(HashSet::from_iter(live))).await?;
        ingest.announce().await?;
        Ok(all_placed)
    }
}

impl Message<'_> {
    /// The values that are not `taken`, which they then are.
    fn only_new<'a>(
        &'a self,
        taken: &mut HashMap<Identity<'a>, Cell>,
        deleted: &HashMap<&str, Vec<Deletion>>,
    ) -> (Batch, Placed) {
        let (mut new, mut cells, mut names) = (Batch::default(), Cells::default(), Vec::new());
        let (mut placed, mut own) = (Placed::default(), HashSet::default());
        // Within a message too, the later value wins.
        for (device, row) in self.draft.write.points.iter().collect::<Vec<_>>().into_iter().rev() {
            let covers = |deletion: &Deletion| {
                deletion.at > self.reject.at && deletion.times.contains(&row.time)
            };
            let may_be_deleted = deleted[device].iter().any(covers);
            cells.clear();
            names.clear();
            for (name, cell) in row.metrics() {
                let identity = (device, row.time, name.clone());
                match taken.get(&identity) {
                    _ if !own.insert(identity.clone()) => {}
                    Some(stored) => placed.conflicts += u64::from(stored.borrowed() != cell),
                    None if may_be_deleted => placed.conflicts += 1,
                    None => {
                        taken.insert(identity, cell.owned());
                        names.push(name);
                        cells.push(cell);
                    }
                }
            }
            placed.stored += names.len() as u64;
            placed.skipped += (row.names().count() - names.len()) as u64;
            // Some of a valid shape's names always make a valid shape.
            if let Some(shape) = Shape::new(&names).ok().filter(|_| !names.is_empty()) {
                new.push(device, Row::new(row.time, &shape, &cells));
            }
        }
        (new, placed)
    }

    /// Removes the reject if all that it says is in the store, and otherwise brings its cause up to date.
    fn settle(self, placed: Placed, log: &mut Write, counts: &mut Replayed) {
        let Self { reject, outcome, .. } = self;
        counts.values_stored += placed.stored;
        counts.values_skipped += placed.skipped;
        let (code, device, reason) = match outcome.failures.first() {
            Some(first) => (first.cause.code.as_str(), first.device.clone(), outcome.summary()),
            None if placed.conflicts > 0 => {
                let reason = format!(
                    "{} of its values differ from stored ones, or were deleted; send it again to overwrite",
                    placed.conflicts
                );
                (CONFLICT, reject.device.clone(), reason)
            }
            None => {
                counts.resolved += 1;
                return log.catalog.extend(reject.removal());
            }
        };
        counts.still_rejected += 1;
        let stored =
            if placed.stored > 0 { outcome.admitted.max(reject.stored) } else { reject.stored };
        if code != reject.code || reason != reject.reason || stored > reject.stored {
            Reject { code: code.into(), stored, device, reason, ..reject }.add_to(&mut log.catalog);
        }
    }
}

/// Those of `tags` whose key the device does not have yet.
pub(super) async fn new_tags(
    ingest: &Ingest,
    tags: &[(String, String, String)],
) -> Result<StagedTags, Error> {
    let mut seen = HashSet::default();
    let newest: Vec<_> =
        tags.iter().filter(|(device, key, _)| seen.insert((device, key))).collect();
    let devices: Vec<_> = newest.iter().map(|(device, ..)| device.as_str()).collect();
    let stored = tags::of_each(&*ingest.engine, &devices).await?;
    let mut staged = StagedTags::new(&ingest.tags, time::now());
    for ((device, key, value), stored) in newest.into_iter().zip(stored) {
        if !stored.contains_key(key) {
            staged.force(device, key, None, Some(value));
        }
    }
    Ok(staged)
}

/// The stored values at each device's times.
async fn stored_among<'a>(
    engine: &dyn Engine,
    times: HashMap<&'a str, Vec<i64>>,
) -> Result<HashMap<Identity<'a>, Cell>, Error> {
    let mut lookups = Vec::new();
    for (device, mut times) in times {
        times.sort_unstable();
        for run in times.chunk_by(|earlier, later| later - earlier <= SCAN_GAP_NANOS) {
            lookups.push(stored_at(engine, device, run.to_vec()));
        }
    }
    let (mut found, mut stored) =
        (stream::iter(lookups).buffer_unordered(SCANS_AT_ONCE), HashMap::default());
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
) -> Result<Vec<(Identity<'a>, Cell)>, Error> {
    let mut chunks = engine.scan(Scan::new(device, times[0]..times[times.len() - 1] + 1));
    let mut stored = Vec::new();
    while let Some(chunk) = chunks.try_next().await? {
        for column in &chunk.columns {
            let values = column.iter().map(|(row, value)| (chunk.times[row], value));
            let values = values.filter(|(time, _)| times.binary_search(time).is_ok());
            stored.extend(
                values.map(|(time, value)| ((device, time, column.name.clone()), value.owned())),
            );
        }
    }
    Ok(stored)
}
