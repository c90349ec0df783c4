//! What InfluxDB cannot vouch for: the differences in `docs/grafana.md`, and the refusals.

use reqwest::Method;
use serde_json::{Value, json};

use super::{ask, error, form, listed, rows, write};
use crate::harness::Gateway;

#[test]
fn mixed_and_large_values_are_exact() {
    let gateway = Gateway::start();
    let lines = "m v=1,on=t,n=9007199254740993i,f=0.1 1700000000\nm v=\"fault\",on=f,n=9007199254740996i,f=0.2 1700000060\n\
                 m v=4,on=t,n=18446744073709551615u 1700000120\nm v=\"fault\",s=\"x\" 1700000180";
    write(&gateway, "", lines);
    for (columns, expected) in [
        ("mean(v)", "2.5"),
        ("max(v)", "4"),
        ("count(v)", "4"),
        ("last(v)", "fault"),
        ("sum(\"on\")", "2"),
        ("sum(f)", "0.3"),
        ("min(n)", "9007199254740993"),
        ("difference(n)", "3 18437736874454810619"),
        ("n FROM m WHERE n = 9007199254740993 --", "9007199254740993"),
        ("ln(v - 1)", "null null 1.0986122886681098 null"),
        ("v FROM m OFFSET 2 --", "4 fault"),
        (
            "last(v) FROM m WHERE time >= 1700000000s AND time < 1700000200s GROUP BY time(2m) --",
            "1 4 fault",
        ),
        ("count(v) FROM m WHERE time < 1700000200s GROUP BY time(1y) --", "4"),
        ("integral(f, 1m) FROM m ORDER BY time DESC --", "0.15000000000000002"),
    ] {
        assert_eq!(
            listed(&gateway, "", &format!("SELECT {columns} FROM m")),
            expected,
            "{columns}"
        );
    }
    assert_eq!(
        error(&gateway, "", "SELECT mean(s) FROM m"),
        r#"mean() takes numbers, and "s" is text"#
    );
}

#[test]
fn what_is_not_supported_is_named_and_stops_the_statements_after_it() {
    let gateway = Gateway::start();
    write(&gateway, "", "m,site=a v=1 1700000000");
    for (statement, cause) in [
        (
            "SELECT holt_winters(mean(v), 1, 1) FROM m GROUP BY time(1h)",
            "holt_winters() is not supported",
        ),
        ("SELECT sample(v, 1) FROM m", "sample() is not supported"),
        ("SELECT v FROM m WHERE time < 5s OR time > 9s", "OR between ranges of time"),
        ("SELECT v FROM m, (SELECT v FROM m)", "a measurement beside a subquery"),
        ("SELECT mean(v * 2) FROM m", "expected field argument in mean()"),
        ("SELECT mean(*) * 2 FROM m", "expected field argument in mean()"),
        ("SELECT v FROM m WHERE time > 'noon'", "invalid timestamp string"),
        ("SELECT mean(v) FROM m WHERE time > 0 GROUP BY time(1ms)", "over the limit of 1000000"),
        ("SHOW TAG VALUES WITH KEY = site WHERE v > 1", "SHOW can only compare tags"),
    ] {
        let error = error(&gateway, "", statement);
        assert!(error.contains(cause), "{statement}: {error}");
    }
    let (_, body) = ask(&gateway, "", "SELECT v FROM m; SELECT nothing(v) FROM m; SELECT v FROM m");
    let results = serde_json::from_str::<Value>(&body).unwrap()["results"].take();
    assert_eq!(results[0]["series"][0]["values"], json!([["2023-11-14T22:13:20Z", 1]]));
    assert_eq!(results[1], json!({ "statement_id": 1, "error": "undefined function nothing()" }));
    assert_eq!(results[2], json!({ "statement_id": 2, "error": "not executed" }));

    let (status, body) = ask(&gateway, "", "SELECT v FROM m; DELETE FROM m");
    assert!(status == 400 && body.contains("DELETE FROM is not supported"), "{body}");
    assert_eq!(listed(&gateway, "", "SELECT v FROM m"), "1");
}

#[test]
fn text_stays_text_in_parameters_and_csv() {
    let gateway = Gateway::start();
    write(&gateway, "", "m,site=a s=\"=1+1\",v=-1 1700000000\nm,site=b s=\"a,\\\"b\" 1700000001");
    let bound = |json: Value| {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("params", &json.to_string())
            .finish()
    };
    let statement = "SELECT $field FROM m WHERE site = $site";
    let found = |site| {
        rows(&gateway, &bound(json!({ "field": { "identifier": "v" }, "site": site })), statement)
    };
    assert_eq!([found("a"), found("x' OR site = 'a")], [json!([[1_700_000_000, -1]]), json!([])]);

    let csv = |statements| {
        let request = gateway.request(Method::GET, &format!("/query?epoch=s&{}", form(statements)));
        let response = request.header("accept", "application/csv").send().unwrap();
        (response.status().as_u16(), response.text().unwrap())
    };
    let expected = "name,tags,time,s,v\nm,site=a,1700000000,'=1+1,-1\nm,site=b,1700000001,\"a,\"\"b\",\n\nname,tags,tagKey\nm,,site\n";
    assert_eq!(
        csv("SELECT s, v FROM m GROUP BY site; SHOW TAG KEYS FROM m"),
        (200, expected.into())
    );
    assert_eq!(csv("SELECT v FROM m; SELECT nothing(v) FROM m").0, 400);
}
