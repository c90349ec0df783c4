//! No acknowledgement precedes its sync. A kill cannot show that, so these tests hold and fail the sync.

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use rumqttc::v5::mqttbytes::QoS;
use rumqttc::v5::mqttbytes::v5::Packet;
use saltline::{Server, Settings};
use saltline_engine::Engine;
use saltline_engine::embedded::{Embedded, Options, Syncer};
use saltline_sdk::{Client, Timestamp};
use tokio::runtime::Runtime;

use crate::harness::{Gateway, TIMEOUT, wait_until};
use crate::mqtt_client::{MqttClient, encode, publish_packet};

const TOPIC: &str = "devices/a/telemetry";
/// Long enough for an early acknowledgement to show. A slow machine can only make these tests miss one.
const QUIET: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Default, PartialEq)]
enum Mode {
    #[default]
    Working,
    Held,
    Failing,
    Panicking,
}

#[derive(Default)]
struct Disk {
    mode: Mutex<Mode>,
    changed: Condvar,
    syncs: Mutex<usize>,
}

/// A gateway in this process, on a disk whose syncs the test controls.
struct Rig {
    gateway: Gateway,
    disk: Arc<Disk>,
    running: Option<(Runtime, Server)>,
}

impl Rig {
    fn start() -> Self {
        let (gateway, disk) = (Gateway::stopped(&[]), Arc::<Disk>::default());
        let syncer = Syncer::new({
            let disk = disk.clone();
            move |file| {
                *disk.syncs.lock() += 1;
                let mut mode = disk.mode.lock();
                disk.changed.wait_while(&mut mode, |mode| *mode == Mode::Held);
                assert!(*mode != Mode::Panicking, "a fault in the thread that syncs");
                if *mode == Mode::Failing {
                    Err(io::Error::other("the disk failed"))
                } else {
                    file.sync_data()
                }
            }
        });
        let settings = Settings {
            mqtt: Some(gateway.mqtt.address()),
            http: gateway.http.address(),
            data: gateway.data(),
            ..Settings::default()
        };
        let open = async |_: &Settings| {
            Ok(Arc::new(
                Embedded::open(gateway.data(), Options { syncer, ..Options::default() }).await?,
            ) as Arc<dyn Engine>)
        };
        let runtime = Runtime::new().unwrap();
        let server = runtime.block_on(Server::start_with(settings, open)).unwrap();
        *disk.syncs.lock() = 0;
        Self { gateway, disk, running: Some((runtime, server)) }
    }

    fn set(&self, mode: Mode) {
        *self.disk.mode.lock() = mode;
        self.disk.changed.notify_all();
    }

    fn client(&self, id: &str) -> MqttClient {
        MqttClient::connect(&self.gateway.mqtt.address(), id)
    }

    fn is_ready(&self) -> bool {
        self.gateway.request(reqwest::Method::GET, "/readyz").send().unwrap().status().is_success()
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let has_panicked = *self.disk.mode.lock() == Mode::Panicking;
        self.set(Mode::Working);
        let (runtime, server) = self.running.take().unwrap();
        let stopped = runtime.block_on(server.stop());
        assert!(has_panicked || stopped.is_ok(), "{stopped:?}");
    }
}

