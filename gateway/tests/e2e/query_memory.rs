//! Queries share one budget, and neither large answers nor slow readers take more than their part.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use reqwest::Method;
use serde_json::Value;

use crate::harness::{Gateway, wait_until};

const START: i64 = 1_700_000_000;

fn write(gateway: &Gateway, lines: impl Iterator<Item = String>) {
    let request = gateway.request(Method::POST, "/write").body(String::from_iter(lines));
    assert_eq!(request.send().unwrap().status(), 204);
}

fn peak_mib(gateway: &Gateway) -> usize {
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", gateway.pid().as_raw_nonzero()));
    let status = status.unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() >> 10
}

/// A request whose answer is left unread.
fn ask(gateway: &Gateway, path: &str) -> TcpStream {
    let mut stream = TcpStream::connect(gateway.http.address()).unwrap();
    write!(stream, "GET /api/v1{path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    stream
}

#[test]
fn an_aggregate_of_over_a_million_buckets_streams() {
    const SECONDS: i64 = 110_000;
    let mut gateway = Gateway::start();
    let line = |second| format!("m a=1,b=2,c=3,d=4,e=5,f=6,g=7,h=8,i=9,j=0 {}\n", START + second);
    write(&gateway, (0..SECONDS).map(line));
    gateway.stop();
    gateway.run();
    let before = peak_mib(&gateway);
    let answer = gateway.text("/aggregate?from=0&every=1s&format=csv&epoch=s&fn=count");
    let rows = ('a'..='j').flat_map(|metric| {
        (START..START + SECONDS).map(move |time| format!("m,m.{metric},{time},1,0"))
    });
    assert!(answer.lines().skip(1).eq(rows));
    // All its buckets at once take 335 MiB.
    assert!(peak_mib(&gateway) - before < 128, "{before} to {} MiB", peak_mib(&gateway));
}

#[test]
fn large_points_come_once_each_in_both_orders_and_across_pages() {
    let gateway = Gateway::start();
    let text = |second| "x".repeat(if second % 3 == 0 { 1 } else { 600 << 10 });
    write(&gateway, (0..12).map(|second| format!("m v=\"{}\" {}\n", text(second), START + second)));
    for order in ["asc", "desc"] {
        let (mut times, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = gateway
                .json(&format!("/devices/m/points?from=0&epoch=s&limit=7&order={order}{from}"));
            times.extend(page["points"].as_array().unwrap().iter().map(|one| one["ts"].as_i64()));
            cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
        }
        if order == "desc" {
            times.reverse();
        }
        assert!(times.into_iter().eq((START..START + 12).map(Some)), "{order}");
    }
}

#[test]
fn readers_that_trickle_give_way_to_queries_that_wait_for_memory() {
    let gateway = Gateway::start_with(&["--max-stall", "1h"]);
    // A point that is more than a socket holds.
    let text = "x".repeat(1 << 20);
    write(&gateway, (0..7).map(|metric| format!("m v{metric}=\"{text}\" {START}\n")));
    gateway.write("small", r#"{"v":1}"#);
    let mut crowd = Vec::from_iter((0..60).map(|_| ask(&gateway, "/devices/m/points?from=0")));
    crowd.iter().for_each(|stream| stream.set_nonblocking(true).unwrap());
    wait_until("a reader is cut off", || {
        std::thread::sleep(Duration::from_millis(100));
        crowd.iter_mut().any(|stream| {
            let _ = stream.read(&mut [0; 64]);
            stream.take_error().unwrap().is_some()
        })
    });
    assert_eq!(gateway.json("/devices/small/latest")["metrics"]["v"]["value"], 1);
    assert!(peak_mib(&gateway) < 512, "{} MiB", peak_mib(&gateway));
}

#[test]
fn latest_values_of_any_size_stream_whole_and_in_little_memory() {
    let mut gateway = Gateway::start();
    let text = |metric: i64| format!("{metric}{}", "x".repeat(1_000_000));
    for first in (0..60).step_by(3) {
        let line =
            |metric| format!("m,device=wide t{metric}=\"{}\" {}\n", text(metric), START + metric);
        write(&gateway, (first..first + 3).map(line));
    }
    write(
        &gateway,
        ["a", "b", "wide", "z"].iter().map(|id| format!("m,device={id} v=1 {START}\n")),
    );
    gateway.stop();
    gateway.run();
    let before = peak_mib(&gateway);
    let assert_whole = |metrics: &Value| {
        assert_eq!(metrics.as_object().unwrap().len(), 61);
        assert!((0..60).all(|metric| metrics[format!("m.t{metric}")]["value"] == text(metric)));
    };
    let ids = |page: &Value| {
        let devices = page["devices"].as_array().unwrap().iter();
        Vec::from_iter(devices.map(|device| device["id"].as_str().unwrap().to_owned()))
    };
    std::thread::scope(|scope| {
        scope.spawn(|| assert_whole(&gateway.json("/devices/wide/latest")["metrics"]));
        let page = gateway.json("/latest?cursor=b&where=m.v=1");
        assert_whole(&page["devices"][0]["metrics"]);
        assert!(ids(&page) == ["wide"] && page["next"] == "wide");
    });
    let first = gateway.json("/latest");
    assert!(ids(&first) == ["a", "b"] && first["next"] == "b");
    assert_eq!(ids(&gateway.json("/latest?cursor=wide")), ["z"]);
    assert_eq!(ids(&gateway.json("/latest?where=m.v=2")), [""; 0]);
    assert_eq!(ids(&gateway.json("/latest?metric=m.v")), ["a", "b", "wide", "z"]);
    assert_eq!(ids(&gateway.json("/latest?metric=m.v&where=m.t7!=no")), ["wide"]);
    // Each of the two took three times its answer.
    assert!(peak_mib(&gateway) - before < 180, "{before} to {} MiB", peak_mib(&gateway));
}
