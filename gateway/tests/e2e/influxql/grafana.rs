//! The requests that Grafana's InfluxDB source makes, going by its source code. Grafana itself is not run.

use reqwest::Method;
use serde_json::{Value, json};

use super::{form, write};
use crate::harness::Gateway;

const DASHBOARD: &str = include_str!("../../../../examples/grafana/dashboards/fleet.json");
const DATA_SOURCE: &str =
    include_str!("../../../../examples/grafana/provisioning/datasources/saltline.yaml");
const RANGE: &str = "time >= 1700000040000ms and time <= 1700000279000ms";

struct Grafana {
    gateway: Gateway,
    token: String,
}

impl Grafana {
    fn start() -> Self {
        let gateway = Gateway::start_with(&["--auth", "required"]);
        let lines = "m,device=a,site=north value=10,n=100i 1700000050\nm,device=a,site=north value=20,n=700i 1700000110\n\
                     m,device=b,site=south value=22 1700000055\nm,device=b,site=south value=27 1700000230\n\
                     events,device=a title=\"Door\",text=\"Left open\" 1700000100";
        write(&gateway, "db=plant", lines);
        for (device, temp) in [("boiler-1", 71.5), ("boiler.2", 60.0)] {
            gateway.write(device, &json!({ "ts": 1_700_000_060, "temp": temp }).to_string());
        }
        let token = gateway.stdout(&["token", "create", "--read"]).trim().into();
        Self { gateway, token }
    }

    /// Asks in both of its ways, and checks what it relies on in the series.
    fn series(&self, query: &str) -> Vec<Value> {
        let (address, form) = ("/query?db=plant&epoch=ms", form(query));
        let get = self.gateway.request(Method::GET, &format!("{address}&{form}"));
        let post = self.gateway.request(Method::POST, address).body(form);
        let requests = [
            get.basic_auth("grafana", Some(&self.token)),
            post.header("content-type", "application/x-www-form-urlencoded")
                .bearer_auth(&self.token),
        ];
        let [one, other] = requests
            .map(|request| request.send().unwrap().error_for_status().unwrap().text().unwrap());
        assert_eq!(one, other);
        let result = serde_json::from_str::<Value>(&one).unwrap()["results"][0].take();
        assert_eq!(result["error"], Value::Null, "{query}");
        let all = result["series"].as_array().cloned().unwrap_or_default();
        for series in all.iter().filter(|_| query.starts_with("SELECT")) {
            assert_eq!(
                (&series["columns"], &series["columns"][0]),
                (&all[0]["columns"], &json!("time"))
            );
            assert!(
                series["values"].as_array().unwrap().iter().all(|row| row[0].is_i64()),
                "{query}"
            );
        }
        all
    }

    /// One column of all series.
    fn column(&self, query: &str, at: usize) -> Value {
        let series = self.series(query);
        json!(Vec::from_iter(
            series.iter().flat_map(|one| one["values"].as_array().unwrap()).map(|row| &row[at])
        ))
    }
}

