//! The bench against real servers, at sizes that check what is stored and not how fast.

use std::process::{Command, Output};

use saltline_bench::base::http;
use saltline_bench::base::mqtt::{Publisher, Session};
use saltline_bench::base::process::TIMEOUT;
use saltline_bench::config::Config;
use saltline_bench::load::mqtt::Connections;
use saltline_bench::load::subscribers::{Digest, Subscribers};
use saltline_bench::load::{Outcome, Schedule, lines};
use saltline_bench::report::Report;
use saltline_bench::report::output::Format;
use saltline_bench::rows::{Experiment, broker, compare, hbase, queries, scale, stress};
use saltline_bench::servers::gateway::Gateway;
use saltline_bench::workload::Workload;
use saltline_bench::workload::firmware::{TASMOTA, TIMEZONE, ZIGBEE2MQTT, ZIGBEE2MQTT_TIMED};
use saltline_bench::workload::series::Diff;

fn bench(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_saltline-bench"));
    command.args(arguments.split(' ')).output().unwrap()
}

fn report(arguments: &str) -> Report {
    let output = bench(&format!("{arguments} --format json"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[test]
fn json_and_sdk_loads_are_read_back_flat_out_and_at_a_rate() {
    for load in ["json", "json --rate 3000", "sdk", "sdk --rate 3000"] {
        let report = report(&format!("load --devices 7 --rounds 100 --connections 3 --via {load}"));
        let rate = &report.rows[0].entries[0];
        assert_eq!(rate.note, "7,000 values compared: exact", "{load}");
        assert!(!load.contains("--rate") || rate.median.unwrap() < 3010.0, "{load}: {rate:?}");
    }
}

#[test]
fn acknowledged_points_that_are_not_there_fail_the_command() {
    let config = Config::tiny();
    let [taker, other] = [(); 2].map(|()| Gateway::start(&config).unwrap());
    let load =
        |http| format!("load --devices 3 --rounds 10 --mqtt {} --http {http}", taker.endpoint.mqtt);
    assert!(bench(&load(taker.endpoint.http)).status.success());

    let output = bench(&load(other.endpoint.http));
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.contains("300 missing"), "{complaint}");
}

#[test]
fn one_changed_value_fails_the_read_back() {
    let (gateway, workload) = (Gateway::start(&Config::tiny()).unwrap(), Workload::new(5, 20));
    let outcome = Connections::connect(gateway.endpoint.mqtt, 2, 8)
        .unwrap()
        .publish(&workload, Schedule::default())
        .unwrap();
    gateway.endpoint.verify(&workload, &outcome).unwrap().exact().unwrap();

    let path = format!("/api/v1/devices/{}/points", workload.device_id(3));
    let point = format!(r#"{{"ts":{},"volt":1.5}}"#, workload.start);
    http::post(&http::url(gateway.endpoint.http, &path, &[]), point.as_bytes()).unwrap();
    let diff = gateway.endpoint.verify(&workload, &outcome).unwrap();
    assert_eq!(diff, Diff { checked: 1000, changed: 1, ..Diff::default() });
    assert!(diff.nothing_lost().is_err());
}

#[test]
fn one_missing_point_fails_a_sampled_read_back() {
    let (gateway, workload) = (Gateway::start(&Config::tiny()).unwrap(), Workload::new(1500, 2));
    let mut outcome =
        lines::send(&gateway.endpoint.write_url(), &workload, Schedule::default()).unwrap();
    let workload = Workload { rounds: 3, ..workload };
    let diff =
        |outcome: &Outcome| gateway.endpoint.read_sample(&outcome.of(&workload), 500).unwrap();
    assert_eq!(diff(&outcome).exact().unwrap().checked, 60);
    outcome.acknowledged[1234] += 1;
    assert_eq!(diff(&outcome).missing, 10);
}

#[test]
fn firmware_messages_are_read_back_only_if_a_built_in_rule_reads_them() {
    let settings = tempfile::NamedTempFile::new().unwrap();
    for rules in [true, false] {
        std::fs::write(&settings, format!("timezone = '{TIMEZONE}'\nbuilt_in_rules = {rules}"))
            .unwrap();
        for firmware in [TASMOTA, ZIGBEE2MQTT, ZIGBEE2MQTT_TIMED] {
            let adjust = |serve: &mut Command| _ = serve.arg("--config").arg(settings.path());
            let gateway = Gateway::start_with(&Config::tiny(), adjust).unwrap();
            // As long as a full run's, which starts days ago.
            let [mut fleet, _] = firmware.fleets(20, 86_400);
            fleet.fleet.rounds = 30;
            let mut connections = Connections::connect(gateway.endpoint.mqtt, 2, 8).unwrap();
            let outcome = connections.publish(&fleet, Schedule::default()).unwrap();
            let sent = outcome.of(&fleet);
            for diff in [gateway.endpoint.read_all(&sent), gateway.endpoint.read_sample(&sent, 7)] {
                let diff = diff.unwrap();
                assert_eq!(diff.missing, if rules { 0 } else { sent.values });
                assert_eq!(diff.exact().is_ok(), rules, "{diff}");
            }
        }
    }
}

#[test]
fn latency_includes_the_wait_behind_a_full_window() {
    let gateway = Gateway::start(&Config::tiny()).unwrap();
    // Every point is due at once, and each has to wait for the one before it.
    let schedule = Schedule { rate: Some(1e12), limit: None };
    let outcome = Connections::connect(gateway.endpoint.mqtt, 1, 1)
        .unwrap()
        .publish(&Workload::new(1, 500), schedule)
        .unwrap();
    assert!(outcome.latency.millis(1.0) > outcome.elapsed.as_secs_f64() * 1000.0 / 2.0);
}

#[test]
fn the_hour_is_weighed_and_read_back_after_a_restart() {
    let report = report("hour --tiny");
    let disk = report.rows.iter().find(|row| row.name == "disk").unwrap();
    assert_eq!(disk.entries[0].note, "24,000 values compared: exact");
    assert!(disk.entries[0].median.unwrap() > 0.4, "below the entropy: {disk:?}");
}

#[test]
fn metrics_that_come_and_go_are_read_back() {
    let report = report("compare sparse-lines sparse-mqtt --tiny");
    assert_eq!(report.rows.len(), 2);
    for entry in report.rows.iter().flat_map(|row| &row.entries) {
        assert!(entry.note.contains("values compared: exact"), "{entry:?}");
    }
}

#[test]
fn devices_with_their_own_tokens_are_read_back_and_versions_stand_beside_figures() {
    let report = report("compare mqtt-tls --tiny");
    let ours = &report.rows[0].entries[0];
    assert!(ours.note.starts_with("24,000 values compared: exact"), "{ours:?}");
    let name = format!("| Saltline {} |", report.servers[0].version);
    assert!(report.render(Format::Markdown).unwrap().contains(&name));
}

#[test]
fn a_peer_that_is_not_installed_is_reported_as_not_run() {
    let report = report("compare lines --tiny --peers nowhere");
    let [lines] = &report.rows[..] else { panic!("{report:?}") };
    assert!(lines.median("Saltline").is_some());
    assert!(lines.entries[1..].iter().all(|peer| peer.note.starts_with("not installed")));
    assert!(lines.targets.iter().all(|target| target.verdict() == "not run"));
}

#[test]
#[ignore = "needs bench/install-peers.sh and SALTLINE_TEST_DATA"]
fn every_peer_stores_every_row() {
    let report = report("compare --tiny");
    assert_complete(&report, compare::EXPERIMENTS);
    for name in ["lines", "lines-jitter", "lines-real"] {
        let row = report.rows.iter().find(|row| row.name == name).unwrap();
        assert_eq!(row.entries.len(), 5);
        for peer in &row.entries[1..] {
            assert!(
                peer.note.starts_with("holds all") && !peer.note.contains("missing"),
                "{peer:?}"
            );
            assert!(peer.contender == "VictoriaMetrics" || peer.note.contains("exact"), "{peer:?}");
        }
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn every_broker_row_is_measured() {
    assert_complete(&report("broker --tiny"), broker::EXPERIMENTS);
}

#[test]
fn a_subscriber_that_gets_another_message_fails_the_row() {
    let gateway = Gateway::start(&Config::tiny()).unwrap();
    let (address, filter) = (gateway.endpoint.mqtt, "devices/a/telemetry");
    let mut publisher = Publisher::connect(address, "a", TIMEOUT).unwrap();
    let mut sent = Digest::default();
    sent.add(filter.as_bytes(), br#"{"v":1}"#);
    for (payload, is_same) in [(r#"{"v":1}"#, true), (r#"{"v":2}"#, false)] {
        let subscribers = Subscribers::start(address, 2, Session::Clean, filter).unwrap();
        publisher.publish("a", payload).unwrap();
        assert_eq!(subscribers.finish(1, || Ok(sent)).is_ok(), is_same);
    }
}

#[test]
#[ignore = "needs half a minute"]
fn every_scale_row_is_measured() {
    assert_complete(&report("scale --tiny"), scale::EXPERIMENTS);
}

#[test]
#[ignore = "needs a minute, and root to mount a small disk"]
fn every_stress_row_is_measured() {
    assert_complete(&report("stress --tiny"), stress::EXPERIMENTS);
}

#[test]
#[ignore = "needs Java 17 and Maven, to start HBase"]
fn every_hbase_row_is_measured() {
    let report = report("hbase --tiny");
    assert!(
        report
            .rows
            .iter()
            .map(|row| &row.name)
            .eq(hbase::EXPERIMENTS.iter().flat_map(|experiment| experiment.rows))
    );
    assert!(
        report.rows.iter().flat_map(|row| &row.entries).all(|entry| entry.median.is_some()),
        "{report:?}"
    );
}

fn assert_complete(report: &Report, experiments: &[Experiment]) {
    let names = experiments.iter().flat_map(|experiment| experiment.rows);
    assert!(report.rows.iter().map(|row| &row.name).eq(names), "{report:?}");
    for row in &report.rows {
        assert!(row.entries.iter().all(|entry| entry.median.is_some()), "{row:?}");
        assert!(!row.targets.is_empty(), "{row:?}");
        // Tiny work can take less than a tick of the CPU clock, and then there is no ratio.
        let has_zero = row.entries.iter().any(|entry| entry.median == Some(0.0));
        for target in row.targets.iter().filter(|target| target.peer.is_none() || !has_zero) {
            assert_eq!(target.verdict(), "not judged", "{row:?}");
        }
    }
}

#[test]
fn every_query_row_is_measured() {
    assert_complete(&report("queries --tiny"), queries::EXPERIMENTS);
}

#[test]
#[ignore = "needs /dev/fuse, and root or fusermount3"]
fn chaos_fails_when_syncs_do_nothing() {
    for (syncs, complaints) in [
        ("log", &["are lost", "is lost"][..]),
        ("spool", &["writes or deletes of sdk"]),
        ("folders", &["are lost", "is lost", "no flipped bit explains"]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let options = format!("--ignore-syncs {syncs} --work-dir {}", folder.path().display());
        let output = bench(&format!("chaos --seed 1 --jobs 2 {options}"));
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{syncs}: {said}");
        assert!(complaints.iter().any(|complaint| said.contains(complaint)), "{syncs}: {said}");
    }
}
