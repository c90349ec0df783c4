//! Deleting, retention, backups and a full disk.

use std::fs;
use std::process::Command;

use reqwest::Method;
use saltline_sdk::Timestamp;
use serde_json::json;

use crate::harness::{Gateway, Process, saltline, wait_until};
use crate::mqtt_client::MqttClient;

fn embedded() -> Gateway {
    let mut gateway = Gateway::stopped(&[]);
    gateway.engine = "embedded".into();
    gateway
}

fn seconds_ago(seconds: i64) -> i64 {
    Timestamp::now().as_nanos() - seconds * 1_000_000_000
}

fn point_aged(seconds: i64) -> String {
    json!({ "ts": seconds_ago(seconds), "age": seconds, (format!("only_at_{seconds}")): true })
        .to_string()
}

#[test]
fn a_delete_survives_a_kill_and_writing_there_again_works() {
    let mut gateway = Gateway::start();
    let points =
        json!([1, 2, 3, 4].map(|n| json!({ "ts": 1_700_000_000 + n, "n": n }))).to_string();
    ["a", "b"].iter().for_each(|device| gateway.write(device, &points));
    assert_eq!(gateway.call(Method::DELETE, "/devices/a/points", "").0, 400);
    assert_eq!(gateway.call(Method::DELETE, "/devices/c/points?from=0", "").0, 404);
    gateway.stdout(&["delete", "a", "--from", "1700000002", "--to", "1700000003"]);
    gateway.stdout(&["delete", "a", "--from", "1700000004"]);
    gateway.stdout(&["tag", "b", "site=north"]);
    gateway.stdout(&["delete", "b"]);
    gateway.kill();
    gateway.run();
    assert_eq!(gateway.values("a", "n"), [1, 3]);
    assert_eq!(gateway.json("/devices/a/latest")["metrics"]["n"]["value"], 3);
    assert_eq!(gateway.call(Method::GET, "/devices/b/points", "").0, 404);
    assert_eq!(gateway.json("/devices")["devices"].as_array().unwrap().len(), 1);

    for device in ["a", "b"] {
        gateway.write(device, &points);
        assert_eq!(gateway.values(device, "n"), [1, 2, 3, 4]);
    }
    assert_eq!(gateway.json("/devices?prefix=b")["devices"][0]["tags"], json!({}));
}

#[test]
fn retention_needs_confirming_stays_in_the_store_hides_rejects_and_erases() {
    let mut gateway = Gateway::start();
    gateway.write("old", &point_aged(7200));
    [7200, 60].iter().for_each(|age| gateway.write("a", &point_aged(*age)));
    let restart = |gateway: &mut Gateway, arguments: &[&str]| {
        gateway.kill();
        gateway.arguments = arguments.iter().map(ToString::to_string).collect();
        gateway.run();
    };
    gateway.kill();
    for unconfirmed in [&[][..], &["--confirm-retention", "2h"]] {
        let mut serve = saltline();
        serve.args([
            "serve",
            "--mqtt",
            "127.0.0.1:0",
            "--http",
            "127.0.0.1:0",
            "--retention",
            "1h",
            "--data",
        ]);
        let refusal = serve
            .arg(gateway.data())
            .args(["--engine", &gateway.engine])
            .args(unconfirmed)
            .output()
            .unwrap()
            .stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("from forever to 1h"));
    }

    restart(&mut gateway, &["--retention", "1h", "--confirm-retention", "1h"]);
    restart(&mut gateway, &[]);
    assert_eq!(gateway.values("a", "age"), [60]);
    let counted = gateway.json("/aggregate?device=a&metric=age&from=0&fn=count");
    assert_eq!(counted["series"][0]["buckets"][0]["count"], 1);
    assert!(gateway.json("/devices/a/latest")["metrics"].get("only_at_7200").is_none());
    let (status, problem) =
        gateway.call(Method::POST, "/devices/a/points?backfill", &point_aged(3700));
    assert!(status == 400 && problem.contains("expired"), "{problem}");

    restart(&mut gateway, &["--retention", "30s", "--confirm-retention", "30s"]);
    wait_until("every device is erased", || gateway.json("/devices")["devices"] == json!([]));
    // The list empties a moment before the erasing is saved, and a stop waits for that.
    gateway.stop();
    restart(&mut gateway, &["--retention", "forever"]);
    gateway.write("a", &point_aged(9000));
    assert_eq!(gateway.values("a", "age"), [9000]);
}

#[test]
fn losing_the_retention_to_damage_neither_stops_the_gateway_nor_erases() {
    let mut gateway = embedded();
    gateway.arguments = vec!["--retention".into(), "1d".into()];
    gateway.run();
    gateway.write("a", &point_aged(7200));
    gateway.stop();
    fs::write(gateway.data().join("catalog/current"), "damaged").unwrap();
    gateway.arguments = vec!["--retention".into(), "1h".into()];
    gateway.run();
    assert_eq!(gateway.values("a", "age"), [7200]);
}

