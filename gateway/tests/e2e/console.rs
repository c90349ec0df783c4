//! The console: its files, and the browser tests in `console/tests`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;

use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn console_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("console")
}

#[test]
fn every_file_is_served_under_a_strict_policy() {
    let gateway = Gateway::start();
    let get = |path: &str| gateway.request(Method::GET, path);
    let page = get("/").send().unwrap();
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
    assert!(!policy.contains("unsafe"), "{policy}");
    let again = get("/").header("if-none-match", &page.headers()["etag"]);
    assert_eq!(again.send().unwrap().status(), 304);
    assert_eq!(get("/console/package.json").send().unwrap().status(), 404);

    let source = console_folder().join("src");
    let mut paths = vec![source.clone()];
    while let Some(path) = paths.pop() {
        let name = path.strip_prefix(&source).unwrap().to_str().unwrap();
        if path.is_dir() {
            paths.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if !name.ends_with(".d.ts") {
            let served = get(&format!("/console/{name}")).send().unwrap().text().unwrap();
            assert!(served == fs::read_to_string(&path).unwrap(), "{name} is not embedded");
        }
    }
}

#[test]
#[ignore = "needs node, chromium, and `npm ci` in gateway/console"]
fn every_screen_works_in_a_browser() {
    let (empty, mut gateway) = (Gateway::start(), Gateway::start());
    let mut client = MqttClient::connect(&gateway.mqtt.address(), MARKUP);
    client.publish(1, MARKUP, MARKUP);
    client.publish(2, "probes/3", [0xff, 0, 0x10]);
    client.publish(3, "devices/kiln/telemetry", r#"{"ts":"2024-05-01T12:00:00","temp":980}"#);
    (1..=3).for_each(|_| drop(client.ack()));
    // With a zone, the last of these can be replayed. The charts must not mind which it is.
    gateway.stop();
    gateway.arguments = vec!["--timezone".into(), "America/St_Johns".into()];
    gateway.run();
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "well");
    client.publish(1, "well/status", "online");
    client.ack();

    gateway.stdout(&["send", "valve/1", "open=true"]);
    let mut valve = MqttClient::connect(&gateway.mqtt.address(), "valve");
    valve.subscribe("devices/valve/1/commands");
    crate::commands::take(&mut valve);
    drop(valve);

    let guarded = Gateway::start_with(&["--auth", "required"]);
    let output = Command::new("node")
        .args(["--test-reporter=spec", "tests/all.js"])
        .current_dir(console_folder())
        .env("SALTLINE_URL", gateway.url())
        .env("SALTLINE_TEST_EMPTY_URL", empty.url())
        .env("SALTLINE_TEST_GUARDED_URL", guarded.url())
        .env("SALTLINE_TEST_ADMIN_TOKEN", guarded.admin_token().unwrap())
        .env("SALTLINE_TEST_PROGRAM", env!("CARGO_BIN_EXE_saltline"))
        .output()
        .unwrap();
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
