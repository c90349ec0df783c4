//! `saltline export`.

use std::fs;
use std::io::Read;
use std::process::{Command, Stdio};

use itertools::Itertools;
use parquet::basic::{LogicalType, TimeUnit};
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Row;
use serde_json::{Value, json};

use crate::harness::{Gateway, Process, saltline, test_file};

/// Values and names that a careless format would change, as JSON Lines in the order of an export.
fn awkward_points() -> Vec<Value> {
    let point = |device: &str, second: &str, metrics: Value| json!({ "device": device, "ts": format!("2025-03-14T09:00:{second}Z"), "metrics": metrics });
    vec![
        point("0042", "00", json!({ "count": 1, "mixed": 1.5, "temp": 21, "wide": -1 })),
        point(
            "0042",
            "01.000000001",
            json!({ "count": u64::MAX, "mixed": "=1+1", "temp": 0.1 + 0.2, "wide": u64::MAX }),
        ),
        point("0042", "02", json!({ "mixed": true, "temp": 1e300, "wide": i64::MIN })),
        point("0042", "03", json!({ "mixed": 9_007_199_254_740_993_u64, "temp": -2.5e-7 })),
        point("0042", "04", json!({ "mixed": 2, "mixed:text": "a name that is taken" })),
        point("b,\"温\"", "00", json!({ "device": "x", "note": "", "ts": 5 })),
        point(
            "b,\"温\"",
            "01",
            json!({ "=odd": false, "note": "two\nlines, \"quoted\"", "time": 7 }),
        ),
        point("b,\"温\"", "02", json!({ "note": "0042" })),
        point("c", "00", json!({ "Temp": 70, "Temp:1": 1, "ts_ns": 2 })),
    ]
}

fn awkward_gateway() -> Gateway {
    let gateway = Gateway::start();
    for point in awkward_points() {
        let device = point["device"].as_str().unwrap();
        let device =
            percent_encoding::utf8_percent_encode(device, percent_encoding::NON_ALPHANUMERIC);
        gateway.write(
            &device.to_string(),
            &json!({ "ts": point["ts"], "metrics": point["metrics"] }).to_string(),
        );
    }
    gateway
}

fn export_file(gateway: &Gateway, name: &str) -> String {
    let path = gateway.folder.path().join(name).to_str().unwrap().to_owned();
    assert_eq!(gateway.stdout(&["export", "-o", &path]), "");
    path
}

