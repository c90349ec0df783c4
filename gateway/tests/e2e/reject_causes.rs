//! The reject log, counted and filtered by cause.

use reqwest::Method;
use serde_json::json;

use crate::harness::Gateway;

#[test]
fn causes_are_counted_and_listed_page_by_page() {
    let gateway = Gateway::start();
    assert_eq!(gateway.json("/rejects/causes"), json!({"causes": []}));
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
