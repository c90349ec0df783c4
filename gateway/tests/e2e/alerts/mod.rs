//! Alerts, their incidents and their notices.

mod conditions;
mod definitions;
mod notices;
mod receiver;
mod shared;
mod silence;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, wait_until};

/// In seconds.
fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

fn time(value: &Value) -> jiff::Timestamp {
    value.as_str().unwrap_or_else(|| panic!("{value} is no time")).parse().unwrap()
}

fn save(gateway: &Gateway, name: &str, definition: &Value) {
    let (status, answer) =
        gateway.call(Method::PUT, &format!("/alerts/{name}"), &definition.to_string());
    assert_eq!(status, 200, "{answer}");
}

fn tag(gateway: &Gateway, device: &str, tags: &str) {
    assert_eq!(gateway.call(Method::PUT, &format!("/devices/{device}/tags"), tags).0, 204);
}

/// Values of `temp`, each at so many seconds after `start`.
fn temperatures(start: i64, values: impl IntoIterator<Item = (i64, i64)>) -> String {
    let point = |(second, temp)| json!({ "ts": start + second, "temp": temp });
    Value::from_iter(values.into_iter().map(point)).to_string()
}

/// Oldest first.
fn incidents(gateway: &Gateway, query: &str) -> Vec<Value> {
    let page = gateway.json(&format!("/incidents?limit=10000&{query}"));
    page["incidents"].as_array().unwrap().iter().rev().cloned().collect()
}

/// Such as `60..120 180..`, in seconds after `start`.
fn spans(incidents: &[Value], start: i64) -> String {
    let second = |value: &Value| match value {
        Value::Null => String::new(),
        value => (time(value).as_second() - start).to_string(),
    };
    let span = |it: &Value| format!("{}..{}", second(&it["since"]), second(&it["until"]));
    Vec::from_iter(incidents.iter().map(span)).join(" ")
}

fn wait_for_spans(gateway: &Gateway, query: &str, start: i64, expected: &str) {
    let mut shown = String::new();
    wait_until(&format!("{query} has {expected}"), || {
        let found = spans(&incidents(gateway, query), start);
        if shown != found {
            shown = found;
            println!("{query} has {shown}");
        }
        shown == expected
    });
}

fn wait_for_count(gateway: &Gateway, query: &str, count: usize) -> Vec<Value> {
    wait_until(&format!("{query} has {count}"), || incidents(gateway, query).len() == count);
    incidents(gateway, query)
}

fn metric(gateway: &Gateway, name: &str) -> u64 {
    let request =
        gateway.request(Method::GET, "/metrics").bearer_auth(gateway.admin_token().unwrap());
    let text = request.send().unwrap().text().unwrap();
    let value = text.lines().find_map(|line| line.strip_prefix(&format!("saltline_{name} ")));
    value.unwrap().parse().unwrap()
}
