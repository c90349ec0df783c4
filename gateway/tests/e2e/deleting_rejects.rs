//! A delete takes its readings out of the reject log, and no others.

use std::fs;

use reqwest::Method;
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{BatchBuilder, Reading};
use serde_json::{Value, json};

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

/// In the year 2096, and so rejected until `max_future` allows it.
const AHEAD: i64 = 4_000_000_000;
const ALLOWING_AHEAD: &str = "max_future = '36500d'\n";

fn publish(gateway: &Gateway, client_id: &str, messages: &[(&str, impl AsRef<[u8]>)]) {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), client_id);
    for some in messages.chunks(500) {
        (1..).zip(some).for_each(|(id, (topic, payload))| client.publish(id, topic, payload));
        some.iter().for_each(|_| drop(client.ack()));
    }
}

fn post(gateway: &Gateway, path: &str, body: &str) {
    assert_eq!(
        gateway.request(Method::POST, path).body(body.to_owned()).send().unwrap().status(),
        400
    );
}

/// Oldest first.
fn payloads(gateway: &Gateway) -> Vec<Value> {
    gateway.rejects().iter().rev().map(|reject| reject["payload"].clone()).collect()
}

fn replay_with(gateway: &mut Gateway, configuration: &str) {
    gateway.kill();
    gateway.configure(configuration);
    gateway.run();
    gateway.stdout(&["rejects", "replay"]);
}