fn json_lines(gateway: &Gateway, arguments: &[&str]) -> Vec<Value> {
    let text = gateway.stdout(&[&["export", "--format", "jsonl"], arguments].concat());
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn text_formats_are_exact() {
    let gateway = awkward_gateway();
    assert_eq!(json_lines(&gateway, &[]), awkward_points());
    let csv = gateway.stdout(&["export"]);
    let mut lines = csv.lines();
    assert_eq!(
        lines.next(),
        Some(
            "device,ts,'=odd,Temp:1,'Temp:1,count,'device,mixed,mixed:text,note,temp:2,time,'ts,ts_ns,wide"
        )
    );
    assert_eq!(
        lines.nth(1).unwrap(),
        "'0042,2025-03-14T09:00:01.000000001Z,,,,18446744073709551615,,'=1+1,,,0.30000000000000004,,,,18446744073709551615"
    );
}

#[test]
fn parquet_has_a_column_for_each_type_that_a_metric_needs() {
    let gateway = awkward_gateway();
    let file = fs::File::open(export_file(&gateway, "all.parquet")).unwrap();
    let rows: Vec<_> =
        SerializedFileReader::new(file).unwrap().get_row_iter(None).unwrap().flatten().collect();
    let column = |name: &str| {
        let fields =
            rows.iter().flat_map(|row| row.get_column_iter()).filter(|(column, _)| *column == name);
        fields
            .map(|(_, field)| format!("{field:?}"))
            .filter(|field| field != "Null")
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(rows.len(), awkward_points().len());
    assert_eq!(column("count"), "ULong(1) ULong(18446744073709551615)");
    assert_eq!(
        column("temp:2"),
        "Double(21.0) Double(0.30000000000000004) Double(1e300) Double(-2.5e-7)"
    );
    assert_eq!(column("mixed"), "Double(1.5) Double(2.0)");
    assert_eq!(column("mixed:int64"), "Long(9007199254740993)");
    assert_eq!(column("'mixed:text"), "Str(\"=1+1\")");
    assert_eq!(column("wide"), "Long(-1) Long(-9223372036854775808)");
    assert_eq!(column("wide:uint64"), "ULong(18446744073709551615)");
    assert_eq!(column("'ts"), "Long(5)");
    assert_eq!(
        [column("'Temp:1"), column("Temp:1"), column("'ts_ns")],
        ["Long(70)", "Long(1)", "Long(2)"]
    );
}

/// Spark refuses a timestamp in nanoseconds, and two columns whose names differ only in letter case.
#[test]
fn parquet_has_only_what_spark_reads() {
    let gateway = awkward_gateway();
    let file = fs::File::open(export_file(&gateway, "all.parquet")).unwrap();
    let file = SerializedFileReader::new(file).unwrap();
    let columns = file.metadata().file_metadata().schema_descr().columns();
    assert!(columns.iter().map(|column| column.name().to_lowercase()).all_unique());
    let types = columns.iter().filter_map(|column| column.logical_type_ref());
    let read = [
        LogicalType::String,
        LogicalType::timestamp(true, TimeUnit::MICROS),
        LogicalType::integer(64, false),
    ];
    types.for_each(|found| assert!(read.contains(found), "{found:?}"));
}

#[test]
fn tags_can_be_columns() {
    let gateway = Gateway::start();
    gateway.write("a", r#"[{"ts":1700000000,"Floor":1},{"ts":1700000001,"Floor":2}]"#);
    gateway.write("b", r#"{"ts":1700000000,"Floor":3}"#);
    gateway.stdout(&["tag", "a", "site==north, 2", "floor=top"]);
    let csv = gateway.stdout(&["export", "--with-tags"]);
    let lines = Vec::from_iter(csv.lines());
    assert_eq!(lines[0], "device,ts,tag:floor,tag:site,Floor");
    assert_eq!(
        lines[2..],
        ["a,2023-11-14T22:13:21Z,top,\"'=north, 2\",2", "b,2023-11-14T22:13:20Z,,,3"]
    );
    let tags = json_lines(&gateway, &["--tag-column", "floor"])
        .into_iter()
        .map(|point| point["tags"].clone());
    assert_eq!(
        Value::from_iter(tags),
        json!([{ "floor": "top" }, { "floor": "top" }, { "floor": null }])
    );
    assert!(!gateway.command(&["export", "--tag-column", "stie"]).status.success());

    let path = gateway.folder.path().join("tagged.parquet").to_str().unwrap().to_owned();
    gateway.stdout(&["export", "--with-tags", "-o", &path]);
    let file = SerializedFileReader::new(fs::File::open(&path).unwrap()).unwrap();
    let spell = |row: Row| {
        row.get_column_iter().skip(2).map(|(name, value)| format!("{name}={value}")).join(" ")
    };
    let rows = Vec::from_iter(file.get_row_iter(None).unwrap().flatten().map(spell));
    assert_eq!(
        rows[1..],
        [r#"tag:floor="top" tag:site="=north, 2" Floor=2"#, "tag:floor=null tag:site=null Floor=3"]
    );
    let other = Gateway::start();
    other.stdout(&["import", &path]);
    assert_eq!(json_lines(&other, &[]), json_lines(&gateway, &[]));
}

#[test]
fn tags_do_not_go_back_in_as_metrics() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"ts":1700000000,"tag:x":1,"Tag":2,"tag":3,"tags":{"site":4}}"#);
    gateway.stdout(&["tag", "a", "site=north", "floor=-2", "date=2020-01-01"]);
    assert!(gateway.stdout(&["export", "--with-tags"]).contains("Z,2020-01-01,-2,north,"));
    let grouped = gateway.text("/aggregate?from=0&metric=tag&group_by=floor&format=csv");
    assert!(grouped.contains("\n-2,tag,"), "{grouped}");
    for name in ["tagged.csv", "tagged.jsonl"] {
        let path = gateway.folder.path().join(name).to_str().unwrap().to_owned();
        gateway.stdout(&["export", "--with-tags", "-o", &path]);
        let other = Gateway::start();
        let output = other.command(&["import", &path]);
        assert!(
            String::from_utf8_lossy(&output.stderr).contains("tags are left out"),
            "{output:?}"
        );
        assert_eq!(json_lines(&other, &[]), json_lines(&gateway, &[]), "{name}");
    }
}

#[test]
fn names_that_differ_only_in_letter_case_go_back_in() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"Temp":70,"temp":21,"Temp:1":1,"a:1":2,"A:2":3,"ts_ns":4}"#);
    for name in ["all.csv", "all.parquet"] {
        let other = Gateway::start();
        other.stdout(&["import", &export_file(&gateway, name)]);
        assert_eq!(json_lines(&other, &[]), json_lines(&gateway, &[]), "{name}");
    }
}

#[test]
fn no_name_of_a_metric_makes_a_file_go_back_in_as_something_else() {
    let names = [
        "device Device device_id time ts timestamp date year month day hour minute second ms tz",
        "sensor station host id name metric value unit entity_id state tag:site",
        "_time _measurement _field _value result table _start",
        "Temp:1 temp:2",
    ];
    let (gateway, other) = (Gateway::start(), Gateway::start());
    let file = gateway.folder.path().join("file.csv");
    for (index, names) in names.into_iter().enumerate() {
        let [read, exported] = ["read", "exported"].map(|way| format!("{way}-{index}"));
        for (device, step) in [&read, &exported].into_iter().cartesian_product(1..4) {
            let value = |at| if at % 2 == 0 { json!(format!("x{step}")) } else { json!(step) };
            let metrics: Value = names.split(' ').zip((0..).map(value)).collect();
            let point = json!({ "ts": 1_700_000_000 + step, "metrics": metrics });
            gateway.write(device, &point.to_string());
        }
        let path = format!("/devices/{read}/points?from=0&format=csv&with_device");
        for (device, text) in
            [(&read, gateway.text(&path)), (&exported, gateway.stdout(&["export", &exported]))]
        {
            fs::write(&file, &text).unwrap();
            other.stdout(&["import", file.to_str().unwrap()]);
            assert_eq!(other.points(device), gateway.points(device), "{text}");
        }
    }
}

#[test]
#[ignore = "needs python3 with duckdb and pyarrow"]
fn duckdb_and_arrow_read_every_format() {
    let gateway = awkward_gateway();
    let files = ["all.csv", "all.jsonl", "all.parquet"].map(|name| export_file(&gateway, name));
    let mut python = Command::new("python3");
    python.arg(test_file("read_exports.py")).args(files).arg(json!(awkward_points()).to_string());
    let output = python.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_selection_narrows_devices_times_and_metrics() {
    let gateway = Gateway::start();
    for device in ["a1", "a2", "b1"] {
        gateway.write(device, r#"[{"ts":1700000000,"x":1,"y":2},{"ts":1700000001,"y":3},{"x":4}]"#);
    }
    let devices = |arguments: &[&str]| {
        let points = json_lines(&gateway, arguments);
        points.iter().map(|point| point["device"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(devices(&["b1", "a1", "b1", "--last", "1h"]), "a1 b1");
    for device in ["a2", "b1"] {
        gateway.stdout(&["tag", device, "site=north"]);
    }
    assert_eq!(devices(&["--tag", "site:north", "--last", "1h"]), "a2 b1");
    assert_eq!(devices(&["a1", "a2", "--tag", "site=north", "--last", "1h"]), "a2");
    assert_eq!(devices(&["--prefix", "a", "--metric", "x"]), "a1 a1 a2 a2");
    assert_eq!(devices(&["a1", "--to", "1700086400", "--last", "1d"]), "a1 a1");
    assert_eq!(devices(&["a1", "--to", "2023-12-14T22:13:21Z", "--last", "1mo"]), "a1");
    assert_eq!(
        [devices(&["a1", "--last", "1mo"]), devices(&["a1", "--last", "99y"])],
        ["a1", "a1 a1 a1"]
    );
    assert_eq!(devices(&["--prefix", "c"]), "");
    assert_eq!(
        gateway.stdout(&[
            "export",
            "b1",
            "--metric",
            "y",
            "--metric",
            "x",
            "--from",
            "1700000001",
            "--to",
            "1700000002"
        ]),
        "device,ts,y,x\nb1,2023-11-14T22:13:21Z,3,\n"
    );
}

#[test]
fn a_failed_export_never_looks_complete() {
    let mut gateway = Gateway::start();
    for device in ["a", "b"] {
        gateway.write(device, &format!(r#"{{"text":"{}"}}"#, "x".repeat(1_000_000)));
    }
    let folder = tempfile::tempdir().unwrap();
    let earlier = folder.path().join("earlier.csv");
    fs::write(&earlier, "earlier").unwrap();
    for (name, argument, cause) in [
        ("earlier.csv", "--to=noon", "neither RFC 3339"),
        ("new.parquet", "--to=noon", "neither RFC 3339"),
        ("new.jsonl", "nobody", "no device \"nobody\""),
        ("new.xlsx", "a", "names no format"),
        ("missing/new.csv", "a", "cannot write"),
    ] {
        let output = gateway.command(&[
            "export",
            argument,
            "-o",
            folder.path().join(name).to_str().unwrap(),
        ]);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause), "{name}: {said}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(earlier).unwrap(), "earlier");

    // The first device does not fit the pipe, so the gateway is gone before the second is asked for.
    let mut export = saltline();
    export.args(["export", "--url", &gateway.url()]).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut export = Process(export.spawn().unwrap());
    let (mut out, mut text) = (export.0.stdout.take().unwrap(), String::new());
    out.read_exact(&mut [0]).unwrap();
    gateway.kill();
    out.read_to_string(&mut text).unwrap();
    assert!(!export.wait().success());
    assert!(text.ends_with("\n\"this export failed and is incomplete\n"));
}
