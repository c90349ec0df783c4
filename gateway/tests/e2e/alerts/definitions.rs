//! Saving alerts, and who sees what of them.

use reqwest::Method;
use saltline::Settings;
use serde_json::{Value, json};

use super::receiver::Receiver;
use super::{incidents, save, wait_for_count};
use crate::harness::Gateway;

#[test]
fn a_fault_is_refused_with_its_key_and_a_reader_sees_no_webhook_and_no_other_device() {
    let (mut gateway, receiver) = (Gateway::start(), Receiver::start());
    for (key, definition) in [
        ("when", "{}"),
        ("when", r#"{"when":"temp"}"#),
        ("when", r#"{"when":"a>1 and b>2"}"#),
        ("when", r#"{"when":"-25<temp<-15"}"#),
        ("when", r#"{"when":"a>1","silent":"1m"}"#),
        ("for", r#"{"when":"a>1","for":10}"#),
        ("for", r#"{"when":"a>1","for":"soon"}"#),
        ("clear", r#"{"when":"a>1","clear":"b<1"}"#),
        ("clear", r#"{"when":"a>1","clear":"a>2"}"#),
        ("silent", r#"{"silent":"0s"}"#),
        ("silent", r#"{"silent":"100000d"}"#),
        ("tags", r#"{"silent":"1m","tags":["a:b"]}"#),
        ("tag", r#"{"silent":"1m","tag":["freezer"]}"#),
        ("webhook", r#"{"silent":"1m","webhook":"hooks"}"#),
        ("format", r#"{"silent":"1m","format":"slack"}"#),
        ("topic", r#"{"silent":"1m","topic":"a/#"}"#),
        ("name", r#"{"silent":"1m","name":"b"}"#),
    ] {
        let (status, answer) = gateway.call(Method::PUT, "/alerts/a", definition);
        assert!(
            status == 400 && answer.contains(&format!(r#""detail":"{key}: "#)),
            "{definition}: {answer}"
        );
    }
    assert_eq!(gateway.call(Method::PUT, "/alerts/a%20b", r#"{"silent":"1m"}"#).0, 400);

    save(&gateway, "all", &json!({ "when": "v>1", "webhook": receiver.url("/secret") }));
    save(&gateway, "south", &json!({ "device": "south-1", "when": "v>1" }));
    save(&gateway, "vault", &json!({ "tag": "customer:south", "when": "v>1" }));
    ["north-1", "south-1"].iter().for_each(|device| gateway.write(device, r#"{"v":5}"#));
    let ids = |found: Vec<Value>| Vec::from_iter(found.into_iter().map(|mut it| it["id"].take()));
    let before = ids(wait_for_count(&gateway, "state=firing", 3));
    let token = gateway.call(Method::POST, "/tokens", r#"{"kind":"read","scope":"north-"}"#).1;
    let token: Value = serde_json::from_str(&token).unwrap();
    gateway.stop();
    gateway.arguments.extend(["--auth".into(), "required".into()]);
    gateway.run();
    let read = |method, path: &str| {
        let request = gateway.request(method, &format!("/api/v1{path}"));
        request.bearer_auth(token["token"].as_str().unwrap()).send().unwrap().text().unwrap()
    };
    let all = json!({ "name": "all", "when": "v>1", "firing": 1, "muted_until": null, "configured": false, "failure": null });
    assert_eq!(read(Method::GET, "/alerts").parse::<Value>().unwrap(), json!({ "alerts": [all] }));
    for answer in [read(Method::GET, "/incidents"), read(Method::POST, "/alerts/all/try")] {
        assert!(answer.contains("north-1") && !answer.contains("south"), "{answer}");
    }

    // An answer can be sent back. An incident outlasts a change of its alert while the condition holds.
    let mut changed = gateway.json("/alerts/all");
    changed["when"] = "v>2".into();
    save(&gateway, "all", &changed);
    save(&gateway, "south", &json!({ "device": "south-1", "when": "v>9" }));
    wait_for_count(&gateway, "alert=south&state=resolved", 1);
    assert_eq!(ids(incidents(&gateway, "")), before);
    assert_eq!(gateway.json("/alerts/all")["firing"], 2);

    changed["webhook"] = receiver.url("/new").into();
    save(&gateway, "all", &changed);
    assert!(receiver.wait_for("/new", 2).iter().all(|notice| notice["state"] == "firing"));
}

#[test]
fn the_configuration_file_owns_its_alerts() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[[alert]]\nname = 'warm'\nwhen = 'temp>0'\nprefix = 'f'\n");
    gateway.run();
    gateway.write("f", r#"{"temp":1}"#);
    wait_for_count(&gateway, "state=firing", 1);
    let row = Vec::from_iter(gateway.stdout(&["alert"]).lines().map(String::from)).remove(1);
    assert_eq!(
        Vec::from_iter(row.split_whitespace()),
        ["warm", "1", "when", "temp>0", "prefix", "f"]
    );
    for method in [Method::PUT, Method::DELETE] {
        assert_eq!(gateway.call(method, "/alerts/warm", r#"{"silent":"1m"}"#).0, 409);
    }
    gateway.stop();
    gateway.configure("");
    gateway.run();
    let status = if gateway.engine == "embedded" { 404 } else { 204 };
    assert_eq!(gateway.call(Method::DELETE, "/alerts/warm", "").0, status);
    wait_for_count(&gateway, "state=resolved", 1);

    gateway.configure("\n[[alert]]\nname = 'warm'\nwhen = 'temp'\n");
    let fault =
        Settings::read(&gateway.folder.path().join("saltline.toml")).unwrap_err().to_string();
    assert!(fault.contains("line 2: when: "), "{fault}");
}
