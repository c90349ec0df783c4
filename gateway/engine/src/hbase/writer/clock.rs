//! Stamps, which decide between two values for one time and metric, or one catalog key.
//!
//! A batch reads its lane's clock, a counter in HBase whose timestamp never falls. So it outranks all that was
//! acknowledged before, by any gateway, and no gateway's wall clock plays a part.
//!
//! A write that had to wait is dated back to its submission. Its sender may have given up meanwhile,
//! and have sent it and then a correction to another gateway.

use std::time::{Duration, Instant};

/// Writes that are submitted this close together may take either order on different gateways. It also covers
/// what an estimate of the clock can be off by.
const TOLERANCE: Duration = Duration::from_millis(100);
/// More than many gateways together run it ahead.
const LEAP: Duration = Duration::from_secs(2);
const PAUSE_MAX: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub struct Reading {
    /// When it was asked for, and when the answer had come.
    pub asked: Instant,
    pub answered: Instant,
    pub ms: i64,
}

#[derive(Default)]
pub struct Clock {
    /// The last one that came without delay.
    last: Option<Reading>,
    last_stamp: i64,
}

impl Clock {
    /// A stamp for each write, given when it was submitted. They never fall, and no two batches share one.
    /// Writes get the same where they may, so that their points share cells.
    pub fn stamps(&mut self, reading: Reading, submitted: &[Instant]) -> Vec<i64> {
        let mut stamps = Vec::with_capacity(submitted.len());
        while let Some(&first) = submitted.get(stamps.len()) {
            let end = submitted.partition_point(|&time| time <= first + TOLERANCE);
            stamps.resize(
                end,
                self.at(submitted[end - 1] + TOLERANCE, reading).max(self.last_stamp + 1),
            );
        }
        self.last_stamp = stamps.last().map_or(self.last_stamp, |&last| last);
        if self.last.is_none() || reading.answered - reading.asked < TOLERANCE {
            self.last = Some(reading);
        }
        stamps
    }

    /// A stamp above all before it, by any gateway.
    pub fn fence(&mut self, reading: Reading) -> i64 {
        self.last_stamp = reading.ms.max(self.last_stamp + 1);
        self.last_stamp
    }

    /// What the clock showed at `time`, or more. Counting back is wrong if it has stood still since, as it does
    /// after a region server's clock was set back. Counting forward is wrong if it has leapt.
    fn at(&self, time: Instant, reading: Reading) -> i64 {
        let Some(last) = self.last else { return reading.ms };
        let back = reading.ms - millis(reading.answered.saturating_duration_since(time));
        let forward = last.ms + millis(time.saturating_duration_since(last.asked));
        // After a leap it may have stood still too, and neither count holds.
        if reading.ms - last.ms > millis(reading.answered - last.asked + LEAP) {
            return reading.ms;
        }
        back.max(forward).min(reading.ms)
    }

    /// Each reading moves the clock by a millisecond at least. Where many gateways share a lane, this keeps it from running ahead.
    pub fn pause(&self, reading: Reading) -> Duration {
        let gained = |last: Reading| reading.ms - last.ms - millis(reading.answered - last.asked);
        let gained = self.last.map_or(0, gained);
        Duration::from_millis(u64::try_from(gained - 1).unwrap_or(0)).min(PAUSE_MAX)
    }
}

fn millis(length: Duration) -> i64 {
    length.as_millis() as i64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The stamps after a reading of 1,000 at time 0, and another that is asked for and answered at these times.
    fn stamps((asked, answered): (u64, u64), ms: i64, submitted: &[u64]) -> Vec<i64> {
        let (mut clock, start) = (Clock::default(), Instant::now());
        let at = |ms| start + Duration::from_millis(ms);
        assert_eq!(
            clock.stamps(Reading { asked: start, answered: start, ms: 1_000 }, &[start]),
            [1_000]
        );
        let reading = Reading { asked: at(asked), answered: at(answered), ms };
        clock.stamps(reading, &Vec::from_iter(submitted.iter().copied().map(at)))
    }

    #[test]
    fn a_write_takes_the_reading_unless_it_has_waited() {
        assert_eq!(stamps((50, 51), 1_050, &[10, 50]), [1_050, 1_050]);
        assert_eq!(stamps((3_000, 9_000), 10_000, &[2_000, 2_050, 3_000]), [3_150, 3_150, 4_100]);
    }

    #[test]
    fn a_clock_that_stands_or_leaps_dates_no_write_too_far_back() {
        assert_eq!(stamps((3_000, 9_000), 1_007, &[2_000, 3_000]), [1_007, 1_007]);
        assert_eq!(stamps((3_000, 9_000), 70_000, &[2_000]), [70_000]);
        assert_eq!(stamps((5, 6), 400, &[5]), [1_001]);
    }
}
