//! Going through all stored messages now and then: to count the queues, and to remove what has expired, what
//! belongs to no session, and what a delete has hidden.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use saltline_engine::{CatalogChange, CatalogEntry, Error, Write};

use super::session::Session;
use super::state::Hub;
use crate::base::time::{self, SECOND};
use crate::store::Pages;
use crate::store::access::Tokens;
use crate::store::broker::deletions::Deletions;
use crate::store::broker::queue::Summary;
use crate::store::broker::value::Value;
use crate::store::broker::{Message, Stamp};
use crate::store::keys::{self, Key, QueuePart};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const QUEUES_EVERY: Duration = Duration::from_secs(600);
const EVERYTHING_EVERY: Duration = Duration::from_secs(3600);
/// On a shared store, what is newer may belong to a write or a session that this gateway has not seen whole.
const SHARED_MARGIN: i64 = 120 * SECOND;

impl Hub {
    /// Runs until it is dropped.
    pub async fn sweep_regularly(self: &Arc<Self>, tokens: &Tokens) {
        let (mut queues_swept, mut all_swept) = (None::<Instant>, Instant::now());
        let unswept_bytes_max = (self.options.max_queue / 4).min(128 << 20);
        let mut has_failed = false;
        loop {
            let started = Instant::now();
            let outcome = async {
                let deletions = Deletions::read(&*self.engine).await?;
                let is_thorough = all_swept.elapsed() >= EVERYTHING_EVERY;
                if is_thorough {
                    self.end_sessions_of_the_revoked(tokens).await?;
                }
                if is_thorough || !deletions.is_empty() {
                    self.erase(deletions).await?;
                }
                if queues_swept.is_none_or(|at| at.elapsed() >= QUEUES_EVERY)
                    || self.unswept_bytes.load(Ordering::Relaxed) > unswept_bytes_max
                    || self.sweep_due.load(Ordering::Relaxed) <= time::now()
                {
                    self.sweep_queues().await?;
                    queues_swept = Some(started);
                }
                all_swept = if is_thorough { started } else { all_swept };
                Ok::<_, Error>(())
            };
            let outcome = outcome.await;
            if let (Err(error), false) = (&outcome, has_failed) {
                tracing::warn!("retained and queued messages cannot be swept for now: {error}");
            }
            has_failed = outcome.is_err();
            tokio::time::sleep(LOOK_EVERY.max(4 * started.elapsed())).await;
        }
    }

    /// Nobody can resume them.
    async fn end_sessions_of_the_revoked(&self, tokens: &Tokens) -> Result<(), Error> {
        let sessions = self.sessions.lock().by_name.values().cloned().collect_vec();
        let mut validity = HashMap::<&str, bool>::default();
        for session in &sessions {
            let token = &*session.principal.id;
            if !validity.contains_key(token) {
                validity.insert(token, tokens.is_valid(token).await?);
            }
            if !validity[token]
                && let Some(_seat) = self.seats.try_take(session.name)
                && let Some(session) = self.session(session.name)
            {
                self.remove(&session).await?;
            }
        }
        Ok(())
    }

