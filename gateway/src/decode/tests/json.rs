//! JSON points, as `devices/{device}/telemetry` takes them.

use super::{context, spelled};
use crate::decode::Decoder;
use crate::ingest::{DeviceMemory, DryRun};

const ARRIVAL: i64 = 1_800_000_000_000_000_000;

/// Each point as `time name=value …`, then each failure as `!code`.
fn decoded(payload: &str) -> String {
    let DryRun { points, outcome, .. } =
        DryRun::run(&DeviceMemory::new(false), &context(ARRIVAL), |sink| {
            Decoder::default().json("d", payload.as_bytes(), sink);
        });
    let points = points.iter().map(|(_, row)| match row.time - ARRIVAL {
        after @ 0.. => format!("+{after}{}", spelled(row)),
        _ => format!("{}{}", row.time, spelled(row)),
    });
    let failures =
        outcome.failures.iter().map(|failure| format!("!{}", failure.cause.code.as_str()));
    points.chain(failures).collect::<Vec<_>>().join("; ")
}

#[test]
fn every_form_of_point() {
    let timed = "1700000000000000000 temp=21.5";
    assert_eq!(decoded(r#"{"temp":21.5}"#), "+0 temp=21.5");
    assert_eq!(decoded(r#"{"temp":21.5,"ts":1700000000000}"#), timed);
    assert_eq!(decoded(r#"{"ts":"2023-11-14T22:13:20Z","metrics":{"temp":21.5}}"#), timed);
    assert_eq!(decoded("\u{feff} [{\"values\":{\"temp\":21.5},\"ts\":1.7e9}]\n"), timed);
    assert_eq!(decoded(r#"[{"a":1},{"a":2,"ts":null}]"#), "+0 a=1; +1 a=2");
    assert_eq!(
        decoded(r#"{"env":{"t":1},"current":[2,[3]]}"#),
        "+0 env.t=1 current.0=2 current.1.0=3"
    );
    assert_eq!(decoded(r#"{"metrics":{"ts":1},"values":[2]}"#), "+0 ts=1 values.0=2");
    assert_eq!(decoded("[]"), "");
}

#[test]
fn values_keep_their_type() {
    let payload = r#"{"a":21.0,"b":"0042","c":true,"d":18446744073709551615,"\u00e9":"\n"}"#;
    assert_eq!(decoded(payload), r#"+0 a=21 b="0042" c=true d=18446744073709551615 é="\n""#);
    assert_eq!(decoded(r#"{"a":null,"b":NaN,"c":-Infinity,"d":1}"#), "+0 d=1");
    assert_eq!(decoded(r#"{"a":null}"#), "");
    let bare = r#"[{"a":1},{"a":nan,"b":-NAN,"c":[Inf,+inf,-infinity],"\"nan":"nan, inf"}]"#;
    assert_eq!(decoded(bare), r#"+0 a=1; +1 "nan="nan, inf""#);
}

#[test]
fn timestamp_and_time_are_the_time_only_if_valid() {
    assert_eq!(decoded(r#"{"time":"2023-11-14T22:13:20Z","a":1}"#), "1700000000000000000 a=1");
    assert_eq!(
        decoded(r#"{"time":1600000000,"timestamp":1700000000}"#),
        "1700000000000000000 time=1600000000"
    );
    assert_eq!(
        decoded(r#"{"time":1600000000,"ts":1700000000}"#),
        "1700000000000000000 time=1600000000"
    );
    assert_eq!(decoded(r#"{"time":12.5,"timestamp":"noon"}"#), r#"+0 time=12.5 timestamp="noon""#);
}

#[test]
fn a_bad_point_costs_only_itself() {
    let rejects = |point: &str, code: &str| {
        assert_eq!(
            decoded(&format!(r#"[{point},{{"ok":1}}]"#)),
            format!("+1 ok=1; !{code}"),
            "{point}"
        );
    };
    rejects("21.5", "invalid_json");
    rejects(r#"{"ts":1700000000}"#, "no_metrics");
    rejects(r#"{"ts":5,"a":1}"#, "time_too_old");
    rejects(r#"{"ts":1800000601,"a":1}"#, "time_in_future");
    rejects(r#"{"ts":"2025-03-14T10:26:53","a":1}"#, "invalid_time");
    rejects(r#"{"timestamp":1800000601,"a":1}"#, "time_in_future");
    rejects(r#"{"ts":true,"a":1}"#, "invalid_time");
    rejects(r#"{"a":18446744073709551616}"#, "invalid_value");
    rejects(r#"{"a.b":1,"a":{"b":2}}"#, "invalid_metric");
    rejects(r#"{"_saltline.x":1}"#, "invalid_metric");
    rejects(&format!(r#"{{"{}":1}}"#, "x".repeat(256)), "invalid_metric");
    rejects(&format!(r#"{{"a":[{}0]}}"#, "0,".repeat(10_000)), "too_large");
}

#[test]
fn an_unreadable_message_stores_nothing() {
    for payload in [
        "",
        "hello",
        r#"[{"a":1},{"a":"#,
        r#"{"a":1} x"#,
        r#"{"a":}"#,
        r#"{"a":nano}"#,
        r#"{"a":1.}"#,
        r#"{"a":01}"#,
        r#"{"a":-.5}"#,
    ] {
        assert_eq!(decoded(payload), "!invalid_json", "{payload}");
    }
    assert_eq!(decoded(&r#"{"a":"#.repeat(100_000)), "!too_large");
}

#[test]
fn a_key_that_holds_a_date_and_time_is_the_time_or_rejects_its_point() {
    for time in [
        r#""Time":"2023-11-14T23:13:20+01:00""#,
        r#""date_time":"2023/11/14 22:13:20 UTC""#,
        r#""obsTimeUtc":"2023-11-14 22:13:20""#,
        r#""timestamp_ms":1700000000000"#,
        r#""captured_at":1700000000"#,
        r#""tz":"America/New_York","time":"2023-11-14 17:13:20""#,
        r#""@timestamp":1700000000000"#,
        r#""measured_at":"Tue, 14 Nov 2023 22:13:20 GMT""#,
        r#""date":"14.11.2023","time":"22:13:20Z""#,
    ] {
        assert_eq!(decoded(&format!(r#"{{"a":1,{time}}}"#)), "1700000000000000000 a=1", "{time}");
    }
    for time in [
        r#""time":"2023-11-14T22:13:20""#,
        r#""DateTime":"14.11.2023 22:13""#,
        r#""timestamp":"11/14/23 10:13 PM""#,
        r#""time":"Tue Nov 14 22:13:20 2023""#,
        r#""time":"02/03/2023 22:13Z""#,
        r#""time":20231114221320"#,
        r#""sensor_time":"2023-11-14_22-13-20""#,
        r#""time":"2023-11-14T22:13:20","created_at":"2020-01-01T00:00:00Z""#,
        r#""date":"2023-11-14","time":"22:13""#,
    ] {
        assert_eq!(decoded(&format!(r#"{{"a":1,{time}}}"#)), "!invalid_time", "{time}");
    }
    assert_eq!(decoded(r#"{"time":"1970-01-01T00:00:09Z","a":1}"#), "!time_too_old");
    for (key, value) in [
        ("time", r#""3T04:11:09""#),
        ("time", r#""04:11:09.5""#),
        ("date", r#""2023-11-14""#),
        ("next_service", r#""2023-11-14T22:13:20Z""#),
        ("created_at", "1700000000"),
        ("epoch", "12"),
        ("boot_time", "1700000000"),
        ("data", "1700000000"),
    ] {
        assert_eq!(decoded(&format!(r#"{{"{key}":{value}}}"#)), format!("+0 {key}={value}"));
    }
}

#[test]
fn the_end_of_a_c_string_is_no_part_of_it() {
    assert_eq!(decoded("{\"a\":1}\0\0"), "+0 a=1");
}
