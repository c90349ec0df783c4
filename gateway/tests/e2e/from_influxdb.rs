//! Rules for lines, and the guide that moves from InfluxDB with them.

use std::fs;
use std::path::Path;
use std::process::Command;

use reqwest::Method;
use serde_json::json;

use crate::harness::Gateway;
use crate::influxdb::{InfluxDb, peers};
use crate::mqtt_client::MqttClient;

const GUIDE: &str = include_str!("../../../docs/from-influxdb.md");

/// The guide's blocks of code, each with its language.
fn blocks() -> impl Iterator<Item = (&'static str, &'static str)> {
    GUIDE.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

#[test]
fn a_write_an_import_and_its_dry_run_follow_the_gateways_rules() {
    let mut gateway = Gateway::stopped(&[]);
    let (_, rule) = blocks().find(|(language, _)| *language == "toml").unwrap();
    gateway.configure(&format!("{rule}\n[line_protocol.databases]\nold = \"old/\"\n"));
    gateway.run();
    let line = |host, value| {
        format!(
            "mqtt_consumer,host={host},topic=tele/plug-1/SENSOR ENERGY_Total={value} 170000000{value}\n"
        )
    };
    assert_eq!(
        gateway.request(Method::POST, "/write").body(line("t1", 1)).send().unwrap().status(),
        204
    );

    let file = gateway.folder.path().join("history.lp");
    fs::write(&file, [line("t1", 2), line("t2", 2), line("t2", 3)].concat()).unwrap();
    let import =
        |more: &[&str]| gateway.stdout(&[&["import", file.to_str().unwrap()], more].concat());
    let shown = import(&["--dry-run"]);
    assert!(shown.contains("\nplug-1  ENERGY.Total  3 "), "{shown}");
    assert!(shown.ends_with("2 would be stored, 1 overwritten within the file, 0 rejected\n"));
    assert!(import(&["--dry-run", "--database", "old"]).contains("\nold/plug-1  ENERGY.Total"));
    assert_eq!(gateway.values("plug-1", "ENERGY.Total"), [1]);
    assert_eq!(import(&[]), "2 stored, 1 overwritten within the file, 0 rejected\n");
    assert_eq!(gateway.values("plug-1", "ENERGY.Total"), [1, 2, 3]);

    // The gateway would not follow it.
    assert!(
        !gateway.command(&["import", file.to_str().unwrap(), "--config", "x"]).status.success()
    );
    gateway.stop();
    let alone = gateway.command(&["import", file.to_str().unwrap(), "--dry-run"]);
    assert!(alone.status.success() && String::from_utf8_lossy(&alone.stderr).contains("--config"));
}

/// Imports an export that has a line in each of these databases and policies. Returns all that is printed.
fn import_export(gateway: &Gateway, sections: &[[&str; 2]], more: &[&str]) -> String {
    let section = |[database, policy]: &[&str; 2]| {
        format!(
            "# CONTEXT-DATABASE:{database}\n# CONTEXT-RETENTION-POLICY:{policy}\n\
             m,device=a {policy}=1 1700000000\n"
        )
    };
    let file = gateway.folder.path().join("export.lp");
    fs::write(&file, String::from_iter(sections.iter().map(section))).unwrap();
    let output = gateway.command(&[&["import", file.to_str().unwrap()], more].concat());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_only_policy_of_a_database_is_that_database() {
    let mut gateway = Gateway::stopped(&[]);
    gateway.configure("[line_protocol.databases]\n\"t2/hourly\" = \"hourly/\"\n");
    gateway.run();
    let printed = import_export(&gateway, &[["t2", "two_years"]], &[]);
    assert!(printed.starts_with("1 stored") && printed.contains("imported as \"t2\""), "{printed}");
    let answer = gateway.request(Method::GET, "/query?db=t2&q=SELECT+*+FROM+m").send().unwrap();
    assert!(answer.text().unwrap().contains("two_years"));
    let write = gateway.request(Method::POST, "/write?db=t2").body("m,device=a v=2");
    assert_eq!(write.send().unwrap().status(), 204);

    import_export(&gateway, &[["t2", "hourly"]], &[]);
    assert_eq!(gateway.values("hourly%2Fa", "m.hourly"), [1]);
}

#[test]
fn a_dry_run_rejects_the_databases_that_the_import_does() {
    let gateway = Gateway::start();
    for (sections, stored) in
        [(&[["a", "autogen"], ["a", "short"]][..], 1), (&[["b", "autogen"]][..], 0)]
    {
        for (flags, verb) in [(&["--dry-run"][..], "would be stored"), (&[][..], "stored")] {
            let printed = import_export(&gateway, sections, flags);
            let counts = format!("{stored} {verb}, 0 overwritten within the file, 1 rejected");
            assert!(printed.contains(&counts) && printed.contains("could merge"), "{printed}");
        }
    }
}

#[test]
fn a_dry_run_names_a_metric_that_live_data_spells_otherwise() {
    let gateway = Gateway::start();
    gateway.write("a", r#"{"m":{"total":{"in":6},"power":1}}"#);
    let printed = import_export(&gateway, &[["t", "total_in"]], &["--dry-run"]);
    assert!(printed.contains(r#""a" has "m.total.in", and would get "m.total_in""#), "{printed}");
    assert!(!import_export(&gateway, &[["t", "power"]], &["--dry-run"]).contains("would get"));
}

/// An InfluxDB that has two days of what Telegraf writes, with its folders under `folder`.
fn filled_influxdb(folder: &Path) -> InfluxDb {
    let influxdb = InfluxDb::start(folder);
    assert!(influxdb.post("/query?q=CREATE+DATABASE+telegraf", String::new()));
    let lines = (0..48).map(|hour: i32| {
        let (time, total) = (1_740_787_200 + hour * 3600, 12.5 + f64::from(hour) / 4.0);
        format!(
            "mqtt_consumer,host=t1,topic=tele/plug-1/SENSOR ENERGY_Total={total},ENERGY_Power=250 {time}\n\
             mqtt_consumer,host=t1,topic=tele/plug-1/STATE Wifi_RSSI=80 {time}\n\
             mqtt_consumer,host=t1,topic=tele/plug-2/SENSOR ENERGY_Power_0=40 {time}\n\
             system,host=t1 load1=0.25 {time}\n"
        )
    });
    assert!(influxdb.post("/write?db=telegraf&precision=s", lines.collect()));
    influxdb
}

#[test]
#[ignore = "needs curl, and influxd and influx_inspect in target/peers, where .ci/run puts them"]
fn the_guide_runs_and_prints_what_it_says() {
    let peers = peers();
    let (old, mut gateway) = (tempfile::tempdir().unwrap(), Gateway::stopped(&[]));
    let influxdb = filled_influxdb(old.path());

    let programs = Path::new(env!("CARGO_BIN_EXE_saltline")).parent().unwrap();
    let path = format!("{}:{}:/usr/bin:/bin", programs.display(), peers.display());
    let run = |gateway: &Gateway, command: &str| {
        let command = (command.replace("/var/lib/influxdb", old.path().to_str().unwrap()))
            .replace("localhost:8183", &gateway.http.address());
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("PATH", &path).env("SALTLINE_URL", gateway.url());
        let output = shell.current_dir(&gateway.folder).args(["-ec", &command]).output().unwrap();
        assert!(output.status.success(), "{command}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let mut compared = 0;
    for (language, text) in blocks() {
        match language {
            "toml" => gateway.configure(text),
            "sh" if text == "saltline serve --config saltline.toml\n" => {
                gateway.run();
                let live = json!({ "Time": "2025-03-03T07:00:00Z", "ENERGY": { "Total": 26 } });
                let mut plug = MqttClient::connect(&gateway.mqtt.address(), "plug-1");
                plug.publish(1, "tele/plug-1/SENSOR", live.to_string());
                plug.ack();
                // Telegraf hears it too, a moment later.
                let copy =
                    "mqtt_consumer,host=t1,topic=tele/plug-1/SENSOR ENERGY_Total=26 1740985200213";
                assert!(influxdb.post("/write?db=telegraf&precision=ms", copy.into()));
            }
            "sh" => drop(run(&gateway, text)),
            "text" => assert!(run(&gateway, "gzip -dc telegraf.gz").contains(text)),
            _ => {
                for step in text.split("$ ").skip(1) {
                    let (command, printed) = step.split_once('\n').unwrap();
                    assert_eq!(run(&gateway, command).trim_end(), printed.trim_end());
                    compared += 1;
                }
            }
        }
    }
    assert_eq!(compared, 4);
}
