//! Nothing stays in the catalog of what has expired or been deleted, on either engine.

use std::fs;
use std::time::Duration;

use itertools::Itertools;
use reqwest::Method;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::hbase::HBase;
use saltline_engine::{Engine, Order};
use saltline_sdk::Timestamp;
use serde_json::json;

use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::MqttClient;

const TAGS: &str = "[line_protocol]\ndevice_tags = ['site']";

/// The keys of a gateway, which is stopped for that.
pub fn keys(gateway: &mut Gateway) -> Vec<String> {
    gateway.stop();
    let bulk_prefixes = &["reject/", "reject-index/", "reject-device/", "raw-new/", "raw/"];
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let options = Options { bulk_prefixes, ..Options::default() };
        let engine: Box<dyn Engine> = match gateway.engine.parse() {
            Ok(table) => Box::new(HBase::open(&table).await.unwrap()),
            Err(_) => Box::new(Embedded::open(gateway.data(), options).await.unwrap()),
        };
        let entries = engine.catalog_scan(vec![0]..vec![0xff], Order::Ascending, usize::MAX).await;
        engine.close().await.unwrap();
        entries.unwrap().iter().map(|entry| String::from_utf8_lossy(&entry.key).into()).collect()
    })
}

/// What comes before the slash, of the keys that have `part`.
fn kinds(keys: &[String], part: &str) -> Vec<String> {
    let keys = keys.iter().filter(|key| key.contains(part));
    keys.map(|key| key.split('/').next().unwrap().into()).collect()
}

fn lines(gateway: &Gateway, body: String) -> u16 {
    gateway.request(Method::POST, "/write").body(body).send().unwrap().status().as_u16()
}

fn publish(gateway: &Gateway, topic: &str, payload: &str) {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "sender");
    client.publish(1, topic, payload);
    client.ack();
}

fn delete(gateway: &Gateway, device: &str) -> u16 {
    gateway.call(Method::DELETE, &format!("/devices/{device}/points?from=0"), "").0
}

