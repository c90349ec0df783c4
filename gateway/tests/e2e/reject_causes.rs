//! The reject log, counted, filtered and dismissed by cause.

use reqwest::Method;
use serde_json::json;

use crate::harness::Gateway;

#[test]
fn causes_are_counted_and_listed_page_by_page() {
    let gateway = Gateway::start();
    assert_eq!(gateway.json("/rejects/causes"), json!({"causes": [], "cursor": "0"}));
    for body in ["{}", "a", r#"{"ts":5,"n":1}"#, "b", "{}", "c"] {
        assert_eq!(gateway.call(Method::POST, "/devices/d/points", body).0, 400);
    }

    let all = gateway.rejects();
    let expected = json!([
        {"code": "invalid_json", "count": 3, "last_at": all[0]["at"]},
        {"code": "no_metrics", "count": 2, "last_at": all[1]["at"]},
        {"code": "time_too_old", "count": 1, "last_at": all[3]["at"]},
    ]);
    assert_eq!(gateway.json("/rejects/causes")["causes"], expected);

    let first = gateway.json("/rejects?code=invalid_json&limit=2");
    assert_eq!(first["rejects"], json!([all[0], all[2]]));
    let cursor = first["next"].as_str().unwrap();
    let second = gateway.json(&format!("/rejects?code=invalid_json&limit=2&cursor={cursor}"));
    assert_eq!((&second["rejects"], &second["next"]), (&json!([all[4]]), &json!(null)));
    assert_eq!(gateway.json("/rejects?code=no_rule")["rejects"], json!([]));
}

#[test]
fn rejects_are_dismissed_by_id_by_code_and_all_but_never_by_a_slip() {
    let mut gateway = Gateway::start();
    let reject = |body| assert_eq!(gateway.call(Method::POST, "/devices/d/points", body).0, 400);
    ["a", "b", "{}", r#"[{"n":1},{"ts":5,"n":2}]"#, "c"].into_iter().for_each(reject);
    let counted = gateway.json("/rejects/causes")["cursor"].as_str().unwrap().to_owned();
    reject("later");
    let all = gateway.rejects();
    assert_eq!(gateway.json(&format!("/rejects?cursor={counted}"))["rejects"], json!(all[1..]));

    let delete = |target: &str| gateway.call(Method::DELETE, &format!("/rejects{target}"), "");
    for (slip, status) in [("", 400), ("?before=x", 400), ("/x", 404), ("/-1", 404), ("/1", 404)] {
        assert_eq!(delete(slip).0, status, "{slip}");
    }
    for slip in [&[][..], &["1"], &["--all", "--code", "no_metrics"]] {
        assert!(!gateway.command(&[&["rejects", "dismiss"], slip].concat()).status.success());
    }
    assert_eq!(gateway.rejects(), all);

    let dismiss = |which: &[&str]| {
        gateway.stdout(&[&["rejects", "dismiss", "--format", "csv"], which].concat())
    };
    let partly_stored = all[2]["id"].as_str().unwrap();
    assert!(gateway.stdout(&["rejects"]).contains(partly_stored));
    assert_eq!(dismiss(&[partly_stored, partly_stored]), "dismissed\n1\n");
    assert_eq!(delete(&format!("?code=invalid_json&before={counted}")).1, r#"{"dismissed":3}"#);
    assert_eq!(dismiss(&["--code", "no_metrics"]), "dismissed\n1\n");

    gateway.kill();
    gateway.run();
    assert_eq!((&gateway.rejects()[..], gateway.values("d", "n")), (&all[..1], vec![json!(1)]));
    gateway.stdout(&["rejects", "dismiss", "--all"]);
    assert_eq!(gateway.json("/rejects/causes")["causes"], json!([]));
}
