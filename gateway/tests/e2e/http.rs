use reqwest::Method;
use saltline_sdk::Timestamp;
use serde_json::{Value, json};

use crate::harness::Gateway;

const POINTS: &str = r#"[
    {"ts":"2025-03-14T09:00:00Z","temp":21.0,"note":"=1+1"},
    {"ts":"2025-03-14T09:00:02.5Z","temp":21.5,"big":18446744073709551615},
    {"ts":"2025-03-14T10:00:01+01:00","on":true,"note":"0042"}
]"#;

#[test]
fn every_format_returns_the_values_exactly() {
    let mut gateway = Gateway::start();
    gateway.write("a%2Fb%20c", POINTS);
    gateway.write("a%2Fb%20c", POINTS);
    for restart in [Gateway::kill, Gateway::stop, Gateway::kill] {
        let text = |query: &str| gateway.text(&format!("/devices/a%2Fb%20c/points?from=0&{query}"));
        let points = r#"{"ts":"2025-03-14T09:00:02.5Z","metrics":{"big":18446744073709551615,"temp":21.5}},{"ts":"2025-03-14T09:00:01Z","metrics":{"note":"0042","on":true}},{"ts":"2025-03-14T09:00:00Z","metrics":{"note":"=1+1","temp":21}}"#;
        assert_eq!(
            text(""),
            format!("{{\"device\":\"a/b c\",\"points\":[{points}],\"next\":null}}\n")
        );
        let chunk = r#"{"ts":[1741942800,1741942801,1741942802.5],"metrics":{"on":[null,true,null],"temp":[21,null,21.5]}}"#;
        let columns = text("format=columns&order=asc&epoch=s&metric=temp&metric=on");
        assert_eq!(
            columns,
            format!("{{\"device\":\"a/b c\",\"chunks\":[\n{chunk}\n],\"next\":null}}\n")
        );
        let rows = "1741942802500,18446744073709551615,,,21.5\n1741942801000,,'0042,true,\n1741942800000,,'=1+1,,21\n";
        assert_eq!(text("format=csv&epoch=ms"), format!("ts,big,note,on,temp\n{rows}"));
        restart(&mut gateway);
        gateway.run();
    }
}

