//! The one place that uses the backoff crate.

use std::time::Duration;

use backoff::backoff::Backoff as _;
use backoff::{ExponentialBackoff, ExponentialBackoffBuilder};

/// Waits that double up to a limit, and never give up.
pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    pub(crate) fn new(first: Duration, longest: Duration) -> Self {
        Self(
            ExponentialBackoffBuilder::new()
                .with_initial_interval(first)
                .with_max_interval(longest)
                .with_multiplier(2.0)
                // The jitter is added in `next_wait`, where a simulation can seed it.
                .with_randomization_factor(0.0)
                .with_max_elapsed_time(None)
                .build(),
        )
    }

    /// The next wait, give or take half, so that a fleet does not retry in step.
    pub(crate) fn next_wait(&mut self, random: &mut fastrand::Rng) -> Duration {
        self.0.next_backoff().unwrap_or(self.0.max_interval).mul_f64(0.5 + random.f64())
    }

    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_their_limit_vary_and_never_end() {
        let mut backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        let mut random = fastrand::Rng::with_seed(1);
        let waits: Vec<_> = (0..1000).map(|_| backoff.next_wait(&mut random).as_millis()).collect();
        assert!(waits[0] <= 150);
        assert!(waits[7..].iter().all(|wait| (5_000..=15_000).contains(wait)));
        assert_ne!(waits[998], waits[999]);
        assert_eq!(backoff.0.max_elapsed_time, None);
    }
}
