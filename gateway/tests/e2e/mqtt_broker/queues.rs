//! Subscribers that are slow, absent or many, and what their senders are told.

use rumqttc::v5::mqttbytes::v5::{PublishProperties, Unsubscribe};

use super::*;
use crate::harness::wait_until;
use crate::mqtt_client::publish_packet;

#[test]
fn a_message_without_a_rule_is_a_success_if_it_is_retained_or_reaches_someone() {
    let gateway = Gateway::start();
    subscribe_and_leave(&gateway, "valve", "set/valve");
    let mut sender = connect(&gateway);
    let mut send = |topic| {
        sender.publish(1, topic, "on");
        sender.ack().reason
    };
    assert_eq!(
        [send("set/valve"), send("set/other")],
        [PubAckReason::Success, PubAckReason::TopicNameInvalid]
    );
    assert_eq!(retain(&mut sender, "set/other", "on"), PubAckReason::Success);
    assert_eq!(gateway.rejects().iter().filter(|reject| reject["code"] == "no_rule").count(), 3);
}

#[test]
fn a_full_queue_keeps_its_oldest_counts_the_rest_and_stops_no_point() {
    let gateway = Gateway::start_with(&["--max-queue", "100KiB"]);
    subscribe_and_leave(&gateway, "absent", "#");
    let mut sender = connect(&gateway);
    (0..30).for_each(|n| send_numbers(&mut sender, n..n + 1, 10_000));
    assert_eq!(gateway.values("a", "n"), Vec::from_iter(0..30));
    assert_eq!(dropped(&gateway, "queue_full"), 20);
    assert_eq!(gateway.log().matches("queue has no more room").count(), 1);

    let (mut client, _) = resume(&gateway, "absent");
    expect_numbers(&mut client, 0..10);
    wait_until("the queue is empty", || metric(&gateway, "queued_bytes") == 0);
    send_numbers(&mut sender, 30..31, 10_000);
    expect_numbers(&mut client, 30..31);
}

#[test]
fn a_reader_that_stalls_misses_nothing_at_qos_1_and_what_it_misses_at_qos_0_is_counted() {
    let gateway = Gateway::start_with(&["--max-stall", "10m"]);
    let (mut clean, (mut lasting, _), mut lossy) =
        (connect(&gateway), resume(&gateway, "b"), connect(&gateway));
    clean.subscribe("#");
    lasting.subscribe("#");
    assert!(lossy.try_subscribe_at("#", QoS::AtMostOnce));
    send_numbers(&mut connect(&gateway), 0..300, 100_000);
    assert!(dropped(&gateway, "slow_reader") > 0);
    std::thread::scope(|scope| {
        scope.spawn(|| send_numbers(&mut connect(&gateway), 300..1000, 0));
        expect_numbers(&mut clean, 0..1000);
        expect_numbers(&mut lasting, 0..1000);
    });
    (dropped(&gateway, "slow_reader")..1000).for_each(|_| drop(lossy.message()));
    lossy.ping();
    wait_until("the queues are empty", || metric(&gateway, "queued_bytes") == 0);
}

#[test]
fn many_senders_reach_many_sessions_each_in_order() {
    let gateway = Gateway::start();
    let names = Vec::from_iter((0..12).map(|n| format!("reader-{n}")));
    names.iter().for_each(|name| subscribe_and_leave(&gateway, name, "news/+"));
    std::thread::scope(|scope| {
        for sender in 0..4 {
            let mut client = connect(&gateway);
            scope.spawn(move || {
                for n in 0..40 {
                    client.send(&publish_packet(
                        QoS::AtLeastOnce,
                        1,
                        &format!("news/{sender}"),
                        format!("{sender} {n}"),
                    ));
                    client.ack();
                }
            });
        }
        for name in &names {
            let (mut client, mut next) = (resume(&gateway, name).0, [0; 4]);
            for _ in 0..160 {
                let payload = take(&mut client);
                let sender: usize = payload[..1].parse().unwrap();
                assert_eq!(payload, format!("{sender} {}", next[sender]));
                next[sender] += 1;
            }
        }
    });
}

#[test]
fn a_subscription_made_during_changes_ends_on_the_last_retained_value() {
    let gateway = Gateway::start();
    let mut sender = connect(&gateway);
    retain(&mut sender, "state", "0");
    std::thread::scope(|scope| {
        scope.spawn(|| (1..=200).for_each(|n| _ = retain(&mut sender, "state", &n.to_string())));
        let subscribe = |_| {
            let mut client = connect(&gateway);
            client.subscribe("state");
            client
        };
        for mut client in Vec::from_iter((0..20).map(subscribe)) {
            let mut last: usize = take(&mut client).parse().unwrap();
            while last < 200 {
                last += 1;
                assert_eq!(take(&mut client), last.to_string());
            }
        }
    });
}

