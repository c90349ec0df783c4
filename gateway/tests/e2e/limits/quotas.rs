//! Quotas on devices and metrics, on either engine.

use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::PubAckReason;
use saltline_sdk::Timestamp;
use saltline_sdk::wire::{BatchBuilder, Reading};

use super::{expect, point_of, post, receipt};
use crate::harness::{Gateway, wait_until};
use crate::mqtt_client::MqttClient;

fn write(gateway: &Gateway, device: &str, point: &str) -> (u16, String) {
    post(gateway, &format!("/api/v1/devices/{device}/points"), point)
}

/// Until the gateway has counted its devices, it admits any.
fn wait_until_full(gateway: &Gateway) {
    wait_until("a new device is refused", || {
        write(gateway, "probe", r#"{"m0":1}"#).1.contains("too_many_devices") || {
            gateway.call(Method::DELETE, "/devices/probe/points?from=0", "");
            false
        }
    });
}

#[test]
fn a_quota_refuses_only_what_is_new_and_a_delete_frees_it() {
    let mut gateway = Gateway::start_with(&["--max-devices", "2", "--max-metrics", "4"]);
    gateway.write("a", r#"[{"ts":1700000000,"old":1},{"m0":1,"m1":1},{"m1":2,"m2":1}]"#);
    gateway.write("b", &point_of(0..4));
    gateway.stop();
    gateway.run();
    wait_until_full(&gateway);

    expect(write(&gateway, "a", r#"{"m3":7}"#), 400, "would have 5 metrics, over the 4");
    gateway.write("a", r#"{"m2":1,"m0":1}"#);
    let mut client = MqttClient::connect(&gateway.mqtt.address(), "c");
    client.publish(1, "devices/c/telemetry", r#"{"m0":9}"#);
    assert_eq!(client.ack().reason, PubAckReason::QuotaExceeded);

    let mut batch = BatchBuilder::new(false);
    for (device, metric) in [("b", "m0"), ("b", "m9"), ("d", "m0")] {
        batch.push(device, Timestamp::now(), &[metric], &[Reading::Bool(true)]);
    }
    let receipt = receipt(&gateway, &batch);
    let refusals =
        receipt.refusals().iter().map(|one| (one.points.start, &*one.code, one.permanent));
    assert!(refusals.eq([(1, "too_many_metrics", false), (2, "too_many_devices", false)]));

    gateway.call(Method::DELETE, "/devices/a/points?from=0&to=1700000001", "");
    gateway.call(Method::DELETE, "/devices/b/points?from=0", "");
    gateway.write("a", r#"{"m3":8}"#);
    gateway.write("c", r#"{"m0":10}"#);
    expect(post(&gateway, "/api/v1/rejects/replay", ""), 200, "");
    assert_eq!(gateway.values("c", "m0"), [9, 10]);
    assert!(gateway.values("a", "m3").contains(&7.into()));
}

#[test]
fn a_quota_refuses_single_lines_of_a_request() {
    let mut gateway = Gateway::start_with(&["--max-devices", "2", "--max-metrics", "2"]);
    gateway.write("a", r#"{"ts":1700000000,"plant.m0":0}"#);
    gateway.write("b", r#"{"ts":1700000000,"plant.m1":0}"#);
    gateway.stop();
    gateway.run();
    wait_until_full(&gateway);

    let lines = "plant,device=a m0=1,m1=1 1700000001
        plant,device=c m0=2 1700000002
        plant,device=b m0=oops 1700000003
        plant,device=a m2=4 1700000004
        plant,device=b m1=5 1700000005";
    expect(post(&gateway, "/write?precision=s", lines), 400, "line 2");
    assert_eq!(gateway.values("a", "plant.m0"), [0, 1]);
    assert_eq!(gateway.values("b", "plant.m1"), [0, 5]);

    let rejects = gateway.rejects();
    let of_lines = Vec::from_iter(rejects.iter().filter(|reject| reject["device"] != "probe"));
    assert_eq!(of_lines.len(), 1, "{rejects:?}");
    assert!(of_lines[0]["reason"].as_str().unwrap().starts_with("line 2 (and 2 more)"));
}

#[test]
fn a_message_that_stores_nothing_gives_its_quota_back() {
    let gateway = Gateway::start_with(&["--max-metrics", "2"]);
    expect(write(&gateway, "a", r#"[{"m0":1,"m1":1},{"#), 400, "invalid_json");
    wait_until("there is room", || write(&gateway, "a", &point_of(2..4)).0 == 204);
    expect(write(&gateway, "a", &point_of(0..1)), 400, "too_many_metrics");
}
