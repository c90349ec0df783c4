//! One token or address may take all connections while nobody else wants one.

use std::io::{Read, Write};
use std::net::TcpStream;

use rumqttc::v5::mqttbytes::v5::ConnectReturnCode::QuotaExceeded;

use super::{call, connect, create};
use crate::harness::{Gateway, TIMEOUT};
use crate::mqtt_client::MqttClient;

#[test]
fn a_token_that_holds_every_connection_gives_way_to_another() {
    let gateway = Gateway::start_with(&["--auth=required", "--max-mqtt-connections=6"]);
    let [fleet, other] = ["--prefix n-", "--prefix s-"].map(|flags| create(&gateway, flags));
    let join =
        |token, count| (0..count).map(|n| connect(&gateway, &format!("{n}"), token)).collect();
    let is_refused = |token| {
        MqttClient::log_in(&gateway.mqtt.address(), "x", ("u", token), None).1 == QuotaExceeded
    };
    let mut first: Vec<_> = join(&fleet, 6);
    assert!(is_refused(&fleet));
    let mut second: Vec<_> = join(&other, 3);
    assert!(is_refused(&fleet) && is_refused(&other));
    first.drain(3..).for_each(|mut newest| assert!(newest.receive().is_none()));
    first.iter_mut().chain(&mut second).for_each(MqttClient::ping);
}

#[test]
fn a_token_that_holds_every_request_gives_way_to_another() {
    let gateway = Gateway::start_with(&["--auth=required", "--max-http-requests=4"]);
    gateway.write("a", r#"{"v":1}"#);
    let [greedy, other] = ["--read"; 2].map(|flags| create(&gateway, flags));
    let follow = |_| {
        let mut stream = TcpStream::connect(gateway.http.address()).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        let request = "GET /api/v1/devices/a/live HTTP/1.1\r\nhost: a\r\nauthorization: Bearer";
        stream.write_all(format!("{request} {greedy}\r\n\r\n").as_bytes()).unwrap();
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        status.ends_with(b"200").then_some(stream)
    };
    let mut streams: Vec<_> = (0..100).filter_map(follow).take(4).collect();
    assert_eq!(call(&gateway, "", "GET /healthz", "").0, 200);
    assert_eq!(call(&gateway, &greedy, "GET /api/v1/devices", "").0, 503);
    assert_eq!(call(&gateway, &other, "GET /api/v1/devices", "").0, 200);
    streams[3].read_to_end(&mut Vec::new()).unwrap();
}
