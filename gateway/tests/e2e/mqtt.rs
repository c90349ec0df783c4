use std::io::{Read, Write};
use std::net::TcpStream;

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, PubRel};
use serde_json::json;

use crate::harness::{Gateway, TIMEOUT, wait_until};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::{MqttClient, encode, publish_packet};

const TOPIC: &str = "devices/a/telemetry";
const DISCONNECT: [u8; 2] = [0xe0, 0];

#[test]
fn many_in_flight_are_acknowledged_in_order_and_then_readable() {
    let gateway = Gateway::start();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    for id in 1..=3000 {
        client.publish(id, "devices/温度/1/telemetry", format!(r#"{{"n":{id}}}"#));
    }
    for id in 1..=3000 {
        let ack = client.ack();
        assert_eq!((ack.pkid, ack.reason), (id, PubAckReason::Success));
    }
    assert_eq!(gateway.values("%E6%B8%A9%E5%BA%A6%2F1", "n"), Vec::from_iter(1..=3000));
}

#[test]
fn a_bad_message_gets_its_reason_and_the_next_flows_on() {
    let gateway = Gateway::start();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "sensor");
    client.publish(1, TOPIC, b"\xff\x00");
    client.publish(2, "somewhere/else", "21.5");
    client.publish(3, TOPIC, r#"{"temp":1}"#);
    let acks = [(); 3].map(|()| client.ack());
    let reasons =
        [PubAckReason::PayloadFormatInvalid, PubAckReason::TopicNameInvalid, PubAckReason::Success];
    assert_eq!(acks.each_ref().map(|ack| ack.reason), reasons);
    assert!(
        acks[0].properties.as_ref().unwrap().reason_string.as_ref().unwrap().contains("not JSON")
    );

    assert_eq!(gateway.values("a", "temp"), [1]);
    let fields = ["sender", "topic", "device", "code", "payload", "payload_encoding"];
    let rejects: Vec<_> =
        gateway.rejects().iter().map(|reject| json!(fields.map(|field| &reject[field]))).collect();
    assert_eq!(rejects[0], json!(["sensor", "somewhere/else", null, "no_rule", "21.5", "utf8"]));
    assert_eq!(rejects[1], json!(["sensor", TOPIC, "a", "invalid_json", "/wA=", "base64"]));
}

#[test]
fn qos_2_stores_a_repeat_once_and_qos_0_is_stored_after_its_sender_leaves() {
    let gateway = Gateway::start();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    for (n, release) in [(1, false), (1, true), (2, true)] {
        client.send(&publish_packet(QoS::ExactlyOnce, 7, TOPIC, format!(r#"{{"n":{n}}}"#)));
        assert!(matches!(client.receive(), Some(Packet::PubRec(ack)) if ack.pkid == 7));
        if release {
            client.send(&Packet::PubRel(PubRel::new(7, None)));
            assert!(matches!(client.receive(), Some(Packet::PubComp(ack)) if ack.pkid == 7));
        }
    }
    client.send(&publish_packet(QoS::AtMostOnce, 0, TOPIC, r#"{"n":3}"#));
    drop(client);
    wait_until("the last point is there", || gateway.points("a").len() >= 3);
    assert_eq!(gateway.values("a", "n"), [1, 2, 3]);
}

#[test]
fn subscribers_get_each_live_message_once_and_no_forged_receipt() {
    let gateway = Gateway::start();
    let mut watcher = MqttClient::connect(&gateway.mqtt.address(), "watcher");
    watcher.subscribe("#");
    watcher.subscribe("devices/+/telemetry");
    let mut device = MqttClient::connect(&gateway.mqtt.address(), "");
    device.publish(1, "saltline/v1/receipt/x", "forged");
    device.publish(2, TOPIC, r#"{"n":1}"#);
    device.publish(3, "commands/a", "off");
    assert_eq!(watcher.message(), (TOPIC.into(), br#"{"n":1}"#.into()));
    assert_eq!(watcher.message(), ("commands/a".into(), b"off".into()));
    watcher.ping();
}

#[test]
fn a_will_follows_a_break_or_a_missed_keep_alive_but_not_a_goodbye() {
    let gateway = Gateway::start();
    let address = gateway.mqtt.address();
    let mut watcher = MqttClient::connect(&address, "watcher");
    watcher.subscribe("#");
    let mut polite = MqttClient::connect_with(&address, "polite", 0, Some(("status", "polite")));
    polite.stream.write_all(&DISCONNECT).unwrap();
    assert!(polite.receive().is_none());

    drop(MqttClient::connect_with(&address, "broken", 0, Some((TOPIC, r#"{"online":false}"#))));
    assert_eq!(watcher.message().0, TOPIC);
    assert_eq!(gateway.values("a", "online"), [false]);

    let mut silent = MqttClient::connect_with(&address, "silent", 1, Some(("status", "silent")));
    assert_eq!(silent.disconnect_code(), 0x8d);
    assert_eq!(watcher.message().1, b"silent");
}

#[test]
fn a_second_connection_takes_over_and_its_correction_wins() {
    let gateway = Gateway::start();
    let mut old = MqttClient::connect(&gateway.mqtt.address(), "same");
    let stale =
        encode(&publish_packet(QoS::AtMostOnce, 0, TOPIC, r#"{"ts":1700000000,"v":"old"}"#));
    old.stream.write_all(&stale.repeat(20_000)).unwrap();
    old.send(&publish_packet(QoS::AtMostOnce, 0, "devices/last/telemetry", r#"{"n":1}"#));
    let mut new = MqttClient::connect(&gateway.mqtt.address(), "same");
    new.publish(1, TOPIC, r#"{"ts":1700000000,"v":"new"}"#);
    new.ack();
    assert_eq!(old.disconnect_code(), 0x8e);
    assert_eq!(gateway.values("a", "v"), ["new"]);
    assert_eq!(gateway.values("last", "n"), [1]);
}

#[test]
fn an_oversized_packet_is_refused_and_noted_and_what_came_before_is_acknowledged() {
    let gateway = Gateway::start_with(&["--max-message", "4KiB"]);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    client.publish(1, TOPIC, format!(r#"{{"text":"{}"}}"#, "x".repeat(4000)));
    client.publish(2, TOPIC, "x".repeat(5000));
    assert_eq!(client.ack().reason, PubAckReason::Success);
    assert_eq!(client.disconnect_code(), 0x95);
    let reject = &gateway.rejects()[0];
    assert_eq!([&reject["code"], &reject["topic"]], ["too_large", TOPIC]);
}

#[test]
fn an_unreadable_batch_gets_a_receipt_that_says_whether_to_keep_it() {
    let gateway = Gateway::start();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    client.subscribe("saltline/v1/receipt/a");
    for (payload, code, permanent) in
        [(b"\x01junk", "invalid_batch", true), (b"\x09next", "unknown_version", false)]
    {
        client.publish(1, "saltline/v1/batch/a", payload);
        client.ack();
        let receipt = saltline_sdk::wire::Receipt::decode(&client.message().1).unwrap();
        assert!(receipt.answers(payload));
        assert_eq!(
            (&*receipt.refusals()[0].code, receipt.refusals()[0].permanent),
            (code, permanent)
        );
    }
}

/// The CONNACK codes for an empty client id: MQTT 5, then 3.1.1, each without and with a clean start.
fn answers_to_an_empty_id(address: &str) -> [u8; 4] {
    let connects: [&[u8]; 4] = [
        b"\x10\x0d\0\x04MQTT\x05\x00\0\x3c\0\0\0",
        b"\x10\x0d\0\x04MQTT\x05\x02\0\x3c\0\0\0",
        b"\x10\x0c\0\x04MQTT\x04\x00\0\x3c\0\0",
        b"\x10\x0c\0\x04MQTT\x04\x02\0\x3c\0\0",
    ];
    connects.map(|connect| {
        let (mut stream, mut ack) = (TcpStream::connect(address).unwrap(), [0; 4]);
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        stream.write_all(connect).unwrap();
        stream.read_exact(&mut ack).unwrap();
        assert_eq!((ack[0], ack[2]), (0x20, 0), "expected a CONNACK with no session");
        ack[3]
    })
}

#[test]
fn an_empty_id_is_refused_only_where_mqtt_3_asks_for_a_session() {
    assert_eq!(answers_to_an_empty_id(&Gateway::start().mqtt.address()), [0, 0, 2, 0]);
}

#[test]
#[ignore = "needs mosquitto"]
fn an_empty_id_is_answered_as_mosquitto_answers_it() {
    let (gateway, broker) = (Gateway::start(), Mosquitto::start());
    assert_eq!(
        answers_to_an_empty_id(&gateway.mqtt.address()),
        answers_to_an_empty_id(&broker.port.address())
    );
}
