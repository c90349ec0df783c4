//! Limits on one message or request.

use std::io::{BufRead, BufReader, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::PubAckReason;
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{BatchBuilder, Reading};

use super::{MIB, expect, head, point_of, post, raw, receipt, status};
use crate::harness::{Gateway, saltline, wait_until};
use crate::mqtt_client::MqttClient;

pub const POINTS: &str = "/api/v1/devices/big/points";

pub fn padded_point(bytes: usize) -> String {
    format!(r#"{{"a":1}}{}"#, " ".repeat(bytes - 7))
}

/// One point, and a comment.
fn padded_lines(bytes: usize) -> String {
    format!("big a=1\n#{}\n", "x".repeat(bytes - 10))
}

pub fn post_gzip(gateway: &Gateway, mebibytes: usize) -> (u16, String) {
    let mut member = GzEncoder::new(Vec::new(), Compression::fast());
    member.write_all(padded_lines(MIB).as_bytes()).unwrap();
    let request = gateway.request(Method::POST, "/write").header("content-encoding", "gzip");
    let response = request.body(member.finish().unwrap().repeat(mebibytes)).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

pub fn sizes(gateway: &Gateway) {
    expect(post(gateway, POINTS, padded_point(8 * MIB)), 204, "");
    expect(post(gateway, POINTS, padded_point(40 * MIB)), 413, "8388608 bytes");
    let chunked = |bytes| {
        let body = reqwest::blocking::Body::new(std::io::Cursor::new(padded_point(bytes)));
        gateway.request(Method::POST, POINTS).body(body).send().unwrap().status().as_u16()
    };
    assert_eq!([chunked(8 * MIB), chunked(40 * MIB)], [204, 413]);

    let mut client = MqttClient::connect(&gateway.mqtt.address(), "big");
    client.publish(1, "devices/big/telemetry", padded_point(8 * MIB - 100));
    assert_eq!(client.ack().reason, PubAckReason::Success);
    client.stream.write_all(b"\x32\xff\xff\xff\x7f\x00\x01t").unwrap();
    assert_eq!(client.disconnect_code(), 0x95);

    expect(post(gateway, "/write", padded_lines(32 * MIB)), 204, "");
    expect(post(gateway, "/write", padded_lines(60 * MIB)), 413, "33554432 bytes");
    expect(post_gzip(gateway, 32), 204, "");
    expect(post_gzip(gateway, 2048), 413, "once decompressed");
    expect(post(gateway, "/write", "x".repeat(8 * MIB)), 400, "partial write");
    expect(post(gateway, "/write", "x".repeat(24 * MIB)), 413, "line 1 is over");

    wait_until("the reject log is full", || {
        expect(post(gateway, POINTS, "x".repeat(4 * MIB)), 400, "invalid_json");
        gateway.json("/rejects?code=none")["evicted"] != 0
    });
}

pub fn batch_of(device: &str, points: usize, names: &[String], value: Reading) -> BatchBuilder {
    let (mut batch, values) = (BatchBuilder::new(false), vec![value; names.len()]);
    for point in 0..points as i64 {
        let time = Timestamp::from_nanos(1_700_000_000_000_000_000 + point * 1_000_000_000);
        batch.push(device, time, names, &values);
    }
    batch
}

pub fn batches(gateway: &Gateway) {
    let codes = |points, metrics, value| {
        let names: Vec<_> = (0..metrics).map(|name| format!("m{name}")).collect();
        let receipt = receipt(gateway, &batch_of("sdk", points, &names, value));
        receipt.refusals().iter().map(|refusal| refusal.code.clone()).collect::<Vec<_>>()
    };
    let text = "x".repeat(MIB - 100);
    for (below, above, metrics, value) in [
        (16_384, 100_000, 1, Reading::Bool(true)),
        (1024, 3000, 1024, Reading::Bool(true)),
        (8, 100, 1, Reading::Text(&text)),
    ] {
        assert!(codes(below, metrics, value).is_empty());
        assert_eq!(codes(above, metrics, value), ["too_large"]);
    }
}

pub fn contents(gateway: &Gateway) {
    let check = |make: &dyn Fn(usize) -> String, below, above, words| {
        expect(post(gateway, POINTS, make(below)), 204, "");
        expect(post(gateway, POINTS, make(above)), 400, words);
    };
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    check(&nested, 32, 500_000, "too_large");
    check(&|metrics| point_of(0..metrics), 10_000, 200_000, "10000 metrics");
    check(&|bytes| format!(r#"{{"text":"{}"}}"#, "x".repeat(bytes)), MIB, 7 * MIB, "1048576 bytes");
    check(&|bytes| format!(r#"{{"{}":1}}"#, "x".repeat(bytes)), 255, MIB, "invalid_metric");
    let now = Timestamp::now().as_nanos() as usize / 1_000_000_000;
    check(&|ahead| format!(r#"{{"ts":{},"a":1}}"#, now + ahead), 590, 86_400, "time_in_future");

    let named = |bytes| format!("/api/v1/devices/{}/points", "x".repeat(bytes));
    expect(post(gateway, &named(255), point_of(0..1)), 204, "");
    expect(post(gateway, &named(50_000), point_of(0..1)), 400, "invalid_device");

    let tagged =
        |tags| format!("m{} a=1", String::from_iter((0..tags).map(|n| format!(",t{n}=1"))));
    expect(post(gateway, "/write", tagged(256)), 204, "");
    expect(post(gateway, "/write", tagged(100_000)), 400, "256 tags");
}

pub fn rules(gateway: &Gateway) {
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "rules");
    let mut reason = |topic, payload: String| {
        client.publish(1, topic, payload);
        client.ack().properties.and_then(|properties| properties.reason_string)
    };
    let values = |count| format!(r#"{{"a":1,"device":[{}0]}}"#, "0,".repeat(count));
    assert_eq!(reason("zigbee2mqtt/z", values(MIB - 10)), None);
    assert!(reason("zigbee2mqtt/z", values(3 * MIB)).unwrap().contains("1048576"));

    let events = |count| {
        let event = r#"{"component":"c","event":"push","ts":1700000000}"#;
        let (events, keys) = (vec![event; count].join(","), r#","k":0"#.repeat(100_000));
        format!(r#"{{"method":"NotifyEvent","params":{{"events":[{events}]}}{keys}}}"#)
    };
    assert_eq!(reason("s/events/rpc", events(990)), None);
    assert!(reason("s/events/rpc", events(20_000)).unwrap().contains("too many points and keys"));
}

pub fn requests(gateway: &Gateway) {
    let get = |path: &str| gateway.call(Method::GET, path, "");
    expect(get("/devices?limit=10000"), 200, "");
    expect(get("/devices?limit=1000000000"), 400, "10000");

    let tag = |body: &str| gateway.call(Method::PUT, "/devices/big/tags", body);
    expect(tag(&format!(r#"{{"{0}":"{0}"}}"#, "x".repeat(255))), 204, "");
    expect(tag(&format!(r#"{{"k":"{}"}}"#, "x".repeat(100_000))), 400, "255");
    expect(tag(&point_of(0..100)), 204, "");
    expect(tag(&point_of(0..10_000)), 400, "limit of 100");
    expect(tag(&padded_point(256 << 10)), 204, "");
    expect(tag(&padded_point(8 * MIB)), 413, "");
    let selecting = |tags| format!("/devices?{}", "tag=a:b&".repeat(tags));
    expect(get(&selecting(100)), 200, "");
    expect(get(&selecting(5000)), 400, "100 tags");

    let buckets = |count: usize| super::ask(gateway, &filled("sdk", count));
    assert_eq!([status(&buckets(1_000_000)), status(&buckets(90_000_000))], [Some(200), Some(400)]);

    let with_header = |bytes| {
        let header = format!("\r\nX-Padding: {}\r\n\r\n", "x".repeat(bytes));
        status(&raw(&gateway.http.address(), head("GET /healthz", 0).replace("\r\n\r\n", &header)))
    };
    assert_eq!(with_header(400_000), Some(200));
    assert!(matches!(with_header(32 * MIB), Some(431) | None));

    let will = "x".repeat(60_000);
    let address = gateway.mqtt.address();
    MqttClient::connect_with(&address, &will[..20_000], 0, Some(("w/debug", &will))).ping();
    let mut refusal = Vec::new();
    let connect = raw(&address, b"\x10\xff\xff\xff\x7f\x00\x04MQTT\x05\x02\x00\x00");
    std::io::Read::read_to_end(&mut &connect, &mut refusal).unwrap();
    assert_eq!((refusal[0], refusal[3]), (0x20, 0x95));
}

/// An aggregate whose answer lists `buckets`.
pub fn filled(device: &str, buckets: usize) -> String {
    let range = format!("from=1700000000&to={}", 1_700_000_000 + buckets);
    format!("/aggregate?device={device}&metric=m0&every=1s&fn=count&fill=null&{range}")
}

pub fn commands(gateway: &Gateway) {
    let file = gateway.folder.path().join("input");
    let import = |bytes| {
        std::fs::write(&file, padded_lines(bytes).replace("a=1", "a=1 1700000000")).unwrap();
        gateway.command(&["import", "--input", "line", file.to_str().unwrap()])
    };
    assert!(import(4 * MIB).status.success());
    assert!(String::from_utf8_lossy(&import(40 * MIB).stderr).contains("4194304 bytes"));

    let with_captures = |count| {
        let topic = String::from_iter((1..count).map(|capture| format!("/{{c{capture}}}")));
        std::fs::write(&file, format!("[[rule]]\ntopic = '{{device}}{topic}'")).unwrap();
        saltline::Settings::read(&file)
    };
    assert!(with_captures(8).is_ok() && with_captures(1000).is_err());
    let refused = saltline().args(["serve", "--config"]).arg(&file).output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("at most 8 captures"));
}

pub fn wide_devices(gateway: &Gateway) {
    // Each point has a list of names of its own, of about 5 MiB when spelled out.
    let spelled = |points| {
        let point = |n: usize| format!(r#"{{"{}":[{}1]}}"#, "x".repeat(240), "1,".repeat(9700 + n));
        format!("[{}]", (0..points).map(point).collect::<Vec<_>>().join(","))
    };
    let live = gateway.request(Method::GET, "/api/v1/devices/long/live?wait=true").send().unwrap();
    expect(post(gateway, "/api/v1/devices/long/points", spelled(12)), 204, "");
    expect(post(gateway, "/api/v1/devices/long/points", spelled(24)), 400, "decodes to over");
    assert!(BufReader::new(live).lines().any(|line| line.unwrap() == "event: gap"));

    // A metric to each point, which is the worst case for columns.
    let sparse = |count| {
        format!("[{}]", (0..count).map(|n| point_of(n..n + 1)).collect::<Vec<_>>().join(","))
    };
    expect(post(gateway, "/api/v1/devices/sparse/points", sparse(20_000)), 204, "");
    let refused = post(gateway, "/api/v1/devices/sparse/points", sparse(60_000));
    expect(refused, 400, "40000 of 60000 points rejected");
    let columns = gateway.text("/devices/sparse/points?format=columns&limit=4096");
    assert!(columns.len() < 8 * MIB, "{} bytes", columns.len());

    let text = "x".repeat(MIB);
    for device in 0..20 {
        let batch = batch_of(&format!("text-{device:02}"), 1, &["t".into()], Reading::Text(&text));
        assert!(receipt(gateway, &batch).refusals().is_empty());
    }
    assert_eq!(gateway.json("/latest?prefix=text-&limit=10000")["next"], "text-03");
}

pub fn devices(gateway: &Gateway) {
    let room = 100 - gateway.json("/devices")["devices"].as_array().unwrap().len();
    let fleet = |count| String::from_iter((0..count).map(|n| format!("m,device=fleet-{n} a=1\n")));
    expect(post(gateway, "/write", fleet(room)), 204, "");
    let refused = post(gateway, "/write", fleet(50_000));
    expect(refused.clone(), 400, &format!("partial write: {room} stored"));
    expect(refused, 400, "too_many_devices");
}
