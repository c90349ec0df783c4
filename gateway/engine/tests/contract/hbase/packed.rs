//! The packed layout.

use std::time::Duration;

use futures_util::future::try_join_all;
use saltline_engine::hbase::HBase;
use saltline_engine::{Admin, Order, Points, Scan, Write};
use saltline_sdk::Timestamp;

use super::{key, latest, now_ms};
use crate::model::{Model, SECOND, START, one_point, push, read};
use crate::suite::Backend;

type Cluster = super::Cluster<true>;

const DAY: i64 = 86_400 * SECOND;

contract_tests!(
    #[ignore = "needs HBase"]
    Cluster
);
shared_tests!(true);

impl Cluster {
    async fn count(&self, family: &[u8]) -> usize {
        let table = self.client.table(&self.location.points);
        let rows = table.scan(saltline_hbase::Scan::family(family)).collect().await.unwrap();
        rows.iter().map(|row| row.cells().count()).sum()
    }

    async fn ttl_seconds(&self) -> i64 {
        let schema = self.client.admin().schema(&self.location.points).await.unwrap().unwrap();
        schema.families["d"].get("TTL").map_or(i32::MAX.into(), |ttl| ttl.parse().unwrap())
    }
}

/// If this fails, stored tables may no longer open: `docs/hbase-layout.md` explains these cells.
#[tokio::test]
#[ignore = "needs HBase"]
async fn golden_cells() {
    let cluster = Cluster::create().await;
    let ms = 1_700_000_000_100;
    cluster
        .mutate(|batch| {
            let row = key("boiler-1", START);
            let mut put = batch.put(&row, b"d", ms);
            put.cell(b"12345678", b"\x0e\x00\x00\x00\x01\x04\x01t\x01s\x01\xae\x03\x24\x02on");
            // Three points a second apart, written earlier, with the values 1, 2 and 4.
            let times = b"\x80\x94\xeb\xdc\x03\x00\x00\x02";
            let head = b"\x00\x00\x00\x80\xa8\xd6\xb9\x07\x03\x02\x01t";
            put.cell_at(b"87654321", ms - 1, &[&head[..], times, b"\x00\x01\x02\x02\x02"].concat());
            let mut row = batch.put(b"\0\0boiler-1", b"c", 5);
            row.cell(b"seen", b"").cell_at(b"m:t", ms, b"");
            let expiry = [&b"x"[..], &(START - SECOND).to_be_bytes()].concat();
            batch.put(b"\0", b"c", ms).cell(&expiry, b"");
        })
        .await;
    let points = read(&cluster.engine, &Scan::new("boiler-1", 0..i64::MAX)).await;
    let newest = [("s".into(), "on".into()), ("t".into(), 21.5.into())];
    assert_eq!(points, [(START, newest.into()), (START - SECOND, [("t".into(), 2.into())].into())]);
    assert_eq!(latest(&cluster.engine, "boiler-1").await, [(START, 21.5.into())]);
    let device = cluster.engine.device("boiler-1").await.unwrap().unwrap();
    assert_eq!(device.last_seen, ms * 1_000_000 + 7);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn a_write_is_one_cell_a_resend_adds_none_and_the_devices_row_is_left_alone() {
    let cluster = Cluster::create().await;
    let batch = |first: i64| {
        let mut write =
            one_point("a", START + first * SECOND, &[("t", 1.into()), ("on", true.into())]);
        (1..5).for_each(|it| {
            push(&mut write, "a", START + (first + it) * SECOND, &[("t", it.into())])
        });
        write
    };
    let row = async || {
        let cells = cluster.cells(0..=0).await.into_iter();
        Vec::from_iter(cells.filter(|cell| cell.contains("\\x00a ")))
    };
    cluster.engine.write(batch(0)).await.unwrap();
    let first_row = row().await;
    assert_eq!(first_row.len(), 3, "{first_row:?}");
    for first in (5..300).step_by(5) {
        let write = batch(first);
        let arrival = write.arrival;
        cluster.engine.write(write).await.unwrap();
        assert_eq!(cluster.engine.device("a").await.unwrap().unwrap().last_seen, arrival);
    }
    assert_eq!(row().await, first_row);
    cluster.engine.write(batch(5)).await.unwrap();
    assert_eq!(cluster.count(b"d").await, 60);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn deletes_that_cut_one_cell_at_once_bring_nothing_back() {
    let (cluster, mut write) = (Cluster::create().await, Write::default());
    (0..25).for_each(|it| push(&mut write, "a", START + it, &[("n", it.into())]));
    cluster.engine.write(write).await.unwrap();
    let deletes = (0..12).map(|it| cluster.engine.delete("a", START + 2 * it..START + 2 * it + 1));
    try_join_all(deletes).await.unwrap();
    let left = read(&cluster.engine, &Scan::new("a", 0..i64::MAX)).await;
    let expected = (0..25).rev().filter(|it| it % 2 == 1 || *it == 24);
    assert_eq!(Vec::from_iter(left.iter().map(|(time, _)| time - START)), Vec::from_iter(expected));
    assert_eq!(cluster.count(b"d").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn an_hour_or_a_point_that_is_too_large_to_hold_comes_back_whole() {
    let (cluster, mut model) = (Cluster::create().await, Model::default());
    for offset in 0..3 {
        let mut write = Write::default();
        for number in 0..400 {
            let text = format!("{offset}{number:03}").repeat(8_000);
            model.add(&mut write, "a", START + 3 * number + offset * 2, &[("note", text.into())]);
        }
        cluster.engine.write(write).await.unwrap();
    }
    let (mut write, names) =
        (Write::default(), Vec::from_iter((0..200).map(|it| format!("m{it}"))));
    let wide = Vec::from_iter(names.iter().map(|name| (&**name, name.repeat(15_000).into())));
    model.add(&mut write, "a", START + 7, &wide);
    cluster.engine.write(write).await.unwrap();
    for order in [Order::Ascending, Order::Descending] {
        let scan = Scan { order, ..Scan::new("a", 0..i64::MAX) };
        assert!(read(&cluster.engine, &scan).await == model.scan(&scan));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs HBase"]
async fn retention_writes_no_marker_for_a_live_device_and_has_hbase_drop_its_cells() {
    let (mut cluster, now) = (Cluster::create().await, Timestamp::now().as_nanos());
    let value = b"\x00\x00\x00\x00\x01\x02\x01t\x23";
    // As gateways wrote them at the time.
    for time in [now - 20 * DAY, now - 10 * DAY - DAY / 2, now - 9 * DAY] {
        let put = |batch: &mut saltline_hbase::Mutations| {
            batch.put(&key("a", time), b"d", time / 1_000_000).cell(b"12345678", value);
        };
        cluster.mutate(put).await;
    }
    cluster.engine.write(one_point("a", now + 30 * DAY, &[("t", 1.into())])).await.unwrap();

    cluster.engine.expire(now - 10 * DAY).await.unwrap();
    assert_eq!(read(&cluster.engine, &Scan::new("a", 0..i64::MAX)).await.len(), 2);
    assert_eq!(cluster.ttl_seconds().await / 3600, 11 * 24);
    // One has gone by the TTL, and one is only hidden so far.
    assert_eq!(cluster.count(b"d").await, 3);
    let future = &cluster.cells(now_ms() + 29 * 86_400_000..=now_ms() + 31 * 86_400_000).await[0];
    assert!(future.contains("@admission"), "a point from the future would go early: {future}");

    cluster.restart(true).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    assert_eq!(cluster.ttl_seconds().await / 3600, 11 * 24);
    // As if a day had passed in which nothing was erased.
    let close = ["TTL", "saltline.ttl"].map(|name| (name.into(), (10 * 86_400 + 600).to_string()));
    cluster.client.admin().alter_family(&cluster.location.points, "d", close.into()).await.unwrap();
    let _engine = HBase::open(&cluster.location).await.unwrap();
    let lifted = async {
        while cluster.ttl_seconds().await != i64::from(i32::MAX) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), lifted).await.unwrap();
}
