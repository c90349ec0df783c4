//! Whether others are kept waiting, which is when slow clients must give way.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::time::timeout;

use crate::base::limits::RATE_PERIOD;

/// Counts those who have waited for something longer than a busy gateway explains.
#[derive(Default)]
pub struct Contention(AtomicUsize);

impl Contention {
    pub fn is_high(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }

    pub async fn during<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Waiter<'a>(&'a AtomicUsize);

        impl Drop for Waiter<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }

        let mut wait = pin!(wait);
        if let Ok(outcome) = timeout(RATE_PERIOD, &mut wait).await {
            return outcome;
        }
        self.0.fetch_add(1, Ordering::Relaxed);
        let _waiter = Waiter(&self.0);
        wait.await
    }
}