#[test]
fn an_expired_device_leaves_nothing_and_one_that_never_wrote_keeps_its_tags() {
    let mut gateway = Gateway::stopped(&["--max-devices", "1202"]);
    gateway.configure(TAGS);
    gateway.run();
    let now = Timestamp::now().as_nanos();
    // The dot makes it a name that is claimed.
    let fleet =
        |site| (0..1200).map(|n| format!("m,device=old{n},site={site} a.b=1 {now}")).join("\n");
    assert_eq!(lines(&gateway, fleet("north")), 204);
    assert_eq!(lines(&gateway, fleet("south")), 204);
    let local = jiff::Timestamp::now().strftime("%FT%T");
    publish(&gateway, "tele/old-clock/SENSOR", &format!(r#"{{"Time":"{local}","v":1}}"#));
    let ahead = now + 500_000_000_000;
    assert_eq!(lines(&gateway, format!("m,device=alive,site=north a.b=1 {ahead}")), 204);
    publish(&gateway, "devices/old0/telemetry", "broken");
    publish(&gateway, "no/rule", "1");
    gateway.stdout(&["tag", "planned", "site=north"]);
    assert_eq!(delete(&gateway, "old1"), 204);
    let before = kinds(&keys(&mut gateway), "old").into_iter().dedup().collect_vec();
    assert_eq!(before, ["clock", "deleted", "origin", "tag-change", "tag-past", "tag", "tagged"]);

    gateway.arguments.extend(["--retention", "1s", "--confirm-retention", "1s"].map(Into::into));
    gateway.run();
    wait_until("all has expired", || {
        gateway.rejects().is_empty() && gateway.json("/devices?prefix=old")["devices"] == json!([])
    });
    // The quota is free, and a device that comes back writes its tag and its claim again.
    assert_eq!(lines(&gateway, format!("m,device=old2,site=south a.b=1 {ahead}")), 204);
    assert_eq!(
        lines(&gateway, format!("m,device=new v=1 {ahead}\nm,device=newer v=1 {ahead}")),
        204
    );
    let mut left = Vec::new();
    wait_until("the note has gone too", || {
        gateway.stdout(&["rejects", "replay"]);
        left = keys(&mut gateway);
        gateway.run();
        kinds(&left, "deleted/").is_empty()
    });
    assert_eq!(kinds(&left, "old"), ["origin", "tag", "tagged"]);
    assert_eq!(kinds(&left, "alive"), ["origin", "tag", "tagged"]);
    assert_eq!(kinds(&left, "planned"), ["tag", "tagged"]);
    assert_eq!(kinds(&left, "reject"), ["reject-rules"]);

    assert_eq!([delete(&gateway, "planned"), delete(&gateway, "planned")], [204, 404]);
    assert_eq!(kinds(&keys(&mut gateway), "planned"), [""; 0]);
}

#[test]
fn tags_that_are_set_once_a_device_has_expired_outlast_its_points() {
    let mut gateway = Gateway::start();
    let point = json!({ "ts": Timestamp::now().as_nanos() - 5 * 3_600_000_000_000, "v": 1 });
    for device in ["retagged", "untouched"] {
        gateway.write(device, &point.to_string());
        gateway.stdout(&["tag", device, "site=north"]);
    }
    let restart = |gateway: &mut Gateway, keep: &str| {
        gateway.stop();
        gateway.arguments =
            ["--retention", keep, "--confirm-retention", keep].map(Into::into).into();
        gateway.run();
    };
    // With this one, erasing starts only after a minute.
    restart(&mut gateway, "1h");
    gateway.stdout(&["tag", "retagged", "site=south"]);
    restart(&mut gateway, "1s");
    wait_until("both are erased", || gateway.json("/devices")["devices"] == json!([]));
    assert_eq!(gateway.json("/devices/retagged/tags"), json!({ "site": "south" }));
    let mut left = Vec::new();
    wait_until("the note has gone", || {
        left = keys(&mut gateway);
        gateway.run();
        std::thread::sleep(Duration::from_secs(3 * kinds(&left, "kept-tags/").len() as u64));
        kinds(&left, "kept-tags/").is_empty()
    });
    assert_eq!(kinds(&left, "retagged"), ["tag-change", "tag-past", "tag", "tagged"]);
    assert_eq!(kinds(&left, "untouched"), [""; 0]);
}

#[test]
fn a_reject_that_was_ahead_of_the_clock_stays_while_its_reading_is_within_the_retention() {
    let mut gateway = Gateway::start_with(&["--max-future", "1s"]);
    let now = Timestamp::now().as_nanos();
    for hours in [1, 1000] {
        let point = json!({ "ts": now + hours * 3_600_000_000_000, "hours": hours });
        publish(&gateway, "devices/a/telemetry", &point.to_string());
    }
    gateway.kill();
    gateway.arguments = ["--max-future", "2h", "--retention", "1s"].map(Into::into).into();
    gateway.run();
    wait_until("one has expired", || gateway.rejects().len() < 2);
    gateway.stdout(&["rejects", "replay"]);
    assert_eq!(gateway.values("a", "hours"), [1]);
}

#[test]
fn after_a_restart_tags_are_not_written_again_and_a_change_leaves_no_stale_entry() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.configure(TAGS);
    gateway.run();
    let line = |site| format!("m,device=d,site={site} v=1");
    assert_eq!(lines(&gateway, line("north")), 204);
    // Tags are loaded behind the start, so a write can get ahead of that.
    wait_until("a write has no tag", || {
        gateway.stop();
        gateway.run();
        assert_eq!(lines(&gateway, line("north")), 204);
        let logs = fs::read_dir(gateway.data().join("log")).unwrap();
        let logs = logs.map(|log| fs::read(log.unwrap().path()).unwrap_or_default()).concat();
        !String::from_utf8_lossy(&logs).contains("north")
    });
    assert_eq!(lines(&gateway, line("south")), 204);
    assert_eq!(kinds(&keys(&mut gateway), "tag"), ["tag-change", "tag-past", "tag", "tagged"]);
}

#[test]
fn deletes_and_evictions_leave_no_keys_behind() {
    let mut gateway = Gateway::stopped(&["--max-rejects", "4KiB"]);
    gateway.engine = "embedded".into();
    gateway.run();
    (0..100).for_each(|_| publish(&gateway, "devices/noisy/telemetry", "broken"));
    for device in (0..20).map(|number| format!("d{number}")) {
        gateway.write(&device, r#"{"v":1}"#);
        assert_eq!(delete(&gateway, &device), 204);
    }
    let kept = gateway.rejects().len();
    assert_eq!(gateway.json("/rejects")["evicted"], 100 - kept);
    let keys = keys(&mut gateway);
    let counts =
        ["deleted/", "reject-evicted/", "reject-device/"].map(|kind| kinds(&keys, kind).len());
    assert_eq!(counts, [0, 1, kept]);
}

#[test]
fn a_delete_reads_only_its_own_rejects_also_once_a_rule_has_been_added() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.run();
    let noise = || String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(200_000));
    (0..50).for_each(|_| publish(&gateway, "devices/noisy/telemetry", &noise()));
    (0..3).for_each(|number| publish(&gateway, &format!("lab/d{number}"), "broken"));
    gateway.stop();
    gateway.configure("[[rule]]\ntopic = 'lab/{device}'");
    gateway.run();
    let bytes_read = |gateway: &Gateway| {
        let io = fs::read_to_string(format!("/proc/{}/io", gateway.pid().as_raw_pid())).unwrap();
        io.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    assert_eq!(delete(&gateway, "d0"), 204);
    wait_until("a delete reads little", || {
        let before = bytes_read(&gateway);
        assert_eq!(delete(&gateway, "unknown"), 404);
        bytes_read(&gateway) - before < 4_000_000
    });
    assert_eq!([delete(&gateway, "d1"), delete(&gateway, "d2")], [204; 2]);
    assert_eq!(gateway.rejects().len(), 50);
}

#[test]
fn the_names_of_a_deleted_device_do_not_come_back_with_the_points_of_another() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.run();
    let is_logged = || {
        let logs = fs::read_dir(gateway.data().join("log")).unwrap().flatten();
        logs.flat_map(|log| fs::read(log.path()))
            .any(|log| log.windows(6).any(|it| it == b"secret"))
    };
    // Several times, so that each thread has met them.
    (0..16).for_each(|_| gateway.write("gone", r#"{"secret":1,"x":1,"y":2}"#));
    assert!(is_logged());
    assert_eq!(delete(&gateway, "gone"), 204);
    wait_until("the log is replaced", || !is_logged());
    (0..16).for_each(|_| gateway.write("other", r#"{"y":1,"x":2}"#));
    assert!(!is_logged());
}