#[test]
fn what_has_expired_makes_room_in_a_full_queue() {
    let gateway = Gateway::start_with(&["--max-queue", "100KiB"]);
    subscribe_and_leave(&gateway, "absent", "#");
    let mut sender = connect(&gateway);
    for _ in 0..10 {
        let properties =
            PublishProperties { message_expiry_interval: Some(1), ..Default::default() };
        let publish = Publish::new("t", QoS::AtLeastOnce, "x".repeat(10_000), Some(properties));
        sender.send(&Packet::Publish(Publish { pkid: 1, ..publish }));
        sender.ack();
    }
    wait_until("the queue has room", || metric(&gateway, "queued_bytes") <= 51_200);
    send_numbers(&mut sender, 0..1, 10_000);
    assert_eq!(dropped(&gateway, "queue_full"), 0);
}

#[test]
fn a_group_passes_over_a_member_that_has_stalled_and_gets_what_it_leaves() {
    let gateway = Gateway::start();
    let [mut stalled, mut quick] = [(); 2].map(|()| connect(&gateway));
    stalled.subscribe("$share/g/#");
    let mut sender = connect(&gateway);
    (0..8).for_each(|n| send_numbers(&mut sender, n..n + 1, 100_000));
    quick.subscribe("$share/g/#");
    for n in 8..14 {
        send_numbers(&mut sender, n..n + 1, 0);
        expect_numbers(&mut quick, n..n + 1);
    }
    stalled.leave();
    expect_numbers(&mut quick, 0..8);
    assert_eq!(dropped(&gateway, "left"), 0);

    // The last member has nobody to leave them to.
    (14..22).for_each(|n| send_numbers(&mut sender, n..n + 1, 100_000));
    quick.leave();
    assert_eq!(dropped(&gateway, "left"), 8);
}

#[test]
fn the_queue_of_a_member_whose_session_ends_goes_to_its_own_group_alone() {
    let gateway = Gateway::start();
    let (mut leaving, _) = resume(&gateway, "leaving");
    leaving.subscribe("$share/g/devices/#");
    leaving.subscribe("plain");
    let mut sender = connect(&gateway);
    send_numbers(&mut sender, 0..3, 0);
    expect_numbers(&mut leaving, 0..1);
    (0..2).for_each(|_| drop(leaving.message()));
    leaving.leave();
    send_numbers(&mut sender, 3..200, 10_000);
    sender.publish(1, "plain", "on");
    sender.ack();
    let [mut heir, mut stranger] = [(); 2].map(|()| connect(&gateway));
    heir.subscribe("$share/g/devices/#");
    stranger.subscribe("$share/h/devices/#");
    MqttClient::connect(&gateway.mqtt.address(), "leaving").leave();
    // On a shared store, a queue is left alone for minutes.
    if gateway.engine == "embedded" {
        expect_numbers(&mut heir, 1..200);
        wait_until("the other is counted", || dropped(&gateway, "left") == 1);
    }
    send_numbers(&mut sender, 200..201, 0);
    expect_numbers(&mut heir, 200..201);
    expect_numbers(&mut stranger, 200..201);
}

#[test]
fn retained_messages_go_on_after_a_break_and_stop_at_an_unsubscribe() {
    const COUNT: usize = 1500;
    let gateway = Gateway::start();
    let mut sender = connect(&gateway);
    for n in 0..COUNT {
        let publish = Publish::new(format!("r/{n:04}"), QoS::AtLeastOnce, n.to_string(), None);
        sender.send(&Packet::Publish(Publish { pkid: 1, retain: true, ..publish }));
    }
    (0..COUNT).for_each(|_| drop(sender.ack()));
    subscribe_and_leave(&gateway, "reader", "r/#");
    let (mut reader, _) = resume(&gateway, "reader");
    (0..COUNT).for_each(|n| assert_eq!(take(&mut reader), n.to_string()));

    let mut reader = connect(&gateway);
    reader.subscribe("end");
    reader.subscribe("r/#");
    reader.send(&Packet::Unsubscribe(Unsubscribe { pkid: 2, ..Unsubscribe::new("r/#", None) }));
    let mut ids = Vec::new();
    while let Some(Packet::Publish(publish)) = reader.receive() {
        ids.push(publish.pkid);
    }
    ids.iter().for_each(|&id| reader.send(&Packet::PubAck(PubAck::new(id, None))));
    retain(&mut sender, "end", "end");
    assert!(ids.len() + (0..).take_while(|_| take(&mut reader) != "end").count() < COUNT);
}

#[test]
fn a_long_keep_alive_is_cut_to_the_gateways() {
    let gateway = Gateway::start_with(&["--max-keep-alive", "1"]);
    assert_eq!(connect(&gateway).disconnect_code(), 0x8d);
}
