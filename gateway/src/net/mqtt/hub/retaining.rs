//! The room that retained messages take, and each sender's share of it.
//!
//! Nothing is known of a topic without reading it. So while there is plenty of room, each message counts as if its
//! topic were new, and the store is counted again before that adds up to much.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use saltline_engine::Error;

use super::session::Session;
use super::state::Hub;
use crate::store::Pages;
use crate::store::broker::{Message, retained};
use crate::store::keys;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const COUNT_EVERY: Duration = Duration::from_secs(3600);

impl Hub {
    /// Whether `message` may be retained. Clearing a topic, or replacing its message with no larger one, always may.
    pub async fn make_room_to_retain(&self, from: &Session, message: &Message) -> bool {
        let (room, metrics) = (&self.retained_room, &self.options.metrics);
        let all = metrics.retained_bytes.get() as u64;
        let disk_room = self.disk_room.load(Ordering::Relaxed);
        let is_tight = all >= disk_room / 2 || room.space.is_tight_for(from.owner);
        if message.payload.is_empty() {
            room.is_count_due.fetch_or(is_tight, Ordering::Relaxed);
            return true;
        }
        let mut growth = message.bytes();
        if is_tight {
            let stored = self.engine.catalog_get(&keys::retained(&message.topic)).await;
            let replaced = stored.ok().flatten().map_or(0, |value| retained::holding(&value).1);
            room.is_count_due.fetch_or(growth < replaced, Ordering::Relaxed);
            growth = growth.saturating_sub(replaced);
        } else {
            room.guessed_bytes.fetch_add(growth, Ordering::Relaxed);
        }
        if growth == 0 || all < disk_room && room.space.resize(from.owner, 0, growth, false) {
            return true;
        }
        metrics.refused_retained.inc();
        room.is_count_due.store(true, Ordering::Relaxed);
        if !room.has_warned.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                token = ?from.principal.id,
                "a sender has no more room for retained messages (max_retained, or the disk); refused_retained_total counts them"
            );
        }
        false
    }

    /// Runs until it is dropped. The first count is made here too, so that no start waits for it.
    pub async fn count_retained_regularly(&self) {
        let (room, mut counted) = (&self.retained_room, Instant::now());
        loop {
            let started = Instant::now();
            if room.is_count_due.swap(false, Ordering::Relaxed)
                || room.guessed_bytes.load(Ordering::Relaxed) > self.options.max_retained / 16
                || counted.elapsed() >= COUNT_EVERY
            {
                counted = started;
                if let Err(error) = self.count_retained().await {
                    tracing::debug!("retained messages cannot be counted for now: {error}");
                    room.is_count_due.store(true, Ordering::Relaxed);
                }
            }
            tokio::time::sleep(LOOK_EVERY.max(9 * started.elapsed())).await;
        }
    }

    /// What is written meanwhile may count twice or not at all, until the next time.
    async fn count_retained(&self) -> Result<(), Error> {
        let room = &self.retained_room;
        room.guessed_bytes.store(0, Ordering::Relaxed);
        let mut sizes = HashMap::<u64, (usize, usize)>::default();
        sizes.extend(room.space.owners().into_iter().map(|(owner, bytes)| (owner, (bytes, 0))));
        self.settle().await;
        let mut pages = Pages::under(&*self.engine, keys::RETAINED);
        while let Some(page) = pages.next().await? {
            for (owner, bytes) in page.iter().map(|entry| retained::holding(&entry.value)) {
                sizes.entry(owner).or_default().1 += bytes;
            }
        }
        for (owner, (before, counted)) in sizes {
            room.space.resize(owner, before, counted, true);
        }
        Ok(())
    }
}
