//! Commands: stored before they are accepted, and kept until their device has acknowledged them.

use std::sync::mpsc;
use std::time::Duration;

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Connect, ConnectProperties, Filter, Packet, PubAck, PubAckReason, Publish, Subscribe,
};
use saltline_sdk::{Client, ClientBuilder, Timestamp};
use serde_json::Value;

use crate::harness::{Gateway, TIMEOUT, fresh_hbase_table, wait_until};
use crate::mqtt_client::MqttClient;

const TOPIC: &str = "devices/a/commands";

fn post(gateway: &Gateway, target: &str, body: &str) -> (u16, String) {
    let (device, query) = target.split_once('?').unwrap_or((target, ""));
    gateway.call(Method::POST, &format!("/devices/{device}/commands?{query}"), body)
}

/// Returns its id.
fn send(gateway: &Gateway, target: &str, body: &str) -> String {
    let (status, answer) = post(gateway, target, body);
    assert_eq!(status, 202, "{answer}");
    serde_json::from_str::<Value>(&answer).unwrap()["id"].as_str().unwrap().into()
}

/// Oldest first.
fn states(gateway: &Gateway, device: &str) -> Vec<String> {
    let list = gateway.json(&format!("/devices/{device}/commands"));
    let newest_first = list["commands"].as_array().unwrap().iter();
    newest_first.rev().map(|command| command["state"].as_str().unwrap().into()).collect()
}

fn wait_for_states(gateway: &Gateway, device: &str, expected: &[&str]) {
    wait_until(&format!("{device} has {expected:?}"), || states(gateway, device) == expected);
}

fn subscriber(gateway: &Gateway, client_id: &str, filter: &str) -> MqttClient {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), client_id);
    client.subscribe(filter);
    client
}

fn receive(client: &mut MqttClient) -> Publish {
    match client.receive() {
        Some(Packet::Publish(publish)) => publish,
        other => panic!("expected a command, got {other:?}"),
    }
}

/// Acknowledges the next message, and returns its payload.
pub fn take(client: &mut MqttClient) -> String {
    let publish = receive(client);
    client.send(&Packet::PubAck(PubAck::new(publish.pkid, None)));
    String::from_utf8(publish.payload.into()).unwrap()
}

/// A connection to a session that outlives it.
fn resume(gateway: &Gateway, max_packet_size: Option<u32>) -> MqttClient {
    let mut client =
        MqttClient::over(std::net::TcpStream::connect(gateway.mqtt.address()).unwrap());
    let session_expiry_interval = Some(3600);
    let properties =
        Some(ConnectProperties { session_expiry_interval, max_packet_size, ..Default::default() });
    let connect = Connect { keep_alive: 0, client_id: "a".into(), clean_start: false, properties };
    client.send(&Packet::Connect(connect, None, None));
    assert!(matches!(client.receive(), Some(Packet::ConnAck(_))));
    client
}

