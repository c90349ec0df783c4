//! The times of points that have none of their own.
//!
//! Steps of whole milliseconds take a third of the space of nanoseconds. A device's further points within one
//! follow a nanosecond apart, so none collide and none lies in the future.

use foldhash::HashMap;

use super::cache::digest;
use crate::base::clock::STEP_BACK_NANOS;
use crate::base::shards::Shards;
use crate::base::time;

const MILLISECOND: i64 = 1_000_000;
/// Or such a point would replace one that its device has stamped with that very millisecond.
const PAST_THE_WHOLE: i64 = 1;

#[derive(Default)]
pub struct ArrivalTimes(Shards<Recent>);

#[derive(Default)]
struct Recent {
    /// The millisecond that is being given out.
    start: i64,
    /// The last time of each device that has one from `start` on.
    last: HashMap<u32, i64>,
    /// Up to this time the clock has been before. Milliseconds start `shift` early, to miss those of then.
    repeats_until: i64,
    shift: i64,
}

impl ArrivalTimes {
    /// The time of a point that arrived at `exact`.
    #[inline]
    pub fn rounded(&self, device: &[u8], exact: i64) -> i64 {
        self.give(device, exact, |start, last| (start + PAST_THE_WHOLE).max(last + 1))
    }

    /// That of a point whose message is kept as a reject too. A replay knows only the exact time.
    pub fn exact(&self, device: &[u8], exact: i64) -> i64 {
        self.give(device, exact, |_, last| exact.max(last));
        exact
    }

    /// Takes note of an arrival in the store, which is ahead only if the clock has been set back.
    pub fn avoid(&self, stored: i64) {
        if stored > time::now() {
            self.0.iter().for_each(|recent| recent.lock().repeat_until(stored));
        }
    }

    /// `next` gives the device's last time, from the millisecond and the last so far.
    #[inline]
    fn give(&self, device: &[u8], exact: i64, next: impl FnOnce(i64, i64) -> i64) -> i64 {
        let device = digest(device);
        let recent = &mut *self.0.lock(device);
        recent.advance(exact);
        let last = recent.last.entry(device as u32).or_insert(-1);
        *last = next(recent.start, *last);
        *last
    }
}

impl Recent {
    #[inline]
    fn advance(&mut self, exact: i64) {
        // A message that has only been slow is no step of the clock.
        if self.start - exact > STEP_BACK_NANOS && self.start - time::now() > STEP_BACK_NANOS {
            self.shift = 0;
            self.repeat_until(self.start);
            (self.start, self.last) = Default::default();
        }
        let shift = if exact <= self.repeats_until { self.shift } else { 0 };
        let start = exact - exact % MILLISECOND - shift;
        if start > self.start {
            self.start = start;
            self.last.retain(|_, last| *last >= start);
            self.last.shrink_to(64);
        }
    }

    fn repeat_until(&mut self, time: i64) {
        self.repeats_until = self.repeats_until.max(time.saturating_add(STEP_BACK_NANOS));
        if self.shift == 0 {
            self.shift = fastrand::i64(1000..MILLISECOND / 2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A whole millisecond, and far ahead of the real clock.
    const LATER: i64 = 9_000_000_000_000_000_000;

    #[test]
    fn a_device_s_times_step_by_whole_milliseconds_until_two_share_one() {
        let times = ArrivalTimes::default();
        let rounded = |device: &str, at| times.rounded(device.as_bytes(), LATER + at) - LATER;
        assert_eq!([300, 500, 400].map(|at| rounded("a", at)), [1, 2, 3]);
        assert!((0..1000).all(|device| rounded(&device.to_string(), 600) == 1));
        assert_eq!([times.exact(b"a", LATER + 700) - LATER, rounded("a", 800)], [700, 701]);
        assert_eq!([1_000_900, 900].map(|at| rounded("a", at)), [1_000_001, 1_000_002]);
        // Overtaken by another connection, it still has the time that a replay looks at.
        assert_eq!(
            [times.exact(b"a", LATER + 950) - LATER, rounded("a", 1_001_000)],
            [950, 1_000_003]
        );
    }

    #[test]
    fn more_points_than_a_millisecond_has_nanoseconds_stay_apart() {
        let times = ArrivalTimes::default();
        (0..MILLISECOND + 5).for_each(|_| _ = times.rounded(b"a", LATER));
        assert_eq!(times.rounded(b"a", LATER + MILLISECOND), LATER + MILLISECOND + 6);
    }

    #[test]
    fn a_clock_that_was_set_back_gives_no_time_twice() {
        let (running, restarted) = (ArrivalTimes::default(), ArrivalTimes::default());
        let minute = |times: &ArrivalTimes| {
            Vec::from_iter(
                (0..60).map(|second| times.rounded(b"a", LATER + second * 1_000_000_000)),
            )
        };
        let first = minute(&running);
        restarted.avoid(first[59]);
        for again in [minute(&running), minute(&restarted)] {
            assert!(again.is_sorted() && again.iter().all(|time| !first.contains(time)));
            assert!(again.iter().all(|time| (time - again[0]) % MILLISECOND == 0));
        }
        assert_eq!(running.rounded(b"a", LATER + 99_000_000_007), LATER + 99_000_000_001);
    }
}
