//! `saltline import`.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::io::Write as _;
use std::path::PathBuf;
use std::process::{Output, Stdio};

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::harness::{Gateway, saltline};
use crate::line_protocol::gzip;

/// Imports from standard input.
fn pipe(gateway: &Gateway, file: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let mut command = saltline();
    command.args(["import", "-", "--url", &gateway.url()]).args(flags);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(file.as_ref()).unwrap();
    child.wait_with_output().unwrap()
}

fn export(gateway: &Gateway, format: &str) -> Vec<u8> {
    let output = saltline().args(["export", "--format", format, "--url", &gateway.url()]).output();
    output.unwrap().stdout
}

fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap()
}

fn counts(stored: usize, overwritten: usize, rejected: usize) -> String {
    format!("{stored} stored, {overwritten} overwritten within the file, {rejected} rejected\n")
}

#[test]
fn the_last_row_wins_across_batches_and_a_second_run_changes_nothing() {
    let gateway = Gateway::start();
    let rows = || (0..40_000).map(|row| (row % 2, 900_000_000 + row % 36_000, row));
    let (mut table, mut lines) = (String::from("device,ts,m.v\n"), String::new());
    for (device, time, value) in rows() {
        writeln!(table, "table-{device},{time},{value}").unwrap();
        writeln!(lines, "m,device=lines-{device} v={value},note=\"a\nb\" {time}").unwrap();
    }
    for file in [&table, &table, &lines] {
        let output = pipe(&gateway, gzip(file.as_bytes()), &[]);
        assert_eq!(text(&output.stdout), counts(36_000, 4000, 0), "{output:?}");
    }
    let last: BTreeMap<_, _> =
        rows().filter(|row| row.0 == 1).map(|(_, time, value)| (time, value)).collect();
    for device in ["table-1", "lines-1"] {
        assert_eq!(gateway.values(device, "m.v"), Vec::from_iter(last.values().copied()));
    }
}

#[test]
fn rows_that_either_side_rejects_are_named_and_the_rest_are_stored() {
    let gateway = Gateway::start();
    let table = "ts,m.v\n1700000000,1\n9000000000,2\nnoon,3\n1700000001,4";
    let lines = "#\nm v=1 1700000000\nm v=2 9000000000\nm v=3\nm v=4 1700000001";
    for (device, file) in [("table", table), ("lines", lines)] {
        let output = pipe(&gateway, file, &["--device", device]);
        assert_eq!((output.status.code(), text(&output.stdout)), (Some(1), &*counts(2, 0, 2)));
        let errors = text(&output.stderr);
        assert!(
            errors.contains("line 3: the time 2255-") && errors.contains("line 4: "),
            "{errors}"
        );
        assert!(errors.ends_with("rejected lines: 3-4\n"), "{errors}");
        assert_eq!(gateway.values(device, "m.v"), [1, 4]);
    }
}

#[test]
fn a_dry_run_or_an_open_question_stores_nothing() {
    let mut gateway = Gateway::start();
    let file = "device,ts,v,code\na,1700000000,1.5,007\n";
    let output = pipe(&gateway, file, &["--dry-run"]);
    assert!(
        text(&output.stdout)
            .contains("2023-11-14T22:13:20Z  v=1.5 code=\"007\"\n1 would be stored")
    );
    let output = pipe(&gateway, format!("{file}a,2024-01-01 10:00,2,008"), &[]);
    assert!(!output.status.success() && text(&output.stderr).contains("--timezone"));
    assert!(gateway.points("a").is_empty());

    gateway.stop();
    let output = pipe(&gateway, file, &[]);
    assert!(!output.status.success() && text(&output.stderr).contains("stopped at line 2"));
}

