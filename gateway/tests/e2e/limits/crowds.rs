//! Many clients at once, each within its own limits, and clients that stall.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::{
    Filter, Packet, PubAckReason, Publish, Subscribe, SubscribeReasonCode,
};
use saltline_sdk::wire::Reading;

use super::input::{POINTS, batch_of, filled, padded_point, post_gzip};
use super::{MIB, ask, expect, head, post, raw, receipt, status};
use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::{MqttClient, encode, publish_packet};

/// MQTT 5, with no client id.
const CONNECT: &[u8] = b"\x10\x0d\x00\x04MQTT\x05\x02\x00\x00\x00\x00\x00";

fn clients(gateway: &Gateway, count: usize) -> Vec<MqttClient> {
    (0..count).map(|_| MqttClient::connect(&gateway.mqtt.address(), "")).collect()
}

fn connected(gateway: &Gateway) -> u64 {
    gateway.json("/status")["mqtt_connections"].as_u64().unwrap()
}

fn wait_until_only_the_device_is_left(gateway: &Gateway) {
    wait_until("the clients have gone", || {
        let (status, body) = gateway.call(Method::GET, "/status", "");
        status == 200 && body.contains(r#""mqtt_connections":1,"#)
    });
}

/// Whether what has come so far holds `words`.
fn has_said(stream: &TcpStream, words: &str) -> bool {
    let mut start = [0; 1024];
    stream.set_nonblocking(true).unwrap();
    let length = stream.peek(&mut start).unwrap_or(0);
    String::from_utf8_lossy(&start[..length]).contains(words)
}

pub fn filters(gateway: &Gateway) {
    let granted = |client: &mut MqttClient, filters: Vec<String>| {
        let filters = filters.into_iter().map(|filter| Filter::new(filter, QoS::AtMostOnce));
        client
            .send(&Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new_many(filters, None) }));
        let Some(Packet::SubAck(ack)) = client.receive() else { panic!("no SUBACK") };
        ack.return_codes
            .iter()
            .filter(|code| matches!(code, SubscribeReasonCode::Success(_)))
            .count()
    };
    let mut crowd = clients(gateway, 60);
    assert_eq!(granted(&mut crowd[0], (0..20_000).map(|n| format!("f{n}")).collect()), 1000);
    assert_eq!(granted(&mut crowd[1], vec!["x".repeat(65_535), "/".repeat(255)]), 2);
    assert_eq!(granted(&mut crowd[1], vec!["/".repeat(256), "/".repeat(60_000)]), 0);
    let deep = |client| (0..1000).map(|n| format!("{client}-{n}{}", "/".repeat(63))).collect();
    let counts: Vec<_> = (2..60).map(|client| granted(&mut crowd[client], deep(client))).collect();
    assert!(counts[0] == 1000 && counts[57] < 10, "{counts:?}");
    assert_eq!(granted(&mut crowd[59], vec!["saltline/v1/receipt/modest".into()]), 1);
    drop(crowd);
    wait_until_only_the_device_is_left(gateway);
}

