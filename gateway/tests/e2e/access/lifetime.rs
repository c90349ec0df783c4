//! From the first admin token to a revocation.

use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;

use reqwest::Method;
use serde_json::{Value, json};

use super::{call, connect, create, device_ids, guarded, revoke};
use crate::harness::{Gateway, fresh_hbase_table};
use crate::mqtt_client::MqttClient;

#[test]
fn the_admin_token_lasts_and_a_lost_or_revoked_one_is_replaced() {
    let mut gateway = guarded();
    let (file, first) = (gateway.data().join("admin-token"), gateway.admin_token().unwrap());
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let reader = create(&gateway, "--read --name wall");
    let restart = |gateway: &mut Gateway| {
        gateway.kill();
        gateway.run();
        gateway.admin_token().unwrap()
    };
    assert_eq!(restart(&mut gateway), first);
    assert_eq!(call(&gateway, &reader, "GET /api/v1/devices", "").0, 200);

    fs::remove_file(&file).unwrap();
    let second = restart(&mut gateway);
    revoke(&gateway, &second);
    let third = restart(&mut gateway);
    let status = |token: &String| call(&gateway, token, "GET /api/v1/tokens", "").0;
    assert_eq!([&first, &second, &third].map(status), [200, 401, 200]);

    let list = gateway.stdout(&["token", "list", "--format", "json", "--token", &third]);
    let list: Value = serde_json::from_str(&list).unwrap();
    let wall = list["tokens"].as_array().unwrap().iter().find(|one| one["name"] == "wall").unwrap();
    let id = wall["id"].as_str().unwrap();
    revoke(&gateway, id);
    assert_eq!(status(&reader), 401);
    for (arguments, fault) in [
        (&["token", "revoke", id, "--token", &third][..], "no token with this id"),
        (&["token", "list", "--data", "elsewhere"], "there is no elsewhere/admin-token"),
        (&["token", "create"], "required"),
        (&["token", "create", "--device", "a", "--read"], "cannot be used with"),
    ] {
        let output = gateway.command(arguments);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(fault),
            "{output:?}"
        );
    }
}

/// Uses tokens on `serving`, and revokes them on `revoking`.
fn revocation_ends_what_is_under_way(serving: &Gateway, revoking: &Gateway) {
    let text = "x".repeat(1 << 19);
    for _ in 0..48 {
        serving.write("long", &json!({ "text": text }).to_string());
    }
    let [device, other, reader] =
        ["--device a", "--device b", "--read"].map(|flags| create(revoking, flags));
    let will = Some(("devices/a/telemetry", r#"{"gone":true}"#));
    let (mut client, _) = MqttClient::log_in(&serving.mqtt.address(), "a", ("u", &device), will);
    let (mut bystander, mut subscriber) =
        (connect(serving, "b", &other), connect(serving, "s", &reader));
    // The long answer is far more than the sockets between hold.
    let answers = ["live", "points"].map(|part| {
        let request = serving.request(Method::GET, &format!("/api/v1/devices/long/{part}"));
        request.bearer_auth(&reader).send().unwrap().error_for_status().unwrap()
    });

    revoke(revoking, &device);
    revoke(revoking, &reader);
    assert_eq!([client.disconnect_code(), subscriber.disconnect_code()], [0x87; 2]);
    for mut answer in answers {
        let error = answer.read_to_end(&mut Vec::new()).unwrap_err();
        assert!(!format!("{error:?}").contains("TimedOut"), "{error:?}");
    }
    bystander.ping();
    assert_eq!(call(serving, &device, "POST /api/v1/devices/a/points", r#"{"v":1}"#).0, 401);
    assert_eq!(device_ids(&serving.json("/devices")), json!(["long"]));
}

#[test]
fn a_revocation_ends_connections_streams_and_long_answers() {
    let gateway = guarded();
    revocation_ends_what_is_under_way(&gateway, &gateway);
}

#[test]
#[ignore = "needs HBase"]
fn on_hbase_a_revocation_reaches_the_other_gateways() {
    let table = fresh_hbase_table().expect("SALTLINE_TEST_HBASE");
    let [serving, revoking] = [(); 2].map(|()| {
        let mut gateway = Gateway::stopped(&["--auth", "required"]);
        gateway.engine.clone_from(&table);
        gateway.run();
        gateway
    });
    revocation_ends_what_is_under_way(&serving, &revoking);
}

#[test]
fn a_token_expires_and_its_connections_end() {
    let mut gateway = guarded();
    gateway.write("a", r#"{"v":1}"#);
    let lasting = create(&gateway, "--read --expires 90d");
    // A busy machine may need longer to connect than the first tokens last.
    let use_for = |seconds| {
        let token = create(&gateway, &format!("--read --expires {seconds}s"));
        let (client, _) = MqttClient::log_in(&gateway.mqtt.address(), "a", ("u", &token), None);
        let stream = gateway.request(Method::GET, "/api/v1/devices/a/live").bearer_auth(&token);
        Some((token, client, stream.send().ok()?.error_for_status().ok()?))
    };
    let (token, mut client, mut stream) = [2, 10, 50].into_iter().find_map(use_for).unwrap();
    assert_eq!(client.disconnect_code(), 0x87);
    let error = stream.read_to_end(&mut Vec::new()).unwrap_err();
    assert!(!format!("{error:?}").contains("TimedOut"), "{error:?}");
    gateway.kill();
    gateway.run();
    let (status, answer) = call(&gateway, &token, "GET /api/v1/devices", "");
    assert!(status == 401 && answer.contains("has expired"), "{answer}");
    connect(&gateway, "a", &lasting).ping();
}
