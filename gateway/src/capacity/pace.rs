//! Telling a client that is merely slow from one that is in the way.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep, timeout};

use crate::limits::{PACE_BYTES_MIN, PACE_PERIOD};

/// Watches how fast a client sends.
pub struct Pace {
    period: Pin<Box<Sleep>>,
    bytes: usize,
    heard: Instant,
}

impl Pace {
    pub fn start() -> Self {
        Self { period: Box::pin(sleep(PACE_PERIOD)), bytes: 0, heard: Instant::now() }
    }

    pub fn note(&mut self, bytes: usize) {
        self.bytes += bytes;
        self.heard = Instant::now();
    }

    /// Ends with the next period that brings too little, and tells how long nothing has come. Safe to cancel.
    pub async fn fallen_behind(&mut self) -> Duration {
        loop {
            self.period.as_mut().await;
            self.period.as_mut().reset(Instant::now() + PACE_PERIOD);
            if std::mem::take(&mut self.bytes) < PACE_BYTES_MIN {
                return self.heard.elapsed();
            }
        }
    }
}

/// Counts those who have waited for something longer than a busy gateway explains.
#[derive(Default)]
pub struct Shortage(AtomicUsize);

impl Shortage {
    pub fn is_acute(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }

    pub async fn during<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Starving<'a>(&'a AtomicUsize);

        impl Drop for Starving<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let mut wait = pin!(wait);
        if let Ok(outcome) = timeout(PACE_PERIOD, &mut wait).await {
            return outcome;
        }
        self.0.fetch_add(1, Ordering::Relaxed);
        let _starving = Starving(&self.0);
        wait.await
    }
}
