//! Pauses between the attempts of one operation, up to its deadline.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Error, Remedy};

const PAUSE_FIRST: Duration = Duration::from_millis(20);
const PAUSE_MAX: Duration = Duration::from_secs(1);
/// However little patience is left, a slow server is not taken for a dead one.
const CALL_TIMEOUT_MIN: Duration = Duration::from_secs(10);
const CALL_TIMEOUT_MAX: Duration = Duration::from_secs(30);

pub struct Retry {
    deadline: Instant,
    pause: Duration,
}

impl Retry {
    pub fn within(patience: Duration) -> Self {
        Self { deadline: Instant::now() + patience, pause: PAUSE_FIRST }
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
            // Jitter keeps the callers that failed together from returning together.
            sleep(self.pause.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
            self.pause = PAUSE_MAX.min(self.pause * 2);
        }
        Ok(())
    }
}
