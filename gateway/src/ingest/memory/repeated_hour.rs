//! The two occurrences of the hour that clocks repeat, told apart afterwards: where a device's time steps back.

use foldhash::HashMap;
use itertools::Itertools;

const DAY_NANOS: i64 = 86_400_000_000_000;
/// Two times alone could also be listed newest first.
const TIMES_MIN: usize = 3;

/// A local time that occurs twice.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AmbiguousTime {
    /// A digest of the device, and the local day.
    night: (u64, i64),
    /// No two points share one.
    arrival: i64,
    wall: i64,
}

impl AmbiguousTime {
    pub fn new(device: u64, wall: i64, arrival: i64) -> Self {
        Self { night: (device, wall.div_euclid(DAY_NANOS)), arrival, wall }
    }
}

/// The arrival with which each second occurrence began.
#[derive(Default)]
pub struct RepeatedHours(HashMap<(u64, i64), i64>);

impl RepeatedHours {
    /// `None` if the order of `ambiguous_times` settles nothing.
    pub fn find(mut ambiguous_times: Vec<AmbiguousTime>) -> Option<Self> {
        ambiguous_times.sort_unstable();
        let nights = ambiguous_times.chunk_by(|one, other| one.night == other.night);
        let starts = nights.filter(|night| night.len() >= TIMES_MIN).filter_map(|night| {
            let steps_back = night.windows(2).filter(|pair| pair[1].wall < pair[0].wall);
            steps_back.exactly_one().ok().map(|pair| (pair[1].night, pair[1].arrival))
        });
        Some(Self(starts.collect())).filter(|hours| !hours.0.is_empty())
    }

    pub fn is_second(&self, ambiguous_time: AmbiguousTime) -> Option<bool> {
        self.0.get(&ambiguous_time.night).map(|&start| ambiguous_time.arrival >= start)
    }
}
