//! What the SDK makes of an earlier run of its program, and of an earlier boot of its device.

use std::time::Duration;

use saltline_log::{SegmentWriter, Syncer};
use saltline_sdk::wire::{BatchBuilder, Reading, Timing};
use saltline_sdk::{BootId, Error, Timestamp};

use crate::harness::{Gateway, TIMEOUT};
use crate::mqtt_client::MqttClient;
use crate::sdk::{builder, stored, time};

#[test]
fn the_last_run_s_connection_is_closed_before_a_correction_is_sent() {
    let gateway = Gateway::start();
    let (spool, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let first = builder(&gateway).open(&spool).unwrap();
    first.write_point("a", time(0), [("n", 1)]).unwrap();
    first.flush_blocking(TIMEOUT).unwrap();
    // What a kill would leave, here and in an image of the disk.
    let (id, left) = (first.id().to_owned(), std::fs::read(spool.path().join("client")).unwrap());
    drop(first);
    assert!(!spool.path().join("client").exists());
    for folder in [&spool, &copy] {
        std::fs::write(folder.path().join("client"), &left).unwrap();
    }

    let mut stalled = MqttClient::connect(&gateway.mqtt.address(), &id);
    let clients = [&spool, &copy].map(|folder| builder(&gateway).open(folder).unwrap());
    for client in &clients {
        client.write_point("a", time(0), [("n", 2)]).unwrap();
        client.flush_blocking(TIMEOUT).unwrap();
    }
    assert_eq!(stalled.disconnect_code(), 0x8e);
    assert!(clients[0].id() != clients[1].id() && clients.iter().all(|it| it.stats().connected));
}

#[test]
fn points_of_an_earlier_run_get_their_times_from_the_gateway() {
    let (mut gateway, spool) = (Gateway::stopped(&[]), tempfile::tempdir().unwrap());
    let builder = builder(&gateway).clock_synced_file(spool.path().join("never"));
    let (client, before) = (builder.clone().open(&spool).unwrap(), Timestamp::now());
    for number in 0..1000 {
        client.write_now("now", [("n", number)]).unwrap();
        client.write_point("a", time(number), [("n", number)]).unwrap();
    }
    let (after, second) = (Timestamp::now(), Duration::from_secs(1));
    drop(client);

    gateway.run();
    builder.open(&spool).unwrap().flush_blocking(TIMEOUT).unwrap();
    let points = stored(&gateway, "now");
    assert!(points.iter().map(|point| point.metrics["n"].as_i64().unwrap()).eq(0..1000));
    assert!(before - second < points[0].time && points[999].time < after + second);
    assert_eq!((stored(&gateway, "a")[7].time, gateway.rejects().len()), (time(7), 0));
}

#[test]
fn points_of_a_boot_that_never_knew_the_time_are_rejects_until_they_are_placed() {
    let (gateway, spool) = (Gateway::start(), tempfile::tempdir().unwrap());
    let boot = BootId(0xb007);
    let mut batch = BatchBuilder::with_timing(Timing { backfill: false, boot: Some(boot) });
    for (device, nanos) in [("a", 1_500_000_000), ("gone", 2_000_000_000), ("a", 60_000_000_000)] {
        batch.push(device, Timestamp::from_uptime(nanos), &["n"], &[Reading::Bool(true)]);
    }
    batch.push("a", time(0), &["n"], &[Reading::Bool(false)]);
    let words = [boot.0, 60_000_000_000].map(u64::to_le_bytes).concat();
    let record = [&[2][..], &[0; 8], &4u32.to_le_bytes(), &words, &batch.encode(0)[17..]].concat();
    let mut segment = SegmentWriter::create(spool.path(), 0, Syncer::default()).unwrap();
    segment.append(|out| out.extend(record)).and_then(|_| segment.sync()).unwrap();

    let client = builder(&gateway).open(&spool).unwrap();
    let Err(Error::Rejected { points: 3, latest }) = client.flush_blocking(TIMEOUT) else {
        panic!("{client:?}")
    };
    assert_eq!((latest.boot, latest.time), (Some(boot), Timestamp::from_secs(60)));
    assert!(latest.reason.contains("from 1.500 s to 60.000 s"), "{latest}");
    gateway.write("gone", r#"{"n":1}"#);
    assert_eq!(gateway.call(reqwest::Method::DELETE, "/devices/gone/points?from=0", "").0 / 100, 2);
    gateway.stdout(&["rejects", "replay"]);
    assert!(
        !gateway
            .command(&["rejects", "place", "1", "--started=2025-03-14T09:00Z"])
            .status
            .success()
    );
    assert_eq!(
        (stored(&gateway, "a").len(), &gateway.rejects()[0]["code"]),
        (1, &"unknown_time".into())
    );

    gateway.stdout(&["rejects", "place", &boot.to_string(), "--started=2025-03-14T09:00Z"]);
    let times = Vec::from_iter(stored(&gateway, "a").iter().map(|point| point.time));
    assert_eq!(times[1..], [1_741_942_801_500, 1_741_942_860_000].map(Timestamp::from_millis));
    assert!(gateway.rejects().is_empty() && stored(&gateway, "gone").is_empty());
}
