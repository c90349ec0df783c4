//! Adding to the log, paging through it and removing from it.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering};

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use saltline_engine::{Engine, Error, Order};

use super::eviction;
use super::record::{self, Reject};

/// A page ends early at this many bytes of payloads.
const PAGE_BYTES_MAX: u64 = crate::base::limits::PAGE_BYTES_MAX as u64;
pub(super) const REJECTS_PER_PAGE: usize = 1000;
pub(super) const ENTRIES_PER_READ: usize = 2000;
pub(super) const READS_AT_ONCE: usize = 16;

pub struct RejectLog {
    pub(super) engine: Arc<dyn Engine>,
    capacity: u64,
    /// Bytes that may be added before the log is measured again. Other gateways may be adding too.
    allowance: AtomicI64,
    measuring: tokio::sync::Mutex<()>,
    /// The length of the damage report when the index by device was last known to be whole.
    pub(super) listed_with_damage: AtomicUsize,
}

pub struct Page {
    pub rejects: Vec<Reject>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<i64>,
}

pub struct Tally {
    pub count: u64,
    pub last_at: i64,
}

impl RejectLog {
    pub fn new(engine: Arc<dyn Engine>, capacity: u64) -> Self {
        Self {
            engine,
            capacity,
            allowance: AtomicI64::new((capacity / 10) as i64),
            listed_with_damage: AtomicUsize::new(usize::MAX),
            measuring: tokio::sync::Mutex::default(),
        }
    }

    /// Accounts for rejects that are about to be written, and waits for an eviction if one is due.
    pub async fn add(&self, bytes: u64) {
        let is_due = || self.allowance.load(Ordering::Relaxed) < 0;
        if is_due() {
            self.make_room_if(is_due).await;
        }
        self.allowance.fetch_sub(bytes as i64, Ordering::Relaxed);
    }

    /// Measures the log, and evicts until another tenth of its capacity fits. Within that tenth, nobody waits for it.
    pub async fn make_room(&self) {
        self.make_room_if(|| true).await;
    }

    async fn make_room_if(&self, is_due: impl Fn() -> bool) {
        let _only_one = self.measuring.lock().await;
        if is_due() {
            let (step, before) = (self.capacity / 10, self.allowance.load(Ordering::Relaxed));
            match eviction::shrink_to(&*self.engine, self.capacity - step).await {
                // What was added meanwhile may not have been measured.
                Ok(()) => _ = self.allowance.fetch_add(step as i64 - before, Ordering::Relaxed),
                Err(error) => {
                    self.allowance.store(-1, Ordering::Relaxed);
                    tracing::warn!("the reject log could not be trimmed: {error}");
                }
            }
        }
    }

    /// Removes the rejects that arrived before `end` and whose code `is_chosen`, and counts them.
    pub async fn remove_before(
        &self,
        end: i64,
        is_chosen: impl Fn(&str) -> bool,
    ) -> Result<u64, Error> {
        let index = record::index(&*self.engine, end, Order::Ascending, REJECTS_PER_PAGE);
        let (mut index, mut removed) = (pin!(index), 0);
        while let Some(mut entries) = index.try_next().await? {
            entries.retain(|entry| is_chosen(&entry.code));
            removed += self.remove_entries(&entries).await?;
        }
        Ok(removed)
    }

    /// Removes the reject with this id, and counts it if it was there.
    pub async fn remove(&self, id: i64) -> Result<u64, Error> {
        self.remove_entries(&record::index_at(&*self.engine, &[id]).await?).await
    }

    async fn remove_entries(&self, entries: &[record::IndexEntry]) -> Result<u64, Error> {
        let removals = Vec::from_iter(entries.iter().flat_map(record::IndexEntry::removal));
        self.engine.catalog_write(removals).await?;
        Ok(entries.len() as u64)
    }

    /// Up to `limit` rejects that arrived before `cursor`, newest first. With a `code`, only those that have it.
    pub async fn page(
        &self,
        code: Option<&str>,
        cursor: Option<i64>,
        limit: usize,
    ) -> Result<Page, Error> {
        // The index goes first: it gives the sizes, so that large payloads make a short page.
        let step = if code.is_some() { ENTRIES_PER_READ } else { limit + 1 };
        let index =
            record::index(&*self.engine, cursor.unwrap_or(i64::MAX), Order::Descending, step);
        let (mut index, mut found) = (pin!(index), Vec::new());
        while found.len() <= limit
            && let Some(entries) = index.try_next().await?
        {
            found.extend(
                entries.into_iter().filter(|entry| code.is_none_or(|code| entry.code == code)),
            );
        }
        let shown = &found[..page_length(&found, limit)];
        let next = shown.last().map(|entry| entry.at).filter(|_| shown.len() < found.len());
        // Without a code they are neighbours, and one read has them all.
        let runs = shown.chunk_by(|_, _| code.is_none());
        let reads = stream::iter(Vec::from_iter(runs.map(|run| record::read(&*self.engine, run))));
        Ok(Page { rejects: reads.buffered(READS_AT_ONCE).try_concat().await?, next })
    }

    /// The whole log, or all with `code`, newest first and a page at a time.
    pub fn pages<'a>(&'a self, code: Option<&'a str>) -> BoxStream<'a, Result<Vec<Reject>, Error>> {
        Box::pin(stream::try_unfold(Some(i64::MAX), move |cursor| async move {
            let Some(cursor) = cursor else { return Ok(None) };
            let Page { rejects, next } = self.page(code, Some(cursor), REJECTS_PER_PAGE).await?;
            Ok(Some((rejects, next)))
        }))
    }

    /// The whole log, counted by code.
    pub async fn tallies(&self) -> Result<BTreeMap<String, Tally>, Error> {
        let index = record::index(&*self.engine, i64::MAX, Order::Descending, ENTRIES_PER_READ);
        let (mut index, mut tallies) = (pin!(index), BTreeMap::new());
        while let Some(entries) = index.try_next().await? {
            for record::IndexEntry { code, at, .. } in entries {
                tallies.entry(code).or_insert(Tally { count: 0, last_at: at }).count += 1;
            }
        }
        Ok(tallies)
    }

    /// How many rejects have ever been dropped to keep the log within its capacity.
    pub async fn evicted(&self) -> Result<u64, Error> {
        eviction::evicted(&*self.engine).await
    }
}

/// How many of `entries` make a page.
pub(super) fn page_length(entries: &[record::IndexEntry], limit: usize) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&record::IndexEntry| {
        bytes += entry.bytes;
        bytes - entry.bytes < PAGE_BYTES_MAX
    };
    entries.iter().take(limit).take_while(fits).count()
}
