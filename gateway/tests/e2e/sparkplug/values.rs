//! What each kind of metric becomes.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Value, json};

use super::payload::{Metric, alias, bd_seq, declared, encode, from_hex, list, named};
use super::{Node, START, codes, replay, stored};
use crate::harness::{Gateway, saltline};

/// The metrics of the node's point at a time in milliseconds.
fn at(gateway: &Gateway, millis: u64) -> Value {
    let points = gateway.points("g%2Fn");
    let point = points.iter().find(|point| point["ts"] == millis * 1_000_000);
    point.map_or(Value::Null, |point| point["metrics"].clone())
}

#[test]
fn every_datatype_comes_back_as_it_was_meant() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    let quality = |code| {
        let value = Metric::default().number(1, 3).number(3, code);
        Metric::default().bytes(1, "unit").bytes(1, "Quality").bytes(2, []).bytes(2, value.0).0
    };
    let element = |value: Metric| Metric::default().bytes(1, value.0).0;
    let row = [element(Metric::default().number(1, 255)), element(Metric::default().bytes(6, "x"))];
    let table = Metric::default().bytes(2, "n").bytes(2, "s").bytes(3, [1, 12]);
    let metrics = [
        named("narrow", 1).int(233),
        named("wide", 1).int(4_294_967_273),
        named("widest", 2).int(-2_i64 as u64),
        named("i64", 4).number(11, i64::MIN as u64),
        named("u32", 7).number(11, u32::MAX.into()),
        named("u64", 8).number(11, u64::MAX),
        named("float", 9).float(21.7),
        named("tiny", 9).float(1.1e-30),
        named("nan", 9).float(f32::NAN),
        named("on", 11).number(14, 1),
        named("a b/text", 12).bytes(15, "0042"),
        named("date", 13).number(11, START),
        named("bytes", 17).bytes(16, [0, 255]),
        named("i8s", 22).bytes(16, [0xe9, 123]),
        named("floats", 30).bytes(16, 0.1_f32.to_le_bytes()),
        named("bits", 32).bytes(16, [2, 0, 0, 0, 0x40]),
        named("texts", 33).bytes(16, "a\0\0"),
        named("table", 16).bytes(17, table.bytes(4, row.concat()).0),
        named("null", 3).number(7, 1).int(0),
        named("transient", 3).number(6, 1).int(1),
        named("good", 3).bytes(9, quality(192)).int(1),
        named("broken", 3).bytes(9, quality(0)).int(2),
        named("old", 3).bytes(9, quality(500)).int(3),
        named("Node Control/Rebirth", 11).number(14, 0),
        bd_seq(0),
    ];
    node.send("NBIRTH", &metrics);
    let expected = json!({
        "narrow": -23, "wide": -23, "widest": -2, "i64": i64::MIN, "u32": u32::MAX, "u64": u64::MAX,
        "float": 21.7, "tiny": 1.1e-30, "on": true, "a b/text": "0042", "date": START,
        "bytes": "AP8=", "i8s.0": -23, "i8s.1": 123, "floats.0": 0.1, "bits.0": false,
        "bits.1": true, "texts.0": "a", "texts.1": "", "table.0.n": -1, "table.0.s": "x",
        "good": 1, "broken.bad": 2, "old.stale": 3, "null.null": true, "i8s.length": 2,
        "floats.length": 1, "bits.length": 2, "texts.length": 2, "table.length": 1,
    });
    assert_eq!((at(&gateway, node.time), codes(&gateway)), (expected, Vec::new()));
}

