//! The table of `docs/limits.md`: each limit just below and far above, under a memory cap.

mod cap;
mod crowds;
mod input;
mod quotas;

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::PubAckReason;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use saltline_sdk::wire::{BatchBuilder, Receipt};

use self::cap::MemoryCap;
use crate::harness::{Gateway, TIMEOUT};
use crate::mqtt_client::MqttClient;

const MIB: usize = 1 << 20;

/// Their defaults would take too long to reach. All other limits are as they come.
const LOWERED: &str = r#"
    max_devices = 100
    max_mqtt_connections = 300
    max_http_requests = 1100
    max_rejects = "16MiB"
    max_stall = "15s"
"#;

type Step = (&'static str, fn(&Gateway));

const STEPS: [Step; 15] = [
    ("sizes of messages", input::sizes),
    ("SDK batches", input::batches),
    ("contents of points", input::contents),
    ("rules", input::rules),
    ("requests", input::requests),
    ("commands", input::commands),
    ("wide devices", input::wide_devices),
    ("topic filters", crowds::filters),
    ("connections", crowds::connections),
    ("large messages at once", crowds::large_messages),
    ("senders that hoard memory", crowds::hoarders),
    ("queries at once", crowds::queries),
    ("a large retained message", crowds::large_retained),
    ("clients that stall", crowds::stalls),
    ("devices", input::devices),
];

#[test]
#[ignore = "needs root for a cgroup, and a minute or two"]
fn under_a_memory_cap_each_limit_holds_and_a_device_carries_on() {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).unwrap();
    let cap = MemoryCap::new(1 << 30);
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway.configure(LOWERED);
    gateway.run();
    cap.apply(gateway.pid());

    let mut device = MqttClient::connect(&gateway.mqtt.address(), "steady");
    let (running, finished) = mpsc::channel::<()>();
    let steady = std::thread::spawn(move || {
        let (mut sent, mut slowest) = (0, Duration::ZERO);
        while finished.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
            let start = Instant::now();
            device.publish(1, "devices/steady/telemetry", format!(r#"{{"n":{sent}}}"#));
            assert_eq!(device.ack().reason, PubAckReason::Success);
            (sent, slowest) = (sent + 1, slowest.max(start.elapsed()));
        }
        (sent, slowest)
    });
    // Such as "SDK batches,devices". The steps that query need that first one.
    let chosen = std::env::var("SALTLINE_TEST_STEPS").ok();
    let is_chosen = |name| chosen.iter().all(|list| list.split(',').any(|one| one == name));
    for (name, step) in STEPS.into_iter().filter(|&(name, _)| is_chosen(name)) {
        let start = Instant::now();
        step(&gateway);
        assert!(!steady.is_finished(), "the device failed during: {name}");
        println!("{name}: {:.1?}; {}", start.elapsed(), cap::peak(gateway.pid()));
    }
    drop(running);
    let (sent, slowest) = steady.join().unwrap();
    println!("under {cap}, the slowest of {sent} acknowledgements took {slowest:.1?}");
    assert!(gateway.values("steady", "n").into_iter().eq((0..sent).map(serde_json::Value::from)));
    gateway.stop();
}

fn post(gateway: &Gateway, path: &str, body: impl Into<Vec<u8>>) -> (u16, String) {
    let response = gateway.request(Method::POST, path).body(body.into()).send().unwrap();
    (response.status().as_u16(), response.text().unwrap())
}

#[track_caller]
fn expect((status, body): (u16, String), wanted: u16, words: &str) {
    assert!(status == wanted && body.contains(words), "{status}: {body:.400}");
}

fn receipt(gateway: &Gateway, batch: &BatchBuilder) -> Receipt {
    let response = gateway.request(Method::POST, "/api/v1/batch").body(batch.encode(0)).send();
    Receipt::decode(&response.unwrap().bytes().unwrap()).unwrap()
}

/// A connection on which `bytes` have been sent, or as many as the gateway took.
fn raw(address: &str, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(TIMEOUT)).unwrap();
    let _ = stream.write_all(bytes.as_ref());
    stream
}

fn head(request: &str, body_bytes: usize) -> String {
    format!("{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {body_bytes}\r\n\r\n")
}

/// A request whose answer is left unread.
fn ask(gateway: &Gateway, path: &str) -> TcpStream {
    raw(&gateway.http.address(), head(&format!("GET /api/v1{path}"), 0))
}

/// `None` if the connection was closed without an answer.
fn status(stream: &TcpStream) -> Option<u16> {
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).ok()?;
    line.split(' ').nth(1)?.parse().ok()
}

/// A JSON object of `names`, each with the value 1.
fn point_of(names: impl Iterator<Item = usize>) -> String {
    format!("{{{}}}", names.map(|name| format!(r#""m{name}":1"#)).collect::<Vec<_>>().join(","))
}
