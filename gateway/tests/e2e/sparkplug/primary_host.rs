//! What a node that waits for its primary host sees on STATE.

use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, PubAckReason, Publish};
use serde_json::{Value, json};

use crate::harness::{Gateway, saltline};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::MqttClient;

const TOPIC: &str = "spBv1.0/STATE/historian";

/// Reads until the host is `online` or not, from `since` on. Returns that message and its timestamp.
fn state(node: &mut MqttClient, online: bool, since: u64) -> (Publish, u64) {
    loop {
        let Packet::Publish(message) = node.receive().unwrap() else { continue };
        let state: Value = serde_json::from_slice(&message.payload).unwrap();
        let timestamp = state["timestamp"].as_u64().unwrap();
        if state["online"] == online && timestamp >= since {
            assert_eq!((&*message.topic, message.qos), (TOPIC.as_bytes(), QoS::AtLeastOnce));
            return (message, timestamp);
        }
    }
}

fn watch(address: &str, id: &str) -> MqttClient {
    let mut node = MqttClient::connect(address, id);
    node.subscribe(TOPIC);
    node
}

fn set_offline(client: &mut MqttClient, timestamp: u64) {
    let payload = json!({"online": false, "timestamp": timestamp}).to_string();
    let message = Publish::new(TOPIC, QoS::AtLeastOnce, payload, None);
    client.send(&Packet::Publish(Publish { pkid: 1, retain: true, ..message }));
}

#[test]
fn the_listener_says_online_only_while_the_gateway_is_that_host() {
    let mut gateway = Gateway::start_with(&["--auth", "required"]);
    let token = gateway.stdout(&["token", "create", "--device", "g/n"]);
    let (address, admin) = (gateway.mqtt.address(), gateway.admin_token().unwrap());
    let log_in = |token: &str| MqttClient::log_in(&address, "c", ("", token.trim()), None).0;
    let pretend = || {
        let mut other = log_in(&admin);
        set_offline(&mut other, 1);
        other.ack().reason
    };
    // Before it, the subscriber has had all that is retained on the host's topic.
    let expect_nothing_more = |node: &mut MqttClient| {
        node.subscribe("spBv1.0/g/NCMD/n");
        let mut sender = log_in(&admin);
        sender.publish(1, "spBv1.0/g/NCMD/n", "");
        sender.ack();
        assert_eq!(node.message().0, "spBv1.0/g/NCMD/n");
    };
    assert_eq!(pretend(), PubAckReason::Success);
    gateway.stop();
    gateway.arguments.extend(["--sparkplug-host".into(), "historian".into()]);
    gateway.run();
    assert_eq!(pretend(), PubAckReason::NotAuthorized);
    let mut node = log_in(&token);
    node.subscribe("spBv1.0/STATE/+");
    assert!(state(&mut node, true, super::START).0.retain);
    expect_nothing_more(&mut node);

    gateway.kill();
    gateway.arguments.truncate(2);
    gateway.run();
    let mut node = log_in(&token);
    node.subscribe(TOPIC);
    expect_nothing_more(&mut node);
}

#[test]
fn a_host_that_cannot_store_is_offline() {
    let mut gateway = Gateway::stopped(&["--sparkplug-host", "historian"]);
    gateway.engine = "embedded".into();
    gateway.run();
    gateway.stop();
    gateway.arguments.extend(["--min-free".into(), "1000PB".into()]);
    gateway.run_until("/healthz");
    assert!(state(&mut watch(&gateway.mqtt.address(), "node"), false, 0).0.retain);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_retains_whether_the_host_is_there() {
    for entry in ["version = '5'", "version = '3.1.1'\ngroup = 'g'\ntopics = 'spBv1.0/plant/#'"] {
        let broker = Mosquitto::start();
        let address = broker.port.address();
        let is_retained =
            |online, since| state(&mut watch(&address, "late"), online, since).0.retain;
        let mut node = watch(&address, "node");
        let mut gateway = Gateway::stopped(&["--sparkplug-host", "historian"]);
        gateway.configure(&format!("[[subscribe]]\nurl = '{}'\n{entry}", broker.url()));
        gateway.run();
        let first = state(&mut node, true, 0).1;
        assert!(is_retained(true, first));

        // A late will, and then that of a gateway whose clock is ahead.
        set_offline(&mut node, first - 1);
        assert_eq!(state(&mut node, true, 0).1, first);
        set_offline(&mut node, first + 60_000);
        let second = state(&mut node, true, first + 60_000).1;
        gateway.kill();
        assert_eq!(state(&mut node, false, second).1, second);
        assert!(is_retained(false, second));

        gateway.run();
        let third = state(&mut node, true, 0).1;
        gateway.stop();
        assert!(state(&mut node, false, third).1 >= third && is_retained(false, third));
        gateway.run();
        assert!(gateway.rejects().is_empty());
    }
}

#[test]
fn an_id_that_is_no_topic_level_is_refused() {
    for id in ["", "a/b", "#"] {
        let output = saltline().args(["serve", "--sparkplug-host", id]).output().unwrap();
        assert!(String::from_utf8_lossy(&output.stderr).contains("host's id has 1 to 255 bytes"));
    }
}