pub fn connections(gateway: &Gateway) {
    let (mqtt, http) = (gateway.mqtt.address(), gateway.http.address());
    // Sockets that say nothing, or never finish, lock nobody out.
    let unfinished = format!("GET / HTTP/1.1\r\nX-Padding: {}", "x".repeat(60_000));
    let silent: Vec<_> = (0..1500).map(|_| (raw(&mqtt, ""), raw(&http, &unfinished))).collect();
    let fleet = clients(gateway, 299);
    gateway.write("big", r#"{"a":1}"#);
    drop(silent);
    for _ in 0..600 {
        let mut refusal = Vec::new();
        raw(&mqtt, CONNECT).read_to_end(&mut refusal).unwrap();
        assert!(String::from_utf8_lossy(&refusal).contains("max_mqtt_connections"), "{refusal:?}");
    }
    drop(fleet);
    wait_until_only_the_device_is_left(gateway);

    let follow = || ask(gateway, "/devices/nobody/live?wait=true");
    let streams: Vec<_> = (0..1000).map(|_| follow()).collect();
    assert!(streams.iter().all(|stream| status(stream) == Some(200)));
    assert!((0..200).all(|_| status(&follow()) == Some(503)));
    let begin = |_| raw(&http, head(&format!("POST {POINTS}"), 100));
    let mut requests: Vec<_> = (0..90).map(begin).collect();
    gateway.write("big", r#"{"a":1}"#);
    requests.extend((0..1000).map(begin));
    wait_until("one is refused", || requests.iter().any(|one| has_said(one, "max_http_requests")));
    drop((streams, requests));
    wait_until_only_the_device_is_left(gateway);
}

/// More than the budget holds, and all are served in their turn.
pub fn large_messages(gateway: &Gateway) {
    let (point, text) = (padded_point(8 * MIB - 100), "x".repeat(MIB - 100));
    let batch = batch_of("sdk", 8, &["text".into()], Reading::Text(&text)).encode(0);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                wait_until("the body is stored", || post(gateway, POINTS, &*point).0 == 204);
            });
        }
        for (index, mut client) in clients(gateway, 24).into_iter().enumerate() {
            let (topic, payload) = match index {
                ..8 => ("devices/big/telemetry", point.as_bytes()),
                _ => ("saltline/v1/batch/dense", &batch[..]),
            };
            scope.spawn(move || {
                client.publish(1, topic, payload);
                assert_eq!(client.ack().reason, PubAckReason::Success);
            });
        }
        for _ in 0..3 {
            scope.spawn(|| expect(post_gzip(gateway, 100), 413, "once decompressed"));
        }
    });
}

/// Gigabytes of messages that each lack their last byte.
pub fn hoarders(gateway: &Gateway) {
    let packet = encode(&publish_packet(QoS::AtLeastOnce, 1, "t", vec![b' '; 8 * MIB - 100]));
    let request = [head("POST /write", 32 * MIB).as_bytes(), &vec![b' '; 32 * MIB]].concat();
    let mut crowd: Vec<(TcpStream, &[u8])> = Vec::new();
    crowd.extend(clients(gateway, 150).into_iter().map(|client| (client.stream, &packet[..])));
    crowd.extend((0..40).map(|_| (raw(&gateway.http.address(), ""), &request[..])));
    let mut progress = Instant::now();
    wait_until("the gateway takes no more, and has cut one off", || {
        for (stream, rest) in &mut crowd {
            stream.set_nonblocking(true).unwrap();
            if let Ok(written @ 1..) = stream.write(&rest[..rest.len() - 1]) {
                (*rest, progress) = (&rest[written..], Instant::now());
            }
        }
        progress.elapsed() > Duration::from_millis(500)
            && crowd.iter().any(|(stream, _)| has_said(stream, "while others waited"))
    });
    expect(post(gateway, POINTS, padded_point(MIB)), 204, "");
    drop(crowd);
    wait_until_only_the_device_is_left(gateway);
}

/// Its points take 16 MB as JSON, which is more than a socket holds.
const LONG_ANSWER: &str = "/devices/verbose/points?from=0";

pub fn queries(gateway: &Gateway) {
    let names: Vec<_> = (0..4).map(|name| format!("{name:0250}")).collect();
    let batch = batch_of("verbose", 16_000, &names, Reading::Bool(true));
    assert!(receipt(gateway, &batch).refusals().is_empty());

    let mut stalled: Vec<_> = (0..63).map(|_| ask(gateway, LONG_ANSWER)).collect();
    assert!(stalled.iter().all(|stream| status(stream) == Some(200)));
    gateway.text("/devices/steady/points?limit=1");
    stalled.extend((0..100).map(|_| ask(gateway, LONG_ANSWER)));
    wait_until("a query gets its turn, and one that reads nothing is cut off", || {
        gateway.call(Method::GET, "/devices/steady/points?limit=1", "").0 == 200
            && stalled.iter().any(|stream| stream.take_error().unwrap().is_some())
    });
    drop(stalled);

    let aggregate = |_| ask(gateway, &filled("sdk", 1_000_000));
    let is_refused = |stream: &TcpStream| has_said(stream, "256 aggregates");
    let below: Vec<_> = (0..250).map(aggregate).collect();
    gateway.text("/status");
    assert!(!below.iter().any(is_refused));
    let above: Vec<_> = (0..500).map(aggregate).collect();
    wait_until("an aggregate is refused", || above.iter().any(is_refused));
}