#[test]
fn ranges_include_from_and_exclude_to() {
    let gateway = Gateway::start();
    let now = Timestamp::now().as_nanos() / 1_000_000_000;
    let offsets = [-7200, -3700, -1800, 0, 300];
    gateway.write(
        "a",
        &json!(offsets.map(|offset| json!({ "ts": now + offset, "n": offset }))).to_string(),
    );
    let found = |query: &str| {
        let answer = gateway.json(&format!("/devices/a/points?{query}"));
        answer["points"]
            .as_array()
            .unwrap()
            .iter()
            .map(|point| point["metrics"]["n"].as_i64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(found(""), [300, 0, -1800]);
    assert_eq!(found("last=90m&order=asc"), [-3700, -1800, 0, 300]);
    assert_eq!(found(&format!("from={}000&to={now}", now - 3700)), [-1800, -3700]);
    assert_eq!(found(&format!("to={}", now - 1800)), [-3700, -7200]);
    assert_eq!(found(&format!("last=1h&to={now}")), [-1800]);
    assert_eq!(found("from=2001-01-01T01:00:00+01:00&to=2002-01-01T00:00:00Z"), [0; 0]);
    assert_eq!(found("metric=other"), [0; 0]);
}

#[test]
fn pages_skip_and_repeat_nothing() {
    let gateway = Gateway::start();
    let points: Vec<_> =
        (0..9000).map(|n| json!({ "ts": 1_700_000_000_000_000_000_i64 + n, "n": n })).collect();
    gateway.write("a", &json!(points).to_string());
    for (order, limit, format) in
        [("asc", 4096, "json"), ("desc", 3000, "json"), ("asc", 4500, "csv"), ("desc", 4096, "csv")]
    {
        let (mut seen, mut cursor, mut pages) = (Vec::new(), Some(String::new()), 0);
        while let Some(after) = cursor {
            let path = format!(
                "/api/v1/devices/a/points?from=0&order={order}&limit={limit}&format={format}{after}"
            );
            let response = gateway.request(Method::GET, &path).send().unwrap();
            let mut next = response
                .headers()
                .get("saltline-next")
                .map(|next| next.to_str().unwrap().to_owned());
            let body = response.text().unwrap();
            if format == "csv" {
                seen.extend(
                    body.lines()
                        .skip(1)
                        .map(|line| line.split_once(',').unwrap().1.parse::<i64>().unwrap()),
                );
            } else {
                let page: Value = serde_json::from_str(&body).unwrap();
                seen.extend(
                    page["points"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .map(|point| point["metrics"]["n"].as_i64().unwrap()),
                );
                next = page["next"].as_str().map(String::from);
            }
            (cursor, pages) = (next.map(|next| format!("&cursor={next}")), pages + 1);
        }
        if order == "desc" {
            seen.reverse();
        }
        assert!(
            seen == Vec::from_iter(0..9000) && pages == 9000_usize.div_ceil(limit),
            "{order} {limit} {format}"
        );
    }
}

#[test]
fn latest_goes_by_time_and_last_seen_by_arrival() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"ts":1700000002,"temp":2}"#);
    let before = Timestamp::now().as_nanos();
    gateway.write("a", r#"{"ts":1700000001,"temp":1,"bar":1.8}"#);
    let metrics = json!({ "bar": { "ts": 1700000001, "value": 1.8 }, "temp": { "ts": 1700000002, "value": 2 } });
    assert_eq!(
        gateway.json("/devices/a/latest?epoch=s"),
        json!({ "device": "a", "metrics": metrics })
    );
    assert!(
        gateway.json("/devices?epoch=ns")["devices"][0]["last_seen"].as_i64().unwrap() >= before
    );

    ["b1", "b2", "c"].iter().for_each(|id| gateway.write(id, r#"{"temp":1}"#));
    let first = gateway.json("/devices?prefix=b&limit=1");
    let second = gateway
        .json(&format!("/devices?prefix=b&limit=1&cursor={}", first["next"].as_str().unwrap()));
    assert_eq!(
        json!([first["devices"][0]["id"], second["devices"][0]["id"], second["next"]]),
        json!(["b1", "b2", null])
    );
}

#[test]
fn a_rejected_point_is_named_and_kept_and_the_others_are_stored() {
    let gateway = Gateway::start();
    let body = r#"[{"ts":1700000000,"n":1},{"ts":5,"n":2}]"#;
    let (status, problem) = gateway.call(Method::POST, "/devices/a/points", body);
    let problem: Value = serde_json::from_str(&problem).unwrap();
    let cause = &problem["causes"][0];
    assert_eq!(
        json!([status, problem["stored"], cause["index"], cause["code"]]),
        json!([400, 1, 1, "time_too_old"])
    );
    assert_eq!(gateway.values("a", "n"), [1]);
    assert_eq!(gateway.rejects()[0]["payload"], body);
    assert_eq!(gateway.call(Method::POST, "/devices/a/points?backfill=true", body).0, 204);
    assert_eq!(gateway.values("a", "n"), [2, 1]);
}

#[test]
fn errors_are_problems_that_name_the_cause() {
    let gateway = Gateway::start_with(&["--max-message", "1KiB"]);
    gateway.write("a", r#"{"n":1}"#);
    let fails = |request: reqwest::blocking::RequestBuilder, status: u16, detail: &str| {
        let response = request.send().unwrap();
        assert_eq!(response.headers()["content-type"], "application/problem+json");
        let (found, body) = (response.status().as_u16(), response.text().unwrap());
        assert!(found == status && body.contains(detail), "{found} {body}");
    };
    let get = |path: &str| gateway.request(Method::GET, &format!("/api/v1/devices{path}"));
    let post = || gateway.request(Method::POST, "/api/v1/devices/a/points");
    fails(get("/b/points"), 404, "no device");
    fails(get("/b/latest"), 404, "no device");
    fails(get("/a/b/points"), 404, "%2F");
    fails(get("/%ff/points"), 400, "UTF-8");
    fails(get("/a/points?lsat=1h"), 400, "lsat");
    fails(get("/a/points?last=soon"), 400, "not a duration");
    fails(get("/a/points?last=1h&from=0"), 400, "not both");
    fails(get("/a/points?from=2025-01-01T00:00:00"), 400, "no UTC offset");
    fails(get("/a/points?from=2&to=1"), 400, "after");
    fails(get("/a/points?limit=0"), 400, "above 0");
    fails(get("/a/points?format=xml"), 400, "json, columns, csv");
    fails(get("/a/points?cursor=x"), 400, "earlier page");
    fails(get("").header("host", "rebound.example"), 403, "Host");
    fails(post().header("origin", "http://elsewhere.example").body(r#"{"n":2}"#), 403, "origin");
    fails(post().body(" ".repeat(2000)), 413, "1024 bytes");
    fails(gateway.request(Method::PATCH, "/api/v1/devices"), 405, "method");
    assert_eq!(gateway.values("a", "n"), [1]);
}
