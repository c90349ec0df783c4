//! Refused logins in the metrics and the log.

use serde_json::Value;

use super::{call, create, refused, revoke};
use crate::harness::Gateway;
use crate::mqtt_client::MqttClient;

#[test]
fn every_refused_login_is_counted_and_each_kind_is_logged_once_without_its_secret() {
    let gateway = Gateway::start_with(&["--auth", "required", "--log-format", "json"]);
    let revoked = create(&gateway, "--device a");
    revoke(&gateway, &revoked);
    let log_in =
        |id: &str, login| drop(MqttClient::log_in(&gateway.mqtt.address(), id, login, None));
    for _ in 0..50 {
        log_in("cellar\n\x1b[2J", ("", ""));
        log_in("hunter2", ("me", "hunter2"));
        log_in(&revoked[..23], ("me", &revoked));
        assert_eq!(call(&gateway, "", "GET /api/v1/devices", "").0, 401);
        assert_eq!(call(&gateway, "", &format!("POST /write?p={revoked}"), "").0, 401);
        assert_eq!(call(&gateway, "hunter2", "GET /healthz", "").0, 200);
    }
    let counts =
        |protocol| ["no_token", "bad_token"].map(|cause| refused(&gateway, protocol, cause));
    assert_eq!(["mqtt", "http"].map(counts), [[50, 100], [50, 50]]);

    let log = gateway.log();
    assert!(!log.contains("hunter2") && !log.contains(&revoked[4..23]), "{log}");
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<_> = lines.filter(|line| line["level"] == "WARN").collect();
    // A kind is logged again only after a minute.
    assert!((5..=15).contains(&lines.len()), "{log}");
    for (line, words) in
        lines.iter().zip(["no token", "not a token", "revoked", "no token", "revoked"])
    {
        assert!(line["message"].as_str().unwrap().contains(words), "{line}");
        assert!(line["peer"].as_str().unwrap().starts_with("127.0.0.1:"), "{line}");
    }
    assert_eq!(lines[0]["detail"], "client id cellar\n\x1b[2J");
}

#[test]
fn a_client_id_cannot_forge_a_line_of_the_log() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    MqttClient::log_in(&gateway.mqtt.address(), "a\nERROR \x1b[2J", ("", ""), None);
    assert!(gateway.log().contains(r"a\nERROR \u{1b}[2J"), "{}", gateway.log());
}
