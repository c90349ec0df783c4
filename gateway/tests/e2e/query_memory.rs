//! Queries share one budget, and neither large answers nor slow readers take more than their part.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use reqwest::Method;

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
