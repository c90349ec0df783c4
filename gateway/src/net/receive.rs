//! Memory for the messages that are being received, and cutting off the senders that hold it too long.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

use crate::base::budget::{ALLOWANCE_BYTES, Contention, Held, Pool};
use crate::base::limits::{RATE_BYTES_MIN, RATE_PERIOD};

pub struct ReceiveBudget {
    pool: Arc<Pool>,
    waiting: Contention,
    max_stall: Duration,
}

/// Why a message was given up halfway.
#[derive(Debug, thiserror::Error)]
pub enum TooSlow {
    #[error("nothing of it came for {0:?} (max_stall)")]
    Stalled(Duration),
    #[error("it came too slowly while others waited for memory (max_buffers)")]
    OthersWait,
}

impl ReceiveBudget {
    pub fn new(pool: Arc<Pool>, max_stall: Duration) -> Self {
        Self { pool, waiting: Contention::default(), max_stall }
    }

    /// Waits for room to read a message of `bytes`.
    pub async fn reserve(&self, bytes: usize) -> Held {
        self.waiting.during(self.pool.claim(bytes)).await
    }

    /// Whether a sender that has [fallen behind](RateMonitor::fallen_behind) with a message of `bytes` may go on.
    pub fn check_slow(&self, bytes: usize, silence: Duration) -> Result<(), TooSlow> {
        if silence >= self.max_stall {
            Err(TooSlow::Stalled(self.max_stall))
        } else if bytes > ALLOWANCE_BYTES && self.waiting.is_high() {
            Err(TooSlow::OthersWait)
        } else {
            Ok(())
        }
    }
}

/// Watches how fast a client sends.
pub struct RateMonitor {
    period: Pin<Box<Sleep>>,
    bytes: usize,
    heard: Instant,
}

impl RateMonitor {
    pub fn start() -> Self {
        Self { period: Box::pin(sleep(RATE_PERIOD)), bytes: 0, heard: Instant::now() }
    }

    pub fn note(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.heard = Instant::now();
    }

    /// Ends with the next period that brings too little, and tells how long nothing has come. Safe to cancel.
    pub async fn fallen_behind(&mut self) -> Duration {
        loop {
            self.period.as_mut().await;
            self.period.as_mut().reset(Instant::now() + RATE_PERIOD);
            if std::mem::take(&mut self.bytes) < RATE_BYTES_MIN {
                return self.heard.elapsed();
            }
        }
    }
}
