//! The reader for Spark, on real PySpark.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use reqwest::Method;
use saltline_engine::Admin;
use saltline_engine::hbase::{HBase, Location};
use saltline_sdk::{RowKey, Timestamp};
use serde_json::{Value, json};

use super::cluster::EXAMPLES;
use super::gateway_on;
use crate::harness::{Gateway, fresh_hbase_table};

const START: i64 = 1_700_000_000;
const DEVICES: [(&str, &str); 3] =
    [("a", "a"), ("boiler-1", "boiler-1"), ("温度/1", "%E6%B8%A9%E5%BA%A6%2F1")];

/// By device, time and metric.
type Values = BTreeMap<(String, i64, String), Value>;

/// Batches that overlap and correct each other, of every kind of value.
fn fill(gateway: &Gateway) {
    let mut random = fastrand::Rng::with_seed(1);
    for (_, path) in DEVICES.iter().cycle().take(60) {
        let (first, count) = (random.i64(0..4_000), [1, 2, 3, 60, 500][random.usize(..5)]);
        let point = |number: i64| {
            let any = [
                json!(u64::MAX),
                json!(-0.0),
                json!(1e300),
                json!(true),
                json!("say \"温\"\n"),
                json!(7),
            ];
            let mut metrics = json!({ "temp": f64::from(random.i32(-500..500)) / 100.0 });
            for (name, value) in
                [("count", json!(random.i64(..))), ("any", any[random.usize(..6)].clone())]
            {
                if random.bool() {
                    metrics[name] = value;
                }
            }
            json!({ "ts": START + first + number * 2 + random.i64(0..2), "metrics": metrics })
        };
        gateway.write(path, &Value::from_iter((0..count).map(point)).to_string());
    }
    let path = format!("/devices/a/points?from={}&to={}", START + 1_000, START + 1_200);
    assert_eq!(gateway.call(Method::DELETE, &path, "").0, 204);
}

/// What Spark reads, and in how many tasks.
fn read_with_spark(jars: &str, location: &Location) -> (Values, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut spark = Command::new("spark-submit");
    spark.args(["--master", "local[2]", "--jars", jars]).env("SPARK_LOCAL_IP", "127.0.0.1");
    for setting in ["ui.enabled=false", "driver.host=127.0.0.1", "driver.bindAddress=127.0.0.1"] {
        spark.args(["--conf", &format!("spark.{setting}")]);
    }
    spark.arg(format!("{EXAMPLES}/spark/saltline_frame.py")).current_dir(&folder);
    let output =
        spark.args([location.seeds[0].to_string(), location.points.to_string()]).output().unwrap();
    let (text, mut values) = (String::from_utf8(output.stdout).unwrap(), Values::new());
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    for row in text.lines().filter(|line| line.starts_with('{')) {
        let row: Value = serde_json::from_str(row).unwrap();
        let [device, metric, json] =
            ["device", "metric", "json"].map(|it| row[it].as_str().unwrap());
        let value: Value = serde_json::from_str(json).unwrap();
        let number = value.as_f64().or(value.as_bool().map(f64::from));
        assert_eq!((row["value"].as_f64(), row["text"].as_str()), (number, value.as_str()));
        let time = row["time_ns"].as_i64().unwrap();
        assert_eq!(
            row["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_nanosecond(),
            time.into()
        );
        assert_eq!(
            values.insert((device.into(), time, metric.into()), value),
            None,
            "{row} came twice"
        );
    }
    (values, text.lines().find(|line| line.ends_with(" tasks")).unwrap().into())
}

#[test]
#[ignore = "needs HBase, Maven and PySpark"]
fn spark_reads_what_the_gateway_answers_in_both_layouts() {
    let jars = Command::new(format!("{EXAMPLES}/spark/jars.sh"))
        .stderr(Stdio::inherit())
        .output()
        .unwrap();
    assert!(jars.status.success());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for layout in ["packed", "plain"] {
        let gateway = gateway_on(&format!("{}&layout={layout}", fresh_hbase_table().unwrap()));
        let location: Location = gateway.engine.parse().unwrap();
        fill(&gateway);
        runtime.block_on(async {
            HBase::open(&location)
                .await
                .unwrap()
                .expire((START + 300) * 1_000_000_000)
                .await
                .unwrap();
            // Within cells: at a point's own key, and at one that is cut short, as HBase's own splits may be.
            let admin = saltline_hbase::Client::new(&location.seeds, "operator").admin();
            let key = |id| RowKey::new(id, Timestamp::from_secs(START + 2_001)).unwrap().encode();
            let halves =
                [0, 1].map(|half| DEVICES.iter().find(|it| RowKey::gateway(it.0, 2) == half));
            for (device, cut) in halves.iter().zip([0, 3]) {
                let key = key(device.unwrap().0);
                admin.split(&location.points, &key[..key.len() - cut]).await.unwrap();
            }
        });
        gateway.write("a", &json!({ "ts": START, "temp": 1.5 }).to_string());

        // One that has never seen the table without its expiry.
        let (gateway, mut expected) = (gateway_on(&gateway.engine), Values::new());
        for (id, path) in DEVICES {
            for point in gateway.points(path) {
                for (metric, value) in point["metrics"].as_object().unwrap() {
                    expected.insert(
                        (id.into(), point["ts"].as_i64().unwrap(), metric.clone()),
                        value.clone(),
                    );
                }
            }
        }
        let (found, tasks) =
            read_with_spark(str::from_utf8(&jars.stdout).unwrap().trim(), &location);
        assert!(expected.len() > 5_000 && tasks == "4 tasks", "{} in {tasks}", expected.len());
        let differs = expected.iter().find(|(key, value)| found.get(key) != Some(value));
        assert_eq!((differs, found.len()), (None, expected.len()), "{layout}");
    }
}
