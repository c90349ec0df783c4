//! What only a table that several gateways share meets, in either layout.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::hbase::HBase;
use saltline_engine::{Admin, Catalog, CatalogChange, Error, Points, Scan, Write, migrate};
use saltline_hbase::{Client, Mutations, Schema};

use super::{Cluster, fresh_location, latest, now_ms};
use crate::model::{DEVICES, Model, SECOND, START, one_point, push, read};
use crate::suite::{Backend, compare_catalogs};

macro_rules! shared_tests {
    ($packed:literal) => {
        shared_tests!($packed:
            two_engines_start_together_and_agree_on_every_order
            a_stalled_write_does_not_replace_a_later_correction
            a_region_servers_clock_may_have_been_fast
            a_device_that_one_engine_deletes_is_listed_when_another_writes_on
            a_watch_finds_each_write_once_however_late
            an_interrupted_migration_is_finished_by_the_next
        );
    };
    ($packed:literal: $($test:ident)*) => {$(
        #[tokio::test(flavor = "multi_thread")]
        #[ignore = "needs HBase"]
        async fn $test() {
            super::shared::$test::<$packed>().await;
        }
    )*};
}

pub async fn two_engines_start_together_and_agree_on_every_order<const PACKED: bool>() {
    let location = fresh_location(&format!("space_{:x}", fastrand::u64(..)), PACKED);
    let engines: [HBase; 2] =
        try_join(HBase::open(&location), HBase::open(&location)).await.unwrap().into();
    for version in 0..200 {
        let (writer, reader) = (&engines[version % 2], &engines[1 - version % 2]);
        let value = (version % 3 > 0).then(|| version.to_string().into_bytes());
        let mut write = one_point("a", START, &[("temp", version.into())]);
        write.catalog = vec![CatalogChange { key: "key".into(), value: value.clone() }];
        writer.write(write).await.unwrap();
        // A late point is not the latest, however recently it came.
        reader
            .write(one_point("a", START - version as i64 * SECOND - 1, &[("temp", (-1).into())]))
            .await
            .unwrap();
        assert_eq!(latest(reader, "a").await, [(START, version.into())]);
        assert_eq!(reader.catalog_get(b"key").await.unwrap(), value);
    }
}

