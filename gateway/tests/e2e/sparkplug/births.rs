//! Which birth a message is read with: after a restart, in a replay, and on another gateway.

use std::time::Instant;

use reqwest::Method;

use super::payload::{alias, bd_seq, declared, from_hex, named};
use super::{Node, ONLINE, START, codes, rebirth_requests, replay, stored};
use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

#[test]
fn births_survive_a_kill_and_end_with_the_next_one() {
    let mut gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("a", 1, 10)]);
    node.send("DBIRTH/pump", &[declared("p", 2, 20)]);
    gateway.kill();
    gateway.run();
    node.reconnect(&gateway.mqtt.address());
    node.send("NDATA", &[alias(1).int(11)]);
    node.send("DDATA/pump", &[alias(2).int(21)]);
    assert_eq!((codes(&gateway).len(), rebirth_requests(&gateway)), (0, 0));

    node.send("NBIRTH", &[declared("b", 1, 30)]);
    node.send("NDATA", &[alias(1).int(31)]);
    node.send("DDATA/pump", &[alias(2).int(22)]);
    // Even one that cannot be read.
    node.client.publish(1, "spBv1.0/g/NBIRTH/n", [0x12, 9]);
    node.client.ack();
    node.send("NDATA", &[alias(1).int(40)]);
    assert_eq!(stored(&gateway, "g/n", "a"), [10, 11]);
    assert_eq!(stored(&gateway, "g/n", "b"), [30, 31]);
    assert_eq!(stored(&gateway, "g/n/pump", "p"), [20, 21]);
    assert_eq!(codes(&gateway), ["no_birth", "invalid_sparkplug", "no_birth"]);
}

#[test]
fn a_replay_reads_each_reject_with_the_birth_that_held_for_it() {
    let mut gateway = Gateway::start_with(&["--max-devices", "1"]);
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("DDATA/pump", &[alias(1).int(0)]);
    node.send("NBIRTH", &[]);
    for (name, value) in [("a", 10), ("b", 20)] {
        node.send("DBIRTH/pump", &[declared(name, 1, value)]);
        node.send("DDATA/pump", &[alias(1).int(value + 1)]);
    }
    assert_eq!(codes(&gateway)[1..], ["too_many_devices"; 4]);
    gateway.stop();
    gateway.arguments.clear();
    gateway.run();
    node.reconnect(&gateway.mqtt.address());
    node.send("NBIRTH", &[]);
    node.send("DBIRTH/pump", &[declared("c", 1, 30)]);
    replay(&gateway);
    node.send("DDATA/pump", &[alias(1).int(31)]);
    let values = ["a", "b", "c"].map(|name| stored(&gateway, "g/n/pump", name));
    assert_eq!(values, [[10, 11], [20, 21], [30, 31]]);
    assert_eq!(codes(&gateway), ["no_birth"]);
}

#[test]
fn messages_that_no_rule_read_are_replayed_with_the_births_among_them() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("built_in_rules = false");
    gateway.run();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("a", 1, 0)]);
    // More than a page of the log.
    for value in 1..1100 {
        let (topic, payload) = node.next("NDATA", &[alias(1).int(value)]);
        node.client.publish(value as u16, &topic, payload);
    }
    (1..1100).for_each(|_| _ = node.client.ack());
    node.send("NBIRTH", &[declared("b", 1, 20)]);
    node.send("NDATA", &[alias(1).int(21)]);
    node.seq += 5;
    node.send("NDATA", &[alias(1).int(22)]);
    gateway.stop();
    gateway.configure("");
    gateway.run();
    replay(&gateway);
    assert_eq!(stored(&gateway, "g/n", "a"), Vec::from_iter(0..1100));
    assert_eq!(stored(&gateway, "g/n", "b"), [20, 21]);
    assert_eq!(codes(&gateway), ["no_birth"]);
}

#[test]
fn a_death_counts_only_for_its_own_connection() {
    let mut gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    let online =
        |gateway: &Gateway| ["g/n", "g/n/a", "g/n/b"].map(|id| stored(gateway, id, ONLINE));
    node.send("NBIRTH", &[bd_seq(1)]);
    // It has started afresh, and the will of before is late.
    node.send("NBIRTH", &[bd_seq(0)]);
    ["DBIRTH/a", "DBIRTH/b", "DDEATH/b"].iter().for_each(|kind| node.send(kind, &[]));
    [1, 255].into_iter().for_each(|number| node.send("NDEATH", &[bd_seq(number)]));
    assert_eq!(online(&gateway), [vec![true, true], vec![true], vec![true, false]]);
    gateway.stop();
    gateway.run();
    node.reconnect(&gateway.mqtt.address());
    (0..2).for_each(|_| node.send("NDEATH", &[bd_seq(0)]));
    assert_eq!(online(&gateway), [vec![true, true, false], vec![true, false], vec![true, false]]);
    node.send("DDATA/a", &[named("v", 3).int(1)]);
    assert_eq!(online(&gateway).map(|all| all.last() == Some(&true.into())), [true, true, false]);
    assert!(codes(&gateway).is_empty());
}

#[test]
fn a_device_that_is_not_born_again_goes_offline() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[bd_seq(0)]);
    node.send("DBIRTH/old", &[]);
    node.send("NBIRTH", &[bd_seq(1)]);
    assert_eq!(stored(&gateway, "g/n/old", ONLINE), [true, false]);
    ["DBIRTH/kept", "DBIRTH/dropped"].iter().for_each(|kind| node.send(kind, &[]));
    node.send("NBIRTH", &[bd_seq(1)]);
    ["DBIRTH/kept", "NDATA"].iter().for_each(|kind| node.send(kind, &[]));
    let online = ["g/n/old", "g/n/kept", "g/n/dropped"].map(|id| stored(&gateway, id, ONLINE));
    assert_eq!(online, [[true, false], [true, true], [true, false]]);
}

