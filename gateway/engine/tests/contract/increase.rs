//! `increase` is right however the values are cut into blocks, buckets and ranges.

use std::collections::BTreeMap;
use std::ops::Range;

use fastrand::Rng;
use saltline_engine::aggregate::Aggregator;
use saltline_engine::{Cell, Engine, Write};
use saltline_sdk::Value;

use crate::aggregates::{HOUR, MIDNIGHT, aggregate_increase};
use crate::counter_model::{hundredths, steps};
use crate::model::{Model, SECOND, push};
use crate::suite::Backend;

/// By metric and bucket: the increase as it is printed, and the resets.
pub type Increases = BTreeMap<(String, i64), (String, u64)>;

pub fn increases(aggregator: Aggregator) -> Increases {
    let mut found = Increases::new();
    for (name, series) in aggregator.finish() {
        for (start, summary) in series.into_iter().filter(|(_, one)| one.count > 0) {
            let (increase, mut total) = (summary.increase.unwrap(), Vec::new());
            assert!(increase.total.write_json(&mut total));
            let total = String::from_utf8(total).unwrap();
            found.insert((name.to_string(), start), (total, increase.resets));
        }
    }
    found
}

pub async fn increase_tells_resets_from_dips_and_drop_outs<B: Backend>() {
    let zeros = |count| format!("700 {}701", "0 ".repeat(count));
    let cases = [
        ("1000 1001 1000.99 1002", "2", 0),
        ("1000 900.01 950", "-50", 0),
        ("1000 900 901 902", "902", 1),
        ("1000 880 990 1001", "1", 0),
        ("500.5 0 500.5 503", "2.5", 0),
        ("500.5 0 0.2 0 n/a -1 500.4 503", "2.5", 0),
        ("500 300 0 300 501", "1", 0),
        ("500 0 501 0 502", "2", 0),
        (&zeros(100), "1", 0),
        (&zeros(101), "701", 1),
        ("500 0", "0", 1),
        ("9000 0 20 0 21 30", "30", 1),
        ("40 0 10 20 30 40", "40", 1),
        ("10 20 3 45", "55", 1),
        ("1 2 0 2 3 0 3", "7", 2),
        ("true false true true false true", "2", 2),
        ("0.2 0 0.2 0.4", "0.2", 0),
        ("0.2 0 0 0 0 0 0 0.2 0.4", "0.4", 1),
        ("-50 -60 0 -61 -40", "10", 0),
        ("30 27.000000000000004", "27.000000000000004", 1),
        ("4e30 3.9e30 0 4e30 8e30 4e30", "8e30", 1),
        ("18446744073709551614 0 18446744073709551615", "1", 0),
    ];
    let (backend, mut write) = (B::create().await, Write::default());
    for (values, ..) in cases {
        for (text, second) in values.split(' ').zip(0..) {
            let number = Cell::<&str>::parse_number(text.as_bytes()).map(|cell| cell.to_value());
            let value = number.unwrap_or(text.parse::<bool>().map_or(text.into(), Value::from));
            push(&mut write, "a", MIDNIGHT + second * SECOND, &[(values, value)]);
        }
    }
    backend.engine().write(write).await.unwrap();
    let found = increases(aggregate_increase(backend.engine(), "a", 0..i64::MAX, HOUR).await);
    for (values, total, resets) in cases {
        assert_eq!(found[&(values.into(), MIDNIGHT)], (total.into(), resets), "{values}");
    }
}

const SECONDS: usize = 3 * 3600 + 200;

/// A counter in hundredths, with a mishap once in `calm` readings and most likely where an hour ends.
fn counter(random: &mut Rng, start: i128, unit: i128, calm: u32) -> Vec<i128> {
    let (mut numbers, mut level) = (Vec::new(), start);
    while numbers.len() < SECONDS {
        let is_near_edge = (numbers.len() + 3) % 3600 < 5;
        if random.u32(..if is_near_edge { 5 } else { calm }) == 0 {
            let length = [1, 1, 2, 5, 6, 40, 99, 100, 101][random.usize(..9)];
            match random.u8(..8) {
                0 => level = random.i128(0..3) * unit,
                1 => level -= level / random.i128(9..12) / unit * unit,
                2 => level = level * 2 % 100_000_000,
                3 => numbers.extend((0..length).map(|_| level * random.i128(-2..12) / 100)),
                4 => numbers.extend([level / 2, 0, level / 2]),
                _ => numbers.extend(vec![0; length]),
            }
        }
        level += random.i128(0..2) * unit;
        numbers.push(level);
    }
    numbers.truncate(SECONDS);
    numbers
}

fn number(value: &Value) -> Option<i128> {
    Some((value.as_bool().map(f64::from).or(value.as_f64())? * 100.0).round() as i128)
}

/// The times and the steps of each metric.
type Steps = BTreeMap<String, Vec<(i64, (i128, u64))>>;

