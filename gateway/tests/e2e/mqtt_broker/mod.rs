//! The listener as a broker: retained messages, sessions and their queues.

mod conformance;
mod gateways;
mod queues;
mod restarts;
mod rights;

use std::ops::Range;

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAck, PubAckReason, Publish};

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

/// A client whose session lasts, and whether it had one.
fn resume(gateway: &Gateway, client_id: &str) -> (MqttClient, bool) {
    MqttClient::resume(&gateway.mqtt.address(), client_id, "")
}

fn connect(gateway: &Gateway) -> MqttClient {
    MqttClient::connect(&gateway.mqtt.address(), "")
}

/// Leaves a session that has `filter`.
fn subscribe_and_leave(gateway: &Gateway, client_id: &str, filter: &str) {
    let (mut client, _) = resume(gateway, client_id);
    client.subscribe(filter);
    client.leave();
}

fn retain(client: &mut MqttClient, topic: &str, payload: &str) -> PubAckReason {
    let publish = Publish::new(topic, QoS::AtLeastOnce, payload.to_owned(), None);
    client.send(&Packet::Publish(Publish { pkid: 1, retain: true, ..publish }));
    client.ack().reason
}

/// Publishes points of the device `a` that count through `numbers`, each with `padding` bytes that are no reading.
fn send_numbers(client: &mut MqttClient, numbers: Range<usize>, padding: usize) {
    for some in Vec::from_iter(numbers).chunks(100) {
        for n in some {
            client.publish(
                1,
                "devices/a/telemetry",
                format!(r#"{{"n":{n}}}{}"#, " ".repeat(padding)),
            );
        }
        some.iter().for_each(|_| assert_eq!(client.ack().reason, PubAckReason::Success));
    }
}

/// Acknowledges the next message, and returns its payload.
fn take(client: &mut MqttClient) -> String {
    let Some(Packet::Publish(publish)) = client.receive() else { panic!("expected a PUBLISH") };
    client.send(&Packet::PubAck(PubAck::new(publish.pkid, None)));
    String::from_utf8(publish.payload.into()).unwrap().trim_end().into()
}

#[track_caller]
fn expect_numbers(client: &mut MqttClient, numbers: Range<usize>) {
    for n in numbers {
        assert_eq!(take(client), format!(r#"{{"n":{n}}}"#));
    }
}

/// The value of `saltline_{series}`.
fn metric(gateway: &Gateway, series: &str) -> u64 {
    let request =
        gateway.request(Method::GET, "/metrics").bearer_auth(gateway.admin_token().unwrap());
    let (text, start) = (request.send().unwrap().text().unwrap(), format!("saltline_{series} "));
    text.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok()).unwrap()
}

fn dropped(gateway: &Gateway, cause: &str) -> u64 {
    metric(gateway, &format!(r#"dropped_messages_total{{cause="{cause}"}}"#))
}
