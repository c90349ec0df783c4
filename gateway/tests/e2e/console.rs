//! The console: its files, and the browser tests in `console/tests`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use reqwest::Method;

use crate::harness::{Gateway, fresh_hbase_table};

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

/// Runs these files of `console/tests`, or with none the whole suite. They start their own gateways.
fn in_a_browser(files: &[&str], variables: &[(&str, &str)]) {
    let output = Command::new("node")
        .args(["--test-reporter=spec", "tests/all.js"])
        .args(files)
        .current_dir(console_folder())
        .env("SALTLINE_TEST_PROGRAM", env!("CARGO_BIN_EXE_saltline"))
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
#[ignore = "needs node, chromium, mosquitto-clients, openssl, and `npm ci` in gateway/console"]
fn every_screen_works_in_a_browser() {
    in_a_browser(&[], &[]);
}

#[test]
#[ignore = "needs node, firefox-esr, mosquitto-clients, openssl, and `npm ci` in gateway/console"]
fn the_main_screens_work_in_firefox() {
    let files = ["device.js", "charts.js", "login.js", "boards.js"];
    in_a_browser(&files, &[("SALTLINE_TEST_BROWSER", "firefox")]);
}

#[test]
#[ignore = "needs HBase, node, chromium, and `npm ci` in gateway/console"]
fn on_hbase_two_gateways_serve_one_console() {
    let table = fresh_hbase_table().expect("SALTLINE_TEST_HBASE");
    in_a_browser(&["hbase.js"], &[("SALTLINE_TEST_ENGINE", &table)]);
}