#[test]
fn a_device_that_has_only_rejects_leaves_the_log_and_the_next_backup() {
    let mut gateway = Gateway::stopped(&["--max-message", "4KiB"]);
    gateway.engine = "embedded".into();
    gateway.run();
    post(&gateway, "/api/v1/devices/d/points", "secret");
    post(
        &gateway,
        "/write",
        "m,device=d v=secret\nm,device=d,site= v=\"secret\"\nm,site=a b,device=d v=\"secret\"",
    );
    let own = [
        ("devices/d/telemetry", r#"{"ts":5,"v":"secret"}"#),
        ("devices/d/unknown", "secret"),
        ("tele/d/SENSOR", "{secret"),
        ("lab/d/unknown", "secret"),
    ];
    publish(&gateway, "d", &own);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "large");
    client.publish(1, "devices/d/telemetry", "secret".repeat(1000));
    client.disconnect_code();
    let others =
        [("devices/d2/telemetry", r#""d""#), ("lab/e/d", "1"), ("devices/d/e/telemetry", "2")];
    publish(&gateway, "bridge", &others);
    let backup = |gateway: &Gateway, name: &str| {
        let path = gateway.folder.path().join(name);
        gateway.stdout(&["backup", path.to_str().unwrap()]);
        String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned()
    };
    assert!(backup(&gateway, "before.tar").contains("secret"));

    let report = gateway.stdout(&["delete", "d"]);
    assert_eq!(
        report,
        "Deleted no points.\nRemoved its readings from 7 of the reject log's messages.\n"
    );
    assert!(!backup(&gateway, "after.tar").contains("secret"));
    gateway.kill();
    gateway.run();
    assert_eq!(payloads(&gateway), others.map(|(_, payload)| payload));
    assert_eq!(gateway.call(Method::DELETE, "/devices/d/points?from=0", "").0, 404);
}

#[test]
fn messages_of_several_devices_keep_the_readings_of_the_others() {
    let mut gateway = Gateway::start();
    let lines = format!(
        "m,device=line v=\"two\nlines\" {AHEAD}\nm,device=d v=\"secret\nsecret\" {AHEAD}\nm,device=bad v=x"
    );
    post(&gateway, "/write?precision=s", &lines);
    let mut batch = BatchBuilder::new(false);
    for (device, time, text) in
        [("sdk", AHEAD, "kept"), ("d", 1_700_000_000, "secret"), ("sdk", 1_700_000_000, "stored")]
    {
        batch.push(device, Timestamp::from_secs(time), &["v"], &[Reading::Text(text)]);
    }
    publish(&gateway, "sdk", &[("saltline/v1/batch/sdk", batch.encode(1))]);
    let ahead = |text: &str| json!({ "ts": AHEAD, "values": { "v": text } });
    let messages = [
        format!(
            r#"{{"d":[{{"v":"secret"}},{}],"tb":[{{"v":"untimed"}},{}]}}"#,
            ahead("secret"),
            ahead("a ] \" ,")
        ),
        // All that it holds of others is stored.
        format!(r#"{{"stored":[{{"ts":1700000000,"v":1}}],"d":[{}]}}"#, ahead("secret")),
    ];
    publish(&gateway, "tb", &messages.map(|message| ("v1/gateway/telemetry", message)));

    assert!(gateway.stdout(&["delete", "d"]).contains("from 4 of"));
    let rejects = gateway.rejects();
    assert!(!json!(rejects).to_string().contains("secret"), "{rejects:?}");
    assert_eq!(
        rejects.iter().map(|reject| &reject["device"]).collect::<Vec<_>>(),
        ["tb", "sdk", "line"]
    );
    replay_with(&mut gateway, ALLOWING_AHEAD);
    assert_eq!(gateway.points("d"), [json!(null); 0]);
    assert_eq!(gateway.values("line", "m.v"), ["two\nlines"]);
    assert_eq!(gateway.values("sdk", "v"), ["stored", "kept"]);
    assert_eq!(gateway.values("tb", "v"), ["untimed", "a ] \" ,"]);
    assert!(gateway.rejects()[0]["payload"].as_str().unwrap().ends_with("m,device=bad v=x"));
}

#[test]
fn a_range_covers_readings_by_their_own_times_and_else_by_arrival() {
    let gateway = Gateway::start();
    let (before, within) = (r#"{"ts":1600000000,"":1}"#, r#"{"ts":1700000000,"":2}"#);
    let (local, unreadable) = (r#"{"ts":"2023-11-14T22:13:20","v":3}"#, "{4");
    let messages = [before, within, local, unreadable, &format!("[{within},{before},{local}]")];
    publish(&gateway, "probe", &messages.map(|payload| ("devices/d/telemetry", payload)));
    post(
        &gateway,
        "/write?precision=s",
        "m,device=d v=x 1700000000\nm,device=d v=y 1600000000\nm,device=d v=z",
    );

    publish(&gateway, "probe", &[("devices/d/no-rule", format!("[{before},{within}]"))]);

    gateway.stdout(&["delete", "d", "--from", "1699990000", "--to", "1700010000"]);
    let lines = "m,device=d v=y 1600000000";
    let listed = format!("[{before}]");
    assert_eq!(
        payloads(&gateway),
        [before, unreadable, &listed, &format!("{lines}\nm,device=d v=z"), &listed]
    );
    assert_eq!(gateway.call(Method::DELETE, "/devices/d/points?last=1h", "").0, 204);
    assert_eq!(payloads(&gateway), [before, &listed, lines, &listed]);
}

#[test]
fn a_message_that_cannot_be_cut_leaves_a_note_of_what_was_lost() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[[rule]]\ntopic = 'packs'\nformat = 'senml'");
    gateway.run();
    let pack = |first: &str| {
        json!([{ "bn": first, "bt": AHEAD, "n": "v", "vs": "secret" }, { "bn": "e:", "n": "v", "v": 1 }]).to_string()
    };
    publish(&gateway, "hub", &[("packs", pack("d:"))]);
    let device = gateway.rejects()[0]["device"].as_str().unwrap().to_owned();
    publish(
        &gateway,
        "hub",
        &[("v1/gateway/telemetry", format!(r#"{{"e":[],"{device}":[{{"v":"secret"#))],
    );

    assert!(gateway.stdout(&["delete", &device]).contains("2 of those lost other readings"));
    let rejects = gateway.rejects();
    assert_eq!(rejects.iter().map(|reject| &reject["code"]).collect::<Vec<_>>(), ["emptied"; 2]);
    assert!(rejects[1]["reason"].as_str().unwrap().contains("of \"e"), "{rejects:?}");
    assert!(!json!(rejects).to_string().contains("secret"));
}

#[test]
fn what_a_token_could_not_write_or_sent_on_its_own_topics_goes_with_its_device() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let token = gateway.stdout(&["token", "create", "--device", "d"]);
    let (mut client, _) =
        MqttClient::log_in(&gateway.mqtt.address(), "c", ("u", token.trim()), None);
    for (topic, payload) in
        [("v1/devices/me/telemetry", "{1"), ("any", "2"), ("devices/e/telemetry", r#"{"v":3}"#)]
    {
        client.publish(1, topic, payload);
        client.ack();
    }
    let delete =
        |device| gateway.call(Method::DELETE, &format!("/devices/{device}/points?from=0"), "").0;
    assert_eq!((delete("d"), payloads(&gateway)), (204, vec![json!(r#"{"v":3}"#)]));
    assert_eq!((delete("e"), payloads(&gateway)), (204, vec![]));
}

#[test]
fn a_log_of_many_pages_and_long_messages_loses_just_the_device() {
    let mut gateway = Gateway::start();
    let device = |n: i64| if n % 7 == 0 { "d" } else { "e" };
    let line = |n| format!("m,device={} line={n} {}\n", device(n), AHEAD + n);
    post(&gateway, "/write?precision=s", &(0..2000).map(line).collect::<String>());
    let topics = ["devices/d/telemetry", "devices/e/telemetry"];
    let message =
        |n| (topics[usize::from(device(n) == "e")], json!({ "ts": AHEAD + n, "n": n }).to_string());
    publish(&gateway, "probe", &(2000..4500).map(message).collect::<Vec<_>>());

    gateway.stdout(&["delete", "d"]);
    replay_with(&mut gateway, ALLOWING_AHEAD);
    let kept = (0..4500).filter(|&n| device(n) == "e").count();
    assert_eq!(
        [gateway.points("d").len(), gateway.points("e").len(), gateway.rejects().len()],
        [0, kept, 0]
    );
}