#[test]
fn a_thread_of_the_engine_that_dies_fails_readiness() {
    let rig = Rig::start();
    rig.set(Mode::Panicking);
    assert_eq!(rig.gateway.call(reqwest::Method::POST, "/devices/a/points", r#"{"n":1}"#).0, 503);
    wait_until("it says why it is not ready", || {
        let answer = rig.gateway.request(reqwest::Method::GET, "/readyz").send().unwrap();
        answer.status() == 503 && answer.text().unwrap().contains("has died")
    });
}

#[test]
fn nothing_is_acknowledged_while_the_sync_is_held() {
    let rig = Rig::start();
    let (mut once, mut twice, mut bad) = (rig.client("1"), rig.client("2"), rig.client("3"));
    let sdk = Client::open(
        format!("mqtt://{}", rig.gateway.mqtt.address()),
        rig.gateway.folder.path().join("spool"),
    )
    .unwrap();
    rig.set(Mode::Held);
    once.publish(1, TOPIC, r#"{"n":1}"#);
    wait_until("the sync has begun", || *rig.disk.syncs.lock() > 0);
    twice.send(&publish_packet(QoS::ExactlyOnce, 1, TOPIC, r#"{"n":2}"#));
    bad.publish(1, TOPIC, "not JSON");
    sdk.write_point("a", Timestamp::now(), [("n", 3)]).unwrap();
    let post =
        rig.gateway.request(reqwest::Method::POST, "/api/v1/devices/a/points").body(r#"{"n":4}"#);
    let post = std::thread::spawn(move || post.send().unwrap().status());

    assert!(sdk.flush_blocking(QUIET).is_err());
    for client in [&mut once, &mut twice, &mut bad] {
        client.ping();
    }
    assert!(!post.is_finished());
    assert!(rig.gateway.points("a").is_empty());

    rig.set(Mode::Working);
    once.ack();
    bad.ack();
    assert!(matches!(twice.receive(), Some(Packet::PubRec(_))));
    sdk.flush_blocking(TIMEOUT).unwrap();
    assert_eq!(post.join().unwrap(), 204);
    assert_eq!((rig.gateway.points("a").len(), rig.gateway.rejects().len()), (4, 1));
}

#[test]
fn subscribers_get_a_message_only_once_it_is_stored_and_none_of_a_failed_write() {
    let rig = Rig::start();
    let (mut reader, _) = MqttClient::resume(&rig.gateway.mqtt.address(), "reader", "");
    reader.subscribe("#");
    let mut sender = rig.client("a");
    rig.set(Mode::Held);
    sender.publish(1, "set/a", "lost");
    assert!(sender.receive_within(QUIET).is_err() && reader.receive_within(QUIET).is_err());
    rig.set(Mode::Failing);
    assert_eq!(sender.disconnect_code(), 0x89);
    rig.set(Mode::Working);
    wait_until("it is ready again", || rig.is_ready());
    let mut sender = rig.client("a");
    sender.publish(1, "set/a", "kept");
    assert_eq!(reader.message().1, b"kept");
}

#[test]
fn a_failed_sync_acknowledges_nothing_and_the_gateway_recovers() {
    let rig = Rig::start();
    let mut client = rig.client("a");
    rig.set(Mode::Failing);
    client.publish(1, TOPIC, r#"{"n":1}"#);
    assert_eq!(client.disconnect_code(), 0x89);
    let (status, body) = rig.gateway.call(reqwest::Method::POST, "/devices/a/points", r#"{"n":2}"#);
    assert!(status == 503 && body.contains("the disk failed"), "{status} {body}");

    rig.set(Mode::Working);
    wait_until("the gateway is ready again", || rig.is_ready());
    rig.gateway.write("a", r#"{"n":3}"#);
    assert_eq!(rig.gateway.values("a", "n"), [3]);
}

#[test]
fn overload_slows_the_sender_and_drops_nothing() {
    let rig = Rig::start();
    let mut client = rig.client("a");
    rig.set(Mode::Held);
    client.stream.set_write_timeout(Some(QUIET)).unwrap();
    let text = "x".repeat(100_000);
    let packet = |id| {
        encode(&publish_packet(
            QoS::AtLeastOnce,
            id,
            TOPIC,
            format!(r#"{{"n":{id},"text":"{text}"}}"#),
        ))
    };
    let stalled = (1..=1000).find_map(|id| {
        let packet = packet(id);
        let written = client.stream.write(&packet).unwrap_or(0);
        (written < packet.len()).then(|| (id, packet[written..].to_vec()))
    });
    let (sent, unwritten) = stalled.expect("the gateway buffered 100 MB");

    rig.set(Mode::Working);
    client.stream.set_write_timeout(None).unwrap();
    client.stream.write_all(&unwritten).unwrap();
    assert!((1..=sent).all(|id| client.ack().pkid == id));
    let stored = rig.gateway.json("/devices/a/points?metric=n");
    assert_eq!(stored["points"].as_array().unwrap().len(), usize::from(sent));
}

#[test]
fn writes_that_wait_together_share_a_sync() {
    let rig = Rig::start();
    let mut clients: Vec<_> = (0..20).map(|id| rig.client(&id.to_string())).collect();
    rig.set(Mode::Held);
    for client in &mut clients {
        client.publish(1, TOPIC, r#"{"n":1}"#);
        client.ping();
    }
    rig.set(Mode::Working);
    clients.iter_mut().for_each(|client| drop(client.ack()));
    assert!(matches!(*rig.disk.syncs.lock(), 1 | 2));
}

#[test]
fn sigterm_stores_and_acknowledges_what_has_arrived() {
    let mut gateway = Gateway::start();
    let mut client =
        MqttClient::connect_with(&gateway.mqtt.address(), "a", 0, Some((TOPIC, r#"{"n":0}"#)));
    (1..=200).for_each(|id| client.publish(id, TOPIC, format!(r#"{{"n":{id}}}"#)));
    client.send(&Packet::PingReq(rumqttc::v5::mqttbytes::v5::PingReq));
    let mut acknowledged = 0;
    while let Some(Packet::PubAck(_)) = client.receive() {
        acknowledged += 1;
    }
    gateway.stop();
    (acknowledged + 1..=200).for_each(|id| assert_eq!(client.ack().pkid, id));
    assert_eq!(client.disconnect_code(), 0x8b);
    gateway.run();
    assert_eq!(gateway.values("a", "n"), Vec::from_iter((1..=200).chain([0])), "and then its will");
}
