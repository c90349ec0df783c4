//! InfluxDB's write endpoints.

use std::io::Write as _;
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::Method;
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{Admin, CatalogChange, Points, Write};
use serde_json::{Value, json};

use crate::harness::{Gateway, test_file};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn send(gateway: &Gateway, path: &str, encoding: &str, body: impl Into<Vec<u8>>) -> (u16, Value) {
    let request = gateway.request(Method::POST, path).header("content-encoding", encoding);
    let response = request.body(body.into()).send().unwrap();
    let status = response.status().as_u16();
    (status, serde_json::from_str(&response.text().unwrap()).unwrap_or_default())
}

fn post(gateway: &Gateway, path: &str, body: &str) -> (u16, Value) {
    send(gateway, path, "identity", body)
}

fn configure(gateway: &mut Gateway, text: &str) {
    let path = gateway.folder.path().join("saltline.toml");
    std::fs::write(&path, text).unwrap();
    gateway.arguments.extend(["--config".into(), path.to_str().unwrap().into()]);
}

#[test]
fn both_versions_store_lines_plain_or_gzipped() {
    let gateway = Gateway::start();
    assert_eq!(gateway.request(Method::GET, "/ping").send().unwrap().status(), 204);
    let v1 = "/write?db=plant&rp=autogen&precision=s&consistency=any&u=me";
    assert_eq!(post(&gateway, v1, "air,device=a temp=21.5 1700000000").0, 204);
    let members = [gzip(b"air,device=a rpm=9i 1700000000000\n"), gzip(b"air,device=b on=t")];
    assert_eq!(send(&gateway, "/api/v2/write?org=o&bucket=plant", "gzip", members.concat()).0, 204);
    let metrics = json!({"air.rpm": 9, "air.temp": 21.5});
    assert_eq!(
        gateway.points("a"),
        [json!({"ts": 1_700_000_000_000_000_000_i64, "metrics": metrics})]
    );
    assert_eq!(gateway.values("b", "air.on"), [true]);
}

#[test]
fn the_probes_of_influxdb_need_no_token_and_tell_when_writes_fail() {
    let mut gateway = Gateway::stopped(&["--auth", "required"]);
    gateway.engine = "embedded".into();
    gateway.run();
    let probe = |gateway: &Gateway, path: &str, member: &str| {
        let response = gateway.request(Method::GET, path).send().unwrap();
        assert!(response.headers().contains_key("x-influxdb-version"));
        let status = response.status().as_u16();
        let body: Value = serde_json::from_str(&response.text().unwrap()).unwrap_or_default();
        json!([status, body[member]])
    };
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(probe(&gateway, "/ping?verbose=true&u=me&p=x", "version"), json!([200, version]));
    assert_eq!(probe(&gateway, "/ping?verbose=false", "version"), json!([204, null]));
    assert_eq!(probe(&gateway, "/health", "status"), json!([200, "pass"]));
    assert_eq!(probe(&gateway, "/ready", "status"), json!([200, "ready"]));

    gateway.kill();
    gateway.arguments.extend(["--min-free".into(), "1000PB".into()]);
    gateway.run_until("/ping");
    for path in ["/health", "/ready"] {
        assert_eq!(probe(&gateway, path, "status"), json!([503, "fail"]));
    }
}

#[test]
fn good_lines_are_stored_and_only_bad_ones_are_kept() {
    let gateway = Gateway::start();
    let body = "m v=1 1700000001\nm v=x 1700000002\nm\n\nm v=5 1700000005\nm v=6 6";
    let (status, error) = post(&gateway, "/write?db=plant&precision=s&p=secret", body);
    assert_eq!((status, &error["code"], &error["line"]), (400, &json!("invalid"), &json!(2)));
    let message = error["error"].as_str().unwrap();
    assert!(message.starts_with("partial write: 2 stored, 3 rejected; line 2: "), "{message}");
    assert!(message.contains("; line 6: the time ") && error["message"] == message);
    assert_eq!(gateway.values("m", "m.v"), [1, 5]);
    let [reject] = &gateway.rejects()[..] else { panic!("{:?}", gateway.rejects()) };
    assert_eq!(reject["topic"], "POST /write?db=plant&precision=s");
    assert_eq!(reject["payload"], "# line 2\nm v=x 1700000002\nm\n# line 6\nm v=6 6\n");
}

#[test]
fn more_bad_lines_than_one_reject_holds_are_all_kept() {
    let gateway = Gateway::start();
    let line = format!("m v=\"{}\" 5\n", "x".repeat(10_000));
    let (status, error) = post(&gateway, "/write", &(line.repeat(1000) + "m v=1"));
    assert_eq!((status, &error["stored"], &error["rejected"]), (400, &json!(1), &json!(1000)));
    let count = |reject: &Value| reject["payload"].as_str().unwrap().matches(&line).count();
    assert_eq!(gateway.rejects().iter().map(count).sum::<usize>(), 1000);
}