#[test]
fn what_query_and_export_write_imports_back_unchanged() {
    let source = Gateway::start();
    let texts = [
        "",
        " a ",
        "=1",
        "0042",
        "1,234",
        "(2)",
        "−1",
        "NA",
        "none",
        "?",
        "#REF!",
        "TRUE",
        "'",
        "'s",
        "a,\"b\"\r\nc",
        "# x",
        "a;b;c",
        "2024-01-01",
        "950 W",
        "$3",
        "1.2.3",
    ];
    let numbers = [
        json!(1.234),
        json!(u64::MAX),
        json!(-0.0),
        json!(1e300),
        json!(10.357019999999999),
        json!(true),
    ];
    let values = texts.map(Value::from).into_iter().chain(numbers);
    let point = |(index, value): (usize, Value)| {
        let metrics = json!({"v": value, "ts": 1_700_000_000, "time": "2024-01-01T00:00:00Z", "device": "x", "=1": 1, "7": 2, "a, b": 3, "metric": format!("m{index}"), "value": 4, "device_id": index, "ms": 5});
        json!({"ts": format!("2023-11-14T22:13:{index:02}.123456789Z"), "metrics": metrics})
    };
    let points = Value::from_iter(values.enumerate().map(point)).to_string();
    let devices = ["007", "%23%20a,b"];
    devices.iter().for_each(|device| source.write(device, &points));

    let target = Gateway::start();
    let formats = [
        &["csv"][..],
        &["csv", "--epoch", "s"],
        &["csv", "--epoch", "ms"],
        &["json"],
        &["json", "--epoch", "s"],
    ];
    for format in formats {
        let file = source.stdout(&[&["query", "007", "--from", "0", "--format"], format].concat());
        let device = format.concat();
        let output = pipe(&target, file, &["--device", &device]);
        assert_eq!(target.points(&device), source.points("007"), "{format:?}: {output:?}");
    }
    for format in ["csv", "jsonl", "parquet"] {
        let target = Gateway::start();
        let output = pipe(&target, export(&source, format), &[]);
        for device in devices {
            assert_eq!(target.points(device), source.points(device), "{format}: {output:?}");
        }
    }
}

#[test]
fn parquet_keeps_every_type_and_name_across_row_groups() {
    let (source, target) = (Gateway::start(), Gateway::start());
    let values = [
        json!(i64::MIN),
        json!(u64::MAX),
        json!(9_007_199_254_740_993_i64),
        json!(1_u64 << 60),
        json!(0.1),
        json!(-999),
        json!(5e-324),
        json!(false),
        json!(""),
    ];
    let point = |(index, value): (usize, &Value)| {
        let metrics = json!({"v": value, "v:text": 1, "'ts": 2, "ts": "x", "device": true, "n": index as u64 * (u64::MAX / 9)});
        json!({"ts": 1_700_000_000 + index, "metrics": metrics})
    };
    source.write("mixed", &Value::from_iter(values.iter().enumerate().map(point)).to_string());
    for index in 0..20 {
        let long = format!("{index}{}", "x".repeat(1_000_000));
        source
            .write(&format!("long-{index}"), &json!({"ts": 1_700_000_000, "s": long}).to_string());
    }
    let file = export(&source, "parquet");
    assert_eq!(text(&pipe(&target, &file, &[]).stdout), counts(29, 0, 0));
    assert!(export(&target, "jsonl") == export(&source, "jsonl"));

    let foreign = file.windows(16).rposition(|key| key == b"saltline.metrics").unwrap();
    let foreign = [&file[..foreign], b"S", &file[foreign + 1..]].concat();
    for (file, flags, words) in [
        (&*file, &["--device", "one"][..], "--device would merge"),
        (&file, &["--missing", "-999"], "does not apply to Parquet"),
        (&file[..file.len() - 9], &[], "damaged or cut short"),
        (&foreign, &[], "convert this file to CSV"),
    ] {
        let output = pipe(&target, file, flags);
        assert!(!output.status.success() && text(&output.stderr).contains(words), "{output:?}");
    }
    assert!(target.points("one").is_empty());
}

#[test]
fn an_influx_export_keeps_its_databases_apart() {
    let gateway = Gateway::start();
    let file = "# DDL\nCREATE DATABASE a\n# DML\n# CONTEXT-DATABASE: a\nm v=1 1700000000\n\
                # CONTEXT-DATABASE: b\n\nm v=2 1700000000\n";
    let output = pipe(&gateway, file, &[]);
    assert_eq!(text(&output.stdout), counts(1, 0, 1));
    assert!(
        text(&output.stderr).contains("line 8: the series of the database \"b\""),
        "{output:?}"
    );
    assert_eq!(gateway.values("m", "m.v"), [1]);
}

/// Each device's points, by time.
type Expected = BTreeMap<String, BTreeMap<i64, Map<String, Value>>>;
type Fields<'a> = BTreeMap<&'a str, &'a str>;

fn real_file(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("SALTLINE_TEST_DATA").expect("SALTLINE_TEST_DATA")).join(name)
}

fn nanos(time: &str) -> i64 {
    time.parse::<Timestamp>().unwrap().as_nanosecond() as i64
}

