//! The reject log: every message that could not be stored, kept in the catalog with its cause.

mod causes;
pub mod deletions;
mod eviction;
mod record;
mod replay;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};

use saltline_engine::{Engine, Error, Order};

pub use self::record::{Origin, Reject};
pub use self::replay::{Replayed, replay};

/// A page ends early at this many bytes of payloads.
const PAGE_BYTES_MAX: u64 = 16 << 20;

pub struct RejectLog {
    engine: Arc<dyn Engine>,
    capacity: u64,
    /// Bytes that may be added before the log is measured again. Other gateways may be adding too.
    allowance: AtomicI64,
    measuring: tokio::sync::Mutex<()>,
    replaying: tokio::sync::Mutex<()>,
    /// Shared while points are submitted, and held by a replay between looking for values and storing its own.
    pub writing: tokio::sync::RwLock<()>,
}

pub struct Page {
    pub rejects: Vec<Reject>,
    /// The `cursor` for the next page, if there is one.
    pub next: Option<i64>,
}

impl RejectLog {
    pub fn new(engine: Arc<dyn Engine>, capacity: u64) -> Self {
        Self {
            engine,
            capacity,
            allowance: AtomicI64::new(-1),
            measuring: tokio::sync::Mutex::default(),
            replaying: tokio::sync::Mutex::default(),
            writing: tokio::sync::RwLock::default(),
        }
    }

    /// Accounts for rejects that are about to be written, and waits for an eviction if one is due.
    pub async fn add(&self, bytes: u64) {
        self.make_room().await;
        self.allowance.fetch_sub(bytes as i64, Ordering::Relaxed);
    }

    /// Measures the log if that is due, and evicts until another tenth of its capacity fits.
    pub async fn make_room(&self) {
        let is_due = || self.allowance.load(Ordering::Relaxed) < 0;
        if !is_due() {
            return;
        }
        let _only_one = self.measuring.lock().await;
        if is_due() {
            let step = self.capacity / 10;
            match eviction::shrink_to(&*self.engine, self.capacity - step).await {
                Ok(()) => self.allowance.store(step as i64, Ordering::Relaxed),
                Err(error) => tracing::warn!("the reject log could not be trimmed: {error}"),
            }
        }
    }

    /// Up to `limit` rejects, in `order` of arrival, that come after the one whose time is `cursor`.
    pub async fn page(
        &self,
        order: Order,
        cursor: Option<i64>,
        limit: usize,
    ) -> Result<Page, Error> {
        let times = match (cursor, order) {
            (None, _) => 0..i64::MAX,
            (Some(cursor), Order::Ascending) => cursor.saturating_add(1)..i64::MAX,
            (Some(cursor), Order::Descending) => 0..cursor,
        };
        // The index goes first: it gives the sizes, so that large payloads make a short page.
        let entries = record::index(&*self.engine, times, order, limit + 1).await?;
        let count = page_length(&entries, limit);
        let Some((first, last)) = entries.first().zip(entries[..count].last()) else {
            return Ok(Page { rejects: Vec::new(), next: None });
        };
        let times = first.at.min(last.at)..first.at.max(last.at) + 1;
        let rejects = record::read(&*self.engine, times, order).await?;
        Ok(Page { rejects, next: (count < entries.len()).then_some(last.at) })
    }

    /// How many rejects have ever been dropped to keep the log within its capacity.
    pub async fn evicted(&self) -> Result<u64, Error> {
        eviction::evicted(&*self.engine).await
    }
}

/// How many of `entries` make a page.
fn page_length(entries: &[record::IndexEntry], limit: usize) -> usize {
    let mut bytes = 0;
    let fits = |entry: &&record::IndexEntry| {
        bytes += entry.bytes;
        bytes - entry.bytes < PAGE_BYTES_MAX
    };
    entries.iter().take(limit).take_while(fits).count()
}