#[test]
fn a_command_waits_through_a_crash_for_a_device_that_has_never_connected() {
    let mut gateway = Gateway::start();
    let id = gateway.stdout(&["send", "a", "setpoint=-22.50", "mode=eco"]);
    send(&gateway, "a?expires=1s", r#""too late""#);
    gateway.stdout(&["send", "a", "--json", "[1e999, 2]", "--expires", "1h"]);
    gateway.kill();
    gateway.run();
    wait_for_states(&gateway, "a", &["pending", "expired", "pending"]);

    // Without an acknowledgement it stays, and a connection that hangs keeps it from no other.
    let mut hanging = subscriber(&gateway, "hanging", TOPIC);
    let first = receive(&mut hanging);
    assert_eq!((&first.topic[..], first.qos), (TOPIC.as_bytes(), QoS::AtLeastOnce));
    let pairs = first.properties.unwrap().user_properties;
    assert_eq!(pairs, [("command-id".into(), id.trim().into())]);
    assert_eq!(states(&gateway, "a"), ["pending", "expired", "pending"]);
    let mut device = subscriber(&gateway, "device", TOPIC);
    assert_eq!(take(&mut device), r#"{"setpoint":-22.50,"mode":"eco"}"#);
    assert_eq!(take(&mut device), "[1e999, 2]");
    wait_for_states(&gateway, "a", &["delivered", "expired", "delivered"]);

    gateway.kill();
    gateway.run();
    let mut device = subscriber(&gateway, "device", TOPIC);
    send(&gateway, "a", "4");
    assert_eq!(take(&mut device), "4");
    let listed = gateway.stdout(&["commands", "a"]);
    assert!(listed.contains(id.trim()) && listed.contains("expired"), "{listed}");
}

#[test]
fn a_session_gets_each_command_once_and_one_too_large_for_it_holds_up_no_other() {
    let gateway = Gateway::start();
    resume(&gateway, None).subscribe(TOPIC);
    for _ in 0..40 {
        send(&gateway, "a", &format!("{:?}", "x".repeat(300)));
    }
    send(&gateway, "a", "1");
    let mut device = resume(&gateway, Some(200));
    let first = receive(&mut device);
    assert_eq!(first.payload, "1");
    device.subscribe(TOPIC);
    send(&gateway, "a", "2");
    assert_eq!(take(&mut device), "2");
    device.send(&Packet::PubAck(PubAck::new(first.pkid, None)));
    wait_for_states(&gateway, "a", &[&["pending"; 40][..], &["delivered"; 2]].concat());
    device.ping();
}

#[test]
fn one_who_watches_uses_no_command_up_and_qos_0_takes_it() {
    let gateway = Gateway::start();
    let mut watchers = ["#", "devices/+/commands", "devices/a/#", "devices/a/+"]
        .map(|filter| subscriber(&gateway, filter, filter));
    send(&gateway, "a", "1");
    for watcher in &mut watchers {
        assert_eq!(take(watcher), "1");
        watcher.ping();
    }
    let mut device = MqttClient::connect(&gateway.mqtt.address(), "a");
    let filters = [TOPIC, "#"].map(|filter| Filter::new(filter, QoS::AtMostOnce));
    device.send(&Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new_many(filters, None) }));
    assert!(matches!(device.receive(), Some(Packet::SubAck(_))));
    assert_eq!(receive(&mut device).payload, "1");
    for n in ["2", "3"] {
        send(&gateway, "a", n);
        assert_eq!(receive(&mut device).payload, n);
        assert_eq!(take(&mut watchers[0]), n);
    }
    wait_for_states(&gateway, "a", &["delivered"; 3]);
}

#[test]
fn one_member_of_a_shared_subscription_gets_a_command() {
    let gateway = Gateway::start();
    let mut members = ["1", "2"].map(|id| subscriber(&gateway, id, &format!("$share/g/{TOPIC}")));
    send(&gateway, "a", "1");
    let has_it = |member: &mut MqttClient| member.receive_within(Duration::from_millis(10)).is_ok();
    let mut first = None;
    wait_until("one has it", || {
        first = members.iter_mut().position(has_it);
        first.is_some()
    });
    let mut members = Vec::from(members);
    let leaving = members.remove(first.unwrap());
    members[0].ping();
    drop(leaving);
    assert_eq!(take(&mut members[0]), "1");
}

