//! InfluxQL at `/query`.

mod bounds;
mod grafana;
mod language;
mod peers;
mod series;
mod telemetry;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::Gateway;

fn write(gateway: &Gateway, parameters: &str, lines: impl Into<String>) {
    let request = gateway.request(Method::POST, &format!("/write?{parameters}"));
    let response =
        request.bearer_auth(gateway.admin_token().unwrap()).body(lines.into()).send().unwrap();
    assert_eq!(response.status(), 204, "{}", response.text().unwrap());
}

fn form(statements: &str) -> String {
    form_urlencoded::Serializer::new(String::new()).append_pair("q", statements).finish()
}

/// The status and the body.
fn ask(gateway: &Gateway, parameters: &str, statements: &str) -> (u16, String) {
    let request = gateway.request(Method::POST, &format!("/query?{parameters}"));
    let response = request.body(form(statements)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

/// With times in seconds.
pub fn result(gateway: &Gateway, parameters: &str, statement: &str) -> Value {
    let (status, body) = ask(gateway, &format!("epoch=s&{parameters}"), statement);
    assert_eq!(status, 200, "{statement}: {body}");
    serde_json::from_str::<Value>(&body).unwrap()["results"][0].take()
}

/// Those of all its series together.
#[track_caller]
pub fn rows(gateway: &Gateway, parameters: &str, statement: &str) -> Value {
    let result = result(gateway, parameters, statement);
    assert_eq!(result["error"], Value::Null, "{statement}");
    let series = result["series"].as_array().into_iter().flatten();
    json!(Vec::from_iter(series.flat_map(|one| one["values"].as_array().unwrap())))
}

/// The last column of each row, with spaces between them.
#[track_caller]
fn listed(gateway: &Gateway, parameters: &str, statement: &str) -> String {
    let rows = rows(gateway, parameters, statement);
    let last = rows.as_array().unwrap().iter().map(|row| row.as_array().unwrap().last().unwrap());
    Vec::from_iter(last.map(|value| value.as_str().map_or(value.to_string(), Into::into))).join(" ")
}

#[track_caller]
fn error(gateway: &Gateway, parameters: &str, statement: &str) -> String {
    let result = result(gateway, parameters, statement);
    result["error"].as_str().unwrap_or_else(|| panic!("{statement}: {result:.300}")).into()
}
