//! Metrics and logs.

use reqwest::Method;
use serde_json::Value;

use crate::harness::{Gateway, saltline, wait_until};
use crate::mqtt_client::MqttClient;

fn scrape(gateway: &Gateway) -> String {
    gateway.request(Method::GET, "/metrics").send().unwrap().text().unwrap()
}

fn sample(gateway: &Gateway, series: &str) -> Option<f64> {
    let prefix = format!("saltline_{series} ");
    scrape(gateway).lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok())
}

#[test]
fn metrics_count_what_happened() {
    let gateway = Gateway::start();
    gateway.write("secret", r#"[{"n":1},{"n":2},{"n":3}]"#);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "secret");
    for (topic, payload) in [("devices/secret/telemetry", r#"{"n":4}"#), ("secret/topic", "{")] {
        client.publish(1, topic, payload);
        client.ack();
    }
    gateway.points("secret");
    gateway.call(Method::GET, "/secret", "");

    for (series, value) in [
        (r#"points_total{source="http"}"#, 3.0),
        (r#"points_total{source="mqtt"}"#, 1.0),
        (r#"messages_total{source="http"}"#, 1.0),
        (r#"messages_total{source="mqtt"}"#, 2.0),
        (r#"rejects_total{cause="no_rule"}"#, 1.0),
        (r#"connections{protocol="mqtt"}"#, 1.0),
        (r#"http_requests_total{route="other",status="404"}"#, 1.0),
        ("sync_duration_seconds_count", 3.0),
        ("failed_writes_total", 0.0),
        ("damage_found", 0.0),
        ("merge_backlog", 0.0),
        ("failing_purges", 0.0),
    ] {
        assert_eq!(sample(&gateway, series), Some(value), "{series} in {}", scrape(&gateway));
    }
    let queries = r#"query_duration_seconds_count{route="/api/v1/devices/{device}/points"}"#;
    wait_until("the query is timed", || sample(&gateway, queries) == Some(1.0));
    let disk = sample(&gateway, r#"disk_bytes{kind="used"}"#);
    assert_eq!(disk.is_some_and(|bytes| bytes > 0.0), gateway.engine == "embedded");
    assert!(!scrape(&gateway).contains("secret"), "a sender's text became a label");

    let status = gateway.json("/status");
    assert_eq!([&status["points"], &status["messages"], &status["rejects"]], [4, 3, 1]);
    assert_eq!(status["mqtt"], gateway.mqtt.address());
    drop(client);
    wait_until("it has gone", || sample(&gateway, r#"connections{protocol="mqtt"}"#) == Some(0.0));
}

#[test]
fn evictions_are_shown() {
    let gateway = Gateway::start_with(&["--max-rejects", "10KiB"]);
    for _ in 0..30 {
        gateway.call(Method::POST, "/devices/a/points", &"x".repeat(1000));
    }
    let evicted = gateway.json("/rejects")["evicted"].as_f64();
    assert!(evicted > Some(0.0));
    assert_eq!(sample(&gateway, "reject_evictions_total"), evicted);
}

#[test]
fn a_json_log_is_json_to_its_last_line() {
    let mut gateway = Gateway::start_with(&["--log-format", "json", "--log", "debug"]);
    let mut second = saltline();
    second.args([
        "serve",
        "--log-format=json",
        "--mqtt",
        &gateway.mqtt.address(),
        "--http",
        &gateway.http.address(),
    ]);
    let failure = second.current_dir(gateway.folder.path()).output().unwrap().stderr;
    gateway.stop();

    let log = gateway.log() + &String::from_utf8(failure).unwrap();
    let lines: Vec<Value> =
        log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
    assert!(
        lines
            .iter()
            .all(|line| ["timestamp", "level", "message"].iter().all(|key| line[key].is_string()))
    );
    assert!(lines.iter().any(|line| line["route"] == "/readyz" && line["status"] == 200));
    let last = lines.last().unwrap();
    assert!(
        last["level"] == "ERROR" && last["message"].as_str().unwrap().contains("cannot listen"),
        "{last}"
    );
}

#[test]
fn segments_are_counted() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    for segments in [0.0, 1.0, 2.0] {
        gateway.run();
        assert_eq!(sample(&gateway, "segments"), Some(segments));
        gateway.write("a", r#"{"n":1}"#);
        gateway.stop();
    }
}

#[test]
fn damage_is_shown() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.run();
    for marker in ["first marker", "second marker"] {
        gateway.write("a", &format!(r#"{{"text":"{marker}"}}"#));
    }
    gateway.kill();
    let folders =
        gateway.data().read_dir().unwrap().flatten().flat_map(|entry| entry.path().read_dir());
    for path in folders.flatten().flatten().map(|entry| entry.path()) {
        let mut bytes = std::fs::read(&path).unwrap_or_default();
        if let Some(at) = bytes.windows(12).position(|window| window == b"first marker") {
            bytes[at] ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
    }
    gateway.run();
    assert_eq!(sample(&gateway, "damage_found"), Some(1.0));
}