fn metrics<'a>(fields: impl IntoIterator<Item = (impl ToString, &'a str)>) -> Map<String, Value> {
    let value = |text: &str| text.parse::<f64>().map_or_else(|_| text.into(), Value::from);
    let readings = fields.into_iter().filter(|(_, text)| *text != "NA");
    readings.map(|(name, text)| (name.to_string(), value(text))).collect()
}

/// Reads a table by plain splitting. `identify` takes the device and the time out of a row.
fn read_table(name: &str, identify: impl Fn(&mut Fields<'_>) -> (String, String)) -> Expected {
    let file = std::fs::read_to_string(real_file(name)).unwrap().replace('"', "");
    let (mut lines, mut expected) = (file.lines(), Expected::new());
    let header = lines.next().unwrap();
    for line in lines {
        let mut fields = header.rsplit(',').zip(line.rsplit(',')).collect();
        let (device, time) = identify(&mut fields);
        expected.entry(device).or_default().insert(nanos(&time), metrics(fields));
    }
    expected
}

fn imports_as(name: &str, flags: &str, overwritten: usize, sizes: &[usize], expected: &Expected) {
    assert_eq!(expected.values().map(BTreeMap::len).collect::<Vec<_>>(), sizes);
    let (gateway, path) = (Gateway::start(), real_file(name));
    let arguments: Vec<_> =
        ["import", path.to_str().unwrap()].into_iter().chain(flags.split_whitespace()).collect();
    assert_eq!(gateway.stdout(&arguments), counts(sizes.iter().sum(), overwritten, 0));
    for (device, points) in expected {
        let stored = gateway.points(&device.replace(' ', "%20"));
        assert_eq!(stored.len(), points.len());
        for (mut stored, (time, metrics)) in stored.into_iter().zip(points) {
            for value in stored["metrics"].as_object_mut().unwrap().values_mut() {
                *value = value.as_f64().map_or(value.take(), Value::from);
            }
            assert_eq!(stored, json!({"ts": time, "metrics": metrics}));
        }
    }
}

#[test]
#[ignore = "needs SALTLINE_TEST_DATA"]
fn real_airport_weather() {
    let name = "nyc-airport-weather/weather.csv";
    let expected = read_table(name, |row| {
        ["origin", "time_hour"].map(|name| row.remove(name).unwrap().into()).into()
    });
    imports_as(name, "--device-column origin", 0, &[8703, 8706, 8706], &expected);
    let merged = saltline()
        .args(["import", "--dry-run", "--device", "nyc"])
        .arg(real_file(name))
        .output()
        .unwrap();
    assert!(text(&merged.stderr).contains("--device-column \"origin\""), "{merged:?}");
}

#[test]
#[ignore = "needs SALTLINE_TEST_DATA"]
fn real_office_occupancy() {
    let name = "occupancy/datatraining.txt";
    let expected =
        read_table(name, |row| ("office".into(), format!("{}+01", row.remove("date").unwrap())));
    imports_as(name, "--device office --timezone Europe/Brussels", 0, &[8143], &expected);
}

#[test]
#[ignore = "needs SALTLINE_TEST_DATA"]
fn real_beijing_air() {
    let name = "beijing-pm25/PRSA_data_2010.1.1-2014.12.31.csv";
    let expected = read_table(name, |row| {
        let [year, month, day, hour] =
            ["year", "month", "day", "hour"].map(|name| row.remove(name).unwrap());
        ("beijing".into(), format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:00+08"))
    });
    imports_as(name, "--device beijing --timezone Asia/Shanghai", 0, &[43_824], &expected);
}

#[test]
#[ignore = "needs SALTLINE_TEST_DATA"]
fn real_machine_temperature() {
    let name = "nab/machine_temperature_system_failure.csv";
    let expected = read_table(name, |row| {
        ("machine".into(), format!("{}Z", row.remove("timestamp").unwrap()))
    });
    imports_as(name, "--device machine --timezone UTC", 12, &[22_683], &expected);
}

#[test]
#[ignore = "needs SALTLINE_TEST_DATA"]
fn real_bay_area_weather() {
    let (name, mut expected) = ("bay-area-weather/bay-area-weather.lp", Expected::new());
    for line in std::fs::read_to_string(real_file(name)).unwrap().trim().lines() {
        let [time, fields, series] = line.rsplitn(3, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let fields = fields.split(',').filter_map(|field| field.split_once('='));
        let points = expected.entry(series.replace("weather,", "").replace('\\', "")).or_default();
        points.insert(
            time.parse().unwrap(),
            metrics(fields.map(|(key, text)| (format!("weather.{key}"), text))),
        );
    }
    imports_as(name, "", 0, &[1096; 3], &expected);
}
