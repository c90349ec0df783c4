//! What was acknowledged is there after a kill.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use rumqttc::v5::mqttbytes::v5::{PubComp, PubRec, PubRel};

use super::*;
use crate::harness::wait_until;
use crate::mqtt_client::publish_packet;

fn restart(gateway: &mut Gateway) {
    gateway.kill();
    gateway.run();
}

#[test]
fn retained_messages_subscriptions_and_queues_survive_a_kill() {
    let mut gateway = Gateway::start();
    subscribe_and_leave(&gateway, "absent", "devices/+/telemetry");
    let (mut silent, _) = resume(&gateway, "silent");
    silent.subscribe("devices/#");
    let mut sender = connect(&gateway);
    for (topic, payload) in [("set/a", "1"), ("set/b", "2"), ("set/a", "3"), ("set/b", "")] {
        assert_eq!(retain(&mut sender, topic, payload), PubAckReason::Success);
    }
    send_numbers(&mut sender, 0..300, 2000);
    restart(&mut gateway);
    wait_until("the queues are counted", || metric(&gateway, "queued_bytes") > 2 * 300 * 2000);
    send_numbers(&mut connect(&gateway), 300..310, 0);
    for client_id in ["absent", "silent"] {
        let (mut client, was_present) = resume(&gateway, client_id);
        assert!(was_present);
        expect_numbers(&mut client, 0..310);
        client.leave();
    }
    assert_eq!([metric(&gateway, "sessions"), metric(&gateway, "queued_bytes")], [2, 0]);

    restart(&mut gateway);
    let (mut client, _) = resume(&gateway, "absent");
    client.subscribe("set/+");
    assert_eq!(take(&mut client), "3");
    send_numbers(&mut connect(&gateway), 310..311, 0);
    expect_numbers(&mut client, 310..311);
}

#[test]
fn qos_2_is_exactly_once_in_both_directions_across_kills() {
    const TOPIC: &str = "devices/a/telemetry";
    let mut gateway = Gateway::start();
    let (mut reader, _) = resume(&gateway, "reader");
    assert!(reader.try_subscribe_at(TOPIC, QoS::ExactlyOnce));
    let mut ids = Vec::new();
    for round in 0..2 {
        let (mut sender, _) = resume(&gateway, "sender");
        sender.send(&publish_packet(QoS::ExactlyOnce, 7, TOPIC, r#"{"n":1}"#));
        assert!(matches!(sender.receive(), Some(Packet::PubRec(_))));
        let Some(Packet::Publish(publish)) = reader.receive() else { panic!("expected a PUBLISH") };
        assert_eq!(publish.dup, round == 1);
        ids.push(publish.pkid);
        if round == 1 {
            reader.send(&Packet::PubRec(PubRec::new(ids[0], None)));
            assert!(matches!(reader.receive(), Some(Packet::PubRel(_))));
            sender.send(&Packet::PubRel(PubRel::new(7, None)));
            assert!(matches!(sender.receive(), Some(Packet::PubComp(_))));
        }
        restart(&mut gateway);
        reader = resume(&gateway, "reader").0;
    }
    assert_eq!(ids[0], ids[1]);
    assert!(matches!(reader.receive(), Some(Packet::PubRel(release)) if release.pkid == ids[0]));
    reader.send(&Packet::PubComp(PubComp::new(ids[0], None)));
    let (mut sender, _) = resume(&gateway, "sender");
    sender.send(&publish_packet(QoS::ExactlyOnce, 7, TOPIC, r#"{"n":2}"#));
    assert_eq!(reader.message().1, br#"{"n":2}"#);
    assert_eq!(gateway.values("a", "n"), [1, 2]);
}

#[test]
fn a_delayed_will_is_sent_after_a_kill() {
    // MQTT 5: a session of 600 s, and a retained will of "x" on "w" with a delay of 2 s.
    const CONNECT: &[u8] =
        b"\x10\x1f\0\x04MQTT\x05\x2e\0\0\x05\x11\0\0\x02\x58\0\x01a\x05\x18\0\0\0\x02\0\x01w\0\x01x";
    let mut gateway = Gateway::start();
    let mut client = MqttClient::over(TcpStream::connect(gateway.mqtt.address()).unwrap());
    client.stream.write_all(CONNECT).unwrap();
    client.stream.shutdown(Shutdown::Write).unwrap();
    while client.receive().is_some() {}
    restart(&mut gateway);
    let mut watcher = connect(&gateway);
    watcher.subscribe("w");
    assert_eq!(take(&mut watcher), "x");
}

#[test]
fn wills_follow_a_stop_and_for_a_persistent_session_a_kill() {
    // MQTT 3.1.1, with a retained will of "x" on "w".
    for (flags, is_killed) in [(0x2e, false), (0x2c, true)] {
        let mut gateway = Gateway::start();
        let mut client = TcpStream::connect(gateway.mqtt.address()).unwrap();
        client
            .write_all(
                &[&b"\x10\x13\0\x04MQTT\x04"[..], &[flags], b"\0\0\0\x01a\0\x01w\0\x01x"].concat(),
            )
            .unwrap();
        client.read_exact(&mut [0; 4]).unwrap();
        if is_killed {
            gateway.kill()
        } else {
            gateway.stop()
        }
        gateway.run();
        let mut watcher = connect(&gateway);
        watcher.subscribe("w");
        assert_eq!(take(&mut watcher), "x");
    }
}

#[test]
fn a_clean_start_ends_a_session_for_good() {
    let mut gateway = Gateway::start();
    subscribe_and_leave(&gateway, "a", "#");
    send_numbers(&mut connect(&gateway), 0..5, 0);
    MqttClient::connect(&gateway.mqtt.address(), "a").leave();
    assert_eq!([metric(&gateway, "sessions"), metric(&gateway, "queued_bytes")], [0, 0]);
    restart(&mut gateway);
    assert!(!resume(&gateway, "a").1);
}
