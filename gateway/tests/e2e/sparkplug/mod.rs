//! Sparkplug B edge nodes, scripted and real.

mod births;
mod clients;
mod payload;
mod primary_host;
mod through_a_broker;
mod values;

use serde_json::Value;

use self::payload::Metric;
use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

const ONLINE: &str = "sparkplug.online";
/// In milliseconds.
const START: u64 = 1_700_000_000_000;

/// The edge node `g/n`. Each of its messages is stamped a second after the one before.
struct Node {
    client: MqttClient,
    seq: u8,
    time: u64,
}

impl Node {
    fn connect(address: &str) -> Self {
        Self { client: MqttClient::connect(address, "node"), seq: 0, time: START }
    }

    fn reconnect(&mut self, address: &str) {
        self.client = MqttClient::connect(address, "node");
    }

    /// `kind` is such as `NDATA`, or with a device `DDATA/pump`. Returns the payload.
    fn next(&mut self, kind: &str, metrics: &[Metric]) -> (String, Vec<u8>) {
        let (kind, device) = kind.split_at(kind.find('/').unwrap_or(kind.len()));
        self.seq = match kind {
            "NBIRTH" => 0,
            "NDEATH" => self.seq,
            _ => self.seq.wrapping_add(1),
        };
        self.time += 1000;
        let seq = (kind != "NDEATH").then_some(self.seq);
        (format!("spBv1.0/g/{kind}/n{device}"), payload::encode(self.time, seq, metrics))
    }

    /// At QoS 1, so that the test can go on once it is stored.
    fn send(&mut self, kind: &str, metrics: &[Metric]) {
        let (topic, payload) = self.next(kind, metrics);
        self.client.publish(1, &topic, payload);
        self.client.ack();
    }
}

/// The values that a metric has, oldest first.
fn stored(gateway: &Gateway, device: &str, metric: &str) -> Vec<Value> {
    let values = gateway.values(&device.replace('/', "%2F"), metric);
    values.into_iter().filter(|value| !value.is_null()).collect()
}

/// Oldest first.
fn codes(gateway: &Gateway) -> Vec<String> {
    gateway.rejects().iter().rev().map(|one| one["code"].as_str().unwrap().into()).collect()
}

fn replay(gateway: &Gateway) {
    assert_eq!(gateway.call(reqwest::Method::POST, "/rejects/replay", "").0, 200);
}

fn rebirth_requests(gateway: &Gateway) -> u64 {
    let metrics = gateway.request(reqwest::Method::GET, "/metrics");
    let metrics = gateway.admin_token().iter().fold(metrics, |ask, token| ask.bearer_auth(token));
    let metrics = metrics.send().unwrap().text().unwrap();
    let count = |line: &str| line.strip_prefix("saltline_rebirth_requests_total ")?.parse().ok();
    metrics.lines().find_map(count).unwrap()
}