pub async fn a_stalled_write_does_not_replace_a_later_correction<const PACKED: bool>() {
    let cluster = Cluster::<PACKED>::create().await;
    let admin = cluster.client.admin();
    let other = HBase::open(&cluster.location).await.unwrap();
    let version = |number: i32| one_point("a", START, &[("temp", number.into())]);

    // The table with the clocks, so that no write has its stamp before it stalls.
    let table = if PACKED { &cluster.location.points } else { &cluster.location.catalog };
    admin.disable_table(table).await.unwrap();
    assert!(matches!(cluster.engine.ready().await, Err(Error::Unavailable(_))));
    // Both engines retry at random moments, so their batches land in any order once the table is back.
    let mut commits = Vec::new();
    for (number, engine) in (0..).zip([&cluster.engine, &cluster.engine, &cluster.engine, &other]) {
        commits.push(engine.submit(version(number)).await);
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    let mut barrier = cluster.engine.submit(Write::default()).await;
    let overtook = tokio::time::timeout(Duration::from_millis(100), &mut barrier).await.is_ok();
    assert!(!overtook, "a write was answered before those ahead of it");
    admin.enable_table(table).await.unwrap();
    for commit in commits {
        commit.await.unwrap();
    }
    assert_eq!(latest(&other, "a").await, [(START, 3.into())]);
}

pub async fn a_region_servers_clock_may_have_been_fast<const PACKED: bool>() {
    let cluster = Cluster::<PACKED>::create().await;
    // What a server leaves behind whose clock was an hour fast.
    for salt in [0, 33, 66] {
        let (mut batch, ahead) = (Mutations::default(), now_ms() + 3_600_000);
        let (table, row, family) = match PACKED {
            true => (&cluster.location.points, vec![salt], b"c"),
            false => (&cluster.location.catalog, vec![b'c', salt], b"d"),
        };
        batch.put(&row, family, ahead).cell(b"clock", &[0; 8]);
        cluster.client.table(table).mutate(&batch).await.into_iter().for_each(Result::unwrap);
    }
    let engines = [&cluster.engine, &HBase::open(&cluster.location).await.unwrap()];
    for version in 0..30 {
        // One writes more often, so a count of its own would leave the other behind.
        let (writer, other) = (engines[usize::from(version % 3 == 2)], engines[version % 2]);
        writer.write(one_point("a", START, &[("temp", version.into())])).await.unwrap();
        assert_eq!(latest(other, "a").await, [(START, version.into())]);
        if version % 7 == 6 {
            other.delete("a", 0..i64::MAX).await.unwrap();
            assert_eq!(latest(writer, "a").await, []);
        }
    }
    let stamps = cluster.cells(now_ms() + 3_000_000..=i64::MAX).await;
    assert!(stamps[0].contains("@admission"), "the clock was not ahead: {stamps:?}");
}

pub async fn a_device_that_one_engine_deletes_is_listed_when_another_writes_on<
    const PACKED: bool,
>() {
    let cluster = Cluster::<PACKED>::create().await;
    let (writer, deleter) = (&cluster.engine, HBase::open(&cluster.location).await.unwrap());
    // The first arrival is by a clock that is fast.
    for (second, ahead) in [(0, 3_600 * SECOND), (1, 0), (2, 0)] {
        let mut write = one_point("a", START + second * SECOND, &[("temp", second.into())]);
        write.arrival += ahead;
        writer.write(write).await.unwrap();
        assert_eq!(deleter.devices("", None, 9).await.unwrap().len(), 1, "{second}");
        assert_eq!(deleter.device_count().await.unwrap(), 1);
        assert_eq!(latest(&deleter, "a").await, [(START + second * SECOND, second.into())]);
        deleter.delete("a", 0..i64::MAX).await.unwrap();
        assert_eq!(writer.device("a").await.unwrap(), None);
        assert_eq!(writer.device_count().await.unwrap(), 0);
    }
}

pub async fn a_watch_finds_each_write_once_however_late<const PACKED: bool>() {
    let cluster = Cluster::<PACKED>::create().await;
    let other = HBase::open(&cluster.location).await.unwrap();
    let mut watch = cluster.engine.watch("a".into());
    assert_eq!(watch.try_next().await.unwrap().unwrap().times, [0; 0]);
    for times in [&[START, START + 1, START + 5][..], &[7], &[], &[7, START + 1]] {
        let mut write = one_point("ab", START, &[("temp", 1.into())]);
        times.iter().for_each(|&time| push(&mut write, "a", time, &[("temp", 1.into())]));
        other.write(write).await.unwrap();
        assert_eq!(watch.try_next().await.unwrap().unwrap().times, times);
    }
}

pub async fn an_interrupted_migration_is_finished_by_the_next<const PACKED: bool>() {
    let (cluster, folder) = (Cluster::<PACKED>::create().await, tempfile::tempdir().unwrap());
    let source = Embedded::open(folder.path(), Options::default()).await.unwrap();
    let (mut model, mut random) = (Model::default(), fastrand::Rng::with_seed(4));
    for step in 0..60 {
        source.write(model.random_write(&mut random, START + step)).await.unwrap();
    }
    let points: u64 = model.points.values().map(|points| points.len() as u64).sum();

    let interruption = tokio::sync::Notify::new();
    tokio::select! {
        biased;
        () = interruption.notified() => {}
        _ = migrate(&source, &cluster.engine, |_| interruption.notify_one()) => panic!("it was not interrupted"),
    }
    let second = migrate(&source, &cluster.engine, |_| ()).await.unwrap();
    assert_eq!(
        (second.devices, second.points, second.catalog_entries),
        (6, points, model.catalog.len() as u64)
    );
    assert!(second.points_written < points);
    assert_eq!(migrate(&source, &cluster.engine, |_| ()).await.unwrap().points_written, 0);

    // What has been deleted since is found and written again: a point, and a whole device.
    let time = *model.points["a"].keys().next().unwrap();
    cluster.engine.delete("a", time..time + 1).await.unwrap();
    cluster.engine.delete("boiler-1", 0..i64::MAX).await.unwrap();
    assert!(migrate(&source, &cluster.engine, |_| ()).await.unwrap().points_written > 0);

    let other_layout = HBase::open(&fresh_location("default", !PACKED)).await.unwrap();
    assert_eq!(migrate(&cluster.engine, &other_layout, |_| ()).await.unwrap().points, points);
    for engine in [&cluster.engine, &other_layout] {
        for scan in DEVICES.map(|device| Scan::new(device, 0..i64::MAX)) {
            assert!(read(engine, &scan).await == model.scan(&scan), "{scan:?}");
        }
        compare_catalogs(engine, &model, "migrated").await;
    }
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn a_table_of_another_layout_is_refused_by_name() {
    let saltline = |format: &str, role: &str| {
        vec![("saltline.format".into(), format.into()), ("saltline.table".into(), role.into())]
    };
    let cases = [
        (vec![], "d", None, "is not Saltline's"),
        (saltline("3", "points"), "d", None, "has format version 3"),
        (saltline("2", "points"), "d", None, "has no saltline.partitions"),
        (saltline("1", "catalog"), "d", None, "is not a points table"),
        (saltline("1", "points"), "cf", None, "has no column family d"),
        (saltline("1", "points"), "d", Some("3600"), "has a TTL of 3600 seconds"),
    ];
    for (attributes, family, ttl, cause) in cases {
        let location = fresh_location("default", true);
        let admin = Client::new(&location.seeds, "outsider").admin();
        let family =
            (family.into(), ttl.map(|ttl| ("TTL".into(), ttl.into())).into_iter().collect());
        let schema =
            Schema { attributes: attributes.into_iter().collect(), families: [family].into() };
        admin.create_table(&location.points, &schema, &[]).await.unwrap();

        let error = HBase::open(&location).await.err().unwrap();
        assert!(matches!(&error, Error::Refused(why) if why.contains(cause)), "{error}");
        assert_eq!(admin.schema(&location.catalog).await.unwrap(), None);
    }
}