#[test]
fn a_request_that_cannot_be_read_stores_nothing() {
    let gateway = Gateway::start();
    let good = gzip(b"m v=1\n");
    let too_much = [good.clone(), gzip(&[b'\n'; 1 << 20]).repeat(32)].concat();
    let long_line = format!("m v=1\n{}", "x".repeat(9 << 20)).into_bytes();
    for (path, encoding, body, status, words) in [
        ("/write?precision=d", "gzip", good.clone(), 400, "precision"),
        ("/write", "gzip", good[..good.len() - 1].to_vec(), 400, "not valid gzip"),
        ("/write", "br", good, 415, "gzip or identity"),
        ("/write", "gzip", too_much, 413, "once decompressed"),
        ("/write", "identity", long_line, 413, "line 2"),
    ] {
        let (found, error) = send(&gateway, path, encoding, body);
        assert!(found == status && error["message"].as_str().unwrap().contains(words), "{error}");
    }
    assert!(gateway.points("m").is_empty());
}

#[test]
fn a_second_database_is_refused_until_it_has_a_prefix() {
    let mut gateway = Gateway::start();
    assert_eq!(post(&gateway, "/write?db=north", "m v=1 1700000000").0, 204);
    gateway.kill();
    gateway.run();
    let (status, error) = post(&gateway, "/api/v2/write?bucket=south", "m v=2 1700000000");
    assert_eq!(status, 400);
    assert!(error["message"].as_str().unwrap().contains(r#""south" = "south/""#), "{error}");
    assert_eq!(gateway.rejects()[0]["payload"], "# line 1\nm v=2 1700000000\n");
    assert_eq!(gateway.rejects()[0]["code"], "second_database");

    gateway.stop();
    configure(&mut gateway, "[line_protocol.databases]\nsouth = \"south/\"");
    gateway.run();
    gateway.stdout(&["rejects", "replay"]);
    assert_eq!(post(&gateway, "/write?db=south", "m v=4 1700000001").0, 204);
    assert_eq!(post(&gateway, "/write?db=north", "m v=3 1700000001").0, 204);
    assert_eq!(gateway.values("m", "m.v"), [1, 3]);
    assert_eq!(gateway.values("south%2Fm", "m.v"), [2, 4]);
}

#[test]
fn a_slash_after_a_bucket_makes_no_other_database() {
    // What release 0.2.0 recorded as the first database, the configuration, and the devices of `ha` and `ha/`.
    for (first, databases, devices) in [
        (None, "", ["m", "m"]),
        (Some("ha"), "", ["m", "m"]),
        (Some("ha/"), "", ["m", "m"]),
        (None, "ha = 'x-'", ["x-m", "x-m"]),
        (Some("other"), "'ha/' = 'x-'", ["x-m", "x-m"]),
        (Some("ha/"), "ha = 'x-'", ["x-m", "m"]),
        (Some("ha"), "'ha/' = 'x-'", ["m", "x-m"]),
    ] {
        let mut gateway = Gateway::stopped(&[]);
        gateway.engine = "embedded".into();
        let claim = |name| CatalogChange::put("line-database/0", format!("\x01{name}"));
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let engine = Embedded::open(gateway.data(), Options::default()).await.unwrap();
            engine.write(Write::to_catalog(first.iter().map(claim).collect())).await.unwrap();
            engine.close().await.unwrap();
        });
        gateway.configure(&format!("[line_protocol.databases]\n{databases}"));
        gateway.run();
        for (bucket, device) in ["ha", "ha/"].into_iter().zip(devices).rev() {
            let line = format!("m bucket=\"{bucket}\"");
            assert_eq!(post(&gateway, &format!("/api/v2/write?bucket={bucket}"), &line).0, 204);
            let stored = gateway.values(device, "m.bucket");
            assert!(stored.contains(&json!(bucket)), "{first:?} {databases} {bucket}");
        }
    }
}

#[test]
fn listed_tags_describe_the_device_and_others_join_the_metric() {
    let mut gateway = Gateway::stopped(&[]);
    configure(&mut gateway, "[line_protocol]\ndevice_tags = [\"site\"]");
    gateway.run();
    let body = "cpu,device=a,site=north\\ hall,core=0 usage=7\ncpu,device=a,site=wrong usage=8 5";
    assert_eq!(post(&gateway, "/write", body).1["stored"], 1);
    assert_eq!(gateway.values("a", "cpu.usage{core=0}"), [7]);
    assert_eq!(gateway.json("/devices")["devices"][0]["tags"], json!({"site": "north hall"}));
}

#[test]
#[ignore = "needs python3 with influxdb-client"]
fn the_official_python_client_writes_unmodified() {
    let gateway = Gateway::start();
    let mut python = Command::new("python3");
    let output = python.arg(test_file("influx_client.py")).arg(gateway.url()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    for gzip in ["False", "True"] {
        let metrics = json!({"flow rate.big": 1e23, "flow rate.n": (1_i64 << 62) + 1, "flow rate.note": "a \"b\"\n\\c", "flow rate.on": true});
        let point = json!({"ts": 1_700_000_000_000_000_000_i64, "metrics": metrics});
        assert_eq!(gateway.points(&format!("pump%201,gzip={gzip}")), [point]);
        assert_eq!(gateway.values(&format!("batched-{gzip}"), "m.n"), Vec::from_iter(0..2500));
    }
}
