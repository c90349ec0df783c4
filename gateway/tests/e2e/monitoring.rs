//! Metrics and logs.

use reqwest::Method;

use crate::harness::{Gateway, wait_until};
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
    ] {
        assert_eq!(sample(&gateway, series), Some(value), "{series} in {}", scrape(&gateway));
    }
    let queries = r#"query_duration_seconds_count{route="/api/v1/devices/{device}/points"}"#;
    wait_until("the query is timed", || sample(&gateway, queries) == Some(1.0));
    let disk = sample(&gateway, r#"disk_bytes{kind="used"}"#);
    assert_eq!(disk.is_some_and(|bytes| bytes > 0.0), gateway.data().exists());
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
