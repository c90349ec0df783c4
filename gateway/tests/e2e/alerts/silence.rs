//! Devices that fall silent, or never connect.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::Method;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{incidents, now, save, spans, tag, temperatures, time, wait_for_count};
use crate::harness::{Gateway, Port, wait_until};

fn devices(incidents: &[Value]) -> Vec<&str> {
    let mut ids = Vec::from_iter(incidents.iter().map(|it| it["device"].as_str().unwrap()));
    ids.sort_unstable();
    ids
}

#[test]
fn devices_that_never_connected_are_listed_and_fire_and_imported_ones_do_not() {
    let (gateway, receiver) = (Gateway::start(), Receiver::start());
    tag(&gateway, "m-tagged", r#"{"site":"north"}"#);
    let (_, token) =
        gateway.call(Method::POST, "/tokens", r#"{"kind":"device","scope":"m-token"}"#);
    gateway.write("m-stopped", r#"{"v":1}"#);
    gateway.write("other", r#"{"v":1}"#);
    let (mut listed, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page = gateway.json(&format!("/devices?silent=1ms&limit=1&cursor={after}"));
        let each = page["devices"].as_array().unwrap().iter();
        listed.extend(
            each.map(|it| format!("{} {}", it["id"].as_str().unwrap(), it["last_seen"].is_null())),
        );
        cursor = page["next"].as_str().map(String::from);
    }
    assert_eq!(listed, ["m-stopped false", "m-tagged true", "m-token true", "other false"]);
    assert_eq!(gateway.json("/devices?silent=1h")["devices"].as_array().unwrap().len(), 2);

    save(
        &gateway,
        "quiet",
        &json!({ "prefix": "m-", "silent": "2s", "webhook": receiver.url("/") }),
    );
    let old = temperatures(now() - 86_400, [(0, 1)]);
    assert_eq!(gateway.call(Method::POST, "/devices/m-imported/points?history=true", &old).0, 204);
    assert_eq!(devices(&receiver.wait_for("/", 3)), ["m-stopped", "m-tagged", "m-token"]);
    let last_seen = &gateway.json("/devices?device=m-stopped")["devices"][0]["last_seen"];
    assert_eq!(time(&incidents(&gateway, "device=m-stopped")[0]["since"]), time(last_seen));

    let token: Value = serde_json::from_str(&token).unwrap();
    gateway.call(Method::DELETE, &format!("/tokens/{}", token["id"].as_str().unwrap()), "");
    gateway.write("m-tagged", r#"{"v":1}"#);
    assert_eq!(devices(&wait_for_count(&gateway, "state=resolved", 2)), ["m-tagged", "m-token"]);
    // It falls silent again.
    wait_for_count(&gateway, "device=m-tagged", 2);
    assert_eq!(devices(&incidents(&gateway, "state=firing")), ["m-stopped", "m-tagged"]);
}

#[test]
fn the_gateways_own_downtime_is_no_silence() {
    const SILENT: Duration = Duration::from_secs(3);
    let (mut gateway, receiver) = (Gateway::start(), Receiver::start());
    save(&gateway, "quiet", &json!({ "silent": "3s", "webhook": receiver.url("/") }));
    let began = Timestamp::now();
    gateway.write("a", r#"{"v":1}"#);
    gateway.kill();
    let was_killed_in_time = Timestamp::now() < began + SILENT;
    std::thread::sleep(SILENT);
    let restarted = Timestamp::now();
    gateway.run();
    assert_eq!(receiver.wait_for("/", 1)[0]["device"], "a");
    assert!(Timestamp::now() >= restarted + SILENT || !was_killed_in_time);
}

#[test]
fn a_try_on_history_finds_the_gaps() {
    let (gateway, start) = (Gateway::start(), now() - 10_000);
    gateway.write("a", &temperatures(start, [0, 600, 1200, 4000, 4600].map(|second| (second, 1))));
    let tried = |range: &str| {
        let arguments = format!("alert try --silent 15m --format json {range}");
        let output = gateway.stdout(&Vec::from_iter(arguments.split_whitespace()));
        spans(
            serde_json::from_str::<Value>(&output).unwrap()["incidents"].as_array().unwrap(),
            start,
        )
    };
    assert_eq!(tried(""), "4600.. 1200..4000");
    assert_eq!(tried(&format!("--device ghost --from {start}")), "0..");
    assert_eq!(tried(&format!("--from {} --to {}", start + 2000, start + 3000)), "1200..4000");
}

#[test]
fn an_import_hides_no_silence() {
    let (gateway, start) = (Gateway::start(), now());
    save(&gateway, "quiet", &json!({ "silent": "4s" }));
    tag(&gateway, "tagged", r#"{"site":"north"}"#);
    gateway.write("live", r#"{"temp":1}"#);
    for (device, second) in [("retired", -86_400), ("tagged", -86_400), ("live", 60)] {
        let path = format!("/devices/{device}/points?history=true");
        assert_eq!(gateway.call(Method::POST, &path, &temperatures(start, [(second, 1)])).0, 204);
    }
    assert_eq!(devices(&wait_for_count(&gateway, "state=firing", 2)), ["live", "tagged"]);
}

#[test]
fn a_broker_that_is_away_is_no_silence() {
    let broker = Port::reserve();
    let mut gateway = Gateway::stopped(&["--subscribe", &format!("mqtt://{}", broker.address())]);
    gateway.run_until("/healthz");
    save(&gateway, "quiet", &json!({ "silent": "1s" }));
    save(&gateway, "clock", &json!({ "when": "v>0", "for": "4s" }));
    gateway.write("a", r#"{"v":1}"#);
    wait_until("four seconds have passed", || {
        gateway.write("b", r#"{"v":1}"#);
        !incidents(&gateway, "alert=clock").is_empty()
    });
    assert_eq!(incidents(&gateway, "alert=quiet").len(), 0);
}
