//! Tags, and questions about many devices.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::Method;
use saltline_sdk::{Reader, Selection, Value};
use serde_json::json;

use crate::harness::{Gateway, wait_until};

pub fn tag(gateway: &Gateway, device: &str, tags: &str) {
    let answer = gateway.call(Method::PUT, &format!("/devices/{device}/tags"), tags);
    assert_eq!(answer, (204, String::new()));
}

/// The ids on all pages of a list.
fn ids(gateway: &Gateway, path: &str) -> Vec<String> {
    let (mut ids, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = gateway.json(&format!("{path}{cursor}"));
        let devices = page["devices"].as_array().unwrap();
        assert!(cursor.is_empty() || !devices.is_empty(), "{path}: a needless page");
        ids.extend(devices.iter().map(|device| device["id"].as_str().unwrap().to_owned()));
        let Some(next) = page["next"].as_str() else { return ids };
        cursor = format!("&cursor={next}");
    }
}

fn write_lines(gateway: &Gateway, lines: &str) {
    let response = gateway.request(Method::POST, "/write").body(lines.to_owned()).send().unwrap();
    assert_eq!(response.status(), 204, "{:?}", response.text());
}

#[test]
fn tags_are_replaced_merged_and_kept_through_a_kill() {
    let mut gateway = Gateway::start();
    tag(&gateway, "a", r#"{"site":"north","firmware":1.10,"k8s:zone":"eu:1"}"#);
    assert_eq!(ids(&gateway, "/devices?tag=site:north"), [""; 0]);
    gateway.write("a", r#"{"temp":1}"#);
    assert_eq!(ids(&gateway, "/devices?tag=firmware:1.10&tag=k8s%5C:zone:eu:1"), ["a"]);
    let patch = r#"{"site":"south","k8s:zone":null}"#;
    assert_eq!(gateway.call(Method::PATCH, "/devices/a/tags", patch).0, 204);
    gateway.kill();
    gateway.run();
    assert_eq!(gateway.json("/devices/a/tags"), json!({"site":"south","firmware":"1.10"}));
    assert_eq!(ids(&gateway, "/devices?tag=site:north"), [""; 0]);
    tag(&gateway, "a", r#"{"floor":"2"}"#);
    assert_eq!(gateway.json("/devices")["devices"][0]["tags"], json!({"floor":"2"}));

    let too_many = serde_json::Value::from_iter((0..101).map(|key| (key.to_string(), "x")));
    for (body, cause) in [
        ("[]", "expected an object"),
        (r#"{"site":""}"#, "is empty"),
        (r#"{"a\nb":"x"}"#, "control character"),
        (r#"{"site":{"x":1}}"#, "is not text"),
        (&too_many.to_string(), "over the limit of 100"),
    ] {
        let (status, problem) = gateway.call(Method::PUT, "/devices/a/tags", body);
        assert!(status == 400 && problem.contains(cause), "{problem}");
    }
    assert_eq!(gateway.json("/devices/a/tags"), json!({"floor":"2"}));
    for (path, status) in
        [("/devices/b/tags", 404), ("/devices?device=b", 404), ("/devices?tag=x", 400)]
    {
        assert_eq!(gateway.call(Method::GET, path, "").0, status, "{path}");
    }
}

#[test]
fn selections_agree_with_a_plain_map_while_points_and_requests_change_tags() {
    let config = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&config, "[line_protocol]\ndevice_tags = [\"site\", \"kind\"]\n").unwrap();
    let mut gateway = Gateway::start_with(&["--config", config.path().to_str().unwrap()]);
    let (mut random, mut model) = (fastrand::Rng::with_seed(4), BTreeMap::new());
    for round in 0..6 {
        let mut lines = String::new();
        for _ in 0..120 {
            let (id, site, kind) = (random.u8(..60), random.u8(..2), random.u8(..8));
            lines += &format!("m,device=d{id},site={site},kind={kind} v=1\n");
            model.insert(format!("d{id}"), (site, kind));
        }
        write_lines(&gateway, &lines);
        // The same lines again undo a request's change, though the gateway has seen them before.
        tag(&gateway, model.keys().next().unwrap(), r#"{"site":"9"}"#);
        let (id, (site, kind)) = model.first_key_value().unwrap();
        write_lines(&gateway, &format!("m,device={id},site={site},kind={kind} v=1"));
        if round % 2 == 0 {
            // It forgets what it wrote, so the index keeps the old values too.
            gateway.stop();
            gateway.run();
        }
        for _ in 0..6 {
            let (site, kind) = (random.u8(..2), random.bool().then(|| random.u8(..8)));
            let prefix = ["", "d", "d1", "d5"][random.usize(..4)];
            let mut path =
                format!("/devices?tag=site:{site}&prefix={prefix}&limit={}", random.u8(1..6));
            path.extend(kind.map(|kind| format!("&tag=kind:{kind}")));
            let expected = model.iter().filter(|(id, tags)| {
                id.starts_with(prefix) && tags.0 == site && kind.is_none_or(|kind| tags.1 == kind)
            });
            assert_eq!(
                ids(&gateway, &path),
                Vec::from_iter(expected.map(|(id, _)| &**id)),
                "{path}"
            );
        }
    }
}

fn small_fleet() -> Gateway {
    let gateway = Gateway::start();
    for (device, site, metrics) in [
        ("Boiler-1", "north", r#"{"temp":81.5,"mode":"eco","on":true}"#),
        ("boiler-2", "south", r#"{"temp":80,"mode":"0042","on":false}"#),
        ("meter", "north", r#"{"n":9007199254740993,"a<b":1}"#),
    ] {
        gateway.write(device, &format!(r#"{{"ts":1700000000,"metrics":{metrics}}}"#));
        tag(&gateway, device, &format!(r#"{{"site":"{site}"}}"#));
    }
    gateway
}

#[test]
fn latest_values_pass_thresholds_and_page() {
    let gateway = small_fleet();
    gateway.write("Boiler-1", r#"{"ts":1600000000,"temp":1}"#);
    let finds = |query: &str, expected: &[&str]| {
        assert_eq!(ids(&gateway, &format!("/latest?limit=1&{query}")), expected, "{query}");
    };
    finds("tag=site:north", &["Boiler-1", "meter"]);
    finds("search=bOIL", &["Boiler-1", "boiler-2"]);
    finds("device=meter&device=Boiler-1&device=meter", &["Boiler-1", "meter"]);
    finds("metric=n", &["meter"]);
    finds("where=temp>80", &["Boiler-1"]);
    finds("where=temp >= 80.0&where=on=false", &["boiler-2"]);
    finds("where=temp!=80", &["Boiler-1"]);
    finds("where=mode=eco", &["Boiler-1"]);
    finds("where=mode=\"0042\"", &["boiler-2"]);
    finds("where=mode=42", &[]);
    finds("where=n>9007199254740992&where=a<b<2", &["meter"]);
    for condition in ["temp", "temp>", ">1", "temp>hot", "temp=>1"] {
        assert_eq!(gateway.call(Method::GET, &format!("/latest?where={condition}"), "").0, 400);
    }
    let page = gateway.json("/latest?where=on=1&metric=temp&epoch=s");
    assert_eq!(page["devices"][0]["metrics"], json!({"temp":{"ts":1700000000,"value":81.5}}));
    assert_eq!(page["devices"][0]["tags"], json!({"site":"north"}));
}

#[test]
fn silence_counts_from_the_last_arrival() {
    let gateway = small_fleet();
    assert_eq!(ids(&gateway, "/devices?silent=1h"), [""; 0]);
    wait_until("only the devices that send nothing are silent", || {
        gateway.write("boiler-2", r#"{"ts":1600000000,"temp":1}"#);
        ids(&gateway, "/devices?silent=1s&limit=1") == ["Boiler-1", "meter"]
    });
}

#[test]
fn the_command_line_and_the_sdk_ask_about_fleets() {
    let gateway = small_fleet();
    gateway.stdout(&["tag", "meter", "note==1+1", "floor=2", "--remove", "site"]);
    assert_eq!(
        gateway.stdout(&["tag", "meter", "--format", "csv"]),
        "key,value\nfloor,'2\nnote,'=1+1\n"
    );
    let listed = gateway.stdout(&["devices", "--tag", "site=north"]);
    assert!(listed.lines().count() == 2 && listed.contains("Boiler-1"), "{listed}");
    assert_eq!(
        gateway.stdout(&["latest", "--where", "temp>80", "--metric", "mode", "--format", "csv"]),
        "device,metric,value,ts\nBoiler-1,mode,eco,2023-11-14T22:13:20Z\n"
    );
    assert!(!gateway.command(&["latest", "meter", "--tag", "site:north"]).status.success());

    let reader = Reader::new(gateway.url()).unwrap();
    reader.set_tags_blocking("meter", &[("a:b", "c&d")]).unwrap();
    let found =
        reader.fleet_latest_blocking(&Selection::all().tag("a:b", "c&d"), &["n>0"]).unwrap();
    assert_eq!((found.len(), &found[0].latest["n"].value), (1, &Value::Int(9_007_199_254_740_993)));
    let silent = Selection::all().silent_for(Duration::from_secs(3600));
    assert_eq!(reader.devices_blocking(&silent).unwrap(), []);
    write_lines(&gateway, &String::from_iter((0..1100).map(|id| format!("m,device=x{id} v=1\n"))));
    assert_eq!(reader.devices_blocking(&Selection::all().prefix("x")).unwrap().len(), 1100);
}

#[test]
fn a_total_counts_the_whole_selection_and_what_lies_before_the_page() {
    let gateway = Gateway::start();
    let line = |n| format!("m,device=d{n:03} v=1\n");
    write_lines(&gateway, &String::from_iter((0..300).map(line)));
    for device in ["d009", "d010", "d199", "d209"] {
        tag(&gateway, device, r#"{"site":"north"}"#);
    }
    let counts = |query: &str| {
        let page = gateway.json(&format!("/devices?limit=2&{query}"));
        json!([page["total"], page["skipped"]])
    };
    assert_eq!(counts(""), json!([null, null]));
    assert_eq!(counts("total=true"), json!([300, 0]));
    assert_eq!(counts("total=true&cursor=d199"), json!([300, 200]));
    assert_eq!(counts("total=true&cursor=d199&tag=site:north&search=9"), json!([3, 2]));
    assert_eq!(counts("total=true&silent=1h"), json!([0, 0]));
}
