//! Beside the real InfluxDB, and under its clients.

use std::fs;
use std::process::Command;

use serde_json::json;

use super::{listed, rows};
use crate::harness::{Gateway, test_file};
use crate::influxdb::{InfluxDb, peers};

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaints = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaints:.5000}");
    complaints.into()
}

#[test]
#[ignore = "needs python3, and influxd in target/peers, where .ci/run puts it"]
fn seeded_queries_get_the_answers_that_influxdb_gives() {
    let (gateway, folder) = (Gateway::start(), tempfile::tempdir().unwrap());
    let influxdb = InfluxDb::start(folder.path());
    // Each query waits for HBase many times.
    let count = if gateway.engine == "embedded" { "2400" } else { "300" };
    let mut python = Command::new("python3");
    python.arg("-B").arg(test_file("influxql/differential.py"));
    succeeds(python.args([&influxdb.url(), &gateway.url(), count]));
}

#[test]
#[ignore = "needs telegraf in target/peers, where .ci/run puts it"]
fn telegraf_writes_with_its_default_settings_and_a_token_that_cannot_read() {
    let mut gateway = Gateway::stopped(&["--auth", "required"]);
    gateway.configure("[line_protocol]\ndevice_from = 'host'");
    gateway.run();
    let [token, reader] = [&["--prefix", "pi-"][..], &["--read"]]
        .map(|flags| gateway.stdout(&[&["token", "create"], flags].concat()).trim().to_owned());
    let [lines, settings] = ["lines", "telegraf.conf"].map(|name| gateway.folder.path().join(name));
    fs::write(&lines, "disk,device=sda1 free=9007199254740993i,mode=\"rw\" 1700000000000000000\n")
        .unwrap();
    let text = format!(
        "[agent]\nhostname = 'pi-7'\n[[inputs.mem]]\n[[inputs.file]]\nfiles = [{lines:?}]\ndata_format = 'influx'\n\
         [[outputs.influxdb]]\nurls = ['{}']\nusername = 'telegraf'\npassword = '{token}'\n",
        gateway.url()
    );
    fs::write(&settings, text).unwrap();
    let mut telegraf = Command::new(peers().join("telegraf"));
    let log = succeeds(telegraf.env_clear().arg("--once").arg("--config").arg(settings));
    assert!(!log.contains(" E! ") && !log.contains("database"), "{log}");

    let parameters = format!("db=telegraf&p={reader}");
    let disk = json!([[1_700_000_000, "sda1", 9_007_199_254_740_993_u64, "pi-7", "rw"]]);
    assert_eq!(rows(&gateway, &parameters, "SELECT * FROM disk"), disk);
    let recent = "SELECT count(used) FROM mem WHERE host = 'pi-7' AND time > now() - 1h";
    assert_eq!(listed(&gateway, &parameters, recent), "1");
}

#[test]
#[ignore = "needs python3 with influxdb and pandas"]
fn the_python_client_writes_and_reads() {
    let gateway = Gateway::start();
    let mut python = Command::new("python3");
    succeeds(
        python
            .arg("-B")
            .arg(test_file("influxql/python_client.py"))
            .arg(gateway.http.number.to_string()),
    );
}
