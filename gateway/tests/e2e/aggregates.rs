//! Aggregates: their arithmetic, buckets, groups, formats and limits.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use reqwest::Method;
use saltline_sdk::{Aggregate, Reader, Selection, Timestamp};
use serde_json::{Value, json};

use crate::counter_model::{hundredths, steps};
use crate::fleet::tag;
use crate::harness::{Gateway, test_file};

/// 2023-11-14T00:00:00Z, in seconds.
const DAY: i64 = 1_699_920_000;

/// Stores the metric `v`, from pairs of seconds after `DAY` and JSON.
fn write(gateway: &Gateway, device: &str, values: &[(i64, impl AsRef<str>)]) {
    let point = |(second, value): &(i64, _)| {
        format!(r#"{{"ts":{},"v":{}}}"#, DAY + second, AsRef::<str>::as_ref(value))
    };
    gateway.write(device, &format!("[{}]", Vec::from_iter(values.iter().map(point)).join(",")));
}

/// A value as JSON, and in hundredths unless it is text.
fn random_value(random: &mut fastrand::Rng, is_wild: bool) -> (String, Option<i128>) {
    let number = match random.u8(..if is_wild { 6 } else { 1 }) {
        1 => return ("\"n/a\"".into(), None),
        2 => return ("true".into(), Some(100)),
        3 => i128::from(random.u64(..)) * 100,
        4 => i128::from(random.i64(..)) * 100,
        _ => random.i128(-5000..20_000),
    };
    (hundredths(number), Some(number))
}

#[test]
fn aggregates_equal_a_naive_reference() {
    let (mut gateway, mut random) = (Gateway::start(), fastrand::Rng::with_seed(1));
    let mut model = BTreeMap::<&str, BTreeMap<i64, Option<i128>>>::new();
    for round in 0..5 {
        for device in ["calm", "wild"] {
            // Busy hours first, whose blocks get summaries; then late, corrected and scattered points.
            let (start, step) = (random.i64(3000..12_000), random.i64(1..90));
            let seconds = if round == 0 {
                (0..7500).step_by(1)
            } else {
                (start..start + 30 * step).step_by(step as usize)
            };
            let mut values = Vec::new();
            for second in seconds {
                let (json, number) = random_value(&mut random, device == "wild");
                model.entry(device).or_default().insert(DAY + second, number);
                values.push((second, json));
            }
            write(&gateway, device, &values);
        }
        if round % 2 == 0 {
            gateway.stop();
            gateway.run();
        }
        for (query, every) in [3600, 86_400, 60, 3600, random.i64(2..5000)].into_iter().enumerate()
        {
            let from = if query < 2 { 0 } else { DAY + random.i64(-100..5000) };
            let to = DAY + if query < 2 { 86_400 } else { random.i64(5000..15_000) };
            let is_joined = random.bool();
            // For each bucket: time, number and step from the device's number before; and the texts.
            let mut buckets = BTreeMap::<_, (Vec<(i64, i128, (i128, u64))>, usize)>::new();
            for (device, values) in &model {
                let mut steps =
                    steps(&Vec::from_iter(values.values().flatten().copied())).into_iter();
                for (&time, &number) in values.range(..to) {
                    let step = number.and_then(|_| steps.next());
                    if time >= from {
                        let label = if is_joined { String::new() } else { format!("{device},") };
                        let (numbers, texts) =
                            buckets.entry((label, time - time % every)).or_default();
                        numbers.extend(number.map(|number| (time, number, step.unwrap())));
                        *texts += usize::from(number.is_none());
                    }
                }
            }
            let path = format!(
                "/aggregate?from={from}&to={to}&every={every}s&epoch=s&format=csv\
                 &fn=count,sum,min,max,first,last,increase,resets,avg{}",
                if is_joined { "&group_by=" } else { "" }
            );
            let answer = gateway.text(&path);
            assert_eq!(answer.lines().count(), 1 + buckets.len(), "{path}");
            for (row, ((label, start), (mut rows, texts))) in answer.lines().skip(1).zip(buckets) {
                if rows.is_empty() {
                    assert_eq!(row, format!("{label}v,{start},,,,,,,,,,{texts}"));
                    continue;
                }
                rows.sort_by_key(|row| row.0);
                let numbers = || rows.iter().map(|row| row.1);
                let (sum, increase) = (numbers().sum(), rows.iter().map(|row| row.2.0).sum());
                let resets: u64 = rows.iter().map(|row| row.2.1).sum();
                let figures = [
                    Some(sum),
                    numbers().min(),
                    numbers().max(),
                    numbers().next(),
                    numbers().next_back(),
                    Some(increase),
                ];
                let figures = figures.map(|figure| hundredths(figure.unwrap())).join(",");
                let [skipped, mean, exact] = row.rsplitn(3, ',').collect::<Vec<_>>()[..] else {
                    panic!("{row}")
                };
                assert_eq!(
                    exact,
                    format!("{label}v,{start},{},{figures},{resets}", rows.len()),
                    "{path}"
                );
                assert_eq!(skipped, texts.to_string());
                let expected = sum as f64 / 100.0 / rows.len() as f64;
                assert!(
                    (mean.parse::<f64>().unwrap() - expected).abs() <= expected.abs() * 1e-14,
                    "{row}"
                );
            }
        }
    }
}

#[test]
fn an_empty_bucket_is_absent_or_null_and_text_is_skipped() {
    let gateway = Gateway::start();
    write(
        &gateway,
        "a",
        &[(60, "0.1"), (61, "0.2"), (62, "\"off\""), (120, "\"off\""), (180, "true")],
    );
    let path = format!("/aggregate?device=a&every=1m&fn=avg,COUNT&epoch=s&to={}", DAY + 241);
    let bucket =
        |second: i64, avg: Value, count: Value| json!({"ts":DAY + second,"avg":avg,"count":count});
    let (first, last) = (bucket(60, json!(0.15), json!(2)), bucket(180, json!(1), json!(1)));
    assert_eq!(
        gateway.json(&path),
        json!({"series":[{"device":"a","metric":"v","skipped":2,"buckets":[first,last]}],"next":null})
    );
    let empty = |second| bucket(second, Value::Null, Value::Null);
    let filled = |more: &str| {
        gateway.json(&format!("{path}&fill=null{more}"))["series"][0]["buckets"].clone()
    };
    assert_eq!(filled(""), json!([first, empty(120), last, empty(240)]));
    assert_eq!(
        filled(&format!("&from={}", DAY + 59)),
        json!([empty(0), first, empty(120), last, empty(240)])
    );
    assert_eq!(filled("&last=30s&metric=v"), json!([empty(180), empty(240)]));
    assert_eq!(gateway.text("/aggregate?device=a"), "{\"series\":[],\"next\":null}\n");
}

#[test]
fn an_increase_comes_with_the_resets_that_it_assumed() {
    let gateway = Gateway::start();
    let values = ["80", "79.5", "0", "0", "81", "\"off\"", "2", "5"];
    write(&gateway, "a", &Vec::from_iter((0..).step_by(20).zip(values)));
    let path = |functions| format!("/aggregate?from=0&every=1m&epoch=s&fn={functions}");
    let buckets = |name: &str, values: Value| {
        json!(
            [0, 1, 2]
                .map(|minute| json!({ "ts": DAY + minute * 60, name: values[minute as usize] }))
        )
    };
    for (function, values) in [("increase", json!([-0.5, 1.5, 5])), ("resets", json!([0, 0, 1]))] {
        assert_eq!(
            gateway.json(&path(function))["series"],
            json!([{"device":"a","metric":"v","skipped":1,"resets":1,"buckets":buckets(function, values)}])
        );
    }
    assert_eq!(
        gateway.stdout(&["aggregate", "a", "--from", "0", "--fn", "increase", "--epoch", "s"]),
        "device  metric  ts  increase  skipped  resets\na       v       0   6         1        1\n"
    );
}

#[test]
fn local_days_have_23_and_25_hours() {
    let gateway = Gateway::start();
    let hours = [1_743_120_000, 1_761_264_000]
        .map(|start| (0..100).map(move |hour| (start - DAY + hour * 3600, "1")));
    write(&gateway, "a", &Vec::from_iter(hours.into_iter().flatten()));
    let days = |range| {
        gateway.text(&format!(
            "/aggregate?every=1d&timezone=Europe/Berlin&fn=count&format=csv&{range}"
        ))
    };
    assert_eq!(
        days("from=2025-03-29&to=2025-03-31"),
        "device,metric,ts,count,skipped\na,v,2025-03-29T00:00:00+01:00,24,0\na,v,2025-03-30T00:00:00+01:00,23,0\n"
    );
    assert!(
        days("from=2025-10-26&to=2025-10-27")
            .ends_with("skipped\na,v,2025-10-26T00:00:00+02:00,25,0\n")
    );
}

#[test]
fn groups_and_devices_page_over_http_and_come_whole_to_the_cli_and_sdk() {
    let gateway = Gateway::start();
    for (device, site, last) in [
        ("a", "\"north\"", "14"),
        ("b", "\"=1+1\"", "3"),
        ("c", "\"north\"", "12"),
        ("d", "null", "18446744073709551615"),
    ] {
        write(&gateway, device, &[(0, "10"), (60, last)]);
        tag(&gateway, device, &format!(r#"{{"site":{site}}}"#));
    }
    for (grouping, count) in [("", 4), ("&group_by=site", 3)] {
        let path = format!("/aggregate?from=0&fn=increase{grouping}");
        let (mut paged, mut cursor) = (Vec::new(), String::new());
        for _ in 0..count {
            let page = gateway.json(&format!("{path}&limit=1{cursor}"));
            paged.extend(page["series"].as_array().unwrap().clone());
            cursor = page["next"].as_str().map_or(String::new(), |next| format!("&cursor={next}"));
        }
        assert_eq!((json!(paged), &*cursor), (gateway.json(&path)["series"].clone(), ""));
    }
    let csv_page =
        gateway.request(Method::GET, "/api/v1/aggregate?from=0&limit=1&format=csv").send().unwrap();
    assert!(csv_page.headers().contains_key("saltline-next"));
    assert_eq!(
        gateway.json("/aggregate?from=0&tag=site:north&group_by=site&epoch=s")["series"],
        json!([{"group":{"site":"north"},"devices":2,"metric":"v","skipped":0,"buckets":[{"ts":0,"avg":11.5}]}])
    );

    let command = "aggregate --from 0 --fn sum,increase --group-by site --epoch s --format csv";
    assert_eq!(
        gateway.stdout(&Vec::from_iter(command.split(' '))),
        "site,metric,ts,sum,increase,skipped,resets\n,v,0,18446744073709551625,18446744073709551605,0,0\n\
         '=1+1,v,0,13,3,0,1\nnorth,v,0,46,6,0,0\n"
    );
    assert_eq!(
        gateway.stdout(&["aggregate", "a", "--from", "0", "--every", "1d"]),
        "device  metric  ts                    avg  skipped\na       v       2023-11-14T00:00:00Z  12   0\n"
    );

    let query =
        Aggregate::of(Selection::all()).range(Timestamp::EPOCH..Timestamp::MAX).group_by(&["site"]);
    let query = query.every(Duration::from_secs(86_400)).timezone("+01:00").with_increase();
    let series = Reader::new(gateway.url()).unwrap().aggregate_blocking(&query).unwrap();
    assert_eq!(
        (&series[0].group["site"], &*series[0].buckets[0].sum_digits),
        (&None, "18446744073709551625")
    );
    assert_eq!(Vec::from_iter(series.iter().map(|one| one.resets)), [0, 1, 0].map(Some));
    let north = &series[2].buckets[0];
    assert_eq!(north.time.as_nanos(), (DAY - 3600) * 1_000_000_000);
    assert_eq!(
        (north.count, north.avg, &north.max, &north.increase),
        (4, 11.5, &14.into(), &Some(6.into()))
    );
}

#[test]
fn a_bad_or_oversized_query_is_refused_with_its_cause() {
    let gateway = Gateway::start();
    write(&gateway, "a", &[(0, "1.5e308"), (1, "1.5e308")]);
    for (query, status, cause) in [
        ("device=b", 404, "there is no device"),
        ("fn=median", 400, "is not one of count, sum"),
        ("every=0s", 400, "length 0"),
        ("every=5", 400, "is not a duration"),
        ("timezone=Mars/Olympus", 400, "is not a time zone"),
        ("cursor=a", 400, "an earlier page"),
        ("last=365d&every=1s&fill=null", 400, "over the limit of 1000000"),
        ("from=0&every=1ms&fill=null", 400, "over the limit of 1000000"),
        ("from=0&fn=sum", 400, "beyond the range"),
    ] {
        let answer = gateway.call(Method::GET, &format!("/aggregate?{query}"), "");
        assert!(answer.0 == status && answer.1.contains(cause), "{query}: {answer:?}");
    }
    // A long answer streams, and one that fails after its first part does not look complete.
    let long = format!("/aggregate?from={DAY}&to={}&every=2s&fill=null&fn=sum", DAY + 40_000);
    write(&gateway, "0", &[(0, "1")]);
    let buckets = &gateway.json(&format!("{long}&device=0"))["series"][0]["buckets"];
    assert_eq!(buckets.as_array().unwrap().len(), 20_000);
    let broken = gateway.request(Method::GET, &format!("/api/v1{long}")).send();
    assert!(broken.and_then(|response| response.bytes()).is_err());
}

#[test]
#[ignore = "needs python3 with pandas, and SALTLINE_TEST_DATA"]
fn aggregates_of_real_weather_and_of_irregular_data_equal_pandas() {
    let mut gateway = Gateway::start();
    let data = std::env::var("SALTLINE_TEST_DATA").unwrap();
    for step in ["load", "correct", "compare"] {
        let script = test_file("pandas_aggregates.py");
        let output = Command::new("python3")
            .arg(script)
            .args([step, &gateway.url(), &data])
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        // So that the comparison reads what is on disk.
        gateway.stop();
        gateway.run();
    }
}
