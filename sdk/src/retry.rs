//! The back-off of the SDK, the HBase client and the gateway, and the one place that uses the backoff crate.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Waits that double up to a limit, and never give up.
pub struct Backoff {
    waits: ExponentialBackoff,
    random: fastrand::Rng,
}

impl Backoff {
    /// Starts at `first`.
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self::with_random(first, longest, fastrand::Rng::with_seed(random_seed()))
    }

    pub(crate) fn with_random(first: Duration, longest: Duration, random: fastrand::Rng) -> Self {
        let waits = ExponentialBackoffBuilder::new()
            .with_initial_interval(first)
            .with_max_interval(longest)
            .with_multiplier(2.0)
            // The jitter is added in `next_wait`, where a simulation can seed it.
            .with_randomization_factor(0.0)
            .with_max_elapsed_time(None)
            .build();
        Self { waits, random }
    }

    /// The next wait, give or take half, so that those who failed together do not retry together.
    pub fn next_wait(&mut self) -> Duration {
        let wait = self.waits.next_backoff().unwrap_or(self.waits.max_interval);
        wait.mul_f64(0.5 + self.random.f64())
    }

    /// Starts over.
    pub fn reset(&mut self) {
        self.waits.reset();
    }
}

/// Comes from the system's entropy and not from a clock, which cloned devices may share. The children of a fork
/// share that entropy, but not their ids.
pub(crate) fn random_seed() -> u64 {
    RandomState::new().hash_one((std::process::id(), std::time::Instant::now()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_their_limit_vary_and_never_end() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        backoff.random = fastrand::Rng::with_seed(1);
        let waits: Vec<_> = (0..1000).map(|_| backoff.next_wait().as_millis()).collect();
        assert!(waits[0] <= 150);
        assert!(waits[7..].iter().all(|wait| (5_000..=15_000).contains(wait)));
        assert_ne!(waits[998], waits[999]);
        assert_eq!(backoff.waits.max_elapsed_time, None);
    }
}
