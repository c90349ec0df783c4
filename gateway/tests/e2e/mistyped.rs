//! A metric that does not exist is named, and a condition can be typed as the docs print it.

use std::process::Command;

use saltline_sdk::{Aggregate, Function, Reader, Selection};
use serde_json::{Value, json};

use crate::harness::Gateway;

#[test]
fn a_mistyped_metric_is_named_with_the_nearest() {
    let gateway = Gateway::start();
    gateway.write("a", r#"[{"ts":1700000000,"humidity":40},{"temp":21}]"#);
    gateway.write("b", r#"{"ts":1700000000,"pressure":990}"#);
    for path in ["/devices/a/points", "/devices/a/latest", "/latest", "/aggregate"] {
        let unknown = |query| gateway.json(&format!("{path}?{query}"))["unknown_metrics"].clone();
        let expected = json!([{ "name": "tmep", "nearest": "temp" }]);
        assert_eq!(unknown("metric=tmep"), expected, "{path}");
        assert_eq!(unknown("metric=tmep&metric=temp"), expected, "{path}");
        // It exists, though not in the range.
        assert_eq!(unknown("metric=humidity"), Value::Null, "{path}");
    }
    assert_eq!(gateway.json("/aggregate?metric=pressure")["unknown_metrics"], Value::Null);
    assert_eq!(gateway.json("/latest?where=Temp=1")["unknown_metrics"][0]["nearest"], "temp");
    assert_eq!(gateway.json("/latest?where=temp=1")["unknown_metrics"], Value::Null);

    let said = |command: &str| {
        let output = gateway.command(&Vec::from_iter(command.split(' ')));
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    for command in ["query a", "query a --chart", "latest a", "latest", "aggregate", "export"] {
        let warning = "The metric \"tmep\" is unknown. The nearest is \"temp\".\n";
        assert!(said(&format!("{command} --metric tmep")).starts_with(warning), "{command}");
        assert!(!said(&format!("{command} --metric humidity")).contains("unknown"), "{command}");
    }
    assert!(said("aggregate --where tmep>1").contains("The nearest is \"temp\""));
    assert!(said("latest --metric zzzzzzzz").starts_with("The metric \"zzzzzzzz\" is unknown.\n"));

    let figures = |metric: &str| {
        let query = Aggregate::of(Selection::all()).metric(metric).functions(&[Function::Max]);
        Reader::new(gateway.url()).unwrap().figures_blocking(&query)
    };
    let error = figures("tmep").unwrap_err().to_string();
    assert_eq!(error, "the metric \"tmep\" is unknown; the nearest is \"temp\"");
    assert_eq!(figures("humidity"), Ok(Vec::new()));
}

#[test]
#[ignore = "needs curl"]
fn curl_can_send_each_condition_that_the_docs_print() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"temp":81}"#);
    let curl = |command: &str| {
        let command = command.replace("localhost:8183", &gateway.http.address());
        let output = Command::new("/bin/sh").env_clear().args(["-c", &command]).output().unwrap();
        let answer: Value = serde_json::from_slice(&output.stdout).expect(&command);
        assert_eq!(answer["devices"][0]["id"], "a", "{command}");
    };
    let page = include_str!("../../../docs/queries.md");
    let printed = Vec::from_iter(page.split('`').filter(|code| code.starts_with("where=")));
    let commands = page.lines().filter(|line| line.starts_with("curl") && line.contains("where="));
    let commands = Vec::from_iter(commands);
    assert!(!printed.is_empty() && !commands.is_empty());
    printed.iter().for_each(|query| curl(&format!("curl 'localhost:8183/api/v1/latest?{query}'")));
    commands.into_iter().for_each(curl);
}
