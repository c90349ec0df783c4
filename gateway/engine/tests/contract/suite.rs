//! The promises of the `Engine` traits.

use std::sync::Arc;

use fastrand::Rng;
use saltline_engine::aggregate::{Aggregator, BucketBudget};
use saltline_engine::{CatalogChange, Deletion, Engine, Order, Scan, Write};
use saltline_sdk::{Timestamp, Value};

pub use crate::aggregates::aggregates_agree_with_a_plain_map;
pub use crate::increase::{
    a_range_may_begin_or_end_anywhere_in_a_drop_out, increase_agrees_with_a_plain_model,
    increase_tells_resets_from_dips_and_drop_outs,
};
use crate::model::{DEVICES, METRICS, Metrics, Model, SECOND, START, one_point, push, read};

/// An empty store of one engine.
pub trait Backend {
    async fn create() -> Self;
    fn engine(&self) -> &dyn Engine;
    /// Opens the store again, after a clean stop or as after a crash.
    async fn restart(&mut self, clean: bool);
    /// Moves recent writes into long-term storage.
    async fn checkpoint(&self);
}

/// Declares the whole suite for a backend, with the given attributes on every test.
macro_rules! contract_tests {
    ($(#[$attribute:meta])* $backend:ty) => {
        contract_tests!(@each [$(#[$attribute])*] $backend:
            agrees_with_a_plain_map
            writes_in_flight_take_effect_in_order
            an_unknown_device_has_nothing
            a_delete_lasts_and_a_later_write_is_visible
            devices_page_in_byte_order
            many_devices_are_deleted_counted_and_aggregated_at_once
            chunks_are_bounded_in_bytes
            aggregates_agree_with_a_plain_map
            increase_tells_resets_from_dips_and_drop_outs
            increase_agrees_with_a_plain_model
            a_range_may_begin_or_end_anywhere_in_a_drop_out
            the_catalog_holds_large_values_and_forgets_removed_ones
            a_page_of_the_catalog_ends_at_its_count_or_its_bytes
            the_ends_of_time_are_storable
            a_closed_engine_acknowledges_nothing
        );
    };
    (@each $attributes:tt $backend:ty: $($test:ident)*) => {
        $(contract_tests!(@one $attributes $backend: $test);)*
    };
    (@one [$($attribute:tt)*] $backend:ty: $test:ident) => {
        #[tokio::test(flavor = "multi_thread")]
        $($attribute)*
        async fn $test() {
            $crate::suite::$test::<$backend>().await;
        }
    };
}

pub async fn agrees_with_a_plain_map<B: Backend>() {
    for seed in 0..3 {
        let (mut backend, mut model, mut random) =
            (B::create().await, Model::default(), Rng::with_seed(seed));
        for step in 0..70 {
            let mut commits = Vec::new();
            for _ in 0..random.usize(1..4) {
                let write = model.random_write(&mut random, Timestamp::now().as_nanos());
                commits.push(backend.engine().submit(write).await);
            }
            // Before the writes are awaited, since a delete must cover those that were submitted.
            if random.u8(..8) == 0 {
                delete_something(backend.engine(), &mut model, &mut random).await;
            }
            for commit in commits {
                commit.await.unwrap();
            }
            match random.u8(..12) {
                0 => backend.restart(random.bool()).await,
                1 | 2 => backend.checkpoint().await,
                _ => {}
            }
            let scan = random_scan(&mut random, &model);
            assert!(
                read(backend.engine(), &scan).await == model.scan(&scan),
                "seed {seed}, step {step}: {scan:?}"
            );
            if step % 10 == 9 {
                compare_catalogs(backend.engine(), &model, &format!("seed {seed}, step {step}"))
                    .await;
            }
        }
        backend.restart(true).await;
        for device in DEVICES {
            let scan = Scan::new(device, 0..i64::MAX);
            assert!(
                read(backend.engine(), &scan).await == model.scan(&scan),
                "seed {seed}: {scan:?}"
            );
        }
        compare_catalogs(backend.engine(), &model, &format!("seed {seed}")).await;
    }
}

async fn delete_something(engine: &dyn Engine, model: &mut Model, random: &mut Rng) {
    let Scan { device, times, .. } = random_scan(random, model);
    if random.u8(..4) > 0 {
        engine.delete(&device, times.clone()).await.unwrap();
        model.delete(&device, &times);
    } else {
        engine.expire(times.start).await.unwrap();
        DEVICES.iter().for_each(|device| model.delete(device, &(0..times.start)));
    }
}

fn random_scan(random: &mut Rng, model: &Model) -> Scan {
    let device = DEVICES[random.usize(..DEVICES.len())];
    let stored: Vec<i64> =
        model.points.get(device).into_iter().flat_map(|points| points.keys().copied()).collect();
    let mut bound = |open| {
        random
            .choice(&stored)
            .filter(|_| random.u8(..4) > 0)
            .map_or(open, |time| time + random.i64(0..2))
    };
    let (from, to) = (bound(0), bound(i64::MAX));
    let mut scan = Scan::new(device, from.min(to)..from.max(to));
    scan.order = if random.bool() { Order::Ascending } else { Order::Descending };
    scan.limit = (random.u8(..4) == 0).then(|| random.usize(1..200));
    if random.bool() {
        scan.metrics = METRICS.into_iter().filter(|_| random.u8(..3) == 0).map(Arc::from).collect();
    }
    scan
}

pub async fn compare_devices(engine: &dyn Engine, model: &Model, context: &str) {
    let ids = model.points.keys().map(String::as_str).chain(DEVICES);
    let ids = Vec::from_iter(ids.map(Arc::<str>::from));
    let names = engine.metric_names(ids.clone()).await.unwrap();
    for ((device, latest), names) in
        ids.iter().zip(engine.latest(ids.clone()).await.unwrap()).zip(names)
    {
        assert!(latest.iter().all(|latest| names.binary_search(&latest.metric).is_ok()));
        let latest: Vec<_> = latest
            .iter()
            .map(|latest| (latest.metric.to_string(), (latest.time, latest.value.to_value())))
            .collect();
        assert_eq!(latest, model.latest(device), "{context}: {device}");
    }
    let devices = engine.devices("", None, 10_000).await.unwrap();
    let devices: Vec<_> =
        devices.iter().map(|device| (device.id.to_string(), device.last_seen)).collect();
    assert_eq!(devices, Vec::from_iter(model.last_seen.clone()), "{context}");
    assert_eq!(engine.device_count().await.unwrap(), devices.len() as u64, "{context}");

    let newest =
        model.points.iter().filter_map(|(id, points)| Some((id, *points.keys().next_back()?)));
    let before = newest.clone().nth(devices.len() / 2).map_or(0, |(_, time)| time);
    let expiring = engine.expiring_devices(before, None, 10_000).await.unwrap();
    let expected = newest.filter(|(_, time)| *time < before).map(|(id, _)| id.as_str());
    assert!(expiring.iter().map(|id| &**id).eq(expected), "{context}");
}

pub async fn compare_catalogs(engine: &dyn Engine, model: &Model, context: &str) {
    compare_devices(engine, model, context).await;
    let keys = b"k\x55\x01".to_vec()..b"k\xff\x02".to_vec();
    let mut expected: Vec<_> = model
        .catalog
        .range(keys.clone())
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    for order in [Order::Ascending, Order::Descending] {
        for limit in [3, 100] {
            let entries = engine.catalog_scan(keys.clone(), order, limit).await.unwrap();
            let entries: Vec<_> =
                entries.into_iter().map(|entry| (entry.key, entry.value)).collect();
            assert_eq!(entries, expected[..limit.min(expected.len())], "{context}");
        }
        expected.reverse();
    }
}

pub async fn writes_in_flight_take_effect_in_order<B: Backend>() {
    let backend = B::create().await;
    let mut commits = Vec::new();
    for version in 0..500 {
        let mut write = one_point("a", START, &[("temp", version.into())]);
        write.catalog =
            vec![CatalogChange::remove("key"), CatalogChange::put("key", version.to_string())];
        commits.push(backend.engine().submit(write).await);
    }
    for commit in commits {
        commit.await.unwrap();
    }
    let expected = [(START, Metrics::from([("temp".into(), Value::Int(499))]))];
    assert_eq!(read(backend.engine(), &Scan::new("a", 0..i64::MAX)).await, expected);
    assert_eq!(
        backend.engine().latest(vec!["a".into()]).await.unwrap()[0][0].value.to_value(),
        Value::Int(499)
    );
    assert_eq!(backend.engine().catalog_get(b"key").await.unwrap().unwrap(), b"499");
}

pub async fn a_delete_lasts_and_a_later_write_is_visible<B: Backend>() {
    let mut backend = B::create().await;
    for (version, everything) in [(1, false), (2, true), (3, false)] {
        let engine = backend.engine();
        engine.write(one_point("a", START, &[("temp", version.into())])).await.unwrap();
        assert_eq!(
            read(engine, &Scan::new("a", 0..i64::MAX)).await[0].1["temp"],
            Value::Int(version)
        );
        assert_eq!(engine.latest(vec!["a".into()]).await.unwrap()[0].len(), 1);
        assert!(engine.device("a").await.unwrap().is_some());
        if everything {
            engine.expire(START + 1).await
        } else {
            engine.delete("a", 0..i64::MAX).await
        }
        .unwrap();
        backend.restart(false).await;
        assert_eq!(read(backend.engine(), &Scan::new("a", 0..i64::MAX)).await, []);
        assert_eq!(backend.engine().latest(vec!["a".into()]).await.unwrap(), [[]]);
        assert_eq!(backend.engine().devices("", None, 9).await.unwrap(), []);
    }
}

pub async fn an_unknown_device_has_nothing<B: Backend>() {
    let backend = B::create().await;
    let engine = backend.engine();
    engine.write(one_point("ab", START, &[("temp", 1.into())])).await.unwrap();
    for id in ["a", "abc", "", "..", &"x".repeat(300)] {
        assert_eq!(read(engine, &Scan::new(id, 0..i64::MAX)).await, []);
        assert_eq!(engine.latest(vec![id.into()]).await.unwrap(), [[]]);
        assert_eq!(engine.device(id).await.unwrap(), None);
    }
    assert!(engine.device("ab").await.unwrap().is_some());
    assert_eq!(read(engine, &Scan::new("ab", START..START)).await, []);
}

pub async fn devices_page_in_byte_order<B: Backend>() {
    let backend = B::create().await;
    let engine = backend.engine();
    for id in ["b/2", "a", "b", "b/10", "c", "b/é"] {
        engine.write(one_point(id, START, &[("temp", 1.into())])).await.unwrap();
    }
    let page = async |prefix, after, limit| {
        let devices = engine.devices(prefix, after, limit).await.unwrap();
        devices.iter().map(|device| &*device.id).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(page("", None, 3).await, "a b b/10");
    assert_eq!(page("b/", None, 9).await, "b/10 b/2 b/é");
    assert_eq!(page("b/", Some("b/10"), 1).await, "b/2");
    assert_eq!(page("b/", Some("a"), 1).await, "b/10");
    assert_eq!(page("b/", Some("c"), 9).await, "");
}

pub async fn many_devices_are_deleted_counted_and_aggregated_at_once<B: Backend>() {
    let (backend, mut write) = (B::create().await, Write::default());
    let (engine, id) = (backend.engine(), |device: i64| Arc::<str>::from(format!("d{device:03}")));
    for (device, second) in (0..600).flat_map(|device| [(device, 0), (device, device + 1)]) {
        push(&mut write, &id(device), START + second * SECOND, &[("n", device.into())]);
    }
    engine.write(write).await.unwrap();
    backend.checkpoint().await;
    // The even ones go wholly, in two ranges each.
    let halves = |device| {
        [0..START + 1, START + 1..i64::MAX].map(|times| Deletion { device: id(device), times })
    };
    engine.delete_each((0..600).step_by(2).flat_map(halves).collect()).await.unwrap();
    assert_eq!(engine.device_count().await.unwrap(), 300);
    let expiring = engine.expiring_devices(START + 9 * SECOND, Some("d001"), 2).await.unwrap();
    assert_eq!(expiring, [id(3), id(5)]);

    let job = |device| {
        let scan = Scan { order: Order::Ascending, ..Scan::new(id(device), 0..i64::MAX) };
        (scan, Aggregator::new(Arc::new(|_| 0..i64::MAX), BucketBudget::new(1)))
    };
    let answers = engine.aggregate_each((0..600).map(job).collect()).await.unwrap();
    let means =
        answers.into_iter().map(|one| one.finish().get("n").map(|series| series[0].1.mean()));
    assert!(means.eq((0..600).map(|device| (device % 2 == 1).then_some(f64::from(device)))));
}

pub async fn chunks_are_bounded_in_bytes<B: Backend>() {
    let (backend, mut model) = (B::create().await, Model::default());
    for seconds in [0..60, 60..120] {
        let mut write = Write::default();
        for second in seconds {
            // The two writes interleave, so that reading them lays one over the other.
            let (time, text) =
                (START + second % 60 * SECOND + second / 60, second.to_string().repeat(30_000));
            model.add(&mut write, "a", time, &[("note", text.into())]);
        }
        backend.engine().write(write).await.unwrap();
        backend.checkpoint().await;
    }
    for order in [Order::Ascending, Order::Descending] {
        let scan = Scan { order, ..Scan::new("a", 0..i64::MAX) };
        assert!(read(backend.engine(), &scan).await == model.scan(&scan));
    }
}

pub async fn the_catalog_holds_large_values_and_forgets_removed_ones<B: Backend>() {
    let mut backend = B::create().await;
    let (key, value) = (vec![0xff; 1024], vec![7; 9 << 20]);
    backend
        .engine()
        .write(Write::to_catalog(vec![CatalogChange::put(key.clone(), value.clone())]))
        .await
        .unwrap();
    backend.restart(true).await;
    assert!(backend.engine().catalog_get(&key).await.unwrap() == Some(value));
    backend
        .engine()
        .write(Write::to_catalog(vec![CatalogChange::remove(key.clone())]))
        .await
        .unwrap();
    backend.restart(false).await;
    assert_eq!(backend.engine().catalog_get(&key).await.unwrap(), None);
}

pub async fn a_page_of_the_catalog_ends_at_its_count_or_its_bytes<B: Backend>() {
    let backend = B::create().await;
    let put = |number: u8| CatalogChange::put([b'p', number], [number; 98]);
    backend.engine().catalog_write((0..200).map(put).collect()).await.unwrap();
    let any = usize::MAX;
    for (limit, bytes, count) in
        [(any, any, 190), (150, any, 150), (16, any, 16), (any, 5001, 51), (9, 0, 1), (0, 9, 0)]
    {
        let page = backend.engine().catalog_page(vec![b'p', 10]..vec![b'q'], limit, bytes).await;
        let numbers = page.unwrap().into_iter().map(|entry| entry.value[0]);
        assert!(numbers.eq(10..10 + count), "{limit} {bytes}");
    }
}

pub async fn the_ends_of_time_are_storable<B: Backend>() {
    let backend = B::create().await;
    let times = [i64::MAX - 1, START + SECOND, 1, 0];
    for time in times {
        backend.engine().write(one_point("a", time, &[("temp", 1.into())])).await.unwrap();
    }
    backend.checkpoint().await;
    let stored = read(backend.engine(), &Scan::new("a", 0..i64::MAX)).await;
    assert_eq!(stored.iter().map(|(time, _)| *time).collect::<Vec<_>>(), times);
}

pub async fn a_closed_engine_acknowledges_nothing<B: Backend>() {
    let mut backend = B::create().await;
    backend.engine().ready().await.unwrap();
    let queued = backend.engine().submit(one_point("a", START, &[("temp", 1.into())])).await;
    backend.engine().close().await.unwrap();
    queued.await.unwrap();
    assert!(backend.engine().write(one_point("a", START, &[("temp", 2.into())])).await.is_err());
    assert!(backend.engine().ready().await.is_err());
    backend.restart(true).await;
    assert_eq!(
        read(backend.engine(), &Scan::new("a", 0..i64::MAX)).await[0].1["temp"],
        Value::Int(1)
    );
}
