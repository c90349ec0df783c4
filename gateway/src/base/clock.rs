//! Exact arrival times. No two are equal, since a reject is stored under one.

use std::sync::atomic::{AtomicI64, Ordering};

/// Further back than this, the system clock was set, and is followed rather than waited for.
pub const STEP_BACK_NANOS: i64 = 10_000_000_000;

#[derive(Debug, Default)]
pub struct ArrivalClock {
    next: AtomicI64,
}

impl ArrivalClock {
    /// The first of `count` consecutive nanoseconds, at or just after `now`, that nobody else gets.
    #[inline]
    pub fn reserve(&self, now: i64, count: usize) -> i64 {
        let first = |next: i64| {
            if next.saturating_sub(now) > STEP_BACK_NANOS { now } else { next.max(now) }
        };
        let advance = |next| Some(first(next).saturating_add(count as i64));
        first(self.next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance).unwrap_or(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_never_share_a_time_and_follow_a_clock_that_is_set() {
        let clock = ArrivalClock::default();
        let late = 50 * STEP_BACK_NANOS;
        assert_eq!(
            [100, 100, 90, 200, late, 300].map(|now| clock.reserve(now, 3)),
            [100, 103, 106, 200, late, 300]
        );
    }
}
