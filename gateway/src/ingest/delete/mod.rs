//! Deleting a device, or a range of it, from everything that holds its data. Its readings leave the
//! reject log too, and all others stay in it.

mod contents;
mod cutting;
mod index;
mod lines;

use std::future::ready;
use std::ops::Range;

use foldhash::HashSet;
use futures_util::TryStreamExt;
use itertools::Itertools;
use saltline_engine::Error;
use tokio::task::block_in_place;

use self::contents::{Message, Scope, Share};
use self::cutting::Rest;
pub(super) use self::index::{has_reading_within, listings};
use super::Ingest;
use super::reread::{Decoded, Evidence, decode_again};
use crate::store::alerts::history;
use crate::store::broker::deletions;
use crate::store::commands;
use crate::store::rejects::{Origin, Reject};
use crate::store::retention::UnexpiredView;

const EMPTIED: &str = "emptied";

#[derive(Debug, Default)]
pub struct Purged {
    /// Messages that held readings of the scope.
    pub messages: u64,
    /// Those of them whose other readings could not be kept. Each leaves a note in the log.
    pub emptied: u64,
}

impl Ingest {
    /// `None` if nothing is known of the device. After a failure, running it again finishes it.
    pub async fn delete(&self, device: &str, times: Range<i64>) -> Result<Option<Purged>, Error> {
        let (engine, scope) = (&*self.engine, Scope { device, times: times.clone() });
        // Or it would put back what this deletes.
        self.finish_step().await?;
        // A replay could store again, or write back to the log, what it had read before.
        let _no_replay = self.rewriting.read().await;
        // First, since the engine's delete is what makes the next backup drop the log's old bytes.
        let purged = purge(self, &scope).await?;
        let had_messages = self.delete_messages(&[device.into()], &times, None, false).await? > 0;
        let whole = Vec::from_iter(scope.is_whole_device().then_some(device));
        let (found, mut records, commands, incidents, note) = tokio::try_join!(
            engine.device(device),
            self.records_of(&whole),
            // Not among the records, which go when its last point expires: a command waits longer.
            commands::removal(engine, &whole),
            history::removal(engine, &whole),
            self.rejects.note_of(device, &times),
        )?;
        records.changes.extend(commands.into_iter().chain(incidents));
        if purged.messages == 0 && !had_messages && found.is_none() && records.is_empty() {
            return Ok(None);
        }
        records.changes.extend(note);
        records.changes.extend(deletions::note(engine, device, &times).await?);
        let deleted = self.forget(records, engine.delete(device, times.clone())).await;
        self.tell_deleted(device);
        deleted?;
        if whole.is_empty() {
            self.quotas.recount_device(&UnexpiredView(self.retention.clone()), device).await;
        }
        self.follow_edit(&[device]).await?;
        self.announce().await?;
        tracing::info!(?device, ?times, rejects = purged.messages, "deleted points");
        Ok(Some(purged))
    }
}

/// Purges the rejects that arrived before the call. No replay may run meanwhile.
async fn purge(ingest: &Ingest, scope: &Scope<'_>) -> Result<Purged, Error> {
    // Writes take effect in order, so after this the log shows every reject that was submitted.
    ingest.engine.catalog_write(Vec::new()).await?;
    let mut purged = Purged::default();
    if ingest.rejects.pages_of(scope.device).try_all(|page| ready(page.is_empty())).await? {
        return Ok(purged);
    }
    let _only_one = ingest.purging.lock().await;
    let mut pages = ingest.rejects.pages_of(scope.device);
    while let Some(rejects) = pages.try_next().await? {
        let mut changes = Vec::new();
        for reject in &rejects {
            tokio::task::coop::consume_budget().await;
            let mut message = Message::open(ingest, reject, scope).await?;
            let share = if message.is_small() {
                message.share()
            } else {
                block_in_place(|| message.share())
            };
            let rest = match share {
                Share::Nothing => Rest::Everything,
                Share::All => Rest::Nothing,
                Share::Part | Share::Undecided => rest(ingest, &message).await?,
            };
            match rest {
                Rest::Everything => continue,
                Rest::Nothing => changes.extend(reject.removal()),
                Rest::Part(mut rest) => {
                    rest.listings = listings(&ingest.decoder(), &rest, message.lines);
                    reject.replace(&rest, &mut changes);
                }
                Rest::Lost => {
                    purged.emptied += 1;
                    let mut note = block_in_place(|| emptied(&message));
                    note.listings = listings(&ingest.decoder(), &note, None);
                    reject.replace(&note, &mut changes);
                }
            }
            purged.messages += 1;
        }
        if !changes.is_empty() {
            ingest.engine.catalog_write(changes).await?;
        }
    }
    Ok(purged)
}

async fn rest(ingest: &Ingest, message: &Message<'_>) -> Result<Rest, Error> {
    let reject = message.reject;
    // If it fares as it did on arrival, then what passes today is in the store.
    let before = decode_again(ingest, reject, Evidence::default()).await?;
    let before = before
        .filter(|Decoded { outcome, .. }| outcome.failed > 0 && outcome.admitted == reject.stored);
    let stored: HashSet<u64> = (before.iter())
        .flat_map(|before| before.draft.write.points.iter())
        .filter(|(_, row)| message.is_arrival_time(row.time))
        .map(|(device, row)| contents::digest(device, row))
        .collect();
    let mut rest = match block_in_place(|| cutting::cut(message, &stored)) {
        Rest::Part(rest) => rest,
        other => return Ok(other),
    };
    let outcome =
        decode_again(ingest, &rest, Evidence::default()).await?.map(|after| after.outcome);
    let outcome = outcome.unwrap_or_default();
    if before.is_some() && outcome.admitted <= reject.stored {
        if outcome.failed == 0 {
            return Ok(Rest::Nothing);
        }
        rest.stored = outcome.admitted;
    }
    // The old cause may quote what was deleted.
    if let Some(first) = outcome.failures.first() {
        (rest.code, rest.device) = (first.cause.code.as_str().into(), first.device.clone());
        rest.reason = outcome.summary();
    } else {
        rest.device.take_if(|id| id == message.scope.device && message.scope.is_whole_device());
        rest.reason = "a delete took some of its readings; replay it to store the others".into();
    }
    Ok(Rest::Part(rest))
}

/// The note that takes the place of a message whose other readings are lost.
fn emptied(message: &Message<'_>) -> Reject {
    let contents = message.read(&message.reject.payload, true);
    let names = contents.others.iter().map(|id| format!("{id:?}")).join(", ");
    let whose = if names.is_empty() { names } else { format!(" (such as of {names})") };
    let reason = format!(
        "a delete removed this message, which could not be cut apart; its other readings{whose} \
         are lost with it unless they were stored on arrival"
    );
    tracing::warn!(id = message.reject.at, "a reject was emptied: {reason}");
    let (code, origin) = (EMPTIED.into(), Origin::Unread);
    Reject { code, reason, origin, device: None, stored: 0, ..message.with_payload(Vec::new()) }
}