#[test]
fn templates_are_taken_apart_and_their_definitions_left_out() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    let definition = named("Motor", 19).bytes(18, list(&[named("rpm", 3).int(0)]).number(5, 1).0);
    let motor = |name, number, rpm| {
        let bearing = named("bearing", 19).members(&[named("temp", 2).int(65534)]);
        let poles = Metric::default().bytes(1, "poles").number(2, 5).number(3, 4);
        let template = list(&[declared("rpm", 9, rpm), bearing]).bytes(3, poles.0);
        named(name, 19).number(2, number).bytes(18, template.0)
    };
    node.send("NBIRTH", &[definition, motor("m1", 1, 10), motor("m2", 2, 20)]);
    let born = json!({
        "m1.poles": 4, "m1/rpm": 10, "m1/bearing/temp": -2,
        "m2.poles": 4, "m2/rpm": 20, "m2/bearing/temp": -2,
    });
    assert_eq!(at(&gateway, node.time), born);
    let by_name = |name| Metric::default().bytes(1, name);
    let bearing = by_name("bearing").members(&[by_name("temp").int(65533)]);
    node.send("NDATA", &[alias(2).members(&[alias(9).int(21)]), alias(1).members(&[bearing])]);
    assert_eq!(at(&gateway, node.time), json!({"m2/rpm": 21, "m1/bearing/temp": -3}));

    let nested =
        |depth| (0..depth).fold(named("v", 3).int(1), |it, _| named("t", 19).members(&[it]));
    [32, 33, 5000].into_iter().for_each(|depth| node.send("NDATA", &[nested(depth)]));
    assert_eq!(stored(&gateway, "g/n", &("t/".repeat(32) + "v")), [1]);
    assert_eq!(codes(&gateway), ["too_large"; 2]);
}

#[test]
fn each_value_has_its_own_time_and_a_resend_adds_nothing() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("v", 0, 5)]);
    let historical = |value, time| alias(0).int(value).at(time).number(5, 1);
    let metrics =
        [alias(0).int(6), historical(2, START - 1), historical(1, START - 2), alias(0).int(7)];
    let (topic, payload) = node.next("NDATA", &metrics);
    for _ in 0..2 {
        node.client.publish(1, &topic, &payload);
        node.client.ack();
    }
    assert_eq!(stored(&gateway, "g/n", "v"), [1, 2, 5, 6, 7]);
    // Stored at the time of sending, it would pass for the present value.
    node.time = saltline_sdk::Timestamp::now().as_nanos() as u64 / 1_000_000 + 300_000;
    node.send("NDATA", &[alias(0).int(3).number(5, 1)]);
    assert_eq!(codes(&gateway), ["invalid_time"]);
}

#[test]
fn a_bad_metric_costs_only_itself_and_a_bad_payload_is_kept() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("a", 1, 0), declared("b", 2, 0), declared("c", 2, 0)]);
    let bad = [
        (alias(2).int(1), "invalid_metric"),
        (alias(3).int(1), "no_birth"),
        (alias(1).float(1.0), "no_birth"),
        (alias(1).number(4, 7).int(1), "no_birth"),
        (Metric::default().int(1), "invalid_metric"),
        (named(&"x".repeat(256), 3).int(1), "invalid_metric"),
        (named("x", 1).int(300), "invalid_value"),
        (named("x", 12).bytes(15, [255]), "invalid_value"),
        (named("x", 24).bytes(16, [1, 2, 3]), "invalid_value"),
        (named("x", 32).bytes(16, [255; 5]), "invalid_value"),
        (named("ok", 3).int(1).at(u64::MAX), "invalid_time"),
    ];
    bad.iter().for_each(|(bad, _)| node.send("NDATA", &[bad.clone(), named("ok", 3).int(1)]));
    assert_eq!(stored(&gateway, "g/n", "ok").len(), bad.len());

    let mut zeros = GzEncoder::new(Vec::new(), Compression::fast());
    zeros.write_all(&vec![0; (8 << 20) + 1]).unwrap();
    let compressed = |body: &[u8]| list(&[]).bytes(4, "SPBV1.0_COMPRESSED").bytes(5, body).0;
    let payloads = [
        (br#"{"a":1}"#.to_vec(), "invalid_sparkplug"),
        (compressed(b"text"), "invalid_sparkplug"),
        (compressed(&zeros.finish().unwrap()), "too_large"),
    ];
    for (payload, _) in &payloads {
        node.client.publish(1, "spBv1.0/g/NDATA/n", payload);
        node.client.ack();
    }
    let expected = bad.iter().map(|one| one.1).chain(payloads.iter().map(|one| one.1));
    assert_eq!(codes(&gateway), Vec::from_iter(expected));
}

#[test]
fn a_birth_may_have_more_metrics_than_a_point() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &Vec::from_iter((0..12_000).map(|n| declared(&format!("m{n}"), n, n))));
    node.send("NDATA", &[alias(11_999).int(1)]);
    assert_eq!(stored(&gateway, "g/n", "m11999"), [11_999, 1]);
    assert!(codes(&gateway).is_empty());
}

