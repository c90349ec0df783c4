//! The plain layout, which other programs read and write.

use futures_util::TryStreamExt;
use saltline_engine::hbase::HBase;
use saltline_engine::{Admin, CatalogChange, Points, Scan, Write};
use saltline_hbase::{Client, Schema};

use super::{fresh_location, key, latest, now_ms};
use crate::model::{SECOND, START, one_point, read};
use crate::suite::Backend;

type Cluster = super::Cluster<false>;

contract_tests!(
    #[ignore = "needs HBase"]
    Cluster
);
shared_tests!(false);

/// If this fails, stored tables may no longer open: `docs/hbase-layout.md` explains these cells.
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

    let cells = cluster.cells(admission).await;
    let expected = [
        r"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff on @admission =true",
        r#"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff s @admission =\"0042\""#,
        r"\x1b\x08boiler-1hhc\x01\xc9\xd5\xff\xff t @admission =21",
        "dboiler-1 imported @admission =1700000000000000007",
        "dboiler-1 m:on @1700000010000 =",
        "dboiler-1 m:s @1700000010000 =",
        "dboiler-1 m:t @1700000010000 =",
        "dboiler-1 seen @1700000000000000007 =",
        "kkey v @admission =value",
    ];
    assert_eq!(cells, expected);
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
async fn a_table_of_the_first_release_opens_and_overcomes_fast_clocks() {
    let location = fresh_location("default", true);
    let client = Client::new(&location.seeds, "outsider");
    for (name, role) in [(&location.points, "points"), (&location.catalog, "catalog")] {
        let attributes = [("saltline.format", "1"), ("saltline.table", role)];
        let attributes = attributes.map(|(name, value)| (name.into(), value.into())).into();
        let schema = Schema { attributes, families: [("d".into(), [].into())].into() };
        client.admin().create_table(name, &schema, &[]).await.unwrap();
    }
    // As a gateway of that release whose clock was half an hour fast has left it.
    let fast = now_ms() + 1_800_000;
    let (mut point, mut listing) =
        <(saltline_hbase::Mutations, saltline_hbase::Mutations)>::default();
    point.put(&key("old", START), b"d", fast).cell(b"n", b"1");
    listing.put(b"dold", b"d", fast * 1_000_000).cell(b"seen", b"");
    for (table, batch) in [(&location.points, point), (&location.catalog, listing)] {
        assert!(client.table(table).mutate(&batch).await.iter().all(Result::is_ok));
    }
    let cluster = Cluster { engine: HBase::open(&location).await.unwrap(), location, client };
    let (engine, ahead) = (&cluster.engine, now_ms() + 3_600_000);
    engine.write(one_point("old", START, &[("n", 2.into())])).await.unwrap();
    assert_eq!(latest(engine, "old").await, [(START, 2.into())]);

    cluster.mutate(|batch| _ = batch.put(&key("a", START), b"d", ahead).cell(b"n", b"1")).await;

    engine.reindex(|_| ()).await.unwrap();
    assert_eq!(latest(engine, "a").await, [(START, 1.into())]);
    engine.write(one_point("a", START, &[("n", 2.into())])).await.unwrap();
    assert_eq!(latest(engine, "a").await, [(START, 2.into())]);
    engine.delete("a", 0..i64::MAX).await.unwrap();
    assert_eq!(engine.device("a").await.unwrap(), None);
}
