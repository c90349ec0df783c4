//! What all clients share, and how much of it they may hold: memory, connections and turns.
//!
//! `max_buffers` is split into four pools, so that running out of one leaves the others alone.
//! Nobody waits for a pool while holding part of it, and the pool of decoded writes empties
//! whatever clients do, so no wait can deadlock.

mod doors;
mod pace;
mod pool;
mod socket;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};

pub use self::doors::{Doors, Protocol, Seat};
pub use self::pace::{Pace, Shortage};
pub use self::pool::{ALLOWANCE_BYTES, Held, Pool};
pub use self::socket::Socket;
use crate::limits::{LARGE_MESSAGE_BYTES, QUERIES_MAX, TURN_WAIT_MAX};
use crate::settings::Settings;

/// About what decoding one large message can take for a moment.
const BUFFER_BYTES_PER_LARGE_TURN: usize = 128 << 20;

pub struct Capacity {
    /// Packets and bodies, from their announcement until they are decoded.
    incoming: Arc<Pool>,
    /// Writes that wait for the engine.
    pub decoded: Arc<Pool>,
    /// What waits for subscribers and live streams.
    pub backlogs: Arc<Pool>,
    /// What a connection keeps: its CONNECT or headers, its read buffer, its topic filters.
    pub connections: Arc<Pool>,
    /// Senders that wait for `incoming`.
    senders: Shortage,
    /// Queries that wait for their turn.
    pub readers: Shortage,
    queries: Arc<Semaphore>,
    large_turns: Semaphore,
    /// Keeps in order those who wait for `decoded`.
    turnstile: tokio::sync::Mutex<()>,
    max_stall: Duration,
}

/// Leave to decode. The decoding must follow at once, with nothing slow awaited in between.
pub struct Turn<'a> {
    _large: Option<SemaphorePermit<'a>>,
}

impl Capacity {
    pub fn new(settings: &Settings) -> Self {
        let bytes = usize::try_from(settings.max_buffers.as_u64()).unwrap_or(usize::MAX);
        let eighths = |count| Pool::new(bytes / 8 * count);
        Self {
            incoming: eighths(3),
            decoded: eighths(1),
            backlogs: eighths(2),
            connections: eighths(2),
            senders: Shortage::default(),
            readers: Shortage::default(),
            queries: Arc::new(Semaphore::new(QUERIES_MAX)),
            large_turns: Semaphore::new(bytes / BUFFER_BYTES_PER_LARGE_TURN),
            turnstile: tokio::sync::Mutex::default(),
            max_stall: settings.max_stall,
        }
    }

    /// Waits for room to read a message of `bytes`.
    pub async fn room_to_read(&self, bytes: usize) -> Held {
        self.senders.during(self.incoming.claim(bytes)).await
    }

    /// Why a sender that is behind its [`Pace`] with a message of `bytes` must be cut off, if it must.
    pub fn blame(&self, bytes: usize, silence: Duration) -> Option<String> {
        if silence >= self.max_stall {
            return Some(format!("nothing of it came for {:?} (max_stall)", self.max_stall));
        }
        (bytes > ALLOWANCE_BYTES && self.senders.is_acute())
            .then(|| "it came too slowly while others waited for memory (max_buffers)".into())
    }

    /// A turn to decode a message of `bytes`, if nobody is ahead.
    #[inline]
    pub fn turn_now(&self, bytes: usize) -> Option<Turn<'_>> {
        let is_free = bytes <= LARGE_MESSAGE_BYTES
            && self.decoded.has_room()
            && self.turnstile.try_lock().is_ok();
        is_free.then_some(Turn { _large: None })
    }

    /// What a message decodes to is known only afterwards, so a turn is given while there is any room at all.
    pub async fn turn(&self, bytes: usize) -> Turn<'_> {
        let is_large = bytes > LARGE_MESSAGE_BYTES;
        let _large = if is_large { self.large_turns.acquire().await.ok() } else { None };
        let _first_in_line = self.turnstile.lock().await;
        self.decoded.room().await;
        Turn { _large }
    }

    /// To be held until a query's answer has left. `None` if none came free in time.
    pub async fn query_slot(&self) -> Option<OwnedSemaphorePermit> {
        let slot = self.readers.during(self.queries.clone().acquire_owned());
        tokio::time::timeout(TURN_WAIT_MAX, slot).await.ok()?.ok()
    }
}
