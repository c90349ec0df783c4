//! Every route and command reads a range in the same way.

use std::time::Duration;

use reqwest::Method;
use saltline_sdk::{Aggregate, Reader, Selection, Timestamp};
use serde_json::json;

use crate::harness::Gateway;

/// What each route and command says of a `from` or `to` that all of them must refuse.
fn refusals(gateway: &Gateway, name: &str, bound: &str) -> Vec<String> {
    let mut routes = vec![
        (Method::GET, "/devices/a/points"),
        (Method::GET, "/devices/a/count"),
        (Method::GET, "/aggregate"),
        (Method::DELETE, "/devices/a/points"),
    ];
    let mut commands = vec!["query a", "query a --chart", "aggregate a", "export a", "delete a"];
    if name == "from" {
        routes.push((Method::GET, "/devices/a/live"));
        commands.push("query a --follow");
    }
    let of_routes = routes.into_iter().map(|(method, path)| {
        let (status, body) = gateway.call(method, &format!("{path}?{name}={bound}"), "");
        assert_eq!(status, 400, "{path}: {body}");
        body
    });
    let of_commands = commands.into_iter().map(|command| {
        let output = run(gateway, &format!("{command} --{name} {bound}"));
        assert!(!output.status.success(), "{command}");
        String::from_utf8(output.stderr).unwrap()
    });
    of_routes.chain(of_commands).collect()
}

fn run(gateway: &Gateway, command: &str) -> std::process::Output {
    gateway.command(&Vec::from_iter(command.split(' ')))
}

/// The metric `n` counts from 1.
fn write(gateway: &Gateway, times: &[&str]) {
    let points = times.iter().zip(1..).map(|(ts, n)| json!({ "ts": ts, "n": n }));
    gateway.write("a", &json!(Vec::from_iter(points)).to_string());
}

#[test]
fn digits_that_are_also_a_date_are_refused_with_both_readings() {
    let gateway = Gateway::start();
    write(&gateway, &["2023-07-01T00:00:00Z", "2024-09-09T00:00:00Z"]);
    for (name, digits, date, epoch) in [
        ("from", "20240501", "date 2024-05-01 ", "1970-08-23T06:21:41Z"),
        ("to", "202405010000", "date 2024-05-01T00:00 ", "1976-05-31T15:36:50Z"),
    ] {
        for refusal in refusals(&gateway, name, digits) {
            assert!(refusal.contains(date) && refusal.contains(epoch), "{refusal}");
        }
    }
    assert!(!run(&gateway, "export --prefix nobody --from 2024").status.success());
    assert_eq!(gateway.values("a", "n"), [1, 2]);

    let reader = Reader::new(gateway.url()).unwrap();
    for start in [2024, 20_240_501] {
        let times = Timestamp::from_secs(start)..Timestamp::from_secs(2_024_050_100);
        assert_eq!(reader.range_blocking("a", times.clone()).unwrap().len(), 2);
        let series = reader.aggregate_blocking(&Aggregate::of(Selection::all()).range(times));
        assert_eq!(series.unwrap()[0].buckets[0].count, 2);
    }
}

#[test]
fn delete_shows_its_range_as_dates_and_says_what_it_removed() {
    let gateway = Gateway::start();
    write(&gateway, &["1700000000", "1700000060", "1700000120.5", "1700000180"]);
    let says = |command: &str, before: &str, after: &str| {
        let output = run(&gateway, command);
        assert_eq!(String::from_utf8(output.stderr).unwrap(), format!("Deleting {before}.\n"));
        assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{after}.\n"));
    };
    let (command, range) = (
        "delete a --from 1700000001 --to 1700000180000",
        "the points of \"a\" from 2023-11-14T22:13:21Z up to 2023-11-14T22:16:20Z",
    );
    says(command, range, "Deleted 2 points, from 2023-11-14T22:14:20Z to 2023-11-14T22:15:20.5Z");
    says(command, range, "Deleted no points");
    assert_eq!(gateway.values("a", "n"), [1, 4]);
    assert_eq!(
        gateway.json("/devices/a/count?from=1&epoch=s"),
        json!({"device":"a","from":1,"to":null,"points":2,"first":1_700_000_000,"last":1_700_000_180})
    );
    assert_eq!(
        gateway.call(Method::DELETE, "/devices/a/points?to=1700000001", ""),
        (204, "".into())
    );
    says("delete a", "all points and tags of \"a\"", "Deleted 1 point, at 2023-11-14T22:16:20Z");
    assert_eq!(gateway.call(Method::GET, "/devices/a/count", "").0, 404);
}

