//! Aggregating: right by a plain map, and the same to the digit however the points are stored.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use saltline_engine::aggregate::{Aggregator, BucketBudget, Hold, Number, Summary};
use saltline_engine::{Cell, Engine, Order, Scan, Write};
use saltline_sdk::Value;

use crate::model::{METRICS, Model, SECOND, START, random_value};
use crate::suite::Backend;

pub const HOUR: i64 = 3600 * SECOND;
pub const MIDNIGHT: i64 = START - START % (24 * HOUR);

fn empty(every: i64) -> Aggregator {
    let bucket_of = move |time| time - time % every..time - time % every + every;
    Aggregator::new(Arc::new(bucket_of), BucketBudget::new(1_000_000))
}

pub async fn aggregate(engine: &dyn Engine, times: Range<i64>, every: i64) -> Aggregator {
    let scan = Scan { order: Order::Ascending, ..Scan::new("a", times) };
    engine.aggregate(scan, empty(every)).await.unwrap()
}

/// From the beginning, so no value carries in.
pub async fn aggregate_held(
    engine: &dyn Engine,
    device: &str,
    every: i64,
    length: i64,
) -> Aggregator {
    let mut scan = Scan { order: Order::Ascending, ..Scan::new(device, 0..i64::MAX) };
    let hold = Hold { length, now: i64::MAX, counts_steps: false, test: None, stand_in: None };
    let aggregator = empty(every).with_hold(hold.into(), &mut scan);
    engine.aggregate(scan, aggregator).await.unwrap()
}

pub async fn aggregate_increase(
    engine: &dyn Engine,
    device: &str,
    times: Range<i64>,
    every: i64,
) -> Aggregator {
    let scan = Scan { order: Order::Ascending, ..Scan::new(device, times) };
    let mut aggregator =
        engine.aggregate(scan.clone(), empty(every).with_increase()).await.unwrap();
    aggregator.complete_increase(&scan, |scan| engine.scan(scan)).await.unwrap();
    aggregator
}

pub async fn aggregates_agree_with_a_plain_map<B: Backend>() {
    let (backend, mut model, mut random) = (B::create().await, Model::default(), Rng::with_seed(9));
    let queries = [
        (0..i64::MAX, HOUR),
        (MIDNIGHT + 77..i64::MAX, 24 * HOUR),
        (MIDNIGHT + HOUR - 300 * SECOND..MIDNIGHT + HOUR + 5, 7 * SECOND),
    ];
    // Two busy hours, then corrections and late points in the second.
    for seconds in [Vec::from_iter(0..6000), Vec::from_iter((0..9).map(|_| random.i64(3600..6200)))]
    {
        let mut write = Write::default();
        for second in seconds {
            let mut metrics = METRICS.map(|name| (name, random_value(&mut random, name))).to_vec();
            metrics.retain(|(name, _)| *name == "temp" || random.u8(..20) > 0);
            metrics.extend((second % 100 == 0).then(|| ("rare", second.into())));
            model.add(&mut write, "a", MIDNIGHT + second * SECOND, &metrics);
        }
        backend.engine().write(write).await.unwrap();

        let mut answers = Vec::new();
        for _ in ["fresh", "after a checkpoint"] {
            let mut printed = Vec::new();
            for (times, every) in queries.clone() {
                let mut expected = BTreeMap::<_, Vec<&Value>>::new();
                for (time, metrics) in model.points["a"].range(times.clone()) {
                    for (name, value) in metrics {
                        expected
                            .entry((name.clone(), time - time % every))
                            .or_default()
                            .push(value);
                    }
                }
                let counted = aggregate_increase(backend.engine(), "a", times.clone(), every).await;
                printed.extend(counted.finish().values().flatten().map(|(_, one)| print(one)));
                for (name, series) in aggregate(backend.engine(), times, every).await.finish() {
                    for (start, summary) in series {
                        check(&summary, &expected.remove(&(name.to_string(), start)).unwrap());
                        printed.push(print(&summary));
                    }
                }
                assert_eq!(expected.len(), 0);
            }
            for length in [SECOND / 2, 3 * SECOND, HOUR] {
                let held = aggregate_held(backend.engine(), "a", HOUR, length).await.finish();
                let all = held.values().flatten().flat_map(|(_, one)| &one.held);
                let figures = all.map(|held| (held.covered, held.numeric, held.integral()));
                printed.extend(figures.map(|figures| format!("{figures:?}")));
            }
            answers.push(printed);
            backend.checkpoint().await;
        }
        answers[0].iter().zip(&answers[1]).for_each(|(fresh, stored)| assert_eq!(fresh, stored));
    }
}

fn check(summary: &Summary, values: &[&Value]) {
    let number = |value: &&Value| Number::of(&Cell::from(*value).canonical()?);
    let float = |value: &&Value| value.as_bool().map(f64::from).or(value.as_f64());
    let numbers: Vec<_> = values.iter().filter_map(number).collect();
    let floats: Vec<_> = values.iter().filter_map(float).collect();
    assert_eq!(
        [summary.count, summary.skipped],
        [floats.len(), values.len() - floats.len()].map(|n| n as u64)
    );
    let Some((&first, &last)) = numbers.first().zip(numbers.last()) else { return };
    assert_eq!((summary.first.value, summary.last.value), (first, last));
    let as_float = |found| floats[numbers.iter().position(|number| *number == found).unwrap()];
    assert!(
        floats.iter().all(|float| (as_float(summary.min)..=as_float(summary.max)).contains(float))
    );
    let largest = floats.iter().fold(f64::MIN_POSITIVE, |largest, float| float.abs().max(largest));
    let mean = floats.iter().map(|float| float / largest).sum::<f64>() / floats.len() as f64;
    assert!((summary.mean() / largest - mean).abs() < 1e-10, "{summary:?}");
}

fn print(summary: &Summary) -> String {
    let Summary { min, max, first, last, sum, increase, count, .. } = summary;
    if *count == 0 {
        return String::new();
    }
    let resets = increase.as_ref().map(|increase| increase.resets);
    let mut out = format!("{:?}", (min, max, first, last, summary.mean(), resets)).into_bytes();
    for sum in increase.iter().map(|increase| &increase.total).chain([sum]) {
        let mark = if sum.write_json(&mut out) { b' ' } else { b'!' };
        out.push(mark);
    }
    String::from_utf8(out).unwrap()
}
