//! The attempts of one operation, up to its deadline.

use std::time::Duration;

use saltline_sdk::Backoff;
use tokio::time::{Instant, sleep};

use crate::{Error, Remedy};

/// Outlasts the 90 s in which a cluster notices a dead server by default, and the log replay after it.
pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(180);
const WAIT_MIN: Duration = Duration::from_millis(15);
const WAIT_MAX: Duration = Duration::from_millis(750);
/// However little time is left, a slow server is not taken for a dead one.
const CALL_TIMEOUT_MIN: Duration = Duration::from_secs(10);
const CALL_TIMEOUT_MAX: Duration = Duration::from_secs(30);

/// Repeats `attempt`, which is told how long a call may take.
pub async fn retry<T, Attempt: Future<Output = Result<T, Error>>>(
    timeout: Duration,
    attempt: impl Fn(Duration) -> Attempt,
) -> Result<T, Error> {
    let mut retry = Retry::within(timeout);
    loop {
        match attempt(retry.call_timeout()).await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => retry.after(error).await?,
        }
    }
}

pub struct Retry {
    deadline: Instant,
    backoff: Backoff,
}

impl Retry {
    pub fn within(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, backoff: Backoff::new(WAIT_MIN, WAIT_MAX) }
    }

    /// How long the next call may take.
    pub fn call_timeout(&self) -> Duration {
        self.deadline.duration_since(Instant::now()).clamp(CALL_TIMEOUT_MIN, CALL_TIMEOUT_MAX)
    }

    /// Waits until the next attempt is due, or gives `error` back if there should be none.
    pub async fn after(&mut self, error: Error) -> Result<(), Error> {
        if error.remedy() == Remedy::GiveUp || Instant::now() >= self.deadline {
            return Err(error);
        }
        tracing::debug!(%error, "retrying an HBase call");
        if error.remedy() != Remedy::Resend {
            sleep(self.backoff.next_wait()).await;
        }
        Ok(())
    }
}
