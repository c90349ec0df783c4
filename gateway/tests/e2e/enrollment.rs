//! Setting a fleet up: `saltline enroll` and `saltline certificate`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;

use crate::harness::{Gateway, Port, saltline};

#[test]
fn one_command_gives_two_thousand_devices_their_tags_and_tokens() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    let path = gateway.folder.path().join("fleet.csv");
    let file = path.to_str().unwrap();
    let rows: String =
        (0..2000).map(|n| format!("meter-{n:04};site-{};meter\r\n", n % 4)).collect();

    fs::write(file, format!("Device;Site;Kind\r\n{rows}meter-0001;elsewhere;meter")).unwrap();
    assert!(gateway.refusal(&["enroll", file]).contains("lines 3 and 2002"));
    assert_eq!(gateway.json("/tokens")["tokens"].as_array().unwrap().len(), 1);

    fs::write(file, format!("\u{feff}Device;Site;Kind\r\n{rows}")).unwrap();
    let printed = gateway.stdout(&["enroll", file]);
    let tokens = Vec::from_iter(printed.lines().skip(1).map(|line| line.split_once(',').unwrap()));
    assert_eq!((tokens.len(), tokens[1999].0), (2000, "meter-1999"));
    for (device, status) in [("meter-1999", 204), ("meter-0000", 403)] {
        let request = gateway.request(Method::POST, &format!("/api/v1/devices/{device}/points"));
        assert_eq!(
            request.bearer_auth(tokens[1999].1).body(r#"{"v":1}"#).send().unwrap().status(),
            status
        );
    }
    assert_eq!(gateway.json("/devices?tag=site:site-3&silent=0s&total=true")["total"], 500);

    fs::write(file, format!("device;site;kind\n{rows}new;north;pump")).unwrap();
    let printed = gateway.stdout(&["enroll", file]);
    assert!(
        printed.starts_with("device,token\nnew,slt_") && printed.lines().count() == 2,
        "{printed}"
    );
}

#[test]
fn a_made_certificate_serves_tls_and_is_renewed_under_the_same_authority() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).display().to_string();
    let make = |name| saltline().args(["certificate", name, "--out", &path("")]).output().unwrap();
    assert!(!make("https://gateway:8443").status.success());
    assert!(make("gateway.example").status.success());
    let [authority, first] = ["ca.pem", "gateway.pem"].map(|name| fs::read(path(name)).unwrap());
    assert!(make("192.0.2.7").status.success());
    assert_eq!(fs::read(path("ca.pem")).unwrap(), authority);
    assert_ne!(fs::read(path("gateway.pem")).unwrap(), first);
    for key in ["ca.key", "gateway.key"] {
        assert_eq!(fs::metadata(path(key)).unwrap().permissions().mode() & 0o777, 0o600);
    }

    let https = Port::reserve();
    let (certificate, key) = (path("gateway.pem"), path("gateway.key"));
    let gateway = Gateway::start_with(&[
        "--https",
        &https.address(),
        "--tls-cert",
        &certificate,
        "--tls-key",
        &key,
    ]);
    let url = format!("https://{}", https.address());
    gateway.stdout(&["write", "a", "v=1", "--url", &url, "--ca", &path("ca.pem")]);
    assert_eq!(gateway.values("a", "v"), [1]);
}
