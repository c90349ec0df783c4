//! The newest values that a reader already has, so that one which comes by two ways is sent once.

use std::collections::BTreeMap;
use std::sync::Arc;

use saltline_engine::Cell;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

pub(super) const VALUES_MAX: usize = 100_000;

pub struct Point {
    pub time: i64,
    pub metrics: Vec<(Arc<str>, Cell)>,
}

#[derive(Default)]
pub(super) struct Sent {
    /// Digests of values, each with the `round` in which it was news, by time and digest of the metric's name.
    values: BTreeMap<(i64, u64), (u64, u32)>,
    round: u32,
    /// Before which time values were dropped for want of room, in this round and the one before.
    overflowed: [i64; 2],
    /// What is older than this may have been sent and forgotten.
    pub(super) complete_from: i64,
}

impl Sent {
    /// Remembers a point, and tells whether any of it is news.
    pub(super) fn add(&mut self, point: &Point) -> bool {
        let mut is_news = false;
        for (name, value) in &point.metrics {
            let value = digest(value);
            let known = self.values.entry(key(point.time, name)).or_insert((!value, 0));
            if known.0 != value {
                (*known, is_news) = ((value, self.round), true);
            }
        }
        while self.values.len() > VALUES_MAX
            && let Some(((time, _), _)) = self.values.pop_first()
        {
            self.complete_from = self.complete_from.max(time + 1);
            self.overflowed[0] = self.overflowed[0].max(time + 1);
        }
        is_news
    }

    /// Remembers points, and keeps those that are news.
    pub(super) fn news(&mut self, mut points: Vec<Point>) -> Vec<Point> {
        points.retain(|point| self.add(point));
        points
    }

    pub(super) fn forget_values(&mut self) {
        self.values.clear();
    }

    /// What is older than this may have been sent in the last two rounds, and forgotten.
    pub(super) fn overflowed_before(&self) -> i64 {
        self.overflowed[0].max(self.overflowed[1])
    }

    /// Begins a round. Of the values before `time`, it keeps those that a look for late points may still find.
    pub(super) fn age(&mut self, time: i64) {
        self.values.retain(|key, (_, round)| key.0 >= time || *round + 1 >= self.round);
        (self.round, self.overflowed) = (self.round + 1, [0, self.overflowed[0]]);
        self.complete_from = self.complete_from.max(time);
    }

    pub(super) fn forget_before(&mut self, time: i64) {
        self.values = self.values.split_off(&(time, 0));
        self.complete_from = self.complete_from.max(time);
    }
}

fn key(time: i64, name: &str) -> (i64, u64) {
    (time, xxh3_64(name.as_bytes()))
}

fn digest(value: &Cell) -> u64 {
    match value {
        // A block stores 21.5 as 21.50 when its neighbours need two decimals.
        Cell::Decimal(decimal) => {
            let decimal = decimal.trimmed();
            xxh3_64_with_seed(&decimal.mantissa().to_le_bytes(), decimal.scale().into())
        }
        Cell::UInt(integer) => xxh3_64_with_seed(&integer.to_le_bytes(), 256),
        Cell::Float(float) => xxh3_64_with_seed(&float.to_le_bytes(), 257),
        Cell::Bool(boolean) => u64::from(*boolean),
        Cell::Text(text) => xxh3_64_with_seed(text.as_bytes(), 258),
    }
}