    async fn sweep_queues(self: &Arc<Self>) -> Result<(), Error> {
        self.unswept_bytes.store(0, Ordering::Relaxed);
        self.sweep_due.store(i64::MAX, Ordering::Relaxed);
        let (start, now) = (*self.routed.lock(), time::now());
        let sessions = self.sessions.lock().by_id.values().cloned().collect_vec();
        let before = sessions.iter().map(|it| it.mailbox.lock().stored_bytes).collect_vec();
        self.settle().await;
        let is_counted = |stamp: Stamp| stamp <= start || stamp.run() != self.clock.run;
        let is_old = |stamp: Stamp| {
            if self.is_shared() { stamp.time() < now - SHARED_MARGIN } else { stamp <= start }
        };
        let (mut counted, mut with_bodies) =
            (HashMap::<Stamp, usize>::default(), HashSet::default());
        let is_crowded = |session: &Session| {
            let mailbox = session.mailbox.lock();
            mailbox.is_full || mailbox.stored_bytes > self.options.max_queue / 2
        };
        let (mut pages, mut unreadable) = (Pages::under(&*self.engine, keys::QUEUE), 0);
        while let Some(page) = pages.next().await? {
            let (mut unwanted, mut orphans, mut expired) = (Vec::new(), Vec::new(), 0);
            for entry in page {
                let Some((id, part, _)) = keys::parts_of_queued(&entry.key) else { continue };
                let (id, is_entry) = (Stamp(id), part == QueuePart::Entry as u8);
                let Ok(summary) = is_entry.then(|| Summary::of(&entry)).transpose() else {
                    unreadable += 1;
                    continue;
                };
                let session = self.sessions.lock().by_id.get(&id).cloned();
                let is_absent = |it: &Session| {
                    let mailbox = it.mailbox.lock();
                    mailbox.live.is_none() && !mailbox.is_elsewhere
                };
                let is_orphan = session.is_none()
                    && (!self.is_shared() || is_old(id) && !self.is_other_gateway(id.run()));
                if is_orphan {
                    orphans.push(entry);
                    continue;
                }
                match summary {
                    Some(summary)
                        if summary.expires <= now && session.as_deref().is_some_and(is_absent) =>
                    {
                        expired += summary.count().unwrap_or_default();
                    }
                    Some(Summary { stamp, bytes, has_bodies, expires, .. }) => {
                        if expires > now && session.as_deref().is_some_and(is_crowded) {
                            self.sweep_due.fetch_min(expires, Ordering::Relaxed);
                        }
                        *counted.entry(id).or_default() +=
                            if is_counted(stamp) { bytes } else { 0 };
                        with_bodies.extend(has_bodies.then_some(stamp));
                        continue;
                    }
                    None => {
                        let messages = Value::decode(&entry.value)
                            .into_iter()
                            .flat_map(|it| it.messages)
                            .flatten();
                        *counted.entry(id).or_default() +=
                            messages.map(|it| it.bytes()).sum::<usize>();
                        continue;
                    }
                }
                unwanted.push(CatalogChange::remove(entry.key));
            }
            self.pass_on_stored(&orphans).await?;
            unwanted.extend(orphans.into_iter().map(|entry| CatalogChange::remove(entry.key)));
            self.store(unwanted).await?;
            self.options.metrics.dropped_for_expiry.inc_by(expired as u64);
        }
        // What is taken from a queue meanwhile may count as gone twice, until the next sweep.
        for (session, before) in sessions.iter().zip(before) {
            let counted = counted.get(&session.id).copied().unwrap_or_default();
            self.count_queued(session, counted as i64 - before as i64);
        }
        if unreadable > 0 {
            // They may be a later release's, and point to bodies.
            tracing::warn!("{unreadable} entries of MQTT queues cannot be read, and are kept");
            return Ok(());
        }
        let mut pages = Pages::under(&*self.engine, keys::BODY);
        while let Some(page) = pages.next().await? {
            let is_unused = |key: &Key| {
                Stamp::read(&key[keys::BODY.len()..])
                    .is_ok_and(|it| is_old(it) && !with_bodies.contains(&it))
            };
            let unused = page.into_iter().map(|entry| entry.key).filter(is_unused);
            self.store(unused.map(CatalogChange::remove).collect()).await?;
        }
        Ok(())
    }

    /// Erases the messages that `deletions` hide, and the retained ones that have expired.
    async fn erase(&self, deletions: Deletions) -> Result<(), Error> {
        let now = time::now();
        let change = |entry: &CatalogEntry| {
            let is_retained = entry.key.starts_with(keys::RETAINED.as_bytes());
            let is_unwanted =
                |it: &Message| deletions.hides(it) || is_retained && it.expires() <= now;
            let (mut value, key) = (Value::decode(&entry.value).ok()?, entry.key.clone());
            let is_changed = value.erase(is_unwanted);
            is_changed
                .then(|| if is_retained { CatalogChange::remove(key) } else { value.put(key) })
        };
        let prefixes = [keys::RETAINED, keys::QUEUE, keys::BODY];
        for prefix in prefixes.into_iter().take(if deletions.is_empty() { 1 } else { 3 }) {
            let mut pages = Pages::under(&*self.engine, prefix);
            while let Some(page) = pages.next().await? {
                let keys =
                    page.iter().filter_map(&change).map(|it| keys::only(it.key)).collect_vec();
                if keys.is_empty() {
                    continue;
                }
                // Read again while nobody else writes, or a newer value could be lost and a removed one come back.
                let turn = self.turn.lock().await;
                self.engine.catalog_write(Vec::new()).await?;
                let entries = self.engine.catalog_scan_each(keys).await?;
                let changes = entries.iter().flatten().filter_map(&change).collect_vec();
                let commit = self.engine.submit(Write::to_catalog(changes)).await;
                drop(turn);
                commit.await?;
                self.retained_room
                    .is_count_due
                    .fetch_or(prefix == keys::RETAINED, Ordering::Relaxed);
            }
        }
        self.store(deletions.removal()).await
    }
}
