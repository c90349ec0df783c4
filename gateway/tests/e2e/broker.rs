//! Subscribing to a broker.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{Packet, Publish};
use rustix::process::Signal;
use saltline_sdk::{Client, Timestamp};

use crate::harness::{Gateway, Port, Process, TIMEOUT, saltline, wait_until};
use crate::mosquitto::Mosquitto;
use crate::mqtt_client::MqttClient;

fn subscribed(url: &str, settings: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure(&format!("[[subscribe]]\nurl = '{url}'\n{settings}"));
    gateway.run();
    gateway
}

/// Publishes `{"n":n}` for a device, and waits for the broker's answer.
fn send(broker: &Mosquitto, device: &str, n: u32) {
    let mut client = MqttClient::connect(&broker.port.address(), "device");
    client.publish(1, &format!("devices/{device}/telemetry"), format!(r#"{{"n":{n}}}"#));
    client.ack();
}

/// Messages keep their order, so a second copy of an earlier one would have come by then.
#[track_caller]
fn expect(gateway: &Gateway, device: &str, values: &[u32]) {
    let last = values.last().unwrap();
    wait_until("the last value is stored", || {
        gateway.values(device, "n").iter().any(|n| n == last)
    });
    assert_eq!(gateway.values(device, "n"), values);
}

fn readiness(gateway: &Gateway) -> String {
    gateway
        .request(Method::GET, "/readyz")
        .send()
        .and_then(|answer| answer.text())
        .unwrap_or_default()
}

#[test]
#[ignore = "needs mosquitto"]
fn sdk_points_arrive_once_through_a_broker_that_overflows_and_dies() {
    const POINTS: i64 = 200_000;
    let mut broker = Mosquitto::start();
    let mut gateway = Gateway::start_with(&["--subscribe", &broker.url()]);
    let spools = tempfile::tempdir().unwrap();
    let open = |n: i64| {
        Client::builder(broker.url()).batch_points(50).open(spools.path().join(n.to_string()))
    };
    let clients: Vec<_> = (0..40).map(|n| open(n).unwrap()).collect();
    let write = |points: std::ops::Range<i64>| {
        for n in points {
            let (client, time) =
                (&clients[n as usize % clients.len()], Timestamp::from_secs(1_700_000_000 + n));
            client.write_point("meter", time, [("n", n)]).unwrap();
        }
    };
    let queued = || clients.iter().map(|client| client.stats().queued).sum::<u64>();

    write(0..POINTS / 10);
    wait_until("receipts come back", || queued() == 0);
    gateway.stop();
    write(POINTS / 10..POINTS * 9 / 10);
    wait_until("the broker's queue overflows", || broker.log().contains("being dropped"));
    gateway.run();
    wait_until("the gateway is catching up", || queued() < POINTS as u64 * 7 / 10);
    // However far it has got, a frozen gateway cannot confirm the last tenth before the broker dies.
    gateway.signal(Signal::STOP);
    write(POINTS * 9 / 10..POINTS);
    broker.kill();
    assert!(queued() > 0);
    gateway.signal(Signal::CONT);
    broker.run("allow_anonymous true");
    clients.iter().for_each(|client| client.flush_blocking(TIMEOUT).unwrap());

    let values = gateway.values("meter", "n");
    assert_eq!(values.len() as i64, POINTS);
    assert!(values == (0..POINTS).collect::<Vec<_>>());
    assert!(gateway.rejects().is_empty());
}

#[test]
#[ignore = "needs mosquitto"]
fn the_session_outlasts_restarts_and_retained_values_are_not_readings() {
    for version in ["5", "3.1.1"] {
        let mut broker = Mosquitto::start();
        let retain = |n: u32| {
            let mut client = MqttClient::connect(&broker.port.address(), "device");
            let publish = Publish::new(
                "devices/a/telemetry",
                QoS::AtLeastOnce,
                format!(r#"{{"n":{n}}}"#),
                None,
            );
            client.send(&Packet::Publish(Publish { pkid: 1, retain: true, ..publish }));
            client.ack();
        };
        retain(0);
        let mut gateway = subscribed(&broker.url(), &format!("version = '{version}'"));
        retain(1);
        expect(&gateway, "a", &[1]);
        gateway.stop();
        retain(2);
        gateway.run();
        send(&broker, "a", 3);
        expect(&gateway, "a", &[1, 2, 3]);

        broker.kill();
        wait_until("the gateway notices", || readiness(&gateway).contains("is away"));
        broker.run("allow_anonymous true");
        wait_until("the gateway is back", || readiness(&gateway) == "ready\n");
        send(&broker, "a", 4);
        expect(&gateway, "a", &[1, 2, 3, 4]);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_killed_gateway_has_acknowledged_only_what_it_stored() {
    let broker = Mosquitto::start();
    let mut gateway = subscribed(&broker.url(), "");
    let mut client = MqttClient::connect(&broker.port.address(), "device");
    for round in 0..4 {
        for n in round * 500..(round + 1) * 500 {
            client.publish(
                1,
                "devices/a/telemetry",
                format!(r#"{{"ts":{},"n":{n}}}"#, 1_700_000_000 + n),
            );
            client.ack();
        }
        gateway.kill();
        gateway.run();
    }
    expect(&gateway, "a", &(0..2000).collect::<Vec<_>>());
}

#[test]
#[ignore = "needs mosquitto"]
fn overlapping_and_former_filters_store_a_message_once() {
    let broker = Mosquitto::start();
    let mut gateway = subscribed(&broker.url(), "");
    gateway.stop();
    let topics = "topics = ['devices/a/#', '+/a/telemetry', 'devices/+/telemetry']";
    gateway.configure(&format!("[[subscribe]]\nurl = '{}'\n{topics}", broker.url()));
    gateway.run();
    let mut client = MqttClient::connect(&broker.port.address(), "other");
    client.publish(1, "not/asked/for", "1");
    client.ack();
    (1..=2).for_each(|n| send(&broker, "a", n));
    expect(&gateway, "a", &[1, 2]);
    assert!(gateway.rejects().is_empty());
}

#[test]
#[ignore = "needs mosquitto"]
fn two_gateways_each_get_everything_or_share_it() {
    let broker = Mosquitto::start();
    let alone = ["", ""].map(|settings| subscribed(&broker.url(), settings));
    let sharing = ["group = 'g'"; 2].map(|settings| subscribed(&broker.url(), settings));
    (0..10).for_each(|n| send(&broker, "a", n));
    alone.iter().for_each(|gateway| expect(gateway, "a", &(0..10).collect::<Vec<_>>()));
    wait_until("each has half", || sharing.iter().all(|gateway| gateway.points("a").len() == 5));
}

/// Sends 2,000 bad messages and then a good one, which must be stored with nothing more sent.
fn bad_messages_hold_up_no_good_one(gateway: &Gateway, address: &str) {
    let mut client = MqttClient::connect(address, "device");
    for n in 0..2000 {
        client.publish(1, ["devices/a/telemetry", "tele/a/SENSOR", "unknown"][n % 3], b"{\xff");
        client.ack();
    }
    client.publish(1, "devices/a/telemetry", r#"{"n":1}"#);
    expect(gateway, "a", &[1]);
    // On HBase a write reaches its two tables at once, so its point may show before its rejects.
    wait_until("the rejects show", || gateway.rejects().len() >= 2000);
    assert_eq!(gateway.rejects().len(), 2000);
}

#[test]
fn bad_messages_hold_up_no_good_one_on_the_listener() {
    let gateway = Gateway::start();
    bad_messages_hold_up_no_good_one(&gateway, &gateway.mqtt.address());
}

#[test]
#[ignore = "needs mosquitto"]
fn bad_and_huge_messages_hold_up_no_good_one_through_a_broker() {
    for version in ["5", "3.1.1"] {
        let mut broker = Mosquitto::stopped();
        // By default it drops what a 3.1.1 subscriber is over 1,000 messages behind on.
        broker.run("allow_anonymous true\nmax_queued_messages 100000");
        let gateway = subscribed(&broker.url(), &format!("version = '{version}'"));
        bad_messages_hold_up_no_good_one(&gateway, &broker.port.address());
        let mut client = MqttClient::connect(&broker.port.address(), "large");
        for (n, bytes) in [(2, 1 << 20), (9, 40 << 20), (3, 0)] {
            client.publish(
                1,
                "devices/a/telemetry",
                format!(r#"{{"n":{n}}}{}"#, " ".repeat(bytes)),
            );
            client.ack();
        }
        expect(&gateway, "a", &[1, 2, 3]);
        let newest = &gateway.rejects()[0];
        assert_eq!([&newest["code"], &newest["sender"]], ["too_large", &broker.url()]);
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_that_refuses_mqtt_5_is_spoken_to_in_3_1_1() {
    let (broker, port) = (Mosquitto::start(), Port::reserve());
    let (listener, address) = (TcpListener::bind(port.address()).unwrap(), broker.port.address());
    // Mosquitto cannot be made to refuse a version, so a relay before it does.
    std::thread::spawn(move || {
        let (mut newer, mut connect) = (listener.accept().unwrap().0, [0; 256]);
        assert!(newer.read(&mut connect).unwrap() > 8 && connect[8] == 5);
        newer.write_all(&[0x20, 2, 0, 1]).unwrap();
        newer.shutdown(Shutdown::Write).unwrap();
        let (older, broker) = (listener.accept().unwrap().0, TcpStream::connect(address).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &older, &mut &broker));
            scope.spawn(|| std::io::copy(&mut &broker, &mut &older));
        });
    });
    let gateway = subscribed(&format!("mqtt://{}", port.address()), "");
    send(&broker, "a", 1);
    expect(&gateway, "a", &[1]);
    assert!(gateway.log().contains("with MQTT 3.1.1"));
}

#[test]
#[ignore = "needs mosquitto"]
fn credentials_are_used_and_the_own_listener_stays_off() {
    let mut broker = Mosquitto::stopped();
    let passwords = broker.folder.path().join("passwords");
    let mut add_user = Command::new("mosquitto_passwd");
    assert!(
        add_user
            .args(["-b", "-c"])
            .arg(&passwords)
            .args(["me", "right"])
            .status()
            .unwrap()
            .success()
    );
    broker.run(&format!("password_file {}", passwords.display()));
    drop(subscribed(&broker.url(), "username = 'me'\npassword = 'right'"));

    let gateway = Gateway::stopped(&[]);
    let log = gateway.folder.path().join("gateway.log");
    let mut command = saltline();
    command.args(["serve", "--http", &gateway.http.address(), "--data"]).arg(gateway.data());
    command.args(["--subscribe", &format!("mqtt://me:wrong@{}", broker.port.address())]);
    let _process = Process(command.stderr(std::fs::File::create(log).unwrap()).spawn().unwrap());
    wait_until("the refusal shows", || readiness(&gateway).contains("NotAuthorized"));
    wait_until("it has no MQTT address", || gateway.log().contains("ready on http://"));
    assert!(!gateway.log().contains("wrong"));
}
