//! Gateways and region servers that die under load, and an HBase that goes away altogether.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use reqwest::Method;
use rustix::process::Signal;
use saltline_engine::hbase::Location;
use saltline_sdk::{Client, RowKey, Timestamp, metrics};
use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{gateway_on, refusal};
use crate::harness::{Gateway, TIMEOUT, wait_until};
use crate::mqtt_client::MqttClient;

const START_SECONDS: i64 = 1_700_000_000;
const DEVICES_PER_FLEET: usize = 20;
/// The history is 40 MB, far more than sockets and the gateway hold of an answer that is not being read.
const HISTORY_POINTS: i64 = 2_000;
const HISTORY_TEXT_BYTES: usize = 20_000;

fn time(number: i64) -> Timestamp {
    Timestamp::from_secs(START_SECONDS + number)
}

/// An SDK client whose devices count upwards, and keep correcting their first point to the count.
struct Fleet {
    name: &'static str,
    client: Client,
    stop: Arc<AtomicBool>,
    writer: JoinHandle<i64>,
}

impl Fleet {
    fn start(name: &'static str, gateways: [&Gateway; 2]) -> Self {
        let url = format!("mqtt://{},{}", gateways[0].mqtt.address(), gateways[1].mqtt.address());
        let client = Client::builder(url)
            .send_interval(Duration::from_millis(50))
            .open(gateways[0].folder.path().join(name))
            .unwrap();
        let stop = Arc::<AtomicBool>::default();
        let writer = thread::spawn({
            let (client, stop) = (client.clone(), stop.clone());
            move || {
                let write_round = |&round: &i64| {
                    for device in (0..DEVICES_PER_FLEET).map(|device| format!("{name}-{device}")) {
                        client.write_point(&device, time(round), [("n", round)]).unwrap();
                        client.write_point(&device, time(0), [("count", round + 1)]).unwrap();
                    }
                    thread::sleep(Duration::from_millis(40));
                };
                (0..10_000)
                    .take_while(|_| !stop.load(Ordering::Relaxed))
                    .inspect(write_round)
                    .count() as i64
            }
        });
        Self { name, client, stop, writer }
    }

    /// Waits until everything that has been written so far is acknowledged.
    fn catch_up(&self) {
        let stored = self.client.stats().stored;
        wait_until("the fleet has written more", || {
            self.client.flush_blocking(2 * TIMEOUT).unwrap();
            self.client.stats().stored > stored
        });
    }

    fn stop_and_check(self, gateway: &Gateway) {
        self.stop.store(true, Ordering::Relaxed);
        let rounds = self.writer.join().unwrap();
        self.client.flush_blocking(TIMEOUT).unwrap();
        for device in (0..DEVICES_PER_FLEET).map(|device| format!("{}-{device}", self.name)) {
            assert!(gateway.values(&device, "n") == Vec::from_iter(0..rounds), "{device} differs");
            let latest = &gateway.json(&format!("/devices/{device}/latest"))["metrics"];
            assert_eq!(
                [&latest["n"]["value"], &latest["count"]["value"]],
                [rounds - 1, rounds],
                "{device}"
            );
        }
    }
}

/// Pauses one of two region servers, for less than the cluster takes to give it up.
fn only_its_own_devices_wait_for_a_server(cluster: &Cluster) {
    let gateway = gateway_on(&format!("{}/pause?regions=2", cluster.url()));
    let location: Location = gateway.engine.parse().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let hbase = saltline_hbase::Client::new(&location.seeds, "operator");
    let regions = |table| runtime.block_on(hbase.table(table).regions()).unwrap();
    let (points, catalog) = (regions(&location.points), regions(&location.catalog));
    if points[0].server == points[1].server {
        runtime.block_on(hbase.admin().move_away(&location.points, &[0])).unwrap();
    }
    let points = regions(&location.points);
    let paused = points.iter().position(|region| region.server != catalog[0].server).unwrap();
    let [waiting, free] = [paused, 1 - paused].map(|half| {
        (0..).map(|number| format!("d{number}")).find(|id| RowKey::gateway(id, 2) == half).unwrap()
    });
    let point = |number: i64| json!({ "ts": START_SECONDS + number, "n": number }).to_string();
    [&waiting, &free].iter().for_each(|device| gateway.write(device, &point(0)));

    let server = cluster.server_name(points[paused].server.port);
    cluster.signal(&server, Signal::STOP);
    thread::scope(|scope| {
        let held = scope.spawn(|| gateway.write(&waiting, &point(1)));
        thread::sleep(Duration::from_millis(200));
        (1..20).for_each(|number| gateway.write(&free, &point(number)));
        assert_eq!(gateway.values(&free, "n"), Vec::from_iter(0..20));
        assert_eq!(gateway.request(Method::GET, "/readyz").send().unwrap().status(), 200);
        assert!(!held.is_finished());
        cluster.signal(&server, Signal::CONT);
    });
    assert_eq!(gateway.values(&waiting, "n"), [0, 1]);
}

