//! Every route and MQTT action, against every kind of token.

use std::collections::BTreeSet;

use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, PubAckReason};
use serde_json::Value;

use super::{batch, call, connect, create, guarded, publish, revoke};
use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

/// No token, a revoked one, device, prefix, read, read with a prefix, and admin.
const ANYONE: &str = "-xdprsa";
/// Every scope has the first of these, and none has the second.
const DEVICES: [&str; 2] = ["north-1", "south-1"];

/// A route, its query, its body, and who may use it for each of `DEVICES`.
const ROUTES: &[(&str, &str, &str, [&str; 2])] = &[
    ("GET /", "", "", [ANYONE; 2]),
    ("GET /console/{name}", "", "", [ANYONE; 2]),
    ("GET /healthz", "", "", [ANYONE; 2]),
    ("GET /readyz", "", "", [ANYONE; 2]),
    ("GET /ping", "", "", [ANYONE; 2]),
    ("GET /health", "", "", [ANYONE; 2]),
    ("GET /ready", "", "", [ANYONE; 2]),
    ("GET /openapi.json", "", "", [ANYONE; 2]),
    ("GET /api/v1/admin-file", "", "", [ANYONE; 2]),
    ("POST /api/v1/devices/{device}/points", "", r#"{"v":1}"#, ["dpa", "a"]),
    ("POST /write", "", "m,device={device} v=1", ["dpa", "a"]),
    ("POST /api/v2/write", "", "m,device={device} v=1", ["dpa", "a"]),
    // Its receipt refuses others' points.
    ("POST /api/v1/batch", "", "", ["dpa"; 2]),
    ("GET /api/v1/line-protocol", "", "", ["dpa"; 2]),
    ("PUT /api/v1/devices/{device}/tags", "", r#"{"k":"v"}"#, ["dpa", "a"]),
    ("PATCH /api/v1/devices/{device}/tags", "", r#"{"k":"v"}"#, ["dpa", "a"]),
    ("GET /api/v1/devices/{device}/points", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices/{device}/count", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices/{device}/latest", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices/{device}/live", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices/{device}/tags", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices/{device}/tags/history", "", "", ["rsa", "ra"]),
    ("POST /api/v1/devices/{device}/commands", "", "1", ["a"; 2]),
    ("GET /api/v1/devices/{device}/commands", "", "", ["rsa", "ra"]),
    ("GET /api/v1/devices", "device={device}", "", ["rsa", "ra"]),
    ("GET /api/v1/latest", "prefix={device}", "", ["rsa", "ra"]),
    ("GET /api/v1/aggregate", "device={device}", "", ["rsa", "ra"]),
    ("PUT /api/v1/alerts/{alert}", "", r#"{"when":"v>9"}"#, ["a"; 2]),
    ("GET /api/v1/alerts", "", "", ["rsa"; 2]),
    ("GET /api/v1/alerts/{alert}", "", "", ["rsa"; 2]),
    ("POST /api/v1/alerts/{alert}/try", "", r#"{"device":"{device}","when":"v>0"}"#, ["rsa", "ra"]),
    ("POST /api/v1/alerts/{alert}/mute", "", "", ["a"; 2]),
    ("DELETE /api/v1/alerts/{alert}/mute", "", "", ["a"; 2]),
    ("DELETE /api/v1/alerts/{alert}", "", "", ["a"; 2]),
    ("GET /api/v1/incidents", "device={device}", "", ["rsa", "ra"]),
    ("POST /api/v1/incidents/{incident}/acknowledge", "", "", ["a"; 2]),
    ("GET /query", "q=SHOW+MEASUREMENTS", "", ["rsa"; 2]),
    ("POST /query", "", "q=CREATE+DATABASE+plant", ["dprsa"; 2]),
    ("GET /api/v1/status", "", "", ["rsa"; 2]),
    ("GET /api/v1/losses", "", "", ["rsa"; 2]),
    ("POST /api/v1/losses/{loss}/accept", "", "", ["a"; 2]),
    ("PUT /api/v1/boards/{board}", "", r#"{"panels":[{"kind":"chart","metric":"v"}]}"#, ["a"; 2]),
    ("GET /api/v1/boards", "", "", ["rsa"; 2]),
    ("GET /api/v1/boards/{board}", "", "", ["rsa"; 2]),
    ("DELETE /api/v1/boards/{board}", "", "", ["a"; 2]),
    ("GET /metrics", "", "", ["ra"; 2]),
    ("DELETE /api/v1/devices/{device}/points", "from=0&to=1", "", ["a"; 2]),
    (
        "POST /api/v1/repairs",
        "device={device}",
        r#"{"action":"rename_metric","metric":"x","to":"y"}"#,
        ["a"; 2],
    ),
    ("GET /api/v1/devices/{device}/messages", "", "", ["rsa", "ra"]),
    ("GET /api/v1/backup", "", "", ["a"; 2]),
    ("GET /api/v1/rejects", "", "", ["a"; 2]),
    ("GET /api/v1/rejects/causes", "", "", ["a"; 2]),
    ("POST /api/v1/rejects/replay", "", "", ["a"; 2]),
    ("DELETE /api/v1/rejects", "code=no_rule", "", ["a"; 2]),
    ("DELETE /api/v1/rejects/{reject}", "", "", ["a"; 2]),
    ("GET /api/v1/tokens", "", "", ["a"; 2]),
    ("POST /api/v1/enrollments", "", r#"[{"device":"{device}"}]"#, ["a"; 2]),
    ("POST /api/v1/tokens", "", r#"{"kind":"admin"}"#, ["a"; 2]),
    ("DELETE /api/v1/tokens/{id}", "", "", ["a"; 2]),
];

fn callers(gateway: &Gateway) -> Vec<(char, String)> {
    let flags = [
        "--admin",
        "--device north-1",
        "--prefix north-",
        "--read",
        "--read --prefix north-",
        "--admin",
    ];
    let tokens = flags.map(|flags| create(gateway, flags));
    revoke(gateway, &tokens[0]);
    ANYONE.chars().zip([String::new()].into_iter().chain(tokens)).collect()
}

#[test]
fn every_route_has_a_row_and_answers_each_token_as_its_row_says() {
    let gateway = guarded();
    let description: Value =
        serde_json::from_str(&call(&gateway, "", "GET /openapi.json", "").1).unwrap();
    let mut served = BTreeSet::new();
    for (path, item) in description["paths"].as_object().unwrap() {
        let methods = item.as_object().unwrap().keys();
        served.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    let rows: BTreeSet<_> = ROUTES.iter().map(|row| row.0.to_owned()).collect();
    assert_eq!(served, rows, "each route needs a row");

    let callers = callers(&gateway);
    for &(route, query, body, allowed) in ROUTES {
        for (device, allowed) in DEVICES.into_iter().zip(allowed) {
            let spare = gateway.call(reqwest::Method::POST, "/tokens", r#"{"kind":"read"}"#).1;
            let spare: Value = serde_json::from_str(&spare).unwrap();
            let fill = |text: &str| {
                let text = text
                    .replace("{device}", device)
                    .replace("{board}", device)
                    .replace("{name}", "main.js")
                    .replace("{alert}", device)
                    .replace("{incident}", "1")
                    .replace("{reject}", "1")
                    .replace("{loss}", "1");
                text.replace("{id}", spare["id"].as_str().unwrap())
            };
            let request = fill(&format!("{route}?{query}"));
            for (letter, token) in &callers {
                let (status, answer) = call(&gateway, token, &request, &fill(body));
                let expected: &[u16] = match letter {
                    'a' if ["/accept", "/acknowledge", "{reject}"]
                        .iter()
                        .any(|end| route.ends_with(end)) =>
                    {
                        &[404]
                    }
                    // HBase has backups of its own.
                    _ if allowed.contains(*letter) => &[200, 201, 202, 204, 501],
                    '-' | 'x' => &[401],
                    _ => &[403],
                };
                assert!(expected.contains(&status), "{letter} {request}: {status} {answer}");
            }
        }
    }
    for (request, status) in
        [("GET /api/v1/other", 404), ("OPTIONS /api/v1/tokens", 405), ("HEAD /api/v1/tokens", 401)]
    {
        assert_eq!(call(&gateway, "", request, "").0, status, "{request}");
    }
}

#[test]
fn every_mqtt_action_answers_each_token_as_its_row_says() {
    const POINT: &str = r#"{"v":1}"#;
    let publishes = [
        ("devices/north-1/telemetry", POINT.into(), "dpa"),
        ("devices/north-2/telemetry", POINT.into(), "pa"),
        ("devices/south-1/telemetry", POINT.into(), "a"),
        ("v1/devices/me/telemetry", POINT.into(), "d"),
        ("v1/gateway/telemetry", r#"{"north-1":[{"v":1}]}"#.into(), "dpa"),
        ("v1/gateway/telemetry", r#"{"south-1":[{"v":1}]}"#.into(), "a"),
        ("saltline/v1/batch/c", batch(&["north-1"]), "dpa"),
        ("saltline/v1/batch/c", batch(&["south-1"]), "a"),
        ("saltline/v1/receipt/c", "forged".into(), "a"),
        ("cmnd/south-1/POWER", "ON".into(), "a"),
    ];
    // A reader may ask for anything, and gets only what it may read.
    let subscriptions = [
        ("saltline/v1/receipt/c", "dprsa"),
        ("saltline/v1/receipt/+", "rsa"),
        ("saltline/v1/batch/c", "rsa"),
        ("devices/north-1/commands", "dprsa"),
        ("devices/north-1/#", "dprsa"),
        ("devices/north-2/+", "prsa"),
        ("devices/south-1/telemetry", "rsa"),
        ("devices/+/telemetry", "rsa"),
        ("#", "rsa"),
    ];
    let gateway = guarded();
    for (letter, token) in callers(&gateway) {
        if "-x".contains(letter) {
            let user = if letter == '-' { "" } else { "u" };
            let (mut client, code) =
                MqttClient::log_in(&gateway.mqtt.address(), "c", (user, &token), None);
            let expected = if letter == '-' {
                ConnectReturnCode::NotAuthorized
            } else {
                ConnectReturnCode::BadUserNamePassword
            };
            assert_eq!(code, expected);
            assert!(client.receive().is_none());
            continue;
        }
        let mut client = connect(&gateway, "c", &token);
        for (topic, payload, allowed) in &publishes {
            let reason = publish(&mut client, topic, payload);
            assert_eq!(
                reason == PubAckReason::Success,
                allowed.contains(letter),
                "{letter} {topic}: {reason:?}"
            );
        }
        for (filter, allowed) in subscriptions {
            assert_eq!(client.try_subscribe(filter), allowed.contains(letter), "{letter} {filter}");
        }
    }
}
