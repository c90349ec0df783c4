//! Once damage has cost points, no answer passes for whole until an admin has accepted that.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, saltline};
use crate::influxql;

const START: i64 = 1_700_000_000;
const SECONDS: i64 = 20_000;
const LOST: &str = "north-1";

/// Values from `least` on, which hardly compress.
fn write(gateway: &Gateway, device: &str, least: u32, seconds: i64) {
    let mut random = fastrand::Rng::with_seed(1);
    let line = |second| {
        format!("m,device={device} v={} {}\n", least + random.u32(..1 << 28), START + second)
    };
    let request =
        gateway.request(Method::POST, "/write").bearer_auth(gateway.admin_token().unwrap());
    assert_eq!(
        request.body(String::from_iter((0..seconds).map(line))).send().unwrap().status(),
        204
    );
}

fn segments(gateway: &Gateway) -> BTreeSet<PathBuf> {
    let files = fs::read_dir(gateway.data().join("segments")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).collect()
}

/// Stops the gateway, and flips a bit in the middle of the segment that this makes.
fn stop_and_flip(gateway: &mut Gateway) {
    let older = segments(gateway);
    gateway.stop();
    let file = segments(gateway).into_iter().find(|file| !older.contains(file)).unwrap();
    let mut bytes = fs::read(&file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
    gateway.run();
}

fn embedded(arguments: &[&str]) -> Gateway {
    let mut gateway = Gateway::stopped(arguments);
    gateway.engine = "embedded".into();
    gateway.run();
    gateway
}

/// Some corrections of `LOST` are damaged, and nothing has read them yet. Its neighbours are whole.
fn damaged(arguments: &[&str]) -> Gateway {
    let mut gateway = embedded(arguments);
    for device in ["north-0", LOST, "south-1"] {
        write(&gateway, device, 0, SECONDS);
        gateway.call(
            Method::PUT,
            &format!("/devices/{device}/tags"),
            &json!({"name": device}).to_string(),
        );
    }
    gateway.stop();
    gateway.run();
    write(&gateway, LOST, 1 << 30, SECONDS);
    stop_and_flip(&mut gateway);
    gateway
}

#[track_caller]
fn refused(gateway: &Gateway, path: &str) -> Value {
    let (status, body) = gateway.call(Method::GET, path, "");
    assert_eq!(status, 500, "{path}: {body:.300}");
    let problem: Value = serde_json::from_str(&body).unwrap();
    let gap = &problem["gaps"][0];
    let device = gap["device"].as_str().map_or("any device".into(), |id| format!("{id:?}"));
    let named = format!("{device} from {}", gap["from"].as_str().unwrap());
    assert!(problem["detail"].as_str().unwrap().contains(&named), "{problem}");
    gap.clone()
}

fn mark(gateway: &Gateway, path: &str) -> Option<String> {
    let response = gateway.request(Method::GET, &format!("/api/v1{path}")).send().unwrap();
    assert_eq!(response.status(), 200, "{path}");
    response.headers().get("saltline-partial").map(|ids| ids.to_str().unwrap().into())
}

/// Whether a command succeeded, and its standard error.
fn said(gateway: &Gateway, command: &str) -> (bool, String) {
    let output = gateway.command(&Vec::from_iter(command.split(' ')));
    (output.status.success(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn every_query_that_overlaps_a_loss_fails_or_is_marked_until_it_is_accepted() {
    let mut gateway = damaged(&[]);
    // The first to meet the damage.
    let gap = refused(&gateway, "/aggregate?from=0");
    let (loss, from, to) = (gap["loss"].to_string(), &gap["from"], &gap["to"]);
    let (from, to) = (from.as_str().unwrap(), to.as_str().unwrap());
    assert_eq!(gap["device"], LOST);
    gateway.kill();
    gateway.run();

    let points = format!("/devices/{LOST}/points?from=0");
    let overlapping = [
        points.clone(),
        format!("{points}&format=columns"),
        format!("{points}&limit={}", SECONDS - 1),
        format!("/devices/{LOST}/count?from=0"),
        // It has begun long before it comes to that device.
        "/aggregate?from=0&every=1s".into(),
        "/aggregate?from=0&group_by=".into(),
        format!("/aggregate?from={from}&to={to}&tag=name:{LOST}"),
        // The value that holds into the range may be lost.
        format!("/aggregate?from={to}&fn=time_avg"),
    ];
    for path in &overlapping {
        assert_eq!(refused(&gateway, path), gap, "{path}");
        let partial = gateway.json(&format!("{path}&partial=true"));
        assert_eq!(partial["partial"], json!([gap]), "{path}");
    }
    let live = format!("/devices/{LOST}/live?from=0");
    let csv = [format!("{points}&format=csv"), "/aggregate?from=0&format=csv".into(), live];
    for path in &csv {
        assert_eq!(refused(&gateway, path), gap, "{path}");
        assert_eq!(mark(&gateway, &format!("{path}&partial=true")), Some(loss.clone()), "{path}");
    }
    for path in [
        format!("{points}&to={from}"),
        format!("{points}&limit=10"),
        format!("/devices/{LOST}/latest?epoch=s"),
        format!("/aggregate?from={to}"),
        "/aggregate?from=0&prefix=south".into(),
        "/aggregate?from=0&tag=name:north-0".into(),
    ] {
        assert_eq!(gateway.json(&path), gateway.json(&format!("{path}&partial=true")), "{path}");
        assert_eq!(mark(&gateway, &format!("{path}&partial=true")), None, "{path}");
    }
    gateway.text(&format!("/devices/{LOST}/points?from={to}&format=csv"));
    gateway.text(&format!("/aggregate?from={}&fn=time_avg,changes", START + SECONDS - 5));

    let file = gateway.folder.path().join("all.parquet");
    let export = format!("export --output {}", file.display());
    let commands =
        ["query north-1 --from 0", "query north-1 --from 0 --chart", "aggregate --from 0"];
    for command in commands.into_iter().chain(["export", "export --format jsonl", &export]) {
        let (succeeded, error) = said(&gateway, command);
        assert!(
            !succeeded && error.contains(&format!("{LOST:?} from {from}")),
            "{command}: {error}"
        );
        let (succeeded, warning) = said(&gateway, &format!("{command} --partial"));
        assert!(succeeded && warning.contains("is partial"), "{command}: {warning}");
    }
    assert!(String::from_utf8_lossy(&fs::read(file).unwrap()).contains("saltline.partial"));
    assert_eq!(said(&gateway, &format!("export --from {to}")), (true, String::new()));

    let listed = gateway.stdout(&["losses", "--format", "csv"]);
    assert!(listed.contains(&format!("\n{loss},{LOST},{from},{to},")), "{listed}");
    assert_eq!(gateway.json("/status")["losses"], 1);
    let metrics = || gateway.request(Method::GET, "/metrics").send().unwrap().text().unwrap();
    assert!(metrics().contains("saltline_open_losses 1\n"));

    gateway.stdout(&["losses", "accept", &loss]);
    assert!(metrics().contains("saltline_open_losses 0\n"));
    assert!(said(&gateway, &format!("losses accept {loss}")).1.contains("no open loss"));
    gateway.kill();
    gateway.run();
    assert_eq!(gateway.json("/losses"), json!({ "losses": [] }));
    assert!(overlapping.iter().all(|path| gateway.json(path)["partial"].is_null()));
}

#[test]
fn a_partial_answer_that_is_the_first_to_meet_damage_is_marked_or_cut() {
    let path = format!("/devices/{LOST}/points?from=0&partial=true");
    assert_eq!(damaged(&[]).json(&path)["partial"][0]["device"], LOST);
    for path in [&path, "/aggregate?from=0&every=1s&partial=true"] {
        let gateway = damaged(&[]);
        let ask = || {
            let url = format!("/api/v1{path}&format=csv");
            let response = gateway.request(Method::GET, &url).send()?.error_for_status()?;
            let is_marked = response.headers().contains_key("saltline-partial");
            response.text().map(|_| is_marked)
        };
        assert!(ask().unwrap_or(true), "{path}");
        assert!(ask().unwrap(), "{path}");
    }
}

#[test]
fn devices_that_lost_all_their_points_are_missed_by_every_query() {
    let mut gateway = embedded(&[]);
    (0..40).for_each(|device| write(&gateway, &format!("d{device}"), 0, 500));
    stop_and_flip(&mut gateway);
    let gap = refused(&gateway, "/aggregate?from=0");
    let device = gap["device"].as_str().unwrap();
    for _ in 0..2 {
        for path in [
            "/latest?".into(),
            format!("/latest?device={device}"),
            format!("/devices/{device}/latest?"),
            format!("/devices/{device}/points?from=0"),
            format!("/aggregate?from=0&device={device}"),
        ] {
            refused(&gateway, &path);
            assert!(gateway.json(&format!("{path}&partial=true"))["partial"].is_array(), "{path}");
        }
        let latest = gateway.json(&format!("/devices/{device}/latest?partial=true"));
        assert_eq!(latest["metrics"], json!({}));
        for command in [
            "latest",
            &format!("latest {device}"),
            "export",
            &format!("export {device} --format jsonl"),
        ] {
            assert!(!said(&gateway, command).0, "{command}");
            assert!(said(&gateway, &format!("{command} --partial")).1.contains("is partial"));
        }
        let listed = gateway.stdout(&["latest", "--partial", "--format", "json"]);
        assert!(serde_json::from_str::<Value>(&listed).unwrap()["partial"].is_array());
        gateway.stop();
        gateway.run();
    }
    gateway.stdout(&["delete", device]);
}

#[test]
fn a_device_that_was_only_in_a_damaged_log_is_not_called_unknown() {
    let mut gateway = embedded(&[]);
    ["vanished", "other"].iter().for_each(|device| gateway.write(device, r#"{"v":1}"#));
    gateway.kill();
    for log in fs::read_dir(gateway.data().join("log")).unwrap().map(|log| log.unwrap().path()) {
        let mut bytes = fs::read(&log).unwrap();
        memchr::memmem::find(&bytes, b"vanished").into_iter().for_each(|at| bytes[at] ^= 1);
        fs::write(log, bytes).unwrap();
    }
    gateway.run();
    // Its own latest value is then beyond the loss.
    gateway.write("other", r#"{"v":2}"#);
    for command in ["export vanished", "export --prefix van", "devices --prefix van"] {
        assert!(!said(&gateway, command).0, "{command}");
        assert!(
            said(&gateway, &format!("{command} --partial")).1.contains("is partial"),
            "{command}"
        );
    }
    refused(&gateway, "/latest");
    assert!(gateway.json("/latest?partial=true")["partial"].is_array());
    for path in
        ["/devices/vanished/points?", "/devices/vanished/count?", "/aggregate?device=vanished&"]
    {
        refused(&gateway, &format!("{path}from=0"));
        assert!(
            gateway.json(&format!("{path}from=0&partial=true"))["partial"].is_array(),
            "{path}"
        );
    }
}

#[test]
fn a_token_with_a_prefix_learns_only_of_its_own_devices() {
    let gateway = damaged(&["--auth", "required"]);
    refused(&gateway, "/aggregate?from=0");
    for (prefix, is_concerned) in [("north", true), ("south", false)] {
        let token = gateway.stdout(&["token", "create", "--read", "--prefix", prefix]);
        let get = |path: &str| {
            let request = gateway.request(Method::GET, &format!("/api/v1{path}"));
            request.bearer_auth(token.trim()).send().unwrap().text().unwrap()
        };
        for path in ["/losses", "/aggregate?from=0", "/aggregate?from=0&partial=true"] {
            let answer = get(path);
            assert_eq!(answer.contains(LOST), is_concerned, "{prefix} {path}: {answer}");
            assert!(!answer.contains(".seg"), "{answer}");
        }
        assert!(get("/status").contains(&format!("\"losses\":{}", u8::from(is_concerned))));
    }
}

#[test]
fn a_backup_stops_at_new_damage_and_then_carries_the_loss() {
    let gateway = damaged(&[]);
    let archive = gateway.folder.path().join("backup.tar");
    let backup = format!("backup {}", archive.display());
    let (succeeded, error) = said(&gateway, &backup);
    assert!(!succeeded && error.contains(LOST) && !archive.exists(), "{error}");
    let (succeeded, warning) = said(&gateway, &backup);
    assert!(succeeded && warning.contains(LOST), "{warning}");

    let mut restored = Gateway::stopped(&[]);
    restored.engine = "embedded".into();
    let data = restored.data();
    let restore = saltline().arg("restore").arg(archive).arg("--data").arg(&data).output().unwrap();
    let verify = || saltline().args(["verify", "--data"]).arg(&data).output().unwrap();
    for output in [&restore, &verify()] {
        let text = String::from_utf8_lossy(&output.stdout);
        assert!(text.contains("Not accepted: ") && text.contains(LOST), "{output:?}");
    }
    assert!(!verify().status.success());
    restored.run();
    let loss = refused(&restored, "/aggregate?from=0")["loss"].to_string();
    restored.stdout(&["losses", "accept", &loss]);
    crate::harness::wait_until("the damaged segment is replaced", || verify().status.success());
}

#[test]
fn influxql_fails_where_it_may_have_lost_points() {
    let gateway = damaged(&[]);
    for column in ["v", "count(v)", "median(v)", "last(v)"] {
        let error =
            influxql::result(&gateway, "", &format!("SELECT {column} FROM m"))["error"].take();
        assert!(error.as_str().is_some_and(|error| error.contains(LOST)), "{column}: {error}");
    }
    let count = |condition| {
        influxql::rows(&gateway, "", &format!("SELECT count(v) FROM m WHERE {condition}"))
    };
    assert_eq!(count(format!("\"name\" != '{LOST}'")), json!([[0, 2 * SECONDS]]));
    assert_eq!(count(format!("time < {START}s")), json!([]));
    gateway.write("web", &json!({ "ts": START + SECONDS / 2, "cpu.idle": 1 }).to_string());
    assert_eq!(influxql::rows(&gateway, "", "SELECT count(idle) FROM cpu"), json!([[0, 1]]));
}
