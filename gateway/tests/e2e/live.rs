//! Following a device.

use std::io::{BufRead, BufReader, Lines};
use std::sync::atomic::{AtomicBool, Ordering};

use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::harness::{Gateway, Process, TIMEOUT, saltline, wait_until};
use crate::mqtt_client::MqttClient;

const START: u64 = 1_700_000_000;
const FLOOD_POINTS: u64 = 50;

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
        let (mut name, start) = ("message".to_owned(), std::time::Instant::now());
        loop {
            assert!(start.elapsed() < TIMEOUT, "only keep-alives came");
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

/// More than the sockets and a reader's backlog hold.
fn flood(gateway: &Gateway) {
    let text = "x".repeat(500_000);
    for step in 1..=FLOOD_POINTS {
        gateway.write("a", &format!(r#"{{"ts":{},"text":"{text}"}}"#, START + step));
    }
}

#[test]
fn stored_points_arrive_until_the_gateway_stops() {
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
    let mut gateway = Gateway::start();
    let (mut slow, _stalled) = (Events::ready(&gateway, "wait"), Events::ready(&gateway, "wait"));
    flood(&gateway);
    let (mut seen, mut gaps) = (std::collections::BTreeSet::new(), 0);
    while (seen.len() as u64) < FLOOD_POINTS || gaps == 0 {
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
    gateway.stop();
    assert!(!gateway.log().contains("cutting off"));
}

#[test]
#[ignore = "needs HBase"]
fn on_hbase_a_reader_sees_what_another_gateway_stores() {
    let here = Gateway::start();
    assert_ne!(here.engine, "embedded", "SALTLINE_TEST_HBASE is not set");
    let mut there = Gateway::stopped(&[]);
    there.engine = here.engine.clone();
    there.run();
    there.write("a", &point(0, json!({ "n": 0 })).to_string());

    let mut events = Events::ready(&here, "");
    // In turn: from afar, from here, late, a correction, three that are days late, and a last one that shows that nothing came twice.
    for (gateway, step, n) in [
        (&there, 10, 1.5),
        (&here, 11, 2.5),
        (&there, 5, 3.5),
        (&there, 11, 4.5),
        (&there, -100_000, 6.5),
        (&here, -200_000, 7.5),
        (&there, -300_000, 8.5),
        (&there, 12, 5.5),
    ] {
        let sent = json!({ "ts": START.wrapping_add_signed(step), "metrics": { "n": n } });
        gateway.write("a", &sent.to_string());
        assert_eq!(events.point(), sent);
    }
    assert_eq!(there.call(Method::DELETE, "/devices/a/points?from=0", "").0, 204);
    assert_eq!(events.next().unwrap().0, "deleted");
}

#[test]
fn a_reader_is_told_of_a_delete() {
    let gateway = Gateway::start();
    gateway.write("a", &point(0, json!({ "n": 0 })).to_string());
    let mut events = Events::ready(&gateway, "");
    let path = format!("/devices/a/points?to={}&from={START}", START + 1);
    assert_eq!(gateway.call(Method::DELETE, &path, "").0, 204);
    assert_eq!(events.next().unwrap(), ("deleted".into(), json!({})));
}

/// `saltline query a --follow`, with its output and its remarks in the order in which a terminal shows them.
fn follow(gateway: &Gateway, format: &str) -> (Process, impl Iterator<Item = String> + use<>) {
    let (reader, writer) = std::io::pipe().unwrap();
    let mut command = saltline();
    command.args([
        "query",
        "a",
        "--follow",
        "--from=0",
        "--epoch=s",
        "--format",
        format,
        "--url",
        &gateway.url(),
    ]);
    let process =
        Process(command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn().unwrap());
    (process, BufReader::new(reader).lines().map(Result::unwrap))
}

#[test]
fn the_command_prints_the_past_and_then_follows() {
    let mut gateway = Gateway::start();
    gateway.write("a", &point(0, json!({ "n": u64::MAX })).to_string());
    let [mut table, mut csv, mut json] =
        ["table", "csv", "json"].map(|format| follow(&gateway, format));
    let next = |lines: &mut dyn Iterator<Item = String>, count| {
        lines.take(count).collect::<Vec<_>>().join("|")
    };
    assert_eq!(next(&mut table.1, 2), "ts          n|1700000000  18446744073709551615");
    assert_eq!(next(&mut csv.1, 2), "ts,n|1700000000,18446744073709551615");
    assert_eq!(
        next(&mut json.1, 1),
        r#"{"device":"a","ts":1700000000,"metrics":{"n":18446744073709551615}}"#
    );

    gateway.write("a", &point(1, json!({ "n": "=1", "new": "\u{1b}[2J" })).to_string());
    assert!(next(&mut table.1, 2).ends_with("new|1700000001  =1                    \\u{1b}[2J"));
    assert!(
        next(&mut csv.1, 2)
            .ends_with("new is not in the header; --format json shows all.|1700000001,'=1")
    );

    gateway.stop();
    assert!(next(&mut table.1, 1).contains("ended the stream; --from 1700000001"));
    assert!(!table.0.wait().success());
}

#[test]
fn the_command_says_when_there_is_a_gap() {
    let gateway = Gateway::start();
    gateway.write("a", &point(0, json!({ "n": 0 })).to_string());
    let (_process, mut lines) = follow(&gateway, "json");
    lines.next().unwrap();
    flood(&gateway);
    let gap = lines.find(|line| !line.starts_with('{')).unwrap();
    assert!(gap.starts_with("Gap: ") && gap.contains("--from 17000000"), "{gap}");
}

#[test]
fn a_chart_keeps_spikes_and_gaps() {
    let gateway = Gateway::start();
    let value = |step| if step == 1234 { 90.5 } else { 20.0 };
    let steps = (0..3000).chain(6000..9000);
    let points: Vec<_> =
        steps.map(|step| point(step, json!({ "temp": value(step), "mode": "eco" }))).collect();
    gateway.write("a", &json!(points).to_string());

    let chart = gateway.stdout(&["query", "a", "--from=0", "--chart"]);
    let lines: Vec<_> = chart.lines().collect();
    let dots = |line: &str| {
        line.chars().skip(6).map(|dots| if dots == ' ' { ' ' } else { '#' }).collect::<String>()
    };
    assert_eq!(lines[0], "temp (6000 values)");
    assert!(lines[1].starts_with("90.5 ┤") && lines[8].starts_with("  20 ┤"), "{chart}");
    assert_eq!(dots(lines[1]), "        #", "{chart}");
    assert_eq!(
        dots(lines[8]),
        ["#".repeat(22), " ".repeat(20), "#".repeat(22)].concat(),
        "{chart}"
    );
    assert!(lines[9].trim().starts_with("2023-11-14T22:13:20Z"));
}

#[test]
fn line_protocol_and_a_replay_reach_readers_too() {
    let mut gateway = Gateway::start();
    let local = r#"{"ts":"2023-11-14T22:13:20","n":1}"#;
    assert_eq!(gateway.call(Method::POST, "/devices/a/points", local).0, 400);
    gateway.stop();
    gateway.arguments = vec!["--timezone=UTC".into()];
    gateway.run();

    let mut events = Events::ready(&gateway, "wait");
    gateway.stdout(&["rejects", "replay"]);
    assert_eq!(events.point(), point(0, json!({ "n": 1 })));
    let line = gateway.request(Method::POST, "/write?precision=s");
    assert_eq!(line.body(format!("m,device=a n=2 {}", START + 1)).send().unwrap().status(), 204);
    assert_eq!(events.point()["ts"], START + 1);

    let metrics = gateway.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
    for source in ["replay", "line_protocol"] {
        assert!(metrics.contains(&format!("points_total{{source=\"{source}\"}} 1\n")), "{metrics}");
    }
}