#[test]
fn rules_test_reads_captured_data_with_its_birth() {
    let folder = tempfile::tempdir().unwrap();
    let [birth, data] = ["birth", "data"].map(|name| folder.path().join(name));
    let temp = named("temp", 9).number(2, 5).float(1.0);
    std::fs::write(&birth, encode(START, Some(0), &[temp])).unwrap();
    let zlib = "221253504256312e305f434f4d505245535345442a1c789ce368ba30f5ff1e43214e015605ce5463e3f58e12cc004cc7060b";
    for (hex, value) in
        [("0881d095ffbc31121210051880d095ffbc3120092801656666ae411801", 21.8), (zlib, 21.9)]
    {
        std::fs::write(&data, from_hex(hex)).unwrap();
        let test = || {
            let mut command = saltline();
            command.args(["rules", "test", "--format=json", "spBv1.0/g/NDATA/n", "-"]);
            command.stdin(std::fs::File::open(&data).unwrap());
            command
        };
        let refusal = String::from_utf8(test().output().unwrap().stderr).unwrap();
        assert!(refusal.contains("no_birth: the alias 5 needs a birth"), "{refusal}");
        let output = test().arg("--birth").arg(&birth).output().unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(answer["points"][0]["metrics"], json!({ "temp": value }));
    }
}

#[test]
fn a_burst_within_one_millisecond_keeps_every_change_in_order() {
    let gateway = Gateway::start();
    let mut node = Node::connect(&gateway.mqtt.address());
    node.send("NBIRTH", &[declared("count", 1, 0), declared("pulse", 2, 0)]);
    for count in 1..=200 {
        node.time = START;
        let pulses = [1, 0].map(|pulse| alias(2).int(pulse));
        let (topic, payload) = node.next("NDATA", &[&pulses[..], &[alias(1).int(count)]].concat());
        node.client.publish(count as u16, &topic, payload);
    }
    (1..=200).for_each(|_| _ = node.client.ack());
    assert_eq!(stored(&gateway, "g/n", "count"), Vec::from_iter(0..=200));
    assert_eq!(stored(&gateway, "g/n", "pulse"), Vec::from_iter((0..=400).map(|n| n % 2)));
}

#[test]
fn a_pulse_in_a_partly_stored_message_is_replayed_once() {
    let mut gateway = Gateway::start_with(&["--max-metrics", "2"]);
    let mut node = Node::connect(&gateway.mqtt.address());
    let pulse = |name, time| [0, 1, 0].map(|value| named(name, 3).int(value).at(time));
    node.send("NBIRTH", &[]);
    node.send("NDATA", &[pulse("a", START), pulse("b", START + 1)].concat());
    assert_eq!(codes(&gateway).len(), 1);
    gateway.stop();
    gateway.arguments.clear();
    gateway.run();
    replay(&gateway);
    assert_eq!(["a", "b"].map(|name| stored(&gateway, "g/n", name)), [[0, 1, 0]; 2]);
    assert!(codes(&gateway).is_empty());
}

#[test]
fn a_withdrawn_value_leaves_a_mark_that_a_delete_removes_for_good() {
    let mut gateway = Gateway::start_with(&["--max-metrics", "6"]);
    let mut node = Node::connect(&gateway.mqtt.address());
    let array = |bytes: &[u8]| named("a", 26).bytes(16, bytes);
    let null = |name| named(name, 3).number(7, 1);
    node.send("NBIRTH", &[array(&[1, 2, 3])]);
    node.send("NDATA", &[array(&[9]), null("v")]);
    node.send("NDATA", &[array(&[])]);
    assert_eq!(stored(&gateway, "g/n", "a.length"), [3, 1, 0]);
    assert_eq!(stored(&gateway, "g/n", "v.null"), [true]);
    node.send("NDATA", &[null("x").at(START - 5000), null("y")]);
    let path = format!("/devices/g%2Fn/points?from={}&to={}", START - 6000, START - 4000);
    assert_eq!(gateway.call(reqwest::Method::DELETE, &path, "").0, 204);
    gateway.stop();
    gateway.arguments.clear();
    gateway.run();
    replay(&gateway);
    assert_eq!(["x.null", "y.null"].map(|name| stored(&gateway, "g/n", name).len()), [0, 1]);
    assert!(codes(&gateway).is_empty());
}
