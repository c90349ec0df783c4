//! A token keeps to its scope, whatever the format and the way round.

use reqwest::Method;
use rumqttc::v5::mqttbytes::v5::PubAckReason::{NotAuthorized, Success};
use saltline_sdk::wire::Receipt;
use saltline_sdk::{Client, Error, Reader, Timestamp};
use serde_json::{Value, json};

use super::{batch, call, connect, create, device_ids, guarded, publish};
use crate::harness::{Gateway, TIMEOUT, wait_until};
use crate::mqtt_client::MqttClient;

fn with_rules(rules: &str) -> Gateway {
    let mut gateway = Gateway::stopped(&["--auth", "required"]);
    gateway.configure(rules);
    gateway.run();
    gateway
}

#[test]
fn no_format_and_no_replay_stores_anothers_points_or_tags() {
    let mut gateway = with_rules(
        "[line_protocol]\ndevice_tags = ['site']
         [[rule]]\ntopic = 'json'\ndevice = '{$.id}'\ntags = { site = '{$.site}' }
         [[rule]]\ntopic = 'value/{device}/{metric}'\nformat = 'value'
         [[rule]]\ntopic = 'line'\nformat = 'line'
         [[rule]]\ntopic = 'senml/{device}'\nformat = 'senml'",
    );
    let token = create(&gateway, "--device a");
    let mut client = connect(&gateway, "c", &token);
    for (topic, payload) in [
        ("devices/b/telemetry", r#"{"v":1}"#),
        ("devices/a1/telemetry", r#"{"v":1}"#),
        ("json", r#"[{"id":"a","v":1},{"id":"b","v":1,"site":"x"}]"#),
        ("value/b/v", "1"),
        ("line", "m,device=b,site=x v=1"),
        ("senml/b", r#"[{"n":"v","v":1}]"#),
    ] {
        assert_eq!(publish(&mut client, topic, payload), NotAuthorized, "{topic}");
    }
    publish(&mut client, "later/b", r#"{"v":1}"#);
    publish(&mut client, "later/a", r#"{"later":1}"#);
    let lines = "m,device=a v=1\nm,device=b,site=x v=1";
    let (status, answer) = call(&gateway, &token, "POST /write", lines);
    assert!(status == 400 && answer.contains("1 stored, 1 rejected"), "{answer}");
    let request = gateway.request(Method::POST, "/api/v1/batch").bearer_auth(&token);
    let receipt = request.body(batch(&["a", "b"])).send().unwrap().bytes().unwrap();
    let receipt = Receipt::decode(&receipt).unwrap();
    assert!(matches!(receipt.refusals(), [only] if only.points == (1..2) && !only.permanent));
    let will = Some(("devices/willed/telemetry", r#"{"v":1}"#));
    drop(MqttClient::log_in(&gateway.mqtt.address(), "w", ("u", &token), will));
    wait_until("the will is rejected", || gateway.rejects()[0]["device"] == "willed");

    // The rights go with the rejects, even to a gateway that asks for no tokens.
    gateway.stop();
    gateway.arguments.drain(..2);
    gateway.configure("[[rule]]\ntopic = 'later/{device}'");
    gateway.run();
    assert_eq!(gateway.call(Method::POST, "/rejects/replay", "").0, 200);
    assert_eq!(gateway.json("/devices/a/latest")["metrics"]["later"]["value"], 1);
    assert_eq!(device_ids(&gateway.json("/devices")), json!(["a"]));
    assert_eq!(gateway.call(Method::GET, "/devices/b/tags", "").0, 404);
}

#[test]
fn the_sdk_keeps_what_it_may_not_write_until_it_may() {
    let gateway = guarded();
    let open = |flags| {
        let builder = Client::builder(gateway.mqtt.address()).token(create(&gateway, flags));
        builder.open(gateway.folder.path().join("spool")).unwrap()
    };
    let client = open("--device n-1");
    for device in ["n-1", "n-2"] {
        client.write_point(device, Timestamp::now(), [("v", 1)]).unwrap();
    }
    assert!(matches!(client.flush_blocking(TIMEOUT), Err(Error::Refused { points: 1, .. })));
    assert_eq!(device_ids(&gateway.json("/devices")), json!(["n-1"]));
    drop(client);
    open("--prefix n-").flush_blocking(TIMEOUT).unwrap();
    let reader = Reader::new(gateway.url()).unwrap().with_token(create(&gateway, "--read"));
    assert_eq!(reader.last_hour_blocking("n-2").unwrap().len(), 1);
}

#[test]
fn subscribers_hear_only_what_they_may_and_only_from_those_who_may_say_it() {
    let gateway = with_rules("[[rule]]\ntopic = 'cmnd/{device}/+'\nformat = 'ignore'");
    let client = |flags| connect(&gateway, "c", &create(&gateway, flags));
    let (mut everything, mut north) = (client("--read"), client("--read --prefix n-"));
    let (mut device, mut admin) = (client("--device n-1"), client("--admin"));
    everything.subscribe("#");
    north.subscribe("#");
    assert!(device.try_subscribe("cmnd/n-1/#"));

    publish(&mut device, "cmnd/s-1/POWER", "ON");
    publish(&mut device, "devices/s-1/commands", "open");
    publish(&mut device, "devices/s-1/telemetry", r#"{"v":1}"#);
    // Its own point, with a forged reading beside it, on another's topic.
    let forged = r#"{"ZbReceived":{"n-1":{"v":1}},"Temperature":99}"#;
    assert_eq!(publish(&mut device, "tele/s-1/SENSOR", forged), Success);
    let heard = [
        ("devices/s-1/telemetry", r#"{"v":1}"#, false),
        ("v1/gateway/telemetry", r#"{"n-1":[{"v":1}],"s-1":[{"v":1}]}"#, false),
        ("v1/gateway/telemetry", r#"{"n-1":[{"v":1}]}"#, true),
        ("elsewhere", "1", false),
        ("cmnd/n-1/POWER", "ON", true),
    ];
    for (topic, payload, is_north) in heard {
        publish(&mut admin, topic, payload);
        let message = (topic.to_owned(), Vec::from(payload));
        assert_eq!(everything.message(), message);
        assert!(!is_north || north.message() == message);
    }
    assert_eq!(device.message().0, "cmnd/n-1/POWER");
    publish(&mut device, "devices/n-1/telemetry", r#"{"v":2}"#);
    assert_eq!([everything.message().0, north.message().0], ["devices/n-1/telemetry"; 2]);
}

#[test]
fn client_ids_and_receipts_belong_to_their_token() {
    let gateway = guarded();
    let tokens = ["--device a", "--device b"].map(|flags| create(&gateway, flags));
    let [mut first, mut second] = [0, 1].map(|which| connect(&gateway, "same", &tokens[which]));
    let payloads = [batch(&["a"]), batch(&["b"])];
    first.subscribe("saltline/v1/receipt/same");
    second.subscribe("saltline/v1/receipt/same");
    publish(&mut second, "saltline/v1/receipt/same", Receipt::new(&payloads[0], []).encode());
    for (client, payload) in [&mut first, &mut second].into_iter().zip(&payloads) {
        publish(client, "saltline/v1/batch/same", payload);
        assert!(Receipt::decode(&client.message().1).unwrap().answers(payload));
    }
    first.ping();
    let _successor = connect(&gateway, "same", &tokens[0]);
    assert_eq!(first.disconnect_code(), 0x8e);
    second.ping();
}

#[test]
fn a_readers_prefix_limits_every_list_and_count() {
    let gateway = guarded();
    for (device, value) in [("m-1", 100), ("n-1", 1), ("n-2", 2), ("o-1", 100)] {
        gateway.write(device, &json!({ "v": value }).to_string());
        gateway.call(Method::PUT, &format!("/devices/{device}/tags"), r#"{"site":"x"}"#);
    }
    let token = create(&gateway, "--read --prefix n-");
    let get = |path: &str| -> Value {
        serde_json::from_str(&call(&gateway, &token, &format!("GET /api/v1/{path}"), "").1).unwrap()
    };
    for query in ["", "prefix=n", "tag=site:x", "search=-", "cursor=a", "tag=site:x&cursor=a"] {
        for list in ["devices", "latest"] {
            assert_eq!(
                device_ids(&get(&format!("{list}?{query}"))),
                json!(["n-1", "n-2"]),
                "{query}"
            );
        }
    }
    assert_eq!(
        get("aggregate?tag=site:x&group_by=site&fn=sum")["series"][0]["buckets"][0]["sum"],
        3
    );
    assert_eq!(get("aggregate")["series"].as_array().unwrap().len(), 2);
    // Nor does it learn which others exist.
    assert_eq!(get("devices/o-1/latest"), get("devices/o-9/latest"));
    assert_eq!(get("devices?device=o-1"), get("devices?device=o-9"));
    assert_eq!(get("status")["points"], Value::Null);
    assert_eq!(gateway.json("/status")["points"], 4);
}

#[test]
fn a_device_does_not_choose_the_first_database_for_others() {
    let gateway = guarded();
    let [a, b] = ["--device a", "--device b"].map(|flags| create(&gateway, flags));
    let write = |token: &str, database: &str, device: &str| {
        let line = format!("m,device={device} v=1");
        call(&gateway, token, &format!("POST /write?db={database}"), &line).0
    };
    assert_eq!(
        [write(&a, "mine", "a"), write(&a, "other", "a"), write(&b, "other", "b")],
        [204, 400, 204]
    );
    gateway.call(Method::POST, "/rejects/replay", "");
    assert_eq!(write(&gateway.admin_token().unwrap(), "plant", "c"), 204);
    assert_eq!([write(&a, "plant", "a"), write(&a, "mine", "a")], [204, 400]);
}

#[test]
fn a_token_works_wherever_clients_put_it_and_is_never_kept_or_shown() {
    let mut gateway = guarded();
    let token = create(&gateway, "--device a");
    let write = |path: &str| gateway.request(Method::POST, path).body("m,device=a v=1\nbad");
    let mut shown = String::new();
    for request in [
        write("/api/v2/write").header("authorization", format!("Token {token}")),
        write("/api/v2/write").header("authorization", format!("token me:{token}")),
        write("/write").basic_auth("me", Some(&token)),
        write(&format!("/write?u=me&p={token}")),
        // With tokens, any name and page will do.
        write("/write").bearer_auth(&token).header("host", "gw").header("origin", "https://app"),
    ] {
        let answer = request.send().unwrap().text().unwrap();
        assert!(answer.contains("1 stored"), "{answer}");
        shown += &answer;
    }
    assert!(call(&gateway, "", "POST /write", "").1.contains(r#""code":"unauthorized""#));

    let (mut client, _) = MqttClient::log_in(&gateway.mqtt.address(), &token, (&token, ""), None);
    let point = r#"{"ts":1741944413000,"values":{"board":61.2}}"#;
    assert_eq!(publish(&mut client, "v1/devices/me/telemetry", point), Success);
    assert_eq!(gateway.values("a", "board")[0], 61.2);
    client.publish(1, &format!("devices/{token}/telemetry"), format!(r#"{{"key":"{token}"}}"#));
    shown += &format!("{:?}", client.ack());
    shown += &gateway.call(Method::GET, &format!("/devices/{token}/latest"), "").1;
    shown += &gateway.text("/rejects");
    let admin = gateway.admin_token().unwrap();
    shown += &gateway.stdout(&["token", "list", "--token", &admin]);
    let url = gateway.url().replace("//", &format!("//me:{token}@"));
    shown += &String::from_utf8(gateway.command(&["devices", "--url", &url]).stderr).unwrap();
    let backup = gateway.request(Method::GET, "/api/v1/backup").bearer_auth(&admin).send().unwrap();
    shown += &String::from_utf8_lossy(&backup.bytes().unwrap());
    gateway.stop();
    shown += &gateway.log();
    assert!(shown.contains("devices/slt_****") && shown.contains("not in --url"));
    assert!(!shown.contains(&token[4..]) && !shown.contains(&admin[4..]));
}
