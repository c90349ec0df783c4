//! The suite on a real HBase, whose address is in `SALTLINE_TEST_HBASE`, and what only a shared table meets.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::hbase::{HBase, Location};
use saltline_engine::{Admin, Catalog, CatalogChange, Engine, Error, Points, Scan, Write, migrate};
use saltline_hbase::{Client, Mutations, Schema};
use saltline_sdk::{RowKey, Timestamp, Value};

use crate::model::{DEVICES, Model, SECOND, START, one_point, read};
use crate::suite::{Backend, compare_catalogs};

struct Cluster {
    engine: HBase,
    location: Location,
    client: Client,
}

fn fresh_location(namespace: &str) -> Location {
    let cluster = std::env::var("SALTLINE_TEST_HBASE")
        .expect("SALTLINE_TEST_HBASE holds what cluster.sh printed");
    format!("{cluster}/{namespace}:contract_{:x}?regions=3", fastrand::u64(..)).parse().unwrap()
}

impl Backend for Cluster {
    async fn create() -> Self {
        let location = fresh_location("default");
        let client = Client::new(&location.seeds, "outsider");
        Self { engine: HBase::open(&location).await.unwrap(), location, client }
    }

    fn engine(&self) -> &dyn Engine {
        &self.engine
    }

    async fn restart(&mut self, clean: bool) {
        if clean {
            self.engine.close().await.unwrap();
        }
        self.engine = HBase::open(&self.location).await.unwrap();
    }

    async fn checkpoint(&self) {
        for table in [&self.location.points, &self.location.catalog] {
            self.client.admin().flush(table).await.unwrap();
        }
    }
}

contract_tests!(
    #[ignore = "needs HBase"]
    Cluster
);

impl Cluster {
    /// Changes the points table as another program would.
    async fn mutate(&self, change: impl FnOnce(&mut Mutations)) {
        let mut batch = Mutations::default();
        change(&mut batch);
        self.client
            .table(&self.location.points)
            .mutate(&batch)
            .await
            .into_iter()
            .for_each(Result::unwrap);
    }
}

fn key(device: &str, time: i64) -> Vec<u8> {
    RowKey::new(device, Timestamp::from_nanos(time)).unwrap().encode()
}

fn now_ms() -> i64 {
    Timestamp::now().as_nanos() / 1_000_000
}

async fn latest(engine: &HBase, device: &str) -> Vec<(i64, Value)> {
    let latest = engine.latest(vec![device.into()]).await.unwrap();
    latest[0].iter().map(|latest| (latest.time, latest.value.to_value())).collect()
}

