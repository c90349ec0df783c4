//! A clock for erasing by, which a jump of the system clock cannot hurry.
//!
//! It advances with the time that the gateway has really been running. When the system clock is
//! ahead of it, that is either a jump or downtime, and nothing here can tell which. So the lead is
//! believed only once it has lasted a whole retention period, when everything that was stored before
//! it has expired by any clock. Until then expired points stay on disk a while longer, hidden.

use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub struct CautiousClock {
    now: i64,
    /// The least that the system clock has been ahead during this period, and how long the period has run.
    lead: i64,
    watched_for: i64,
    /// The latest that the system clock has ever shown.
    #[serde(default)]
    pub highest: i64,
}

impl CautiousClock {
    pub fn new(now: i64) -> Self {
        Self { now, lead: 0, watched_for: 0, highest: now }
    }

    /// Returns the time, after `elapsed` nanoseconds of running. It is never later than `system_now`.
    pub fn advance(&mut self, system_now: i64, elapsed: i64, period: i64) -> i64 {
        self.highest = self.highest.max(system_now);
        self.now = self.now.saturating_add(elapsed).min(system_now);
        self.lead = self.lead.min(system_now - self.now);
        self.watched_for += elapsed;
        if self.watched_for >= period {
            self.now += self.lead;
            (self.lead, self.watched_for) = (system_now - self.now, 0);
        }
        self.now
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: i64 = 100;

    /// The clock's readings at true times 1 to 400, when the system clock is off by `error(true time)`.
    fn readings(error: impl Fn(i64) -> i64) -> Vec<(i64, i64)> {
        let mut clock = CautiousClock::new(0);
        (1..=400).map(|time| (time, clock.advance(time + error(time), 1, PERIOD))).collect()
    }

    #[test]
    fn a_jump_shorter_than_the_period_erases_nothing_early() {
        for start in 1..200 {
            for size in [1_000_000, -1_000_000] {
                let jump = |time| if (start..start + PERIOD).contains(&time) { size } else { 0 };
                assert!(
                    readings(jump).iter().all(|(time, reading)| reading <= time),
                    "{size} at {start}"
                );
            }
        }
    }

    #[test]
    fn the_highest_time_outlasts_a_step_back_and_a_restart() {
        let mut clock: CautiousClock =
            serde_json::from_str(r#"{"now":1,"lead":0,"watched_for":0}"#).unwrap();
        [500, 20].into_iter().for_each(|time| _ = clock.advance(time, 1, PERIOD));
        let saved = serde_json::to_string(&clock).unwrap();
        assert_eq!(serde_json::from_str::<CautiousClock>(&saved).unwrap().highest, 500);
    }

    #[test]
    fn a_right_clock_is_followed_and_downtime_is_caught_up_within_two_periods() {
        assert!(readings(|_| 0).iter().all(|(time, reading)| reading == time));
        let after_downtime = readings(|time| if time > 50 { 5000 } else { 0 });
        assert_eq!(after_downtime[249], (250, 5250));
    }
}
