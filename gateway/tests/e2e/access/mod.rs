//! Tokens, rights and TLS.

mod firmware;
mod lifetime;
mod open;
mod refusals;
mod rights;
mod shares;
mod table;
mod tls;

use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::{ConnectReturnCode, PubAckReason};
use serde_json::{Value, json};

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

fn guarded() -> Gateway {
    Gateway::start_with(&["--auth", "required", "--log", "debug"])
}

/// Runs `saltline token create` with these flags, and no token but the data folder's.
fn create(gateway: &Gateway, flags: &str) -> String {
    let mut arguments = vec!["token", "create"];
    arguments.extend(flags.split(' '));
    gateway.stdout(&arguments).strip_suffix('\n').unwrap().into()
}

fn revoke(gateway: &Gateway, token: &str) {
    gateway.stdout(&["token", "revoke", token, "--token", &gateway.admin_token().unwrap()]);
}

/// The status and body of a request. An empty token is none.
fn call(gateway: &Gateway, token: &str, request: &str, body: &str) -> (u16, String) {
    let (method, path) = request.split_once(' ').unwrap();
    let request = gateway.request(method.parse::<Method>().unwrap(), path).body(body.to_owned());
    let request = if token.is_empty() { request } else { request.bearer_auth(token) };
    let response = request.send().unwrap();
    let is_endless = response.status().is_success() && path.contains("/live");
    (response.status().as_u16(), if is_endless { String::new() } else { response.text().unwrap() })
}

/// The count of refused logins.
fn refused(gateway: &Gateway, protocol: &str, cause: &str) -> u64 {
    let metrics = call(gateway, &gateway.admin_token().unwrap_or_default(), "GET /metrics", "").1;
    let series =
        format!(r#"saltline_refused_logins_total{{protocol="{protocol}",cause="{cause}"}} "#);
    metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap()
}

fn device_ids(list: &Value) -> Value {
    json!(list["devices"].as_array().unwrap().iter().map(|one| &one["id"]).collect::<Vec<_>>())
}

fn connect(gateway: &Gateway, client_id: &str, token: &str) -> MqttClient {
    let (client, code) = MqttClient::log_in(&gateway.mqtt.address(), client_id, ("u", token), None);
    assert_eq!(code, ConnectReturnCode::Success);
    client
}

fn publish(client: &mut MqttClient, topic: &str, payload: impl AsRef<[u8]>) -> PubAckReason {
    client.publish(1, topic, payload);
    client.ack().reason
}

/// An SDK batch with one point for each device.
fn batch(devices: &[&str]) -> Vec<u8> {
    use saltline_sdk::wire::{BatchBuilder, Reading};
    let mut builder = BatchBuilder::new(false);
    for device in devices {
        builder.push(device, saltline_sdk::Timestamp::now(), &["v"], &[Reading::Float(1.5)]);
    }
    builder.encode(1)
}