#[test]
fn a_node_on_the_listener_is_offline_after_a_restart_until_it_is_heard() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.run();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("a", 1, 0)]);
    node.send("DBIRTH/pump", &[]);
    for _ in 0..2 {
        gateway.kill();
        gateway.run();
        assert_eq!(["g/n", "g/n/pump"].map(|id| stored(&gateway, id, ONLINE)), [[true, false]; 2]);
    }
    node.reconnect(&gateway.mqtt.address());
    node.send("NDATA", &[alias(1).int(1)]);
    assert_eq!(stored(&gateway, "g/n", ONLINE), [true, false, true]);
}

#[test]
fn a_birth_confirms_nothing_across_a_connection_that_was_missed() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[bd_seq(0), declared("a", 1, 0)]);
    for (old, new) in [(0, 1), (1, 3)] {
        node.send("NDEATH", &[bd_seq(old)]);
        node.send("NDATA", &[alias(1).int(10 + new)]);
        node.send("NBIRTH", &[bd_seq(new), declared("a", 1, new)]);
        replay(&gateway);
    }
    assert_eq!(stored(&gateway, "g/n", "a"), [0, 11, 1, 3]);
    assert_eq!(codes(&gateway), ["no_birth"]);
}

#[test]
fn births_are_asked_for_after_a_gap_and_not_too_often() {
    let gateway = Gateway::start();
    let mut commands = MqttClient::connect(&gateway.mqtt.address(), "commands");
    commands.subscribe("spBv1.0/g/NCMD/n");
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("a", 1, 0)]);
    for value in 1..300 {
        let (topic, payload) = node.next("NDATA", &[alias(1).int(value)]);
        node.client.publish(value as u16, &topic, payload);
    }
    (1..300).for_each(|_| _ = node.client.ack());
    assert_eq!(rebirth_requests(&gateway), 0);
    let start = Instant::now();
    for value in 300..320 {
        node.seq += 1;
        node.send("NDATA", &[alias(1).int(value)]);
    }
    assert!((1..=1 + start.elapsed().as_secs() / 5).contains(&rebirth_requests(&gateway)));
    let captured = "121a0a144e6f646520436f6e74726f6c2f52656269727468200b7001";
    assert_eq!(commands.message().1[7..], from_hex(captured));
    assert_eq!(stored(&gateway, "g/n", "a"), Vec::from_iter(0..320));
}

#[test]
fn a_delete_takes_values_out_of_rejects_and_a_device_s_birth_with_it() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    let delete = |path: &str| assert_eq!(gateway.call(Method::DELETE, path, "").0, 204);
    let sends = |node: &mut Node, device: &str| {
        let text = |text, time| named("t", 12).bytes(15, text).at(time);
        node.send(&format!("DBIRTH/{device}"), &[declared("a", 1, 0)]);
        let metrics = [text("first", START - 5000), text("second", START), alias(9).int(1)];
        node.send(&format!("DDATA/{device}"), &metrics);
    };
    let kept = |word: &str| {
        use base64::prelude::{BASE64_STANDARD, Engine};
        let holds = |reject: &&serde_json::Value| {
            let payload = BASE64_STANDARD.decode(reject["payload"].as_str().unwrap()).unwrap();
            String::from_utf8_lossy(&payload).contains(word)
        };
        gateway.rejects().iter().filter(holds).count()
    };
    node.send("NBIRTH", &[]);
    ["x", "y"].into_iter().for_each(|device| sends(&mut node, device));
    delete(&format!("/devices/g%2Fn%2Fx/points?from={}&to={}", START - 6000, START - 4000));
    assert_eq!([kept("first"), kept("second")], [1, 2]);
    delete("/devices/g%2Fn%2Fy/points?from=0");
    assert_eq!([kept("first"), kept("second")], [0, 1]);
    replay(&gateway);
    node.send("DDATA/y", &[alias(1).int(1)]);
    node.send("DDATA/x", &[alias(1).int(1)]);
    node.send("NDEATH", &[]);
    assert_eq!(stored(&gateway, "g/n/x", "t"), ["second"]);
    assert_eq!(stored(&gateway, "g/n/x", "a"), [0, 1]);
    assert!(gateway.points("g%2Fn%2Fy").is_empty());
}

#[test]
#[ignore = "needs HBase"]
fn two_gateways_on_hbase_follow_one_node() {
    let (mut one, mut other) = (Gateway::stopped(&[]), Gateway::stopped(&[]));
    assert_ne!(one.engine, "embedded", "set SALTLINE_TEST_HBASE");
    other.engine = one.engine.clone();
    [&mut one, &mut other].into_iter().for_each(Gateway::run);
    let mut node = Node::connect(&one.mqtt.address());
    let mut second = MqttClient::connect(&other.mqtt.address(), "node");
    for (name, value) in [("a", 10), ("b", 20)] {
        node.send("NBIRTH", &[bd_seq(value)]);
        node.send("DBIRTH/pump", &[declared(name, 1, value)]);
        std::mem::swap(&mut node.client, &mut second);
        node.send("DDATA/pump", &[alias(1).int(value + 1)]);
        node.send("NDEATH", &[bd_seq(value - 10)]);
        std::mem::swap(&mut node.client, &mut second);
    }
    assert_eq!(["a", "b"].map(|name| stored(&one, "g/n/pump", name)), [[10, 11], [20, 21]]);
    assert_eq!(stored(&one, "g/n/pump", ONLINE), [true, false, true]);
    assert!(codes(&one).is_empty());
}
