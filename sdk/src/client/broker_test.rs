//! The client through a real Mosquitto, with a subscriber that answers batches as a gateway would.

use std::collections::BTreeMap;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rumqttc::v5::mqttbytes::{QoS, v5::Packet};
use rumqttc::v5::{self as mqtt, MqttOptions};

use super::*;
use crate::wire::{self, Batch, Receipt};
use crate::{Timestamp, Value};

struct Mosquitto(Child);

impl Mosquitto {
    fn start(folder: &Path, port: u16) -> Self {
        let config = folder.join("mosquitto.conf");
        let settings = "allow_anonymous true\nset_tcp_nodelay true\nmax_packet_size 600\n\
                        max_inflight_messages 2\nmax_queued_messages 4";
        std::fs::write(&config, format!("{settings}\nlistener {port} 127.0.0.1\n")).unwrap();
        // Debian installs it outside an ordinary user's path.
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let mut command = Command::new("mosquitto");
        let child = command.env("PATH", path).arg("-c").arg(config).stderr(Stdio::null()).spawn();
        let broker = Self(child.unwrap());
        tests::wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        broker
    }
}

impl Drop for Mosquitto {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Stores batches, but for every fiftieth, until `is_done`.
fn serve(port: u16, stored: &mut BTreeMap<Timestamp, Value>, is_done: impl Fn(usize) -> bool) {
    let (subscriber, mut connection) =
        mqtt::Client::new(MqttOptions::new("gateway", "127.0.0.1", port), 1000);
    subscriber.subscribe(wire::BATCH_TOPIC_FILTER, QoS::AtLeastOnce).unwrap();
    let (mut batches, deadline) = (0, Instant::now() + Duration::from_secs(120));
    while !is_done(stored.len()) {
        assert!(Instant::now() < deadline, "only {} points arrived", stored.len());
        let event = connection.recv_timeout(Duration::from_millis(200));
        let Ok(Ok(mqtt::Event::Incoming(Packet::Publish(publish)))) = event else { continue };
        batches += 1;
        if batches % 50 != 0 {
            Batch::decode(&publish.payload).unwrap().for_each_point(|point| {
                stored.insert(point.time, point.values[0].into());
            });
            let client = wire::batch_topic_client(str::from_utf8(&publish.topic).unwrap()).unwrap();
            let receipt = Receipt::new(&publish.payload, []).encode();
            subscriber
                .publish(wire::receipt_topic(client), QoS::AtMostOnce, false, receipt)
                .unwrap();
        }
    }
}

#[test]
#[ignore = "needs Mosquitto"]
fn everything_arrives_through_a_broker_that_drops_messages_and_dies() {
    let folder = tempfile::tempdir().unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let broker = Mosquitto::start(folder.path(), port);
    let builder = Client::builder(format!("mqtt://127.0.0.1:{port}")).batch_points(200);
    let client = builder.open(folder.path().join("spool")).unwrap();
    let (mut written, mut random) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
    for _ in 0..5000 {
        let time = Timestamp::from_secs(1_700_000_000 + random.i64(0..4000));
        written.insert(time, Value::from(random.i32(..)));
        client.write_point("a", time, [("n", &written[&time])]).unwrap();
    }

    tests::wait_until(|| client.stats().obstacle.is_some_and(|cause| cause.contains("no gateway")));
    assert_eq!(client.stats().queued, 5000, "the broker's PUBACKs must free nothing");

    let mut stored = BTreeMap::new();
    serve(port, &mut stored, |points| points > 1000);
    drop(broker);
    let _broker = Mosquitto::start(folder.path(), port);
    serve(port, &mut stored, |_| client.stats().queued == 0);
    client.flush_blocking(Duration::ZERO).unwrap();
    assert!(stored == written && client.stats().retried > 0);
}