#[test]
fn the_editor_variables_filters_alerts_and_annotations_get_their_answers() {
    let grafana = Grafana::start();
    let has = |query: &str, at, expected: Value| {
        assert_eq!(grafana.column(query, at), expected, "{query}")
    };
    has("SHOW measurements", 0, json!(["events", "m", "telemetry"]));
    has(r#"SHOW RETENTION POLICIES on "plant""#, 0, json!(["autogen"]));
    has("SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)TELE/ LIMIT 100", 0, json!(["telemetry"]));
    has(r#"SHOW FIELD KEYS FROM "autogen"."m""#, 0, json!(["n", "value"]));
    has(r#"SHOW TAG KEYS FROM "m""#, 0, json!(["device", "site"]));
    has(
        r#"SHOW TAG VALUES FROM "m" WITH KEY = "device" WHERE "site"::tag = 'north'"#,
        1,
        json!(["a"]),
    );
    has("SHOW TAG KEYS", 0, json!(["device", "device", "site", "device"]));
    has(
        r#"SHOW TAG VALUES WITH KEY = "site" WHERE time > now() - 12h"#,
        1,
        json!(["north", "south"]),
    );

    let panel =
        format!(r#"SELECT mean("value") FROM "m" WHERE {RANGE} GROUP BY time(1m) fill(null)"#);
    has(
        &panel,
        0,
        json!([
            1_700_000_040_000_i64,
            1_700_000_100_000_i64,
            1_700_000_160_000_i64,
            1_700_000_220_000_i64
        ]),
    );
    has(&panel, 1, json!([16, 20, null, 27]));
    // Ad-hoc filters in a raw query, of which one names a tag that the measurement lacks.
    let filters = r#"WHERE "site"::tag = 'south' AND "floor"::tag != '2' AND "#;
    has(&panel.replace("WHERE ", filters), 1, json!([22, null, null, 27]));
    let full = format!(
        r#"SELECT non_negative_derivative(max("n"), 1s) / 100 AS "x" FROM "autogen"."m" WHERE ("device"::tag =~ /^(a|b)$/
           AND "value"::field > 5) AND {RANGE} GROUP BY time(1m), "site"::tag fill(null) ORDER BY time ASC limit 10 slimit 5
           tz('Europe/Berlin')"#
    );
    let expected = json!({ "name": "m", "tags": { "site": "north" }, "columns": ["time", "x"], "values": [[1_700_000_100_000_i64, 0.1]] });
    assert_eq!(grafana.series(&full), [expected]);
    has(&format!(r#"SELECT "title", "text" FROM "events" WHERE {RANGE}"#), 2, json!(["Left open"]));

    // Each of the builder's aggregates and selectors, under each of its transforms and fills.
    let inner = "count(@) count(distinct(@)) distinct(@) integral(@) mean(@) median(@) mode(@) sum(@) spread(@) stddev(@) \
                 first(@) last(@) min(@) max(@) percentile(@,95) top(@,3) bottom(@,3)";
    let outer = "@ derivative(@,10s) non_negative_derivative(@,10s) difference(@) non_negative_difference(@) \
                 moving_average(@,2) cumulative_sum(@) elapsed(@,10s)";
    let mut fills = ["null", "none", "0", "previous", "linear"].into_iter().cycle();
    for (inner, outer) in
        inner.split(' ').flat_map(|inner| outer.split(' ').map(move |outer| (inner, outer)))
    {
        let (column, fill) =
            (outer.replace('@', inner).replace('@', "\"value\""), fills.next().unwrap());
        let query = format!(
            r#"SELECT {column} * 2 AS "x" FROM "m" WHERE {RANGE} GROUP BY time(1m) fill({fill})"#
        );
        assert!(!grafana.series(&query).is_empty() || outer.starts_with("non_negative"), "{query}");
    }
}

#[test]
fn every_query_of_the_starter_dashboard_has_data() {
    let (grafana, dashboard) =
        (Grafana::start(), serde_json::from_str::<Value>(DASHBOARD).unwrap());
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let targets = panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries =
        Vec::from_iter(variables.iter().chain(targets).filter_map(|one| one["query"].as_str()));
    assert_eq!(queries.len(), 2 + panels.len());
    for query in queries {
        let values = [
            ("$timeFilter", RANGE),
            ("$__interval", "1m"),
            ("$metric", "temp"),
            ("$device", r"(boiler-1|boiler\.2)"),
        ];
        let query =
            values.iter().fold(query.to_owned(), |query, (name, value)| query.replace(name, value));
        assert!(!grafana.series(&query).is_empty(), "{query}");
    }
    for user in variables.iter().chain(panels) {
        assert!(
            DATA_SOURCE
                .contains(&format!("uid: {}\n", user["datasource"]["uid"].as_str().unwrap()))
        );
    }
}