#[test]
fn tokens_say_who_sends_and_who_takes() {
    let gateway = Gateway::start_with(&["--auth=required"]);
    let create = |flags: &[&str]| -> String {
        gateway.stdout(&[&["token", "create"], flags].concat()).trim().into()
    };
    let connect = |flags: &[&str]| {
        MqttClient::log_in(&gateway.mqtt.address(), "c", ("u", &create(flags)), None).0
    };
    let sender = create(&["--publish", "devices/north/+/commands"]);
    let run = |command: &[&str]| gateway.command(&[command, &["--token", &sender]].concat());
    let mut reader = connect(&["--read"]);
    reader.subscribe("devices/north/1/commands");
    assert!(run(&["send", "north/1", "n=1"]).status.success());
    assert!(run(&["commands", "north/1"]).status.success());
    assert!(!run(&["send", "south/1", "n=1"]).status.success());
    assert_eq!(take(&mut reader), r#"{"n":1}"#);
    reader.ping();

    send(&gateway, "north%2F2", "2");
    send(&gateway, "south%2F1", "3");
    let mut own = connect(&["--device", "north/2"]);
    assert!(!own.try_subscribe("devices/north/1/commands"));
    own.subscribe("devices/north/2/commands");
    assert_eq!(take(&mut own), "2");
    wait_for_states(&gateway, "north%2F2", &["delivered"]);
    let mut bridge = connect(&["--prefix", "north/"]);
    bridge.subscribe("devices/+/+/commands");
    assert_eq!(take(&mut bridge), r#"{"n":1}"#);
    wait_for_states(&gateway, "north%2F1", &["delivered"]);
    bridge.publish(1, "devices/north/2/commands", "forged");
    assert_ne!(bridge.ack().reason, PubAckReason::Success);
    own.ping();
    bridge.ping();
    assert_eq!(states(&gateway, "south%2F1"), ["pending"]);

    let mut boards = [["--device", "south/2"], ["--prefix", "south/"], ["--device", "south/1"]]
        .map(|flags| connect(&flags));
    boards.iter_mut().for_each(|board| board.subscribe("v1/devices/me/rpc/request/+"));
    let request = receive(&mut boards[2]);
    let number = str::from_utf8(&request.topic).unwrap().strip_prefix("v1/devices/me/rpc/request/");
    assert!(number.unwrap().parse::<i32>().is_ok() && request.payload == "3");
    boards[2].send(&Packet::PubAck(PubAck::new(request.pkid, None)));
    wait_for_states(&gateway, "south%2F1", &["delivered"]);
    boards.iter_mut().for_each(MqttClient::ping);
    let mut short = connect(&["--device", "south/3"]);
    short.subscribe("v2/r/req/+");
    send(&gateway, "south%2F3", "4");
    assert!(receive(&mut short).topic.starts_with(b"v2/r/req/"));
}

#[test]
fn commands_go_with_their_device() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"v":1}"#);
    for device in ["a", "ab", "never"] {
        send(&gateway, device, "1");
    }
    gateway.stdout(&["delete", "a", "--from", "0", "--to", "1"]);
    assert_eq!(states(&gateway, "a"), ["pending"]);
    for device in ["a", "never"] {
        let (status, _) =
            gateway.call(Method::DELETE, &format!("/devices/{device}/points?from=0"), "");
        assert_eq!(status, 204);
    }
    assert_eq!(["a", "ab", "never"].map(|device| states(&gateway, device).len()), [0, 1, 0]);
    let mut device = subscriber(&gateway, "a", TOPIC);
    send(&gateway, "a", "2");
    assert_eq!(take(&mut device), "2");
}

#[test]
fn a_full_queue_refuses_and_what_has_ended_makes_room() {
    let gateway = Gateway::start();
    for (target, body, status, cause) in [
        ("a", "{".into(), 400, "not JSON"),
        ("a", String::new(), 400, "not JSON"),
        ("a", "1".repeat(65_537), 413, "over the limit"),
        ("a?expires=0s", "1".into(), 400, "not in the future"),
        ("a%2F%23", "1".into(), 400, "+ or #"),
    ] {
        let answer = post(&gateway, target, &body);
        assert!(answer.0 == status && answer.1.contains(cause), "{answer:?}");
    }
    assert!(!gateway.command(&["send", "a", "n=1", "n=2"]).status.success());
    let body = |n: usize| format!("{n}{}", " ".repeat(65_000));
    let taken = (0..100).take_while(|&n| post(&gateway, "a", &body(n)).0 == 202).count();
    assert_eq!((taken, post(&gateway, "a", &body(0)).0), (64, 429));
    send(&gateway, "b", "1");

    let mut device = subscriber(&gateway, "a", TOPIC);
    (0..64).for_each(|n| assert!(take(&mut device) == body(n), "{n}"));
    wait_for_states(&gateway, "a", &["delivered"; 64]);
    let newest = send(&gateway, "a", &body(64));
    let first = gateway.json("/devices/a/commands?limit=60");
    assert_eq!(first["commands"][0]["id"], newest);
    let rest =
        gateway.json(&format!("/devices/a/commands?cursor={}", first["next"].as_str().unwrap()));
    assert!(rest["next"].is_null() && rest["commands"].as_array().unwrap().len() == 4);
    assert!(rest["commands"][3]["payload"] == body(1));
}

fn sdk(gateway: &Gateway) -> ClientBuilder {
    Client::builder(format!("mqtt://{}", gateway.mqtt.address()))
}

