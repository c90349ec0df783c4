//! Kept messages, and reading them again.

use reqwest::Method;
use rustix::process::Signal;
use saltline_sdk::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::MqttClient;

fn keeping(configuration: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&["--keep-raw", "7d"]);
    gateway.configure(configuration);
    gateway.run();
    gateway
}

fn reload(gateway: &mut Gateway, configuration: &str) {
    let reloads = |gateway: &Gateway| gateway.log().matches("reloaded the rules").count();
    let before = reloads(gateway);
    gateway.configure(configuration);
    gateway.signal(Signal::HUP);
    wait_until("it has reloaded", || reloads(gateway) > before);
}

fn publish(gateway: &Gateway, messages: &[(&str, &str)]) {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "sender");
    for (topic, payload) in messages {
        client.publish(1, topic, payload);
        client.ack();
    }
}

/// Newest first, read three at a time.
fn payloads(gateway: &Gateway, device: &str) -> Vec<String> {
    let (mut all, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(from) = cursor {
        let page = gateway.json(&format!("/devices/{device}/messages?limit=3{from}"));
        all.extend(
            page["messages"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["payload"].as_str().unwrap().to_owned()),
        );
        cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
    }
    all
}

fn metrics(gateway: &Gateway, device: &str) -> Value {
    gateway.points(device).iter().map(|point| point["metrics"].clone()).collect()
}

#[test]
fn reprocessing_replaces_what_the_old_rules_made_and_nothing_else() {
    let rule = "[[rule]]\ntopic = 'plant/{device}'\n";
    let mut gateway = keeping(&format!("{rule}metrics = {{ tmp = 't' }}"));
    publish(&gateway, &[("plant/a", r#"{"t":215,"p":1}"#), ("plant/a", r#"{"t":216,"p":2}"#)]);
    gateway.write("a", r#"{"manual":1}"#);
    let times =
        |gateway: &Gateway| Vec::from_iter(gateway.points("a").iter().map(|it| it["ts"].clone()));
    let before = times(&gateway);
    assert!(gateway.stdout(&["reprocess"]).contains("changes 0 values"));

    let right = format!("{rule}metrics = {{ temp = 't', p = 'p' }}\nscale = {{ temp = 0.1 }}");
    reload(&mut gateway, &right);
    assert!(gateway.stdout(&["reprocess", "a", "--dry-run"]).contains("changes 6 values"));
    assert_eq!(gateway.values("a", "tmp")[0], 215);
    gateway.kill();
    gateway.run();
    gateway.stdout(&["reprocess", "--last", "1h"]);
    assert_eq!(
        metrics(&gateway, "a"),
        json!([{ "temp": 21.5, "p": 1 }, { "temp": 21.6, "p": 2 }, { "manual": 1 }])
    );
    assert_eq!(times(&gateway), before);
    assert!(gateway.stdout(&["reprocess"]).contains("changes 0 values"));

    // A correction by hand is not undone unasked, and a rename holds.
    let correction = json!({ "ts": before[0], "temp": 20 }).to_string();
    assert_eq!(gateway.call(Method::POST, "/devices/a/points?history=true", &correction).0, 204);
    gateway.stdout(&["rename", "a", "b"]);
    reload(&mut gateway, &right.replace("0.1", "0.01"));
    assert!(gateway.refusal(&["reprocess"]).contains("has 20 as \"temp\""));
    gateway.stdout(&["reprocess", "--conflicts", "keep"]);
    assert_eq!(json!(gateway.values("b", "temp")), json!([20, 2.16, null]));
    assert!(gateway.points("a").is_empty() && payloads(&gateway, "a").is_empty());
    assert_eq!(payloads(&gateway, "b").len(), 3);

    reload(&mut gateway, &format!("{rule}device = '{{$.missing}}'"));
    assert!(gateway.stdout(&["reprocess"]).contains("leaves 2 messages"));
    assert_eq!(gateway.values("b", "p")[1], 2);
}

#[test]
fn reprocessing_moves_points_to_other_devices_and_times() {
    let mut gateway = keeping(
        "[[rule]]\ntopic = 'hub/{device}'\ntime = false\n[[rule]]\ntopic = 'off/{device}'\nformat = 'ignore'",
    );
    let pair = r#"[{"id":"x","at":1700000000,"v":1},{"id":"y","at":1700000001,"v":2}]"#;
    publish(&gateway, &[("hub/h", pair), ("off/z", r#"{"v":3}"#)]);
    reload(
        &mut gateway,
        "[[rule]]\ntopic = 'hub/+'\ndevice = '{$.id}'\ntime = 'at'\n[[rule]]\ntopic = 'off/{device}'",
    );
    gateway.stdout(&["reprocess"]);
    assert_eq!(
        gateway.points("y"),
        [json!({ "ts": 1_700_000_001_000_000_000_i64, "metrics": { "v": 2 } })]
    );
    assert_eq!(
        (gateway.values("x", "v"), gateway.values("z", "v")),
        (vec![json!(1)], vec![json!(3)])
    );
    assert!(gateway.points("h").is_empty() && payloads(&gateway, "h").is_empty());
    assert_eq!(payloads(&gateway, "y"), [pair]);

    let lines = "cpu,host=p use=1 1700000000\ncpu,host=q use=2 1700000000";
    assert_eq!(gateway.request(Method::POST, "/write").body(lines).send().unwrap().status(), 204);
    reload(&mut gateway, "[[line_protocol.rule]]\nwhen = { host = '{device}' }");
    gateway.stdout(&["reprocess", "--prefix", "host="]);
    assert_eq!(
        (gateway.values("q", "cpu.use"), gateway.points("host=q")),
        (vec![json!(2)], vec![])
    );
}

#[test]
fn a_corrected_zone_moves_every_point_also_onto_those_of_other_pages() {
    let rule = |zone| format!("[[rule]]\ntopic = 'm/{{device}}'\ntime = 'at'\ntimezone = '{zone}'");
    let mut gateway = keeping(&rule("+01:00"));
    // Long, so that they take several pages.
    let message = |n: u32| {
        let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
        json!({ "at": format!("2025-01-10T{:02}:{:02}:00", 5 + n / 60, n % 60), "v": n, "noise": noise }).to_string()
    };
    let messages = Vec::from_iter((0..200).map(message));
    publish(&gateway, &Vec::from_iter(messages.iter().map(|text| ("m/a", &**text))));
    let first =
        |gateway: &Gateway| gateway.points("a")[0]["ts"].as_i64().unwrap() / 3_600_000_000_000;
    let before = first(&gateway);
    for (zone, hours) in [("+02:00", -1), ("+00:00", 1)] {
        reload(&mut gateway, &rule(zone));
        gateway.stdout(&["reprocess"]);
        assert_eq!(
            (json!(gateway.values("a", "v")), first(&gateway) - before),
            (json!(Vec::from_iter(0..200)), hours)
        );
    }
}

#[test]
fn with_the_same_rules_firmware_is_read_the_same_way_again() {
    let gateway = keeping("");
    let time = jiff::Timestamp::now().strftime("%FT%T");
    let press = |action: &str| format!(r#"{{"Time":"{time}","Button1":{{"Action":"{action}"}}}}"#);
    publish(
        &gateway,
        &[
            ("tele/plug/SENSOR", &press("SINGLE")),
            ("tele/plug/SENSOR", &press("DOUBLE")),
            ("stat/plug/RESULT", r#"{"POWER":"ON"}"#),
            ("stat/plug/POWER", "ON"),
            ("zigbee2mqtt/door", r#"{"contact":true}"#),
        ],
    );
    assert_eq!(payloads(&gateway, "plug").len(), 4);
    let shown = gateway.stdout(&["reprocess"]);
    assert!(shown.starts_with("Reprocessing changes 0 values.\n"), "{shown}");
}

#[test]
fn deletes_rights_and_the_hiding_of_tokens_cover_kept_messages() {
    let gateway = Gateway::start_with(&["--keep-raw", "7d", "--auth", "required"]);
    let admin = gateway.admin_token().unwrap();
    let run = |command: &str| {
        gateway.stdout(&Vec::from_iter(command.split(' ').chain(["--token", &admin])))
    };
    let point = |n: i64, name: &str| json!({ "ts": 1_700_000_000 + n, (name): n }).to_string();
    (0..8).for_each(|n| gateway.write("north-1", &point(n, if n == 5 { "name" } else { "v" })));
    gateway.write("north-2", &json!({ "key": admin }).to_string());
    let both = "m,device=north-2 v=1\nm,device=south-1 v=2";
    gateway.request(Method::POST, "/write").bearer_auth(&admin).body(both).send().unwrap();
    assert_eq!(
        payloads(&gateway, "north-2"),
        [both, &format!(r#"{{"key":"slt_{}"}}"#, "*".repeat(28))]
    );
    run("reprocess");
    assert_eq!(gateway.values("north-2", "key")[0], admin);

    let reader = run("token create --read --prefix north-");
    let seen = gateway.stdout(&["messages", "north-2", "--token", reader.trim()]);
    assert!(seen.contains("slt_*") && !seen.contains("south"), "{seen}");

    run("delete north-1 --from 1700000001 --to 1700000004");
    assert!(run("delete north-1 --metric name").contains("1 original message"));
    assert_eq!(payloads(&gateway, "north-1"), [7, 6, 4, 0].map(|n| point(n, "v")));
    assert!(run("delete --search th- --metric m.v --dry-run").contains(" 1 original message"));
    run("delete south-1");
    assert_eq!(payloads(&gateway, "north-2").len(), 1);
    run("delete --prefix north-");
    assert!(payloads(&gateway, "north-1").is_empty() && payloads(&gateway, "north-2").is_empty());
    run("reprocess");
    assert_eq!(gateway.json("/devices")["devices"], json!([]));
}

#[test]
fn messages_are_packed_whole_and_expire_before_their_points() {
    let mut gateway = Gateway::start_with(&["--keep-raw", "20s"]);
    let began = Timestamp::now().as_nanos();
    let mut sent = Vec::new();
    // Across the first rounds of packing.
    while Timestamp::now().as_nanos() - began < 7_000_000_000 {
        sent.insert(0, json!({ "n": sent.len() }).to_string());
        gateway.write("a", &sent[0]);
        std::thread::sleep(std::time::Duration::from_millis(200));
    }
    assert_eq!(payloads(&gateway, "a"), sent);
    gateway.stop();
    gateway.arguments = ["--keep-raw", "1s"].map(Into::into).into();
    gateway.run();
    // The store remembers the period.
    gateway.stop();
    gateway.arguments.clear();
    gateway.run();
    gateway.write("a", r#"{"n":-1}"#);
    wait_until("they are hidden", || payloads(&gateway, "a").is_empty());
    wait_until("they are erased", || {
        let keys = crate::forgetting::keys(&mut gateway);
        gateway.run();
        let is_left = keys.iter().any(|key| key.starts_with("raw/") || key.starts_with("raw-new/"));
        std::thread::sleep(std::time::Duration::from_secs(6 * u64::from(is_left)));
        !is_left
    });
    assert_eq!(gateway.points("a").len(), sent.len() + 1);
}
