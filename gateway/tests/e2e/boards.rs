//! Boards in the store, by the API and the command. `console/tests/boards.js` draws them.

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::Gateway;

fn put(gateway: &Gateway, name: &str, board: &Value) -> (u16, String) {
    gateway.call(Method::PUT, &format!("/boards/{name}"), &board.to_string())
}

fn chart(more: Value) -> Value {
    let mut panel = json!({ "kind": "chart", "metric": "temp" });
    panel.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    panel
}

#[test]
fn a_board_survives_a_kill_and_the_command_copies_and_deletes_it() {
    let mut gateway = Gateway::start();
    let panels = json!([
        chart(json!({ "tag": ["kind:freezer"], "threshold": -15.5, "unit": "°C" })),
        { "kind": "tiles", "metric": "door", "device": ["a/b"], "title": "Doors", "silent": "2h" },
    ]);
    assert_eq!(put(&gateway, "Cold%20a%2Fb", &json!({ "last": "6h", "panels": panels })).0, 204);
    gateway.kill();
    gateway.run();

    let file = gateway.folder.path().join("board.json");
    std::fs::write(&file, gateway.stdout(&["board", "show", "Cold a/b"])).unwrap();
    gateway.stdout(&["board", "set", "copy", file.to_str().unwrap()]);
    let list = gateway.stdout(&["board", "list", "--format", "csv"]);
    assert_eq!(list, "name,panels\nCold a/b,2\ncopy,2\n");
    gateway.stdout(&["board", "delete", "Cold a/b"]);
    let copy = json!({ "name": "copy", "last": "6h", "panels": panels });
    assert_eq!(gateway.json("/boards"), json!({ "boards": [copy] }));
    let again = gateway.command(&["board", "delete", "Cold a/b"]);
    assert!(String::from_utf8_lossy(&again.stderr).contains(r#"there is no board "Cold a/b""#));
}

#[test]
fn a_board_that_cannot_be_drawn_or_is_over_a_limit_is_refused_with_the_cause() {
    let gateway = Gateway::start();
    let with = |more| json!({ "panels": [chart(json!({})), chart(more)] });
    for (board, status, cause) in [
        (json!({}), 400, "missing field `panels`"),
        (json!({ "last": "1h30m", "panels": [] }), 400, "last: "),
        (json!({ "last": "9999d", "panels": [] }), 400, "over ten years"),
        (json!({ "panels": vec![chart(json!({})); 13] }), 400, "at most 12"),
        (with(json!({ "kind": "pie" })), 400, "unknown variant `pie`"),
        (with(json!({ "treshold": 1 })), 400, "unknown field `treshold`"),
        (with(json!({ "metric": "" })), 400, "panel 2: metric: it is empty"),
        (with(json!({ "tag": ["north"] })), 400, "is not KEY:VALUE"),
        (with(json!({ "device": [""] })), 400, "panel 2: device: "),
        (with(json!({ "silent": "0s" })), 400, "panel 2: silent: "),
        (with(json!({ "kind": "tiles", "threshold": 1 })), 400, "only a chart"),
        (with(json!({ "title": "x".repeat(20_000) })), 413, ""),
    ] {
        let answer = put(&gateway, "b", &board);
        assert!(answer.0 == status && answer.1.contains(cause), "{cause}: {answer:?}");
    }
    let empty = json!({ "panels": [] });
    assert_eq!(put(&gateway, "a%00", &empty).0, 400);
    assert_eq!(gateway.call(Method::GET, &format!("/boards/{}", "x".repeat(40_000)), "").0, 404);

    (0..100).for_each(|number| assert_eq!(put(&gateway, &number.to_string(), &empty).0, 204));
    assert!(put(&gateway, "more", &empty).1.contains("100 boards already"));
    assert_eq!(put(&gateway, "0", &empty).0, 204);
}

#[test]
fn a_token_with_a_prefix_learns_nothing_of_other_devices_from_a_board() {
    let gateway = Gateway::start_with(&["--auth", "required"]);
    for (device, tags) in [("north-1", r#"{"owner":"n"}"#), ("south-1", r#"{"owner":"s"}"#)] {
        gateway.write(device, r#"{"temp":1}"#);
        gateway.call(Method::PUT, &format!("/devices/{device}/tags"), tags);
    }
    let own = chart(json!({ "tag": ["owner:n"] }));
    let others = [
        chart(json!({ "tag": ["owner:s"] })),
        chart(json!({ "prefix": "south-" })),
        chart(json!({ "device": ["south-1"] })),
    ];
    let mixed = [&others[..], &[own.clone(), chart(json!({ "device": ["north-1", "south-1"] }))]];
    put(&gateway, "mixed", &json!({ "panels": mixed.concat() }));
    put(&gateway, "south", &json!({ "panels": others }));

    let token = gateway.stdout(&["token", "create", "--read", "--prefix", "north-"]);
    let run = |words: &[&str]| gateway.command(&[words, &["--token", token.trim()]].concat());
    let list: Value =
        serde_json::from_slice(&run(&["board", "list", "--format", "json"]).stdout).unwrap();
    let panels = json!([own, chart(json!({ "device": ["north-1"] }))]);
    assert_eq!(list, json!({ "boards": [{ "name": "mixed", "panels": panels }] }));
    assert!(run(&["board", "show", "mixed"]).status.success());
    assert!(String::from_utf8_lossy(&run(&["board", "show", "south"]).stderr).contains("no board"));
}