/// If this fails, stored tables may no longer open: `docs/hbase.md` explains these cells.
#[tokio::test]
#[ignore = "needs HBase"]
async fn golden_cells() {
    let cluster = Cluster::create().await;
    let mut write = one_point(
        "boiler-1",
        START,
        &[("t", 21.0.into()), ("on", true.into()), ("s", "0042".into())],
    );
    (write.arrival, write.catalog) = (START + 7, vec![CatalogChange::put("key", "value")]);
    let before = now_ms();
    cluster.engine.write(write).await.unwrap();
    let admission = before + 1..=now_ms();

    let mut cells = Vec::new();
    for table in [&cluster.location.points, &cluster.location.catalog] {
        let rows = cluster
            .client
            .table(table)
            .scan(saltline_hbase::Scan::family(b"d"))
            .collect()
            .await
            .unwrap();
        cells.extend(rows.iter().flat_map(|row| row.cells()).map(|cell| {
            let stamp = if admission.contains(&cell.timestamp) {
                "admission".into()
            } else {
                cell.timestamp.to_string()
            };
            format!(
                "{} {} @{stamp} ={}",
                cell.row.escape_ascii(),
                cell.qualifier.escape_ascii(),
                str::from_utf8(cell.value).unwrap()
            )
        }));
    }
    let expected = [
        r"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff on @admission =true",
        r#"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff s @admission ="0042""#,
        r"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff t @admission =21",
        "dboiler-1 m:on @1700000010000 =",
        "dboiler-1 m:s @1700000010000 =",
        "dboiler-1 m:t @1700000010000 =",
        "dboiler-1 seen @1700000000000000007 =",
        "kkey v @admission =value",
    ];
    assert_eq!(cells, expected);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn two_engines_start_together_and_agree_on_every_order() {
    let location = fresh_location(&format!("space_{:x}", fastrand::u64(..)));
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn a_stalled_write_does_not_replace_a_later_correction() {
    let cluster = Cluster::create().await;
    let admin = cluster.client.admin();
    let other = HBase::open(&cluster.location).await.unwrap();
    let version = |number: i32| one_point("a", START, &[("temp", number.into())]);

    admin.disable_table(&cluster.location.points).await.unwrap();
    assert!(matches!(cluster.engine.ready().await, Err(Error::Unavailable(_))));
    // Both engines retry at random moments, so their groups land in any order once the table is back.
    let mut commits = Vec::new();
    for number in 0..6 {
        commits.push([&cluster.engine, &other][number as usize % 2].submit(version(number)).await);
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    let mut barrier = cluster.engine.submit(Write::default()).await;
    let overtook = tokio::time::timeout(Duration::from_millis(100), &mut barrier).await.is_ok();
    assert!(!overtook, "a write was answered before those ahead of it");
    admin.enable_table(&cluster.location.points).await.unwrap();
    for commit in commits {
        commit.await.unwrap();
    }
    assert_eq!(latest(&other, "a").await, [(START, 5.into())]);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn a_delete_by_another_program_uncovers_the_point_before_and_hides_no_later_write() {
    let cluster = Cluster::create().await;
    let point = |time, number: i32| one_point("a", time, &[("temp", number.into())]);
    cluster.engine.write(point(0, -1)).await.unwrap();
    for number in 0..50 {
        cluster.engine.write(point(START, number)).await.unwrap();
        assert_eq!(latest(&cluster.engine, "a").await, [(START, number.into())]);
        cluster.mutate(|batch| batch.delete_row(&key("a", START), b"d", now_ms())).await;
    }
    assert_eq!(latest(&cluster.engine, "a").await, [(0, (-1).into())]);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn reindex_adds_outside_rows_and_names_those_that_break_the_layout() {
    let cluster = Cluster::create().await;
    let engine = &cluster.engine;
    for device in ["known", "untouched"] {
        engine
            .write(Write { arrival: START, ..one_point(device, START, &[("temp", 1.into())]) })
            .await
            .unwrap();
    }
    let (later, written) = (START + 60 * SECOND, now_ms());
    cluster
        .mutate(|batch| {
            batch.put(&key("known", later), b"d", written).cell(b"temp", b"2.50");
            batch.put(&key("new", START), b"d", written).cell(b"state", br#""on""#);
            batch.put(&key("binary", START), b"d", written).cell(b"count", &7_i64.to_be_bytes());
            batch.put(b"no key", b"d", written).cell(b"temp", b"1");
        })
        .await;
    assert_eq!(engine.device("new").await.unwrap(), None);

    let report = engine.reindex(|_| ()).await.unwrap();
    assert_eq!((report.rows, report.updated_devices, report.faults), (6, 2, 2), "{report:?}");
    assert_eq!(latest(engine, "known").await, [(later, 2.5.into())]);
    assert_eq!(latest(engine, "new").await, [(START, "on".into())]);
    assert_eq!(read(engine, &Scan::new("known", 0..i64::MAX)).await.len(), 2);
    let seen = engine
        .devices("", None, 9)
        .await
        .unwrap()
        .iter()
        .map(|device| device.last_seen)
        .collect::<Vec<_>>();
    assert_eq!(seen, [written * 1_000_000, written * 1_000_000, START]);
    assert_eq!(engine.reindex(|_| ()).await.unwrap().updated_devices, 0);

    let error =
        engine.scan(Scan::new("binary", 0..i64::MAX)).try_collect::<Vec<_>>().await.unwrap_err();
    assert!(
        error.to_string().contains("\"count\" of the HBase row")
            && report.named_faults.contains(&error.to_string()),
        "{error}"
    );
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn a_table_of_another_layout_is_refused_by_name() {
    let saltline = |format: &str, role: &str| {
        vec![("saltline.format".into(), format.into()), ("saltline.table".into(), role.into())]
    };
    let cases = [
        (vec![], "d", None, "is not Saltline's"),
        (saltline("2", "points"), "d", None, "has format version 2"),
        (saltline("1", "catalog"), "d", None, "is not a points table"),
        (saltline("1", "points"), "cf", None, "has no column family d"),
        (saltline("1", "points"), "d", Some("3600"), "has a TTL of 3600 seconds"),
    ];
    for (attributes, family, ttl, cause) in cases {
        let location = fresh_location("default");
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

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn an_interrupted_migration_is_finished_by_the_next() {
    let (cluster, folder) = (Cluster::create().await, tempfile::tempdir().unwrap());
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

    // A value that has gone missing is found and written again.
    let time = *model.points["a"].keys().next().unwrap();
    cluster.mutate(|batch| batch.delete_row(&key("a", time), b"d", now_ms())).await;
    assert!(migrate(&source, &cluster.engine, |_| ()).await.unwrap().points_written > 0);

    for scan in DEVICES.map(|device| Scan::new(device, 0..i64::MAX)) {
        assert!(read(&cluster.engine, &scan).await == model.scan(&scan), "{scan:?}");
    }
    compare_catalogs(&cluster.engine, &model, "migrated").await;
}
