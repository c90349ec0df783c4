//! Held values: what holds when, across the ends of a range, and in the command and the SDK.

use std::time::Duration;

use reqwest::Method;
use saltline_sdk::{Aggregate, Fill, Function, Reader, Selection, Timestamp};
use serde_json::{Value, json};

use crate::harness::Gateway;

/// 2023-11-14T00:00:00Z, in seconds.
const DAY: i64 = 1_699_920_000;
const HOUR: i64 = 3600;

/// From pairs of seconds after `DAY` and values.
fn write(gateway: &Gateway, device: &str, metric: &str, values: Value) {
    let point = |pair: &Value| json!({ "ts": DAY + pair[0].as_i64().unwrap(), metric: pair[1] });
    gateway
        .write(device, &Value::from_iter(values.as_array().unwrap().iter().map(point)).to_string());
}

/// The functions' values in each row of the answer, for these hours after `DAY`.
#[track_caller]
fn rows(gateway: &Gateway, [from, to]: [i64; 2], query: &str) -> Vec<String> {
    let (from, to) = (DAY + from * HOUR, DAY + to * HOUR);
    let csv = gateway.text(&format!("/aggregate?from={from}&to={to}&format=csv&{query}"));
    let values = |row: &str| Some(row.split_once("Z,")?.1.rsplit_once(',')?.0.to_owned());
    csv.lines().skip(1).map(|row| values(row).unwrap()).collect()
}

#[test]
fn a_freezer_that_reports_on_change_has_its_true_mean() {
    let gateway = Gateway::start();
    write(&gateway, "a", "temp", json!([[-900, -22], [5400, -14], [5460, -10], [5580, -21.7]]));
    let all = "where=temp%3E-15&fn=avg,time_avg,integral,duration,covered,changes,rises,count";
    assert_eq!(
        rows(&gateway, [0, 3], &format!("every=1h&{all}")),
        [
            ",-22,-22,0,3600,0,0,0",
            "-15.233333333333333,-21.331666666666667,-21.331666666666667,180,3600,3,2,3",
            ",-21.7,-21.7,0,3600,0,0,0"
        ]
    );
    assert_eq!(rows(&gateway, [0, 3], "where=temp%3E-22&where=temp%3C-10"), ["5280"]);
    assert_eq!(
        rows(&gateway, [0, 3], "fn=p0,p50,p75,p99.9,stddev"),
        ["-21.7,-14,-12,-10.008,5.946707772653145"]
    );

    let (from, to) = (DAY.to_string(), (DAY + 3 * HOUR).to_string());
    let command = |more: &str| {
        let range = ["aggregate", "--from", &from, "--to", &to, "--format", "csv", "--epoch", "s"];
        let output = gateway.command(&Vec::from_iter(range.into_iter().chain(more.split(' '))));
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap())
    };
    let expected = format!("device,metric,ts,duration,covered,skipped\na,temp,{DAY},180,9900,0\n");
    assert_eq!(
        command("--fn duration,covered --where temp>-15 --hold 90m"),
        [expected, String::new()]
    );
    write(&gateway, "uneven", "temp", json!([[0, -22], [3000, -14], [3010, -12], [3020, -21]]));
    write(&gateway, "even", "temp", json!([[0, -22], [61, -14], [120, -12], [179, -21]]));
    assert!(command("uneven")[1].contains("--fn time_avg"));
    for quiet in ["even", "uneven --fn max", "uneven --fn avg,time_avg"] {
        assert_eq!(command(quiet)[1], "", "{quiet}");
    }

    let time = |hours| Timestamp::from_nanos((DAY + hours * HOUR) * 1_000_000_000);
    let functions =
        [Function::TimeAvg, Function::Duration, Function::Percentile(99.5), Function::Sum];
    let query = Aggregate::of(Selection::all().device("a")).range(time(2)..time(4));
    let query = query.every(Duration::from_secs(3600)).functions(&functions).condition("temp<0");
    let query = query.hold(Duration::from_secs(1800)).fill(Fill::Previous);
    let series = Reader::new(gateway.url()).unwrap().figures_blocking(&query).unwrap();
    let figures = series[0].buckets.iter().map(|one| (one.time(), functions.map(|f| one.get(f))));
    assert_eq!(
        Vec::from_iter(figures),
        [(time(2), [Some(-21.7), Some(180.0), Some(-21.7), None]), (time(3), [None; 4])]
    );
}

