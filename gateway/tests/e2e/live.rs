//! Following a device.

use std::io::{BufRead, BufReader, Lines};
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::MqttClient;

const START: u64 = 1_700_000_000;

pub struct Events(Lines<BufReader<Response>>);

impl Events {
    pub fn open(gateway: &Gateway, query: &str) -> Self {
        let path = format!("/api/v1/devices/a/live?epoch=s&{query}");
        let response = gateway.request(Method::GET, &path).send().unwrap();
        assert_eq!(response.headers()["content-type"], "text/event-stream");
        Self(BufReader::new(response).lines())
    }

    pub fn ready(gateway: &Gateway, query: &str) -> Self {
        let mut events = Self::open(gateway, query);
        assert_eq!(events.next().unwrap().0, "ready");
        events
    }

    pub fn point(&mut self) -> Value {
        let (name, data) = self.next().unwrap();
        assert_eq!(name, "message", "{data}");
        data
    }
}

impl Iterator for Events {
    type Item = (String, Value);

    fn next(&mut self) -> Option<Self::Item> {
        let mut name = "message".to_owned();
        loop {
            match self.0.next()?.unwrap().split_once(": ") {
                Some(("event", given)) => name = given.into(),
                Some(("data", data)) => return Some((name, serde_json::from_str(data).unwrap())),
                _ => {}
            }
        }
    }
}

fn point(step: u64, metrics: Value) -> Value {
    json!({ "ts": START + step, "metrics": metrics })
}

#[test]
fn stored_points_arrive_from_every_source_until_the_gateway_stops() {
    let mut gateway = Gateway::start();
    assert_eq!(gateway.call(Method::GET, "/devices/a/live", "").0, 404);
    let (mut all, mut one) =
        (Events::ready(&gateway, "wait"), Events::ready(&gateway, "wait&metric=n"));

    let first = point(1, json!({ "text": "two\n\nlines", "big": u64::MAX }));
    gateway.write("b", r#"{"n":0}"#);
    assert_eq!(gateway.call(Method::POST, "/devices/a/points", r#"{"ts":5,"n":0}"#).0, 400);
    gateway.write("a", &first.to_string());
    assert_eq!(all.point(), first);

    let second = point(2, json!({ "n": 1.5, "on": true }));
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "a");
    client.publish(1, "devices/a/telemetry", second.to_string());
    assert_eq!(all.point(), second);
    assert_eq!(gateway.points("a").len(), 2, "it is stored before it is announced");
    assert_eq!(one.point(), point(2, json!({ "n": 1.5 })));

    gateway.stop();
    assert_eq!(all.next(), None);
    assert!(!gateway.log().contains("cutting off"));
}

#[test]
fn the_past_meets_the_present_without_gap_or_repeat() {
    let gateway = Gateway::start();
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            for step in (0..100_000).take_while(|_| !done.load(Ordering::Relaxed)) {
                gateway.write("a", &point(step, json!({ "n": step })).to_string());
            }
        });
        wait_until("there is a past", || !gateway.points("a").is_empty());
        let follow = || {
            let mut events = Events::open(&gateway, "from=0");
            let mut seen: Vec<_> =
                events.by_ref().take_while(|(name, _)| name != "ready").collect();
            seen.extend(events.take(3));
            seen.iter().map(|(_, data)| data["metrics"]["n"].as_u64()).collect::<Vec<_>>()
        };
        let runs = scope.spawn(move || (0..15).map(|_| follow()).collect::<Vec<_>>()).join();
        done.store(true, Ordering::Relaxed);
        for seen in runs.unwrap() {
            assert_eq!(seen, (0..seen.len() as u64).map(Some).collect::<Vec<_>>());
        }
    });
}

#[test]
fn a_reader_that_stalls_is_told_its_gap_and_holds_nothing_up() {
    const COUNT: u64 = 60;
    let mut gateway = Gateway::start();
    let (mut slow, _stalled) = (Events::ready(&gateway, "wait"), Events::ready(&gateway, "wait"));
    let text = "x".repeat(500_000);
    for step in 0..COUNT {
        gateway.write("a", &format!(r#"{{"ts":{},"text":"{text}"}}"#, START + step));
    }
    let (mut seen, mut gaps) = (std::collections::BTreeSet::new(), 0);
    while (seen.len() as u64) < COUNT {
        let (name, data) = slow.next().unwrap();
        let time = |key: &str| data[key].as_f64().unwrap();
        if name == "gap" {
            let missed = time("from") as u64..=time("to") as u64;
            assert_eq!(data["missed"], missed.clone().count());
            seen.extend(missed);
            gaps += 1;
        } else {
            seen.insert(time("ts") as u64);
        }
    }
    assert!(gaps > 0);
    gateway.stop();
    assert!(!gateway.log().contains("cutting off"));
}
