//! When no gateway could take points. A device's silence then says nothing about the device.

use parking_lot::Mutex;

use crate::base::time::{self, SECOND};
use crate::store::alerts::gateways::Heartbeat;

/// A process that has not run for so long was paused, or the clock was set.
const PAUSE_MIN: i64 = 3 * SECOND / 2;
const OUTAGES_MAX: usize = 64;
/// After an outage every device gets this long to connect again, or its alert's `silent` if that is less.
const RECONNECT_TIME: i64 = 60 * SECOND;

/// Starts and ends, in order. The first starts in 1970.
#[derive(Clone)]
pub struct Outages(pub Vec<[i64; 2]>);

/// With the time up to which they are known.
pub struct Uptime(Mutex<(Outages, i64)>);

impl Outages {
    pub fn up_since(&self) -> i64 {
        self.0.last().map_or(0, |[_, end]| *end)
    }

    /// When a silence from `start` on has lasted for `length`.
    ///
    /// An outage starts it anew. So that frequent restarts hide no dead device, twice the length in pieces counts too.
    pub fn due(&self, start: i64, length: i64) -> i64 {
        let up_since = self.up_since();
        if start >= up_since {
            return start + length;
        }
        let down: i64 = self.0.iter().map(|[from, to]| (to - from.max(&start)).max(0)).sum();
        let listened = up_since - start - down;
        up_since + (2 * length - listened).clamp(length.min(RECONNECT_TIME), length)
    }

    fn add(&mut self, [mut start, end]: [i64; 2]) {
        while let Some([earlier, _]) = self.0.pop_if(|[_, last]| *last + PAUSE_MIN >= start) {
            start = start.min(earlier);
        }
        self.0.push([start.min(end), end]);
        if self.0.len() > OUTAGES_MAX {
            let [first, _] = self.0.remove(0);
            self.0[0][0] = first;
        }
    }
}

impl Default for Uptime {
    fn default() -> Self {
        let now = time::now();
        Self(Mutex::new((Outages(vec![[0, now]]), now)))
    }
}

impl Uptime {
    /// To be called several times a second, and whenever a write fails.
    pub fn note(&self, is_up: bool) {
        let (outages, known) = &mut *self.0.lock();
        let now = time::now();
        if !is_up || (now - *known).abs() > PAUSE_MIN {
            outages.add([now.min(*known), now]);
        }
        *known = now;
    }

    pub fn outages(&self) -> Outages {
        // After a pause, the caller may be the first to run.
        self.note(true);
        self.0.lock().0.clone()
    }

    /// Takes over what another gateway, or an earlier run, knows up to its heartbeat.
    pub fn learn(&self, other: &Heartbeat) {
        let (own, _) = &mut *self.0.lock();
        let mut joined = Outages(other.outages.clone());
        let was_up_longer = other.time >= own.up_since() && joined.up_since() < own.up_since();
        if was_up_longer || own.0.first().is_some_and(|[_, end]| other.time < *end) {
            let later = own.0.iter().filter(|[_, end]| *end > other.time);
            later.for_each(|&[start, end]| joined.add([start.max(other.time), end]));
            *own = joined;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outage_starts_a_silence_anew_but_restarts_cannot_hide_it() {
        let due = |outages: &[[i64; 2]], start: i64| {
            let minutes = |count: i64| count * 60 * SECOND;
            let outages = Outages(outages.iter().map(|times| times.map(minutes)).collect());
            outages.due(minutes(start), minutes(15)) / minutes(1)
        };
        assert_eq!(due(&[[0, 100]], 110), 125);
        assert_eq!(due(&[[0, 100]], 50), 115);
        assert_eq!(due(&[[0, 100], [120, 200]], 110), 215);
        assert_eq!(due(&[[0, 100], [110, 111], [121, 122]], 100), 132);
        assert_eq!(due(&[[0, 100], [500, 600]], 100), 601);
    }
}