#[test]
fn the_sdk_acknowledges_once_its_callback_has_returned() {
    let mut gateway = Gateway::start();
    let id = send(&gateway, "a", "1");
    let ((began, calls), (finish, finishing)) = (mpsc::channel(), mpsc::channel());
    let finishing = std::sync::Mutex::new(finishing);
    let handle = move |command: &saltline_sdk::Command| {
        began.send(command.clone()).unwrap();
        finishing.lock().unwrap().recv().unwrap()
    };
    let client = sdk(&gateway).on_command("a", handle).open_in_memory().unwrap();
    let first = calls.recv_timeout(TIMEOUT).unwrap();
    assert_eq!((&*first.device, first.id, &*first.payload), ("a", Some(id), &b"1"[..]));
    client.write_point("a", Timestamp::now(), [("v", 1)]).unwrap();
    client.flush_blocking(TIMEOUT).unwrap();
    assert_eq!(states(&gateway, "a"), ["pending"]);

    // The gateway sends it again, and the program does not see it twice.
    gateway.kill();
    finish.send(()).unwrap();
    gateway.run();
    send(&gateway, "a", "2");
    assert_eq!(calls.recv_timeout(TIMEOUT).unwrap().payload, b"2");
    finish.send(()).unwrap();
    wait_for_states(&gateway, "a", &["delivered"; 2]);
}

#[test]
fn the_sdk_counts_a_panic_of_its_callback_and_the_command_comes_again() {
    let gateway = Gateway::start();
    let handle = |command: &saltline_sdk::Command| assert_ne!(command.payload, b"1");
    let client = sdk(&gateway).on_command("a", handle).open_in_memory().unwrap();
    send(&gateway, "a", "1");
    wait_until("it is counted", || client.stats().command_panics == 1);
    send(&gateway, "a", "2");
    wait_for_states(&gateway, "a", &["pending", "delivered"]);
    drop(client);
    let client = sdk(&gateway).on_command("a", |_| ()).open_in_memory().unwrap();
    wait_for_states(&gateway, "a", &["delivered"; 2]);
    assert_eq!(client.stats().command_panics, 0);
}

#[test]
fn the_sdk_says_when_its_token_gets_no_commands_and_still_writes() {
    let gateway = Gateway::start_with(&["--auth=required"]);
    let token = gateway.stdout(&["token", "create", "--device", "a"]);
    let client = sdk(&gateway).token(token).on_command("b", |_| ()).open_in_memory().unwrap();
    wait_until("it is refused", || {
        client.stats().command_obstacle.is_some_and(|text| text.contains("devices/b/commands"))
    });
    client.write_point("a", Timestamp::now(), [("v", 1)]).unwrap();
    client.flush_blocking(TIMEOUT).unwrap();
    assert!(sdk(&gateway).on_command("a/+", |_| ()).open_in_memory().is_err());
}

#[test]
fn many_devices_get_their_own_commands_in_order() {
    let gateway = Gateway::start();
    let (sender, calls) = mpsc::channel();
    let add = |builder: ClientBuilder, device| {
        let sender = sender.clone();
        builder.on_command(format!("d{device}"), move |it| sender.send(it.clone()).unwrap())
    };
    let _client = (0..20).fold(sdk(&gateway), add).open_in_memory().unwrap();
    std::thread::scope(|scope| {
        for device in 0..20 {
            let (gateway, device) = (&gateway, format!("d{device}"));
            scope.spawn(move || (0..15).for_each(|n| drop(send(gateway, &device, &n.to_string()))));
        }
    });
    let mut counts = std::collections::BTreeMap::<String, u32>::new();
    for _ in 0..300 {
        let command = calls.recv_timeout(TIMEOUT).unwrap();
        let count = counts.entry(command.device).or_default();
        assert_eq!(command.payload, count.to_string().as_bytes());
        *count += 1;
    }
    counts.keys().for_each(|device| wait_for_states(&gateway, device, &["delivered"; 15]));
}

#[test]
#[ignore = "needs HBase"]
fn on_hbase_a_command_reaches_a_device_on_another_gateway() {
    let table = fresh_hbase_table().expect("SALTLINE_TEST_HBASE");
    let [serving, sending] = [(); 2].map(|()| {
        let mut gateway = Gateway::stopped(&[]);
        gateway.engine.clone_from(&table);
        gateway.run();
        gateway
    });
    send(&sending, "a", "0");
    let mut device = subscriber(&serving, "a", TOPIC);
    assert_eq!(take(&mut device), "0");
    for body in ["1", "2", "3", "4", "5"] {
        send(&sending, "a", body);
        assert_eq!(take(&mut device), body);
    }
    wait_for_states(&sending, "a", &["delivered"; 6]);
}
