//! Users' own rules.

use super::{ARRIVAL, check, context, outcome};
use crate::ingest::{DeviceMemory, DryRun, MessageContext};
use crate::server::settings::Settings;

#[test]
fn the_users_rules_come_first() {
    let rules = r#"rule = [
        { topic = ["devices/test-{_}/#", "tele/noisy/#"], format = "ignore" },
        { topic = "plant/{device...}/up" },
    ]"#;
    check(
        rules,
        r#"
    devices/test-1/telemetry | {"a":1} |
    devices/real/telemetry | {"a":1,"b":-Inf} | real now a=1
    tele/noisy/SENSOR | {"a":1} |
    tele/quiet/SENSOR | {"a":1} | quiet now a=1
    plant/a/b/up | [{"ts":1748772000,"values":{"a":1}}] | a/b 2025-06-01T10:00:00Z a=1
    plant//up | {"a":1} | !invalid_device
    plant/up | {"a":1} | !no_rule
    "#,
    );
    check("built_in_rules = false", r#"tele/pump/SENSOR | {"a":1} | !no_rule"#);
}

#[test]
fn values() {
    let rules = r#"rule = [
        { topic = "/v/{device}//{metric...}", format = "value", missing = ["unavailable", "-999"], text = "code" },
        { topic = "n/{device}/{time}", format = "value", metric = "level", numbers = "*" },
    ]"#;
    check(
        rules,
        &r#"
    /v/d//a/b | 18446744073709551615 | d now a.b=18446744073709551615
    /v/d//a | 0042 | d now a="0042"
    /v/d//a | "7" | d now a="7"
    /v/d//a | true | d now a=true
    /v/d//a | door open | d now a="door open"
    /v/d//a | unavailable |
    /v/d//a | -nan |
    /v/d//a | |
    /v/d//a | {"b": | !invalid_json
    /v/d//a | 18446744073709551616 | !invalid_value
    /v/d//a | 21.5NUL | d now a=21.5
    /v/d//a | openNULNUL | d now a="open"
    /v/d//a | +21.5 | d now a=21.5
    /v/d//a | -.5 | d now a=-0.5
    /v/d//a | +4917 | d now a="+4917"
    /v/d//a | -999.0 |
    /v/d//code | 1.10 | d now code="1.10"
    n/d/1748772000 | +0042.50 | d 2025-06-01T10:00:00Z level=42.5
    "#
        .replace("NUL", "\0"),
    );
}

#[test]
fn json_paths() {
    let rules = r#"rule = [
        { topic = "a/{site}", device = "{site}/{$.meta.id}", time = "meta.at", time_unit = "ms", exclude = ["debug", "*_raw"], numbers = "$.t" },
        { topic = "b", device = "$.id", time = "{$.day} {$.clock}", timezone = "+02:00", metrics = ["$.data[0]", "v.battery", { volts = "v.in" }] },
        { topic = "c/{device}", records = { path = "list", name = "n", value = "v" } },
        { topic = "d/{device}", records = { name = "n", value = "v" } },
        { topic = "e", device = "$.id", points = "list", time = "at", records = { name = "n", value = "v" } },
        { topic = "f/{device}/{metric}", metrics = "value" },
        { topic = "g/{device}", time_format = "%d/%m/%y %H:%M", timezone = "UTC" },
        { topic = "h/{device}", timezone = "UTC" },
    ]"#;
    check(
        rules,
        r#"
    a/x | {"meta":{"id":7,"at":1748772000000,"fw":"2"},"t":"21.5","code":"01","debug":{"a":1},"t_raw":9} | x/7 2025-06-01T10:00:00Z meta.fw="2" t=21.5 code="01"
    a/x | {"meta":{"id":7,"at":1748772000},"t":1} | !time_too_old
    a/x | [{"t":1},{"meta.id":"k","t":"NaN","u":INF,"w":2}] | x/k now w=2; !invalid_device
    a/x | {"meta":{"id":7},"a.b":1,"a":{"b":2}} | !invalid_metric
    b | {"id":"m","day":"2025-06-01","clock":"12:00","data":[{"a":1}],"v":{"battery":2,"in":3}} | m 2025-06-01T10:00:00Z a=1 battery=2 volts=3
    b | {"id":"m","other":1} | !no_metrics
    c/m | {"ts":1748772000,"list":[{"n":"a","v":1},{"n":"b","v":null},{"n":5,"v":"x"}]} | m 2025-06-01T10:00:00Z a=1 5="x"
    c/m | {"list":[{"n":"a","v":1},{"n":"a","v":2}]} | !invalid_metric
    c/m | {"list":[{"v":1}]} | !invalid_metric
    d/m | [{"n":"a","v":1},{"n":"b","v":2}] | m now a=1 b=2
    e | {"id":"m","list":[{"n":"a","v":1,"at":1748772000},{"n":"a","v":2,"at":1748772001}]} | m 2025-06-01T10:00:00Z a=1; m 2025-06-01T10:00:01Z a=2
    f/m/temp | {"value":4,"timestamp":1748772000,"unit":"C"} | m 2025-06-01T10:00:00Z temp=4
    f/m/temp | {"value":4,"timestamp":"2031-01-01T00:00:00Z"} | !time_in_future
    g/m | {"time":"01/06/25 10:00","a":1} | m 2025-06-01T10:00:00Z a=1
    h/m | {"time":"01/06/2025 10:00","a":1} | !invalid_time
    f/m/temp | {"value":4,"time":12.5} | m now temp=4
    "#,
    );
    check(rules, &format!("b | {} | !too_large", "[".repeat(10_000)));
}

