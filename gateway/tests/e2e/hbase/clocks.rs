//! Gateways whose wall clocks are wrong.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::harness::{Gateway, fresh_hbase_table, wait_until};

const CLOCK_SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../bench/src/chaos/clock.c");

/// A gateway, and what puts its clock so many seconds from the true time.
fn with_clock(engine: &str, seconds: i64) -> (Gateway, impl Fn(i64) + use<>) {
    let mut gateway = Gateway::stopped(&["--auth", "required"]);
    let [library, clock] = ["clock.so", "clock"].map(|name| gateway.folder.path().join(name));
    let mut cc = Command::new("cc");
    assert!(
        cc.args(["-shared", "-fPIC", CLOCK_SOURCE, "-o"]).arg(&library).status().unwrap().success()
    );
    fs::write(&clock, seconds.to_ne_bytes()).unwrap();
    let file = File::options().write(true).open(&clock).unwrap();
    gateway.engine = engine.into();
    let variables = [("LD_PRELOAD", library), ("CHAOS_CLOCK", clock)];
    gateway.variables.extend(variables.map(|(name, path)| (name, path.display().to_string())));
    gateway.run();
    (gateway, move |seconds: i64| file.write_all_at(&seconds.to_ne_bytes(), 0).unwrap())
}

/// `later` corrects, deletes and revokes what `earlier` has made. `between` runs when that is stored.
fn outranks(device: &str, earlier: &Gateway, between: impl Fn(), later: &Gateway) {
    let point = |ts: i64, n: i64| json!({ "ts": 1_700_000_000 + ts, "n": n });
    earlier.write(device, &json!([point(0, 1), point(1, 1)]).to_string());
    let token = earlier.stdout(&["token", "create", "--read"]);
    let status = |gateway: &Gateway| {
        let request = gateway.request(Method::GET, "/api/v1/devices").bearer_auth(token.trim());
        request.send().unwrap().status().as_u16()
    };
    assert_eq!(status(earlier), 200);
    between();

    later.write(device, &point(0, 2).to_string());
    assert_eq!(earlier.values(device, "n"), [2, 1]);
    assert_eq!(later.call(Method::DELETE, &format!("/devices/{device}/points?from=0"), "").0, 204);
    assert!(earlier.points(device).is_empty());
    later.write(device, &point(1, 3).to_string());
    assert_eq!(earlier.values(device, "n"), [3]);
    assert_eq!(earlier.json(&format!("/devices?prefix={device}"))["devices"][0]["id"], device);
    later.stdout(&["token", "revoke", token.trim(), "--token", &later.admin_token().unwrap()]);
    wait_until("the token is refused", || [status(earlier), status(later)] == [401; 2]);
}

#[test]
#[ignore = "needs HBase"]
fn no_clock_error_hides_a_correction_a_delete_or_a_revocation() {
    for layout in ["packed", "plain"] {
        let engine = format!("{}&layout={layout}", fresh_hbase_table().unwrap());
        let ((fast, set_clock), (slow, _)) =
            (with_clock(&engine, 3_600), with_clock(&engine, -3_600));
        outranks("a", &fast, || (), &slow);
        outranks("b", &slow, || (), &fast);
        outranks("c", &fast, || set_clock(0), &fast);
    }
}