#[test]
#[ignore = "needs Java 17 and Maven, to start HBase"]
fn a_cluster_whose_log_is_not_forced_to_disk_is_refused() {
    let cluster = Cluster::start(&["--set", "hbase.wal.hsync=false"]);
    let error = refusal(&cluster.url(), &[]);
    assert!(error.contains("set hbase.wal.hsync to true"), "{error}");
}

#[test]
#[ignore = "needs Java 17 and Maven, to start HBase"]
fn nothing_is_lost_or_repeated_through_a_split_a_move_and_two_kills() {
    let cluster = Cluster::start(&["--servers", "2"]);
    let engine = format!("{}/faults?regions=4", cluster.url());
    let location: Location = engine.parse().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let hbase = saltline_hbase::Client::new(&location.seeds, "operator");

    only_its_own_devices_wait_for_a_server(&cluster);

    // Only the gateway that will be killed is up at first, so that the fleets are sure to depend on it.
    let (mut killed, mut survivor) = (gateway_on(&engine), Gateway::stopped(&[]));
    let fleets = ["north", "south"].map(|name| Fleet::start(name, [&killed, &survivor]));
    let text = "x".repeat(HISTORY_TEXT_BYTES);
    for number in 0..HISTORY_POINTS {
        fleets[0]
            .client
            .write_point("history", time(number), metrics! { "n" => number, "text" => &text })
            .unwrap();
    }
    fleets.iter().for_each(Fleet::catch_up);
    survivor.engine = engine;
    survivor.run();

    let mut scans = ["asc", "desc"].map(|order| {
        let request = survivor
            .request(Method::GET, &format!("/api/v1/devices/history/points?from=0&order={order}"));
        (request.timeout(10 * TIMEOUT).send().unwrap(), Vec::new())
    });
    let mut carry_on = || {
        for (answer, body) in &mut scans {
            assert_eq!(answer.take(4 << 20).read_to_end(body).unwrap(), 4 << 20);
        }
        fleets.iter().for_each(Fleet::catch_up);
    };
    let key = |number| RowKey::new("history", time(number)).unwrap().encode();

    runtime.block_on(hbase.admin().split(&location.points, &key(HISTORY_POINTS / 2))).unwrap();
    carry_on();
    runtime.block_on(hbase.admin().move_away(&location.points, &key(0))).unwrap();
    carry_on();
    // Both scans still need both halves of the history, or have one of them open.
    let regions = runtime.block_on(hbase.table(&location.points).regions()).unwrap();
    assert_eq!(regions.len(), 5);
    let victim = &regions.iter().rfind(|region| *region.start_key() <= key(0)).unwrap().server;
    cluster.kill(&cluster.server_name(victim.port));
    carry_on();
    killed.kill();
    carry_on();

    for ((mut answer, mut body), descending) in scans.into_iter().zip([false, true]) {
        answer.read_to_end(&mut body).unwrap();
        let answer: Value = serde_json::from_slice(&body).unwrap();
        let mut numbers: Vec<_> = answer["points"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point["metrics"]["n"].clone())
            .collect();
        if descending {
            numbers.reverse();
        }
        assert!(
            numbers == Vec::from_iter(0..HISTORY_POINTS),
            "the scan has {} points",
            numbers.len()
        );
    }
    // A gateway that comes back has no state to recover.
    killed.run();
    fleets
        .into_iter()
        .zip([&survivor, &killed])
        .for_each(|(fleet, gateway)| fleet.stop_and_check(gateway));
}

#[test]
#[ignore = "needs Java 17 and Maven, to start HBase"]
fn a_gateway_acknowledges_nothing_while_hbase_is_away_and_recovers() {
    let cluster = Cluster::start(&[]);
    let gateway = gateway_on(&format!("{}/outage?regions=2", cluster.url()));
    let status = |path| gateway.request(Method::GET, path).send().unwrap().status().as_u16();
    let point = |number: i64| json!({ "ts": START_SECONDS + number, "n": number }).to_string();
    gateway.write("a", &point(0));

    cluster.kill("master");
    wait_until("the gateway is not ready", || status("/readyz") == 503);
    let sdk = Client::open(
        format!("mqtt://{}", gateway.mqtt.address()),
        gateway.folder.path().join("spool"),
    )
    .unwrap();
    sdk.write_point("a", time(1), [("n", 1)]).unwrap();
    let mut device = MqttClient::connect(&gateway.mqtt.address(), "a");
    device.publish(1, "devices/b/telemetry", point(2));
    thread::scope(|scope| {
        for path in [
            "/api/v1/devices",
            "/api/v1/devices/a/points",
            "/api/v1/devices/a/latest",
            "/api/v1/rejects",
        ] {
            scope.spawn(move || assert_eq!(status(path), 503, "{path}"));
        }
        let (status, body) = gateway.call(Method::POST, "/devices/b/points", &point(3));
        assert!(status == 503 && body.contains("HBase"), "{status} {body}");
    });
    assert_eq!(device.disconnect_code(), 0x89);
    assert_eq!((sdk.stats().stored, status("/healthz")), (0, 200));

    cluster.revive();
    sdk.flush_blocking(TIMEOUT).unwrap();
    wait_until("the gateway is ready again", || status("/readyz") == 200);
    assert_eq!(gateway.values("a", "n"), [0, 1]);
}