#[test]
fn a_value_holds_while_its_device_sends_anything_and_lapses_for_good() {
    let gateway = Gateway::start();
    write(&gateway, "a", "setpoint", json!([[0, 5], [300 * HOUR, 6]]));
    let hours = (0..100).chain(130..310).map(|hour| json!([hour * HOUR, hour]));
    write(&gateway, "a", "uptime", hours.collect());
    let covered =
        |range, more: &str| rows(&gateway, range, &format!("metric=setpoint&fn=covered{more}"));
    assert_eq!(covered([90, 91], ""), ["3600"]);
    assert_eq!(covered([90, 91], "&hold=1h"), ["3600"]);
    assert_eq!(covered([90, 91], "&hold=59m"), [""; 0]);
    assert_eq!(covered([120, 200], ""), ["10800"]);
    assert_eq!(covered([200, 201], ""), [""; 0]);
    assert_eq!(covered([200, 201], "&hold=31h"), ["3600"]);
    assert_eq!(covered([0, 400], ""), [((123 + 33) * HOUR).to_string()]);
    // Also a metric that nobody names, and that has no reading in the range.
    assert_eq!(rows(&gateway, [90, 91], "fn=time_avg"), ["5", "90"]);
    // A step counts whether or not the value before it has lapsed.
    assert_eq!(rows(&gateway, [300, 301], "metric=setpoint&fn=changes,rises"), ["1,1"]);
    // No line crosses a silence, inside the range or outside it.
    let line = |range, hold| {
        rows(&gateway, range, &format!("metric=setpoint&every=1h&fill=linear&hold={hold}"))
    };
    assert_eq!([line([30, 31], "31h"), line([30, 31], "30h")], [["5.1"], [""]]);
    assert_eq!([line([150, 151], "31h"), line([150, 151], "30h")], [["5.5"], [""]]);
}

#[test]
fn nothing_holds_into_the_future_or_from_a_point_that_is_gone() {
    let mut gateway = Gateway::start();
    let now = Timestamp::now().as_nanos() / 1_000_000_000;
    let ago = |hours: i64| now - DAY - hours * HOUR;
    write(&gateway, "a", "v", json!([[ago(9), 1], [ago(8), 2], [ago(1), 3]]));
    let path =
        |from, to| format!("/aggregate?from={}&to={}&fn=time_avg,covered", now + from, now + to);
    let figure = |gateway: &Gateway, from: i64, to: i64, name: &str| {
        gateway.json(&path(from * HOUR, to * HOUR))["series"][0]["buckets"][0][name].as_f64()
    };
    assert!((3600.0..5400.0).contains(&figure(&gateway, -1, 5, "covered").unwrap()));
    assert_eq!(figure(&gateway, 1, 5, "covered"), None);
    assert_eq!(figure(&gateway, -3, -2, "time_avg"), Some(2.0));
    let second = now - 8 * HOUR;
    gateway.stdout(&[
        "delete",
        "a",
        "--from",
        &second.to_string(),
        "--to",
        &(second + 1).to_string(),
    ]);
    assert_eq!(figure(&gateway, -3, -2, "time_avg"), Some(1.0));
    gateway.stop();
    gateway.arguments = ["--retention", "5h", "--confirm-retention", "5h"].map(String::from).into();
    gateway.run();
    assert_eq!(figure(&gateway, -3, -2, "time_avg"), None);
    assert_eq!(figure(&gateway, -10, 0, "time_avg"), Some(3.0));
    gateway.stop();
    gateway.arguments = ["--retention", "1y"].map(String::from).into();
    gateway.run();
    assert!(gateway.log().contains("the retention is now 366d"));
}

