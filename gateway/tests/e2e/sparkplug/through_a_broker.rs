//! A broker keeps no birth for a gateway that is away.

use rumqttc::v5::mqttbytes::QoS;

use super::payload::{Metric, alias, declared};
use super::{Node, ONLINE, codes, rebirth_requests, replay, stored};
use crate::harness::{Gateway, wait_until};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::{MqttClient, publish_packet};

impl Node {
    /// At QoS 0, as Sparkplug has it.
    fn tell(&mut self, kind: &str, metrics: &[Metric]) {
        let (topic, payload) = self.next(kind, metrics);
        self.client.send(&publish_packet(QoS::AtMostOnce, 0, &topic, payload));
        self.client.ping();
    }
}

#[track_caller]
fn expect(gateway: &Gateway, metric: &str, values: &[u64]) {
    let last = values.last().unwrap();
    wait_until("the last value is stored", || {
        stored(gateway, "g/n", metric).iter().any(|n| n == last)
    });
    assert_eq!(stored(gateway, "g/n", metric), values);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_birth_is_doubted_only_where_another_may_have_been_missed() {
    let broker = Mosquitto::start();
    let mut gateway = Gateway::start_with(&["--subscribe", &broker.url()]);
    let mut node = Node::connect(&broker.port.address());
    node.tell("NBIRTH", &[declared("a", 1, 0)]);
    node.tell("NDATA", &[alias(1).int(1)]);
    expect(&gateway, "a", &[0, 1]);
    node.tell("NDATA", &[alias(1).int(2)]);
    expect(&gateway, "a", &[0, 1, 2]);
    assert_eq!(rebirth_requests(&gateway), 0);
    // Two messages change places.
    for (seq, value) in [(3, 3), (2, 4), (4, 5)] {
        node.seq = seq;
        node.tell("NDATA", &[alias(1).int(value)]);
    }
    expect(&gateway, "a", &[0, 1, 2, 3, 4, 5]);

    // Data is missed, which only the next birth can show.
    gateway.stop();
    node.tell("NDATA", &[alias(1).int(6)]);
    gateway.run();
    node.tell("NDATA", &[alias(1).int(7)]);
    wait_until("it is kept", || codes(&gateway) == ["no_birth"]);
    replay(&gateway);
    assert_eq!(codes(&gateway).len(), 1);
    node.tell("NBIRTH", &[declared("a", 1, 8)]);
    expect(&gateway, "a", &[0, 1, 2, 3, 4, 5, 8]);
    replay(&gateway);
    expect(&gateway, "a", &[0, 1, 2, 3, 4, 5, 7, 8]);

    // A birth is missed.
    gateway.stop();
    node.tell("NBIRTH", &[declared("b", 1, 20)]);
    node.tell("NDATA", &[alias(1).int(21)]);
    gateway.run();
    node.tell("NDATA", &[alias(1).int(22)]);
    node.tell("NBIRTH", &[declared("b", 1, 23)]);
    expect(&gateway, "b", &[23]);
    wait_until("it is kept", || codes(&gateway) == ["no_birth"]);
    replay(&gateway);
    expect(&gateway, "a", &[0, 1, 2, 3, 4, 5, 7, 8]);
    assert_eq!(codes(&gateway), ["no_birth"]);
}

#[test]
#[ignore = "needs mosquitto"]
fn after_an_outage_a_quiet_node_is_asked_and_the_next_seq_proves_nothing() {
    let broker = Mosquitto::start();
    let mut gateway = Gateway::start_with(&["--subscribe", &broker.url()]);
    let mut commands = MqttClient::connect(&broker.port.address(), "commands");
    commands.subscribe("spBv1.0/g/NCMD/n");
    let mut node = Node::connect(&broker.port.address());
    node.tell("NBIRTH", &[declared("temp", 1, 20), declared("bar", 2, 2)]);
    expect(&gateway, "temp", &[20]);
    gateway.stop();
    node.tell("NBIRTH", &[declared("bar", 1, 2), declared("temp", 2, 20)]);
    gateway.run();
    assert_eq!(commands.message().0, "spBv1.0/g/NCMD/n");
    node.tell("NDATA", &[alias(1).int(3)]);
    wait_until("it is kept", || codes(&gateway) == ["no_birth"]);
    assert_eq!(stored(&gateway, "g/n", "temp"), [20]);
    assert_eq!(stored(&gateway, "g/n", ONLINE), [true]);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_new_connection_to_the_broker_is_an_outage_too() {
    let broker = Mosquitto::start();
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(&format!("[[subscribe]]\nurl = '{}'\nclient_id = 'gw'", broker.url()));
    gateway.run();
    let mut commands = MqttClient::connect(&broker.port.address(), "commands");
    commands.subscribe("spBv1.0/g/NCMD/n");
    let mut node = Node::connect(&broker.port.address());
    node.tell("NBIRTH", &[declared("temp", 1, 20)]);
    expect(&gateway, "temp", &[20]);
    drop(MqttClient::connect(&broker.port.address(), "gw"));
    assert_eq!(commands.message().0, "spBv1.0/g/NCMD/n");
    node.tell("NDATA", &[alias(1).int(3)]);
    wait_until("it is kept", || codes(&gateway) == ["no_birth"]);
    assert_eq!(stored(&gateway, "g/n", "temp"), [20]);
}