#[test]
fn a_backup_while_serving_restores_and_verify_names_damage() {
    let mut gateway = embedded();
    gateway.run();
    let archive = gateway.folder.path().join("backup.tar").display().to_string();
    gateway.write("boiler", r#"{"ts":1700000000,"n":1}"#);
    gateway.call(Method::POST, "/devices/boiler/points", "not JSON");
    gateway.stdout(&["backup", &archive]);
    gateway.write("boiler", r#"{"ts":1700000001,"n":2}"#);
    assert!(!gateway.command(&["backup", &archive]).status.success());
    assert!(
        gateway
            .stdout(&["verify", "--data", gateway.data().to_str().unwrap()])
            .contains("Every checksum holds")
    );

    let mut restored = embedded();
    let data = restored.data().display().to_string();
    restored.stdout(&["restore", &archive, "--data", &data]);
    restored.run();
    assert_eq!((restored.values("boiler", "n"), restored.rejects().len()), (vec![json!(1)], 1));
    restored.stop();

    let segment =
        fs::read_dir(restored.data().join("segments")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&segment).unwrap();
    bytes[40] ^= 4;
    fs::write(&segment, bytes).unwrap();
    let verified = restored.command(&["verify", "--data", &data]);
    let report = String::from_utf8(verified.stdout).unwrap();
    assert!(
        !verified.status.success() && report.contains("\"boiler\" from 2023-11-14T22:13:20Z"),
        "{report}"
    );
}

#[test]
fn below_the_free_space_threshold_only_queries_and_deletes_work() {
    let mut gateway = embedded();
    gateway.run();
    ["a", "b"].iter().for_each(|device| gateway.write(device, r#"{"n":1}"#));
    gateway.kill();
    gateway.arguments = vec!["--min-free".into(), "1000PB".into()];
    gateway.run_until("/healthz");
    let (status, problem) = gateway.call(Method::POST, "/devices/a/points", r#"{"n":2}"#);
    assert!(status == 503 && problem.contains("min_free"), "{problem}");
    assert_eq!(gateway.request(Method::GET, "/readyz").send().unwrap().status(), 503);
    gateway.stdout(&["delete", "b"]);
    assert_eq!((gateway.values("a", "n"), gateway.points("b").len()), (vec![json!(1)], 0));
}

#[test]
fn below_the_free_space_threshold_a_shorter_retention_still_erases() {
    let mut gateway = embedded();
    gateway.run();
    gateway.write("old", &point_aged(3 * 86_400));
    gateway.stdout(&["tag", "old", "site=north"]);
    gateway.kill();
    gateway.arguments = ["--min-free", "1000PB", "--retention", "2d", "--confirm-retention", "2d"]
        .map(Into::into)
        .into();
    gateway.run_until("/healthz");
    wait_until("it is erased", || gateway.json("/devices")["devices"] == json!([]));
}

#[test]
fn where_no_file_can_grow_the_gateway_starts_and_answers() {
    let mut gateway = embedded();
    gateway.arguments = vec!["--auth".into(), "required".into()];
    gateway.run();
    [7200, 60].iter().for_each(|age| gateway.write("a", &point_aged(*age)));
    let token = gateway.admin_token().unwrap();
    gateway.kill();
    // Each of these would have a start write: a new admin token, a new retention, and the log's own file.
    fs::remove_file(gateway.data().join("admin-token")).unwrap();
    let mut serve = Command::new("sh");
    serve.args([
        "-c",
        "trap '' XFSZ; ulimit -f 0; exec \"$@\"",
        "sh",
        env!("CARGO_BIN_EXE_saltline"),
    ]);
    serve.args(["serve", "--mqtt", &gateway.mqtt.address(), "--http", &gateway.http.address()]);
    serve.args(["--auth", "required", "--retention", "1h", "--confirm-retention", "1h", "--data"]);
    let log = fs::File::create(gateway.folder.path().join("full.log")).unwrap();
    let mut process = Process(serve.arg(gateway.data()).stderr(log).spawn().unwrap());
    let ask = || {
        gateway.request(Method::GET, "/api/v1/devices/a/points?from=0").bearer_auth(&token).send()
    };
    wait_until("it answers", || {
        assert_eq!(process.0.try_wait().unwrap(), None, "the gateway ended");
        ask().is_ok()
    });
    let answer = ask().unwrap().text().unwrap();
    assert!(answer.contains("only_at_60") && !answer.contains("only_at_7200"), "{answer}");
}

#[test]
fn a_replay_neither_undoes_a_delete_nor_drops_a_correction() {
    let (mut gateway, rule) =
        (Gateway::stopped(&[]), "[[rule]]\ntopic = 'lab/{device}'\ntime = '$.on'");
    gateway.configure(rule);
    gateway.run();
    let local = r#"{"ts":"2023-11-14T22:13:20","n":2}"#;
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "probe");
    client.publish(
        1,
        "lab/deleted",
        r#"[{"on":1600000000,"n":1},{"on":"2023-11-14T22:13:20","n":2}]"#,
    );
    client.ack();
    // Without its rule, the delete cannot tell that the message holds the point.
    gateway.kill();
    gateway.configure("");
    gateway.run();
    gateway.stdout(&["delete", "deleted", "--to", "1600000001"]);
    gateway.write("corrected", r#"{"ts":1700000000,"n":1}"#);
    gateway.call(Method::POST, "/devices/corrected/points", local);
    gateway.kill();
    gateway.configure(&format!("timezone = 'UTC'\n{rule}"));
    gateway.run();
    for _ in 0..2 {
        gateway.stdout(&["rejects", "replay"]);
        assert_eq!([gateway.values("deleted", "n"), gateway.values("corrected", "n")], [[2], [1]]);
        assert_eq!(gateway.json("/devices")["devices"].as_array().unwrap().len(), 2);
        assert_eq!(
            gateway.rejects().iter().map(|reject| &reject["code"]).collect::<Vec<_>>(),
            ["conflict"; 2]
        );
    }
}