#[test]
fn an_expired_time_does_not_become_arrival_time() {
    let settings: Settings =
        toml::from_str("rule = [{ topic = '{device}', exclude = 'debug' }]").unwrap();
    let (memory, context) = (
        DeviceMemory::new(false),
        MessageContext { kept_by_all: ARRIVAL, retention: Some(&(ARRIVAL, 0)), ..context(ARRIVAL) },
    );
    let payload = br#"{"time":1748772000,"a":1}"#;
    let (dry_run, _) = DryRun::of_message(&settings.decoder(), &memory, &context, "m", payload);
    assert_eq!(outcome(&dry_run, ARRIVAL), "!expired");
}

#[test]
fn senml_and_line_protocol() {
    let rules = r#"rule = [
        { topic = "s", format = "senml" },
        { topic = "s/{device}", format = "senml" },
        { topic = "l", format = "line", time_unit = "s" },
        { topic = "l/{device}", format = "line" },
    ]"#;
    check(
        rules,
        r#"
    s | [{"bn":"m1:","bt":1.748772e9,"bv":10,"n":"a","v":1},{"n":"a","t":-0.5,"v":0.5},{"bn":"m2/","n":"on","vb":true}] | m1 2025-06-01T09:59:59.5Z a=10.5; m1 2025-06-01T10:00:00Z a=11; m2 2025-06-01T10:00:00Z on=true
    s | [{"n":"m/a","t":-60,"vs":"x"},{"n":"m/e","s":5,"future":1}] | m 2025-10-26T01:30:00Z a="x"; m now e.sum=5
    s | [{"bn":"m","u":"lat","v":1},{"u":"lon","v":2}] | m now lat=1 lon=2
    s/m | [{"bn":"m/","n":"a","v":1},{"bn":"mm/","n":"a","v":2}] | m now a=1 mm/a=2
    s/m | [{"n":"a","v":1},{"n":"a","v":2}] | !invalid_metric
    s/m | [{"n":"a","v":1},{"n":"b","v":2,"must_":1}] | !invalid_json
    s/m | [{"bver":11,"n":"a","v":1}] | !invalid_json
    s/m | [{"n":"a","v":"1"}] | !invalid_json
    l | air,device=m co2=410i 1748772000 | m 2025-06-01T10:00:00Z air.co2=410
    l/m | air co2=410i | m now air.co2=410
    "#,
    );
}

#[test]
fn a_wrong_rule_says_why() {
    for (rule, expected) in [
        ("format = 'ignore'", "needs a topic"),
        ("topic = 'a/+'", "needs {device}"),
        ("topic = 'a/{device}', format = 'value'", "needs {metric}"),
        ("topic = 'a/#/{device}'", "last level"),
        ("topic = 'a/{device'", "braces"),
        ("topic = 'a+/{device}'", "whole levels"),
        ("topic = '{device...}/{metric...}'", "only one"),
        ("topic = '{device}/{device}'", "twice"),
        ("topic = 'a', device = '{id}'", "{$.id}"),
        ("topic = '{device}', format = 'csv'", "senml"),
        ("topic = '{device}', tme = 'at'", "tme"),
        ("topic = '{device}', format = 'senml', time = 'at'", "time has no meaning"),
        ("topic = '{device}/{metric}', format = 'value', time = 'at'", "only the format json"),
        ("topic = '{device}', when = { a.b = 'c' }", "needs quotes"),
        ("topic = '{device}', distinct_by = 'site'", "keys of its tags"),
        ("topic = '{device}', time_format = 'iso'", "expected a pattern"),
        ("topic = 5", "a text in quotes"),
    ] {
        let error = toml::from_str::<Settings>(&format!("rule = [{{ {rule} }}]")).unwrap_err();
        assert!(error.message().contains(expected), "{rule}: {}", error.message());
    }
}
