//! Listing each reject under the devices whose readings it may hold, so that a delete reads only those.
//!
//! That depends on the rules. After they have changed the log is listed anew, and until then deletes read all of it.

use std::ops::Range;
use std::sync::Arc;

use futures_util::TryStreamExt;
use itertools::Itertools;
use saltline_engine::{Error, Write};
use tokio::task::block_in_place;
use xxhash_rust::xxh3::xxh3_64;

use super::contents::{Message, Scope};
use crate::base::time;
use crate::decode::time::PointTime;
use crate::decode::{Decoder, line, rules};
use crate::ingest::Ingest;
use crate::store::rejects::{Listing, Reject};

/// A message that has to be searched for ids is listed under each of its quoted texts, or with more, under any device.
const TEXTS_MAX: usize = 256;
const NO_DEVICE: &Scope<'_> = &Scope { device: "", times: 0..i64::MAX };

/// Sorted. `lines` says how it is read if it is line protocol.
pub fn listings(
    decoder: &Arc<Decoder>,
    reject: &Reject,
    lines: Option<line::Options<'_>>,
) -> Vec<Listing> {
    // A database that is refused today may be the first tomorrow.
    let lines = lines.map(|options| line::Options { refusal: None, ..options });
    let message = Message::new(decoder.clone(), reject, NO_DEVICE, lines);
    let list = || {
        let contents = message.read(&reject.payload, false);
        let mut found = Vec::from_iter(contents.readings.iter().filter_map(|one| one.listing));
        let names_none = found.is_empty();
        if names_none || found.len() < contents.readings.len() {
            found.extend(message.owner(names_none).map(|id| Listing::of(id.as_bytes())));
        }
        found.extend(contents.lacks_rule.then_some(Listing::NO_RULE));
        if contents.is_searched {
            let texts = reject.payload.split(|&byte| byte == b'"').skip(1);
            let texts = Vec::from_iter(texts.map(Listing::of).unique().take(TEXTS_MAX + 1));
            found.extend(if texts.len() > TEXTS_MAX { vec![Listing::ANY_DEVICE] } else { texts });
            found.extend(message.owner(true).map(|id| Listing::of(id.as_bytes())));
        }
        found.sort_unstable();
        found.dedup();
        found
    };
    if message.is_small() { list() } else { block_in_place(list) }
}

/// Whether the message states a time within `times`.
pub async fn has_reading_within(
    ingest: &Ingest,
    reject: &Reject,
    times: &Range<i64>,
) -> Result<bool, Error> {
    let message = Message::open(ingest, reject, NO_DEVICE).await?;
    let look = || {
        message.read(&reject.payload, false).readings.iter().any(|reading| match reading.time {
            Some(PointTime::At(time)) => times.contains(&time),
            Some(PointTime::Local(local)) => times.contains(&local.wall),
            _ => false,
        })
    };
    Ok(if message.is_small() { look() } else { block_in_place(look) })
}

impl Ingest {
    /// Lists the log by today's rules, unless it is already.
    pub async fn list_rejects(&self) -> Result<(), Error> {
        let same_rules = self.rewriting.read().await;
        let decoder = self.decoder();
        let rules = format!("{} {decoder:?} {}", env!("CARGO_PKG_VERSION"), rules::BUILT_IN_TOML);
        let Some(relisting) = self.rejects.begin_listing(xxh3_64(rules.as_bytes())).await? else {
            return Ok(());
        };
        drop(same_rules);
        let mut pages = self.rejects.pages(None);
        loop {
            let _no_rewriting = self.rewriting.write().await;
            let Some(rejects) = pages.try_next().await? else { break };
            // No upkeep: on a full disk the room is better left to deletes.
            let mut write = Write { arrival: time::now(), ..Write::default() };
            for reject in &rejects {
                tokio::task::coop::consume_budget().await;
                let lines = Message::open(self, reject, NO_DEVICE).await?.lines;
                reject.relist(listings(&decoder, reject, lines), &mut write.catalog);
            }
            if !write.is_empty() {
                self.engine.write(write).await?;
            }
        }
        let _same_rules = self.rewriting.read().await;
        if Arc::ptr_eq(&decoder, &self.decoder()) {
            self.rejects.end_listing(relisting).await
        } else {
            Ok(())
        }
    }
}