pub fn stalls(gateway: &Gateway) {
    wait_until_only_the_device_is_left(gateway);
    let (mqtt, http) = (gateway.mqtt.address(), gateway.http.address());
    let request = head(&format!("POST {POINTS}"), 7) + r#"{"a":1}"#;
    let halves = [
        raw(&mqtt, &CONNECT[..9]),
        raw(&http, &request[..20]),
        raw(&http, &request[..request.len() - 1]),
    ];
    let mut sender = MqttClient::connect(&mqtt, "halfway");
    sender.stream.write_all(b"\x32\xff\xff\x3f\x00\x01t").unwrap();
    let reader = ask(gateway, LONG_ANSWER);

    // Those who are slow, and in time, are served.
    let mut slow = [raw(&mqtt, &CONNECT[..9]), raw(&http, &request[..20])];
    std::thread::sleep(Duration::from_secs(4));
    slow[0].write_all(&CONNECT[9..]).unwrap();
    slow[1].write_all(&request.as_bytes()[20..request.len() - 1]).unwrap();
    std::thread::sleep(Duration::from_secs(4));
    slow[1].write_all(b"}").unwrap();
    assert_eq!(status(&slow[1]), Some(204));
    assert!(has_said(&slow[0], "anonymous"));
    drop(slow);

    // There is no room for a copy for each subscriber.
    let mut subscribers = clients(gateway, 200);
    subscribers.iter_mut().for_each(|subscriber| subscriber.subscribe("esphome/ping/flood"));
    let mut publisher = MqttClient::connect(&mqtt, "flood");
    for _ in 0..5 {
        publisher.publish(1, "esphome/ping/flood", vec![b'x'; 7 * MIB]);
        assert_eq!(publisher.ack().reason, PubAckReason::Success);
    }
    let mut modest = MqttClient::connect(&mqtt, "modest");
    modest.subscribe("devices/steady/telemetry");
    assert_eq!(modest.message().0, "devices/steady/telemetry");
    drop((modest, publisher));

    assert_eq!(halves.each_ref().map(status), [None, None, Some(408)]);
    assert!(halves[..2].iter().all(|mut half| matches!(half.read(&mut [0]), Ok(0))));
    assert_eq!(sender.disconnect_code(), 0x97);
    drop(sender);
    let is_reset = |stream: &TcpStream| {
        stream.take_error().unwrap().is_some_and(|error| error.kind() == ErrorKind::ConnectionReset)
    };
    wait_until("the reader is cut off", || is_reset(&reader));
    wait_until("a subscriber is cut off", || connected(gateway) < 201);
}

/// Each subscriber reads its own copy from the store.
pub fn large_retained(gateway: &Gateway) {
    const TOPIC: &str = "esphome/ping/firmware";
    wait_until_only_the_device_is_left(gateway);
    let firmware = Vec::from_iter((0..7 * MIB).map(|place| (place % 251) as u8));
    let mut publisher = MqttClient::connect(&gateway.mqtt.address(), "");
    let publish = Publish::new(TOPIC, QoS::AtLeastOnce, firmware.clone(), None);
    publisher.send(&Packet::Publish(Publish { pkid: 1, retain: true, ..publish }));
    assert_eq!(publisher.ack().reason, PubAckReason::Success);
    let mut subscribers = clients(gateway, 200);
    subscribers.iter_mut().for_each(|subscriber| subscriber.subscribe(TOPIC));
    // Nobody reads for a while, and then most leave.
    std::thread::sleep(Duration::from_secs(4));
    subscribers.drain(..170).for_each(drop);
    std::thread::scope(|scope| {
        for subscriber in &mut subscribers {
            scope.spawn(|| assert!(subscriber.message().1 == firmware));
        }
    });
}
