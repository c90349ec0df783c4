//! Adding a rule afterwards, and replaying the rejects.

use std::time::Duration;

use reqwest::Method;
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{BatchBuilder, Reading};
use serde_json::{Value, json};

use crate::harness::{Gateway, saltline};
use crate::mqtt_client::MqttClient;

fn publish(gateway: &Gateway, messages: &[(&str, &str)]) {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "probe");
    (1..).zip(messages).for_each(|(id, (topic, payload))| client.publish(id, topic, payload));
    messages.iter().for_each(|_| drop(client.ack()));
}

fn restart_with(gateway: &mut Gateway, configuration: &str) {
    gateway.stop();
    gateway.configure(configuration);
    gateway.run();
}

/// Examined, resolved, still rejected, values stored and values skipped.
fn replay(gateway: &Gateway) -> [u64; 5] {
    let counts: Value =
        serde_json::from_str(&gateway.stdout(&["rejects", "replay", "--format", "json"])).unwrap();
    ["examined", "resolved", "still_rejected", "values_stored", "values_skipped"]
        .map(|key| counts[key].as_u64().unwrap())
}

#[test]
fn a_rule_added_afterwards_stores_at_the_old_times_and_overwrites_nothing() {
    let mut gateway = Gateway::start();
    publish(
        &gateway,
        &[
            ("lab/a", r#"{"n":1}"#),
            ("lab/b", r#"{"ts":1700000000,"kept":"reject","fixed":"first","other":1}"#),
            ("lab/b", r#"{"ts":1700000000,"fixed":"correction"}"#),
            ("lab/c", "not JSON"),
            ("elsewhere", "1"),
        ],
    );
    gateway.write("b", r#"{"ts":1700000000,"kept":"stored"}"#);
    let arrival = gateway.rejects().pop().unwrap()["id"].as_str().unwrap().to_owned();
    assert_eq!(replay(&gateway), [5, 0, 5, 0, 0]);

    restart_with(&mut gateway, "[[rule]]\ntopic = 'lab/{device}'");
    assert_eq!(replay(&gateway), [5, 2, 3, 3, 2]);
    let state = || (gateway.points("a"), gateway.points("b"), gateway.rejects());
    let (a, b, rejects) = state();
    assert_eq!(a[0]["ts"].to_string(), arrival);
    assert_eq!(b[0]["metrics"], json!({"kept": "stored", "fixed": "correction", "other": 1}));
    assert_eq!([0, 1, 2].map(|at| &rejects[at]["code"]), ["no_rule", "invalid_json", "conflict"]);
    assert_eq!(rejects[1]["sender"], "probe");
    assert_eq!(replay(&gateway), [3, 0, 3, 0, 3]);
    assert_eq!(state(), (a, b, rejects));
}

#[test]
fn every_kind_of_reject_is_replayed_and_no_untimed_point_doubles() {
    let mut gateway = Gateway::start();
    let ahead = Timestamp::now() + Duration::from_secs(3600);
    let nanos = ahead.as_nanos();
    let partly_bad = format!(r#"[{{"n":1}},{{"ts":{nanos},"n":3}},{{"n":2}}]"#);
    publish(&gateway, &[("devices/mqtt/telemetry", &partly_bad)]);
    assert_eq!(gateway.call(Method::POST, "/devices/a%2Fb/points", &partly_bad).0, 400);
    let lines = format!("m,device=line n=1\nm,device=line n=3 {nanos}\nm,device=line n=2");
    assert_eq!(gateway.request(Method::POST, "/write").body(lines).send().unwrap().status(), 400);
    let mut batch = BatchBuilder::new(false);
    for (time, n) in
        [(Timestamp::from_secs(1_700_000_000), 1.0), (Timestamp::now(), 2.0), (ahead, 3.0)]
    {
        batch.push("sdk", time, &["n"], &[Reading::Float(n)]);
    }
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "sdk");
    client.publish(1, "saltline/v1/batch/sdk", batch.encode(1));
    client.ack();
    // Only its topic is that of an HTTP write.
    publish(&gateway, &[("POST /api/v1/devices/mqtt/points", r#"{"n":9}"#)]);

    restart_with(&mut gateway, "max_future = '2h'");
    assert_eq!(replay(&gateway), [5, 4, 1, 4, 6]);
    for (device, metric) in [("mqtt", "n"), ("a%2Fb", "n"), ("line", "m.n"), ("sdk", "n")] {
        assert_eq!(gateway.values(device, metric), [1, 2, 3], "{device}");
    }
}

#[test]
fn a_message_that_was_cut_short_is_never_replayed() {
    let mut gateway = Gateway::start_with(&["--max-message", "2KiB"]);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "probe");
    client.publish(1, "lab/a/note", "x".repeat(3000));
    client.disconnect_code();
    restart_with(&mut gateway, "[[rule]]\ntopic = 'lab/{device}/{metric}'\nformat = 'value'");
    assert_eq!(replay(&gateway), [1, 0, 1, 0, 0]);
}

#[test]
fn two_replays_at_once_store_several_pages_once() {
    let mut gateway = Gateway::start();
    let payloads: Vec<_> = (0..2500).map(|n| n.to_string()).collect();
    publish(&gateway, &payloads.iter().map(|payload| ("lab/a/n", &**payload)).collect::<Vec<_>>());
    restart_with(&mut gateway, "[[rule]]\ntopic = 'lab/{device}/{metric}'\nformat = 'value'");
    let [first, second] = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(|| replay(&gateway))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(first[3] + second[3], 2500);
    assert_eq!(gateway.values("a", "n"), (0..2500).collect::<Vec<_>>());
    assert!(gateway.rejects().is_empty());
}

#[test]
fn rules_can_be_tried_and_listed_without_a_gateway() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("saltline.toml");
    let run = |arguments: &[&str]| {
        let output = saltline().env("SALTLINE_CONFIG", &config).args(arguments).output().unwrap();
        (
            output.status.success(),
            String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        )
    };
    let own = "[[rule]]\nname = 'lab'\ntopic = 'lab/{device}/{metric}'\nformat = 'value'\n";
    std::fs::write(&config, format!("built_in_rules = false\n{own}{}", run(&["rules", "list"]).1))
        .unwrap();

    let table = "Matches the rule \"lab\".\ndevice  ts            metric  value\na       arrival time  t       -4.5\n";
    assert_eq!(run(&["rules", "test", "lab/a/t", "-4.5"]), (true, table.into()));
    let (_, text) = run(&[
        "rules",
        "test",
        "--format",
        "json",
        "tele/a/SENSOR",
        r#"{"Time":1700000000,"t":1}"#,
    ]);
    let point = json!({"device": "a", "ts": "2023-11-14T22:13:20Z", "metrics": {"t": 1}});
    assert_eq!(
        serde_json::from_str::<Value>(&text).unwrap(),
        json!({"rule": "Tasmota", "points": [point], "tags": []})
    );
    assert!(run(&["rules", "test", "tele/a/LWT", "Online"]).1.contains("makes no points"));
    let (succeeded, text) = run(&["rules", "test", "unknown", "1"]);
    assert!(!succeeded && text.contains("no_rule"), "{text}");

    std::fs::write(&config, format!("{own}\n[[rule]]\ntopic = 'a/+'\n")).unwrap();
    let (_, text) = run(&["rules", "test", "a/b", "1"]);
    assert!(text.contains("line 6") && text.contains("needs {device}"), "{text}");
}

#[test]
fn rules_tag_devices_and_a_replay_adds_only_missing_tags() {
    let mut gateway = Gateway::start();
    publish(&gateway, &[("north/a", r#"{"fw":"1.0","room":"old","n":1}"#)]);
    restart_with(
        &mut gateway,
        "[[rule]]\ntopic = '{site}/{device}'\ntags = { site = '{site}', fw = '{$.fw}', room = '$.room' }",
    );
    publish(&gateway, &[("south/a", r#"{"fw":"2.0","n":2}"#)]);
    let tags = || gateway.json("/devices")["devices"][0]["tags"].clone();
    assert_eq!(tags(), json!({"site": "south", "fw": "2.0"}));
    assert_eq!(replay(&gateway), [1, 1, 0, 1, 0]);
    assert_eq!(tags(), json!({"site": "south", "fw": "2.0", "room": "old"}));
}
