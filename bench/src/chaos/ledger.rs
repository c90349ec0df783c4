//! What one device has sent and what was acknowledged, and so what the gateway may hold.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use fastrand::Rng;
use saltline_sdk::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::workload::MINUTE;

/// Numbers a sender's writes. It is one of a point's metrics, and decides the others.
pub type Serial = u64;
const STEP_NANOS: i64 = 1_000_003;

/// Points are timed a day ahead, so that only a wrong clock could make them expire.
pub fn first_time() -> i64 {
    Timestamp::now().as_nanos() + 24 * 60 * MINUTE
}

pub fn metrics(device: &str, serial: Serial) -> Value {
    let mut random = Rng::with_seed(serial);
    json!({
        "serial": serial,
        "decimal": f64::from(random.u16(..) | 1) / 100.0,
        "float": random.f64(),
        "flag": random.bool(),
        "text": format!("{device} {:x}", random.u64(..)),
    })
}

#[derive(Debug, PartialEq, Deserialize)]
pub struct Point {
    pub ts: i64,
    pub metrics: Value,
}

impl Point {
    /// Fails unless the metrics are exactly those of one write.
    pub fn serial(&self, device: &str) -> Result<Serial> {
        let serial = self.metrics["serial"].as_u64().unwrap_or_default();
        ensure!(self.metrics == metrics(device, serial), "{device} never sent {self:?}");
        Ok(serial)
    }
}

/// All that was tried at one time, in order. `None` is no point: at first, and after a delete.
#[derive(Clone, Debug)]
struct History {
    states: Vec<Option<Serial>>,
    /// The last that was acknowledged. The gateway must hold it or a later one.
    acknowledged: usize,
}

#[derive(Clone)]
pub struct Ledger {
    pub device: String,
    first_time: i64,
    times: BTreeMap<i64, History>,
    last_serial: Serial,
    pub acknowledged_points: u64,
}

impl Ledger {
    pub fn new(device: &str, first_time: i64) -> Self {
        let (device, times) = (device.into(), BTreeMap::new());
        Self { device, first_time, times, last_serial: 0, acknowledged_points: 0 }
    }

    /// Notes a write that is about to be sent. One in four corrects an earlier one, mostly a recent one.
    pub fn next_write(&mut self, random: &mut Rng) -> (i64, Serial) {
        let count = self.times.len() as i64;
        let back = match random.u8(..8) {
            0 => random.i64(0..=count),
            1 => random.i64(0..=count.min(10)),
            _ => 0,
        };
        let time = self.first_time + (count - back) * STEP_NANOS;
        self.last_serial += 1;
        let history =
            self.times.entry(time).or_insert(History { states: vec![None], acknowledged: 0 });
        history.states.push(Some(self.last_serial));
        (time, self.last_serial)
    }

    pub fn acknowledge(&mut self, (time, serial): (i64, Serial)) {
        self.acknowledged_points += 1;
        if let Some(history) = self.times.get_mut(&time) {
            let place = history.states.iter().position(|&state| state == Some(serial));
            history.acknowledged = place.unwrap_or(history.acknowledged);
        }
    }

    /// Notes a delete that is about to be sent: up to `points_max` points, or once in `rarity` the whole device.
    pub fn next_delete(&mut self, random: &mut Rng, points_max: i64, rarity: u8) -> Range<i64> {
        let from = self.first_time + random.i64(0..=self.times.len() as i64) * STEP_NANOS;
        let times = if random.u8(..rarity) == 0 {
            0..i64::MAX
        } else {
            from..from + random.i64(1..=points_max) * STEP_NANOS
        };
        self.times.range_mut(times.clone()).for_each(|(_, history)| history.states.push(None));
        times
    }

    pub fn any_time(&self, random: &mut Rng) -> i64 {
        self.first_time + random.i64(0..=self.times.len() as i64) * STEP_NANOS
    }

    /// Notes a delete of one time that is about to be sent.
    pub fn next_removal(&mut self, random: &mut Rng) -> i64 {
        let time = self.any_time(random);
        self.times.entry(time).and_modify(|history| history.states.push(None));
        time
    }

    pub fn acknowledge_delete(&mut self, times: Range<i64>) {
        for (_, history) in self.times.range_mut(times) {
            history.acknowledged = history.states.len() - 1;
        }
    }

    /// For a read that began when the ledger was `earlier`. It need not show what was acknowledged since.
    pub fn as_of(&self, earlier: &Self) -> Self {
        let mut ledger = self.clone();
        for (time, history) in &mut ledger.times {
            history.acknowledged = earlier.times.get(time).map_or(0, |then| then.acknowledged);
        }
        ledger
    }

    /// Returns the times at which an acknowledged write or delete is lost. Fails on what nothing can
    /// excuse: a point that was never sent, or a doubled one.
    pub fn losses(&self, stored: &[Point]) -> Result<Vec<i64>> {
        let (device, mut found) = (&self.device, BTreeMap::new());
        for point in stored {
            let serial = point.serial(device)?;
            let history = self.times.get(&point.ts);
            let was_sent = history.is_some_and(|history| history.states.contains(&Some(serial)));
            ensure!(was_sent, "{device} never sent {point:?} with that time");
            ensure!(found.insert(point.ts, serial).is_none(), "{device} has {point:?} twice");
        }
        let is_lost = |(time, history): &(&i64, &History)| {
            !history.states[history.acknowledged..].contains(&found.get(time).copied())
        };
        Ok(self.times.iter().filter(is_lost).map(|(&time, _)| time).collect())
    }

    pub fn describe(&self, time: i64, stored: &[Point]) -> String {
        let found =
            stored.iter().find(|point| point.ts == time).map(|point| &point.metrics["serial"]);
        format!("at {time} it holds {found:?}, after {:?}", self.times[&time])
    }

    /// Accepts any state that `times` have ever had, until they are written again.
    pub fn accept_losses(&mut self, times: &[i64]) {
        for time in times {
            self.times.entry(*time).and_modify(|history| history.acknowledged = 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn point(ts: i64, serial: Serial) -> Point {
        Point { ts, metrics: metrics("a", serial) }
    }

    #[test]
    fn only_the_acknowledged_state_or_a_later_attempt_passes() {
        let mut ledger = Ledger::new("a", 0);
        let states = vec![None, Some(1), Some(2), Some(3)];
        ledger.times.insert(5, History { states, acknowledged: 0 });
        assert!(ledger.losses(&[]).unwrap().is_empty());
        ledger.acknowledge((5, 2));
        let losses = |stored: &[Point]| ledger.losses(stored).ok();
        assert_eq!(losses(&[point(5, 2)]), Some(vec![]));
        assert_eq!(losses(&[point(5, 3)]), Some(vec![]));
        assert_eq!(losses(&[point(5, 1)]), Some(vec![5]));
        assert_eq!(losses(&[]), Some(vec![5]));

        let mut changed = point(5, 2);
        changed.metrics["float"] = json!(0.5);
        assert_eq!(losses(&[changed]), None);
        assert_eq!(losses(&[point(6, 2)]), None);
        assert_eq!(losses(&[point(5, 2), point(5, 2)]), None);
    }
}
