//! The official Java client on the gateway's table, and the commands that come with HBase.

use std::process::Output;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::cluster::{EXAMPLES, script};
use super::gateway_on;
use crate::harness::{Gateway, fresh_hbase_table, saltline};
use crate::mqtt_client::MqttClient;

fn fresh_table() -> String {
    fresh_hbase_table().expect("SALTLINE_TEST_HBASE holds what cluster.sh printed")
}

fn failure(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
#[ignore = "needs HBase"]
fn java_reads_what_the_gateway_wrote_and_the_gateway_what_java_wrote() {
    let gateway = gateway_on(&format!("{}&layout=plain", fresh_table()));
    let location: saltline_engine::hbase::Location = gateway.engine.parse().unwrap();
    let java = |arguments: &[&str]| {
        let mut command = script();
        command.env("LC_ALL", "C.UTF-8").args(["java", &format!("{EXAMPLES}/LastHour.java")]);
        let output = command
            .args([location.seeds[0].to_string(), location.points.to_string()])
            .args(arguments)
            .output()
            .unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap()
    };

    let now = Timestamp::new(Timestamp::now().as_second(), 123_456_789).unwrap();
    let [old, earlier, recent] =
        [61, 50, 1].map(|minutes| now - SignedDuration::from_mins(minutes));
    let points = json!([
        { "ts": old.to_string(), "temp": 1 },
        { "ts": earlier.to_string(), "temp": 21.0, "big": u64::MAX },
        { "ts": recent.to_string(), "temp": 21.5, "on": true, "serial": "0042" },
    ]);
    gateway.write("%E6%B8%A9%E5%BA%A6%2F1", &points.to_string());
    let expected =
        format!("{recent} on=true serial=\"0042\" temp=21.5\n{earlier} big={} temp=21\n", u64::MAX);
    assert_eq!(java(&["温度/1"]), expected);

    java(&["outside", "temp=7.25", "mode=\"eco\""]);
    assert_eq!(
        gateway.json("/devices/outside/points")["points"][0]["metrics"],
        json!({ "mode": "eco", "temp": 7.25 })
    );
    assert_eq!(gateway.json("/devices?prefix=outside")["devices"], json!([]));
    let report = gateway.stdout(&["reindex", "--engine", &gateway.engine]);
    assert_eq!(report, "read 4 rows of 2 devices, and updated 1 in the catalog\n");
    assert_eq!(gateway.json("/devices?prefix=outside")["devices"][0]["id"], "outside");
    assert_eq!(gateway.json("/devices/outside/latest")["metrics"]["temp"]["value"], 7.25);

    let mistyped = failure(gateway.command(&["reindex", "--engine", &fresh_table()]));
    assert!(mistyped.contains("HBase has no table e2e_"), "{mistyped}");
}

#[test]
#[ignore = "needs HBase"]
fn a_migrated_store_gives_the_same_answers() {
    let mut embedded = gateway_on("embedded");
    embedded.write("a", r#"[{"ts":1700000000,"t":21.5,"s":"0042"},{"ts":1700000100,"t":-0.0}]"#);
    embedded.write("b%2F1", r#"{"on":true,"big":18446744073709551615}"#);
    let mut device = MqttClient::connect(&embedded.mqtt.address(), "a");
    device.publish(1, "unknown", "rejected");
    device.ack();
    let paths = [
        "/devices",
        "/rejects",
        "/devices/a/latest",
        "/devices/a/points?from=0",
        "/devices/b%2F1/points?format=csv",
    ];
    let answers = |gateway: &Gateway| paths.map(|path| gateway.text(path));
    let before = answers(&embedded);

    let (data, table) = (embedded.data(), fresh_table());
    let migrate = ["migrate", "--data", data.to_str().unwrap(), "--to", &table];
    assert!(failure(embedded.command(&migrate)).contains("in use by another process"));
    embedded.stop();
    for written in [3, 0] {
        let report = embedded.stdout(&migrate);
        assert!(
            report.starts_with(&format!("verified 3 points ({written} written now) of 2 devices")),
            "{report}"
        );
    }
    assert_eq!(answers(&gateway_on(&table)), before);
    let plain = format!("{}&layout=plain", fresh_table());
    let report = embedded.stdout(&["migrate", "--from", &table, "--to", &plain]);
    assert!(report.starts_with("verified 3 points (3 written now) of 2 devices"), "{report}");
    assert_eq!(answers(&gateway_on(&plain)), before);
    embedded.run();
    assert_eq!(answers(&embedded), before);
}

#[test]
fn commands_that_need_no_cluster_say_what_is_wrong() {
    let folder = tempfile::tempdir().unwrap();
    let run =
        |arguments: &[&str]| saltline().current_dir(&folder).args(arguments).output().unwrap();
    let table = "hbase://127.0.0.1:1/iot:raw";

    let commands = String::from_utf8(run(&["schema", "--engine", table]).stdout).unwrap();
    assert!(commands.starts_with("create_namespace 'iot'\ncreate 'iot:raw', "), "{commands}");
    assert!(
        failure(run(&["migrate", "--data", "typo", "--to", table]))
            .contains("typo is not a Saltline data folder")
    );
    assert!(
        failure(run(&["serve", "--engine", "hbase://localhost/t"]))
            .contains("\"localhost\" is not HOST:PORT")
    );
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
}
