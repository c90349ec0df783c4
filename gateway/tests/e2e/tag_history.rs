//! Tags hold from a time, and aggregates follow them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

/// 1 January 2025.
const START: i64 = 1_735_689_600;
const DAY: i64 = 86_400;
const QUARTER: &str = "from=2025-01-01T00:00Z&to=2025-04-01T00:00Z";

/// A counter that rises by `step` at each noon, and a steady power.
fn meter(gateway: &Gateway, id: &str, step: i64, site: &str) {
    let point = |day: i64| json!({ "ts": START + day * DAY + DAY / 2, "kwh": (day + 2) * step, "kw": step });
    gateway.write(id, &Value::from_iter((-1..90).map(point)).to_string());
    gateway.stdout(&["tag", id, &format!("site={site}")]);
}

/// Each series as its subject, how many devices it has, and one function's buckets.
fn report(gateway: &Gateway, query: &str, function: &str) -> Vec<String> {
    let answer = gateway.json(&format!("/aggregate?{query}&fn={function}"));
    let line = |series: &Value| {
        let figures = series["buckets"].as_array().unwrap().iter().map(|it| it[function].clone());
        let subject = series["device"].as_str().or(series["group"]["site"].as_str()).unwrap_or("-");
        format!("{subject} {}", Value::from_iter(figures))
    };
    answer["series"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn moving_a_meter_changes_no_closed_month() {
    let mut gateway = Gateway::start();
    meter(&gateway, "a", 1, "north");
    meter(&gateway, "b", 10, "north");
    meter(&gateway, "c", 100, "south");
    let monthly = format!("{QUARTER}&every=1mo&metric=kwh&group_by=site");
    let before = report(&gateway, &monthly, "increase");
    assert_eq!(before, ["north [341,308,341]", "south [3100,2800,3100]"]);
    gateway.stdout(&["tag", "b", "site=south"]);
    gateway.stdout(&["tag", "c", "--remove", "site"]);
    gateway.kill();
    gateway.run();
    assert_eq!(report(&gateway, &monthly, "increase"), before);
    let north = format!("{QUARTER}&every=1mo&metric=kwh&tag=site:north");
    assert_eq!(report(&gateway, &north, "increase"), ["a [31,28,31]", "b [310,280,310]"]);
    assert_eq!(gateway.json("/devices?tag=site:north")["devices"].as_array().unwrap().len(), 1);

    // It was away for ten days of February.
    gateway.stdout(&["tag", "b", "site=south", "--from", "2025-02-11T00:00Z"]);
    gateway.stdout(&["tag", "b", "site=north", "--from", "2025-02-21T00:00Z"]);
    assert_eq!(
        report(&gateway, &monthly, "increase"),
        ["north [341,208,341]", "south [3100,2900,3100]"]
    );
    assert_eq!(report(&gateway, &north, "increase"), ["a [31,28,31]", "b [310,180,310]"]);
    let held = format!("{QUARTER}&metric=kw&group_by=site&hold=2d");
    assert_eq!(report(&gateway, &held, "integral"), ["north [21360]", "south [218400]"]);
    assert_eq!(gateway.json(&format!("/aggregate?{monthly}"))["series"][0]["devices"], 2);
    let page = gateway.json(&format!("/aggregate?{QUARTER}&tag=site:south&metric=kwh&limit=1"));
    assert_eq!((&page["series"][0]["device"], page["next"].is_string()), (&json!("b"), true));
    assert_eq!(
        gateway.stdout(&["tag", "b", "--history", "--format", "csv"]),
        "key,value,from,to\nsite,north,,2025-02-11T00:00:00Z\n\
         site,south,2025-02-11T00:00:00Z,2025-02-21T00:00:00Z\nsite,north,2025-02-21T00:00:00Z,\n"
    );

    gateway.stdout(&["tag", "b", "site=east", "--from", "0"]);
    assert_eq!(report(&gateway, &monthly, "increase")[0], "east [310,280,310]");
    gateway.stdout(&["delete", "c"]);
    meter(&gateway, "c", 100, "west");
    assert_eq!(report(&gateway, &monthly, "increase")[2], "west [3100,2800,3100]");
    assert!(
        gateway.refusal(&["tag", "b", "site=x", "--from", "2200-01-01T00:00Z"]).contains("future")
    );
}

#[test]
fn a_tag_that_a_message_changes_holds_from_that_message() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[[rule]]\ntopic = 'at/{site}/{device}'\ntags = { site = '{site}' }");
    for (site, value) in [("north", 1), ("north", 2), ("south", 10), ("south", 20)] {
        gateway.run();
        let mut client = MqttClient::connect(&gateway.mqtt.address(), "c");
        client.publish(1, &format!("at/{site}/m"), json!({ "v": value }).to_string());
        client.ack();
        gateway.kill();
    }
    gateway.run();
    assert_eq!(report(&gateway, "last=1h&group_by=site", "sum"), ["north [3]", "south [30]"]);
}

#[test]
fn only_an_admin_changes_the_past() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let token = gateway.stdout(&["token", "create", "--device", "m"]);
    for (query, status) in [("", 204), ("?from=0", 403), ("?confirm_retention=1d", 403)] {
        let request = gateway.request(Method::PATCH, &format!("/api/v1/devices/m/tags{query}"));
        let answer = request.bearer_auth(token.trim()).body(r#"{"site":"north"}"#).send().unwrap();
        assert_eq!(answer.status(), status, "{query}");
    }
}
