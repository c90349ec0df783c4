//! What an engine must answer, as plain maps, and seeded writes to compare the two with.

use std::collections::BTreeMap;

use fastrand::Rng;
use futures_util::TryStreamExt;
use saltline_engine::{
    CHUNK_BYTES_MAX, CatalogChange, Cell, Cells, Chunk, Engine, Order, Row, Scan, Shape, Write,
};
use saltline_sdk::Value;

pub type Metrics = BTreeMap<String, Value>;

pub const SECOND: i64 = 1_000_000_000;
pub const START: i64 = 1_700_000_000 * SECOND;

/// Some are prefixes of others, and `a` and `a_6` share a salt.
pub const DEVICES: [&str; 6] = ["a", "a_6", "a_1", "boiler-1", "温度/1", "cellar/north wall"];
pub const METRICS: [&str; 6] = ["temp", "count", "wind", "door", "note", "any.温"];

#[derive(Default)]
pub struct Model {
    pub points: BTreeMap<String, BTreeMap<i64, Metrics>>,
    pub last_seen: BTreeMap<String, i64>,
    pub catalog: BTreeMap<Vec<u8>, Vec<u8>>,
}

impl Model {
    pub fn add(&mut self, write: &mut Write, device: &str, time: i64, metrics: &[(&str, Value)]) {
        push(write, device, time, metrics);
        self.note(write, device, time, metrics);
    }

    fn note(&mut self, write: &Write, device: &str, time: i64, metrics: &[(&str, Value)]) {
        let point = self.points.entry(device.into()).or_default().entry(time).or_default();
        point.extend(metrics.iter().map(|(name, value)| (name.to_string(), value.clone())));
        self.last_seen.insert(device.into(), write.arrival);
    }

    /// New, late, repeated, overlapping and sparse points, and now and then a long run or a catalog change.
    pub fn random_write(&mut self, random: &mut Rng, arrival: i64) -> Write {
        let mut write = Write { arrival, ..Write::default() };
        for _ in 0..random.usize(1..4) {
            let device = DEVICES[random.usize(..DEVICES.len())];
            let newest = self
                .points
                .get(device)
                .and_then(|points| points.keys().next_back())
                .map_or(START, |time| *time);
            let first = match random.u8(..10) {
                0..5 => newest / SECOND * SECOND + SECOND,
                5..8 => START + random.i64(0..=(newest - START).max(0) / SECOND) * SECOND,
                8 => START + random.i64(0..=(newest - START).max(0)),
                _ => random.i64(0..3),
            };
            let run = if random.u8(..40) == 0 { random.i64(1000..5000) } else { random.i64(1..40) };
            let names: Vec<_> = METRICS.into_iter().filter(|_| random.u8(..3) > 0).collect();
            for step in 0..run {
                let mut metrics: Vec<_> =
                    names.iter().map(|name| (*name, random_value(random, name))).collect();
                metrics.retain(|_| random.u8(..20) > 0);
                if !metrics.is_empty() {
                    let repeat = i64::from(step > 0 && random.u8(..30) == 0);
                    let time = first + (step - repeat) * SECOND;
                    let push = if (arrival + step / 8) % 3 == 0 { push_sparse } else { push };
                    push(&mut write, device, time, &metrics);
                    self.note(&write, device, time, &metrics);
                }
            }
        }
        for _ in 0..random.usize(0..3) {
            let key = vec![b'k', random.u8(..4) * 85, random.u8(..4)];
            let value = (random.u8(..3) > 0).then(|| vec![random.u8(..); random.usize(..20)]);
            match &value {
                Some(value) => self.catalog.insert(key.clone(), value.clone()),
                None => self.catalog.remove(&key),
            };
            write.catalog.push(CatalogChange { key, value });
        }
        write
    }

    pub fn delete(&mut self, device: &str, times: &std::ops::Range<i64>) {
        let points = self.points.entry(device.into()).or_default();
        points.retain(|time, _| !times.contains(time));
        if points.is_empty() {
            self.last_seen.remove(device);
        }
    }

