//! Bounds the memory of what is decoded and not yet with the engine.

use std::sync::Arc;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::base::budget::{Held, Pool};
use crate::base::limits::LARGE_MESSAGE_BYTES;

/// A large message is decoded at once for each so many bytes of the pool, which is an eighth of `max_buffers`.
const POOL_BYTES_PER_LARGE_MESSAGE: usize = 16 << 20;

pub struct DecodeBudget {
    pool: Arc<Pool>,
    large: Semaphore,
    /// Keeps in order those who wait for the pool.
    queue: Mutex<()>,
}

/// The decoding must follow at once, with nothing slow awaited in between.
pub struct DecodePermit<'a> {
    _large: Option<SemaphorePermit<'a>>,
}

impl DecodeBudget {
    pub fn new(pool: Arc<Pool>) -> Self {
        let large = Semaphore::new(pool.capacity() / POOL_BYTES_PER_LARGE_MESSAGE);
        Self { pool, large, queue: Mutex::default() }
    }

    /// A permit to decode a message of `bytes`, if nobody is ahead.
    #[inline]
    pub fn try_permit(&self, bytes: usize) -> Option<DecodePermit<'_>> {
        let is_free =
            bytes <= LARGE_MESSAGE_BYTES && self.pool.has_room() && self.queue.try_lock().is_ok();
        is_free.then_some(DecodePermit { _large: None })
    }

    /// What a message decodes to is known only afterwards, so a permit is given while there is any room at all.
    pub async fn permit(&self, bytes: usize) -> DecodePermit<'_> {
        let is_large = bytes > LARGE_MESSAGE_BYTES;
        let _large = if is_large { self.large.acquire().await.ok() } else { None };
        let _first_in_line = self.queue.lock().await;
        self.pool.room().await;
        DecodePermit { _large }
    }

    /// Counts `bytes` that wait for a write.
    pub fn hold(&self, bytes: usize) -> Held {
        self.pool.hold(bytes)
    }
}
