//! MQTT over WebSocket, on the HTTP listeners.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use reqwest::Method;
use rumqttc::v5::mqttbytes::QoS;

use crate::harness::{Gateway, TIMEOUT, test_file, wait_until};
use crate::mqtt_client::{MqttClient, encode, publish_packet};

const OFFER: &str = "sec-websocket-protocol: chat, mqtt\r\n";
/// Of MQTT 3.1.1, with no client id.
const CONNECT: &[u8] = b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0";
const BINARY: u8 = 0x82;

/// Asks for a WebSocket, and returns the head of the answer.
pub fn upgrade(stream: &mut (impl Read + Write), host: &str, headers: &str) -> String {
    let request = format!(
        "GET /mqtt HTTP/1.1\r\nhost: {host}\r\nupgrade: WebSocket\r\nconnection: keep-alive, Upgrade\r\n\
         sec-websocket-version: 13\r\nsec-websocket-key: c2FsdGxpbmUgc29ja2V0cw==\r\n{headers}\r\n"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.extend(read::<1>(stream));
    }
    String::from_utf8(head).unwrap()
}

fn read<const BYTES: usize>(stream: &mut impl Read) -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    let mask = [1, 2, 4, 8];
    let masked = payload.iter().zip(mask.iter().cycle()).map(|(byte, mask)| byte ^ mask);
    [first, 0x80 | payload.len() as u8].into_iter().chain(mask).chain(masked).collect()
}

/// Sends a CONNECT without a token, and returns the code of its answer.
pub fn log_in(stream: &mut (impl Read + Write)) -> u8 {
    stream.write_all(&frame(BINARY, CONNECT)).unwrap();
    let [BINARY, 4, 0x20, 2, 0, code] = read(stream) else { panic!("expected a CONNACK") };
    code
}

fn open(gateway: &Gateway, headers: &str) -> (TcpStream, String) {
    let mut stream = TcpStream::connect(gateway.http.address()).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let head = upgrade(&mut stream, &gateway.http.address(), headers);
    (stream, head)
}

pub fn run_paho(gateway: &Gateway, arguments: &[&str]) {
    let output =
        Command::new("python3").arg(test_file("paho_websocket.py")).args(arguments).output();
    let output = output.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for device in ["MQTTv31", "MQTTv311", "MQTTv5"] {
        assert_eq!(gateway.values(device, "n"), Vec::from_iter(0..100));
    }
}

#[test]
#[ignore = "needs python3 with paho-mqtt"]
fn paho_publishes_and_subscribes_in_every_version() {
    let gateway = Gateway::start();
    run_paho(&gateway, &[&gateway.http.number.to_string(), "none"]);
}

#[test]
fn packets_and_frames_need_not_line_up() {
    let gateway = Gateway::start();
    let (mut stream, _) = open(&gateway, OFFER);
    let mut packets = CONNECT.to_vec();
    for n in 1..=3 {
        packets.extend(b"\x30\x1c\0\x13devices/a/telemetry");
        packets.extend(format!(r#"{{"n":{n}}}"#).bytes());
    }
    // A message in two fragments with a pong between them, an empty one, and then several packets in one.
    let frames = [
        frame(0x02, &packets[..1]),
        frame(0x8a, b""),
        frame(0x80, &packets[1..7]),
        frame(BINARY, b""),
        frame(BINARY, &packets[7..]),
    ];
    stream.set_nodelay(true).unwrap();
    frames.concat().chunks(5).for_each(|part| stream.write_all(part).unwrap());
    assert_eq!(read(&mut stream), [BINARY, 4, 0x20, 2, 0, 0]);
    stream.write_all(&frame(0x89, b"hi")).unwrap();
    assert_eq!(&read(&mut stream), b"\x8a\x02hi");
    stream.write_all(&frame(0x88, b"")).unwrap();
    assert_eq!(&read(&mut stream), b"\x88\x02\x03\xe8");
    wait_until("the points are stored", || gateway.values("a", "n") == [1, 2, 3]);
}

#[test]
fn frames_that_mqtt_does_not_allow_close_the_connection() {
    let gateway = Gateway::start();
    let publish = encode(&publish_packet(QoS::AtMostOnce, 0, "devices/a/telemetry", r#"{"n":1}"#));
    for (bytes, code) in [
        (frame(0x81, &publish), 1003_u16),
        (frame(0x80, &publish), 1002),
        (frame(0xc2, &publish), 1002),
        (b"\x82\x02\xc0\0".into(), 1002),
        (b"\x89\xfe\x01\0mask".into(), 1002),
        (b"\x82\xff\0\0\0\x01\0\0\0\0mask".into(), 1009),
    ] {
        let (mut stream, _) = open(&gateway, OFFER);
        assert_eq!(log_in(&mut stream), 0);
        stream.write_all(&bytes).unwrap();
        let mut rest = Vec::new();
        stream.read_to_end(&mut rest).unwrap();
        assert_eq!(rest, [[0x88, 2], code.to_be_bytes()].concat());
    }
    assert!(gateway.points("a").is_empty() && gateway.rejects().is_empty());
}

#[test]
fn an_open_gateway_takes_only_mqtt_and_only_from_its_own_pages() {
    let gateway = Gateway::start();
    for (headers, answer) in [
        ("sec-websocket-protocol: mqttv3.1\r\n".into(), "sec-websocket-protocol: mqttv3.1\r\n"),
        (format!("{OFFER}origin: {}\r\n", gateway.url()), "sec-websocket-protocol: mqtt\r\n"),
        (format!("{OFFER}origin: https://elsewhere.example\r\n"), " 403 "),
        (format!("{OFFER}x-forwarded-for: 192.0.2.1\r\n"), " 403 "),
        ("sec-websocket-protocol: chat\r\n".into(), " 400 "),
    ] {
        let (_, head) = open(&gateway, &headers);
        assert!(head.contains(answer), "{headers}: {head}");
    }
    let guarded = Gateway::start_with(&["--auth=required"]);
    assert_eq!(log_in(&mut open(&guarded, &format!("{OFFER}origin: https://app\r\n")).0), 5);
}

#[test]
fn it_counts_as_an_mqtt_connection_and_ends_with_the_gateway() {
    let mut gateway = Gateway::start_with(&["--max-mqtt-connections=3", "--max-http-requests=2"]);
    let _plain = MqttClient::connect(&gateway.mqtt.address(), "plain");
    let mut streams = [0, 0, 3].map(|code| {
        let (mut stream, _) = open(&gateway, OFFER);
        assert_eq!(log_in(&mut stream), code);
        stream
    });
    wait_until("three are counted", || {
        let metrics = gateway.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
        metrics.contains("saltline_connections{protocol=\"mqtt\"} 3")
    });
    gateway.stop();
    assert_eq!(&read(&mut streams[0]), b"\x88\x02\x03\xe8");
    assert!(!gateway.log().contains("cutting off"));
}
