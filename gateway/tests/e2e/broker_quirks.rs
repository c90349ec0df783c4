//! Subscribing to brokers that grant less than they are asked for, or have ways of their own.

use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::time::Duration;

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Filter, Packet};
use rustix::process::Signal;

use crate::harness::{Gateway, Port, wait_until};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::{MqttClient, encode, publish_packet};

fn subscribing(url: &str, settings: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(&format!("[[subscribe]]\nurl = '{url}'\n{settings}"));
    gateway.run_until("/healthz");
    gateway
}

fn get(gateway: &Gateway, path: &str) -> String {
    gateway.request(Method::GET, path).send().unwrap().text().unwrap()
}

fn wait_until_ready(gateway: &Gateway) {
    wait_until("it has subscribed", || get(gateway, "/readyz") == "ready\n");
}

/// How often the session was lost, the session was short, and QoS 0 was granted.
fn warnings(gateway: &Gateway) -> [u32; 3] {
    let metrics = get(gateway, "/metrics");
    ["session_lost", "session_short", "qos_0"].map(|cause| {
        let series = format!("saltline_broker_warnings_total{{cause=\"{cause}\"}} ");
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse().ok()).unwrap()
    })
}

fn reading(qos: QoS, n: u16) -> Packet {
    publish_packet(qos, n, "devices/a/telemetry", format!(r#"{{"n":{n}}}"#))
}

/// A gateway, and the broker's end of its connection, for what Mosquitto cannot be made to do.
/// The port must outlive the gateway, which would otherwise reconnect to the server of another test.
fn scripted(settings: &str, connack_properties: &[u8]) -> (Port, Gateway, MqttClient) {
    let port = Port::reserve();
    let listener = TcpListener::bind(port.address()).unwrap();
    let (gateway, broker) = std::thread::scope(|scope| {
        let broker = scope.spawn(|| {
            let mut broker = MqttClient::over(listener.accept().unwrap().0);
            assert!(matches!(broker.receive(), Some(Packet::Connect(..))));
            let length = connack_properties.len() as u8;
            let connack = [&[0x20, 3 + length, 0, 0, length], connack_properties].concat();
            broker.stream.write_all(&connack).unwrap();
            broker
        });
        (subscribing(&format!("mqtt://{}", port.address()), settings), broker.join().unwrap())
    });
    (port, gateway, broker)
}

/// Answers each filter of the next SUBSCRIBE with `code`.
fn answer(broker: &mut MqttClient, code: u8) -> Vec<Filter> {
    let request = loop {
        match broker.receive().unwrap() {
            Packet::Subscribe(request) => break request,
            _ => broker.stream.write_all(&[0xd0, 0]).unwrap(),
        }
    };
    let ([high, low], codes) = (request.pkid.to_be_bytes(), vec![code; request.filters.len()]);
    let suback = [vec![0x90, 3 + codes.len() as u8, high, low, 0], codes].concat();
    broker.stream.write_all(&suback).unwrap();
    request.filters
}

#[test]
#[ignore = "needs mosquitto"]
fn what_came_just_before_the_broker_died_is_stored_and_the_lost_session_is_reported() {
    for version in ["5", "3.1.1"] {
        let mut broker = Mosquitto::start();
        let mut gateway = subscribing(&broker.url(), &format!("version = '{version}'"));
        wait_until_ready(&gateway);
        gateway.stop();
        gateway.run();
        assert_eq!(warnings(&gateway), [0; 3]);

        // Frozen, it finds the messages and the end of the connection in one go.
        gateway.signal(Signal::STOP);
        let mut device = MqttClient::connect(&broker.port.address(), "device");
        for n in 1..=7 {
            device.send(&reading(QoS::AtMostOnce, n));
        }
        device.ping();
        device.ping();
        broker.kill();
        gateway.signal(Signal::CONT);
        wait_until("the gateway notices", || get(&gateway, "/readyz").contains("is away"));
        assert_eq!(gateway.values("a", "n"), Vec::from_iter(1..=7), "{version}");

        broker.run("allow_anonymous true\nmax_qos 0");
        wait_until_ready(&gateway);
        assert_eq!(warnings(&gateway), [1, 0, 1]);
        let log = gateway.log();
        assert!(log.contains("has lost the gateway's session") && log.contains("only QoS 0"));
    }
}

#[test]
fn a_queue_of_emqx_is_stored_and_its_last_words_too() {
    let (_port, gateway, mut broker) = scripted("topics = '$queue/devices/#'", &[]);
    let filter = &answer(&mut broker, 1)[0];
    assert_eq!((&*filter.path, filter.nolocal), ("$queue/devices/#", false));
    broker.send(&reading(QoS::AtLeastOnce, 1));
    broker.ack();
    assert_eq!(gateway.values("a", "n"), [1]);
    let shutting_down = [0xe0, 2, 0x8b, 0];
    let last = [&encode(&reading(QoS::AtMostOnce, 2))[..], &shutting_down].concat();
    broker.stream.write_all(&last).unwrap();
    broker.stream.shutdown(Shutdown::Write).unwrap();
    wait_until("the gateway notices", || get(&gateway, "/readyz").contains("is away"));
    assert_eq!(gateway.values("a", "n"), [1, 2]);
}

#[test]
fn acknowledgements_to_a_broker_that_has_closed_cost_nothing_that_it_sent() {
    let (_port, gateway, mut broker) = scripted("", &[]);
    answer(&mut broker, 1);
    wait_until_ready(&gateway);
    let qos = |n| if n % 10 == 1 { QoS::AtLeastOnce } else { QoS::AtMostOnce };
    let packets = Vec::from_iter((1..=500).flat_map(|n| encode(&reading(qos(n), n))));
    // Frozen, it finds the messages and the end of the connection in one go.
    gateway.signal(Signal::STOP);
    broker.stream.write_all(&packets).unwrap();
    drop(broker);
    gateway.signal(Signal::CONT);
    wait_until("the gateway notices", || get(&gateway, "/readyz").contains("is away"));
    assert_eq!(gateway.values("a", "n"), Vec::from_iter(1..=500));
}

#[test]
fn no_keep_alive_is_no_loop_and_no_session_is_reported() {
    let (keep_alive, session_expiry) = ([0x13, 0, 0], [0x11, 0, 0, 0, 0]);
    let (_port, gateway, mut broker) = scripted("", &[&keep_alive[..], &session_expiry].concat());
    answer(&mut broker, 1);
    let mut pings = 0;
    while let Ok(packet) = broker.receive_within(Duration::from_millis(500)) {
        pings += 1;
        assert!(pings == 1 && matches!(packet, Some(Packet::PingReq(_))), "{packet:?}");
        broker.stream.write_all(&[0xd0, 0]).unwrap();
    }
    wait_until_ready(&gateway);
    assert_eq!(warnings(&gateway), [0, 1, 0]);
    assert!(gateway.log().contains("session expiry to 0 s"));
}

#[test]
fn filters_go_eight_at_a_time_and_a_refusal_says_what_to_set() {
    let topics: Vec<_> = (0..17).map(|n| format!("site-{n}/#")).collect();
    let (_port, gateway, mut broker) = scripted(&format!("topics = {topics:?}"), &[]);
    assert_eq!([1, 1, 0x87].map(|code| answer(&mut broker, code).len()), [8, 8, 1]);
    wait_until("the refusal shows", || get(&gateway, "/readyz").contains(r#"[\"site-16/#\"]"#));

    let (_port, gateway, mut broker) = scripted("", &[]);
    answer(&mut broker, 0x87);
    wait_until("the remedy shows", || gateway.log().contains("acl.conf"));
}
