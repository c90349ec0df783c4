//! Retention by prefix and by tag.

use reqwest::Method;
use saltline_sdk::Timestamp;
use serde_json::{Value, json};

use crate::harness::{Gateway, wait_until};

const RULES: &str = r#"
retention = "30d"
[[retention_rule]]
prefix = "debug-"
keep = "7d"
[[retention_rule]]
tag = "kind:meter"
keep = "forever"
[[retention_rule]]
tag = ["kind:trial"]
keep = "2d"
"#;

fn aged(days: &[i64]) -> String {
    let now = Timestamp::now().as_nanos() / 1_000_000_000;
    Value::from_iter(days.iter().map(|age| json!({ "ts": now - age * 86_400, "age": age })))
        .to_string()
}

#[test]
fn each_device_has_the_period_of_its_first_rule_and_shortening_takes_a_confirmation() {
    let mut gateway = Gateway::start();
    for device in ["debug-1", "meter", "other"] {
        gateway.write(device, &aged(&[100, 20, 5, 1]));
    }
    for device in ["debug-1", "meter"] {
        gateway.stdout(&["tag", device, "kind=meter"]);
    }
    gateway.stop();
    gateway.configure(RULES);
    let refusal = gateway.refused_start();
    assert!(refusal.contains(r#"such as "debug-1" from forever to 7d"#), "{refusal}");
    assert!(refusal.contains("--confirm-retention 7d,30d"), "{refusal}");
    gateway.variables = vec![("SALTLINE_CONFIRM_RETENTION", "30d".into())];
    gateway.refused_start();
    gateway.variables = vec![("SALTLINE_CONFIRM_RETENTION", "7d,30d".into())];
    gateway.run();

    // The store remembers the rules.
    gateway.stop();
    gateway.variables.clear();
    gateway.configure("");
    gateway.run();
    assert_eq!(gateway.values("debug-1", "age"), [5, 1]);
    assert_eq!(gateway.values("meter", "age"), [100, 20, 5, 1]);
    assert_eq!(gateway.values("other", "age"), [20, 5, 1]);
    let counts = gateway.json("/aggregate?from=0&fn=count&group_by=");
    assert_eq!(counts["series"][0]["buckets"][0]["count"], 9, "{counts}");
    let (status, answer) = gateway.call(Method::POST, "/devices/debug-1/points", &aged(&[8]));
    assert!(status == 400 && answer.contains("past the retention"), "{answer}");

    // A device keeps the longest period that it has had, unless an admin says otherwise.
    gateway.stdout(&["tag", "meter", "kind=trial"]);
    assert_eq!(gateway.values("meter", "age"), [100, 20, 5, 1]);
    let refusal = gateway.refusal(&["tag", "other", "kind=trial"]);
    assert!(refusal.contains("from 30d to 2d"), "{refusal}");
    gateway.stdout(&["tag", "other", "kind=trial", "--confirm-retention", "2d"]);
    assert_eq!(gateway.values("other", "age"), [1]);

    gateway.stop();
    gateway.configure("retention_rule = []");
    assert!(gateway.refused_start().contains(r#""meter" from forever to 30d"#));
}

#[test]
fn a_tag_that_comes_with_a_message_expires_nothing_and_undoes_no_move() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(&format!(
        "{RULES}\n[[rule]]\ntopic = '{{kind}}/{{device}}'\ntags = {{ kind = '{{kind}}' }}"
    ));
    gateway.variables = vec![("SALTLINE_CONFIRM_RETENTION", "2d,7d,30d".into())];
    gateway.run();
    gateway.write("old", &aged(&[20]));
    let mut client = crate::mqtt_client::MqttClient::connect(&gateway.mqtt.address(), "c");
    let mut send = |topic, days| {
        client.publish(1, topic, aged(&[days]));
        client.ack();
    };
    send("trial/old", 0);
    assert_eq!(gateway.values("old", "age"), [20, 0]);
    send("meter/old", 10);
    assert_eq!(gateway.json("/devices/old/tags"), json!({ "kind": "trial" }));
}

#[test]
fn expired_points_are_erased_and_those_of_a_longer_rule_are_not() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("retention = '3s'\n[[retention_rule]]\ntag = 'kind:meter'\nkeep = 'forever'");
    gateway.run();
    gateway.stdout(&["tag", "meter", "kind=meter"]);
    gateway.write("meter", &aged(&[100]));
    gateway.write("other", r#"{"age":0}"#);
    gateway.stdout(&["tag", "other", "kind=pump"]);
    wait_until("the device has gone", || {
        gateway.call(Method::GET, "/devices/other/tags", "").0 == 404
    });
    gateway.stop();
    gateway.configure("retention = 'forever'\nretention_rule = []");
    gateway.run();
    assert!(gateway.points("other").is_empty());
    assert_eq!(gateway.values("meter", "age"), [100]);
}