pub fn model_steps(model: &Model, device: &str) -> Steps {
    let mut series = BTreeMap::<&String, (Vec<i64>, Vec<i128>)>::new();
    for (&time, metrics) in &model.points[device] {
        for (name, value) in metrics {
            series.entry(name).or_default().extend(number(value).map(|number| (time, number)));
        }
    }
    let of_series = |(name, (times, numbers)): (&String, (Vec<_>, Vec<_>))| {
        (name.clone(), times.into_iter().zip(steps(&numbers)).collect())
    };
    series.into_iter().map(of_series).collect()
}

pub fn expected(steps: &Steps, times: &Range<i64>, every: i64) -> Increases {
    let mut sums = BTreeMap::<_, (i128, u64)>::new();
    for (name, steps) in steps {
        for (time, (step, resets)) in steps.iter().filter(|(time, _)| times.contains(time)) {
            let sum = sums.entry((name.clone(), time - time % every)).or_default();
            *sum = (sum.0 + step, sum.1 + resets);
        }
    }
    sums.into_iter().map(|(key, (total, resets))| (key, (hundredths(total), resets))).collect()
}

async fn compare(engine: &dyn Engine, steps: &Steps, times: Range<i64>, every: i64, seed: u64) {
    let found = increases(aggregate_increase(engine, "a", times.clone(), every).await);
    let expected = expected(steps, &times, every);
    assert_eq!(found.len(), expected.len(), "seed {seed}, {times:?}, every {every}");
    for (found, expected) in found.iter().zip(&expected) {
        assert_eq!(found, expected, "seed {seed}, {times:?}, every {every}");
    }
}

pub async fn increase_agrees_with_a_plain_model<B: Backend>() {
    for seed in 0..2 {
        let (backend, mut model) = (B::create().await, Model::default());
        let mut random = Rng::with_seed(seed);
        let counters = [
            ("calm", 5_000_000, 1, 9000),
            ("young", 0, 1, 9000),
            ("rough", 70_000, 1, 30),
            ("small", 0, 10, 8),
            ("events", 0, 100, 4),
            ("negative", -20_000, 3, 300),
            ("sparse", 3000, 1, 40),
        ]
        .map(|(name, start, unit, calm)| (name, counter(&mut random, start, unit, calm)));
        let mut write = Write::default();
        for second in 0..SECONDS {
            let mut metrics =
                vec![("door", random.bool().into()), ("gear", random.i64(-2..9).into())];
            for (name, numbers) in &counters {
                match (*name, random.u8(..20)) {
                    ("sparse", 0) => metrics.push((name, "n/a".into())),
                    ("sparse", 1..15) => {}
                    _ => metrics.push((name, (numbers[second] as f64 / 100.0).into())),
                }
            }
            model.add(&mut write, "a", MIDNIGHT + second as i64 * SECOND, &metrics);
        }
        backend.engine().write(write).await.unwrap();

        for state in ["fresh", "stored", "corrected"] {
            let (engine, steps) = (backend.engine(), model_steps(&model, "a"));
            for every in [HOUR, 24 * HOUR, random.i64(2..90) * SECOND] {
                compare(engine, &steps, 0..i64::MAX, every, seed).await;
            }
            for hour in 0..3 {
                let start = MIDNIGHT + hour * HOUR;
                compare(engine, &steps, start..start + HOUR, HOUR, seed).await;
            }
            for _ in 0..12 {
                let start = MIDNIGHT + random.i64(0..SECONDS as i64) * SECOND;
                let length = [1, 3, 50, 400][random.usize(..4)] * SECOND;
                compare(engine, &steps, start..start + length, random.i64(1..9) * SECOND, seed)
                    .await;
            }
            if state == "fresh" {
                backend.checkpoint().await;
            } else {
                let (mut write, time) = (Write::default(), MIDNIGHT + 2 * HOUR - SECOND);
                model.add(&mut write, "a", time, &[("calm", 0.into()), ("young", 0.into())]);
                engine.write(write).await.unwrap();
            }
        }
    }
}

/// The longest drop-out, and one reading more, cut at every place.
pub async fn a_range_may_begin_or_end_anywhere_in_a_drop_out<B: Backend>() {
    let (backend, mut model, mut write) = (B::create().await, Model::default(), Write::default());
    for second in 0..104 {
        let value =
            |last_low| if (1..=last_low).contains(&second) { second % 3 } else { 800 + second };
        let metrics = [("drop-out", value(100).into()), ("reset", value(101).into())];
        model.add(&mut write, "a", MIDNIGHT + second * SECOND, &metrics);
    }
    backend.engine().write(write).await.unwrap();
    let steps = model_steps(&model, "a");
    for cut in (0..104).map(|second| MIDNIGHT + second * SECOND) {
        for times in [0..cut, cut..cut + 1, cut..i64::MAX] {
            compare(backend.engine(), &steps, times, 10 * SECOND, 0).await;
        }
    }
}