#[test]
fn the_sign_of_a_zone_is_the_one_that_people_mean() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("timezone = 'UTC-5'");
    gateway.run();
    write(&gateway, &["2024-02-01T06:00:00"]);
    assert_eq!(gateway.json("/devices/a/points?from=0")["points"][0]["ts"], "2024-02-01T11:00:00Z");

    let path = |zone| format!("/aggregate?from=0&every=1d&epoch=s&timezone={zone}");
    for (zones, hours_east) in [
        ("UTC+2 UTC%2B2 gmt+02:00 +02:00 UTC%20+2 UTC%2B%202 EET-2 <+02>-2", 2),
        ("UTC-3 UTC%20-3 GMT-03:00 AST+4ADT,M1.1.0,M11.1.0", -3),
    ] {
        for zone in zones.split(' ') {
            let day = &gateway.json(&path(zone))["series"][0]["buckets"][0]["ts"];
            assert_eq!(*day, 1_706_745_600 - hours_east * 3600, "{zone}");
        }
    }
    let (status, problem) = gateway.call(Method::GET, &path("Etc/GMT+5"), "");
    assert!(status == 400 && problem.contains("UTC+05") && problem.contains("UTC-05"), "{problem}");
}

#[test]
fn the_timezone_setting_is_the_default_of_every_range_and_bucket() {
    let gateway = Gateway::start_with(&["--timezone", "Europe/Berlin"]);
    write(&gateway, &["2024-10-26T21:30:00Z", "2024-10-26T22:30:00Z", "2024-10-27T23:30:00Z"]);
    let stdout = |command: &str| gateway.stdout(&Vec::from_iter(command.split(' ')));
    for (flag, point) in
        [("", "2024-10-26T22:30:00Z,2"), (" --timezone -01:00", "2024-10-27T23:30:00Z,3")]
    {
        let range = format!("--from 2024-10-27 --to 2024-10-28{flag}");
        assert_eq!(stdout(&format!("query a --format csv {range}")), format!("ts,n\n{point}\n"));
        assert_eq!(stdout(&format!("export {range}")), format!("device,ts,n\na,{point}\n"));
    }

    let days = "aggregate --from 2024-10-26 --to 2024-10-29 --every 1d --fn sum --format csv";
    assert_eq!(
        stdout(days),
        "device,metric,ts,sum,skipped\na,n,2024-10-26T00:00:00+02:00,1,0\n\
         a,n,2024-10-27T00:00:00+02:00,2,0\na,n,2024-10-28T00:00:00+01:00,3,0\n"
    );
    assert_eq!(
        stdout(&format!("{days} --timezone UTC")),
        "device,metric,ts,sum,skipped\na,n,2024-10-26T00:00:00Z,3,0\na,n,2024-10-27T00:00:00Z,3,0\n"
    );
    let months = gateway.json("/aggregate?from=0&every=1mo");
    assert_eq!(months["series"][0]["buckets"][0]["ts"], "2024-10-01T00:00:00+02:00");
    let query = Aggregate::of(Selection::all()).range(Timestamp::EPOCH..Timestamp::MAX);
    let query = query.every(Duration::from_secs(86_400));
    let series = Reader::new(gateway.url()).unwrap().aggregate_blocking(&query).unwrap();
    assert_eq!(series[0].buckets[2].time, Timestamp::from_secs(1_730_070_000));

    // A zone alone is no range, and must not stand for the last hour.
    assert_eq!(gateway.call(Method::DELETE, "/devices/a/points?timezone=UTC", "").0, 400);
    assert_eq!(
        stdout("delete a --to 2024-10-27"),
        "Deleted 1 point, at 2024-10-26T23:30:00+02:00.\n"
    );
    stdout("delete a --from 2024-10-27 --timezone UTC");
    assert_eq!(gateway.values("a", "n"), [2]);
}

#[test]
fn a_bound_in_a_repeated_or_skipped_hour_is_refused_with_both_readings() {
    let gateway = Gateway::start_with(&["--timezone", "Europe/Berlin"]);
    write(&gateway, &["2024-10-27T00:45:00Z"]);
    for (name, time) in [("from", "2024-10-27T02:30:00"), ("to", "2025-03-30T02:30:00")] {
        for refusal in refusals(&gateway, name, time) {
            let readings = ["+01:00", "+02:00"].map(|offset| format!("{time}{offset}"));
            assert!(readings.iter().all(|reading| refusal.contains(reading)), "{refusal}");
        }
    }
    let count = |from| gateway.call(Method::GET, &format!("/devices/a/count?from={from}"), "");
    assert_eq!(count("2024-10-27%2002:30").0, 400);
    assert!(count("2024-10-27T02:30:00+02:00").1.contains("\"points\":1"));
    assert!(count("2024-10-27T02:30:00+01:00").1.contains("\"points\":0"));
}