#[test]
fn on_and_off_count_as_text_and_as_booleans() {
    let gateway = Gateway::start();
    write(&gateway, "a", "POWER", json!([[-5, "ON"], [600, "OFF"], [700, "OFF"], [3000, "ON"]]));
    write(&gateway, "b", "POWER", json!([[-5, true], [600, false], [700, false], [3000, true]]));
    let query = "fn=duration,changes,rises,covered&where=POWER=ON";
    assert_eq!(rows(&gateway, [0, 1], query), ["1200,2,1,3600"; 2]);
    assert_eq!(rows(&gateway, [0, 1], &format!("{query}&group_by=")), ["2400,4,2,7200"]);
    let answer =
        gateway.json(&format!("/aggregate?device=a&from={DAY}&to={}&epoch=s&{query}", DAY + HOUR));
    assert_eq!(
        answer["series"][0]["buckets"],
        json!([{ "ts": DAY, "duration": 1200, "changes": 2, "rises": 1, "covered": 3600 }])
    );
}

#[test]
fn a_switch_is_the_same_in_every_spelling() {
    let gateway = Gateway::start();
    let states =
        json!([[0, "OFF"], [10, "ON"], [20, "on"], [30, false], [40, "OFF"], [3000, true]]);
    write(&gateway, "a", "door", states);
    for condition in ["door=ON", "door=true", "door=1", "door%3E0", "door!=off"] {
        let query = format!("fn=changes,rises,duration&hold=1mo&where={condition}");
        assert_eq!(rows(&gateway, [0, 1], &query), ["3,2,620"], "{condition}");
    }
    assert_eq!(
        rows(&gateway, [0, 1], "fn=first,last&every=20m&fill=previous"),
        ["0,0", "0,0", "1,1"]
    );
    write(&gateway, "b", "POWER", json!([[-5, "ON"], [4000, "ON"], [5000, "OFF"]]));
    assert_eq!(
        rows(&gateway, [0, 3], "metric=POWER&device=b&fn=first,last,avg&every=1h&fill=previous"),
        ["1,1,", "1,0,", "0,0,"]
    );
    assert_eq!(gateway.json("/devices?silent=50y")["devices"], json!([]));
    gateway.stdout(&["devices", "--silent", "1mo"]);
}

#[test]
fn a_fill_keeps_each_device_in_its_group() {
    let gateway = Gateway::start();
    write(&gateway, "a", "v", json!([[0, -20]]));
    write(&gateway, "b", "v", json!([[0, 4], [2 * HOUR, 4]]));
    write(&gateway, "c", "v", json!([[0, 1], [2 * HOUR, 1], [3 * HOUR, 1]]));
    assert_eq!(
        rows(&gateway, [0, 4], "every=1h&fill=previous&group_by=&fn=avg,min,p50,count,sum"),
        ["-5,-20,1,3,-15", "-5,-20,1,0,", "-5,-20,1,2,5", "-5,-20,1,1,1"]
    );
}

#[test]
fn a_question_that_has_no_clear_answer_is_refused() {
    let gateway = Gateway::start();
    write(&gateway, "a", "v", json!([[0, 1]]));
    for (query, cause) in [
        ("fn=duration", "needs a condition"),
        ("fn=avg&where=v=1", "only fn=duration"),
        ("where=v=1&where=w=1", "must name one metric"),
        ("where=v=1&metric=w", "not among the metrics"),
        ("fn=time_avg&hold=0s", "no time"),
        ("fn=p100.1", "from p0 to p100"),
        ("fn=p99.9999", "from p0 to p100"),
        ("fn=time_avg&last=365d&every=1s", "over the limit of 1000000"),
    ] {
        let answer = gateway.call(Method::GET, &format!("/aggregate?{query}"), "");
        assert!(answer.0 == 400 && answer.1.contains(cause), "{query}: {answer:?}");
    }
}

#[test]
fn a_percentile_is_exact_or_refused() {
    const VALUES: i64 = 480_000;
    let gateway = Gateway::start();
    for (device, first) in [("a", 0), ("b", 1)] {
        let line = |value| format!("m,device={device} v={value} {}\n", DAY + value / 2);
        let lines = String::from_iter((first..VALUES).step_by(2).map(line));
        assert_eq!(
            gateway.request(Method::POST, "/write").body(lines).send().unwrap().status(),
            204
        );
    }
    let (status, problem) = gateway.call(Method::GET, "/aggregate?from=0&fn=p50&group_by=", "");
    assert!(status == 400 && problem.contains("more different values"), "{problem}");
    assert_eq!(rows(&gateway, [0, 48], "fn=p50&group_by=&every=1d"), ["86399.5", "259199.5"]);
}
