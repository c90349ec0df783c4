//! The same messages down every path.

use std::fs;
use std::process::Output;

use fastrand::Rng;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

const MESSAGES: usize = 80;
const RULES: &str = r#"
timezone = "Europe/Berlin"
[[rule]]
topic = "rule/{device...}"
device = ["{$.absent}", "{device}"]
"#;
const TIMES: [&str; 15] = [
    r#""ts":1741944413"#,
    r#""ts":1741944413.123456789"#,
    r#""ts":"1741944413270""#,
    r#""ts":"2025-03-14T10:26:53+01:00""#,
    r#""time":"2025-07-14 09:00:00""#,
    r#""Timestamp":1741944413000000"#,
    r#""date_time":"14.03.2025 10:26""#,
    r#""date":"2025/03/14","time":"9:26 PM""#,
    r#""measured_at":"Fri, 14 Mar 2025 09:26:53 GMT""#,
    r#""time":12.5,"timestamp":1741944413"#,
    r#""ts":"noon""#,
    r#""time":"3/14/25 10:26""#,
    r#""time":"2025-03-14 10:26:53 CET""#,
    r#""time":"14 mars 2025 10:26""#,
    r#""ts":"2200-01-01T00:00:00Z""#,
];
const VALUES: [&str; 16] = [
    "21.50",
    "-0.0",
    "1e3",
    "10.357019999999999",
    "18446744073709551615",
    "true",
    "null",
    "nan",
    "-INF",
    r#""0042""#,
    r#""é\n\u00e9\"nan""#,
    r#""""#,
    "[]",
    "{}",
    "18446744073709551616",
    "1e999",
];

fn value(random: &mut Rng, depth: usize) -> String {
    match random.u8(..8) {
        0 if depth < 3 => format!("[{},{}]", value(random, depth + 1), value(random, depth + 1)),
        1 if depth < 3 => format!("{{{}}}", members(random, depth + 1)),
        // The last two are faults, and so are rare.
        2 => VALUES[random.usize(..VALUES.len())].into(),
        _ => VALUES[random.usize(..VALUES.len() - 2)].into(),
    }
}

fn members(random: &mut Rng, depth: usize) -> String {
    let mut keys = ["a", "b", "a.0", "°C", r"q\u0041", "values", "metrics", "x y"];
    random.shuffle(&mut keys);
    let keys = &keys[..random.usize(1..4)];
    Vec::from_iter(keys.iter().map(|key| format!(r#""{key}": {}"#, value(random, depth)))).join(",")
}

fn message(random: &mut Rng) -> String {
    let mut parts =
        [TIMES[random.usize(..TIMES.len())].into(), members(random, 0), r#""n":1"#.into()];
    random.shuffle(&mut parts);
    format!("{{{}{}", parts.join(","), if random.u8(..20) == 0 { "" } else { "}" })
}

/// A cause without its advice, which differs from path to path.
fn cause(reason: &str) -> Value {
    reason.trim().split(';').next().unwrap().into()
}

fn cause_after(output: &Output, lead: &str) -> Option<Value> {
    let text = String::from_utf8_lossy(&output.stderr);
    let (_, rest) = text.split_once(lead)?;
    Some(cause(rest.split_once(": ")?.1.lines().next()?))
}

#[test]
fn every_path_gives_the_same_points_or_the_same_cause() {
    let mut random = Rng::with_seed(12);
    let messages: Vec<_> = (0..MESSAGES).map(|_| message(&mut random)).collect();
    let mut gateway = Gateway::start();
    let publish = |gateway: &Gateway, topic: &dyn Fn(usize) -> String| {
        let mut client = MqttClient::connect(&gateway.mqtt.address(), "paths");
        for (n, message) in messages.iter().enumerate() {
            client.publish(1, &topic(n), message);
            client.ack();
        }
    };
    publish(&gateway, &|n| format!("rule/replay-{n}"));
    gateway.stop();
    gateway.configure(RULES);
    gateway.run();
    gateway.stdout(&["rejects", "replay"]);
    publish(&gateway, &|n| format!("devices/mqtt-{n}/telemetry"));
    publish(&gateway, &|n| format!("rule/rule-{n}"));
    for (n, message) in messages.iter().enumerate() {
        gateway.call(Method::POST, &format!("/devices/http-{n}/points"), message);
    }

    let rejects = gateway.rejects();
    let outcome = |device: &str| match rejects.iter().find(|reject| reject["device"] == device) {
        Some(reject) => cause(reject["reason"].as_str().unwrap()),
        None => gateway.json(&format!("/devices/{device}/points?from=0"))["points"].clone(),
    };
    let [file, config] =
        ["row.jsonl", "saltline.toml"].map(|name| gateway.folder.path().join(name));
    let [file, config] = [&file, &config].map(|path| path.to_str().unwrap());
    let mut stored = 0;
    for (n, message) in messages.iter().enumerate() {
        let expected = outcome(&format!("mqtt-{n}"));
        stored += usize::from(expected.is_array());
        for path in ["http", "rule", "replay"] {
            assert_eq!(outcome(&format!("{path}-{n}")), expected, "{path}: {message}");
        }

        fs::write(file, message).unwrap();
        let device = format!("import-{n}");
        let output =
            gateway.command(&["import", file, "--device", &device, "--timezone", "Europe/Berlin"]);
        let imported = cause_after(&output, "line 1").unwrap_or_else(|| outcome(&device));
        assert_eq!(imported, expected, "import: {message}");

        let output = gateway
            .command(&["rules", "test", "--config", config, "--format", "json", "rule/d", message]);
        let tested = cause_after(&output, "rejected as ").unwrap_or_else(|| {
            let point = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["points"][0];
            json!([{ "ts": point["ts"], "metrics": point["metrics"] }])
        });
        assert_eq!(tested, expected, "rules test: {message}");
    }
    assert!((MESSAGES / 3..MESSAGES - 10).contains(&stored), "{stored} were stored");
}