    pub fn scan(&self, scan: &Scan) -> Vec<(i64, Metrics)> {
        let points = self.points.get(&*scan.device).into_iter().flatten();
        let mut points: Vec<_> = points
            .filter(|(time, _)| scan.times.contains(time))
            .map(|(time, point)| (*time, point.clone()))
            .collect();
        points.iter_mut().for_each(|(_, metrics)| metrics.retain(|name, _| scan.wants(name)));
        points.retain(|(_, metrics)| !metrics.is_empty());
        if scan.order == Order::Descending {
            points.reverse();
        }
        points.truncate(scan.limit.unwrap_or(usize::MAX));
        points
    }

    pub fn latest(&self, device: &str) -> Vec<(String, (i64, Value))> {
        let mut latest = BTreeMap::new();
        for (time, metrics) in self.points.get(device).into_iter().flatten() {
            latest
                .extend(metrics.iter().map(|(name, value)| (name.clone(), (*time, value.clone()))));
        }
        latest.into_iter().collect()
    }
}

pub fn random_value(random: &mut Rng, metric: &str) -> Value {
    match metric {
        "temp" => (f64::from(random.i32(2000..2030)) / 100.0).into(),
        "count" => random.i64(-5..1_000_000).into(),
        "wind" => (f64::from(random.u8(..30)) * 1.15078).into(),
        "door" => random.bool().into(),
        "note" => ["", "0042", "say \"hi\"\n", "温", "true"][random.usize(..5)].into(),
        _ => match random.u8(..8) {
            0 => random.i64(..).into(),
            1 => random.u64(..).into(),
            2 => (random.f64() * 10f64.powi(random.i32(-300..300))).into(),
            3 => [-0.0, 21.0, 1e19, f64::MAX][random.usize(..4)].into(),
            _ => {
                let other = METRICS[random.usize(..5)];
                random_value(random, other)
            }
        },
    }
}

pub fn push(write: &mut Write, device: &str, time: i64, metrics: &[(&str, Value)]) {
    let shape = Shape::new(metrics.iter().map(|(name, _)| name)).unwrap();
    let mut cells = Cells::default();
    metrics.iter().for_each(|(_, value)| cells.push(Cell::from(value).canonical().unwrap()));
    write.points.push(device, Row::new(time, &shape, &cells));
}

/// With a shape that has all `METRICS` in another order, and a name that no device sends.
pub fn push_sparse(write: &mut Write, device: &str, time: i64, metrics: &[(&str, Value)]) {
    let names = Vec::from_iter(METRICS.into_iter().chain(["unsent"]).rev());
    let place = |name| names.iter().position(|known| *known == name).unwrap() as u8;
    let mut cells = Cells::default();
    metrics.iter().for_each(|(_, value)| cells.push(Cell::from(value).canonical().unwrap()));
    cells.set_places(&Vec::from_iter(metrics.iter().map(|(name, _)| place(*name))));
    write.points.push(device, Row::new(time, &Shape::new(&names).unwrap(), &cells));
}

pub fn one_point(device: &str, time: i64, metrics: &[(&str, Value)]) -> Write {
    let mut write =
        Write { arrival: saltline_sdk::Timestamp::now().as_nanos(), ..Write::default() };
    push(&mut write, device, time, metrics);
    write
}

/// Runs a scan, checks the form of its chunks, and returns its points in the order of the scan.
pub async fn read(engine: &dyn Engine, scan: &Scan) -> Vec<(i64, Metrics)> {
    let chunks: Vec<Chunk> = engine.scan(scan.clone()).try_collect().await.unwrap();
    let mut points = Vec::new();
    for chunk in chunks {
        assert!(!chunk.is_empty() && chunk.times.is_sorted_by(i64::lt));
        assert!(chunk.bytes() <= CHUNK_BYTES_MAX || chunk.len() == 1);
        assert!(chunk.columns.is_sorted_by(|left, right| left.name < right.name));
        let mut rows: Vec<_> = chunk.times.iter().map(|time| (*time, Metrics::new())).collect();
        for column in &chunk.columns {
            assert!(!column.rows.is_empty() && column.rows.iter().is_sorted_by(u32::lt));
            assert_eq!(column.rows.len(), column.values.len());
            for (row, cell) in column.iter() {
                rows[row].1.insert(column.name.to_string(), cell.to_value());
            }
        }
        if scan.order == Order::Descending {
            rows.reverse();
        }
        points.append(&mut rows);
    }
    points.truncate(scan.limit.unwrap_or(usize::MAX));
    points
}
