//! `/openapi.json` is true.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::{Gateway, test_file};

fn description(gateway: &Gateway) -> Value {
    serde_json::from_str(
        &gateway.request(Method::GET, "/openapi.json").send().unwrap().text().unwrap(),
    )
    .unwrap()
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The queries that try a parameter: its example, or each of its values.
fn trials(parameter: &Value) -> Vec<String> {
    let (name, schema) = (text(&parameter["name"]), &parameter["schema"]);
    let pair = |value: &Value| {
        form_urlencoded::Serializer::new(String::new()).append_pair(&name, &text(value)).finish()
    };
    match (&parameter["example"], schema["enum"].as_array()) {
        (Value::Array(values), _) => vec![values.iter().map(pair).collect::<Vec<_>>().join("&")],
        (Value::Null, Some(words)) => words.iter().map(pair).collect(),
        (Value::Null, None) if schema["type"] == "boolean" => {
            vec![pair(&json!(true)), pair(&json!(false))]
        }
        (Value::Null, None) if name == "cursor" => vec!["limit=1".into()],
        (Value::Null, None) => panic!("{parameter} has no example"),
        (example, _) => vec![pair(example)],
    }
}

fn fill(gateway: &Gateway) {
    gateway.call(Method::PUT, "/boards/boilers", r#"{"panels":[{"kind":"tiles","metric":"on"}]}"#);
    for device in ["boiler-1", "boiler-2"] {
        gateway.write(
            device,
            r#"[{"temp":71.5,"on":true},{"temp":"error"},{"temp":72,"mode":"eco"}]"#,
        );
        gateway.call(Method::PUT, &format!("/devices/{device}/tags"), r#"{"site":"north"}"#);
        gateway.call(Method::POST, &format!("/devices/{device}/points"), "{");
    }
    if gateway.call(Method::GET, "/alerts/boiler-hot", "").0 == 404 {
        gateway.call(Method::PUT, "/alerts/boiler-hot", r#"{"when":"temp>70"}"#);
    }
}

/// Sends a request for an operation, and returns what came back. Its status and type must be described.
fn exchange(
    gateway: &Gateway,
    (path, method, operation): (&str, &str, &Value),
    target: &str,
    body: &str,
) -> Value {
    let request = gateway.request(method.to_uppercase().parse().unwrap(), target);
    // The example of `/healthz` asks after this id.
    let request = request.header("saltline-request-id", "7");
    let request = request.bearer_auth(gateway.admin_token().unwrap());
    let response = request.body(body.to_owned()).send().unwrap();
    let status = response.status().as_str().to_owned();
    let described = &operation["responses"][&status];
    assert!(described.is_object(), "{method} {target} answers {status}");
    let media = response
        .headers()
        .get("content-type")
        .and_then(|media| media.to_str().ok()?.split(';').next());
    let media = media.map(str::to_owned);
    assert!(
        media.as_ref().is_none_or(|media| described["content"][media].is_object()),
        "{method} {target}: {media:?}"
    );
    let is_json = media.as_ref().is_some_and(|media| media.ends_with("json"));
    let body: Option<Value> =
        is_json.then(|| serde_json::from_str(&response.text().unwrap()).unwrap());
    json!({ "path": path, "method": method, "target": target, "status": status, "media": media, "body": body })
}

/// Tries every parameter of every operation, and a few faults. Returns the answers.
fn try_everything(gateway: &Gateway) -> Vec<Value> {
    let (description, mut answers) = (description(gateway), Vec::new());
    for (path, item) in description["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let (in_path, in_query): (Vec<_>, Vec<_>) =
                parameters.partition(|parameter| parameter["in"] == "path");
            let target = in_path.iter().fold(path.clone(), |target, parameter| {
                target.replace(
                    &format!("{{{}}}", text(&parameter["name"])),
                    &text(&parameter["example"]),
                )
            });
            let content = operation["requestBody"]["content"]
                .as_object()
                .and_then(|types| types.values().next());
            let body = content.map(|content| text(&content["example"])).unwrap_or_default();
            let send = |target: &str, body: &str| {
                exchange(gateway, (path, method, operation), target, body)
            };

            let plain = (method != "delete" || path.contains("/alerts/")).then(String::new);
            for (number, query) in in_query.into_iter().flat_map(trials).chain(plain).enumerate() {
                if number == 0 || method == "delete" {
                    fill(gateway);
                }
                // A delete needs a range.
                let is_zone = method == "delete" && query.starts_with("timezone=");
                let query = if is_zone { query + "&from=2025-03-14" } else { query };
                let needs_statement = path == "/query" && !query.starts_with("q=");
                let query = if needs_statement { query + "&q=SHOW+DATABASES" } else { query };
                let needs_devices = path.ends_with("/repairs") && !query.starts_with("device=");
                let query = if needs_devices { query + "&device=boiler-1" } else { query };
                let answer = send(&format!("{target}?{query}"), &body);
                // HBase has backups of its own, and this store has no such loss, incident or reject.
                let is_unknown =
                    ["/accept", "/acknowledge", "{reject}"].iter().any(|end| path.ends_with(end));
                let refusal = if is_unknown { "404" } else { "501" };
                assert!(
                    text(&answer["status"]).starts_with('2') || answer["status"] == refusal,
                    "{answer}"
                );
                if let Some(next) = answer["body"]["next"].as_str() {
                    let cursor = trials(&json!({ "name": "cursor", "example": next })).remove(0);
                    assert_eq!(send(&format!("{target}?{query}&{cursor}"), &body)["status"], "200");
                }
                answers.push(answer);
            }
            answers.push(send(&format!("{target}?nonsense=1"), &body));
            answers.push(send(&target.replace("boiler-1", "nobody"), "nonsense"));
        }
    }
    answers
}

#[test]
fn every_described_parameter_is_accepted_and_every_answer_is_described() {
    let answers = try_everything(&Gateway::start_with(&["--keep-raw", "1d"]));
    for status in ["200", "204", "400", "404"] {
        assert!(answers.iter().any(|answer| answer["status"] == status));
    }
}

#[test]
#[ignore = "needs python3 with openapi-spec-validator"]
fn a_validator_accepts_the_description_and_the_answers() {
    let gateway = Gateway::start_with(&["--keep-raw", "1d"]);
    let file = gateway.folder.path().join("answers.json");
    std::fs::write(&file, json!([description(&gateway), try_everything(&gateway)]).to_string())
        .unwrap();
    let output =
        Command::new("python3").arg(test_file("check_openapi.py")).arg(file).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
